//! Drives the server over loopback sockets.
#![forbid(unsafe_code)]

#[path = "../../support/process_status.rs"]
mod process_status;
#[path = "../../support/random.rs"]
mod random;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use process_status::status_bytes;
use random::Random;
use segpool::Budget;
use server::{LONGEST_FRAME, serve};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Barrier, Mutex};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const LIMIT: usize = 8 << 20;
const CLIENTS: usize = 200;
/// Only a deadlock takes this long, however loaded the machine is.
const DEADLINE: Duration = Duration::from_secs(120);
/// A patience that cannot end a deadlock before the deadline shows it.
const ENDLESS: Duration = Duration::from_secs(3600);

type Client = BufReader<TcpStream>;

async fn start(patience: Duration) -> (SocketAddr, Budget) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, budget) = (listener.local_addr().unwrap(), Budget::new(LIMIT));
    tokio::spawn(serve(listener, budget.clone(), patience));
    (address, budget)
}

async fn connect(address: SocketAddr) -> Client {
    let socket = TcpStream::connect(address).await.unwrap();
    socket.set_nodelay(true).unwrap();
    BufReader::new(socket)
}

/// The tests take turns, so that the process's resident size is one's own.
async fn in_time(test: impl Future<Output = ()>) {
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    timeout(DEADLINE, test).await.expect("deadlock");
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(Duration::from_millis(1)).await;
    }
}

fn answer_to(frame: &[u8]) -> String {
    format!("ok {:08x}\n", crc32fast::hash(frame))
}

/// All that the server says before it closes the connection.
async fn last_words(mut client: Client) -> String {
    let mut words = String::new();
    client.read_to_string(&mut words).await.unwrap();
    words
}

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    Quick,
    Slow,
    Disconnects,
    Oversized,
}

/// A client sends two frames, and its habit shows in the second.
struct Script {
    habit: Habit,
    frames: [&'static [u8]; 2],
    piece: usize,
}

impl Script {
    fn new(number: usize, noise: &'static [u8], random: &mut Random) -> Self {
        let habit = match number % 10 {
            0 | 1 => Habit::Slow,
            2 | 3 => Habit::Disconnects,
            4 => Habit::Oversized,
            _ => Habit::Quick,
        };
        let mut up_to = |most: usize| random.below(most as u32 + 1) as usize;
        let second = match habit {
            Habit::Oversized => LONGEST_FRAME + 1 + up_to(1000),
            _ => 1 + up_to(LONGEST_FRAME - 1),
        };
        Self {
            habit,
            frames: [up_to(LONGEST_FRAME), second].map(|length| &noise[up_to(1000)..][..length]),
            piece: 1000 + up_to(15_000),
        }
    }

    async fn send(&self, client: &mut Client, bytes: &[u8]) {
        for (number, piece) in bytes.chunks(self.piece).enumerate() {
            client.write_all(piece).await.unwrap();
            if self.habit == Habit::Slow && number % 4 == 0 {
                sleep(Duration::from_millis(1)).await;
            } else {
                tokio::task::yield_now().await;
            }
        }
    }

    async fn send_and_check(&self, client: &mut Client, frame: &[u8]) {
        self.send(client, frame).await;
        let mut answer = String::new();
        client.read_line(&mut answer).await.unwrap();
        assert_eq!(answer, answer_to(frame));
    }

    async fn play(self, mut client: Client, go: Arc<Barrier>) {
        let [first, second] = self.frames;
        client.write_u32(first.len() as u32).await.unwrap();
        go.wait().await;
        self.send_and_check(&mut client, first).await;

        client.write_u32(second.len() as u32).await.unwrap();
        match self.habit {
            Habit::Quick | Habit::Slow => self.send_and_check(&mut client, second).await,
            Habit::Disconnects => self.send(&mut client, &second[..second.len() / 2]).await,
            Habit::Oversized => {
                self.send(&mut client, second).await;
                let words = last_words(client).await;
                assert!(words.starts_with("error: the budget"), "{words}");
                assert!(words.ends_with("limit 1048576\n"), "{words}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn two_hundred_clients_share_eight_mebibytes() {
    let mut random = Random::new();
    let noise = Vec::from_iter((0..LONGEST_FRAME + 2001).map(|_| random.below(256) as u8)).leak();

    in_time(async {
        let (address, budget) = start(ENDLESS).await;
        let go = Arc::new(Barrier::new(CLIENTS + 1));
        let mut clients = JoinSet::new();
        for number in 0..CLIENTS {
            let script = Script::new(number, noise, &mut random);
            clients.spawn(script.play(connect(address).await, go.clone()));
        }
        // The first frames come to 100 MiB. None is sent until the budget is full.
        until(|| budget.available() < LONGEST_FRAME).await;
        let resident_before = cfg!(target_os = "linux").then(|| status_bytes("VmRSS:"));
        go.wait().await;
        clients.join_all().await;
        if let Some(resident_before) = resident_before {
            // The promise, and 2 MiB for the clients and the threads.
            let growth = status_bytes("VmHWM:") - resident_before;
            assert!(growth <= LIMIT * 3 / 2 + (2 << 20), "{growth}");
        }

        // Only the task that accepts is left.
        until(|| Handle::current().metrics().num_alive_tasks() == 1).await;
        assert!(budget.peak() <= LIMIT, "{budget:?}");
        assert_eq!(budget.used(), 0);
    })
    .await;
}

#[tokio::test]
async fn frames_sent_together_are_told_apart() {
    in_time(async {
        let mut client = connect(start(ENDLESS).await.0).await;
        let frames = [1, 0, 64, 65, LONGEST_FRAME, 3].map(|length| vec![length as u8; length]);
        let mut bytes = Vec::new();
        for frame in &frames {
            bytes.extend((frame.len() as u32).to_be_bytes());
            bytes.extend(frame);
        }
        client.write_all(&bytes).await.unwrap();
        client.shutdown().await.unwrap();
        let answers = frames.map(|frame| answer_to(&frame));
        assert_eq!(last_words(client).await, answers.concat());
    })
    .await;
}

#[tokio::test]
async fn an_oversized_frame_is_refused_without_waiting() {
    in_time(async {
        let (address, budget) = start(ENDLESS).await;
        let _everything = budget.prepay(LIMIT).unwrap();
        for length in [LONGEST_FRAME as u32 + 1, u32::MAX] {
            let mut client = connect(address).await;
            client.write_u32(length).await.unwrap();
            assert!(last_words(client).await.starts_with("error: the budget"));
        }
    })
    .await;
}

#[tokio::test]
async fn a_silent_client_loses_its_memory() {
    in_time(async {
        let (address, budget) = start(Duration::from_millis(20)).await;
        let mut client = connect(address).await;
        client.write_u32(4096).await.unwrap();
        assert_eq!(last_words(client).await, "error: timed out\n");
        assert_eq!((budget.peak(), budget.used()), (4096, 0));
    })
    .await;
}

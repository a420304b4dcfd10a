//! A timer interrupt receives packets into a static pool, and the main loop checks and frees them.
//! There is no heap. In `examples/firmware`, with `qemu-system-arm` installed:
//!
//! ```sh
//! cargo run --release --bin packets --target thumbv6m-none-eabi      # Cortex-M0
//! cargo run --release --bin packets --target thumbv7em-none-eabihf   # Cortex-M4
//! ```
#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use core::cell::RefCell;

use cortex_m_rt::{entry, exception};
use cortex_m_semihosting::hprintln;
use critical_section::Mutex;
use heapless::Deque;
use segpool::{Buffer, CriticalSectionLock, SingletonBox, SingletonPool, static_pool};

const TOTAL: u32 = 1000;

struct Packet {
    number: u32,
    payload: [u8; 252],
}

static_pool! {
    static PACKETS: [Packet; 8], CriticalSectionLock;
}

type PacketBox = SingletonBox<Packet, &'static SingletonPool<Buffer<'static>, CriticalSectionLock>>;

struct Receiver {
    /// Longer than the pool, so that the pool is what runs out.
    queue: Deque<PacketBox, 16>,
    received: u32,
    ran_dry: bool,
}

static RECEIVER: Mutex<RefCell<Receiver>> = Mutex::new(RefCell::new(Receiver {
    queue: Deque::new(),
    received: 0,
    ran_dry: false,
}));

fn with_receiver<R>(action: impl FnOnce(&mut Receiver) -> R) -> R {
    critical_section::with(|section| action(&mut RECEIVER.borrow_ref_mut(section)))
}

#[exception]
fn SysTick() {
    let number = with_receiver(|receiver| receiver.received);
    if number == TOTAL {
        return;
    }
    let payload = [number as u8; 252];
    let packet = SingletonBox::try_new_in(Packet { number, payload }, &PACKETS);
    with_receiver(|receiver| match packet {
        Ok(packet) => receiver.received += u32::from(receiver.queue.push_back(packet).is_ok()),
        // The next tick tries the same packet again.
        Err(_) => receiver.ran_dry = true,
    });
}

#[entry]
fn main() -> ! {
    firmware::start_timer(3001);
    while !with_receiver(|receiver| receiver.ran_dry) {}
    hprintln!("the pool ran dry at {} packets", PACKETS.stats().in_use);

    let mut checked = 0;
    while checked < TOTAL {
        if let Some(packet) = with_receiver(|receiver| receiver.queue.pop_front()) {
            assert!(packet.number == checked && packet.payload == [checked as u8; 252]);
            checked += 1;
        } else {
            // The main loop uses the pool too, so ticks fall due in the middle of its calls.
            drop(SingletonBox::try_new_in(checked, &PACKETS));
        }
    }
    hprintln!(
        "{} packets intact, {} in use",
        checked,
        PACKETS.stats().in_use
    );
    firmware::exit(Ok(()))
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    firmware::fail(info)
}

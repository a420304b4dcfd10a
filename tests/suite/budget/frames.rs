//! Reading from tokio's readers.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use segpool::{Budget, FrameReader, RunBuf};
use tokio::io::{AsyncRead, ReadBuf};

use super::Waiter;
use crate::support::check;

/// Polls once, and cancels.
fn once<T>(future: impl Future<Output = T> + Send) -> Poll<T> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[track_caller]
fn now<T>(future: impl Future<Output = T> + Send) -> T {
    let Poll::Ready(outcome) = once(future) else {
        panic!("it waits")
    };
    outcome
}

fn framed(frames: &[Vec<u8>]) -> Vec<u8> {
    let prefixed = |frame: &Vec<u8>| [&(frame.len() as u32).to_be_bytes()[..], frame].concat();
    frames.iter().flat_map(prefixed).collect()
}

/// Each of its `moods` is for one read: it fails, is pending, or gives so many bytes.
struct Socket {
    bytes: VecDeque<u8>,
    moods: Vec<u8>,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        room: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let most = match self.moods.pop() {
            Some(mood) if mood % 4 == 0 => return Poll::Pending,
            Some(mood) if mood % 16 == 1 => return Poll::Ready(Err(ErrorKind::Interrupted.into())),
            mood => mood.map_or(usize::MAX, |mood| 1 + usize::from(mood / 16)),
        };
        let count = most.min(room.remaining()).min(self.bytes.len());
        room.put_slice(&Vec::from_iter(self.bytes.drain(..count)));
        Poll::Ready(Ok(()))
    }
}

fn arrive_whole(frames: Vec<Vec<u8>>, moods: Vec<u8>, rivals: Vec<u8>) {
    let (budget, bytes) = (Budget::new(256), framed(&frames).into());
    let mut reader = FrameReader::new(Socket { bytes, moods }, budget.clone());
    let (mut rivals, mut arrived) = (rivals.into_iter(), Vec::new());
    loop {
        let _rival = rivals.next().map(|bytes| budget.reserve(bytes.into()));
        match once(reader.read_frame()) {
            Poll::Ready(Ok(Some(frame))) => arrived.push(frame.to_vec()),
            Poll::Ready(Ok(None)) => break,
            Poll::Ready(Err(error)) => assert_eq!(error.kind(), ErrorKind::Interrupted),
            Poll::Pending => {}
        }
    }
    assert!(arrived == frames && budget.used() == 0);
}

#[test]
fn frames_arrive_whole_however_often_their_reads_are_cancelled_or_fail() {
    check(200, arrive_whole as fn(_, _, _));
}

#[test]
fn a_frame_is_not_read_until_it_is_paid_for_and_keeps_its_turn() {
    let (budget, bytes) = (Budget::new(256), framed(&[vec![7; 150]]));
    let mut reader = FrameReader::new(&bytes[..], budget.clone()).with_spare(64);
    let held = budget.reserve(1).unwrap();
    assert!(once(reader.read_frame()).is_pending());
    assert_eq!((reader.get_ref().len(), budget.used()), (150, 64));

    let later = Waiter::pending(&budget, 64);
    drop(held);
    assert_eq!(now(reader.admit_frame()).unwrap(), Some(150));
    assert!(reader.get_ref().len() == 150 && !later.is_woken());
    let mut frame = now(reader.read_frame()).unwrap().unwrap();
    assert!(frame.split_to(10) == [7; 10] && frame == [7; 140]);
}

#[test]
fn a_dropped_reader_gives_up_its_turn_or_its_frame() {
    for held in [0, 64] {
        let budget = Budget::new(256);
        let held = budget.reserve(held).unwrap();
        let mut reader = FrameReader::new(&b"\0\0\x01\0"[..], budget.clone());
        let _ = once(reader.admit_frame());
        assert_eq!(budget.available(), 0);
        drop(reader);
        assert_eq!(budget.available(), 256 - held.bytes());
    }
}

#[test]
fn bad_streams_are_errors_each_time() {
    let cases: [(&[u8], _); 4] = [
        (b"\0\0", ErrorKind::UnexpectedEof),
        (b"\0\0\0\x03ab", ErrorKind::UnexpectedEof),
        (b"\0\0\x01\x01\0\0\0\0", ErrorKind::OutOfMemory),
        (b"\xff\xff\xff\xff", ErrorKind::OutOfMemory),
    ];
    for (bytes, kind) in cases {
        let mut reader = FrameReader::new(bytes, Budget::new(256));
        (0..2).for_each(|_| assert_eq!(now(reader.read_frame()).unwrap_err().kind(), kind));
    }
}

#[test]
fn a_full_buffer_in_a_full_budget_is_an_error() {
    let (budget, mut socket) = (Budget::new(128), &[7; 200][..]);
    let mut input = RunBuf::new_in(&budget);
    let refusal = std::iter::repeat_with(|| now(input.read_from_async(&mut socket, 100)))
        .find_map(Result::err);
    assert_eq!(refusal.unwrap().kind(), ErrorKind::OutOfMemory);
    assert!(input == [7; 128] && socket.len() == 72);
}

#[test]
fn a_reader_that_fills_a_buffer_of_its_own_adds_nothing() {
    struct Swapping;
    impl AsyncRead for Swapping {
        fn poll_read(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
            room: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            *room = ReadBuf::new(&mut []);
            Poll::Ready(Ok(()))
        }
    }
    let mut input = RunBuf::new_in(Budget::new(128));
    assert!(now(input.read_from_async(&mut Swapping, 100)).is_err() && input.is_empty());
}

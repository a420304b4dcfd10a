//! `Vec`, `Box` and `BytesMut`, as the peers of the safe handles.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::BytesMut;

use crate::escape::escape;
use crate::handles::{self, Plan, Value};
use crate::streams::{READ, Socket, serve_frames, serve_growing};

/// On a cache line of its own.
#[repr(align(128))]
struct Counter(AtomicUsize);

static USED: Counter = Counter(AtomicUsize::new(0));
const LIMIT: usize = 1 << 30;

/// The cheapest budget that can be written by hand: one addition, and one subtraction.
struct Counted(Vec<u8>);

impl Counted {
    #[inline(always)]
    fn new(bytes: usize) -> Option<Self> {
        if USED.0.fetch_add(bytes, Relaxed) + bytes > LIMIT {
            USED.0.fetch_sub(bytes, Relaxed);
            return None;
        }
        Some(Self(buffer(bytes)))
    }
}

impl Drop for Counted {
    #[inline(always)]
    fn drop(&mut self) {
        USED.0.fetch_sub(self.0.capacity(), Relaxed);
    }
}

#[inline(always)]
fn buffer(bytes: usize) -> Vec<u8> {
    let mut buffer: Vec<u8> = Vec::with_capacity(bytes);
    buffer.push(1);
    escape(buffer.as_ptr());
    buffer
}

pub fn handles(contestant: &str, shape: &str, numbers: &[u32]) {
    let plan: Plan = Plan::new(numbers);
    let refusals: u64 = match plan.longest {
        _ if contestant.contains("/counted") => handles::serve(shape, plan, Counted::new),
        0 => handles::serve(shape, plan, |tag| {
            let value: Box<Value> = Box::new([tag as u64; 6]);
            escape(&*value);
            Some(value)
        }),
        _ => handles::serve(shape, plan, |bytes| Some(buffer(bytes))),
    };
    assert_eq!(refusals, 0);
}

pub fn frames(numbers: &[u32]) {
    // As tokio's `read_buf` does, it zeroes nothing.
    let read = |input: &mut BytesMut, socket: &mut Socket| {
        input.reserve(READ);
        input.extend_from_slice(socket.receive(READ));
    };
    serve_frames(numbers, BytesMut::new, read, BytesMut::split_to);
}

pub fn growing(numbers: &[u32]) {
    serve_growing(numbers, Default::default, Vec::extend_from_slice);
}

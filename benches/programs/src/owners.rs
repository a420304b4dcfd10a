//! `Vec`, `Box` and `BytesMut`, as the peers of the safe handles.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, BufMut, BytesMut};
use tokio::sync::Semaphore;

use crate::escape::escape;
use crate::handles::{self, Plan, Value};
use crate::streams::{READ, Socket, serve_frames, serve_growing, serve_keeping};

/// On a cache line of its own.
#[repr(align(128))]
struct Counter(AtomicUsize);

static USED: Counter = Counter(AtomicUsize::new(0));

/// The cheapest budget that can be written by hand: one addition, and one subtraction.
struct Counted(Vec<u8>);

impl Counted {
    #[inline(always)]
    fn new(bytes: usize, limit: usize, make: impl FnOnce() -> Vec<u8>) -> Option<Self> {
        if USED.0.fetch_add(bytes, Relaxed) + bytes > limit {
            USED.0.fetch_sub(bytes, Relaxed);
            return None;
        }
        Some(Self(make()))
    }
}

impl Drop for Counted {
    #[inline(always)]
    fn drop(&mut self) {
        USED.0.fetch_sub(self.0.capacity(), Relaxed);
    }
}

#[inline(always)]
fn vector(bytes: usize, plan: Plan) -> Vec<u8> {
    let mut buffer: Vec<u8> = Vec::with_capacity(bytes);
    match plan.is_written {
        true => buffer.resize(bytes, 1),
        false => buffer.push(1),
    }
    escape(buffer.as_ptr());
    buffer
}

#[inline(always)]
fn bytes_mut(bytes: usize, plan: Plan) -> BytesMut {
    let mut buffer: BytesMut = BytesMut::with_capacity(bytes);
    match plan.is_written {
        true => buffer.resize(bytes, 1),
        false => buffer.put_u8(1),
    }
    escape(buffer.as_ptr());
    buffer
}

pub fn handles(contestant: &str, shape: &str, numbers: &[u32]) {
    let plan: Plan = Plan::new(numbers);
    let semaphore: Semaphore = Semaphore::new(plan.limit);
    match plan.longest {
        _ if contestant.contains("/counted") => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |bytes| Counted::new(bytes, plan.limit, || vector(bytes, plan)),
        ),
        _ if contestant.contains("/permitted") => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |bytes| {
                let permit = semaphore.try_acquire_many(bytes as u32).ok()?;
                Some((bytes_mut(bytes, plan), permit))
            },
        ),
        0 => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |tag| {
                let value: Box<Value> = Box::new([tag as u64; 6]);
                escape(&*value);
                Some(value)
            },
        ),
        _ => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |bytes| Some(vector(bytes, plan)),
        ),
    }
}

/// As tokio's `read_buf` does, it zeroes nothing.
fn read(input: &mut BytesMut, socket: &mut Socket) -> Option<()> {
    input.reserve(READ);
    input.extend_from_slice(socket.receive(READ));
    Some(())
}

pub fn frames(numbers: &[u32]) {
    serve_frames(numbers, BytesMut::new, read, BytesMut::split_to);
}

/// With a counter each frame is copied to a `Vec`, and with the semaphore it is cut off.
pub fn kept_frames(contestant: &str, limit: usize) {
    if contestant.contains("/counted") {
        return serve_keeping(BytesMut::new, read, Buf::advance, |input, length| {
            let frame = Counted::new(length, limit, || input[..length].to_vec());
            input.advance(length);
            frame
        });
    }
    let semaphore: Semaphore = Semaphore::new(limit);
    serve_keeping(BytesMut::new, read, Buf::advance, |input, length| {
        let permit = semaphore.try_acquire_many(length as u32).ok()?;
        Some((input.split_to(length), permit))
    });
}

pub fn growing(numbers: &[u32]) {
    serve_growing(numbers, Default::default, Vec::extend_from_slice);
}

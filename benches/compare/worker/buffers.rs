//! Owned byte buffers as contestants.

use std::hint::black_box;

use segpool::{Heap, NullLock, PoolConfig, RunBuf, SingletonPool};

use super::loops::{escape, serve_steps};

/// Like `loops::script`, where a size of 0 drops the slot's buffer.
#[inline(never)]
fn script<B>(slots: &mut [Option<B>], steps: &[u32], create: impl Fn(usize) -> B) {
    for step in steps.chunks_exact(2) {
        slots[step[0] as usize] = (step[1] != 0).then(|| create(step[1] as usize));
    }
}

fn serve_with<B>(shape: &str, numbers: &[u32], create: impl Fn(usize) -> B) {
    let mut slots: Vec<Option<B>> = (0..numbers[0]).map(|_| None).collect();
    serve_steps(shape, numbers, |steps| script(&mut slots, steps, &create));
}

pub fn serve_run_buf(shape: &str, numbers: &[u32]) {
    let pool: SingletonPool<Heap, NullLock> =
        SingletonPool::with_custom_lock(PoolConfig::new(black_box(1024)), Heap);
    serve_with(shape, numbers, |bytes| {
        let mut buffer = RunBuf::with_capacity_in(bytes, &pool);
        buffer.push(1);
        escape(buffer.as_ptr());
        buffer
    });
}

pub fn serve_vec(shape: &str, numbers: &[u32]) {
    serve_with(shape, numbers, |bytes| {
        let mut buffer: Vec<u8> = Vec::with_capacity(bytes);
        buffer.push(1);
        escape(buffer.as_ptr());
        buffer
    });
}

//! `Pool` as a contestant.

use std::ptr::NonNull;

use segpool::Pool;

use super::loops::{Chunks, Runs, written};

pub struct Plain(pub Pool);

impl Chunks for Plain {
    type Handle = NonNull<u8>;

    #[inline]
    fn take(&mut self, tag: u64) -> NonNull<u8> {
        // SAFETY: a new 32-byte chunk.
        unsafe { written(self.0.malloc(), tag) }
    }

    #[inline]
    unsafe fn give(&mut self, chunk: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.0.free(chunk) }
    }
}

pub struct Ordered(pub Pool);

impl Chunks for Ordered {
    type Handle = NonNull<u8>;

    #[inline]
    fn take(&mut self, tag: u64) -> NonNull<u8> {
        // SAFETY: a new 32-byte chunk.
        unsafe { written(self.0.ordered_malloc(), tag) }
    }

    #[inline]
    unsafe fn give(&mut self, chunk: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.0.ordered_free(chunk) }
    }
}

pub struct OrderedRuns<const CHUNK: usize>(pub Pool);

impl<const CHUNK: usize> Runs for OrderedRuns<CHUNK> {
    #[inline]
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        self.0.ordered_malloc_n(bytes.div_ceil(CHUNK))
    }

    #[inline]
    unsafe fn give(&mut self, start: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.0.ordered_free_n(start, bytes.div_ceil(CHUNK)) }
    }

    unsafe fn shrink(&mut self, start: NonNull<u8>, bytes: usize, kept: usize) -> NonNull<u8> {
        // SAFETY: the caller's promise.
        unsafe {
            self.0
                .resize_in_place(start, bytes.div_ceil(CHUNK), kept.div_ceil(CHUNK))
        };
        start
    }
}

pub struct PlainRuns<const CHUNK: usize>(pub Pool);

impl<const CHUNK: usize> Runs for PlainRuns<CHUNK> {
    #[inline]
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        self.0.malloc_run(bytes.div_ceil(CHUNK))
    }

    #[inline]
    unsafe fn give(&mut self, start: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.0.free_run(start, bytes.div_ceil(CHUNK)) }
    }

    unsafe fn shrink(&mut self, start: NonNull<u8>, bytes: usize, kept: usize) -> NonNull<u8> {
        let (n, new_n) = (bytes.div_ceil(CHUNK), kept.div_ceil(CHUNK));
        // SAFETY: the caller's promise.
        unsafe { self.0.realloc_run(start, n, new_n) }.expect("memory")
    }
}

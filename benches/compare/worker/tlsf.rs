//! `rlsf` as a contestant, over one region that is given to it up front.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::loops::{Chunks, Runs, written};

const ALIGN: usize = 8;

pub struct Heap(rlsf::Tlsf<'static, u32, u32, 26, 32>);

impl Heap {
    pub fn new() -> Self {
        let mut heap = rlsf::Tlsf::new();
        heap.insert_free_block(Box::leak(Box::new_uninit_slice(1 << 30)));
        Self(heap)
    }
}

#[inline]
fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, ALIGN).expect("a small size")
}

impl Runs for Heap {
    #[inline]
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        self.0.allocate(layout(bytes))
    }

    #[inline]
    unsafe fn give(&mut self, start: NonNull<u8>, _bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.0.deallocate(start, ALIGN) }
    }

    unsafe fn shrink(&mut self, start: NonNull<u8>, _bytes: usize, kept: usize) -> NonNull<u8> {
        // SAFETY: the caller's promise.
        unsafe { self.0.reallocate(start, layout(kept)) }.expect("memory")
    }
}

impl Chunks for Heap {
    type Handle = NonNull<u8>;

    #[inline]
    fn take(&mut self, tag: u64) -> NonNull<u8> {
        // SAFETY: 32 new bytes.
        unsafe { written(Runs::take(self, 32), tag) }
    }

    #[inline]
    unsafe fn give(&mut self, chunk: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { Runs::give(self, chunk, 32) }
    }
}

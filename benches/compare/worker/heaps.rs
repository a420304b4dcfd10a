//! `OwnedTwoLevelAllocator` over a `Buffer`, and `rlsf` over as many bytes. Neither takes a lock, and
//! everything is aligned to 8.

use std::alloc::{GlobalAlloc, Layout};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use segpool::{Buffer, OwnedTwoLevelAllocator};

use super::loops::{Runs, serve_runs};

const ALIGN: usize = 8;

pub struct FixedHeap(OwnedTwoLevelAllocator<Buffer<'static>>);
pub struct Tlsf(rlsf::Tlsf<'static, u32, u32, 22, 32>);

impl FixedHeap {
    pub fn over(memory: &'static mut [MaybeUninit<u8>]) -> Self {
        Self(OwnedTwoLevelAllocator::new_in(Buffer::new(memory)))
    }
}

impl Tlsf {
    pub fn over(memory: &'static mut [MaybeUninit<u8>]) -> Self {
        let mut heap = rlsf::Tlsf::new();
        heap.insert_free_block(memory);
        Self(heap)
    }
}

#[inline]
fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes.max(1), ALIGN).expect("a small size")
}

impl Runs for FixedHeap {
    #[inline]
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        // SAFETY: the size is not 0.
        NonNull::new(unsafe { self.0.alloc(layout(bytes)) })
    }

    #[inline]
    unsafe fn give(&mut self, start: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.0.dealloc(start.as_ptr(), layout(bytes)) }
    }
}

impl Runs for Tlsf {
    #[inline]
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        self.0.allocate(layout(bytes))
    }

    #[inline]
    unsafe fn give(&mut self, start: NonNull<u8>, _bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.0.deallocate(start, ALIGN) }
    }
}

/// The most bytes that a script has live.
pub fn peak_bytes(numbers: &[u32]) -> usize {
    let (mut sizes, mut live) = (vec![0; numbers[0] as usize], 0);
    let after = |step: &[u32]| {
        live += step[1] as usize;
        live -= std::mem::replace(&mut sizes[step[0] as usize], step[1] as usize);
        live
    };
    numbers[2..].chunks(2).map(after).max().unwrap_or(0)
}

/// It is leaked, so that no heap has to say how long it borrows.
pub fn memory(bytes: usize) -> &'static mut [MaybeUninit<u8>] {
    Box::leak(Box::new_uninit_slice(bytes))
}

/// Serves a script in a heap of twice its peak.
pub fn serve(contestant: &str, shape: &str, numbers: &[u32]) {
    let memory: &mut [MaybeUninit<u8>] = memory(2 * peak_bytes(numbers));
    match contestant {
        "rlsf" => serve_runs(Tlsf::over(memory), shape, numbers),
        _ => serve_runs(FixedHeap::over(memory), shape, numbers),
    }
}

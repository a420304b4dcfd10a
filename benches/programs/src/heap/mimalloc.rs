//! mimalloc as the global allocator, through its quickest calls: the system's library, or version 3
//! as `libmimalloc-sys` builds it.

use std::alloc::{GlobalAlloc, Layout};

#[cfg(feature = "mimalloc3")]
use libmimalloc_sys as _;

#[global_allocator]
static HEAP: Mimalloc = Mimalloc;

/// `MI_SMALL_SIZE_MAX`.
const SMALL: usize = 128 * WORD;
/// Every allocation is aligned to this.
const WORD: usize = size_of::<usize>();

#[cfg_attr(feature = "mimalloc", link(name = "mimalloc"))]
unsafe extern "C" {
    safe fn mi_malloc(size: usize) -> *mut u8;
    safe fn mi_zalloc(size: usize) -> *mut u8;
    safe fn mi_collect(force: bool);
    fn mi_malloc_small(size: usize) -> *mut u8;
    fn mi_malloc_aligned(size: usize, align: usize) -> *mut u8;
    fn mi_zalloc_aligned(size: usize, align: usize) -> *mut u8;
    fn mi_realloc(start: *mut u8, size: usize) -> *mut u8;
    fn mi_realloc_aligned(start: *mut u8, size: usize, align: usize) -> *mut u8;
    fn mi_free(start: *mut u8);
}

struct Mimalloc;

// SAFETY: each method is mimalloc's call for that size and alignment.
unsafe impl GlobalAlloc for Mimalloc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match (layout.size(), layout.align()) {
            // SAFETY: the size is small.
            (size @ ..=SMALL, ..=WORD) => unsafe { mi_malloc_small(size) },
            (size, ..=WORD) => mi_malloc(size),
            // SAFETY: a layout's alignment is a power of two.
            (size, align) => unsafe { mi_malloc_aligned(size, align) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match layout.align() {
            ..=WORD => mi_zalloc(layout.size()),
            // SAFETY: a layout's alignment is a power of two.
            align => unsafe { mi_zalloc_aligned(layout.size(), align) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            match layout.align() {
                ..=WORD => mi_realloc(start, size),
                align => mi_realloc_aligned(start, size, align),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, _: Layout) {
        // SAFETY: the caller's promise.
        unsafe { mi_free(start) }
    }
}

pub fn trim() {
    mi_collect(true);
}

//! jemalloc as the global allocator, through its quickest calls.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

#[global_allocator]
static HEAP: Jemalloc = Jemalloc;

/// `MALLOCX_ZERO`.
const ZERO: c_int = 0x40;

#[link(name = "jemalloc_pic", kind = "static")]
unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
    fn mallocx(size: usize, flags: c_int) -> *mut u8;
    fn rallocx(start: *mut u8, size: usize, flags: c_int) -> *mut u8;
    fn sdallocx(start: *mut u8, size: usize, flags: c_int);
    fn mallctl(
        name: *const c_char,
        old: *mut u8,
        old_size: *mut usize,
        new: *mut u8,
        new_size: usize,
    ) -> c_int;
}

#[link(name = "m")]
unsafe extern "C" {}

/// `MALLOCX_ALIGN`, or 0 where every allocation is aligned enough, which takes the quick paths.
#[inline]
fn flags(layout: Layout) -> c_int {
    match layout.align() {
        ..=8 => 0,
        align => align.ilog2() as c_int,
    }
}

struct Jemalloc;

// SAFETY: each method is jemalloc's call for that size and alignment.
unsafe impl GlobalAlloc for Jemalloc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match flags(layout) {
            0 => malloc(layout.size()),
            // SAFETY: the caller promises that the size is not 0.
            flags => unsafe { mallocx(layout.size(), flags) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller promises that the size is not 0.
        unsafe { mallocx(layout.size(), flags(layout) | ZERO) }
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { rallocx(start, size, flags(layout)) }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { sdallocx(start, layout.size(), flags(layout)) }
    }
}

pub fn trim() {
    // 4096 is `MALLCTL_ARENAS_ALL`.
    for name in [c"thread.tcache.flush", c"arena.4096.purge"] {
        // SAFETY: neither control reads or writes a value.
        let error = unsafe { mallctl(name.as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
        assert_eq!(error, 0, "{name:?}");
    }
}

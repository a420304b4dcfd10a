//! Where a memory scenario gets its memory.

use std::alloc::{Layout, alloc, dealloc};
use std::hint::black_box;
use std::ptr::NonNull;

pub trait Supply {
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>>;

    /// # Safety
    /// `start` is a live allocation of `bytes` from this supply.
    unsafe fn give(&mut self, start: *mut u8, bytes: usize);

    /// Hands the system all that it can.
    fn trim(&mut self);

    /// Takes `bytes` and writes to every one.
    fn filled(&mut self, bytes: usize) -> *mut u8 {
        let start = self.take(bytes).expect("memory");
        // SAFETY: they have just been taken.
        unsafe { start.write_bytes(1, bytes) };
        black_box(start.as_ptr())
    }
}

pub struct Global;

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes.max(1), 8).expect("a small size")
}

impl Supply for Global {
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        // SAFETY: the size is not 0.
        NonNull::new(unsafe { alloc(layout(bytes)) })
    }

    unsafe fn give(&mut self, start: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { dealloc(start, layout(bytes)) }
    }

    fn trim(&mut self) {
        crate::heap::trim();
    }
}

/// A pool of 16 KiB chunks that start on pages.
#[cfg(feature = "segpool")]
pub fn page_pool() -> segpool::Pool {
    segpool::Pool::with_config(segpool::PoolConfig::new(16 << 10).align(4096))
}

#[cfg(feature = "segpool")]
impl Supply for segpool::Pool {
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        assert_eq!(bytes, self.requested_size());
        self.malloc()
    }

    unsafe fn give(&mut self, start: *mut u8, _: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.free(NonNull::new_unchecked(start)) }
    }

    fn trim(&mut self) {
        segpool::Pool::trim(self);
    }
}

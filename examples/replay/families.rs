//! The two families of calls for runs, behind one name.

use std::ptr::NonNull;

use segpool::{Pool, UserAllocator};

pub trait Family {
    const TITLE: &str;

    fn malloc(pool: &mut Pool<impl UserAllocator>, chunks: usize) -> Option<NonNull<u8>>;

    /// # Safety
    /// `run` is a live run of `pool` with this many chunks, and is not used afterwards.
    unsafe fn free(pool: &mut Pool<impl UserAllocator>, run: NonNull<u8>, chunks: usize);
}

pub struct Plain;

impl Family for Plain {
    const TITLE: &str = "Plain runs (malloc_run, free_run): any run that fits";

    fn malloc(pool: &mut Pool<impl UserAllocator>, chunks: usize) -> Option<NonNull<u8>> {
        pool.malloc_run(chunks)
    }

    unsafe fn free(pool: &mut Pool<impl UserAllocator>, run: NonNull<u8>, chunks: usize) {
        // SAFETY: the trait asks for what `free_run` does.
        unsafe { pool.free_run(run, chunks) }
    }
}

pub struct Ordered;

impl Family for Ordered {
    const TITLE: &str = "Ordered runs (ordered_malloc_n, ordered_free_n): the lowest, as in Boost";

    fn malloc(pool: &mut Pool<impl UserAllocator>, chunks: usize) -> Option<NonNull<u8>> {
        pool.ordered_malloc_n(chunks)
    }

    unsafe fn free(pool: &mut Pool<impl UserAllocator>, run: NonNull<u8>, chunks: usize) {
        // SAFETY: the trait asks for what `ordered_free_n` does.
        unsafe { pool.ordered_free_n(run, chunks) }
    }
}

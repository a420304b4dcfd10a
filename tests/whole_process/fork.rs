//! Children of a `fork` made while other threads allocate.

use std::alloc::Layout;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use segpool::{FastPoolAllocator, PoolAllocator, SingletonPool};

use crate::child::passes_in_children;
use crate::heap::{Heap, TWO_LEVEL};

/// Takes every lock, and has the other two allocators call the global one.
fn use_every_allocator() {
    black_box(Vec::from_iter((0..50).map(Box::new)));
    for layout in [Layout::new::<u64>(), Layout::new::<[u64; 100]>()] {
        // SAFETY: it has just been taken.
        unsafe { FastPoolAllocator.free(FastPoolAllocator.malloc(layout).unwrap(), layout) };
        // SAFETY: it has just been taken.
        unsafe { PoolAllocator.free(PoolAllocator.malloc(layout).unwrap(), layout) };
    }
    FastPoolAllocator.release_memory();
    PoolAllocator.release_memory();
    TWO_LEVEL.release_memory();
}

/// Has two threads repeat `work` while children of `fork` do it once each.
fn fork_during(work: fn(), fork: fn() -> libc::pid_t) {
    let done = AtomicBool::new(false);
    let succeeds = || {
        let (child, mut status) = (fork(), 0);
        if child == 0 {
            // SAFETY: it has no preconditions.
            unsafe { libc::alarm(20) };
            work();
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(0) };
        }
        // SAFETY: it writes `status`.
        child > 0 && unsafe { libc::waitpid(child, &mut status, 0) } == child && status == 0
    };
    let all_succeeded = std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    work();
                }
            });
        }
        let all_succeeded = (0..100).all(|_| succeeds());
        done.store(true, Relaxed);
        all_succeeded
    });
    assert!(all_succeeded);
}

fn fork() -> libc::pid_t {
    // SAFETY: the children call nothing but the allocators.
    unsafe { libc::fork() }
}

#[test]
#[cfg_attr(segpool_asan, ignore = "ASan's own allocator may hang after a fork")]
fn the_process_wide_allocators_work_in_the_child() {
    passes_in_children(&[Heap::TwoLevel], || fork_during(use_every_allocator, fork));
}

#[test]
fn fork_handlers_that_run_inside_ours_may_allocate() {
    extern "C" fn handler() {
        use_every_allocator();
    }
    // Handlers installed earlier run while ours hold the locks; the global allocator is not yet ours.
    passes_in_children(&[Heap::Owned], || {
        // SAFETY: the handler has no preconditions.
        unsafe { libc::pthread_atfork(Some(handler), Some(handler), Some(handler)) };
        use_every_allocator();
        fork_during(std::thread::yield_now, fork);
    });
}

#[test]
#[cfg_attr(segpool_asan, ignore = "ASan's own allocator may hang after a fork")]
fn a_singleton_pool_works_in_the_child_of_a_fork_made_under_its_lock() {
    static POOL: SingletonPool = SingletonPool::new(32);
    fn work() {
        // SAFETY: it has just been taken.
        unsafe { POOL.free(POOL.malloc().unwrap()) };
        POOL.release_memory();
    }
    passes_in_children(&[Heap::TwoLevel], || {
        fork_during(work, || POOL.inspect_allocator(|_| fork()));
    });
}

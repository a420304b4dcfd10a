//! Children of a `fork` made while other threads allocate.

use std::alloc::Layout;
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, LazyLock, Mutex, OnceLock};
use std::task::{Context, Waker};
use std::time::Duration;

use segpool::{
    Budget, FastPoolAllocator, OutOfMemory, PoolAllocator, RunBuf, SingletonBox, SingletonPool,
};

use crate::child::passes_in_children;
use crate::heap::{Heap, TWO_LEVEL};

/// Takes the lock of each process-wide allocator.
fn use_every_allocator() {
    black_box(Vec::from_iter((0..50).map(Box::new)));
    for layout in [
        Layout::new::<u64>(),
        Layout::new::<[u64; 100]>(),
        Layout::new::<[u64; 20_000]>(),
    ] {
        // SAFETY: it has just been taken.
        unsafe { FastPoolAllocator.free(FastPoolAllocator.malloc(layout).unwrap(), layout) };
        // SAFETY: it has just been taken.
        unsafe { PoolAllocator.free(PoolAllocator.malloc(layout).unwrap(), layout) };
    }
    FastPoolAllocator.release_memory();
    PoolAllocator.release_memory();
    TWO_LEVEL.release_memory();
}

static BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(64 << 20));

/// Stays inside this thread's shard, for the most part.
fn make_small_buffers() {
    (0..2000).for_each(|_| drop(RunBuf::with_capacity_in(100, &*BUDGET)));
}

/// Takes both of the budget's locks, and closes its shards.
fn use_all_of_a_budget() {
    let child = BUDGET.child(1 << 20);
    let mut held = RunBuf::with_capacity_in(1 << 20, &child);
    held.push(1);
    let mut waiter = pin!(child.prepay_async(4096));
    let mut context = Context::from_waker(Waker::noop());
    assert!(waiter.as_mut().poll(&mut context).is_pending());
    drop(held);
    assert!(waiter.poll(&mut context).is_ready());
    #[cfg(feature = "allocator-api2")]
    allocator_api2::vec::Vec::new_in(&child).extend(0..1000);
    BUDGET.trim();
}

fn succeeds_in_a_child(work: fn(), fork: fn() -> libc::pid_t) -> bool {
    let (child, mut status) = (fork(), 0);
    if child == 0 {
        // SAFETY: it has no preconditions.
        unsafe { libc::alarm(20) };
        let failed = std::panic::catch_unwind(work).is_err();
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(failed.into()) };
    }
    // SAFETY: it writes `status`.
    child > 0 && unsafe { libc::waitpid(child, &mut status, 0) } == child && status == 0
}

/// Has two threads repeat `work` while children of `fork` each run `in_child`.
fn fork_during(work: fn(), fork: fn() -> libc::pid_t, in_child: fn()) {
    let done = AtomicBool::new(false);
    let all_succeeded = std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    work();
                }
            });
        }
        let all_succeeded = (0..100).all(|_| succeeds_in_a_child(in_child, fork));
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
    passes_in_children(&[Heap::TwoLevel], || {
        fork_during(use_every_allocator, fork, use_every_allocator)
    });
}

#[test]
#[cfg_attr(segpool_asan, ignore = "ASan's own allocator may hang after a fork")]
fn a_budget_works_in_the_child() {
    passes_in_children(&[Heap::TwoLevel], || {
        LazyLock::force(&BUDGET);
        fork_during(use_all_of_a_budget, fork, use_all_of_a_budget);
    });
}

#[test]
#[cfg_attr(segpool_asan, ignore = "ASan's own allocator may hang after a fork")]
fn a_budget_works_in_the_child_and_grandchild_though_its_shards_were_busy() {
    passes_in_children(&[Heap::TwoLevel], || {
        LazyLock::force(&BUDGET);
        fork_during(make_small_buffers, fork, || {
            use_all_of_a_budget();
            let on_a_new_thread = || {
                make_small_buffers();
                assert!(succeeds_in_a_child(use_all_of_a_budget, fork));
            };
            // QEMU cannot start a thread in the child of a process that has several.
            match std::env::var_os("SEGPOOL_EMULATED") {
                Some(_) => on_a_new_thread(),
                None => std::thread::spawn(on_a_new_thread).join().unwrap(),
            }
        });
    });
}

#[test]
#[cfg_attr(segpool_asan, ignore = "ASan's own allocator may hang after a fork")]
fn in_the_child_only_its_own_thread_waits() {
    type Waiter = Pin<Box<dyn Future<Output = Result<Budget, OutOfMemory>> + Send>>;
    static WAITERS: Mutex<Vec<Waiter>> = Mutex::new(Vec::new());
    static OURS: LazyLock<Budget> = LazyLock::new(|| BUDGET.child(64));

    fn is_served(which: usize) -> bool {
        let mut context = Context::from_waker(Waker::noop());
        WAITERS.lock().unwrap()[which]
            .as_mut()
            .poll(&mut context)
            .is_ready()
    }

    passes_in_children(&[Heap::TwoLevel], || {
        let _held = (BUDGET.reserve(64), OURS.reserve(64));
        WAITERS
            .lock()
            .unwrap()
            .push(Box::pin(BUDGET.prepay_async(BUDGET.limit())));
        WAITERS
            .lock()
            .unwrap()
            .push(Box::pin(OURS.prepay_async(64)));
        assert!(!std::thread::spawn(|| is_served(0)).join().unwrap() && !is_served(1));
        let in_child = || {
            drop(RunBuf::with_capacity_in(100, &*BUDGET));
            assert_eq!((BUDGET.shortfall(), OURS.shortfall()), (0, 64));
            // Whoever takes a lost thread's future over joins the line again.
            assert!(!is_served(0) && BUDGET.available() == 0);
        };
        assert!(succeeds_in_a_child(in_child, fork) && BUDGET.available() == 0);
    });
}

/// What a fork handler that is older than ours does. It runs while ours hold the locks.
static INSIDE_OURS: OnceLock<fn()> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array.00200")]
static BEFORE_OURS_ARE_INSTALLED: extern "C" fn() = {
    extern "C" fn handler() {
        INSIDE_OURS.get().inspect(|action| action());
    }
    extern "C" fn install() {
        // SAFETY: the handler has no preconditions.
        unsafe { libc::pthread_atfork(Some(handler), Some(handler), Some(handler)) };
    }
    install
};

#[test]
fn fork_handlers_that_run_inside_ours_may_allocate() {
    passes_in_children(&[Heap::Owned], || {
        let use_everything = || {
            use_every_allocator();
            use_all_of_a_budget();
        };
        INSIDE_OURS.set(use_everything).unwrap();
        fork_during(std::thread::yield_now, fork, std::thread::yield_now);
    });
}

#[test]
#[cfg_attr(segpool_asan, ignore = "ASan's own allocator may hang after a fork")]
fn fork_handlers_that_run_inside_ours_may_use_a_busy_budget() {
    passes_in_children(&[Heap::TwoLevel], || {
        static PARENT: LazyLock<u32> = LazyLock::new(std::process::id);
        fn in_the_child_only() {
            if std::process::id() != *PARENT {
                // SAFETY: it has no preconditions.
                unsafe { libc::alarm(20) };
                use_all_of_a_budget();
            }
        }
        LazyLock::force(&BUDGET);
        LazyLock::force(&PARENT);
        INSIDE_OURS.set(in_the_child_only).unwrap();
        fork_during(make_small_buffers, fork, make_small_buffers);
    });
}

#[test]
#[cfg_attr(segpool_asan, ignore = "ASan's own allocator may hang after a fork")]
fn the_first_use_of_an_allocator_may_come_during_a_fork() {
    static FORKING: Barrier = Barrier::new(2);
    extern "C" fn before_the_fork() {
        FORKING.wait();
        std::thread::sleep(Duration::from_millis(10));
    }
    // The global allocator is not a process-wide one, so nothing has used those yet.
    passes_in_children(&[Heap::Fixed; 12], || {
        // SAFETY: the handler has no preconditions.
        unsafe { libc::pthread_atfork(Some(before_the_fork), None, None) };
        std::thread::spawn(|| {
            FORKING.wait();
            loop {
                black_box(TWO_LEVEL.stats());
            }
        });
        assert!(succeeds_in_a_child(|| _ = TWO_LEVEL.stats(), fork));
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
        fork_during(work, || POOL.inspect_allocator(|_| fork()), work);
    });
}

#[test]
#[cfg_attr(segpool_asan, ignore = "ASan's own allocator may hang after a fork")]
fn the_child_of_such_a_fork_has_what_was_free_in_busy_shards() {
    static POOL: SingletonPool = SingletonPool::new(32);
    /// Each size leaves a run in the shard, and only one is in use at a time.
    fn work() {
        (1..=8).for_each(|chunks| drop(RunBuf::with_capacity_in(chunks * 32, &POOL)));
    }
    passes_in_children(&[Heap::TwoLevel], || {
        fork_during(
            work,
            || POOL.inspect_allocator(|_| fork()),
            || {
                assert!(POOL.stats().in_use <= 2 * 8);
                drop(SingletonBox::new_in(1u8, &POOL));
            },
        );
    });
}

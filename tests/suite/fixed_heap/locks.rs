//! `DefaultLock` and `CriticalSectionLock`.

use std::panic::{RefUnwindSafe, UnwindSafe};

use segpool::lock_api::RawMutex;
use segpool::{DefaultLock, Heap, Lock, NullLock, PoolConfig, SingletonPool};
use static_assertions::{assert_impl_all, assert_not_impl_any};

assert_impl_all!(DefaultLock: Lock, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
assert_not_impl_any!(SingletonPool<Heap, NullLock>: Sync);

/// Two threads take chunks and mark them; a chunk given to both would lose a mark.
fn take_turns<L: Lock + Sync>() {
    let pool = SingletonPool::<Heap, L>::with_custom_lock(PoolConfig::new(8), Heap);
    let work = |mark: usize| {
        for _ in 0..if cfg!(miri) { 20 } else { 20_000 } {
            let chunk = pool.malloc().unwrap();
            // SAFETY: it is ours until it is freed.
            unsafe {
                chunk.cast().write_volatile(mark);
                assert_eq!(chunk.cast::<usize>().read_volatile(), mark);
                pool.free(chunk);
            }
        }
    };
    std::thread::scope(|scope| _ = [1, 2].map(|mark| scope.spawn(move || work(mark))));
    pool.validate();
    assert_eq!(pool.stats().in_use, 0);
}

#[test]
fn threads_take_turns_under_any_raw_mutex() {
    fn generic<L: RawMutex + Sync>() {
        take_turns::<L>();
    }
    generic::<DefaultLock>();
}

/// A waiter that spins or yields stays runnable, which the kernel shows as `R`.
#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn waiting_threads_fall_asleep() {
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
    use std::time::Duration;

    let (lock, waiter) = (DefaultLock::INIT, AtomicI32::new(0));
    let is_asleep = |_| {
        std::thread::sleep(Duration::from_millis(1));
        let status =
            std::fs::read_to_string(format!("/proc/self/task/{}/status", waiter.load(SeqCst)));
        status.is_ok_and(|status| status.contains("State:\tS"))
    };
    lock.lock();
    let slept = std::thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: it has no preconditions.
            waiter.store(unsafe { libc::gettid() }, SeqCst);
            lock.lock();
        });
        let slept = (0..10_000).any(is_asleep);
        // SAFETY: this thread locked it.
        unsafe { lock.unlock() };
        slept
    });
    assert!(slept && !lock.try_lock());
}

/// A waiter that spins or yields uses up processor time, which Windows counts in steps of 100 ns.
#[test]
#[cfg(all(windows, not(miri)))]
fn waiting_threads_fall_asleep() {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GetThreadTimes(
            thread: isize,
            created: &mut u64,
            ended: &mut u64,
            kernel: &mut u64,
            user: &mut u64,
        ) -> i32;
    }
    let time_used = || {
        let (this_thread, mut kernel, mut user) = (-2, 0, 0);
        let status = GetThreadTimes(this_thread, &mut 0, &mut 0, &mut kernel, &mut user);
        assert_ne!(status, 0);
        kernel + user
    };
    let (lock, taken) = (DefaultLock::INIT, std::sync::Barrier::new(2));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            lock.lock();
            taken.wait();
            std::thread::sleep(std::time::Duration::from_secs(1));
            // SAFETY: this thread locked it.
            unsafe { lock.unlock() };
        });
        taken.wait();
        let before = time_used();
        lock.lock();
        assert!(time_used() - before < 400_000);
    });
}

#[cfg(feature = "critical-section")]
mod critical_sections {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use segpool::{Buffer, CriticalSectionLock, OwnedTwoLevelAllocator};

    use super::*;
    use crate::fixed_heap::support::{Piece, layout, memory};

    assert_not_impl_any!(CriticalSectionLock: RawMutex);

    #[test]
    fn threads_take_turns() {
        take_turns::<CriticalSectionLock>();
    }

    #[test]
    fn a_heap_leaves_few_runs_for_one_call_to_merge() {
        let mut bytes = memory(16 << 10);
        let heap: OwnedTwoLevelAllocator<_, CriticalSectionLock> =
            OwnedTwoLevelAllocator::with_custom_lock(Buffer::new(&mut bytes));
        let pieces = (0..500).map(|nth| Piece::take(&heap, layout(8 + nth % 3 * 8, 8)).unwrap());
        Vec::from_iter(pieces).into_iter().for_each(Piece::give);
        // The lowest fit shows what has been merged: a search that finds room looks at no list.
        let lowest = Piece::take(&heap, layout(4000, 8)).unwrap();
        assert_eq!(lowest.start, heap.blocks().next().unwrap().begin());
        heap.validate();
    }

    #[test]
    fn a_source_that_drops_boxes_of_its_own_pool_loses_none() {
        let pool: SingletonPool<Heap, CriticalSectionLock> =
            SingletonPool::with_custom_lock(PoolConfig::new(8), Heap);
        let boxes =
            Vec::from_iter((0..500).map(|nth| segpool::SingletonBox::new_in([nth; 5], &pool)));
        // That runs where a source does, under the lock.
        pool.inspect_allocator(|_| drop(boxes));
        assert_eq!(pool.stats().in_use, 0);
        pool.validate();
    }

    #[test]
    fn sections_nest_but_a_pool_does_not() {
        let [first, second]: [SingletonPool<Heap, CriticalSectionLock>; 2] =
            [8, 16].map(|size| SingletonPool::with_custom_lock(PoolConfig::new(size), Heap));
        assert!(first.inspect_allocator(|_| second.malloc()).is_some());
        first.inspect_allocator(|_| {
            // A refused entry must not unlock the pool for the next.
            for _ in 0..2 {
                assert!(catch_unwind(AssertUnwindSafe(|| first.malloc())).is_err());
            }
        });
        let reenter = || first.inspect_allocator(|_| first.malloc());
        assert!(catch_unwind(AssertUnwindSafe(reenter)).is_err());
        assert!(first.malloc().is_some());
    }
}

//! Handlers and sources that exit, panic or come back, and programs that are stopped.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::hint::black_box;
use std::panic::catch_unwind;
use std::process::exit;
use std::ptr::NonNull;
use std::sync::Barrier;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use segpool::{
    Budget, Buffer, DefaultLock, FastPoolAllocator, GlobalSource, MemoryPool,
    OwnedTwoLevelAllocator, PoolAllocator, PoolConfig, RunBuf, SingletonBox, SingletonPool,
};

use crate::child::{in_children, passes_in_children};
use crate::heap::{ALL, FIXED, Heap, Hooked, OWNED, TWO_LEVEL, in_the_source};

const NODE: Layout = Layout::new::<[u64; 4]>();
const LARGE: Layout = Layout::new::<[u64; 1000]>();
/// The container allocators pass it on to the global one.
const UNPOOLED: Layout = Layout::new::<[u8; 129 << 10]>();

/// Makes the global allocator, whichever it is, refuse before long.
fn limit_memory() {
    OWNED.set_byte_limit(OWNED.stats().bytes_held + (256 << 10));
    if std::env::var("CHILD_HEAP").unwrap() == "TwoLevel" {
        limit_the_process(1 << 20);
    }
}

fn limit_the_process(room: libc::rlim_t) {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: libc::rlim_t = statm.split(' ').nth(5).unwrap().parse().unwrap();
    // SAFETY: it only reads a setting.
    let bytes = pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as libc::rlim_t + room;
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: bytes,
    };
    // SAFETY: it reads the struct.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) }, 0);
}

/// ASan's own allocator cannot live under a limit on the process, and QEMU ignores one.
const LIMITABLE: &[Heap] = if cfg!(segpool_asan) || option_env!("SEGPOOL_EMULATED").is_some() {
    &[Heap::Fixed, Heap::Owned]
} else {
    &ALL
};

#[test]
fn a_budgets_buffer_grows_when_the_system_has_only_just_enough() {
    if !LIMITABLE.iter().any(|heap| matches!(heap, Heap::TwoLevel)) {
        return;
    }
    passes_in_children(&[Heap::TwoLevel], || {
        let budget = Budget::new(1 << 30);
        let mut cut = RunBuf::with_capacity_in(128 << 10, &budget);
        cut.push(1);
        cut.shrink_to_fit();
        let mut small = [(); 2].map(|()| RunBuf::with_capacity_in(1, &budget));
        limit_the_process(65 << 20);
        assert_eq!(small[1].try_reserve_exact(64 << 20), Ok(()));
    });
}

fn set_handlers(handler: fn(Layout) -> bool) {
    TWO_LEVEL.set_oom_handler(Some(handler));
    FIXED.set_oom_handler(Some(handler));
    OWNED.set_oom_handler(Some(handler));
}

fn keep_stderr_locked_elsewhere() {
    static LOCKED: Barrier = Barrier::new(2);
    std::thread::spawn(|| {
        let _lock = std::io::stderr().lock();
        LOCKED.wait();
        loop {
            std::thread::park();
        }
    });
    LOCKED.wait();
}

fn exhaust(malloc: impl Fn() -> Option<NonNull<u8>>) {
    while black_box(malloc()).is_some() {}
}

#[test]
fn a_handler_may_exit_under_a_container_allocator() {
    let body = || {
        limit_memory();
        set_handlers(|_| exit(7));
        black_box(PoolAllocator.malloc(NODE));
        exhaust(|| PoolAllocator.malloc(UNPOOLED));
    };
    in_children(LIMITABLE, body).for_each(|ending| ending.exits(7, ""));
}

#[test]
fn a_handler_may_free_to_the_allocator_that_is_asking() {
    thread_local!(static SPARE: Cell<Option<NonNull<u8>>> = const { Cell::new(None) });
    passes_in_children(&[Heap::Owned], || {
        let spare = FastPoolAllocator.malloc(UNPOOLED).unwrap();
        limit_memory();
        exhaust(|| FastPoolAllocator.malloc(UNPOOLED));
        SPARE.set(Some(spare));
        set_handlers(|_| {
            // SAFETY: it is live, and has been struck off.
            let freed =
                (SPARE.take()).inspect(|&spare| unsafe { FastPoolAllocator.free(spare, UNPOOLED) });
            FastPoolAllocator.release_memory();
            freed.is_some()
        });
        let granted = FastPoolAllocator.malloc(UNPOOLED);
        OWNED.set_byte_limit(usize::MAX);
        assert!(granted.is_some() && SPARE.get().is_none());
    });
}

#[test]
fn a_source_may_exit_under_the_global_allocator() {
    thread_local!(static KEPT: Cell<Vec<String>> = const { Cell::new(Vec::new()) });
    let body = || {
        KEPT.set(vec![String::from("freed on the way out")]);
        in_the_source(|| exit(7));
        black_box(vec![1u8; 100_000]);
    };
    in_children(&[Heap::Owned], body).for_each(|ending| ending.exits(7, ""));
}

#[test]
fn a_source_that_exits_is_not_called_again_by_a_thread_local() {
    thread_local!(static LOCAL: OwnedTwoLevelAllocator<Hooked> = const { OwnedTwoLevelAllocator::new_in(Hooked) });
    let body = || {
        LOCAL.with(|local| {
            // SAFETY: the size is not 0.
            black_box(unsafe { local.alloc(NODE) });
            in_the_source(|| {
                in_the_source(|| std::process::abort());
                exit(7)
            });
            // SAFETY: the size is not 0.
            black_box(unsafe { local.alloc(LARGE) });
        });
    };
    in_children(&[Heap::TwoLevel], body).for_each(|ending| ending.exits(7, ""));
}

#[test]
fn a_source_that_comes_back_is_refused() {
    static ANSWER: AtomicPtr<u8> = AtomicPtr::new(std::ptr::dangling_mut());
    passes_in_children(&[Heap::TwoLevel], || {
        // SAFETY: the size is not 0.
        in_the_source(|| ANSWER.store(unsafe { OWNED.alloc(NODE) }, Relaxed));
        // SAFETY: the size is not 0.
        assert!(!unsafe { OWNED.alloc(NODE) }.is_null() && ANSWER.load(Relaxed).is_null());
        OWNED.validate();
    });
}

#[test]
fn a_source_that_panics_under_the_global_allocator_is_heard() {
    let body = || {
        in_the_source(|| panic!("the source gives {}", black_box("way")));
        let _ = catch_unwind(|| black_box(vec![1u8; 100_000]));
    };
    in_children(&[Heap::Owned], body).for_each(|ending| ending.aborts("the source gives way"));
}

#[test]
fn dropping_an_allocator_does_not_unwind() {
    let body = || {
        let _ = catch_unwind(|| {
            let allocator = OwnedTwoLevelAllocator::new_in(Hooked);
            // SAFETY: the size is not 0.
            black_box(unsafe { allocator.alloc(NODE) });
            in_the_source(|| panic!("the source gives way"));
        });
    };
    in_children(&[Heap::TwoLevel], body).for_each(|ending| ending.aborts("the source gives way"));
}

/// `used` makes a pool that has a block.
fn dropping_aborts<P>(used: fn() -> P) {
    let body = || {
        let _ = catch_unwind(|| {
            let _pool = used();
            in_the_source(|| panic!("the source gives way"));
        });
    };
    in_children(&[Heap::TwoLevel], body).for_each(|ending| ending.aborts("the source gives way"));
}

fn used_singleton_pool() -> SingletonPool<Hooked> {
    let pool = SingletonPool::with_allocator(PoolConfig::new(16), Hooked);
    pool.reserve(1);
    pool
}

#[test]
fn dropping_a_singleton_pool_does_not_unwind() {
    dropping_aborts(used_singleton_pool);
}

#[test]
#[cfg(feature = "allocator-api2")]
fn dropping_a_singleton_allocator_does_not_unwind() {
    dropping_aborts(|| segpool::SingletonAllocator::new(std::rc::Rc::new(used_singleton_pool())));
}

#[test]
fn dropping_a_memory_pool_does_not_unwind() {
    dropping_aborts(|| {
        let pool = MemoryPool::<u64, 4096, _>::new_in(Hooked);
        drop(pool.new_element(1));
        pool
    });
}

#[test]
fn a_handler_may_exit_while_a_thread_local_has_a_box_of_a_busy_pool() {
    type OverHeap =
        SingletonPool<GlobalSource<'static, OwnedTwoLevelAllocator<Buffer<'static>, DefaultLock>>>;
    static POOLS: [OverHeap; 2] =
        [const { SingletonPool::with_allocator(PoolConfig::new(8), GlobalSource::new(&FIXED)) }; 2];
    static BOTH_INSIDE: Barrier = Barrier::new(2);
    thread_local!(static KEPT: Cell<Option<SingletonBox<u64, &'static OverHeap>>> = const { Cell::new(None) });
    let body = || {
        FIXED.set_oom_handler(Some(|_| {
            BOTH_INSIDE.wait();
            exit(7)
        }));
        std::thread::scope(|scope| {
            let boxes = [1, 0].map(|other| SingletonBox::new_in(1, &POOLS[other]));
            for (pool, kept) in POOLS.iter().zip(boxes) {
                scope.spawn(move || {
                    KEPT.set(Some(kept));
                    pool.try_reserve(1 << 20)
                });
            }
        });
    };
    in_children(&[Heap::TwoLevel], body).for_each(|ending| ending.exits(7, ""));
}

#[test]
fn running_out_of_memory_ends_with_the_message() {
    let body = || {
        keep_stderr_locked_elsewhere();
        limit_memory();
        loop {
            black_box(Box::leak(Box::new([0u64; 4])));
        }
    };
    in_children(LIMITABLE, body).for_each(|ending| ending.aborts("memory allocation of 32 bytes"));
}

#[test]
fn a_panic_in_a_full_heap_ends_with_its_message() {
    let body = || {
        limit_memory();
        // SAFETY: the size is not 0.
        exhaust(|| NonNull::new(unsafe { std::alloc::alloc(LARGE) }));
        let _ = catch_unwind(|| panic!("no room"));
        exit(7);
    };
    for (heap, ending) in LIMITABLE.iter().zip(in_children(LIMITABLE, body)) {
        match heap {
            // `System` itself is exhausted, so there can be no backtrace.
            Heap::TwoLevel => ending.aborts("no room"),
            _ => ending.exits(7, "no room\nstack backtrace"),
        }
    }
}

#[test]
fn the_container_allocators_refuse_what_the_system_does_and_go_on() {
    if !LIMITABLE.contains(&Heap::TwoLevel) {
        return;
    }
    passes_in_children(&[Heap::TwoLevel], || {
        let mut taken = Vec::with_capacity(1 << 20);
        limit_the_process(8 << 20);
        // Each size gets most of the memory, though the last left it all in shards and empty blocks.
        let served = [128, 32, 2048, 64, 90_000, 150_000].map(|size| {
            let layout = Layout::from_size_align(size, 8).unwrap();
            taken.extend(std::iter::from_fn(|| PoolAllocator.malloc(layout)));
            // SAFETY: each has just been taken.
            size * taken
                .drain(..)
                .map(|start| unsafe { PoolAllocator.free(start, layout) })
                .count()
        });
        assert!(served.iter().all(|&bytes| bytes > 4 << 20), "{served:?}");
    });
}

#[test]
fn only_the_global_allocator_exceeds_its_limit_for_a_panic() {
    struct AllocatesWhenDropped;
    impl Drop for AllocatesWhenDropped {
        fn drop(&mut self) {
            // SAFETY: the size is not 0.
            exit(if unsafe { OWNED.alloc(NODE) }.is_null() {
                7
            } else {
                8
            });
        }
    }
    let body = || {
        OWNED.set_byte_limit(0);
        let _unwound = AllocatesWhenDropped;
        panic!("on purpose");
    };
    in_children(&[Heap::TwoLevel], body).for_each(|ending| ending.exits(7, "on purpose"));
}

/// Runs `action` in a destructor during a panic, and then exits with 7.
fn while_unwinding(action: fn()) {
    struct Acts(fn());
    impl Drop for Acts {
        fn drop(&mut self) {
            self.0();
            exit(7);
        }
    }
    let _unwound = Acts(action);
    std::panic::resume_unwind(Box::new(()));
}

#[test]
#[cfg_attr(segpool_asan, ignore = "ASan cannot live under a limit on the process")]
fn an_allocator_that_is_not_the_global_one_refuses_during_a_panic() {
    let body = || {
        while_unwinding(|| {
            limit_the_process(1 << 20);
            // SAFETY: the size is not 0.
            let start = unsafe { TWO_LEVEL.alloc(Layout::new::<[u8; 1 << 28]>()) };
            assert!(black_box(start).is_null());
        });
    };
    in_children(&[Heap::Fixed, Heap::Owned], body).for_each(|ending| ending.exits(7, ""));
}

#[test]
fn a_refusal_during_a_panic_does_not_wait_for_the_global_allocator() {
    static INSIDE: Barrier = Barrier::new(2);
    let body = || {
        while_unwinding(|| {
            FIXED.set_byte_limit(0);
            std::thread::spawn(|| {
                INSIDE.wait();
                in_the_source(|| {
                    INSIDE.wait();
                    // SAFETY: it has no preconditions.
                    unsafe { libc::pause() };
                });
                black_box(vec![1u8; 100_000]);
            });
            INSIDE.wait();
            INSIDE.wait();
            // SAFETY: the size is not 0.
            assert!(unsafe { FIXED.alloc(NODE) }.is_null());
        });
    };
    in_children(&[Heap::Owned], body).for_each(|ending| ending.exits(7, ""));
}

#[test]
fn an_allocator_may_draw_on_memory_that_was_lent_to_a_panic() {
    struct UsesAnArenaWhenDropped;
    impl Drop for UsesAnArenaWhenDropped {
        fn drop(&mut self) {
            let arena = OwnedTwoLevelAllocator::new();
            for layout in [NODE, LARGE] {
                // SAFETY: the size is not 0.
                let starts = [(); 3].map(|()| unsafe { arena.alloc(layout) });
                for start in starts {
                    assert!(!start.is_null());
                    // SAFETY: it has just been taken.
                    unsafe { arena.dealloc(start, layout) };
                }
            }
            assert_eq!(arena.stats().bytes_in_use, 0);
            arena.validate();
        }
    }
    let body = || {
        limit_memory();
        for layout in [LARGE, Layout::new::<[u8; 136]>()] {
            // SAFETY: the size is not 0.
            exhaust(|| NonNull::new(unsafe { std::alloc::alloc(layout) }));
        }
        let _ = catch_unwind(|| {
            let _unwound = UsesAnArenaWhenDropped;
            panic!("on purpose");
        });
        exit(7);
    };
    in_children(&[Heap::Fixed, Heap::Owned], body).for_each(|ending| ending.exits(7, "on purpose"));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn an_impossible_request_fails_softly_while_unwinding() {
    struct AsksWhenDropped;
    impl Drop for AsksWhenDropped {
        fn drop(&mut self) {
            for (size, align) in [(isize::MAX as usize, 1), (8, 1 << 60)] {
                let layout = Layout::from_size_align(size, align).unwrap();
                // SAFETY: the size is not 0.
                assert!(black_box(unsafe { std::alloc::alloc(layout) }).is_null());
            }
        }
    }
    passes_in_children(LIMITABLE, || {
        let _ = catch_unwind(|| {
            let _unwound = AsksWhenDropped;
            std::panic::resume_unwind(Box::new(()));
        });
    });
}

#[test]
#[cfg(feature = "allocator-api2")]
fn a_source_may_exit_while_a_thread_local_collection_lives_in_its_pool() {
    use allocator_api2::vec::Vec;

    static POOL: SingletonPool<Hooked> = SingletonPool::with_allocator(PoolConfig::new(16), Hooked);
    thread_local!(static KEPT: Vec<u8, &'static SingletonPool<Hooked>> = Vec::with_capacity_in(10, &POOL));
    let body = || {
        KEPT.with(|_| ());
        in_the_source(|| exit(7));
        black_box(Vec::<u8, _>::with_capacity_in(100_000, &POOL));
    };
    in_children(&[Heap::TwoLevel], body).for_each(|ending| ending.exits(7, ""));
}

#[test]
#[cfg(any(debug_assertions, feature = "checked"))]
fn a_double_free_ends_with_its_message() {
    let body = || {
        keep_stderr_locked_elsewhere();
        // SAFETY: the size is not 0.
        let node = black_box(unsafe { std::alloc::alloc(NODE) });
        // SAFETY: none; the check stops the second.
        (0..2).for_each(|_| unsafe { std::alloc::dealloc(black_box(node), NODE) });
    };
    in_children(&ALL, body).for_each(|ending| ending.aborts("segpool: double free"));
}

#[test]
fn a_foreign_large_allocation_ends_with_its_message_in_any_build() {
    let body = || {
        keep_stderr_locked_elsewhere();
        // SAFETY: none; it is stopped before anything is touched.
        unsafe { std::alloc::dealloc(black_box([0u64; 1000]).as_mut_ptr().cast(), LARGE) };
    };
    in_children(&[Heap::Owned], body).for_each(|ending| ending.aborts("foreign pointer"));
}

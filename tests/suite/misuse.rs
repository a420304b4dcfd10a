//! What checked builds stop. Each call here breaks its `unsafe` contract on purpose, and relies on
//! the check coming first.
#![expect(clippy::undocumented_unsafe_blocks)]

use std::cell::Cell;
use std::ptr::NonNull;

use segpool::{MemoryPool, ObjectPool, Pool, PoolBox, SingletonPool};

use crate::support::{offset, panic_text, take};

type Free = fn(&mut Pool, NonNull<u8>);

const FREES: [Free; 6] = [
    |pool, chunk| unsafe { pool.free_run(chunk, 1) },
    |pool, chunk| unsafe { pool.free(chunk) },
    |pool, chunk| unsafe { pool.ordered_free(chunk) },
    |pool, chunk| unsafe { pool.free_n(chunk, 1) },
    |pool, chunk| unsafe { pool.ordered_free_n(chunk, 1) },
    |pool, chunk| _ = unsafe { pool.resize_in_place(chunk, 1, 0) },
];

fn expect_fault<R>(fault: &str, at: NonNull<u8>, action: impl FnOnce() -> R) {
    let text = panic_text(action);
    assert!(
        text.contains(fault) && text.ends_with(&format!("at {:#x}", at.addr())),
        "{text}"
    );
}

/// Also checks that the pool is as it was, down to its next chunk.
fn expect_harmless_fault(
    fault: &str,
    misuse: impl Fn(&mut Pool, &[NonNull<u8>]),
    at: impl Fn(&[NonNull<u8>]) -> NonNull<u8>,
) {
    let mut pool = Pool::with_sizes(24, 200, 0);
    let chunks = take(&mut pool, 150);
    [3, 140]
        .into_iter()
        .for_each(|index| unsafe { pool.free(chunks[index]) });
    let before = pool.stats();
    expect_fault(fault, at(&chunks), || misuse(&mut pool, &chunks));
    pool.validate();
    assert_eq!((pool.stats(), pool.malloc()), (before, Some(chunks[140])));
}

#[test]
fn a_double_free_is_stopped_whichever_calls_were_mixed() {
    for (first, second) in FREES
        .into_iter()
        .flat_map(|first| FREES.map(|second| (first, second)))
    {
        for (victim, other) in [(1, 0), (1, 2), (2, 0)] {
            let mut pool = Pool::new(16);
            let chunks = take(&mut pool, 3);
            first(&mut pool, chunks[victim]);
            second(&mut pool, chunks[other]);
            expect_fault("double free", chunks[victim], || {
                second(&mut pool, chunks[victim])
            });
            pool.validate();
        }
    }
}

#[test]
fn pointers_that_are_not_live_chunks_are_stopped() {
    static ELSEWHERE: [usize; 3] = [0; 3];
    type Pick = fn(&[NonNull<u8>]) -> NonNull<u8>;
    let cases: [(&str, Pick); 7] = [
        ("double free", |chunks| chunks[3]),
        ("not from this pool", |_| NonNull::from(&ELSEWHERE).cast()),
        ("not from this pool", |chunks| offset(chunks[0], 200 * 24)),
        ("middle of a chunk", |chunks| offset(chunks[5], 8)),
        ("middle of a chunk", |chunks| offset(chunks[0], 1)),
        ("never handed out", |chunks| offset(chunks[149], 24)),
        ("never handed out", |chunks| offset(chunks[0], 199 * 24)),
    ];
    for (fault, pick) in cases {
        FREES.into_iter().for_each(|free| {
            expect_harmless_fault(fault, |pool, chunks| free(pool, pick(chunks)), pick)
        });
    }
}

#[test]
fn a_run_that_is_too_long_is_stopped() {
    let fault = "reaches into free chunks";
    expect_harmless_fault(
        fault,
        |pool, chunks| unsafe { pool.free_n(chunks[2], 2) },
        |chunks| chunks[3],
    );
    expect_harmless_fault(
        fault,
        |pool, chunks| unsafe { pool.ordered_free_n(chunks[4], 137) },
        |chunks| chunks[140],
    );
    expect_harmless_fault(
        fault,
        |pool, chunks| _ = unsafe { pool.resize_in_place(chunks[149], 2, 3) },
        |chunks| offset(chunks[149], 24),
    );

    let mut pool = Pool::new(8);
    let whole = pool.ordered_malloc_n(32).unwrap();
    for n in [32, usize::MAX] {
        expect_fault("past the end", offset(whole, 8), || unsafe {
            pool.ordered_free_n(offset(whole, 8), n)
        });
    }
    unsafe { pool.ordered_free_n(whole, 32) };
    expect_fault("double free", offset(whole, 31 * 8), || unsafe {
        pool.free(offset(whole, 31 * 8))
    });
}

#[test]
#[cfg_attr(any(segpool_asan, miri), ignore = "the tool stops the write itself")]
fn an_overwritten_link_is_stopped_whatever_was_written() {
    type Use = fn(&mut Pool);
    let uses: [Use; 6] = [
        |pool| _ = pool.ordered_malloc_n(100),
        |pool| pool.reserve(100),
        |pool| _ = take(pool, 3),
        |pool| _ = pool.ordered_malloc_n(2),
        |pool| _ = pool.release_memory(),
        |pool| pool.validate(),
    ];
    for (pick, next_use) in (0..7).flat_map(|pick| uses.map(|next_use| (pick, next_use))) {
        let mut pool = Pool::new(16);
        let chunks = take(&mut pool, 5);
        chunks[..3]
            .iter()
            .for_each(|&chunk| unsafe { pool.free(chunk) });
        let link = |index: usize| chunks[index].cast::<usize>();
        let address = |index: usize| chunks[index].addr().get();
        let value = unsafe {
            [
                0,
                0xDEAD,
                address(0),
                address(1),
                address(4),
                link(2).read(),
                link(1).read() ^ 16,
            ][pick]
        };
        unsafe { link(1).write(value) };
        expect_fault("link was overwritten", chunks[1], || next_use(&mut pool));
        assert_eq!(
            (pool.next_size(), pool.stats().bytes_held),
            (64, pool.block_layout(32).unwrap().size())
        );
    }
}

#[test]
#[cfg_attr(any(segpool_asan, miri), ignore = "the tool stops the write itself")]
fn an_old_link_written_back_cannot_make_the_list_loop() {
    let mut pool = Pool::new(16);
    let chunks = take(&mut pool, 2);
    chunks.iter().for_each(|&chunk| unsafe { pool.free(chunk) });
    let old = unsafe { chunks[1].cast::<usize>().read() };
    take(&mut pool, 2)
        .into_iter()
        .for_each(|chunk| unsafe { pool.free(chunk) });
    unsafe { chunks[1].cast::<usize>().write(old) };
    assert!(panic_text(|| pool.release_memory()).contains("link was overwritten"));
}

#[test]
fn a_long_run_is_checked_at_its_ends_when_it_is_resized() {
    let mut pool = Pool::with_sizes(8, 5000, 0);
    let run = pool.malloc_run(5000).unwrap();
    expect_fault("past the end", run, || unsafe {
        pool.realloc_run(run, 5001, 5002)
    });
    for hole in [4999, 4488, 511].map(|index| offset(run, index * 8)) {
        unsafe { pool.free(hole) };
        expect_fault("reaches into free", hole, || unsafe {
            pool.realloc_run(run, 5000, 5001)
        });
        assert_eq!(pool.malloc(), Some(hole));
    }
    let middle = offset(run, 2000 * 8);
    unsafe { pool.free(middle) };
    expect_fault("reaches into free", middle, || unsafe {
        pool.resize_in_place(run, 5000, 1)
    });
    assert_eq!(pool.stats().in_use, 4999);
}

#[test]
fn listed_runs_and_their_parts_count_as_free() {
    for free in FREES {
        let mut pool = Pool::with_sizes(16, 100, 0);
        let [kept, run] = [5, 5].map(|n| pool.malloc_run(n).unwrap());
        unsafe { pool.free_run(run, 5) };
        expect_fault("double free", offset(run, 48), || {
            free(&mut pool, offset(run, 48))
        });
        expect_fault("never handed out", offset(run, 80), || {
            free(&mut pool, offset(run, 80))
        });
        expect_fault("double free", run, || unsafe {
            pool.realloc_run(run, 5, 2)
        });
        expect_fault("reaches into free", run, || unsafe {
            pool.free_run(kept, 6)
        });
        expect_fault("reaches into free", run, || unsafe {
            pool.free_run(kept, 5000)
        });
        pool.validate();
        assert_eq!((pool.stats().in_use, pool.malloc_run(5)), (5, Some(run)));
    }
}

#[test]
#[cfg_attr(any(segpool_asan, miri), ignore = "the tool stops the write itself")]
fn an_overwritten_link_in_a_listed_run_is_stopped() {
    let uses: [fn(&mut Pool); 4] = [
        |pool| _ = pool.malloc_run(3),
        |pool| _ = pool.malloc_run(100),
        |pool| _ = pool.trim(),
        |pool| pool.validate(),
    ];
    for next_use in uses {
        let mut pool = Pool::new(16);
        let run = pool.malloc_run(3).unwrap();
        unsafe { pool.free_run(run, 3) };
        unsafe { run.cast::<usize>().write(0) };
        expect_fault("link was overwritten", run, || next_use(&mut pool));
        assert_eq!(pool.stats().blocks, 1);
    }
}

#[test]
fn typed_pools_stop_a_double_free_before_the_destructor() {
    struct Counted<'a>(&'a Cell<usize>);
    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            self.0.set(self.0.get() + 1);
        }
    }
    let drops = Cell::new(0);
    let objects = ObjectPool::new();
    let object = PoolBox::into_raw(objects.construct(Counted(&drops)));
    let slice = PoolBox::into_raw(objects.construct_slice(3, |_| Counted(&drops)));
    unsafe { objects.destroy(object) };
    drop(unsafe { PoolBox::from_raw(slice, &objects) });
    expect_fault("double free", object.cast(), || unsafe {
        objects.destroy(object)
    });
    assert!(
        panic_text(|| drop(unsafe { PoolBox::from_raw(slice, &objects) })).contains("double free")
    );

    let short = PoolBox::into_raw(objects.construct_slice(2, |_| Counted(&drops)));
    let stretched = NonNull::slice_from_raw_parts(short.cast::<Counted<'_>>(), 4);
    assert!(
        panic_text(|| drop(unsafe { PoolBox::from_raw(stretched, &objects) }))
            .contains("reaches into free")
    );

    let slots = MemoryPool::new();
    let slot = PoolBox::into_raw(slots.new_element(Counted(&drops)));
    unsafe { slots.delete_element(slot) };
    expect_fault("double free", slot.cast(), || {
        PoolBox::into_inner(unsafe { PoolBox::from_raw(slot, &slots) })
    });
    expect_fault("large allocation", slot.cast(), || unsafe {
        slots.deallocate(slot, 10_000)
    });
    assert_eq!(drops.get(), 5);
}

#[test]
#[cfg_attr(any(segpool_asan, miri), ignore = "the tool stops the write itself")]
fn teardown_reports_an_overwritten_link_once() {
    let pool = ObjectPool::new();
    let object = PoolBox::into_raw(pool.construct(String::new()));
    unsafe { pool.destroy(object) };
    unsafe { object.cast::<usize>().write(0) };
    expect_fault("link was overwritten", object.cast(), || drop(pool));
}

#[test]
fn a_singleton_survives_a_fault() {
    static POOL: SingletonPool = SingletonPool::new(8);
    let chunk = POOL.malloc().unwrap();
    unsafe { POOL.free(chunk) };
    expect_fault("double free", chunk, || unsafe { POOL.ordered_free(chunk) });
    assert!(POOL.release_memory());
}

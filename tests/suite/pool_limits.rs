//! Refusals, limits, overflow and impossible configurations.

use segpool::{ConfigError, Pool, PoolConfig};

use crate::model::source::{Placement, Source};
use crate::support::{granted, panic_text, take, watched};

fn with_blocks_up_to(chunks: usize, config: PoolConfig) -> (Pool<Source>, Source) {
    let (pool, source) = watched(config);
    source.books().largest_block = config.block_layout(chunks).unwrap().size();
    (pool, source)
}

#[test]
fn an_odd_size_is_not_blown_up_to_a_common_multiple() {
    let (mut pool, source) = watched(PoolConfig::new(1501));
    source.books().largest_block = 48_320;
    take(&mut pool, 1);
    assert_eq!(pool.stats().capacity, 32);
}

#[test]
fn refused_blocks_are_halved_until_the_request_no_longer_fits() {
    let capped = PoolConfig::new(8).next_size(10).max_size(40);
    for config in [capped, PoolConfig::new(8)] {
        let (mut pool, _source) = with_blocks_up_to(40, config);
        assert!((1..=40).all(|n| pool.ordered_malloc_n(n).is_some()));
        assert_eq!(pool.ordered_malloc_n(42), None);
    }
    for config in [capped, capped.max_size(0)] {
        let (mut pool, source) = with_blocks_up_to(40, config);
        take(&mut pool, 100);
        assert_eq!(granted(&source, config), [10, 20, 40, 40]);
    }
}

#[test]
fn a_failed_run_changes_nothing() {
    let (mut pool, _source) = with_blocks_up_to(64, PoolConfig::new(1024));
    let chunks = take(&mut pool, 32);
    // SAFETY: each is freed once.
    chunks[..2]
        .iter()
        .for_each(|&chunk| unsafe { pool.free(chunk) });
    let before = (pool.stats(), pool.next_size());
    for n in [1 << 20, usize::MAX / 1024, usize::MAX / 768, usize::MAX] {
        assert_eq!(pool.ordered_malloc_n(n), None);
        assert_eq!(pool.ordered_malloc_n_aligned(n, 4096), None);
        assert!(pool.try_reserve(n).is_err());
        assert_eq!((pool.stats(), pool.next_size()), before);
    }
    assert_eq!(take(&mut pool, 3)[..2], [chunks[1], chunks[0]]);
}

#[test]
fn overflowing_counts_and_bad_alignments_are_refused() {
    let mut pool = Pool::new(12);
    let run = pool.ordered_malloc_n(2).unwrap();
    assert_eq!(pool.ordered_malloc_n(usize::MAX / 12 + 2), None);
    // SAFETY: `run` is two elements.
    assert!(!unsafe { pool.resize_in_place(run, 2, usize::MAX) });
    for align in [0, 3, 1 << (usize::BITS - 1)] {
        assert_eq!(pool.ordered_malloc_n_aligned(1, align), None);
    }
    assert_eq!(pool.stats().in_use, 2);
}

#[test]
fn a_byte_limit_is_used_up_and_never_passed() {
    let config = PoolConfig::new(64).byte_limit(20_000);
    let mut pool = Pool::with_config(config);
    while pool.malloc().is_some() {}
    let spare = pool.byte_limit() - pool.stats().peak_bytes_held;
    assert!(spare < pool.block_layout(1).unwrap().size());
    pool.set_byte_limit(usize::MAX);
    assert!(pool.malloc().is_some());
}

#[test]
fn a_chunk_limit_is_used_up_exactly() {
    let config = PoolConfig::new(24).next_size(8).chunk_limit(30);
    let (mut pool, source) = watched(config);
    for _ in 0..2 {
        assert_eq!(pool.ordered_malloc_n(31), None);
        assert_eq!(
            std::iter::from_fn(|| pool.malloc()).count(),
            pool.chunk_limit()
        );
        assert_eq!(granted(&source, config), [8, 16, 6]);
        pool.purge_memory();
    }
    pool.set_chunk_limit(0);
    assert_eq!(pool.malloc(), None);
}

#[test]
#[cfg_attr(any(segpool_asan, miri), ignore = "the tool stops the write itself")]
fn validate_finds_a_wild_link_in_any_build() {
    let mut pool = Pool::new(8);
    let chunk = pool.malloc().unwrap();
    // SAFETY: the write is to the pool's own memory, and only `validate` looks at it.
    unsafe {
        pool.free(chunk);
        chunk.cast::<usize>().write(0x1230);
    }
    assert!(panic_text(|| pool.validate()).contains("link was overwritten"));
}

#[test]
fn impossible_configurations_name_their_field() {
    let cases = [
        (PoolConfig::new(8).next_size(0), "next_size"),
        (
            PoolConfig::new(1024).next_size(usize::MAX / 768),
            "next_size",
        ),
        (PoolConfig::new(usize::MAX), "requested_size"),
        (PoolConfig::new(usize::MAX - 7), "requested_size"),
        (PoolConfig::new(usize::MAX / 2 - 15), "requested_size"),
        (PoolConfig::new(8).align(0), "align"),
        (PoolConfig::new(8).align(24), "align"),
        (PoolConfig::new(8).align(1 << (usize::BITS - 2)), "align"),
        (PoolConfig::new(8).align(1 << (usize::BITS - 1)), "align"),
    ];
    for (config, field) in cases {
        let text = Pool::try_with_config(config).unwrap_err().to_string();
        assert!(text.starts_with(field), "{config:?}: {text}");
        assert_eq!(panic_text(|| Pool::with_config(config)), text);
    }
}

#[test]
fn setters_refuse_or_clamp_what_no_block_can_be() {
    let mut pool = Pool::new(1024);
    assert_eq!(pool.try_set_next_size(0), Err(ConfigError::NextSizeZero));
    assert!(panic_text(|| pool.set_next_size(usize::MAX / 768)).starts_with("next_size"));
    pool.set_max_size(usize::MAX);
    assert!((usize::MAX / 4096..=usize::MAX / 1024).contains(&pool.max_size()));
    take(&mut pool, 1);
    assert_eq!((pool.requested_size(), pool.next_size()), (1024, 64));
}

#[test]
fn aligned_runs_reuse_their_block() {
    for byte_limit in [usize::MAX, 2000] {
        let mut pool = Pool::with_config(PoolConfig::new(16).max_size(32).byte_limit(byte_limit));
        take(&mut pool, 1);
        for _ in 0..100 {
            let run = pool.ordered_malloc_n_aligned(20, 4096).unwrap();
            // SAFETY: it was just taken.
            unsafe { pool.ordered_free_n(run, 20) };
        }
        assert!(pool.stats().blocks <= 2);
    }
}

#[test]
fn reserving_to_the_limit_leaves_no_room_for_another_chunk() {
    let config = PoolConfig::new(4096).align(4096).byte_limit(8 << 20);
    let source = Source::with_arena(Placement::Ascending, 9 << 20);
    let mut pool = Pool::with_allocator(config, source.clone());
    source.refuse_next(1);
    assert!(pool.reserve_to_limit().is_err() && pool.stats().bytes_held == 0);
    assert_eq!([(); 2].map(|()| pool.reserve_to_limit()), [Ok(2047), Ok(0)]);
    assert!(pool.malloc_run(2047).is_some() && pool.malloc().is_none() && pool.next_size() == 32);
    pool.set_byte_limit(usize::MAX);
    assert!(pool.reserve_to_limit().is_err());
    pool.set_chunk_limit(2050);
    assert_eq!(pool.reserve_to_limit(), Ok(3));
    pool.set_byte_limit(0);
    assert_eq!(
        (pool.reserve_to_limit(), take(&mut pool, 3).len()),
        (Ok(0), 3)
    );

    assert_eq!(
        segpool::SingletonPool::with_config(config).reserve_to_limit(),
        Ok(2047)
    );
    let objects = segpool::ObjectPool::<[u8; 4096]>::new();
    objects.set_byte_limit(8 << 20);
    assert_eq!(objects.reserve_to_limit(), Ok(2047));
}

#[test]
fn a_memory_pool_reserves_to_the_limit_beside_its_large_allocations() {
    let source = Source::new(Placement::Ascending);
    let pool = segpool::MemoryPool::<u64, 4096, _>::new_in(source.clone());
    assert!(pool.reserve_to_limit().is_err());
    pool.set_byte_limit(100_000);
    let _large = pool.allocate(5000);
    let before = source.held();
    source.books().budget = before + 10_000;
    assert!(pool.reserve_to_limit().is_err() && source.held() == before);
    source.books().budget = usize::MAX;
    assert_eq!(pool.reserve_to_limit(), Ok(pool.stats().capacity));
    assert!((99_800..=100_000).contains(&source.held()));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_far_fetched_request_leaves_the_reservation() {
    for limit in [1 << 20, usize::MAX] {
        let (mut pool, source) = watched(PoolConfig::new(64).byte_limit(limit));
        pool.reserve(10_000);
        source.refuse_next(usize::MAX);
        let before = (pool.stats(), pool.next_size());
        for (n, align) in [
            (1, 1 << 62),
            (20_000, 1 << 40),
            (1 << 40, 1),
            (1 << 40, 4096),
        ] {
            assert_eq!(pool.malloc_run_aligned(n, align), None);
            assert_eq!(pool.ordered_malloc_n_aligned(n, align), None);
            assert_eq!((pool.stats(), pool.next_size()), before);
        }
    }
}

//! `Pool::trim`: which pages go to the source, and what the system then counts.

use segpool::{Buffer, Pool, PoolConfig};

use crate::support::{offset, take, watched};

#[test]
fn every_whole_free_page_is_discarded_however_it_was_freed() {
    let (mut pool, source) = watched(PoolConfig::new(1024).align(1024).next_size(64));
    let run = pool.ordered_malloc_n_aligned(40, 4096).unwrap();
    let page = |number: usize| run.addr().get() + number * 4096;
    // SAFETY: disjoint parts of the run.
    unsafe {
        pool.free_n(offset(run, 3 << 10), 6);
        pool.free_run(offset(run, 12 << 10), 5);
        pool.ordered_free_n(offset(run, 17 << 10), 3);
        pool.free_run(offset(run, 25 << 10), 6);
    }
    assert_eq!(pool.trim(), 9 * 4096);
    assert_eq!(
        source.books().discarded,
        [page(1)..page(2), page(3)..page(5), page(10)..page(16)]
    );
    assert_eq!(
        take(&mut pool, 2),
        [offset(run, 3 << 10), offset(run, 4 << 10)]
    );
}

#[test]
fn a_source_that_has_not_opted_in_keeps_its_pages() {
    let mut bytes = Box::new_uninit_slice(1 << 16);
    let mut pool = Pool::with_allocator(PoolConfig::new(1024), Buffer::new(&mut bytes));
    let held = take(&mut pool, 1);
    assert_eq!(pool.trim(), 0);
    // SAFETY: it was just taken.
    unsafe { pool.free(held[0]) };
    assert_eq!(pool.stats().bytes_held, pool.trim());
}

/// The bytes of the pool's blocks that are in memory.
#[cfg(all(target_os = "linux", not(miri)))]
fn resident(pool: &Pool) -> usize {
    let in_block = |block: segpool::PodPtr| {
        let start = block.begin().as_ptr().map_addr(|address| address & !4095);
        let mut pages = vec![0u8; (block.end().addr().get() - start.addr()).div_ceil(4096)];
        // SAFETY: there is a byte for each page.
        let status = unsafe { libc::mincore(start.cast(), pages.len() * 4096, pages.as_mut_ptr()) };
        assert_eq!(status, 0);
        pages.iter().filter(|&&page| page & 1 == 1).count() * 4096
    };
    pool.blocks().map(in_block).sum()
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn an_evicted_cache_at_scale_keeps_little_more_than_its_survivors() {
    use crate::model::Filled;
    const CHUNK: usize = 16 << 10;
    let mut pool = Pool::new(CHUNK);
    // SAFETY: each has just been taken.
    let fill = |chunk| unsafe { Filled::new(chunk, CHUNK) };
    let cache = Vec::from_iter(take(&mut pool, 16_384).into_iter().map(fill));
    let mut scattered = (0..cache.len()).map(|turn| cache[turn * 7919 % cache.len()]);
    let survivors = Vec::from_iter(scattered.by_ref().take(768));
    // SAFETY: 7919 is prime, so each is freed once.
    scattered.for_each(|entry| unsafe { pool.free(entry.start) });
    pool.release_memory();
    assert!(resident(&pool) > 250 << 20);
    pool.trim();
    assert!(resident(&pool) < 20 << 20, "{}", resident(&pool));
    take(&mut pool, 1000)
        .into_iter()
        .map(fill)
        .for_each(|entry| entry.check());
    survivors.iter().for_each(Filled::check);
    pool.validate();
}

//! `Pool::trim`: which pages go to the source, and what the system then counts.

use std::ptr::NonNull;

use segpool::{Buffer, Pool, PoolConfig};

use crate::model::source::{Placement, Source};
use crate::support::{offset, page_size, scaled, take};

/// A pool whose one block is a run in use, of `chunks` that start on a page.
fn one_run(size: usize, chunks: usize) -> (Pool<Source>, Source, NonNull<u8>) {
    let source = Source::with_arena(Placement::Ascending, 2 * size * chunks + (1 << 20));
    let config = PoolConfig::new(size).next_size(chunks);
    let mut pool = Pool::with_allocator(config, source.clone());
    let run = pool.ordered_malloc_n_aligned(chunks, page_size()).unwrap();
    (pool, source, run)
}

#[test]
fn every_whole_free_page_is_discarded_however_it_was_freed() {
    let (mut pool, source, run) = one_run(page_size() / 4, 64);
    let chunk = |number: usize| offset(run, number * page_size() / 4);
    let page = |number: usize| run.addr().get() + number * page_size();
    // SAFETY: disjoint parts of the run.
    unsafe {
        pool.free_n(chunk(3), 6);
        pool.free_run(chunk(12), 5);
        pool.ordered_free_n(chunk(17), 3);
        pool.free_run(chunk(25), 6);
        pool.free_run(chunk(40), 24);
    }
    assert_eq!(pool.trim(), 9 * page_size());
    assert_eq!(
        source.books().discarded,
        [page(1)..page(2), page(3)..page(5), page(10)..page(16)]
    );
    assert_eq!(take(&mut pool, 2), [chunk(3), chunk(4)]);
}

#[test]
#[cfg(feature = "std")]
fn only_what_is_new_is_discarded_and_counted() {
    let bytes = 2 * page_size();
    let buffers = scaled((16 << 20) / bytes) & !3;
    for size in [64, bytes] {
        let n = bytes / size;
        let (mut pool, source, run) = one_run(size, buffers * n);
        let buffer = |number: usize| offset(run, number * bytes);
        let discards_only = |pool: &mut Pool<Source>, start: NonNull<u8>| {
            source.books().discarded.clear();
            assert_eq!(pool.trim(), bytes);
            let pages = start.addr().get()..start.addr().get() + bytes;
            assert_eq!(
                (&source.books().discarded[..], pool.trim()),
                (&[pages][..], 0)
            );
        };
        // SAFETY: disjoint parts of the run, and runs that have just been taken.
        unsafe {
            (0..buffers)
                .step_by(2)
                .for_each(|number| pool.free_run(buffer(number), n));
            assert_eq!(pool.trim(), buffers / 2 * bytes);
            for number in [1, buffers / 2 + 1, 3] {
                pool.free_run(buffer(number), n);
                discards_only(&mut pool, buffer(number));
            }
            // These come from a longer hole, whose rest stays as it was.
            let again = pool.malloc_run(n).unwrap();
            pool.free_run(again, n);
            discards_only(&mut pool, again);
            let chunks = take(&mut pool, n);
            chunks.iter().for_each(|&chunk| pool.free(chunk));
            discards_only(&mut pool, chunks[0]);
        }
        pool.validate();
    }
}

#[test]
#[cfg(feature = "std")]
fn trims_at_scale_do_not_walk_the_holes_that_have_no_whole_page() {
    let (holes, per_page) = (scaled((80 << 20) / page_size()), page_size() / 64);
    let (mut pool, source, run) = one_run(64, (2 * holes + 1) * per_page);
    let page = |number: usize| offset(run, number * page_size());
    // SAFETY: disjoint parts of the run, and chunks that have just been taken.
    unsafe {
        (0..holes).for_each(|hole| pool.ordered_free_n(offset(page(2 * hole), 64), per_page));
        for _ in 0..10 * holes {
            let chunk = pool.malloc().unwrap();
            pool.free(chunk);
            assert_eq!(pool.trim(), 0);
        }
    }
    assert_eq!(source.books().discarded, []);
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn locked_pages_are_not_counted() {
    let mut pool = Pool::with_config(PoolConfig::new(page_size()).align(page_size()).next_size(4));
    let chunks = take(&mut pool, 4);
    // SAFETY: locking changes no contents, and each chunk is freed once.
    unsafe {
        // A sanitizer makes `mlock` do nothing.
        assert_eq!(
            libc::syscall(libc::SYS_mlock, chunks[1].as_ptr(), page_size()),
            0
        );
        pool.free(chunks[1]);
        pool.free(chunks[3]);
        assert_eq!(pool.trim(), page_size());
        libc::syscall(libc::SYS_munlock, chunks[1].as_ptr(), page_size());
    }
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn huge_pages_cannot_fill_in_what_was_discarded() {
    let forgoes_huge_pages = |address: usize| {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let has_address = |line: &str| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
            Some((start?..end?).contains(&address))
        };
        let mut lines = maps
            .lines()
            .skip_while(|line| has_address(line) != Some(true));
        lines
            .find(|line| line.starts_with("VmFlags"))
            .unwrap()
            .contains(" nh")
    };
    // An emulator has pages of its own, and a kernel may have no huge ones.
    let huge = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size");
    if huge.is_ok_and(|size| size.trim() == "2097152") && cfg!(target_arch = "x86_64") {
        let mut pool = Pool::with_sizes(1 << 20, 64, 0);
        let survivor = take(&mut pool, 2)[1].addr().get();
        assert!(pool.trim() > 61 << 20 && forgoes_huge_pages(survivor));
    }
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
        let start = block
            .begin()
            .as_ptr()
            .map_addr(|address| address & !(page_size() - 1));
        let mut pages = vec![0u8; (block.end().addr().get() - start.addr()).div_ceil(page_size())];
        // SAFETY: there is a byte for each page.
        let status =
            unsafe { libc::mincore(start.cast(), pages.len() * page_size(), pages.as_mut_ptr()) };
        assert_eq!(status, 0);
        pages.iter().filter(|&&page| page & 1 == 1).count() * page_size()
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
    assert!(
        resident(&pool) < 768 * (CHUNK + 2 * page_size()) + (2 << 20),
        "{}",
        resident(&pool)
    );
    take(&mut pool, 1000)
        .into_iter()
        .map(fill)
        .for_each(|entry| entry.check());
    survivors.iter().for_each(Filled::check);
    pool.validate();
}

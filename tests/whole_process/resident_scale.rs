//! Resident memory follows the live data.

use std::alloc::{GlobalAlloc, Layout};
use std::os::unix::fs::FileExt;
use std::sync::Barrier;

use segpool::OwnedTwoLevelAllocator;

use crate::child::passes_in_children;
use crate::heap::{Heap, TWO_LEVEL};
use crate::status::status_bytes;

const MIB: usize = 1 << 20;
/// Checked builds are much slower.
const PHASE: usize = if cfg!(debug_assertions) {
    8 * MIB
} else {
    64 * MIB
};

/// Runs `body` with a function that gives the growth of a field since the start.
fn measured(body: impl FnOnce(&dyn Fn(&str) -> usize)) {
    passes_in_children(&[Heap::TwoLevel], || {
        // SAFETY: it has no preconditions. Huge pages would blur every figure.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0) };
        let start = status_bytes("VmRSS:");
        body(&|field| status_bytes(field).saturating_sub(start));
    });
}

struct Node(*mut u8, Layout);

fn take(size: usize, bytes: usize) -> Vec<*mut u8> {
    Vec::from_iter((0..bytes / size).map(|_| {
        // SAFETY: the size is not 0.
        let start = unsafe { TWO_LEVEL.alloc(Layout::from_size_align(size, 8).unwrap()) };
        // SAFETY: it has just been taken.
        unsafe { start.write_bytes(size as u8, size) };
        start
    }))
}

fn node(size: usize) -> impl Fn(*mut u8) -> Node {
    move |start| Node(start, Layout::from_size_align(size, 8).unwrap())
}

impl Drop for Node {
    fn drop(&mut self) {
        // SAFETY: `take` has filled it.
        let bytes = unsafe { std::slice::from_raw_parts(self.0, self.1.size()) };
        assert_eq!([bytes[0], bytes[bytes.len() - 1]], [bytes.len() as u8; 2]);
        // SAFETY: it is live.
        unsafe { TWO_LEVEL.dealloc(self.0, self.1) };
    }
}

fn shuffled<T>(mut items: Vec<T>) -> Vec<T> {
    let mut state = 0x5E6_9001u64;
    for last in (1..items.len()).rev() {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        items.swap(last, (state >> 33) as usize % (last + 1));
    }
    items
}

fn sizes() -> impl Iterator<Item = usize> {
    (24..=128).step_by(8)
}

#[test]
fn phases_of_different_sizes_share_memory() {
    measured(|grown| {
        for size in sizes().chain([1000]) {
            take(size, PHASE).into_iter().map(node(size)).for_each(drop);
        }
        assert!(
            grown("VmHWM:") <= (2 * PHASE).max(PHASE + 20 * MIB),
            "{}",
            grown("VmHWM:")
        );
        assert!(TWO_LEVEL.stats().bytes_held < 20 * MIB);
    });
}

#[test]
fn a_phase_freed_at_random_is_not_held_back_by_a_shard() {
    measured(|_| {
        shuffled(take(128, PHASE))
            .into_iter()
            .map(node(128))
            .for_each(drop);
        let _next = Vec::from_iter(take(120, PHASE).into_iter().map(node(120)));
        let peak = TWO_LEVEL.stats().peak_bytes_held;
        assert!(peak < PHASE + PHASE / 8 + MIB, "{peak}");
    });
}

#[test]
fn survivors_keep_little_more_than_their_pages() {
    measured(|grown| {
        let mut survivors = Vec::new();
        for size in sizes() {
            let nodes = take(size, PHASE).into_iter().map(node(size)).enumerate();
            survivors.extend(nodes.filter(|(index, _)| index % 1000 == 0));
        }
        // SAFETY: it only reads a setting.
        let pages = survivors.len() * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        assert!(
            grown("VmHWM:") <= 2 * PHASE + 2 * pages,
            "{}",
            grown("VmHWM:")
        );
        assert!(TWO_LEVEL.trim() > 0);
        assert!(
            grown("VmRSS:") <= pages * 3 / 2 + MIB,
            "{} for {pages}",
            grown("VmRSS:")
        );
    });
}

/// Evicts all but one node in 100 and then takes blocks of the first level. Returns the most that one of
/// those calls gave to the system, and how much they all gave.
fn given_back_after_an_eviction(heap: &impl GlobalAlloc, later: usize) -> (usize, usize) {
    let (old, new) = (Layout::new::<[u64; 12]>(), Layout::new::<[u64; 30]>());
    // SAFETY: the size is not 0.
    let nodes = Vec::from_iter((0..64 * MIB / old.size()).map(|_| unsafe { heap.alloc(old) }));
    // SAFETY: each has just been taken.
    nodes
        .iter()
        .for_each(|node| unsafe { node.write_bytes(7, old.size()) });
    for &node in nodes.chunks(100).flat_map(|hundred| &hundred[1..]) {
        // SAFETY: it is live.
        unsafe { heap.dealloc(node, old) };
    }
    let statm = std::fs::File::open("/proc/self/statm").unwrap();
    let resident = || {
        let mut text = [0; 128];
        let length = statm.read_at(&mut text, 0).unwrap();
        let pages = std::str::from_utf8(&text[..length])
            .unwrap()
            .split(' ')
            .nth(1);
        // SAFETY: it has no preconditions.
        pages.unwrap().parse::<usize>().unwrap()
            * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize
    };
    let (mut before, mut most, mut all) = (resident(), 0, 0);
    for _ in 0..later {
        // SAFETY: the size is not 0.
        assert!(!unsafe { heap.alloc(new) }.is_null());
        let given = std::mem::replace(&mut before, resident()).saturating_sub(before);
        (most, all) = (most.max(given), all + given);
    }
    for node in nodes.iter().step_by(100) {
        // SAFETY: the survivors are live.
        assert_eq!(unsafe { node.cast::<[u8; 96]>().read() }, [7; 96]);
    }
    (most, all)
}

#[test]
fn the_pages_of_an_eviction_go_back_a_few_at_a_time() {
    measured(|_| {
        let (most, all) = given_back_after_an_eviction(&TWO_LEVEL, 1000);
        assert!(all > 14 * MIB && most < all / 10, "{most} of {all}");
    });
}

#[test]
fn an_owned_allocator_gives_back_the_pages_of_an_eviction_too() {
    measured(|_| {
        let heap = OwnedTwoLevelAllocator::new();
        let (most, all) = given_back_after_an_eviction(&heap, 1000);
        assert!(all > 14 * MIB && most < all / 10, "{most} of {all}");
        heap.validate();
    });
}

#[test]
fn zeroed_memory_is_not_touched() {
    const HUGE: Layout = Layout::new::<[u8; 256 * MIB]>();
    measured(|grown| {
        let owned = OwnedTwoLevelAllocator::new();
        // SAFETY: the size is not 0.
        let start = unsafe { owned.alloc_zeroed(HUGE) };
        // SAFETY: it has just been taken.
        let last = unsafe { start.wrapping_add(HUGE.size() - 1).read_volatile() };
        assert_eq!(last, 0);
        assert!(owned.stats().bytes_held >= HUGE.size());
        owned.set_byte_limit(300 * MIB);
        // SAFETY: the size is not 0.
        assert!(unsafe { owned.alloc_zeroed(HUGE) }.is_null());
        #[cfg(feature = "allocator-api2")]
        {
            use allocator_api2::alloc::Allocator;
            assert!(
                segpool::MemoryPool::<u64>::new()
                    .allocate_zeroed(HUGE)
                    .is_ok()
            );
        }
        assert!(grown("VmHWM:") < 4 * MIB, "{}", grown("VmHWM:"));
    });
}

#[test]
fn trim_gives_back_what_an_idle_thread_has_freed() {
    measured(|grown| {
        let meet = Barrier::new(2);
        let left = std::thread::scope(|scope| {
            scope.spawn(|| {
                shuffled(take(64, 2 * PHASE))
                    .into_iter()
                    .map(node(64))
                    .for_each(drop);
                meet.wait();
                meet.wait();
            });
            meet.wait();
            TWO_LEVEL.trim();
            let left = grown("VmRSS:");
            meet.wait();
            left
        });
        assert!(left < 2 * PHASE * 15 / 100, "{left}");
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_vast_range_pool_costs_what_is_used() {
    const UNITS: usize = 1 << 32;
    measured(|grown| {
        let mut pool = segpool::RangePool::new(UNITS);
        let ranges = Vec::from_iter((0..10_000).map(|nth| pool.allocate(1 + nth % 1000).unwrap()));
        for range in ranges.into_iter().step_by(2) {
            pool.free(range).unwrap();
        }
        pool.claim(UNITS - 10..UNITS).unwrap();
        pool.grow(UNITS + 1);
        let copy = pool.clone();
        assert!(copy.taken_ranges().eq(pool.taken_ranges()));
        pool.reset();
        pool.shrink_to(UNITS / 2).unwrap();
        assert!(grown("VmHWM:") < 16 * MIB, "{}", grown("VmHWM:"));
    });
}

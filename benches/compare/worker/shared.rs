//! The shared pools and allocators as contestants.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::NonNull;

use segpool::{FastPoolAllocator, SingletonPool, TwoLevelAllocator};

use super::loops::{Chunks, Filling, Runs, serve_runs, written};
use super::threads::serve_threads;

/// An allocator that any thread can name.
trait Shared: Default + 'static {
    fn malloc(layout: Layout) -> Option<NonNull<u8>>;
    unsafe fn free(start: NonNull<u8>, layout: Layout);
}

macro_rules! shared {
    ($allocator:ty, |$start:ident, $layout:pat_param| $malloc:expr, $free:expr) => {
        impl Shared for $allocator {
            #[inline]
            fn malloc($layout: Layout) -> Option<NonNull<u8>> {
                $malloc
            }

            #[inline]
            unsafe fn free($start: NonNull<u8>, $layout: Layout) {
                // SAFETY: the caller's promise.
                unsafe { $free }
            }
        }
    };
}

static NODES: SingletonPool = SingletonPool::new(32);

#[derive(Default)]
struct Singleton;

shared!(Singleton, |start, _| NODES.malloc(), NODES.free(start));
shared!(
    FastPoolAllocator,
    |start, layout| Self.malloc(layout),
    Self.free(start, layout)
);
shared!(
    TwoLevelAllocator,
    // SAFETY: no size here is 0.
    |start, layout| NonNull::new(unsafe { Self::new().alloc(layout) }),
    Self::new().dealloc(start.as_ptr(), layout)
);

shared!(
    System,
    // SAFETY: no size here is 0.
    |start, layout| NonNull::new(unsafe { Self.alloc(layout) }),
    Self.dealloc(start.as_ptr(), layout)
);

#[derive(Default)]
struct Via<A>(A);

impl<A: Shared> Runs for Via<A> {
    #[inline]
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        A::malloc(Layout::from_size_align(bytes, 8).ok()?)
    }

    #[inline]
    unsafe fn give(&mut self, start: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller's promise; `take` has accepted this layout.
        unsafe { A::free(start, Layout::from_size_align_unchecked(bytes, 8)) }
    }
}

impl<A: Shared> Chunks for Via<A> {
    type Handle = NonNull<u8>;

    #[inline]
    fn take(&mut self, tag: u64) -> NonNull<u8> {
        // SAFETY: 32 new bytes.
        unsafe { written(Runs::take(self, 32), tag) }
    }

    #[inline]
    unsafe fn give(&mut self, node: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { Runs::give(self, node, 32) }
    }
}

fn serve_one<A: Shared>(shape: &str, numbers: &[u32]) {
    match shape {
        "script" => serve_runs(Via::<A>::default(), shape, numbers),
        "passes" => serve_runs(Filling(Via::<A>::default()), shape, numbers),
        _ => serve_threads::<Via<A>>(numbers),
    }
}

pub fn serve(contestant: &str, shape: &str, numbers: &[u32]) {
    match contestant {
        "SingletonPool" => serve_one::<Singleton>(shape, numbers),
        "FastPoolAllocator" => serve_one::<FastPoolAllocator>(shape, numbers),
        "TwoLevelAllocator" => serve_one::<TwoLevelAllocator>(shape, numbers),
        "System" => serve_one::<System>(shape, numbers),
        _ => panic!("no contestant {contestant}"),
    }
}

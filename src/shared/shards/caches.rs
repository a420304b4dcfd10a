//! The runs in a shard: a cache for each rung, and how many runs each may hold.
//!
//! A thread may keep as many runs as it has had to fetch from the pool. So one that takes and frees
//! soon has room for all that it needs, and one that only frees passes them on in small batches.

use core::ptr::NonNull;

use crate::pool::{LARGEST_BATCH, RunCache};
use crate::storage::{Link, shadow};
use crate::{Pool, UserAllocator};

/// The longest run that a shard keeps.
pub(super) const LONGEST: usize = 64;

/// The bounds on the runs that a cache may hold. The upper one bounds the pause of settling them.
const LEAST_ALLOWED: usize = 128;
const MOST_ALLOWED: usize = LARGEST_BATCH;

/// A thread's free runs of one pool. The calls that take a `Pool` are `unsafe`: it must be that one.
#[repr(C)]
pub(super) struct ThreadCache {
    /// The requests served since the shard was last closed.
    served: usize,
    /// Invariant: the pool counts its runs as in use.
    runs: RunCache<LONGEST>,
    allowed: usize,
    most_allowed: usize,
    /// For the sanitizers: the size of a chunk, and whether the source may have written to chunks.
    stride: usize,
    filled: bool,
}

impl ThreadCache {
    pub(super) fn new(pool: &Pool<impl UserAllocator>) -> Self {
        let mut cache: Self = Self {
            served: 0,
            runs: RunCache::full_sized(),
            allowed: 0,
            most_allowed: (pool.allocator().shard_bytes() / LONGEST / pool.alloc_size())
                .clamp(LEAST_ALLOWED, MOST_ALLOWED),
            stride: pool.alloc_size(),
            filled: pool.allocator().may_fill_chunks(),
        };
        cache.allow(0);
        cache
    }

    fn allow(&mut self, runs: usize) {
        self.allowed = runs.clamp(LEAST_ALLOWED, self.most_allowed);
        self.runs.allow(self.allowed);
    }

    /// Takes the run of `length` that was given last, if it starts at a multiple of `align`.
    #[inline(always)]
    pub(super) fn pop(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        let suits: bool = align <= align_of::<Link>() || self.runs.starts_aligned(length, align);
        let first = (suits && length <= LONGEST).then(|| self.runs.pop(length))??;
        self.served = self.served.wrapping_add(1);
        if cfg!(feature = "valgrind") && !self.filled {
            shadow::reveal_unwritten(first, length * self.stride);
        } else {
            shadow::reveal(first, length * self.stride);
        }
        Some(first)
    }

    /// `None` if the run is too long, or there is no room.
    ///
    /// # Safety
    /// It is `length` chunks of the pool that are in use, and are ours alone if this succeeds.
    #[inline(always)]
    pub(super) unsafe fn push(&mut self, first: NonNull<u8>, length: usize) -> Option<()> {
        (length <= LONGEST && self.runs.has_room_for(length)).then(|| {
            shadow::hide(first, length * self.stride);
            // SAFETY: the caller's promise, and there is room.
            unsafe { self.runs.push(first, length) }
        })
    }

    /// Follows a request for `length` that the pool had to serve, and takes its list of such runs.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn refill(&mut self, length: usize, pool: &mut Pool<impl UserAllocator>) {
        let before: usize = self.runs.count();
        self.runs.allow(self.most_allowed);
        // SAFETY: the invariant on `runs`, and the caller's promise.
        unsafe { pool.lend_list(length, &mut self.runs) };
        self.allow(self.allowed + 1 + self.runs.count() - before);
    }

    /// Follows a free that the pool had to take. If that was for want of room, it gets all the runs.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn spill(&mut self, pool: &mut Pool<impl UserAllocator>) {
        if !self.runs.has_room_for(1) {
            // SAFETY: the invariant on `runs`, and the caller's promise.
            unsafe { pool.take_back(&mut self.runs) };
            self.allow(self.allowed / 2);
        }
    }

    /// Gives the pool all the runs. Says how many they were, and how many requests it had served.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn empty(&mut self, pool: &mut Pool<impl UserAllocator>) -> (usize, usize) {
        let count: usize = self.runs.count();
        // SAFETY: the invariant on `runs`, and the caller's promise.
        unsafe { pool.take_back(&mut self.runs) };
        (count, core::mem::take(&mut self.served))
    }
}

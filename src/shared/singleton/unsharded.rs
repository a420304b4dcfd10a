//! What `sharded` comes to in builds that have no threads, or cannot tell when one exits.

use core::ptr::NonNull;

use super::SingletonPool;
use crate::{Lock, Pool, UserAllocator};

impl<A: UserAllocator, L: Lock> SingletonPool<A, L> {
    #[inline(always)]
    pub(super) fn take_from_shard(&self, _: usize, _: usize, _: usize) -> Option<NonNull<u8>> {
        None
    }

    #[inline(always)]
    pub(super) unsafe fn give_to_shard(&self, _: NonNull<u8>, _: usize, _: usize) -> bool {
        false
    }

    #[inline(always)]
    pub(super) unsafe fn give_front_to_shard(&self, _: NonNull<u8>, _: usize) -> bool {
        false
    }

    #[inline(always)]
    pub(super) unsafe fn return_consumed(&self, _: &mut Pool<A>) {}

    #[inline(always)]
    pub(super) unsafe fn close_shards(&self, _: &mut Pool<A>) {}

    #[inline(always)]
    pub(super) unsafe fn search<R>(
        &self,
        pool: &mut Pool<A>,
        _: bool,
        attempt: impl Fn(&mut Pool<A>, bool) -> Option<R>,
    ) -> Option<R> {
        attempt(pool, true)
    }

    #[inline(always)]
    pub(super) unsafe fn tend_shard(&self, _: &mut Pool<A>, _: usize, _: bool) -> bool {
        false
    }

    #[inline(always)]
    pub(super) fn enrol_if(_: bool) {}
}

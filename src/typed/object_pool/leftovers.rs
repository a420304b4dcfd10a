//! Visiting and dropping the objects that are left in an `ObjectPool`.

use core::iter::successors;
use core::mem;
use core::ptr::NonNull;

use crate::typed::Finally;
use crate::typed::slots::{Live, Slots};
use crate::{ObjectPool, UserAllocator};

impl<T, A: UserAllocator> ObjectPool<T, A> {
    /// Every object still in the pool, elements of slices included, in ascending address order.
    /// At most logarithmic for each object and each block.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let slots: &Slots = &self.store.slots;
        successors(slots.live_from(0), move |live| slots.live_from(live.end))
            // SAFETY: the invariant on `store`; each is yielded once, and `self` is borrowed.
            .flat_map(|live| unsafe { elements::<T>(&live).as_mut() })
    }

    /// Drops every object still in the pool, in ascending address order, and keeps the blocks. If one
    /// destructor panics the others still run; a second panic aborts, as in a `Vec`. At most
    /// logarithmic for each object, plus a [`Pool::reset`](crate::Pool::reset).
    ///
    /// What destructors construct meanwhile is dropped too if they leave it. It cannot use the
    /// slots that have been passed, so it may need a new block.
    pub fn clear(&mut self) {
        self.tear_down();
    }

    /// Takes `&self` because destructors may call the pool; no box may exist.
    fn tear_down(&self) {
        let slots: &Slots = &self.store.slots;
        if mem::needs_drop::<T>() {
            slots.tearing_down.set(true);
            // A destructor may leave new objects behind, even in a block that was already passed.
            while self.drop_leftovers() {}
            slots.tearing_down.set(false);
        }
        slots.slices.clear();
        // SAFETY: no box exists.
        unsafe { slots.pool.borrow_mut().reset() };
    }

    /// Goes through the blocks once, and returns whether it dropped anything.
    fn drop_leftovers(&self) -> bool {
        let slots: &Slots = &self.store.slots;
        let mut dropped: bool = false;
        let mut from = 0;
        while let Some(live) = slots.live_from(from) {
            // SAFETY: it is the first in use in its block, and boxes do not free what is retired.
            unsafe { slots.pool.borrow_mut().retire(live.run, live.chunks) };
            (dropped, from) = (true, live.run.addr().get());
            let resume = Finally(|| self.tear_down());
            // SAFETY: the invariant on `store`, and being retired it is not dropped again.
            unsafe { elements::<T>(&live).drop_in_place() };
            resume.cancel();
        }
        dropped
    }
}

fn elements<T>(live: &Live) -> NonNull<[T]> {
    NonNull::slice_from_raw_parts(live.first.cast(), live.len)
}

impl<T, A: UserAllocator> Drop for ObjectPool<T, A> {
    fn drop(&mut self) {
        if mem::needs_drop::<T>() {
            self.tear_down();
        }
    }
}

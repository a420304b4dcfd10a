//! The runs of the handles and of collections, which are measured in bytes.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::SingletonPool;
use crate::pool::{Relocation, is_quick_to_move};
use crate::shared::{Granted, RunSource};
use crate::{Lock, OutOfMemory, Pool, UserAllocator};

/// The most bytes that are copied under the lock. More would keep other threads waiting for longer than
/// it takes to lock again.
const COPIED_UNDER_LOCK: usize = 4096;

/// The chunks of `size` that `bytes` take up, which is one for 0.
#[inline(always)]
fn chunks_for(bytes: usize, size: usize) -> usize {
    let last = bytes.saturating_sub(1);
    // A division takes longer than the rest of a call, and most pools can do without.
    if size & size.wrapping_sub(1) == 0 {
        (last >> size.trailing_zeros()) + 1
    } else if last < size {
        1
    } else {
        last / size + 1
    }
}

impl<A: UserAllocator, L: Lock> SingletonPool<A, L> {
    /// The chunks that `bytes` take up, which is one for 0.
    #[inline(always)]
    pub(crate) fn length_for(&self, bytes: usize) -> usize {
        chunks_for(bytes, self.alloc_size())
    }

    /// Like `length_for`, with the size of a chunk.
    #[inline(always)]
    pub(crate) fn length_and_stride(&self, bytes: usize) -> (usize, usize) {
        let stride = self.alloc_size();
        (chunks_for(bytes, stride), stride)
    }

    /// Takes `length` chunks at a multiple of `align`, a power of two.
    #[inline(always)]
    pub(crate) fn take_chunks(
        &self,
        length: usize,
        stride: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        (self.take_from_shard(length, stride, align)).or_else(|| self.take_locked(length, align))
    }

    /// Takes `length` chunks at a multiple of `align` from the pool itself.
    #[inline(never)]
    fn take_locked(&self, length: usize, align: usize) -> Option<NonNull<u8>> {
        let (first, enrol) = self.with(|pool| {
            let attempt = |pool: &mut Pool<A>, may_grow| match may_grow {
                true => pool.take_aligned_chunks(length, align),
                false => pool.take_free_chunks(length, align),
            };
            // SAFETY: the pool is ours.
            let first = unsafe { self.search(pool, true, attempt) }?;
            // SAFETY: likewise.
            Some((first, unsafe { self.tend_shard(pool, length, true) }))
        })?;
        Self::enrol_if(enrol);
        Some(first)
    }

    /// Frees a handle's chunks. If this thread holds the lock, they may stay in use instead.
    ///
    /// # Safety
    /// They are chunks of this pool that are in use, and are not used again.
    #[inline(always)]
    pub(crate) unsafe fn give_chunks(&self, first: NonNull<u8>, length: usize, stride: usize) {
        // SAFETY: the same contract.
        if !unsafe { self.give_to_shard(first, length, stride) } {
            // SAFETY: likewise.
            unsafe { self.give_unless_held_here(first, length) }
        }
    }

    /// # Safety
    /// As for `give_locked`.
    #[inline(never)]
    unsafe fn give_unless_held_here(&self, first: NonNull<u8>, length: usize) {
        if !self.is_held_here() {
            // SAFETY: the same contract.
            unsafe { self.give_locked(first, length) }
        }
    }

    /// Frees `length` chunks to the pool itself.
    ///
    /// # Safety
    /// They are chunks of this pool that are in use, and are not used again.
    #[inline]
    pub(super) unsafe fn give_locked(&self, first: NonNull<u8>, length: usize) {
        let mut enrol = false;
        let give = |pool: &mut Pool<A>| {
            // SAFETY: the caller's promise.
            unsafe { pool.give_chunks(first, length) };
            // SAFETY: the pool is ours.
            enrol = unsafe { self.tend_shard(pool, length, false) };
        };
        // SAFETY: the caller's promise.
        unsafe { self.free_or_defer(first, || length, give) };
        Self::enrol_if(enrol);
    }

    /// Frees `length` chunks where they join their neighbours, and lets this thread's shard start afresh.
    ///
    /// # Safety
    /// As for `give_locked`.
    #[inline(never)]
    unsafe fn give_front_locked(&self, first: NonNull<u8>, length: usize) {
        let give = |pool: &mut Pool<A>| {
            // SAFETY: the pool is ours.
            unsafe { self.return_consumed(pool) };
            // SAFETY: the caller's promise.
            unsafe { pool.insert_run(first, length) };
        };
        // SAFETY: the caller's promise.
        unsafe { self.free_or_defer(first, || length, give) };
    }

    /// Like `realloc` to a larger size, by way of `Pool::plan_growth_in_own_block`.
    ///
    /// # Safety
    /// As for those two.
    #[cfg(all(feature = "std", target_has_atomic = "ptr"))]
    pub(crate) unsafe fn grow_in_own_block(
        &self,
        first: NonNull<u8>,
        bytes: usize,
        new: Layout,
    ) -> Granted {
        let (length, new_length) = (self.length_for(bytes), self.length_for(new.size()));
        let plan = |pool: &mut Pool<A>| match new.align() <= pool.align() {
            // SAFETY: the caller's promise.
            true => unsafe { pool.plan_growth_in_own_block(first, length, new_length) },
            // SAFETY: the caller's promise.
            false => unsafe { pool.plan_realloc(first, length, new_length, new.align(), true) },
        };
        // SAFETY: the plan is that pool's, for the caller's run.
        let moved = unsafe { self.realloc_with(plan) };
        Ok((
            moved.ok_or(OutOfMemory::POOL)?,
            new_length * self.alloc_size(),
        ))
    }

    /// Whether this thread is inside a call on this pool, as its source is.
    #[inline]
    pub(crate) fn is_held_here(&self) -> bool {
        self.state.is_held_here()
    }

    /// Has `plan` find a run's new place under the lock, and makes a long copy outside it.
    ///
    /// # Safety
    /// The plan is new, and that of the pool that `plan` is given. The run is the caller's.
    pub(super) unsafe fn realloc_with(
        &self,
        plan: impl FnOnce(&mut Pool<A>) -> Option<Relocation>,
    ) -> Option<NonNull<u8>> {
        let outcome = self.with(|pool| {
            // SAFETY: the pool is ours.
            unsafe { self.return_consumed(pool) };
            let relocation = plan(pool)?;
            Some(match relocation.bytes() {
                // SAFETY: the caller's promise.
                ..=COPIED_UNDER_LOCK => Ok(unsafe { pool.relocate(relocation) }),
                _ => Err(relocation),
            })
        })?;
        Some(outcome.unwrap_or_else(|relocation| {
            // SAFETY: the run is the caller's, and a reset would break its own contract.
            let (moved, (vacated, length)) = unsafe { relocation.copy() };
            // SAFETY: nobody needs those chunks now.
            self.with(|pool| unsafe { pool.insert_run(vacated, length) });
            moved
        }))
    }
}

// SAFETY: the pool's runs are so, and it has no safe call that takes back chunks in use.
unsafe impl<A: UserAllocator, L: Lock> RunSource for SingletonPool<A, L> {
    #[inline(always)]
    fn stride(&self) -> usize {
        self.alloc_size()
    }

    #[cfg(segpool_allocator)]
    fn own_pointer(&self, chunk: NonNull<u8>) -> Option<NonNull<u8>> {
        let look_up = |state: &mut super::State<A>| match state {
            super::State::Built(pool) => pool.chunk_pool().own_pointer(chunk),
            super::State::Planned(..) => chunk,
        };
        (!self.state.is_held_here()).then(|| self.state.unless_busy(look_up))?
    }

    #[inline(always)]
    fn take(&self, layout: Layout) -> Granted {
        let (length, stride) = self.length_and_stride(layout.size());
        let first = self.take_chunks(length, stride, layout.align());
        Ok((first.ok_or(OutOfMemory::POOL)?, length * stride))
    }

    #[inline(always)]
    fn take_value(&self, layout: Layout) -> Result<NonNull<u8>, OutOfMemory> {
        let stride = self.stride.load(Relaxed);
        let first = match layout.size() <= stride {
            true => self.take_chunks(1, stride, layout.align()),
            false => out_of_line(move || self.take(layout).ok().map(|(first, _)| first)),
        };
        first.ok_or(OutOfMemory::POOL)
    }

    #[inline(always)]
    unsafe fn give(&self, first: NonNull<u8>, bytes: usize) {
        // A pool that has chunks is built, and knows its stride.
        let stride = self.stride.load(Relaxed);
        match bytes <= stride {
            // SAFETY: the caller's promise.
            true => unsafe { self.give_chunks(first, 1, stride) },
            // SAFETY: the caller's promise.
            false => out_of_line(move || unsafe {
                self.give_chunks(first, chunks_for(bytes, stride), stride)
            }),
        }
    }

    // A buffer's `Drop` is then small enough to be inlined, so the buffer can stay in registers.
    #[inline(never)]
    unsafe fn give_end(&self, start: NonNull<u8>, bytes: usize) {
        let stride = self.stride.load(Relaxed);
        let length = chunks_for(bytes, stride);
        // SAFETY: the run begins there.
        let first = unsafe { start.sub(length * stride - bytes) };
        // SAFETY: the caller's promise.
        unsafe { self.give_chunks(first, length, stride) }
    }

    #[inline]
    unsafe fn give_front(&self, first: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller's promise.
        if !unsafe { self.give_front_to_shard(first, bytes) } {
            // SAFETY: likewise.
            unsafe { self.give_front_locked(first, self.length_for(bytes)) }
        }
    }

    unsafe fn shorten(&self, first: NonNull<u8>, bytes: usize, kept: usize) {
        let (length, new_length) = (self.length_for(bytes), self.length_for(kept));
        let end = first.map_addr(|address| address.saturating_add(kept));
        let shorten = |pool: &mut Pool<A>| {
            // SAFETY: the caller's promise. Shrinking always succeeds.
            unsafe { pool.resize_chunks(first, length, new_length) };
        };
        // SAFETY: likewise.
        unsafe { self.free_or_defer(end, || length - new_length, shorten) }
    }

    unsafe fn realloc(&self, first: NonNull<u8>, bytes: usize, new: Layout) -> Granted {
        let stride = self.alloc_size();
        let (length, new_length) = (chunks_for(bytes, stride), chunks_for(new.size(), stride));
        if is_quick_to_move(length * stride, length, new_length) {
            if let Some(moved) = self.take_from_shard(new_length, stride, new.align()) {
                // SAFETY: both runs are in use, so they are apart, and the new one is longer.
                unsafe { moved.copy_from_nonoverlapping(first, bytes) };
                // SAFETY: the caller goes on with `moved`.
                unsafe { self.give(first, bytes) };
                return Ok((moved, new_length * stride));
            }
        }
        let plan = |pool: &mut Pool<A>, may_grow| {
            // SAFETY: the caller's promise.
            let moved = unsafe { pool.move_short_run(first, length, new_length, new.align()) };
            // SAFETY: likewise.
            let plan =
                || unsafe { pool.plan_realloc(first, length, new_length, new.align(), may_grow) };
            moved.map(Relocation::in_place).or_else(plan)
        };
        // SAFETY: `realloc_with` passes our pool.
        let search = |pool: &mut Pool<A>| unsafe { self.search(pool, true, plan) };
        // SAFETY: the plan is that pool's, for the caller's run.
        let moved = unsafe { self.realloc_with(search) };
        Ok((moved.ok_or(OutOfMemory::POOL)?, new_length * stride))
    }
}

#[inline(never)]
fn out_of_line<R>(action: impl FnOnce() -> R) -> R {
    action()
}

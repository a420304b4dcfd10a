//! Changing the length of a run.

use core::ptr::NonNull;

use super::RunPool;
use crate::UserAllocator;
use crate::pool::RawPool;

impl<A: UserAllocator> RunPool<A> {
    /// Changes the length of a run where it lies. Shrinking always succeeds.
    ///
    /// # Safety
    /// `first` is `length` chunks of this pool that are in use; any cut off are not used again.
    pub(crate) unsafe fn resize_in_place(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
    ) -> bool {
        if length > 0 {
            self.raw.expect_ends_in_use(first, length);
            let before_stretch = self.raw.step(first, length) == self.lists.stretch.0;
            if before_stretch && self.cut(new_length.saturating_sub(length)).is_some() {
                return true;
            }
        }
        // SAFETY: the same contract.
        let resize = |raw: &mut RawPool| unsafe { raw.resize_run(first, length, new_length) };
        resize(self.searchable()) || self.settled_for(new_length).is_some_and(resize)
    }

    /// Changes the length of a run, and moves it if it must in order to grow or to reach `align`, a
    /// power of two. The result derives from the block. `None` leaves the run as it was.
    ///
    /// # Safety
    /// `first` is `length` chunks of this pool that are in use. On success they are used only through
    /// the result.
    pub(crate) unsafe fn realloc_run(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        if length == 0 || new_length == 0 {
            return self.malloc_run_aligned(new_length, align);
        }
        self.raw.expect_ends_in_use(first, length);
        let first = self.raw.own_pointer(first);
        let aligned = first.addr().get() & (align - 1) == 0;
        // SAFETY: the same contract.
        if aligned && unsafe { self.resize_in_place(first, length, new_length) } {
            return Some(first);
        }
        let mut found = None;
        let could_hold = self.raw.could_hold(new_length);
        if could_hold {
            let raw = self.settled();
            found = match align <= raw.growth().align() {
                true => raw
                    .take_roomy_run(new_length)
                    .or_else(|| raw.take_run(new_length)),
                false => raw.take_aligned_run(new_length, align),
            };
            if found.is_none() {
                let room = length + length / 2;
                // SAFETY: the same contract.
                if let Some(slid) = unsafe { raw.slide_run(first, length, new_length, room, align) }
                {
                    return Some(slid);
                }
            }
        }
        let Some(moved) = found.or_else(|| self.grow_roomy(new_length, align)) else {
            // A slide that gains little could recur at every step, so it is the last resort.
            let raw = could_hold.then(|| self.settled())?;
            // SAFETY: the same contract.
            return unsafe { raw.slide_run(first, length, new_length, 0, align) };
        };
        // SAFETY: both runs are in use, so they are apart, and both have this many chunks.
        unsafe {
            moved.copy_from_nonoverlapping(first, length.min(new_length) * self.raw.alloc_size())
        };
        // SAFETY: the caller goes on with `moved`.
        unsafe { self.insert_run(first, length) };
        Some(moved)
    }

    /// Takes `length` chunks from a new block with room for them to double, which keeps the copying
    /// of a run that goes on growing linear. A gap below them draws first fit away from that room.
    fn grow_roomy(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        let gap = if align <= self.growth().align() {
            length / 2
        } else {
            0
        };
        let first = self.grow(length, length.saturating_mul(2).saturating_add(gap), align)?;
        // SAFETY: the run has just been taken.
        if !unsafe { self.resize_in_place(first, length, length + gap) } {
            return Some(first);
        }
        // SAFETY: likewise, and its start is not handed on.
        unsafe { self.insert_run(first, gap) };
        Some(self.raw.step(first, gap))
    }
}

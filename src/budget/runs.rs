//! An account as a source of runs: each call charges it first, and then asks the ladder.

use core::alloc::Layout;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::{Account, Usage};
use super::bands::{Bands, Fit, rung_of};
use super::memory::Memory;
use crate::OutOfMemory;
use crate::shared::{Lent, RunSource, exit_has_ended_other_threads};

impl Account<Memory> {
    /// Charges `cost`, and keeps that charge only if `take` succeeds.
    #[inline(always)]
    fn paying(
        &self,
        cost: usize,
        take: impl FnOnce() -> Option<Lent>,
    ) -> Result<Lent, OutOfMemory> {
        self.spend(cost)?;
        take().ok_or_else(|| self.refund_refused(cost))
    }

    #[inline(always)]
    fn take_fitting(&self, layout: Layout, fit: Fit) -> Result<Lent, OutOfMemory> {
        let units: usize = self.memory().bands.units(layout.size());
        self.paying(
            units * self.stride(),
            #[inline(always)]
            || self.place(units, layout.align(), fit),
        )
    }

    #[cold]
    fn refund_refused(&self, cost: usize) -> OutOfMemory {
        self.refund(cost);
        OutOfMemory::POOL
    }

    /// A run for `bytes` that are reserved, and at least one chunk. They are no longer reserved, even if it fails.
    pub(super) fn take_reserved(&self, bytes: usize) -> Result<Lent, OutOfMemory> {
        self.spend_reserved(bytes);
        let layout: Option<Layout> = Layout::array::<u8>(bytes).ok();
        let run = layout.and_then(|_| self.place(self.memory().bands.units(bytes), 1, Fit::Loose));
        run.ok_or_else(|| self.refund_refused(bytes))
    }

    /// Follows a call that has made `bytes` out of `run`. Any of it may have moved.
    fn note_reshaped(&self, run: Lent, bytes: usize) {
        if bytes < run.bytes {
            self.refund(run.bytes - bytes);
        }
        self.follow(run.bytes);
    }

    /// A buffer's `Drop` is small enough to be inlined if this is not. It takes the run's fields one by one, so
    /// that they can stay in registers.
    ///
    /// # Safety
    /// As for `give`.
    #[inline(never)]
    unsafe fn give_parts(&self, first: NonNull<u8>, bytes: usize, place: u16) {
        // SAFETY: the same contract.
        unsafe {
            self.vacate(Lent {
                first,
                bytes,
                place,
            })
        };
        let usage: Usage = self.refund(bytes);
        if !self.memory().is_calm(usage) {
            self.follow(bytes);
        }
    }
}

// SAFETY: the runs lie in the ladder's, which lives as long as any account of its tree, and no two share a chunk.
unsafe impl RunSource for Account<Memory> {
    #[inline(always)]
    fn stride(&self) -> usize {
        self.memory().bands.unit
    }

    #[cfg(segpool_allocator)]
    fn own_pointer(&self, chunk: NonNull<u8>) -> Option<NonNull<u8>> {
        self.memory().ladder.own_pointer(chunk)
    }

    #[inline(always)]
    fn take(&self, layout: Layout) -> Result<Lent, OutOfMemory> {
        self.take_fitting(layout, Fit::Exact)
    }

    #[inline(always)]
    fn take_for_buffer(&self, layout: Layout) -> Result<Lent, OutOfMemory> {
        self.take_fitting(layout, Fit::Loose)
    }

    #[inline(always)]
    fn run_of(&self, first: NonNull<u8>, bytes: usize) -> Lent {
        self.find(first, self.memory().bands.units(bytes))
    }

    #[inline(always)]
    unsafe fn give(&self, run: Lent) {
        // SAFETY: the same contract.
        unsafe { self.give_parts(run.first, run.bytes, run.place) }
    }

    #[inline(always)]
    unsafe fn give_value(&self, first: NonNull<u8>, bytes: usize) {
        // Finding a stray takes the lock, which a thread that has been ended may hold.
        if !(self.memory().has_strays.load(Relaxed) && exit_has_ended_other_threads()) {
            // SAFETY: the same contract.
            unsafe { self.give(self.run_of(first, bytes)) }
        }
    }

    unsafe fn realloc(&self, run: Lent, new: Layout) -> Result<Lent, OutOfMemory> {
        let units: usize = self.memory().bands.units(new.size());
        let bytes: usize = units * self.stride();
        let resized: Lent = if bytes > run.bytes || run.first.addr().get() % new.align() != 0 {
            // SAFETY: the same contract.
            let regrow = || unsafe { self.regrow(run, units, new.align()) };
            self.paying(bytes.saturating_sub(run.bytes), regrow)?
        } else if bytes < run.bytes {
            // SAFETY: the same contract.
            unsafe { self.cut_down(run, 0..bytes, Some(new.align())) }
        } else {
            return Ok(run);
        };
        self.note_reshaped(run, bytes);
        Ok(resized)
    }

    unsafe fn keep(&self, run: Lent, kept: Range<usize>) -> Lent {
        // SAFETY: the same contract.
        let shorter: Lent = unsafe { self.cut_down(run, kept, None) };
        self.note_reshaped(run, shorter.bytes);
        shorter
    }

    unsafe fn split(&self, run: Lent, at: usize, may_copy: bool) -> Option<[Lent; 2]> {
        let (bands, sides) = (&self.memory().bands, [0..at, at..run.bytes]);
        let mut parts: [Lent; 2] = sides.clone().map(|side| bands.part(run, side));
        let between_chunks: bool = bands.span(parts[1]).first == parts[1].first;
        let (copied, kept) =
            match parts.map(|part| between_chunks && bands.may_stay(part, run.bytes)) {
                [true, true] => {
                    // SAFETY: the same contract, and the caller goes on with the two parts.
                    unsafe { self.vacate_around(run, bands.part(run, 0..run.bytes)) };
                    return Some(parts);
                }
                [false, true] => (0, 1),
                [false, false] if at <= run.bytes - at => (0, 1),
                _ => (1, 0),
            };
        let units: usize = bands.units(parts[copied].bytes);
        // SAFETY: the same contract.
        parts[copied] = may_copy.then(|| unsafe { self.place_copy(parts[copied], units, 1) })??;
        // SAFETY: the same contract, and the other side has been copied.
        parts[kept] = unsafe { self.cut_down(run, sides[kept].clone(), None) };
        self.note_reshaped(run, run.bytes);
        Some(parts)
    }

    fn join(&self, front: Lent, back: Lent) -> Option<Lent> {
        let bands: &Bands = &self.memory().bands;
        let joined: Lent = bands.part(front, 0..front.bytes + back.bytes);
        let ends_with_its_bytes: bool =
            bands.span(back).length == bands.span(bands.part(back, 0..back.bytes)).length;
        (rung_of(front) == rung_of(back) && ends_with_its_bytes).then_some(joined)
    }

    /// Near the limit it is smaller, so that several growing buffers fill a budget between them. It always
    /// fits, as a refused step would leave each append to grow the buffer by itself.
    fn growth_step(&self, capacity: usize) -> usize {
        let available = self.available();
        (available / 16)
            .clamp(capacity / 8, capacity)
            .min(available / 2)
    }
}

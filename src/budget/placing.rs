//! Runs on their rungs: taking, freeing, growing and cutting them. Nothing here charges the account.

use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::Account;
use super::bands::{Bands, Fit, LONGEST_LISTED, Span, listed_length, new_place, rung_of};
use super::memory::{LockedRungs, Memory};
use crate::shared::Lent;

/// A run that grows to this many bytes is best in a block of its own, which grows without a copy.
const LARGE: usize = 256 << 10;

impl Account<Memory> {
    /// A new run of `units` on its own rung.
    #[inline(always)]
    pub(super) fn place(&self, units: usize, align: usize, fit: Fit) -> Option<Lent> {
        let bands: &Bands = &self.memory().bands;
        // With the lowest rung spelled out, small runs need not wait for the arithmetic.
        if units <= LONGEST_LISTED {
            return self.place_on(0, units, units, align, fit);
        }
        let rung: usize = bands.home(units);
        self.place_on(rung, bands.length(rung, units), units, align, fit)
    }

    #[inline(always)]
    fn place_on(
        &self,
        rung: usize,
        length: usize,
        units: usize,
        align: usize,
        fit: Fit,
    ) -> Option<Lent> {
        let memory: &Memory = self.memory();
        let (first, length) = match memory.ladder.take_cached(rung, length, align) {
            Some(first) => (first, length),
            None => self.take_after_miss(rung, units, align, fit)?,
        };
        Some(Lent {
            first,
            bytes: units * memory.bands.unit,
            place: new_place(rung, length),
        })
    }

    /// The first chunk and the length of a run, when this thread has none that just holds `units`.
    #[inline(never)]
    fn take_after_miss(
        &self,
        rung: usize,
        units: usize,
        align: usize,
        fit: Fit,
    ) -> Option<(NonNull<u8>, usize)> {
        let memory: &Memory = self.memory();
        let length: usize = memory.bands.length(rung, units);
        let mut longer: Range<usize> = match fit {
            Fit::Exact => 0..0,
            Fit::Loose => length + 1..memory.bands.loosest_length(rung, units) + 1,
        };
        let take = |length| Some((memory.ladder.take_cached(rung, length, align)?, length));
        if let Some(taken) = longer.find_map(take) {
            return Some(taken);
        }
        let first = memory.take_locked(rung, length, align, || self.usage())?;
        Some((first, length))
    }

    /// The run of the value of `units` at `first`.
    #[inline(always)]
    pub(super) fn find(&self, first: NonNull<u8>, units: usize) -> Lent {
        #[cold]
        fn look_up(memory: &Memory, first: NonNull<u8>) -> Option<usize> {
            let has_it = |pool: &crate::Pool<_>| pool.is_from(first.as_ptr());
            (memory.ladder).with(|rungs| rungs.pools().iter().position(has_it))
        }
        let memory: &Memory = self.memory();
        let found = (memory.has_strays.load(Relaxed)).then(|| look_up(memory, first));
        let rung: usize = found.flatten().unwrap_or(memory.bands.home(units));
        Lent {
            first,
            bytes: units * memory.bands.unit,
            place: new_place(rung, memory.bands.length(rung, units)),
        }
    }

    /// # Safety
    /// `run` is one of this tree's, and is not used again.
    #[inline(always)]
    pub(super) unsafe fn vacate(&self, run: Lent) {
        match listed_length(run) {
            // SAFETY: the caller's promise.
            Some(length) if rung_of(run) == 0 => unsafe {
                self.memory().ladder.give(0, run.first, length)
            },
            // SAFETY: the caller's promise.
            Some(length) => unsafe { self.memory().ladder.give(rung_of(run), run.first, length) },
            // SAFETY: the caller's promise.
            None => unsafe { self.vacate_span(self.memory().bands.span(run)) },
        }
    }

    /// # Safety
    /// As for `vacate`, for the run that has this span.
    #[inline(never)]
    unsafe fn vacate_span(&self, span: Span) {
        let (
            Span {
                rung,
                first,
                length,
            },
            ladder,
        ) = (span, &self.memory().ladder);
        match length <= LONGEST_LISTED {
            // SAFETY: the caller's promise; a run has its span to itself.
            true => unsafe { ladder.give(rung, first, length) },
            // SAFETY: the caller's promise; a run has its span to itself.
            false => unsafe { ladder.give_in_order(rung, first, length) },
        }
    }

    /// A new run of `units`, with as much of `contents` as fits.
    ///
    /// # Safety
    /// `contents` lie in a run that is the caller's.
    pub(super) unsafe fn place_copy(
        &self,
        contents: Lent,
        units: usize,
        align: usize,
    ) -> Option<Lent> {
        let copy: Lent = self.place(units, align, Fit::Exact)?;
        // SAFETY: both are in use, so they are apart.
        unsafe {
            (copy.first).copy_from_nonoverlapping(contents.first, contents.bytes.min(copy.bytes))
        };
        Some(copy)
    }

    /// Frees all of `run` but the bytes that are `kept`. A remnant that would pin pages moves to its own rung,
    /// unless the system has no memory. So does one that belongs on another, if it is a value with that `align`.
    ///
    /// # Safety
    /// As for `vacate`. They are whole units of the run, at least one.
    pub(super) unsafe fn cut_down(
        &self,
        run: Lent,
        kept: Range<usize>,
        align: Option<usize>,
    ) -> Lent {
        let memory: &Memory = self.memory();
        let (bands, part) = (&memory.bands, memory.bands.part(run, kept));
        let units: usize = bands.units(part.bytes);
        let strays: bool = align.is_some() && rung_of(part) != bands.home(units);
        if strays || !bands.may_stay(part, run.bytes) {
            // SAFETY: the caller's promise.
            if let Some(moved) = unsafe { self.place_copy(part, units, align.unwrap_or(1)) } {
                // SAFETY: the caller goes on with `moved`.
                unsafe { self.vacate(run) };
                return moved;
            }
        }
        if strays {
            memory.has_strays.store(true, Relaxed);
        }
        // SAFETY: the caller goes on with the part.
        unsafe { self.vacate_around(run, part) };
        part
    }

    /// Frees the chunks of `run` that `part` does not touch.
    ///
    /// # Safety
    /// As for `vacate`. It is a `part` of that run.
    pub(super) unsafe fn vacate_around(&self, run: Lent, part: Lent) {
        let memory: &Memory = self.memory();
        let bands: &Bands = &memory.bands;
        let (whole, left) = (bands.span(run), bands.span(part));
        let chunk: usize = bands.chunk(whole.rung);
        let before: usize = (left.first.addr().get() - whole.first.addr().get()) / chunk;
        let end = (left.first).map_addr(|address| address.saturating_add(left.length * chunk));
        for (first, length) in [
            (whole.first, before),
            (end, whole.length - before - left.length),
        ] {
            // SAFETY: they are chunks of the run's span that the part does not touch.
            unsafe { memory.ladder.give_in_order(whole.rung, first, length) };
        }
    }

    /// Makes `run` one of `units` at a multiple of `align`. It is to grow, or is not so aligned yet.
    ///
    /// # Safety
    /// As for `vacate`, if it succeeds.
    pub(super) unsafe fn regrow(&self, run: Lent, units: usize, align: usize) -> Option<Lent> {
        let memory: &Memory = self.memory();
        let bytes: usize = units * memory.bands.unit;
        let grown: Lent = memory.bands.part(run, 0..bytes);
        let (old, new) = (memory.bands.span(run), memory.bands.span(grown));
        let aligned: bool = run.first.addr().get() & (align - 1) == 0;
        if aligned && new.length <= old.length {
            return Some(Lent { bytes, ..run });
        }
        if !(aligned && bytes >= LARGE && old.rung == memory.bands.home(units)) {
            // SAFETY: the caller's promise.
            let moved: Lent = unsafe { self.place_copy(run, units, align) }?;
            // SAFETY: the caller goes on with `moved`.
            unsafe { self.vacate(run) };
            return Some(moved);
        }
        let attempt = |rungs: &mut LockedRungs<'_>| {
            let pool = &mut rungs.pools()[old.rung];
            match align <= pool.align() {
                // SAFETY: the caller's promise. The source is ours, and does not unwind.
                true => unsafe { pool.plan_growth_in_own_block(old.first, old.length, new.length) },
                // SAFETY: the caller's promise.
                false => unsafe {
                    pool.plan_realloc(old.first, old.length, new.length, align, true)
                },
            }
        };
        let plan = |rungs: &mut LockedRungs<'_>| {
            let plan = Memory::insist(rungs, attempt);
            memory.count_dirty(rungs);
            plan
        };
        // SAFETY: the plan is that pool's, for the caller's run.
        let moved = unsafe { memory.ladder.realloc_with(old.rung, plan) }?;
        let lead: usize = run.first.addr().get() - old.first.addr().get();
        Some(Lent {
            first: moved.map_addr(|address| address.saturating_add(lead)),
            ..grown
        })
    }
}

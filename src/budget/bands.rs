//! Which rung serves which size, and where on its rung a run lies.
//!
//! One size of chunk cannot serve every buffer. Small survivors would land among large buffers and pin their
//! pages, and most buffers would be too long for the lists. So each band of sizes has a rung. With the
//! usual lowest chunk:
//!
//! | Rung | Chunk | Serves |
//! |---|--:|---|
//! | 0 | 64 B | Up to 4 KiB |
//! | 1 | 512 B | Up to 32 KiB |
//! | 2 | 4 KiB | The rest |
//!
//! Handles and charges know only the lowest chunk, called a *unit* here. A run may so begin and end inside
//! chunks of its rung, and then has those to itself.
//!
//! A new buffer may get a waiting run that is a little longer than it needs. If each length
//! had to have its own runs in wait, together they would not fit beside a budget that is half full.

use core::num::NonZeroUsize;
use core::ops::Range;
use core::ptr::NonNull;

use crate::shared::{Lent, chunks_for};
use crate::source::pages::page_size;
use crate::{ConfigError, PoolConfig};

pub(super) const RUNGS: usize = 3;
/// A band ends at this many chunks of its rung, which is what a thread's lists hold.
pub(super) const LONGEST_LISTED: usize = 64;
/// The usual size of a page. No rung above the lowest has larger chunks.
pub(super) const PAGE: usize = 4096;
/// A rung's chunks are at most two to this power times those below, so rounding wastes at most an eighth.
const MOST_SHIFT: u32 = 3;
/// The largest block that runs share, unless the user sets one. Only what is touched of a block is resident.
const LARGEST_BLOCK: usize = if usize::BITS >= 64 { 1 << 30 } else { 64 << 20 };

/// A run's `place` has three fields, lowest first: its rung; its length there, if that has a list and the run
/// has the chunks that it was taken with, and otherwise 0; and the units of its first chunk that lie before it.
const RUNG_BITS: u32 = 2;
const LEAD_SHIFT: u32 = RUNG_BITS + 7;

/// How long a new run may be.
#[derive(Clone, Copy)]
pub(super) enum Fit {
    /// For a value, whose size alone must tell its length.
    Exact,
    /// For a buffer, which keeps its run's `place`.
    Loose,
}

/// The chunks of a rung that a run lies in, and any after them that it was taken with.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) rung: usize,
    pub(super) first: NonNull<u8>,
    pub(super) length: usize,
}

pub(super) struct Bands {
    pub(super) unit: usize,
    /// The units in a chunk of each rung, as powers of two. The spare one saves a check of bounds.
    shifts: [u8; 1 << RUNG_BITS],
    /// What a new buffer may waste on each rung, rounding included, as a shift: a quarter on whole pages. Where pages
    /// are shared it is an eighth, as the holes between handles need the rest of the allowance.
    waste_shifts: [u8; 1 << RUNG_BITS],
    /// The most units that each rung but the last serves.
    bounds: [usize; RUNGS - 1],
}

#[inline(always)]
pub(super) fn rung_of(run: Lent) -> usize {
    usize::from(run.place) % (1 << RUNG_BITS)
}

#[inline(always)]
fn lead_of(run: Lent) -> usize {
    usize::from(run.place >> LEAD_SHIFT)
}

/// The `place` of a run that has just been taken.
#[inline(always)]
pub(super) fn new_place(rung: usize, length: usize) -> u16 {
    let listed: usize = if length <= LONGEST_LISTED { length } else { 0 };
    (listed << RUNG_BITS | rung) as u16
}

/// The length of a run that begins a chunk and has a list, if its `place` tells.
#[inline(always)]
pub(super) fn listed_length(run: Lent) -> Option<usize> {
    Some(usize::from(run.place >> RUNG_BITS)).filter(|length| (1..=LONGEST_LISTED).contains(length))
}

impl Bands {
    /// The bands above the chunks of `config`, and the config of each rung.
    pub(super) fn new(config: PoolConfig) -> Result<(Self, [PoolConfig; RUNGS]), ConfigError> {
        let unit: usize = crate::storage::alloc_size(config.requested_size, config.align)?;
        let top: u32 = (PAGE / unit).max(1).ilog2();
        let shifts: [u8; 1 << RUNG_BITS] =
            core::array::from_fn(|rung| top.min(rung as u32 * MOST_SHIFT) as u8);
        let bounds = core::array::from_fn(|rung| match shifts[rung] < shifts[rung + 1] {
            true => LONGEST_LISTED << shifts[rung],
            false => usize::MAX,
        });
        let waste_shifts = shifts.map(|shift| match (unit << shift) % page_size() {
            0 => 2,
            _ => MOST_SHIFT as u8,
        });
        let largest_block: usize = match config.max_size {
            0 => LARGEST_BLOCK,
            elements => elements.saturating_mul(config.requested_size),
        };
        let configs = core::array::from_fn(|rung| {
            let chunk: usize = unit << shifts[rung];
            let align: usize = if chunk == PAGE { PAGE } else { 1 };
            PoolConfig::new(chunk)
                .align(align.max(config.align))
                .next_size(config.next_size.div_ceil(1 << shifts[rung]))
                .max_size(largest_block.div_ceil(chunk))
        });
        let bands: Self = Self {
            unit,
            shifts,
            waste_shifts,
            bounds,
        };
        Ok((bands, configs))
    }

    /// The units that `bytes` take up, which is one for 0.
    #[inline(always)]
    pub(super) fn units(&self, bytes: usize) -> usize {
        chunks_for(bytes, self.unit)
    }

    /// The rung that serves `units`.
    #[inline(always)]
    pub(super) fn home(&self, units: usize) -> usize {
        let passed = self.bounds.iter().map(|&bound| usize::from(units > bound));
        passed.sum()
    }

    /// The size of a chunk of `rung`.
    pub(super) fn chunk(&self, rung: usize) -> usize {
        self.unit << self.shifts[rung]
    }

    /// The chunks of `rung` that `units`, at least one, take up.
    #[inline(always)]
    pub(super) fn length(&self, rung: usize, units: usize) -> usize {
        ((units - 1) >> self.shifts[rung]) + 1
    }

    /// The longest listed run of `rung` that a buffer of `units` may have.
    pub(super) fn loosest_length(&self, rung: usize, units: usize) -> usize {
        let uncharged: usize = units >> self.waste_shifts[rung];
        ((units + uncharged) >> self.shifts[rung]).min(LONGEST_LISTED)
    }

    #[inline(always)]
    pub(super) fn span(&self, run: Lent) -> Span {
        let (rung, lead) = (rung_of(run), lead_of(run));
        let below = NonZeroUsize::new(run.first.addr().get() - lead * self.unit);
        Span {
            rung,
            first: below.map_or(run.first, |address| run.first.with_addr(address)),
            length: (listed_length(run))
                .unwrap_or_else(|| self.length(rung, lead + self.units(run.bytes))),
        }
    }

    /// Those whole units of `run`, which may go past its end, as a run where they lie.
    pub(super) fn part(&self, run: Lent, bytes: Range<usize>) -> Lent {
        let rung: usize = rung_of(run);
        let lead: usize = (lead_of(run) + bytes.start / self.unit) % (1 << self.shifts[rung]);
        Lent {
            first: run.at(bytes.start),
            bytes: bytes.len(),
            place: (lead << LEAD_SHIFT | rung) as u16,
        }
    }

    /// Whether a `part` of a run of `whole` bytes may stay where it lies: if it nearly fills the pages that it
    /// touches, or is three quarters of the run and still belongs on its rung. One that may not has under 32 KiB.
    pub(super) fn may_stay(&self, part: Lent, whole: usize) -> bool {
        let touched: usize = (part.first.addr().get() % PAGE + part.bytes).next_multiple_of(PAGE);
        let is_home: bool = rung_of(part) == self.home(self.units(part.bytes));
        touched - part.bytes <= part.bytes / 4 || is_home && whole - part.bytes <= whole / 4
    }
}

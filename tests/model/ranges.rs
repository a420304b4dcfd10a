//! Every call of `RangePool` against a vector of flags.

use std::ops::Range;

use segpool::{RangeError, RangePool};

use super::{Decode, length, pick};

#[derive(Clone, Debug)]
pub struct Setup {
    units: usize,
    unit: usize,
    base: usize,
    /// A part of a unit at the end.
    excess: usize,
}

impl Decode for Setup {
    fn decode([a, b, c, d]: [u8; 4]) -> Self {
        let counts = [
            0, 1, 63, 64, 65, 200, 512, 1000, 4095, 4096, 4097, 9000, 14_000, 40_000,
        ];
        let units = pick(&counts[..if cfg!(miri) { 7 } else { counts.len() }], a);
        let unit = pick(&[1, 1, 1, 2, 3, 12, 256, usize::MAX / 50_000], b);
        let excess = usize::from(d % 2) * (unit - 1);
        let highest = usize::MAX - units * unit - excess;
        let base = pick(&[0, 0, 1, 8, 100, 4096, highest, highest - 100 * unit], c);
        Self {
            units,
            unit,
            base,
            excess,
        }
    }
}

/// A range, named by its place in the pool as that is at the time.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// The nth range that was handed out. It may have been freed since.
    Granted(usize),
    /// Part of the nth stretch of taken or of free units.
    Within {
        taken: bool,
        nth: usize,
        skip: usize,
        len: usize,
    },
    /// It starts this many 250ths into the capacity, so it may lie outside.
    Anywhere {
        place: usize,
        len: usize,
    },
    /// The nth range that was handed out, with one end moved by one offset.
    Nudged {
        nth: usize,
        by: (isize, isize),
    },
    /// This many units from the one just below the space.
    FromBelow(usize),
    Extreme(usize, usize),
}

impl Target {
    fn decode(taken: bool, [a, b, c]: [u8; 3]) -> Self {
        let (nth, len) = (usize::from(a / 8), length(b, c));
        let extremes = [0, 1, 64, usize::MAX / 2, usize::MAX - 1, usize::MAX];
        match a % 8 {
            0..=2 => Self::Granted(usize::from(c % 12)),
            3 => Self::Within {
                taken,
                nth,
                skip: 0,
                len: usize::MAX,
            },
            4 | 5 => Self::Within {
                taken,
                nth,
                skip: length(c, b),
                len,
            },
            6 if nth % 2 == 0 => Self::Nudged {
                nth: usize::from(c % 12),
                by: pick(&[(-1, 0), (1, 0), (0, -1), (0, 1)], b),
            },
            7 if nth % 4 == 1 => Self::FromBelow(len),
            7 if nth % 2 == 0 => Self::Extreme(pick(&extremes, b), pick(&extremes, c)),
            _ => Self::Anywhere {
                place: b.into(),
                len: length(c, a),
            },
        }
    }
}

/// Lengths are in units. A request is for the fewest offsets that need so many, or for the most.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Allocate(usize),
    /// As many units as the longest free range has, and this many more.
    AllocateLongest(isize),
    AllocateLowest(usize),
    AllocateAligned {
        len: usize,
        align: usize,
    },
    /// The most units that fit at this alignment, and this many more.
    AllocateMostAligned {
        more: usize,
        align: usize,
    },
    Claim(Target),
    Free(Target),
    Resize(Target, usize),
    GrowBy(isize),
    GrowTooFar,
    ShrinkBy(isize),
    /// To the end of the last taken range, and this many units more.
    ShrinkToFit(isize),
    Inspect,
    Clone,
    Reset,
}

impl Decode for Op {
    fn decode([kind, a, b, c]: [u8; 4]) -> Self {
        let len = if a == 255 { usize::MAX } else { length(b, c) };
        let align = pick(
            &[
                0,
                1,
                2,
                3,
                4,
                7,
                12,
                16,
                64,
                100,
                256,
                4096,
                5000,
                usize::MAX,
            ],
            a,
        );
        match kind % 32 {
            0..=5 => Self::Allocate(len),
            6 => Self::Allocate(125 + usize::from(a % 6)),
            7 => Self::AllocateLongest(isize::from(a % 3) - 1),
            8 => Self::AllocateLowest(len),
            9..=11 => Self::AllocateAligned { len, align },
            12 | 13 => Self::AllocateMostAligned {
                more: usize::from(b % 2),
                align,
            },
            14 | 15 => Self::Claim(Target::decode(false, [a, b, c])),
            16..=25 => Self::Free(Target::decode(true, [a, b, c])),
            26 | 27 => Self::Resize(Target::decode(true, [a, c, b]), len),
            28 => Self::GrowBy(length(b, c) as isize - 2),
            29 if a % 4 == 0 => Self::ShrinkToFit(isize::from(b % 3) - 1),
            29 => Self::ShrinkBy(length(b, c) as isize - 2),
            30 => Self::Inspect,
            _ => pick(
                &[Self::Clone, Self::Clone, Self::GrowTooFar, Self::Reset],
                a,
            ),
        }
    }
}

/// Every range and length here is in offsets.
struct Flags {
    base: usize,
    unit: usize,
    taken: Vec<bool>,
    granted: Vec<Range<usize>>,
}

impl Flags {
    fn capacity(&self) -> usize {
        self.taken.len() * self.unit
    }

    fn flag(&self, offset: usize) -> usize {
        (offset - self.base) / self.unit
    }

    fn stretches(&self, taken: bool) -> Vec<Range<usize>> {
        let mut end = self.base;
        let all = self.taken.chunk_by(|a, b| a == b).map(|stretch| {
            let start = end;
            end += stretch.len() * self.unit;
            (stretch[0] == taken).then_some(start..end)
        });
        all.flatten().collect()
    }

    /// The part of each free range from its first unit that starts at a multiple of `align`.
    fn rooms(&self, align: usize) -> impl Iterator<Item = Range<usize>> {
        let room = move |run: Range<usize>| {
            let mut starts = run.clone().step_by(self.unit);
            Some(starts.find(|start| start.checked_rem(align) == Some(0))?..run.end)
        };
        self.stretches(false).into_iter().filter_map(room)
    }

    fn most(&self, align: usize) -> usize {
        self.rooms(align).map(|room| room.len()).max().unwrap_or(0)
    }

    fn lowest_fit(&self, len: usize, align: usize) -> Option<Range<usize>> {
        let room = self
            .rooms(align)
            .find(|room| len > 0 && room.len() >= len)?;
        Some(room.start..room.start + len.next_multiple_of(self.unit))
    }

    fn resolve(&self, target: Target) -> Range<usize> {
        let among = |ranges: &[Range<usize>], nth| {
            let mut from_the_last = ranges.iter().rev().cycle();
            from_the_last.nth(nth).cloned().unwrap_or(0..1)
        };
        let past = |start: usize, len: usize| start.saturating_add(len.saturating_mul(self.unit));
        match target {
            Target::Granted(nth) => among(&self.granted, nth),
            Target::Within {
                taken,
                nth,
                skip,
                len,
            } => {
                let stretch = among(&self.stretches(taken), nth);
                let start = past(stretch.start, skip % stretch.len().div_ceil(self.unit));
                start..past(start, len).min(stretch.end)
            }
            Target::Anywhere { place, len } => {
                let start = past(self.base, self.taken.len() * place / 250);
                start..past(start, len)
            }
            Target::Nudged { nth, by } => {
                let Range { start, end } = among(&self.granted, nth);
                start.wrapping_add_signed(by.0)..end.wrapping_add_signed(by.1)
            }
            Target::FromBelow(len) => {
                let start = self.base.saturating_sub(self.unit);
                start..past(start, len)
            }
            Target::Extreme(start, end) => start..end,
        }
    }

    /// What a call must return that needs all of `range` to be `taken`, or all free.
    fn check(&self, range: Range<usize>, taken: bool) -> Result<(), RangeError> {
        let (Range { start, end }, capacity) = (range.clone(), self.capacity());
        let (base, unit) = (self.base, self.unit);
        if start == end {
            return Ok(());
        } else if start > end {
            return Err(RangeError::Reversed { start, end });
        } else if end > base + capacity {
            return Err(RangeError::OutOfBounds { end, capacity });
        } else if start < base {
            return Err(RangeError::BelowBase { start, base });
        } else if let Some(offset) = [start, end].into_iter().find(|at| (at - base) % unit != 0) {
            return Err(RangeError::OffBoundary { offset, unit });
        }
        match (range.step_by(unit)).find(|&at| self.taken[self.flag(at)] != taken) {
            Some(unit) if taken => Err(RangeError::AlreadyFree { unit }),
            Some(unit) => Err(RangeError::AlreadyTaken { unit }),
            None => Ok(()),
        }
    }

    fn turn(&mut self, range: Range<usize>, taken: bool) -> Result<(), RangeError> {
        self.check(range.clone(), !taken)?;
        if !range.is_empty() {
            let flags = self.flag(range.start)..self.flag(range.end);
            self.taken[flags].fill(taken);
            self.granted.extend(taken.then_some(range));
        }
        Ok(())
    }

    fn resize(&mut self, range: Range<usize>, len: usize) -> Result<Range<usize>, RangeError> {
        self.check(range.clone(), true)?;
        let overflow = RangeError::OutOfBounds {
            end: usize::MAX,
            capacity: self.capacity(),
        };
        let end = range.start as u128 + (len as u128).next_multiple_of(self.unit as u128);
        let end = usize::try_from(end).or(Err(overflow))?;
        self.turn(end.min(range.end)..end.max(range.end), end > range.end)?;
        Ok(range.start..end)
    }

    fn grow(&mut self, capacity: usize) -> Result<(), RangeError> {
        let units = capacity / self.unit;
        if self.base.checked_add(capacity).is_none() || units > isize::MAX as usize {
            return Err(RangeError::CapacityTooLarge { capacity });
        }
        self.taken.resize(units.max(self.taken.len()), false);
        Ok(())
    }

    fn shrink_to(&mut self, capacity: usize) -> Result<(), RangeError> {
        let units = self.taken.len().min(capacity / self.unit);
        self.check(
            self.base + units * self.unit..self.base + self.capacity(),
            false,
        )?;
        self.taken.truncate(units);
        Ok(())
    }

    /// Any fit will do, but there must be one if there can be.
    fn accept(&mut self, got: Option<Range<usize>>, len: usize, align: usize) {
        assert_eq!(got.is_some(), self.lowest_fit(len, align).is_some());
        if let Some(range) = got {
            let rounded = len.next_multiple_of(self.unit);
            assert_eq!((range.len(), range.start % align), (rounded, 0));
            self.turn(range, true).unwrap();
        }
    }

    fn inspect(&self, pool: &RangePool) {
        let free = self.stretches(false);
        let longest = free.iter().rev().max_by_key(|range| range.len()).cloned();
        assert_eq!(Vec::from_iter(pool.free_ranges()), free);
        assert_eq!(Vec::from_iter(pool.taken_ranges()), self.stretches(true));
        let map = pool.occupancy();
        assert_eq!(
            (map.free_run_count(), map.longest_free_run()),
            (free.len(), self.most(1))
        );
        assert_eq!(pool.longest_free_range(), longest);
    }
}

pub fn run(setup: Setup, ops: Vec<Op>) {
    let Setup { base, unit, .. } = setup;
    let mut pool = RangePool::over(base..base + setup.units * unit + setup.excess, unit);
    let mut flags = Flags {
        base,
        unit,
        taken: vec![false; setup.units],
        granted: Vec::new(),
    };
    for (step, op) in ops.into_iter().enumerate() {
        let part = step % 2 * (unit - 1);
        let request = |units: usize| units.saturating_mul(unit).saturating_sub(part);
        let capacity_for = |units: usize, more: isize| {
            let units = units.saturating_add_signed(more);
            units.saturating_mul(unit).saturating_add(part)
        };
        match op {
            Op::Allocate(len) => flags.accept(pool.allocate(request(len)), request(len), 1),
            Op::AllocateLongest(more) => {
                let len = request((flags.most(1) / unit).saturating_add_signed(more));
                flags.accept(pool.allocate(len), len, 1);
            }
            Op::AllocateLowest(len) => {
                let got = pool.allocate_lowest(request(len));
                assert_eq!(got, flags.lowest_fit(request(len), 1));
                flags.accept(got, request(len), 1);
            }
            Op::AllocateAligned { len, align } => {
                let len = request(len);
                flags.accept(pool.allocate_aligned(len, align), len, align);
            }
            Op::AllocateMostAligned { more, align } => {
                let len = request(flags.most(align) / unit + more);
                flags.accept(pool.allocate_aligned(len, align), len, align);
            }
            Op::Claim(target) => {
                let range = flags.resolve(target);
                assert_eq!(pool.claim(range.clone()), flags.turn(range, true));
            }
            Op::Free(target) => {
                let range = flags.resolve(target);
                assert_eq!(pool.free(range.clone()), flags.turn(range, false));
            }
            Op::Resize(target, len) => {
                let range = flags.resolve(target);
                assert_eq!(
                    pool.resize_in_place(range.clone(), request(len)),
                    flags.resize(range, request(len))
                );
            }
            Op::GrowBy(more) => {
                let capacity = capacity_for(flags.taken.len(), more);
                assert_eq!(pool.try_grow(capacity), flags.grow(capacity));
            }
            // From 0, such a space can be had in longer units, but not mirrored in flags.
            Op::GrowTooFar if base == 0 && unit > 1 => {}
            Op::GrowTooFar => assert_eq!(pool.try_grow(usize::MAX), flags.grow(usize::MAX)),
            Op::ShrinkBy(fewer) => {
                let capacity = capacity_for(flags.taken.len(), -fewer);
                assert_eq!(pool.shrink_to(capacity), flags.shrink_to(capacity));
            }
            Op::ShrinkToFit(more) => {
                let last = flags.taken.iter().rposition(|&taken| taken);
                let capacity = capacity_for(last.map_or(0, |last| last + 1), more);
                assert_eq!(pool.shrink_to(capacity), flags.shrink_to(capacity));
            }
            Op::Inspect => flags.inspect(&pool),
            Op::Clone => pool = pool.clone(),
            Op::Reset => {
                pool.reset();
                flags.taken.fill(false);
            }
        }
        pool.validate();
        let free = flags.taken.iter().filter(|&&taken| !taken).count();
        assert_eq!(
            (pool.span(), pool.capacity(), pool.available()),
            (base..base + flags.capacity(), flags.capacity(), free * unit)
        );
    }
    flags.inspect(&pool);
}

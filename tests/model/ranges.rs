//! Every call of `RangePool` against a vector of flags.

use std::ops::Range;

use segpool::{RangeError, RangePool};

use super::{Decode, length, pick};

/// The capacity.
#[derive(Clone, Debug)]
pub struct Setup(usize);

impl Decode for Setup {
    fn decode(bytes: [u8; 4]) -> Self {
        let capacities = [
            0, 1, 63, 64, 65, 200, 512, 1000, 4095, 4096, 4097, 9000, 14_000, 40_000,
        ];
        Self(pick(
            &capacities[..if cfg!(miri) { 7 } else { capacities.len() }],
            bytes[0],
        ))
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
            7 if nth % 2 == 0 => Self::Extreme(pick(&extremes, b), pick(&extremes, c)),
            _ => Self::Anywhere {
                place: b.into(),
                len: length(c, a),
            },
        }
    }
}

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
            29 | 30 => Self::Inspect,
            _ => pick(
                &[Self::Clone, Self::Clone, Self::GrowTooFar, Self::Reset],
                a,
            ),
        }
    }
}

struct Flags {
    taken: Vec<bool>,
    granted: Vec<Range<usize>>,
}

impl Flags {
    fn stretches(&self, taken: bool) -> Vec<Range<usize>> {
        let mut end = 0;
        let all = self.taken.chunk_by(|a, b| a == b).map(|stretch| {
            end += stretch.len();
            end - stretch.len()..end
        });
        all.filter(|stretch| self.taken[stretch.start] == taken)
            .collect()
    }

    /// The part of each free range from its first multiple of `align`.
    fn rooms(&self, align: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let room =
            move |run: Range<usize>| Some(run.start.checked_next_multiple_of(align)?..run.end);
        self.stretches(false).into_iter().filter_map(room)
    }

    fn most(&self, align: usize) -> usize {
        self.rooms(align).map(|room| room.len()).max().unwrap_or(0)
    }

    fn lowest_fit(&self, len: usize, align: usize) -> Option<Range<usize>> {
        let room = self
            .rooms(align)
            .find(|room| len > 0 && room.len() >= len)?;
        Some(room.start..room.start + len)
    }

    fn resolve(&self, target: Target) -> Range<usize> {
        let among = |ranges: &[Range<usize>], nth| {
            let mut from_the_last = ranges.iter().rev().cycle();
            from_the_last.nth(nth).cloned().unwrap_or(0..1)
        };
        match target {
            Target::Granted(nth) => among(&self.granted, nth),
            Target::Within {
                taken,
                nth,
                skip,
                len,
            } => {
                let stretch = among(&self.stretches(taken), nth);
                let start = stretch.start + skip % stretch.len();
                start..start.saturating_add(len).min(stretch.end)
            }
            Target::Anywhere { place, len } => {
                let start = self.taken.len() * place / 250;
                start..start + len
            }
            Target::Extreme(start, end) => start..end,
        }
    }

    /// What a call must return that needs all of `range` to be `taken`, or all free.
    fn check(&self, mut range: Range<usize>, taken: bool) -> Result<(), RangeError> {
        let (Range { start, end }, capacity) = (range.clone(), self.taken.len());
        if start > end {
            return Err(RangeError::Reversed { start, end });
        } else if start < end && end > capacity {
            return Err(RangeError::OutOfBounds { end, capacity });
        }
        match range.find(|&unit| self.taken[unit] != taken) {
            Some(unit) if taken => Err(RangeError::AlreadyFree { unit }),
            Some(unit) => Err(RangeError::AlreadyTaken { unit }),
            None => Ok(()),
        }
    }

    fn turn(&mut self, range: Range<usize>, taken: bool) -> Result<(), RangeError> {
        self.check(range.clone(), !taken)?;
        if taken && !range.is_empty() {
            self.granted.push(range.clone());
        }
        range.for_each(|unit| self.taken[unit] = taken);
        Ok(())
    }

    fn resize(&mut self, range: Range<usize>, len: usize) -> Result<Range<usize>, RangeError> {
        self.check(range.clone(), true)?;
        let overflow = RangeError::OutOfBounds {
            end: usize::MAX,
            capacity: self.taken.len(),
        };
        let end = range.start.checked_add(len).ok_or(overflow)?;
        self.turn(end.min(range.end)..end.max(range.end), end > range.end)?;
        Ok(range.start..end)
    }

    /// Any fit will do, but there must be one if there can be.
    fn accept(&mut self, got: Option<Range<usize>>, len: usize, align: usize) {
        assert_eq!(got.is_some(), self.lowest_fit(len, align).is_some());
        if let Some(range) = got {
            assert_eq!((range.len(), range.start % align), (len, 0));
            self.turn(range, true).unwrap();
        }
    }

    fn inspect(&self, pool: &mut RangePool) {
        let free = self.stretches(false);
        let longest = free.iter().rev().max_by_key(|range| range.len()).cloned();
        // Each on a copy, so that none finds the lists emptied by another.
        assert_eq!(Vec::from_iter(pool.clone().free_ranges()), free);
        let map = pool.clone().occupancy();
        assert_eq!(
            (map.free_run_count(), map.longest_free_run()),
            (free.len(), self.most(1))
        );
        assert_eq!(pool.longest_free_range(), longest);
    }
}

pub fn run(Setup(capacity): Setup, ops: Vec<Op>) {
    let mut pool = RangePool::new(capacity);
    let mut flags = Flags {
        taken: vec![false; capacity],
        granted: Vec::new(),
    };
    for op in ops {
        match op {
            Op::Allocate(len) => flags.accept(pool.allocate(len), len, 1),
            Op::AllocateLongest(more) => {
                let len = flags.most(1).saturating_add_signed(more);
                flags.accept(pool.allocate(len), len, 1);
            }
            Op::AllocateLowest(len) => {
                let got = pool.allocate_lowest(len);
                assert_eq!(got, flags.lowest_fit(len, 1));
                flags.accept(got, len, 1);
            }
            Op::AllocateAligned { len, align } => {
                flags.accept(pool.allocate_aligned(len, align), len, align);
            }
            Op::AllocateMostAligned { more, align } => {
                let len = flags.most(align) + more;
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
                    pool.resize_in_place(range.clone(), len),
                    flags.resize(range, len)
                );
            }
            Op::GrowBy(more) => {
                let capacity = flags.taken.len().saturating_add_signed(more);
                pool.grow(capacity);
                flags.taken.resize(capacity.max(flags.taken.len()), false);
            }
            Op::GrowTooFar => {
                let capacity = usize::MAX;
                assert_eq!(
                    pool.try_grow(capacity),
                    Err(RangeError::CapacityTooLarge { capacity })
                );
            }
            Op::Inspect => flags.inspect(&mut pool),
            Op::Clone => pool = pool.clone(),
            Op::Reset => {
                pool.reset();
                flags.taken.fill(false);
            }
        }
        pool.validate();
        assert_eq!(pool.capacity(), flags.taken.len());
        assert_eq!(
            pool.available(),
            flags.taken.iter().filter(|&&taken| !taken).count()
        );
    }
    flags.inspect(&mut pool);
}

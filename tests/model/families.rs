//! The plain, ordered and plain-run calls of `Pool`, mixed, against a flag for every chunk.
//!
//! Plain runs promise no address, so this model checks what must be true of any answer.

use std::collections::BTreeMap;
use std::ptr::NonNull;

use segpool::{Pool, PoolConfig};

pub use super::pool::Setup;
use super::source::{Event, Source};
use super::{Decode, Filled, length, pick};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Plain,
    Ordered,
    Runs,
}

/// `nth` picks a live allocation, and lengths are in chunks.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Single,
    Take {
        ordered: bool,
        length: usize,
        times: usize,
        grow: bool,
    },
    TakeAligned {
        length: usize,
        align: usize,
    },
    Free {
        family: Family,
        nth: usize,
        times: usize,
    },
    FreePart {
        family: Family,
        nth: usize,
        from: usize,
        length: usize,
    },
    Resize {
        nth: usize,
        length: usize,
        may_move: bool,
    },
    Reserve(usize),
    Release,
    Trim,
    Purge,
    Reset,
    /// Allows this many chunks, or bytes, more than are held.
    ChunkLimit(Option<usize>),
    ByteLimit(Option<usize>),
    Refuse(usize),
}

impl Decode for Op {
    fn decode([kind, a, b, c]: [u8; 4]) -> Self {
        use Family::*;
        let (nth, length) = (
            usize::from(a),
            length(b, c) * pick(&[1, 1, 1, 1, 1, 1, 1, 2], b / 16),
        );
        let family = pick(&[Runs, Runs, Plain, Ordered], kind / 64);
        let times = if length < 40 {
            1 + usize::from(a % 8)
        } else {
            1
        };
        match kind % 64 {
            0..=2 => Self::Single,
            3..=22 => Self::Take {
                ordered: kind % 64 < 5,
                length,
                times,
                grow: kind / 64 != 0,
            },
            23..=25 => Self::TakeAligned {
                length,
                align: 1 << (a % 11),
            },
            26..=40 => Self::Free {
                family,
                nth,
                times: 1 + usize::from(c % 8),
            },
            41..=46 => Self::FreePart {
                family,
                nth,
                from: usize::from(b),
                length,
            },
            47..=55 => Self::Resize {
                nth,
                length,
                may_move: kind / 64 != 0,
            },
            56 => Self::Reserve(length),
            57 => Self::Release,
            58 => Self::Trim,
            59 => pick(&[Self::Purge, Self::Reset, Self::Trim], a),
            60 | 61 => Self::ChunkLimit((a % 3 != 0).then_some(length)),
            62 => Self::ByteLimit((a % 3 != 0).then_some(length * 40)),
            _ => Self::Refuse(usize::from(a % 12)),
        }
    }
}

struct Model {
    pool: Pool<Source>,
    source: Source,
    stride: usize,
    /// For each block, whether each chunk is free.
    blocks: BTreeMap<usize, Vec<bool>>,
    live: Vec<Filled>,
}

/// What a call did to the source.
#[derive(Default, PartialEq, Debug)]
struct Traffic {
    granted: usize,
    refused: usize,
    returned: usize,
}

pub fn run(setup: Setup, ops: Vec<Op>) {
    run_on(Source::new(setup.placement), setup, ops);
}

pub fn run_on(source: Source, setup: Setup, ops: Vec<Op>) {
    let config = setup.config();
    let mut model = Model {
        pool: Pool::with_allocator(config, source.clone()),
        source: source.clone(),
        stride: config.alloc_size().unwrap(),
        blocks: BTreeMap::new(),
        live: Vec::new(),
    };
    for op in ops {
        model.apply(op, config);
        model.compare();
    }
    model.live.iter().for_each(Filled::check);
    drop(model);
    assert_eq!(source.held(), 0);
}

impl Model {
    fn apply(&mut self, op: Op, config: PoolConfig) {
        match op {
            Op::Single => {
                let (fits, got) = (self.first_fit(1, 1).is_some(), self.pool.malloc());
                let traffic = self.traffic(config);
                assert!(!fits || got.is_some() && traffic == Traffic::default());
                self.accept(got, 1);
            }
            Op::Take {
                ordered,
                length,
                times,
                grow,
            } => {
                (0..times).for_each(|_| self.take(ordered, length, grow, config));
            }
            Op::TakeAligned { length, align } => {
                let (fits, room) = (
                    self.first_fit(length, align).is_some(),
                    self.could_grow(length),
                );
                let got = self.pool.malloc_run_aligned(self.elements(length), align);
                let refused = self.traffic(config).refused > 0;
                assert!(got.is_some() || !fits && (refused || !room));
                assert_eq!(got.map_or(0, |run| run.addr().get() % align), 0);
                self.accept(got, length);
            }
            Op::Free { family, nth, times } => {
                for _ in 0..times.min(self.live.len()) {
                    let run = self.live.remove(nth % self.live.len());
                    self.free(run, family);
                }
            }
            Op::FreePart {
                family,
                nth,
                from,
                length,
            } if !self.live.is_empty() => {
                let run = self.live.remove(nth % self.live.len());
                let from = from * self.stride % run.bytes;
                let to = run.bytes.min(from + length * self.stride);
                let rest = [run.part(0, from), run.part(to, run.bytes)];
                self.live
                    .extend(rest.into_iter().filter(|part| part.bytes > 0));
                self.free(run.part(from, to), family);
            }
            Op::Resize {
                nth,
                length,
                may_move,
            } if !self.live.is_empty() => {
                let run = self.live.remove(nth % self.live.len());
                self.resize(run, length, may_move, config);
            }
            Op::FreePart { .. } | Op::Resize { .. } => {}
            Op::Reserve(chunks) => {
                let (enough, reserved) =
                    (self.free_count() >= chunks, self.pool.try_reserve(chunks));
                assert!(self.traffic(config) == Traffic::default() || !enough);
                assert_eq!(reserved.is_ok(), self.free_count() >= chunks);
            }
            Op::Release => {
                let released = self.pool.release_memory();
                assert_eq!(released, self.traffic(config).returned > 0);
                assert_eq!(self.empty_blocks().count(), 0);
            }
            Op::Trim => self.trim(config),
            Op::Purge | Op::Reset => {
                self.live.clear();
                self.blocks.values_mut().for_each(|free| free.fill(true));
                if let Op::Reset = op {
                    return self.pool.reset();
                }
                self.pool.purge_memory();
                self.traffic(config);
                assert!(self.blocks.is_empty());
            }
            Op::ChunkLimit(extra) => {
                let capacity = self.pool.stats().capacity;
                self.pool
                    .set_chunk_limit(extra.map_or(usize::MAX, |extra| capacity + extra));
            }
            Op::ByteLimit(extra) => {
                self.pool
                    .set_byte_limit(extra.map_or(usize::MAX, |extra| self.source.held() + extra));
            }
            Op::Refuse(count) => self.source.refuse_next(count),
        }
    }

    fn take(&mut self, ordered: bool, length: usize, grow: bool, config: PoolConfig) {
        let (n, next_size) = (self.elements(length), self.pool.next_size());
        let (fit, room) = (self.first_fit(length, 1), self.could_grow(length));
        let got = match (ordered, grow) {
            (true, true) => self.pool.ordered_malloc_n(n),
            (true, false) => self.pool.ordered_malloc_n_within_capacity(n),
            (false, true) => self.pool.malloc_run(n),
            (false, false) => self.pool.malloc_run_within_capacity(n),
        };
        let (address, traffic) = (got.map(|run| run.addr().get()), self.traffic(config));
        self.accept(got, length);
        if fit.is_some() || !grow || !ordered && !room {
            assert_eq!(
                (got.is_some(), &traffic),
                (fit.is_some(), &Traffic::default())
            );
            assert!(!ordered || address == fit);
        } else if !ordered {
            assert!(got.is_some() || traffic.refused > 0);
            assert_eq!(
                self.empty_blocks().count(),
                0,
                "empty blocks go back before growth"
            );
        }
        assert!(
            !ordered || traffic.returned == 0,
            "Boost's calls keep their blocks"
        );
        if traffic.granted == 0 || !ordered && length > next_size {
            assert_eq!(self.pool.next_size(), next_size);
        }
    }

    fn free(&mut self, run: Filled, family: Family) {
        run.check();
        let length = run.bytes / self.stride;
        let n = self.elements(length);
        // SAFETY: `run` is live, and has just been taken off the books.
        unsafe {
            match (family, length) {
                (Family::Plain, 1) => self.pool.free(run.start),
                (Family::Ordered, 1) => self.pool.ordered_free(run.start),
                (Family::Plain, _) => self.pool.free_n(run.start, n),
                (Family::Ordered, _) => self.pool.ordered_free_n(run.start, n),
                (Family::Runs, _) => self.pool.free_run(run.start, n),
            }
        }
        self.mark(run.address(), length, true);
    }

    fn resize(&mut self, mut run: Filled, length: usize, may_move: bool, config: PoolConfig) {
        let (old, room) = (run.bytes / self.stride, self.could_grow(length));
        self.mark(run.address(), old, true);
        let in_place = self
            .flags(run.address(), length)
            .is_some_and(|flags| !flags.contains(&false));
        let fits = self.first_fit(length, 1).is_some();
        let roomy = self.first_fit(length.max(old + old / 2), 1).is_some();
        self.mark(run.address(), old, false);
        // The pool would rather grow than slide a run down for little gain.
        let needs_no_block = in_place || roomy || self.first_fit(length, 1).is_some();

        let (n, new_n) = (self.elements(old), self.elements(length));
        // SAFETY: `run` is live.
        let got = unsafe {
            match may_move {
                true => self.pool.realloc_run(run.start, n, new_n),
                false => self
                    .pool
                    .resize_in_place(run.start, n, new_n)
                    .then_some(run.start),
            }
        };
        let traffic = self.traffic(config);
        assert_eq!(
            got == Some(run.start),
            in_place && (length > 0 || !may_move)
        );
        if may_move && (fits && needs_no_block || !room || length == 0) {
            assert_eq!((got.is_some(), traffic), (fits, Traffic::default()));
        } else if may_move {
            assert!(got.is_some() || !fits && traffic.refused > 0);
        }
        let Some(start) = got else {
            run.check();
            return self.live.push(run);
        };
        self.mark(run.address(), old, true);
        run.start = start;
        run.part(0, old.min(length) * self.stride).check();
        self.accept(got.filter(|_| length > 0), length);
    }

    /// The source spoils what it discards, which `Filled::check` or `validate` would notice.
    fn trim(&mut self, config: PoolConfig) {
        let (held, trimmed) = (self.source.held(), self.pool.trim());
        let discarded = std::mem::take(&mut self.source.books().discarded);
        self.traffic(config);
        assert_eq!(self.empty_blocks().count(), 0);
        assert_eq!(
            trimmed,
            held - self.source.held() + discarded.iter().map(|pages| pages.len()).sum::<usize>()
        );
        for pages in discarded {
            let (&start, free) = self.blocks.range(..=pages.start).next_back().unwrap();
            let chunks =
                (pages.start - start) / self.stride..(pages.end - start).div_ceil(self.stride);
            assert!(
                pages.start % 4096 == 0 && pages.end % 4096 == 0 && !free[chunks].contains(&false)
            );
        }
        assert_eq!(self.pool.trim(), 0);
    }

    /// Follows the source's books. Only empty blocks may go back, and no limit may be passed.
    fn traffic(&mut self, config: PoolConfig) -> Traffic {
        let mut traffic = Traffic::default();
        for event in self.source.take_events() {
            match event {
                Event::Granted(start, layout) => {
                    self.blocks
                        .insert(start, vec![true; config.chunks_in(layout)]);
                    assert!(
                        self.blocks.values().map(Vec::len).sum::<usize>()
                            <= self.pool.chunk_limit()
                    );
                    assert!(self.source.held() <= self.pool.byte_limit());
                    traffic.granted += 1;
                }
                Event::Refused(_) => traffic.refused += 1,
                Event::Returned(start) => {
                    assert!(!self.blocks.remove(&start).unwrap().contains(&false));
                    traffic.returned += 1;
                }
            }
        }
        traffic
    }

    fn accept(&mut self, got: Option<NonNull<u8>>, length: usize) {
        if let Some(start) = got {
            assert!(length > 0 && start.addr().get() % self.pool.align() == 0);
            self.mark(start.addr().get(), length, false);
            // SAFETY: the pool has just handed these chunks out.
            self.live
                .push(unsafe { Filled::new(start, length * self.stride) });
        }
    }

    fn compare(&mut self) {
        self.pool.validate();
        assert_eq!(self.source.take_events(), []);
        let (stats, map) = (self.pool.stats(), self.pool.occupancy());
        let in_use: usize = self.live.iter().map(|run| run.bytes).sum();
        assert_eq!(
            (stats.blocks, stats.bytes_held),
            (self.blocks.len(), self.source.held())
        );
        assert_eq!(
            (stats.bytes_in_use, stats.capacity - stats.in_use),
            (in_use, self.free_count())
        );
        let runs = self
            .blocks
            .values()
            .flat_map(|free| free.split(|&free| !free));
        let lengths = Vec::from_iter(runs.map(<[bool]>::len).filter(|&length| length > 0));
        assert_eq!(map.free_run_count(), lengths.len());
        assert_eq!(
            map.longest_free_run(),
            lengths.into_iter().max().unwrap_or(0)
        );
    }

    /// Whether the limits allow a block of `length` once the empty ones are gone.
    fn could_grow(&self, length: usize) -> bool {
        let kept = self
            .blocks
            .values()
            .filter(|free| free.contains(&false))
            .map(Vec::len);
        let bytes = |chunks| self.pool.block_layout(chunks).unwrap().size();
        length > 0
            && kept.clone().sum::<usize>() + length <= self.pool.chunk_limit()
            && kept.map(bytes).sum::<usize>() + bytes(length) <= self.pool.byte_limit()
    }

    fn empty_blocks(&self) -> impl Iterator<Item = &Vec<bool>> {
        self.blocks.values().filter(|free| !free.contains(&false))
    }

    fn free_count(&self) -> usize {
        self.blocks.values().flatten().filter(|&&free| free).count()
    }

    /// The most elements that `length` chunks hold.
    fn elements(&self, length: usize) -> usize {
        length * self.stride / self.pool.requested_size()
    }

    fn first_fit(&self, length: usize, align: usize) -> Option<usize> {
        self.blocks
            .iter()
            .filter(|_| length > 0)
            .find_map(|(start, free)| {
                let mut in_a_row = 0;
                (0..free.len()).find_map(|index| {
                    in_a_row = if free[index] { in_a_row + 1 } else { 0 };
                    let address =
                        (in_a_row >= length).then(|| start + (index + 1 - length) * self.stride);
                    address.filter(|address| address % align == 0)
                })
            })
    }

    /// The flags of `length` chunks, if they are all in one block.
    fn flags(&mut self, address: usize, length: usize) -> Option<&mut [bool]> {
        let (start, free) = self.blocks.range_mut(..=address).next_back()?;
        assert_eq!((address - start) % self.stride, 0);
        free.get_mut((address - start) / self.stride..)?
            .get_mut(..length)
    }

    fn mark(&mut self, address: usize, length: usize, free: bool) {
        let flags = self.flags(address, length).unwrap();
        assert!(!flags.contains(&free), "chunks overlap");
        flags.fill(free);
    }
}

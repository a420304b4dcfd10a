//! `Pool` against a stack of recent frees and a flag for every chunk.

use std::collections::BTreeMap;
use std::ptr::{self, NonNull};

use segpool::{Pool, PoolConfig};

use super::source::{Event, PLACEMENTS, Placement, Source};
use super::{Decode, Filled, length, pick};

#[derive(Clone, Debug)]
pub struct Setup {
    pub requested_size: usize,
    pub align: usize,
    pub next_size: usize,
    pub max_size: usize,
    pub placement: Placement,
}

impl Setup {
    pub fn config(&self) -> PoolConfig {
        PoolConfig::new(self.requested_size)
            .align(self.align)
            .next_size(self.next_size)
            .max_size(self.max_size)
    }
}

impl Decode for Setup {
    fn decode([size, next, max, other]: [u8; 4]) -> Self {
        Self {
            requested_size: pick(&[1, 3, 8, 8, 12, 16, 24, 40], size),
            align: pick(&[1, 1, 1, 16, 64], size / 8),
            next_size: pick(
                &[1, 1, 2, 5, 32, 63, 64, 65, 129, 511, 512, 513, 4097],
                next,
            ),
            max_size: pick(&[0, 0, 1, 1, 7, 64, 600], max),
            placement: pick(&PLACEMENTS, other),
        }
    }
}

/// `nth` picks a live allocation. Lengths are in chunks, except `n`, which is in elements.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Malloc {
        times: usize,
        grow: bool,
    },
    MallocRun {
        n: usize,
        grow: bool,
    },
    MallocAligned {
        n: usize,
        align: usize,
    },
    /// Frees every `step`th live allocation, up to `times` of them.
    Free {
        ordered: bool,
        nth: usize,
        times: usize,
        step: usize,
    },
    FreePart {
        ordered: bool,
        nth: usize,
        from: usize,
        length: usize,
    },
    Resize {
        nth: usize,
        length: usize,
    },
    Reserve(usize),
    Release,
    Purge,
    Reset,
    ListFree,
    SetNextSize(usize),
    SetMaxSize(usize),
    /// Allows this many bytes more than are held.
    Limit(Option<usize>),
    Refuse(usize),
}

impl Decode for Op {
    fn decode([kind, a, b, c]: [u8; 4]) -> Self {
        let (nth, ordered, grow) = (usize::from(a), kind & 0xC0 != 0, kind & 0xC0 != 0);
        match kind % 64 {
            0..=11 => Self::Malloc {
                times: length(b, c).min(140),
                grow,
            },
            12..=25 => Self::MallocRun {
                n: length(b, c),
                grow,
            },
            26..=27 => Self::MallocAligned {
                n: length(b, c),
                align: 1 << (a % 10),
            },
            28..=42 => Self::Free {
                ordered,
                nth,
                times: length(b, c).clamp(1, 140),
                step: usize::from(b / 64),
            },
            43..=50 => Self::FreePart {
                ordered,
                nth,
                from: usize::from(b) * 3,
                length: length(c, b),
            },
            51..=54 => Self::Resize {
                nth,
                length: length(b, c),
            },
            55..=57 => Self::Release,
            58 => pick(&[Self::Purge, Self::Reset, Self::ListFree], a),
            59 => Self::Reserve(length(b, c)),
            60 => Self::SetNextSize(length(b, c).max(1)),
            61 => Self::SetMaxSize(length(b, c)),
            62 => Self::Limit((a % 2 == 0).then(|| length(b, c) * 40)),
            _ => Self::Refuse(usize::from(a % 12)),
        }
    }
}

struct Model {
    pool: Pool<Source>,
    source: Source,
    config: PoolConfig,
    setup: Setup,
    stride: usize,
    start_size: usize,
    limit: usize,
    peak: usize,
    /// For each block, whether each chunk is free.
    blocks: BTreeMap<usize, Vec<bool>>,
    /// Free chunks that go out before the lowest does, the last of them first.
    recent: Vec<usize>,
    live: Vec<Filled>,
}

pub fn run(setup: Setup, ops: Vec<Op>) {
    run_on(Source::new(setup.placement), setup, ops);
}

pub fn run_on(source: Source, setup: Setup, ops: Vec<Op>) {
    let config = setup.config();
    let mut model = Model {
        pool: Pool::with_allocator(config, source.clone()),
        source: source.clone(),
        config,
        stride: setup
            .requested_size
            .next_multiple_of(setup.align.max(size_of::<usize>())),
        start_size: setup.next_size,
        setup,
        limit: usize::MAX,
        peak: 0,
        blocks: BTreeMap::new(),
        recent: Vec::new(),
        live: Vec::new(),
    };
    for op in ops {
        model.apply(op);
        model.compare();
    }
    model.live.iter().for_each(Filled::check);
    drop(model);
    assert_eq!(source.held(), 0);
}

impl Model {
    fn apply(&mut self, op: Op) {
        match op {
            Op::Malloc { times, grow } => (0..times).for_each(|_| self.malloc(grow)),
            Op::MallocRun { n, grow } => self.malloc_run(n, grow),
            Op::MallocAligned { n, align } => self.malloc_aligned(n, align),
            Op::Free {
                ordered,
                nth,
                times,
                step,
            } => {
                for turn in 0..times.min(self.live.len()) {
                    let run = self.live.remove((nth + turn * step) % self.live.len());
                    self.free(run, ordered);
                }
            }
            Op::FreePart {
                ordered,
                nth,
                from,
                length,
            } => {
                let Some(run) = self.take_live(nth) else {
                    return;
                };
                let from = from * self.stride % run.bytes;
                let to = run.bytes.min(from + length * self.stride);
                self.live.extend(
                    [run.part(0, from), run.part(to, run.bytes)]
                        .into_iter()
                        .filter(|part| part.bytes > 0),
                );
                self.free(run.part(from, to), ordered);
            }
            Op::Resize { nth, length } => self.resize(nth, length),
            Op::Reserve(chunks) => {
                let missing = chunks.saturating_sub(self.free_chunks().count());
                let reserved = self.pool.try_reserve(chunks).is_ok();
                assert_eq!(
                    reserved,
                    missing == 0 || self.expect_growth(missing, 1).is_some()
                );
            }
            Op::Release => {
                let before = self.blocks.len();
                self.blocks.retain(|_, free| free.contains(&false));
                assert_eq!(self.pool.release_memory(), self.blocks.len() < before);
                self.recent.clear();
                self.setup.next_size = self.start_size;
            }
            Op::Purge => {
                assert_eq!(self.pool.purge_memory(), !self.blocks.is_empty());
                if !std::mem::take(&mut self.blocks).is_empty() {
                    self.setup.next_size = self.start_size;
                }
                self.recent.clear();
                self.live.clear();
            }
            Op::Reset => {
                self.pool.reset();
                self.blocks.values_mut().for_each(|free| free.fill(true));
                self.recent.clear();
                self.live.clear();
            }
            Op::ListFree => {
                let expected: Vec<usize> = self.free_chunks().collect();
                assert!(
                    self.pool
                        .free_chunks()
                        .map(|chunk| chunk.addr().get())
                        .eq(expected)
                );
                self.recent.clear();
            }
            Op::SetNextSize(chunks) => {
                self.pool.set_next_size(chunks);
                (self.setup.next_size, self.start_size) = (chunks, chunks);
            }
            Op::SetMaxSize(elements) => {
                self.pool.set_max_size(elements);
                self.setup.max_size = elements;
            }
            Op::Limit(extra) => {
                self.limit = extra.map_or(usize::MAX, |extra| self.source.held() + extra);
                self.pool.set_byte_limit(self.limit);
            }
            Op::Refuse(count) => self.source.refuse_next(count),
        }
    }

    fn malloc(&mut self, grow: bool) {
        let got = if grow {
            self.pool.malloc()
        } else {
            self.pool.malloc_within_capacity()
        };
        let free = self.recent.pop().or_else(|| self.first_fit(1));
        let expected = free.or_else(|| grow.then(|| self.expect_growth(1, 1)).flatten());
        self.accept(got, expected, 1);
    }

    fn malloc_run(&mut self, n: usize, grow: bool) {
        let got = if grow {
            self.pool.ordered_malloc_n(n)
        } else {
            self.pool.ordered_malloc_n_within_capacity(n)
        };
        let chunks = self.sort_for(n);
        let expected = self
            .first_fit(chunks)
            .or_else(|| grow.then(|| self.expect_growth(chunks, 1)).flatten());
        self.accept(got, expected, chunks);
    }

    fn malloc_aligned(&mut self, n: usize, align: usize) {
        let got = self.pool.ordered_malloc_n_aligned(n, align);
        let chunks = self.sort_for(n);
        let address = got.map(|run| run.addr().get());
        assert_eq!(address.unwrap_or(0) % align, 0);
        let period = (align >> self.stride.trailing_zeros()).max(1);
        let aligned = |start: usize| {
            (0..period)
                .map(|skip| start + skip * self.stride)
                .any(|address| address % align == 0)
        };
        let roomy_was_free = chunks > 0 && self.first_fit(chunks + period - 1).is_some_and(aligned);
        let reused = address.filter(|&address| self.flags(address, chunks).is_some());
        let asked = !self.source.books().events.is_empty();
        assert!(!roomy_was_free || reused.is_some() && !asked);

        let mut expected = reused;
        if chunks > 0 && (asked || reused.is_none()) {
            expected = self.expect_growth(chunks + period - 1, align).or(reused);
        }
        if chunks > 0 && expected.is_none() {
            let starts: Vec<usize> = self
                .free_chunks()
                .filter(|address| address % align == 0)
                .collect();
            let mut has_room = |start| {
                self.flags(start, chunks)
                    .is_some_and(|flags| !flags.contains(&false))
            };
            assert!(
                !starts.into_iter().any(&mut has_room),
                "a free run was overlooked"
            );
            expected = (period > 1)
                .then(|| self.expect_growth(chunks, align))
                .flatten();
        }
        self.accept(got, expected, chunks);
    }

    fn free(&mut self, run: Filled, ordered: bool) {
        run.check();
        let (chunks, n) = (run.bytes / self.stride, self.elements(run.bytes));
        // SAFETY: `run` is live, and has just been taken off the books.
        unsafe {
            match (ordered, chunks) {
                (false, 1) => self.pool.free(run.start),
                (true, 1) => self.pool.ordered_free(run.start),
                (false, _) => self.pool.free_n(run.start, n),
                (true, _) => self.pool.ordered_free_n(run.start, n),
            }
        }
        self.mark(run.address(), chunks, true);
        let in_front = chunks == 1
            && self
                .recent
                .last()
                .is_some_and(|&first| run.address() < first);
        if !ordered || in_front {
            self.recent.extend(
                (0..chunks)
                    .rev()
                    .map(|index| run.address() + index * self.stride),
            );
        } else if chunks > 0 {
            self.recent.clear();
        }
    }

    fn resize(&mut self, nth: usize, length: usize) {
        let Some(run) = self.take_live(nth) else {
            return;
        };
        let (old, bytes) = (run.bytes / self.stride, length * self.stride);
        run.check();
        // SAFETY: `run` is live.
        let resized = unsafe {
            self.pool
                .resize_in_place(run.start, self.elements(run.bytes), self.elements(bytes))
        };
        if length != old {
            self.recent.clear();
        }
        let free = |flags: &mut [bool]| !flags[old..].contains(&false);
        assert_eq!(
            resized,
            length <= old || self.flags(run.address(), length).is_some_and(free)
        );
        if !resized {
            return self.live.push(run);
        }
        run.part(0, run.bytes.min(bytes)).check();
        self.mark(run.address(), old, true);
        if length > 0 {
            self.accept(Some(run.start), Some(run.address()), length);
        }
    }

    /// Checks the requests that the source saw, and returns the block it granted.
    fn expect_growth(&mut self, least: usize, align: usize) -> Option<usize> {
        let size = |chunks: usize| self.config.block_layout(chunks).unwrap().size();
        let held: usize = self.blocks.values().map(|free| size(free.len())).sum();
        let fits = |&chunks: &usize| held + size(chunks) <= self.limit;
        let mut next = (least.max(1)..=self.setup.next_size.max(least))
            .rev()
            .find(fits)
            .filter(|_| least > 0);
        while let Some(chunks) = next {
            let event = self.source.books().events.remove(0);
            let layout = self
                .config
                .block_layout(chunks)
                .unwrap()
                .align_to(align)
                .unwrap();
            if let Event::Granted(start, granted) = event {
                assert_eq!(granted, layout);
                self.blocks.insert(start, vec![true; chunks]);
                self.recent.clear();
                let cap = self.setup.max_size * self.setup.requested_size;
                self.setup.next_size = match cap {
                    0 => 2 * chunks,
                    _ if chunks * self.stride < cap => (2 * chunks).min(cap / self.stride),
                    _ => chunks,
                };
                return Some(start);
            }
            assert_eq!(event, Event::Refused(layout));
            next = (chunks > least).then(|| (chunks / 2).max(least));
        }
        None
    }

    fn accept(&mut self, got: Option<NonNull<u8>>, expected: Option<usize>, chunks: usize) {
        assert_eq!(got.map(|start| start.addr().get()), expected);
        assert_eq!(self.source.take_events(), []);
        if let Some(start) = got {
            assert_eq!(
                start.addr().get() % self.setup.align.max(align_of::<usize>()),
                0
            );
            self.mark(start.addr().get(), chunks, false);
            // SAFETY: the pool has just handed these chunks out.
            self.live
                .push(unsafe { Filled::new(start, chunks * self.stride) });
        }
    }

    fn compare(&mut self) {
        self.pool.validate();
        let returned_only = self
            .source
            .take_events()
            .iter()
            .all(|event| matches!(event, Event::Returned(_)));
        assert!(returned_only && self.source.books().live.keys().eq(self.blocks.keys()));
        assert_eq!(
            (self.pool.next_size(), self.pool.max_size()),
            (self.setup.next_size, self.setup.max_size)
        );

        self.peak = self.peak.max(self.source.held());
        let stats = self.pool.stats();
        let in_use: usize = self.live.iter().map(|run| run.bytes).sum();
        assert_eq!(
            (stats.blocks, stats.bytes_held, stats.peak_bytes_held),
            (self.blocks.len(), self.source.held(), self.peak)
        );
        assert_eq!(
            (stats.in_use, stats.bytes_in_use),
            (in_use / self.stride, in_use)
        );
        assert_eq!(stats.capacity, self.blocks.values().map(Vec::len).sum());

        let (map, free) = (self.pool.occupancy(), self.blocks.values());
        let runs = Vec::from_iter(
            free.flat_map(|free| free.split(|&free| !free))
                .map(<[bool]>::len)
                .filter(|&length| length > 0),
        );
        assert_eq!(
            (map.free_run_count(), map.longest_free_run()),
            (runs.len(), runs.into_iter().max().unwrap_or(0))
        );

        assert_eq!(self.pool.blocks().count(), self.blocks.len());
        for (block, (&start, free)) in self.pool.blocks().zip(&self.blocks) {
            let end = start + free.len() * self.stride;
            assert_eq!(
                (block.begin().addr().get(), block.end().addr().get()),
                (start, end)
            );
            assert_eq!(
                (block.chunk_count(), block.element_size()),
                (free.len(), end - start)
            );
            let is_from = [start - 1, start, end - 1, end]
                .map(|address| self.pool.is_from(ptr::without_provenance(address)));
            assert_eq!(is_from, [false, true, true, false]);
        }
    }

    /// The chunks that `n` elements need. A request that could be met sorts the free list.
    fn sort_for(&mut self, n: usize) -> usize {
        let chunks = (n * self.setup.requested_size).div_ceil(self.stride);
        if (1..=self.blocks.values().map(Vec::len).sum()).contains(&chunks) {
            self.recent.clear();
        }
        chunks
    }

    fn elements(&self, bytes: usize) -> usize {
        bytes / self.setup.requested_size
    }

    fn take_live(&mut self, nth: usize) -> Option<Filled> {
        let index = nth.checked_rem(self.live.len())?;
        Some(self.live.remove(index))
    }

    fn free_chunks(&self) -> impl Iterator<Item = usize> {
        self.blocks.iter().flat_map(move |(start, free)| {
            (0..free.len())
                .filter(|&index| free[index])
                .map(move |index| start + index * self.stride)
        })
    }

    fn first_fit(&self, chunks: usize) -> Option<usize> {
        let (mut start, mut length) = (0, 0);
        self.free_chunks().find_map(|address| {
            if address != start + length * self.stride {
                (start, length) = (address, 0);
            }
            length += 1;
            (length == chunks).then_some(start)
        })
    }

    /// The flags of `chunks` chunks, if they are all in one known block.
    fn flags(&mut self, address: usize, chunks: usize) -> Option<&mut [bool]> {
        let (start, free) = self.blocks.range_mut(..=address).next_back()?;
        let index = (address - start) / self.stride;
        free.get_mut(index..index + chunks)
    }

    fn mark(&mut self, address: usize, chunks: usize, free: bool) {
        let flags = self.flags(address, chunks).unwrap();
        assert!(!flags.contains(&free), "chunks overlap");
        flags.fill(free);
    }
}

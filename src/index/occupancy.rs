//! A picture of which chunks are in use.

use core::fmt;
use core::ops::Range;

use super::Index;

const ROWS: usize = 20;
const COLUMNS: usize = 40;

/// A snapshot of a pool's used and free stretches, which prints as a map.
///
/// The map fits a terminal of 80 by 24 whatever the pool's size: it has a row for each block, or
/// for each group of neighbouring blocks if there are over 20. The snapshot needs no heap.
///
/// ```
/// let mut pool = segpool::Pool::with_sizes(64, 20, 0);
/// let first = pool.ordered_malloc_n(5).unwrap();
/// pool.ordered_malloc_n(3).unwrap();
/// // SAFETY: it is a run of 5.
/// unsafe { pool.ordered_free_n(first, 5) };
///
/// let map = pool.occupancy();
/// assert_eq!(map.longest_free_run(), 12);
/// assert!(map.to_string().contains(".....###............"));
/// ```
#[derive(Clone)]
pub struct Occupancy {
    rows: [Row; ROWS],
    total: Tally,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    blocks: usize,
    chunks: usize,
    free: usize,
    free_runs: usize,
    longest_free_run: usize,
}

impl Tally {
    fn add_free_run(&mut self, length: usize) {
        self.free += length;
        self.free_runs += 1;
        self.longest_free_run = self.longest_free_run.max(length);
    }

    fn in_use(&self) -> usize {
        self.chunks - self.free
    }
}

#[derive(Clone, Copy)]
struct Row {
    tally: Tally,
    /// Spaces after the last cell.
    cells: [u8; COLUMNS],
}

impl Row {
    const EMPTY: Self = Self {
        tally: Tally {
            blocks: 0,
            chunks: 0,
            free: 0,
            free_runs: 0,
            longest_free_run: 0,
        },
        cells: [b' '; COLUMNS],
    };

    /// Draws `blocks` as if their chunks were in one line, and adds them to `total`.
    fn new(blocks: impl Iterator<Item = impl Index> + Clone, total: &mut Tally) -> Self {
        let mut row: Self = Self::EMPTY;
        let chunks: usize = blocks.clone().map(Index::units).sum();
        let width: usize = chunks.min(COLUMNS);
        let edge = |cell: usize| (cell as u128 * chunks as u128 / width as u128) as usize;
        let (mut free, mut cell): ([usize; COLUMNS], usize) = ([0; COLUMNS], 0);
        for block in blocks {
            for run in block.free_runs() {
                [&mut row.tally, &mut *total]
                    .into_iter()
                    .for_each(|tally| tally.add_free_run(run.len()));
                let mut rest: Range<usize> =
                    row.tally.chunks + run.start..row.tally.chunks + run.end;
                while !rest.is_empty() {
                    let end: usize = edge(cell + 1).clamp(rest.start, rest.end);
                    free[cell] += end - rest.start;
                    cell += usize::from(end < rest.end);
                    rest.start = end;
                }
            }
            for tally in [&mut row.tally, &mut *total] {
                tally.blocks += 1;
                tally.chunks += block.units();
            }
        }
        for (cell, &free) in free[..width].iter().enumerate() {
            let used: usize = edge(cell + 1) - edge(cell) - free;
            row.cells[cell] = match (used, free) {
                (_, 0) => b'#',
                (0, _) => b'.',
                _ if used >= free => b'+',
                _ => b'-',
            };
        }
        row
    }
}

impl Occupancy {
    /// Pictures the index of each block.
    pub(crate) fn new(blocks: impl Iterator<Item = impl Index> + Clone) -> Self {
        let mut map: Self = Self {
            rows: [Row::EMPTY; ROWS],
            total: Tally::default(),
        };
        let blocks_a_row: usize = blocks.clone().count().div_ceil(ROWS);
        for (index, row) in map.rows.iter_mut().enumerate() {
            *row = Row::new(
                blocks.clone().skip(index * blocks_a_row).take(blocks_a_row),
                &mut map.total,
            );
        }
        map
    }

    /// The most chunks that a run could have without a new block. O(1).
    pub fn longest_free_run(&self) -> usize {
        self.total.longest_free_run
    }

    /// The number of separate free stretches. O(1).
    pub fn free_run_count(&self) -> usize {
        self.total.free_runs
    }

    /// The share of the free chunks that lie outside the longest free run, from 0 to 1. Runs never
    /// span blocks, so an empty pool of several blocks is not at 0. O(1).
    pub fn fragmentation(&self) -> f64 {
        (self.total.free - self.total.longest_free_run) as f64 / self.total.free.max(1) as f64
    }
}

impl fmt::Display for Occupancy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            " blocks    chunks    in use   longest  # used  + mostly  - partly  . free"
        )?;
        for Row { tally, cells } in self.rows.iter().filter(|row| row.tally.blocks > 0) {
            let cells: &str =
                core::str::from_utf8(cells.trim_ascii_end()).map_err(|_| fmt::Error)?;
            writeln!(
                f,
                "{:>7} {:>9} {:>9} {:>9}  {cells}",
                tally.blocks,
                tally.chunks,
                tally.in_use(),
                tally.longest_free_run
            )?;
        }
        let total: &Tally = &self.total;
        writeln!(
            f,
            "{} of {} chunks in use; free runs: {}",
            total.in_use(),
            total.chunks,
            total.free_runs
        )?;
        write!(
            f,
            "longest free run: {}; fragmentation: {:.1}%",
            total.longest_free_run,
            100.0 * self.fragmentation()
        )
    }
}

impl fmt::Debug for Occupancy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

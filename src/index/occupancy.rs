//! A picture of which units are in use.

use core::fmt;
use core::ops::Range;

use super::Index;

const ROWS: usize = 20;
const COLUMNS: usize = 40;

/// A snapshot of a pool's used and free stretches, which prints as a map.
///
/// The map fits a terminal of 80 by 24 whatever the pool's size: it has a row for each block, or
/// for each group of neighbouring blocks if there are over 20. A `RangePool` counts offsets for chunks
/// and has no blocks, and its rows are equal parts of its capacity. The snapshot needs no heap.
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
    legend: &'static Legend,
}

/// The words for what is pictured.
struct Legend {
    label: &'static str,
    units: &'static str,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    units: usize,
    free: usize,
    free_runs: usize,
    longest_free_run: usize,
}

impl Tally {
    fn new(units: usize) -> Self {
        Self {
            units,
            ..Self::default()
        }
    }

    fn add_free_run(&mut self, length: usize) {
        self.free += length;
        self.free_runs += 1;
        self.longest_free_run = self.longest_free_run.max(length);
    }

    fn in_use(&self) -> usize {
        self.units - self.free
    }
}

#[derive(Clone, Copy)]
struct Row {
    /// Its number of blocks, or its first offset.
    label: usize,
    tally: Tally,
    /// Spaces after the last cell.
    cells: [u8; COLUMNS],
}

impl Row {
    /// Draws `0..units`, of which the ascending `runs` are free.
    fn new(label: usize, units: usize, runs: impl Iterator<Item = Range<usize>>) -> Self {
        let (mut tally, mut cells) = (Tally::new(units), [b' '; COLUMNS]);
        let width = units.min(COLUMNS);
        let edge = |cell: usize| (cell as u128 * units as u128 / width as u128) as usize;
        let (mut free, mut cell) = ([0; COLUMNS], 0);
        for mut rest in runs {
            tally.add_free_run(rest.len());
            while !rest.is_empty() {
                let end = edge(cell + 1).clamp(rest.start, rest.end);
                free[cell] += end - rest.start;
                cell += usize::from(end < rest.end);
                rest.start = end;
            }
        }
        for (cell, &free) in free[..width].iter().enumerate() {
            let used = edge(cell + 1) - edge(cell) - free;
            cells[cell] = match (used, free) {
                (_, 0) => b'#',
                (0, _) => b'.',
                _ if used >= free => b'+',
                _ => b'-',
            };
        }
        Self {
            label,
            tally,
            cells,
        }
    }

    /// Draws `blocks` as if their units were in one line, and adds them to `total`.
    fn of_blocks(blocks: impl Iterator<Item = impl Index> + Clone, total: &mut Tally) -> Self {
        let (count, units) = (
            blocks.clone().count(),
            blocks.clone().map(Index::units).sum(),
        );
        let mut next = 0;
        let runs = blocks.flat_map(|block| {
            let first = next;
            next += block.units();
            block
                .free_runs()
                .map(move |run| first + run.start..first + run.end)
        });
        total.units += units;
        Self::new(
            count,
            units,
            runs.inspect(|run| total.add_free_run(run.len())),
        )
    }
}

impl Occupancy {
    /// Pictures the index of each block.
    pub(crate) fn new(blocks: impl Iterator<Item = impl Index> + Clone) -> Self {
        let mut total = Tally::default();
        let each = blocks.clone().count().div_ceil(ROWS);
        let rows = core::array::from_fn(|row| {
            Row::of_blocks(blocks.clone().skip(row * each).take(each), &mut total)
        });
        let legend = &Legend {
            label: "blocks",
            units: "chunks",
        };
        Self {
            rows,
            total,
            legend,
        }
    }

    /// Pictures `units` of `unit` offsets each from `base`, cut into rows. `runs_from` gives the free
    /// units from any one upwards.
    #[cfg(feature = "alloc")]
    pub(crate) fn of_units<Runs: Iterator<Item = Range<usize>>>(
        (base, unit): (usize, usize),
        units: usize,
        runs_from: impl Fn(usize) -> Runs,
    ) -> Self {
        let mut total = Tally::new(units * unit);
        runs_from(0).for_each(|run| total.add_free_run(run.len() * unit));
        let each = units.div_ceil(ROWS).max(COLUMNS);
        let rows = core::array::from_fn(|row| {
            let [start, end] = [row, row + 1].map(|row| units.min(row * each));
            let clip = |run: Range<usize>| run.start - start..run.end.min(end) - start;
            let runs = runs_from(start).take_while(|run| run.start < end);
            let mut row = Row::new(base + start * unit, end - start, runs.map(clip));
            row.tally.units *= unit;
            row.tally.free *= unit;
            row.tally.longest_free_run *= unit;
            row
        });
        let legend = match unit {
            1 => &Legend {
                label: "from",
                units: "units",
            },
            _ => &Legend {
                label: "from",
                units: "offsets",
            },
        };
        Self {
            rows,
            total,
            legend,
        }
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
        let Legend { label, units } = self.legend;
        let rows = self.rows.iter().filter(|row| row.tally.units > 0);
        let digits = |row: &Row| row.label.checked_ilog10().map_or(1, |log| log as usize + 1);
        let width = rows.clone().map(digits).fold(7, usize::max);
        writeln!(
            f,
            "{label:>width$} {units:>9}    in use   longest  # used  + mostly  - partly  . free"
        )?;
        for row in rows {
            let cells = core::str::from_utf8(row.cells.trim_ascii_end()).map_err(|_| fmt::Error)?;
            writeln!(
                f,
                "{:>width$} {:>9} {:>9} {:>9}  {cells}",
                row.label,
                row.tally.units,
                row.tally.in_use(),
                row.tally.longest_free_run
            )?;
        }
        let total = &self.total;
        writeln!(
            f,
            "{} of {} {units} in use; free runs: {}",
            total.in_use(),
            total.units,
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

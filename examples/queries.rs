//! Queries in children of one `Budget`. Each sorts rows into partitions, as the first step of a join does.
//! The rows are in plain vectors, for which the operator holds a `Reservation`. When that cannot grow, or when
//! another query waits for the process's memory, it spills its largest partition to a file and goes on.
#![forbid(unsafe_code)]

#[path = "support/random.rs"]
mod random;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{array, env, process, thread};

use random::Random;
use segpool::{Budget, Reservation};

const MIB: usize = 1 << 20;
const PROCESS_LIMIT: usize = 8 * MIB;
const PARTITIONS: usize = 8;

/// Its first byte is the key.
type Row = [u8; 128];

/// Memory is taken and counted by the page.
const PAGE: usize = 16 << 10;

fn table(bytes: usize) -> impl Iterator<Item = Row> {
    let mut random = Random::new();
    (0..bytes / size_of::<Row>()).map(move |number| {
        let mut row = [random.below(256) as u8; size_of::<Row>()];
        row[1..5].copy_from_slice(&(number as u32).to_le_bytes());
        row
    })
}

fn partition_of(row: &Row) -> usize {
    usize::from(row[0]) % PARTITIONS
}

/// Its earlier rows are in the file, and the later ones in memory.
struct Partition {
    path: PathBuf,
    file: Option<File>,
    pages: Vec<Vec<u8>>,
}

impl Partition {
    /// Moves its rows to the file, and says how much memory that has freed.
    fn spill(&mut self) -> io::Result<usize> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::create_new(&self.path)?),
        };
        self.pages
            .iter()
            .try_for_each(|page| file.write_all(page))?;
        Ok(self.pages.drain(..).count() * PAGE)
    }

    /// Checks that it has exactly these rows, in order.
    fn check(&self, rows: impl Iterator<Item = Row>) -> io::Result<()> {
        let mut spilled: Box<dyn Read> = match self.file {
            Some(_) => Box::new(io::BufReader::new(File::open(&self.path)?)),
            None => Box::new(io::empty()),
        };
        let mut kept = self
            .pages
            .iter()
            .flat_map(|page| page.chunks(size_of::<Row>()));
        for row in rows {
            let mut found: Row = [0; size_of::<Row>()];
            match spilled.read_exact(&mut found) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    assert_eq!(kept.next(), Some(&row[..]))
                }
                read => assert_eq!(read.map(|()| found)?, row),
            }
        }
        assert!(
            spilled.read(&mut [0])? == 0 && kept.next().is_none(),
            "a row too many"
        );
        Ok(())
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        if self.file.take().is_some() {
            _ = fs::remove_file(&self.path);
        }
    }
}

struct Partitioner {
    process: Budget,
    /// For the partitions' pages, in the query's own budget.
    memory: Reservation,
    partitions: [Partition; PARTITIONS],
    table_bytes: usize,
    spilled_bytes: usize,
}

impl Partitioner {
    /// Partitions a table of `bytes` in `budget`, which is under that of the `process`.
    fn run(name: &str, bytes: usize, budget: Budget, process: &Budget) -> io::Result<Self> {
        let mut operator: Self = Self {
            process: process.clone(),
            memory: budget.named(name).reserve(0)?,
            partitions: array::from_fn(|number| Partition {
                path: env::temp_dir().join(format!("segpool-{}-{name}-{number}", process::id())),
                file: None,
                pages: Vec::new(),
            }),
            table_bytes: bytes,
            spilled_bytes: 0,
        };
        table(bytes).try_for_each(|row| operator.insert(&row))?;
        Ok(operator)
    }

    fn insert(&mut self, row: &Row) -> io::Result<()> {
        let home: usize = partition_of(row);
        match self.partitions[home].pages.last_mut() {
            Some(page) if page.len() < PAGE => page.extend(row),
            _ => {
                self.pay_for_page()?;
                let mut page: Vec<u8> = Vec::with_capacity(PAGE);
                page.extend(row);
                self.partitions[home].pages.push(page);
            }
        }
        Ok(())
    }

    /// While another query waits this is refused too, so a running operator need not watch for pressure.
    fn pay_for_page(&mut self) -> io::Result<()> {
        while self.memory.try_grow(PAGE).is_err() {
            if !self.spill_largest()? {
                // It holds nothing now, so its waiting cannot be part of a deadlock.
                self.memory
                    .merge(self.memory.budget().reserve_blocking(PAGE)?);
                break;
            }
        }
        Ok(())
    }

    /// Says whether there was anything to spill.
    fn spill_largest(&mut self) -> io::Result<bool> {
        let holders = self.partitions.iter_mut().filter(|p| !p.pages.is_empty());
        let Some(largest) = holders.max_by_key(|partition| partition.pages.len()) else {
            return Ok(false);
        };
        let freed: usize = largest.spill()?;
        self.memory.shrink(freed);
        self.spilled_bytes += freed;
        Ok(true)
    }

    /// What an idle operator does: waits for pressure, and spills as much as that asks for.
    fn make_way(&mut self, patience: Duration) -> io::Result<()> {
        self.process.pressure_blocking(patience);
        while self.process.shortfall() > 0 && self.spill_largest()? {}
        Ok(())
    }

    /// Checks the result, and returns how much was spilled.
    fn finish(self) -> io::Result<usize> {
        for (number, partition) in self.partitions.iter().enumerate() {
            partition.check(table(self.table_bytes).filter(|row| partition_of(row) == number))?;
        }
        println!(
            "{}; spilled {} KiB",
            self.memory.budget().report(),
            self.spilled_bytes >> 10
        );
        Ok(self.spilled_bytes)
    }
}

fn main() -> io::Result<()> {
    let process: Budget = Budget::new(PROCESS_LIMIT).named("process");
    let query = |name: &str, bytes: usize, limit: usize| {
        Partitioner::run(name, bytes, process.child(limit), &process)
    };

    // A query that fits stays in memory. One that does not is stopped by its own limit.
    assert_eq!(query("small", MIB, 2 * MIB)?.finish()?, 0);
    assert!(query("large", 6 * MIB, 2 * MIB)?.finish()? >= 4 * MIB);
    assert!(process.peak() <= 2 * MIB);

    // An urgent query waits for its memory in advance, and then spills nothing. An idle one makes just that much room.
    let mut idle: Partitioner = query("idle", 6 * MIB, PROCESS_LIMIT)?;
    thread::scope(|scope| -> io::Result<()> {
        let urgent = scope.spawn(|| {
            let paid: Budget = process.prepay_blocking(4 * MIB)?;
            Partitioner::run("urgent", 3 * MIB, paid, &process)?.finish()
        });
        idle.make_way(Duration::MAX)?;
        assert_eq!(urgent.join().unwrap()?, 0);
        Ok(())
    })?;
    assert!((2 * MIB..3 * MIB).contains(&idle.finish()?));

    // Each of these is as large as the process, so they refuse and wait for each other.
    thread::scope(|scope| {
        let rivals = ["first", "second", "third"]
            .map(|name| scope.spawn(move || query(name, PROCESS_LIMIT, PROCESS_LIMIT)?.finish()));
        (rivals.into_iter()).try_for_each(|rival| rival.join().unwrap().map(drop))
    })?;
    println!("{}", process.report());
    assert_eq!((process.peak(), process.used()), (PROCESS_LIMIT, 0));
    Ok(())
}

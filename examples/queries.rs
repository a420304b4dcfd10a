//! Queries in children of one `Budget`. Each sorts rows into partitions, as the first step of a join does.
//! When it is refused memory, it spills its largest partition to a file and goes on.
#![forbid(unsafe_code)]

#[path = "support/random.rs"]
mod random;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::{array, env, process, thread};

use random::Random;
use segpool::{Budget, RunBuf};

const MIB: usize = 1 << 20;
const PROCESS_LIMIT: usize = 8 * MIB;
const PARTITIONS: usize = 8;

/// Its first byte is the key.
type Row = [u8; 128];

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
    rows: RunBuf<Budget>,
}

impl Partition {
    /// Moves its rows to the file, followed by `more`, and gives their memory back.
    fn spill(&mut self, more: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::create_new(&self.path)?),
        };
        file.write_all(&self.rows)?;
        file.write_all(more)?;
        self.rows.clear();
        self.rows.shrink_to_fit();
        Ok(())
    }

    fn reader(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self.file {
            Some(_) => Box::new(io::BufReader::new(File::open(&self.path)?).chain(&self.rows[..])),
            None => Box::new(&self.rows[..]),
        })
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        if self.file.take().is_some() {
            _ = fs::remove_file(&self.path);
        }
    }
}

struct Query {
    name: &'static str,
    bytes: usize,
    budget: Budget,
    partitions: [Partition; PARTITIONS],
    /// The limits that have refused it.
    refused_by: BTreeSet<usize>,
}

impl Query {
    /// Partitions a table of `bytes`.
    fn run(name: &'static str, bytes: usize, budget: Budget) -> io::Result<Self> {
        let partitions = array::from_fn(|number| Partition {
            path: env::temp_dir().join(format!("segpool-{}-{name}-{number}", process::id())),
            file: None,
            rows: RunBuf::new_in(budget.clone()),
        });
        let mut query = Self {
            name,
            bytes,
            budget,
            partitions,
            refused_by: BTreeSet::new(),
        };
        table(bytes).try_for_each(|row| query.insert(&row))?;
        Ok(query)
    }

    fn insert(&mut self, row: &Row) -> io::Result<()> {
        let home = partition_of(row);
        while let Err(refusal) = self.partitions[home].rows.try_extend_from_slice(row) {
            self.refused_by.extend(refusal.limit());
            let holders = self.partitions.iter_mut().filter(|p| !p.rows.is_empty());
            match holders.max_by_key(|partition| partition.rows.len()) {
                Some(largest) => largest.spill(&[])?,
                // Other queries hold everything.
                None => return self.partitions[home].spill(row),
            }
        }
        Ok(())
    }

    /// Checks that each partition has exactly its rows, in order, and returns the limits that refused.
    fn finish(self) -> io::Result<Vec<usize>> {
        let readers = self.partitions.iter().map(Partition::reader);
        let mut readers = readers.collect::<io::Result<Vec<_>>>()?;
        let mut found = [0; size_of::<Row>()];
        for row in table(self.bytes) {
            readers[partition_of(&row)].read_exact(&mut found)?;
            assert_eq!(found, row);
        }
        for mut reader in readers {
            assert_eq!(reader.read(&mut found)?, 0, "a row too many");
        }

        let kept: usize = self.partitions.iter().map(|p| p.rows.len()).sum();
        let [kept, spilled, peak] = [kept, self.bytes - kept, self.budget.peak()].map(|n| n >> 10);
        let name = self.name;
        println!("{name:>8}: kept {kept:4} KiB, spilled {spilled:4} KiB, peak {peak:4} KiB");
        Ok(Vec::from_iter(self.refused_by.iter().copied()))
    }
}

fn main() -> io::Result<()> {
    let process = Budget::new(PROCESS_LIMIT);

    // A query that fits stays in memory. One that does not is stopped by its own limit.
    let small = Query::run("small", MIB, process.child(2 * MIB))?;
    assert_eq!(small.finish()?, []);
    let large = Query::run("large", 6 * MIB, process.child(2 * MIB))?;
    assert_eq!(large.finish()?, [2 * MIB]);
    assert!(process.peak() <= 2 * MIB);

    // Each of these would fit alone, but together they meet the limit of the process.
    let reserved = process.prepay(2 * MIB)?;
    let rivals = thread::scope(|scope| {
        let threads = ["first", "second", "third"].map(|name| {
            let budget = process.child(7 * MIB);
            scope.spawn(move || Query::run(name, 3 * MIB, budget))
        });
        threads.map(|thread| thread.join().unwrap())
    });

    // With nothing left, a newcomer spills every row. A query that has prepaid spills none.
    let the_rest = process.prepay(process.available())?;
    let late = Query::run("late", MIB / 16, process.child(2 * MIB))?;
    assert_eq!(late.budget.used(), 0);
    assert_eq!(late.finish()?, [PROCESS_LIMIT]);
    assert_eq!(Query::run("prepaid", MIB, reserved)?.finish()?, []);
    drop(the_rest);

    let mut refused_by = BTreeSet::new();
    for rival in rivals {
        refused_by.extend(rival?.finish()?);
    }
    assert_eq!(refused_by, BTreeSet::from([PROCESS_LIMIT]));
    assert_eq!((process.peak(), process.used()), (PROCESS_LIMIT, 0));
    Ok(())
}

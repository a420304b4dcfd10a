//! The timed rows of safe handles. The peers are `Vec`, `Box` and `BytesMut` on a global allocator.

use crate::rows::{Row, Section};
use crate::work::Work;

const LIVE: u32 = 1000;
const STEPS: u32 = 20_000;
/// A limit that no work comes near.
const ROOMY: u32 = 1 << 31;
const PEERS: [&str; 3] = ["mimalloc3/global", "mimalloc/global", "glibc/global"];

#[derive(Clone, Copy)]
struct Kind {
    chunk: u32,
    /// The most bytes in a buffer, or 0 for boxes.
    longest: u32,
}

const BUFFERS: Kind = Kind {
    chunk: 1024,
    longest: 64 << 10,
};
const PACKETS: Kind = Kind {
    chunk: 64,
    longest: 1500,
};
const BOXES: Kind = Kind {
    chunk: 48,
    longest: 0,
};

impl Kind {
    /// The time is each thread's.
    fn work(self, shape: &'static str, threads: u32, limit: u32) -> Work {
        // With more threads than cores, a round must be long enough for them to be preempted.
        let steps: u32 = if threads > 2 { 5 * STEPS } else { STEPS };
        Work {
            shape,
            numbers: vec![threads, LIVE, steps, self.longest, self.chunk, limit],
            operations: steps as usize,
        }
    }

    fn replaced(self, threads: u32, limit: u32) -> impl Fn() -> Work {
        move || self.work("handles replaced", threads, limit)
    }

    /// The limit of which the chunks of `threads` threads take `share`, on average.
    fn limit_for(self, share: f64, threads: u32) -> u32 {
        let sizes = 1..=self.longest.max(1);
        let chunks: u32 = sizes.map(|bytes| bytes.div_ceil(self.chunk)).sum();
        let mean: f64 = f64::from(chunks) / f64::from(self.longest.max(1));
        (mean * f64::from(self.chunk * LIVE * threads) / share) as u32
    }

    fn rows(self, ours: &'static str) -> Vec<Row> {
        let all: Vec<&str> = [&[ours], &PEERS[..]].concat();
        let handed_over = move || self.work("handles handed over", 2, ROOMY);
        let tight = |title: &str, threads: u32| {
            let work = self.replaced(threads, self.limit_for(0.9, threads));
            Row::new(format!("nine tenths full, {title}"), work, &[ours])
        };
        vec![
            Row::new("1 thread", self.replaced(1, ROOMY), &all),
            Row::new("2 threads", self.replaced(2, ROOMY), &all),
            Row::new("made on one thread, dropped on another", handed_over, &all),
            Row::new("16 threads", self.replaced(16, ROOMY), &all[..3]),
            tight("1 thread", 1),
            tight("2 threads", 2),
        ]
    }
}

/// The sections whose first contestant is in a `static` pool.
pub fn in_pools() -> Vec<Section> {
    vec![
        Section::new("Buffers of up to 64 KiB", BUFFERS.rows("RunBuf")),
        Section::new("Packets of up to 1,500 bytes", PACKETS.rows("RunBuf")),
        Section::new("Boxes of 48 bytes", BOXES.rows("SingletonBox")),
    ]
}

fn collections() -> Vec<Row> {
    if !cfg!(feature = "allocator-api2") {
        eprintln!("Leaving out the collections; add --features allocator-api2");
        return Vec::new();
    }
    PACKETS.rows("&SingletonPool").into_iter().take(2).collect()
}

fn in_budgets() -> Vec<Row> {
    let all = [
        "&Budget",
        "Budget",
        "mimalloc3/counted/global",
        "mimalloc/counted/global",
    ];
    let buffers: Kind = Kind {
        chunk: 64,
        ..BUFFERS
    };
    let mut rows: Vec<Row> = Vec::new();
    for (title, kind) in [("buffers", buffers), ("packets", PACKETS)] {
        for (on, threads) in [("1 thread", 1), ("2 threads", 2)] {
            let roomy = kind.replaced(threads, ROOMY);
            rows.push(Row::new(format!("{title}, roomy, {on}"), roomy, &all));
            let tight = kind.replaced(threads, kind.limit_for(0.75, threads));
            let title = format!("{title}, three quarters full, {on}");
            rows.push(Row::new(title, tight, &all));
        }
    }
    rows
}

fn trees() -> Vec<Row> {
    let depth: u32 = 16;
    let work = move || Work {
        operations: (2 << depth) - 1,
        ..Work::counted("tree", depth)
    };
    let all = ["SingletonBox", "&Budget", "Box"];
    vec![Row::new("131,071 nodes, built and dropped", work, &all)]
}

fn frames() -> Vec<Row> {
    let all: Vec<&str> = [&["&Budget", "RunBuf"], &PEERS[..]].concat();
    let row = |title: &str, count: u32, kept_one_in: u32, sizes: [u32; 2], read: u32| {
        let work = move || Work {
            numbers: vec![count, kept_one_in, sizes[1], read, sizes[0]],
            ..Work::counted("frames", count)
        };
        let title: String = format!("{title}, from reads of {read} bytes");
        Row::new(title, work, &all)
    };
    vec![
        row("of up to 4 KiB", STEPS, 0, [16, 4096], 64 << 10),
        row("of up to 4 KiB", STEPS, 0, [16, 4096], 1460),
        row("of up to 256 bytes", STEPS, 0, [16, 256], 64 << 10),
        row("of up to 256 bytes", STEPS, 0, [16, 256], 16),
        row("of 64 bytes", STEPS, 0, [64, 64], 64),
        row("of one page", STEPS, 0, [4096, 4096], 4096),
        row("1 in 100 kept", 100_000, 100, [16, 4096], 64 << 10),
    ]
}

fn reservations() -> Vec<Row> {
    if !cfg!(feature = "tokio") {
        eprintln!("Leaving out the reservations; add --features tokio");
        return Vec::new();
    }
    let all = ["Reservation", "Reservation in a child", "Semaphore"];
    let row =
        |(title, threads)| Row::new(title, move || BUFFERS.work("permits", threads, ROOMY), &all);
    [("1 thread", 1), ("2 threads", 2)].map(row).into()
}

fn growing() -> Vec<Row> {
    let work = || Work {
        operations: 1,
        ..Work::counted("growing", 33 << 20)
    };
    let all: Vec<&str> = [&["Budget"], &PEERS[..]].concat();
    vec![Row::new("four to 33 MiB each", work, &all)]
}

fn crowds() -> Vec<Row> {
    let calls = [
        ("a child with a buffer, replaced at random", "children"),
        ("a waiter cancelled at random", "waiters cancelled"),
        ("a waiter served", "waiters served"),
        ("a waiter in its own child served", "waiters in children"),
        ("a buffer while a child's waiters wait", "waiters passed"),
    ];
    let row = |(title, shape): (&str, &'static str)| {
        let work = move || Work::counted(shape, STEPS);
        Row::new(title, work, &["Budget of 10,000", "Budget of 10"])
    };
    calls.map(row).into()
}

pub fn sections() -> Vec<Section> {
    let mut sections: Vec<Section> = in_pools();
    sections.extend([
        Section::new("Collections: vectors of up to 1,500 bytes", collections()),
        Section::new("Budget, beside `Vec` and a shared counter", in_budgets()),
        Section::new("A tree of boxes", trees()),
        Section::new("Reservations, beside tokio's semaphore", reservations()),
        Section::new("Frames, beside `BytesMut`", frames()),
        Section {
            unit: ("ms", 1e6),
            ..Section::new("Growing buffers, beside `Vec`", growing())
        },
        Section::new("Children and waiters", crowds()),
    ]);
    sections
}

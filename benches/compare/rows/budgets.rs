//! The rows of `Budget`. The first are those of the budget on the front page.

use super::handles::{Handles, STEPS, Threads};
use super::{Row, Section, only_with};
use crate::work::Work;

pub const PERCENTS: [u32; 4] = [10, 50, 75, 90];
pub const THREADS: [(&str, Threads); 3] = [
    ("1 thread", Threads::Each(1)),
    ("2 threads", Threads::Each(2)),
    ("handed over", Threads::HandedOver(4)),
];
pub const COLUMNS: [&str; 5] = [
    "`Budget`",
    "mimalloc 2",
    "mimalloc 3",
    "glibc",
    "`BytesMut`",
];
pub const CONTESTANTS: [&str; 5] = [
    "&Budget",
    "mimalloc/counted/global",
    "mimalloc3/counted/global",
    "glibc/counted/global",
    "glibc/permitted/global",
];
pub const WRITTEN: &str = "Buffers in a budget, every byte written";
pub const ONE_BYTE: &str = "Buffers in a budget, one byte written";

const HAS_TOKIO: bool = cfg!(feature = "tokio");
const BUFFERS: Handles = Handles {
    longest: 64 << 10,
    chunk: 64,
    written: false,
    threads: Threads::Each(1),
    live: 0,
    limit: 8 << 20,
};

pub fn fullness_title(threads: &str, percent: u32) -> String {
    format!("{percent}% full, {threads}")
}

fn beside_counters(title: &'static str, rows: Vec<Row>) -> Section {
    Section {
        shows_faults: true,
        ..Section::new(title, &COLUMNS, rows)
    }
}

fn by_fullness(title: &'static str, written: bool) -> Section {
    let mut rows: Vec<Row> = Vec::new();
    for (on, threads) in THREADS {
        let buffers: Handles = Handles {
            written,
            threads,
            ..BUFFERS
        };
        rows.extend(PERCENTS.map(|percent| {
            let work = move || buffers.filling(percent).work();
            Row::new(fullness_title(on, percent), work, &CONTESTANTS)
        }));
    }
    beside_counters(title, rows)
}

/// Values of 64 bytes to 256 KiB, which evict others until they fit.
fn cache(shape: &'static str, mib: u32) -> Work {
    let values: Handles = Handles {
        written: true,
        limit: mib << 20,
        ..BUFFERS
    };
    values.work_as(shape, 1, 0)
}

fn caches_and_packets() -> Section {
    let caches = [
        ("A full cache, oldest out first", "handles queued", 8),
        ("A full cache, evicting at random", "handles evicted", 8),
        ("The same in 32 MiB", "handles evicted", 32),
    ];
    let mut rows: Vec<Row> = caches
        .map(|(title, shape, mib)| Row::new(title, move || cache(shape, mib), &CONTESTANTS))
        .into();
    rows.extend(THREADS.map(|(on, threads)| {
        let packets: Handles = Handles {
            longest: 1500,
            written: true,
            threads: match threads {
                Threads::HandedOver(_) => Threads::HandedOver(125),
                each => each,
            },
            ..BUFFERS
        };
        let title: String = format!("Packets, {}", fullness_title(on, 75));
        Row::new(title, move || packets.filling(75).work(), &CONTESTANTS)
    }));
    beside_counters("Caches and packets in a budget", rows)
}

fn ways_to_pay() -> Section {
    let all = [
        "&Budget",
        "Budget",
        "&Budget/child",
        only_with(HAS_TOKIO, "Budget/reserved"),
    ];
    let mut rows = Vec::from_iter(THREADS[..2].iter().map(|&(on, threads)| {
        let work = move || Handles { threads, ..BUFFERS }.filling(75).work();
        Row::new(format!("One byte, {}", fullness_title(on, 75)), work, &all)
    }));
    let work = || cache("handles evicted", 32);
    rows.push(Row::new("The cache of 32 MiB", work, &all));
    let columns = &[
        "`&Budget`",
        "An owned clone",
        "A child",
        "`reserve`, `into_buf`",
    ];
    Section {
        shows_faults: true,
        ..Section::new("Ways to pay a budget", columns, rows)
    }
}

fn streams() -> Section {
    let all = [
        "&Budget",
        "mimalloc/global",
        "mimalloc3/global",
        "glibc/global",
    ];
    let row = |title: &str, count: u32, kept_one_in: u32, sizes: [u32; 2], read: u32| {
        let work = move || Work {
            numbers: vec![count, kept_one_in, sizes[1], read, sizes[0]],
            ..Work::counted("frames", count)
        };
        Row::new(title, work, &all)
    };
    let growing = || Work {
        operations: 1,
        ..Work::counted("growing", 33 << 20)
    };
    let (large, read): ([u32; 2], u32) = ([16, 4096], 64 << 10);
    let rows: Vec<Row> = vec![
        row("Frames of up to 4 KiB", STEPS, 0, large, read),
        row("The same, 1 in 100 kept", 100_000, 100, large, read),
        row("Frames of up to 256 bytes", STEPS, 0, [16, 256], read),
        row("The same, from reads of 16 bytes", STEPS, 0, [16, 256], 16),
        row(
            "Frames of one page, one to a read",
            STEPS,
            0,
            [4096; 2],
            4096,
        ),
        Row::new("Four buffers grown to 33 MiB", growing, &all),
    ];
    Section::new("Streams in a budget", &COLUMNS[..4], rows)
}

fn reservations() -> Section {
    let all = ["Reservation", "Reservation/child", "Semaphore"];
    let all = all.map(|contestant| only_with(HAS_TOKIO, contestant));
    let mut rows = Vec::from_iter([("1 thread", 1), ("2 threads", 2)].map(|(title, threads)| {
        let work = move || BUFFERS.filling(50).work_as("permits", threads, 0);
        Row::new(title, work, &all)
    }));
    for (title, crowd) in [("10", 10), ("10,000", 10_000)] {
        let work = move || Work {
            numbers: vec![STEPS, crowd],
            ..Work::counted("waiters", STEPS)
        };
        let title: String = format!("The first of {title} waiters is served");
        rows.push(Row::new(title, work, &all));
    }
    let columns = &["In a root", "In a child", "Semaphore"];
    Section::new("Reservations", columns, rows)
}

pub fn sections() -> Vec<Section> {
    vec![
        by_fullness(WRITTEN, true),
        by_fullness(ONE_BYTE, false),
        caches_and_packets(),
        ways_to_pay(),
        streams(),
        reservations(),
    ]
}

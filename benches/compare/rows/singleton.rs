//! The rows of handles in a `static` pool, beside `Vec` and `Box`.

use super::handles::{Handles, Threads};
use super::{NOBODY, Row, Section};
use crate::work::{Order, Work};

/// The handles of each thread.
const LIVE: u32 = 1000;
const PEERS: [&str; 3] = ["mimalloc/global", "mimalloc3/global", "glibc/global"];

fn rows(name: &str, ours: &'static str, chunk: u32, longest: u32) -> [Row; 5] {
    let all: Vec<&str> = [&[ours], &PEERS[..]].concat();
    let on = |threads: Threads, keepers: u32| Handles {
        longest,
        chunk,
        written: false,
        threads,
        live: LIVE * keepers,
        limit: 1 << 31,
    };
    let alone: Handles = on(Threads::Each(1), 1);
    let tight: Handles = Handles {
        limit: (alone.mean_bytes() * f64::from(LIVE) / 0.9) as u32,
        ..alone
    };
    [
        ("1 thread", alone),
        ("2 threads", on(Threads::Each(2), 2)),
        ("16 threads", on(Threads::Each(16), 16)),
        ("handed over", on(Threads::HandedOver(125), 1)),
        ("90% full", tight),
    ]
    .map(|(how, handles)| Row::new(format!("{name}, {how}"), move || handles.work(), &all))
}

pub fn section() -> Section {
    let mut all: Vec<Row> = rows("Buffers", "RunBuf", 1024, 64 << 10).into();
    let [alone, _, _, handed_over, tight] = rows("Packets", "RunBuf", 64, 1500);
    all.extend([alone, handed_over, tight]);
    all.extend(rows("Boxes", "SingletonBox", 48, 0).into_iter().take(2));
    all.push(Row::new(
        "1,000,000 boxes, all dropped at random",
        || Work::batch(1_000_000, Order::Random),
        &["SingletonBox", NOBODY, NOBODY, "Box"],
    ));
    let columns = &["`SingletonPool`", "mimalloc 2", "mimalloc 3", "glibc"];
    Section::new("In a SingletonPool", columns, all)
}

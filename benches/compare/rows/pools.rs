//! The rows of raw pools, typed pools, allocators, ranges and fixed heaps.

use super::{NOBODY, Row, Section, only_with};
use crate::json;
use crate::work::{Order, Work};

const LIVE: u32 = 10_000;
const MILLION: u32 = 1_000_000;
const HAS_ALLOCATOR_API: bool = cfg!(feature = "allocator-api2");

type Trace = (&'static str, &'static [u8]);

const SQLITE: Trace = (
    "SQLite",
    include_bytes!("../../../examples/traces/sqlite.trace"),
);
const PYTHON: Trace = (
    "Python",
    include_bytes!("../../../examples/traces/python.trace"),
);
const GIT: Trace = ("Git", include_bytes!("../../../examples/traces/git.trace"));
/// Nothing is tuned on this one, so that it shows what the others may hide.
const VIM: Trace = ("Vim", include_bytes!("../../../examples/traces/vim.trace"));
pub const TRACES: [Trace; 4] = [SQLITE, PYTHON, GIT, VIM];

fn raw_runs() -> Section {
    let of_32 = |boost| ["malloc_run/32", "Pool/32", boost, "mimalloc", "glibc"];
    let of_16 = [
        "malloc_run/16",
        "Pool/16",
        "boost::pool/16",
        "mimalloc",
        "glibc",
    ];
    let of_1024 = [
        "malloc_run/1024",
        "Pool/1024",
        "boost::pool/1024",
        "mimalloc",
        "glibc",
    ];
    let churns = [
        ("1 to 32 chunks", LIVE, 32, "boost::pool/32"),
        ("The same, 1,000,000 live", MILLION, 32, NOBODY),
        ("1 to 1,000 chunks", LIVE, 1000, NOBODY),
    ];
    let mut rows = Vec::from_iter(churns.map(|(title, live, longest, boost)| {
        Row::new(title, move || Work::churn(live, longest, 32), &of_32(boost))
    }));
    rows.extend(
        [SQLITE, PYTHON, GIT].map(|(name, file)| {
            Row::new(format!("{name} trace"), move || Work::trace(file), &of_16)
        }),
    );
    rows.push(Row::new("Video frames", Work::video_frames, &of_1024));
    let columns = &[
        "`malloc_run`",
        "`ordered_malloc_n`",
        "Boost",
        "mimalloc 2",
        "glibc",
    ];
    Section::new("Raw runs", columns, rows)
}

fn chunks() -> Vec<Row> {
    let batch = |title: &str, live: u32, order: Order, both: [&'static str; 2]| {
        Row::new(title, move || Work::batch(live, order), &both)
    };
    let at_random = |title: &str, both| batch(title, LIVE, Order::Random, both);
    let fresh = || Work {
        operations: 1,
        ..Work::counted("fresh", 10)
    };
    let plain = ["Pool/plain", "boost::pool/plain"];
    let objects = ["ObjectPool", "boost::object_pool"];
    vec![
        at_random("`Pool::free` / Boost", plain),
        Row::new("A fresh `Pool` for 10 chunks / Boost", fresh, &plain),
        at_random(
            "`ordered_free` / Boost",
            ["Pool/ordered", "boost::pool/ordered"],
        ),
        at_random("`ordered_free` / mimalloc 2", ["Pool/ordered", "mimalloc"]),
        at_random("`ObjectPool` / Boost", objects),
        batch(
            "`ObjectPool`, newest first / Boost",
            LIVE,
            Order::Newest,
            objects,
        ),
        at_random("`MemoryPool` / `slab`", ["MemoryPool", "slab"]),
        batch(
            "`MemoryPool`, 1,000,000 live / `shared_arena`",
            MILLION,
            Order::Random,
            ["MemoryPool", "shared_arena"],
        ),
        Row::new(
            "`SingletonPool::malloc`, 2 threads / Boost",
            || Work::nodes(2, 1000),
            &["SingletonPool", "boost::singleton_pool"],
        ),
    ]
}

fn allocators() -> Vec<Row> {
    let vectors = |title: &str, shape: &'static str| {
        let both = ["PoolAllocator", "System"].map(|name| only_with(HAS_ALLOCATOR_API, name));
        Row::new(title, move || Work::vectors(shape, LIVE, 64), &both)
    };
    vec![
        Row::new(
            "`FastPoolAllocator`, 2 threads / mimalloc 2",
            || Work::nodes(2, 1000),
            &["FastPoolAllocator", "mimalloc"],
        ),
        Row::new(
            "`FastPoolAllocator`, Python trace / mimalloc 2",
            || Work::trace(PYTHON.1),
            &["FastPoolAllocator", "mimalloc"],
        ),
        Row::new(
            "`FastPoolAllocator`, SQLite trace, all written / glibc",
            || Work::trace_passes(SQLITE.1),
            &["FastPoolAllocator", "System"],
        ),
        Row::new(
            "`TwoLevelAllocator`, Git trace / mimalloc 2",
            || Work::trace(GIT.1),
            &["TwoLevelAllocator", "mimalloc"],
        ),
        Row::new(
            "`TwoLevelAllocator`, serde_json on 10 MB / mimalloc 2",
            || Work::parse("serde_json", &json::document()),
            &["TwoLevelAllocator/global", "mimalloc/global"],
        ),
        vectors(
            "`PoolAllocator`, vectors growing in turn / glibc",
            "pushes in turn",
        ),
        vectors("`PoolAllocator`, vectors replaced / glibc", "pushes anew"),
    ]
}

fn trees() -> [Row; 3] {
    let depth: u32 = 16;
    let work = move || Work {
        operations: (2 << depth) - 1,
        ..Work::counted("tree", depth)
    };
    [
        (
            "`FastPoolAllocator`",
            only_with(HAS_ALLOCATOR_API, "FastPoolAllocator"),
        ),
        ("a `SingletonPool`", "SingletonBox"),
        ("a `Budget`", "&Budget"),
    ]
    .map(|(place, ours)| Row::new(format!("A tree in {place} / `Box`"), work, &[ours, "Box"]))
}

fn ranges_and_fixed_heaps() -> Vec<Row> {
    let spaces: [(&str, [u32; 3]); 5] = [
        ("1 to 32, 10,000 live", [32, LIVE, 80]),
        ("1 to 32, 100 live", [32, 100, 80]),
        ("1 to 1,000, 10,000 live", [1000, LIVE, 80]),
        ("1 to 1,000, 10,000 live, 93% full", [1000, LIVE, 93]),
        ("1 to 30,000, 1,000 live", [30_000, 1000, 80]),
    ];
    let mut rows = Vec::from_iter(spaces.map(|(title, [longest, live, percent])| {
        let work = move || Work {
            shape: "ranges",
            numbers: vec![LIVE, longest, live, live * (longest + 1) * 50 / percent],
            operations: LIVE as usize,
        };
        Row::new(
            format!("Ranges of {title}"),
            work,
            &["RangePool", "offset-allocator"],
        )
    }));
    rows.extend(TRACES.map(|(name, file)| {
        let title: String = format!("Fixed heap, {name} trace");
        Row::new(title, move || Work::trace(file), &["fixed heap", "rlsf"])
    }));
    rows
}

pub fn sections() -> Vec<Section> {
    let pairs = |title, rows| Section::new(title, &["segpool", "Peer"], rows);
    let singles = [chunks(), allocators(), trees().into()];
    vec![
        raw_runs(),
        pairs(
            "Chunks and allocators",
            singles.into_iter().flatten().collect(),
        ),
        pairs("Ranges and fixed heaps", ranges_and_fixed_heaps()),
    ]
}

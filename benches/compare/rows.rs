//! What is measured, against whom, and to which target.

use crate::work::{Order, Work};

const LIVE: u32 = 10_000;
const HEAPS: &[&str] = &["mimalloc", "jemalloc", "glibc", "rlsf"];
const ORDERS: [(&str, Order); 3] = [
    ("oldest first", Order::Oldest),
    ("newest first", Order::Newest),
    ("at random", Order::Random),
];
pub const TRACES: [(&str, &[u8]); 2] = [
    (
        "sqlite trace",
        include_bytes!("../../examples/traces/sqlite.trace"),
    ),
    (
        "python trace",
        include_bytes!("../../examples/traces/python.trace"),
    ),
];

#[derive(Clone, Copy)]
pub enum Target {
    /// Our time is at most this many times the peer's.
    Within(f64),
    /// The peer's time is at least this many times ours.
    Faster(f64),
}

use Target::{Faster, Within};

pub struct Row {
    pub title: String,
    pub work: Work,
    /// Ours comes first. What follows a `/` picks a set-up and is not shown.
    pub contestants: Vec<&'static str>,
    pub targets: Vec<(&'static str, Target)>,
}

impl Row {
    fn new(title: impl Into<String>, work: Work, ours: &'static str) -> Self {
        Self {
            title: title.into(),
            work,
            contestants: vec![ours],
            targets: Vec::new(),
        }
    }

    fn beside(mut self, peers: &[&'static str]) -> Self {
        for peer in peers {
            if !self.contestants.contains(peer) {
                self.contestants.push(peer);
            }
        }
        self
    }

    fn against(mut self, peer: &'static str, target: Target) -> Self {
        self.targets.push((peer, target));
        self.beside(&[peer])
    }
}

pub fn sections() -> Vec<(&'static str, Vec<Row>)> {
    vec![
        ("Plain calls", plain()),
        ("Ordered calls", ordered()),
        ("Runs", runs()),
        ("ObjectPool", object_pool()),
        ("MemoryPool", memory_pool()),
        ("Allocators", allocators()),
        ("SingletonPool", singleton()),
        ("Vectors", vectors()),
    ]
}

fn plain() -> Vec<Row> {
    let row = |title: &str, work: Work, target: Target| {
        Row::new(title, work, "Pool/plain").against("boost::pool/plain", target)
    };
    let fresh = |count: u32| Work {
        operations: 1,
        ..Work::counted("fresh", count)
    };
    let mut rows: Vec<Row> = vec![row(
        "one chunk repeatedly",
        Work::counted("repeat", LIVE),
        Within(1.1),
    )];
    rows.extend(ORDERS.map(|(name, order)| {
        row(
            &format!("freed {name}"),
            Work::batch(LIVE, order),
            Within(1.1),
        )
    }));
    rows.push(row(
        "a fresh pool: create, take 10, drop",
        fresh(10),
        Within(1.5),
    ));
    rows.push(row(
        "a fresh pool: create, take 1,000,000, drop",
        fresh(1_000_000),
        Within(1.0),
    ));
    rows
}

fn ordered() -> Vec<Row> {
    let row = |title: &str, work: Work, target: Target| {
        Row::new(title, work, "Pool/ordered").against("boost::pool/ordered", target)
    };
    vec![
        row(
            "one chunk repeatedly",
            Work::counted("repeat", LIVE),
            Within(1.15),
        ),
        row(
            "freed newest first",
            Work::batch(LIVE, Order::Newest),
            Within(1.15),
        ),
        row(
            "freed oldest first",
            Work::batch(LIVE, Order::Oldest),
            Faster(300.0),
        ),
        row(
            "freed at random",
            Work::batch(LIVE, Order::Random),
            Faster(300.0),
        )
        .against("mimalloc", Within(1.25))
        .beside(HEAPS),
        Row::new(
            "freed at random, 1,000,000 live",
            Work::batch(1_000_000, Order::Random),
            "Pool/ordered",
        )
        .against("mimalloc", Within(1.25))
        .beside(HEAPS),
        Row::new(
            "freed at random, `max_size` 32",
            Work::batch(LIVE, Order::Random),
            "Pool/small blocks",
        )
        .against("boost::pool/small blocks", Faster(100.0)),
    ]
}

fn runs() -> Vec<Row> {
    let replaced: Row = Row::new(
        "1 to 32 chunks, replaced at random",
        Work::runs(LIVE),
        "Pool/32",
    )
    .against("boost::pool/32", Faster(500.0))
    .against("rlsf", Within(2.5));
    let traces = TRACES.map(|(title, file)| {
        Row::new(title, Work::trace(file), "Pool/16")
            .against("boost::pool/16", Faster(50.0))
            .against("glibc", Within(2.0))
    });
    let frames: Row = Row::new("video frames", Work::video_frames(), "Pool/1024")
        .against("boost::pool/1024", Faster(100.0));
    [replaced]
        .into_iter()
        .chain(traces)
        .chain([frames])
        .map(|row| row.beside(HEAPS))
        .collect()
}

fn object_pool() -> Vec<Row> {
    let row = |title: &str, live: u32, order: Order| {
        Row::new(title, Work::batch(live, order), "ObjectPool")
    };
    vec![
        row("destroyed at random", LIVE, Order::Random)
            .against("boost::object_pool", Faster(300.0)),
        row("destroyed newest first", LIVE, Order::Newest)
            .against("boost::object_pool", Within(1.5)),
        row(
            "destroyed at random, 1,000,000 live",
            1_000_000,
            Order::Random,
        )
        .beside(&["Box"]),
        row(
            "destroyed newest first, 1,000,000 live",
            1_000_000,
            Order::Newest,
        )
        .beside(&["Box"]),
    ]
}

fn memory_pool() -> Vec<Row> {
    let freed = |live: u32, suffix: &str| {
        ORDERS.map(|(name, order)| {
            Row::new(
                format!("freed {name}{suffix}"),
                Work::batch(live, order),
                "MemoryPool",
            )
        })
    };
    let stack: Row = Row::new(
        "a linked stack of 1,000,000",
        Work::counted("stack", 1_000_000),
        "MemoryPool",
    );
    let targeted = freed(LIVE, "")
        .into_iter()
        .chain([stack])
        .map(|row| row.against("slab", Within(1.0)).against("Box", Faster(2.0)));
    let rows = targeted.chain(freed(1_000_000, ", 1,000,000 live"));
    rows.map(|row| row.beside(&["slab", "Box", "bumpalo", "shared_arena"]))
        .collect()
}

fn node_works() -> [(&'static str, Work); 3] {
    [
        ("nodes, 1 thread", Work::nodes(1, 1000)),
        ("nodes, 2 threads", Work::nodes(2, 1000)),
        ("producer and consumer", Work::counted("handoff", 1000)),
    ]
}

fn allocators() -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for (title, work) in node_works() {
        for ours in ["TwoLevelAllocator", "FastPoolAllocator"] {
            let peers = [
                ("mimalloc", Within(1.0)),
                ("boost::fast_pool_allocator", Faster(6.0)),
                ("__pool_alloc", Faster(6.0)),
            ];
            let add = |row: Row, (peer, target)| {
                if work.shape == "nodes" {
                    row.against(peer, target)
                } else {
                    row.beside(&[peer])
                }
            };
            rows.push(
                peers
                    .into_iter()
                    .fold(Row::new(title, work.clone(), ours), add),
            );
        }
    }
    let beside: &[&str] = &[
        "FastPoolAllocator",
        "PoolAllocator",
        "mimalloc",
        "jemalloc",
        "glibc",
        "__pool_alloc",
    ];
    rows.extend(TRACES.map(|(title, file)| {
        Row::new(title, Work::trace(file), "TwoLevelAllocator").beside(beside)
    }));
    rows
}

fn singleton() -> Vec<Row> {
    node_works()
        .map(|(title, work)| {
            Row::new(title, work, "SingletonPool").against("boost::singleton_pool", Within(1.0))
        })
        .into()
}

fn vectors() -> Vec<Row> {
    if !cfg!(feature = "allocator-api2") {
        eprintln!("Leaving out the vectors; add --features allocator-api2");
        return Vec::new();
    }
    let row = |ours| {
        Row::new("1,000,000 pushes", Work::counted("pushes", 1_000_000), ours)
            .against("System", Within(1.1))
    };
    ["PoolAllocator", "&MemoryPool"].map(row).into()
}

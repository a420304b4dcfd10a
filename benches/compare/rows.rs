//! What is timed, and against whom.

use crate::work::{Order, Work};
use crate::{handle_rows, texts};

const LIVE: u32 = 10_000;
const MILLION: u32 = 1_000_000;
const ORDERS: [(&str, Order); 3] = [
    ("oldest first", Order::Oldest),
    ("newest first", Order::Newest),
    ("at random", Order::Random),
];
pub const HEAPS: [&str; 4] = ["mimalloc", "jemalloc", "glibc", "rlsf"];
pub const GLOBAL_ALLOCATORS: [&str; 4] = [
    "TwoLevelAllocator/global",
    "glibc/global",
    "mimalloc/global",
    "jemalloc/global",
];
pub const TRACES: [(&str, &[u8]); 3] = [
    (
        "sqlite trace",
        include_bytes!("../../examples/traces/sqlite.trace"),
    ),
    (
        "python trace",
        include_bytes!("../../examples/traces/python.trace"),
    ),
    (
        "git trace",
        include_bytes!("../../examples/traces/git.trace"),
    ),
];

pub struct Section {
    pub title: &'static str,
    /// The unit of its times, and the nanoseconds in one.
    pub unit: (&'static str, f64),
    pub rows: Vec<Row>,
}

pub struct Row {
    pub title: String,
    pub work: Box<dyn Fn() -> Work>,
    /// Named as `workers` describes. Each ratio is the first one's figure over another's.
    pub contestants: Vec<&'static str>,
}

impl Section {
    pub fn new(title: &'static str, rows: Vec<Row>) -> Self {
        Self {
            title,
            unit: ("ns", 1.0),
            rows,
        }
    }

    pub fn name_of(&self, row: &Row) -> String {
        format!("{}: {}", self.title, row.title)
    }
}

impl Row {
    pub fn new(
        title: impl Into<String>,
        work: impl Fn() -> Work + 'static,
        contestants: &[&'static str],
    ) -> Self {
        Self {
            title: title.into(),
            work: Box::new(work),
            contestants: contestants.into(),
        }
    }

    fn beside(mut self, peers: &[&'static str]) -> Self {
        self.contestants.extend(peers);
        self
    }
}

pub fn sections() -> Vec<Section> {
    let section = Section::new;
    let mut sections: Vec<Section> = vec![
        section("Plain runs", plain_runs()),
        section("Ordered runs", ordered_runs()),
        section("Plain chunks", plain_chunks()),
        section("Ordered chunks", ordered_chunks()),
        section("ObjectPool", object_pool()),
        section("MemoryPool", memory_pool()),
        section(
            "SingletonPool",
            nodes(&["SingletonPool", "boost::singleton_pool"]),
        ),
        section("SingletonBox", singleton_box()),
        section("Allocators on nodes", allocators_on_nodes()),
        section("Allocators on the traces", allocators_on_traces()),
        section("30 passes that write all they take", passes()),
        section("Vectors", vectors()),
        Section {
            unit: ("ms", 1e6),
            ..section("Whole programs", whole_programs())
        },
    ];
    sections.extend(handle_rows::sections());
    sections
}

/// A batch of `live`, `verb` in one of the `ORDERS`.
fn batch(verb: &str, live: u32, (name, order): (&str, Order), contestants: &[&'static str]) -> Row {
    let suffix: &str = if live == MILLION {
        ", 1,000,000 live"
    } else {
        ""
    };
    Row::new(
        format!("{verb} {name}{suffix}"),
        move || Work::batch(live, order),
        contestants,
    )
}

fn repeatedly(contestants: &[&'static str]) -> Row {
    Row::new(
        "one chunk repeatedly",
        || Work::counted("repeat", LIVE),
        contestants,
    )
}

fn churn(title: &str, live: u32, longest: u32, contestants: &[&'static str]) -> Row {
    Row::new(title, move || Work::churn(live, longest, 32), contestants)
}

fn traces(contestants: &[&'static str]) -> Vec<Row> {
    TRACES
        .map(|(title, file)| Row::new(title, move || Work::trace(file), contestants))
        .into()
}

fn plain_runs() -> Vec<Row> {
    let both = ["malloc_run/32", "Pool/32"];
    let mut rows: Vec<Row> = vec![
        churn("1 to 32 chunks, replaced at random", LIVE, 32, &both),
        churn("1 to 32 chunks, 1,000,000 live", MILLION, 32, &both),
        churn("1 to 1,000 chunks", LIVE, 1000, &both),
    ];
    rows.extend(traces(&["malloc_run/16", "Pool/16"]));
    rows.push(Row::new(
        "video frames",
        Work::video_frames,
        &["malloc_run/1024", "Pool/1024"],
    ));
    rows.into_iter().map(|row| row.beside(&HEAPS)).collect()
}

fn ordered_runs() -> Vec<Row> {
    let title: &str = "1 to 32 chunks, replaced at random";
    let mut rows: Vec<Row> = vec![churn(title, LIVE, 32, &["Pool/32", "boost::pool/32"])];
    rows.extend(traces(&["Pool/16", "boost::pool/16"]));
    rows.push(Row::new(
        "video frames",
        Work::video_frames,
        &["Pool/1024", "boost::pool/1024"],
    ));
    rows
}

fn plain_chunks() -> Vec<Row> {
    let both = ["Pool/plain", "boost::pool/plain"];
    let fresh = |title: &str, count: u32| {
        let work = move || Work {
            operations: 1,
            ..Work::counted("fresh", count)
        };
        Row::new(
            format!("a fresh pool: create, take {title}, drop"),
            work,
            &both,
        )
    };
    let mut rows: Vec<Row> = vec![repeatedly(&both)];
    rows.extend(ORDERS.map(|order| batch("freed", LIVE, order, &both)));
    rows.extend([fresh("10", 10), fresh("1,000,000", MILLION)]);
    rows
}

fn ordered_chunks() -> Vec<Row> {
    let both = ["Pool/ordered", "boost::pool/ordered"];
    let [oldest, newest, random] = ORDERS;
    vec![
        repeatedly(&both),
        batch("freed", LIVE, oldest, &both),
        batch("freed", LIVE, newest, &both),
        batch("freed", LIVE, random, &both).beside(&HEAPS),
        batch("freed", MILLION, random, &both[..1]).beside(&HEAPS),
        batch(
            "`max_size` 32, freed",
            LIVE,
            random,
            &["Pool/small blocks", "boost::pool/small blocks"],
        ),
    ]
}

fn object_pool() -> Vec<Row> {
    let [_, orders @ ..] = ORDERS;
    let rows =
        |(live, peer)| orders.map(|order| batch("destroyed", live, order, &["ObjectPool", peer]));
    [(LIVE, "boost::object_pool"), (MILLION, "Box")]
        .into_iter()
        .flat_map(rows)
        .collect()
}

fn memory_pool() -> Vec<Row> {
    let all = ["MemoryPool", "slab", "Box", "bumpalo", "shared_arena"];
    let freed = |live| ORDERS.map(|order| batch("freed", live, order, &all));
    let stack = Row::new(
        "a linked stack of 1,000,000",
        || Work::counted("stack", MILLION),
        &all,
    );
    [LIVE, MILLION]
        .into_iter()
        .flat_map(freed)
        .chain([stack])
        .collect()
}

fn nodes(contestants: &[&'static str]) -> Vec<Row> {
    vec![
        Row::new("1 thread", || Work::nodes(1, 1000), contestants),
        Row::new("2 threads", || Work::nodes(2, 1000), contestants),
        Row::new(
            "producer and consumer",
            || Work::counted("handoff", 1000),
            contestants,
        ),
    ]
}

fn singleton_box() -> Vec<Row> {
    let dropped = |(count, live): (&str, u32)| {
        let work = move || Work::batch(live, Order::Random);
        Row::new(
            format!("{count} dropped at random"),
            work,
            &["SingletonBox", "Box"],
        )
    };
    let counts = [
        ("10,000", LIVE),
        ("100,000", 10 * LIVE),
        ("1,000,000", MILLION),
    ];
    let mut rows: Vec<Row> = counts.map(dropped).into();
    rows.push(Row::new(
        "100,000 pools with one value each",
        || Work::counted("pools", 10 * LIVE),
        &["SingletonBox"],
    ));
    rows
}

fn allocators_on_nodes() -> Vec<Row> {
    nodes(&[
        "TwoLevelAllocator",
        "FastPoolAllocator",
        "mimalloc",
        "boost::fast_pool_allocator",
        "__pool_alloc",
    ])
}

fn allocators_on_traces() -> Vec<Row> {
    traces(&[
        "TwoLevelAllocator",
        "FastPoolAllocator",
        "PoolAllocator",
        "mimalloc",
        "jemalloc",
        "glibc",
        "__pool_alloc",
    ])
}

/// These rows are for their memory.
fn passes() -> Vec<Row> {
    let all = [
        "FastPoolAllocator",
        "PoolAllocator",
        "TwoLevelAllocator",
        "System",
    ];
    TRACES
        .map(|(title, file)| Row::new(title, move || Work::trace_passes(file), &all))
        .into()
}

fn vectors() -> Vec<Row> {
    if !cfg!(feature = "allocator-api2") {
        eprintln!("Leaving out the vectors; add --features allocator-api2");
        return Vec::new();
    }
    let all = ["PoolAllocator", "&MemoryPool", "System"];
    let short = |title: &str, shape: &'static str| {
        Row::new(
            format!("10,000 of 1 to 64 numbers, {title}"),
            move || Work::vectors(shape, LIVE, 64),
            &["PoolAllocator", "System"],
        )
    };
    vec![
        Row::new(
            "1,000,000 pushes",
            || Work::counted("pushes", MILLION),
            &all,
        ),
        short("growing in turn", "pushes in turn"),
        short("replaced at random", "pushes anew"),
    ]
}

fn whole_programs() -> Vec<Row> {
    let json = || Work::parse("serde_json", &texts::json());
    let rust = || Work::parse("syn", &texts::rust());
    vec![
        Row::new(
            "serde_json: 10 MB to a `Value`, dropped",
            json,
            &GLOBAL_ALLOCATORS,
        ),
        Row::new("syn: this crate's source", rust, &GLOBAL_ALLOCATORS),
    ]
}

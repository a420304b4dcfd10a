//! A worker whose global allocator is the contestant: `programs --worker CONTESTANT SHAPE`.

#[path = "../../compare/worker/escape.rs"]
mod escape;
#[path = "../../compare/worker/handles.rs"]
mod handles;
#[cfg_attr(feature = "segpool", path = "heap/segpool.rs")]
#[cfg_attr(feature = "glibc", path = "heap/glibc.rs")]
#[cfg_attr(
    any(feature = "mimalloc", feature = "mimalloc3"),
    path = "heap/mimalloc.rs"
)]
#[cfg_attr(feature = "jemalloc", path = "heap/jemalloc.rs")]
mod heap;
mod owners;
mod parsers;
#[path = "../../compare/worker/protocol.rs"]
mod protocol;
mod scenarios;
#[path = "../../compare/worker/streams.rs"]
mod streams;
mod supply;

use supply::Global;

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, _, contestant, shape] = &arguments[..] else {
        panic!("`cargo bench` starts this program");
    };
    let numbers = protocol::read_numbers();
    match (contestant.as_str(), shape.as_str()) {
        #[cfg(feature = "segpool")]
        ("Pool/global", "written") => scenarios::script(supply::page_pool(), &numbers),
        (_, "written") => scenarios::script(Global, &numbers),
        (_, "phases") => scenarios::phases(numbers[0] as usize, numbers[1] as usize, &numbers[2..]),
        (_, "idle thread") => scenarios::idle_thread(&numbers),
        (_, "idle threads") => scenarios::idle_threads(numbers[0] as usize),
        (_, "serde_json") => parsers::json(&numbers),
        (_, "syn") => parsers::rust(&numbers),
        (_, "frames") => owners::frames(&numbers),
        (_, "growing") => owners::growing(&numbers),
        _ if shape.starts_with("handles") => owners::handles(contestant, shape, &numbers),
        _ => panic!("no shape {shape}"),
    }
}

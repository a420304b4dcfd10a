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
mod heap;
mod json;
mod owners;
#[path = "../../compare/worker/protocol.rs"]
mod protocol;
mod scenarios;
#[path = "../../compare/worker/streams.rs"]
mod streams;

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, _, contestant, shape] = &arguments[..] else {
        panic!("`cargo bench` starts this program");
    };
    let numbers = protocol::read_numbers();
    match shape.as_str() {
        "phases" => scenarios::phases(numbers[0] as usize, numbers[1] as usize, &numbers[2..]),
        "idle threads" => scenarios::idle_threads(numbers[0] as usize),
        "serde_json" => json::parse(&numbers),
        "frames" => owners::frames(&numbers),
        "kept frames" => owners::kept_frames(contestant, numbers[0] as usize),
        "growing" => owners::growing(&numbers),
        _ if shape.starts_with("handles") => owners::handles(contestant, shape, &numbers),
        _ => panic!("no shape {shape}"),
    }
}

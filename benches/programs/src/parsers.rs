//! Real crates, each parsing a text into a tree and dropping it.

use std::hint::black_box;

use crate::protocol::{ready, serve_each};

fn text(numbers: &[u32]) -> &str {
    // SAFETY: a `u32` is four initialised bytes.
    let (_, bytes, _) = unsafe { numbers.align_to::<u8>() };
    std::str::from_utf8(bytes).expect("text")
}

pub fn json(numbers: &[u32]) {
    let document = text(numbers);
    ready();
    serve_each(|| {
        black_box(serde_json::from_str::<serde_json::Value>(document).expect("JSON"));
    });
}

/// Holds every file's tree until the last is parsed, as a compiler would.
pub fn rust(numbers: &[u32]) {
    let files = text(numbers).split('\0');
    ready();
    serve_each(|| {
        let trees = files.clone().map(syn::parse_file);
        black_box(trees.collect::<Result<Vec<_>, _>>().expect("Rust"));
    });
}

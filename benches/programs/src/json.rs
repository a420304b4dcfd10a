//! A real crate that parses a text into a tree and drops it.

use std::hint::black_box;

use crate::protocol::{ready, serve_each};

pub fn parse(numbers: &[u32]) {
    let bytes = Vec::from_iter(numbers.iter().flat_map(|number| number.to_ne_bytes()));
    let document: String = String::from_utf8(bytes).expect("text");
    ready();
    serve_each(|| {
        black_box(serde_json::from_str::<serde_json::Value>(&document).expect("JSON"));
    });
}

//! Feeds the property tests' models from libFuzzer; `.ci/fuzz` runs it. The first byte picks a
//! model, the next four its set-up, and each four after that an operation.
#![no_main]

#[path = "../model/mod.rs"]
mod model;

use model::{Decode, allocators, families, objects, pool, ranges, slots, storage};

fn drive<Setup: Decode, Op: Decode>(bytes: &[u8], run: fn(Setup, Vec<Op>)) {
    let mut words = bytes.chunks_exact(4).map(|word| word.try_into().unwrap());
    if let Some(setup) = words.next() {
        run(Setup::decode(setup), words.map(Op::decode).collect());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, bytes)) = bytes.split_first() else {
        return;
    };
    match choice % 9 {
        0 => drive(bytes, storage::run),
        1 => drive(bytes, slots::run),
        2 => drive(bytes, objects::run),
        3 | 4 => drive(bytes, allocators::run),
        5 | 6 => drive(bytes, families::run),
        7 => drive(bytes, ranges::run),
        _ => drive(bytes, pool::run),
    }
});

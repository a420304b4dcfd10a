//! `RangePool`. It has a binary of its own because it counts what the global allocator is asked for.
#![cfg(feature = "alloc")]

#[expect(dead_code, reason = "only the decoding is used here")]
#[path = "../model/mod.rs"]
mod model;
#[path = "../../examples/support/random.rs"]
mod random;
#[expect(dead_code, reason = "only the quickcheck driver is used here")]
#[path = "../suite/support.rs"]
mod support;

mod flags;
mod memory;
mod scale;
mod scenarios;

use support::{Coded, check, decoded};

#[test]
fn every_call_matches_the_model() {
    fn holds(setup: Coded<flags::Setup>, ops: Vec<Coded<flags::Op>>) {
        flags::run(setup.0, decoded(ops));
    }
    check(600, holds as fn(_, _));
}

//! Runs the models with the k-th block request refused, for every k: that one alone, and all from
//! it on.

use quickcheck::Arbitrary;

use crate::model::Decode;
use crate::model::source::{Placement, Source};
use crate::support::{Coded, cases, decoded, generator};

fn sweep<Setup: Decode, Op: Decode>(
    keep: impl Fn(&Op) -> bool,
    run: impl Fn(Source, Setup, Vec<Op>),
) {
    let mut generator = generator();
    let mut swept = 0;
    while swept < cases(300) {
        let Coded(setup) = Coded::<Setup>::arbitrary(&mut generator);
        let ops = Vec::from_iter(
            decoded(Vec::arbitrary(&mut generator))
                .into_iter()
                .filter(&keep)
                .take(40),
        );
        let requests_with = |refused| {
            let source = Source::new(Placement::Scattered);
            source.books().refused = refused;
            run(source.clone(), setup.clone(), ops.clone());
            source.books().requests
        };
        for k in 0..requests_with(0..0) {
            assert!(requests_with(k..k + 1) > k && requests_with(k..usize::MAX) > k);
            swept += 1;
        }
    }
}

#[test]
fn pools_survive_each_refusal() {
    use crate::model::{families, objects, pool, slots};
    sweep(
        |op| !matches!(op, families::Op::Refuse(_)),
        families::run_on,
    );
    sweep(|op| !matches!(op, pool::Op::Refuse(_)), pool::run_on);
    sweep(|op| !matches!(op, objects::Op::Refuse(_)), objects::run_on);
    sweep(|op| !matches!(op, slots::Op::Refuse(_)), slots::run_on);
}

#[test]
#[cfg(feature = "allocator-api2")]
fn allocators_survive_each_refusal() {
    use crate::model::allocators::{Kind, Op, Setup, run_on};
    for kind in [Kind::Owned, Kind::MemoryPool] {
        sweep(
            |op| !matches!(op, Op::Refuse(_)),
            |source, setup: Setup, ops| run_on(source, Setup(kind, setup.1), ops),
        );
    }
}

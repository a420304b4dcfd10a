//! Random programs against the models.

use crate::support::{Coded, check, decoded};

macro_rules! property {
    ($model:ident, $cases:expr) => {{
        use crate::model::$model::{Op, Setup, run};
        fn holds(setup: Coded<Setup>, ops: Vec<Coded<Op>>) {
            run(setup.0, decoded(ops));
        }
        check($cases, holds as fn(_, _));
    }};
}

#[test]
fn storage_matches_its_model() {
    property!(storage, 500);
}

#[test]
fn pool_matches_its_model() {
    property!(pool, 600);
}

#[test]
fn the_three_families_match_one_model() {
    property!(families, 600);
}

#[test]
fn object_pool_drops_each_value_once() {
    property!(objects, 600);
}

#[test]
fn memory_pool_matches_its_model() {
    property!(slots, 300);
}

#[test]
fn range_pool_matches_its_model() {
    property!(ranges, 600);
}

#[test]
#[cfg(feature = "allocator-api2")]
fn allocators_serve_every_layout() {
    crate::support::alone(|| {
        property!(allocators, 600);
        let checked = cfg!(any(debug_assertions, feature = "checked"));
        assert_eq!(this_thread_has_a_cache(), !checked);
    });
}

/// Whether a freed node stays with this thread, so that another still counts it as in use.
#[cfg(feature = "allocator-api2")]
fn this_thread_has_a_cache() -> bool {
    use segpool::FastPoolAllocator;
    drop(allocator_api2::boxed::Box::new_in(0u64, FastPoolAllocator));
    let elsewhere = std::thread::spawn(|| FastPoolAllocator.stats().in_use);
    elsewhere.join().unwrap() > 0
}

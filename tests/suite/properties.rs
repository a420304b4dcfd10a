//! Random programs against the models.

use crate::model::{objects, pool, slots, storage};
use crate::support::{Coded, check, decoded};

macro_rules! property {
    ($name:ident, $model:ident, $cases:expr) => {
        #[test]
        fn $name() {
            fn holds(setup: Coded<$model::Setup>, ops: Vec<Coded<$model::Op>>) {
                $model::run(setup.0, decoded(ops));
            }
            check($cases, holds as fn(_, _));
        }
    };
}

property!(storage_matches_its_model, storage, 500);
property!(pool_matches_its_model, pool, 600);
property!(object_pool_drops_each_value_once, objects, 600);
property!(memory_pool_matches_its_model, slots, 300);

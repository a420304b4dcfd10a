//! A full binary tree of boxes, which is built, summed and dropped.

use segpool::{Budget, SingletonBox, SingletonPool};

use super::protocol::{ready, serve_each};

/// Declares a node whose links are `$link`s, and `$serve` for trees of those that `$boxed` makes.
macro_rules! tree {
    ($serve:ident, $node:ident, $link:ty, $pool:ty, $boxed:expr) => {
        struct $node {
            value: u64,
            children: [Option<$link>; 2],
        }

        impl $node {
            fn build(depth: u32, pool: $pool) -> Option<$link> {
                let children = [(); 2].map(|()| Self::build(depth.checked_sub(1)?, pool));
                Some($boxed(Self { value: 1, children }, pool))
            }

            fn sum(link: &Option<$link>) -> u64 {
                let with_children =
                    |node: &$link| node.value + node.children.iter().map(Self::sum).sum::<u64>();
                link.as_ref().map_or(0, with_children)
            }
        }

        fn $serve(depth: u32, pool: $pool) {
            ready();
            serve_each(|| assert_eq!($node::sum(&$node::build(depth, pool)), (2 << depth) - 1));
        }
    };
}

type InPool = &'static SingletonPool;
type InBudget = &'static Budget;

tree!(pooled, Pooled, SingletonBox<Pooled, InPool>, InPool, SingletonBox::new_in);
tree!(budgeted, Budgeted, SingletonBox<Budgeted, InBudget>, InBudget, SingletonBox::new_in);
tree!(boxed, Boxed, Box<Boxed>, (), |node, ()| Box::new(node));
#[cfg(feature = "allocator-api2")]
tree!(
    shared,
    Shared,
    allocator_api2::boxed::Box<Shared, segpool::FastPoolAllocator>,
    segpool::FastPoolAllocator,
    allocator_api2::boxed::Box::new_in
);

pub fn serve(contestant: &str, depth: u32) {
    static POOL: SingletonPool = SingletonPool::new(size_of::<Pooled>());
    match contestant {
        "SingletonBox" => pooled(depth, &POOL),
        "&Budget" => budgeted(depth, Box::leak(Box::new(Budget::new(1 << 30)))),
        #[cfg(feature = "allocator-api2")]
        "FastPoolAllocator" => shared(depth, segpool::FastPoolAllocator),
        "Box" => boxed(depth, ()),
        _ => panic!("no contestant {contestant}"),
    }
}

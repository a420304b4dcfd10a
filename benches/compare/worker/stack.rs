//! A linked stack of 32-byte nodes, pushed to its full depth and popped again.

use std::hint::black_box;

use segpool::{MemoryPool, PoolBox};

use super::protocol::{ready, serve_each};

/// `push` links a new node above the given top; `pop` unlinks one and returns its tag.
#[inline(never)]
fn round<L>(
    depth: u64,
    mut push: impl FnMut(u64, Option<L>) -> L,
    mut pop: impl FnMut(L) -> (u64, Option<L>),
) {
    let mut top: Option<L> = None;
    for tag in 0..depth {
        top = Some(push(tag, top));
    }
    let (mut top, mut sum): (Option<L>, u64) = (black_box(top), 0);
    while let Some(node) = top {
        let (tag, below) = pop(node);
        (top, sum) = (below, sum + tag);
    }
    assert_eq!(sum, depth * (depth - 1) / 2);
}

struct Pooled<'p>([u64; 2], Option<PoolBox<'p, Pooled<'p>>>);
struct Boxed([u64; 3], Option<Box<Boxed>>);
struct Keyed([u64; 2], Option<usize>);
struct Bumped<'b>([u64; 3], Option<&'b Bumped<'b>>);
struct Arena([u64; 3], Option<shared_arena::PoolBox<Arena>>);

pub fn serve(contestant: &str, depth: u64) {
    ready();
    match contestant {
        "MemoryPool" => {
            let pool: MemoryPool<Pooled<'_>> = MemoryPool::new();
            let pop = |node| {
                let Pooled(tags, below) = PoolBox::into_inner(node);
                (tags[0], below)
            };
            serve_each(|| {
                round(
                    depth,
                    |tag, top| pool.new_element(Pooled([tag; 2], top)),
                    pop,
                )
            });
        }
        "Box" => serve_each(|| {
            round(
                depth,
                |tag, top| Box::new(Boxed([tag; 3], top)),
                |node| (node.0[0], node.1),
            )
        }),
        "slab" => {
            // The two closures never overlap, and a `RefCell` would cost the peer time.
            let slab: *mut slab::Slab<Keyed> = &mut slab::Slab::new();
            // SAFETY: as above.
            let push = |tag, top| unsafe { &mut *slab }.insert(Keyed([tag; 2], top));
            let pop = |key| {
                // SAFETY: as above.
                let Keyed(tags, below) = unsafe { &mut *slab }.remove(key);
                (tags[0], below)
            };
            serve_each(|| round(depth, push, pop));
        }
        "bumpalo" => {
            let mut bump: bumpalo::Bump = bumpalo::Bump::new();
            serve_each(|| {
                round(
                    depth,
                    |tag, top| &*bump.alloc(Bumped([tag; 3], top)),
                    |node| (node.0[0], node.1),
                );
                bump.reset();
            });
        }
        "shared_arena" => {
            let pool: shared_arena::Pool<Arena> = shared_arena::Pool::new();
            serve_each(|| {
                round(
                    depth,
                    |tag, top| pool.alloc(Arena([tag; 3], top)),
                    |mut node| (node.0[0], node.1.take()),
                )
            });
        }
        _ => panic!("no contestant {contestant}"),
    }
}

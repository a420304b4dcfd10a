//! Blocks too long for a list, which are joined and cut again outside the tree of gaps.

use segpool::{Buffer, OwnedTwoLevelAllocator};

use super::support::{Piece, layout, memory};
use crate::random::Random;

#[test]
fn neighbours_freed_in_any_order_serve_one_longer_block_at_once() {
    for order in [[0, 1, 2], [2, 1, 0], [0, 2, 1]] {
        let mut bytes = memory(1 << 20);
        let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
        let mut pieces = [1000, 2000, 3000, 8].map(|size| Piece::take(&heap, layout(size, 8)));
        let first = pieces[0].as_ref().unwrap().start;
        order
            .into_iter()
            .for_each(|nth| pieces[nth].take().unwrap().give());
        assert_eq!(Piece::take(&heap, layout(6000, 8)).unwrap().start, first);
        assert_eq!(heap.stats().peak_bytes_held, 6008);
    }
}

#[test]
fn far_more_holes_than_it_remembers_are_reused_and_merge_back() {
    let mut random = Random::new();
    let mut bytes = memory(1 << 20);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    let mut live = Vec::new();
    for _ in 0..if cfg!(miri) { 1 } else { 20 } {
        while live.len() < 100 {
            let wanted = layout(300 + random.below(3000) as usize, 1 << random.below(6));
            live.push(Piece::take(&heap, wanted).unwrap());
        }
        while live.len() > 40 {
            live.swap_remove(random.below(live.len() as u32) as usize)
                .give();
            heap.validate();
        }
    }
    live.into_iter().for_each(Piece::give);
    heap.release_memory();
    assert_eq!((heap.stats().bytes_held, heap.stats().blocks), (0, 0));
}

#[test]
fn what_is_kept_for_later_requests_stays_within_a_limit() {
    let mut bytes = memory(64 << 10);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    let [hole, _] = [20_000, 8].map(|size| Piece::take(&heap, layout(size, 8)).unwrap());
    hole.give();
    heap.release_memory();
    heap.set_byte_limit(3008);
    for served in [true, true, true, false] {
        assert_eq!(Piece::take(&heap, layout(1000, 8)).is_some(), served);
        assert!(heap.stats().bytes_held <= 3008);
    }
}

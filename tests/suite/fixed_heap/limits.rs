//! A byte limit on a fixed heap.

use std::iter::from_fn;

use segpool::{Buffer, OwnedTwoLevelAllocator, UserAllocator};

use super::support::{Piece, layout, memory, memory_for};

#[test]
fn a_limit_holds_whenever_it_is_set_and_can_be_lifted() {
    for used_before in [false, true] {
        let mut bytes = memory_for(8192);
        let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
        if used_before {
            Piece::take(&heap, layout(32, 8)).unwrap().give();
        }
        let fill = || Vec::from_iter(from_fn(|| Piece::take(&heap, layout(16, 8))));
        for (limit, more) in [(0, 0), (1024, 64), (512, 0), (usize::MAX, 448)] {
            heap.set_byte_limit(limit);
            assert_eq!((fill().len(), heap.byte_limit()), (more, limit));
        }
        heap.validate();
    }
}

#[test]
fn an_allocation_grows_up_to_the_limit_and_shrinks_beyond_it() {
    let mut bytes = memory(8192);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    let [idle, mut piece] = [400, 600].map(|size| Piece::take(&heap, layout(size, 8)).unwrap());
    idle.give();
    heap.set_byte_limit(1024);
    assert!(piece.resize(1024) && !piece.resize(1025));
    heap.set_byte_limit(0);
    assert!(piece.resize(1000) && !piece.resize(1001));
    assert_eq!(heap.stats().peak_bytes_held, 1024);
}

#[test]
fn a_limit_covers_the_other_gaps_of_a_borrowed_buffer() {
    let mut bytes = memory(8192);
    let mut buffer = Buffer::new(&mut bytes);
    let [first, _] = [4000, 8].map(|size| buffer.malloc(layout(size, 8)).unwrap());
    // SAFETY: it is live.
    unsafe { buffer.free(first, layout(4000, 8)) };
    let heap = OwnedTwoLevelAllocator::new_in(&mut buffer);
    heap.set_byte_limit(5100);
    let mut pieces = Vec::from_iter(from_fn(|| Piece::take(&heap, layout(1000, 8))));
    assert_eq!(pieces.len(), 5);
    assert!(!pieces[4].resize(1200));
    pieces.remove(0).give();
    assert!(pieces[3].resize(2000));
    assert!(heap.stats().peak_bytes_held <= 5100);
}

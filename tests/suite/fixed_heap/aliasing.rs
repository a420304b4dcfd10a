//! Frees of a `Box` that is still an argument further up the stack, as in `drop(Box::new(1u64))`.
//! Miri fails these if its bytes are touched through another pointer, or others through its own.

use std::alloc::GlobalAlloc;
use std::ptr::{NonNull, slice_from_raw_parts_mut};

use segpool::{Buffer, OwnedTwoLevelAllocator};

use super::support::{Piece, layout, memory, memory_for};

/// Less than a chunk, whole chunks, and a last chunk that the value shares with padding.
const SIZES: [usize; 7] = [1, 7, 8, 9, 16, 21, 300];

/// Numbers the bytes at `start`, and calls `free` while they belong to a `Box` that is an argument.
fn boxed<R>(start: NonNull<u8>, size: usize, free: impl FnOnce(NonNull<u8>) -> R) -> R {
    fn consume<R>(mut value: Box<[u8]>, free: impl FnOnce(NonNull<u8>) -> R) -> R {
        (value.iter_mut().enumerate()).for_each(|(nth, byte)| *byte = nth as u8);
        free(NonNull::new(Box::into_raw(value).cast()).unwrap())
    }
    // SAFETY: every caller has just allocated them, and the box is never dropped.
    let value = unsafe {
        start.write_bytes(0, size);
        Box::from_raw(slice_from_raw_parts_mut(start.as_ptr(), size))
    };
    consume(value, free)
}

fn assert_numbered(start: NonNull<u8>, size: usize) {
    // SAFETY: it is live, and `boxed` has filled it.
    assert!((0..size).all(|nth| unsafe { start.add(nth).read() } == nth as u8));
}

#[test]
fn a_heap_lists_a_box_and_hands_it_out_again() {
    for size in SIZES {
        let mut bytes = memory(16 << 10);
        let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
        let [value, above] = [size, 8].map(|size| Piece::take(&heap, layout(size, 1)).unwrap());
        // SAFETY: it is live.
        boxed(value.start, size, |start| unsafe {
            heap.dealloc(start.as_ptr(), value.layout)
        });
        heap.validate();
        let padded = layout(size.next_multiple_of(8), 1);
        assert_eq!(Piece::take(&heap, padded).unwrap().start, value.start);
        above.give();
    }
}

#[test]
fn a_box_shrinks_or_slides_down_over_itself() {
    for size in SIZES {
        for new_size in [1, size.next_multiple_of(8) + 1] {
            // So small that a growing run gets no margin.
            let mut bytes = memory_for(size.next_multiple_of(8) + 24);
            let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
            let [below, value, above] =
                [16, size, 8].map(|size| Piece::take(&heap, layout(size, 1)).unwrap());
            let expected = if new_size > size {
                below.start
            } else {
                value.start
            };
            below.give();
            heap.release_memory();
            // SAFETY: it is live.
            let moved = boxed(value.start, size, |start| unsafe {
                heap.realloc(start.as_ptr(), value.layout, new_size)
            });
            assert_eq!(moved, expected.as_ptr());
            assert_numbered(NonNull::new(moved).unwrap(), size.min(new_size));
            heap.validate();
            above.give();
        }
    }
}

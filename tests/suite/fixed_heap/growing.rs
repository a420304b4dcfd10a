//! How much a fixed heap copies for buffers that grow by small steps.

use std::alloc::GlobalAlloc;

use segpool::{Buffer, OwnedTwoLevelAllocator};

use super::support::{layout, memory};

/// How often each byte moves while buffers grow in turn, each by its own step.
fn copies(steps: &[usize], rounds: usize, align: usize, room: usize) -> f64 {
    let total = rounds * steps.iter().sum::<usize>();
    let mut bytes = memory(total * room);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    // SAFETY: no step is 0.
    let mut buffers = Vec::from_iter(
        steps
            .iter()
            .map(|&step| unsafe { heap.alloc(layout(step, align)) }),
    );
    let mut copied = 0;
    for round in 1..rounds {
        for (buffer, step) in buffers.iter_mut().zip(steps) {
            let size = round * step;
            // SAFETY: it is live, with that size.
            let grown = unsafe { heap.realloc(*buffer, layout(size, align), size + step) };
            assert!(!grown.is_null());
            copied += if grown == *buffer { 0 } else { size };
            *buffer = grown;
        }
    }
    heap.validate();
    copied as f64 / total as f64
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn buffers_that_grow_in_turn_are_copied_a_few_times_however_long_they_get() {
    let unequal = Vec::from_iter((0..50).map(|nth| 1 + nth * nth * 37 % 200));
    for steps in [&[1; 50][..], &[8; 50], &[100; 50], &[24; 2], &unequal] {
        for (rounds, align, room) in [(40, 1, 4), (300, 64, 4), (300, 8, 2), (1000, 1, 3)] {
            let copies = copies(steps, rounds, align, room);
            assert!(
                copies <= 20.0,
                "{copies} in {rounds} rounds of {steps:?}, {align}, {room}"
            );
        }
    }
}

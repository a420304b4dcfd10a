//! `RangePool` and `offset-allocator` as contestants.

use std::hint::black_box;
use std::ops::Range;

use offset_allocator::{Allocation, Allocator, NodeIndex};
use segpool::RangePool;

use super::protocol::{ready, serve_rounds, timed};
use crate::random::Random;

pub trait Space {
    type Handle;

    /// A space that will have at most `pieces` ranges, taken and free together.
    fn new(capacity: u32, pieces: u32) -> Self;
    fn take(&mut self, len: u32) -> Option<Self::Handle>;
    fn give_back(&mut self, handle: Self::Handle);
}

impl Space for RangePool {
    type Handle = Range<usize>;

    fn new(capacity: u32, _: u32) -> Self {
        Self::new(capacity as usize)
    }

    #[inline]
    fn take(&mut self, len: u32) -> Option<Self::Handle> {
        self.allocate(len as usize)
    }

    #[inline]
    fn give_back(&mut self, handle: Self::Handle) {
        self.free(handle).expect("a live range");
    }
}

impl<N: NodeIndex> Space for Allocator<N> {
    type Handle = Allocation<N>;

    fn new(capacity: u32, pieces: u32) -> Self {
        Self::with_max_allocs(capacity, pieces)
    }

    #[inline]
    fn take(&mut self, len: u32) -> Option<Self::Handle> {
        self.allocate(len)
    }

    #[inline]
    fn give_back(&mut self, handle: Self::Handle) {
        self.free(handle);
    }
}

/// Each step names a slot and a new length for it. A refusal leaves the slot empty.
#[inline(never)]
fn replace<S: Space>(space: &mut S, slots: &mut [Option<S::Handle>], steps: &[(u32, u32)]) {
    for &(slot, len) in black_box(steps) {
        let slot: &mut Option<S::Handle> = &mut slots[slot as usize];
        if let Some(handle) = slot.take() {
            space.give_back(handle);
        }
        *slot = space.take(len);
    }
}

/// The steps are drawn off the clock, and never repeat.
fn serve_churn<S: Space>([steps, longest, live, capacity]: [u32; 4]) {
    let mut random: Random = Random::new();
    let mut draw = |count: u32| {
        Vec::from_iter((0..count).map(|_| (random.below(live), 1 + random.below(longest))))
    };
    let settling: Vec<(u32, u32)> = draw(10 * live);
    let mut slots = Vec::from_iter((0..live).map(|_| None));
    ready();
    // There is at most one free range beside each live one.
    let mut space: S = S::new(capacity, 2 * live + 2);
    replace(&mut space, &mut slots, &settling);
    let mut round = || {
        let steps: Vec<(u32, u32)> = draw(steps);
        timed(|| replace(&mut space, &mut slots, &steps))
    };
    serve_rounds(|rounds| (0..rounds).map(|_| round()).sum());
}

pub fn serve(contestant: &str, numbers: &[u32]) {
    let numbers: [u32; 4] = numbers.try_into().expect("four numbers");
    match contestant {
        "RangePool" => serve_churn::<RangePool>(numbers),
        _ if numbers[3] <= u16::MAX.into() => serve_churn::<Allocator<u16>>(numbers),
        _ => serve_churn::<Allocator<u32>>(numbers),
    }
}

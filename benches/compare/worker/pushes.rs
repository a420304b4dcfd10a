//! Pushing onto many short vectors.

use std::alloc::System;
use std::hint::black_box;

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;
use segpool::PoolAllocator;

use super::protocol::{ready, serve_each};
use crate::random::Random;

/// Takes the allocator as `dyn`, so that every contestant runs the very same machine code between
/// its calls.
type Numbers<'a> = Vec<u64, &'a dyn Allocator>;

#[inline(never)]
fn pushed(allocator: &dyn Allocator, count: u32) -> Numbers<'_> {
    let mut numbers: Numbers = Vec::new_in(allocator);
    (0..count.into()).for_each(|number| numbers.push(number));
    black_box(numbers)
}

/// Pushes one number onto each vector in turn until all have their `lengths`, then drops them.
#[inline(never)]
fn in_turn(vectors: &mut [Numbers], lengths: &[u32]) {
    for number in 0..lengths.iter().copied().max().unwrap_or(0) {
        for (numbers, &length) in vectors.iter_mut().zip(lengths) {
            if number < length {
                numbers.push(number.into());
            }
        }
    }
    for numbers in black_box(vectors) {
        *numbers = Vec::new_in(*numbers.allocator());
    }
}

/// For each of `lengths`, replaces a random vector by one that has been pushed to that length.
#[inline(never)]
fn anew(vectors: &mut [Numbers], lengths: &[u32], random: &mut Random) {
    for &length in lengths {
        let numbers = &mut vectors[random.below(lengths.len() as u32) as usize];
        *numbers = pushed(*numbers.allocator(), length);
    }
}

pub fn serve(contestant: &str, shape: &str, lengths: &[u32]) {
    let allocator: &dyn Allocator = match contestant {
        "PoolAllocator" => &PoolAllocator,
        "System" => &System,
        _ => panic!("no contestant {contestant}"),
    };
    let mut vectors = vec![Numbers::new_in(allocator); lengths.len()];
    let mut random: Random = Random::new();
    ready();
    match shape {
        "pushes in turn" => serve_each(|| in_turn(&mut vectors, lengths)),
        "pushes anew" => serve_each(|| anew(&mut vectors, lengths, &mut random)),
        _ => panic!("no shape {shape}"),
    }
}

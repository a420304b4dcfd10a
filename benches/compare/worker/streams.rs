//! The loops over buffers that are appended to. The `programs` crate shares them.

use std::hint::black_box;
use std::ops::Deref;

use super::handles::Dice;
use super::protocol::{ready, serve_each};

/// The bytes that arrive at a time.
const READ: usize = 64 << 10;

/// Not inlined, so that every contestant runs the same instructions.
#[inline(never)]
fn sum(frame: &[u8]) -> u8 {
    frame.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}

/// A round cuts `numbers[0]` frames of 16 bytes to 4 KiB from a new buffer, and sums each. It keeps one
/// in `numbers[1]` to its end, unless that is 0.
pub fn serve_frames<B: Deref<Target = [u8]>>(
    numbers: &[u32],
    new: impl Fn() -> B,
    append: impl Fn(&mut B, &[u8]),
    split_to: impl Fn(&mut B, usize) -> B,
) {
    let (read, mut dice) = (black_box(vec![1; READ]), Dice(0));
    ready();
    serve_each(|| {
        let (mut input, mut kept) = (new(), Vec::new());
        for index in 0..numbers[0] {
            let length: usize = 16 + dice.below(4096 - 15);
            if input.len() < length {
                append(&mut input, &read);
            }
            let frame: B = split_to(&mut input, length);
            assert_eq!(sum(&frame), length as u8);
            if index.checked_rem(numbers[1]) == Some(0) {
                kept.push(frame);
            }
        }
        black_box(&kept);
    });
}

/// A round grows the buffers that `new` gives, in turn, to `numbers[0]` bytes each, and drops them.
pub fn serve_growing<B>(numbers: &[u32], new: impl Fn() -> [B; 4], append: impl Fn(&mut B, &[u8])) {
    let read: Vec<u8> = black_box(vec![1; READ]);
    ready();
    serve_each(|| {
        let mut buffers: [B; 4] = new();
        for _ in 0..numbers[0] as usize / READ {
            buffers.iter_mut().for_each(|buffer| append(buffer, &read));
        }
        black_box(&buffers);
    });
}

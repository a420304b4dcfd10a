//! The loops over buffers that are appended to. The `programs` crate shares them.

use std::hint::black_box;
use std::io::{self, Read};
use std::ops::Deref;

use super::handles::Dice;
use super::protocol::{ready, serve_each};

/// The most bytes that arrive at a time, and the room that each read asks for.
pub const READ: usize = 64 << 10;

/// It gives the same bytes at each read.
pub struct Socket(Vec<u8>);

impl Socket {
    /// Not inlined, as a system call would not be. The caller copies them to its room, initialised or not.
    #[inline(never)]
    pub fn receive(&mut self, room: usize) -> &[u8] {
        &self.0[..room.min(self.0.len())]
    }
}

impl Read for Socket {
    #[inline]
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let bytes: &[u8] = self.receive(room.len());
        room[..bytes.len()].copy_from_slice(bytes);
        Ok(bytes.len())
    }
}

/// Not inlined, so that every contestant runs the same instructions.
#[inline(never)]
fn sum(frame: &[u8]) -> u8 {
    frame.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}

/// A round cuts `numbers[0]` frames of `numbers[4]` to `numbers[2]` bytes from a new buffer, and sums each. It keeps one
/// in `numbers[1]` to its end, unless that is 0. Each read gives `numbers[3]` bytes.
pub fn serve_frames<B: Deref<Target = [u8]>>(
    numbers: &[u32],
    new: impl Fn() -> B,
    read: impl Fn(&mut B, &mut Socket),
    split_to: impl Fn(&mut B, usize) -> B,
) {
    let (mut socket, mut dice) = (Socket(black_box(vec![1; numbers[3] as usize])), Dice(0));
    let (shortest, longest) = (numbers[4] as usize, numbers[2] as usize);
    ready();
    serve_each(|| {
        let (mut input, mut kept) = (new(), Vec::new());
        for index in 0..numbers[0] {
            let length: usize = shortest + dice.below(longest - shortest + 1);
            while input.len() < length {
                read(&mut input, &mut socket);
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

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
    read: impl Fn(&mut B, &mut Socket) -> Option<()>,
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
                read(&mut input, &mut socket).expect("room");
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

/// A round reads a stream of frames of 16 to 256 bytes, and keeps one in 100 until it is refused.
pub fn serve_keeping<B: Deref<Target = [u8]>, F>(
    new: impl Fn() -> B,
    read: impl Fn(&mut B, &mut Socket) -> Option<()>,
    skip: impl Fn(&mut B, usize),
    keep: impl Fn(&mut B, usize) -> Option<F>,
) {
    let (mut socket, mut dice) = (Socket(black_box(vec![1; READ])), Dice(0));
    // More than there will be, so that the handles never move.
    let mut kept: Vec<F> = Vec::with_capacity(1 << 18);
    let mut next_frame = |input: &mut B| {
        let length: usize = 16 + dice.below(241);
        while input.len() < length {
            read(input, &mut socket)?;
        }
        Some(length)
    };
    ready();
    serve_each(|| {
        let mut input: B = new();
        kept.clear();
        kept.extend(std::iter::from_fn(|| {
            for _ in 1..100 {
                let length: usize = next_frame(&mut input)?;
                skip(&mut input, length);
            }
            let length: usize = next_frame(&mut input)?;
            keep(&mut input, length)
        }));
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

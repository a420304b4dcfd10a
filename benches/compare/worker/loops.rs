//! The timed loops. Each mirrors its namesake in `peers/loops.hpp`, unchecked indexing included.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

pub use super::escape::escape;
use super::protocol::{ready, serve_each, serve_rounds, timed};
use crate::random::Random;
use crate::work::SHRINK;

/// A supply of 32-byte chunks or values.
pub trait Chunks {
    type Handle;

    /// Takes one and writes `tag` to it.
    fn take(&mut self, tag: u64) -> Self::Handle;

    /// # Safety
    /// `handle` came from `take` and is given once.
    unsafe fn give(&mut self, handle: Self::Handle);
}

/// A supply of memory of any size.
pub trait Runs {
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>>;

    /// # Safety
    /// `start` is a live run of `bytes`.
    unsafe fn give(&mut self, start: NonNull<u8>, bytes: usize);

    /// # Safety
    /// As for `give`, and `kept` is less.
    unsafe fn shrink(&mut self, _start: NonNull<u8>, _bytes: usize, _kept: usize) -> NonNull<u8> {
        unreachable!("only video frames shrink")
    }
}

/// Writes to every byte that it takes, so that all of it is resident.
pub struct Filling<R>(pub R);

impl<R: Runs> Runs for Filling<R> {
    fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        // SAFETY: they have just been taken.
        (self.0.take(bytes)).inspect(|start| unsafe { start.write_bytes(1, bytes) })
    }

    unsafe fn give(&mut self, start: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.0.give(start, bytes) }
    }
}

/// # Safety
/// `chunk` has just been allocated, for a `u64` or more.
#[inline(always)]
pub unsafe fn written(chunk: Option<NonNull<u8>>, tag: u64) -> NonNull<u8> {
    let chunk: NonNull<u8> = chunk.expect("memory");
    // SAFETY: the caller's promise.
    unsafe { chunk.cast::<u64>().write(tag) };
    escape(chunk.as_ptr());
    chunk
}

/// Room for handles, already resident.
pub fn slots<T>(count: usize) -> Vec<MaybeUninit<T>> {
    let mut slots: Vec<MaybeUninit<T>> = Box::new_uninit_slice(count).into_vec();
    // SAFETY: any bytes will do.
    unsafe { slots.as_mut_ptr().write_bytes(1, count) };
    escape(slots.as_ptr());
    slots
}

/// `order` is a permutation of the slots.
#[inline(never)]
pub fn batch<C: Chunks>(chunks: &mut C, slots: &mut [MaybeUninit<C::Handle>], order: &[u32]) {
    escape(chunks);
    for (tag, slot) in slots.iter_mut().enumerate() {
        slot.write(chunks.take(tag as u64));
    }
    for &slot in order {
        // SAFETY: every slot was filled above and is named once.
        unsafe { chunks.give(slots.get_unchecked(slot as usize).assume_init_read()) };
    }
}

#[inline(never)]
pub fn fresh<C: Chunks>(create: impl Fn() -> C, count: u32) {
    let mut chunks: C = create();
    escape(&raw mut chunks);
    for tag in 0..count {
        chunks.take(tag.into());
    }
}

/// `steps` frees or shrinks only the slots that it, or an earlier call, has filled.
#[inline(never)]
fn script<R: Runs>(runs: &mut R, slots: &mut [MaybeUninit<(NonNull<u8>, usize)>], steps: &[u32]) {
    escape(runs);
    for step in steps.chunks_exact(2) {
        let bytes: usize = (step[1] & !SHRINK) as usize;
        // SAFETY: `Work::script` counted the slots, and its steps are as described above.
        unsafe {
            let slot = slots.get_unchecked_mut(step[0] as usize);
            if step[1] == 0 {
                let (start, bytes) = slot.assume_init();
                runs.give(start, bytes);
            } else if step[1] < SHRINK {
                let (start, _) = *slot.write((runs.take(bytes).expect("memory"), bytes));
                start.write(1);
                escape(start.as_ptr());
            } else {
                let (start, old) = slot.assume_init();
                slot.write((runs.shrink(start, old, bytes), bytes));
            }
        }
    }
}

pub fn serve_chunks<C: Chunks>(mut chunks: C, order: &[u32]) {
    let mut slots = slots::<C::Handle>(order.len());
    ready();
    serve_each(|| batch(&mut chunks, &mut slots, order));
}

/// Draws a new round of replacements, each of a random slot by the size that a random one began with.
fn redraw(round: &mut [u32], setup: &[u32], random: &mut Random) {
    let live: u32 = setup.len() as u32 / 2;
    for steps in round.chunks_exact_mut(4) {
        let slot: u32 = random.below(live);
        steps.copy_from_slice(&[slot, 0, slot, setup[2 * random.below(live) as usize + 1]]);
    }
}

/// Serves a script or a churn, whose steps `run` carries out.
fn serve_steps(shape: &str, numbers: &[u32], mut run: impl FnMut(&[u32])) {
    let (setup, round): (&[u32], &[u32]) = numbers[2..].split_at(2 * numbers[1] as usize);
    let (mut round, mut random) = (round.to_vec(), Random::new());
    ready();
    run(setup);
    let mut time_round = || {
        if shape == "churn" {
            redraw(&mut round, setup, &mut random);
        }
        timed(|| run(&round))
    };
    serve_rounds(|rounds| (0..rounds).map(|_| time_round()).sum());
}

pub fn serve_runs(mut runs: impl Runs, shape: &str, numbers: &[u32]) {
    let mut slots = slots(numbers[0] as usize);
    serve_steps(shape, numbers, |steps| script(&mut runs, &mut slots, steps));
}

//! Work whose memory is measured. Each ends with a trimming call, and pauses before and after it.

use std::ptr::dangling_mut;
use std::sync::Barrier;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::protocol::{pause, ready};
use crate::supply::{Global, Supply};

/// How often a phase pauses while it takes, and again while it frees.
const PAUSES: usize = 8;

/// Room for pointers, already resident.
fn slots(count: usize) -> Vec<AtomicPtr<u8>> {
    (0..count).map(|_| AtomicPtr::new(dangling_mut())).collect()
}

fn fill(slots: &[AtomicPtr<u8>], bytes: usize) {
    for slot in slots {
        slot.store(Global.filled(bytes), Relaxed);
    }
}

/// # Safety
/// `fill` has filled each of `slots` with `bytes`, and none is freed twice.
unsafe fn free<'a>(slots: impl IntoIterator<Item = &'a AtomicPtr<u8>>, bytes: usize) {
    for slot in slots {
        // SAFETY: the caller's promise.
        unsafe { Global.give(slot.load(Relaxed), bytes) };
    }
}

fn finish(mut supply: impl Supply) {
    pause(false);
    supply.trim();
    pause(true);
}

/// Takes `total` bytes of each size in turn and frees them, apart from one allocation in
/// `kept_one_in`, unless that is 0.
pub fn phases(total: usize, kept_one_in: usize, sizes: &[u32]) {
    let slots = slots(total / *sizes.iter().min().expect("a size") as usize);
    ready();
    for bytes in sizes.iter().map(|&size| size as usize) {
        let slots = &slots[..total / bytes];
        let parts = slots.chunks(slots.len().div_ceil(PAUSES));
        for part in parts.clone() {
            fill(part, bytes);
            pause(false);
        }
        let mut kept = (0usize..).map(|index| index.checked_rem(kept_one_in) == Some(0));
        for part in parts {
            // SAFETY: filled above, and the parts do not overlap.
            unsafe { free(part.iter().filter(|_| kept.next() == Some(false)), bytes) };
            pause(false);
        }
    }
    finish(Global);
}

/// Runs the steps of a script once. None of them shrinks.
pub fn script(mut supply: impl Supply, numbers: &[u32]) {
    let mut slots = vec![(dangling_mut(), 1); numbers[0] as usize];
    ready();
    for step in numbers[2..].chunks_exact(2) {
        let slot = &mut slots[step[0] as usize];
        match step[1] as usize {
            // SAFETY: a script frees only the slots that it has filled.
            0 => unsafe { supply.give(slot.0, slot.1) },
            bytes => *slot = (supply.filled(bytes), bytes),
        }
    }
    finish(supply);
}

/// Does `work` on one new thread after another, and trims while they all idle.
fn then_idle(threads: usize, work: impl Fn() + Sync) {
    let (worked, trimmed) = (Barrier::new(2), Barrier::new(threads + 1));
    ready();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                work();
                worked.wait();
                trimmed.wait();
            });
            worked.wait();
        }
        finish(Global);
        trimmed.wait();
    });
}

/// A thread takes nodes of 32 bytes and frees them in `order`.
pub fn idle_thread(order: &[u32]) {
    let slots = slots(order.len());
    then_idle(1, || {
        fill(&slots, 32);
        // SAFETY: `order` names each slot once.
        unsafe { free(order.iter().map(|&slot| &slots[slot as usize]), 32) };
    });
}

/// Each thread takes and frees 1,000 allocations of each size from 8 to 128 bytes.
pub fn idle_threads(threads: usize) {
    let slots = slots(1000);
    then_idle(threads, || {
        for bytes in (8..=128).step_by(8) {
            fill(&slots, bytes);
            // SAFETY: just filled, and one thread works at a time.
            unsafe { free(&slots, bytes) };
        }
    });
}

//! Work whose memory is measured. Each ends with a trimming call, and pauses before and after it.

use std::sync::{Barrier, Mutex};
use std::thread;

use crate::protocol::{pause, ready};

type Slot = Option<Box<[u8]>>;

/// Room for handles, already resident.
fn slots(count: usize) -> Vec<Slot> {
    (0..count).map(|_| std::hint::black_box(None)).collect()
}

fn fill(slots: &mut [Slot], bytes: usize) {
    slots.fill_with(|| Some(vec![1; bytes].into()));
    std::hint::black_box(slots);
}

fn finish() {
    pause();
    crate::heap::trim();
    pause();
}

/// Takes `total` bytes of each size in turn and frees them, apart from one allocation in `kept_one_in`.
pub fn phases(total: usize, kept_one_in: usize, sizes: &[u32]) {
    let mut slots: Vec<Slot> = slots(total / *sizes.iter().min().expect("a size") as usize);
    ready();
    for bytes in sizes.iter().map(|&size| size as usize) {
        fill(&mut slots[..total / bytes], bytes);
        for group in slots[..total / bytes].chunks_mut(kept_one_in) {
            std::mem::forget(group[0].take());
            group.fill(None);
        }
    }
    finish();
}

/// One new thread after another takes and frees 1,000 allocations of each size from 8 to 128 bytes, and then idles.
pub fn idle_threads(threads: usize) {
    let slots: Mutex<Vec<Slot>> = Mutex::new(slots(1000));
    let (worked, trimmed) = (Barrier::new(2), Barrier::new(threads + 1));
    let work = || {
        for bytes in (8..=128).step_by(8) {
            let mut slots = slots.lock().expect("no panic");
            fill(&mut slots, bytes);
            slots.fill(None);
        }
        worked.wait();
        trimmed.wait();
    };
    ready();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(work);
            worked.wait();
        }
        finish();
        trimmed.wait();
    });
}

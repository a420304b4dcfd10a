//! What stays resident, asked of the system page by page, so that other tests do not count.

use std::collections::BTreeSet;

use segpool::{Budget, RunBuf};

use super::MIB;
use crate::full_cache::full_cache;
use crate::support::page_size;

#[cfg(unix)]
fn is_resident(page: usize) -> bool {
    // An emulator answers for each of its host's pages.
    let mut flags = vec![0u8; page_size() / 4096];
    let start = std::ptr::without_provenance_mut(page);
    // SAFETY: there is a byte for each page, and it fails if one is not mapped.
    let mapped = unsafe { libc::mincore(start, page_size(), flags.as_mut_ptr()) == 0 };
    mapped && flags.iter().any(|flags| flags & 1 == 1)
}

#[cfg(windows)]
fn is_resident(page: usize) -> bool {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn K32QueryWorkingSetEx(process: isize, entry: &mut [usize; 2], bytes: u32) -> i32;
    }
    let (this_process, mut entry) = (-1, [page, 0]);
    let bytes = size_of_val(&entry) as u32;
    // SAFETY: an entry is an address and a word for its flags.
    let status = unsafe { K32QueryWorkingSetEx(this_process, &mut entry, bytes) };
    assert_ne!(status, 0);
    entry[1] & 1 == 1
}

/// Every page that a budget's buffers have lain in.
struct Pages {
    size: usize,
    seen: BTreeSet<usize>,
}

impl Pages {
    fn new() -> Self {
        Self {
            size: page_size(),
            seen: BTreeSet::new(),
        }
    }

    fn filled<'b>(&mut self, bytes: usize, budget: &'b Budget) -> RunBuf<&'b Budget> {
        let mut buffer = RunBuf::with_capacity_in(bytes, budget);
        buffer.resize(bytes, 1);
        let start = buffer.as_ptr().addr();
        self.seen
            .extend(start / self.size..(start + bytes).div_ceil(self.size));
        buffer
    }

    fn resident(&self) -> usize {
        let starts = self.seen.iter().map(|page| page * self.size);
        starts.filter(|&start| is_resident(start)).count() * self.size
    }
}

/// Runs the calling test again in a process of its own, and says whether this is that process. Another test may
/// map and fill the addresses of blocks that have gone back, which would then count as resident.
fn is_by_itself() -> bool {
    if std::env::var_os("SEGPOOL_BY_ITSELF").is_some() {
        return true;
    }
    let output = crate::this_program::this_program(&[])
        .args([std::thread::current().name().unwrap(), "--exact"])
        .env("SEGPOOL_BY_ITSELF", "1")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("ok. 1 passed"), "{said}");
    false
}

#[test]
fn memory_follows_the_limit_past_survivors_with_no_call_from_the_user() {
    if !is_by_itself() {
        return;
    }
    let (budget, mut pages) = (Budget::new(16 * MIB), Pages::new());
    let mut survivors = Vec::new();
    // No size fits the holes that the one before has left.
    for bytes in [8 << 10, 80 << 10, 700 << 10, 5 * MIB] {
        let mut phase = Vec::new();
        while budget.available() >= bytes {
            phase.push(pages.filled(bytes, &budget));
        }
        assert!(
            pages.resident() <= 24 * MIB,
            "{} at {bytes}",
            pages.resident()
        );
        for mut survivor in phase.into_iter().step_by((64usize << 10).div_ceil(bytes)) {
            survivor.truncate(1);
            survivor.shrink_to_fit();
            survivors.push(survivor);
        }
    }
    assert!(pages.resident() > 8 * MIB);
    budget.set_limit(MIB);
    let resident = pages.resident();
    assert!(resident <= MIB * 3 / 2 + 2 * pages.size, "{resident}");
}

#[test]
fn a_full_cache_stays_within_the_promise_on_pages_of_any_size() {
    let (budget, mut pages) = (Budget::new(16 * MIB), Pages::new());
    let _cache = full_cache(&budget, 5000, |bytes| pages.filled(bytes, &budget));
    assert!(
        (16 * MIB..=24 * MIB).contains(&pages.resident()),
        "{}",
        pages.resident()
    );
}

#[test]
fn holes_of_a_quarter_of_the_limit_stay_within_the_promise() {
    if !is_by_itself() {
        return;
    }
    // Each scratch buffer leaves a longer run in wait, which the next buffer may take.
    for (scratch, kept) in [(2304, 2048), (2560, 2048), (4608, 4160), (5632, 4160)] {
        let (budget, mut pages) = (Budget::new(4 * MIB), Pages::new());
        drop(pages.filled(4 * MIB, &budget));
        let mut buffers = Vec::new();
        for (scratch, kept) in [(scratch, kept), (44 << 10, 32832)] {
            while budget.available() >= scratch {
                (0..1100).for_each(|_| drop(RunBuf::with_capacity_in(64, &budget)));
                drop(pages.filled(scratch, &budget));
                buffers.push(pages.filled(kept, &budget));
            }
            let resident = pages.resident();
            assert!(resident <= 6 * MIB, "{resident} after {scratch}, {kept}");
            let mut turns = (0..4).cycle();
            buffers.retain(|_| turns.next() != Some(0));
        }
    }
}

//! Finds the rows of adjacent allocations among those that a cache gives back, in any order.
//!
//! A pool takes a row back for about the price of one chunk, and a program that drops a tree frees
//! neighbours close together, though seldom one after another.

use core::ptr::NonNull;

const BITS: usize = u64::BITS as usize;
/// The window's length, in allocations.
const PLACES: usize = BITS * BITS;

/// Calls `visit` with the start and the length of each row among `starts`, which are `size` bytes
/// each, 16 KiB at most. A row ends where they stray from a window around an earlier one.
///
/// `visit` is also told whether the row is a stray: alone in its window, and so one of `starts`
/// itself. Of any other pointer only the address is good.
#[inline(always)]
pub(super) fn for_each_row(
    mut starts: impl Iterator<Item = NonNull<u8>>,
    size: usize,
    mut visit: impl FnMut(NonNull<u8>, usize, bool),
) {
    // Exact for the multiples of `size` in a window.
    let reciprocal = (1u64 << 32) / size as u64 + 1;
    let (mut words, mut pending) = ([0u64; BITS], starts.next());
    while let Some(centre) = pending.take() {
        let base = centre.addr().get().wrapping_sub(PLACES / 2 * size);
        // A bit for each word that has one.
        let mut used = 0u64;
        for start in starts.by_ref() {
            let offset = start.addr().get().wrapping_sub(base);
            let place = ((offset as u64).wrapping_mul(reciprocal) >> 32) as usize % PLACES;
            if place * size != offset {
                pending = Some(start);
                break;
            }
            words[place / BITS] |= 1 << (place % BITS);
            used |= 1 << (place / BITS);
        }
        if used == 0 {
            visit(centre, 1, true);
            continue;
        }
        words[BITS / 2] |= 1;
        used |= 1 << (BITS / 2);
        let mut emit = |first: usize, end: usize| {
            let start = centre.as_ptr().with_addr(base.wrapping_add(first * size));
            if let Some(start) = NonNull::new(start).filter(|_| end > first) {
                visit(start, end - first, false);
            }
        };
        let (mut first, mut end) = (0, 0);
        while used != 0 {
            let index = used.trailing_zeros() as usize;
            let mut word = core::mem::take(&mut words[index]);
            used &= used - 1;
            while word != 0 {
                let low = word.trailing_zeros() as usize;
                if index * BITS + low != end {
                    emit(first, end);
                    first = index * BITS + low;
                }
                end = index * BITS + low + (word >> low).trailing_ones() as usize;
                word &= word.wrapping_add(1 << low);
            }
        }
        emit(first, end);
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    fn rows(addresses: &[usize], size: usize) -> Vec<(usize, usize)> {
        let pointer = |&address| NonNull::new(core::ptr::without_provenance_mut(address)).unwrap();
        let mut rows = Vec::new();
        for_each_row(addresses.iter().map(pointer), size, |start, count, _| {
            rows.push((start.addr().get(), count));
        });
        rows
    }

    #[test]
    fn shuffled_neighbours_make_one_row() {
        for size in [8, 24, 640, 14 << 10] {
            let addresses = Vec::from_iter((0..2003).map(|n| 4096 + n * 77 % 2003 * size));
            assert_eq!(rows(&addresses, size), [(4096, 2003)]);
        }
    }

    #[test]
    fn every_allocation_is_in_exactly_one_row() {
        for (size, spread) in [(8, 3000), (24, 6000), (16 << 10, 50_000)] {
            // Every other hundred is out of step, as if from another block.
            let address = |n: usize| 8 + n * 7919 % spread * size + (n / 100 % 2) * ((1 << 30) + 8);
            let mut addresses = Vec::from_iter((0..2500).map(address));
            let each = |(start, count)| (0..count).map(move |n| start + n * size);
            let mut found = Vec::from_iter(rows(&addresses, size).into_iter().flat_map(each));
            found.sort_unstable();
            addresses.sort_unstable();
            assert_eq!(found, addresses);
        }
    }
}

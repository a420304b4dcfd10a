//! Vectors of a fixed length, which may be refused and can be lent to the index.

use alloc::vec::Vec;
use core::cell::Cell;

pub(super) fn filled<T: Clone>(value: T, len: usize) -> Option<Vec<T>> {
    let mut table = Vec::new();
    table.try_reserve_exact(len).ok()?;
    table.resize(len, value);
    Some(table)
}

/// Whether the heap grants `bytes` in one piece. No page is touched.
///
/// A system that overcommits judges each request alone. It would grant tables that together exceed
/// its memory, and kill the process that filled them.
pub(super) fn heap_grants(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let granted = probe.try_reserve_exact(bytes).is_ok();
    // An allocation that is never used may be optimised into a success.
    core::hint::black_box(&mut probe);
    granted
}

#[inline]
pub(super) fn lend<T>(table: &mut [T]) -> &[Cell<T>] {
    Cell::from_mut(table).as_slice_of_cells()
}

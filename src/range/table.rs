//! Asking the heap about tables, and lending them to a summary.

use alloc::vec::Vec;
use core::cell::Cell;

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

/// Keeping the cells out of the owner leaves that `Sync`.
#[inline]
pub(super) fn lend<T>(table: &mut [T]) -> &[Cell<T>] {
    Cell::from_mut(table).as_slice_of_cells()
}

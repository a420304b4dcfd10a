//! Zeroed tables, whose pages the system supplies only as they are written.

use alloc::alloc::{Layout, alloc_zeroed};
use alloc::boxed::Box;
use core::ptr::{NonNull, slice_from_raw_parts_mut};

/// # Safety
/// All zeroes must be a value of the type.
pub(crate) unsafe trait Zeroable {}

// SAFETY: an integer.
unsafe impl Zeroable for u8 {}
// SAFETY: an integer.
unsafe impl Zeroable for u32 {}
// SAFETY: an integer.
unsafe impl Zeroable for u64 {}
// SAFETY: integers.
unsafe impl<const N: usize> Zeroable for [i32; N] {}

/// Like `vec![0; len]`, but `None` if the heap refuses.
pub(crate) fn zeroed<T: Zeroable>(len: usize) -> Option<Box<[T]>> {
    let layout = Layout::array::<T>(len).ok()?;
    let start: NonNull<T> = match layout.size() {
        0 => NonNull::dangling(),
        // SAFETY: the size is not 0.
        _ => NonNull::new(unsafe { alloc_zeroed(layout) })?.cast(),
    };
    // SAFETY: it is empty, or from the global allocator with this slice's layout, and `T` is
    // `Zeroable`.
    Some(unsafe { Box::from_raw(slice_from_raw_parts_mut(start.as_ptr(), len)) })
}

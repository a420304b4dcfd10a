//! Measuring a value that may have borrowed from itself.

use core::mem::ManuallyDrop;
use core::ptr::NonNull;

/// The size of a value that has been dropped. Measuring needs a reference, and one made before the
/// drop would end the borrows that a pinned future holds of itself, and that its destructor uses.
///
/// # Safety
/// `value` was valid until it was dropped in place, and its memory has not been freed or written since.
#[inline(always)]
pub(crate) unsafe fn size_of_dropped<T: ?Sized>(value: NonNull<T>) -> usize {
    // SAFETY: `ManuallyDrop` has the layout of its value, and may be referred to after that is dropped.
    size_of_val(unsafe { &*(value.as_ptr() as *const ManuallyDrop<T>) })
}

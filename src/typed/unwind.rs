//! Cleaning up after user code that panics.

use core::mem::ManuallyDrop;
use core::ptr::NonNull;

/// Runs its closure when dropped, unless it is cancelled first.
pub(crate) struct Finally<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Finally<F> {
    #[inline]
    pub(crate) fn cancel(self) {
        let _ = ManuallyDrop::new(self);
    }
}

impl<F: FnMut()> Drop for Finally<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Writes `init(0)` to `init(len - 1)` at `first`. If one panics, those before it are dropped.
///
/// # Safety
/// `first` is aligned, and valid for writes of `len` values.
#[inline]
pub(crate) unsafe fn fill<T>(
    first: NonNull<T>,
    len: usize,
    mut init: impl FnMut(usize) -> T,
) -> NonNull<[T]> {
    /// Invariant: these values are initialised.
    struct Filled<T>(NonNull<[T]>);

    impl<T> Drop for Filled<T> {
        fn drop(&mut self) {
            // SAFETY: the invariant on `Filled`.
            unsafe { self.0.drop_in_place() }
        }
    }

    let mut filled: Filled<T> = Filled(NonNull::slice_from_raw_parts(first, 0));
    for index in 0..len {
        let value: T = init(index);
        // SAFETY: the caller's promise.
        unsafe { first.as_ptr().wrapping_add(index).write(value) };
        filled.0 = NonNull::slice_from_raw_parts(first, index + 1);
    }
    // Its captures may panic too, and the guard must still be there.
    drop(init);
    ManuallyDrop::new(filled).0
}

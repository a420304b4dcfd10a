//! Cleaning up after user code that panics.

use core::mem::ManuallyDrop;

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

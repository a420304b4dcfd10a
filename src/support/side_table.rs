//! Memory for a table that makes a busy pool quicker.

use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

/// A box from the system's allocator. The global allocator may be the very pool that wants the table,
/// and that pool's source and limits are the user's. Without `std` there are no tables.
pub(crate) struct SideTable<T>(
    /// Invariant: a `T` that we own, from `System`.
    NonNull<T>,
);

// SAFETY: it owns a `T`, as a `Box` does.
unsafe impl<T: Send> Send for SideTable<T> {}
// SAFETY: likewise.
unsafe impl<T: Sync> Sync for SideTable<T> {}

impl<T> SideTable<T> {
    /// `None` if there is no memory, and then the pool does without.
    ///
    /// # Safety
    /// All zeros are a valid `T`.
    pub(crate) unsafe fn zeroed() -> Option<Self> {
        const { assert!(size_of::<T>() > 0) };
        #[cfg(feature = "std")]
        {
            use std::alloc::{GlobalAlloc, Layout, System};
            // SAFETY: the size is not 0.
            NonNull::new(unsafe { System.alloc_zeroed(Layout::new::<T>()) }.cast()).map(Self)
        }
        #[cfg(not(feature = "std"))]
        None
    }

    #[cfg(segpool_shards)]
    pub(crate) fn into_raw(self) -> *mut T {
        core::mem::ManuallyDrop::new(self).0.as_ptr()
    }

    /// # Safety
    /// `table` is null, or came from `into_raw` and is not used again.
    #[cfg(segpool_shards)]
    pub(crate) unsafe fn from_raw(table: *mut T) -> Option<Self> {
        NonNull::new(table).map(Self)
    }
}

impl<T> Deref for SideTable<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the invariant on the pointer.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for SideTable<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the invariant on the pointer.
        unsafe { self.0.as_mut() }
    }
}

#[cfg(feature = "std")]
impl<T> Drop for SideTable<T> {
    fn drop(&mut self) {
        use std::alloc::{GlobalAlloc, Layout, System};
        // SAFETY: the invariant on the pointer, which is not used again.
        unsafe { self.0.drop_in_place() };
        // SAFETY: likewise.
        unsafe { System.dealloc(self.0.as_ptr().cast(), Layout::new::<T>()) }
    }
}

//! What every allocator here does alike: empty layouts, zeroing, moving, and never unwinding.

use core::alloc::Layout;
use core::ptr::{self, NonNull};

use crate::fault::without_unwinding;

/// The part of an allocator that is its own. No layout that it sees has size 0.
///
/// # Safety
/// What `take` returns fits the layout, and stays valid until it is given back or the allocator
/// and all its copies are gone.
///
/// A pointer that comes back from a `Box` may cover only its value. The fast paths write a link
/// through it and hand it out again, to which Stacked Borrows may object.
pub(super) unsafe trait RawAllocator {
    fn take(&self, layout: Layout) -> Option<NonNull<u8>>;

    /// Like `take`, but only if that is cheaper than writing the zeroes.
    fn take_zeroed(&self, _: Layout) -> Option<NonNull<u8>> {
        None
    }

    /// # Safety
    /// `start` came from this allocator with this `layout`, and is not used again.
    unsafe fn give(&self, start: NonNull<u8>, layout: Layout);

    /// Resizes an allocation, where that is cheaper than taking, copying and giving.
    ///
    /// # Safety
    /// As for `give`, if it succeeds.
    unsafe fn resize(&self, start: NonNull<u8>, old: Layout, new: Layout) -> Resized;
}

pub(super) enum Resized {
    /// The outcome; `None` if there is no memory.
    To(Option<NonNull<u8>>),
    /// It has to be copied.
    NotInPlace,
}

#[inline(always)]
pub(super) fn allocate(allocator: &impl RawAllocator, layout: Layout) -> Option<NonNull<u8>> {
    match layout.size() {
        0 => NonNull::new(ptr::without_provenance_mut(layout.align())),
        _ => without_unwinding(|| allocator.take(layout)),
    }
}

#[inline]
pub(super) fn allocate_zeroed(
    allocator: &impl RawAllocator,
    layout: Layout,
) -> Option<NonNull<u8>> {
    let zeroed: Option<NonNull<u8>> = (layout.size() > 0)
        .then(|| allocator.take_zeroed(layout))
        .flatten();
    zeroed.or_else(|| {
        let start: NonNull<u8> = allocate(allocator, layout)?;
        // SAFETY: the memory has just been allocated with this size.
        unsafe { start.write_bytes(0, layout.size()) };
        Some(start)
    })
}

/// # Safety
/// `start` came from `allocator` with this `layout`, and is not used again.
#[inline(always)]
pub(super) unsafe fn deallocate(allocator: &impl RawAllocator, start: NonNull<u8>, layout: Layout) {
    if layout.size() > 0 {
        // SAFETY: the caller's promise.
        without_unwinding(|| unsafe { allocator.give(start, layout) });
    }
}

/// Changes size, alignment or both. On failure the allocation is as it was.
///
/// # Safety
/// As for `deallocate` with `old`, if it succeeds.
#[inline]
pub(super) unsafe fn reallocate(
    allocator: &impl RawAllocator,
    start: NonNull<u8>,
    old: Layout,
    new: Layout,
) -> Option<NonNull<u8>> {
    let kept: usize = old.size().min(new.size());
    if kept > 0 {
        // SAFETY: the caller's promise.
        let resized: Resized = without_unwinding(|| unsafe { allocator.resize(start, old, new) });
        if let Resized::To(outcome) = resized {
            return outcome;
        }
    }
    let moved: NonNull<u8> = allocate(allocator, new)?;
    // SAFETY: both are live, so they are apart, and both hold `kept` bytes.
    unsafe { moved.copy_from_nonoverlapping(start, kept) };
    // SAFETY: the caller's promise.
    unsafe { deallocate(allocator, start, old) };
    Some(moved)
}

/// Implements `GlobalAlloc` for a `RawAllocator`.
macro_rules! impl_global_alloc {
    ([$($generics:tt)*] $allocator:ty) => {
        const _: () = {
            use core::alloc::{GlobalAlloc, Layout};
            use core::ptr::{NonNull, null_mut};
            use $crate::allocators::interface;

            // SAFETY: `RawAllocator` promises what this trait does, and `interface` never unwinds.
            unsafe impl<$($generics)*> GlobalAlloc for $allocator {
                #[inline]
                unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                    interface::allocate(self, layout).map_or(null_mut(), NonNull::as_ptr)
                }

                #[inline]
                unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
                    interface::allocate_zeroed(self, layout).map_or(null_mut(), NonNull::as_ptr)
                }

                #[inline]
                unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
                    // SAFETY: it was allocated, so it is not null.
                    let start: NonNull<u8> = unsafe { NonNull::new_unchecked(start) };
                    // SAFETY: the caller's promise.
                    unsafe { interface::deallocate(self, start, layout) }
                }

                #[inline]
                unsafe fn realloc(&self, start: *mut u8, old: Layout, new_size: usize) -> *mut u8 {
                    let request = NonNull::new(start).zip(Layout::from_size_align(new_size, old.align()).ok());
                    // SAFETY: the caller's promise.
                    let moved = request.and_then(|(start, new)| unsafe { interface::reallocate(self, start, old, new) });
                    moved.map_or(null_mut(), NonNull::as_ptr)
                }
            }
        };
    };
}

/// Implements `Allocator` for a `RawAllocator`, if the feature is on.
macro_rules! impl_allocator {
    ([$($generics:tt)*] $allocator:ty) => {
        #[cfg(feature = "allocator-api2")]
        const _: () = {
            use allocator_api2::alloc::{AllocError, Allocator};
            use core::alloc::Layout;
            use core::ptr::NonNull;
            use $crate::allocators::interface;

            type Granted = Result<NonNull<[u8]>, AllocError>;

            #[inline]
            fn granted(start: Option<NonNull<u8>>, layout: Layout) -> Granted {
                Ok(NonNull::slice_from_raw_parts(start.ok_or(AllocError)?, layout.size()))
            }

            // SAFETY: `RawAllocator` promises what this trait does. Exactly the size asked for is
            // granted, so only that layout fits.
            #[cfg_attr(docsrs, doc(cfg(feature = "allocator-api2")))]
            unsafe impl<$($generics)*> Allocator for $allocator {
                #[inline]
                fn allocate(&self, layout: Layout) -> Granted {
                    granted(interface::allocate(self, layout), layout)
                }

                #[inline]
                fn allocate_zeroed(&self, layout: Layout) -> Granted {
                    granted(interface::allocate_zeroed(self, layout), layout)
                }

                #[inline]
                unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
                    // SAFETY: the caller's promise.
                    unsafe { interface::deallocate(self, start, layout) }
                }

                #[inline]
                unsafe fn grow(&self, start: NonNull<u8>, old: Layout, new: Layout) -> Granted {
                    // SAFETY: the caller's promise.
                    granted(unsafe { interface::reallocate(self, start, old, new) }, new)
                }

                unsafe fn grow_zeroed(&self, start: NonNull<u8>, old: Layout, new: Layout) -> Granted {
                    // SAFETY: the caller's promise.
                    let grown: NonNull<[u8]> = unsafe { self.grow(start, old, new) }?;
                    let added: *mut u8 = grown.as_ptr().cast::<u8>().wrapping_add(old.size());
                    // SAFETY: these are the bytes that were added.
                    unsafe { added.write_bytes(0, new.size() - old.size()) };
                    Ok(grown)
                }

                #[inline]
                unsafe fn shrink(&self, start: NonNull<u8>, old: Layout, new: Layout) -> Granted {
                    // SAFETY: the caller's promise.
                    granted(unsafe { interface::reallocate(self, start, old, new) }, new)
                }
            }
        };
    };
}

pub(super) use {impl_allocator, impl_global_alloc};

//! Sends each layout of a process-wide allocator to its core or to its first level.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::Core;
use super::process::{Process, give, recover, take};
use crate::allocators::interface::{RawAllocator, Resized};
use crate::fault::CHECKED;
use crate::{Heap, UserAllocator};

/// A process-wide allocator. Unless told otherwise, what has no class goes to its first level.
///
/// # Safety
/// `first_level` is always the same source, `first_level_zeroed` draws on it, and any override
/// keeps the promises of `RawAllocator`.
pub(crate) unsafe trait TwoLevel: Process {
    /// The global allocator, unless overridden.
    #[inline]
    fn first_level() -> impl UserAllocator {
        Heap
    }

    /// # Safety
    /// The size is not 0.
    unsafe fn first_level_zeroed(layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { alloc::alloc::alloc_zeroed(layout) }
    }

    /// Whether a layout with no class is served by the next three calls rather than the first level.
    #[inline(always)]
    fn is_medium(_: Layout) -> bool {
        false
    }

    fn take_medium(_: Layout) -> Option<NonNull<u8>> {
        None
    }

    /// # Safety
    /// As for `RawAllocator::give`.
    unsafe fn give_medium(_: NonNull<u8>, _: Layout) {}

    /// Resizes between two layouts that the core serves and that do not share a class.
    ///
    /// # Safety
    /// As for `RawAllocator::resize`.
    #[inline(always)]
    unsafe fn resize_pooled(_: NonNull<u8>, _old: Layout, _new: Layout) -> Option<NonNull<u8>> {
        None
    }
}

#[inline(always)]
fn is_large<P: TwoLevel>(layout: Layout) -> bool {
    P::Core::class_of(layout).is_none() && !P::is_medium(layout)
}

// SAFETY: a layout always leads to the same level, and each level keeps these promises.
unsafe impl<P: TwoLevel> RawAllocator for P {
    #[inline(always)]
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        match P::Core::class_of(layout) {
            Some(class) => take::<P>(class, layout),
            None if P::is_medium(layout) => P::take_medium(layout),
            None => from_first_level::<P>(layout, || P::first_level().malloc(layout)),
        }
    }

    #[inline]
    fn take_zeroed(&self, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: no layout here has size 0.
        is_large::<P>(layout).then(|| NonNull::new(unsafe { P::first_level_zeroed(layout) }))?
    }

    #[inline(always)]
    unsafe fn give(&self, start: NonNull<u8>, layout: Layout) {
        match P::Core::class_of(layout) {
            // SAFETY: the caller's promise.
            Some(class) => unsafe { give::<P>(class, start) },
            // SAFETY: the caller's promise.
            None if P::is_medium(layout) => unsafe { P::give_medium(start, layout) },
            // SAFETY: the caller's promise.
            None => unsafe { P::first_level().free(start, layout) },
        }
    }

    #[inline]
    unsafe fn resize(&self, start: NonNull<u8>, old: Layout, new: Layout) -> Resized {
        if let Some(class) = P::Core::class_of(old) {
            if CHECKED {
                P::core().lock().expect_in_use(class, start);
            }
            if P::Core::class_of(new) == Some(class) {
                return Resized::To(Some(start));
            }
        }
        match (is_large::<P>(old), is_large::<P>(new)) {
            (true, true) if old.align() == new.align() => {
                Resized::To(from_first_level::<P>(new, || {
                    // SAFETY: the caller's promise, and `new` is a valid layout with this alignment.
                    unsafe { P::first_level().realloc(start, old, new.size()) }
                }))
            }
            // SAFETY: the caller's promise.
            (false, false) => match unsafe { P::resize_pooled(start, old, new) } {
                None => Resized::NotInPlace,
                resized => Resized::To(resized),
            },
            _ => Resized::NotInPlace,
        }
    }
}

/// Makes a request of the first level, and makes room there if it refuses.
#[inline]
fn from_first_level<P: TwoLevel>(
    layout: Layout,
    request: impl Fn() -> Option<NonNull<u8>>,
) -> Option<NonNull<u8>> {
    request().or_else(|| {
        recover::<P>(layout, |core| {
            core.release_memory();
            request()
        })
    })
}

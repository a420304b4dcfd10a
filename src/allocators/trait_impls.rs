//! `GlobalAlloc` and `Allocator`, in terms of the router.

/// Implements `GlobalAlloc` for a type. `$backend` leads from `&$this` to a reference to its `Backend`.
macro_rules! impl_global_alloc {
    ([$($generics:tt)*] $allocator:ty, |$this:pat_param| $backend:expr) => {
        const _: () = {
            use core::alloc::{GlobalAlloc, Layout};
            use core::ptr::{NonNull, null_mut};
            use $crate::allocators::router;

            // SAFETY: `Backend` promises what this trait does, and the router never unwinds.
            unsafe impl<$($generics)*> GlobalAlloc for $allocator {
                #[inline]
                unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                    router::allocate({ let $this = self; $backend }, layout).map_or(null_mut(), NonNull::as_ptr)
                }

                #[inline]
                unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
                    router::allocate_zeroed({ let $this = self; $backend }, layout).map_or(null_mut(), NonNull::as_ptr)
                }

                #[inline]
                unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
                    // SAFETY: it was allocated, so it is not null.
                    let start: NonNull<u8> = unsafe { NonNull::new_unchecked(start) };
                    // SAFETY: the caller's promise.
                    unsafe { router::deallocate({ let $this = self; $backend }, start, layout) }
                }

                #[inline]
                unsafe fn realloc(&self, start: *mut u8, old: Layout, new_size: usize) -> *mut u8 {
                    let request = NonNull::new(start).zip(Layout::from_size_align(new_size, old.align()).ok());
                    // SAFETY: the caller's promise.
                    let moved = request.and_then(|(start, new)| unsafe { router::reallocate({ let $this = self; $backend }, start, old, new) });
                    moved.map_or(null_mut(), NonNull::as_ptr)
                }
            }
        };
    };
}

/// Implements in the same way each `Allocator` trait that the features ask for.
macro_rules! impl_allocator {
    ([$($generics:tt)*] $($rest:tt)*) => {
        const _: () = {
            #[cfg(all(feature = "allocator-api2", not(segpool_core_allocator)))]
            impl_allocator!(allocator_api2, "allocator-api2", [], [$($generics)*] $($rest)*);
            #[cfg(all(segpool_core_allocator, not(feature = "allocator-api2")))]
            impl_allocator!(core, "core-allocator", [], [$($generics)*] $($rest)*);
            #[cfg(all(segpool_core_allocator, feature = "allocator-api2"))]
            const _: () = {
                use $crate::allocators::two_traits::{ThisBuild, Wants, Yes};
                impl_allocator!(
                    allocator_api2, "allocator-api2", [for<'a> &'a ThisBuild: Wants<Api2 = Yes>],
                    [$($generics)*] $($rest)*
                );
                impl_allocator!(
                    core, "core-allocator", [for<'a> &'a ThisBuild: Wants<Core = Yes>],
                    [$($generics)*] $($rest)*
                );
            };
        };
    };
    (
        $home:ident, $feature:literal, [$($bound:tt)*],
        [$($generics:tt)*] $allocator:ty, |$this:pat_param| $backend:expr
    ) => {
        const _: () = {
            use core::alloc::Layout;
            use core::ptr::NonNull;
            use $home::alloc::{AllocError, Allocator};
            use $crate::allocators::router;

            type Granted = Result<NonNull<[u8]>, AllocError>;

            #[inline]
            fn granted(start: Option<NonNull<u8>>, layout: Layout) -> Granted {
                Ok(NonNull::slice_from_raw_parts(start.ok_or(AllocError)?, layout.size()))
            }

            // SAFETY: `Backend` promises what this trait does. Exactly the size asked for is
            // granted, so only that layout fits.
            #[cfg_attr(docsrs, doc(cfg(feature = $feature)))]
            unsafe impl<$($generics)*> Allocator for $allocator where $($bound)* {
                #[inline]
                fn allocate(&self, layout: Layout) -> Granted {
                    granted(router::allocate({ let $this = self; $backend }, layout), layout)
                }

                #[inline]
                fn allocate_zeroed(&self, layout: Layout) -> Granted {
                    granted(router::allocate_zeroed({ let $this = self; $backend }, layout), layout)
                }

                #[inline]
                unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
                    let start = router::handed_back({ let $this = self; $backend }, start, layout);
                    // SAFETY: the caller's promise.
                    unsafe { router::deallocate({ let $this = self; $backend }, start, layout) }
                }

                #[inline]
                unsafe fn grow(&self, start: NonNull<u8>, old: Layout, new: Layout) -> Granted {
                    let start = router::handed_back({ let $this = self; $backend }, start, old);
                    // SAFETY: the caller's promise.
                    granted(unsafe { router::reallocate({ let $this = self; $backend }, start, old, new) }, new)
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
                    let start = router::handed_back({ let $this = self; $backend }, start, old);
                    // SAFETY: the caller's promise.
                    granted(unsafe { router::reallocate({ let $this = self; $backend }, start, old, new) }, new)
                }
            }
        };
    };
}

pub(super) use {impl_allocator, impl_global_alloc};

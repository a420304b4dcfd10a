//! The traits that an owning pointer passes on to its value.

/// Implements them for a type that derefs to its parameter `T`.
macro_rules! forward_to_target {
    ([$($generics:tt)*] $handle:ty) => {
        forward_to_target!(@format [$($generics)*] $handle, Debug);
        forward_to_target!(@format [$($generics)*] $handle, Display);
        forward_to_target!(@view [$($generics)*] $handle, core::convert::AsRef<T>, as_ref, core::convert::AsMut<T>, as_mut);
        forward_to_target!(@view [$($generics)*] $handle, core::borrow::Borrow<T>, borrow, core::borrow::BorrowMut<T>, borrow_mut);

        impl<$($generics)*> core::fmt::Pointer for $handle {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                core::fmt::Pointer::fmt(&core::ptr::from_ref::<T>(self), f)
            }
        }

        impl<$($generics)*> PartialEq for $handle where T: PartialEq {
            fn eq(&self, other: &Self) -> bool {
                T::eq(self, other)
            }
        }

        impl<$($generics)*> Eq for $handle where T: Eq {}

        impl<$($generics)*> PartialOrd for $handle where T: PartialOrd {
            fn partial_cmp(&self, other: &Self) -> Option<core::cmp::Ordering> {
                T::partial_cmp(self, other)
            }
        }

        impl<$($generics)*> Ord for $handle where T: Ord {
            fn cmp(&self, other: &Self) -> core::cmp::Ordering {
                T::cmp(self, other)
            }
        }

        impl<$($generics)*> core::hash::Hash for $handle where T: core::hash::Hash {
            fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
                T::hash(self, state);
            }
        }

        impl<$($generics)*> Iterator for $handle where T: Iterator + Sized {
            type Item = T::Item;

            fn next(&mut self) -> Option<T::Item> {
                T::next(self)
            }

            fn nth(&mut self, n: usize) -> Option<T::Item> {
                T::nth(self, n)
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                T::size_hint(self)
            }
        }

        impl<$($generics)*> DoubleEndedIterator for $handle where T: DoubleEndedIterator + Sized {
            fn next_back(&mut self) -> Option<T::Item> {
                T::next_back(self)
            }
        }

        impl<$($generics)*> ExactSizeIterator for $handle where T: ExactSizeIterator + Sized {}

        impl<$($generics)*> core::iter::FusedIterator for $handle where T: core::iter::FusedIterator + Sized {}

        // Moving the handle does not move the value.
        impl<$($generics)*> Unpin for $handle {}
    };
    (@format [$($generics:tt)*] $handle:ty, $format:ident) => {
        impl<$($generics)*> core::fmt::$format for $handle where T: core::fmt::$format {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }
    };
    (@view [$($generics:tt)*] $handle:ty, $shared:path, $get:ident, $unique:path, $get_mut:ident) => {
        impl<$($generics)*> $shared for $handle {
            fn $get(&self) -> &T {
                self
            }
        }

        impl<$($generics)*> $unique for $handle {
            fn $get_mut(&mut self) -> &mut T {
                self
            }
        }
    };
}

pub(crate) use forward_to_target;

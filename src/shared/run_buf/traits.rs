//! The standard traits that `RunBuf` has in common with `Vec<u8>`.

use core::borrow::{Borrow, BorrowMut};
use core::cell::Cell;
use core::cmp::Ordering;
use core::hash::{Hash, Hasher};
use core::ops::{Deref, DerefMut};
use core::{fmt, slice};
#[cfg(feature = "std")]
use std::io;

use crate::error::or_panic;
use crate::support::Room;
use crate::{RunBuf, SingletonRef};

impl<P: SingletonRef> Deref for RunBuf<P> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_slice()
    }
}

impl<P: SingletonRef> DerefMut for RunBuf<P> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.as_mut_slice()
    }
}

impl<P: SingletonRef> AsRef<[u8]> for RunBuf<P> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<P: SingletonRef> AsMut<[u8]> for RunBuf<P> {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl<P: SingletonRef> Borrow<[u8]> for RunBuf<P> {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl<P: SingletonRef> BorrowMut<[u8]> for RunBuf<P> {
    fn borrow_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl<P: SingletonRef> Clone for RunBuf<P> {
    #[track_caller]
    fn clone(&self) -> Self {
        or_panic(self.try_clone())
    }
}

impl<P: SingletonRef> fmt::Debug for RunBuf<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

impl<P: SingletonRef, Q: SingletonRef> PartialEq<RunBuf<Q>> for RunBuf<P> {
    fn eq(&self, other: &RunBuf<Q>) -> bool {
        self[..] == other[..]
    }
}

/// Only this way round: a new `PartialEq` on slices or vectors could upset inference in other code.
macro_rules! compares_with {
    ($other:ty $(, const $length:ident)?) => {
        impl<P: SingletonRef $(, const $length: usize)?> PartialEq<$other> for RunBuf<P> {
            fn eq(&self, other: &$other) -> bool {
                self[..] == other[..]
            }
        }
    };
}

compares_with!([u8]);
compares_with!(&[u8]);
compares_with!(&mut [u8]);
compares_with!([u8; N], const N);
compares_with!(&[u8; N], const N);
#[cfg(feature = "alloc")]
compares_with!(alloc::vec::Vec<u8>);

impl<P: SingletonRef> Eq for RunBuf<P> {}

impl<P: SingletonRef, Q: SingletonRef> PartialOrd<RunBuf<Q>> for RunBuf<P> {
    fn partial_cmp(&self, other: &RunBuf<Q>) -> Option<Ordering> {
        self[..].partial_cmp(&other[..])
    }
}

impl<P: SingletonRef> Ord for RunBuf<P> {
    fn cmp(&self, other: &Self) -> Ordering {
        self[..].cmp(&other[..])
    }
}

impl<P: SingletonRef> Hash for RunBuf<P> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self[..].hash(state);
    }
}

impl<P: SingletonRef> Extend<u8> for RunBuf<P> {
    fn extend<I: IntoIterator<Item = u8>>(&mut self, bytes: I) {
        let mut bytes: I::IntoIter = bytes.into_iter();
        while let Some(byte) = bytes.next() {
            self.reserve(bytes.size_hint().0.saturating_add(1));
            self.push(byte);
            // With the length in a local and no growing, this loop can be vectorised.
            let (start, capacity): (*mut u8, usize) = (self.run.start().as_ptr(), self.capacity());
            let len: Cell<usize> = Cell::new(self.len);
            scopeguard::defer!(self.len = len.get());
            while len.get() < capacity {
                let Some(byte) = bytes.next() else { return };
                // SAFETY: it is within the capacity.
                unsafe { start.wrapping_add(len.get()).write(byte) };
                len.set(len.get() + 1);
            }
        }
    }
}

impl<'a, P: SingletonRef> Extend<&'a u8> for RunBuf<P> {
    fn extend<I: IntoIterator<Item = &'a u8>>(&mut self, bytes: I) {
        self.extend(bytes.into_iter().copied());
    }
}

impl<'a, P: SingletonRef> IntoIterator for &'a RunBuf<P> {
    type Item = &'a u8;
    type IntoIter = slice::Iter<'a, u8>;

    fn into_iter(self) -> slice::Iter<'a, u8> {
        self.iter()
    }
}

impl<'a, P: SingletonRef> IntoIterator for &'a mut RunBuf<P> {
    type Item = &'a mut u8;
    type IntoIter = slice::IterMut<'a, u8>;

    fn into_iter(self) -> slice::IterMut<'a, u8> {
        self.iter_mut()
    }
}

/// A write appends all of its text, or none and fails. If `io::Write` is in scope too, `write!` cannot choose between
/// the two: call `fmt::Write::write_fmt` or `io::Write::write_fmt`.
impl<P: SingletonRef> fmt::Write for RunBuf<P> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.try_extend_from_slice(text.as_bytes())).map_err(|_| fmt::Error)
    }
}

/// A write appends all of its bytes, or none and fails with `ErrorKind::OutOfMemory`. `write!` makes
/// several writes, so one that fails leaves its first bytes; `truncate` to the old length removes them.
#[cfg(feature = "std")]
impl<P: SingletonRef> io::Write for RunBuf<P> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        Ok(self.try_extend_from_slice(bytes)?)
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        let total: usize = (parts.iter().map(|part| part.len())).fold(0, usize::saturating_add);
        self.try_reserve(total)?;
        parts.iter().for_each(|part| self.extend_from_slice(part));
        Ok(total)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The owning pointer into a typed pool.

use core::marker::PhantomData;
use core::mem::{self, ManuallyDrop};
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;
use core::slice;

use super::slots::Slots;
use super::{Finally, forward_to_target};

/// Owns a value or a slice in an [`ObjectPool`](crate::ObjectPool) or a
/// [`MemoryPool`](crate::MemoryPool), as `Box` does on the heap.
///
/// Dropping it drops the value and frees the memory, even if the destructor panics. That is O(1) in
/// a `MemoryPool` and amortised logarithmic in an `ObjectPool`. A box of one value is two words.
///
/// ```
/// use segpool::{ObjectPool, PoolBox};
///
/// let pool = ObjectPool::new();
/// let mut name = pool.construct(String::from("seg"));
/// name.push_str("pool");
/// assert_eq!(PoolBox::into_inner(name), "segpool");
/// assert_eq!(pool.stats().in_use, 0);
/// ```
pub struct PoolBox<'p, T: ?Sized> {
    /// Invariant: an initialised value that we own, reached with the provenance of its block: one
    /// value in a slot, or an enrolled slice. Only slices make `T` unsized.
    value: NonNull<T>,
    /// Invariant: the pool that `value` is in; `None` just for an empty slice, which has no memory.
    slots: Option<&'p Slots>,
    /// Invariant in `T`, or a short-lived value could be left for the pool to drop.
    owns: PhantomData<(*mut T, T)>,
}

static_assertions::assert_eq_size!(PoolBox<'_, u8>, Option<PoolBox<'_, u8>>, [usize; 2]);

/// A pool that hands out `PoolBox<T>`, for [`PoolBox::from_raw`]. It is sealed.
pub trait TypedPool<T: ?Sized>: Sealed<T> {}

impl<T: ?Sized, P: Sealed<T>> TypedPool<T> for P {}

/// Its members are not API.
#[doc(hidden)]
pub trait Sealed<T: ?Sized> {
    /// What a box of `value` keeps in its `slots`.
    fn slots_of(&self, value: NonNull<T>) -> Option<&Slots>;
}

impl<'p, T: ?Sized> PoolBox<'p, T> {
    /// Owns again what [`into_raw`](Self::into_raw) gave up. O(1).
    ///
    /// # Safety
    /// `value` is the pointer that `into_raw` returned for a box of `pool`, or one from
    /// [`MemoryPool::allocate(1)`](crate::MemoryPool::allocate) that now holds a value. Nothing
    /// else owns it or refers to it, and the pool has not been cleared since.
    ///
    /// A destructor that an `ObjectPool` runs while it is being cleared or dropped may find that
    /// the pool has got to `value` first. It must not read through the box; dropping or truncating
    /// it then does nothing, and `into_inner` panics.
    #[inline]
    pub unsafe fn from_raw(value: NonNull<T>, pool: &'p impl TypedPool<T>) -> Self {
        Self {
            value,
            slots: pool.slots_of(value),
            owns: PhantomData,
        }
    }

    /// Gives up the box, leaving the value in the pool. O(1).
    #[inline]
    #[must_use = "the value stays in the pool; `leak` says so more clearly"]
    pub fn into_raw(this: Self) -> NonNull<T> {
        ManuallyDrop::new(this).value
    }

    /// Leaves the value in the pool for as long as the pool is borrowed. An `ObjectPool` drops it
    /// when the pool is cleared or dropped; a `MemoryPool` never does. O(1).
    #[inline]
    pub fn leak(this: Self) -> &'p mut T {
        // SAFETY: the invariant on `value`; the pool takes it back only through `&mut self`.
        unsafe { Self::into_raw(this).as_mut() }
    }
}

impl<T> PoolBox<'_, T> {
    /// Moves the value out and frees its slot, at the cost of a drop.
    #[doc(alias = "free")]
    #[inline]
    pub fn into_inner(this: Self) -> T {
        let this: ManuallyDrop<Self> = ManuallyDrop::new(this);
        // SAFETY: only slices have no pool, by the invariant on `slots`.
        let slots: &Slots = unsafe { this.slots.unwrap_unchecked() };
        assert!(
            !(mem::needs_drop::<T>() && slots.is_torn_down(this.value.cast())),
            "the pool has already dropped this value"
        );
        slots.expect_in_use(this.value.cast(), 1);
        // Wrapped, so that it can stay in registers; see `Store::put`.
        // SAFETY: the invariant on `value`, which is not dropped.
        let value: ManuallyDrop<T> = ManuallyDrop::new(unsafe { this.value.read() });
        // SAFETY: the slot is ours, and is now empty.
        unsafe { slots.free(this.value.cast()) };
        ManuallyDrop::into_inner(value)
    }
}

impl<T> PoolBox<'_, [T]> {
    /// Drops the elements from `len` on and frees the chunks that only they took up. A larger `len`
    /// changes nothing. Logarithmic, plus the drops.
    pub fn truncate(&mut self, len: usize) {
        let (first, old_len): (NonNull<T>, usize) = (self.value.cast(), self.value.len());
        let Some(slots) = self
            .slots
            .filter(|slots| len < old_len && !slots.is_torn_down(first.cast()))
        else {
            return;
        };
        self.value =
            NonNull::slice_from_raw_parts(if len == 0 { NonNull::dangling() } else { first }, len);
        self.slots = self.slots.filter(|_| len > 0);

        let chunks = |len: usize| {
            if len == 0 {
                0
            } else {
                slots.chunks_for_slice(len * size_of::<T>())
            }
        };
        // SAFETY: the slice is enrolled, by the invariant on `value`.
        let run: NonNull<u8> = unsafe { slots.shorten_slice(first.cast(), chunks(old_len), len) };
        // SAFETY: once the tail is dropped, nothing uses the chunks that only it took up.
        let _free = Finally(|| unsafe { slots.free_tail(run, chunks(old_len), chunks(len)) });
        // SAFETY: `len` is inside the slice.
        let tail: NonNull<[T]> =
            NonNull::slice_from_raw_parts(unsafe { first.add(len) }, old_len - len);
        // SAFETY: they are initialised, and neither the box nor the pool counts them any more.
        unsafe { tail.drop_in_place() };
    }
}

impl<T: ?Sized> Drop for PoolBox<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let is_slice: bool = size_of::<*const T>() != size_of::<*const u8>();
        if is_slice && self.slots.is_none() {
            return;
        }
        // SAFETY: only slices have no pool, by the invariant on `slots`.
        let slots: &Slots = unsafe { self.slots.unwrap_unchecked() };
        let (value, first): (NonNull<T>, NonNull<u8>) = (self.value, self.value.cast());
        if mem::needs_drop::<T>() && slots.is_torn_down(first) {
            return;
        }
        if !is_slice {
            slots.expect_in_use(first, 1);
        }
        let run: Option<(NonNull<u8>, usize)> = is_slice.then(|| {
            let chunks: usize = slots.chunks_for_slice(size_of_val::<T>(self));
            // SAFETY: the slice is enrolled, by the invariant on `value`.
            (unsafe { slots.shorten_slice(first, chunks, 0) }, chunks)
        });
        let _free = Finally(|| match run {
            // SAFETY: the run is ours, and its elements have been dropped.
            Some((run, chunks)) => unsafe { slots.free_tail(run, chunks, 0) },
            // SAFETY: the slot is ours, and its value has been dropped.
            None => unsafe { slots.free(first) },
        });
        // SAFETY: the invariant on `value`.
        unsafe { value.drop_in_place() };
    }
}

impl<T: ?Sized> Deref for PoolBox<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the invariant on `value`.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for PoolBox<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the invariant on `value`.
        unsafe { self.value.as_mut() }
    }
}

impl<'a, T> IntoIterator for &'a PoolBox<'_, [T]> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> slice::Iter<'a, T> {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut PoolBox<'_, [T]> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> slice::IterMut<'a, T> {
        self.iter_mut()
    }
}

forward_to_target!([T: ?Sized] PoolBox<'_, T>);

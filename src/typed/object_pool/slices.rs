//! Building slices in an `ObjectPool`.

use core::ptr::NonNull;

use crate::error::or_panic;
use crate::typed::slots::Slots;
use crate::typed::{Finally, fill};
use crate::{ObjectPool, OutOfMemory, PoolBox, UserAllocator};

impl<T, A: UserAllocator> ObjectPool<T, A> {
    /// Builds `init(0)` to `init(len - 1)` side by side, in the lowest run that is long enough.
    /// Logarithmic + `len`.
    ///
    /// An empty slice takes no memory. Any other has a header of four words, rounded up to `T`'s
    /// alignment, unless its elements need no drop and their size is a whole number of pointers.
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[track_caller]
    pub fn construct_slice(&self, len: usize, init: impl FnMut(usize) -> T) -> PoolBox<'_, [T]> {
        or_panic(self.try_construct_slice(len, init))
    }

    /// Like [`construct_slice`](Self::construct_slice), at the same cost, but returns the failure.
    pub fn try_construct_slice(
        &self,
        len: usize,
        init: impl FnMut(usize) -> T,
    ) -> Result<PoolBox<'_, [T]>, OutOfMemory> {
        let mut elements: NonNull<[T]> = NonNull::slice_from_raw_parts(NonNull::dangling(), 0);
        if len > 0 {
            let slots: &Slots = &self.store.slots;
            let chunks: usize = slots.chunks_for_slice(len.saturating_mul(size_of::<T>()));
            let run: NonNull<u8> = self.store.take_run(chunks)?;
            // SAFETY: it runs only if the run was not filled, and so never handed out.
            let unfilled = Finally(|| unsafe { slots.free_tail(run, chunks, 0) });
            // SAFETY: the run has the length that `chunks_for_slice` gave.
            let first: NonNull<T> = unsafe { slots.elements_of(run) }.cast();
            // SAFETY: so the elements fit, and the header's size keeps them aligned.
            elements = unsafe { fill(first, len, init) };
            unfilled.cancel();
            // SAFETY: as above.
            unsafe { slots.enrol_slice(run, len) };
        }
        // SAFETY: the slice is empty, or filled and enrolled.
        Ok(unsafe { PoolBox::from_raw(elements, self) })
    }

    /// Clones `values` into the pool, as [`construct_slice`](Self::construct_slice) would.
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[track_caller]
    pub fn construct_from_slice(&self, values: &[T]) -> PoolBox<'_, [T]>
    where
        T: Clone,
    {
        or_panic(self.try_construct_from_slice(values))
    }

    /// Like [`construct_from_slice`](Self::construct_from_slice), at the same cost, but returns the
    /// failure.
    pub fn try_construct_from_slice(&self, values: &[T]) -> Result<PoolBox<'_, [T]>, OutOfMemory>
    where
        T: Clone,
    {
        self.try_construct_slice(values.len(), |index| values[index].clone())
    }

    /// Moves as many items as `values` says it has into the pool, as
    /// [`construct_slice`](Self::construct_slice) would.
    ///
    /// # Panics
    /// If the pool is out of memory, or if `values` ends early.
    #[track_caller]
    pub fn construct_from_iter(
        &self,
        values: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) -> PoolBox<'_, [T]> {
        or_panic(self.try_construct_from_iter(values))
    }

    /// Like [`construct_from_iter`](Self::construct_from_iter), at the same cost, but gives the
    /// unused iterator back if the pool is out of memory.
    ///
    /// # Panics
    /// If `values` ends early.
    pub fn try_construct_from_iter<I>(
        &self,
        values: I,
    ) -> Result<PoolBox<'_, [T]>, OutOfMemory<I::IntoIter>>
    where
        I: IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    {
        let mut values: I::IntoIter = values.into_iter();
        let len: usize = values.len();
        let built = self.try_construct_slice(len, |_| {
            values.next().expect("the iterator is shorter than it said")
        });
        let Ok(built) = built else {
            return Err(OutOfMemory(values));
        };
        // A panic while locals are dropped would leak a value that is already being returned.
        drop(values);
        Ok(built)
    }
}

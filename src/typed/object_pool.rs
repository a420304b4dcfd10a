//! Boost's `object_pool`.

use core::fmt;
use core::iter::successors;
use core::marker::{PhantomData, PhantomPinned};
use core::mem::{self, MaybeUninit};
use core::ptr::NonNull;

use super::pool_box::Sealed;
use super::slots::{Live, Slots};
use super::store::Store;
use super::{Finally, fill};
use crate::block::Block;
use crate::error::or_panic;
use crate::{ConfigError, Heap, Occupancy, OutOfMemory, PoolBox, PoolConfig, Stats, UserAllocator};

/// A pool of `T`s and slices of them, which drops whatever is left in it.
///
/// Single objects reuse the lowest free address, and can be destroyed in any order at logarithmic
/// cost. Clearing or dropping the pool drops each object still in it once, in ascending address
/// order. Initialisers and destructors may panic and may call the pool.
///
/// ```
/// use segpool::{ObjectPool, PoolBox};
///
/// let mut pool = ObjectPool::new();
/// let short_lived = pool.construct(String::from("dropped with its box"));
/// let numbers = pool.construct_slice(3, |index| index.to_string());
/// assert_eq!(numbers.concat(), "012");
/// drop((short_lived, numbers));
///
/// PoolBox::leak(pool.construct(String::from("dropped with the pool")));
/// assert_eq!(pool.iter_mut().count(), 1);
/// ```
///
/// Because it runs destructors, its objects cannot borrow from it; those of a
/// [`MemoryPool`](crate::MemoryPool) can. Costs are as for [`Pool`](crate::Pool#costs).
#[doc(alias = "object_pool")]
pub struct ObjectPool<T, A: UserAllocator = Heap> {
    /// Invariant: outside the calls that fill or empty it, a chunk in use that is not retired holds
    /// a `T` or belongs to an enrolled slice.
    store: Store<A>,
    /// Invariant in `T`, or a short-lived value could be left for `drop`.
    owns: PhantomData<(*mut T, T)>,
    /// Destructors may call the pool while `drop` or `clear` holds `&mut self`. This stops the
    /// compiler from assuming that such a reference is the only way in.
    _aliased: PhantomPinned,
}

// SAFETY: it owns its objects and its source, and no box can exist while it is being sent.
unsafe impl<T: Send, A: UserAllocator + Send> Send for ObjectPool<T, A> {}

#[cfg(feature = "alloc")]
impl<T> ObjectPool<T> {
    /// A pool on the heap whose first block has 32 objects. It takes no memory yet. O(1).
    #[inline]
    pub fn new() -> Self {
        Self::new_in(Heap)
    }

    /// Boost's two-argument constructor; see [`PoolConfig`] for the sizes. O(1).
    ///
    /// # Panics
    /// With the text of a [`ConfigError`], if `next_size` is impossible.
    #[track_caller]
    pub fn with_sizes(next_size: usize, max_size: usize) -> Self {
        let pool: Self = Self::new();
        pool.set_next_size(next_size);
        pool.set_max_size(max_size);
        pool
    }
}

impl<T, A: UserAllocator> ObjectPool<T, A> {
    /// A pool that gets its blocks from `allocator`. O(1).
    ///
    /// ```
    /// use core::mem::MaybeUninit;
    /// use segpool::{Buffer, ObjectPool};
    ///
    /// let mut bytes = [MaybeUninit::uninit(); 1024];
    /// let pool = ObjectPool::new_in(Buffer::new(&mut bytes));
    /// assert_eq!(*pool.construct(7u64), 7);
    /// assert!(pool.try_construct_slice(1000, |_| 0).is_err());
    /// ```
    #[inline]
    pub fn new_in(allocator: A) -> Self {
        Self {
            store: Store::new::<T>(PoolConfig::new(size_of::<T>()), true, allocator),
            owns: PhantomData,
            _aliased: PhantomPinned,
        }
    }

    /// Moves `value` into the lowest free slot, at the cost of [`Pool::malloc`](crate::Pool::malloc).
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[inline]
    #[track_caller]
    pub fn construct(&self, value: T) -> PoolBox<'_, T> {
        or_panic(self.try_construct(value))
    }

    /// Like [`construct`](Self::construct), at the same cost, but gives `value` back on failure.
    #[inline]
    pub fn try_construct(&self, value: T) -> Result<PoolBox<'_, T>, OutOfMemory<T>> {
        // SAFETY: the slot has just been filled.
        self.store
            .put(value)
            .map(|slot| unsafe { PoolBox::from_raw(slot, self) })
    }

    /// Like [`construct`](Self::construct), at the same cost, but calls `init` once there is a slot.
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[inline]
    #[track_caller]
    pub fn construct_with(&self, init: impl FnOnce() -> T) -> PoolBox<'_, T> {
        or_panic(self.try_construct_with(init))
    }

    /// Like [`construct_with`](Self::construct_with), at the same cost, but returns the failure.
    #[inline]
    pub fn try_construct_with(
        &self,
        init: impl FnOnce() -> T,
    ) -> Result<PoolBox<'_, T>, OutOfMemory> {
        // SAFETY: the closure fills the slot.
        unsafe { self.try_construct_in_place(|slot| _ = slot.write(init())) }
    }

    /// Like [`construct`](Self::construct), at the same cost, but lets `init` fill the slot, so
    /// that a large value is never on the stack. If `init` panics nothing is dropped.
    ///
    /// # Panics
    /// If the pool is out of memory.
    ///
    /// # Safety
    /// If `init` returns, the slot holds a valid `T`.
    #[doc(alias = "malloc")]
    #[inline]
    #[track_caller]
    pub unsafe fn construct_in_place(
        &self,
        init: impl FnOnce(&mut MaybeUninit<T>),
    ) -> PoolBox<'_, T> {
        // SAFETY: the caller's promise.
        or_panic(unsafe { self.try_construct_in_place(init) })
    }

    /// Like [`construct_in_place`](Self::construct_in_place), at the same cost, but returns the
    /// failure.
    ///
    /// # Safety
    /// If `init` returns, the slot holds a valid `T`.
    #[inline]
    pub unsafe fn try_construct_in_place(
        &self,
        init: impl FnOnce(&mut MaybeUninit<T>),
    ) -> Result<PoolBox<'_, T>, OutOfMemory> {
        // SAFETY: the caller's promise.
        self.store
            .put_with(init)
            .map(|slot| unsafe { PoolBox::from_raw(slot, self) })
    }

    /// Builds `init(0)` to `init(len - 1)` side by side, in the lowest run that is long enough.
    /// Logarithmic + `len`.
    ///
    /// An empty slice takes no memory. Any other has a header of four words, unless its elements
    /// need no drop and their size is a multiple of a pointer's.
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

    /// Drops an object that [`PoolBox::into_raw`] gave up, and frees its slot. Logarithmic.
    ///
    /// While the pool is being cleared or dropped, a destructor may destroy an object that the pool
    /// has got to first; that does nothing.
    ///
    /// # Safety
    /// `object` is the pointer that `into_raw` returned for a single object of this pool, which has
    /// not been cleared since. It is not used afterwards.
    #[inline]
    pub unsafe fn destroy(&self, object: NonNull<T>) {
        // SAFETY: the caller's promise.
        drop(unsafe { PoolBox::<T>::from_raw(object, self) });
    }

    /// Every object still in the pool, elements of slices included, in ascending address order.
    /// At most logarithmic for each.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let slots: &Slots = &self.store.slots;
        let blocks = slots.pool.borrow().list.blocks();
        blocks
            .flat_map(move |block| {
                successors(slots.live_from(block, 0), move |live| {
                    slots.live_from(block, live.chunks.end)
                })
            })
            // SAFETY: the invariant on `store`; each is yielded once, and `self` is borrowed.
            .flat_map(|live| unsafe { elements::<T>(&live).as_mut() })
    }

    /// Drops every object still in the pool, in ascending address order, and keeps the blocks. If one
    /// destructor panics the others still run; a second panic aborts, as in a `Vec`. At most
    /// logarithmic for each object.
    ///
    /// What destructors construct meanwhile is dropped too if they leave it. It cannot use the
    /// slots that have been passed, so it may need a new block.
    pub fn clear(&mut self) {
        self.tear_down();
    }

    /// Takes `&self` because destructors may call the pool; no box may exist.
    fn tear_down(&self) {
        let slots: &Slots = &self.store.slots;
        if mem::needs_drop::<T>() {
            slots.tearing_down.set(true);
            // A destructor may leave new objects behind, even in a block that was already passed.
            while self.drop_leftovers() {}
            slots.tearing_down.set(false);
        }
        slots.slices.clear();
        slots.pool.borrow_mut().list.reset();
    }

    /// Goes through the blocks once, and returns whether it dropped anything.
    fn drop_leftovers(&self) -> bool {
        let slots: &Slots = &self.store.slots;
        let mut dropped: bool = false;
        let mut next: Option<Block> = slots.pool.borrow().list.blocks().next();
        while let Some(block) = next {
            while let Some(live) = slots.live_from(block, block.retired()) {
                // Retired chunks stay in use, so no new object can be mistaken for a dropped one.
                slots
                    .pool
                    .borrow_mut()
                    .list
                    .retire(block, live.chunks.clone());
                dropped = true;
                let resume = Finally(|| self.tear_down());
                // SAFETY: the invariant on `store`, and being retired it is not dropped again.
                unsafe { elements::<T>(&live).drop_in_place() };
                resume.cancel();
            }
            // Read only now: destructors may have added or released other blocks.
            next = block.next();
        }
        dropped
    }

    /// Whether `object` points into one of the pool's blocks. O(log blocks).
    pub fn is_from(&self, object: *const T) -> bool {
        self.store.is_from(object.cast())
    }

    /// Makes room for `objects` more single objects; see [`Pool::reserve`](crate::Pool::reserve).
    pub fn reserve(&self, objects: usize) -> Result<(), OutOfMemory> {
        self.store.reserve(objects)
    }

    /// Returns the empty blocks; see [`Pool::release_memory`](crate::Pool::release_memory).
    pub fn release_memory(&self) -> bool {
        self.store.release_memory()
    }

    /// Counts what the pool holds; see [`Pool::stats`](crate::Pool::stats).
    pub fn stats(&self) -> Stats {
        self.store.stats()
    }

    /// A map of the used and free stretches; see [`Pool::occupancy`](crate::Pool::occupancy).
    pub fn occupancy(&self) -> Occupancy {
        self.store.slots.pool.borrow().list.occupancy()
    }

    /// Scans the bookkeeping; see [`Pool::validate`](crate::Pool::validate).
    pub fn validate(&self) {
        self.store.slots.pool.borrow().validate();
    }

    /// The number of objects that the next block will have room for. O(1).
    #[doc(alias = "get_next_size")]
    pub fn next_size(&self) -> usize {
        self.store.slots.pool.borrow().growth.next_size()
    }

    /// Sets the size of the next block, which is also what release goes back to. O(1).
    ///
    /// # Panics
    /// With the text of a [`ConfigError`], if it is 0 or no block can be that large.
    #[track_caller]
    pub fn set_next_size(&self, objects: usize) {
        or_panic(self.try_set_next_size(objects));
    }

    /// Like [`set_next_size`](Self::set_next_size), but returns the failure. O(1).
    pub fn try_set_next_size(&self, objects: usize) -> Result<(), ConfigError> {
        self.store
            .slots
            .pool
            .borrow_mut()
            .growth
            .set_next_size(objects)
    }

    /// Where doubling stops; see [`PoolConfig::max_size`]. O(1).
    pub fn max_size(&self) -> usize {
        self.store.slots.pool.borrow().growth.config().max_size
    }

    /// Sets [`PoolConfig::max_size`]. O(1).
    pub fn set_max_size(&self, objects: usize) {
        self.store
            .slots
            .pool
            .borrow_mut()
            .growth
            .set_max_size(objects);
    }

    /// Sets [`PoolConfig::chunk_limit`]; a single object takes one chunk. O(1).
    pub fn set_chunk_limit(&self, chunks: usize) {
        self.store
            .slots
            .pool
            .borrow_mut()
            .growth
            .set_chunk_limit(chunks);
    }

    /// Sets [`PoolConfig::byte_limit`]. O(1).
    pub fn set_byte_limit(&self, bytes: usize) {
        self.store
            .slots
            .pool
            .borrow_mut()
            .growth
            .set_byte_limit(bytes);
    }
}

fn elements<T>(live: &Live) -> NonNull<[T]> {
    NonNull::slice_from_raw_parts(live.first.cast(), live.len)
}

impl<T, A: UserAllocator> Sealed<T> for ObjectPool<T, A> {
    #[inline]
    fn slots_of(&self, _: NonNull<T>) -> Option<&Slots> {
        Some(&self.store.slots)
    }
}

impl<T, A: UserAllocator> Sealed<[T]> for ObjectPool<T, A> {
    fn slots_of(&self, elements: NonNull<[T]>) -> Option<&Slots> {
        (!elements.is_empty()).then_some(&self.store.slots)
    }
}

impl<T, A: UserAllocator> Drop for ObjectPool<T, A> {
    fn drop(&mut self) {
        if mem::needs_drop::<T>() {
            self.tear_down();
        }
    }
}

impl<T, A: UserAllocator + Default> Default for ObjectPool<T, A> {
    fn default() -> Self {
        Self::new_in(A::default())
    }
}

impl<T, A: UserAllocator> fmt::Debug for ObjectPool<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ObjectPool").field(&self.stats()).finish()
    }
}

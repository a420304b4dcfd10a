//! Boost's `object_pool`.

mod leftovers;
mod slices;

use core::fmt;
use core::marker::{PhantomData, PhantomPinned};
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::pool_box::Sealed;
use super::slots::Slots;
use super::store::Store;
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
    /// A pool on the heap whose first block has 32 objects, or one if 32 would exceed `isize::MAX`
    /// bytes. It takes no memory yet. O(1).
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
        let mut config: PoolConfig = PoolConfig::new(size_of::<T>()).align(align_of::<T>());
        if config.block_layout(config.next_size).is_none() {
            config = config.next_size(1);
        }
        Self {
            store: Store::new::<T>(config, true, allocator),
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

    /// Whether `object` points into one of the pool's blocks. O(log blocks).
    pub fn is_from(&self, object: *const T) -> bool {
        self.store.is_from(object.cast())
    }

    /// Makes room for `objects` more single objects; see [`Pool::reserve`](crate::Pool::reserve).
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[track_caller]
    pub fn reserve(&self, objects: usize) {
        or_panic(self.try_reserve(objects));
    }

    /// Like [`reserve`](Self::reserve), at the same cost, but returns the failure.
    pub fn try_reserve(&self, objects: usize) -> Result<(), OutOfMemory> {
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
        self.store.slots.pool.borrow().occupancy()
    }

    /// Scans the bookkeeping; see [`Pool::validate`](crate::Pool::validate).
    pub fn validate(&self) {
        self.store.slots.pool.borrow().validate();
    }

    /// The number of objects that the next block will have room for. O(1).
    #[doc(alias = "get_next_size")]
    pub fn next_size(&self) -> usize {
        self.store.slots.pool.borrow().growth().next_size()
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
            .growth_mut()
            .set_next_size(objects)
    }

    /// Where doubling stops; see [`PoolConfig::max_size`]. O(1).
    pub fn max_size(&self) -> usize {
        self.store.slots.pool.borrow().growth().config().max_size
    }

    /// Sets [`PoolConfig::max_size`]. O(1).
    pub fn set_max_size(&self, objects: usize) {
        self.store
            .slots
            .pool
            .borrow_mut()
            .growth_mut()
            .set_max_size(objects);
    }

    /// Sets [`PoolConfig::chunk_limit`]; a single object takes one chunk. O(1).
    pub fn set_chunk_limit(&self, chunks: usize) {
        self.store
            .slots
            .pool
            .borrow_mut()
            .growth_mut()
            .set_chunk_limit(chunks);
    }

    /// Sets [`PoolConfig::byte_limit`]. O(1).
    pub fn set_byte_limit(&self, bytes: usize) {
        self.store
            .slots
            .pool
            .borrow_mut()
            .growth_mut()
            .set_byte_limit(bytes);
    }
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

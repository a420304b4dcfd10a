//! The classic fixed-block slot pool.

use core::alloc::Layout;
use core::cell::RefMut;
use core::fmt;
use core::marker::PhantomData;
use core::ptr::NonNull;

use super::pool_box::Sealed;
use super::slots::Slots;
use super::store::Store;
use crate::block::chunks_in;
use crate::error::or_panic;
use crate::pool::Supply;
use crate::{Heap, Occupancy, OutOfMemory, PoolBox, PoolConfig, Stats, UserAllocator};

/// Slots for `T` in blocks of at most `BLOCK_SIZE` bytes, bookkeeping included.
///
/// Slots go out last freed first, then untouched ones in ascending order. That is O(1), except
/// that moving on to another 64 untouched slots or a new block is O(log blocks).
///
/// Dropping the pool frees the blocks and runs no destructors. So its elements may borrow from it, and nodes
/// can own each other through [`PoolBox`]:
///
/// ```
/// use segpool::{MemoryPool, PoolBox};
///
/// struct Tree<'p> {
///     value: u32,
///     children: [Option<PoolBox<'p, Tree<'p>>>; 2],
/// }
///
/// fn sum(tree: &Tree<'_>) -> u32 {
///     tree.value + tree.children.iter().flatten().map(|child| sum(child)).sum::<u32>()
/// }
///
/// let pool = MemoryPool::new();
/// let leaf = |value| Some(pool.new_element(Tree { value, children: [None, None] }));
/// let root = pool.new_element(Tree { value: 1, children: [leaf(2), leaf(3)] });
/// assert_eq!(sum(&root), 6);
/// drop(root);
/// assert_eq!(pool.stats().in_use, 0);
/// ```
///
/// With the `allocator-api2` feature `&MemoryPool` is an allocator for collections: what fits a slot
/// takes one, and anything else goes to the block source.
///
/// Other block sizes come from `Default`. One with no room for two slots does not compile:
///
/// ```compile_fail,E0080
/// let pool = segpool::MemoryPool::<[u8; 512], 1024>::default();
/// ```
pub struct MemoryPool<T, const BLOCK_SIZE: usize = 4096, A: UserAllocator = Heap> {
    store: Store<A>,
    /// Invariant in `T`, but does not own one.
    element: PhantomData<*mut T>,
}

// SAFETY: it owns its memory and its source, and no box can exist while it is being sent.
unsafe impl<T: Send, const BLOCK_SIZE: usize, A: UserAllocator + Send> Send
    for MemoryPool<T, BLOCK_SIZE, A>
{
}

#[cfg(feature = "alloc")]
impl<T> MemoryPool<T> {
    /// A pool of 4,096-byte blocks on the heap. It takes no memory yet. O(1).
    #[inline]
    pub fn new() -> Self {
        Self::new_in(Heap)
    }
}

impl<T, const BLOCK_SIZE: usize, A: UserAllocator> MemoryPool<T, BLOCK_SIZE, A> {
    /// A slot holds a `T` or a link. This is the pool's `alloc_size`, known at compile time.
    pub(crate) const SLOT: Layout = {
        #[repr(C)]
        union Slot<T> {
            value: core::mem::ManuallyDrop<T>,
            link: *const u8,
        }
        Layout::new::<Slot<T>>()
    };

    /// The number of slots in a block.
    pub const SLOTS_PER_BLOCK: usize = chunks_in(BLOCK_SIZE, Self::SLOT.size(), Self::SLOT.align());

    /// A pool that gets its blocks from `allocator`. O(1).
    #[inline]
    pub fn new_in(allocator: A) -> Self {
        const {
            assert!(
                Self::SLOTS_PER_BLOCK >= 2,
                "BLOCK_SIZE has no room for two slots"
            )
        };
        let config: PoolConfig = PoolConfig::new(Self::SLOT.size())
            .next_size(Self::SLOTS_PER_BLOCK)
            .max_size(Self::SLOTS_PER_BLOCK);
        Self {
            store: Store::new::<T>(config, false, allocator),
            element: PhantomData,
        }
    }

    /// Moves `value` into a slot. O(1).
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[doc(alias = "newElement")]
    #[inline]
    #[track_caller]
    pub fn new_element(&self, value: T) -> PoolBox<'_, T> {
        or_panic(self.try_new_element(value))
    }

    /// Like [`new_element`](Self::new_element), but gives `value` back on failure. O(1).
    #[inline]
    pub fn try_new_element(&self, value: T) -> Result<PoolBox<'_, T>, OutOfMemory<T>> {
        // SAFETY: the slot has just been filled.
        self.store
            .put(value)
            .map(|slot| unsafe { PoolBox::from_raw(slot, self) })
    }

    /// Like [`new_element`](Self::new_element), but calls `init` once there is a slot. O(1).
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[inline]
    #[track_caller]
    pub fn new_element_with(&self, init: impl FnOnce() -> T) -> PoolBox<'_, T> {
        or_panic(self.try_new_element_with(init))
    }

    /// Like [`new_element_with`](Self::new_element_with), but returns the failure. O(1).
    #[inline]
    pub fn try_new_element_with(
        &self,
        init: impl FnOnce() -> T,
    ) -> Result<PoolBox<'_, T>, OutOfMemory> {
        let slot: NonNull<T> = self.store.put_with(|slot| _ = slot.write(init()))?;
        // SAFETY: the slot has just been filled.
        Ok(unsafe { PoolBox::from_raw(slot, self) })
    }

    /// Drops the value at `element` and frees its slot. O(1).
    ///
    /// # Safety
    /// As for [`PoolBox::from_raw`].
    #[doc(alias = "deleteElement")]
    #[inline]
    pub unsafe fn delete_element(&self, element: NonNull<T>) {
        // SAFETY: the caller's promise.
        drop(unsafe { PoolBox::from_raw(element, self) });
    }

    /// Takes `n` contiguous empty slots, which also have room for an array of `n`. More than a
    /// block has get memory of their own, and 0 get none. O(1) for one slot; otherwise logarithmic,
    /// and the free slots are then in address order.
    #[inline]
    #[must_use = "the slots stay in use until they are deallocated"]
    pub fn allocate(&self, n: usize) -> Option<NonNull<T>> {
        let slots: Option<NonNull<u8>> = match n {
            0 => return Some(NonNull::dangling()),
            1 => self.store.take().ok(),
            _ if n <= Self::SLOTS_PER_BLOCK => self.store.take_run(n).ok(),
            _ => {
                let layout =
                    Layout::from_size_align(n.checked_mul(Self::SLOT.size())?, Self::SLOT.align());
                self.supply().malloc_large(layout.ok()?)
            }
        };
        slots.map(NonNull::cast)
    }

    /// Frees `n` slots without dropping anything. O(n), or logarithmic for memory of their own.
    ///
    /// # Safety
    /// `slots` is the pointer that [`allocate(n)`](Self::allocate) gave, and is not used afterwards.
    #[inline]
    pub unsafe fn deallocate(&self, slots: NonNull<T>, n: usize) {
        match n {
            // SAFETY: the caller's promise.
            1 => unsafe { self.store.slots.free(slots.cast()) },
            // SAFETY: the caller's promise.
            _ if n <= Self::SLOTS_PER_BLOCK => unsafe {
                self.store.slots.pool.borrow_mut().push_run(slots.cast(), n)
            },
            // SAFETY: the caller's promise.
            _ => unsafe { self.supply().free_large(slots.cast()) },
        }
    }

    /// Moves `value` to `slot` without dropping what was there. O(1).
    ///
    /// # Safety
    /// `slot` is aligned and valid for writing a `T`.
    #[inline]
    pub unsafe fn construct(&self, slot: NonNull<T>, value: T) {
        // SAFETY: the caller's promise.
        unsafe { slot.write(value) }
    }

    /// Drops the value at `slot`, which stays allocated. O(1).
    ///
    /// # Safety
    /// `slot` holds a value that is not used afterwards.
    #[inline]
    pub unsafe fn destroy(&self, slot: NonNull<T>) {
        // SAFETY: the caller's promise.
        unsafe { slot.drop_in_place() }
    }

    #[cfg(feature = "allocator-api2")]
    pub(crate) fn expect_in_use(&self, slot: NonNull<u8>) {
        self.store.slots.expect_in_use(slot, 1);
    }

    pub(crate) fn supply(&self) -> RefMut<'_, Supply<A>> {
        self.store.supply.borrow_mut()
    }

    /// The most slots that the address space has room for. O(1).
    pub const fn max_size(&self) -> usize {
        usize::MAX / BLOCK_SIZE * Self::SLOTS_PER_BLOCK
    }

    /// Whether `element` points into the pool's memory. O(log blocks).
    pub fn is_from(&self, element: *const T) -> bool {
        self.store.is_from(element.cast())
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
}

impl<T, const BLOCK_SIZE: usize, A: UserAllocator> Sealed<T> for MemoryPool<T, BLOCK_SIZE, A> {
    #[inline]
    fn slots_of(&self, _: NonNull<T>) -> Option<&Slots> {
        Some(&self.store.slots)
    }
}

impl<T, const BLOCK_SIZE: usize, A: UserAllocator + Default> Default
    for MemoryPool<T, BLOCK_SIZE, A>
{
    fn default() -> Self {
        Self::new_in(A::default())
    }
}

impl<T, const BLOCK_SIZE: usize, A: UserAllocator> fmt::Debug for MemoryPool<T, BLOCK_SIZE, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryPool").field(&self.stats()).finish()
    }
}

//! The SGI allocator as a value.

use core::alloc::Layout;
use core::fmt;
use core::ptr::NonNull;

use lock_api::{Mutex, RawMutex};

use super::engine::sizes::{SGI_CLASSES, class_of};
use super::engine::{SizeClasses, persist};
use super::interface::{RawAllocator, Resized, impl_allocator, impl_global_alloc};
use crate::fault::{CHECKED, without_unwinding};
use crate::pool::Supply;
use crate::{Heap, NullLock, OomHandler, Stats, UserAllocator};

/// The two-level allocator with no global state and no thread caches, on any first level `A`.
/// Dropping it returns everything, whether or not it was freed.
///
/// Up to 128 bytes come from 16 size classes with no header, at the cost of
/// [`Pool::malloc`](crate::Pool::malloc). Larger requests go to the first level
/// with a record of six words behind them, at a cost logarithmic in their number. When
/// memory runs out it returns its empty blocks, then borrows a chunk from a larger class, then
/// calls the [out-of-memory handler](Self::set_oom_handler).
///
/// By default it has no lock, and is lent to collections on one thread:
///
/// ```
/// # #[cfg(feature = "allocator-api2")] {
/// let arena = segpool::OwnedTwoLevelAllocator::new();
/// let mut ages = hashbrown::HashMap::new_in(&arena);
/// ages.insert("ash", 31);
/// assert_eq!(arena.stats().in_use, 1);
/// # }
/// ```
///
/// With a lock `L` it is a global allocator that needs no `std`. Its first level must then not be
/// [`Heap`], which would be itself.
///
/// ```standalone_crate
/// use core::mem::MaybeUninit;
/// use segpool::{Buffer, DefaultLock, OwnedTwoLevelAllocator};
///
/// static mut MEMORY: [MaybeUninit<u8>; 1 << 20] = [MaybeUninit::uninit(); 1 << 20];
///
/// #[global_allocator]
/// static HEAP: OwnedTwoLevelAllocator<Buffer<'static>, DefaultLock> =
///     // SAFETY: nothing else refers to `MEMORY`.
///     OwnedTwoLevelAllocator::with_custom_lock(Buffer::new(unsafe { &mut *&raw mut MEMORY }));
///
/// let greeting = String::from("from the buffer");
/// assert!(HEAP.stats().bytes_in_use >= greeting.len());
/// ```
#[doc(alias = "single_client_alloc")]
pub struct OwnedTwoLevelAllocator<A: UserAllocator = Heap, L = NullLock> {
    classes: Mutex<L, SizeClasses<A, SGI_CLASSES>>,
}

#[cfg(feature = "alloc")]
impl OwnedTwoLevelAllocator {
    /// An allocator with no lock, on the global allocator. It takes no memory yet. O(1).
    pub const fn new() -> Self {
        Self::with_custom_lock(Heap)
    }
}

impl<A: UserAllocator> OwnedTwoLevelAllocator<A> {
    /// An allocator with no lock, on `first_level`. O(1).
    pub const fn new_in(first_level: A) -> Self {
        Self::with_custom_lock(first_level)
    }
}

impl<A: UserAllocator, L: RawMutex> OwnedTwoLevelAllocator<A, L> {
    /// An allocator on `first_level`, behind the lock that its type names. O(1).
    pub const fn with_custom_lock(first_level: A) -> Self {
        Self {
            classes: Mutex::new(SizeClasses::new(first_level)),
        }
    }

    /// Sets or removes this allocator's out-of-memory handler, and returns the previous one. O(1).
    pub fn set_oom_handler(&self, handler: Option<OomHandler>) -> Option<OomHandler> {
        core::mem::replace(&mut self.classes.lock().handler, handler)
    }

    /// Returns the empty blocks of every class; see
    /// [`Pool::release_memory`](crate::Pool::release_memory).
    pub fn release_memory(&self) -> bool {
        without_unwinding(|| self.classes.lock().release_memory())
    }

    /// Counts all classes and the large allocations; see [`Pool::stats`](crate::Pool::stats).
    pub fn stats(&self) -> Stats {
        self.classes.lock().stats()
    }

    /// Scans the bookkeeping; see [`Pool::validate`](crate::Pool::validate). A fault aborts.
    pub fn validate(&self) {
        without_unwinding(|| self.classes.lock().validate());
    }

    /// Makes a request of the first level, and makes room there if it refuses.
    fn large(
        &self,
        layout: Layout,
        request: impl Fn(&mut Supply<A>) -> Option<NonNull<u8>>,
    ) -> Option<NonNull<u8>> {
        let granted: Option<NonNull<u8>> = request(&mut self.classes.lock().supply);
        granted.or_else(|| {
            self.recover(layout, |classes| {
                classes.release_memory();
                request(&mut classes.supply)
            })
        })
    }

    /// Goes through the out-of-memory steps around `attempt`.
    #[cold]
    fn recover(
        &self,
        layout: Layout,
        attempt: impl Fn(&mut SizeClasses<A, SGI_CLASSES>) -> Option<NonNull<u8>>,
    ) -> Option<NonNull<u8>> {
        persist(layout, || {
            let mut classes = self.classes.lock();
            attempt(&mut classes).ok_or(classes.handler)
        })
    }
}

// SAFETY: a layout always leads to the same class or to the first level, and all of them keep
// their memory outside this value until it is dropped.
unsafe impl<A: UserAllocator, L: RawMutex> RawAllocator for OwnedTwoLevelAllocator<A, L> {
    #[inline]
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        let Some(class) = class_of(layout, SGI_CLASSES) else {
            return self.large(layout, |supply| supply.malloc_large(layout));
        };
        let taken: Option<NonNull<u8>> = self.classes.lock().take(class);
        taken.or_else(|| self.recover(layout, |classes| classes.reclaim_for(class)))
    }

    #[inline]
    unsafe fn give(&self, start: NonNull<u8>, layout: Layout) {
        let mut classes = self.classes.lock();
        match class_of(layout, SGI_CLASSES) {
            // SAFETY: the caller's promise.
            Some(class) => unsafe { classes.give(class, start) },
            // SAFETY: the caller's promise.
            None => unsafe { classes.supply.free_large(start) },
        }
    }

    unsafe fn resize(&self, start: NonNull<u8>, old: Layout, new: Layout) -> Resized {
        if let Some(class) = class_of(old, SGI_CLASSES).filter(|_| CHECKED) {
            self.classes.lock().expect_in_use(class, start);
        }
        match (class_of(old, SGI_CLASSES), class_of(new, SGI_CLASSES)) {
            (None, None) if old.align() == new.align() => {
                // SAFETY: the caller's promise.
                Resized::To(self.large(new, |supply| unsafe { supply.realloc_large(start, new) }))
            }
            (Some(from), Some(to)) if from == to => Resized::To(Some(start)),
            _ => Resized::NotInPlace,
        }
    }
}

impl_global_alloc!([A: UserAllocator, L: RawMutex] OwnedTwoLevelAllocator<A, L>);
impl_allocator!([A: UserAllocator, L: RawMutex] OwnedTwoLevelAllocator<A, L>);

impl<A: UserAllocator + Default, L: RawMutex> Default for OwnedTwoLevelAllocator<A, L> {
    fn default() -> Self {
        Self::with_custom_lock(A::default())
    }
}

impl<A: UserAllocator, L: RawMutex> fmt::Debug for OwnedTwoLevelAllocator<A, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedTwoLevelAllocator")
            .field(&self.stats())
            .finish()
    }
}

//! The SGI allocator as a value.

use core::alloc::Layout;
use core::fmt;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use super::backend::{Allocation, Backend, Change, OomHandler, Resized, Route};
use super::owned_heap::OwnedHeap;
#[cfg(feature = "std")]
use super::panic_memory::PanicMemory;
use super::trait_impls::{impl_allocator, impl_global_alloc};
#[cfg(target_has_atomic = "ptr")]
use super::waiting_frees::WaitingFrees;
#[cfg(all(feature = "std", segpool_global_tls))]
use super::{global_probe, panic_memory::give_up};
use crate::abort::without_unwinding;
use crate::error::or_panic;
use crate::shared::Locked;
use crate::{Heap, Lock, NullLock, Occupancy, OutOfMemory, PodPtr, Stats, UserAllocator};

/// The two-level allocator with no global state and no thread caches, on any first level `A`.
/// Dropping it returns everything, whether or not it was freed.
///
/// Up to 128 bytes come from 16 size classes with no header, at the cost of
/// [`Pool::malloc`](crate::Pool::malloc). Larger requests go to the first level with a record of six
/// words behind them, at a cost logarithmic in their number. Before a class grows or a large request
/// is made, the other classes return their empty blocks, beyond what they have shown that they need.
/// When memory runs out it
/// returns those too, then borrows a chunk from a larger class, then calls the
/// [out-of-memory handler](Self::set_oom_handler).
///
/// A [fixed](UserAllocator::fixed_room) first level, such as a [`Buffer`](crate::Buffer), is carved
/// directly instead, with no classes and no records, so that it can be filled.
///
/// A free never waits for long: if the lock stays busy, the memory is left for the next call to free.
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
    heap: ManuallyDrop<Locked<L, OwnedHeap<A>>>,
    /// It lies outside `heap` because a panic in the first level needs it too.
    #[cfg(feature = "std")]
    panic_memory: PanicMemory,
    /// Invariant: they are this allocator's.
    #[cfg(target_has_atomic = "ptr")]
    waiting: WaitingFrees,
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

impl<A: UserAllocator, L: Lock> OwnedTwoLevelAllocator<A, L> {
    /// An allocator on `first_level`, behind the lock that its type names. O(1).
    pub const fn with_custom_lock(first_level: A) -> Self {
        Self {
            heap: ManuallyDrop::new(Locked::new(OwnedHeap::new(
                first_level,
                L::MASKS_INTERRUPTS,
            ))),
            #[cfg(feature = "std")]
            panic_memory: PanicMemory::new(),
            #[cfg(target_has_atomic = "ptr")]
            waiting: WaitingFrees::new(),
        }
    }

    /// `None` if the call comes from inside another, by way of the first level or a panic.
    #[inline(always)]
    fn with<R>(&self, action: impl FnOnce(&mut OwnedHeap<A>) -> R) -> Option<R> {
        self.heap.unless_held_here(
            #[inline(always)]
            // SAFETY: the heap is ours.
            |heap| action(unsafe { self.caught_up(heap) }),
        )
    }

    /// `heap`, once it has the frees that were waiting for the lock.
    ///
    /// # Safety
    /// It is this allocator's own.
    #[inline(always)]
    unsafe fn caught_up<'h>(&self, heap: &'h mut OwnedHeap<A>) -> &'h mut OwnedHeap<A> {
        #[cfg(target_has_atomic = "ptr")]
        if !L::MASKS_INTERRUPTS && !self.waiting.is_empty() {
            // SAFETY: the same contract.
            unsafe { self.free_waiting(heap) };
        }
        heap
    }

    /// # Safety
    /// As for `caught_up`.
    #[cfg(target_has_atomic = "ptr")]
    #[cold]
    #[inline(never)]
    unsafe fn free_waiting(&self, heap: &mut OwnedHeap<A>) {
        for (start, layout) in self.waiting.drain() {
            let route = self.route(layout);
            // SAFETY: the invariant on `waiting`. Nothing here tells layouts apart by less than a word.
            unsafe {
                self.free_to(
                    heap,
                    Allocation {
                        start,
                        layout,
                        route,
                    },
                )
            };
        }
    }

    /// # Safety
    /// As for `caught_up` and `Backend::give`.
    #[inline(always)]
    unsafe fn free_to(&self, heap: &mut OwnedHeap<A>, allocation: Allocation) {
        #[cfg(feature = "std")]
        if self.is_panic_memory(allocation) {
            // SAFETY: the caller's promise.
            return self.with_panic_memory(move |memory| unsafe { memory.give(allocation.start) });
        }
        // SAFETY: the caller's promise.
        unsafe { heap.give(allocation) }
    }

    fn manage<R>(&self, action: impl FnOnce(&mut OwnedHeap<A>) -> R) -> R {
        without_unwinding(|| {
            self.with(action)
                .expect("a pool was called from inside itself")
        })
    }

    /// Its own lock is taken under the heap's, so holding that one across a `fork` is enough.
    #[cfg(feature = "std")]
    #[cold]
    #[inline(never)]
    fn with_panic_memory<R>(&self, action: impl Fn(&PanicMemory) -> R) -> R {
        (self.heap.unless_held_here(|_| action(&self.panic_memory)))
            .unwrap_or_else(|| action(&self.panic_memory))
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    fn is_panic_memory(&self, allocation: Allocation) -> bool {
        let Allocation { start, layout, .. } = allocation;
        self.panic_memory.is_in_use()
            && self.with_panic_memory(move |memory| memory.owns(start, layout))
    }

    /// Sets or removes this allocator's out-of-memory handler, and returns the previous one. O(1).
    pub fn set_oom_handler(&self, handler: Option<OomHandler>) -> Option<OomHandler> {
        self.manage(|heap| core::mem::replace(&mut heap.handler, handler))
    }

    /// Makes sure that `count` allocations of `layout` need nothing more from the first level; see
    /// [`Pool::reserve`](crate::Pool::reserve) for the cost. Other sizes leave that memory alone,
    /// until it is released or memory runs out.
    ///
    /// Only size classes keep memory, so for any other layout this does nothing.
    ///
    /// # Panics
    /// If the allocator is out of memory.
    #[track_caller]
    pub fn reserve(&self, layout: Layout, count: usize) {
        or_panic(self.try_reserve(layout, count));
    }

    /// Like [`reserve`](Self::reserve), but returns the failure.
    pub fn try_reserve(&self, layout: Layout, count: usize) -> Result<(), OutOfMemory> {
        self.manage(|heap| heap.reserve(layout, count))
    }

    /// Returns the empty blocks, and says whether there was one; see
    /// [`Pool::release_memory`](crate::Pool::release_memory), also for the cost.
    pub fn release_memory(&self) -> bool {
        self.manage(|heap| heap.release_memory())
    }

    /// Gives up empty blocks and whole free pages, and counts their bytes; see
    /// [`Pool::trim`](crate::Pool::trim), also for the cost.
    pub fn trim(&self) -> usize {
        self.manage(|heap| heap.trim())
    }

    /// Counts what is held and what is in use; see [`Pool::stats`](crate::Pool::stats), also for
    /// the cost.
    ///
    /// A large allocation counts as a block with no chunks. Over a fixed first level, every
    /// allocation counts as a block of one chunk, and freed ones as held until they are merged.
    pub fn stats(&self) -> Stats {
        self.manage(|heap| heap.stats())
    }

    /// A map of the used and free stretches; see [`Pool::occupancy`](crate::Pool::occupancy), also
    /// for the cost.
    ///
    /// It shows the blocks of the size classes, smallest class first.
    pub fn occupancy(&self) -> Occupancy {
        self.manage(|heap| heap.occupancy())
    }

    /// Scans the bookkeeping; see [`Pool::validate`](crate::Pool::validate), also for the cost.
    ///
    /// A fault aborts.
    pub fn validate(&self) {
        self.manage(|heap| heap.validate());
    }

    /// The most bytes that may be held from the source; see
    /// [`Pool::byte_limit`](crate::Pool::byte_limit), also for the cost.
    pub fn byte_limit(&self) -> usize {
        self.manage(|heap| heap.byte_limit())
    }

    /// Limits the bytes held from the source; see
    /// [`Pool::set_byte_limit`](crate::Pool::set_byte_limit), also for the cost.
    ///
    /// It covers the classes and the large allocations together. Over a fixed first level it
    /// covers what has been carved from that.
    pub fn set_byte_limit(&self, bytes: usize) {
        self.manage(|heap| heap.set_byte_limit(bytes));
    }

    /// The most chunks that there may be, free or not; see
    /// [`Pool::chunk_limit`](crate::Pool::chunk_limit), also for the cost.
    pub fn chunk_limit(&self) -> usize {
        self.manage(|heap| heap.chunk_limit())
    }

    /// Limits the number of chunks; see [`Pool::set_chunk_limit`](crate::Pool::set_chunk_limit),
    /// also for the cost.
    ///
    /// It covers the chunks of all size classes together, and nothing else.
    pub fn set_chunk_limit(&self, chunks: usize) {
        self.manage(|heap| heap.set_chunk_limit(chunks));
    }

    /// The blocks, in address order. Each step sees them as they are then, and is O(log blocks).
    ///
    /// They are those of the size classes.
    pub fn blocks(&self) -> impl Iterator<Item = PodPtr> {
        PodPtr::ascending(|address| self.manage(|heap| heap.block_above(address)))
    }
}

// SAFETY: the route depends on the layout alone, and `OwnedHeap` keeps the memory outside this value
// until it is dropped. What `panic_memory` lends is recognised before anything else.
unsafe impl<A: UserAllocator, L: Lock> Backend for OwnedTwoLevelAllocator<A, L> {
    #[inline(always)]
    fn route(&self, layout: Layout) -> Route {
        OwnedHeap::<A>::route(layout)
    }

    #[inline(always)]
    unsafe fn take(&self, route: Route, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the caller's promise.
        self.with(|heap| unsafe { heap.take(route, layout) })?
    }

    unsafe fn take_zeroed(&self, layout: Layout) -> Option<NonNull<u8>> {
        self.with(|heap| heap.take_zeroed(layout))?
    }

    #[inline(always)]
    unsafe fn give(&self, allocation: Allocation) {
        #[cfg(target_has_atomic = "ptr")]
        if !L::MASKS_INTERRUPTS {
            let freed = self.heap.unless_busy(
                #[inline(always)]
                |heap| {
                    // SAFETY: the heap is ours.
                    let heap = unsafe { self.caught_up(heap) };
                    // SAFETY: the caller's promise.
                    unsafe { self.free_to(heap, allocation) }
                },
            );
            if freed.is_none() {
                // SAFETY: the caller's promise, and all our allocations are whole, aligned words.
                unsafe { self.waiting.push(allocation.start, allocation.layout) };
            }
            return;
        }
        // From inside another call it stays in use until the allocator is dropped.
        // SAFETY: the caller's promise.
        self.with(|heap| unsafe { self.free_to(heap, allocation) });
    }

    #[cfg(segpool_allocator)]
    fn widen(&self, allocation: Allocation) -> Option<NonNull<u8>> {
        let look_up = |heap: &mut OwnedHeap<A>| {
            #[cfg(feature = "std")]
            if self.is_panic_memory(allocation) {
                return None;
            }
            heap.widen(allocation)
        };
        (!self.heap.is_held_here()).then(|| self.heap.unless_busy(look_up))??
    }

    #[cfg(all(feature = "std", segpool_global_tls))]
    #[inline(always)]
    fn is_probed(&self) -> bool {
        global_probe::note_arrival(&self.panic_memory)
    }

    #[inline]
    unsafe fn resize(&self, allocation: Allocation, new: Layout, change: Change) -> Resized {
        #[cfg(feature = "std")]
        if self.is_panic_memory(allocation) {
            return Resized::NotTried;
        }
        // SAFETY: the caller's promise.
        self.with(|heap| unsafe { heap.resize(allocation, new, change) })
            .unwrap_or(Resized::NotTried)
    }

    fn make_room(&self) -> bool {
        self.with(OwnedHeap::make_room) == Some(true)
    }

    fn borrow(&self, class: usize) -> Option<NonNull<u8>> {
        self.with(|heap| heap.borrow(class))?
    }

    fn handler(&self) -> Option<OomHandler> {
        self.with(|heap| heap.handler)?
    }

    #[cfg(all(feature = "std", segpool_global_tls))]
    fn last_resort(&self, layout: Layout) -> Option<NonNull<u8>> {
        // A panic in the first level is served too, so that it is heard before the abort.
        let served = std::thread::panicking()
            && (self.heap.is_held_here() || global_probe::is_global(&self.panic_memory));
        served
            .then(|| self.with_panic_memory(|memory| memory.take(layout)))?
            .or_else(|| give_up(layout, &self.panic_memory))
    }
}

impl_global_alloc!([A: UserAllocator, L: Lock] OwnedTwoLevelAllocator<A, L>, |this| this);
impl_allocator!([A: UserAllocator, L: Lock] OwnedTwoLevelAllocator<A, L>, |this| this);

impl<A: UserAllocator, L> Drop for OwnedTwoLevelAllocator<A, L> {
    fn drop(&mut self) {
        // A first level that calls `exit` has thread-locals dropped in the middle of its own call.
        if !self.heap.is_held_here() {
            // SAFETY: it is not used again.
            without_unwinding(|| unsafe { ManuallyDrop::drop(&mut self.heap) });
        }
    }
}

impl<A: UserAllocator + Default, L: Lock> Default for OwnedTwoLevelAllocator<A, L> {
    fn default() -> Self {
        Self::with_custom_lock(A::default())
    }
}

impl<A: UserAllocator, L: Lock> fmt::Debug for OwnedTwoLevelAllocator<A, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedTwoLevelAllocator")
            .field(&self.stats())
            .finish()
    }
}

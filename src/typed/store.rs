//! What the two typed pools share: slots for a type, and the source behind them.

use core::cell::{RefCell, RefMut};
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ptr::NonNull;

use super::PoolBox;
use super::place::Place;
use super::slice_headers::Slices;
use super::slots::{Kind, Slots, Vacant};
use crate::pool::{ChunkPool, Growth, SharedSource, WithSource};
use crate::source::LimitedSource;
use crate::{ConfigError, Occupancy, OutOfMemory, PodPtr, PoolConfig, Stats, UserAllocator};

/// A checked configuration whose slots fit a `T`. Unwrapping this small part first lets the store be
/// built in place.
pub(super) struct Plan<T>(Growth, PhantomData<*mut T>);

impl<T> Plan<T> {
    /// The slots that `config` asks for, made large and aligned enough for a `T`.
    #[inline(always)]
    pub(super) fn new(mut config: PoolConfig) -> Result<Self, ConfigError> {
        if !config.align.is_power_of_two() {
            return Err(ConfigError::InvalidAlign(config.align));
        }
        config.requested_size = config.requested_size.max(size_of::<T>());
        config.align = config.align.max(align_of::<T>());
        Growth::new(config).map(|growth| Self(growth, PhantomData))
    }
}

pub(super) struct Store<T, A: UserAllocator> {
    /// Invariant: a slot fits a `T`.
    memory: Memory<A>,
    /// Invariant in `T`, but does not own one.
    element: PhantomData<*mut T>,
}

/// Dropping it returns the memory. It does not mention the element type, so the drop check lets
/// elements borrow their own pool.
struct Memory<A: UserAllocator> {
    /// Invariant: its blocks came from `supply`.
    slots: Slots,
    supply: ManuallyDrop<RefCell<SharedSource<A>>>,
}

impl<T, A: UserAllocator> Store<T, A> {
    #[inline(always)]
    pub(super) fn new(Plan(growth, element): Plan<T>, kind: Kind, source: A) -> Self {
        let align: usize = growth.align();
        let slices: Slices = Slices::new::<T>(growth.alloc_size(), align);
        Self {
            memory: Memory {
                slots: Slots::new(ChunkPool::new(growth), slices, kind, align),
                supply: ManuallyDrop::new(RefCell::new(SharedSource::new(source))),
            },
            element,
        }
    }

    #[inline]
    pub(super) const fn slots(&self) -> &Slots {
        &self.memory.slots
    }

    pub(super) fn supply(&self) -> RefMut<'_, SharedSource<A>> {
        self.memory.supply.borrow_mut()
    }

    /// Makes a call that may need the source.
    #[inline]
    pub(super) fn with_source<R>(
        &self,
        action: impl FnOnce(&mut WithSource<'_, LimitedSource<A>>) -> R,
    ) -> R {
        let (mut pool, mut supply) = (self.slots().pool(), self.supply());
        // SAFETY: the invariant on `slots`.
        action(&mut unsafe { pool.with_source(&mut supply.source) })
    }

    #[inline]
    pub(super) fn take(&self) -> Option<NonNull<u8>> {
        self.slots().pop_ready().or_else(|| self.search_or_grow())
    }

    #[cold]
    fn search_or_grow(&self) -> Option<NonNull<u8>> {
        self.with_source(|pool| pool.malloc())
    }

    pub(super) fn take_run(&self, chunks: usize) -> Option<NonNull<u8>> {
        self.with_source(|pool| pool.ordered_run(chunks))
    }

    /// Moves `value` into a slot.
    #[inline]
    pub(super) fn put(&self, value: T) -> Result<PoolBox<'_, T>, OutOfMemory<T>> {
        // A value that unwinding may have to drop is kept on the stack, and copying it from there
        // stalls. So a block source that panics leaks it.
        let value: ManuallyDrop<T> = ManuallyDrop::new(value);
        let Some(slot) = self.take() else {
            return Err(OutOfMemory(ManuallyDrop::into_inner(value)));
        };
        // SAFETY: the invariant on `memory`, and the slot is ours alone.
        unsafe { slot.cast().write(value) };
        // SAFETY: the slot has just been filled.
        Ok(unsafe { PoolBox::new(slot.cast(), Place::Slot(self.slots())) })
    }

    /// Calls `init` once there is a slot for its result.
    #[inline]
    pub(super) fn put_with(&self, init: impl FnOnce() -> T) -> Result<PoolBox<'_, T>, OutOfMemory> {
        // SAFETY: the closure fills the slot.
        unsafe { self.put_in_place(|slot| _ = slot.write(init())) }
    }

    /// Lets `init` fill a slot, which is freed again if it panics.
    ///
    /// # Safety
    /// If `init` returns, the slot holds a valid `T`.
    #[inline]
    pub(super) unsafe fn put_in_place(
        &self,
        init: impl FnOnce(&mut MaybeUninit<T>),
    ) -> Result<PoolBox<'_, T>, OutOfMemory> {
        let slot: NonNull<u8> = self.take().ok_or(OutOfMemory(()))?;
        // SAFETY: it has just been taken.
        let vacant: Vacant<'_> = unsafe { Vacant::new(self.slots(), slot, 1) };
        // SAFETY: the invariant on `memory`, and the slot is ours alone.
        init(unsafe { slot.cast().as_mut() });
        vacant.occupy();
        // SAFETY: the caller's promise.
        Ok(unsafe { PoolBox::new(slot.cast(), Place::Slot(self.slots())) })
    }

    pub(super) fn config(&self) -> PoolConfig {
        *self.slots().pool().growth().config()
    }

    pub(super) fn is_from(&self, ptr: *const T) -> bool {
        self.slots().pool().is_from(ptr.cast()) || self.supply().is_from_large(ptr.cast())
    }

    pub(super) fn block_above(&self, address: usize) -> Option<PodPtr> {
        self.slots().pool().block_above(address)
    }
}

/// The calls behind `management_calls!`.
impl<T, A: UserAllocator> Store<T, A> {
    pub(super) fn try_reserve(&self, chunks: usize) -> Result<(), OutOfMemory> {
        self.with_source(|pool| pool.reserve(chunks))
    }

    pub(super) fn release_memory(&self) -> bool {
        self.with_source(|pool| pool.release_memory())
    }

    pub(super) fn trim(&self) -> usize {
        self.with_source(|pool| pool.trim())
    }

    pub(super) fn stats(&self) -> Stats {
        self.supply().stats([self.slots().pool().stats()])
    }

    pub(super) fn occupancy(&self) -> Occupancy {
        self.slots().pool().occupancy()
    }

    pub(super) fn validate(&self) {
        self.slots().pool().validate();
    }

    pub(super) fn align(&self) -> usize {
        self.slots().align()
    }

    pub(super) fn byte_limit(&self) -> usize {
        self.config().byte_limit
    }

    pub(super) fn set_byte_limit(&self, bytes: usize) {
        let (mut pool, mut supply) = (self.slots().pool(), self.supply());
        // The supply counts large allocations too, and the pool cuts its last block down to fit.
        supply.set_byte_limit(bytes);
        pool.growth_mut().set_byte_limit(bytes);
    }

    pub(super) fn chunk_limit(&self) -> usize {
        self.config().chunk_limit
    }

    pub(super) fn set_chunk_limit(&self, chunks: usize) {
        self.slots().pool().growth_mut().set_chunk_limit(chunks);
    }
}

impl<A: UserAllocator> Drop for Memory<A> {
    #[inline]
    fn drop(&mut self) {
        // The process is ending, from inside user code that may have been the source itself.
        if self.slots.is_interrupted() || self.supply.try_borrow_mut().is_err() {
            return;
        }
        // SAFETY: it is not used again.
        let mut supply: SharedSource<A> =
            unsafe { ManuallyDrop::take(&mut self.supply) }.into_inner();
        let mut pool: RefMut<'_, ChunkPool> = self.slots.pool();
        // SAFETY: the invariant on `slots`.
        let mut pool = unsafe { pool.with_source(&mut supply.source) };
        // SAFETY: every box borrows the pool, so none is left.
        unsafe { pool.dispose() }
    }
}

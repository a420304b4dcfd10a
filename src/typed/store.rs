//! What the two typed pools share: slots, and the source behind them.

use core::cell::RefCell;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ptr::NonNull;

use super::Finally;
use super::slots::Slots;
use crate::error::or_panic;
use crate::pool::{Growth, RawPool, Supplied, Supply};
use crate::{OutOfMemory, PoolConfig, Stats, UserAllocator};

/// Dropping it returns the memory. It does not mention the element type, so the drop check lets
/// elements borrow their own pool.
pub(super) struct Store<A: UserAllocator> {
    /// Invariant: its blocks came from `supply`.
    pub(super) slots: Slots,
    pub(super) supply: RefCell<Supply<A>>,
}

impl<A: UserAllocator> Store<A> {
    #[inline]
    #[track_caller]
    pub(super) fn new<T>(config: PoolConfig, ordered: bool, source: A) -> Self {
        let growth: Growth = or_panic(Growth::new(config.align(align_of::<T>())));
        Self {
            slots: Slots::new::<T>(RawPool::new(growth), ordered),
            supply: RefCell::new(Supply::new(source)),
        }
    }

    #[inline]
    pub(super) fn take(&self) -> Result<NonNull<u8>, OutOfMemory> {
        // SAFETY: taking a chunk that is ready runs no one else's code.
        let ready: Option<NonNull<u8>> = unsafe { self.slots.briefly(|pool| pool.pop_ready()) };
        ready
            .or_else(|| self.search_or_grow())
            .ok_or(OutOfMemory(()))
    }

    /// Moves `value`, of the type that the store was built for, into a slot.
    #[inline]
    pub(super) fn put<T>(&self, value: T) -> Result<NonNull<T>, OutOfMemory<T>> {
        // A value that unwinding may have to drop is kept on the stack, and copying it from there
        // stalls. So a block source that panics leaks it.
        let value: ManuallyDrop<T> = ManuallyDrop::new(value);
        let Ok(slot) = self.take() else {
            return Err(OutOfMemory(ManuallyDrop::into_inner(value)));
        };
        // SAFETY: the slot fits a `T` and is ours alone.
        unsafe { slot.cast().write(value) };
        Ok(slot.cast())
    }

    /// Lets `init` fill a slot, which is freed again if it panics.
    #[inline]
    pub(super) fn put_with<T>(
        &self,
        init: impl FnOnce(&mut MaybeUninit<T>),
    ) -> Result<NonNull<T>, OutOfMemory> {
        let slot: NonNull<u8> = self.take()?;
        // SAFETY: it runs only if the slot was not filled, and so never handed out.
        let unfilled = Finally(|| unsafe { self.slots.free(slot) });
        // SAFETY: the slot fits a `T`, the type that the store was built for, and is ours alone.
        init(unsafe { slot.cast().as_mut() });
        unfilled.cancel();
        Ok(slot.cast())
    }

    fn supplied<R>(&self, action: impl FnOnce(Supplied<'_, crate::source::Metered<A>>) -> R) -> R {
        let (mut pool, mut supply) = (self.slots.pool.borrow_mut(), self.supply.borrow_mut());
        // SAFETY: the invariant on `slots`.
        action(unsafe { pool.supplied(&mut supply.source) })
    }

    #[cold]
    fn search_or_grow(&self) -> Option<NonNull<u8>> {
        self.supplied(|mut pool| pool.malloc())
    }

    pub(super) fn take_run(&self, chunks: usize) -> Result<NonNull<u8>, OutOfMemory> {
        self.supplied(|mut pool| pool.ordered_run(chunks))
            .ok_or(OutOfMemory(()))
    }

    pub(super) fn reserve(&self, chunks: usize) -> Result<(), OutOfMemory> {
        self.supplied(|mut pool| pool.reserve(chunks))
    }

    pub(super) fn release_memory(&self) -> bool {
        // SAFETY: the invariant on `slots`.
        unsafe {
            self.slots
                .pool
                .borrow_mut()
                .supplied(&mut self.supply.borrow_mut().source)
                .release_memory()
        }
    }

    pub(super) fn is_from(&self, ptr: *const u8) -> bool {
        self.slots.pool.borrow().is_from(ptr) || self.supply.borrow().is_from_large(ptr)
    }

    pub(super) fn stats(&self) -> Stats {
        self.supply
            .borrow()
            .stats([self.slots.pool.borrow().stats()])
    }
}

impl<A: UserAllocator> Drop for Store<A> {
    fn drop(&mut self) {
        // SAFETY: the invariant on `slots`; every box borrows the pool, so none is left.
        unsafe {
            self.slots
                .pool
                .get_mut()
                .supplied(&mut self.supply.get_mut().source)
                .dispose()
        }
    }
}

//! A thread's own free lists, which spare it the lock.
//!
//! Threads share nothing but the core and its lock: a cache is only ever touched by its thread.
//! Checked builds never open a cache, so that every call reaches the core's checks.

use core::cell::{Cell, UnsafeCell};
use core::marker::PhantomData;
use core::ptr::NonNull;

use super::Core;
use super::process::Process;
use crate::SimpleSegregatedStorage;
use crate::fault::CHECKED;
use crate::storage::{Links, shadow};

/// The most that a thread keeps of one class.
const BIN_BYTES: usize = 64 << 10;
/// What a refill fetches, within `BATCH` allocations.
const BATCH_BYTES: usize = 4 << 10;
const BATCH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Nothing will empty the cache when the thread ends, so it must stay empty.
    Closed,
    Open,
    /// It has been closed for good, or is being opened.
    Barred,
}

struct List {
    /// Invariant: has only allocations of this bin's class, which the core counts as in use.
    free: SimpleSegregatedStorage,
    /// How many more it may take; 0 unless the cache is open.
    room: usize,
}

/// The free allocations of one class.
pub(crate) struct Bin(UnsafeCell<List>);

pub(crate) struct Cache<Bins: ?Sized> {
    phase: Cell<Phase>,
    bins: Bins,
}

impl<const N: usize> Cache<[Bin; N]> {
    pub(crate) const fn new() -> Self {
        const fn bin() -> Bin {
            Bin(UnsafeCell::new(List {
                free: SimpleSegregatedStorage::with_links(size_of::<usize>(), Links::Guarded),
                room: 0,
            }))
        }
        Self {
            phase: Cell::new(Phase::Closed),
            bins: [const { bin() }; N],
        }
    }
}

/// Calls `action` with this thread's list for `class`.
///
/// # Safety
/// `action` cannot lead back here: it neither allocates nor calls a source.
#[inline(always)]
unsafe fn with_list<P: Process, R>(
    class: usize,
    action: impl FnOnce(&mut List) -> Option<R>,
) -> Option<R> {
    // SAFETY: no other thread can reach the list, and by the caller's promise nor can this one.
    P::with_cache(|cache| action(unsafe { &mut *cache.bins.get(class)?.0.get() }))?
}

#[inline(always)]
pub(super) fn pop<P: Process>(class: usize) -> Option<NonNull<u8>> {
    // SAFETY: it touches only the list.
    let start: NonNull<u8> =
        unsafe { with_list::<P, _>(class, |list| list.free.malloc().inspect(|_| list.room += 1)) }?;
    shadow::reveal(start, P::Core::size_of_class(class));
    Some(start)
}

/// # Safety
/// `start` is an allocation of `class` from `P`, and if this succeeds is not used again.
#[inline(always)]
unsafe fn try_push<P: Process>(class: usize, start: NonNull<u8>) -> bool {
    let push = |list: &mut List| {
        list.room = list.room.checked_sub(1)?;
        shadow::hide(start, P::Core::size_of_class(class));
        // SAFETY: the caller's promise upholds the invariant on `free`.
        unsafe { list.free.free(start) };
        Some(())
    };
    // SAFETY: it touches only the list.
    unsafe { with_list::<P, _>(class, push) }.is_some()
}

/// # Safety
/// `start` is an allocation of `class` from `P`, and is not used again.
#[inline(always)]
pub(super) unsafe fn push<P: Process>(class: usize, start: NonNull<u8>) {
    // SAFETY: the caller's promise.
    if !unsafe { try_push::<P>(class, start) } {
        // SAFETY: the caller's promise.
        unsafe { overflow::<P>(class, start) };
    }
}

/// Gives `start` and half of a full list back to the core.
///
/// # Safety
/// As for `push`.
#[cold]
#[inline(never)]
unsafe fn overflow<P: Process>(class: usize, start: NonNull<u8>) {
    open::<P>();
    let mut core = P::core().lock();
    // SAFETY: the caller's promise.
    unsafe { core.give(class, start) };
    give_back::<P>(&mut core, class, capacity::<P>(class) / 2);
}

fn give_back<P: Process>(core: &mut P::Core, class: usize, most: usize) {
    for start in core::iter::from_fn(|| pop::<P>(class)).take(most) {
        // SAFETY: the invariant on `free`.
        unsafe { core.give_in_order(class, start) };
    }
}

/// Takes an allocation from the core, and with it a batch for the list, which is empty.
pub(super) fn refill<P: Process>(class: usize) -> Option<NonNull<u8>> {
    let wanted: usize = if open::<P>() {
        (BATCH_BYTES / P::Core::size_of_class(class)).min(BATCH)
    } else {
        0
    };
    let mut batch: [Option<NonNull<u8>>; BATCH] = [None; BATCH];
    let mut core = P::core().lock();
    let first: NonNull<u8> = core.take(class, true)?;
    for (place, start) in batch[..wanted]
        .iter_mut()
        .zip(core::iter::from_fn(|| core.take(class, false)))
    {
        *place = Some(start);
    }
    drop(core);
    // Backwards, so that they leave the list in the order they left the core.
    for &start in batch[..wanted].iter().rev().flatten() {
        // SAFETY: it has just been taken for this class.
        unsafe { push::<P>(class, start) };
    }
    Some(first)
}

/// Gives back the cached allocations of `class` that lie in a row from `address`, which a run
/// wants to grow into, up to `limit`.
pub(crate) fn vacate<P: Process>(
    core: &mut P::Core,
    class: usize,
    mut address: usize,
    limit: usize,
) {
    // SAFETY: it touches only the list.
    let first = || unsafe { with_list::<P, _>(class, |list| list.free.first()) };
    while address < limit && first().is_some_and(|start| start.addr().get() == address) {
        give_back::<P>(core, class, 1);
        address += P::Core::size_of_class(class);
    }
}

/// Gives everything that this thread has cached back to the core.
pub(super) fn empty<P: Process>() {
    let mut core = P::core().lock();
    for class in 0..P::with_cache(|cache| cache.bins.len()).unwrap_or(0) {
        give_back::<P>(&mut core, class, usize::MAX);
    }
}

fn capacity<P: Process>(class: usize) -> usize {
    BIN_BYTES / P::Core::size_of_class(class)
}

/// Opens the cache if it has not been yet, and returns whether it is open.
fn open<P: Process>() -> bool {
    let open = |cache: &Cache<[Bin]>| {
        if cache.phase.get() == Phase::Closed && !CHECKED {
            // Registering a destructor may allocate, and that must not come back here.
            cache.phase.set(Phase::Barred);
            if P::watch_thread_exit() {
                enter::<P>(cache, Phase::Open);
            }
        }
        cache.phase.get() == Phase::Open
    };
    P::with_cache(open).unwrap_or(false)
}

/// Moves an empty cache to `phase`.
fn enter<P: Process>(cache: &Cache<[Bin]>, phase: Phase) {
    cache.phase.set(phase);
    for (class, bin) in cache.bins.iter().enumerate() {
        // SAFETY: only `with_list` borrows a list, and it cannot lead here.
        unsafe {
            (*bin.0.get()).room = if phase == Phase::Open {
                capacity::<P>(class)
            } else {
                0
            }
        };
    }
}

/// Dropped with the thread's other locals. Whatever they free afterwards goes to the core.
pub(crate) struct ThreadExit<P: Process>(PhantomData<P>);

impl<P: Process> ThreadExit<P> {
    pub(crate) const fn new() -> Self {
        Self(PhantomData)
    }
}

impl<P: Process> Drop for ThreadExit<P> {
    fn drop(&mut self) {
        empty::<P>();
        P::with_cache(|cache| enter::<P>(cache, Phase::Barred));
    }
}

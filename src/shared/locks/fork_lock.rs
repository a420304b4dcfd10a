//! The lock of a process-wide allocator or a budget, which the child of a `fork` finds open.
//!
//! Only the thread that forks lives on in the child, so a lock that another thread held would stay
//! shut there for ever. `pthread_atfork` handlers therefore take all these locks before a fork, and
//! release them in both processes after it.

use lock_api::RawMutex;

use super::DefaultLock;
use super::locked::Exclusion;
#[cfg(segpool_shards)]
pub(crate) use fork::is_alone_after_fork;
#[cfg(all(feature = "std", target_has_atomic = "ptr"))]
pub(crate) use fork::{forks, survived_fork};

/// On a cache line of its own.
#[repr(align(128))]
struct ForkSlot(DefaultLock);

/// The slots that are handed out in turn, and those after them that are asked for by number.
const IN_TURN: usize = if cfg!(feature = "std") { 64 } else { 0 };
const NUMBERED: usize = 3;

/// They are in one place so that one set of fork handlers covers them all. Those take them lowest first, so
/// whoever holds one may wait only for a higher one.
static FORK_SLOTS: [ForkSlot; IN_TURN + NUMBERED] =
    [const { ForkSlot(DefaultLock::INIT) }; IN_TURN + NUMBERED];

/// Locks one of the `FORK_SLOTS`. Nothing may fork while it holds that.
pub(crate) struct ForkLock {
    slot: &'static ForkSlot,
    /// Other fork handlers may allocate while ours hold every slot. They take this lock instead.
    during_fork: DefaultLock,
}

impl ForkLock {
    /// One of the `NUMBERED` slots.
    pub(crate) const fn new(slot: usize) -> Self {
        Self::on(&FORK_SLOTS[IN_TURN + slot])
    }

    /// It may share its slot with any other that is made so. No other lock of ours may be taken under it, so no
    /// user code may run there, not even the global allocator.
    #[cfg(all(feature = "std", target_has_atomic = "ptr"))]
    pub(crate) fn in_turn() -> Self {
        use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
        static TURN: AtomicUsize = AtomicUsize::new(0);
        Self::on(&FORK_SLOTS[TURN.fetch_add(1, Relaxed) % IN_TURN])
    }

    const fn on(slot: &'static ForkSlot) -> Self {
        Self {
            slot,
            during_fork: DefaultLock::INIT,
        }
    }

    #[inline(always)]
    fn for_this_thread(&self) -> &DefaultLock {
        if fork::is_under_way_here() {
            &self.during_fork
        } else {
            fork::install_handlers();
            &self.slot.0
        }
    }
}

// SAFETY: an action runs under its slot, or else on the thread that holds every slot for a fork,
// and then under `during_fork`.
unsafe impl Exclusion for ForkLock {
    const UNLOCKED: Self = Self::new(0);
    const HAS_SHARDS: bool = true;

    #[inline(always)]
    fn exclusively<R>(&self, action: impl FnOnce() -> R) -> R {
        self.for_this_thread().exclusively(action)
    }

    #[inline(always)]
    fn unless_busy<R>(&self, action: impl FnOnce() -> R) -> Option<R> {
        self.for_this_thread().unless_busy(action)
    }
}

#[cfg(all(segpool_fork, not(miri)))]
mod fork {
    use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

    use lock_api::RawMutex;

    use super::FORK_SLOTS;
    use crate::shared::locks::holder::Holder;

    static INSTALLED: AtomicBool = AtomicBool::new(false);
    /// The thread that holds every slot for a fork.
    static FORKER: Holder = Holder::nobody();
    /// The process in which it took them.
    static PARENT: AtomicI32 = AtomicI32::new(0);

    /// How many forks have led to this process, and the thread that made the last.
    static FORKS: AtomicUsize = AtomicUsize::new(0);
    static SURVIVOR: Holder = Holder::nobody();

    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn forks() -> usize {
        FORKS.load(Relaxed)
    }

    /// Whether a thread from before the last fork lives on in this process.
    #[cfg(feature = "std")]
    pub(crate) fn survived_fork(thread: &Holder) -> bool {
        thread.is_same_as(&SURVIVOR)
    }

    fn this_process() -> libc::pid_t {
        // SAFETY: it has no preconditions.
        unsafe { libc::getpid() }
    }

    /// Whether this is the child, in a handler that runs before `in_child`.
    #[cfg(segpool_shards)]
    pub(crate) fn is_alone_after_fork() -> bool {
        is_under_way_here() && this_process() != PARENT.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_under_way_here() -> bool {
        FORKER.is_this_thread()
    }

    /// A fork that has begun does not run handlers that are installed meanwhile, so first use is too late.
    #[used]
    #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
    #[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
    static AT_LOAD: extern "C" fn() = {
        extern "C" fn at_load() {
            install_handlers();
        }
        at_load
    };

    /// Every use calls it too, as another constructor may allocate before `AT_LOAD` has run. A child
    /// could inherit a `Once` half done, so threads that race here each install their own handlers,
    /// and the handlers bear being called twice.
    #[inline]
    pub(super) fn install_handlers() {
        if !INSTALLED.load(Acquire) {
            // SAFETY: the handlers have no preconditions.
            let status = unsafe { libc::pthread_atfork(Some(before), Some(after), Some(in_child)) };
            INSTALLED.store(status == 0, Release);
        }
    }

    extern "C" fn before() {
        if !is_under_way_here() {
            FORK_SLOTS.iter().for_each(|slot| slot.0.lock());
            FORKER.set_to_this_thread();
            PARENT.store(this_process(), Relaxed);
        }
    }

    extern "C" fn in_child() {
        #[cfg(segpool_shards)]
        crate::shared::shards::lose_other_threads();
        FORKS.fetch_add(1, Relaxed);
        SURVIVOR.set_to_this_thread();
        after();
    }

    extern "C" fn after() {
        if is_under_way_here() {
            FORKER.clear();
            // SAFETY: `before` locked them on this thread.
            FORK_SLOTS
                .iter()
                .for_each(|slot| unsafe { slot.0.unlock() });
        }
    }
}

#[cfg(not(all(segpool_fork, not(miri))))]
mod fork {
    pub(super) fn is_under_way_here() -> bool {
        false
    }

    #[cfg(segpool_shards)]
    pub(crate) fn is_alone_after_fork() -> bool {
        false
    }

    #[cfg(all(feature = "std", target_has_atomic = "ptr"))]
    pub(crate) fn forks() -> usize {
        0
    }

    #[cfg(all(feature = "std", target_has_atomic = "ptr"))]
    pub(crate) fn survived_fork(_: &crate::shared::Holder) -> bool {
        true
    }

    pub(super) fn install_handlers() {}
}

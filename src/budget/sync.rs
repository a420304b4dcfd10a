//! What `accounts` is built on. `tests/loom` compiles that against its own items of the same names.

use core::cell::Cell;
pub(super) use std::sync::atomic::AtomicUsize;

pub(super) use crate::OutOfMemory;
pub(super) use crate::shared::{
    ForkLock, Holder, Locked, exit_has_ended_other_threads, forks, survived_fork,
};

std::thread_local! {
    /// Whether this thread is inside a waker that a budget has called.
    pub(super) static IS_WAKING: Cell<bool> = const { Cell::new(false) };
}

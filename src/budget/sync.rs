//! What `accounts` is built on. `tests/loom` compiles that against loom's types of the same names.

pub(super) use std::sync::atomic::AtomicUsize;
pub(super) use std::sync::{Mutex, MutexGuard};
pub(super) use std::thread_local;

pub(super) use crate::OutOfMemory;

//! The owning handles, and user code that panics, never returns or comes back into a pool.

mod boxes;
#[cfg(not(miri))]
mod exits;
mod fixtures;
mod re_entry;
mod run_buf;
mod run_buf_model;
mod scale;
mod stream;
mod waiting;

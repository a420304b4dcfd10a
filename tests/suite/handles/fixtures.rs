//! What several of these tests use.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Counts its drops.
#[derive(Debug)]
pub struct Counted<'a>(pub &'a Cell<usize>);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

pub fn panics<R>(action: impl FnOnce() -> R) -> bool {
    catch_unwind(AssertUnwindSafe(action)).is_err()
}

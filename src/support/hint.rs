//! A hint to the compiler.

/// Keeps the branch that calls it out of the usual way.
#[cold]
#[inline(always)]
pub(crate) fn rarely() {}

//! Runs the Rust in the manual as doctests.

#[doc = include_str!("../README.md")]
mod readme {}

#[doc = include_str!("../docs/allocators.md")]
mod allocators {}

#[cfg(feature = "critical-section")]
#[doc = include_str!("../docs/recipes.md")]
mod recipes {}

#[doc = include_str!("../docs/porting.md")]
mod porting {}

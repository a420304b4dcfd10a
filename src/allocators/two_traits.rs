//! Keeps the impls of the two `Allocator` traits apart when the traits turn out to be one.
//!
//! Any crate in a program may turn on allocator-api2's `nightly` feature, which makes it re-export
//! `core`'s trait, and no `cfg` shows another crate's features. So each impl has a bound on `Wants`,
//! and that of `core`'s trait is false when the traits are one.
//!
//! The bounds are `for<'a>`, since a plain bound that is false is an error. The other impl needs its
//! bound, though it is always true: while the compiler checks one impl it assumes that impl's bound,
//! which hides the `impl Wants` below, so it does not find both impls there either.

use core::marker::PhantomData;

/// Tells the traits apart by their error types: an inherent constant wins over a trait's.
struct Error<E>(PhantomData<E>);

#[allow(dead_code, reason = "only one of the two constants is chosen")]
impl Error<core::alloc::AllocError> {
    const DIFFERS_FROM_CORE: bool = false;
}

#[allow(dead_code, reason = "only one of the two constants is chosen")]
trait AnyOther {
    const DIFFERS_FROM_CORE: bool = true;
}

impl<E> AnyOther for Error<E> {}

#[derive(Debug)]
pub struct Answer<const YES: bool>;

pub type Yes = Answer<true>;

#[derive(Debug)]
pub struct ThisBuild;

/// Which traits need an impl of their own.
pub trait Wants {
    type Api2;
    type Core;
}

impl Wants for &ThisBuild {
    type Api2 = Yes;
    type Core = Answer<{ Error::<allocator_api2::alloc::AllocError>::DIFFERS_FROM_CORE }>;
}

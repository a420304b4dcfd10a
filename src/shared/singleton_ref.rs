//! The ways for a handle to hold its pool.

use super::{Lock, RunSource};
use crate::{SingletonPool, UserAllocator};

/// What a handle takes its memory from: a reference, `Arc` or `Rc` of a [`SingletonPool`], or a `Budget` or
/// a reference to one. It is sealed.
pub trait SingletonRef: Sealed {}

impl<P: Sealed> SingletonRef for P {}

/// It and its clones always lead to the same source, which `Deref` would not promise, and keep that
/// alive even if they are forgotten. Its members are not API.
#[doc(hidden)]
pub trait Sealed: Clone {
    type Runs: RunSource;

    fn runs(&self) -> &Self::Runs;

    #[cfg(feature = "bytes")]
    type Owner: Sealed + Send + 'static;

    /// A hold on the same source that borrows nothing, if one can be had.
    #[cfg(feature = "bytes")]
    fn owner(&self) -> Option<Self::Owner> {
        None
    }
}

/// The `Owner` of a pool, whose source and lock may borrow or belong to one thread.
#[cfg(feature = "bytes")]
#[derive(Clone, Debug)]
pub enum NoOwner {}

#[cfg(feature = "bytes")]
impl Sealed for NoOwner {
    type Runs = SingletonPool<crate::Heap, super::NullLock>;
    type Owner = Self;

    fn runs(&self) -> &Self::Runs {
        match *self {}
    }
}

macro_rules! leads_to_pool {
    ($holder:ty) => {
        impl<A: UserAllocator, L: Lock> Sealed for $holder {
            type Runs = SingletonPool<A, L>;
            #[cfg(feature = "bytes")]
            type Owner = NoOwner;

            #[inline(always)]
            fn runs(&self) -> &SingletonPool<A, L> {
                self
            }
        }
    };
}

leads_to_pool!(&SingletonPool<A, L>);
#[cfg(feature = "alloc")]
leads_to_pool!(alloc::rc::Rc<SingletonPool<A, L>>);
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
leads_to_pool!(alloc::sync::Arc<SingletonPool<A, L>>);

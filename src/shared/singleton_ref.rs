//! The ways for a handle to hold a `SingletonPool`.

use super::Lock;
use crate::{SingletonPool, UserAllocator};

/// A way to hold a [`SingletonPool`]: a reference, an `Arc` or an `Rc`. It is sealed.
pub trait SingletonRef: Sealed {}

impl<P: Sealed> SingletonRef for P {}

/// It and its clones always lead to the same pool, which `Deref` would not promise, and keep that
/// pool alive even if they are forgotten. Its members are not API.
#[doc(hidden)]
pub trait Sealed {
    type Source: UserAllocator;
    type Lock: Lock;

    fn pool(&self) -> &SingletonPool<Self::Source, Self::Lock>;
}

macro_rules! leads_to_pool {
    ($holder:ty) => {
        impl<A: UserAllocator, L: Lock> Sealed for $holder {
            type Source = A;
            type Lock = L;

            #[inline]
            fn pool(&self) -> &SingletonPool<A, L> {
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

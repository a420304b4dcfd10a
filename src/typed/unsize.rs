//! Trait objects in the pools' boxes, on stable Rust.

/// Makes a [`PoolBox`](crate::PoolBox) or a [`SingletonBox`](crate::SingletonBox) hold a trait
/// object, by the coercion that a `Box` gets unasked. The value stays where it is. O(1).
///
/// ```
/// use segpool::{SingletonBox, SingletonPool, unsize};
///
/// static JOBS: SingletonPool = SingletonPool::new(64);
///
/// let step = 3;
/// let jobs = [
///     unsize!(SingletonBox::new_in(|x| x * 2, &JOBS), dyn Fn(u32) -> u32),
///     unsize!(SingletonBox::new_in(move |x| x + step, &JOBS), dyn Fn(u32) -> u32),
/// ];
/// assert_eq!(jobs.iter().fold(5, |x, job| job(x)), 13);
/// ```
///
/// It also turns an array into a slice.
#[macro_export]
macro_rules! unsize {
    ($boxed:expr, $target:ty $(,)?) => {
        // The match keeps the caller's expression out of the unsafe block.
        match $boxed {
            // SAFETY: all that the closure can do is coerce.
            boxed => unsafe {
                $crate::Unsize::unsize(boxed, |value| {
                    let coerced: *mut $target = value;
                    coerced
                })
            },
        }
    };
}

/// The workings of [`unsize!`]. It is not API.
pub trait Unsize {
    /// What the box holds.
    type Value: ?Sized;
    /// The same kind of box, holding a `U`.
    type Holding<U: ?Sized>;

    /// # Safety
    /// `coerce` returns its argument, implicitly coerced. `*mut` is invariant, so that cannot
    /// shorten a lifetime in the value.
    unsafe fn unsize<U: ?Sized>(
        self,
        coerce: impl FnOnce(*mut Self::Value) -> *mut U,
    ) -> Self::Holding<U>;
}

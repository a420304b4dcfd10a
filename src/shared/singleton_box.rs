//! The owning pointer into a `SingletonPool`.

use core::alloc::Layout;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};

use super::Lock;
use crate::error::or_panic;
use crate::typed::{Finally, fill, forward_to_target};
use crate::{OutOfMemory, Pool, SingletonPool, UserAllocator};

/// A way to hold a [`SingletonPool`]: a reference or an `Arc`. It is sealed.
pub trait SingletonRef: Sealed {}

impl<P: Sealed> SingletonRef for P {}

/// Always leads to the same pool, which `Deref` would not promise. Its members are not API.
#[doc(hidden)]
pub trait Sealed {
    type Source: UserAllocator;
    type Lock: Lock;

    fn pool(&self) -> &SingletonPool<Self::Source, Self::Lock>;
}

impl<A: UserAllocator, L: Lock> Sealed for &SingletonPool<A, L> {
    type Source = A;
    type Lock = L;

    fn pool(&self) -> &SingletonPool<A, L> {
        self
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl<A: UserAllocator, L: Lock> Sealed for alloc::sync::Arc<SingletonPool<A, L>> {
    type Source = A;
    type Lock = L;

    fn pool(&self) -> &SingletonPool<A, L> {
        self
    }
}

/// Owns a value or a slice in a [`SingletonPool`], and can be sent to another thread and dropped
/// there. `P` is a reference to the pool, or an `Arc` that keeps it alive.
///
/// What fits one chunk costs a plain `malloc` and `free`. Anything longer or more strictly aligned
/// takes a run, at logarithmic cost, and the box remembers how long that is.
///
/// ```
/// use segpool::{SingletonBox, SingletonPool};
///
/// static PAGES: SingletonPool = SingletonPool::new(4096);
///
/// let mut pages = SingletonBox::from_fn_in(3 * 4096, |_| 0u8, &PAGES);
/// pages[0] = 1;
/// assert_eq!(PAGES.stats().in_use, 3);
/// std::thread::spawn(move || drop(pages)).join().unwrap();
/// assert_eq!(PAGES.stats().in_use, 0);
/// ```
pub struct SingletonBox<T: ?Sized, P: SingletonRef> {
    /// Invariant: an initialised value that we own, in memory that `take` gave for its layout.
    value: NonNull<T>,
    pool: P,
    owns: PhantomData<T>,
}

// SAFETY: it owns a `T` and a `P`, and any thread that may hold the `P` may free to the pool.
unsafe impl<T: ?Sized + Send, P: SingletonRef + Send> Send for SingletonBox<T, P> {}
// SAFETY: a shared box gives out only a `&T`.
unsafe impl<T: ?Sized + Sync, P: SingletonRef + Sync> Sync for SingletonBox<T, P> {}

fn chunks_for(pool: &Pool<impl UserAllocator>, layout: Layout) -> usize {
    if layout.size() <= pool.alloc_size() {
        1
    } else {
        layout.size().div_ceil(pool.alloc_size())
    }
}

fn take(pool: &impl SingletonRef, layout: Layout) -> Option<NonNull<u8>> {
    pool.pool().manage(|pool| {
        let chunks = chunks_for(pool, layout);
        pool.runs().malloc_run_aligned(chunks, layout.align())
    })
}

/// # Safety
/// `take` gave `start` for this pool and `layout`, and it is not used again.
unsafe fn give(pool: &impl SingletonRef, start: NonNull<u8>, layout: Layout) {
    pool.pool().manage(|pool| match chunks_for(pool, layout) {
        // SAFETY: the caller's promise.
        1 => unsafe { pool.free(start) },
        // SAFETY: the caller's promise.
        chunks => unsafe { pool.runs().free_run(start, chunks) },
    });
}

impl<T, P: SingletonRef> SingletonBox<T, P> {
    /// Moves `value` into `pool`. The type's own docs give the cost.
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[track_caller]
    pub fn new_in(value: T, pool: P) -> Self {
        or_panic(Self::try_new_in(value, pool))
    }

    /// Like [`new_in`](Self::new_in), at the same cost, but gives `value` back on failure.
    pub fn try_new_in(value: T, pool: P) -> Result<Self, OutOfMemory<T>> {
        let Some(start) = take(&pool, Layout::new::<T>()) else {
            return Err(OutOfMemory(value));
        };
        // SAFETY: the memory fits a `T` and is ours alone.
        unsafe { start.cast().write(value) };
        Ok(Self {
            value: start.cast(),
            pool,
            owns: PhantomData,
        })
    }

    /// Moves the value out and frees its memory, at the cost of a drop.
    pub fn into_inner(this: Self) -> T {
        let this: ManuallyDrop<Self> = ManuallyDrop::new(this);
        // SAFETY: `this` is not dropped, so the field is moved out once.
        let pool: P = unsafe { ptr::read(&this.pool) };
        // SAFETY: likewise, and the invariant on `value`.
        let value: T = unsafe { this.value.read() };
        // SAFETY: the invariant on `value`, whose memory is now empty.
        unsafe { give(&pool, this.value.cast(), Layout::new::<T>()) };
        value
    }
}

impl<T, P: SingletonRef> SingletonBox<[T], P> {
    /// Builds `init(0)` to `init(len - 1)` side by side in `pool`. `init` runs outside the lock.
    /// Logarithmic + `len`.
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[track_caller]
    pub fn from_fn_in(len: usize, init: impl FnMut(usize) -> T, pool: P) -> Self {
        or_panic(Self::try_from_fn_in(len, init, pool))
    }

    /// Like [`from_fn_in`](Self::from_fn_in), at the same cost, but returns the failure.
    pub fn try_from_fn_in(
        len: usize,
        init: impl FnMut(usize) -> T,
        pool: P,
    ) -> Result<Self, OutOfMemory> {
        let layout: Layout = Layout::array::<T>(len).map_err(|_| OutOfMemory(()))?;
        let start: NonNull<u8> = take(&pool, layout).ok_or(OutOfMemory(()))?;
        // SAFETY: it runs only if the memory was not filled, and so never handed out.
        let unfilled = Finally(|| unsafe { give(&pool, start, layout) });
        // SAFETY: the memory fits `len` of them and is ours alone.
        let value: NonNull<[T]> = unsafe { fill(start.cast(), len, init) };
        unfilled.cancel();
        Ok(Self {
            value,
            pool,
            owns: PhantomData,
        })
    }
}

impl<T: ?Sized, P: SingletonRef> Drop for SingletonBox<T, P> {
    fn drop(&mut self) {
        let layout: Layout = Layout::for_value::<T>(self);
        // SAFETY: the invariant on `value`, which has been dropped by then.
        let _free = Finally(|| unsafe { give(&self.pool, self.value.cast(), layout) });
        // SAFETY: the invariant on `value`.
        unsafe { self.value.drop_in_place() };
    }
}

impl<T: ?Sized, P: SingletonRef> Deref for SingletonBox<T, P> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the invariant on `value`.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized, P: SingletonRef> DerefMut for SingletonBox<T, P> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the invariant on `value`.
        unsafe { self.value.as_mut() }
    }
}

forward_to_target!([T: ?Sized, P: SingletonRef] SingletonBox<T, P>);

//! What a handle takes its memory from.

use core::alloc::Layout;
use core::ptr::NonNull;

use crate::OutOfMemory;

/// A run's first byte, and the bytes of all its chunks.
pub type Granted = Result<(NonNull<u8>, usize), OutOfMemory>;

/// Runs of equal chunks, measured in bytes. A run for some bytes has the fewest chunks that hold them,
/// and at least one. It is `pub` only so that a sealed trait can name it.
///
/// # Safety
/// A run is aligned as asked, derives from its block, and is its taker's alone until it is given back or
/// the source is dropped. Each whole-chunk part of it is a run too. A call that fails changes nothing.
pub unsafe trait RunSource {
    /// The size of a chunk.
    fn stride(&self) -> usize;

    fn take(&self, layout: Layout) -> Granted;

    /// Like `take`, for what mostly fits one chunk.
    fn take_value(&self, layout: Layout) -> Result<NonNull<u8>, OutOfMemory>;

    /// Frees a run without waiting for the pool's lock, unless a budget then has to sweep. It is quickest for one chunk.
    ///
    /// # Safety
    /// It is a run of this source for `bytes`, and is not used again.
    unsafe fn give(&self, first: NonNull<u8>, bytes: usize);

    /// Like `give`, for a run that ends with the `bytes` at `start`, and may begin before them.
    ///
    /// # Safety
    /// As for `give`.
    unsafe fn give_end(&self, start: NonNull<u8>, bytes: usize);

    /// Like `give`, for the whole chunks that a stream buffer has consumed.
    ///
    /// # Safety
    /// As for `give`.
    unsafe fn give_front(&self, first: NonNull<u8>, bytes: usize);

    /// Like `give`, for the end of a run, so that `kept` bytes are left. The next long run may start there.
    ///
    /// # Safety
    /// As for `give`, for that end. Both sizes are whole chunks, and `kept` is fewer but not none.
    unsafe fn shorten(&self, first: NonNull<u8>, bytes: usize, kept: usize);

    /// Makes it a run for `new`, with as much of its contents as fits.
    ///
    /// # Safety
    /// As for `give`, if it succeeds.
    unsafe fn realloc(&self, first: NonNull<u8>, bytes: usize, new: Layout) -> Granted;

    /// `chunk` with the provenance of its block, unless the lock is busy.
    #[cfg(segpool_allocator)]
    fn own_pointer(&self, chunk: NonNull<u8>) -> Option<NonNull<u8>>;

    /// How many bytes a buffer of `capacity` should add when it is full.
    #[inline]
    fn growth_step(&self, capacity: usize) -> usize {
        capacity
    }
}

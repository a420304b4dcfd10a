//! Boost's `simple_segregated_storage`.

use core::fmt;
use core::iter::from_fn;
use core::ptr::NonNull;

use super::alloc_size;
use super::link::{Link, Links};
use crate::ConfigError;
use crate::error::or_panic;

/// A free list threaded through equal chunks of the caller's memory. It owns nothing and needs no
/// heap.
///
/// With no room for an index, its ordered calls walk the list as Boost's do; [`Pool`](crate::Pool)
/// has fast ones. In the costs below, F is the number of free chunks.
///
/// ```
/// use core::ptr::NonNull;
/// use segpool::SimpleSegregatedStorage;
///
/// let mut memory = [0usize; 64];
/// let bytes = size_of_val(&memory);
/// let block = NonNull::from(&mut memory).cast::<u8>();
///
/// let mut storage = SimpleSegregatedStorage::new(32);
/// // SAFETY: `memory` is aligned, outlives `storage` and is used for nothing else.
/// unsafe { storage.add_block(block, bytes) };
/// assert_eq!(storage.malloc_n(3), Some(block));
/// assert_eq!(storage.free_chunks().count(), bytes / 32 - 3);
/// ```
#[doc(alias = "simple_segregated_storage")]
pub struct SimpleSegregatedStorage {
    /// Invariant: each listed chunk is ours alone, is listed once, and starts with an aligned,
    /// initialised link to the next.
    first: Link,
    alloc_size: usize,
    links: Links,
}

// SAFETY: by the invariant on `first` no one else uses the listed chunks, on any thread.
unsafe impl Send for SimpleSegregatedStorage {}

impl SimpleSegregatedStorage {
    /// An empty storage whose chunks hold `requested_size` bytes. O(1).
    ///
    /// # Panics
    /// If the rounded size exceeds `isize::MAX`.
    #[track_caller]
    pub fn new(requested_size: usize) -> Self {
        or_panic(Self::try_new(requested_size))
    }

    /// Like [`new`](Self::new), but returns the failure. O(1).
    pub fn try_new(requested_size: usize) -> Result<Self, ConfigError> {
        alloc_size(requested_size, 1).map(|size| Self::with_links(size, Links::Plain))
    }

    #[inline]
    pub(crate) const fn with_links(alloc_size: usize, links: Links) -> Self {
        Self {
            first: None,
            alloc_size,
            links,
        }
    }

    /// The distance between chunks: the requested size, rounded up to hold an aligned pointer. O(1).
    #[inline]
    pub fn alloc_size(&self) -> usize {
        self.alloc_size
    }

    /// Whether no chunk is free. O(1).
    #[doc(alias = "empty")]
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// The free chunks in list order, which is the order [`malloc`](Self::malloc) takes them in.
    /// O(1) a chunk.
    #[doc(alias = "first", alias = "nextof", alias = "find_prev")]
    pub fn free_chunks(&self) -> impl Iterator<Item = NonNull<u8>> {
        self.entries().map(|(chunk, _)| chunk)
    }

    /// Links the whole chunks of `block` in ascending order, the last one to `end`, and returns the
    /// head of that chain: `block`, or `end` if not one chunk fits. The storage itself does not
    /// change. O(chunks in the block).
    ///
    /// # Safety
    /// `block` is aligned for pointers and valid for writes of `bytes` bytes, none of which is in
    /// a listed chunk.
    pub unsafe fn segregate(
        &self,
        block: NonNull<u8>,
        bytes: usize,
        end: Option<NonNull<u8>>,
    ) -> Option<NonNull<u8>> {
        (0..bytes / self.alloc_size).rev().fold(end, |next, index| {
            // SAFETY: the chunk lies inside `block`.
            let chunk: NonNull<u8> = unsafe { block.add(index * self.alloc_size) };
            // SAFETY: the caller lets us write it, and the stride keeps it aligned.
            unsafe { self.links.write(chunk, next) };
            Some(chunk)
        })
    }

    /// Puts the whole chunks of `block` at the front of the list, in ascending order. A block too
    /// small for one chunk adds nothing. O(chunks in the block).
    ///
    /// # Safety
    /// - `block` is aligned for pointers and valid for reads and writes of `bytes` bytes for as
    ///   long as the storage is used, and nothing else uses a chunk while it is listed.
    /// - [`malloc_n`](Self::malloc_n) joins blocks that touch, and separate allocations can touch.
    ///   So blocks that touch must derive from one pointer that covers both; otherwise leave the
    ///   last chunk of the lower one out.
    pub unsafe fn add_block(&mut self, block: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller hands the block over, which upholds the invariant on `first`.
        unsafe { self.splice(None, block, bytes) }
    }

    /// Like [`add_block`](Self::add_block), but puts the chunks before the first listed chunk with
    /// a higher address. O(F + chunks in the block).
    ///
    /// # Safety
    /// As for [`add_block`](Self::add_block).
    pub unsafe fn add_ordered_block(&mut self, block: NonNull<u8>, bytes: usize) {
        let previous: Link = self.free_chunks().take_while(|&chunk| chunk < block).last();
        // SAFETY: `previous` is listed and the caller hands the block over.
        unsafe { self.splice(previous, block, bytes) }
    }

    /// Takes the first chunk of the list, or returns `None` if there is none. O(1).
    #[inline]
    pub fn malloc(&mut self) -> Option<NonNull<u8>> {
        let chunk: NonNull<u8> = self.first?;
        // SAFETY: `chunk` is listed, so by the invariant on `first` it starts with a link.
        self.first = unsafe { self.links.read(chunk) };
        Some(chunk)
    }

    /// Takes the first `chunks` chunks that follow each other both in the list and in memory.
    /// Returns `None` if there are none, or for 0. O(F).
    pub fn malloc_n(&mut self, chunks: usize) -> Option<NonNull<u8>> {
        let (before, start, last) = self.first_fit(chunks)?;
        // SAFETY: `last` is listed.
        let after: Link = unsafe { self.links.read(last) };
        // SAFETY: `before` is listed, and so is the chain at `after`.
        unsafe { self.set_successor(before, after) };
        Some(start)
    }

    /// Puts `chunk` at the front of the list. O(1).
    ///
    /// # Safety
    /// `chunk` came from this storage, is the pointer it gave out, is not free already and is not
    /// used afterwards.
    #[inline]
    pub unsafe fn free(&mut self, chunk: NonNull<u8>) {
        // SAFETY: the caller hands the chunk over, which upholds the invariant on `first`.
        unsafe { self.links.write(chunk, self.first) };
        self.first = Some(chunk);
    }

    /// Puts `chunk` before the first listed chunk with a higher address. O(F).
    ///
    /// # Safety
    /// As for [`free`](Self::free).
    pub unsafe fn ordered_free(&mut self, chunk: NonNull<u8>) {
        // SAFETY: a chunk of ours is a valid block.
        unsafe { self.ordered_free_n(chunk, 1) }
    }

    /// Puts `n` adjacent chunks at the front of the list, in ascending order. O(n).
    ///
    /// # Safety
    /// As for [`free`](Self::free), for each of the chunks.
    pub unsafe fn free_n(&mut self, chunks: NonNull<u8>, n: usize) {
        // SAFETY: adjacent chunks of ours are a valid block.
        unsafe { self.add_block(chunks, n * self.alloc_size) }
    }

    /// Puts `n` adjacent chunks before the first listed chunk with a higher address. O(F + n).
    ///
    /// # Safety
    /// As for [`free`](Self::free), for each of the chunks.
    pub unsafe fn ordered_free_n(&mut self, chunks: NonNull<u8>, n: usize) {
        // SAFETY: adjacent chunks of ours are a valid block.
        unsafe { self.add_ordered_block(chunks, n * self.alloc_size) }
    }

    /// The chunk that `malloc` would take.
    #[inline]
    pub(crate) fn first(&self) -> Link {
        self.first
    }

    /// Each chunk with its link, which is not followed until the next step.
    #[inline]
    pub(crate) fn entries(&self) -> impl Iterator<Item = (NonNull<u8>, Link)> {
        let mut next: Link = self.first;
        from_fn(move || {
            let chunk: NonNull<u8> = next?;
            // SAFETY: every chunk reached is listed, and the borrow keeps it so.
            next = unsafe { self.links.read(chunk) };
            Some((chunk, next))
        })
    }

    /// Forgets every chunk.
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.first = None;
    }

    /// The entry before the first fit, its first chunk and its last.
    fn first_fit(&self, chunks: usize) -> Option<(Link, NonNull<u8>, NonNull<u8>)> {
        let (mut before, mut start, mut previous): (Link, Link, Link) = (None, None, None);
        let mut length: usize = 0;
        for chunk in self.free_chunks() {
            let gap = |below: NonNull<u8>| chunk.addr().get().wrapping_sub(below.addr().get());
            if previous.map(gap) != Some(self.alloc_size) {
                (before, start, length) = (previous, Some(chunk), 0);
            }
            length += 1;
            if length == chunks {
                return Some((before, start?, chunk));
            }
            previous = Some(chunk);
        }
        None
    }

    /// Lists the chunks of `block` after `previous`, or at the front.
    ///
    /// # Safety
    /// `previous` is listed, and `block` is as `add_block` requires.
    unsafe fn splice(&mut self, previous: Link, block: NonNull<u8>, bytes: usize) {
        // SAFETY: `previous` is listed.
        let after: Link = previous.map_or(self.first, |chunk| unsafe { self.links.read(chunk) });
        // SAFETY: the block is ours to write.
        let chain: Link = unsafe { self.segregate(block, bytes, after) };
        // SAFETY: `previous` is listed, and the chain is ours and fully linked.
        unsafe { self.set_successor(previous, chain) }
    }

    /// Makes `chain` follow `previous`, or head the list.
    ///
    /// # Safety
    /// `previous` is listed, and `chain` meets the invariant on `first`.
    unsafe fn set_successor(&mut self, previous: Link, chain: Link) {
        match previous {
            // SAFETY: a listed chunk is ours to write, by the invariant on `first`.
            Some(chunk) => unsafe { self.links.write(chunk, chain) },
            None => self.first = chain,
        }
    }
}

impl fmt::Debug for SimpleSegregatedStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimpleSegregatedStorage")
            .field("alloc_size", &self.alloc_size)
            .field("first", &self.first)
            .finish()
    }
}

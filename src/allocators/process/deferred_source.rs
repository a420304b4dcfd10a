//! A block source that stands in for the real one while a lock is held.
//!
//! It refuses a request and notes it. Once the lock is released the block is fetched, and the call
//! is made again. Blocks that go back wait for the same moment.

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;

use crate::UserAllocator;
use crate::source::pages;

/// Written over the start of a block that is on its way back.
struct ReturnedBlock {
    layout: Layout,
    next: Option<NonNull<ReturnedBlock>>,
}

/// What one call has yet to get from the real source, or to give back to it. Between its visits to
/// the depot the calling thread keeps this, so other threads can use the depot meanwhile.
pub(super) struct PendingBlocks {
    /// The first request that went unanswered.
    wanted: Option<Layout>,
    /// Invariant: a block from the real source that nothing else points to.
    fetched: Option<(NonNull<u8>, Layout)>,
    /// The real source has refused this size, so it is not asked for it or for more.
    refused: usize,
    /// Invariant: a list of blocks from the real source that nothing else points to.
    returns: Option<NonNull<ReturnedBlock>>,
    /// Whether the pages of `returns` go to the system first. Most allocators would keep them resident.
    discard: bool,
}

// SAFETY: by their invariants it owns the blocks.
unsafe impl Send for PendingBlocks {}

impl PendingBlocks {
    pub(super) const NONE: Self = Self {
        wanted: None,
        fetched: None,
        refused: usize::MAX,
        returns: None,
        discard: false,
    };

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.wanted.is_none() && self.fetched.is_none() && self.returns.is_none()
    }

    /// Gives back what is not needed.
    ///
    /// # Safety
    /// `source` is the real source.
    pub(super) unsafe fn return_to(&mut self, source: &mut impl UserAllocator) {
        if let Some((block, layout)) = self.fetched.take() {
            // SAFETY: the caller's promise, and the invariant on `fetched`.
            unsafe { source.free(block, layout) };
        }
        while let Some(returned) = self.returns {
            // SAFETY: the invariant on `returns`.
            let ReturnedBlock { layout, next } = unsafe { returned.read() };
            self.returns = next;
            let whole = self
                .discard
                .then(|| pages::whole_pages(returned.cast(), layout.size()));
            if let Some((start, bytes)) = whole.flatten() {
                // SAFETY: the block is ours, and its contents no longer matter.
                unsafe { pages::discard(start, bytes) };
            }
            // SAFETY: the caller's promise, and the invariant on `returns`.
            unsafe { source.free(returned.cast(), layout) };
        }
    }

    /// Asks for the block that was wanted, and returns whether there was one.
    ///
    /// # Safety
    /// `source` is the real source.
    pub(super) unsafe fn fetch_from(&mut self, source: &mut impl UserAllocator) -> bool {
        let Some(layout) = self.wanted.take() else {
            return false;
        };
        self.fetched = source.malloc(layout).map(|block| (block, layout));
        if self.fetched.is_none() {
            self.refused = layout.size();
        }
        true
    }
}

/// The source of a depot's pools. It has a call's pending blocks while that call holds the lock.
pub(in crate::allocators) struct DeferredSource(Cell<PendingBlocks>);

impl DeferredSource {
    pub(super) const fn new() -> Self {
        Self(Cell::new(PendingBlocks::NONE))
    }

    /// Whether it has refused a block that it has yet to ask the real source for.
    pub(super) fn is_waiting(&self) -> bool {
        let pending = self.0.replace(PendingBlocks::NONE);
        let waiting = pending.wanted.is_some();
        self.0.set(pending);
        waiting
    }

    /// Has the blocks that this call returns lose their pages on the way.
    pub(super) fn discard_returned_blocks(&self) {
        let pending = self.0.replace(PendingBlocks::NONE);
        self.0.set(PendingBlocks {
            discard: true,
            ..pending
        });
    }

    /// # Safety
    /// All blocks that pass through here have the same real source.
    #[inline]
    pub(super) unsafe fn swap(&self, pending: &mut PendingBlocks) {
        self.0.swap(Cell::from_mut(pending));
    }
}

// SAFETY: every block comes from the real source, for the layout that is asked for.
unsafe impl UserAllocator for DeferredSource {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        // The pools' blocks are all much larger.
        assert!(
            layout.size() >= size_of::<ReturnedBlock>()
                && layout.align() >= align_of::<ReturnedBlock>()
        );
        let pending = self.0.get_mut();
        let fetched = pending.fetched.take_if(|(_, fetched)| *fetched == layout);
        if fetched.is_none() && layout.size() < pending.refused {
            pending.wanted.get_or_insert(layout);
        }
        fetched.map(|(block, _)| block)
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        let next = self.0.get_mut().returns.replace(block.cast());
        // SAFETY: the block is ours again, and `malloc` has checked that this fits.
        unsafe { block.cast().write(ReturnedBlock { layout, next }) };
    }

    unsafe fn discard(&mut self, start: NonNull<u8>, bytes: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { pages::discard(start, bytes) }
    }

    fn may_fill_chunks(&self) -> bool {
        false
    }
}

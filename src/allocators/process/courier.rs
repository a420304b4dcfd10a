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
struct Label {
    layout: Layout,
    next: Option<NonNull<Label>>,
}

/// One call's business with the real source, which is always the same for one courier.
pub(super) struct Errands {
    /// The first request that went unanswered.
    wanted: Option<Layout>,
    /// Invariant: a block from the real source that nothing else points to.
    fetched: Option<(NonNull<u8>, Layout)>,
    /// The real source has refused this size, so it is not asked for it or for more.
    refused: usize,
    /// Invariant: a list of blocks from the real source that nothing else points to.
    returns: Option<NonNull<Label>>,
}

// SAFETY: by their invariants it owns the blocks.
unsafe impl Send for Errands {}

impl Errands {
    pub(super) const NONE: Self = Self {
        wanted: None,
        fetched: None,
        refused: usize::MAX,
        returns: None,
    };

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.wanted.is_none() && self.fetched.is_none() && self.returns.is_none()
    }

    /// Gives back what is not needed. With `discard`, the pages go to the system first, since most
    /// allocators would keep them resident.
    ///
    /// # Safety
    /// `source` is the real source.
    pub(super) unsafe fn take_back(&mut self, source: &mut impl UserAllocator, discard: bool) {
        if let Some((block, layout)) = self.fetched.take() {
            // SAFETY: the caller's promise, and the invariant on `fetched`.
            unsafe { source.free(block, layout) };
        }
        while let Some(label) = self.returns {
            // SAFETY: the invariant on `returns`.
            let Label { layout, next } = unsafe { label.read() };
            self.returns = next;
            let whole = discard.then(|| pages::whole_pages(label.cast(), layout.size()));
            if let Some((start, bytes)) = whole.flatten() {
                // SAFETY: the block is ours, and its contents no longer matter.
                unsafe { pages::discard(start, bytes) };
            }
            // SAFETY: the caller's promise, and the invariant on `returns`.
            unsafe { source.free(label.cast(), layout) };
        }
    }

    /// Asks for the block that was wanted, and returns whether there was one.
    ///
    /// # Safety
    /// `source` is the real source.
    pub(super) unsafe fn fetch(&mut self, source: &mut impl UserAllocator) -> bool {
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

/// The source of a depot's pools. It has errands only while the lock is held.
pub(super) struct Courier(Cell<Errands>);

impl Courier {
    pub(super) const fn new() -> Self {
        Self(Cell::new(Errands::NONE))
    }

    /// Whether it has refused a block that it has yet to ask the real source for.
    pub(super) fn has_order(&self) -> bool {
        let errands = self.0.replace(Errands::NONE);
        let ordered = errands.wanted.is_some();
        self.0.set(errands);
        ordered
    }

    /// # Safety
    /// All errands that pass through one courier are with the same real source.
    #[inline]
    pub(super) unsafe fn swap(&self, errands: &mut Errands) {
        self.0.swap(Cell::from_mut(errands));
    }
}

// SAFETY: every block comes from the real source, for the layout that is asked for.
unsafe impl UserAllocator for Courier {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        // The pools' blocks are all much larger.
        assert!(layout.size() >= size_of::<Label>() && layout.align() >= align_of::<Label>());
        let errands = self.0.get_mut();
        let fetched = errands.fetched.take_if(|(_, fetched)| *fetched == layout);
        if fetched.is_none() && layout.size() < errands.refused {
            errands.wanted.get_or_insert(layout);
        }
        fetched.map(|(block, _)| block)
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        let next = self.0.get_mut().returns.replace(block.cast());
        // SAFETY: the block is ours again, and `malloc` has checked that a label fits.
        unsafe { block.cast().write(Label { layout, next }) };
    }

    unsafe fn discard(&mut self, start: NonNull<u8>, bytes: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { pages::discard(start, bytes) }
    }

    fn may_fill_chunks(&self) -> bool {
        false
    }
}

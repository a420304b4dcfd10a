//! Allocations that were freed while someone kept an owned allocator's lock.
//!
//! A first level runs under its allocator's lock and may free to another allocator. If that free
//! waited, two threads could each wait for the other's lock. So it leaves the allocation here, for
//! whoever takes the lock next.
//!
//! An allocation may have just one word, so the link that leads to it carries most of its layout, in
//! the low bits that its alignment leaves clear:
//!
//! ```text
//!  address ... 1 0 0 s     the lowest 1 above s is half the alignment; s: the size is in the second word
//! ```

use core::alloc::Layout;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::storage::shadow;

const WORD: usize = size_of::<usize>();
const HAS_SIZE: usize = 1;

/// A stack that any thread may push on, and that is only ever emptied whole.
pub(super) struct WaitingFrees(
    /// Invariant: leads through allocations that were given to `push`.
    AtomicPtr<u8>,
);

impl WaitingFrees {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.load(Relaxed).is_null()
    }

    /// # Safety
    /// `start` fits `layout` with its size, which is not 0, and its alignment rounded up to a word. It
    /// is not used again.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn push(&self, start: NonNull<u8>, layout: Layout) {
        let has_size = layout.size() > WORD;
        shadow::reveal(start, if has_size { 2 * WORD } else { WORD });
        if has_size {
            let second = start.cast::<usize>().as_ptr().wrapping_add(1);
            // SAFETY: the caller's promise.
            unsafe { second.write(layout.size()) };
        }
        let tags = (layout.align().max(WORD) / 2) | usize::from(has_size);
        let _ = self.0.fetch_update(Release, Relaxed, |next| {
            // SAFETY: it is ours until the exchange succeeds.
            unsafe { start.cast().write(next) };
            Some(start.as_ptr().map_addr(|address| address | tags))
        });
    }

    /// Empties the stack. A size or an alignment below a word comes back as a word.
    pub(super) fn drain(&self) -> impl Iterator<Item = (NonNull<u8>, Layout)> + use<> {
        let mut link = self.0.swap(ptr::null_mut(), Acquire);
        core::iter::from_fn(move || {
            let half_align = 1usize.checked_shl((link.addr() & !HAS_SIZE).trailing_zeros())?;
            let start = link.map_addr(|address| address & !(half_align | HAS_SIZE));
            let size = match link.addr() & HAS_SIZE {
                0 => WORD,
                // SAFETY: the invariant on the stack.
                _ => unsafe { start.cast::<usize>().wrapping_add(1).read() },
            };
            // SAFETY: likewise.
            link = unsafe { start.cast::<*mut u8>().read() };
            NonNull::new(start).zip(Layout::from_size_align(size, 2 * half_align).ok())
        })
    }
}

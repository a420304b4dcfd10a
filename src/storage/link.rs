//! The link in the first word of a free chunk.

use core::ptr::{self, NonNull};

use super::geometry::inverse_of_odd;
use super::shadow::{self, SHADOWED};
use crate::fault::CHECKED;

pub(crate) type Link = Option<NonNull<u8>>;

const SCRAMBLE: usize = (0x9E37_79B9_7F4A_7C15_u64 >> (u64::BITS - usize::BITS)) as usize | 1;
const UNSCRAMBLE: usize = inverse_of_odd(SCRAMBLE);

/// How a list stores its links.
#[derive(Clone, Copy)]
pub(crate) enum Links {
    /// Bare pointers, which the owner of the memory may read.
    Plain,
    /// In a pool's chunks, which are hidden from the sanitizers. Checked builds also scramble them,
    /// so that whatever overwrites one, even null or another chunk, reads back as nonsense.
    Guarded,
}

impl Links {
    #[inline(always)]
    fn guarded(self) -> bool {
        (CHECKED || SHADOWED) && matches!(self, Self::Guarded)
    }

    /// # Safety
    /// `chunk` starts with a link that `write` put there, or else with initialised bytes.
    #[inline(always)]
    pub(crate) unsafe fn read(self, chunk: NonNull<u8>) -> Link {
        // SAFETY: the caller's promise.
        let stored: *mut u8 = self.uncovered(chunk, || unsafe { chunk.cast().read() });
        let unscramble = |address: usize| (address ^ !chunk.addr().get()).wrapping_mul(UNSCRAMBLE);
        NonNull::new(if CHECKED && self.guarded() {
            stored.map_addr(unscramble)
        } else {
            stored
        })
    }

    /// # Safety
    /// `chunk` is aligned for a link and ours to write.
    #[inline(always)]
    pub(crate) unsafe fn write(self, chunk: NonNull<u8>, next: Link) {
        let next: *mut u8 = next.map_or(ptr::null_mut(), NonNull::as_ptr);
        let scramble = |address: usize| address.wrapping_mul(SCRAMBLE) ^ !chunk.addr().get();
        let stored: *mut u8 = if CHECKED && self.guarded() {
            next.map_addr(scramble)
        } else {
            next
        };
        // SAFETY: the caller's promise.
        self.uncovered(chunk, || unsafe { chunk.cast().write(stored) });
    }

    #[inline(always)]
    fn uncovered<R>(self, chunk: NonNull<u8>, access: impl FnOnce() -> R) -> R {
        if !self.guarded() {
            return access();
        }
        shadow::reveal(chunk, size_of::<Link>());
        let result: R = access();
        shadow::hide(chunk, size_of::<Link>());
        result
    }
}

/// Starts to fetch the cache line in which a link is about to be written. The store would fetch it
/// too, but only after the stores before it had finished.
#[inline(always)]
pub(crate) fn prefetch(_link: *const u8) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse", not(miri)))]
    {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: SSE is enabled, and a prefetch accesses nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(_link.cast()) }
    }
}

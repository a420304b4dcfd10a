//! The part of a typed pool that a box needs in order to give its memory back.

use core::cell::{Cell, RefCell};
use core::ptr::NonNull;

use super::slice_headers::{Fields, Header, Slices};
use crate::fault::CHECKED;
use crate::pool::RawPool;

/// A pool of slots, free of its element and source types.
///
/// It is `pub` only so that a sealed trait can name it.
#[expect(missing_debug_implementations)]
pub struct Slots {
    /// Never borrowed while an initialiser or a destructor runs.
    pub(super) pool: RefCell<RawPool>,
    /// Whether slots are reused lowest first, rather than last freed first.
    ordered: bool,
    /// Whether leftovers are being dropped.
    pub(super) tearing_down: Cell<bool>,
    /// Invariant: if `header_size` is not 0, has every slice that is filled and not being dropped.
    pub(super) slices: Slices,
    /// The bytes before a slice's first element. Slices have a header unless their elements can be
    /// taken for single objects: one to a chunk, and with nothing to drop.
    header_size: usize,
    element_size: usize,
    alloc_size: usize,
}

// SAFETY: `slices` points only into the pool's own blocks.
unsafe impl Send for Slots {}

/// An object, or the elements of a slice, that is in the pool.
pub(super) struct Live {
    pub(super) run: NonNull<u8>,
    pub(super) chunks: usize,
    pub(super) end: usize,
    pub(super) first: NonNull<u8>,
    pub(super) len: usize,
}

impl Slots {
    #[inline]
    pub(super) fn new<T>(pool: RawPool, ordered: bool) -> Self {
        let alloc_size: usize = pool.growth().alloc_size();
        let bare: bool = size_of::<T>() == alloc_size && !core::mem::needs_drop::<T>();
        Self {
            pool: RefCell::new(pool),
            ordered,
            tearing_down: Cell::new(false),
            slices: Slices::default(),
            header_size: if bare {
                0
            } else {
                size_of::<Fields>().next_multiple_of(align_of::<T>())
            },
            element_size: size_of::<T>(),
            alloc_size,
        }
    }

    /// Like `pool.borrow_mut()`, but without the two stores that record the borrow.
    ///
    /// # Safety
    /// `action` calls neither the source nor any other code that could reach this pool.
    #[inline(always)]
    pub(super) unsafe fn briefly<R>(&self, action: impl FnOnce(&mut RawPool) -> R) -> R {
        drop(self.pool.borrow_mut());
        // SAFETY: it is not borrowed now, and by the caller's promise will not be meanwhile.
        action(unsafe { &mut *self.pool.as_ptr() })
    }

    /// # Safety
    /// `slot` is a slot of this pool that is in use, and is not used again.
    #[inline]
    pub(super) unsafe fn free(&self, slot: NonNull<u8>) {
        let free = |pool: &mut RawPool| match self.ordered {
            // SAFETY: the caller's promise.
            true => unsafe { pool.insert(slot) },
            // SAFETY: the caller's promise.
            false => unsafe { pool.push(slot) },
        };
        // SAFETY: freeing runs no one else's code.
        unsafe { self.briefly(free) }
    }

    /// In checked builds, reports a fault unless these chunks are in use. Freeing would find it too, but
    /// only after a destructor had run on whatever is there.
    #[inline]
    pub(super) fn expect_in_use(&self, first: NonNull<u8>, chunks: usize) {
        if CHECKED {
            self.pool.borrow().expect_in_use(first, chunks);
        }
    }

    /// Whether teardown has dropped, or is dropping, what `pointer` points to.
    #[inline]
    pub(super) fn is_torn_down(&self, pointer: NonNull<u8>) -> bool {
        self.tearing_down.get() && self.pool.borrow().is_retired(pointer)
    }

    /// The chunks of a slice that is not empty and whose elements take `bytes`; on overflow, more
    /// than any block has.
    pub(super) fn chunks_for_slice(&self, bytes: usize) -> usize {
        // Zero-sized elements still get an address inside the run.
        bytes
            .max(1)
            .checked_add(self.header_size)
            .map_or(usize::MAX, |bytes| bytes.div_ceil(self.alloc_size))
    }

    /// Where the elements of the slice at `run` lie.
    ///
    /// # Safety
    /// `run` is as long as `chunks_for_slice` says.
    pub(super) unsafe fn elements_of(&self, run: NonNull<u8>) -> NonNull<u8> {
        // SAFETY: the caller's promise.
        unsafe { run.add(self.header_size) }
    }

    /// Records that the slice at `run` is filled.
    ///
    /// # Safety
    /// As for `elements_of`, and `run` is in use.
    pub(super) unsafe fn enrol_slice(&self, run: NonNull<u8>, len: usize) {
        if self.header_size > 0 {
            // SAFETY: the header's bytes are ours.
            unsafe { self.slices.add(run, len) };
        }
    }

    /// Records that the slice of `chunks` chunks whose elements are at `first` now has `len` of them,
    /// where 0 ends it, and returns its run.
    ///
    /// # Safety
    /// The slice is enrolled.
    pub(super) unsafe fn shorten_slice(
        &self,
        first: NonNull<u8>,
        chunks: usize,
        len: usize,
    ) -> NonNull<u8> {
        // SAFETY: this undoes `elements_of`.
        let run: NonNull<u8> = unsafe { first.sub(self.header_size) };
        self.expect_in_use(run, chunks);
        if self.header_size > 0 {
            // SAFETY: the caller's promise.
            let header: Header = unsafe { Header::at(run) };
            header.len().set(len);
            if len == 0 {
                self.slices.remove(header);
            }
        }
        run
    }

    /// Frees all but the first `kept` of the `chunks` chunks at `run`.
    ///
    /// # Safety
    /// They are in use, and those freed are not used again.
    pub(super) unsafe fn free_tail(&self, run: NonNull<u8>, chunks: usize, kept: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.pool.borrow_mut().resize_run(run, chunks, kept) };
    }

    /// The first object or slice at or above address `from`. No slot may be half filled.
    pub(super) fn live_from(&self, from: usize) -> Option<Live> {
        let run = self.pool.borrow_mut().first_in_use(from)?;
        let (first, len, chunks) = self.slices.find(run).map_or((run, 1, 1), |header| {
            let len = header.len().get();
            // SAFETY: it is the run of an enrolled slice.
            (
                unsafe { self.elements_of(run) },
                len,
                self.chunks_for_slice(len * self.element_size),
            )
        });
        let end = run.addr().get() + chunks * self.alloc_size;
        Some(Live {
            run,
            chunks,
            end,
            first,
            len,
        })
    }
}

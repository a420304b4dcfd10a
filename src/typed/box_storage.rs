//! What a `PoolBox` must free when it is dropped, and in which pool.

use core::marker::PhantomData;
use core::ptr;

use super::slots::Slots;

/// It is `pub` only so that a sealed trait can name it.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations)]
pub enum BoxStorage<'p> {
    /// One slot, with a value of the pool's own type, whatever the box has been coerced to.
    Slot(&'p Slots),
    /// The run of a slice of the pool's own type, or of a `str` for `u8`, that is enrolled with the pool.
    Run(&'p Slots),
    /// An empty slice has no memory.
    Empty,
}

/// A `BoxStorage` in one word.
#[derive(Clone, Copy)]
pub(super) struct PackedStorage<'p> {
    /// Invariant: null, or a `&'p Slots` with `RUN` added for a run.
    tagged: *const Slots,
    borrows: PhantomData<&'p Slots>,
}

const RUN: usize = 1;

static_assertions::const_assert!(align_of::<Slots>() > RUN);

impl<'p> PackedStorage<'p> {
    #[inline]
    pub(super) fn new(storage: BoxStorage<'p>) -> Self {
        Self {
            tagged: match storage {
                BoxStorage::Slot(slots) => slots,
                BoxStorage::Run(slots) => ptr::from_ref(slots).map_addr(|address| address | RUN),
                BoxStorage::Empty => ptr::null(),
            },
            borrows: PhantomData,
        }
    }

    #[inline]
    pub(super) fn unpack(self) -> BoxStorage<'p> {
        // SAFETY: the invariant on `tagged`.
        match unsafe { self.tagged.map_addr(|address| address & !RUN).as_ref() } {
            None => BoxStorage::Empty,
            Some(slots) if self.tagged.addr() & RUN == 0 => BoxStorage::Slot(slots),
            Some(slots) => BoxStorage::Run(slots),
        }
    }

    /// Like `unpack`, at no cost.
    ///
    /// # Safety
    /// It is a `BoxStorage::Slot`.
    #[inline]
    pub(super) unsafe fn unpack_slot(self) -> &'p Slots {
        // SAFETY: the invariant on `tagged`, which has no tag.
        unsafe { &*self.tagged }
    }
}

//! What kind of memory a `PoolBox` has, and in which pool.

use core::marker::PhantomData;
use core::ptr;

use super::slots::Slots;

/// It is `pub` only so that a sealed trait can name it.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations)]
pub enum Place<'p> {
    /// One slot, with a value of the pool's own type, whatever the box has been coerced to.
    Slot(&'p Slots),
    /// The run of a slice that is enrolled with the pool.
    Run(&'p Slots),
    /// An empty slice has no memory.
    Nowhere,
}

/// A `Place` in one word.
#[derive(Clone, Copy)]
pub(super) struct PackedPlace<'p> {
    /// Invariant: null, or a `&'p Slots` with `RUN` added for a run.
    tagged: *const Slots,
    borrows: PhantomData<&'p Slots>,
}

const RUN: usize = 1;

static_assertions::const_assert!(align_of::<Slots>() > RUN);

impl<'p> PackedPlace<'p> {
    #[inline]
    pub(super) fn new(place: Place<'p>) -> Self {
        Self {
            tagged: match place {
                Place::Slot(slots) => slots,
                Place::Run(slots) => ptr::from_ref(slots).map_addr(|address| address | RUN),
                Place::Nowhere => ptr::null(),
            },
            borrows: PhantomData,
        }
    }

    #[inline]
    pub(super) fn unpack(self) -> Place<'p> {
        // SAFETY: the invariant on `tagged`.
        match unsafe { self.tagged.map_addr(|address| address & !RUN).as_ref() } {
            None => Place::Nowhere,
            Some(slots) if self.tagged.addr() & RUN == 0 => Place::Slot(slots),
            Some(slots) => Place::Run(slots),
        }
    }

    /// Like `unpack`, at no cost.
    ///
    /// # Safety
    /// It is a `Place::Slot`.
    #[inline]
    pub(super) unsafe fn unpack_slot(self) -> &'p Slots {
        // SAFETY: the invariant on `tagged`, which has no tag.
        unsafe { &*self.tagged }
    }
}

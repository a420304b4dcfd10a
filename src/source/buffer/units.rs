//! Memory seen as a row of 8-byte units, so that a position fits in half of one.

use core::alloc::Layout;
use core::mem::transmute;
use core::ptr::NonNull;

use crate::storage::shadow::{self, SHADOWED};

pub(crate) const UNIT: usize = 8;

/// Keeps `u32::MAX` from being a position.
const MOST_UNITS: usize = u32::MAX as usize - 1;

#[derive(Clone, Copy)]
pub(crate) struct Units {
    /// Invariant: aligned to a unit, and valid for `count` units and `odd` bytes more.
    base: NonNull<u8>,
    count: u32,
    odd: u8,
    /// Whether the free units are hidden from the sanitizers.
    hidden: bool,
    /// Invariant: empty, or valid and at the start of a unit. See `freeing`.
    freed: NonNull<[u8]>,
}

impl Units {
    pub(crate) const NONE: Self = Self {
        base: NonNull::<u64>::dangling().cast(),
        count: 0,
        odd: 0,
        hidden: false,
        freed: NonNull::slice_from_raw_parts(NonNull::dangling(), 0),
    };

    /// The aligned units among `bytes`.
    ///
    /// # Safety
    /// The bytes are valid for as long as the result or a copy of it is used.
    #[inline]
    pub(crate) unsafe fn new(bytes: NonNull<[u8]>, hidden: bool) -> Self {
        let skipped = bytes.addr().get().wrapping_neg() % UNIT;
        let len = bytes.len().saturating_sub(skipped);
        if len < UNIT {
            return Self::NONE;
        }
        Self {
            // SAFETY: `skipped` is below the length.
            base: unsafe { bytes.cast::<u8>().add(skipped) },
            count: (len / UNIT).min(MOST_UNITS) as u32,
            odd: (len % UNIT) as u8,
            hidden,
            ..Self::NONE
        }
    }

    #[inline]
    pub(crate) fn count(self) -> u32 {
        self.count
    }

    /// The bytes in `start..end`. The last unit brings with it the odd bytes that follow.
    #[inline]
    pub(crate) fn bytes(self, start: u32, end: u32) -> usize {
        let odd = if end == self.count { self.odd } else { 0 };
        match end.saturating_sub(start) {
            0 => 0,
            length => length as usize * UNIT + usize::from(odd),
        }
    }

    /// The units that a block takes, padded to its alignment.
    ///
    /// Aligning a block may leave a small gap below it. With the padding, that gap is too short for
    /// any block of the same alignment, so searches for those do not waste time on it.
    #[inline]
    pub(crate) fn needed(layout: Layout) -> usize {
        layout.pad_to_align().size().div_ceil(UNIT)
    }

    /// Where a block that starts at `start` ends. The last block goes without its padding.
    #[inline]
    pub(crate) fn end_of(self, start: u32, layout: Layout) -> u32 {
        (start as usize + Self::needed(layout)).min(self.count as usize) as u32
    }

    /// The lowest start for a block inside `start..end`.
    #[inline]
    pub(crate) fn place(self, start: u32, end: u32, layout: Layout) -> Option<u32> {
        let skipped = (self.address(start).wrapping_neg() & (layout.align() - 1)) / UNIT;
        let start = (start as usize + skipped).min(end as usize) as u32;
        (layout.size() <= self.bytes(start, end) && self.end_of(start, layout) <= end)
            .then_some(start)
    }

    #[inline]
    pub(crate) fn address(self, unit: u32) -> usize {
        self.base.addr().get() + unit as usize * UNIT
    }

    /// The unit that `pointer` points into.
    #[inline]
    pub(crate) fn find(self, pointer: NonNull<u8>) -> Option<u32> {
        let unit = pointer.addr().get().wrapping_sub(self.base.addr().get()) / UNIT;
        (unit < self.count as usize).then_some(unit as u32)
    }

    /// # Safety
    /// `unit` is at most the count.
    #[inline]
    pub(crate) unsafe fn pointer(self, unit: u32) -> NonNull<u8> {
        // SAFETY: by the invariant on `base`, that is in bounds.
        unsafe { self.base.add(unit as usize * UNIT) }
    }

    /// The same units, for the length of a call that frees or resizes the `bytes` bytes at `value`.
    ///
    /// Those may still belong to a `Box` further up the stack, which lets no other pointer touch
    /// them. And `value` may cover nothing else, not even the rest of their last unit.
    ///
    /// # Safety
    /// `value` starts a unit, and is valid for those bytes while the result is used.
    #[inline(always)]
    pub(crate) unsafe fn freeing(self, value: NonNull<u8>, bytes: usize) -> Self {
        let freed: NonNull<[u8]> = NonNull::slice_from_raw_parts(value, bytes);
        Self { freed, ..self }
    }

    /// # Safety
    /// The unit is in no block, and `store` has filled it.
    #[inline(always)]
    pub(crate) unsafe fn load(self, unit: u32) -> [u32; 2] {
        // SAFETY: it is one of the units.
        let at: NonNull<u8> = unsafe { self.pointer(unit) };
        self.uncovered(at, || match is_among(self.freed, at) {
            // SAFETY: it is aligned, filled, and nobody else's.
            false => unsafe { at.cast().read() },
            // SAFETY: likewise, and the invariant on `freed`.
            true => unsafe { load_freed(self.freed, at) },
        })
    }

    /// # Safety
    /// The unit is the caller's, and in no block.
    #[inline(always)]
    pub(crate) unsafe fn store(self, unit: u32, value: [u32; 2]) {
        // SAFETY: it is one of the units.
        let at: NonNull<u8> = unsafe { self.pointer(unit) };
        self.uncovered(at, || match is_among(self.freed, at) {
            // SAFETY: it is aligned and the caller's.
            false => unsafe { at.cast().write(value) },
            // SAFETY: likewise, and the invariant on `freed`.
            true => unsafe { store_freed(self.freed, at, value) },
        });
    }

    /// Like `store` in the first unit of the value that is being freed, but quicker.
    ///
    /// # Safety
    /// There is such a value, and it starts at `unit`.
    #[inline(always)]
    pub(crate) unsafe fn store_first(self, unit: u32, value: [u32; 2]) {
        let at: NonNull<u8> = self.freed.cast();
        match self.freed.len() {
            // SAFETY: the invariant on `freed`.
            UNIT.. => self.uncovered(at, || unsafe { at.cast().write(value) }),
            // SAFETY: the caller's promise.
            _ => unsafe { self.store(unit, value) },
        }
    }

    /// Copies the first `bytes` of the value that is being freed to `unit`. The two may overlap.
    ///
    /// # Safety
    /// The value has that many bytes, and those at `unit` are the caller's.
    pub(super) unsafe fn move_freed(self, unit: u32, bytes: usize) {
        let from: NonNull<u8> = self.freed.cast();
        // SAFETY: it is one of the units.
        let to: NonNull<u8> = unsafe { self.pointer(unit) };
        if self.is_hidden() {
            shadow::reveal(to, bytes);
        }
        // What lands outside the value goes first, as the rest may land on it.
        let (outside, inside) = if to < from {
            let below: usize = bytes.min(from.addr().get() - to.addr().get());
            (0..below, below..bytes)
        } else {
            let within: usize =
                (from.addr().get() + self.freed.len()).saturating_sub(to.addr().get());
            (within.min(bytes)..bytes, 0..within.min(bytes))
        };
        for (to, part) in [(to, outside), (from.with_addr(to.addr()), inside)] {
            let to: *mut u8 = to.as_ptr().wrapping_add(part.start);
            // SAFETY: each pointer is valid for its part.
            unsafe { to.copy_from(from.as_ptr().wrapping_add(part.start), part.len()) };
        }
    }

    #[inline(always)]
    fn is_hidden(self) -> bool {
        SHADOWED && self.hidden
    }

    #[inline(always)]
    fn uncovered<R>(self, at: NonNull<u8>, access: impl FnOnce() -> R) -> R {
        if !self.is_hidden() {
            return access();
        }
        shadow::reveal(at, UNIT);
        let result = access();
        shadow::hide(at, UNIT);
        result
    }
}

#[inline(always)]
fn is_among(bytes: NonNull<[u8]>, at: NonNull<u8>) -> bool {
    at.addr().get().wrapping_sub(bytes.addr().get()) < bytes.len()
}

/// The pointer that may touch byte `nth` of the unit at `at`.
#[inline]
fn reach(freed: NonNull<[u8]>, at: NonNull<u8>, nth: usize) -> *mut u8 {
    let byte: NonNull<u8> = at.map_addr(|address| address | nth);
    match is_among(freed, byte) {
        true => freed.cast().with_addr(byte.addr()).as_ptr(),
        false => byte.as_ptr(),
    }
}

/// # Safety
/// `at` is a filled unit, and is valid for whatever of it `freed` does not cover.
#[cold]
#[inline(never)]
unsafe fn load_freed(freed: NonNull<[u8]>, at: NonNull<u8>) -> [u32; 2] {
    // SAFETY: the caller's promise.
    let bytes: [u8; UNIT] = core::array::from_fn(|nth| unsafe { reach(freed, at, nth).read() });
    // SAFETY: any eight bytes are two numbers.
    unsafe { transmute(bytes) }
}

/// # Safety
/// As for `load_freed`, but the unit need not be filled.
#[cold]
#[inline(never)]
unsafe fn store_freed(freed: NonNull<[u8]>, at: NonNull<u8>, value: [u32; 2]) {
    for (nth, &byte) in value
        .map(u32::to_ne_bytes)
        .as_flattened()
        .iter()
        .enumerate()
    {
        // SAFETY: the caller's promise.
        unsafe { reach(freed, at, nth).write(byte) };
    }
}

//! The bytes of a value, for the length of the call that frees or resizes it.
//!
//! They may still belong to a `Box` further up the stack, which lets no other pointer touch them. And
//! the `Box`'s pointer may cover nothing else, not even the padding in the value's last unit. So each
//! byte is reached through the one pointer that may.

use core::mem::transmute;
use core::ptr::NonNull;

use super::units::{UNIT, Units};

#[derive(Clone, Copy)]
pub(crate) struct Freed {
    /// Invariant: valid for `bytes` bytes.
    start: NonNull<u8>,
    bytes: usize,
}

impl Freed {
    pub(super) const NOTHING: Self = Self {
        start: NonNull::dangling(),
        bytes: 0,
    };

    /// # Safety
    /// `start` is the start of a block, and is valid for `bytes` bytes while the result is used.
    #[inline(always)]
    pub(crate) unsafe fn new(start: NonNull<u8>, bytes: usize) -> Self {
        Self { start, bytes }
    }

    /// Whether any of the value lies in the unit that starts at `address`, or in the one before.
    #[inline(always)]
    pub(super) fn is_at_or_before(self, address: usize) -> bool {
        address.wrapping_sub(self.start.addr().get()) < self.bytes + UNIT
    }

    /// # Safety
    /// As for `Units::load`.
    #[inline]
    pub(super) unsafe fn load(self, units: Units, unit: u32) -> [u32; 2] {
        // SAFETY: it is one of the units.
        let at: NonNull<u8> = unsafe { units.pointer(unit) };
        // SAFETY: it is filled, and nobody else's.
        let byte = |nth: usize| unsafe { self.reach(at, nth).read() };
        let bytes: [u8; UNIT] = units.uncovered(at, || core::array::from_fn(byte));
        // SAFETY: any eight bytes are two numbers.
        unsafe { transmute(bytes) }
    }

    /// # Safety
    /// As for `Units::store`.
    #[inline(always)]
    pub(super) unsafe fn store(self, units: Units, unit: u32, value: [u32; 2]) {
        // SAFETY: it is one of the units.
        let at: NonNull<u8> = unsafe { units.pointer(unit) };
        // SAFETY: it is the caller's.
        units.uncovered(at, || unsafe { self.write_bytes(at, value) });
    }

    /// # Safety
    /// The unit at `at` is the caller's.
    #[cold]
    #[inline(never)]
    unsafe fn write_bytes(self, at: NonNull<u8>, value: [u32; 2]) {
        for (nth, &byte) in value
            .map(u32::to_ne_bytes)
            .as_flattened()
            .iter()
            .enumerate()
        {
            // SAFETY: the caller's promise.
            unsafe { self.reach(at, nth).write(byte) };
        }
    }

    /// Like `store` in the value's first unit, but quicker.
    ///
    /// # Safety
    /// The value starts at `unit`, and has been given up.
    #[inline(always)]
    pub(crate) unsafe fn store_first(self, units: Units, unit: u32, value: [u32; 2]) {
        if self.bytes >= UNIT {
            // SAFETY: the invariant on `start`.
            units.uncovered(self.start, || unsafe { self.start.cast().write(value) });
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.store(units, unit, value) };
        }
    }

    /// Copies the value's first `bytes` to `to`. The two may overlap.
    ///
    /// # Safety
    /// The value has that many bytes. Those at `to` are the caller's.
    pub(super) unsafe fn move_to(self, to: NonNull<u8>, bytes: usize) {
        let (from, target) = (self.start.addr().get(), to.addr().get());
        // What lands outside the value goes first, as the rest may land on it.
        let (outside, inside) = if target < from {
            let below: usize = bytes.min(from - target);
            (0..below, below..bytes)
        } else {
            let within: usize = (from + self.bytes).saturating_sub(target).min(bytes);
            (within..bytes, 0..within)
        };
        for (to, part) in [(to, outside), (self.start.with_addr(to.addr()), inside)] {
            let [from, to] = [self.start, to].map(|start| start.as_ptr().wrapping_add(part.start));
            // SAFETY: each pointer is valid for its part.
            unsafe { to.copy_from(from, part.len()) };
        }
    }

    /// The pointer that may touch byte `nth` of the unit at `at`.
    #[inline]
    fn reach(self, at: NonNull<u8>, nth: usize) -> *mut u8 {
        let byte: *mut u8 = at.as_ptr().wrapping_add(nth);
        match byte.addr().wrapping_sub(self.start.addr().get()) < self.bytes {
            true => self.start.as_ptr().with_addr(byte.addr()),
            false => byte,
        }
    }
}

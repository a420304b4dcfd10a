//! Which class a layout belongs to.

use core::alloc::Layout;

/// SGI's classes: 8, 16, ... 128 bytes. After them come four to each doubling.
pub(super) const SGI_CLASSES: usize = 16;
/// With those, up to 16 KiB.
#[cfg(all(feature = "alloc", target_has_atomic = "8"))]
pub(super) const ALL_CLASSES: usize = 44;
const STEP: usize = 8;
const SGI_LARGEST: usize = SGI_CLASSES * STEP;

#[inline]
pub(super) const fn size_of_class(class: usize) -> usize {
    match class.checked_sub(SGI_CLASSES) {
        None => (class + 1) * STEP,
        Some(above) => ((SGI_LARGEST / 4) * (5 + above % 4)) << (above / 4),
    }
}

/// A class is aligned to the largest power of two that divides its size.
pub(super) const fn align_of_class(class: usize) -> usize {
    1 << size_of_class(class).trailing_zeros()
}

/// The smallest of the first `classes` classes that fits `layout`, whose size is not 0.
///
/// Padding the size to the alignment makes the class a multiple of it, and so aligned to it.
#[inline(always)]
pub(super) fn class_of(layout: Layout, classes: usize) -> Option<usize> {
    let last_byte: usize = layout.size().wrapping_sub(1) | (layout.align() - 1);
    if last_byte < SGI_LARGEST {
        return Some(last_byte / STEP);
    }
    let log: usize = last_byte.ilog2() as usize;
    let class: usize =
        SGI_CLASSES + (log - SGI_LARGEST.ilog2() as usize) * 4 + (last_byte >> (log - 2)) % 4;
    (last_byte < size_of_class(classes - 1)).then_some(class)
}

#[cfg(feature = "std")]
pub(super) fn layout_of_class(class: usize) -> Layout {
    Layout::from_size_align(size_of_class(class), align_of_class(class)).expect("a class is small")
}

//! Eight run-length bounds, compared at once.

use core::cell::Cell;

/// An upper bound on the length of a free run. Signed, because SSE2 compares only signed lanes.
pub(crate) type Bound = i32;

/// The bound that rules nothing out.
pub(crate) const UNBOUNDED: Bound = Bound::MAX;

pub(crate) const LANES: usize = 8;

pub(crate) type Group = [Cell<Bound>; LANES];

#[inline]
pub(crate) fn bound_of(length: usize) -> Bound {
    Bound::try_from(length).unwrap_or(UNBOUNDED)
}

/// A mask of the lanes that are at least `need`, which is positive.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[inline]
pub(crate) fn at_least(group: &Group, need: Bound) -> u32 {
    use core::arch::x86_64::*;
    // SAFETY: SSE2 is enabled, and eight lanes are two vectors of plain integers.
    #[expect(clippy::multiple_unsafe_ops_per_block)]
    unsafe {
        let [low, high]: [__m128i; 2] = core::ptr::from_ref(group)
            .cast::<[__m128i; 2]>()
            .read_unaligned();
        let short: __m128i = _mm_set1_epi32(need - 1);
        let halves: __m128i =
            _mm_packs_epi32(_mm_cmpgt_epi32(low, short), _mm_cmpgt_epi32(high, short));
        _mm_movemask_epi8(_mm_packs_epi16(halves, _mm_setzero_si128())) as u32
    }
}

/// A mask of the lanes that are at least `need`, which is positive.
#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
#[inline]
pub(crate) fn at_least(group: &Group, need: Bound) -> u32 {
    group
        .iter()
        .rev()
        .fold(0, |mask, lane| mask << 1 | u32::from(lane.get() >= need))
}

#[inline]
pub(crate) fn largest(group: &Group) -> Bound {
    group.iter().map(Cell::get).fold(0, Bound::max)
}

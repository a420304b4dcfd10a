//! Eight run-length bounds, compared at once.

use core::cell::Cell;

/// An upper bound on the length of a free run: 0 for none, or what `bound_of` gives.
///
/// SSE2 has a maximum for floats but not for 32-bit integers. So bounds keep to the bit patterns of
/// zero and of normal positive floats, which sort the same either way in any floating-point mode.
pub(crate) type Bound = i32;

const LENGTH_ZERO: Bound = f32::MIN_POSITIVE.to_bits() as Bound;

/// The bound that rules nothing out.
pub(crate) const UNBOUNDED: Bound = f32::MAX.to_bits() as Bound;

pub(crate) const LANES: usize = 8;

pub(crate) type Group = [Cell<Bound>; LANES];

#[inline]
pub(crate) fn bound_of(length: usize) -> Bound {
    LENGTH_ZERO + length.min((UNBOUNDED - LENGTH_ZERO) as usize) as Bound
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
pub(crate) use portable::{at_least, largest_except};
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(crate) use sse2::{at_least, largest_except};

#[cfg(any(test, not(all(target_arch = "x86_64", target_feature = "sse2"))))]
mod portable {
    use super::{Bound, Group, LANES};

    /// A mask of the lanes that are at least `need`.
    #[inline]
    pub(crate) fn at_least(group: &Group, need: Bound) -> u32 {
        group
            .iter()
            .rev()
            .fold(0, |mask, lane| mask << 1 | u32::from(lane.get() >= need))
    }

    /// The largest lane other than `lane`.
    #[inline]
    pub(crate) fn largest_except(group: &Group, lane: usize) -> Bound {
        (0..LANES)
            .filter(|&other| other != lane)
            .map(|other| group[other].get())
            .fold(0, Bound::max)
    }
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[expect(
    clippy::multiple_unsafe_ops_per_block,
    reason = "each intrinsic counts as one"
)]
mod sse2 {
    use core::arch::x86_64::*;

    use super::{Bound, Group, LANES};

    #[inline]
    fn load(group: &Group) -> [__m128i; 2] {
        // SAFETY: eight lanes are two vectors of plain integers.
        unsafe {
            core::ptr::from_ref(group)
                .cast::<[__m128i; 2]>()
                .read_unaligned()
        }
    }

    /// A mask of the lanes that are at least `need`.
    #[inline]
    pub(crate) fn at_least(group: &Group, need: Bound) -> u32 {
        // SAFETY: SSE2 is enabled.
        unsafe {
            let [low, high] =
                load(group).map(|half| _mm_cmpgt_epi32(half, _mm_set1_epi32(need - 1)));
            _mm_movemask_epi8(_mm_packs_epi16(
                _mm_packs_epi32(low, high),
                _mm_setzero_si128(),
            )) as u32
        }
    }

    /// The largest lane other than `lane`.
    #[inline]
    pub(crate) fn largest_except(group: &Group, lane: usize) -> Bound {
        const MASKS: [Bound; 2 * LANES] = [
            -1, -1, -1, -1, -1, -1, -1, -1, 0, -1, -1, -1, -1, -1, -1, -1,
        ];
        // SAFETY: SSE2 is enabled, and the mask that is read lies inside `MASKS`.
        unsafe {
            let masks: &[Bound] = &MASKS[LANES - lane..][..LANES];
            let (masks, halves) = (
                masks.as_ptr().cast::<[__m128i; 2]>().read_unaligned(),
                load(group),
            );
            let [low, high] =
                [0, 1].map(|half| _mm_castsi128_ps(_mm_and_si128(halves[half], masks[half])));
            let four: __m128 = _mm_max_ps(low, high);
            let two: __m128 = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtsi128_si32(_mm_castps_si128(_mm_max_ss(
                two,
                _mm_shuffle_ps::<1>(two, two),
            )))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_paths_single_out_any_lane() {
        for (high, length) in
            (0..LANES).flat_map(|lane| [3, 1 << 24, usize::MAX].map(|length| (lane, length)))
        {
            let group: Group = core::array::from_fn(|lane| {
                Cell::new(bound_of(if lane == high { length } else { 2 }))
            });
            for at_least in [at_least, portable::at_least] {
                assert_eq!(
                    [2, length].map(|need| at_least(&group, bound_of(need))),
                    [0xFF, 1 << high]
                );
            }
            for largest_except in [largest_except, portable::largest_except] {
                let expected = |lane| bound_of(if lane == high { 2 } else { length });
                assert!((0..LANES).all(|lane| largest_except(&group, lane) == expected(lane)));
            }
        }
    }
}

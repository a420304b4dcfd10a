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

/// One cell, so that an owner can lend a plain array through `Cell::from_mut`.
pub(crate) type Group = Cell<[Bound; LANES]>;

#[inline]
pub(crate) fn cells(group: &Group) -> &[Cell<Bound>] {
    let lanes: &Cell<[Bound]> = group;
    lanes.as_slice_of_cells()
}

#[inline]
pub(crate) fn bound_of(length: usize) -> Bound {
    LENGTH_ZERO + length.min((UNBOUNDED - LENGTH_ZERO) as usize) as Bound
}

/// The shortest length that has `bound`.
#[cfg(feature = "alloc")]
pub(crate) fn length_of(bound: Bound) -> usize {
    (bound - LENGTH_ZERO).max(0) as usize
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
pub(crate) use portable::{Carry, at_least, bound_in, carry, raise, replace};
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(crate) use sse2::{Carry, at_least, bound_in, carry, raise, replace};

#[cfg(any(test, not(all(target_arch = "x86_64", target_feature = "sse2"))))]
mod portable {
    use super::{Bound, Group, cells};

    /// A bound on its way up a tree, in the form that `raise` and `replace` are quickest with.
    pub(crate) type Carry = Bound;

    #[inline]
    pub(crate) fn carry(bound: Bound) -> Carry {
        bound
    }

    #[inline]
    pub(crate) fn bound_in(carry: Carry) -> Bound {
        carry
    }

    /// A mask of the lanes that are at least `need`.
    #[inline]
    pub(crate) fn at_least(group: &Group, need: Bound) -> u32 {
        cells(group)
            .iter()
            .rev()
            .fold(0, |mask, lane| mask << 1 | u32::from(lane.get() >= need))
    }

    /// Makes `lane` at least `bound`.
    #[inline]
    pub(crate) fn raise(group: &Group, lane: usize, bound: Carry) {
        let lane = &cells(group)[lane];
        lane.set(lane.get().max(bound));
    }

    /// Sets `lane` to `bound` and returns the largest lane.
    #[inline]
    pub(crate) fn replace(group: &Group, lane: usize, bound: Carry) -> Carry {
        cells(group)[lane].set(bound);
        group.get().into_iter().fold(0, Bound::max)
    }
}

/// The same calls. They write whole vectors, because a vector load cannot read a narrower store
/// until that has reached the cache, and it may be queued behind a write of the user's that missed.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[expect(
    clippy::multiple_unsafe_ops_per_block,
    reason = "each intrinsic counts as one"
)]
mod sse2 {
    use core::arch::x86_64::*;

    use super::{Bound, Group, LANES};

    const HALF: usize = LANES / 2;

    /// The bound in each of four lanes.
    pub(crate) type Carry = __m128i;

    #[inline]
    pub(crate) fn carry(bound: Bound) -> Carry {
        // SAFETY: SSE2 is enabled.
        unsafe { _mm_set1_epi32(bound) }
    }

    #[inline]
    pub(crate) fn bound_in(carry: Carry) -> Bound {
        // SAFETY: SSE2 is enabled.
        unsafe { _mm_cvtsi128_si32(carry) }
    }

    /// The half of `group` that has `lane`. Being a cell, it may be written through the pointer.
    #[inline]
    fn half(group: &Group, lane: usize) -> *mut __m128i {
        group
            .as_ptr()
            .cast::<Bound>()
            .wrapping_add(lane & HALF)
            .cast()
    }

    /// A mask for the place of `lane` in its half.
    #[inline]
    fn only(lane: usize) -> __m128i {
        const MASKS: [[Bound; HALF]; HALF] =
            [[-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 0], [0, 0, 0, -1]];
        // SAFETY: four lanes are a vector.
        unsafe { _mm_loadu_si128(MASKS[lane % HALF].as_ptr().cast()) }
    }

    #[inline]
    fn max(left: __m128i, right: __m128i) -> __m128i {
        // SAFETY: SSE2 is enabled.
        unsafe { _mm_castps_si128(_mm_max_ps(_mm_castsi128_ps(left), _mm_castsi128_ps(right))) }
    }

    #[inline]
    pub(crate) fn at_least(group: &Group, need: Bound) -> u32 {
        // SAFETY: SSE2 is enabled, and each half lies in `group`.
        unsafe {
            let [low, high] = [0, HALF].map(|lane| {
                _mm_cmpgt_epi32(_mm_loadu_si128(half(group, lane)), _mm_set1_epi32(need - 1))
            });
            _mm_movemask_epi8(_mm_packs_epi16(
                _mm_packs_epi32(low, high),
                _mm_setzero_si128(),
            )) as u32
        }
    }

    #[inline]
    pub(crate) fn raise(group: &Group, lane: usize, bound: Carry) {
        let own: *mut __m128i = half(group, lane);
        // SAFETY: SSE2 is enabled, and the half lies in `group`.
        unsafe {
            let new: __m128i = _mm_and_si128(only(lane), bound);
            _mm_storeu_si128(own, max(_mm_loadu_si128(own), new));
        }
    }

    #[inline]
    pub(crate) fn replace(group: &Group, lane: usize, bound: Carry) -> Carry {
        let own: *mut __m128i = half(group, lane);
        // SAFETY: SSE2 is enabled, and each half lies in `group`.
        unsafe {
            let kept: __m128i = _mm_andnot_si128(only(lane), _mm_loadu_si128(own));
            let new: __m128i = _mm_and_si128(only(lane), bound);
            _mm_storeu_si128(own, _mm_or_si128(kept, new));
            // `bound` comes in last, so that the rest need not wait for it.
            let four: __m128i = max(kept, _mm_loadu_si128(half(group, lane ^ HALF)));
            let two: __m128i = max(four, _mm_shuffle_epi32::<0b01_00_11_10>(four));
            max(bound, max(two, _mm_shuffle_epi32::<0b10_11_00_01>(two)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every lane, with each of several lengths that exceed 2.
    fn cases() -> impl Iterator<Item = (usize, usize)> {
        (0..LANES).flat_map(|lane| [3, 1 << 24, usize::MAX].map(|length| (lane, length)))
    }

    fn twos_except(odd: usize, length: usize) -> Group {
        Cell::new(core::array::from_fn(|lane| {
            bound_of(if lane == odd { length } else { 2 })
        }))
    }

    #[test]
    fn both_paths_find_any_lane() {
        for at_least in [at_least, portable::at_least] {
            for (lane, length) in cases() {
                let group = twos_except(lane, length);
                assert_eq!(at_least(&group, bound_of(2)), 0xFF);
                assert_eq!(at_least(&group, bound_of(length)), 1 << lane);
            }
        }
    }

    #[test]
    fn both_paths_raise_one_lane_and_never_lower_it() {
        let paths: [fn(&Group, usize, Bound); 2] = [
            |group, lane, bound| raise(group, lane, carry(bound)),
            |group, lane, bound| portable::raise(group, lane, portable::carry(bound)),
        ];
        for raise in paths {
            for (lane, length) in cases() {
                let group = twos_except(lane, 2);
                raise(&group, lane, bound_of(length));
                raise(&group, lane, bound_of(1));
                assert_eq!(group, twos_except(lane, length));
            }
        }
    }

    #[test]
    fn both_paths_replace_one_lane_and_return_the_largest() {
        let paths: [fn(&Group, usize, Bound) -> Bound; 2] = [
            |group, lane, bound| bound_in(replace(group, lane, carry(bound))),
            |group, lane, bound| portable::bound_in(portable::replace(group, lane, bound)),
        ];
        for replace in paths {
            for (high, length) in cases() {
                let group = twos_except(high, 2);
                assert_eq!(replace(&group, high, bound_of(length)), bound_of(length));
                for lane in (0..LANES).filter(|&lane| lane != high) {
                    assert_eq!(replace(&group, lane, bound_of(2)), bound_of(length));
                }
                assert_eq!(replace(&group, high, bound_of(1)), bound_of(2));
                assert_eq!(group, twos_except(high, 1));
            }
        }
    }
}

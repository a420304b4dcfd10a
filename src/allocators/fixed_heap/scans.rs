//! The two searches of a row of slots, with SSE2 where there is that. Neither has a branch.

pub(super) const ROW_SLOTS: usize = 16;

pub(super) type Row = [u32; ROW_SLOTS];

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
pub(super) use portable::{slots_with, tightest};
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(super) use sse2::{slots_with, tightest};

#[cfg(any(test, not(all(target_arch = "x86_64", target_feature = "sse2"))))]
mod portable {
    use super::{ROW_SLOTS, Row};

    /// A bit for each slot that has this value.
    pub(crate) fn slots_with(row: &Row, value: u32) -> u32 {
        (row.iter().rev()).fold(0, |slots, &held| slots << 1 | u32::from(held == value))
    }

    /// The first slot with the least to spare after `length`, or any slot if none has that much.
    ///
    /// It compares 16 bits, so all that spare 2¹⁵ units or more count as the same.
    pub(crate) fn tightest(starts: &Row, ends: &Row, length: u32) -> usize {
        let spare = |&slot: &usize| {
            let spare = ends[slot].wrapping_sub(starts[slot]).wrapping_sub(length) as i32;
            spare.clamp(i16::MIN.into(), i16::MAX.into()) as u16
        };
        (0..ROW_SLOTS).min_by_key(spare).unwrap_or(0)
    }
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[allow(clippy::multiple_unsafe_ops_per_block, reason = "all need only SSE2")]
mod sse2 {
    use core::arch::x86_64::*;
    use core::mem::transmute;

    use super::{ROW_SLOTS, Row};

    #[inline(always)]
    fn quarters(row: &Row) -> [__m128i; 4] {
        // SAFETY: both are plain bits.
        unsafe { transmute(*row) }
    }

    #[inline(always)]
    pub(crate) fn slots_with(row: &Row, value: u32) -> u32 {
        // SAFETY: SSE2 is enabled.
        unsafe {
            let value: __m128i = _mm_set1_epi32(value as i32);
            let [a, b, c, d] = quarters(row).map(|quarter| _mm_cmpeq_epi32(quarter, value));
            _mm_movemask_epi8(_mm_packs_epi16(
                _mm_packs_epi32(a, b),
                _mm_packs_epi32(c, d),
            )) as u32
        }
    }

    #[inline(always)]
    pub(crate) fn tightest(starts: &Row, ends: &Row, length: u32) -> usize {
        let (starts, ends) = (quarters(starts), quarters(ends));
        // SAFETY: SSE2 is enabled.
        unsafe {
            let length: __m128i = _mm_set1_epi32(length as i32);
            let spare = |nth: usize| _mm_sub_epi32(_mm_sub_epi32(ends[nth], starts[nth]), length);
            // The only minimum is a signed one, so flip the signs.
            let half = |nth: usize| {
                _mm_xor_si128(
                    _mm_packs_epi32(spare(nth), spare(nth + 1)),
                    _mm_set1_epi16(i16::MIN),
                )
            };
            let (low, high) = (half(0), half(2));
            let mut least: __m128i = _mm_min_epi16(low, high);
            least = _mm_min_epi16(least, _mm_shuffle_epi32::<0b01_00_11_10>(least));
            least = _mm_min_epi16(least, _mm_shuffle_epi32::<0b10_11_00_01>(least));
            least = _mm_min_epi16(
                least,
                _mm_or_si128(_mm_slli_epi32::<16>(least), _mm_srli_epi32::<16>(least)),
            );
            let found: __m128i =
                _mm_packs_epi16(_mm_cmpeq_epi16(low, least), _mm_cmpeq_epi16(high, least));
            _mm_movemask_epi8(found).trailing_zeros() as usize % ROW_SLOTS
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_paths_find_any_slot() {
        for (slot, scale) in (0..ROW_SLOTS).flat_map(|slot| [(slot, 1), (slot, 10_000)]) {
            let (starts, mut ends) = ([7; ROW_SLOTS], [7 + 9 * scale; ROW_SLOTS]);
            ends[slot] = 7 + 5 * scale;
            ends[(slot + 3) % ROW_SLOTS] = 7 + 3 * scale;
            for slots_with in [slots_with, portable::slots_with] {
                assert_eq!(slots_with(&ends, ends[slot]), 1 << slot);
                assert_eq!(slots_with(&ends, 7), 0);
            }
            for tightest in [tightest, portable::tightest] {
                assert_eq!(tightest(&starts, &ends, 4 * scale), slot);
                assert_eq!(tightest(&starts, &ends, 5 * scale), slot);
            }
        }
    }
}

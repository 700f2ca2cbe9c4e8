//! Counts by array index, for a column whose values are mostly a short range of integers.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

/// Adding this to a small non-negative number leaves the nearest integer in the low bits.
const ROUNDING_BIAS: f64 = (1_u64 << 52) as f64;

/// The number of consecutive integers that are counted. The next counter is the extra value's.
const SPAN: usize = 254;

/// The index for all other values, whose counter is ignored.
const UNCOUNTED_INDEX: u8 = u8::MAX;

/// Counters for the integers from `min` on.
pub struct DenseIntegerCounter {
    min: f64,
    /// One value outside the range, which is often a code; NaN if none was seen.
    extra_value: f64,
    /// Consecutive rows use different arrays, so that increments of one value do not serialize.
    counts: [[u32; 256]; 4],
}

impl DenseIntegerCounter {
    /// Returns a counter for most of `values`, if a sample finds one and there are enough values.
    pub fn from_sample(values: &[f64]) -> Option<Self> {
        let mut sample = *values.first_chunk::<16>().filter(|_| values.len() >= 4 * SPAN)?;
        let median = *sample.select_nth_unstable_by(8, f64::total_cmp).1;
        let min = median - (SPAN / 2) as f64;
        let is_integer = |value: f64| value.abs() < 1e15 && value as i64 as f64 == value;
        let is_counted =
            |value: &&f64| (min..min + SPAN as f64).contains(value) && is_integer(**value);
        if !is_integer(median) || sample.iter().filter(is_counted).count() < 10 {
            return None;
        }
        let extra_value =
            values[..128].iter().find(|value| value.is_finite() && !is_counted(value));
        Some(Self {
            min,
            extra_value: extra_value.copied().unwrap_or(f64::NAN),
            counts: [[0; 256]; 4],
        })
    }

    /// Counts up to `N` `values`, and returns the uncounted ones at the start of `scratch_buffer`.
    /// `N` must be a multiple of 64, and all calls together must pass fewer than 2^32 values.
    #[inline(always)]
    pub fn count_values<'a, S: Simd, const N: usize>(
        &mut self,
        simd: S,
        values: &[f64],
        scratch_buffer: &'a mut [f64; N],
    ) -> &'a [f64] {
        let (min, extra_value, mut indices, mut len) = (self.min, self.extra_value, [0_u8; N], 0);
        for (index, &value) in indices.iter_mut().zip(values) {
            let rounded = value - min + ROUNDING_BIAS;
            let is_integer = rounded - ROUNDING_BIAS + min == value;
            let offset = rounded.to_bits().wrapping_sub(ROUNDING_BIAS.to_bits());
            let fallback = if value == extra_value { SPAN as u64 } else { UNCOUNTED_INDEX.into() };
            *index = if is_integer & (offset < SPAN as u64) { offset } else { fallback } as u8;
        }
        let (chunks, remainder) = indices[..values.len()].as_chunks::<4>();
        for &chunk in chunks {
            let counters = self.counts.iter_mut().zip(chunk);
            counters.for_each(|(counts, index)| counts[usize::from(index)] += 1);
        }
        remainder.iter().for_each(|&index| self.counts[0][usize::from(index)] += 1);
        for (values, indices) in values.chunks(64).zip(indices.as_chunks::<64>().0) {
            let mut mask = u8x64::from_slice(simd, indices).simd_eq(UNCOUNTED_INDEX).to_bitmask();
            while mask != 0 {
                (scratch_buffer[len], len) = (values[mask.trailing_zeros() as usize], len + 1);
                mask &= mask - 1;
            }
        }
        &scratch_buffer[..len]
    }

    /// Iterates the counted values with their counts.
    pub fn iter_counts(&self) -> impl Iterator<Item = (f64, u64)> {
        (0..=SPAN).filter_map(|index| {
            let value = if index < SPAN { self.min + index as f64 } else { self.extra_value };
            let count: u32 = self.counts.iter().map(|counts| counts[index]).sum();
            (count > 0).then_some((value, count.into()))
        })
    }
}

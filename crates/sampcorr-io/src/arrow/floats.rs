//! Widens an `f32` or `f16` to its shortest round-trip decimal: 1.7f32 is 1.7, not 1.70000005.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::types::{ArrowPrimitiveType, Float16Type};
use fearless_simd::{Level, dispatch};

pub type Half = <Float16Type as ArrowPrimitiveType>::Native;

/// For each exponent of an `f32`, the minimum power of ten that scales the gap between adjacent
/// values to at least 1/10. It is NaN where ten times that power times a float would not be exact.
static SCALES: [f64; 256] = {
    let (mut scales, mut exponent, mut gap, mut scale) = ([f64::NAN; 256], 150, 1.0, 1.0);
    while scale <= 1e11 {
        scales[exponent] = scale;
        (exponent, gap) = (exponent - 1, gap / 2.0);
        if gap * scale * 10.0 < 1.0 {
            scale *= 10.0;
        }
    }
    scales[0] = 1.0;
    scales
};

pub fn widen_singles(singles: &[f32], output: &mut Vec<f64>) {
    output.resize(singles.len(), 0.0);
    let is_complete = dispatch!(Level::new(), _ => widen_by_scaling(singles, output));
    if !is_complete {
        for (&single, value) in singles.iter().zip(output).filter(|(_, value)| value.is_nan()) {
            *value = widen_by_formatting(single);
        }
    }
}

pub fn widen_single(single: f32) -> f64 {
    let mut value = [0.0];
    if widen_by_scaling(&[single], &mut value) { value[0] } else { widen_by_formatting(single) }
}

/// Widens `singles` into `output`, with NaN for extreme exponents. Returns whether there were none.
///
/// Scaled, the decimals that round to one float span less than 1 and at least 1/10. So they contain
/// at most one integer, which is then the shortest. Otherwise the nearest tenth is.
#[inline(always)]
fn widen_by_scaling(singles: &[f32], output: &mut [f64]) -> bool {
    let mut is_complete = true;
    for (&single, value) in singles.iter().zip(output) {
        let (bits, wide) = (single.to_bits(), f64::from(single));
        let exponent = bits >> 23 & 0xFF;
        let scale = SCALES[exponent as usize];
        let half_gap = f64::from_bits(u64::from(exponent + 1023 - 151) << 52) * scale;
        let scaled = wide * scale;
        let is_short = (scaled - scaled.round_ties_even()).abs() < half_gap;
        let scale = if is_short { scale } else { scale * 10.0 };
        let decimal = (wide * scale).round_ties_even() / scale;
        // Below a power of two the gap is narrower, and below the smallest normal float it is fixed.
        let is_correct = (decimal == wide) | (bits << 9 != 0) & (exponent != 0);
        *value = if is_correct { decimal } else { f64::NAN };
        is_complete &= !value.is_nan();
    }
    is_complete
}

fn widen_by_formatting(single: f32) -> f64 {
    fast_float2::parse(zmij::Buffer::new().format(single)).unwrap_or(single.into())
}

pub fn widen_half(half: Half) -> f64 {
    static CACHE: [AtomicU64; 1 << 16] = [const { AtomicU64::new(0) }; 1 << 16];
    let cached = &CACHE[usize::from(half.to_bits())];
    if cached.load(Ordering::Relaxed) == 0 && half.to_bits() != 0 {
        let wide = half.to_f64();
        // At a power of two, the nearest decimal may not round-trip where the next larger one does.
        let candidates = (-4..=12).flat_map(|decimal_places: i32| {
            let unit = 10_u64.pow(decimal_places.unsigned_abs()) as f64;
            let scaled = if decimal_places < 0 { wide / unit } else { wide * unit };
            [scaled.round_ties_even(), scaled.abs().ceil().copysign(wide)]
                .map(|digits| if decimal_places < 0 { digits * unit } else { digits / unit })
        });
        let shortest = { candidates }.find(|&decimal| Half::from_f64(decimal) == half);
        cached.store(shortest.unwrap_or(wide).to_bits(), Ordering::Relaxed);
    }
    f64::from_bits(cached.load(Ordering::Relaxed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn singles_widen_to_shortest_decimals() {
        let powers_of_two = (0..512).map(|exponent| exponent << 23);
        let spread = (0..=u32::MAX).step_by(4099).chain(powers_of_two).map(f32::from_bits);
        let singles: Vec<f32> =
            spread.chain((0..100_000).map(|index| index as f32 / 100.0)).collect();
        let mut values = Vec::new();
        widen_singles(&singles, &mut values);
        for (single, value) in singles.into_iter().zip(values) {
            let expected = widen_by_formatting(single);
            assert!(value == expected || value.is_nan() && single.is_nan(), "{single:e} {value:e}");
        }
        assert_eq!(widen_by_formatting(1.7), 1.7);
    }

    #[test]
    fn halves_widen_to_shortest_decimals() {
        for half in (0..=u16::MAX).map(Half::from_bits).filter(|half| half.is_finite()) {
            let rounded =
                (0..5).map(|decimal_places| format!("{:.decimal_places$e}", half.to_f64()));
            let shortest = { rounded }.find(|text| Half::from_f64(text.parse().unwrap()) == half);
            let value = widen_half(half);
            assert_eq!(Half::from_f64(value), half);
            assert!(format!("{value:e}").len() <= shortest.unwrap().len(), "{half}");
        }
        assert_eq!(widen_half(Half::from_f64(1.7)), 1.7);
    }
}

//! Codes samples by linear prediction, modulo the size of their range.
//!
//! The low digits of a smooth signal wrap around, so they are uniform and uncorrelated. A filter
//! with integer coefficients commutes with the wrapping, and recovers the small innovations.

use std::f32::consts::TAU;

use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

use super::compute_adaptive_length;

/// Integer predictors from the last two samples, which are each applied repeatedly. They cancel the
/// frequencies 0, 1/2, both of those, 1/4, 1/6 and 1/3. The first gives the differences.
const INTEGER_PREDICTORS: [&[f32]; 6] =
    [&[1.0], &[-1.0], &[0.0, 1.0], &[0.0, -1.0], &[1.0, -1.0], &[-1.0, -1.0]];
/// With more repetitions, the amplified rounding error exceeds a byte.
const MAX_REPETITIONS: usize = 8;
/// The highest order of the least-squares predictors.
const MAX_FITTED_ORDER: usize = 16;
/// The number of samples to which they are fitted.
const MAX_FITTED_SAMPLES: usize = 2048;
/// The size of a fitted coefficient, which is a multiple of 2^-10 below 2^7 in magnitude.
const COEFFICIENT_BITS: f64 = 18.0;
/// Lower digits of wider samples are coded as they are, so that `f32` arithmetic is exact.
const MAX_MODULUS_BITS: u32 = 16;

/// Returns the length in bits of the shortest code for `values`.
pub(super) fn compute_code_length(values: &[i64]) -> f64 {
    let Some((&min, &max)) = values.iter().min().zip(values.iter().max()) else { return 0.0 };
    let shift = max.abs_diff(min).bit_width().saturating_sub(MAX_MODULUS_BITS);
    let span = (max.abs_diff(min) >> shift) as usize + 1;
    // A short sample of wrapped values may miss the extreme ones.
    let is_nearly_power = (span.next_power_of_two() - span) * values.len() <= 16 * span;
    let modulus = if is_nearly_power { span.next_power_of_two() } else { span } as f32;
    let offsets: Vec<f32> =
        values.iter().map(|value| (value.abs_diff(min) >> shift) as f32).collect();
    let samples = Residuals::new(offsets, modulus, 0.0);

    let mut best = samples.apply_second_order_search();
    for coefficients in INTEGER_PREDICTORS {
        let mut residuals = samples.apply(coefficients, 0.0);
        for _ in 1..MAX_REPETITIONS {
            let next = residuals.apply(coefficients, 0.0);
            best = best.min(std::mem::replace(&mut residuals, next));
        }
        best = best.min(residuals);
    }
    let length = samples.fit_predictors().min(best.fit_predictors());
    // The range is a parameter too.
    length + f64::from(shift) * values.len() as f64 + 2.0 * libm::log2(f64::from(modulus) + 1.0)
}

/// An invertible transform of the samples.
struct Residuals {
    /// Integers of magnitude up to half the modulus, centred on 0.
    values: Vec<f32>,
    modulus: f32,
    /// The bits that describe the transform.
    parameter_length: f64,
    /// The bits that describe the transform and `values`.
    code_length: f64,
}

impl Residuals {
    /// Centres and codes the integers `values`.
    fn new(mut values: Vec<f32>, modulus: f32, parameter_length: f64) -> Self {
        // The centre is the circular median of the last values. The first have no predecessors.
        let last_values = &values[values.len().saturating_sub(31)..];
        let mut offsets: Vec<f32> =
            last_values.iter().map(|value| wrap(value - last_values[0], modulus)).collect();
        let centre = last_values[0]
            + *offsets.select_nth_unstable_by(last_values.len() / 2, f32::total_cmp).1;
        values.iter_mut().for_each(|value| *value = wrap(*value - centre, modulus));

        // A magnitude's bin is its exponent and two more digits. Its sign and lower digits are raw.
        let to_bin =
            |value: f32| (value.abs().to_bits() >> 21).saturating_sub(4 * 127 - 1) as usize;
        let mut tables = [[0; 64]; 2];
        for (index, &value) in values.iter().enumerate() {
            tables[index % 2][to_bin(value) % 64] += 1;
        }
        let counts: Vec<u64> =
            (0..=to_bin(modulus / 2.0)).map(|bin| tables[0][bin] + tables[1][bin]).collect();
        let count_raw_bits =
            |(index, count): (usize, &u64)| count * (1 + (index / 4).saturating_sub(2)) as u64;
        let raw_bits: u64 = counts[1..].iter().enumerate().map(count_raw_bits).sum();
        let parameter_length = parameter_length + libm::log2(modulus.into());
        let code_length = parameter_length + compute_adaptive_length(&counts) + raw_bits as f64;
        Self { values, modulus, parameter_length, code_length }
    }

    fn min(self, other: Self) -> Self {
        if other.code_length < self.code_length { other } else { self }
    }

    /// Subtracts the rounded prediction with `coefficients`, the first of which is for lag 1.
    /// Describing them takes `parameter_length` bits.
    fn apply(&self, coefficients: &[f32], parameter_length: f64) -> Self {
        let mut values = vec![0.0; self.values.len()];
        for (coefficient, lag) in coefficients.iter().zip(1..values.len()) {
            let terms = values[lag..].iter_mut().zip(&self.values);
            terms.for_each(|(prediction, value)| *prediction += coefficient * value);
        }
        for (prediction, value) in values.iter_mut().zip(&self.values) {
            *prediction = value - wrap(round(*prediction), self.modulus);
        }
        Self::new(values, self.modulus, self.parameter_length + parameter_length)
    }

    /// Applies the best predictor with two integer coefficients, as in a cat map or a congruential
    /// generator. With the samples as phases, a two-dimensional transform scores all pairs at once.
    fn apply_second_order_search(&self) -> Self {
        let size = (self.modulus as usize).min(if self.values.len() < 4096 { 32 } else { 256 });
        let quantize = |value: &f32| {
            (round(value * size as f32 / self.modulus) as i32 + size as i32) as usize % size
        };
        let levels: Vec<usize> = self.values.iter().map(quantize).collect();
        let phases: Vec<_> = (0..size).map(|level| TAU * level as f32 / size as f32).collect();
        let phases: Vec<_> = phases
            .into_iter()
            .map(|angle| Complex::new(libm::cosf(angle), libm::sinf(angle)))
            .collect();
        let mut grid = vec![Complex::<f32>::ZERO; size * size];
        for &[second_last, last, level] in levels.array_windows() {
            grid[second_last * size + last] += phases[level];
        }
        let fft = FftPlanner::new().plan_fft_forward(size);
        fft.process(&mut grid);
        let columns = (0..size).flat_map(|column| grid[column..].iter().step_by(size));
        let mut grid: Vec<_> = columns.copied().collect();
        fft.process(&mut grid);
        // Non-negative floats are ordered like their bit patterns.
        let peak =
            (0..grid.len()).max_by_key(|&index| grid[index].norm_sqr().to_bits()).unwrap_or(0);
        let coefficients = [peak / size, peak % size].map(|index| wrap(index as f32, size as f32));
        self.apply(&coefficients, 2.0 * libm::log2(size as f64))
    }

    /// Fits predictors with real coefficients by Burg's method, and returns the shortest code
    /// length with one of them or with none.
    fn fit_predictors(&self) -> f64 {
        let fitted = &self.values[self.values.len().saturating_sub(MAX_FITTED_SAMPLES)..];
        // The first residuals of a repeated filter are outliers.
        let mut forward: Vec<f64> =
            fitted[fitted.len() / 8..].iter().map(|&value| value.into()).collect();
        let (mut backward, mut coefficients) = (forward.clone(), Vec::new());
        let mut min_length = self.code_length;
        for order in 1..=MAX_FITTED_ORDER.min(forward.len() / 8) {
            let (product, energy) = (forward[order..].iter().zip(&backward))
                .fold((0.0, 1e-9), |(product, energy), (f, b)| {
                    (product + f * b, energy + (f * f + b * b))
                });
            let reflection = 2.0 * product / energy;
            for (f, b) in forward[order..].iter_mut().zip(&mut backward) {
                (*f, *b) = (*f - reflection * *b, *b - reflection * *f);
            }
            let updated =
                coefficients.iter().zip(coefficients.iter().rev()).map(|(a, b)| a - reflection * b);
            coefficients = updated.chain([reflection]).collect::<Vec<f64>>();
            if order.is_power_of_two() {
                let quantize =
                    |&value: &f64| round(1024.0 * value.clamp(-127.0, 127.0) as f32) / 1024.0;
                let quantized: Vec<f32> = coefficients.iter().map(quantize).collect();
                min_length = min_length
                    .min(self.apply(&quantized, COEFFICIENT_BITS * order as f64).code_length);
            }
        }
        min_length
    }
}

/// Rounds `value` to an integer, the nearest if its magnitude is below 2^22. Unlike `f32::round`,
/// this vectorizes on every processor.
#[inline(always)]
fn round(value: f32) -> f32 {
    const OFFSET: f32 = (3 << 22) as f32;
    value + OFFSET - OFFSET
}

/// Returns the number of least magnitude that is congruent to `value`.
#[inline(always)]
fn wrap(value: f32, modulus: f32) -> f32 {
    value - modulus * round(value / modulus)
}

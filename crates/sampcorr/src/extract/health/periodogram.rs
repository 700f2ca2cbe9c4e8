//! The periodogram and the circular autocorrelation of a real sequence.
//!
//! Both transforms run on half as many complex numbers. The post-processing of the first real
//! transform and the pre-processing of the second are one vectorized pass.

use std::f64::consts::PI;
use std::sync::{Arc, OnceLock};

use rustfft::num_complex::Complex;
use rustfft::{Fft, FftPlanner};

use crate::cpu::vectorized;

struct Plan {
    fft: Arc<dyn Fft<f32>>,
    /// The twiddle factors for the angles from 0 to π.
    cosines: Vec<f32>,
    sines: Vec<f32>,
}

impl Plan {
    fn new(half: usize) -> Self {
        // A complex product is much faster than a sine.
        let twiddle = |step: usize| Complex::cis(PI * step as f64 / half as f64);
        let fine: Vec<_> = (0..half.min(256)).map(twiddle).collect();
        let coarse = (0..half).step_by(fine.len()).map(twiddle);
        let twiddles = coarse.flat_map(|coarse| fine.iter().map(move |fine| coarse * fine));
        let (cosines, sines) =
            twiddles.map(|twiddle| (twiddle.re as f32, twiddle.im as f32)).unzip();
        Self { fft: FftPlanner::new().plan_fft_forward(half), cosines, sines }
    }
}

/// Pads `values` with zeros to `size`, a power of two. Returns the squared magnitude at each
/// frequency and the sum of products at each lag, from 0 to `size / 2`, all multiplied by `scale`.
pub(super) fn compute_power_and_autocorrelation(
    values: &[f32],
    size: usize,
    scale: f32,
) -> (Vec<f32>, Vec<f32>) {
    static PLANS: [OnceLock<Plan>; 64] = [const { OnceLock::new() }; 64];
    let half = size / 2;
    let plan = PLANS[size.ilog2() as usize].get_or_init(|| Plan::new(half));
    let (pairs, rest) = values.as_chunks::<2>();
    let mut bins = Vec::with_capacity(half + 1);
    bins.extend(pairs.iter().map(|&[even, odd]| Complex::new(even, odd)));
    bins.extend(rest.iter().map(Complex::from));
    bins.resize(half, Complex::ZERO);
    let mut scratch = vec![Complex::ZERO; plan.fft.get_inplace_scratch_len().max(half)];
    plan.fft.process_with_scratch(&mut bins, &mut scratch);
    bins.push(bins[0]);

    let mut power = vec![scale * (bins[0].re - bins[0].im).powi(2); half + 1];
    vectorized!(_ => combine_mirrored_bins(plan, &bins, scale, &mut power, &mut scratch));
    bins.resize(scratch.len(), Complex::ZERO);
    plan.fft.process_with_scratch(&mut scratch[..half], &mut bins);
    let mut products = Vec::with_capacity(half / 2 + 1);
    let norm = 1.0 / half as f32;
    let lags = scratch[..=half / 2].iter().map(|lags| [norm * lags.re, -norm * lags.im]);
    vectorized!(_ => products.extend(lags));
    let mut products = products.into_flattened();
    products.truncate(half + 1);
    (power, products)
}

/// A frequency and its mirror image have the powers `mean ± difference`. Writes those to `power`,
/// and to `next` the conjugate of the sequence whose inverse transform holds the even and the odd
/// lags.
#[inline(always)]
fn combine_mirrored_bins(
    plan: &Plan,
    bins: &[Complex<f32>],
    scale: f32,
    power: &mut [f32],
    next: &mut [Complex<f32>],
) {
    let twiddles = plan.cosines.iter().zip(&plan.sines);
    let inputs = bins.iter().zip(bins.iter().rev()).zip(twiddles);
    for (((bin, mirror), (cos, sin)), (power, next)) in inputs.zip(power.iter_mut().zip(next)) {
        let (direct, mirrored) = (bin.norm_sqr() / 2.0, mirror.norm_sqr() / 2.0);
        let mean = scale * (direct + mirrored);
        let difference = scale * (cos * (bin * mirror).im - sin * (direct - mirrored));
        (*power, *next) =
            (mean + difference, Complex::new(mean - sin * difference, -cos * difference));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn power_and_autocorrelation_match_definitions() {
        for (len, size) in [(2, 2), (3, 4), (32, 32), (333, 1024), (2048, 2048)] {
            let mut values: Vec<f32> =
                (0..len).map(|index| ((index * index + 1) as f32).sin()).collect();
            let (power, products) = compute_power_and_autocorrelation(&values, size, 0.5);
            values.resize(size, 0.0);
            assert_eq!((power.len(), products.len()), (size / 2 + 1, size / 2 + 1));
            for k in 0..=size / 2 {
                let basis =
                    |index: usize| Complex::cis(2.0 * PI * (k * index) as f64 / size as f64);
                let bin: Complex<f64> =
                    (0..size).map(|index| basis(index) * f64::from(values[index])).sum();
                let product: f32 =
                    (0..size).map(|index| values[index] * values[(index + k) % size]).sum();
                assert!((2.0 * power[k] - bin.norm_sqr() as f32).abs() < 1e-4 * len as f32);
                assert!((2.0 * products[k] - product).abs() < 1e-5 * len as f32);
            }
        }
    }
}

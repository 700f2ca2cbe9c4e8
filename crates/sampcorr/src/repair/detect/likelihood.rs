//! The penalised negative-binomial likelihood on which explanations are compared.

use libm::{log, log1p};

use super::explanation::Explanation;
use super::histogram::Histogram;
use super::inliers::Inliers;
use super::priors::{SCAN_DELTA_FRACTION, compute_single_bin_penalty};
use crate::repair::statistics::Count;

/// The ratio of consecutive dispersions at which the likelihood is evaluated.
const DISPERSION_RATIO: f64 = 3.0;
/// The maximum number of those dispersions.
const MAX_DISPERSION_COUNT: i32 = 32;

/// The observed counts, on a binning that resolves the atoms of every explanation.
pub(super) struct Likelihood {
    histogram: Histogram,
    /// The bins that are not excluded.
    observations: Vec<Observation>,
}

struct Observation {
    bin_index: usize,
    count: Count,
    /// The penalty of a local component in this bin alone, which fits any count.
    max_loss: f64,
}

impl Likelihood {
    /// Counts `inliers`, with a separate bin for each of `isolated_values`.
    pub fn new(inliers: &Inliers, isolated_values: &[f64]) -> Self {
        let binning = inliers.create_binning(inliers.get_visible_grid(), inliers.range);
        let histogram =
            Histogram::new(&binning, &inliers.column, isolated_values, inliers.excluded_values);
        let delta = SCAN_DELTA_FRACTION * inliers.options.delta;
        let bin_penalty = compute_single_bin_penalty(histogram.bins.len(), delta);
        let observe = |bin_index: usize| {
            let bin = histogram.bins[bin_index];
            // A point mass also pays for its size, and for its position within a full-width bin.
            let position_count = (binning.resolution / bin.width).max(1.0);
            let max_loss = bin_penalty + 0.5 * log1p(bin.count) + log(position_count);
            Observation { bin_index, count: Count::new(bin.count), max_loss }
        };
        let included = (0..histogram.bins.len()).filter(|&i| !histogram.excluded_mask[i]);
        Self { observations: included.map(observe).collect(), histogram }
    }

    /// Returns the negative penalised log-likelihood of `explanation`, up to a constant, at the
    /// best dispersion and with a local component in each bin where one lowers it.
    pub fn compute_penalised_loss(&self, explanation: &Explanation) -> f64 {
        let prediction = explanation.predict_counts(&self.histogram);
        let sum_losses = |dispersion: f64| -> f64 {
            let compute_loss = |it: &Observation| {
                let (mean, variance) =
                    (prediction.counts[it.bin_index], prediction.variances[it.bin_index]);
                it.count.compute_mixed_loss(mean, variance, dispersion).min(it.max_loss)
            };
            self.observations.iter().map(compute_loss).sum()
        };
        let nonempty_count = self.histogram.bins.iter().filter(|bin| bin.count > 0.0).count();
        prediction.penalty + minimize_over_dispersion(sum_losses, nonempty_count)
    }
}

/// Returns the minimum of `sum_losses`, a sum over `nonempty_count` non-empty bins, from a
/// geometric sequence of dispersions and a parabola through the best three.
fn minimize_over_dispersion(sum_losses: impl Fn(f64) -> f64, nonempty_count: usize) -> f64 {
    let (mut losses, mut best_index) = (vec![sum_losses(1.0)], 0);
    for exponent in 1..MAX_DISPERSION_COUNT {
        let dispersion = DISPERSION_RATIO.powi(exponent);
        losses.push(sum_losses(dispersion));
        if losses[losses.len() - 1] < losses[best_index] {
            best_index = losses.len() - 1;
        } else if 0.5 * nonempty_count as f64 * log(DISPERSION_RATIO * dispersion)
            > losses[best_index]
        {
            // Even a count equal to its mean loses about half the logarithm of the dispersion.
            break;
        }
    }
    match losses.get(best_index.wrapping_sub(1)..best_index + 2) {
        Some(&[left, best, right]) => {
            best - (left - right).powi(2) / (8.0 * (left - 2.0 * best + right))
        }
        _ => losses[best_index],
    }
}

//! Test statistics for differences between counts.

use libm::{lgamma, log, log1p};

use crate::shape::Cell;

/// Expected counts are raised to this value, so that a log-likelihood ratio is finite.
const MIN_EXPECTED_COUNT: f64 = 1e-12;
/// Below this dispersion the negative binomial distribution is evaluated as a Poisson one.
const MAX_POISSON_DISPERSION: f64 = 1.001;

/// The Poisson log-likelihood ratio of the count `observed` against the mean `expected`.
pub(crate) fn poisson_log_likelihood_ratio(observed: f64, expected: f64) -> f64 {
    if observed > 0.0 {
        (observed * log(observed / expected.max(MIN_EXPECTED_COUNT)) - observed + expected).max(0.0)
    } else {
        expected
    }
}

/// The binomial log-likelihood ratio of `observed` out of `total` against the mean `expected`.
pub(crate) fn binomial_log_likelihood_ratio(observed: f64, expected: f64, total: f64) -> f64 {
    poisson_log_likelihood_ratio(observed, expected)
        + poisson_log_likelihood_ratio(total - observed, (total - expected).max(0.0))
}

/// An observed count, whose likelihood is evaluated under several means.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    count: f64,
    /// The terms of the log-likelihood that depend only on `count`.
    constant_term: f64,
}

impl Count {
    pub fn new(count: f64) -> Self {
        Self { count, constant_term: if count > 0.0 { count * log(count) - count } else { 0.0 } }
    }

    pub fn get(self) -> f64 {
        self.count
    }

    /// Like [`compute_loss`](Self::compute_loss), if `mean` itself has `mean_variance`.
    pub fn compute_mixed_loss(self, mean: f64, mean_variance: f64, dispersion: f64) -> f64 {
        self.compute_loss(mean, dispersion + mean_variance / mean.max(MIN_EXPECTED_COUNT))
    }

    /// The negative log-likelihood under a negative binomial distribution with this `mean` and a
    /// variance of `dispersion` × `mean`, relative to a Poisson distribution whose mean is the
    /// count. Sums of such variables have the same dispersion, so it does not depend on bin widths.
    fn compute_loss(self, mean: f64, dispersion: f64) -> f64 {
        if dispersion < MAX_POISSON_DISPERSION {
            return poisson_log_likelihood_ratio(self.count, mean);
        }
        let size = mean.max(MIN_EXPECTED_COUNT) / (dispersion - 1.0);
        let zero_loss = size * log(dispersion);
        if self.count <= 0.0 {
            return zero_loss;
        }
        zero_loss + self.constant_term + lgamma(size)
            - lgamma(self.count + size)
            - self.count * log1p(-1.0 / dispersion)
    }
}

/// The z-score of the density of `a` minus the density of `b`.
pub(crate) fn density_z_score(a: &Cell, b: &Cell) -> f64 {
    let (total, probability) = (a.count + b.count, a.width / (a.width + b.width));
    let variance = total * probability * (1.0 - probability);
    if variance > 0.0 { (a.count - total * probability) / variance.sqrt() } else { 0.0 }
}

/// Yields, for each interior bin, the z-score by which it lies above (positive) or below
/// (negative) both neighbours. A bin on a monotone slope scores 0.
fn iter_local_extremum_scores(bins: &[Cell]) -> impl Iterator<Item = f64> {
    let mut increments = bins.array_windows().map(|[left, right]| density_z_score(right, left));
    let mut previous = increments.next().unwrap_or(0.0);
    increments.map(move |increment| {
        let (left, right) = (std::mem::replace(&mut previous, increment), -increment);
        if left * right > 0.0 { left.abs().min(right.abs()).copysign(left) } else { 0.0 }
    })
}

/// Counts the bins that lie above or below both neighbours by more than `min_z_score`.
pub(crate) fn count_local_extrema(bins: &[Cell], min_z_score: f64) -> usize {
    iter_local_extremum_scores(bins).filter(|z| z.abs() > min_z_score).count()
}

/// Estimates the ratio of the observed to the Poisson variance of adjacent counts. At least 1.
///
/// Real columns, such as prices, are often overdispersed. Overdispersion produces local minima as
/// well as maxima over the entire range, which a few spikes or gaps do not.
pub(crate) fn estimate_dispersion(bins: &[Cell]) -> f64 {
    /// Under Poisson noise, one bin in eight lies below both neighbours by this z-score.
    const NULL_OCTILE: f64 = 0.66;
    const MIN_BIN_COUNT: usize = 24;
    /// Overdispersion requires this many deep local minima, and one more per `BINS_PER_MINIMUM`.
    const MIN_MINIMUM_COUNT: usize = 4;
    const BINS_PER_MINIMUM: usize = 200;
    const DEEP_Z_SCORE: f64 = -3.0;
    let nonempty_count = bins.iter().filter(|bin| bin.count > 0.0).count();
    if nonempty_count < MIN_BIN_COUNT
        || iter_local_extremum_scores(bins).filter(|&z| z < DEEP_Z_SCORE).count()
            < MIN_MINIMUM_COUNT + nonempty_count / BINS_PER_MINIMUM
    {
        return 1.0;
    }
    let weight = |window: &[Cell]| window[0].count.min(window[2].count).max(window[1].count).sqrt();
    let mut scores: Vec<(f64, f64)> =
        iter_local_extremum_scores(bins).zip(bins.windows(3).map(weight)).collect();
    let (minimum_score, maximum_score) =
        (-weighted_quantile(&mut scores, 0.125), weighted_quantile(&mut scores, 0.875));
    let ratio = minimum_score.min(maximum_score).max(NULL_OCTILE) / NULL_OCTILE;
    ratio * ratio
}

/// Sorts the `(value, weight)` `pairs` and returns their quantile at `probability`, or 0 if empty.
pub(crate) fn weighted_quantile(pairs: &mut [(f64, f64)], probability: f64) -> f64 {
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut remaining_weight = probability * pairs.iter().map(|pair| pair.1).sum::<f64>();
    let quantile = pairs.iter().find(|pair| {
        remaining_weight -= pair.1;
        remaining_weight <= 0.0
    });
    quantile.or(pairs.last()).map_or(0.0, |pair| pair.0)
}

#[test]
fn negative_binomial_loss_matches_reference_distribution() {
    use statrs::distribution::{Discrete, NegativeBinomial, Poisson};
    for (count, mean, dispersion) in
        [(0, 2.5, 3.0), (1, 0.01, 1.5), (7, 4.0, 9.0), (900, 1e3, 40.0)]
    {
        let reference = NegativeBinomial::new(mean / (dispersion - 1.0), 1.0 / dispersion).unwrap();
        let saturated = Poisson::new(count as f64).map_or(0.0, |poisson| poisson.ln_pmf(count));
        let loss = Count::new(count as f64).compute_loss(mean, dispersion);
        assert!((loss - (saturated - reference.ln_pmf(count))).abs() < 1e-8, "{count}");
    }
}

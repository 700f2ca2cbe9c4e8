//! The multiscale scan statistic: finds the range of bins whose count deviates most from a fit.

use std::iter::successors;
use std::ops::Range;

use libm::log;

use crate::cpu::vectorized;
use crate::repair::Kind;
use crate::repair::detect::priors::compute_single_bin_penalty;
use crate::repair::statistics::binomial_log_likelihood_ratio;
use crate::shape::Cell;

/// Each scanned length exceeds the previous one by its quotient by this.
const LENGTH_DIVISOR: usize = 3;
/// The number of scanned positions per length of a range.
const POSITIONS_PER_LENGTH: usize = 6;

/// A range of bins whose count deviates from the fit.
#[derive(Clone, Debug)]
pub(super) struct Deviation {
    pub bin_range: Range<usize>,
    pub kind: Kind,
    /// The binomial log-likelihood ratio, divided by the dispersion.
    pub log_likelihood_ratio: f64,
}

pub(super) struct Scan {
    single_bin_penalty: f64,
    /// The overdispersion factor by which log-likelihood ratios are divided.
    pub dispersion: f64,
}

impl Scan {
    /// Creates a scan of `bin_count` bins with a false-positive rate of about `delta`.
    pub fn new(bin_count: usize, delta: f64, dispersion: f64) -> Self {
        Self { single_bin_penalty: compute_single_bin_penalty(bin_count, delta), dispersion }
    }

    /// The critical log-likelihood ratio for a range of `length` bins, adjusted for multiplicity.
    pub fn penalty(&self, length: usize) -> f64 {
        self.single_bin_penalty - log(length as f64)
    }

    /// Finds the range in `search_range` whose log-likelihood ratio against `fit` exceeds its
    /// penalty by most, if any does. Bins in `excluded_mask` are skipped.
    pub fn find_significant(
        &self,
        bins: &[Cell],
        fit: &[f64],
        excluded_mask: &[bool],
        search_range: Range<usize>,
    ) -> Option<Deviation> {
        self.find_maximum(bins, fit, excluded_mask, search_range, None)
    }

    /// Finds the deviation of `kind` with the largest log-likelihood ratio, significant or not.
    pub fn find_largest_of_kind(
        &self,
        kind: Kind,
        bins: &[Cell],
        fit: &[f64],
        excluded_mask: &[bool],
        search_range: Range<usize>,
    ) -> Option<Deviation> {
        self.find_maximum(bins, fit, excluded_mask, search_range, Some(kind))
    }

    fn find_maximum(
        &self,
        bins: &[Cell],
        fit: &[f64],
        excluded_mask: &[bool],
        search_range: Range<usize>,
        required_kind: Option<Kind>,
    ) -> Option<Deviation> {
        let inliers = bins.iter().zip(excluded_mask).filter(|(_, is_excluded)| !**is_excluded);
        let total: f64 = inliers.map(|(bin, _)| bin.count).sum();
        let indices: Vec<usize> = search_range.filter(|&i| !excluded_mask[i]).collect();
        let mut observed_sums = vec![0.0; indices.len() + 1];
        let mut expected_sums = vec![0.0; indices.len() + 1];
        let mut sums = (0.0, 0.0);
        for (k, &i) in indices.iter().enumerate() {
            sums = (sums.0 + bins[i].count, sums.1 + fit[i]);
            (observed_sums[k + 1], expected_sums[k + 1]) = sums;
        }
        let (mut best, mut best_margin, inverse_total) = (None, 0.0, 1.0 / total);
        // A range over most of the bins carries the same information as its complement.
        let max_length = (indices.len() * 2 / 3).max(1).min(indices.len());
        let lengths =
            successors(Some(1), |length: &usize| Some(length + length.div_ceil(LENGTH_DIVISOR)));
        for length in lengths.take_while(|&length| length <= max_length) {
            let penalty = if required_kind.is_some() { 0.0 } else { self.penalty(length) };
            let (last_start, stride) =
                (indices.len() - length, length.div_ceil(POSITIONS_PER_LENGTH));
            let threshold_at = |margin: f64| (penalty + margin) * self.dispersion;
            let windows = iter_window_sums(&observed_sums, length)
                .zip(iter_window_sums(&expected_sums, length));
            let threshold = threshold_at(best_margin);
            if stride == 1
                && vectorized!(_ => windows.fold(true, |all, counts| {
                    all & is_bounded_by(threshold, counts, inverse_total)
                }))
            {
                continue;
            }
            for start in (0..last_start).step_by(stride).chain([last_start]) {
                let observed = observed_sums[start + length] - observed_sums[start];
                let expected = (expected_sums[start + length] - expected_sums[start]).max(0.0);
                if is_bounded_by(threshold_at(best_margin), (observed, expected), inverse_total) {
                    continue;
                }
                let kind = if observed > expected { Kind::Excess } else { Kind::Deficit };
                let log_likelihood_ratio =
                    binomial_log_likelihood_ratio(observed, expected, total) / self.dispersion;
                let margin = log_likelihood_ratio - penalty;
                if margin > best_margin && required_kind.is_none_or(|required| required == kind) {
                    let bin_range = indices[start]..indices[start + length - 1] + 1;
                    best = Some(Deviation { bin_range, kind, log_likelihood_ratio });
                    best_margin = margin;
                }
            }
        }
        best
    }
}

/// Yields the sum over each window of `length` items, from their `prefix_sums`.
#[inline(always)]
fn iter_window_sums(prefix_sums: &[f64], length: usize) -> impl Iterator<Item = f64> {
    prefix_sums[length..].iter().zip(prefix_sums).map(|(end, start)| end - start)
}

/// Returns `true` only if the binomial log-likelihood ratio of `observed` out of 1 /
/// `inverse_total` is at most `threshold`. It uses two upper bounds that need no logarithm:
/// Pearson's chi-square, and half of the chi-square with the smaller variance.
#[inline(always)]
fn is_bounded_by(threshold: f64, (observed, expected): (f64, f64), inverse_total: f64) -> bool {
    let (smaller, larger) =
        if observed < expected { (observed, expected) } else { (expected, observed) };
    let squared_error = (observed - expected).powi(2);
    (squared_error <= 2.0 * threshold * smaller * (1.0 - larger * inverse_total))
        | (squared_error <= threshold * expected * (1.0 - expected * inverse_total))
}

#[test]
fn chi_square_bounds_are_never_below_log_likelihood_ratio() {
    for (observed, tenths) in (0..=60).flat_map(|count| (1..600).map(move |tenths| (count, tenths)))
    {
        let counts = (f64::from(observed), f64::from(tenths) / 10.0);
        let ratio = binomial_log_likelihood_ratio(counts.0, counts.1, 60.0);
        assert!(ratio < 1e-9 || !is_bounded_by(0.999 * ratio, counts, 1.0 / 60.0), "{counts:?}");
    }
}

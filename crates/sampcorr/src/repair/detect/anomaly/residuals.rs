//! Observed and expected counts around a candidate anomaly, for the estimation of its endpoints.

use std::ops::Range;

use crate::repair::Kind;
use crate::repair::statistics::poisson_log_likelihood_ratio;

/// The edge of a range is its length divided by this.
const EDGE_DIVISOR: usize = 6;

/// Prefix sums of the observed and expected counts of consecutive bins.
pub(super) struct ResidualWindow {
    /// The histogram index of the first bin.
    start: usize,
    prefix_sums: Vec<(f64, f64)>,
    /// The kind of anomaly to test for.
    kind: Kind,
    /// The relative variance of the expected counts, if it is known.
    relative_variance: Option<f64>,
}

impl ResidualWindow {
    /// Creates a window from the `(observed, expected)` `counts` of the bins from index `start`.
    pub fn new(
        start: usize,
        counts: impl Iterator<Item = (f64, f64)>,
        kind: Kind,
        relative_variance: Option<f64>,
    ) -> Self {
        let mut prefix_sums = vec![(0.0, 0.0)];
        for (i, (observed, expected)) in counts.enumerate() {
            prefix_sums.push((prefix_sums[i].0 + observed, prefix_sums[i].1 + expected));
        }
        Self { start, prefix_sums, kind, relative_variance }
    }

    pub fn has_variance(&self) -> bool {
        self.relative_variance.is_some()
    }

    /// Returns the observed and the expected count of `bin_range`.
    pub fn sum_counts(&self, bin_range: Range<usize>) -> (f64, f64) {
        let [start, end] =
            [bin_range.start, bin_range.end].map(|i| self.prefix_sums[i - self.start]);
        (end.0 - start.0, (end.1 - start.1).max(0.0))
    }

    /// Shrinks `bin_range` to maximize its log-likelihood ratio, one endpoint at a time.
    pub fn trim_range(&self, bin_range: Range<usize>) -> Range<usize> {
        let mut trimmed = bin_range.clone();
        for _ in 0..2 {
            let Range { start, end } = trimmed;
            let start = self
                .find_most_significant((start..end).rev().map(|start| start..end))
                .map_or(start, |best| best.1.start);
            trimmed = self
                .find_most_significant((start..end).map(|last| start..last + 1))
                .map_or(bin_range.clone(), |best| best.1);
        }
        trimmed
    }

    /// Extends each end of `bin_range` by the adjacent bins whose log-likelihood ratio exceeds
    /// `threshold`, after inflation by the variance of their expected count over `dispersion`.
    ///
    /// Only a gradual edge is extended: the residual just outside must exceed `min_edge_ratio`
    /// times the residual just inside. A residual beyond a sharp edge is interpolation error.
    pub fn extend_range(
        &self,
        bin_range: Range<usize>,
        threshold: f64,
        min_edge_ratio: f64,
        dispersion: f64,
    ) -> Range<usize> {
        let Some(relative_variance) = self.relative_variance else { return bin_range };
        let Range { start, end } = bin_range;
        let (window_start, window_end) = (self.start, self.start + self.prefix_sums.len() - 1);
        let (edge_len, max_extension) =
            (bin_range.len().div_ceil(EDGE_DIVISOR), bin_range.len().div_ceil(2));
        let residual = |from: usize, to: usize| {
            let (observed, expected) = self.sum_counts(from.max(window_start)..to.min(window_end));
            if self.kind == Kind::Excess { observed - expected } else { expected - observed }
        };
        let is_accepted = |(log_likelihood_ratio, extension): &(f64, Range<usize>)| {
            let (inside, outside) = if extension.start < start {
                (residual(start, start + edge_len), residual(start.saturating_sub(edge_len), start))
            } else {
                (residual(end - edge_len, end), residual(end, end + edge_len))
            };
            let inflation =
                1.0 + relative_variance * self.sum_counts(extension.clone()).1 / dispersion;
            outside > min_edge_ratio * inside && *log_likelihood_ratio > threshold * inflation
        };
        let below = (start.saturating_sub(max_extension).max(window_start)..start).rev();
        let below = self.find_most_significant(below.map(|first| first..start)).filter(is_accepted);
        let above = end..window_end.min(end + max_extension);
        let above = self.find_most_significant(above.map(|last| end..last + 1)).filter(is_accepted);
        below.map_or(start, |best| best.1.start)..above.map_or(end, |best| best.1.end)
    }

    /// Among the `candidates` that deviate in the direction of `kind`, returns the largest
    /// log-likelihood ratio and the first range that attains it.
    fn find_most_significant(
        &self,
        candidates: impl Iterator<Item = Range<usize>>,
    ) -> Option<(f64, Range<usize>)> {
        let score_range = |bin_range: Range<usize>| {
            let (observed, expected) = self.sum_counts(bin_range.clone());
            let matches_kind =
                if self.kind == Kind::Excess { observed > expected } else { observed < expected };
            matches_kind.then(|| (poisson_log_likelihood_ratio(observed, expected), bin_range))
        };
        candidates.filter_map(score_range).reduce(|a, b| if b.0 > a.0 { b } else { a })
    }
}

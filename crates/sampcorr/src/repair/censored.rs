//! Rows that give only a limit of their value, such as `<5`.
//!
//! They are never changed, but they are part of the distribution from which other rows are imputed.
//! As in the Kaplan–Meier estimator, the rows at a limit are distributed like the rows beyond it.
//! Where there are too few of those, a normal or log-normal tail continues the adjacent quantiles.

use libm::{exp, log};
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use super::grid::Grid;
use super::{Diagnosis, EmpiricalDistribution, Kind, Options, Tally, WeightedBin};
use crate::shape::Shape;

/// The rows beyond a limit show the distribution of its censored rows if there are this many, and
/// they are this fraction of the censored ones.
const MIN_OUTER_COUNT: f64 = 10.0;
const MIN_OUTER_FRACTION: f64 = 0.05;

/// The minimum number of rows next to a limit from which the scale of its tail is estimated.
const MIN_ADJACENT_COUNT: f64 = 30.0;

/// The fractions of the uncensored rows at which a normal and a log-normal tail are compared.
const COMPARED_FRACTIONS: [f64; 2] = [0.45, 0.9];

/// The maximum number of quantiles that represent one tail.
const MAX_QUANTILE_COUNT: f64 = 1024.0;

/// Counts censored rows by their limits. Like a [`Tally`], it merges in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CensoredTally {
    /// The limits that values are above, and those that they are below. Most columns have none.
    limits: Option<Box<[Tally; 2]>>,
}

impl CensoredTally {
    /// Counts `count` rows whose values are strictly below `limit` if `is_below`, and else above it.
    pub fn add_many(&mut self, limit: f64, is_below: bool, count: u64) {
        self.limits.get_or_insert_default()[usize::from(is_below)].add_many(limit, count);
    }

    /// Adds the rows of `other`.
    pub fn merge(&mut self, other: Self) {
        for (index, tally) in other.limits.into_iter().flat_map(|limits| *limits).enumerate() {
            self.limits.get_or_insert_default()[index].merge(tally);
        }
    }

    /// The number of rows counted.
    pub fn row_count(&self) -> u64 {
        self.iter_limits().map(Tally::row_count).sum()
    }

    fn iter_limits(&self) -> impl Iterator<Item = &Tally> {
        self.limits.iter().flat_map(|limits| &**limits)
    }

    /// Returns the rows of each limit, distributed like the `fitted` rows beyond it, or at the limit if
    /// there are none.
    pub(crate) fn distribute_like(&self, fitted: &EmpiricalDistribution) -> Vec<WeightedBin> {
        let mut bins = Vec::new();
        for (limits, direction) in self.iter_limits().zip([1.0, -1.0]) {
            let mut outer_weight = fitted.total_weight();
            let mut factor = 0.0;
            for (bin, is_limit) in sort_outwards(fitted, limits, direction) {
                if !is_limit {
                    outer_weight -= bin.weight;
                    bins.push(WeightedBin::from_point(bin.midpoint(), factor * bin.weight));
                } else if outer_weight > 0.5 {
                    factor += bin.weight / outer_weight;
                } else {
                    bins.push(bin);
                }
            }
        }
        bins.retain(|bin| bin.weight > 0.0);
        bins
    }

    /// Returns estimates of the censored values, with integer weights, given the `diagnosis` of the
    /// other rows. No estimate is a code or a kept value.
    pub(crate) fn estimate_values(&self, diagnosis: &Diagnosis) -> Vec<WeightedBin> {
        let (grid, options, mut findings) =
            (diagnosis.grid(), diagnosis.options(), diagnosis.findings());
        findings.retain(|it| matches!(it.kind, Kind::Sentinel | Kind::Outlier | Kind::Scale));
        let is_excluded = |value: f64| {
            options.excludes_value(value)
                || options.keep.contains(&value)
                || findings.iter().any(|finding| finding.covers(value))
        };
        let bins = diagnosis.column().bins().iter().copied();
        let inliers =
            &bins.filter(|bin| !is_excluded(bin.midpoint())).collect::<EmpiricalDistribution>();
        let total_weight = inliers.total_weight() + self.row_count() as f64;
        let mut bins = Vec::new();
        for (limits, direction) in self.iter_limits().zip([1.0, -1.0]) {
            let side = Side { inliers, grid, options, total_weight, direction };
            bins.extend(side.distribute_rows(limits, is_excluded));
        }
        let (mut exact_total, mut rounded_total) = (0.0, 0.0);
        for bin in &mut bins {
            exact_total += bin.weight;
            bin.weight = f64::round(exact_total) - rounded_total;
            rounded_total += bin.weight;
        }
        bins.retain(|bin| bin.weight > 0.0);
        bins
    }
}

/// Returns the bins of `values` and of `limits` in the order of `direction` times their midpoints, each
/// with whether it is a limit. A value precedes an equal limit, which excludes it.
fn sort_outwards(
    values: &EmpiricalDistribution,
    limits: &Tally,
    direction: f64,
) -> Vec<(WeightedBin, bool)> {
    let limits = limits.to_weighted_bins().into_iter().map(|bin| (bin, true));
    let mut bins = Vec::from_iter(values.bins().iter().map(|&bin| (bin, false)).chain(limits));
    bins.sort_by(|a, b| (direction * a.0.midpoint()).total_cmp(&(direction * b.0.midpoint())));
    bins
}

/// One end of a column.
struct Side<'a> {
    inliers: &'a EmpiricalDistribution,
    grid: &'a Grid,
    options: &'a Options,
    /// The inliers and the censored rows of both sides.
    total_weight: f64,
    /// −1 for the lower end, and 1 for the upper one.
    direction: f64,
}

impl Side<'_> {
    /// Returns the distribution of the rows that are censored at `limits`.
    fn distribute_rows(
        &self,
        limits: &Tally,
        is_excluded: impl Fn(f64) -> bool,
    ) -> Vec<WeightedBin> {
        if limits.row_count() == 0 {
            return Vec::new();
        }
        let mut outer_weight = self.inliers.total_weight() + limits.row_count() as f64;
        let (mut bins, mut factor) = (Vec::new(), 1.0);
        for (bin, is_limit) in sort_outwards(self.inliers, limits, self.direction) {
            outer_weight -= bin.weight;
            if !is_limit {
                bins.extend((factor > 1.0).then(|| bin.scale_weight(factor - 1.0)));
            } else if outer_weight >= MIN_OUTER_COUNT.max(MIN_OUTER_FRACTION * bin.weight) {
                factor *= 1.0 + bin.weight / outer_weight;
            } else {
                let quantile_count = (factor * bin.weight).ceil().min(MAX_QUANTILE_COUNT) as u32;
                let tail_weight = factor * (bin.weight + outer_weight);
                let mut values =
                    self.extrapolate_tail(bin.low, tail_weight, quantile_count).unwrap_or_default();
                values.retain(|&value| !is_excluded(value));
                let weight = factor * bin.weight / values.len() as f64;
                bins.extend(values.into_iter().map(|value| WeightedBin::from_point(value, weight)));
            }
        }
        bins
    }

    /// Returns `quantile_count` evenly spaced quantiles of the `tail_weight` rows beyond `limit`, on
    /// the grid. Returns `None` if there is no inlier to extrapolate from.
    fn extrapolate_tail(
        &self,
        limit: f64,
        tail_weight: f64,
        quantile_count: u32,
    ) -> Option<Vec<f64>> {
        let Self { inliers, options, total_weight, direction, .. } = *self;
        let interval = self.grid.interval_at(limit);
        let is_point_beyond = direction * (interval.point - limit) > 0.0;
        let edge =
            if is_point_beyond == (direction < 0.0) { interval.upper } else { interval.lower };
        let inner = inliers.slice(match direction < 0.0 {
            true => inliers.find_bin_index(limit)..inliers.bins().len(),
            false => 0..inliers.find_bin_index(limit.next_up()),
        });
        let (inner_weight, (min, _)) = (inner.total_weight(), inner.range()?);

        // A score is the normal quantile of the fraction of the rows beyond a value.
        let normal = Normal::standard();
        let tail_fraction = (tail_weight / total_weight).min(1.0 - inner_weight / total_weight);
        let edge_score = normal.inverse_cdf(tail_fraction);
        let compute_slope = |transform: fn(f64) -> f64, fraction: f64| {
            let value = inner.quantile(if direction < 0.0 { fraction } else { 1.0 - fraction });
            let score = normal.inverse_cdf(tail_fraction + fraction * inner_weight / total_weight);
            (transform(value) - transform(edge)) / (score - edge_score)
        };
        let compute_curvature = |transform| {
            let [near, far] = COMPARED_FRACTIONS.map(|fraction| compute_slope(transform, fraction));
            log(far / near).abs()
        };
        let is_positive = min >= 0.0 && edge > 0.0 && options.min.is_none_or(|min| min >= 0.0);
        let identity: fn(f64) -> f64 = |value| value;
        let is_logarithmic = is_positive
            && options.shape != Shape::Normal
            && compute_curvature(log) < compute_curvature(identity);
        let [transform, invert] = if is_logarithmic { [log, exp] } else { [identity; 2] };
        let adjacent_fraction = (tail_weight.max(MIN_ADJACENT_COUNT) / inner_weight).min(0.5);
        let slope = compute_slope(transform, adjacent_fraction);

        let bound =
            if direction < 0.0 { options.min.or(is_positive.then_some(0.0)) } else { options.max };
        let bound_score =
            bound.map(|bound| edge_score + (transform(bound) - transform(edge)) / slope);
        let bound_fraction =
            bound_score.filter(|it| it.is_finite()).map_or(0.0, |it| normal.cdf(it));
        let compute_quantile = |index: u32| {
            let share = (f64::from(index) + 0.5) / f64::from(quantile_count);
            let score =
                normal.inverse_cdf(bound_fraction + share * (tail_fraction - bound_fraction));
            self.grid.point_at(invert(transform(edge) + slope * (score - edge_score)))
        };
        let is_beyond = |value: &f64| value.is_finite() && direction * (value - limit) > 0.0;
        Some((0..quantile_count).map(compute_quantile).filter(is_beyond).collect())
    }
}

//! Detection of caps: censored rows that form a point mass at the minimum or maximum value.

use std::ops::Range;

use libm::{exp, expm1};

use super::adjustment::Adjustment;
use super::anomaly::{self, AnomalousInterval};
use super::histogram::Histogram;
use super::inliers::Inliers;
use super::priors::{
    MAX_END_MODE_RATIO, MIN_CENSORED_GAP_COUNT, SCAN_DELTA_FRACTION, compute_single_bin_penalty,
};
use crate::repair::grid::Grid;
use crate::repair::statistics::poisson_log_likelihood_ratio;
use crate::repair::step_function::point_interval;
use crate::repair::target::{IntervalWeight, Transport};
use crate::repair::{EmpiricalDistribution, Kind, Options, WeightedBin};
use crate::shape::{Cell, Shape};

/// The number of bins in an imputed tail.
const TAIL_BIN_COUNT: usize = 128;

/// An imputed tail ends after this many of its mean lengths.
const MAX_TAIL_LENGTH: f64 = 20.0;
/// The normal tail is imputed if it predicts over this fraction of the capped rows.
const MIN_NORMAL_TAIL_FRACTION: f64 = 0.5;
/// The number of fixed-point iterations for the decay rate of a tail, and its minimum.
const DECAY_ITERATION_COUNT: usize = 200;
const MIN_DECAY_RATE: f64 = 1e-9;
/// The minimum number of rows from which the density next to a cap is estimated.
const MIN_ADJACENT_ROW_COUNT: f64 = 12.0;
/// The minimum number of rows in a point mass.
const MIN_POINT_MASS_COUNT: f64 = 3.0;
/// The number of adjacent values with which an end is compared, enough to include a heap.
const ADJACENT_VALUE_COUNT: usize = 12;
/// A column with fewer distinct values than this has no density that an end could be compared with.
const MIN_VALUE_COUNT: usize = 4;

/// Returns each end of `inliers` whose count in `unrounded` is too large to be a mode. The origin of
/// a count, 0 or an integer column's 1, is never one: any number of rows may lie there.
pub(super) fn propose_caps(inliers: &Inliers, unrounded: &EmpiricalDistribution) -> Vec<f64> {
    let Inliers { options, column, grid, .. } = inliers;
    let bins = column.bins();
    if bins.len() < MIN_VALUE_COUNT || !can_be_capped(&options.shape, column) {
        return Vec::new();
    }
    let threshold = compute_single_bin_penalty(bins.len(), SCAN_DELTA_FRACTION * options.delta);
    let test_end = |is_lower: bool| {
        let get_bin = |index: usize| bins[if is_lower { index } else { bins.len() - 1 - index }];
        let count_at = |index: usize| match get_bin(index) {
            bin if bin.is_point() => bin.weight,
            bin => (bin.weight * grid.step_at(bin.low) / (bin.high - bin.low)).max(1.0),
        };
        let value = get_bin(0).low;
        let is_origin = value == 0.0 || (is_lower && value == 1.0 && grid.step() == Some(1.0));
        let count = unrounded.weight_at(value).filter(|_| !is_origin)?;
        let adjacent_count =
            (1..bins.len()).take(ADJACENT_VALUE_COUNT).map(count_at).fold(0.0, f64::max);
        let growth_ratio = (count_at(1) / (count_at(2) + 1.0)).max(1.0);
        // No measured value lies off the grid, as a limit divided by √2 does.
        let is_on_grid = grid.interval_at(value).is_point(value);
        let max_count =
            if is_on_grid { MAX_END_MODE_RATIO * growth_ratio * adjacent_count } else { 1.0 };
        (count > max_count && poisson_log_likelihood_ratio(count, max_count) > threshold)
            .then_some(value)
    };
    [true, false].into_iter().filter_map(test_end).collect()
}

/// Returns the interval of the points of `grid` between `end`, the minimum or maximum of `column`,
/// and the adjacent value. It is empty if there are none.
pub(super) fn find_adjacent_gap(
    column: &EmpiricalDistribution,
    grid: &Grid,
    end: f64,
) -> Range<f64> {
    let (below, above) = match column.bins() {
        [first, second, ..] if first.low == end => (end, second.low),
        [.., second_last, _] => (second_last.high, end),
        _ => (end, end),
    };
    grid.interval_at(below).upper..grid.interval_at(above).lower
}

/// Returns `true` if the first or last of `bins` is a point mass, and its neighbour has fewer rows
/// or spans several values.
pub(super) fn has_point_mass_at_end(bins: &[WeightedBin]) -> bool {
    let is_point_mass = |end: &WeightedBin, inner: &WeightedBin| {
        end.weight >= MIN_POINT_MASS_COUNT && (end.weight > inner.weight || !inner.is_point())
    };
    bins.first_chunk().is_some_and(|[end, inner]| is_point_mass(end, inner))
        || bins.last_chunk().is_some_and(|[inner, end]| is_point_mass(end, inner))
}

/// Returns `false` for a categorical variable, which has no values beyond its last category.
fn can_be_capped(shape: &Shape, column: &EmpiricalDistribution) -> bool {
    match shape {
        Shape::Pmf(_) => false,
        Shape::Uniform => column.bins().len() > anomaly::MAX_CATEGORY_COUNT,
        _ => true,
    }
}

/// Converts anomalous intervals to adjustments, and classifies an excess on the minimum or maximum
/// of `column` as a cap. A cap is spread over the tail only if `options` give a bound beyond it.
pub(super) struct CensoringClassifier<'a> {
    pub options: &'a Options,
    pub histogram: &'a Histogram,
    pub column: &'a EmpiricalDistribution,
    pub grid: &'a Grid,
    pub anomalies: &'a anomaly::Anomalies,
}

impl CensoringClassifier<'_> {
    /// Builds the adjustment for `interval`, or returns `None` if its deviation is negligible.
    pub fn build_adjustment(&self, interval: &AnomalousInterval) -> Option<Adjustment> {
        let adjustment =
            Adjustment::from_anomaly(interval, self.histogram, self.column, self.grid)?;
        let (finding, (low, high)) = (adjustment.finding, self.column.range()?);
        let is_point_mass =
            finding.kind == Kind::Excess && finding.from == finding.to && finding.observed > 1.0;
        let is_at_end = [low, high].contains(&finding.from);
        if !(is_point_mass && is_at_end && can_be_capped(&self.options.shape, self.column)) {
            return Some(adjustment);
        }
        let (value, is_lower) = (finding.from, finding.from == low);
        let (gap, own) =
            (find_adjacent_gap(self.column, self.grid, value), self.grid.interval_at(value));
        let gap_edge = if is_lower { gap.end.max(own.upper) } else { gap.start.min(own.lower) };
        let density = self.estimate_density_beyond(gap_edge, is_lower, finding.observed);
        // If the gap is censored too, no true value is at `value` more often than around it.
        let (inner_edge, expected) = match density * (gap.end - gap.start) {
            MIN_CENSORED_GAP_COUNT.. => (gap_edge, 0.0),
            _ => (if is_lower { own.lower } else { own.upper }, finding.expected),
        };
        let mut cap = Adjustment::new(Kind::Cap, (value, value), finding.observed, expected);
        cap.multipliers.push((point_interval(value), IntervalWeight::Frozen));
        let outer_edge = match is_lower {
            true => {
                self.options.min.filter(|&min| min < value).map(|min| self.grid.edge_before(min))
            }
            false => {
                self.options.max.filter(|&max| max > value).map(|max| self.grid.edge_after(max))
            }
        };
        if let Some(outer_edge) =
            outer_edge.filter(|&edge| edge != inner_edge && (edge < inner_edge) == is_lower)
        {
            let row_count = cap.finding.size();
            cap.transport = Some(Transport {
                sources: vec![WeightedBin::from_point(value, row_count)],
                destinations: self.spread_over_tail(row_count, density, inner_edge, outer_edge),
            });
            let tail_interval = inner_edge.min(outer_edge)..inner_edge.max(outer_edge);
            cap.multipliers.push((tail_interval, IntervalWeight::Frozen));
        }
        Some(cap)
    }

    /// Estimates the density on the inner side of `edge`, next to a cap of `cap_count` rows.
    fn estimate_density_beyond(&self, edge: f64, is_lower: bool, cap_count: f64) -> f64 {
        let Histogram { edges, bins, .. } = self.histogram;
        let first = match is_lower {
            true => edges.partition_point(|&other| other < edge),
            false => edges.partition_point(|&other| other <= edge).wrapping_sub(2),
        };
        let indices =
            (0..bins.len()).map(|k| if is_lower { first + k } else { first.wrapping_sub(k) });
        let min_count = (2.0 * cap_count.sqrt()).max(MIN_ADJACENT_ROW_COUNT);
        let (mut count, mut width) = (0.0, 0.0);
        for bin in indices.map_while(|i| bins.get(i)) {
            (count, width) = (count + bin.count, width + bin.width);
            if count >= min_count {
                break;
            }
        }
        if width > 0.0 { count.max(1.0) / width } else { 0.0 }
    }

    /// Spreads `row_count` rows from `inner_edge` to `outer_edge`, in proportion to the normal fit.
    /// If there is none, or it predicts too few, the tail starts at `density` and decays
    /// exponentially.
    fn spread_over_tail(
        &self,
        row_count: f64,
        density: f64,
        inner_edge: f64,
        outer_edge: f64,
    ) -> Vec<WeightedBin> {
        let (grid, max_length) = (self.grid, (outer_edge - inner_edge).abs());
        let tail_interval = inner_edge.min(outer_edge)..inner_edge.max(outer_edge);
        let rate = solve_decay_rate(density * max_length / row_count) / max_length;
        let length = max_length.min(MAX_TAIL_LENGTH / rate).copysign(outer_edge - inner_edge);
        let edge_at = |k: usize| {
            grid.edge_before(inner_edge + length * (k as f64 / TAIL_BIN_COUNT as f64).powi(2))
        };
        let interior = (1..TAIL_BIN_COUNT).map(edge_at).filter(|edge| tail_interval.contains(edge));
        let last_edge =
            if length.abs() < max_length { edge_at(TAIL_BIN_COUNT) } else { outer_edge };
        let mut edges: Vec<f64> = interior.chain([inner_edge, last_edge]).collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        let exponential_mass = |edges: &[f64]| {
            let distance = (edges[0] - inner_edge).abs().min((edges[1] - inner_edge).abs());
            exp(-rate * distance) * -expm1(-rate * (edges[1] - edges[0]))
        };
        let tail = self
            .fit_normal_tail(&edges, outer_edge < inner_edge)
            .filter(|tail| tail.iter().sum::<f64>() > MIN_NORMAL_TAIL_FRACTION * row_count)
            .unwrap_or_else(|| edges.windows(2).map(exponential_mass).collect());
        let scale = row_count / tail.iter().sum::<f64>();
        let to_bin =
            |(edges, mass): (&[f64], f64)| grid.build_bin(edges[0]..edges[1], mass * scale);
        edges.windows(2).zip(tail).map(to_bin).collect()
    }

    /// Extrapolates the normal fit to the bins between `edges`, which replace one end of the
    /// histogram. Returns their expected counts, or `None` for any other shape.
    fn fit_normal_tail(&self, edges: &[f64], is_lower: bool) -> Option<Vec<f64>> {
        if self.options.shape != Shape::Normal {
            return None;
        }
        let to_empty_bin = |edges: &[f64]| Cell {
            centre: edges[0].midpoint(edges[1]),
            width: edges[1] - edges[0],
            count: 0.0,
        };
        let mut bins = self.histogram.bins.clone();
        let mut excluded_mask = self.anomalies.excluded_mask.clone();
        let count_bins_below = |edge: f64| {
            self.histogram
                .edges
                .array_windows()
                .filter(|[low, high]| low.midpoint(*high) < edge)
                .count()
        };
        let replaced = match is_lower {
            true => 0..count_bins_below(edges[edges.len() - 1]),
            false => count_bins_below(edges[0])..bins.len(),
        };
        let index = replaced.start;
        bins.splice(replaced.clone(), edges.windows(2).map(to_empty_bin));
        excluded_mask.splice(replaced, edges.windows(2).map(|_| true));
        Some(Shape::Normal.fit(&bins, &excluded_mask)[index..][..edges.len() - 1].to_vec())
    }
}

/// Solves (1 − e^−r) / r = 1 / `ratio` for r: the rate at which an exponential tail on [0, 1] has
/// 1 / `ratio` of the mass of a constant one. The result is near 0 if `ratio` is at most 1.
fn solve_decay_rate(ratio: f64) -> f64 {
    (0..DECAY_ITERATION_COUNT).fold(ratio, |rate, _| ratio * -expm1(-rate)).max(MIN_DECAY_RATE)
}

//! The histogram that a shape is fitted to.
//!
//! Bins have equal width near the median and widen in the tails, where a run of empty bins is
//! merged. The bin count therefore depends on the number of rows, and not on their range.

use std::ops::Range;

use libm::floor;

use crate::repair::EmpiricalDistribution;
use crate::repair::grid::Grid;
use crate::repair::grid::decimal::{decimal_exponent, scale_by_power_of_ten};
use crate::repair::sketch::ClippedCounts;
use crate::shape::{Cell, Shape};

/// A grid with at most this many points in the central span always gets one bin per point.
const MIN_POINT_LIMIT: f64 = 256.0;
/// The maximum number of equal-width bins on each side of the median.
const MAX_BINS_PER_SIDE: f64 = 8192.0;

/// The central span is this many interquartile ranges or, if those are 0, twice the central 90%.
const SPAN_IQR_COUNT: f64 = 4.0;
/// The central span has this many bins per square root of the row count, within `BIN_COUNT_LIMITS`.
const BINS_PER_ROOT_ROW_COUNT: f64 = 3.0;
const BIN_COUNT_LIMITS: (f64, f64) = (24.0, 1024.0);
/// An explicit grid gets one bin per point up to this multiple of the point limit.
const EXPLICIT_POINT_LIMIT_FACTOR: f64 = 4.0;
/// Bins have equal width up to at least this many central spans from the median.
const EQUAL_WIDTH_SPAN_COUNT: f64 = 1.5;
/// Further out, a bin is wider by this fraction of its distance.
const TAIL_WIDTH_GROWTH: f64 = 1.0 / 16.0;
/// An end bin narrower than this fraction of the target width is merged with its neighbour.
const MIN_END_WIDTH_FRACTION: f64 = 0.49;
/// A round bin width may be smaller than the target width by this factor.
const MAX_WIDTH_REDUCTION: f64 = 1.4;
/// The rounding error that is tolerated in a position, as a fraction of the bin width.
const WIDTH_TOLERANCE: f64 = 1e-6;
/// A lower bound on any bin width, which keeps densities finite.
const MIN_WIDTH: f64 = 1e-200;
/// An end value with less than this fraction of its neighbour's count may cover half a step.
const MAX_HALF_STEP_RATIO: f64 = 0.75;
/// A uniform integer column with at most this many bins has categories, and no such ends.
const MAX_UNROUNDED_BIN_COUNT: usize = 20;

/// The parameters that determine the bin edges of a histogram.
pub(super) struct Binning<'a> {
    grid: &'a Grid,
    /// The minimum and maximum value to cover.
    range: (f64, f64),
    /// The width of the equal-width bins, or 0 for one bin per point of an explicit grid.
    pub resolution: f64,
    /// Bins have equal width up to this distance from `median`.
    equal_width_radius: f64,
    median: f64,
    /// Whether every bin of the column holds a single value.
    is_exact: bool,
}

impl<'a> Binning<'a> {
    /// Creates a binning of `range` with bin width `resolution`. If that is `None`, a grid with at
    /// most `point_limit` points in the central span keeps its step, and otherwise the width is
    /// chosen from the row count of `clipped`.
    pub fn new(
        clipped: &ClippedCounts,
        grid: &'a Grid,
        range: (f64, f64),
        resolution: Option<f64>,
        point_limit: f64,
    ) -> Self {
        let step = grid.step().unwrap_or(0.0);
        let quantile_range = |low, high| clipped.quantile(high) - clipped.quantile(low);
        let spans = [
            SPAN_IQR_COUNT * quantile_range(0.25, 0.75),
            2.0 * quantile_range(0.05, 0.95),
            range.1 - range.0,
        ];
        let span = spans.into_iter().find(|&span| span > 0.0).unwrap_or(1.0);
        let bin_count = (BINS_PER_ROOT_ROW_COUNT * clipped.total_count().sqrt())
            .clamp(BIN_COUNT_LIMITS.0, BIN_COUNT_LIMITS.1);
        let point_limit = point_limit.max(MIN_POINT_LIMIT).max(bin_count);
        let resolution = match (resolution, grid.explicit_point_count()) {
            (Some(resolution), _) => resolution.max(step).max(span / MAX_BINS_PER_SIDE),
            (None, Some(point_count))
                if point_count as f64 <= EXPLICIT_POINT_LIMIT_FACTOR * point_limit =>
            {
                0.0
            }
            _ if span <= point_limit * step => step,
            _ => round_width(span / bin_count, step),
        };
        let radius = (EQUAL_WIDTH_SPAN_COUNT * span)
            .max(point_limit * resolution)
            .min(MAX_BINS_PER_SIDE * resolution);
        let equal_width_radius = if resolution > 0.0 { radius } else { f64::INFINITY };
        let (median, is_exact) = (clipped.quantile(0.5), clipped.is_exact());
        Self { grid, range, resolution, equal_width_radius, median, is_exact }
    }

    /// Computes the bin edges for `column`, with a separate bin for each of `isolated_values`.
    fn compute_edges(&self, column: &EmpiricalDistribution, isolated_values: &[f64]) -> Vec<f64> {
        let (start, end) =
            (self.grid.interval_at(self.range.0).lower, self.grid.interval_at(self.range.1).upper);
        let mut edges = vec![start];
        let max_width = self.width_at(start).max(self.width_at(end));
        let has_bin_per_point =
            self.is_exact && self.resolution > 0.0 && self.grid.step() >= Some(max_width);
        let grid_edges = self.grid.iter_edges_between(self.range.0, self.range.1);
        if let Some(grid_edges) = grid_edges.filter(|_| has_bin_per_point) {
            edges.extend(grid_edges);
        } else {
            let next = |&edge: &f64| Some(self.find_next_edge(column, edge));
            edges.extend(std::iter::successors(next(&start), next).take_while(|&edge| edge < end));
        }
        // An end bin always holds the extreme row, so a narrow one would overestimate the density.
        let interior = start + MIN_END_WIDTH_FRACTION * self.width_at(start)
            ..end - MIN_END_WIDTH_FRACTION * self.width_at(end);
        edges.retain(|edge| *edge == start || interior.contains(edge));
        let intervals = isolated_values.iter().map(|&value| self.grid.interval_at(value));
        let isolating_edges = intervals.flat_map(|interval| [interval.lower, interval.upper]);
        edges.extend(isolating_edges.filter(|edge| (start..end).contains(edge)));
        edges.push(end);
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        edges.shrink_to_fit();
        edges
    }

    /// The target bin width at `x`.
    fn width_at(&self, x: f64) -> f64 {
        self.resolution
            + ((x - self.median).abs() - self.equal_width_radius).max(0.0) * TAIL_WIDTH_GROWTH
    }

    /// Returns the upper edge of the bin whose lower edge is `edge`.
    fn find_next_edge(&self, column: &EmpiricalDistribution, edge: f64) -> f64 {
        let interval = self.grid.interval_after(edge);
        let min_edge = interval.upper;
        let iter_later_values =
            || column.bins()[column.find_bin_index(edge)..].iter().map(|bin| bin.low);
        if self.resolution == 0.0 {
            // If `edge` is inside a bin of `column`, the next value is that of the following bin.
            let next_value = iter_later_values().find(|&low| low >= edge).unwrap_or(self.range.1);
            let next_point = self.grid.find_next_explicit_point(edge).min(next_value);
            return self.grid.interval_at(next_point).lower.max(min_edge);
        }
        if self.is_exact
            && self.width_at(edge) <= (1.0 + WIDTH_TOLERANCE) * (interval.upper - interval.lower)
        {
            return min_edge;
        }
        let align_edge = |x: f64| {
            let index = floor(x / self.resolution + WIDTH_TOLERANCE);
            self.grid.edge_before(index * self.resolution)
        };
        let mut next = align_edge(interval.point + self.width_at(edge));
        if self.width_at(edge) > self.resolution {
            let limit = if edge < self.median {
                self.median - self.equal_width_radius
            } else {
                self.range.1
            };
            let empty_until = iter_later_values().next().unwrap_or(self.range.1).min(limit);
            next = next.max(align_edge(empty_until - 0.5 * self.width_at(empty_until)));
        }
        let next = next.max(min_edge);
        if self.is_exact {
            return next;
        }
        // A bin of `column` cannot be split, so an edge inside one moves past its end.
        let i = column.find_bin_index(next);
        match column.bins().get(i) {
            Some(bin) if bin.low < next => {
                let next_low = column.bins().get(i + 1).map_or(f64::MAX, |bin| bin.low);
                let padded_high = bin.high + (bin.high - bin.low) / bin.weight;
                self.grid.edge_after(bin.high.midpoint(next_low).min(padded_high)).max(min_edge)
            }
            _ => next,
        }
    }
}

/// Returns the smallest of 1, 2, 5, 10, 20, … times `step` that is nearly `width` or more. If
/// `step` is 0, the unit is a power of ten.
fn round_width(width: f64, step: f64) -> f64 {
    let unit = if step > 0.0 { step } else { 1.0 };
    let exponent = decimal_exponent(width / unit);
    let sizes = [1.0, 2.0, 5.0, 10.0].map(|size| scale_by_power_of_ten(size * unit, exponent));
    sizes
        .into_iter()
        .find(|&size| MAX_WIDTH_REDUCTION * size >= width)
        .unwrap_or(sizes[3])
        .max(step)
}

/// The expected count of each bin under a fitted distribution, in single precision for plotting.
#[derive(Clone, Debug, Default)]
pub(super) struct FittedCounts {
    edges: Vec<f64>,
    counts: Vec<f32>,
}

impl FittedCounts {
    pub fn new(edges: Vec<f64>, counts: &[f64]) -> Self {
        Self { edges, counts: counts.iter().map(|&count| count as f32).collect() }
    }

    /// Converts the expected counts to a distribution on `grid`.
    pub fn to_distribution(&self, grid: &Grid) -> EmpiricalDistribution {
        self.edges
            .array_windows()
            .zip(&self.counts)
            .map(|(&[low, high], &count)| grid.build_bin(low..high, count.into()))
            .collect()
    }
}

/// The binned counts of a column.
#[derive(Clone, Debug, Default)]
pub(super) struct Histogram {
    /// The bin edges in the column's units; one more than the number of bins.
    pub edges: Vec<f64>,
    /// The bins, on the grid's latent scale.
    pub bins: Vec<Cell>,
    /// Whether each bin is excluded from fits.
    pub excluded_mask: Vec<bool>,
    /// The indices of the end bins that are known to hold a cap.
    pub censored_indices: Vec<usize>,
    /// The factor by which the error of de-heaping inflates the variance of the counts.
    pub deheaping_variance_inflation: f64,
}

impl Histogram {
    /// Counts the rows of `column`. Each of `spikes` and `excluded_values` gets a separate bin.
    pub fn new(
        binning: &Binning,
        column: &EmpiricalDistribution,
        spikes: &[f64],
        excluded_values: &[f64],
    ) -> Self {
        let grid = binning.grid;
        let edges = binning.compute_edges(column, &[spikes, excluded_values].concat());
        let counts = column.compute_histogram(&edges);
        let positions: Vec<f64> = edges.iter().map(|&edge| grid.to_latent_scale(edge)).collect();
        let min_width = (WIDTH_TOLERANCE * binning.resolution).max(MIN_WIDTH);
        let to_bin = |(edges, count): (&[f64], f64)| Cell {
            centre: edges[0].midpoint(edges[1]),
            width: (edges[1] - edges[0]).max(min_width),
            count,
        };
        let bins: Vec<Cell> = positions.windows(2).zip(counts).map(to_bin).collect();
        let mut excluded_mask = vec![false; bins.len()];
        for &value in
            excluded_values.iter().filter(|&&value| grid.interval_at(value).point == value)
        {
            let i = edges.partition_point(|&edge| edge <= value).wrapping_sub(1);
            if let Some(is_excluded) = excluded_mask.get_mut(i) {
                *is_excluded = true;
            }
        }
        Self {
            edges,
            bins,
            excluded_mask,
            censored_indices: Vec::new(),
            deheaping_variance_inflation: 1.0,
        }
    }

    /// Adds the `deheaped` rows, which de-heaping moved off round values. Their count in each bin has
    /// this `relative_error`.
    pub fn add_deheaped_rows(&mut self, deheaped: &EmpiricalDistribution, relative_error: f64) {
        let (mut variance, mut total) = (0.0, 0.0);
        for (bin, count) in self.bins.iter_mut().zip(deheaped.compute_histogram(&self.edges)) {
            bin.count += count;
            (variance, total) = (variance + (relative_error * count).powi(2), total + bin.count);
        }
        self.deheaping_variance_inflation = 1.0 + variance / total.max(1.0);
    }

    /// Excludes the bins that overlap `interval`.
    pub fn exclude_interval(&mut self, interval: Range<f64>) {
        let start = self.edges[1..].partition_point(|&high| high <= interval.start);
        let end = self.edges[..self.bins.len()].partition_point(|&low| low < interval.end);
        if !interval.is_empty() && start < end {
            self.excluded_mask[start..end].fill(true);
        }
    }

    /// Marks the bin of `value` as a cap, which also explains the empty interval `gap` next to it.
    pub fn mark_censored(&mut self, value: f64, gap: Range<f64>) {
        self.exclude_interval(gap);
        let index = self.edges.partition_point(|&edge| edge <= value).wrapping_sub(1);
        self.censored_indices.extend((index < self.bins.len()).then_some(index));
    }

    /// Merges each run of empty bins that are not excluded into one bin.
    pub fn merge_empty_runs(&mut self) {
        let is_empty = |i: usize| self.bins[i].count == 0.0 && !self.excluded_mask[i];
        let mut merged = Histogram {
            deheaping_variance_inflation: self.deheaping_variance_inflation,
            ..Histogram::default()
        };
        for (i, &bin) in self.bins.iter().enumerate() {
            match merged.bins.last_mut().filter(|_| is_empty(i) && is_empty(i - 1)) {
                Some(run) => {
                    (run.centre, run.width) = (run.centre + 0.5 * bin.width, run.width + bin.width)
                }
                None => {
                    merged.edges.push(self.edges[i]);
                    merged.bins.push(bin);
                    merged.excluded_mask.push(self.excluded_mask[i]);
                }
            }
        }
        merged.edges.extend(self.edges.last());
        *self = merged;
    }

    /// The interval of values that the bins in `bin_range` cover.
    pub fn interval_of(&self, bin_range: Range<usize>) -> Range<f64> {
        self.edges[bin_range.start]..self.edges[bin_range.end]
    }

    /// Narrows an end bin by half a step where the support ends at a rounded measurement: only
    /// [0, 0.05) rounds to 0.0. Integers may be counts, so for them both end counts must be low.
    pub fn narrow_rounded_end_bins(
        &mut self,
        column: &EmpiricalDistribution,
        grid: &Grid,
        shape: &Shape,
    ) {
        let (Some(step), [first, second, .., second_last, last]) = (grid.step(), column.bins())
        else {
            return;
        };
        let is_first_low = first.weight < MAX_HALF_STEP_RATIO * second.weight;
        let is_last_low = last.weight < MAX_HALF_STEP_RATIO * second_last.weight;
        let is_fractional = step.fract() != 0.0;
        let (narrows_first, narrows_last) = match shape {
            Shape::Uniform
                if is_fractional
                    || (is_first_low
                        && is_last_low
                        && self.bins.len() > MAX_UNROUNDED_BIN_COUNT) =>
            {
                (is_first_low, is_last_low)
            }
            Shape::Decreasing | Shape::Convex => (is_first_low && is_fractional, false),
            Shape::Increasing => (false, is_last_low && is_fractional),
            _ => return,
        };
        let ends = [(narrows_first, 0, 1.0), (narrows_last, self.bins.len() - 1, -1.0)];
        for (_, i, inward_sign) in ends.into_iter().filter(|end| end.0) {
            let bin = &mut self.bins[i];
            let removed_width = (0.5 * step).min(0.5 * bin.width);
            bin.centre += inward_sign * 0.5 * removed_width;
            bin.width -= removed_width;
        }
    }
}

/// Computes the edges of about `bin_count` bins of equal, round width from `low` to `high`.
pub(crate) fn compute_equal_width_edges(
    grid: &Grid,
    (low, high): (f64, f64),
    bin_count: usize,
) -> Vec<f64> {
    let step = grid.step().unwrap_or(0.0);
    let width = round_width(((high - low) / bin_count as f64).max(MIN_WIDTH), step);
    let (start, end) = (grid.interval_at(low).lower, grid.interval_at(high).upper);
    let (first, last) =
        (floor(low / width + WIDTH_TOLERANCE), floor(high / width + WIDTH_TOLERANCE));
    let interior = (1..=((last - first) as usize).min(4 * bin_count))
        .map(|k| grid.edge_before((first + k as f64) * width));
    let mut edges: Vec<f64> =
        [start].into_iter().chain(interior.filter(|edge| (start..end).contains(edge))).collect();
    edges.push(end);
    edges.dedup();
    edges
}

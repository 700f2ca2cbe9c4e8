//! Removes individual rows' values from the fit of a continuous column.
//!
//! Rare values are pooled into bins, and every interval boundary that touches one moves to a round
//! number in the adjacent gap. No row crosses a boundary, so the same rows are treated as damaged.
//! `repair` draws from the result too, which is why it agrees with `fit` followed by `apply`.

use std::ops::Range;

use crate::repair::grid::Grid;
use crate::repair::grid::decimal::{decimal_exponent, scale_by_power_of_ten};
use crate::repair::impute::Precision;
use crate::repair::target::{Target, Transport};
use crate::repair::{DetectionResult, Diagnosis, EmpiricalDistribution, WeightedBin};
use crate::shape::Shape;

/// A column with at most this many possible values is discrete.
const MAX_DISCRETE_VALUE_COUNT: usize = 256;
/// The grid step of so few distinct values is a difference between them, so it is not stored.
const MAX_TINY_VALUE_COUNT: usize = 3;
/// A value in fewer rows is rare. It is also the minimum size of a bin, unless a boundary splits it.
const MIN_COMMON_ROW_COUNT: f64 = 5.0;
/// The maximum size of a bin, as a fraction of all rows and of the rows in the tail beyond it.
const MAX_BIN_FRACTION: f64 = 1.0 / 256.0;
const MAX_BIN_TAIL_FRACTION: f64 = 1.0 / 8.0;
/// The number of neighbouring values whose mean spacing limits how far a boundary moves.
const SPACING_NEIGHBOUR_COUNT: usize = 8;
/// The maximum number of adjacent destinations of a transport that are merged into one.
const MAX_MERGED_DESTINATION_COUNT: usize = 4;

/// Rewrites the parts of one [`Diagnosis`] so that they hold no rare value.
pub(super) struct Anonymizer<'a> {
    column: &'a EmpiricalDistribution,
    grid: Grid,
    is_tiny: bool,
    inlier_range: Option<(f64, f64)>,
    /// The sorted values that stay exact: common ones, repeated damage, and those in the options.
    public_values: Vec<f64>,
}

impl<'a> Anonymizer<'a> {
    /// Returns `None` if the column is discrete, so that its histogram is stored exactly.
    pub fn new(diagnosis: &'a Diagnosis, full_target: &Target) -> Option<Self> {
        let (column, options) = (diagnosis.column(), diagnosis.options());
        let is_tiny = is_tiny(diagnosis);
        let is_monthly = diagnosis.is_temporal && diagnosis.grid().explicit_point_count().is_some();
        if is_monthly
            || matches!(options.shape, Shape::Pmf(_))
            || !(is_tiny || is_continuous(diagnosis))
        {
            return None;
        }
        let common = column.iter_repeated_bins().map(|(_, bin)| bin);
        let common = common.filter(|bin| bin.is_point() && bin.weight >= MIN_COMMON_ROW_COUNT);
        let point_findings = diagnosis.findings().into_iter().filter(|f| f.from == f.to);
        let heaps = full_target
            .transports
            .iter()
            .flat_map(|transport| &transport.sources)
            .map(|heap| heap.low);
        let damaged = point_findings.map(|finding| finding.from).chain(heaps);
        let declared = options.sentinels.iter().chain(&options.keep).copied();
        let mut public_values: Vec<f64> = (common.map(|bin| bin.low))
            .chain(damaged.filter(|&value| column.weight_at(value) >= Some(2.0)))
            .chain(declared.chain(options.min).chain(options.max))
            .collect();
        public_values.sort_by(f64::total_cmp);
        let digit_limit = Precision::infer(diagnosis.grid(), column).digit_limit;
        let grid = diagnosis.grid().to_decimal_grid(digit_limit, !is_tiny);
        Some(Self { column, grid, is_tiny, inlier_range: diagnosis.inlier_range(), public_values })
    }

    /// The decimal grid. A list of grid points is omitted, since it would list the rare values.
    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    /// Returns `detection` with the bounds of its findings and inlier range anonymized.
    pub fn anonymize_detection(&self, mut detection: DetectionResult) -> DetectionResult {
        let anonymize_bounds = |(from, to): (f64, f64)| {
            let Range { start, end } = self.move_boundaries(from..to.next_up());
            (start, if end == to.next_up() { to } else { end.next_down().max(start) })
        };
        for finding in detection.findings.iter_mut().map(|status| &mut status.finding) {
            (finding.from, finding.to) = anonymize_bounds((finding.from, finding.to));
        }
        detection.inlier_range = detection.inlier_range.map(anonymize_bounds);
        if self.is_tiny {
            detection.step = self.grid.step().unwrap_or(0.0);
            detection.resolution = detection.step;
        }
        detection
    }

    /// Returns `target` with its intervals anonymized.
    pub fn anonymize_target(&self, target: &Target) -> Target {
        let mut anonymized = Target::default();
        for (interval, &multiplier) in target.multipliers.iter() {
            anonymized.multipliers.set(self.move_boundaries(interval), multiplier);
        }
        let move_replacement = |(interval, replacement): &(Range<f64>, _)| {
            (self.move_boundaries(interval.clone()), *replacement)
        };
        anonymized.replacements = target.replacements.iter().map(move_replacement).collect();
        anonymized.added_mass =
            target.added_mass.iter().map(|&bin| self.anonymize_bin(bin)).collect();
        anonymized.transports =
            target.transports.iter().map(|transport| self.anonymize_transport(transport)).collect();
        anonymized
    }

    /// Returns the column's histogram, with rare values pooled into bins that cross no boundary
    /// of the anonymized `detection` and `targets`.
    pub fn build_histogram(
        &self,
        detection: &DetectionResult,
        targets: &[&Target],
    ) -> EmpiricalDistribution {
        let bounds = detection.findings.iter().map(|f| (f.finding.from, f.finding.to));
        let bounds =
            bounds.chain(detection.inlier_range).flat_map(|(from, to)| [from, to.next_up()]);
        let mut boundaries: Vec<f64> = bounds.collect();
        for target in targets {
            let destinations =
                target.transports.iter().flat_map(|transport| &transport.destinations);
            boundaries.extend(destinations.flat_map(|bin| [bin.low, bin.high]));
            boundaries.extend(target.multipliers.breakpoints());
            boundaries.extend(target.replacements.iter().flat_map(|(it, _)| [it.start, it.end]));
        }
        for &value in &self.public_values {
            let Range { start, end } = self.get_exclusive_interval(value);
            boundaries.extend([start, end]);
        }
        boundaries.extend([f64::NEG_INFINITY, f64::INFINITY]);
        boundaries.sort_by(f64::total_cmp);
        let mut bins = Vec::new();
        for &[start, end] in boundaries.array_windows() {
            match &self.column.bins()[self.column.find_bins_centred_in(start..end)] {
                [] => {}
                &[bin] if bin.is_point() && self.is_public(bin.low) => bins.push(bin),
                _ => self.pool_rare_values(start..end, &mut bins),
            }
        }
        bins.into()
    }

    /// Appends bins that cover `interval`, in which every value is rare.
    fn pool_rare_values(&self, interval: Range<f64>, bins: &mut Vec<WeightedBin>) {
        let (column, values) = (self.column, self.column.bins());
        let (min, max) = self.inlier_range.unwrap_or_default();
        let inliers = column.find_bins_centred_in(min..max.next_up());
        let Range { mut start, end } = column.find_bins_centred_in(interval.clone());
        let mut lower_edge = interval.start.max(self.get_edge_below(0));
        while start < end {
            let rank = column.weight_before(start);
            let tail_size = (rank - column.weight_before(inliers.start))
                .min(column.weight_before(inliers.end) - rank);
            let size =
                (MAX_BIN_TAIL_FRACTION * tail_size).min(MAX_BIN_FRACTION * column.total_weight());
            let next =
                column.find_bin_at_rank(rank + size.max(MIN_COMMON_ROW_COUNT), start..end) + 1;
            let (next, upper_edge) =
                if next >= end || column.weight_of_bins(next..end) < MIN_COMMON_ROW_COUNT {
                    (end, interval.end.min(self.get_edge_above(values.len() - 1)))
                } else {
                    let (below, above) = (values[next - 1].high, values[next].low);
                    let margin = 0.25 * (above - below);
                    (next, find_round_number(below + margin, above - margin).max(below.next_up()))
                };
            let (mut low, mut high) = (lower_edge, upper_edge.next_down());
            // The outermost bins end inside the observed range, near where they keep their mean.
            if next - start > 1 && (start == inliers.start || next == inliers.end) {
                let rows = column.weight_of_bins(start..next);
                let mean: f64 =
                    values[start..next].iter().map(|v| v.midpoint() * (v.weight / rows)).sum();
                if start == inliers.start {
                    let width = high - (2.0 * mean - high).max(values[start].low);
                    low = find_round_number(high - 0.95 * width, high - 0.8 * width).next_up();
                }
                if next == inliers.end {
                    let width = (2.0 * mean - low).min(values[next - 1].high) - low;
                    high = find_round_number(low + 0.8 * width, low + 0.95 * width).next_down();
                }
            }
            // Round lower edges would suggest to `Precision` that the column has few digits.
            let low = if self.grid.is_continuous() { low.next_up() } else { low };
            let low = low.clamp(lower_edge, upper_edge.next_down().max(lower_edge));
            bins.push(WeightedBin {
                low,
                high: high.max(low),
                weight: column.weight_of_bins(start..next),
            });
            (start, lower_edge) = (next, upper_edge);
        }
    }

    /// Omits the heaps of one row, with the rows that they would send, and widens the destinations.
    fn anonymize_transport(&self, transport: &Transport) -> Transport {
        let is_singleton = |heap: &WeightedBin| {
            self.column.weight_at(heap.low) == Some(1.0) && !self.is_public(heap.low)
        };
        let mut parts = Vec::new();
        for (_, received) in transport.match_sources().filter(|(heap, _)| !is_singleton(heap)) {
            parts.extend(received);
        }
        let mut destinations: Vec<WeightedBin> = Vec::new();
        let mut merged_count = 0;
        for bin in WeightedBin::sort_and_merge(parts) {
            let bin = self.anonymize_bin(bin);
            // A destination of a few grid points would locate the rare value that it holds.
            let is_narrow =
                !bin.is_point() && bin.high - bin.low < 4.0 * self.grid.step_at(bin.low);
            match destinations.last_mut() {
                Some(last) if is_narrow && merged_count > 0 && last.high == bin.low => {
                    (last.high, last.weight) = (bin.high, last.weight + bin.weight);
                    merged_count = (merged_count + 1) % MAX_MERGED_DESTINATION_COUNT;
                }
                _ => {
                    destinations.push(bin);
                    merged_count = usize::from(is_narrow);
                }
            }
        }
        let sources =
            transport.sources.iter().filter(|heap| !is_singleton(heap)).copied().collect();
        Transport { sources, destinations }
    }

    fn anonymize_bin(&self, bin: WeightedBin) -> WeightedBin {
        let interval = match bin.is_point() {
            true if self.is_public(bin.low) => return bin,
            true => self.get_exclusive_interval(bin.low),
            false => bin.low..bin.high,
        };
        let Range { start, end } = self.move_boundaries(interval.clone());
        // An empty interval next to a rare value may collapse; it then reveals nothing as it is.
        let Range { start, end } = if start < end { start..end } else { interval };
        WeightedBin { low: start, high: end, ..bin }
    }

    fn move_boundaries(&self, interval: Range<f64>) -> Range<f64> {
        self.move_boundary(interval.start)..self.move_boundary(interval.end)
    }

    /// Moves `boundary` away from a rare value on either side. The mapping is monotone.
    fn move_boundary(&self, mut boundary: f64) -> f64 {
        let (values, index) = (self.column.bins(), self.column.find_bin_index(boundary));
        let is_rare = |bin: &WeightedBin| !(bin.is_point() && self.is_public(bin.low));
        if values.get(index).is_some_and(|bin| bin.low < boundary) {
            return boundary;
        }
        if index > 0 && is_rare(&values[index - 1]) {
            boundary = boundary.max(self.get_edge_above(index - 1));
        }
        if values.get(index).is_some_and(is_rare) {
            boundary = boundary.min(self.get_edge_below(index));
        }
        boundary
    }

    /// A round number in the gap above the value at `index`.
    fn get_edge_above(&self, index: usize) -> f64 {
        let values = self.column.bins();
        let value = values[index].high;
        let first = index.saturating_sub(SPACING_NEIGHBOUR_COUNT);
        let spacing = (value - values[first].low) / (index - first) as f64;
        let gap = self.get_gap(value).end - value;
        let nearest = self.get_exclusive_interval(value).end;
        find_round_number(nearest, value + get_margin(value, gap, spacing)).max(nearest)
    }

    /// A round number in the gap below the value at `index`.
    fn get_edge_below(&self, index: usize) -> f64 {
        let values = self.column.bins();
        let value = values[index].low;
        let last = (index + SPACING_NEIGHBOUR_COUNT).min(values.len() - 1);
        let spacing = (values[last].high - value) / (last - index) as f64;
        let gap = value - self.get_gap(value).start;
        let nearest = self.get_exclusive_interval(value).start.min(value.next_down()).max(f64::MIN);
        find_round_number(value - get_margin(value, gap, spacing), nearest).min(nearest)
    }

    /// The part of the grid slot of `value` that is nearer to it than to any other value.
    fn get_exclusive_interval(&self, value: f64) -> Range<f64> {
        let (slot, gap) = (self.grid.interval_at(value), self.get_gap(value));
        let start = slot.lower.max(gap.start.midpoint(value).next_down()).max(gap.start.next_up());
        let end = slot.upper.min(gap.end.midpoint(value).next_up()).min(gap.end);
        start.min(value)..end.max(value.next_up())
    }

    /// The nearest observed or public values below and above `value`.
    fn get_gap(&self, value: f64) -> Range<f64> {
        let (values, public) = (self.column.bins(), &self.public_values);
        let observed_below = values[..self.column.find_bin_index(value)].last().map(|bin| bin.high);
        let observed_above = values.get(values.partition_point(|bin| bin.low <= value));
        let public_below = public[..public.partition_point(|&other| other < value)].last();
        let public_above = public.get(public.partition_point(|&other| other <= value));
        let below = observed_below.iter().chain(public_below).fold(f64::MIN, |a, &b| a.max(b));
        let above = observed_above.map(|bin| &bin.low).into_iter().chain(public_above);
        below..above.fold(f64::MAX, |a, &b| a.min(b))
    }

    fn is_public(&self, value: f64) -> bool {
        let index = self.public_values.partition_point(|&other| other < value);
        self.public_values.get(index) == Some(&value)
    }
}

/// Whether the column has many distinct values, or mostly singletons on a fine grid.
fn is_continuous(diagnosis: &Diagnosis) -> bool {
    let (column, grid) = (diagnosis.column(), diagnosis.grid());
    let distinct_count = column.bins().len();
    // Inliers that are all equal say nothing about the grid, so the outliers decide.
    let inlier_range = diagnosis.inlier_range().filter(|(min, max)| min < max);
    let (min, max) = inlier_range.or(column.range()).unwrap_or_default();
    let is_grid_fine = grid.explicit_point_count().is_none()
        && max - min > MAX_DISCRETE_VALUE_COUNT as f64 * grid.step().unwrap_or(0.0);
    distinct_count > MAX_DISCRETE_VALUE_COUNT
        || !column.is_exact()
        || is_grid_fine && 2 * column.iter_repeated_bins().count() <= distinct_count
}

/// Whether the column has a singleton among so few values that they do not show it to be discrete.
fn is_tiny(diagnosis: &Diagnosis) -> bool {
    let (min, max) = diagnosis.inlier_range().unwrap_or_default();
    let inliers = diagnosis.column().get_overlapping_bins(min..max.next_up());
    let decimal_unit = diagnosis.grid().to_decimal_grid(None, false).step().unwrap_or(0.0);
    let is_wide = max - min > MAX_DISCRETE_VALUE_COUNT as f64 * decimal_unit;
    inliers.len() <= MAX_TINY_VALUE_COUNT
        && inliers.iter().any(WeightedBin::is_singleton)
        && (is_wide || inliers.iter().all(WeightedBin::is_singleton))
}

/// How far a boundary may move from `value` into a `gap`, given the `spacing` on the other side.
fn get_margin(value: f64, gap: f64, spacing: f64) -> f64 {
    let relative_limit = if value == 0.0 { 1.0 } else { 0.1 * value.abs() };
    (0.25 * gap).min(relative_limit).min(spacing)
}

/// The number from `min` to `max` with the fewest significant digits, or `min` if there is none.
fn find_round_number(min: f64, max: f64) -> f64 {
    let (min, max) = (min.clamp(f64::MIN, f64::MAX), max.clamp(f64::MIN, f64::MAX));
    let leading_exponent = decimal_exponent(min.abs().max(max.abs())) + 1;
    let candidates = (leading_exponent - 15..=leading_exponent).rev();
    let mut candidates = candidates.map(|exponent| {
        scale_by_power_of_ten(scale_by_power_of_ten(min, -exponent).ceil(), exponent)
    });
    candidates.find(|candidate| (min..=max).contains(candidate)).unwrap_or(min)
}

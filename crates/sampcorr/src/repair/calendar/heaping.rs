//! Detects heaping on round dates and times, and spreads it over the periods that they stand for.
//!
//! Each round value is compared with the *ordinary* values, those that are not round, of its month
//! or of the hour around it.

use std::ops::Range;

use libm::log;

use super::heap::CalendarHeap::{self, FirstOfMonth, FirstOfYear, Hour, MiddleOfMonth, Midnight};
use super::{DAY, HOUR, infer_step, is_monthly};
use crate::repair::grid::Grid;
use crate::repair::statistics::poisson_log_likelihood_ratio;
use crate::repair::target::Transport;
use crate::repair::{EmpiricalDistribution, Finding, Heaping, Kind, Options, Reason, WeightedBin};

/// The minimum ratio of the observed to the expected rows. Trends and opening hours give less.
const MIN_HEAP_RATIO: f64 = 2.0;

/// The number of tests among which the false-positive rate is divided, at most.
const TEST_COUNT: f64 = 3.0;

/// The pseudocount of each weekday or half hour of the day in the cycle of the ordinary rows.
const CYCLE_PSEUDOCOUNT: f64 = 1e-3;

/// The resolution of timestamps that have fractions of a second.
const MILLISECOND: f64 = 1e-3;

/// Returns the heaping in `column`, whose grid is `grid`, at the false-positive rate of `options`.
/// Each finding comes with the transport that repairs it.
pub(crate) fn detect_heaping(
    column: &EmpiricalDistribution,
    grid: &Grid,
    options: &Options,
) -> Vec<(Finding, Transport)> {
    let step = infer_step(column).unwrap_or(MILLISECOND);
    let is_testable =
        options.heaping != Heaping::Off && column.is_exact() && step != HOUR && !is_monthly(column);
    let Some(range) = column.range().filter(|_| is_testable) else { return Vec::new() };
    let mut search = HeapSearch::new(column, grid, step, range, log(TEST_COUNT / options.delta));
    let (fine_heap, coarse_heap) =
        if step == DAY { (FirstOfMonth, FirstOfYear) } else { (Hour, Midnight) };

    // A point of the coarse heap also receives the rows that are rounded like the fine one.
    let all_points = search.count_points(fine_heap);
    let (coarse_points, fine_points): (Vec<_>, Vec<_>) =
        all_points.iter().partition(|point| coarse_heap.contains(point.value));
    let has_fine_heap = search.is_significant(&fine_points, 1.0);
    let (observed, expected) = sum_counts(&fine_points);
    let fine_ratio = if has_fine_heap && expected > 0.0 { observed / expected } else { 1.0 };
    let has_coarse_heap = search.is_significant(&coarse_points, fine_ratio);

    let mut heaps = Vec::new();
    if has_coarse_heap {
        let (observed, expected) = sum_counts(&coarse_points);
        let fine_share = ((fine_ratio - 1.0) * expected / (observed - expected)).min(1.0);
        heaps.push((coarse_points, vec![(coarse_heap, 1.0 - fine_share), (fine_heap, fine_share)]));
    }
    if has_fine_heap {
        heaps
            .push((if has_coarse_heap { fine_points } else { all_points }, vec![(fine_heap, 1.0)]));
    }
    let middle_points = if step == DAY { search.count_points(MiddleOfMonth) } else { Vec::new() };
    if search.is_significant(&middle_points, 1.0) {
        heaps.push((middle_points, vec![(MiddleOfMonth, 1.0)]));
    }

    // Some rounded rows truly lie on the round values, whose expectation grows like every other.
    let counts = heaps.iter().map(|(points, _)| sum_counts(points));
    let surplus: f64 = counts.map(|(observed, expected)| observed - expected).sum();
    let growth = column.total_weight() / (column.total_weight() - surplus);
    search.heaps = heaps.iter().map(|(_, shares)| shares[0].0).collect();
    let reason =
        if options.is_shape_declared { Reason::ContradictsShape } else { Reason::NoDeclaredShape };
    let findings = heaps.into_iter().filter_map(|(mut points, shares)| {
        points.iter_mut().for_each(|point| point.expected *= growth);
        let (finding, transport) = search.build_finding(&points, &shares);
        (!transport.sources.is_empty()).then(|| (finding.with_reason(reason), transport))
    });
    findings.collect()
}

/// One round value, and the ordinary values of its period.
#[derive(Clone, Copy)]
struct HeapPoint {
    value: f64,
    observed: f64,
    /// The mean count of the ordinary values.
    expected: f64,
    /// The sum of the squared deviations of their counts from `expected`.
    squared_deviation: f64,
    /// The mean of `squared_deviation` for Poisson counts.
    poisson_deviation: f64,
}

struct HeapSearch<'a> {
    column: &'a EmpiricalDistribution,
    grid: &'a Grid,
    step: f64,
    /// The minimum and the maximum of `column`.
    range: (f64, f64),
    min_log_likelihood_ratio: f64,
    /// The heaps whose values are not ordinary: at first the possible ones, and then the found ones.
    heaps: Vec<CalendarHeap>,
    /// The ordinary rows on each weekday or, for timestamps, in each half hour of the day.
    cycle_counts: Vec<f64>,
}

impl<'a> HeapSearch<'a> {
    fn new(
        column: &'a EmpiricalDistribution,
        grid: &'a Grid,
        step: f64,
        range: (f64, f64),
        min_log_likelihood_ratio: f64,
    ) -> Self {
        let cycle_counts = vec![CYCLE_PSEUDOCOUNT; if step == DAY { 7 } else { 48 }];
        let heaps = if step == DAY { vec![FirstOfMonth, MiddleOfMonth] } else { vec![Hour] };
        let mut search =
            Self { column, grid, step, range, min_log_likelihood_ratio, heaps, cycle_counts };
        for bin in column.bins() {
            if !search.is_round(bin.low) {
                let index = search.get_cycle_index(bin.low);
                search.cycle_counts[index] += bin.weight;
            }
        }
        search
    }

    /// The width of one element of the cycle.
    fn cell_width(&self) -> f64 {
        if self.step == DAY { DAY } else { HOUR / 2.0 }
    }

    fn get_cycle_index(&self, value: f64) -> usize {
        (value / self.cell_width()).floor().rem_euclid(self.cycle_counts.len() as f64) as usize
    }

    fn is_round(&self, value: f64) -> bool {
        self.heaps.iter().any(|heap| heap.contains(value))
    }

    /// Iterates the ordinary values of `period` that are within the column's range, as one interval
    /// of rounding edges for each day or half hour.
    fn iter_ordinary_cells(&self, period: Range<f64>) -> impl Iterator<Item = Range<f64>> {
        let (width, step, (min, max)) = (self.cell_width(), self.step, self.range);
        let starts = (0..((period.end - period.start) / width) as u32)
            .map(move |index| period.start + f64::from(index) * width);
        let cells = starts.map(move |start| {
            let first = if self.is_round(start) { start + step } else { start };
            first.max(min) - step / 2.0..(start + width).min(max + step) - step / 2.0
        });
        cells.filter(move |cell| cell.end - cell.start > step / 2.0)
    }

    /// Counts each point of `heap` that is in the column's range and has rows in its period.
    fn count_points(&self, heap: CalendarHeap) -> Vec<HeapPoint> {
        let (mut points, mut bins) = (Vec::new(), self.column.bins());
        while let Some(first) = bins.first() {
            let period = heap.find_period(first.low);
            let end = period.as_ref().map_or(first.low, |(_, period)| period.end);
            let period_bins;
            (period_bins, bins) = bins.split_at(bins.partition_point(|bin| bin.low < end).max(1));
            let Some((value, period)) = period else { continue };
            let widths = self.iter_ordinary_cells(period).map(|cell| cell.end - cell.start);
            let value_count = (widths.sum::<f64>() / self.step).round();
            if value_count < 1.0 || !(self.range.0..=self.range.1).contains(&value) {
                continue;
            }
            let ordinary = period_bins.iter().filter(|bin| !self.is_round(bin.low));
            let (sum, square_sum) = ordinary.fold((0.0, 0.0), |(sum, squares), bin| {
                (sum + bin.weight, squares + bin.weight * bin.weight)
            });
            let expected = sum / value_count;
            points.push(HeapPoint {
                value,
                observed: self.column.weight_at(value).unwrap_or(0.0),
                expected,
                squared_deviation: square_sum - sum * expected,
                poisson_deviation: sum - expected,
            });
        }
        points
    }

    /// Whether `points` have significantly more rows than `null_ratio` times their expectation.
    ///
    /// The largest surplus is left out, since one event can fall on a round date. Rows also cluster
    /// on ordinary values, so the statistic is divided by the dispersion of their counts.
    fn is_significant(&self, points: &[HeapPoint], null_ratio: f64) -> bool {
        let get_surplus = |point: &HeapPoint| point.observed - null_ratio * point.expected;
        let Some(largest) = points.iter().max_by(|a, b| get_surplus(a).total_cmp(&get_surplus(b)))
        else {
            return false;
        };
        let (observed, expected) = sum_counts(points);
        // Half a row keeps the ratio finite where the ordinary values have no rows.
        let expected = (null_ratio * (expected - largest.expected)).max(0.5);
        let observed = observed - largest.observed;
        let squared_deviation: f64 = points.iter().map(|point| point.squared_deviation).sum();
        let poisson_deviation: f64 = points.iter().map(|point| point.poisson_deviation).sum();
        let dispersion = (squared_deviation / poisson_deviation.max(1.0)).max(1.0);
        observed >= MIN_HEAP_RATIO * expected
            && poisson_log_likelihood_ratio(observed, expected)
                > dispersion * self.min_log_likelihood_ratio
    }

    /// Builds the finding of the surplus at `points`, and the transport that spreads a share of each
    /// one's surplus over its period in each of `shares`. The first of them is the finding's heap.
    fn build_finding(
        &self,
        points: &[HeapPoint],
        shares: &[(CalendarHeap, f64)],
    ) -> (Finding, Transport) {
        let (observed, expected) = sum_counts(points);
        let get_surplus = |point: &HeapPoint| (point.observed - point.expected).max(0.0);
        let scale = (observed - expected) / points.iter().map(get_surplus).sum::<f64>();
        let mut transport = Transport::default();
        for point in points.iter().filter(|point| scale * get_surplus(point) > 0.0) {
            let (weight, start) = (scale * get_surplus(point), transport.destinations.len());
            for &(heap, share) in shares.iter().filter(|(_, share)| *share > 0.0) {
                let Some((_, period)) = heap.find_period(point.value) else { continue };
                transport.destinations.extend(self.spread_weight(period, share * weight));
            }
            let weight = transport.destinations[start..].iter().map(|bin| bin.weight).sum();
            transport
                .sources
                .extend((weight > 0.0).then(|| WeightedBin::from_point(point.value, weight)));
        }
        transport.destinations = WeightedBin::sort_and_merge(transport.destinations);
        let range = (points[0].value, points[points.len() - 1].value);
        let finding = Finding::new(Kind::Heaping, range, observed, expected);
        (Finding { base: Some(shares[0].0.base()), ..finding }, transport)
    }

    /// Spreads `weight` over the ordinary values of `period`, in proportion to the cycle.
    fn spread_weight(&self, period: Range<f64>, weight: f64) -> Vec<WeightedBin> {
        let build_bin = |cell: Range<f64>| {
            let cycle_count =
                self.cycle_counts[self.get_cycle_index(cell.start + 0.75 * self.step)];
            self.grid.build_bin(cell.clone(), cycle_count * (cell.end - cell.start))
        };
        let mut bins = Vec::from_iter(self.iter_ordinary_cells(period).map(build_bin));
        let scale = weight / bins.iter().map(|bin| bin.weight).sum::<f64>();
        bins.iter_mut().for_each(|bin| bin.weight *= scale);
        bins
    }
}

/// Returns the observed and the expected rows of `points`.
fn sum_counts(points: &[HeapPoint]) -> (f64, f64) {
    points.iter().fold((0.0, 0.0), |sums, point| (sums.0 + point.observed, sums.1 + point.expected))
}

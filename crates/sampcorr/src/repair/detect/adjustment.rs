//! Turns an anomalous range of bins into a finding in the column's units, and its repair.

use std::ops::Range;

use super::anomaly::AnomalousInterval;
use super::histogram::Histogram;
use crate::repair::grid::Grid;
use crate::repair::statistics::poisson_log_likelihood_ratio;
use crate::repair::step_function::point_interval;
use crate::repair::target::{IntervalWeight, Target, Transport};
use crate::repair::{EmpiricalDistribution, Finding, Kind, WeightedBin};

/// An interval that differs from its expected count by fewer rows than this is no finding,
const MIN_ROW_DIFFERENCE: f64 = 0.5;
/// nor is one whose log-likelihood ratio is at most this.
const MIN_LOG_LIKELIHOOD_RATIO: f64 = 2.0;
/// An excess is a point mass if one value has this fraction of it,
const MIN_POINT_MASS_FRACTION: f64 = 0.8;
/// and is alone in the interval or has this many rows.
const MIN_POINT_MASS_COUNT: f64 = 3.0;
/// A deficit is an exact gap if one empty interval has this fraction of it.
const MIN_GAP_FRACTION: f64 = 0.9;

/// A finding, and the changes to the target that repair it.
#[derive(Clone, Debug)]
pub(super) struct Adjustment {
    pub finding: Finding,
    pub multipliers: Vec<(Range<f64>, IntervalWeight)>,
    pub added_mass: Vec<WeightedBin>,
    pub transport: Option<Transport>,
}

impl Adjustment {
    pub fn new(kind: Kind, range: (f64, f64), observed: f64, expected: f64) -> Self {
        let finding = Finding::new(kind, range, observed, expected);
        Self { finding, multipliers: Vec::new(), added_mass: Vec::new(), transport: None }
    }

    /// Resamples every row of the adjacent `bins`.
    pub fn from_sentinel(bins: &[WeightedBin]) -> Self {
        let (from, to) = (bins[0].low, bins[bins.len() - 1].high);
        let weight = bins.iter().map(|bin| bin.weight).sum();
        let multipliers = vec![(from..to.next_up(), IntervalWeight::Scaled(0.0))];
        Self { multipliers, ..Self::new(Kind::Sentinel, (from, to), weight, 0.0) }
    }

    /// The excess or deficit in `anomaly`, a range of the bins of the `histogram` of `column`.
    pub fn from_anomaly(
        anomaly: &AnomalousInterval,
        histogram: &Histogram,
        column: &EmpiricalDistribution,
        grid: &Grid,
    ) -> Option<Self> {
        let counts =
            anomaly.bin_range.clone().zip(&anomaly.expected).map(|(i, &expected)| BinCount {
                interval: histogram.interval_of(i..i + 1),
                observed: histogram.bins[i].count,
                expected,
            });
        let counts: Vec<BinCount> = counts.collect();
        let excess_weight: f64 = counts.iter().map(|count| count.observed - count.expected).sum();
        let adjustment = match excess_weight {
            weight if weight >= MIN_ROW_DIFFERENCE => {
                Self::from_excess(&counts, weight, column, grid)?
            }
            weight if weight < -MIN_ROW_DIFFERENCE => {
                Self::from_deficit(counts, -weight, column, grid)
            }
            _ => return None,
        };
        // Next to larger damage, the final fit may leave the interval insignificant.
        let Finding { observed, expected, .. } = adjustment.finding;
        (poisson_log_likelihood_ratio(observed, expected) > MIN_LOG_LIKELIHOOD_RATIO)
            .then_some(adjustment)
    }

    /// Prevents imputed rows from taking any of `excluded_values`.
    pub fn exclude_values(&mut self, excluded_values: &[f64], grid: &Grid) {
        remove_values(&mut self.added_mass, excluded_values, grid);
        self.transport.take_if(|transport| {
            remove_values(&mut transport.destinations, excluded_values, grid);
            transport.destinations.is_empty()
        });
    }

    pub fn apply_to(&self, target: &mut Target) {
        for (interval, multiplier) in &self.multipliers {
            target.multipliers.set(interval.clone(), *multiplier);
        }
        target.added_mass.extend(&self.added_mass);
        target.transports.extend(self.transport.clone());
    }

    fn from_excess(
        counts: &[BinCount],
        excess_weight: f64,
        column: &EmpiricalDistribution,
        grid: &Grid,
    ) -> Option<Self> {
        let bins = column
            .get_overlapping_bins(counts[0].interval.start..counts[counts.len() - 1].interval.end);
        let points = bins.iter().filter(|bin| bin.is_point());
        let heaviest = points.max_by(|a, b| a.weight.total_cmp(&b.weight));
        if let Some(spike) = heaviest {
            // A value off the grid has no inliers.
            let rounding_interval = grid.interval_at(spike.low);
            let count = counts.iter().find(|count| count.interval.contains(&spike.low))?;
            let fraction = ((rounding_interval.upper - rounding_interval.lower)
                / (count.interval.end - count.interval.start))
                .min(1.0);
            let other_weight = (fraction * count.observed - spike.weight).max(0.0)
                * f64::from(u8::from(fraction == 1.0));
            let is_on_grid = rounding_interval.is_point(spike.low);
            let expected =
                if is_on_grid { (fraction * count.expected - other_weight).max(0.0) } else { 0.0 };
            let is_whole_excess =
                spike.weight - expected >= MIN_POINT_MASS_FRACTION * excess_weight;
            if is_whole_excess && (bins.len() == 1 || spike.weight >= MIN_POINT_MASS_COUNT) {
                let multipliers = vec![(
                    point_interval(spike.low),
                    IntervalWeight::Scaled(expected / spike.weight),
                )];
                let adjustment =
                    Self::new(Kind::Excess, (spike.low, spike.low), spike.weight, expected);
                return Some(Self { multipliers, ..adjustment });
            }
        }
        let range = (bins.first()?.low, bins.last()?.high);
        let observed = counts.iter().map(|count| count.observed).sum();
        let mut adjustment = Self::new(Kind::Excess, range, observed, observed - excess_weight);
        for count in counts.iter().filter(|count| count.observed > 0.0) {
            let multiplier = (count.expected / count.observed).min(1.0);
            adjustment
                .multipliers
                .push((count.interval.clone(), IntervalWeight::Scaled(multiplier)));
        }
        Some(adjustment)
    }

    fn from_deficit(
        mut counts: Vec<BinCount>,
        missing_weight: f64,
        column: &EmpiricalDistribution,
        grid: &Grid,
    ) -> Self {
        if let Some(gap) = find_exact_gap(&counts, missing_weight, column, grid) {
            counts = gap;
        }
        let range =
            grid.find_end_points(counts[0].interval.start..counts[counts.len() - 1].interval.end);
        let observed = counts.iter().map(|count| count.observed).sum();
        let expected = counts.iter().map(|count| count.expected).sum();
        let mut adjustment = Self::new(Kind::Deficit, range, observed, expected);
        for count in counts.into_iter().filter(|count| count.expected > count.observed) {
            adjustment
                .added_mass
                .push(grid.build_bin(count.interval.clone(), count.expected - count.observed));
            if count.observed > 0.0 {
                adjustment.multipliers.push((
                    count.interval,
                    IntervalWeight::Scaled(count.expected / count.observed),
                ));
            }
        }
        adjustment
    }
}

/// Removes `excluded_values` from `bins`, and rescales the rest to the same total weight.
fn remove_values(bins: &mut Vec<WeightedBin>, excluded_values: &[f64], grid: &Grid) {
    let sum_weights = |bins: &[WeightedBin]| bins.iter().map(|bin| bin.weight).sum::<f64>();
    let original_weight = sum_weights(bins);
    for rounding_interval in excluded_values.iter().map(|&value| grid.interval_at(value)) {
        let split_bin = |bin: &WeightedBin| {
            if !(bin.low..=bin.high).contains(&rounding_interval.point) {
                return vec![*bin];
            }
            let density = bin.weight / (bin.high - bin.low);
            let part =
                |side: Range<f64>| grid.build_bin(side.clone(), density * (side.end - side.start));
            let sides = [bin.low..rounding_interval.lower, rounding_interval.upper..bin.high];
            sides.into_iter().filter(|side| !side.is_empty()).map(part).collect()
        };
        *bins = bins.iter().flat_map(split_bin).collect();
    }
    bins.retain(|bin| bin.weight > 0.0);
    let factor = original_weight / sum_weights(bins);
    bins.iter_mut().for_each(|bin| bin.weight *= factor);
}

struct BinCount {
    interval: Range<f64>,
    observed: f64,
    expected: f64,
}

/// Fits `counts` to the ends of the widest empty interval, if that is nearly all of the deficit.
fn find_exact_gap(
    counts: &[BinCount],
    missing_weight: f64,
    column: &EmpiricalDistribution,
    grid: &Grid,
) -> Option<Vec<BinCount>> {
    let (start, end) = (counts[0].interval.start, counts[counts.len() - 1].interval.end);
    let bins = column.bins();
    let nearby_bins =
        bins.get(column.find_bin_index(start).checked_sub(1)?..=column.find_bin_index(end))?;
    let pair = nearby_bins
        .array_windows()
        .max_by(|[a, b], [c, d]| (b.low - a.high).total_cmp(&(d.low - c.high)))?;
    let gap = grid.interval_at(pair[0].high).upper..grid.interval_at(pair[1].low).lower;
    let part = |(i, count): (usize, &BinCount)| {
        // The gap may extend into the bin beyond each end, but no further.
        let width = count.interval.end - count.interval.start;
        let from =
            if i == 0 && gap.start > start - width { gap.start } else { count.interval.start };
        let to = if i + 1 == counts.len() && gap.end < end + width {
            gap.end
        } else {
            count.interval.end
        };
        let interval = from.max(gap.start)..to.min(gap.end);
        let expected = count.expected * (interval.end - interval.start) / width;
        (!interval.is_empty()).then_some(BinCount { interval, observed: 0.0, expected })
    };
    let parts: Vec<BinCount> = counts.iter().enumerate().filter_map(part).collect();
    (parts.iter().map(|part| part.expected).sum::<f64>() >= MIN_GAP_FRACTION * missing_weight)
        .then_some(parts)
}

//! Detection of spikes: single values that repeat far more often than their neighbours.

use std::ops::RangeInclusive;

use libm::log;

use crate::repair::grid::Grid;
use crate::repair::{EmpiricalDistribution, Options, Tally, WeightedBin};

/// The number of bins on each side from which the rate of ties is estimated.
const NEIGHBOUR_COUNT: usize = 32;
/// If there are more candidates than this, only those far above the next largest are kept.
const MAX_SPIKE_COUNT: usize = 24;

/// The ratio to a neighbour's count, or to that candidate's, from which a count is far above it.
const MIN_SPIKE_RATIO: f64 = 4.0;
/// The minimum number of rows in a spike.
const MIN_SPIKE_ROW_COUNT: f64 = 3.0;
/// The prior numbers of values and of ties in the estimate of the rate of ties.
const PRIOR_COUNTS: (f64, f64) = (2.0, 1.0);
/// The factor by which the error of an interpolated count inflates the z-score of a wide bin.
const INTERPOLATION_INFLATION: f64 = 1.15;

/// Returns the sorted values of `column` that repeat significantly often at the false-positive rate
/// `delta`. Each needs a separate histogram bin, since a wider bin would dilute it.
///
/// Tie counts are modelled as geometric rather than Poisson, to allow for overdispersion.
pub(super) fn find_spikes(column: &EmpiricalDistribution, grid: &Grid, delta: f64) -> Vec<f64> {
    let bins = column.bins();
    let threshold = log(bins.len() as f64 / delta);
    let count_values = |bin: &WeightedBin| match bin.is_point() {
        true => 1.0,
        false => bin.weight.min(1.0 + (bin.high - bin.low) / grid.step_at(bin.low)),
    };
    let is_significant = |&(i, bin): &(usize, &WeightedBin)| {
        let window = i.saturating_sub(NEIGHBOUR_COUNT)..bins.len().min(i + NEIGHBOUR_COUNT + 1);
        let (mut value_count, mut tie_count, mut max_ties) = (PRIOR_COUNTS.0, PRIOR_COUNTS.1, 0.0);
        for other in window.filter(|&j| j != i).map(|j| &bins[j]) {
            let ties = (other.weight - count_values(other)).max(0.0);
            (value_count, tie_count) = (value_count + count_values(other), tie_count + ties);
            max_ties = if other.is_point() { ties.max(max_ties) } else { max_ties };
        }
        // Clip the largest neighbour, so that a second spike does not mask this one.
        let tie_count = tie_count - max_ties + max_ties.min(tie_count - max_ties);
        (bin.weight - 1.0) * log(1.0 + value_count / tie_count) > threshold
    };
    let exceeds_neighbour = |&(i, bin): &(usize, &WeightedBin)| {
        let adjacent_counts = [i.wrapping_sub(1), i + 1]
            .map(|j| bins.get(j).map(|other| other.weight / count_values(other)));
        let min_count = adjacent_counts.into_iter().flatten().reduce(f64::min).unwrap_or(0.0);
        bin.weight >= MIN_SPIKE_RATIO * min_count
    };
    let repeated = column
        .iter_repeated_bins()
        .filter(|(_, bin)| bin.is_point() && bin.weight >= MIN_SPIKE_ROW_COUNT);
    let mut spikes: Vec<&WeightedBin> =
        repeated.filter(exceeds_neighbour).filter(is_significant).map(|(_, bin)| bin).collect();
    if spikes.len() > MAX_SPIKE_COUNT {
        let mut counts: Vec<f64> = spikes.iter().map(|spike| spike.weight).collect();
        let (_, &mut baseline, _) =
            counts.select_nth_unstable_by(MAX_SPIKE_COUNT, |a, b| b.total_cmp(a));
        spikes.retain(|spike| spike.weight > MIN_SPIKE_RATIO * baseline);
    }
    spikes.iter().map(|spike| spike.low).collect()
}

/// Returns the sorted ranges of the bins of `tally` that need a finer count before a diagnosis:
/// bins that may contain a spike at the false-positive rate `options.delta`, and bins that contain
/// a value of `options.sentinels`, `keep`, `min` or `max`. Empty if `tally` is exact.
///
/// Count the rows in these ranges into a new tally, and pass its bins to [`Tally::refine`].
pub fn find_ranges_to_refine(tally: &Tally, options: &Options) -> Vec<RangeInclusive<f64>> {
    if tally.distinct_count().is_some() {
        return Vec::new();
    }
    let bins = tally.to_weighted_bins();
    let declared_values = options.iter_codes().chain(options.keep.iter().copied());
    let declared_values: Vec<f64> = declared_values.chain(options.min).chain(options.max).collect();
    let z_threshold = (2.0 * log(bins.len() as f64 / options.delta)).sqrt();
    let needs_refinement = |&(i, bin): &(usize, &WeightedBin)| {
        // Bin widths double at each power of two, so one side may have half the count of the other.
        let average_side = |near: usize, far: usize| match (bins.get(near), bins.get(far)) {
            (Some(near), Some(far)) => near.weight.midpoint(far.weight.min(2.0 * near.weight)),
            _ => 0.0,
        };
        let expected =
            average_side(i.wrapping_sub(1), i.wrapping_sub(2)).max(average_side(i + 1, i + 2));
        // The first condition is weaker, but needs no square root and rejects most bins.
        let excess = bin.weight - expected;
        let may_contain_spike = excess * excess.abs() > z_threshold * z_threshold * expected
            && 2.0 * (bin.weight.sqrt() - expected.sqrt()) > INTERPOLATION_INFLATION * z_threshold;
        may_contain_spike
            || declared_values.iter().any(|value| (bin.low..=bin.high).contains(value))
    };
    let wide_bins = bins.iter().enumerate().filter(|(_, bin)| !bin.is_point());
    wide_bins.filter(needs_refinement).map(|(_, bin)| bin.low..=bin.high).collect()
}

//! Proposal of the original grid of a column that was converted to another unit and rounded again.
//!
//! Each step of the new unit covers either m or m + 1 steps of the old one, so the counts alternate
//! between two levels: inches converted to centimetres leave some values empty, and pounds
//! converted to kilograms put two or three in each. The rarer level recurs with a fixed, fractional
//! period.

use std::cell::RefCell;
use std::f64::consts::TAU;

use libm::{atan2, log, sincos};
use realfft::RealFftPlanner;

use super::ExplicitGrid;
use super::decimal::DecimalGrid;
use crate::repair::sketch::ClippedCounts;
use crate::repair::statistics::{count_local_extrema, density_z_score, weighted_quantile};
use crate::shape::Cell;

/// The maximum number of decimal steps that are examined on each side of the median.
const MAX_STEPS_PER_SIDE: f64 = 32_768.0;
/// A pattern needs more than this many occupied points, and three times as many decimal steps.
const MIN_CYCLE_COUNT: usize = 4;

/// A column with fewer rows than this per distinct value is sparse,
const MIN_ROWS_PER_VALUE: f64 = 3.0;
/// and is examined only if it has at most this many decimal steps per row, and in total.
const MAX_STEPS_PER_ROW: f64 = 8.0;
const MAX_SPARSE_STEP_COUNT: f64 = 8192.0;

/// The z-score of a local extremum of the counts that calls for an explanation.
const EXTREMUM_Z_SCORE: f64 = 2.5;
/// The z-score of one that remains after the counts are divided by a pattern's widths.
const RESIDUAL_Z_SCORE: f64 = 3.0;
/// A pattern needs this many extrema, and one more at each of `LARGE_VALUE_COUNTS` distinct values.
const MIN_EXTREMUM_COUNT: usize = 2;
const LARGE_VALUE_COUNTS: [usize; 2] = [150, 300];
/// A pattern leaves at most a third of the extrema, and at most this many,
const MAX_RESIDUAL_COUNT: usize = 3;
/// plus one for each multiple of this many.
const EXTREMA_PER_RESIDUAL: usize = 20;
/// Two non-zero levels would overfit fewer steps than this.
const MIN_TWO_LEVEL_STEP_COUNT: usize = 24;

/// The minimum number of periods between the 5th and the 95th percentile.
const MIN_CENTRAL_CYCLE_COUNT: f64 = 2.5;
/// The factor by which the counts are padded with zeros, to interpolate their spectrum.
const PADDING_FACTOR: usize = 4;
/// The number of spectral peaks that are tried, among those above `MIN_PEAK_RATIO` of the highest.
const PEAK_COUNT: usize = 3;
const MIN_PEAK_RATIO: f64 = 0.6;

/// A predicted position up to this many steps outside the counts may belong to an end step.
const POSITION_MARGIN: f64 = 0.9;
/// The log-likelihood penalty per squared step between a predicted and an assigned position.
const POSITION_PENALTY: f64 = 8.0;
/// Bounds on the median ratio of the two levels, and on a count in it, which keep it finite.
const MAX_LEVEL_RATIO: f64 = 1e3;
const MIN_COUNT: f64 = 1e-9;
/// Above this ratio the lower level is too sparse for a median, so the levels' totals are compared.
const MAX_MEDIAN_LEVEL_RATIO: f64 = 8.0;
/// A level with less than this fraction of the rows, apart from one spike, is empty.
const MAX_EMPTY_LEVEL_FRACTION: f64 = 0.03;

/// A change of level is evidence if its two steps hold this many rows.
const MIN_TRANSITION_ROW_COUNT: f64 = 4.0;
/// The z-score of each change of level is clipped to this.
const MAX_TRANSITION_Z_SCORE: f64 = 3.0;
/// The threshold for their combined z-score, which allows for the widths being fitted.
const PATTERN_Z_SCORE: f64 = 5.5;
/// The variance of each z-score in that sum, since each rare step is compared twice.
const TRANSITION_VARIANCE: f64 = 1.5;

/// A pattern is aligned with the decimal digits if this fraction of its rows share one remainder.
const MIN_ALIGNED_FRACTION: f64 = 0.9;
/// The ratio of the levels of a complete conversion is (m + 1) / m, and so is below this.
const MAX_CONVERSION_RATIO: f64 = 2.3;

/// Proposes a unit conversion for `clipped`. Returns the points of `decimal_grid` within `range`
/// that can occur, and the period of the pattern in the column's units.
pub(super) fn propose_grid(
    clipped: &ClippedCounts,
    decimal_grid: &DecimalGrid,
    range: (f64, f64),
) -> Option<(ExplicitGrid, f64)> {
    let step = decimal_grid.step().filter(|&step| decimal_grid.step_at(range.1) == step)?;
    let (row_count, value_count) = (clipped.total_count(), clipped.iter_bins().len());
    let median = clipped.quantile(0.5);
    let start = decimal_grid.interval_at(range.0.max(median - MAX_STEPS_PER_SIDE * step)).point;
    let end = range.1.min(median + MAX_STEPS_PER_SIDE * step);
    let step_count = ((end - start) / step).round() as usize + 1;
    let is_too_sparse = row_count < MIN_ROWS_PER_VALUE * value_count as f64
        && step_count as f64 > MAX_SPARSE_STEP_COUNT.min(MAX_STEPS_PER_ROW * row_count);
    // Even between empty neighbours, the z-score of a count is only its square root.
    let may_have_extrema = || clipped.iter_bins().any(|bin| bin.weight > EXTREMUM_Z_SCORE.powi(2));
    if is_too_sparse
        || step_count < 3 * MIN_CYCLE_COUNT
        || !clipped.is_exact()
        || !may_have_extrema()
    {
        return None;
    }
    let mut counts = vec![0.0; step_count];
    for bin in clipped.iter_bins() {
        let position = (bin.low - start) / step + 0.5;
        if let Some(count) = counts.get_mut(position as usize).filter(|_| position >= 0.0) {
            *count += bin.weight;
        }
    }
    let extrema_before =
        count_local_extrema(&build_bins(&counts, &vec![1.0; step_count]), EXTREMUM_Z_SCORE);
    let extra_count = LARGE_VALUE_COUNTS.iter().filter(|&&count| value_count >= count).count();
    if extrema_before < MIN_EXTREMUM_COUNT + extra_count {
        return None;
    }
    let span = (clipped.quantile(0.95) - clipped.quantile(0.05)) / step;
    let frequencies = find_peak_frequencies(&counts, MIN_CENTRAL_CYCLE_COUNT / span);
    let patterns = frequencies.into_iter().flat_map(|frequency| {
        [true, false]
            .map(|is_rare_high| (frequency, estimate_widths(&counts, frequency, is_rare_high)))
    });
    let (_, frequency, widths) = patterns
        .filter(|(_, widths)| is_significant_pattern(&counts, widths))
        .map(|(frequency, widths)| (compute_gain(&counts, &widths), frequency, widths))
        .reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    let extrema_after = count_local_extrema(&build_bins(&counts, &widths), RESIDUAL_Z_SCORE);
    let max_extrema =
        (extrema_before / 3).min(MAX_RESIDUAL_COUNT + extrema_before / EXTREMA_PER_RESIDUAL);
    let is_explained = extrema_after <= max_extrema
        && (widths.contains(&0.0) || step_count >= MIN_TWO_LEVEL_STEP_COUNT);
    if !is_explained || is_digit_preference(&counts, &widths, 1.0 / frequency, start / step) {
        return None;
    }
    let iter_occupied = || widths.iter().enumerate().filter(|(_, width)| **width > 0.0);
    let points: Vec<f64> = iter_occupied()
        .map(|(k, _)| decimal_grid.interval_at(start + k as f64 * step).point)
        .collect();
    let mut grid = (points.len() > MIN_CYCLE_COUNT).then(|| ExplicitGrid::new(points))?;
    let (first_edge, length) = (grid.edges[0], grid.edges[grid.points.len()] - grid.edges[0]);
    let (total_width, mut cumulative_width) = (widths.iter().sum::<f64>(), 0.0);
    for (position, (_, width)) in grid.positions.iter_mut().zip(iter_occupied()) {
        *position = first_edge + length * cumulative_width / total_width;
        cumulative_width += width;
    }
    Some((grid, step / frequency))
}

/// Returns the log-likelihood that `widths` gain over equal ones, if the density of `counts` is
/// nearly constant within a period.
fn compute_gain(counts: &[f64], widths: &[f64]) -> f64 {
    let mean_width = widths.iter().sum::<f64>() / widths.len() as f64;
    let occupied = counts.iter().zip(widths).filter(|(count, _)| **count > 0.0);
    occupied
        .map(|(count, width)| count * log((width / mean_width).max(1.0 / MAX_LEVEL_RATIO)))
        .sum()
}

/// Pairs `counts` with `widths`, and drops the steps of width 0.
fn build_bins(counts: &[f64], widths: &[f64]) -> Vec<Cell> {
    let bins = counts.iter().zip(widths).map(|(&count, &width)| Cell { centre: 0.0, width, count });
    bins.filter(|bin| bin.width > 0.0).collect()
}

/// Returns the lowest strong peaks from `min_frequency` upwards in the spectrum of √`counts`,
/// in cycles per step. The harmonics of a sparse pattern are as strong as its fundamental.
fn find_peak_frequencies(counts: &[f64], min_frequency: f64) -> Vec<f64> {
    thread_local! {
        /// Caches FFT plans, which take longer to create than a short transform takes to run.
        static PLANNER: RefCell<RealFftPlanner<f64>> = RealFftPlanner::new().into();
    }
    let size = (PADDING_FACTOR * counts.len()).next_power_of_two();
    let transform = PLANNER.with_borrow_mut(|planner| planner.plan_fft_forward(size));
    let mut signal: Vec<f64> = counts.iter().map(|count| count.sqrt()).collect();
    signal.resize(size, 0.0);
    let mut spectrum = transform.make_output_vec();
    transform.process(&mut signal, &mut spectrum).expect("the buffers have the planned lengths");
    // Rounding to `f32` discards the low bits, which depend on the processor.
    let mut amplitudes: Vec<f64> =
        spectrum.iter().map(|z| f64::from(z.norm_sqr().sqrt() as f32)).collect();
    amplitudes.push(amplitudes[size / 2 - 1]);

    let is_peak =
        |&i: &usize| amplitudes[i] > amplitudes[i - 1] && amplitudes[i] >= amplitudes[i + 1];
    let iter_peaks =
        || (((min_frequency * size as f64) as usize).max(1)..=size / 2).filter(is_peak);
    let max_amplitude = iter_peaks().map(|i| amplitudes[i]).fold(0.0, f64::max);
    let interpolate_peak = |i: usize| {
        let [left, centre, right] = [amplitudes[i - 1], amplitudes[i], amplitudes[i + 1]];
        (i as f64 + 0.5 * (left - right) / (left - 2.0 * centre + right)) / size as f64
    };
    iter_peaks()
        .filter(|&i| amplitudes[i] > MIN_PEAK_RATIO * max_amplitude)
        .take(PEAK_COUNT)
        .map(interpolate_peak)
        .collect()
}

/// Estimates the relative width of each step on the latent scale, if the rarer level recurs at
/// `frequency`. `is_rare_high` selects whether that level is the higher of the two.
fn estimate_widths(counts: &[f64], frequency: f64, is_rare_high: bool) -> Vec<f64> {
    let (mut sine_sum, mut cosine_sum) = (0.0, 0.0);
    for (k, count) in counts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
        let (sine, cosine) = sincos(TAU * frequency * k as f64);
        (sine_sum, cosine_sum) =
            (sine_sum + sine * count.sqrt(), cosine_sum + cosine * count.sqrt());
    }
    let phase = atan2(sine_sum, cosine_sum) / TAU + if is_rare_high { 0.0 } else { 0.5 };
    let last = (counts.len() - 1) as f64;
    // The fractional step indices at which the rarer level is predicted.
    let iter_positions = || {
        let positions = (-2..).map(move |cycle| (f64::from(cycle) + phase) / frequency);
        positions
            .skip_while(|&x| x < -POSITION_MARGIN)
            .take_while(move |&x| x < last + POSITION_MARGIN)
    };

    let interior_indices =
        iter_positions().map(|x| x.round() as usize).filter(|&k| 0 < k && k + 1 < counts.len());
    let weighted_ratio = |k: usize| {
        let neighbour_mean = counts[k - 1].midpoint(counts[k + 1]);
        (
            counts[k].max(MIN_COUNT) / neighbour_mean.max(MIN_COUNT),
            (counts[k] + neighbour_mean).sqrt(),
        )
    };
    let mut ratios: Vec<_> = interior_indices.map(weighted_ratio).collect();
    let level_ratio =
        weighted_quantile(&mut ratios, 0.5).clamp(1.0 / MAX_LEVEL_RATIO, MAX_LEVEL_RATIO);

    let mut is_rare = vec![false; counts.len()];
    for x in iter_positions() {
        // Assign `x` to the adjacent step with the higher likelihood, penalised by distance.
        let score_step =
            |k: f64| counts[k as usize] * log(level_ratio) - POSITION_PENALTY * (k - x) * (k - x);
        let (below, above) = (x.floor().clamp(0.0, last), x.ceil().clamp(0.0, last));
        let k = if score_step(below) >= score_step(above) { below } else { above };
        is_rare[k as usize] |=
            (-0.5..last + 0.5).contains(&x) || (is_rare_high && counts[k as usize] > 0.0);
    }
    let is_sparse = level_ratio.max(1.0 / level_ratio) > MAX_MEDIAN_LEVEL_RATIO
        || counts.iter().sum::<f64>() < MIN_ROWS_PER_VALUE * counts.len() as f64;
    let widths = match is_sparse {
        true => [false, true].map(|level| estimate_level_width(counts, &is_rare, level)),
        false => [1.0, level_ratio],
    };
    is_rare.into_iter().map(|is_rare| widths[usize::from(is_rare)]).collect()
}

/// Returns the mean of the `counts` whose entry in `levels` is `level`, or 0 if it is nearly empty.
fn estimate_level_width(counts: &[f64], levels: &[bool], level: bool) -> f64 {
    let selected = counts.iter().zip(levels).filter(|it| *it.1 == level).map(|it| *it.0);
    let (total, largest) = (selected.clone().sum::<f64>(), selected.clone().fold(0.0, f64::max));
    let is_empty = total - largest < MAX_EMPTY_LEVEL_FRACTION * counts.iter().sum::<f64>();
    if is_empty { 0.0 } else { total / selected.count() as f64 }
}

/// Returns `true` if adjacent `counts` consistently change in the same direction as `widths`.
fn is_significant_pattern(counts: &[f64], widths: &[f64]) -> bool {
    let bin_at = |k: usize| Cell { centre: 0.0, width: 1.0, count: counts[k] };
    let transitions = (1..counts.len()).filter(|&k| {
        widths[k] != widths[k - 1] && counts[k] + counts[k - 1] >= MIN_TRANSITION_ROW_COUNT
    });
    let signed_z_score = |k: usize| {
        density_z_score(&bin_at(k), &bin_at(k - 1))
            .clamp(-MAX_TRANSITION_Z_SCORE, MAX_TRANSITION_Z_SCORE)
            * (widths[k] - widths[k - 1]).signum()
    };
    let (sum, transition_count) =
        transitions.fold((0.0, 0.0), |(sum, n), k| (sum + signed_z_score(k), n + 1.0));
    sum > (PATTERN_Z_SCORE * f64::sqrt(TRANSITION_VARIANCE * transition_count))
        .max(transition_count)
}

/// Returns `true` if heaping or a biased categorical variable explains the pattern better. That
/// requires most of the rows on the high level to share one remainder modulo the rounded `period`,
/// and that remainder to be 0, or the period to be 2, or the level ratio to exceed (m + 1) / m.
/// `start_index` is the first value in steps.
fn is_digit_preference(counts: &[f64], widths: &[f64], period: f64, start_index: f64) -> bool {
    let (min_width, max_width) =
        widths.iter().fold((f64::MAX, 0.0), |(min, max), &w| (min.min(w), f64::max(max, w)));
    let period = period.round().max(2.0);
    let mut remainder_counts = vec![0.0; period as usize];
    for k in (0..counts.len()).filter(|&k| widths[k] == max_width) {
        remainder_counts[(start_index.round() + k as f64).rem_euclid(period) as usize] += counts[k];
    }
    let min_count = MIN_ALIGNED_FRACTION * remainder_counts.iter().sum::<f64>();
    let dominant = remainder_counts.iter().position(|&count| count >= min_count);
    dominant.is_some_and(|remainder| {
        remainder == 0 || period == 2.0 || max_width > MAX_CONVERSION_RATIO * min_width
    })
}

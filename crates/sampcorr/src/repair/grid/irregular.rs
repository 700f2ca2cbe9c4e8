//! Proposal of a grid that is not decimal, such as thirds or the logarithms of counts.

use super::ExplicitGrid;
use super::decimal::DecimalGrid;
use crate::repair::sketch::ClippedCounts;
use crate::repair::statistics::weighted_quantile;
use crate::repair::{EmpiricalDistribution, WeightedBin};

const MAX_POINT_COUNT: usize = 1 << 16;

/// The minimum mean number of rows per distinct value.
const MIN_ROWS_PER_VALUE: f64 = 3.0;
/// The lower quartile of the gaps between values is at least this many decimal steps.
const MIN_GAP_STEP_COUNT: f64 = 2.5;
/// The maximum fraction of the rows whose value occurs once.
const MAX_SINGLETON_FRACTION: f64 = 0.2;
/// A gap of at least this multiple of both adjacent gaps contains unobserved points,
const MIN_INCOMPLETE_GAP_RATIO: f64 = 1.8;
/// which divide it into at most this many parts.
const MAX_PART_COUNT: f64 = 64.0;
/// The number of points on each side over which the latent widths are averaged.
const SMOOTHING_RADIUS: usize = 3;

/// Returns the values of `column` as a grid, if they are sparse on `decimal_grid` and repeat so
/// often that few other values are possible.
pub(super) fn propose_grid(
    column: &EmpiricalDistribution,
    clipped: &ClippedCounts,
    decimal_grid: &DecimalGrid,
) -> Option<ExplicitGrid> {
    let bins = column.bins();
    let has_many_ties = column.total_weight() >= MIN_ROWS_PER_VALUE * bins.len() as f64;
    if !has_many_ties || !(3..MAX_POINT_COUNT).contains(&bins.len()) || !column.is_exact() {
        return None;
    }
    let gaps: Vec<f64> = bins.array_windows().map(|[a, b]| b.low - a.low).collect();
    let to_weighted_steps = |([a, b], gap): (&[WeightedBin; 2], &f64)| {
        (gap / decimal_grid.step_at(a.low), a.weight.min(b.weight))
    };
    let mut spacings: Vec<_> = bins.array_windows().zip(&gaps).map(to_weighted_steps).collect();
    // The fraction of singletons is the Good–Turing estimate of the probability of a new value.
    let singleton_count = bins.iter().filter(|bin| bin.weight < 2.0).count() as f64;
    if weighted_quantile(&mut spacings, 0.25) < MIN_GAP_STEP_COUNT
        || singleton_count > MAX_SINGLETON_FRACTION * clipped.total_count()
    {
        return None;
    }

    let mut points = vec![bins[0].low];
    for (i, (pair, gap)) in bins.windows(2).zip(&gaps).enumerate() {
        let adjacent_gaps = [i.checked_sub(1).map(|i| gaps[i]), gaps.get(i + 1).copied()];
        let spacing = adjacent_gaps.into_iter().flatten().fold(0.0, f64::max);
        let is_end = i == 0 || i + 1 == gaps.len();
        let part_count = if is_end || *gap < MIN_INCOMPLETE_GAP_RATIO * spacing {
            1.0
        } else {
            (gap / spacing).round().min(MAX_PART_COUNT)
        };
        let unobserved =
            (1..part_count as u32).map(|k| pair[0].low + gap * f64::from(k) / part_count);
        points.extend(unobserved.map(|x| decimal_grid.interval_at(x).point));
        points.push(pair[1].low);
    }
    points.dedup();
    let mut grid = ExplicitGrid::new(points);
    // Decimal rounding moves each point by up to half a step, so the widths are smoothed that far.
    let widths: Vec<f64> = grid.edges.array_windows().map(|[low, high]| high - low).collect();
    for i in 1..widths.len() {
        let (k, step) = (i - 1, decimal_grid.step_at(grid.points[i]));
        let radius = k.min(widths.len() - 1 - k).min(SMOOTHING_RADIUS);
        let mean = widths[k - radius..=k + radius].iter().sum::<f64>() / (2 * radius + 1) as f64;
        let width = mean.clamp(widths[k] - 0.5 * step, widths[k] + 0.5 * step);
        grid.positions[i] = grid.positions[k] + width;
    }
    grid.positions[widths.len()] = grid.positions[widths.len() - 1] + widths[widths.len() - 1];
    Some(grid)
}

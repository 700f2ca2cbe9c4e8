//! The methods whose target has the shape exactly: `nearest` and `mle`.

use super::filtered_column::FilteredColumn;
use super::histogram::{Binning, FittedCounts, Histogram};
use crate::repair::grid::Grid;
use crate::repair::sketch::ClippedCounts;
use crate::repair::target::{IntervalWeight, Target};
use crate::repair::{InvalidInput, Method};
use crate::shape::{Cell, Optimality, Shape};

/// The maximum number of central grid points that each get a bin.
const MAX_POINT_COUNT: f64 = 8192.0;

/// A bin that is this many times wider than the resolution has merged several regular bins.
const MIN_MERGED_WIDTH_RATIO: f64 = 1.5;
/// An expected count within this relative error of the observed one needs no change.
const COUNT_TOLERANCE: f64 = 1e-11;

/// A fitted distribution of the shape, as a target for the fitted rows.
pub(super) struct ProjectedTarget {
    pub target: Target,
    pub fit: FittedCounts,
    pub resolution: f64,
    pub optimality: Option<Optimality>,
}

pub(super) fn project_column(
    filtered: &FilteredColumn,
    grid: &Grid,
) -> Result<ProjectedTarget, InvalidInput> {
    let (column, options) = (&filtered.column, filtered.options);
    let range = filtered.compute_support(filtered.value_range, grid)?;
    let point_count = match options.shape {
        Shape::Pmf(_) => f64::INFINITY,
        // With mostly singleton bins, sampling noise alone would change most rows.
        _ => column.total_weight().min(MAX_POINT_COUNT),
    };
    let binning = Binning::new(
        &ClippedCounts::from_distribution(column),
        grid,
        range,
        options.step,
        point_count,
    );
    let mut histogram = Histogram::new(&binning, column, &[], &filtered.excluded_values);
    if matches!(options.shape, Shape::Decreasing | Shape::Increasing | Shape::Unimodal) {
        // Under these shapes some optimum is constant over a run of empty bins.
        histogram.merge_empty_runs();
    }
    let (bins, excluded_mask) = (&histogram.bins, &histogram.excluded_mask);

    let (expected, optimality) = if options.method == Method::Nearest {
        let (expected, optimality) = find_nearest_counts(&options.shape, bins, excluded_mask);
        // The rows keep their positions within a bin, so the counts per value have the shape only
        // if the bins that keep rows are all alike.
        let is_table = matches!(options.shape, Shape::Pmf(_));
        let keeps_wide_bin = bins.iter().zip(&expected).any(|(bin, &expected_count)| {
            bin.count.min(expected_count) > 0.0
                && bin.width > MIN_MERGED_WIDTH_RATIO * binning.resolution
        });
        let is_regular = is_table || (grid.explicit.is_none() && !keeps_wide_bin);
        (expected, Some(if is_regular { optimality } else { Optimality::Local }))
    } else {
        (options.shape.fit(bins, excluded_mask), None)
    };
    let mut target = Target::default();
    for (i, (bin, &expected_count)) in
        bins.iter().zip(&expected).enumerate().filter(|(i, _)| !excluded_mask[*i])
    {
        let interval = histogram.interval_of(i..i + 1);
        if (expected_count - bin.count).abs() > COUNT_TOLERANCE * bin.count {
            if expected_count > bin.count {
                target
                    .added_mass
                    .push(grid.build_bin(interval.clone(), expected_count - bin.count));
            }
            if bin.count > 0.0 {
                target
                    .multipliers
                    .set(interval, IntervalWeight::Scaled(expected_count / bin.count));
            }
        }
    }
    Ok(ProjectedTarget {
        target,
        fit: FittedCounts::new(histogram.edges, &expected),
        resolution: binning.resolution,
        optimality,
    })
}

/// The nearest distribution as expected counts, ignoring the bins in `excluded_mask`.
fn find_nearest_counts(
    shape: &Shape,
    bins: &[Cell],
    excluded_mask: &[bool],
) -> (Vec<f64>, Optimality) {
    let sum_counts = |bins: &[Cell]| bins.iter().map(|bin| bin.count).sum::<f64>();
    let mut filled = bins.to_vec();
    if excluded_mask.contains(&true) {
        // An excluded bin keeps its width, so it is filled with its fitted count.
        let fit = shape.fit(bins, excluded_mask);
        (0..bins.len()).filter(|&i| excluded_mask[i]).for_each(|i| filled[i].count = fit[i]);
    }
    let projection = shape.nearest(&filled);
    let included_mass: f64 =
        projection.mass.iter().zip(excluded_mask).filter(|m| !m.1).map(|m| m.0).sum();
    let scale = if included_mass > 0.0 { sum_counts(bins) / included_mass } else { 0.0 };
    let optimality =
        if excluded_mask.contains(&true) { Optimality::Local } else { projection.optimality };
    (projection.mass.iter().map(|mass| mass * scale).collect(), optimality)
}

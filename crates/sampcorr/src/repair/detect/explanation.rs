//! One explanation of a column: a kernel, and the shape and local components that fit under it.

use libm::log;

use super::adjustment::Adjustment;
use super::censoring::{self, CensoringClassifier};
use super::engine::Findings;
use super::heaping::HeapingFit;
use super::histogram::{FittedCounts, Histogram};
use super::inliers::Inliers;
use super::priors::{
    CONVERSION_CYCLE_PENALTY, CONVERSION_PENALTY, SCAN_DELTA_FRACTION, SPIKE_DELTA_FRACTION,
};
use super::{anomaly, spike};
use crate::repair::grid::Grid;
use crate::repair::{EmpiricalDistribution, Kind};
use crate::shape::{Cell, Shape};

/// The cycles of a conversion are counted between the quantiles at this probability and at its
/// complement, since the positions of the others hardly affect the likelihood.
const CYCLE_TAIL_PROBABILITY: f64 = 0.01;

pub(super) struct Explanation<'a> {
    inliers: &'a Inliers<'a>,
    grid: Grid,
    pub heaping: HeapingFit,
    /// The inliers without the rows that were rounded to a heap.
    unrounded: EmpiricalDistribution,
    /// The values that may be point masses, each of which gets a bin.
    spikes: Vec<f64>,
    /// The ends of the column whose point mass is too large to be a mode.
    censored_ends: Vec<f64>,
}

/// The expected count of each bin of a histogram, without local components.
pub(super) struct Prediction {
    pub counts: Vec<f64>,
    /// The variance of each of `counts`.
    pub variances: Vec<f64>,
    /// The negative log prior of the kernel.
    pub penalty: f64,
}

impl<'a> Explanation<'a> {
    pub fn new(inliers: &'a Inliers, grid: Grid, heaping: HeapingFit) -> Self {
        let unrounded = heaping.remove_rounded_rows(&inliers.column);
        let delta = SPIKE_DELTA_FRACTION * inliers.options.delta;
        let censored_ends = censoring::propose_caps(inliers, &unrounded);
        let mut spikes = spike::find_spikes(&unrounded, &grid, delta);
        spikes.retain(|&value| !heaping.is_heap_outside_range(value));
        spikes.extend(&censored_ends);
        Self { inliers, grid, heaping, unrounded, spikes, censored_ends }
    }

    /// Yields the values to which the explanation may give a mass of their own.
    pub fn iter_atoms(&self) -> impl Iterator<Item = f64> {
        let points = self.grid.explicit.iter().flat_map(|explicit| &explicit.points);
        points.chain(&self.spikes).copied().chain(self.heaping.iter_heaped_values())
    }

    /// Fits the shape under the kernel, and predicts the counts of `common`.
    pub fn predict_counts(&self, common: &Histogram) -> Prediction {
        let Self { inliers, grid, .. } = self;
        let (latent, _) = self.build_latent_histogram(inliers.range);
        let fit =
            anomaly::fit_without_spikes(&inliers.options.shape, &latent, self.get_scan_delta());
        let is_irregular = grid.conversion_period.is_none();
        let mut penalty = self.heaping.penalty + self.compute_conversion_penalty();
        let mut latent_index = 0;
        let predict_count = |(&[low, high], bin): (&[f64; 2], &Cell)| {
            let (value, width) =
                grid.measure_explicit_points(low..high).unwrap_or((low, bin.width));
            while latent_index + 1 < fit.len() && latent.edges[latent_index + 1] <= value {
                latent_index += 1;
            }
            if is_irregular && bin.count > 0.0 {
                // An irregular point could have been any of the visible points that it covers.
                penalty += log(width / bin.width).max(0.0);
            }
            fit[latent_index] * width / latent.bins[latent_index].width
        };
        let mut counts: Vec<f64> =
            common.edges.array_windows().zip(&common.bins).map(predict_count).collect();
        let variances = self.heaping.apply_rounding(&common.edges, &mut counts);
        Prediction { counts, variances, penalty }
    }

    /// Searches for the local components, and returns them with the heaping.
    pub fn into_findings(self) -> Findings {
        let Inliers { range, support, options, .. } = *self.inliers;
        // A cap explains why the support beyond it is empty, so the first scan omits that part.
        let may_be_capped = !matches!(options.shape, Shape::Pmf(_))
            && support != range
            && censoring::has_point_mass_at_end(self.unrounded.bins());
        let mut findings = self.find_local_components(if may_be_capped { range } else { support });
        if may_be_capped {
            let extend_unless_capped = |end: f64, bound: f64| {
                let mut found = findings.adjustments.iter().map(|adjustment| adjustment.finding);
                if found.any(|it| it.kind == Kind::Cap && it.from == end) { end } else { bound }
            };
            let extended_range = (
                extend_unless_capped(range.0, support.0),
                extend_unless_capped(range.1, support.1),
            );
            if extended_range != range {
                findings = self.find_local_components(extended_range);
            }
        }
        findings.adjustments.splice(0..0, self.heaping.into_adjustments());
        Findings { grid: self.grid, ..findings }
    }

    fn get_scan_delta(&self) -> f64 {
        SCAN_DELTA_FRACTION * self.inliers.options.delta
    }

    fn compute_conversion_penalty(&self) -> f64 {
        let Some((period, step)) = self.grid.conversion_period.zip(self.grid.step()) else {
            return 0.0;
        };
        let clipped = &self.inliers.clipped;
        let span = clipped.quantile(1.0 - CYCLE_TAIL_PROBABILITY)
            - clipped.quantile(CYCLE_TAIL_PROBABILITY);
        CONVERSION_PENALTY + log(1.0 + span / step) + CONVERSION_CYCLE_PENALTY * span / period
    }

    /// Counts the rows in `range` with the kernel undone. Also returns the width of the bins.
    fn build_latent_histogram(&self, range: (f64, f64)) -> (Histogram, f64) {
        let Self { inliers, grid, heaping, unrounded, .. } = self;
        let binning = inliers.create_binning(grid, range);
        let mut histogram =
            Histogram::new(&binning, unrounded, &self.spikes, inliers.excluded_values);
        histogram.add_deheaped_rows(&heaping.deheaped, heaping.relative_error);
        let transition = grid.decimal.find_transition_interval();
        for interval in heaping.depleted_intervals.iter().cloned().chain(transition) {
            histogram.exclude_interval(interval);
        }
        for &value in &self.censored_ends {
            histogram.mark_censored(value, censoring::find_adjacent_gap(unrounded, grid, value));
        }
        histogram.narrow_rounded_end_bins(unrounded, grid, &inliers.options.shape);
        (histogram, binning.resolution)
    }

    /// Finds the point masses, intervals and caps in `range`.
    fn find_local_components(&self, range: (f64, f64)) -> Findings {
        let options = self.inliers.options;
        let (histogram, resolution) = self.build_latent_histogram(range);
        let anomalies = anomaly::find_anomalies(&options.shape, &histogram, self.get_scan_delta());
        let classifier = CensoringClassifier {
            options,
            histogram: &histogram,
            column: &self.unrounded,
            grid: &self.grid,
            anomalies: &anomalies,
        };
        let intervals = anomalies.intervals.iter();
        let adjustments: Vec<Adjustment> =
            intervals.filter_map(|interval| classifier.build_adjustment(interval)).collect();
        Findings {
            adjustments,
            grid: Grid::default(),
            resolution,
            dispersion: anomalies.dispersion,
            fit: FittedCounts::new(histogram.edges, &anomalies.fit),
            residual_distance: anomalies.residual_distance,
            inlier_range: Some(self.inliers.range),
        }
    }
}

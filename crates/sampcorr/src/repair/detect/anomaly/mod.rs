//! The search for local components: ranges of bins whose counts contradict the shape.
//!
//! The scan proposes the range that gains most over its penalty. It is excluded and the shape is
//! refitted, until no range gains. Each is then removed again unless it is worth its penalty. The
//! likelihood decides *whether* there is an anomaly. Its *location* is often ambiguous, since a
//! local maximum next to a local minimum may be an excess or a deficit. The smoothness of the
//! remaining bins then decides.

mod curve;
mod extent;
mod peak;
mod residuals;
mod scan;

use std::ops::Range;

use crate::repair::Kind;
use crate::repair::detect::histogram::Histogram;
use crate::repair::statistics::{estimate_dispersion, poisson_log_likelihood_ratio};
use crate::shape::{Cell, Shape};
use extent::ExpectedCounts;
use scan::Scan;

/// The maximum number of intervals to search for. This many already show that the shape is wrong.
const MAX_INTERVAL_COUNT: usize = 48;

/// A fully specified distribution on at most this many values is treated as categorical.
pub(super) const MAX_CATEGORY_COUNT: usize = 32;

/// The shape is wrong as a whole if the intervals leave less than this fraction of the rows,
const MIN_INLIER_FRACTION: f64 = 0.45;
/// or less than this fraction for categories.
const MIN_CATEGORY_INLIER_FRACTION: f64 = 0.1;
/// With more runs than this, none is tested for removal.
const MAX_REMOVABLE_RUN_COUNT: usize = 4 * MAX_INTERVAL_COUNT;
/// The true endpoints of an interval of this many bins may fall inside the adjacent bins.
const MIN_PADDED_BIN_COUNT: usize = 8;
/// If an interpolation leaves less than this fraction of a deviation from the fit, the data is
/// smooth but violates the shape, so the deviation is measured from the fit.
const MIN_UNABSORBED_FRACTION: f64 = 0.3;

/// A range of bins with significantly too many or too few rows.
#[derive(Clone, Debug)]
pub(super) struct AnomalousInterval {
    /// The indices of the bins.
    pub bin_range: Range<usize>,
    /// The expected count of each of these bins.
    pub expected: Vec<f64>,
}

/// The excesses and deficits of a histogram.
pub(super) struct Anomalies {
    pub intervals: Vec<AnomalousInterval>,
    /// Whether each bin was excluded from `fit`.
    pub excluded_mask: Vec<bool>,
    /// The expected count of every bin under the shape, fitted to the inlier bins.
    pub fit: Vec<f64>,
    /// The total variation distance between `fit` and the inlier bins.
    pub residual_distance: f64,
    /// The overdispersion factor of the bin counts.
    pub dispersion: f64,
}

/// The classification of one bin.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    Inlier,
    /// Excluded by the histogram's mask, before the search.
    Masked,
    /// Far above its neighbours: a single-bin excess, or the true mode.
    Spike,
    /// A point mass at an end that is too large to be the mode.
    Censored,
    Anomalous(Kind),
}

struct AnomalySearch<'a> {
    shape: &'a Shape,
    bins: &'a [Cell],
    labels: Vec<Label>,
    scan: Scan,
    /// The last result of [`Self::fit_inliers`].
    cached_fit: (Vec<bool>, Vec<f64>),
}

/// Fits `shape` to the bins of `histogram` that are not spikes at the false-positive rate `delta`.
/// Returns the expected count of every bin.
pub(super) fn fit_without_spikes(shape: &Shape, histogram: &Histogram, delta: f64) -> Vec<f64> {
    let mut search = AnomalySearch::new(shape, histogram, delta, 1.0);
    search.mark_spikes();
    shape.fit(&histogram.bins, &search.build_mask(0..0))
}

/// Finds the excesses and deficits of `histogram` under `shape` at false-positive rate `delta`.
pub(super) fn find_anomalies(shape: &Shape, histogram: &Histogram, delta: f64) -> Anomalies {
    let bins = &histogram.bins;
    let is_fully_specified = matches!(shape, Shape::Uniform | Shape::Pmf(_));
    let dispersion = if is_fully_specified { 1.0 } else { estimate_dispersion(bins) };
    let mut search = AnomalySearch::new(shape, histogram, delta, dispersion);
    if !is_fully_specified {
        search.mark_spikes();
    }
    let spike_labels = search.labels.clone();
    let is_localized = search.mark_intervals();
    if !is_localized {
        search.labels = spike_labels;
    }
    search.merge_spikes_into_excesses();
    search.unmark_consistent_runs();
    if is_localized {
        search.mark_false_mode();
        search.mark_spikes_on_slopes();
        search.widen_runs();
    }

    let (excluded_mask, fit) = search.fit_inliers();
    let iter_inliers = || (0..bins.len()).filter(|&i| !excluded_mask[i]);
    let residual_distance = 0.5
        * iter_inliers().map(|i| (bins[i].count - fit[i]).abs()).sum::<f64>()
        / iter_inliers().map(|i| bins[i].count).sum::<f64>().max(1.0);
    let runs = search.list_marked_runs().into_iter();
    let mut intervals: Vec<AnomalousInterval> =
        runs.map(|run| search.build_interval(run, &fit)).collect();
    if !is_localized {
        intervals.extend(search.find_global_deviations(&fit));
    }
    Anomalies { intervals, excluded_mask, fit, residual_distance, dispersion }
}

/// Yields the range and the first item of each run whose adjacent items satisfy `is_same_run`.
fn iter_runs<T: Copy>(
    items: &[T],
    is_same_run: fn(&T, &T) -> bool,
) -> impl Iterator<Item = (Range<usize>, T)> {
    items.chunk_by(is_same_run).scan(0, |end, run| {
        *end += run.len();
        Some((*end - run.len()..*end, run[0]))
    })
}

impl<'a> AnomalySearch<'a> {
    fn new(shape: &'a Shape, histogram: &'a Histogram, delta: f64, dispersion: f64) -> Self {
        let to_label = |&is_masked: &bool| if is_masked { Label::Masked } else { Label::Inlier };
        let mut labels: Vec<Label> = histogram.excluded_mask.iter().map(to_label).collect();
        histogram.censored_indices.iter().for_each(|&index| labels[index] = Label::Censored);
        let dispersion = dispersion.max(histogram.deheaping_variance_inflation);
        let scan = Scan::new(labels.len(), delta, dispersion);
        Self { shape, bins: &histogram.bins, labels, scan, cached_fit: Default::default() }
    }

    /// Returns `true` if the shape has so few parameters that its fit is the best interpolation.
    fn is_parametric(&self) -> bool {
        matches!(self.shape, Shape::Normal | Shape::Uniform | Shape::Pmf(_))
    }

    /// Returns `true` if the bins are a few categories, which are tested one at a time.
    fn is_small_categorical(&self) -> bool {
        matches!(self.shape, Shape::Uniform | Shape::Pmf(_))
            && self.bins.len() <= MAX_CATEGORY_COUNT
    }

    /// Builds the mask of the bins that are not inliers or lie in `extra_range`.
    fn build_mask(&self, extra_range: Range<usize>) -> Vec<bool> {
        let mut mask: Vec<bool> = self.labels.iter().map(|&label| label != Label::Inlier).collect();
        mask[extra_range].fill(true);
        mask
    }

    /// Fits the shape to the inlier bins. Returns the mask of the other bins, and the fit.
    fn fit_inliers(&mut self) -> (Vec<bool>, Vec<f64>) {
        let excluded_mask = self.build_mask(0..0);
        if excluded_mask != self.cached_fit.0 {
            self.cached_fit.1 = self.shape.fit(self.bins, &excluded_mask);
            self.cached_fit.0 = excluded_mask;
        }
        self.cached_fit.clone()
    }

    /// Lists the runs of anomalous bins of one kind. Each spike is a separate run.
    fn list_marked_runs(&self) -> Vec<(Range<usize>, Kind)> {
        let to_anomaly = |(bin_range, label)| match label {
            Label::Spike | Label::Censored => Some((bin_range, Kind::Excess)),
            Label::Anomalous(kind) => Some((bin_range, kind)),
            Label::Inlier | Label::Masked => None,
        };
        iter_runs(&self.labels, |a, b| a == b && *a != Label::Spike)
            .filter_map(to_anomaly)
            .collect()
    }

    /// Computes the log-likelihood ratio of the bins outside `excluded_mask` against `fit`, divided
    /// by the dispersion.
    fn compute_lack_of_fit(&self, fit: &[f64], excluded_mask: &[bool]) -> f64 {
        let inliers =
            self.bins.iter().zip(fit).zip(excluded_mask).filter(|(_, is_excluded)| !**is_excluded);
        inliers
            .map(|((bin, &expected), _)| poisson_log_likelihood_ratio(bin.count, expected))
            .sum::<f64>()
            / self.scan.dispersion
    }

    /// Attaches expected counts to a marked run, from a smooth interpolation or else from `fit`.
    fn build_interval(
        &self,
        (bin_range, kind): (Range<usize>, Kind),
        fit: &[f64],
    ) -> AnomalousInterval {
        let observed: f64 = self.bins[bin_range.clone()].iter().map(|bin| bin.count).sum();
        // An end bin may be a point mass, which must stay outside the range to be recognized.
        let is_beside_end = bin_range.start == 1 || bin_range.end + 1 == self.bins.len();
        let is_padded = bin_range.len() >= MIN_PADDED_BIN_COUNT && !is_beside_end;
        let padded = self.widen_range(&bin_range, usize::from(is_padded));
        let ExpectedCounts { counts, relative_variance } =
            self.estimate_counts(padded.clone(), kind, &self.build_mask(padded.clone()), fit);
        let interpolated = counts[bin_range.start - padded.start..][..bin_range.len()].to_vec();
        let fitted = &fit[bin_range.clone()];
        let excess_over = |expected: &[f64]| observed - expected.iter().sum::<f64>();
        let is_absorbed = relative_variance.is_some()
            && excess_over(&interpolated) / excess_over(fitted) < MIN_UNABSORBED_FRACTION;
        let expected = if is_absorbed { fitted.to_vec() } else { interpolated };
        AnomalousInterval { bin_range, expected }
    }

    /// Finds the intervals where the inlier bins deviate from `fit`, without refitting. These are
    /// the findings when the shape is wrong as a whole.
    fn find_global_deviations(&self, fit: &[f64]) -> Vec<AnomalousInterval> {
        let mut excluded_mask = self.build_mask(0..0);
        let mut kinds = vec![None; fit.len()];
        for _ in 0..MAX_INTERVAL_COUNT {
            let deviation =
                self.scan.find_significant(self.bins, fit, &excluded_mask, 0..fit.len());
            let Some(deviation) = deviation else { break };
            for i in deviation.bin_range {
                kinds[i] = kinds[i].or((!excluded_mask[i]).then_some(deviation.kind));
                excluded_mask[i] = true;
            }
        }
        let to_interval = |(bin_range, kind): (Range<usize>, Option<Kind>)| {
            kind.map(|_| AnomalousInterval { expected: fit[bin_range.clone()].to_vec(), bin_range })
        };
        iter_runs(&kinds, |a, b| a == b).filter_map(to_interval).collect()
    }

    /// Marks intervals until none is significant. Returns `false` if that excludes most of the
    /// rows or reaches [`MAX_INTERVAL_COUNT`]: the shape is then wrong as a whole.
    fn mark_intervals(&mut self) -> bool {
        let count_inlier_rows = |labels: &[Label]| -> f64 {
            let inliers =
                self.bins.iter().zip(labels).filter(|(_, label)| **label == Label::Inlier);
            inliers.map(|(bin, _)| bin.count).sum()
        };
        let min_inlier_fraction = if self.is_small_categorical() {
            MIN_CATEGORY_INLIER_FRACTION
        } else {
            MIN_INLIER_FRACTION
        };
        let min_inlier_count = min_inlier_fraction * count_inlier_rows(&self.labels);
        for iteration in 0..MAX_INTERVAL_COUNT {
            let (excluded_mask, fit) = self.fit_inliers();
            let scan_range = |fit: &[f64], bin_range: Range<usize>| {
                self.scan.find_significant(self.bins, fit, &excluded_mask, bin_range)
            };
            let Some(mut deviation) = scan_range(&fit, 0..self.bins.len()) else { return true };
            if self.is_small_categorical() {
                deviation = (0..self.bins.len())
                    .filter_map(|i| scan_range(&fit, i..i + 1))
                    .max_by(|a, b| a.log_likelihood_ratio.total_cmp(&b.log_likelihood_ratio))
                    .unwrap_or(deviation);
            }
            if iteration == 0 && *self.shape == Shape::Normal {
                // Contamination biases the maximum-likelihood fit, which would flag the wrong bins.
                let robust_fit = self.shape.resistant_fit(self.bins, &excluded_mask);
                deviation = scan_range(&robust_fit, 0..self.bins.len()).unwrap_or(deviation);
            }
            let (bin_range, kind) = self.select_hypothesis(deviation, &fit, &excluded_mask);
            self.mark_range(bin_range, kind);
            if count_inlier_rows(&self.labels) < min_inlier_count {
                break;
            }
        }
        false
    }

    /// Labels the inliers in `bin_range` as anomalies of `kind`.
    fn mark_range(&mut self, bin_range: Range<usize>, kind: Kind) {
        for label in self.labels[bin_range].iter_mut().filter(|label| **label == Label::Inlier) {
            *label = Label::Anomalous(kind);
        }
    }

    /// Relabels as inliers each run that the shape fits once the other runs are excluded: the spike
    /// that is the true mode, or an interval that was significant only because of another anomaly.
    fn unmark_consistent_runs(&mut self) {
        let mut runs = self.list_marked_runs();
        runs.retain(|(run, _)| self.labels[run.start] != Label::Censored);
        if runs.is_empty() || runs.len() > MAX_REMOVABLE_RUN_COUNT {
            return;
        }
        let (mut excluded_mask, fit) = self.fit_inliers();
        let fitted_density = |run: &Range<usize>| fit[run.start] / self.bins[run.start].width;
        runs.sort_by(|a, b| fitted_density(&b.0).total_cmp(&fitted_density(&a.0)));
        let mut lack_of_fit = self.compute_lack_of_fit(&fit, &excluded_mask);
        for (run, _) in runs {
            let mut new_mask = excluded_mask.clone();
            new_mask[run.clone()].fill(false);
            let new_fit = self.shape.fit(self.bins, &new_mask);
            let new_lack_of_fit = self.compute_lack_of_fit(&new_fit, &new_mask);
            let is_spike_on_slope = || {
                self.labels[run.start] == Label::Spike
                    && self.is_excess_on_slope(run.clone(), &excluded_mask)
            };
            if new_lack_of_fit - lack_of_fit < self.scan.penalty(run.len()) && !is_spike_on_slope()
            {
                self.labels[run].fill(Label::Inlier);
                (excluded_mask, lack_of_fit) = (new_mask, new_lack_of_fit);
            }
        }
    }
}

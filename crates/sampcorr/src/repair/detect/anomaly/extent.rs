//! Estimation of the kind, the endpoints and the expected counts of an anomaly that the scan found.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::residuals::ResidualWindow;
use super::scan::Deviation;
use super::{AnomalySearch, Label, MAX_INTERVAL_COUNT, curve};
use crate::repair::Kind;
use crate::shape::{Cell, Shape};

/// Log-likelihood penalty, multiplied by the fraction of a window's bins that a hypothesis
/// excludes. It keeps wide intervals from minimizing the roughness trivially.
const WIDTH_PENALTY: f64 = 20.0;

/// Hypotheses are equally smooth if their costs are within a factor of 2 and this difference.
const COST_TOLERANCE: f64 = 4.0;
/// The bins on each side of the hypotheses over which that is measured, beyond a quarter of theirs.
const ROUGHNESS_MARGIN: usize = 6;
/// An anomaly of the opposite kind is sought within this many lengths of a deviation.
const NEIGHBOURHOOD_LENGTH_COUNT: usize = 3;
/// An alternative must gain this fraction of a deviation's log-likelihood ratio,
const MIN_GAIN_FRACTION: f64 = 0.5;
/// leave less than this fraction of it,
const MAX_REMAINING_FRACTION: f64 = 0.3;
/// and change fewer rows than the deviation, or than this fraction of all rows.
const MAX_CHANGED_FRACTION: f64 = 0.15;
/// Both neighbours of a sharp gap have over this fraction of its expected density.
const MIN_GAP_NEIGHBOUR_RATIO: f64 = 0.5;
/// An end bin with this multiple of the density beyond an adjacent deficit may hold its rows.
const MIN_END_MASS_RATIO: f64 = 2.5;

/// The maximum number of times that the endpoints of an anomaly are extended.
const MAX_EXTENSION_COUNT: usize = 10;
/// The log-likelihood ratio that the first extension needs. It shows that the edge is gradual, so
/// later ones need only the second.
const EXTENSION_THRESHOLDS: [f64; 2] = [6.0, 2.0];
/// The minimum ratio of the residuals outside and inside a gradual edge: for a deficit, and for an
/// excess against the narrowest interpolation and against a wider one.
const DEFICIT_EDGE_RATIO: f64 = 0.45;
const EXCESS_EDGE_RATIOS: [f64; 2] = [0.04, 0.25];

/// An interpolation needs this multiple of the rows of its window outside it,
const MIN_OUTSIDE_RATIO: f64 = 1.2;
/// this multiple on each side,
const MIN_SIDE_RATIO: f64 = 0.04;
/// and this many inlier bins.
const MIN_INLIER_BIN_COUNT: usize = 8;
/// A bin with this multiple of the surrounding densities is a point mass.
const MIN_POINT_MASS_RATIO: f64 = 5.0;
/// The relative variance of a parametric fit, times the row count.
const PARAMETRIC_VARIANCE: f64 = 4.0;
/// An interval whose surroundings reach this fraction of the maximum density may contain the mode.
const MIN_MODE_RATIO: f64 = 0.9;
/// The relative amount by which an interpolation may violate the bounds that the fit sets.
const BOUND_TOLERANCE: f64 = 0.03;

/// The expected counts of a range of bins.
pub(super) struct ExpectedCounts {
    pub counts: Vec<f64>,
    /// `None` if `counts` is an approximation without an error estimate.
    pub relative_variance: Option<f64>,
}

/// A candidate anomaly that would explain a deviation from the fit.
pub(super) struct Hypothesis {
    pub bin_range: Range<usize>,
    kind: Kind,
    /// The absolute difference between the observed and the expected count in `bin_range`.
    changed_row_count: f64,
}

impl AnomalySearch<'_> {
    /// Selects the anomaly that best explains `deviation` from `fit`: the deviation itself, an
    /// adjacent one of the opposite kind, or an excess that `fit` took as the mode.
    pub(super) fn select_hypothesis(
        &self,
        deviation: Deviation,
        fit: &[f64],
        excluded_mask: &[bool],
    ) -> (Range<usize>, Kind) {
        let direct = self.refine_endpoints(deviation.bin_range.clone(), deviation.kind);
        if self.is_parametric() || self.is_sharp_gap(&direct) {
            return (direct.bin_range, direct.kind);
        }
        let opposite_kind =
            if deviation.kind == Kind::Excess { Kind::Deficit } else { Kind::Excess };
        let neighbourhood = self.widen_range(
            &deviation.bin_range,
            NEIGHBOURHOOD_LENGTH_COUNT * deviation.bin_range.len() + 2,
        );
        let adjacent = self
            .scan
            .find_largest_of_kind(opposite_kind, self.bins, fit, excluded_mask, neighbourhood)
            .map(|adjacent| (adjacent.bin_range, opposite_kind));
        let false_mode =
            self.find_false_mode_candidate(fit, excluded_mask).map(|range| (range, Kind::Excess));
        let lack_of_fit = self.compute_lack_of_fit(fit, excluded_mask);
        let removes_deviation = |alternative: &Hypothesis| {
            let new_mask = self.build_mask(alternative.bin_range.clone());
            let new_fit = self.shape.fit(self.bins, &new_mask);
            let gain = lack_of_fit
                - self.compute_lack_of_fit(&new_fit, &new_mask)
                - 0.5 * alternative.bin_range.len() as f64;
            let remaining = self.scan.find_significant(
                self.bins,
                &new_fit,
                &new_mask,
                deviation.bin_range.clone(),
            );
            gain > MIN_GAIN_FRACTION * deviation.log_likelihood_ratio
                && remaining.is_none_or(|remaining| {
                    remaining.log_likelihood_ratio
                        < MAX_REMAINING_FRACTION * deviation.log_likelihood_ratio
                })
        };
        let row_count: f64 = self.bins.iter().map(|bin| bin.count).sum();
        let changes_few_rows = |alternative: &Hypothesis| {
            alternative.changed_row_count
                < direct.changed_row_count.max(MAX_CHANGED_FRACTION * row_count)
        };
        let mut hypotheses: Vec<Hypothesis> = adjacent
            .into_iter()
            .chain(false_mode)
            .map(|(bin_range, kind)| self.refine_endpoints(bin_range, kind))
            .filter(changes_few_rows)
            .filter(removes_deviation)
            .collect();
        hypotheses.push(direct);
        if let Some(depleted) = hypotheses.iter().find(|it| self.is_deficit_beside_end_mass(it)) {
            return (depleted.bin_range.clone(), depleted.kind);
        }

        // Among the hypotheses that leave nearly the smoothest histogram, change the fewest rows.
        let start = hypotheses.iter().map(|h| h.bin_range.start).min().unwrap_or(0);
        let end = hypotheses.iter().map(|h| h.bin_range.end).max().unwrap_or(0);
        let window = self.widen_range(&(start..end), (end - start) / 4 + ROUGHNESS_MARGIN);
        let compute_cost = |Hypothesis { bin_range, .. }: &Hypothesis| {
            let mask = self.build_mask(bin_range.clone());
            let excluded_fraction = bin_range.len() as f64 / window.len() as f64;
            curve::measure_roughness(self.bins, &mask, window.clone(), self.scan.dispersion)
                + WIDTH_PENALTY * excluded_fraction
        };
        let scored: Vec<(f64, Hypothesis)> =
            hypotheses.into_iter().map(|h| (compute_cost(&h), h)).collect();
        let min_cost = scored.iter().map(|(cost, _)| *cost).fold(f64::MAX, f64::min);
        let max_cost = min_cost + min_cost.max(0.0) + COST_TOLERANCE;
        let accepted = scored.into_iter().filter(|(cost, _)| *cost <= max_cost).map(|(_, h)| h);
        let best = accepted.min_by(|a, b| a.changed_row_count.total_cmp(&b.changed_row_count));
        best.map_or((deviation.bin_range, deviation.kind), |best| (best.bin_range, best.kind))
    }

    /// Returns `true` for a deficit next to a point mass in the first or last bin, to which its rows
    /// were probably rounded.
    fn is_deficit_beside_end_mass(&self, Hypothesis { bin_range, kind, .. }: &Hypothesis) -> bool {
        let last = self.bins.len() - 1;
        let (end_index, inner_index) = match bin_range {
            Range { start: 1, end } => (0, *end),
            Range { start, end } if *end == last => (last, start.wrapping_sub(1)),
            _ => return false,
        };
        let min_density = |inner: &Cell| MIN_END_MASS_RATIO * inner.density();
        *kind == Kind::Deficit
            && self
                .bins
                .get(inner_index)
                .is_some_and(|it| self.bins[end_index].density() > min_density(it))
            && self.labels[end_index] == Label::Spike
    }

    /// Returns `true` for a deficit of empty bins whose two neighbours are dense. Such a gap
    /// has no alternative explanation.
    fn is_sharp_gap(&self, Hypothesis { bin_range, kind, changed_row_count }: &Hypothesis) -> bool {
        let inside = &self.bins[bin_range.clone()];
        let density = changed_row_count / inside.iter().map(|bin| bin.width).sum::<f64>();
        let is_dense = |i: usize| {
            self.bins
                .get(i)
                .is_some_and(|bin| bin.count > MIN_GAP_NEIGHBOUR_RATIO * density * bin.width)
        };
        *kind == Kind::Deficit
            && inside.iter().all(|bin| bin.count == 0.0)
            && is_dense(bin_range.start.wrapping_sub(1))
            && is_dense(bin_range.end)
    }

    /// Extends `bin_range` by `margin` bins on each side, within the histogram.
    pub(super) fn widen_range(&self, bin_range: &Range<usize>, margin: usize) -> Range<usize> {
        bin_range.start.saturating_sub(margin)..self.bins.len().min(bin_range.end + margin)
    }

    /// Trims and then extends `initial_range` to the endpoints of an anomaly of `kind`.
    pub(super) fn refine_endpoints(&self, initial_range: Range<usize>, kind: Kind) -> Hypothesis {
        // Each window costs one fit, and most are requested several times.
        let cache = RefCell::new(BTreeMap::new());
        let get_window = |bin_range: &Range<usize>, margin: usize| {
            let (padded, mut cache) = (self.widen_range(bin_range, margin), cache.borrow_mut());
            let build = || self.build_window(padded.clone(), margin > 0, kind).map(Rc::new);
            cache.entry((padded.start, padded.end, margin > 0)).or_insert_with(build).clone()
        };
        let iter_windows = |bin_range: Range<usize>| {
            iter_margins(bin_range.len())
                .filter_map(move |margin| get_window(&bin_range, margin))
                .filter(|window| window.has_variance())
        };
        let get_narrowest_window = |bin_range: &Range<usize>| {
            iter_windows(bin_range.clone()).next().or_else(|| get_window(bin_range, 0))
        };
        let mut bin_range = get_narrowest_window(&initial_range)
            .map_or(initial_range.clone(), |window| window.trim_range(initial_range));
        for iteration in 0..MAX_EXTENSION_COUNT {
            let threshold = EXTENSION_THRESHOLDS[iteration.min(1)] * self.scan.dispersion;
            let extend_range = |(i, window): (usize, Rc<ResidualWindow>)| {
                let min_edge_ratio = match kind {
                    Kind::Deficit => DEFICIT_EDGE_RATIO,
                    _ => EXCESS_EDGE_RATIOS[i.min(1)],
                };
                window.extend_range(
                    bin_range.clone(),
                    threshold,
                    min_edge_ratio,
                    self.scan.dispersion,
                )
            };
            let extended = iter_windows(bin_range.clone())
                .enumerate()
                .map(extend_range)
                .find(|extended| *extended != bin_range);
            match extended {
                Some(extended) => bin_range = extended,
                None => break,
            }
        }
        let (observed, expected) = get_narrowest_window(&bin_range)
            .map_or((0.0, 0.0), |window| window.sum_counts(bin_range.clone()));
        Hypothesis { bin_range, kind, changed_row_count: (observed - expected).abs() }
    }

    /// Refines the endpoints of each run again, with all other anomalies excluded, and keeps any
    /// extension. A spike that is extended becomes part of a wider excess.
    pub(super) fn widen_runs(&mut self) {
        let runs = self.list_marked_runs();
        if runs.len() > MAX_INTERVAL_COUNT / 2 {
            return;
        }
        for (run, kind) in runs {
            let is_at_end = run.start == 0 || run.end == self.bins.len();
            if (is_at_end && run.len() == 1) || self.labels[run.start] == Label::Censored {
                continue;
            }
            let saved_labels = self.labels[run.clone()].to_vec();
            self.labels[run.clone()].fill(Label::Inlier);
            let refined = self.refine_endpoints(run.clone(), kind).bin_range;
            if run.start <= refined.start && refined.end <= run.end {
                self.labels[run].copy_from_slice(&saved_labels);
            } else {
                self.mark_range(refined.start.min(run.start)..refined.end.max(run.end), kind);
            }
        }
    }

    /// Builds the residual window of `bin_range` from a fit that excludes it. Returns `None` if no
    /// inlier rows lie outside it, or if `has_margin` is set and too few do.
    fn build_window(
        &self,
        bin_range: Range<usize>,
        has_margin: bool,
        kind: Kind,
    ) -> Option<ResidualWindow> {
        let excluded_mask = self.build_mask(bin_range.clone());
        let count_inlier_rows = |range: Range<usize>| -> f64 {
            range.filter(|&i| self.labels[i] == Label::Inlier).map(|i| self.bins[i].count).sum()
        };
        let [below, inside, above] =
            [0..bin_range.start, bin_range.clone(), bin_range.end..self.bins.len()]
                .map(count_inlier_rows);
        // The tails alone do not determine the centre, and interpolation needs rows on both sides.
        let has_enough_data = below + above > MIN_OUTSIDE_RATIO * inside
            && (self.is_parametric() || below.min(above) > MIN_SIDE_RATIO * inside)
            && excluded_mask.iter().filter(|is_excluded| !**is_excluded).count()
                >= MIN_INLIER_BIN_COUNT
            && !self.is_small_categorical();
        if below + above == 0.0 || (has_margin && !has_enough_data) {
            return None;
        }
        let fit = self.shape.fit(self.bins, &excluded_mask);
        let expected = self.estimate_counts(bin_range.clone(), kind, &excluded_mask, &fit);
        let counts =
            bin_range.clone().zip(&expected.counts).map(|(i, &count)| match self.labels[i] {
                Label::Inlier => (self.bins[i].count, count),
                _ => (0.0, 0.0),
            });
        Some(ResidualWindow::new(bin_range.start, counts, kind, expected.relative_variance))
    }

    /// If `bin_range` is adjacent to a point mass, such as true zeros, returns the density of `fit`
    /// on its other side. The point mass carries no information about the density in `bin_range`.
    fn find_density_opposite_point_mass(
        &self,
        bin_range: &Range<usize>,
        fit: &[f64],
    ) -> Option<f64> {
        let density = |i: usize| Some(fit.get(i)? / self.bins[i].width);
        let (before, after) = (density(bin_range.start.checked_sub(1)?)?, density(bin_range.end)?);
        let beyond_higher = density(if before > after {
            bin_range.start.wrapping_sub(2)
        } else {
            bin_range.end + 1
        });
        let baseline = before.min(after).max(beyond_higher.unwrap_or(0.0));
        (before.max(after) > MIN_POINT_MASS_RATIO * baseline).then_some(before.min(after))
    }

    /// Estimates the uncontaminated counts of `bin_range`, which `fit` excludes. Uses a smooth
    /// interpolation, clamped to the shape, if one fits the surrounding bins, and otherwise `fit`.
    pub(super) fn estimate_counts(
        &self,
        bin_range: Range<usize>,
        kind: Kind,
        excluded_mask: &[bool],
        fit: &[f64],
    ) -> ExpectedCounts {
        let fitted = fit[bin_range.clone()].to_vec();
        if self.is_parametric() {
            let relative_variance = Some(PARAMETRIC_VARIANCE / fit.iter().sum::<f64>());
            return ExpectedCounts { counts: fitted, relative_variance };
        }
        if kind == Kind::Deficit
            && let Some(density) = self.find_density_opposite_point_mass(&bin_range, fit)
        {
            let counts = self.bins[bin_range].iter().map(|bin| density * bin.width).collect();
            return ExpectedCounts { counts, relative_variance: None };
        }
        let dispersion = self.scan.dispersion;
        let Some(curve) =
            curve::interpolate_log_density(self.bins, excluded_mask, bin_range.clone(), dispersion)
        else {
            let cusp = (kind == Kind::Deficit)
                .then(|| curve::interpolate_cusp(self.bins, excluded_mask, bin_range, dispersion));
            return ExpectedCounts {
                counts: cusp.flatten().unwrap_or(fitted),
                relative_variance: None,
            };
        };
        let density = |i: usize| fit[i] / self.bins[i].width;
        let densities_at_margin = |margin: usize| {
            let padded = self.widen_range(&bin_range, margin);
            (density(padded.start), density(padded.end - 1))
        };
        // The adjacent bins may contain the edge of a gap, so the bound also uses distant ones.
        let (before, after) = densities_at_margin(1);
        let (far_before, far_after) = densities_at_margin(1 + bin_range.len() / 4);
        let max_density = before.max(after).max(far_before).max(far_after);
        let is_near_mode =
            max_density >= MIN_MODE_RATIO * (0..fit.len()).map(density).fold(0.0, f64::max);
        // The curve may have a second mode or a local minimum, which the shape does not allow.
        let predict_clamped = |(bin, fitted): (&Cell, f64)| {
            let min_count = match self.shape {
                Shape::LogConcave => fitted,
                _ => before.min(after) * bin.width,
            };
            let max_count = match self.shape {
                Shape::Convex => fitted,
                _ if is_near_mode => f64::INFINITY,
                _ => max_density * bin.width,
            };
            let min_count =
                if kind == Kind::Deficit { (1.0 - BOUND_TOLERANCE) * min_count } else { 0.0 };
            curve.predict_count(bin).min((1.0 + BOUND_TOLERANCE) * max_count).max(min_count)
        };
        let variance = curve.variance_at(self.bins[bin_range.start + bin_range.len() / 2].centre);
        ExpectedCounts {
            counts: self.bins[bin_range].iter().zip(fitted).map(predict_clamped).collect(),
            relative_variance: Some(variance),
        }
    }
}

/// Yields increasing margins to exclude on each side of `bin_count` bins. A narrow margin gives an
/// interpolation with low variance, but the edges of the anomaly may bias it.
fn iter_margins(bin_count: usize) -> impl Iterator<Item = usize> {
    let margins = [bin_count.div_ceil(4), bin_count * 3 / 4 + 1, 2 * bin_count + 2];
    margins.into_iter().chain((bin_count >= 4).then_some(4 * bin_count))
}

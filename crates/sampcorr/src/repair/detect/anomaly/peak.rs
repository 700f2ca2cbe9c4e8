//! Detection of excesses that are high enough for a unimodal fit to take them as the mode.

use std::ops::Range;

use super::{AnomalySearch, Label, curve};
use crate::repair::Kind;
use crate::repair::statistics::{density_z_score, poisson_log_likelihood_ratio};
use crate::shape::{Cell, Shape};

/// An excess has at least this multiple of the expected density.
const MIN_EXCESS_RATIO: f64 = 1.1;
/// The minimum number of rows in a spike, and of bins in a histogram that has one.
const MIN_SPIKE_ROW_COUNT: f64 = 3.0;
const MIN_BIN_COUNT: usize = 4;
/// A spike with less than this multiple of an adjacent excess's density is part of it.
const MIN_SEPARATE_DENSITY_RATIO: f64 = 3.0;
/// The penalty of an excess that only a smooth curve shows, as a multiple of a single bin's.
const CURVE_PENALTY_FACTOR: f64 = 2.0;
/// The fraction of a false mode's bins that must remain after its endpoints are refined.
const MIN_COVERED_FRACTION: f64 = 0.75;
/// The z-score by which a false mode exceeds both sides.
const FALSE_MODE_Z_SCORE: f64 = 5.0;
/// With more candidate spikes on slopes than this, the density is rough, and none is marked.
const MAX_SLOPE_SPIKE_COUNT: usize = 8;
/// The z-score from which a density is significantly above another.
const INCREASE_Z_SCORE: f64 = 3.0;

impl AnomalySearch<'_> {
    /// Labels the bins that are significantly above their neighbours. This precedes the first fit,
    /// which would take a high spike as the mode.
    pub(super) fn mark_spikes(&mut self) {
        let z_threshold = (2.0 * self.scan.penalty(1) * self.scan.dispersion).sqrt() - 1.0;
        for (i, bin) in self.bins.iter().enumerate() {
            let exceeds_neighbour = |offset: isize| {
                let j = i.wrapping_add_signed(offset);
                self.bins.get(j).filter(|_| self.labels[j] != Label::Masked).is_none_or(|other| {
                    bin.count * other.width > MIN_EXCESS_RATIO * other.count * bin.width
                        && density_z_score(bin, other) > z_threshold
                })
            };
            // One of the two neighbours at distance 2 may be another spike.
            let mut failed_offsets =
                [-1, 1, -2, 2].into_iter().filter(|&offset| !exceeds_neighbour(offset));
            let is_spike = match (failed_offsets.next(), failed_offsets.next()) {
                (None, _) => true,
                (Some(offset), None) => {
                    (2..self.bins.len().saturating_sub(2)).contains(&i) && offset.abs() == 2
                }
                _ => false,
            };
            if is_spike
                && bin.count >= MIN_SPIKE_ROW_COUNT
                && self.bins.len() >= MIN_BIN_COUNT
                && self.labels[i] == Label::Inlier
            {
                self.labels[i] = Label::Spike;
            }
        }
    }

    /// Merges each spike into an adjacent excess of similar density. A spike in
    /// the first or last bin stays separate, because it may be a cap.
    pub(super) fn merge_spikes_into_excesses(&mut self) {
        const EXCESS: Label = Label::Anomalous(Kind::Excess);
        for i in 1..self.labels.len().saturating_sub(1) {
            let density = |j: usize| self.bins[j].density();
            let is_similar_excess = |&j: &usize| {
                self.labels[j] == EXCESS && MIN_SEPARATE_DENSITY_RATIO * density(j) > density(i)
            };
            if self.labels[i] == Label::Spike && [i - 1, i + 1].iter().any(is_similar_excess) {
                self.labels[i] = EXCESS;
            }
        }
    }

    /// Marks the bins around the fitted mode as an excess if the other bins have a different mode.
    pub(super) fn mark_false_mode(&mut self) {
        if *self.shape != Shape::Unimodal {
            return;
        }
        let (excluded_mask, fit) = self.fit_inliers();
        let Some(candidate) = self.find_false_mode_candidate(&fit, &excluded_mask) else {
            return;
        };
        let refined = self.refine_endpoints(candidate.clone(), Kind::Excess).bin_range;
        // A true mode also exceeds both sides, but a smooth curve explains most of its range.
        let covers_candidate = candidate.clone().filter(|i| refined.contains(i)).count() as f64
            >= MIN_COVERED_FRACTION * candidate.len() as f64;
        if covers_candidate
            && self.is_excess_on_slope(refined.clone(), &self.build_mask(refined.clone()))
        {
            self.mark_range(refined, Kind::Excess);
        }
    }

    /// Marks spikes on a steep slope, which are significant against a smooth curve but not against
    /// the shape. The corner of a step looks the same, so they are marked only if one is significantly
    /// above both neighbours or the column has other spikes away from its ends.
    pub(super) fn mark_spikes_on_slopes(&mut self) {
        if self.is_parametric() {
            return;
        }
        let threshold = CURVE_PENALTY_FACTOR * self.scan.penalty(1) * self.scan.dispersion;
        let density = |i: usize| self.bins[i].density();
        let inliers = (0..self.bins.len()).filter(|&i| self.labels[i] == Label::Inlier);
        let max_density = inliers.map(density).fold(0.0, f64::max);
        let exceeds_geometric_mean = |&i: &usize| {
            let observed = self.bins[i].count;
            let expected = (density(i - 1) * density(i + 1)).sqrt() * self.bins[i].width;
            observed > MIN_EXCESS_RATIO * expected
                && (observed - expected).powi(2) > 2.0 * threshold * observed
        };
        let candidates: Vec<usize> = (2..self.bins.len().saturating_sub(2))
            .filter(|&i| {
                self.labels[i - 1..=i + 1] == [Label::Inlier; 3] && density(i) < max_density
            })
            .filter(exceeds_geometric_mean)
            .collect();
        if candidates.is_empty() || candidates.len() > MAX_SLOPE_SPIKE_COUNT {
            return;
        }
        let mut excluded_mask = self.build_mask(0..0);
        candidates.iter().for_each(|&i| excluded_mask[i] = true);
        let is_spike = |&i: &usize| {
            let Some(curve) = curve::interpolate_log_density(
                self.bins,
                &excluded_mask,
                i..i + 1,
                self.scan.dispersion,
            ) else {
                return false;
            };
            let is_sloped =
                curve.test_slope_sign([i - 1, i + 1].map(|j| self.bins[j].centre)).is_some();
            is_sloped
                && poisson_log_likelihood_ratio(
                    self.bins[i].count,
                    curve.predict_count(&self.bins[i]),
                ) > threshold
        };
        let spikes: Vec<usize> = candidates.into_iter().filter(is_spike).collect();
        let is_local_maximum = |&i: &usize| {
            [i - 1, i + 1]
                .iter()
                .all(|&j| density_z_score(&self.bins[i], &self.bins[j]) > INCREASE_Z_SCORE)
        };
        if self.labels[1..self.bins.len() - 1].contains(&Label::Spike)
            || spikes.iter().any(is_local_maximum)
        {
            spikes.into_iter().for_each(|i| self.labels[i] = Label::Spike);
        }
    }

    /// Finds the narrowest range around the mode of `fit` whose density is significantly above
    /// that on both sides. Returns `None` unless the shape is unimodal.
    pub(super) fn find_false_mode_candidate(
        &self,
        fit: &[f64],
        excluded_mask: &[bool],
    ) -> Option<Range<usize>> {
        if *self.shape != Shape::Unimodal {
            return None;
        }
        let densities: Vec<f64> =
            fit.iter().zip(self.bins).map(|(count, bin)| count / bin.width).collect();
        let inliers = (0..fit.len()).filter(|&i| !excluded_mask[i]);
        let mode = inliers.max_by(|&a, &b| densities[a].total_cmp(&densities[b]))?;
        let mut prefix_sums = vec![(0.0, 0.0); fit.len() + 1];
        for (i, bin) in self.bins.iter().enumerate() {
            let (width, count) = if excluded_mask[i] { (0.0, 0.0) } else { (bin.width, bin.count) };
            prefix_sums[i + 1] = (prefix_sums[i].0 + width, prefix_sums[i].1 + count);
        }
        let merge_range = |start: usize, end: usize| {
            let (start, end) = (prefix_sums[start], prefix_sums[end.min(fit.len())]);
            Cell { centre: 0.0, width: end.0 - start.0, count: end.1 - start.1 }
        };
        let (mut run, mut best) = (mode..mode + 1, (FALSE_MODE_Z_SCORE, None::<Range<usize>>));
        while run.len() <= fit.len() / 3 {
            let (inside, side_len) = (merge_range(run.start, run.end), run.len().div_ceil(2));
            let sides = [
                merge_range(run.start.saturating_sub(side_len), run.start),
                merge_range(run.end, run.end + side_len),
            ];
            let nonempty_sides = sides.iter().filter(|side| side.width > 0.0);
            let z_scores = nonempty_sides.map(|side| density_z_score(&inside, side));
            let score = z_scores.fold(f64::MAX, f64::min) / self.scan.dispersion.sqrt();
            if score > best.0 {
                best = (score, Some(run.clone()));
            } else if best.1.as_ref().is_some_and(|best| 2 * run.len() > 3 * best.len() + 2) {
                return best.1;
            }
            let extends_left = run.end == fit.len()
                || (run.start > 0 && densities[run.start - 1] > densities[run.end]);
            run = if extends_left { run.start - 1..run.end } else { run.start..run.end + 1 };
        }
        None
    }

    /// Returns `true` if `bin_range` is significantly above a smooth curve that is monotone across
    /// it. Near the mode, where the slope is small, this test has more power than the shape alone.
    pub(super) fn is_excess_on_slope(
        &self,
        bin_range: Range<usize>,
        excluded_mask: &[bool],
    ) -> bool {
        if *self.shape != Shape::Unimodal {
            return false;
        }
        let Some(curve) = curve::interpolate_log_density(
            self.bins,
            excluded_mask,
            bin_range.clone(),
            self.scan.dispersion,
        ) else {
            return false;
        };
        let Range { start, end } = bin_range;
        let adjacent = [start.saturating_sub(1), end.min(self.bins.len() - 1)];
        let Some(slope_sign) = curve.test_slope_sign(adjacent.map(|i| self.bins[i].centre)) else {
            return false;
        };
        let observed: f64 = self.bins[start..end].iter().map(|bin| bin.count).sum();
        let expected: f64 = self.bins[start..end].iter().map(|bin| curve.predict_count(bin)).sum();
        let is_significant = observed > MIN_EXCESS_RATIO * expected
            && poisson_log_likelihood_ratio(observed, expected)
                > CURVE_PENALTY_FACTOR * self.scan.penalty(1) * self.scan.dispersion;
        let merge_range = |start: usize, end: usize| {
            let [start, end] = [start, end].map(|index| index.min(self.bins.len()));
            curve::merge_inliers(&self.bins[start..end], &excluded_mask[start..end])
        };
        // A sharp true mode also exceeds the curve, but the density increases towards it.
        let side_len = bin_range.len().div_ceil(4);
        let (near, far) = if slope_sign < 0.0 {
            let [near_start, far_start] = [side_len, 2 * side_len].map(|k| start.saturating_sub(k));
            (merge_range(near_start, start), merge_range(far_start, near_start))
        } else {
            (merge_range(end, end + side_len), merge_range(end + side_len, end + 2 * side_len))
        };
        is_significant && far.width > 0.0 && density_z_score(&near, &far) < INCREASE_Z_SCORE
    }
}

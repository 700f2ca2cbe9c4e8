//! Stepwise proposal of the heaping bases. Each base is tested jointly over its multiples.

use libm::{exp, log};

use super::candidates::{list_candidates, prefilter_sizes};
use super::evidence::{Contrast, Evidence, MIN_HEAP_COUNT};
use super::{Bases, INDEX_TOLERANCE, is_power_of_ten};
use crate::repair::detect::inliers::Inliers;
use crate::repair::detect::priors::HEAPING_DELTA_FRACTION;
use crate::repair::grid::Grid;
use crate::repair::sketch::ClippedCounts;
use crate::repair::{EmpiricalDistribution, Heaping};
use crate::shape::Shape;

/// A base with more controls than this per period is compared with their mean instead of in pairs.
const MAX_PAIRED_CONTROL_COUNT: i64 = 25;

/// Multiples are tested between the quantiles at this probability and at its complement.
const TAIL_PROBABILITY: f64 = 0.002;
/// For z ≥ 3, a standard normal variable exceeds z with probability below exp(−z²/2) over this.
const NORMAL_TAIL_DIVISOR: f64 = 8.0;
/// The minimum threshold for the z-score of a base, at any false-positive rate.
const MIN_Z_THRESHOLD: f64 = 4.0;
/// The threshold for a declared base, which needs only to show that there is something to undo.
const DECLARED_Z_THRESHOLD: f64 = 2.5;
/// A base may be masked by another that is within this factor of it.
const MAX_MASKING_RATIO: i64 = 3;
/// The counts are cached if the grid has at most this many points per distinct value.
const MAX_CACHED_POINTS_PER_VALUE: i64 = 8;

/// Up to this many rows, a unit conversion may be too faint to be proposed as one.
const MAX_SMALL_ROW_COUNT: f64 = 500.0;
/// Remainders are then compared in this many parts of a base.
const REMAINDER_RESOLUTION: i64 = 1000;
/// The z-score from which two counts differ significantly.
const DIFFERENT_Z_SCORE: f64 = 3.0;
/// A count within this z-score of the range of its two neighbours may lie on their slope.
const SLOPE_Z_SCORE: f64 = 2.0;
/// The counts of the nearest and the next pair of controls from which curvature is corrected for.
const MIN_CUBIC_COUNTS: [f64; 2] = [100.0, 10.0];
/// The ratio to its neighbours from which an entry of a table is a local maximum.
const MIN_TABLE_PEAK_RATIO: f64 = 1.02;
/// A continuous column is treated as having at most this many points per period.
const MAX_POINTS_PER_PERIOD: f64 = 1e4;
/// The number of controls from which their rate of collisions is estimated.
const COLLISION_SAMPLE_SIZE: usize = 64;

/// Returns the bases on which `inliers` may be heaped, if any. Declared bases are returned together
/// if the multiples of one have an excess.
pub(in crate::repair::detect) fn propose_bases(inliers: &Inliers) -> Option<Bases> {
    let Inliers { options, excluded_values, column, clipped, grid, .. } = inliers;
    let repeated =
        column.iter_repeated_bins().filter(|(_, bin)| bin.is_point() && bin.weight >= 2.0);
    if repeated.take(MIN_HEAP_COUNT).count() < MIN_HEAP_COUNT || options.heaping == Heaping::Off {
        return None;
    }
    let central_range =
        (clipped.quantile(TAIL_PROBABILITY), clipped.quantile(1.0 - TAIL_PROBABILITY));
    let candidates = list_candidates(&options.heaping, grid, central_range, column.total_weight())?;
    let prefiltered_sizes = prefilter_sizes(clipped, grid, &candidates);
    if prefiltered_sizes.is_empty() {
        return None;
    }
    let mut test = HeapingTest {
        column,
        clipped,
        grid,
        excluded_values,
        shape: &options.shape,
        central_range,
        bases: &candidates,
        cached_counts: Vec::new(),
        cache_start: 0,
        inverse_step: 0.0,
    };
    test.fill_cache();
    if matches!(options.heaping, Heaping::Bases(_)) {
        let is_heaped = |&size: &i64| {
            let pooled_z_score = test.collect_evidence(size, &[]).compute_pooled_z_score();
            pooled_z_score.max(test.score_base(size, &[])) > DECLARED_Z_THRESHOLD
        };
        return prefiltered_sizes.iter().any(is_heaped).then(|| candidates.clone());
    }
    let base_delta = HEAPING_DELTA_FRACTION * options.delta / candidates.sizes.len() as f64;
    let z_threshold =
        (-2.0 * log(NORMAL_TAIL_DIVISOR * base_delta)).max(MIN_Z_THRESHOLD.powi(2)).sqrt();
    let sizes = test.select_sizes(&prefiltered_sizes, z_threshold)?;
    Some(Bases { sizes, ..candidates })
}

/// The data on which bases are tested. All integer values are in the units of `bases`.
struct HeapingTest<'a> {
    column: &'a EmpiricalDistribution,
    clipped: &'a ClippedCounts,
    grid: &'a Grid,
    excluded_values: &'a [f64],
    shape: &'a Shape,
    /// The range in which multiples are tested.
    central_range: (f64, f64),
    bases: &'a Bases,
    /// The results of [`Self::get_count`] at consecutive grid points from `cache_start`.
    cached_counts: Vec<Option<f64>>,
    cache_start: i64,
    /// The reciprocal of the grid step.
    inverse_step: f64,
}

impl HeapingTest<'_> {
    /// Selects the bases whose z-score exceeds `z_threshold`, starting with one of `initial_sizes`.
    fn select_sizes(&self, initial_sizes: &[i64], z_threshold: f64) -> Option<Vec<i64>> {
        let mut sizes: Vec<i64> = Vec::new();
        loop {
            let eligible = if sizes.is_empty() { initial_sizes } else { &self.bases.sizes };
            let unselected = eligible.iter().filter(|size| !sizes.contains(size));
            let scores = unselected.map(|&size| (self.score_base(size, &sizes), size));
            match scores.filter(|score| score.0 > z_threshold).max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, size)) => sizes.push(size),
                None => break,
            }
        }
        if sizes.iter().all(|&size| self.has_frequent_nonzero_remainder(size)) {
            return None;
        }
        // Backward elimination: a base may have been significant only because of a later divisor.
        sizes.sort_unstable();
        for size in sizes.clone().into_iter().rev() {
            let others: Vec<i64> = sizes.iter().copied().filter(|&other| other != size).collect();
            if !others.is_empty() && self.score_base(size, &others) < z_threshold {
                sizes = others;
            }
        }
        // Heaping on 5 nearly always comes with heaping on 10, which therefore gets a weaker test.
        let is_heaped = |&size: &i64| {
            is_power_of_ten(size)
                && !sizes.contains(&size)
                && self.collect_evidence(size, &sizes).passes_weak_test()
        };
        let doubled_sizes: Vec<i64> = sizes.iter().map(|size| 2 * size).filter(is_heaped).collect();
        sizes.extend(doubled_sizes);
        sizes.sort_unstable();
        Some(sizes)
    }

    /// Returns the z-score of the base `size`, conditional on the `selected` bases. If two of its
    /// multiples are significant, heaping on an unrelated base may mask the others, so the score
    /// is maximized over also conditioning on one such base.
    fn score_base(&self, size: i64, selected: &[i64]) -> f64 {
        let evidence = self.collect_evidence(size, selected);
        let has_two_heaps =
            evidence.contrasts.iter().filter(|c| c.is_significant()).take(2).count() == 2;
        let is_unrelated = |other: &&i64| {
            size % **other != 0
                && **other % size != 0
                && (size / MAX_MASKING_RATIO..=MAX_MASKING_RATIO * size).contains(other)
        };
        let others = self.bases.sizes.iter().filter(is_unrelated).filter(|_| has_two_heaps);
        let score_given = |&other: &i64| {
            self.collect_evidence(size, &[selected, &[other]].concat()).combine_z_scores()
        };
        others.map(score_given).fold(evidence.combine_z_scores(), f64::max)
    }

    /// Collects the contrasts for the base `size`, controlling for the `selected` bases.
    fn collect_evidence(&self, size: i64, selected: &[i64]) -> Evidence {
        let divisor = selected.iter().copied().filter(|other| size % other == 0).max();
        let spacing = divisor.or_else(|| self.bases.to_units(self.grid.step()?));
        let non_divisors: Vec<i64> =
            selected.iter().copied().filter(|other| size % other != 0).collect();
        let is_confounded = |units: i64| non_divisors.iter().any(|base| units % base == 0);
        let build_contrast = |multiple: i64| {
            let observed = self.get_count(multiple).filter(|_| !is_confounded(multiple))?;
            let step = self.grid.step_at(self.bases.to_value(multiple));
            match spacing.filter(|&spacing| size / spacing <= MAX_PAIRED_CONTROL_COUNT) {
                Some(spacing) if step <= self.bases.to_value(spacing) => {
                    let distances = (1..size / spacing * 2)
                        .map(|k| k * spacing)
                        .filter(|&d| d != size)
                        .filter(|d| !is_confounded(multiple - d) && !is_confounded(multiple + d));
                    self.compare_with_pairs(multiple, observed, size, distances, divisor.is_some())
                }
                _ => self.compare_with_mean(multiple, observed, size, divisor),
            }
        };
        let indices = self.select_multiples(size).into_iter();
        let contrasts = indices.filter_map(|index| build_contrast(index * size));
        Evidence {
            contrasts: contrasts.filter(|contrast| contrast.total_count() > 0.0).collect(),
            has_shared_controls: spacing.is_some_and(|spacing| size == 2 * spacing),
        }
    }

    /// Returns the indices of the multiples of `size` to test: all of them if they are few, and
    /// otherwise runs of consecutive multiples at evenly spaced quantiles.
    fn select_multiples(&self, size: i64) -> Vec<i64> {
        /// The length of a run, and also the number of runs.
        const RUN_LEN: i64 = 16;
        let all_indices = self.bases.find_multiples(size, self.central_range);
        if all_indices.end() - all_indices.start() < RUN_LEN * RUN_LEN {
            return all_indices.collect();
        }
        let run_at = |k: i64| {
            let quantile = self.clipped.quantile((k as f64 + 0.5) / RUN_LEN as f64);
            let centre = *self.bases.find_multiples(size, (quantile, quantile)).start();
            centre - RUN_LEN / 2..centre + RUN_LEN / 2
        };
        let mut indices: Vec<i64> =
            (0..RUN_LEN).flat_map(run_at).filter(|index| all_indices.contains(index)).collect();
        indices.sort_unstable();
        indices.dedup();
        indices
    }

    /// Returns `true` if the column is small, and some non-zero remainder modulo `size`
    /// is about as frequent as 0. That indicates a unit conversion with too few rows to be
    /// detected as one: 65 to 73 inches are 165, 168, 170, 173, … cm.
    fn has_frequent_nonzero_remainder(&self, size: i64) -> bool {
        if self.column.total_weight() > MAX_SMALL_ROW_COUNT {
            return false;
        }
        let mut remainder_counts = std::collections::BTreeMap::new();
        for bin in self.column.bins().iter().filter(|bin| bin.is_point()) {
            let part_count =
                (REMAINDER_RESOLUTION as f64 * bin.low / self.bases.to_value(size)).round() as i64;
            *remainder_counts.entry(part_count.rem_euclid(REMAINDER_RESOLUTION)).or_insert(0.0) +=
                bin.weight;
        }
        let zero_count = remainder_counts.remove(&0).unwrap_or(0.0);
        let max_other_count = remainder_counts.into_values().fold(0.0, f64::max);
        zero_count - max_other_count < DIFFERENT_Z_SCORE * f64::sqrt(zero_count + max_other_count)
    }

    /// Returns the count at `units`, or `None` if it is unknown or no evidence about rounding.
    #[inline(always)]
    fn get_count(&self, units: i64) -> Option<f64> {
        let index = (units - self.cache_start) as f64 * self.inverse_step + 0.5;
        match self.cached_counts.get(index as usize).filter(|_| index >= 0.0) {
            Some(&count) => count,
            None => self.get_uncached_count(units),
        }
    }

    #[inline(never)]
    fn get_uncached_count(&self, units: i64) -> Option<f64> {
        self.filter_count(units, |value| self.column.weight_at(value))
    }

    /// Caches the count at every grid point, unless the grid is much larger than the column.
    fn fill_cache(&mut self) -> Option<()> {
        let step = self.bases.to_units(self.grid.step()?).filter(|&step| step > 0)?;
        let indices = self.bases.find_multiples(step, self.column.range()?);
        if indices.end() - indices.start()
            > MAX_CACHED_POINTS_PER_VALUE * self.column.bins().len() as i64
        {
            return None;
        }
        (self.cache_start, self.inverse_step) = (indices.start() * step, 1.0 / step as f64);
        let mut remaining = self.column.bins();
        let mut count_at = |value: f64| {
            remaining = &remaining[remaining.iter().take_while(|bin| bin.high < value).count()..];
            remaining.first().map_or(Some(0.0), |bin| bin.weight_at(value))
        };
        self.cached_counts =
            indices.map(|index| self.filter_count(index * step, &mut count_at)).collect();
        Some(())
    }

    /// Returns `count_at` the value of `units`, or `None` if that value is out of range, is
    /// excluded, or lies near a local maximum of a [`Shape::Pmf`] table.
    fn filter_count(&self, units: i64, count_at: impl FnOnce(f64) -> Option<f64>) -> Option<f64> {
        let value = self.bases.to_value(units);
        let (low, high) = self.column.range()?;
        let is_informative =
            (low..=high).contains(&value) && !self.excluded_values.contains(&value);
        let count = count_at(value).filter(|_| is_informative)?;
        let Shape::Pmf(table) = self.shape else { return Some(count) };
        // A table may itself give round values a higher probability, which is not heaping.
        let entries = table.entries();
        let i = entries.binary_search_by(|entry| entry.0.total_cmp(&value)).ok()?;
        let window = &entries[i.saturating_sub(2)..entries.len().min(i + 3)];
        let is_smooth =
            window.array_windows().all(|[a, b, c]| b.1 <= MIN_TABLE_PEAK_RATIO * a.1.max(c.1));
        is_smooth.then_some(count)
    }

    /// Compares the count `observed` at `multiple` with the pairs of controls at ± `distances`.
    /// `has_divisor` is set if the controls are multiples of a selected base that divides `size`.
    fn compare_with_pairs(
        &self,
        multiple: i64,
        observed: f64,
        size: i64,
        distances: impl Iterator<Item = i64>,
        has_divisor: bool,
    ) -> Option<Contrast> {
        let get_pair =
            |d: i64| Some((d, self.get_count(multiple - d)?, self.get_count(multiple + d)?));
        let mut pairs = distances.filter_map(get_pair);
        let (near_distance, left, right) = pairs.next().filter(|pair| 2 * pair.0 <= size)?;
        // A count between two significantly different neighbours may be a step in the density.
        let (lower, higher) = (left.min(right), left.max(right));
        let is_on_slope = higher - lower > DIFFERENT_Z_SCORE * (left + right).sqrt()
            && (lower - SLOPE_Z_SCORE * (2.0 * lower).sqrt()
                ..higher + SLOPE_Z_SCORE * (2.0 * higher).sqrt())
                .contains(&observed);
        if is_on_slope && !has_divisor {
            let masked_ratio = Some((higher / lower).sqrt());
            return Some(Contrast {
                observed,
                baseline: observed,
                control_count: 2.0,
                masked_ratio,
            });
        }
        let (mut sum, mut control_count) = (left + right, 2.0);
        for (far_distance, far_left, far_right) in pairs {
            if control_count == 2.0
                && lower >= MIN_CUBIC_COUNTS[0]
                && far_left.min(far_right) >= MIN_CUBIC_COUNTS[1]
            {
                // At these counts the curvature of the density would bias the mean, so the
                // log-counts are interpolated with a cubic.
                let weight = 1.0 / (1.0 - (near_distance as f64 / far_distance as f64).powi(2));
                let log_sum =
                    weight * log(left * right) + (1.0 - weight) * log(far_left * far_right);
                let control_count = 2.0 / (weight * weight + (1.0 - weight).powi(2));
                let baseline = exp(0.5 * log_sum);
                return Some(Contrast { observed, baseline, control_count, masked_ratio: None });
            }
            if 2 * far_distance >= size {
                break;
            }
            (sum, control_count) = (sum + far_left + far_right, control_count + 2.0);
        }
        Some(Contrast {
            observed,
            baseline: sum / control_count,
            control_count,
            masked_ratio: None,
        })
    }

    /// Compares the count `observed` at `multiple` with the mean count within `size` / 2 of it, per
    /// multiple of `divisor` or per grid point.
    fn compare_with_mean(
        &self,
        multiple: i64,
        observed: f64,
        size: i64,
        divisor: Option<i64>,
    ) -> Option<Contrast> {
        let (value, base) = (self.bases.to_value(multiple), self.bases.to_value(size));
        let (low, high) = self.column.range()?;
        let spacing = divisor.map_or(0.0, |divisor| self.bases.to_value(divisor));
        let spacing = spacing.max(self.grid.step_at(value)).max(base / MAX_POINTS_PER_PERIOD);
        let radius = (0.5 * base).min(value - low).min(high - value);
        if radius < 2.0 * spacing {
            return None;
        }
        // The side with more rows sets the baseline, so that a slope or a step is not a heap.
        let below = self.column.weight_in(value - radius..value);
        let above = self.column.weight_in(value.next_up()..(value + radius).next_up());
        let window_count = 2.0 * below.max(above);
        // If other values repeat too, such as thirds, their collision rate bounds `control_count`.
        let controls = self.column.get_overlapping_bins(value - radius..value + radius).iter();
        let controls = controls
            .filter(|bin| bin.is_point() && bin.low != value)
            .take(if observed > 0.0 { COLLISION_SAMPLE_SIZE } else { 0 });
        let (collision_count, row_count) = controls.fold((0.0, f64::MIN_POSITIVE), |sum, bin| {
            (sum.0 + bin.weight * (bin.weight - 1.0), sum.1 + bin.weight)
        });
        let point_count = 2.0 * (radius / spacing + INDEX_TOLERANCE).floor();
        let control_count = point_count.min(window_count * row_count / collision_count).max(1.0);
        let baseline = window_count / control_count;
        Some(Contrast { observed, baseline, control_count, masked_ratio: None })
    }
}

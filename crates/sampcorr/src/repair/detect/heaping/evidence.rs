//! The test statistic for heaping on one base: its multiples compared with control values.

use crate::repair::statistics::binomial_log_likelihood_ratio;

/// The maximum z-score of a multiple with 0, 1 or 2 adjacent multiples whose z-score is over 1.
/// The clipping keeps an isolated spike from being detected as heaping.
const MAX_Z_SCORES: [f64; 3] = [1.5, 3.0, 4.0];

/// The z-scores from which one multiple shows a slight, a moderate, a clear and an extreme excess.
const SLIGHT_Z_SCORE: f64 = 1.0;
const MODERATE_Z_SCORE: f64 = 2.0;
const CLEAR_Z_SCORE: f64 = 3.0;
const EXTREME_Z_SCORE: f64 = 8.0;
/// The relative error of an interpolated baseline, at any sample size.
const INTERPOLATION_ERROR: f64 = 0.02;
/// The minimum ratio of the multiples' counts to their baselines.
const MIN_HEAPING_RATIO: f64 = 1.08;
/// That minimum if every second value is a multiple, so that the ratio is measured more precisely.
const MIN_SHARED_HEAPING_RATIO: f64 = 1.04;
/// The factor by which shared controls inflate the variance of the combined z-score.
const SHARED_VARIANCE_INFLATION: f64 = 1.3;
/// A contrast has full weight from this many rows, or from a third of the mean if that is more.
const MIN_FULL_WEIGHT_COUNT: f64 = 20.0;
/// The number of multiples that must show an excess, since two spikes may be round by chance.
pub(super) const MIN_HEAP_COUNT: usize = 3;
/// Beside an extreme excess, those must be clear, or this many must be slight.
const MIN_SLIGHT_HEAP_COUNT: usize = 8;
/// The minimum heaping ratio and pooled z-score of a base with a high prior probability.
const MIN_WEAK_HEAPING_RATIO: f64 = 1.1;
const WEAK_Z_SCORE: f64 = 1.6;
/// With this many rows on its multiples, most of them must also show a moderate excess.
const LARGE_ROW_COUNT: f64 = 2000.0;

/// The comparison of one multiple with its controls: nearby values that are equally round with
/// respect to the other bases.
pub(super) struct Contrast {
    /// The count at the multiple.
    pub observed: f64,
    /// The count at the multiple without heaping, estimated from the controls.
    pub baseline: f64,
    /// The effective number of controls of which `baseline` is the mean.
    pub control_count: f64,
    /// If the multiple lies within a slope, the largest heaping ratio that the slope would mask.
    pub masked_ratio: Option<f64>,
}

impl Contrast {
    /// The count at the multiple and its controls.
    pub fn total_count(&self) -> f64 {
        self.observed + self.baseline * self.control_count
    }

    pub fn is_significant(&self) -> bool {
        self.observed - self.baseline > CLEAR_Z_SCORE * self.baseline.sqrt()
            && self.z_score() > CLEAR_Z_SCORE
    }

    fn z_score(&self) -> f64 {
        if (self.observed - self.baseline).abs() < INTERPOLATION_ERROR * self.baseline {
            return 0.0;
        }
        let expected = self.total_count() / (1.0 + self.control_count);
        let ratio = binomial_log_likelihood_ratio(self.observed, expected, self.total_count());
        (2.0 * ratio).sqrt().copysign(self.observed - expected)
    }
}

/// The contrasts at the multiples of one base, in ascending order of value.
pub(super) struct Evidence {
    pub contrasts: Vec<Contrast>,
    /// Whether adjacent multiples have a control in common, which correlates their contrasts.
    pub has_shared_controls: bool,
}

impl Evidence {
    fn heaping_ratio(&self) -> f64 {
        let (observed, baseline) = self.sum_counts();
        observed / baseline
    }

    /// Sums the observed and the baseline counts of the multiples that no slope masks.
    fn sum_counts(&self) -> (f64, f64) {
        self.contrasts
            .iter()
            .filter(|contrast| contrast.masked_ratio.is_none())
            .fold((0.0, 0.0), |sum, contrast| {
                (sum.0 + contrast.observed, sum.1 + contrast.baseline)
            })
    }

    /// Combines the clipped z-scores of the multiples by Stouffer's weighted method. Returns 0 if
    /// the heaping ratio is negligible or fewer than three multiples show an excess.
    pub fn combine_z_scores(&self) -> f64 {
        let ratio = self.heaping_ratio();
        let (min_ratio, variance_inflation) = match self.has_shared_controls {
            true => (MIN_SHARED_HEAPING_RATIO, SHARED_VARIANCE_INFLATION),
            false => (MIN_HEAPING_RATIO, 1.0),
        };
        if ratio.is_nan() || ratio < min_ratio {
            return 0.0;
        }
        let z_scores: Vec<f64> = self.contrasts.iter().map(Contrast::z_score).collect();
        let (mut sum, mut variance, mut negative_squares) = (0.0, 0.0, 0.0);
        let total_count: f64 = self.contrasts.iter().map(Contrast::total_count).sum();
        let full_weight_count =
            (total_count / (3 * z_scores.len()) as f64).max(MIN_FULL_WEIGHT_COUNT);
        // A multiple on a slope counts against the base only if `ratio` would be visible there.
        let is_informative = |(_, contrast): &(usize, &Contrast)| {
            contrast.masked_ratio.is_none_or(|masked_ratio| masked_ratio < ratio)
        };
        for (i, contrast) in self.contrasts.iter().enumerate().filter(is_informative) {
            let heaped_neighbour_count = [i.wrapping_sub(1), i + 1]
                .iter()
                .filter(|&&j| z_scores.get(j) > Some(&SLIGHT_Z_SCORE))
                .count();
            let z = z_scores[i].clamp(-MAX_Z_SCORES[1], MAX_Z_SCORES[heaped_neighbour_count]);
            let weight = (contrast.total_count() / full_weight_count).min(1.0);
            (sum, variance) = (sum + z * weight.sqrt(), variance + weight);
            negative_squares += weight * z.min(0.0).powi(2);
        }
        // Overdispersion inflates z-scores of both signs, so the negative ones estimate it.
        let variance = variance.max(2.0 * negative_squares) * variance_inflation;
        let count_above = |threshold: f64| z_scores.iter().filter(|&&z| z > threshold).count();
        let has_enough_heaps = count_above(SLIGHT_Z_SCORE) >= MIN_HEAP_COUNT
            && (count_above(EXTREME_Z_SCORE) == 0
                || count_above(CLEAR_Z_SCORE) >= MIN_HEAP_COUNT
                || count_above(SLIGHT_Z_SCORE) >= MIN_SLIGHT_HEAP_COUNT);
        if has_enough_heaps { sum / variance.sqrt() } else { 0.0 }
    }

    /// The z-score of the pooled counts of the multiples against their baselines.
    pub fn compute_pooled_z_score(&self) -> f64 {
        let (observed, baseline) = self.sum_counts();
        (observed - baseline) / (observed + baseline).max(1.0).sqrt()
    }

    /// Tests the pooled counts at a lower threshold, for a base with a high prior probability.
    pub fn passes_weak_test(&self) -> bool {
        let moderate_count =
            self.contrasts.iter().filter(|c| c.z_score() > MODERATE_Z_SCORE).count();
        let is_localized =
            self.sum_counts().0 > LARGE_ROW_COUNT && 2 * moderate_count <= self.contrasts.len();
        self.heaping_ratio() > MIN_WEAK_HEAPING_RATIO
            && self.compute_pooled_z_score() > WEAK_Z_SCORE
            && !is_localized
    }
}

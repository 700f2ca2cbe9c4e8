//! Selection of the rounding rule: to the nearest multiple, with one of three rules for ties, or
//! down.
//!
//! The rows that were not rounded show the density whatever the rule. Each heap should be
//! proportional to their count in its window, and the rule determines which window that is.

use libm::{exp, log1p};

use super::component::{BaseComponent, Multiple, RoundingRule};
use super::lattice::Lattice;
use crate::repair::detect::priors::{
    DECREASING_TREND_PENALTY, HEAP_VARIATION_COEFFICIENTS, HEAP_VARIATION_PENALTY,
    INCREASING_TREND_PENALTY, LONE_ZERO_HEAP_PENALTY, OUTLYING_HEAP_PENALTY, PARTIAL_END_PENALTY,
    ROUNDING_DOWN_PENALTY, TIE_RULE_PENALTY,
};
use crate::repair::statistics::{Count, poisson_log_likelihood_ratio};

/// The number of Newton steps for the slope of the log-odds of rounding.
const TREND_ITERATION_COUNT: usize = 3;
/// The maximum change of the log-odds over the whole column in one of those steps.
const MAX_TREND_STEP: f64 = 3.0;

/// Sets the rule, the gain and the predictions of each of `components` from the smoothed counts of
/// the `unrounded` rows. `unrounded_estimates` are those that the baselines include. Returns the
/// penalty of the rules.
pub(super) fn select_rules(
    components: &mut [BaseComponent],
    lattice: &Lattice,
    unrounded: &[f64],
    unrounded_estimates: &[f64],
) -> f64 {
    let compare_rules = |component: &BaseComponent| {
        let heaps = Heaps::new(component, lattice, unrounded);
        let fit_rule = |rule, penalty| heaps.fit_rule(rule, penalty);
        let has_ties = lattice.has_ties && component.period.is_multiple_of(2);
        let tie_rules = [RoundingRule::TiesUp, RoundingRule::TiesToEven].into_iter();
        let nearest = (tie_rules.filter(|_| has_ties))
            .map(|rule| fit_rule(rule, TIE_RULE_PENALTY))
            .fold(fit_rule(RoundingRule::TiesSplit, 0.0), RuleFit::min_by_loss);
        let down = fit_rule(RoundingRule::Down, ROUNDING_DOWN_PENALTY);
        (heaps.compute_loss_without_rounding(), [nearest, down])
    };
    let comparisons: Vec<_> = components.iter().map(compare_rules).collect();
    // All bases are rounded in the same direction.
    let sum_losses = |index: usize| comparisons.iter().map(|it| it.1[index].loss).sum::<f64>();
    let direction_index = usize::from(sum_losses(1) < sum_losses(0));
    let mut penalty = 0.0;
    for (component, (null_loss, fits)) in components.iter_mut().zip(&comparisons) {
        let (fit, base_index) = (&fits[direction_index], component.base_index);
        (component.rule, component.gain) = (fit.rule, null_loss - fit.loss);
        component.variation = fit.variation;
        penalty += fit.penalty;
        let owned = component.multiples.iter_mut().filter(|it| it.heap.base_index == base_index);
        for (multiple, &(mean, variance)) in owned.zip(&fit.predictions) {
            multiple.predicted_count = mean - unrounded_estimates[multiple.site_index];
            multiple.predicted_variance = variance;
        }
    }
    penalty
}

/// The fit of one rule to the heaps of one base.
struct RuleFit {
    rule: RoundingRule,
    penalty: f64,
    /// The negative log-likelihood of the heaps, plus `penalty`.
    loss: f64,
    /// The coefficient of variation of the odds of rounding among the heaps.
    variation: f64,
    /// The mean count of each heap, and the variance of that mean.
    predictions: Vec<(f64, f64)>,
}

impl RuleFit {
    fn min_by_loss(self, other: Self) -> Self {
        if other.loss < self.loss { other } else { self }
    }
}

/// The multiples of one base that no larger base divides.
struct Heaps<'a> {
    component: &'a BaseComponent,
    heaps: Vec<ObservedHeap<'a>>,
    /// The smoothed count of the unrounded rows at each site.
    unrounded: &'a [f64],
}

struct ObservedHeap<'a> {
    multiple: &'a Multiple,
    count: Count,
    /// The loss if the size of this heap is unrelated to that of the others.
    max_loss: f64,
    /// The fraction of the rows below the heap, on which the odds of rounding may depend.
    rank: f64,
    /// `false` at an end of the column, which may hold true zeros, a cap or no true value at all.
    is_informative: bool,
}

impl ObservedHeap<'_> {
    /// Returns the penalised loss under a predicted `mean` with this `variance`. The heap's own site
    /// is `own_fraction` of its window, and the heaps have this coefficient of `variation`.
    fn compute_loss(&self, (mean, variance): (f64, f64), own_fraction: f64, variation: f64) -> f64 {
        let loss = self.count.compute_mixed_loss(mean, variance, 1.0);
        if self.is_informative {
            return loss.min(self.max_loss);
        }
        let Multiple { heap, baseline_count, .. } = *self.multiple;
        let own_count = baseline_count + own_fraction.min(1.0) * (mean - baseline_count);
        let partial_losses = [mean - own_count, mean - 0.5 * own_count]
            .map(|mean| self.count.compute_mixed_loss(mean, variance, 1.0) + PARTIAL_END_PENALTY);
        let is_lone_zero = heap.value == 0.0 && variation == 0.0;
        let max_loss = self.max_loss + if is_lone_zero { LONE_ZERO_HEAP_PENALTY } else { 0.0 };
        partial_losses.into_iter().fold(loss.min(max_loss), f64::min)
    }
}

impl<'a> Heaps<'a> {
    fn new(component: &'a BaseComponent, lattice: &Lattice, unrounded: &'a [f64]) -> Self {
        let multiples = component.multiples.iter().filter(|multiple| component.owns(multiple));
        let total: f64 = multiples.clone().map(|multiple| multiple.window_count).sum();
        let mut cumulative = 0.0;
        let observe = |multiple: &'a Multiple| {
            let count = lattice.sites[multiple.site_index].count;
            cumulative += multiple.window_count;
            ObservedHeap {
                multiple,
                count: Count::new(count),
                max_loss: OUTLYING_HEAP_PENALTY + 0.5 * log1p(count),
                rank: (cumulative - 0.5 * multiple.window_count) / total.max(f64::MIN_POSITIVE),
                is_informative: !lattice.is_at_column_end(multiple.site_index),
            }
        };
        Self { component, heaps: multiples.map(observe).collect(), unrounded }
    }

    fn compute_loss_without_rounding(&self) -> f64 {
        let compute_loss = |heap: &ObservedHeap| {
            let loss = poisson_log_likelihood_ratio(heap.count.get(), heap.multiple.baseline_count);
            if heap.is_informative { loss } else { loss.min(heap.max_loss) }
        };
        self.heaps.iter().map(compute_loss).sum()
    }

    /// Fits `rule`, which has this `penalty`, with constant odds of rounding or, when rounding to the
    /// nearest multiple, with a trend in them.
    fn fit_rule(&self, rule: RoundingRule, penalty: f64) -> RuleFit {
        let sum_window =
            |heap: &ObservedHeap| self.component.sum_window(heap.multiple, rule, self.unrounded);
        let windows: Vec<f64> = self.heaps.iter().map(sum_window).collect();
        let fit_at_slope = |slope: f64, penalty: f64| {
            let (loss, variation, predictions) = self.predict_heaps(&windows, slope);
            RuleFit { rule, penalty, loss: loss + penalty, variation, predictions }
        };
        let constant = fit_at_slope(0.0, penalty);
        match if rule == RoundingRule::Down { 0.0 } else { self.fit_slope(&windows) } {
            0.0 => constant,
            slope @ 0.0.. => {
                constant.min_by_loss(fit_at_slope(slope, penalty + INCREASING_TREND_PENALTY))
            }
            slope => constant.min_by_loss(fit_at_slope(slope, penalty + DECREASING_TREND_PENALTY)),
        }
    }

    /// Fits the slope of the log-odds of rounding against the rank, by Poisson regression.
    fn fit_slope(&self, windows: &[f64]) -> f64 {
        let compute_moments = |get_weight: &dyn Fn(&ObservedHeap, f64) -> f64| {
            let (mut total, mut first, mut second) = (0.0, 0.0, 0.0);
            for (heap, &window) in self.heaps.iter().zip(windows).filter(|it| it.0.is_informative) {
                let weight = get_weight(heap, window);
                total += weight;
                (first, second) = (first + weight * heap.rank, second + weight * heap.rank.powi(2));
            }
            (first / total, second / total - (first / total).powi(2))
        };
        let (observed_mean, _) = compute_moments(&|heap, _| heap.multiple.rounded_count);
        let slope = (0..TREND_ITERATION_COUNT).fold(0.0, |slope: f64, _| {
            let (mean, variance) = compute_moments(&|heap, window| window * exp(slope * heap.rank));
            slope + ((observed_mean - mean) / variance).clamp(-MAX_TREND_STEP, MAX_TREND_STEP)
        });
        if slope.is_finite() { slope } else { 0.0 }
    }

    /// Returns the loss, the best variation among heaps and the predictions, if their `windows`
    /// hold these unrounded counts and the log-odds of rounding have this `slope`.
    fn predict_heaps(&self, windows: &[f64], slope: f64) -> (f64, f64, Vec<(f64, f64)>) {
        let iter_heaps = || self.heaps.iter().zip(windows);
        let exposures: Vec<f64> =
            iter_heaps().map(|(heap, window)| window * exp(slope * heap.rank)).collect();
        let informative = self.heaps.iter().zip(&exposures).filter(|it| it.0.is_informative);
        let (rounded_total, exposure_total) = informative
            .fold((0.0, 0.0), |sum, (heap, exposure)| {
                (sum.0 + heap.multiple.rounded_count, sum.1 + exposure)
            });
        let odds = if exposure_total > 0.0 { rounded_total / exposure_total } else { 0.0 };
        let iter_predictions = |variation: f64| {
            iter_heaps().zip(&exposures).map(move |((heap, window), exposure)| {
                let rounded = odds * exposure;
                // The count of the window is an estimate too.
                let variance = rounded.powi(2) * (variation.powi(2) + 1.0 / (1.0 + window));
                (heap.multiple.baseline_count + rounded, variance)
            })
        };
        let sum_losses = |variation: f64| -> f64 {
            let predictions = iter_heaps().zip(iter_predictions(variation));
            let losses = predictions.map(|((heap, window), prediction)| {
                let own_fraction = self.unrounded[heap.multiple.site_index] / window;
                heap.compute_loss(prediction, own_fraction, variation)
            });
            losses.sum()
        };
        let (mut min_loss, mut best_variation) = (sum_losses(0.0), 0.0);
        let mut previous_loss = min_loss;
        for variation in HEAP_VARIATION_COEFFICIENTS {
            let loss = sum_losses(variation);
            if loss + HEAP_VARIATION_PENALTY < min_loss {
                (min_loss, best_variation) = (loss + HEAP_VARIATION_PENALTY, variation);
            } else if loss > previous_loss + HEAP_VARIATION_PENALTY {
                break;
            }
            previous_loss = loss;
        }
        (min_loss, best_variation, iter_predictions(best_variation).collect())
    }
}

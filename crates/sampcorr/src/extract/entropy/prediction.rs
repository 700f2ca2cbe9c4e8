//! Converts the accuracy of a predictor to an estimate, as in sections 6.3.7 to 6.3.10.

use super::{estimate_from_frequency, solve_decreasing, to_min_entropy};
use crate::extract::predictors::Accuracy;

const CONFIDENCE: f64 = 0.99;

/// Returns the lower of the estimates from the overall `accuracy` and from its longest run, and at
/// most that of `alphabet_size` uniform values. Returns `None` for fewer than two predictions.
pub(super) fn estimate_from_accuracy(accuracy: Accuracy, alphabet_size: usize) -> Option<f64> {
    let trial_count =
        (accuracy.prediction_count > 1).then_some(accuracy.prediction_count as f64)?;
    let global_estimate = match accuracy.correct_count {
        0 => to_min_entropy(1.0 - libm::pow(1.0 - CONFIDENCE, 1.0 / trial_count)),
        count => estimate_from_frequency(count as f64 / trial_count, trial_count),
    };
    let run_len = (accuracy.longest_run + 1) as f64;
    let local_probability =
        solve_decreasing(1.0 / alphabet_size as f64, CONFIDENCE, |probability| {
            compute_no_run_probability(probability, run_len, trial_count)
        });
    Some(global_estimate.min(to_min_entropy(local_probability)))
}

/// Returns Feller's approximation to the probability that `trial_count` trials, which each succeed
/// with `probability`, have no `run_len` consecutive successes.
fn compute_no_run_probability(probability: f64, run_len: f64, trial_count: f64) -> f64 {
    let failure = 1.0 - probability;
    let factor = failure * libm::pow(probability, run_len);
    // The root x of the specification is 1 + `excess`.
    let raise_root = |excess: f64, exponent: f64| libm::exp(exponent * libm::log1p(excess));
    let excess = (0..10).fold(0.0, |excess, _| factor * raise_root(excess, run_len + 1.0));
    (failure - probability * excess)
        / ((1.0 - run_len * excess) * failure)
        / raise_root(excess, trial_count + 1.0)
}

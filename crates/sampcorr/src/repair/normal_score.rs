//! Conversions between ranks from 0 to 1 and the quantiles of the standard normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

/// Returns the standard normal quantile at `rank`, which is infinite at or beyond 0 and 1.
pub(crate) fn to_normal_score(rank: f64) -> f64 {
    -SQRT_2 * statrs::function::erf::erfc_inv(2.0 * rank)
}

/// Returns the standard normal probability below `score`.
pub(crate) fn to_rank(score: f64) -> f64 {
    0.5 * libm::erfc(-score * FRAC_1_SQRT_2)
}

//! Correctors for non-increasing distributions.

mod cdf_global;
mod cdf_local;
mod flatten;
mod learning;
mod missing_data;
mod no_coins;
mod oblivious;

pub use cdf_global::GlobalCdf;
pub use cdf_local::LocalCdf;
pub use flatten::Flatten;
pub use learning::MonotoneLearning;
pub use missing_data::MissingData;
pub use no_coins::NoCoins;
pub use oblivious::Oblivious;

use super::learning::{MONOTONE, compute_flattening_bias};
use crate::law::{Histogram, LawError, Partition};
use crate::shape::isotonic;

/// Bounds the distance by which flattening and then pooling change a distribution within `eps` of
/// monotone. Neither step increases its distance to the closest monotone distribution, which they
/// change by at most the flattening error.
fn compute_pooling_bias(partition: &Partition, eps: f64) -> f64 {
    2.0 * eps + partition.flattening_error()
}

/// Pools adjacent intervals of `distribution` until it is monotone (isotonic regression).
fn pool_violators(distribution: &Histogram) -> Result<Histogram, LawError> {
    let widths: Vec<f64> = distribution.partition().widths().map(|width| width as f64).collect();
    Histogram::on(
        distribution.partition().clone(),
        &isotonic::decreasing_masses(distribution.masses(), &widths),
    )
}

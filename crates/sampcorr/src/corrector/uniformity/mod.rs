//! Correctors and improvers for the uniform distribution. Only [`Mixture`] uses random bits.

mod bootstrap;
mod convolution;
mod group;
mod hybrid;
mod mixture;
mod subgroup;
mod von_neumann;

pub use bootstrap::Bootstrap;
pub use convolution::Convolution;
pub use group::Group;
pub use hybrid::Hybrid;
pub use mixture::Mixture;
pub use subgroup::Subgroup;
pub(super) use von_neumann::PairSampler;
pub use von_neumann::VonNeumann;

use super::Goal;
use crate::law::Histogram;

const UNIFORM: &str = "uniform";

/// The probability that an output reaches its query limit on an input that satisfies the promise.
/// The limit is logarithmic in it, so it is small enough for an unbounded stream.
pub(super) const GIVE_UP_PROBABILITY: f64 = 1e-18;

/// Returns `goal.eps2`, which defaults to ε / 10.
fn get_target_eps2(goal: &Goal) -> f64 {
    goal.eps2.unwrap_or(goal.eps / 10.0)
}

/// Returns the minimum probability that two samples differ, for an input within ε of uniform.
fn compute_min_unequal_probability(goal: &Goal) -> f64 {
    1.0 - 1.0 / goal.n as f64 - goal.eps
}

/// Returns the probability that two samples of `distribution` differ.
fn compute_unequal_probability(distribution: &Histogram) -> f64 {
    let collision_terms = distribution
        .masses()
        .iter()
        .enumerate()
        .map(|(index, mass)| mass * distribution.density(index));
    (1.0 - collision_terms.sum::<f64>()).max(0.0)
}

/// Returns the probability that exactly one of two samples of `distribution` is in `0..n / 2`.
fn compute_opposite_half_probability(distribution: &Histogram) -> f64 {
    let first_half_mass =
        (distribution.domain() / 2).checked_sub(1).map_or(0.0, |last| distribution.cdf(last));
    2.0 * first_half_mass * (1.0 - first_half_mass)
}

//! The input preparation and the result of [`Shape::nearest`](super::Shape::nearest).
//!
//! Every projection algorithm takes *normalized* bins: at least one, with counts that sum to 1.

use serde::{Deserialize, Serialize};

use super::bins::{Cell, insert_zeros_for_invalid, rescale_widths};

/// A distance within this tolerance of its lower bound is reported as exact.
const EXACT_TOLERANCE: f64 = 1e-9;

/// A distribution of some shape, and its distance from a histogram.
#[derive(Clone, Debug, PartialEq)]
pub struct Projection {
    /// The probability of each bin. The sum is 1, or 0 if the shape has no mass in the bins.
    pub mass: Vec<f64>,
    /// The total variation distance between `mass` and the histogram.
    pub distance: f64,
    /// How close `distance` is known to be to the minimum over the shape.
    pub optimality: Optimality,
}

/// The optimality guarantee of a [`Projection`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Optimality {
    /// The distance is the minimum, up to 10⁻⁹.
    Exact,
    /// The distance exceeds the minimum by at most this amount.
    Within(f64),
    /// The distance is a local minimum, and no bound is known.
    Local,
}

impl Projection {
    /// Normalizes `weights`, and computes their distance from the normalized `bins`.
    pub(super) fn new(bins: &[Cell], mut weights: Vec<f64>, optimality: Optimality) -> Projection {
        let total: f64 = weights.iter().sum();
        if total > 0.0 {
            weights.iter_mut().for_each(|weight| *weight /= total);
        }
        let excesses = bins.iter().zip(&weights).map(|(bin, mass)| (bin.count - mass).max(0.0));
        let distance = if total.is_finite() { excesses.sum::<f64>().min(1.0) } else { 1.0 };
        Projection { distance, mass: weights, optimality }
    }

    /// Sets `optimality` from a `lower_bound` on the distance of every distribution of the shape.
    pub(super) fn with_lower_bound(self, lower_bound: f64) -> Projection {
        let gap = self.distance - lower_bound;
        let optimality =
            if gap <= EXACT_TOLERANCE { Optimality::Exact } else { Optimality::Within(gap) };
        Projection { optimality, ..self }
    }

    /// Returns `other` if its distance is smaller, and otherwise `self`.
    pub(super) fn min_by_distance(self, other: Projection) -> Projection {
        if other.distance < self.distance { other } else { self }
    }
}

/// Calls `project` with the valid `bins`, normalized, and the same bins after [`rescale_widths`].
/// Invalid bins get a mass of 0.
pub(super) fn project_valid_bins(
    bins: &[Cell],
    project: impl FnOnce(&[Cell], &[Cell]) -> Projection,
) -> Projection {
    let mut valid_bins = bins.to_vec();
    valid_bins.retain(Cell::is_valid);
    if valid_bins.is_empty() {
        let mass = vec![0.0; bins.len()];
        return Projection { mass, distance: 0.0, optimality: Optimality::Exact };
    }
    if valid_bins.iter().all(|bin| bin.count == 0.0) {
        let max_width = valid_bins.iter().fold(0.0, |max_width, bin| bin.width.max(max_width));
        valid_bins.iter_mut().for_each(|bin| bin.count = bin.width / max_width);
    }
    let total: f64 = valid_bins.iter().map(|bin| bin.count).sum();
    valid_bins.iter_mut().for_each(|bin| bin.count /= total);
    let projection = project(&valid_bins, &rescale_widths(&valid_bins));
    Projection { mass: insert_zeros_for_invalid(bins, projection.mass), ..projection }
}

//! Reference definitions of the shapes and objectives, independent of the code under test.

use sampcorr::shape::{Cell, Shape};

/// A linear form that must be non-negative, as `(index, coefficient)` pairs.
pub type Constraint = Vec<(usize, f64)>;

/// Constrains `len` values to be non-decreasing before `split` and non-increasing from there.
pub fn build_unimodal_constraints(len: usize, split: usize) -> Vec<Constraint> {
    let constraint_at = |i: usize| {
        if i < split { vec![(i, 1.0), (i - 1, -1.0)] } else { vec![(i, -1.0), (i - 1, 1.0)] }
    };
    (1..len).filter(|&i| i != split).map(constraint_at).collect()
}

/// Constrains `sign` times the values to be convex at the centres of `bins`.
pub fn build_curvature_constraints(bins: &[Cell], sign: f64) -> Vec<Constraint> {
    let constraint_at = |i: usize| {
        let (left, right) = (bins[i - 1].width + bins[i].width, bins[i].width + bins[i + 1].width);
        vec![
            (i - 1, sign * right / (left + right)),
            (i, -sign),
            (i + 1, sign * left / (left + right)),
        ]
    };
    (1..bins.len().saturating_sub(1)).map(constraint_at).collect()
}

/// Constrains the values to be convex and non-increasing at the centres of `bins`.
pub fn build_convex_constraints(bins: &[Cell]) -> Vec<Constraint> {
    [build_curvature_constraints(bins, 1.0), build_unimodal_constraints(bins.len(), 0)].concat()
}

/// Returns `true` if the densities of `masses` have `shape`, up to `tolerance` times their maximum.
pub fn has_shape(shape: &Shape, bins: &[Cell], masses: &[f64], tolerance: f64) -> bool {
    let n = bins.len();
    let densities: Vec<f64> = masses.iter().zip(bins).map(|(mass, bin)| mass / bin.width).collect();
    let max_density = densities.iter().copied().fold(0.0, f64::max);
    let are_satisfied = |constraints: Vec<Constraint>, values: &[f64], tolerance: f64| {
        constraints.iter().all(|constraint| {
            constraint.iter().map(|&(i, coefficient)| values[i] * coefficient).sum::<f64>()
                >= -tolerance
        })
    };
    let has_split = |split: usize| {
        are_satisfied(build_unimodal_constraints(n, split), &densities, tolerance * max_density)
    };
    match shape {
        Shape::Decreasing => has_split(0),
        Shape::Increasing => has_split(n),
        Shape::Uniform => has_split(0) && has_split(n),
        Shape::Unimodal | Shape::Normal => {
            has_split(densities.iter().position(|&density| density == max_density).unwrap())
        }
        Shape::Convex => {
            are_satisfied(build_convex_constraints(bins), &densities, tolerance * max_density)
        }
        Shape::LogConcave => {
            let is_in_support = |density: &f64| *density > 1e-150 * max_density;
            let (Some(first), Some(last)) = (
                densities.iter().position(is_in_support),
                densities.iter().rposition(is_in_support),
            ) else {
                return true;
            };
            let logs: Vec<f64> =
                densities[first..=last].iter().map(|density| density.ln()).collect();
            are_satisfied(
                build_curvature_constraints(&bins[first..=last], -1.0),
                &logs,
                100.0 * tolerance,
            )
        }
        Shape::Pmf(_) => true,
    }
}

pub fn sum_counts(bins: &[Cell]) -> f64 {
    bins.iter().map(|bin| bin.count).sum()
}

/// Computes the total variation distance between `bins` and `weights`, both normalized.
pub fn compute_distance(bins: &[Cell], weights: &[f64]) -> f64 {
    let (total_count, total_weight) = (sum_counts(bins), weights.iter().sum::<f64>());
    bins.iter()
        .zip(weights)
        .map(|(bin, weight)| (bin.count / total_count - weight / total_weight).abs())
        .sum::<f64>()
        / 2.0
}

/// Computes the mean log-likelihood of the `bins` outside `excluded_mask`, under `weights`
/// conditioned on those bins.
pub fn compute_log_likelihood(bins: &[Cell], excluded_mask: &[bool], weights: &[f64]) -> f64 {
    let iter_observed = || (0..bins.len()).filter(|&i| !excluded_mask[i]);
    let total_count: f64 = iter_observed().map(|i| bins[i].count).sum();
    let total_weight: f64 = iter_observed().map(|i| weights[i]).sum();
    iter_observed()
        .filter(|&i| bins[i].count > 0.0)
        .map(|i| bins[i].count / total_count * (weights[i] / total_weight).ln())
        .sum()
}

pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = actual.len() == expected.len()
        && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close, "got {actual:?}, expected {expected:?}");
}

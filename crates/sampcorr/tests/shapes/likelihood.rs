//! Tests of `Shape::fit` against a conic solver, and of its results for excluded bins.

use clarabel::algebra::CscMatrix;
use clarabel::solver::{
    DefaultSettings, DefaultSolver, ExponentialConeT, IPSolver, NonnegativeConeT,
};
use rand::RngExt;
use sampcorr::shape::{Cell, PmfTable, Shape};

use crate::generators::{
    build_bins, build_unit_bins, for_each_seed, generate_histogram, generate_mask,
};
use crate::reference::{self, Constraint, assert_close, compute_log_likelihood, has_shape};

/// Returns the maximum-likelihood masses of `bins` subject to `constraints`, which apply to the
/// log-density if `is_log_scale` is set and otherwise to the density.
///
/// Variable i is the log-density of bin i and n + i its density, linked by an exponential cone.
fn solve_conic_program(
    bins: &[Cell],
    excluded_mask: &[bool],
    constraints: &[Constraint],
    is_log_scale: bool,
) -> Vec<f64> {
    let n = bins.len();
    let total: f64 = (0..n).filter(|&i| !excluded_mask[i]).map(|i| bins[i].count).sum();
    let mut cost = vec![0.0; 2 * n];
    let (mut rows, mut right_hand_sides) = (Vec::new(), Vec::new());
    let mut add_row = |constraint: Constraint, right_hand_side: f64| {
        let mut dense = vec![0.0; 2 * n];
        constraint.into_iter().for_each(|(i, coefficient)| dense[i] = -coefficient);
        rows.push(dense);
        right_hand_sides.push(right_hand_side);
    };
    for (i, bin) in bins.iter().enumerate() {
        if !excluded_mask[i] {
            (cost[i], cost[n + i]) = (-bin.count / total * n as f64, bin.width);
        }
        add_row(vec![(i, 1.0)], 0.0);
        add_row(vec![], 1.0);
        add_row(vec![(n + i, 1.0)], 0.0);
    }
    let offset = if is_log_scale { 0 } else { n };
    constraints.iter().for_each(|constraint| {
        add_row(constraint.iter().map(|&(i, coefficient)| (offset + i, coefficient)).collect(), 0.0)
    });
    let mut cones = vec![ExponentialConeT(); n];
    cones.push(NonnegativeConeT(constraints.len()));
    let settings = DefaultSettings {
        verbose: false,
        tol_gap_abs: 1e-10,
        tol_gap_rel: 1e-10,
        tol_feas: 1e-10,
        ..DefaultSettings::default()
    };
    let (quadratic, matrix) = (CscMatrix::zeros((2 * n, 2 * n)), CscMatrix::from(&rows));
    let mut solver =
        DefaultSolver::new(&quadratic, &cost, &matrix, &right_hand_sides, &cones, settings)
            .unwrap();
    solver.solve();
    let x = &solver.solution.x;
    (0..n).map(|i| bins[i].width * if is_log_scale { x[i].exp() } else { x[n + i] }).collect()
}

/// Asserts on random histograms that the likelihood of the fit equals the maximum over the masses
/// that `fit_references` returns.
fn assert_matches_reference(
    shape: Shape,
    seed_count: u64,
    max_bin_count: usize,
    fit_references: impl Fn(&[Cell], &[bool]) -> Vec<Vec<f64>>,
) {
    for_each_seed(seed_count, |rng| {
        let mut bins = generate_histogram(rng, max_bin_count);
        let mut excluded_mask = generate_mask(rng, bins.len());
        // The solver needs its optimum to be attained, at finite log-densities.
        for end in [0, bins.len() - 1] {
            (bins[end].count, excluded_mask[end]) = (bins[end].count + 1.0, false);
        }
        let actual =
            compute_log_likelihood(&bins, &excluded_mask, &shape.fit(&bins, &excluded_mask));
        let best = fit_references(&bins, &excluded_mask)
            .iter()
            .map(|masses| compute_log_likelihood(&bins, &excluded_mask, masses))
            .fold(f64::MIN, f64::max);
        assert_close(&[actual], &[best], 1e-6);
    });
}

#[test]
fn monotone_fit_matches_conic_solver() {
    assert_matches_reference(Shape::Decreasing, 60, 30, |bins, excluded_mask| {
        let constraints = reference::build_unimodal_constraints(bins.len(), 0);
        vec![solve_conic_program(bins, excluded_mask, &constraints, false)]
    });
    assert_matches_reference(Shape::Increasing, 60, 30, |bins, excluded_mask| {
        let constraints = reference::build_unimodal_constraints(bins.len(), bins.len());
        vec![solve_conic_program(bins, excluded_mask, &constraints, false)]
    });
}

#[test]
fn convex_fit_matches_conic_solver() {
    assert_matches_reference(Shape::Convex, 200, 40, |bins, excluded_mask| {
        let constraints = reference::build_convex_constraints(bins);
        vec![solve_conic_program(bins, excluded_mask, &constraints, false)]
    });
}

#[test]
fn log_concave_fit_matches_conic_solver() {
    assert_matches_reference(Shape::LogConcave, 200, 40, |bins, excluded_mask| {
        let constraints = reference::build_curvature_constraints(bins, -1.0);
        vec![solve_conic_program(bins, excluded_mask, &constraints, true)]
    });
}

#[test]
fn unimodal_fit_matches_best_split() {
    assert_matches_reference(Shape::Unimodal, 1000, 60, |bins, excluded_mask| {
        let fit_with_split = |split| {
            [
                Shape::Increasing.fit(&bins[..split], &excluded_mask[..split]),
                Shape::Decreasing.fit(&bins[split..], &excluded_mask[split..]),
            ]
            .concat()
        };
        (0..=bins.len()).map(fit_with_split).collect()
    });
}

/// Adding a ramp to a convex fit, or a hinge function to a log-concave one, must not increase the
/// likelihood.
#[test]
fn large_fits_satisfy_optimality_conditions() {
    for_each_seed(300, |rng| {
        let bins = generate_histogram(rng, 3000);
        let total = reference::sum_counts(&bins);
        let (convex, log_concave) =
            (Shape::Convex.fit(&bins, &[]), Shape::LogConcave.fit(&bins, &[]));
        let (mut sums, mut moments) = ([0.0; 3], [0.0; 3]);
        let range = bins[bins.len() - 1].centre;
        for (i, bin) in bins.iter().enumerate() {
            let ratio = if bin.count > 0.0 { bin.count / convex[i] } else { 0.0 };
            let spacing = bins.get(i + 1).map_or(0.0, |next| next.centre - bin.centre);
            for (k, term) in
                [ratio * bin.width, bin.width, log_concave[i] - bin.count].into_iter().enumerate()
            {
                sums[k] += term;
                moments[k] += sums[k] * spacing;
            }
            assert!(
                moments[0] <= moments[1] * (1.0 + 1e-5),
                "a ramp to bin {i} increases the likelihood: {moments:?}"
            );
            assert!(
                moments[2] <= 1e-7 * total * range,
                "a hinge at bin {i} increases the likelihood: {moments:?}"
            );
        }
        assert!(sums[0] <= sums[1] * (1.0 + 1e-5));
        assert!(moments[2].abs() <= 1e-7 * total * range, "the means differ");
    });
}

#[test]
fn fits_preserve_shape_and_total_and_ignore_excluded_counts() {
    for_each_seed(1000, |rng| {
        let bins = generate_histogram(rng, 80);
        let excluded_mask = generate_mask(rng, bins.len());
        let mut altered_bins = bins.clone();
        (0..bins.len())
            .filter(|&i| excluded_mask[i])
            .for_each(|i| altered_bins[i].count = rng.random_range(0.0..1e6));
        for shape in Shape::NAMED {
            for fit in [Shape::fit, Shape::resistant_fit] {
                let expected = fit(&shape, &bins, &excluded_mask);
                let total_error: f64 = (0..bins.len())
                    .filter(|&i| !excluded_mask[i])
                    .map(|i| expected[i] - bins[i].count)
                    .sum();
                assert!(total_error.abs() <= 1e-10 * reference::sum_counts(&bins), "{shape}");
                assert!(
                    has_shape(&shape, &bins, &expected, 1e-10),
                    "{shape}: {expected:?} {excluded_mask:?}"
                );
                assert_eq!(expected, fit(&shape, &altered_bins, &excluded_mask), "{shape}");
            }
        }
    });
}

#[test]
fn excluded_bins_are_interpolated_from_neighbours() {
    let (bins, excluded_mask) =
        (build_unit_bins(&[99.0, 8.0, 99.0, 2.0, 99.0]), [true, false, true, false, true]);
    assert_close(&Shape::Decreasing.fit(&bins, &excluded_mask), &[8.0, 8.0, 5.0, 2.0, 2.0], 1e-9);
    assert_close(&Shape::Unimodal.fit(&bins, &excluded_mask), &[8.0, 8.0, 5.0, 2.0, 2.0], 1e-9);
    assert_close(&Shape::Convex.fit(&bins, &excluded_mask), &[11.0, 8.0, 5.0, 2.0, 1.0], 1e-6);
    assert_close(&Shape::LogConcave.fit(&bins, &excluded_mask), &[8.0, 8.0, 4.0, 2.0, 1.0], 1e-6);
    assert_close(&Shape::Uniform.fit(&bins, &excluded_mask), &[5.0; 5], 1e-9);
    let table =
        PmfTable::new((0..5).map(|value| (f64::from(value), f64::from(value + 1)))).unwrap();
    assert_close(
        &Shape::Pmf(table).fit(&bins, &excluded_mask),
        &[1.0, 2.0, 3.0, 4.0, 5.0].map(|weight| weight * 10.0 / 6.0),
        1e-9,
    );
}

#[test]
fn very_wide_excluded_tail_bin_gets_at_most_observed_total() {
    let bins = build_bins([(1.0, 9.0), (1.0, 6.0), (1.0, 4.0), (1e15, 0.0), (1.0, 50.0)]);
    for shape in
        [Shape::Decreasing, Shape::Unimodal, Shape::Convex, Shape::LogConcave, Shape::Normal]
    {
        let expected = shape.fit(&bins[..], &[false, false, false, true, true]);
        assert!(expected[3] <= 19.0 && expected[4] < 1e-9, "{shape}: {expected:?}");
    }
}

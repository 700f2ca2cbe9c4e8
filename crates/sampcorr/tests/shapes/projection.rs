//! Tests of `Shape::nearest` against a simplex solver and other distributions of the shape.

use microlp::{ComparisonOp, OptimizationDirection, Problem};
use rand::RngExt;
use sampcorr::shape::{Cell, Optimality, PmfTable, Projection, Shape};

use crate::generators::{build_bins, build_unit_bins, for_each_seed, generate_histogram};
use crate::reference::{self, Constraint, assert_close, compute_distance, has_shape};

/// Returns the minimum total variation distance from `bins` to a density within `constraints`.
fn solve_linear_program(bins: &[Cell], constraints: &[Constraint]) -> f64 {
    // The solver's tolerances are absolute, so the total mass is scaled up.
    const TOTAL_MASS: f64 = 1e4;
    let mut problem = Problem::new(OptimizationDirection::Minimize);
    let densities: Vec<_> =
        bins.iter().map(|_| problem.add_var(0.0, (0.0, f64::INFINITY))).collect();
    let masses: Vec<_> =
        densities.iter().zip(bins).map(|(&density, bin)| (density, bin.width)).collect();
    for (&mass, bin) in masses.iter().zip(bins) {
        let excess = problem.add_var(1.0, (0.0, f64::INFINITY));
        problem.add_constraint(
            [mass, (excess, 1.0)],
            ComparisonOp::Ge,
            TOTAL_MASS * bin.count / reference::sum_counts(bins),
        );
    }
    problem.add_constraint(masses, ComparisonOp::Eq, TOTAL_MASS);
    for constraint in constraints {
        problem.add_constraint(
            constraint.iter().map(|&(i, coefficient)| (densities[i], coefficient)),
            ComparisonOp::Ge,
            0.0,
        );
    }
    problem.solve().unwrap().into_solution().unwrap().objective() / TOTAL_MASS
}

/// Projects `bins` onto `shape`, and asserts that the result is normalized, has the shape, and
/// reports its distance correctly.
fn project_and_validate(shape: &Shape, bins: &[Cell]) -> Projection {
    let projection = shape.nearest(bins);
    assert_close(
        &[projection.mass.iter().sum(), compute_distance(bins, &projection.mass)],
        &[1.0, projection.distance],
        1e-12,
    );
    assert!(
        has_shape(shape, bins, &projection.mass, 1e-10),
        "{shape}: {bins:?} gave {projection:?}"
    );
    projection
}

fn assert_exact(shape: &Shape, bins: &[Cell], expected_distance: f64) {
    let projection = project_and_validate(shape, bins);
    assert_close(&[projection.distance], &[expected_distance], 1e-9);
    assert_eq!(projection.optimality, Optimality::Exact);
}

#[test]
fn monotone_projection_matches_simplex_solver() {
    for_each_seed(400, |rng| {
        let max_bin_count = if rng.random_bool(0.95) { 40 } else { 400 };
        let bins = generate_histogram(rng, max_bin_count);
        let n = bins.len();
        let constraints = reference::build_unimodal_constraints(n, 0);
        assert_exact(&Shape::Decreasing, &bins, solve_linear_program(&bins, &constraints));
        let constraints = reference::build_unimodal_constraints(n, n);
        assert_exact(&Shape::Increasing, &bins, solve_linear_program(&bins, &constraints));
    });
}

#[test]
fn unimodal_projection_matches_simplex_solver_at_best_mode() {
    for_each_seed(400, |rng| {
        let bins = generate_histogram(rng, 30);
        let solve_at_split = |split| {
            solve_linear_program(&bins, &reference::build_unimodal_constraints(bins.len(), split))
        };
        assert_exact(
            &Shape::Unimodal,
            &bins,
            (0..bins.len()).map(solve_at_split).fold(1.0, f64::min),
        );
    });
}

#[test]
fn convex_projection_matches_simplex_solver() {
    for_each_seed(400, |rng| {
        let bins = generate_histogram(rng, 50);
        let constraints = reference::build_convex_constraints(&bins);
        assert_exact(&Shape::Convex, &bins, solve_linear_program(&bins, &constraints));
    });
}

#[test]
fn convex_projection_is_exact_on_thousands_of_bins() {
    for_each_seed(60, |rng| {
        let projection = project_and_validate(&Shape::Convex, &generate_histogram(rng, 4000));
        assert_eq!(projection.optimality, Optimality::Exact);
    });
}

#[test]
fn convex_projection_is_exact_at_large_and_small_distances() {
    let sawtooth: Vec<f64> = (0..4000).map(|i| f64::from(i % 80)).collect();
    let steep: Vec<f64> = (0..100)
        .map(|i| (1e12 * (-0.3 * f64::from(i)).exp()).round() + f64::from(i % 3) * 1e3)
        .collect();
    for counts in [sawtooth, steep] {
        let projection = project_and_validate(&Shape::Convex, &build_unit_bins(&counts));
        assert_eq!(projection.optimality, Optimality::Exact);
    }
}

#[test]
fn small_histograms_have_known_distances() {
    assert_exact(&Shape::Decreasing, &build_unit_bins(&[5.0, 3.0, 0.0, 2.0]), 0.1);
    assert_exact(&Shape::Decreasing, &build_unit_bins(&[0.0, 0.0, 0.0, 0.0, 1.0]), 0.8);
    assert_exact(&Shape::Uniform, &build_bins([(1.0, 2.0), (3.0, 2.0)]), 0.25);
    let table = PmfTable::new([(0.0, 1.0), (1.0, 3.0)]).unwrap();
    assert_exact(&Shape::Pmf(table), &build_unit_bins(&[2.0, 1.0, 1.0]), 0.5);
}

#[test]
fn histogram_with_the_shape_is_unchanged() {
    let counts = [1071.0, 164.0, 5.0, 0.0];
    let bins = build_unit_bins(&counts);
    for shape in [Shape::Decreasing, Shape::Unimodal, Shape::Convex, Shape::LogConcave] {
        assert_exact(&shape, &bins, 0.0);
        assert_close(&shape.fit(&bins, &[]), &counts, 1e-6);
    }
}

#[test]
fn local_search_distance_is_between_unimodal_projection_and_mle() {
    for_each_seed(200, |rng| {
        let bins = generate_histogram(rng, 60);
        let lower_bound = Shape::Unimodal.nearest(&bins).distance;
        for shape in [Shape::Normal, Shape::LogConcave] {
            let projection = project_and_validate(&shape, &bins);
            assert!(projection.distance >= lower_bound - 1e-9);
            assert!(projection.distance <= compute_distance(&bins, &shape.fit(&bins, &[])) + 1e-9);
            match projection.optimality {
                Optimality::Exact => assert!(projection.distance <= lower_bound + 1e-9),
                Optimality::Within(gap) => assert!(projection.distance - gap <= lower_bound + 1e-9),
                Optimality::Local => assert_eq!(shape, Shape::Normal),
            }
        }
    });
}

#[test]
fn log_concave_distance_is_at_most_normal_distance() {
    for_each_seed(200, |rng| {
        let counts: Vec<f64> = generate_histogram(rng, 100).iter().map(|bin| bin.count).collect();
        let [log_concave, normal] = [Shape::LogConcave, Shape::Normal]
            .map(|shape| shape.nearest(&build_unit_bins(&counts)).distance);
        assert!(log_concave <= normal + 1e-9, "{log_concave} exceeds {normal}");
    });
}

#[test]
fn log_concave_distance_is_at_most_contamination_distance() {
    for_each_seed(100, |rng| {
        let (n, power) = (rng.random_range(10..150), rng.random_range(1.0..3.0));
        let (location, scale) =
            (rng.random_range(0.0..0.6) * n as f64, rng.random_range(0.04..0.3) * n as f64);
        let true_weights: Vec<f64> =
            (0..n).map(|i| (-((i as f64 - location) / scale).abs().powf(power)).exp()).collect();
        let mut bins = build_unit_bins(&true_weights);
        for _ in 0..3 {
            bins[rng.random_range(0..n)].count += 0.03 * true_weights.iter().sum::<f64>();
        }
        let (actual, true_distance) = (
            project_and_validate(&Shape::LogConcave, &bins).distance,
            compute_distance(&bins, &true_weights),
        );
        assert!(actual <= true_distance + 1e-3, "{actual} exceeds {true_distance}");
    });
}

#[test]
fn log_concave_projection_matches_brute_force_on_four_bins() {
    for_each_seed(40, |rng| {
        let bins = build_unit_bins(&[(); 4].map(|()| f64::from(rng.random_range(1..30))));
        let ratio = |step: i32| (f64::from(step) / 16.0).exp();
        let mut min_distance = 1.0_f64;
        for a in -64..=64 {
            for b in -64..=a {
                for c in -64..=b {
                    min_distance = min_distance.min(compute_distance(
                        &bins,
                        &[1.0, ratio(a), ratio(a + b), ratio(a + b + c)],
                    ));
                }
            }
        }
        let actual = project_and_validate(&Shape::LogConcave, &bins).distance;
        assert!(actual <= min_distance + 2e-3, "{actual} exceeds {min_distance} for {bins:?}");
    });
}

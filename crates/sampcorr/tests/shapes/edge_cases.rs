//! Tests with degenerate, extreme and invalid bins.

use rand::RngExt;
use rand::seq::IndexedRandom;
use sampcorr::shape::{Cell, Gaussian, Optimality, Shape};

use crate::generators::{
    build_bins, build_unit_bins, for_each_seed, generate_histogram, generate_mask,
};
use crate::reference::{self, assert_close, compute_log_likelihood, has_shape};

/// Asserts that every fit and projection of `bins` is finite, non-negative and has the right total.
fn assert_valid_results(bins: &[Cell], excluded_mask: &[bool]) {
    let is_valid = |values: &[f64]| {
        values.len() == bins.len()
            && values.iter().all(|value| (0.0..f64::INFINITY).contains(value))
    };
    for shape in Shape::NAMED {
        for expected in [shape.fit(bins, excluded_mask), shape.resistant_fit(bins, excluded_mask)] {
            assert!(is_valid(&expected), "{shape}: {bins:?} {excluded_mask:?} gave {expected:?}");
            let total_error: f64 = (0..bins.len())
                .filter(|&i| !excluded_mask[i])
                .map(|i| expected[i] - bins[i].count)
                .sum();
            assert!(
                total_error.abs() <= 1e-9 * reference::sum_counts(bins) + 1e-290,
                "{shape}: {bins:?} {excluded_mask:?} gave {expected:?}"
            );
        }
        let projection = shape.nearest(bins);
        assert!(
            is_valid(&projection.mass) && (0.0..=1.0).contains(&projection.distance),
            "{shape}: {bins:?} gave {projection:?}"
        );
        assert!(
            bins.is_empty() || (projection.mass.iter().sum::<f64>() - 1.0).abs() < 1e-9,
            "{shape}: {bins:?} gave {projection:?}"
        );
    }
}

#[test]
fn empty_and_single_bin_histograms_give_valid_results() {
    for counts in [&[][..], &[0.0], &[7.0], &[0.0; 5], &[0.0, 0.0, 0.25, 0.0], &[1e12, 1.0]] {
        for is_excluded in [false, true] {
            assert_valid_results(&build_unit_bins(counts), &vec![is_excluded; counts.len()]);
        }
    }
    assert_eq!(Gaussian::fit(&build_unit_bins(&[0.0, 0.0]), &[]), None);
}

#[test]
fn extreme_widths_and_counts_give_valid_results() {
    for_each_seed(1500, |rng| {
        let widths = [1.0, 1.0, 1.0, 0.001, 1e6, 1e15, 1e-200, 1e290];
        let counts = [0.0, 0.0, 1.0, 3.0, 0.125, 1000.0, 1e12, 1e-300];
        let choice_count = if rng.random_bool(0.8) { 6 } else { 8 };
        let bins = build_bins((0..rng.random_range(1..12)).map(|_| {
            (
                *widths[..choice_count].choose(rng).unwrap(),
                *counts[..=choice_count.min(7)].choose(rng).unwrap(),
            )
        }));
        assert_valid_results(&bins, &generate_mask(rng, bins.len()));
    });
}

#[test]
fn outlier_after_very_wide_bin_preserves_shape() {
    for_each_seed(300, |rng| {
        let mut pairs: Vec<_> =
            generate_histogram(rng, 60).iter().map(|bin| (bin.width, bin.count)).collect();
        pairs.extend([
            (10_f64.powi(rng.random_range(3..=15)), 0.0),
            (1.0, f64::from(rng.random_range(1..20))),
        ]);
        if rng.random_bool(0.5) {
            pairs.reverse();
        }
        let bins = build_bins(pairs);
        let empty_mask = vec![false; bins.len()];
        assert_valid_results(&bins, &empty_mask);
        // The outlier's expected count may underflow to 0.
        let clamp_to_positive =
            |expected: Vec<f64>| expected.iter().map(|count| count.max(1e-300)).collect::<Vec<_>>();
        let fit_log_likelihood = |shape: &Shape| {
            compute_log_likelihood(
                &bins,
                &empty_mask,
                &clamp_to_positive(shape.fit(&bins, &empty_mask)),
            )
        };
        for shape in [Shape::Decreasing, Shape::Unimodal, Shape::Convex, Shape::LogConcave] {
            assert!(has_shape(&shape, &bins, &shape.fit(&bins, &empty_mask), 1e-8), "{shape}");
            assert!(
                fit_log_likelihood(&shape) >= fit_log_likelihood(&Shape::Uniform) - 1e-9,
                "{shape}"
            );
            let projection = shape.nearest(&bins);
            assert!(has_shape(&shape, &bins, &projection.mass, 1e-8), "{shape}");
            assert!(
                shape == Shape::LogConcave || projection.optimality == Optimality::Exact,
                "{shape}: {:?}",
                projection.optimality
            );
        }
    });
}

#[test]
fn projection_moves_only_the_mass_of_a_distant_outlier() {
    let bins =
        build_bins([(1.0, 50.0), (1.0, 30.0), (1.0, 15.0), (1.0, 4.0), (1e15, 0.0), (1.0, 1.0)]);
    for shape in [Shape::Decreasing, Shape::Unimodal, Shape::LogConcave] {
        assert_close(&[shape.nearest(&bins).distance], &[0.01], 1e-9);
    }
}

#[test]
fn local_search_from_very_wide_bin_resolves_narrow_bins() {
    let widths = [1.0, 1e15, 0.2754, 0.8354, 2.4394, 1.7351, 0.7019, 1.2088, 0.3128];
    let bins = build_bins(
        widths.into_iter().zip([3.0, 0.0, 885.0, 2417.0, 5688.0, 3157.0, 964.0, 960.0, 76.0]),
    );
    assert!(has_shape(&Shape::LogConcave, &bins, &Shape::LogConcave.nearest(&bins).mass, 1e-10));
}

#[test]
fn fit_is_invariant_to_unit_origin_and_total() {
    for_each_seed(100, |rng| {
        let bins = generate_histogram(rng, 60);
        let excluded_mask = generate_mask(rng, bins.len());
        for (unit, origin, count_scale) in [(1.0, 1e15, 1e12), (1e-9, 0.0, 1e-3), (1e200, 0.0, 1.0)]
        {
            let transform_bin = |bin: &Cell| Cell {
                centre: origin + bin.centre * unit,
                width: bin.width * unit,
                count: bin.count * count_scale,
            };
            let transformed_bins: Vec<Cell> = bins.iter().map(transform_bin).collect();
            for shape in Shape::NAMED {
                let (original_fit, transformed_fit) = (
                    shape.fit(&bins, &excluded_mask),
                    shape.fit(&transformed_bins, &excluded_mask),
                );
                let log_likelihoods = [&original_fit, &transformed_fit]
                    .map(|expected| compute_log_likelihood(&bins, &excluded_mask, expected));
                assert!(
                    log_likelihoods[0] == log_likelihoods[1]
                        || (log_likelihoods[0] - log_likelihoods[1]).abs() < 1e-8,
                    "{shape}: {log_likelihoods:?}"
                );
            }
        }
    });
}

#[test]
fn invalid_bins_are_rejected_by_new_and_skipped_by_fits() {
    let valid_bins = build_unit_bins(&[1.0, 5.0, 2.0, 3.0]);
    for (centre, width, count) in [
        (f64::NAN, 1.0, 1.0),
        (0.0, 0.0, 1.0),
        (0.0, f64::INFINITY, 1.0),
        (0.0, 1.0, -1.0),
        (0.0, 1.0, f64::NAN),
        (0.0, 1.0, f64::INFINITY),
    ] {
        assert!(Cell::new(centre, width, count).is_err());
        let mut bins = valid_bins.clone();
        bins.insert(0, Cell { centre, width, count });
        for shape in Shape::NAMED {
            assert_eq!(shape.fit(&bins, &[]), [vec![0.0], shape.fit(&valid_bins, &[])].concat());
            assert_eq!(
                shape.nearest(&bins).mass,
                [vec![0.0], shape.nearest(&valid_bins).mass].concat()
            );
        }
    }
}

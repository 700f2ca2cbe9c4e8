//! Tests of the Gaussian fits against a direct formula for the bin masses and a grid search.

use rand::RngExt;
use sampcorr::shape::{Cell, Gaussian, Shape};

use crate::generators::{
    build_bins, build_unit_bins, for_each_seed, generate_histogram, generate_mask, sample_poisson,
};
use crate::reference::{assert_close, compute_distance, compute_log_likelihood};

fn integrate_gaussian(bins: &[Cell], mean: f64, sd: f64) -> Vec<f64> {
    let tail = |offset: f64| 0.5 * libm::erfc(offset / sd / 2_f64.sqrt());
    let to_mass = |bin: &Cell| {
        let offset = (bin.centre - mean).abs();
        tail(offset - 0.5 * bin.width) - tail(offset + 0.5 * bin.width)
    };
    bins.iter().map(to_mass).collect()
}

/// Returns the expected counts of `row_count` Gaussian rows in `bin_count` unit bins.
fn compute_gaussian_counts(bin_count: usize, mean: f64, sd: f64, row_count: f64) -> Vec<f64> {
    integrate_gaussian(&build_unit_bins(&vec![0.0; bin_count]), mean, sd)
        .iter()
        .map(|mass| mass * row_count)
        .collect()
}

/// Yields the masses of `bins` for a grid of means and standard deviations within their bounds.
fn iter_parameter_grid(bins: &[Cell]) -> impl Iterator<Item = Vec<f64>> {
    let range: f64 = bins.iter().map(|bin| bin.width).sum();
    (0..=40).flat_map(move |i| {
        (0..20).map(move |k| {
            integrate_gaussian(bins, range * f64::from(i) / 40.0, range * 0.8_f64.powi(k))
        })
    })
}

fn assert_parameters_close(actual: Option<Gaussian>, mean: f64, sd: f64, tolerance: f64) {
    let actual = actual.unwrap();
    assert_close(&[actual.mean, actual.sd], &[mean, sd], tolerance * sd);
}

#[test]
fn fit_recovers_exact_gaussian_under_any_binning() {
    for_each_seed(300, |rng| {
        let mut bins =
            build_bins((0..rng.random_range(30..200)).map(|_| (rng.random_range(0.2..3.0), 0.0)));
        let range = bins[bins.len() - 1].centre;
        let (mean, sd) =
            (range * rng.random_range(0.05..0.95), 2.0 + range * rng.random_range(0.0..0.3));
        let true_masses = integrate_gaussian(&bins, mean, sd);
        bins.iter_mut().zip(&true_masses).for_each(|(bin, mass)| bin.count = *mass);
        let excluded_mask = generate_mask(rng, bins.len());
        assert_parameters_close(Gaussian::fit(&bins, &excluded_mask), mean, sd, 1e-5);
        assert_close(&Shape::Normal.fit(&bins, &excluded_mask), &true_masses, 1e-6);
    });
}

#[test]
fn fit_has_small_relative_error_in_far_tails() {
    for sd in [0.7, 3.0, 50.0] {
        let true_masses = compute_gaussian_counts((70.0 * sd) as usize, 35.0 * sd, sd, 1e12);
        let expected = Shape::Normal.fit(&build_unit_bins(&true_masses), &[]);
        let ratios: Vec<f64> = expected.iter().zip(&true_masses).map(|(a, b)| a / b).collect();
        assert_close(&ratios, &vec![1.0; true_masses.len()], 1e-6);
    }
}

#[test]
fn fit_likelihood_is_at_least_that_of_grid_search() {
    for_each_seed(200, |rng| {
        let bins = generate_histogram(rng, 40);
        let excluded_mask = generate_mask(rng, bins.len());
        let Some(gaussian) = Gaussian::fit(&bins, &excluded_mask) else { return };
        let masses = integrate_gaussian(&bins, gaussian.mean, gaussian.sd);
        let actual = compute_log_likelihood(&bins, &excluded_mask, &masses);
        let best = iter_parameter_grid(&bins)
            .map(|masses| compute_log_likelihood(&bins, &excluded_mask, &masses))
            .filter(|value| value.is_finite())
            .fold(f64::MIN, f64::max);
        // The direct formula underflows for a count far in a tail, and then gives no reference.
        assert!(actual >= best - 1e-7 || actual == f64::NEG_INFINITY, "{actual} is below {best}");
    });
}

#[test]
fn projection_is_rarely_worse_than_grid_search() {
    let suboptimal_count = std::cell::Cell::new(0);
    for_each_seed(200, |rng| {
        let bins = generate_histogram(rng, 40);
        let best = iter_parameter_grid(&bins)
            .map(|masses| compute_distance(&bins, &masses))
            .fold(1.0, f64::min);
        let is_suboptimal = Shape::Normal.nearest(&bins).distance > best + 1e-3;
        suboptimal_count.update(|count| count + usize::from(is_suboptimal));
    });
    assert!(
        suboptimal_count.get() <= 4,
        "the grid search was nearer for {} seeds",
        suboptimal_count.get()
    );
}

#[test]
fn contaminating_cluster_biases_only_the_mle() {
    for_each_seed(5, |rng| {
        let (inliers, cluster) = (
            compute_gaussian_counts(200, 100.0, 15.0, 940_000.0),
            compute_gaussian_counts(200, 130.0, 1.5, 60_000.0),
        );
        let counts: Vec<f64> =
            inliers.iter().zip(cluster).map(|(a, b)| sample_poisson(rng, a + b)).collect();
        let bins = build_unit_bins(&counts);
        assert!(Gaussian::fit(&bins, &[]).unwrap().mean > 101.5);
        assert_parameters_close(Gaussian::resistant_fit(&bins, &[]), 100.0, 15.0, 0.02);
        assert_parameters_close(Gaussian::nearest(&bins), 100.0, 15.0, 0.07);
        let excluded_mask: Vec<bool> = (0..200).map(|i| (124..=136).contains(&i)).collect();
        assert_parameters_close(Gaussian::fit(&bins, &excluded_mask), 100.0, 15.0, 0.005);
    });
}

#[test]
fn distant_sentinel_does_not_bias_robust_estimates() {
    let bins = build_bins(
        compute_gaussian_counts(100, 49.5, 8.0, 9000.0)
            .into_iter()
            .map(|count| (1.0, count))
            .chain([(1e15, 0.0), (1.0, 1000.0)]),
    );
    assert_parameters_close(Gaussian::resistant_fit(&bins, &[]), 50.0, 8.0, 0.02);
    assert_parameters_close(Gaussian::nearest(&bins), 50.0, 8.0, 0.1);
}

#[test]
fn fit_converges_across_very_wide_empty_bin() {
    let bins = build_bins([(1.0, 500.0), (1.0, 400.0), (1e15, 0.0), (1.0, 100.0)]);
    let gaussian = Gaussian::fit(&bins, &[]).unwrap();
    let log_likelihood = |mean: f64, sd: f64| {
        let total_mass = integrate_gaussian(&build_bins([(1e15, 0.0)]), mean, sd)[0];
        let log_density = |x: f64| -0.5 * ((x - mean) / sd).powi(2) - (sd * total_mass).ln();
        0.9 * log_density(0.0) + 0.1 * log_density(1e15)
    };
    for (mean, sd) in [
        (gaussian.mean + 1e12, gaussian.sd),
        (gaussian.mean, gaussian.sd * 1.001),
        (gaussian.mean, gaussian.sd / 1.001),
    ] {
        assert!(
            log_likelihood(gaussian.mean, gaussian.sd) >= log_likelihood(mean, sd),
            "{gaussian:?}"
        );
    }
}

#[test]
fn parameters_stay_within_bounds_for_uniform_and_exponential_data() {
    assert_parameters_close(Gaussian::fit(&build_unit_bins(&[100.0; 50]), &[]), 24.5, 50.0, 1e-6);
    let exponential: Vec<f64> = (0..50).map(|i| 1e4 * 0.8_f64.powi(i)).collect();
    let gaussian = Gaussian::fit(&build_unit_bins(&exponential), &[]).unwrap();
    assert!((gaussian.mean + 0.5).abs() < 1e-9 && gaussian.sd < 10.0, "{gaussian:?}");
}

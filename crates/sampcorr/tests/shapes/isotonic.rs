//! Tests of isotonic regression against the min-max formula and a sequential implementation.

use rand::RngExt;
use sampcorr::shape::isotonic;

use crate::generators::{for_each_seed, generate_histogram};
use crate::reference::assert_close;

/// Returns for each item i the minimum over start ≤ i of the maximum over end ≥ i of the mean
/// density from start to end.
fn solve_min_max(masses: &[f64], widths: &[f64]) -> Vec<f64> {
    let mut fitted = vec![f64::INFINITY; masses.len()];
    for start in 0..masses.len() {
        let (mut mass, mut width) = (0.0, 0.0);
        let extend_mean = |end: usize| {
            (mass, width) = (mass + masses[end], width + widths[end]);
            mass / width
        };
        let means: Vec<f64> = (start..masses.len()).map(extend_mean).collect();
        let mut max_mean = f64::NEG_INFINITY;
        for (density, mean) in fitted[start..].iter_mut().zip(means).rev() {
            max_mean = max_mean.max(mean);
            *density = density.min(max_mean);
        }
    }
    fitted
}

#[test]
fn decreasing_matches_min_max_for_signed_values() {
    for_each_seed(100, |rng| {
        let noise = 10_f64.powf(rng.random_range(-1.0..3.0));
        let values: Vec<f64> = (0..rng.random_range(0..900))
            .map(|i| f64::from(100 - i) + noise * rng.random::<f64>())
            .collect();
        assert_close(
            &isotonic::decreasing(&values),
            &solve_min_max(&values, &vec![1.0; values.len()]),
            1e-9,
        );
    });
}

#[test]
fn decreasing_masses_matches_min_max_for_unequal_widths() {
    for_each_seed(100, |rng| {
        let (masses, widths): (Vec<f64>, Vec<f64>) =
            generate_histogram(rng, 900).iter().map(|bin| (bin.count, bin.width)).unzip();
        let densities = solve_min_max(&masses, &widths);
        let expected: Vec<f64> =
            densities.iter().zip(&widths).map(|(density, width)| density * width).collect();
        assert_close(&isotonic::decreasing_masses(&masses, &widths), &expected, 1e-8);

        let mut pooled = Vec::new();
        for block in isotonic::pool_adjacent_violators(masses.into_iter().zip(widths)) {
            pooled.resize(block.end, block.density());
        }
        assert_close(&pooled, &densities, 1e-8);
    });
}

/// Long inputs are pooled in chunks and on several threads, which must not change the result.
#[test]
fn long_inputs_match_sequential_pooling() {
    for_each_seed(40, |rng| {
        let len = if rng.random_bool(0.7) {
            rng.random_range(1000..9000)
        } else {
            rng.random_range(60_000..700_000)
        };
        let (noise, frequency) =
            (10_f64.powf(rng.random_range(-6.0..1.0)), rng.random_range(0.0..20.0));
        let widths: Vec<f64> = (0..len).map(|_| rng.random_range(0.5..2.0)).collect();
        let to_mass = |(i, width): (usize, &f64)| {
            let x = i as f64 / len as f64;
            (2.0 - x + 0.1 * (frequency * x).sin() + noise * f64::from(rng.random_range(0..4)))
                * width
        };
        let masses: Vec<f64> = widths.iter().enumerate().map(to_mass).collect();

        let mut stack: Vec<(f64, f64, usize)> = Vec::new();
        for (&mass, &width) in masses.iter().zip(&widths) {
            let mut top = (mass, width, 1);
            while let Some(last) = stack.pop_if(|last| last.0 / last.1 < top.0 / top.1) {
                top = (top.0 + last.0, top.1 + last.1, top.2 + last.2);
            }
            stack.push(top);
        }
        let expected_densities = stack
            .iter()
            .flat_map(|&(mass, width, item_count)| std::iter::repeat_n(mass / width, item_count));
        let actual = isotonic::decreasing_masses(&masses, &widths);
        let errors = expected_densities
            .zip(&widths)
            .zip(actual)
            .map(|((density, width), mass)| (density * width - mass).abs());
        assert!(errors.fold(0.0, f64::max) < 1e-9);
    });
}

#[test]
fn non_finite_values_do_not_panic() {
    for non_finite in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let values: Vec<f64> =
            (0..5000).map(|i| if i % 512 == 0 { non_finite } else { f64::from(i % 7) }).collect();
        assert_eq!(isotonic::decreasing(&values).len(), values.len());
    }
}

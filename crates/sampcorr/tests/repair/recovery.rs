//! A repaired column is about as close to the true distribution as an undamaged sample.

use rand::RngExt;
use rayon::prelude::*;
use sampcorr::repair::{Kind, Method, Options};
use sampcorr::shape::Shape::{self, *};

use crate::simulate::Family as F;
use crate::simulate::Rounding::*;
use crate::simulate::{
    Population, Rng, compute_mean_and_sd, create_rng, diagnose, format_findings, scale_trial_count,
};

const DAMAGED_FRACTION: f64 = 0.05;
const MAX_DISTANCE_RATIO: f64 = 1.3;

#[derive(Clone, Copy, Debug)]
enum Damage {
    Code(f64),
    /// Spikes at these quantiles.
    Spikes(&'static [f64]),
    /// A normal cluster: the quantile of its mean, and its standard deviation divided by the IQR.
    NormalCluster(f64, f64),
    /// A uniform cluster between two quantiles.
    UniformCluster(f64, f64),
    /// Removes the rows in an interval that starts at this quantile.
    Gap(f64),
    /// Pairs of a base and the fraction of rows rounded to it. `true` rounds ties to even.
    Heaping(&'static [(f64, f64)], bool),
    /// Heaping on this base, with a probability that increases with the value.
    IncreasingHeaping(f64),
}

impl Damage {
    fn apply(self, population: Population, clean: &[f64], rng: &mut Rng) -> Vec<f64> {
        let quantile = |probability| population.family.quantile(probability);
        let mut replace_rows =
            |sample_replacement: &dyn Fn(&mut Rng) -> f64| -> Vec<f64> {
                clean
                    .iter()
                    .map(|&x| {
                        if rng.random_bool(DAMAGED_FRACTION) { sample_replacement(rng) } else { x }
                    })
                    .collect()
            };
        match self {
            Damage::Code(code) => replace_rows(&|_| code),
            Damage::Spikes(probabilities) => {
                let values: Vec<f64> = probabilities
                    .iter()
                    .map(|&probability| population.round_value(quantile(probability)))
                    .collect();
                replace_rows(&|rng| values[rng.random_range(0..values.len())])
            }
            Damage::NormalCluster(probability, width) => {
                let cluster = Population::new(
                    F::Normal(quantile(probability), width * (quantile(0.75) - quantile(0.25))),
                    population.rounding,
                );
                let support = population.round_value(quantile(1e-9))
                    ..=population.round_value(quantile(1.0 - 1e-9));
                replace_rows(&|rng| {
                    std::iter::repeat_with(|| cluster.sample_value(rng))
                        .find(|x| support.contains(x))
                        .unwrap()
                })
            }
            Damage::UniformCluster(from, to) => {
                let interval = quantile(from)..quantile(to);
                replace_rows(&|rng| population.round_value(rng.random_range(interval.clone())))
            }
            Damage::Gap(from) => {
                let gap = population.round_value(quantile(from))
                    ..=population.round_value(quantile(from + DAMAGED_FRACTION - 0.01));
                clean.iter().copied().filter(|x| !gap.contains(x)).collect()
            }
            Damage::Heaping(bases, ties_to_even) => {
                let round = |x: f64| if ties_to_even { x.round_ties_even() } else { x.round() };
                let heap_value = |&x: &f64| {
                    let mut uniform: f64 = rng.random();
                    let base = bases.iter().find(|base| {
                        uniform -= base.1;
                        uniform < 0.0
                    });
                    base.map_or(x, |base| round(x / base.0) * base.0 + 0.0)
                };
                clean.iter().map(heap_value).collect()
            }
            Damage::IncreasingHeaping(base) => {
                let (low, high) = (quantile(0.01), quantile(0.99));
                let compute_probability =
                    |x: f64| 0.05 + 0.35 * ((x - low) / (high - low)).clamp(0.0, 1.0);
                let heap_value = |&x: &f64| {
                    if rng.random_bool(compute_probability(x)) {
                        (x / base).round() * base
                    } else {
                        x
                    }
                };
                clean.iter().map(heap_value).collect()
            }
        }
    }
}

/// Returns the mean distance to `population`, relative to that of undamaged samples: first for the
/// damaged column, then after each of `methods`. Also returns the findings of the worst repair.
fn compute_distance_ratios(
    shape: &Shape,
    population: Population,
    damage: Damage,
    row_count: usize,
    methods: &[Method],
) -> (Vec<f64>, String) {
    let (mut sums, mut undamaged_sum, mut worst_findings) =
        (vec![0.0; methods.len() + 1], 0.0, String::new());
    let mut max_distance = 0.0;
    for trial in 0..scale_trial_count(if row_count > 100_000 { 1 } else { 2 }) {
        let rng = &mut create_rng(trial as u64);
        let clean = population.sample_column(row_count, rng);
        let damaged = damage.apply(population, &clean, rng);
        undamaged_sum += population.compute_total_variation(&clean);
        sums[0] += population.compute_total_variation(&damaged);
        for (sum, &method) in sums[1..].iter_mut().zip(methods) {
            let mut options = Options::new(shape.clone());
            options.method = method;
            if matches!(damage, Damage::Gap(_)) {
                options.fix.push(Kind::Deficit);
            }
            let diagnosis = diagnose(&damaged, &options);
            let distance = population.compute_total_variation(
                &diagnosis.plan().map_or(damaged.clone(), |plan| plan.apply(&damaged)),
            );
            *sum += distance;
            if distance > max_distance {
                (max_distance, worst_findings) = (distance, format_findings(&diagnosis.findings()));
            }
        }
    }
    (sums.iter().map(|sum| sum / undamaged_sum).collect(), worst_findings)
}

fn assert_recovery(cases: Vec<(Shape, Population, Damage)>, row_count: usize) {
    let run_case = |(shape, population, damage): &(Shape, Population, Damage)| {
        let (ratios, worst_findings) =
            compute_distance_ratios(shape, *population, *damage, row_count, &[Method::Robust]);
        (
            ratios[1],
            format!(
                "{:.2} from {:5.1}  {shape} {population:?} {damage:?}: {worst_findings}",
                ratios[1], ratios[0]
            ),
        )
    };
    let results: Vec<(f64, String)> = cases.par_iter().map(run_case).collect();
    results.iter().for_each(|result| println!("{}", result.1));
    let mean = results.iter().map(|result| result.0).sum::<f64>() / results.len() as f64;
    let max_ratio = results.iter().map(|result| result.0).fold(0.0, f64::max);
    println!("{} cases of {row_count} rows: mean {mean:.2}, worst {max_ratio:.2}", results.len());
    let failures: Vec<&str> = results
        .iter()
        .filter(|(ratio, _)| *ratio > MAX_DISTANCE_RATIO)
        .map(|result| &*result.1)
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

const HEIGHTS: Population = Population::new(F::Normal(170.0, 10.0), Decimals(0));
const SKEWED: Population = Population::new(F::Gamma(4.0, 10.0), Floor);
const VISITS: Population = Population::new(F::Gamma(1.0, 20.0), Floor);

fn list_damage_cases() -> Vec<(Shape, Population, Damage)> {
    let peaked_cases = [
        (Unimodal, HEIGHTS),
        (Unimodal, SKEWED),
        (Unimodal, Population::new(F::Normal(0.0, 1.0), Exact)),
        (Unimodal, Population::new(F::LogNormal(3.0, 0.5), Decimals(1))),
        (Unimodal, Population::new(F::Laplace(0.0, 15.0), Decimals(0))),
        (LogConcave, SKEWED),
        (LogConcave, Population::new(F::Normal(0.0, 1.0), Exact)),
        (Normal, HEIGHTS),
        (Normal, Population::new(F::Normal(0.0, 1.0), Exact)),
        (SKEWED.to_pmf_shape(), SKEWED),
    ];
    let monotone_cases = [
        (Decreasing, VISITS),
        (Decreasing, Population::new(F::Gamma(1.0, 1.0), Exact)),
        (Increasing, Population::new(F::Ramp(100.0), Floor)),
        (Convex, VISITS),
        (Uniform, Population::new(F::Uniform(100.0), Floor)),
        (Uniform, Population::new(F::Uniform(1.0), Exact)),
    ];
    let damages = [
        Damage::Code(9999.0),
        Damage::Code(-9999.0),
        Damage::Spikes(&[0.1, 0.2, 0.72, 0.85, 0.95]),
        Damage::Spikes(&[0.66]),
        Damage::NormalCluster(0.8, 0.05),
        Damage::NormalCluster(0.1, 0.06),
        Damage::UniformCluster(0.72, 0.8),
        Damage::UniformCluster(0.1, 0.14),
        Damage::Gap(0.15),
        Damage::Gap(0.47),
        Damage::Gap(0.9),
    ];
    let populations = peaked_cases.into_iter().chain(monotone_cases);
    let cases = populations
        .flat_map(|(shape, population)| damages.map(|damage| (shape.clone(), population, damage)));
    // A cluster that reaches the minimum of a decreasing distribution satisfies the shape.
    cases
        .filter(|case| !matches!(case, (Decreasing | Convex, _, Damage::NormalCluster(..0.2, _))))
        .collect()
}

fn list_heaping_cases() -> Vec<(Shape, Population, Damage)> {
    let populations = [
        (Unimodal, HEIGHTS),
        (Unimodal, SKEWED),
        (Unimodal, Population::new(F::Normal(70.0, 12.0), Decimals(1))),
        (Unimodal, Population::new(F::Normal(70.0, 12.0), Exact)),
        (LogConcave, SKEWED),
        (Normal, HEIGHTS),
        (Uniform, Population::new(F::Uniform(101.0), Floor)),
        (Increasing, Population::new(F::Ramp(101.0), Floor)),
        (SKEWED.to_pmf_shape(), SKEWED),
    ];
    let damages = [
        Damage::Heaping(&[(5.0, 0.05)], false),
        Damage::Heaping(&[(10.0, 0.05)], true),
        Damage::Heaping(&[(5.0, 0.2), (10.0, 0.1)], false),
        Damage::Heaping(&[(5.0, 0.15), (10.0, 0.15)], true),
        Damage::IncreasingHeaping(5.0),
    ];
    let mut cases: Vec<_> = populations
        .into_iter()
        .flat_map(|(shape, population)| damages.map(|damage| (shape.clone(), population, damage)))
        .collect();
    let heaping_on_five = damages[0];
    cases.extend([(Decreasing, VISITS, heaping_on_five), (Convex, VISITS, heaping_on_five)]);
    cases.push((
        Unimodal,
        Population::new(F::Normal(7.0, 1.5), Decimals(1)),
        Damage::Heaping(&[(0.5, 0.2), (1.0, 0.2)], false),
    ));
    cases.push((Unimodal, HEIGHTS, Damage::Heaping(&[(2.0, 0.2)], false)));
    cases
}

#[test]
fn repair_recovers_distribution_after_damage() {
    assert_recovery(list_damage_cases(), 100_000);
}

#[test]
fn repair_recovers_distribution_after_heaping() {
    assert_recovery(list_heaping_cases(), 100_000);
}

#[test]
fn repair_recovers_distribution_in_a_million_rows() {
    let stride = if scale_trial_count(1) > 1 { 1 } else { 7 };
    assert_recovery(
        list_damage_cases().into_iter().chain(list_heaping_cases()).step_by(stride).collect(),
        1_000_000,
    );
}

#[test]
fn robust_method_has_smaller_error_than_projections() {
    let damages = [
        Damage::Code(9999.0),
        Damage::Spikes(&[0.1, 0.2, 0.72, 0.85, 0.95]),
        Damage::Spikes(&[0.66]),
        Damage::NormalCluster(0.9, 0.06),
        Damage::Gap(0.15),
        Damage::Heaping(&[(5.0, 0.05)], false),
    ];
    for (shape, population) in [(Unimodal, HEIGHTS), (Unimodal, SKEWED), (Decreasing, VISITS)] {
        for damage in damages {
            let (ratios, _) = compute_distance_ratios(
                &shape,
                population,
                damage,
                100_000,
                &[Method::Robust, Method::Mle, Method::Nearest],
            );
            println!(
                "{shape} {population:?} {damage:?}: damaged, robust, mle, nearest {ratios:.2?}"
            );
            assert!(ratios[1] < ratios[2].min(ratios[3]));
        }
    }
}

#[test]
fn cluster_does_not_bias_repaired_normal_moments() {
    for (rounding, width, sign) in [
        (Exact, 0.1, 1.0),
        (Exact, 0.3, -1.0),
        (Exact, 0.5, 1.0),
        (Decimals(0), 0.2, 1.0),
        (Decimals(1), 0.0, -1.0),
    ] {
        let rng = &mut create_rng(1);
        let (inlier_family, cluster) =
            (F::Normal(100.0, 15.0), F::Normal(100.0 + sign * 30.0, 15.0 * width));
        let sample_value = |_| {
            Population::new(if rng.random_bool(0.06) { cluster } else { inlier_family }, rounding)
                .sample_value(rng)
        };
        let column: Vec<f64> = (0..100_000).map(sample_value).collect();
        let diagnosis = diagnose(&column, &Options::new(Normal));
        let (mean, sd) = compute_mean_and_sd(&diagnosis.plan().unwrap().apply(&column));
        let errors = [(mean - 100.0) / 15.0, sd / 15.0 - 1.0];
        println!(
            "cluster of width {width}: errors {errors:.4?}; {}",
            format_findings(&diagnosis.findings())
        );
        assert!(errors.iter().all(|error| error.abs() < 0.02));
    }
}

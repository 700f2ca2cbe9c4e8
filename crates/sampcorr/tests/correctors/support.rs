//! Input generators, and reference computations that share no code with the library.

use std::sync::LazyLock;

use microlp::{ComparisonOp, OptimizationDirection, Problem};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sampcorr::corrector::{Corrected, Corrector, source};
use sampcorr::law::{Coins, Histogram, Partition};
use serde_json::Value;
use statrs::distribution::{ChiSquared, ContinuousCDF};

pub const TOLERANCE: f64 = 1e-12;

pub fn proptest_config(case_count: u32) -> ProptestConfig {
    ProptestConfig {
        cases: case_count,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

pub static VECTORS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("vectors.json")).unwrap());

/// Returns the test vectors in the section `name`.
pub fn get_section(name: &str) -> &'static [Value] {
    let cases = VECTORS[name].as_array().unwrap();
    assert!(!cases.is_empty());
    cases
}

/// Parses a JSON number, or a fraction in a string.
pub fn parse_number(value: &Value) -> f64 {
    let Some(text) = value.as_str() else { return value.as_f64().unwrap() };
    let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
    numerator.parse::<f64>().unwrap() / denominator.parse::<f64>().unwrap()
}

pub fn parse_numbers(value: &Value) -> Vec<f64> {
    value.as_array().unwrap().iter().map(parse_number).collect()
}

pub fn parse_partition(case: &Value) -> Partition {
    let widths: Vec<u64> = serde_json::from_value(case["widths"].clone()).unwrap();
    Partition::from_widths(&widths).unwrap()
}

pub fn build_histogram(weights: &[f64]) -> Histogram {
    Histogram::new(weights).unwrap()
}

pub fn attach(corrector: &dyn Corrector, input: &Histogram, seed: u64) -> Corrected<'static> {
    let samples = source::from_law(input.clone(), Coins::seeded(2 * seed));
    corrector.attach_boxed(Box::new(samples), Coins::seeded(2 * seed + 1)).unwrap()
}

/// Returns the exact output distribution for the input `pmf`, after one setup.
pub fn compute_output(corrector: &dyn Corrector, pmf: &[f64]) -> Vec<f64> {
    attach(corrector, &build_histogram(pmf), 0)
        .law(&build_histogram(pmf))
        .unwrap()
        .to_vec()
        .unwrap()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64]) {
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-11);
    assert!(is_close && actual.len() == expected.len(), "expected {expected:?}, got {actual:?}");
}

pub fn compute_distance(p: &[f64], q: &[f64]) -> f64 {
    assert_eq!(p.len(), q.len());
    p.iter().zip(q).map(|(p, q)| (p - q).max(0.0)).sum()
}

pub fn distance_to_uniform(p: &[f64]) -> f64 {
    compute_distance(p, &vec![1.0 / p.len() as f64; p.len()])
}

/// Computes the distance to the closest monotone distribution by the simplex method.
pub fn distance_to_monotone(p: &[f64]) -> f64 {
    // The solver's tolerances are absolute.
    const SCALE: f64 = 1e4;
    let mut problem = Problem::new(OptimizationDirection::Minimize);
    let q: Vec<_> = p.iter().map(|_| problem.add_var(0.0, (0.0, SCALE))).collect();
    for (&q, p) in q.iter().zip(p) {
        let excess = problem.add_var(1.0, (0.0, SCALE));
        problem.add_constraint([(q, 1.0), (excess, 1.0)], ComparisonOp::Ge, SCALE * p);
    }
    for pair in q.windows(2) {
        problem.add_constraint([(pair[0], 1.0), (pair[1], -1.0)], ComparisonOp::Ge, 0.0);
    }
    problem.add_constraint(q.iter().map(|&q| (q, 1.0)), ComparisonOp::Eq, SCALE);
    problem.solve().unwrap().into_solution().unwrap().objective() / SCALE
}

pub fn is_monotone(p: &[f64]) -> bool {
    p.windows(2).all(|pair| pair[1] <= pair[0] * (1.0 + TOLERANCE))
}

pub fn normalize(weights: &[f64]) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

/// Generates a pmf on `n` items, often with zeros and spikes.
pub fn any_pmf(n: usize) -> impl Strategy<Value = Vec<f64>> {
    let weight = prop_oneof![3 => Just(0.0), 5 => 0.0..1.0, 1 => Just(30.0)];
    (prop::collection::vec(weight, n), 0..n).prop_map(|(mut weights, positive_index)| {
        weights[positive_index] += 0.1;
        normalize(&weights)
    })
}

/// Generates a mixture of a few uniform prefixes, the extreme points of the monotone pmfs.
pub fn monotone_pmf(n: usize) -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec((prop_oneof![1..=n, Just(n)], 0.01..1.0), 1..4).prop_map(
        move |prefixes| {
            let density = |x| prefixes.iter().filter(|p| x < p.0).map(|p| p.1 / p.0 as f64).sum();
            normalize(&(0..n).map(density).collect::<Vec<f64>>())
        },
    )
}

/// Removes up to `eps` of mass proportionally from `source_range`, and adds it with the pmf
/// `destination`.
pub fn move_mass(
    base: &[f64],
    eps: f64,
    source_range: std::ops::Range<usize>,
    destination: &[f64],
) -> Vec<f64> {
    let source_mass: f64 = base[source_range.clone()].iter().sum();
    let moved_mass = eps.min(source_mass);
    let kept_fraction = |x: usize| {
        if source_range.contains(&x) && source_mass > 0.0 {
            1.0 - moved_mass / source_mass
        } else {
            1.0
        }
    };
    (0..base.len()).map(|x| base[x] * kept_fraction(x) + moved_mass * destination[x]).collect()
}

/// Generates a pmf within `eps` of `base`, often at exactly that distance.
pub fn pmf_near(base: Vec<f64>, eps: f64) -> impl Strategy<Value = Vec<f64>> {
    let n = base.len();
    let spike = (0..n).prop_map(move |index| (0..n).map(|x| f64::from(x == index)).collect());
    (0..n, 0..n, prop_oneof![any_pmf(n), spike]).prop_map(move |(a, b, destination)| {
        move_mass(&base, eps, a.min(b)..a.max(b) + 1, &destination)
    })
}

/// Generates ε and a pmf within ε of monotone.
pub fn pmf_near_monotone(max_items: usize) -> impl Strategy<Value = (f64, Vec<f64>)> {
    let eps = prop_oneof![1 => Just(0.0), 3 => 0.0..0.003, 4 => 0.0..0.15];
    (eps, (1..=max_items).prop_flat_map(monotone_pmf))
        .prop_flat_map(|(eps, base)| (Just(eps), pmf_near(base, eps)))
}

/// Runs Pearson's test at level 10⁻⁶, pooling rare items. Any item of probability 0 fails it.
#[track_caller]
pub fn assert_chi_squared_fit(samples: &[u64], pmf: &[f64], label: &str) {
    let mut counts = vec![0.0; pmf.len()];
    samples.iter().for_each(|&sample| counts[sample as usize] += 1.0);
    let (mut bins, mut pooled) = (Vec::new(), (0.0, 0.0));
    for (item, (&count, &mass)) in counts.iter().zip(pmf).enumerate() {
        assert!(mass > 0.0 || count == 0.0, "{label} drew the impossible item {item}");
        pooled = (pooled.0 + count, pooled.1 + mass * samples.len() as f64);
        if pooled.1 >= 20.0 {
            bins.push(std::mem::take(&mut pooled));
        }
    }
    let statistic: f64 =
        bins.iter().map(|(observed, expected)| (observed - expected).powi(2) / expected).sum();
    let p_value = ChiSquared::new(bins.len() as f64).unwrap().sf(statistic);
    assert!(
        p_value > 1e-6,
        "{label} fails the fit: chi-squared = {statistic} on {} bins",
        bins.len()
    );
}

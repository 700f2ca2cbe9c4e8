//! The false-positive rate on undamaged columns is at most δ, and without a finding no row changes.

use rayon::prelude::*;
use sampcorr::repair::Options;
use sampcorr::shape::Shape::{self, *};

use crate::simulate::Family as F;
use crate::simulate::Rounding::*;
use crate::simulate::{
    DELTA, Population, compute_count_limit, create_rng, diagnose, format_findings,
    scale_trial_count,
};

fn list_clean_cases() -> Vec<(Shape, Population)> {
    let gamma_scores = Population::new(F::Gamma(4.0, 3.0), Floor);
    vec![
        (Unimodal, Population::new(F::Normal(170.0, 9.0), Decimals(0))),
        (Unimodal, Population::new(F::Normal(0.0, 1.2), Decimals(0))),
        (Unimodal, Population::new(F::Normal(50.0, 10.0), Decimals(2))),
        (Unimodal, Population::new(F::Normal(0.0, 1.0), Exact)),
        (Unimodal, Population::new(F::Gamma(2.0, 2.0), Floor)),
        (Unimodal, Population::new(F::Laplace(0.0, 8.0), Decimals(0))),
        (Unimodal, Population::new(F::LogNormal(10.0, 1.0), Decimals(0))),
        (Unimodal, Population::new(F::LogNormal(0.0, 2.5), Exact)),
        (Unimodal, Population::new(F::LogNormal(4.0, 1.0), SignificantDigits(3))),
        (Unimodal, Population::new(F::Student(1.0, 1.0), Exact)),
        (Unimodal, Population::new(F::Student(1.0, 5.0), Decimals(0))),
        (Unimodal, Population::new(F::Student(3.0, 1.0), Decimals(1))),
        (Unimodal, Population::new(F::Uniform(100.0), Floor)),
        (Unimodal, Population::new(F::Normal(67.0, 3.5), Converted(0.0254, 2))),
        (Unimodal, Population::new(F::Normal(170.0, 25.0), Converted(0.453_592_37, 0))),
        (Unimodal, Population::new(F::Normal(20.0, 8.0), Converted(1.8, 0))),
        (Unimodal, Population::new(F::Normal(120.0, 18.0), Converted(28.349_5, 0))),
        (Unimodal, Population::new(F::Normal(12.0, 4.0), Converted(1.0 / 3.0, 15))),
        (Decreasing, Population::new(F::Gamma(1.0, 10.0), Floor)),
        (Decreasing, Population::new(F::Gamma(1.0, 1.0), Decimals(1))),
        (Decreasing, Population::new(F::Gamma(0.2, 1.0), Exact)),
        (Decreasing, Population::new(F::Pareto(1.0), Floor)),
        (Decreasing, Population::new(F::Pareto(0.7), Exact)),
        (Decreasing, Population::new(F::Uniform(1.0), Exact)),
        (Increasing, Population::new(F::Ramp(60.0), Floor)),
        (Increasing, Population::new(F::Ramp(1.0), Exact)),
        (Convex, Population::new(F::Gamma(1.0, 10.0), Floor)),
        (Convex, Population::new(F::Pareto(1.5), Exact)),
        (LogConcave, gamma_scores),
        (LogConcave, Population::new(F::Gamma(1.0, 1.0), Exact)),
        (LogConcave, Population::new(F::Laplace(0.0, 8.0), Decimals(0))),
        (Normal, Population::new(F::Normal(170.0, 9.0), Decimals(0))),
        (Normal, Population::new(F::Normal(0.0, 1.0), Exact)),
        (Normal, Population::new(F::Normal(67.0, 3.5), Converted(0.0254, 2))),
        (Uniform, Population::new(F::Uniform(6.0), Floor)),
        (Uniform, Population::new(F::Uniform(500.0), Floor)),
        (Uniform, Population::new(F::Uniform(10.0), Decimals(1))),
        (Uniform, Population::new(F::Uniform(1.0), Exact)),
        (gamma_scores.to_pmf_shape(), gamma_scores),
    ]
}

/// Diagnoses `trial_count` undamaged columns, and returns the findings of each one that has any.
fn collect_false_positives(
    shape: &Shape,
    population: Population,
    row_count: usize,
    trial_count: usize,
    delta: f64,
) -> Vec<String> {
    let mut options = Options::new(shape.clone());
    options.delta = delta;
    let run_trial = |trial: usize| {
        let column = population
            .sample_column(row_count, &mut create_rng((row_count * 100_003 + trial) as u64));
        let diagnosis = diagnose(&column, &options);
        let findings = diagnosis.findings();
        if findings.is_empty() {
            assert_eq!(diagnosis.plan().unwrap().apply(&column), column);
        }
        (!findings.is_empty()).then(|| format!("{row_count} rows: {}", format_findings(&findings)))
    };
    (0..trial_count).into_par_iter().filter_map(run_trial).collect()
}

#[test]
fn false_positive_rate_is_at_most_delta() {
    let cases = list_clean_cases();
    // Pairs of a row count and the number of trials for each case.
    let sizes = [
        (30, scale_trial_count(300)),
        (100, scale_trial_count(200)),
        (1_000, scale_trial_count(100)),
        (10_000, scale_trial_count(20)),
        (100_000, scale_trial_count(3)),
        (1_000_000, scale_trial_count(1).div_ceil(4)),
    ];
    let (mut totals, mut failures) = (sizes.map(|_| 0), Vec::new());
    for (shape, population) in &cases {
        let mut counts = Vec::new();
        for (total, (row_count, trial_count)) in totals.iter_mut().zip(sizes) {
            let false_positives =
                collect_false_positives(shape, *population, row_count, trial_count, DELTA);
            if false_positives.len() > compute_count_limit(trial_count) {
                let examples = false_positives[..false_positives.len().min(3)].join("\n    ");
                failures.push(format!("{shape} {population:?}: {examples}"));
            }
            false_positives.iter().take(3).for_each(|example| println!("    {example}"));
            *total += false_positives.len();
            counts.push(format!("{}/{trial_count}", false_positives.len()));
        }
        println!("{shape:12}{:85}{}", format!("{population:?}"), counts.join("  "));
    }
    println!("false positives by size: {totals:?}");
    // A case with few trials cannot exceed its own limit, so each size also has a pooled limit.
    for (total, (row_count, trial_count)) in totals.into_iter().zip(sizes) {
        let column_count = cases.len() * trial_count;
        let limit = compute_count_limit(column_count);
        assert!(
            limit < column_count / 5,
            "{row_count} rows: too few trials to detect a rate of 20%"
        );
        if total > limit {
            failures.push(format!(
                "{row_count} rows: {total} false positives in {column_count} columns"
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let column_count = cases.len() * sizes.iter().map(|size| size.1).sum::<usize>();
    assert!(totals.iter().sum::<usize>() as f64 <= DELTA * column_count as f64);
}

#[test]
fn false_positive_rate_is_at_most_a_large_delta() {
    for (shape, population) in list_clean_cases() {
        let false_positives =
            collect_false_positives(&shape, population, 500, scale_trial_count(60), 0.2);
        println!("{shape} {population:?}: {} of {}", false_positives.len(), scale_trial_count(60));
        assert!(
            false_positives.len() <= scale_trial_count(12),
            "{shape} {population:?}: {} false positives",
            false_positives.len()
        );
    }
}

//! Tests of the imputation of the tail beyond a cap.

use sampcorr::repair::{Kind, Options, TailFamily};

use crate::simulate::{Family, Population, Rounding, compute_mean_and_sd, create_rng, diagnose};

fn create_options() -> Options {
    let mut options = Options::default();
    options.set_fix(&["cap"]).unwrap();
    options
}

#[test]
fn tail_beyond_a_top_code_restores_the_moments() {
    let cases = [
        (
            Population::new(Family::LogNormal(10.0, 0.7), Rounding::Decimals(0)),
            TailFamily::LogNormal,
        ),
        (Population::new(Family::Gamma(1.0, 30.0), Rounding::Exact), TailFamily::Weibull),
    ];
    for (population, expected_family) in cases {
        let true_values = population.sample_column(100_000, &mut create_rng(1));
        let cap = population.round_value(population.family.quantile(0.9));
        let column: Vec<f64> = true_values.iter().map(|value| value.min(cap)).collect();
        let diagnosis = diagnose(&column, &create_options());
        assert_eq!(diagnosis.findings()[0].tail, Some(expected_family));
        let repaired = diagnosis.plan().unwrap().apply(&column);
        assert!(
            column
                .iter()
                .zip(&repaired)
                .all(|(&old, &new)| old == new || (old == cap && new > 0.999 * cap))
        );
        let [(true_mean, true_sd), (mean, sd)] =
            [&true_values, &repaired].map(|it| compute_mean_and_sd(it));
        assert!(
            (mean / true_mean - 1.0).abs() < 0.01 && (sd / true_sd - 1.0).abs() < 0.05,
            "{mean} {sd}"
        );
    }
}

#[test]
fn values_below_a_detection_limit_are_positive_and_below_it() {
    let population = Population::new(Family::LogNormal(1.0, 0.8), Rounding::Decimals(2));
    let true_values = population.sample_column(20_000, &mut create_rng(2));
    for substitute in [2.0, 1.0] {
        let censor_value = |&value: &f64| if value < 2.0 { substitute } else { value };
        let column: Vec<f64> = true_values.iter().map(censor_value).collect();
        let repaired = diagnose(&column, &create_options()).plan().unwrap().apply(&column);
        let select_censored = |values: &[f64]| -> Vec<f64> {
            values.iter().zip(&true_values).filter(|it| *it.1 < 2.0).map(|it| *it.0).collect()
        };
        let (imputed, expected) = (select_censored(&repaired), select_censored(&true_values));
        assert!(imputed.iter().all(|&value| 0.0 < value && value <= 2.0));
        let [(mean, sd), (true_mean, true_sd)] =
            [&imputed, &expected].map(|it| compute_mean_and_sd(it));
        assert!((mean - true_mean).abs() < 0.05 && (sd - true_sd).abs() < 0.05, "{mean} {sd}");
    }
}

#[test]
fn piles_at_zero_and_at_100_percent_hide_no_tail() {
    let scores = Population::new(Family::Normal(55.0, 35.0), Rounding::Decimals(1));
    let column: Vec<f64> = scores
        .sample_column(20_000, &mut create_rng(3))
        .iter()
        .map(|it| it.clamp(0.0, 100.0))
        .collect();
    let diagnosis = diagnose(&column, &create_options());
    assert!(diagnosis.findings().iter().any(|finding| finding.kind == Kind::Cap));
    assert_eq!(diagnosis.plan().unwrap().apply(&column), column);
}

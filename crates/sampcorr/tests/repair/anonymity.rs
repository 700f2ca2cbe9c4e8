//! A model of a continuous column holds no individual's value, and still repairs the same rows.

use std::collections::HashMap;

use proptest::prelude::*;
use rand::RngExt;
use sampcorr::repair::{Correction, Kind, Method, Model, Options};
use sampcorr::shape::Shape;
use serde_json::Value;

use crate::inputs::build_config;
use crate::simulate::{Family, Population, Rounding, compute_mean_and_sd, create_rng, diagnose};

fn collect_numbers(json: &Value, numbers: &mut Vec<f64>) {
    match json {
        Value::Number(number) => numbers.extend(number.as_f64()),
        Value::Array(items) => items.iter().for_each(|item| collect_numbers(item, numbers)),
        Value::Object(fields) => fields.values().for_each(|item| collect_numbers(item, numbers)),
        _ => {}
    }
}

fn generate_distributions() -> impl Strategy<Value = Population> {
    prop::sample::select(vec![
        Population::new(Family::LogNormal(10.0, 0.8), Rounding::Decimals(2)),
        Population::new(Family::LogNormal(14.0, 0.5), Rounding::Decimals(0)),
        Population::new(Family::Normal(0.0, 1.0), Rounding::Exact),
        Population::new(Family::Normal(-5e6, 1e3), Rounding::SignificantDigits(13)),
        Population::new(Family::Gamma(1.0, 1e-9), Rounding::Exact),
        Population::new(Family::Pareto(2.5), Rounding::SignificantDigits(7)),
    ])
}

#[test]
fn model_holds_no_singleton_outlier_beside_equal_inliers() {
    let outlier = 27380.87;
    let mut options = Options::new(Shape::Unimodal);
    (options.max, options.max_change) = (Some(10.0), 1.0);
    for inlier_count in [3, 1000] {
        let values = [vec![1.903654; inlier_count], vec![outlier]].concat();
        let correction = Correction::new(None, &diagnose(&values, &options)).unwrap();
        let json = Model::new("x", None, &options, vec![correction]).to_json();
        assert!(!json.contains(&outlier.to_string()), "{json}");
    }
}

proptest! {
    #![proptest_config(build_config(300))]

    #[test]
    fn model_holds_no_singleton_and_repairs_like_its_diagnosis(
        distribution in generate_distributions(),
        row_count in prop_oneof![1..6_usize, 6..30_usize, 30..3000_usize],
        method in prop::sample::select(vec![Method::Robust, Method::Robust, Method::Nearest, Method::Mle]),
        damage: [bool; 5],
        seed: u64,
    ) {
        let (mut rng, quantile) = (create_rng(seed), |p| distribution.round_value(distribution.family.quantile(p)));
        let interdecile_range = distribution.family.quantile(0.9) - distribution.family.quantile(0.1);
        let base = 10_f64.powf((interdecile_range / 5.0).log10().floor());
        let mut values = distribution.sample_column(row_count, &mut rng);
        let [has_outlier, has_spike, has_gap, has_heaping, has_bounds] = damage;
        let heaped_count = if has_heaping && row_count > 1000 { row_count / 3 } else { 0 };
        for value in &mut values[..heaped_count] {
            *value = distribution.round_value((*value / base).round() * base);
        }
        let gap = quantile(0.6)..quantile(0.66);
        values.retain(|value| !(has_gap && gap.contains(value)));
        values.extend(vec![quantile(0.8); usize::from(has_spike) * (3 + row_count / 25)]);
        let outlier = distribution.round_value(quantile(0.5) + interdecile_range * rng.random_range(1e4..2e4));
        values.extend(has_outlier.then_some(outlier));
        prop_assume!(!values.is_empty());
        let mut options = Options::new(Shape::Unimodal);
        (options.method, options.max_change, options.seed) = (method, 1.0, seed);
        options.fix.push(Kind::Deficit);
        if has_bounds {
            (options.min, options.max) = (Some(quantile(0.001)), Some(quantile(0.995)));
        }

        let diagnosis = diagnose(&values, &options);
        let Ok(correction) = Correction::new(None, &diagnosis) else { return Ok(()) };
        let json = Model::new("x", None, &options, vec![correction]).to_json();
        let model = Model::from_json(json.as_bytes()).unwrap();
        let repaired = model.plan(&model.groups()[0], seed).apply(&values);
        prop_assert_eq!(&repaired, &diagnosis.plan().unwrap().apply(&values));
        prop_assert!(repaired.iter().all(|&value| !options.excludes_value(value)));
        if method == Method::Robust {
            let findings = diagnosis.findings();
            let is_code = |x| findings.iter().any(|finding| finding.kind == Kind::Sentinel && finding.is_confirmed() && (finding.from..=finding.to).contains(x));
            let is_code_only = findings.iter().all(|finding| finding.kind == Kind::Sentinel);
            for (old, new) in values.iter().zip(&repaired) {
                prop_assert!(if is_code(old) { old != new } else { !is_code_only || old == new }, "{old} -> {new}");
            }
        }

        let mut counts: HashMap<u64, u32> = HashMap::new();
        values.iter().for_each(|value| *counts.entry(value.to_bits()).or_default() += 1);
        let is_singleton = |value: &&f64| **value != 0.0 && counts.get(&value.to_bits()) == Some(&1);
        let mut numbers = Vec::new();
        collect_numbers(&serde_json::from_str::<Value>(&json).unwrap()["groups"], &mut numbers);
        // A multiple of the base may be a bin edge by coincidence.
        let is_round = |value: &&f64| heaped_count > 0 && (*value / base - (*value / base).round()).abs() < 1e-6;
        let is_declared = |value: &&f64| [options.min, options.max].contains(&Some(**value));
        let leaked: Vec<_> = numbers.iter().filter(is_singleton).filter(|value| !is_round(value) && !is_declared(value)).collect();
        prop_assert!(leaked.is_empty(), "{leaked:?} in {json}");
        if matches!(distribution.rounding, Rounding::Exact) {
            let samples = model.sampler(None, seed).unwrap().draw(2000);
            prop_assert_eq!(samples.iter().find(is_singleton), None);
        }
    }
}

#[test]
fn samples_keep_the_moments_and_the_range_of_a_skewed_column() {
    for row_count in [200, 5000, 200_000] {
        let values = Population::new(Family::LogNormal(10.0, 0.8), Rounding::Decimals(2))
            .sample_column(row_count, &mut create_rng(1));
        let options = Options::new(Shape::Unimodal);
        let correction = Correction::new(None, &diagnose(&values, &options)).unwrap();
        let model = Model::new("x", None, &options, vec![correction]);
        let samples = model.sampler(None, 1).unwrap().draw(400_000);
        let ((mean, sd), (sample_mean, sample_sd)) =
            (compute_mean_and_sd(&values), compute_mean_and_sd(&samples));
        let standard_error = sd / (row_count as f64).sqrt();
        assert!((sample_mean - mean).abs() < 0.005 * sd + 0.3 * standard_error, "{row_count}");
        assert!(
            (sample_sd - sd).abs() < 0.01 * sd + standard_error,
            "{row_count}: {sample_sd} {sd}"
        );
        let [min, max] =
            [f64::min, f64::max].map(|select| values.iter().copied().reduce(select).unwrap());
        assert!(samples.iter().all(|sample| (min..=max).contains(sample)), "{row_count}");
    }
}

#[test]
fn single_extreme_code_survives_the_model_file() {
    for code in [f64::MAX, f64::MIN, 1e308, -1e308, 0.0, 5e-324] {
        let mut values = Population::new(Family::Normal(100.0, 1.0), Rounding::Exact)
            .sample_column(500, &mut create_rng(1));
        values.push(code);
        let mut options = Options::new(Shape::Unimodal);
        options.set_fix(&["sentinel", "outlier"]).unwrap();
        let correction = Correction::new(None, &diagnose(&values, &options)).unwrap();
        let json = Model::new("x", None, &options, vec![correction]).to_json();
        let model = Model::from_json(json.as_bytes()).unwrap();
        let repaired = model.plan(&model.groups()[0], 0).apply(&values);
        assert!(
            repaired[..500] == values[..500] && (90.0..110.0).contains(&repaired[500]),
            "{code}"
        );
    }
}

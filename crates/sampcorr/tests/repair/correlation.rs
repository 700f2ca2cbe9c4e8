//! The effect of each action on a correlation, as reported in docs/guide.md.

use rand::RngExt;
use sampcorr::repair::Options;
use sampcorr::shape::Shape;

use crate::simulate::{Family, compute_correlation, create_rng, diagnose};

#[test]
fn imputation_attenuates_correlation_and_dropping_rows_preserves_it() {
    let rng = &mut create_rng(1);
    let z_scores: Vec<f64> =
        (0..200_000).map(|_| Family::Normal(0.0, 1.0).sample_value(rng)).collect();
    let covariate: Vec<f64> =
        z_scores.iter().map(|z| 0.6 * z + Family::Normal(0.0, 0.8).sample_value(rng)).collect();
    let true_values: Vec<f64> = z_scores.iter().map(|z| (170.0 + 10.0 * z).round()).collect();
    let replace_with_code: fn(f64) -> f64 = |_| 999.0;
    let round_to_five: fn(f64) -> f64 = |x| (x / 5.0).round() * 5.0;
    for (name, damage, damaged_fraction, expected_ratio) in [
        ("999", replace_with_code, 0.05, 0.95),
        ("999", replace_with_code, 0.3, 0.7),
        ("rounded to 5", round_to_five, 0.3, 1.0),
    ] {
        let damaged: Vec<f64> = true_values
            .iter()
            .map(|&x| if rng.random_bool(damaged_fraction) { damage(x) } else { x })
            .collect();
        let plan = diagnose(&damaged, &Options::new(Shape::Unimodal)).plan().unwrap();
        let mut rejected = sampcorr::repair::BatchChanges::default();
        rejected.reject_rows(&damaged, |_| &plan, |row| row as u64);
        let is_retained =
            |row: &usize| rejected.changed.binary_search_by_key(row, |change| change.0).is_err();
        let retained: (Vec<f64>, Vec<f64>) = (0..z_scores.len())
            .filter(is_retained)
            .map(|row| (damaged[row], covariate[row]))
            .unzip();
        let [original, unrepaired, imputed] = [&true_values, &damaged, &plan.apply(&damaged)]
            .map(|column| compute_correlation(column, &covariate));
        let dropped = compute_correlation(&retained.0, &retained.1);
        println!(
            "{damaged_fraction} {name}: true {original:.2}, damaged {unrepaired:.2}, imputed {imputed:.2}, dropped {dropped:.2}"
        );
        assert!(
            (imputed - expected_ratio * original).abs() < 0.01 && (dropped - original).abs() < 0.01
        );
    }
}

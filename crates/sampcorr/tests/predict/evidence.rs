//! The predictor test and the skip-pattern test.

use sampcorr::repair::{Kind, PredictorEvidence, TrainingColumn};

use crate::simulate::*;

fn test_value(columns: Vec<TrainingColumn>, kind: Kind, value: f64) -> PredictorEvidence {
    create_table(columns).test_finding(0, kind, value..=value, |_| true).unwrap()
}

fn estimate_filled_fraction(y: &[f64], x: &[f64], value: f64) -> (f64, f64) {
    test_value(vec![create_column("y", y), create_column("x", x)], Kind::Excess, value)
        .filled_fraction
}

#[test]
fn a_filled_in_value_is_told_from_a_real_spike() {
    for (seed, spike) in [(1, 50.0), (2, 60.0)] {
        let mut generator = Generator::new(seed);
        let x = generator.draw_normals(4000);
        let truth = map(&generator.draw_correlated(&x, 0.8), |z| (50.0 + 10.0 * z).round());
        let filled = overwrite(&truth, &generator.draw_mask(x.len(), |_| 0.15), |_| spike);
        let real = map(&truth, |it| if (it - spike).abs() <= 2.0 { spike } else { it });
        let [filled, real] = [filled, real].map(|y| estimate_filled_fraction(&y, &x, spike));
        assert!(filled.0 > 0.5 && real.1 < 0.5, "{filled:?} {real:?}");
    }
}

#[test]
fn weak_predictors_never_confirm_a_real_spike() {
    let mut generator = Generator::new(3);
    for correlation in [0.0, 0.1, 0.2, 0.3, 0.5].repeat(8) {
        let x = generator.draw_normals(1500);
        let truth = map(&generator.draw_correlated(&x, correlation), |z| (50.0 + 10.0 * z).round());
        let y = map(&truth, |it| if (it - 52.0).abs() <= 3.0 { 52.0 } else { it });
        let (low, high) = estimate_filled_fraction(&y, &x, 52.0);
        assert!(low < 0.5 && (correlation > 0.0 || high > 0.5), "{correlation}: {low} to {high}");
    }
}

#[test]
fn a_spike_with_predictors_of_its_own_is_not_filled_in() {
    let mut generator = Generator::new(4);
    let x = generator.draw_normals(4000);
    let truth = map(&generator.draw_correlated(&x, 0.8), |z| (50.0 + 10.0 * z).round());
    let mask = generator.draw_mask(x.len(), |_| 0.15);
    let (y, x) = (overwrite(&truth, &mask, |_| 60.0), overwrite(&x, &mask, |it| 0.1 * it - 0.5));
    assert_eq!(estimate_filled_fraction(&y, &x, 60.0).0, 0.0);
}

#[test]
fn only_answers_that_determine_a_code_are_a_skip_pattern() {
    let mut generator = Generator::new(5);
    let [age, truth, other] = [(); 3].map(|()| generator.draw_normals(3000));
    let is_skip_pattern = |mask: &[bool], name: &str, cells: &[f64]| {
        let y = overwrite(&truth, mask, |_| CODE);
        test_value(vec![create_column("y", &y), create_column(name, cells)], Kind::Sentinel, CODE)
            .is_skip_pattern
    };
    let mask = generator.draw_mask(age.len(), |_| 0.2);
    let answers = overwrite(&map(&other, |it| f64::from(it > 0.0)), &mask, |_| 2.0);
    assert!(is_skip_pattern(&mask, "employment", &answers));
    assert!(is_skip_pattern(&Vec::from_iter(age.iter().map(|&it| it < -1.7)), "age", &age));

    assert!(!is_skip_pattern(&mask, "y_is_missing", &answers));
    assert!(!is_skip_pattern(&mask, "also_refused", &overwrite(&other, &mask, |_| CODE)));
    let total = combine(&overwrite(&truth, &mask, |_| CODE), &other, |a, b| a + b);
    assert!(!is_skip_pattern(&mask, "total", &total));
    let likely = generator.draw_mask(age.len(), |row| 1.0 / (1.0 + (2.0 - 4.0 * age[row]).exp()));
    assert!(!is_skip_pattern(&likely, "age", &age));
}

//! Which columns become predictors.

use sampcorr::repair::{ConditionalModel, PredictorKind, TrainingColumn, Usage, hash_label};

use crate::simulate::*;

fn list_names(model: Option<ConditionalModel>) -> Vec<String> {
    model.map_or(Vec::new(), |it| it.list_importances().into_iter().map(|it| it.0).collect())
}

fn create_text_column(name: &str, labels: &[f64]) -> TrainingColumn {
    let cells = map(labels, |label| hash_label(&format!("label {label}")));
    TrainingColumn { kind: PredictorKind::Text, ..create_column(name, &cells) }
}

#[test]
fn columns_derived_from_the_target_are_excluded_unless_declared() {
    let mut generator = Generator::new(1);
    let x = generator.draw_normals(3000);
    let truth = map(&generator.draw_correlated(&x, 0.6), |z| 70.0 + 4.0 * z);
    let y = overwrite(&truth, &generator.draw_mask(x.len(), |_| 0.2), |_| CODE);
    let other = map(&generator.draw_normals(x.len()), |z| 1000.0 * z);
    for derived in [
        create_column("log", &map(&truth, |it| (it.ln() * 1e3).round())),
        create_column("repaired", &create_code_plan(&y).apply(&y)),
        create_column("ratio", &combine(&y, &x, |y, x| y / (10.0 + x))),
        create_text_column("bracket", &map(&y, |it| (it.max(60.0) / 5.0).floor())),
    ] {
        let columns = vec![create_column("y", &y), create_column("x", &x), derived];
        assert_eq!(list_names(repair_codes(columns).1), ["x"]);
    }

    // The total overlaps its undamaged range, and reveals the code only together with its parts.
    let total = combine(&y, &other, |y, other| y + 0.2 * other);
    let columns = [("y", &y), ("x", &x), ("other", &other), ("total", &total)];
    let (repaired, _) =
        repair_codes(columns.map(|(name, cells)| create_column(name, cells)).into());
    assert_near(compute_mean(&repaired), compute_mean(&truth), 0.2);

    let copy = TrainingColumn { usage: Usage::Declared, ..create_column("copy", &truth) };
    let (repaired, _) = repair_codes(vec![create_column("y", &y), copy]);
    assert!(compute_correlation(&repaired, &truth) > 0.995);
}

#[test]
fn brackets_of_the_true_values_are_used() {
    let mut generator = Generator::new(2);
    let truth = generator.draw_normals(3000);
    let y = overwrite(&truth, &generator.draw_mask(3000, |_| 0.3), |_| CODE);
    let brackets = create_text_column("bracket", &map(&truth, f64::floor));
    let (repaired, _) = repair_codes(vec![create_column("y", &y), brackets]);
    assert!(
        compute_mean(&combine(&repaired, &truth, |a, b| f64::from(a.floor() == b.floor()))) > 0.96
    );
}

#[test]
fn thousands_of_levels_are_used_and_free_text_is_not() {
    let mut generator = Generator::new(3);
    let effects = generator.draw_normals(2000);
    let levels = Vec::from_iter((0..30_000).map(|row| f64::from(row % 2000)));
    let signal = map(&levels, |level| effects[level as usize]);
    let mask = generator.draw_mask(levels.len(), |_| 0.2);
    let y = overwrite(&generator.draw_correlated(&signal, 0.8), &mask, |_| CODE);
    let comments = create_text_column("comment", &Vec::from_iter((0..30_000).map(f64::from)));
    let (repaired, model) = repair_codes(vec![
        create_column("y", &y),
        create_text_column("district", &levels),
        comments,
    ]);
    assert_eq!(list_names(model), ["district"]);
    assert!(compute_correlation(&select(&repaired, &mask), &select(&signal, &mask)) > 0.7);
}

#[test]
fn a_few_strong_predictors_are_found_among_hundreds() {
    let mut generator = Generator::new(4);
    let predictors = Vec::from_iter((0..300).map(|_| generator.draw_normals(2000)));
    let signal = combine(&predictors[250], &predictors[17], |a, b| 0.8 * a + 0.6 * b);
    let mask = generator.draw_mask(2000, |_| 0.02);
    let y = overwrite(&generator.draw_correlated(&signal, 0.8), &mask, |_| CODE);
    let columns =
        predictors.iter().enumerate().map(|(k, cells)| create_column(&k.to_string(), cells));
    let names =
        list_names(repair_codes([create_column("y", &y)].into_iter().chain(columns).collect()).1);
    assert!(names.len() <= 8 && names[..2] == ["250", "17"], "{names:?}");
}

#[test]
fn many_noisy_measurements_of_the_target_are_combined() {
    let mut generator = Generator::new(7);
    let truth = generator.draw_normals(400);
    let y = overwrite(&truth, &generator.draw_mask(400, |_| 0.3), |_| CODE);
    let columns =
        (0..40).map(|it| create_column(&format!("x{it}"), &generator.draw_correlated(&truth, 0.7)));
    let (_, model) = repair_codes([create_column("y", &y)].into_iter().chain(columns).collect());
    // The best linear predictor has an R² of 0.91 from ten of them, and of 0.97 from thirty-two.
    assert!(model.unwrap().list_importances().iter().map(|it| it.1).sum::<f64>() > 0.94);
}

#[test]
fn codes_and_empty_cells_of_a_predictor_are_missing_values() {
    let mut generator = Generator::new(5);
    let x = generator.draw_normals(10_000);
    let truth = generator.draw_correlated(&x, 0.9);
    let [mask, is_coded, is_empty] = [0.3, 0.2, 0.1].map(|it| generator.draw_mask(x.len(), |_| it));
    let damaged_x = overwrite(&overwrite(&x, &is_coded, |_| CODE), &is_empty, |_| f64::NAN);
    let y = overwrite(&truth, &mask, |_| CODE);
    let (repaired, _) = repair_codes(vec![create_column("y", &y), create_column("x", &damaged_x)]);

    let [with_x, without_x] = [true, false].map(|has_x| {
        Vec::from_iter((0..x.len()).map(|row| mask[row] && (damaged_x[row] == x[row]) == has_x))
    });
    assert_near(compute_correlation(&select(&repaired, &with_x), &select(&x, &with_x)), 0.9, 0.015);
    let uninformed = select(&repaired, &without_x);
    assert_near(compute_mean(&uninformed), 0.0, 0.12);
    assert_near(compute_covariance(&uninformed, &uninformed), 1.0, 0.15);
}

#[test]
fn extreme_and_degenerate_predictors_leave_draws_in_the_column() {
    let mut generator = Generator::new(6);
    for row_count in [3, 25, 60, 400] {
        let x = generator.draw_normals(row_count);
        let truth = map(&generator.draw_correlated(&x, 0.9), |z| (3.0 * z).round());
        let y =
            overwrite(&truth, &Vec::from_iter((0..row_count).map(|row| row % 5 == 1)), |_| CODE);
        let mut columns = vec![create_column("y", &y), create_column("x", &x)];
        let transforms: [fn(f64) -> f64; 6] = [
            |it| it * 1e308,
            |it| it * 1e-310,
            |it| if it > 1.5 { f64::MAX } else { it },
            |it| if it > 0.0 { f64::INFINITY } else { 1.0 },
            |_| f64::NAN,
            |_| 4.0,
        ];
        let derive =
            |(k, transform): (usize, _)| create_column(&k.to_string(), &map(&x, transform));
        columns.extend(transforms.into_iter().enumerate().map(derive));
        let (repaired, model) = repair_codes(columns);
        assert!(repaired.iter().all(|value| *value != CODE && y.contains(value)), "{row_count}");
        let text = serde_json::to_string(&model).unwrap();
        assert_eq!(serde_json::from_str::<Option<ConditionalModel>>(&text).unwrap(), model);
    }
}

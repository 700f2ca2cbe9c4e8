//! The joint distribution after a conditional repair.

use sampcorr::repair::{ConditionalModel, Options, PredictorKind, TrainingColumn, hash_label};
use sampcorr::shape::Shape;

use crate::simulate::*;

#[test]
fn codes_that_depend_on_a_predictor_leave_no_bias() {
    let mut generator = Generator::new(1);
    let x = generator.draw_normals(20_000);
    let truth = generator.draw_correlated(&x, 0.6);
    let mask = generator.draw_mask(x.len(), |row| 1.0 / (1.0 + (1.1 - 1.2 * x[row]).exp()));
    let y = overwrite(&truth, &mask, |_| CODE);
    assert!(compute_mean(&create_code_plan(&y).apply(&y)) < -0.1);

    let (repaired, model) = repair_codes(vec![create_column("y", &y), create_column("x", &x)]);
    assert_near(compute_mean(&repaired), compute_mean(&truth), 0.02);
    assert_near(compute_covariance(&repaired, &repaired), compute_covariance(&truth, &truth), 0.04);
    assert_near(compute_correlation(&repaired, &x), compute_correlation(&truth, &x), 0.015);
    assert_near(model.unwrap().list_importances()[0].1, 0.32, 0.03);
}

#[test]
fn interactions_and_unequal_variances_are_reproduced() {
    let mut generator = Generator::new(2);
    let [a, b, noise] = [(); 3].map(|()| generator.draw_normals(10_000));
    let product = combine(&a, &b, |a, b| a * b);
    let truth = combine(&product, &noise, |product, e| product + 0.3 * (0.3 * product).exp() * e);
    let mask = generator.draw_mask(a.len(), |_| 0.3);
    let y = overwrite(&truth, &mask, |_| CODE);
    let (repaired, _) =
        repair_codes(vec![create_column("y", &y), create_column("a", &a), create_column("b", &b)]);
    let [imputed, truth, product] = [&repaired, &truth, &product].map(|it| select(it, &mask));
    assert!(compute_correlation(&imputed, &product) > 0.93 * compute_correlation(&truth, &product));
}

#[test]
fn useless_predictors_give_the_marginal_draw() {
    let mut generator = Generator::new(3);
    for predictor_count in [1, 5, 80] {
        let y =
            overwrite(&generator.draw_normals(2000), &generator.draw_mask(2000, |_| 0.3), |_| CODE);
        let predictors = (0..predictor_count)
            .map(|index| create_column(&format!("x{index}"), &generator.draw_normals(2000)));
        let (repaired, model) =
            repair_codes([create_column("y", &y)].into_iter().chain(predictors).collect());
        assert_eq!((model, repaired), (None, create_code_plan(&y).apply(&y)));
    }
}

#[test]
fn columns_damaged_in_the_same_rows_keep_their_correlation() {
    let mut generator = Generator::new(4);
    let x = generator.draw_normals(10_000);
    let a = generator.draw_correlated(&x, 0.5);
    let b = generator.draw_correlated(&a, 0.85);
    let shared_mask = generator.draw_mask(x.len(), |_| 0.3);
    for b_mask in [shared_mask.clone(), generator.draw_mask(x.len(), |_| 0.3)] {
        let damaged = [overwrite(&a, &shared_mask, |_| CODE), overwrite(&b, &b_mask, |_| CODE)];
        let plans = damaged.each_ref().map(|cells| create_code_plan(cells));
        let columns = [("a", &damaged[0]), ("b", &damaged[1]), ("x", &x)];
        let table = create_table(columns.map(|(name, cells)| create_column(name, cells)).into());
        let repaired = impute_table(&table, &plans, &fit_models(&table, &plans, 1), 0);
        let both = Vec::from_iter(shared_mask.iter().zip(&b_mask).map(|(a, b)| a & b));
        for mask in [both, vec![true; x.len()]] {
            let [a, b, x] = [0, 1, 2].map(|column| select(&repaired[column], &mask));
            assert_near(compute_correlation(&a, &b), 0.85, 0.03);
            assert_near(compute_correlation(&a, &x), 0.5, 0.06);
            assert_near(compute_covariance(&a, &a), 1.0, 0.12);
        }
    }
}

#[test]
fn an_excess_loses_its_surplus_from_the_rows_that_were_overwritten() {
    let mut generator = Generator::new(5);
    let x = generator.draw_normals(20_000);
    let truth = map(&generator.draw_correlated(&x, 0.9), |z| (50.0 + 5.0 * z).round());
    let mask = generator.draw_mask(x.len(), |_| 0.06);
    let y = overwrite(&truth, &mask, |_| 54.0);
    let plan = create_plan(&y, &Options::new(Shape::Unimodal));
    let marginal = plan.apply(&y);
    let (repaired, _) = repair_first(vec![create_column("y", &y), create_column("x", &x)], plan);

    let count_changes = |values: &[f64], mask: &[bool]| -> f64 {
        select(&combine(values, &y, |a, b| f64::from(a != b)), mask).iter().sum()
    };
    let all = vec![true; y.len()];
    assert_near(count_changes(&repaired, &all) / count_changes(&marginal, &all), 1.0, 0.07);
    assert!(count_changes(&repaired, &mask) > 1.15 * count_changes(&marginal, &mask));
    assert_near(compute_correlation(&repaired, &x), compute_correlation(&truth, &x), 0.01);
}

#[test]
fn heaped_rows_move_towards_their_true_values() {
    let mut generator = Generator::new(6);
    let x = generator.draw_normals(30_000);
    let truth = map(&generator.draw_correlated(&x, 0.99), |z| (100.0 + 12.0 * z).round());
    let y =
        overwrite(&truth, &generator.draw_mask(x.len(), |_| 0.4), |it| 10.0 * (it / 10.0).round());
    let plan = create_plan(&y, &Options::new(Shape::Unimodal));
    let marginal = plan.apply(&y);
    let (repaired, _) = repair_first(vec![create_column("y", &y), create_column("x", &x)], plan);

    let compute_error =
        |values: &[f64]| compute_mean(&combine(values, &truth, |a, b| (a - b).powi(2)));
    assert!(compute_error(&repaired) < 0.6 * compute_error(&marginal));
    for digit in 0..10 {
        assert_near(
            compute_mean(&map(&repaired, |it| f64::from(it % 10.0 == f64::from(digit)))),
            0.1,
            0.015,
        );
    }
}

#[test]
fn capped_rows_are_ordered_by_their_predictors() {
    let mut generator = Generator::new(7);
    let x = generator.draw_normals(10_000);
    let truth = map(&generator.draw_correlated(&x, 0.9), |z| (500.0 + 100.0 * z).round());
    let y = map(&truth, |it| it.min(600.0));
    let mut options = Options::new(Shape::Normal);
    options.max = Some(1000.0);
    options.set_fix(&["cap"]).unwrap();
    let columns = vec![create_column("y", &y), create_column("x", &x)];
    let (repaired, _) = repair_first(columns, create_plan(&y, &options));
    let mask = Vec::from_iter(y.iter().map(|&it| it == 600.0));
    assert!(compute_correlation(&select(&repaired, &mask), &select(&x, &mask)) > 0.35);
    assert_near(
        compute_mean(&select(&repaired, &mask)),
        compute_mean(&select(&truth, &mask)),
        10.0,
    );
}

#[test]
fn empty_cells_are_imputed_only_on_request() {
    let mut generator = Generator::new(8);
    let x = generator.draw_normals(5000);
    let truth = generator.draw_correlated(&x, 0.8);
    // R writes a missing number as a NaN with a payload.
    let y = overwrite(&truth, &generator.draw_mask(x.len(), |_| 0.3), |_| {
        f64::from_bits(0x7ff0_0000_0000_07a2)
    });
    let plan = create_code_plan(&y);
    assert!(plan.apply(&y).iter().any(|value| value.is_nan()));
    let columns = vec![create_column("y", &y), create_column("x", &x)];
    let (repaired, _) = repair_first(columns, plan.with_missing_imputed());
    assert_near(compute_correlation(&repaired, &x), 0.8, 0.02);
}

#[test]
fn weights_select_the_population_that_is_fitted() {
    let mut generator = Generator::new(9);
    let x = generator.draw_normals(6000);
    let is_heavy = generator.draw_mask(x.len(), |_| 0.5);
    let truth = overwrite(&generator.draw_correlated(&x, -0.9), &is_heavy, |it| -it);
    let mask = generator.draw_mask(x.len(), |_| 0.3);
    let y = overwrite(&truth, &mask, |_| CODE);
    let mut table = create_table(vec![create_column("y", &y), create_column("x", &x)]);
    table.set_weights(&overwrite(&vec![0.01; x.len()], &is_heavy, |_| 7.5));
    let plans = [create_code_plan(&y)];
    let repaired = impute_table(&table, &plans, &fit_models(&table, &plans, 1), 0).swap_remove(0);
    assert_near(compute_correlation(&select(&repaired, &mask), &select(&x, &mask)), 0.9, 0.03);
}

/// With 60% of the cells missing, imputations that ignore the uncertainty of their parameters
/// have only 40% of the between-imputation variance that Rubin's rules need.
#[test]
fn imputations_vary_by_the_uncertainty_of_the_fit() {
    const ROW_COUNT: usize = 500;
    let mut generator = Generator::new(10);
    for correlation in [0.0, 0.7] {
        let x = generator.draw_normals(ROW_COUNT);
        let mask = Vec::from_iter((0..ROW_COUNT).map(|row| row % 5 < 3));
        let y = overwrite(&generator.draw_correlated(&x, correlation), &mask, |_| CODE);
        let table = create_table(vec![create_column("y", &y), create_column("x", &x)]);
        let plans = [create_code_plan(&y)];
        let models = fit_models(&table, &plans, 150);
        let means = (0..150).map(|it| compute_mean(&impute_table(&table, &plans, &models, it)[0]));
        let means = Vec::from_iter(means);
        let expected = (1.0 - correlation * correlation) * (1.0 / 200.0 - 1.0 / 500.0);
        assert_near(compute_covariance(&means, &means) / expected, 1.0, 0.35);
    }
}

fn create_mixed_columns() -> Vec<TrainingColumn> {
    let mut generator = Generator::new(11);
    let [a, b] = [(); 2].map(|()| generator.draw_normals(6000));
    let truth = generator.draw_correlated(&combine(&a, &b, |a, b| a * b.round()), 0.9);
    let y = overwrite(&truth, &generator.draw_mask(a.len(), |_| 0.2), |_| CODE);
    let labels = map(&b, |it| hash_label(&format!("level {}", it.round() + 0.0)));
    let text = TrainingColumn { kind: PredictorKind::Text, ..create_column("b", &labels) };
    vec![create_column("y", &y), create_column("a", &a), text]
}

#[test]
fn results_do_not_depend_on_the_thread_count() {
    let [one, three] = [1, 3].map(|count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap();
        pool.install(|| repair_codes(create_mixed_columns()))
    });
    assert_eq!(one, three);
}

#[test]
fn a_stored_model_is_identical_and_a_malformed_one_is_rejected() {
    let model = repair_codes(create_mixed_columns()).1.unwrap();
    let text = serde_json::to_string(&model).unwrap();
    assert_eq!(serde_json::from_str::<ConditionalModel>(&text).unwrap(), model);

    let member = "/replicates/0/regressions/0/ensemble/0";
    for (pointer, value) in [
        ("/replicates".into(), "[]"),
        ("/importances".into(), "[]"),
        ("/patterns/0/predictors/0".into(), "7"),
        ("/patterns/0/required".into(), "7"),
        ("/predictors/0/encoding/numeric/scale".into(), "0"),
        ("/predictors/0/encoding/numeric/scores".into(), "[]"),
        ("/predictors/1/encoding/text".into(), "[1]"),
        ("/replicates/0/regressions/0/residuals".into(), "[]"),
        ("/replicates/0/regressions/0/residuals/0/quantiles/3".into(), "99"),
        (format!("{member}/linear/coefficients"), "[1]"),
        (format!("{member}/level_bins"), "[[], []]"),
        (format!("{member}/trees/0/0/0"), "3"),
    ] {
        let mut json: serde_json::Value = serde_json::from_str(&text).unwrap();
        *json.pointer_mut(&pointer).unwrap() = serde_json::from_str(value).unwrap();
        assert!(serde_json::from_value::<ConditionalModel>(json).is_err(), "{pointer}");
    }
}

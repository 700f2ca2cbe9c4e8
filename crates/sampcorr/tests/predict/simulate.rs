//! Simulated tables, and their repair through the library's interface.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use sampcorr::repair::{
    BatchChanges, Code, ConditionalModel, Diagnosis, FitOptions, ImputedColumn, MarginalImputer,
    Options, Plan, PredictorKind, TrainingColumn, TrainingTable, Usage,
};
use sampcorr::shape::Shape;

pub const CODE: f64 = -999.0;

pub struct Generator(ChaCha8Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn draw_normals(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.0.sample(StandardNormal)).collect()
    }

    /// Returns standard normal values that have this `correlation` with the standard `values`.
    pub fn draw_correlated(&mut self, values: &[f64], correlation: f64) -> Vec<f64> {
        let noise_scale = (1.0 - correlation * correlation).sqrt();
        combine(values, &self.draw_normals(values.len()), |x, e| correlation * x + noise_scale * e)
    }

    /// Returns whether each of `count` rows is selected, with the probability of its index.
    pub fn draw_mask(&mut self, count: usize, get_probability: impl Fn(usize) -> f64) -> Vec<bool> {
        (0..count).map(|row| self.0.random::<f64>() < get_probability(row)).collect()
    }
}

pub fn combine(a: &[f64], b: &[f64], operation: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    a.iter().zip(b).map(|(&a, &b)| operation(a, b)).collect()
}

pub fn map(values: &[f64], transform: impl Fn(f64) -> f64) -> Vec<f64> {
    values.iter().copied().map(transform).collect()
}

pub fn overwrite(values: &[f64], mask: &[bool], damage: impl Fn(f64) -> f64) -> Vec<f64> {
    values
        .iter()
        .zip(mask)
        .map(|(&it, &is_damaged)| if is_damaged { damage(it) } else { it })
        .collect()
}

pub fn select(values: &[f64], mask: &[bool]) -> Vec<f64> {
    values.iter().zip(mask).filter(|it| *it.1).map(|it| *it.0).collect()
}

pub fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn compute_covariance(a: &[f64], b: &[f64]) -> f64 {
    compute_mean(&combine(a, b, |a, b| a * b)) - compute_mean(a) * compute_mean(b)
}

pub fn compute_correlation(a: &[f64], b: &[f64]) -> f64 {
    compute_covariance(a, b) / (compute_covariance(a, a) * compute_covariance(b, b)).sqrt()
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() < tolerance, "{actual} is not {expected} ± {tolerance}");
}

pub fn create_column(name: &str, cells: &[f64]) -> TrainingColumn {
    let codes = vec![Code { from: CODE, to: CODE, value: None }];
    let (kind, usage) = (PredictorKind::Numeric, Usage::Automatic);
    TrainingColumn { name: name.into(), kind, usage, codes, cells: cells.to_vec() }
}

pub fn create_table(columns: Vec<TrainingColumn>) -> TrainingTable {
    let row_count = columns[0].cells.len() as u64;
    TrainingTable::new(columns, row_count)
}

pub fn create_plan(cells: &[f64], options: &Options) -> Plan {
    Diagnosis::new(&cells.iter().copied().collect(), options).unwrap().plan().unwrap()
}

/// Returns the plan that imputes [`CODE`] and changes nothing else.
pub fn create_code_plan(cells: &[f64]) -> Plan {
    let mut options = Options::new(Shape::Unimodal);
    options.sentinels = vec![CODE];
    options.set_fix(&["sentinel"]).unwrap();
    create_plan(cells, &options)
}

/// Fits the first columns of `table`, one for each of `plans`.
pub fn fit_models(
    table: &TrainingTable,
    plans: &[Plan],
    imputation_count: usize,
) -> Vec<Option<ConditionalModel>> {
    let plans = Vec::from_iter(plans);
    let columns =
        plans.chunks(1).enumerate().map(|(column, plans)| ImputedColumn { column, plans });
    table
        .fit_models(&Vec::from_iter(columns), FitOptions { imputation_count, ..Default::default() })
}

/// Returns all columns of `table`, after the first ones are imputed in order by `plans` and `models`.
pub fn impute_table(
    table: &TrainingTable,
    plans: &[Plan],
    models: &[Option<ConditionalModel>],
    imputation: usize,
) -> Vec<Vec<f64>> {
    let mut columns = Vec::from_iter(table.columns().iter().map(|column| column.cells.clone()));
    let get_record = |row: usize| (row + (imputation << 48)) as u64;
    for (index, (plan, model)) in plans.iter().zip(models).enumerate() {
        let (values, mut changes) = (&columns[index], BatchChanges::default());
        match model {
            None => changes.resample_rows(values, |_| plan, get_record, &MarginalImputer),
            Some(model) => {
                let imputer = model.create_imputer(
                    imputation,
                    values,
                    |_| plan,
                    |predictor, rows, cells| {
                        let (name, _) = model.iter_predictors().nth(predictor).unwrap();
                        let column = table.columns().iter().position(|it| it.name == name).unwrap();
                        *cells = rows.iter().map(|&row| columns[column][row]).collect();
                    },
                );
                changes.resample_rows(values, |_| plan, get_record, &imputer);
            }
        }
        changes.changed.into_iter().for_each(|(row, value)| columns[index][row] = value);
    }
    columns
}

/// Returns the first of `columns` as `plan` repairs it, and its model.
pub fn repair_first(
    columns: Vec<TrainingColumn>,
    plan: Plan,
) -> (Vec<f64>, Option<ConditionalModel>) {
    let (table, plans) = (create_table(columns), [plan]);
    let mut models = fit_models(&table, &plans, 1);
    (impute_table(&table, &plans, &models, 0).swap_remove(0), models.swap_remove(0))
}

pub fn repair_codes(columns: Vec<TrainingColumn>) -> (Vec<f64>, Option<ConditionalModel>) {
    let plan = create_code_plan(&columns[0].cells);
    repair_first(columns, plan)
}

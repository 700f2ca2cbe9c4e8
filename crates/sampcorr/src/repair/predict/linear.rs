//! Ridge regression on the numeric predictors, with a random effect for each level of a text one.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::features::{BinnedPredictor, Features};
use super::map_items;
use crate::cpu::vectorized;

/// The candidate penalties, in rows. The one with the least out-of-fold error is used.
const PENALTIES: [f64; 6] = [0.1, 1.0, 6.0, 30.0, 150.0, 1000.0];
/// The number of times that the level effects and the coefficients are fitted in turn.
const BACKFITTING_SWEEP_COUNT: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinearModel {
    /// One for each of [`Features::terms`].
    pub coefficients: Vec<f32>,
    /// For each predictor, the effect of each of its bins if it is text, and otherwise nothing.
    pub level_effects: Vec<Vec<f32>>,
}

/// The rows from which a regression is fitted.
#[derive(Clone, Copy)]
pub struct TrainingSet<'a> {
    pub features: &'a Features,
    pub targets: &'a [f32],
    /// Their mean is about 1. A row of weight 0 only receives an out-of-fold score.
    pub weights: &'a [f32],
}

/// XᵀWX, of which only the lower triangle is set, and XᵀWy.
#[derive(Clone)]
struct NormalEquations {
    matrix: Vec<Vec<f64>>,
    vector: Vec<f64>,
}

/// The lower-triangular factor of a positive definite matrix.
struct Cholesky(Vec<Vec<f64>>);

impl LinearModel {
    /// Fits a model for each of `folds`, which partition `set`, to the rows outside that fold.
    pub fn fit_folds(set: TrainingSet, folds: &[Range<usize>], is_parallel: bool) -> Vec<Self> {
        let held_out = map_items(folds, is_parallel, |fold| NormalEquations::new(set, fold));
        let training: Vec<NormalEquations> = (0..folds.len())
            .map(|fold| {
                let others = held_out.iter().enumerate().filter(|&(other, _)| other != fold);
                others.map(|it| it.1.clone()).reduce(NormalEquations::add).expect("several folds")
            })
            .collect();
        let compute_error = |penalty: f64| -> f64 {
            let compute_fold_error =
                |(training, held_out): (&NormalEquations, &NormalEquations)| {
                    held_out.compute_error(&training.factor(penalty).solve(&training.vector))
                };
            training.iter().zip(&held_out).map(compute_fold_error).sum()
        };
        let errors = PENALTIES.map(|penalty| (compute_error(penalty), penalty));
        let (_, penalty) =
            errors.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("not empty");
        map_items(training.iter().zip(folds), is_parallel, |(equations, fold)| {
            Self::fit(set, fold, &equations.factor(penalty), &equations.vector)
        })
    }

    /// Returns the prediction for each row of `features`.
    pub fn predict(&self, features: &Features) -> Vec<f32> {
        let mut predictions = vec![0.0; features.row_count];
        add_terms(&features.terms, &self.coefficients, 1.0, &mut predictions);
        for (predictor, effects) in features.predictors.iter().zip(&self.level_effects) {
            add_effects(predictor, effects, 1.0, &mut predictions);
        }
        predictions
    }

    /// Returns, for each predictor, the weighted sum of its contribution times the target. These are
    /// Pratt's importances, which add up to the explained sum of squares.
    pub fn compute_importances(&self, set: TrainingSet) -> Vec<f64> {
        let mean =
            (dot(set.targets, set.weights) / dot(&set.features.terms[0], set.weights)) as f32;
        let weighted_targets =
            Vec::from_iter(set.targets.iter().zip(set.weights).map(|(y, w)| (y - mean) * w));
        let mut terms = 1..1;
        let compute_importance = |(predictor, effects): (&BinnedPredictor, &Vec<f32>)| {
            terms = terms.end..terms.end + predictor.term_count;
            let mut contributions = vec![0.0; set.targets.len()];
            let coefficients = &self.coefficients[terms.clone()];
            add_terms(&set.features.terms[terms.clone()], coefficients, 1.0, &mut contributions);
            add_effects(predictor, effects, 1.0, &mut contributions);
            dot(&contributions, &weighted_targets)
        };
        set.features.predictors.iter().zip(&self.level_effects).map(compute_importance).collect()
    }

    /// Fits the rows outside `fold`, whose normal equations have this `factor` and `vector`.
    fn fit(set: TrainingSet, fold: &Range<usize>, factor: &Cholesky, vector: &[f64]) -> Self {
        let Features { terms, predictors, .. } = set.features;
        let solve = |vector: &[f64]| factor.solve(vector).into_iter().map(|it| it as f32).collect();
        let create_effects =
            |it: &BinnedPredictor| vec![0.0; if it.is_text() { it.bin_count } else { 0 }];
        let level_effects = predictors.iter().map(create_effects).collect();
        let mut model = Self { coefficients: solve(vector), level_effects };
        if !predictors.iter().any(BinnedPredictor::is_text) {
            return model;
        }

        let (mut residuals, mut weights) = (set.targets.to_vec(), set.weights.to_vec());
        weights[fold.clone()].fill(0.0);
        for _ in 0..BACKFITTING_SWEEP_COUNT {
            add_terms(terms, &model.coefficients, -1.0, &mut residuals);
            for (predictor, effects) in predictors.iter().zip(&mut model.level_effects) {
                if predictor.is_text() {
                    add_effects(predictor, effects, 1.0, &mut residuals);
                    *effects = fit_level_effects(predictor, &residuals, &weights);
                    add_effects(predictor, effects, -1.0, &mut residuals);
                }
            }
            add_terms(terms, &model.coefficients, 1.0, &mut residuals);
            let weighted = multiply(&residuals, &weights);
            model.coefficients = solve(&Vec::from_iter(terms.iter().map(|it| dot(it, &weighted))));
        }
        model
    }
}

/// Returns the mean of `residuals` in each level of `predictor`, shrunk by empirical Bayes. The
/// variance components are those of a one-way analysis of variance.
fn fit_level_effects(predictor: &BinnedPredictor, residuals: &[f32], weights: &[f32]) -> Vec<f32> {
    let (mut levels, mut square_sum) = (vec![(0.0, 0.0); predictor.bin_count], 0.0);
    for ((&bin, &residual), &weight) in predictor.bins.iter().zip(residuals).zip(weights) {
        let (sum, total) = &mut levels[usize::from(bin)];
        *sum += f64::from(weight * residual);
        *total += f64::from(weight);
        square_sum += f64::from(weight * residual * residual);
    }
    let occupied = || levels.iter().filter(|level| level.1 > 0.0);
    let (level_count, total) = (occupied().count() as f64, occupied().map(|it| it.1).sum::<f64>());
    let mean = occupied().map(|level| level.0).sum::<f64>() / total.max(f64::MIN_POSITIVE);
    let explained: f64 = occupied().map(|(sum, weight)| sum * sum / weight).sum();
    let within_variance = ((square_sum - explained) / (total - level_count).max(1.0)).max(1e-9);
    let between_sum = explained - total * mean * mean - (level_count - 1.0) * within_variance;
    let effective_total = total - occupied().map(|level| level.1 * level.1 / total).sum::<f64>();
    // The lower bound leaves effects that are negligible, but still order the levels for the trees.
    let penalty =
        within_variance * effective_total.max(1.0) / between_sum.max(0.05 * within_variance);
    levels.iter().map(|(sum, weight)| ((sum - mean * weight) / (weight + penalty)) as f32).collect()
}

impl NormalEquations {
    fn new(set: TrainingSet, rows: &Range<usize>) -> Self {
        let terms = Vec::from_iter(set.features.terms.iter().map(|term| &term[rows.clone()]));
        let compute_row = |(index, term): (usize, &&[f32])| {
            let weighted = multiply(term, &set.weights[rows.clone()]);
            let products = Vec::from_iter(terms[..=index].iter().map(|it| dot(it, &weighted)));
            (products, dot(&weighted, &set.targets[rows.clone()]))
        };
        let (matrix, vector) = terms.iter().enumerate().map(compute_row).unzip();
        Self { matrix, vector }
    }

    fn add(mut self, other: Self) -> Self {
        let sums = self.matrix.iter_mut().flatten().chain(&mut self.vector);
        sums.zip(other.matrix.iter().flatten().chain(&other.vector)).for_each(|(a, b)| *a += b);
        self
    }

    /// Factors the matrix with `penalty` added to the diagonal, except for the intercept.
    fn factor(&self, penalty: f64) -> Cholesky {
        let mut rows: Vec<Vec<f64>> = Vec::new();
        for (index, input) in self.matrix.iter().enumerate() {
            let mut row = solve_lower(&rows, input);
            let min_pivot = if index == 0 { 1e-9 } else { penalty };
            let pivot = input[index] - row.iter().map(|it| it * it).sum::<f64>();
            row.push((pivot.max(0.0) + min_pivot).sqrt());
            rows.push(row);
        }
        Cholesky(rows)
    }

    /// Returns the squared error of `coefficients` on these rows, up to a constant.
    fn compute_error(&self, coefficients: &[f64]) -> f64 {
        let compute_part = |((row, product), coefficient): ((&Vec<f64>, &f64), &f64)| {
            let sum: f64 = row.iter().zip(coefficients).map(|(a, b)| a * b).sum();
            coefficient * (2.0 * (sum - product) - coefficient * row[row.len() - 1])
        };
        self.matrix.iter().zip(&self.vector).zip(coefficients).map(compute_part).sum()
    }
}

impl Cholesky {
    fn solve(&self, vector: &[f64]) -> Vec<f64> {
        let mut solution = solve_lower(&self.0, vector);
        for (index, row) in self.0.iter().enumerate().rev() {
            solution[index] /= row[index];
            let (earlier, solved) = solution.split_at_mut(index);
            earlier.iter_mut().zip(row).for_each(|(value, entry)| *value -= entry * solved[0]);
        }
        solution
    }
}

/// Solves the lower-triangular system with these `rows` for the leading elements of `vector`.
fn solve_lower(rows: &[Vec<f64>], vector: &[f64]) -> Vec<f64> {
    let mut solution = Vec::with_capacity(vector.len());
    for (row, value) in rows.iter().zip(vector) {
        let known: f64 = row.iter().zip(&solution).map(|(a, b)| a * b).sum();
        solution.push((value - known) / row[solution.len()]);
    }
    solution
}

fn add_terms(terms: &[Vec<f32>], coefficients: &[f32], sign: f32, sums: &mut [f32]) {
    for (term, &coefficient) in terms.iter().zip(coefficients) {
        let factor = sign * coefficient;
        sums.iter_mut().zip(term).for_each(|(sum, value)| *sum += factor * value);
    }
}

fn add_effects(predictor: &BinnedPredictor, effects: &[f32], sign: f32, sums: &mut [f32]) {
    if predictor.is_text() {
        let rows = sums.iter_mut().zip(&predictor.bins);
        rows.for_each(|(sum, &bin)| *sum += sign * effects[usize::from(bin)]);
    }
}

pub fn multiply(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

/// The order of the additions is fixed, so the result is the same at every SIMD level.
pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    const LANE_COUNT: usize = 32;
    let ((a_chunks, a_rest), (b_chunks, b_rest)) =
        (a.as_chunks::<LANE_COUNT>(), b.as_chunks::<LANE_COUNT>());
    let lanes = vectorized!(_ => {
        let mut lanes = [0.0_f32; LANE_COUNT];
        for (a, b) in a_chunks.iter().zip(b_chunks) {
            for lane in 0..LANE_COUNT {
                lanes[lane] += a[lane] * b[lane];
            }
        }
        lanes
    });
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).map(f64::from).sum()
}

//! The regression of a column's normal scores on its predictors, with one member for each fold.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::features::{BinnedPredictor, Features, count_terms};
use super::linear::{LinearModel, TrainingSet};
use super::map_items;
use super::predictor::{MAX_BIN_COUNT, Predictor};
use super::tree::{Sums, Tree, TreeColumn, TreeGrower};
use crate::repair::impute::generate_word;

const FOLD_COUNT: usize = 4;
/// Boosting stops after this many trees that do not reduce the out-of-fold error.
const ROUND_SIZE: usize = 8;
/// The learning rate is this divided by the maximum number of trees, within [`LEARNING_RATES`].
const TOTAL_LEARNING_RATE: f32 = 10.0;
const LEARNING_RATES: (f32, f32) = (0.08, 0.3);
/// With fewer cells of predictors, starting threads takes longer than the fit.
const MIN_PARALLEL_CELL_COUNT: usize = 1 << 13;

/// Its score for a row is the mean of its members' scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ensemble {
    members: Vec<Member>,
}

/// A linear model, and trees on its residuals. Their columns are the predictors and then the
/// linear prediction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Member {
    linear: LinearModel,
    /// For each text predictor, the trees' bin for each level. These are ordered by effect.
    level_bins: Vec<Vec<u8>>,
    trees: Vec<Tree>,
}

pub struct EnsembleFit {
    pub ensemble: Ensemble,
    /// Each row's score from the member that was fitted without it.
    pub out_of_fold_scores: Vec<f32>,
    /// The out-of-fold R².
    pub explained_variance: f64,
    /// The part of `explained_variance` that each predictor contributes.
    pub importances: Vec<f64>,
}

impl Ensemble {
    /// Fits `set`, whose rows are in random order, with up to `max_tree_count` trees in each member.
    pub fn fit(set: TrainingSet, max_tree_count: usize) -> EnsembleFit {
        let (row_count, predictor_count) = (set.targets.len(), set.features.predictors.len());
        let is_parallel = row_count * predictor_count >= MIN_PARALLEL_CELL_COUNT;
        let folds: [Range<usize>; FOLD_COUNT] =
            std::array::from_fn(|k| k * row_count / FOLD_COUNT..(k + 1) * row_count / FOLD_COUNT);
        let linear_models = LinearModel::fit_folds(set, &folds, is_parallel);
        let mut importances = linear_models[0].compute_importances(set);
        let mut boosters = map_items(linear_models.into_iter().zip(folds), is_parallel, |it| {
            Booster::new(set, it.0, it.1)
        });

        let learning_rate =
            (TOTAL_LEARNING_RATE / max_tree_count as f32).clamp(LEARNING_RATES.0, LEARNING_RATES.1);
        let sum_errors = |boosters: &[Booster], count: usize| -> f64 {
            boosters.iter().map(|booster| booster.errors[count]).sum()
        };
        let (mut grown_count, mut tree_count) = (0, 0);
        while predictor_count > 0 && grown_count < max_tree_count.min(tree_count + ROUND_SIZE) {
            map_items(&mut boosters, is_parallel, |booster| {
                (0..ROUND_SIZE).for_each(|_| booster.add_tree(learning_rate));
            });
            grown_count += ROUND_SIZE;
            let compare = |&a: &usize, &b: &usize| {
                sum_errors(&boosters, a).total_cmp(&sum_errors(&boosters, b))
            };
            tree_count = (0..=grown_count).min_by(compare).unwrap_or(0);
        }

        // The trees' reduction of the error is divided among the predictors by their gains.
        let error = sum_errors(&boosters, tree_count);
        let mut gains = vec![0.0; predictor_count];
        for tree_gains in boosters.iter().flat_map(|booster| &booster.gains[..tree_count]) {
            gains.iter_mut().zip(tree_gains).for_each(|(sum, &gain)| *sum += f64::from(gain));
        }
        rescale_sum(&mut gains, sum_errors(&boosters, 0) - error);
        importances.iter_mut().zip(gains).for_each(|(it, gain)| *it = it.abs() + gain);
        let explained_variance = 1.0 - error / compute_total_variation(set);
        rescale_sum(&mut importances, explained_variance.max(0.0));

        let results = map_items(boosters, is_parallel, |booster| booster.finish(tree_count));
        let (members, scores): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        let ensemble = Self { members };
        EnsembleFit {
            ensemble,
            out_of_fold_scores: scores.concat(),
            explained_variance,
            importances,
        }
    }

    /// Returns the score of each row of `features`.
    pub fn predict(&self, features: &Features) -> Vec<f32> {
        let mut means = vec![0.0; features.row_count];
        for member in &self.members {
            let mut scores = member.linear.predict(features);
            if !member.trees.is_empty() {
                let columns = member.build_columns(features, &scores);
                member.trees.iter().for_each(|tree| tree.add_predictions(&columns, &mut scores));
            }
            let weight = 1.0 / self.members.len() as f32;
            means.iter_mut().zip(scores).for_each(|(mean, score)| *mean += weight * score);
        }
        means
    }

    /// Whether a deserialized ensemble has the dimensions of `predictors`.
    pub fn is_valid(&self, predictors: &[&Predictor]) -> bool {
        let term_count = 1 + predictors.iter().map(|it| count_terms(it)).sum::<usize>();
        let level_counts =
            || predictors.iter().map(|it| if count_terms(it) == 0 { it.bin_count() } else { 0 });
        let is_valid_member = |Member { linear, level_bins, trees }: &Member| {
            let mut numbers = linear.level_effects.iter().flatten().chain(&linear.coefficients);
            linear.coefficients.len() == term_count
                && linear.level_effects.iter().map(Vec::len).eq(level_counts())
                && level_bins.iter().map(Vec::len).eq(level_counts())
                && numbers.all(|number| number.is_finite())
                && trees.iter().all(|tree| tree.is_valid(predictors.len() + 1))
        };
        !self.members.is_empty() && self.members.iter().all(is_valid_member)
    }
}

impl Member {
    fn new(linear: LinearModel) -> Self {
        let rank_levels = |effects: &Vec<f32>| {
            let mut levels = Vec::from_iter(1..effects.len());
            levels.sort_by(|&a, &b| effects[a].total_cmp(&effects[b]));
            let mut bins = vec![0; effects.len()];
            for (rank, &level) in levels.iter().enumerate() {
                bins[level] = 1 + rank.min(rank * (MAX_BIN_COUNT - 1) / levels.len()) as u8;
            }
            bins
        };
        let level_bins = linear.level_effects.iter().map(rank_levels).collect();
        Self { linear, level_bins, trees: Vec::new() }
    }

    /// Returns the trees' columns for `features`, whose linear predictions are `linear_scores`.
    fn build_columns(&self, features: &Features, linear_scores: &[f32]) -> Vec<TreeColumn> {
        /// The bins of the linear prediction span about five standard deviations of the target.
        const BINS_PER_UNIT: f32 = 12.0;
        let build_column = |(predictor, level_bins): (&BinnedPredictor, &Vec<u8>)| {
            let bins = predictor.bins.iter();
            let bin_count = predictor.bin_count.min(MAX_BIN_COUNT);
            match predictor.is_text() {
                true => TreeColumn::new(bins.map(|&bin| level_bins[usize::from(bin)]), bin_count),
                false => TreeColumn::new(bins.map(|&bin| bin as u8), bin_count),
            }
        };
        let last_bin = (MAX_BIN_COUNT - 1) as f32;
        let find_bin = |score: &f32| (score * BINS_PER_UNIT + 0.5 * last_bin).clamp(1.0, last_bin);
        let linear_bins = linear_scores.iter().map(|score| find_bin(score) as u8);
        let columns = features.predictors.iter().zip(&self.level_bins).map(build_column);
        columns.chain([TreeColumn::new(linear_bins, MAX_BIN_COUNT)]).collect()
    }
}

/// Adds trees to the member of one fold.
struct Booster<'a> {
    set: TrainingSet<'a>,
    fold: Range<usize>,
    member: Member,
    columns: Vec<TreeColumn>,
    grower: TreeGrower,
    linear_scores: Vec<f32>,
    scores: Vec<f32>,
    sums: Vec<Sums>,
    /// The squared error on the fold after each number of trees.
    errors: Vec<f64>,
    /// For each tree, the gain of each column.
    gains: Vec<Vec<f32>>,
}

impl<'a> Booster<'a> {
    fn new(set: TrainingSet<'a>, linear: LinearModel, fold: Range<usize>) -> Self {
        let (scores, member) = (linear.predict(set.features), Member::new(linear));
        let columns = member.build_columns(set.features, &scores);
        let mut booster = Self {
            set,
            fold,
            member,
            grower: TreeGrower::new(&columns, scores.len()),
            columns,
            linear_scores: scores.clone(),
            scores,
            sums: Vec::new(),
            errors: Vec::new(),
            gains: Vec::new(),
        };
        booster.update_residuals();
        booster
    }

    /// Fits a tree to a random half of the rows outside the fold.
    fn add_tree(&mut self, learning_rate: f32) {
        let key = (self.fold.start << 16 | self.member.trees.len()) as u64;
        let (mut rows, mut row_count, mut word) = (vec![0; self.scores.len()], 0, 0);
        for (index, row) in (0..self.fold.start).chain(self.fold.end..rows.len()).enumerate() {
            word = if index % 64 == 0 { generate_word(key, index as u64) } else { word >> 1 };
            rows[row_count] = row as u32;
            row_count += (word & 1) as usize;
        }
        let (tree, gains) = self.grower.grow(&mut rows[..row_count], &self.sums, learning_rate);
        tree.add_predictions(&self.columns, &mut self.scores);
        self.member.trees.push(tree);
        self.gains.push(gains);
        self.update_residuals();
    }

    fn update_residuals(&mut self) {
        let TrainingSet { targets, weights, .. } = self.set;
        let residuals = targets.iter().zip(&self.scores).map(|(target, score)| target - score);
        let compute_sums =
            |(residual, &weight): (f32, _)| Sums { residual: weight * residual, weight };
        self.sums.clear();
        self.sums.extend(residuals.zip(weights).map(compute_sums));
        let compute_error =
            |row: usize| self.sums[row].residual * (targets[row] - self.scores[row]);
        self.errors.push(self.fold.clone().map(|row| f64::from(compute_error(row))).sum());
    }

    /// Returns the member with its first `tree_count` trees, and its scores on the fold.
    fn finish(self, tree_count: usize) -> (Member, Vec<f32>) {
        let Self { mut member, linear_scores: mut scores, columns, fold, .. } = self;
        member.trees.truncate(tree_count);
        scores.truncate(fold.end);
        member.trees.iter().for_each(|tree| tree.add_predictions(&columns, &mut scores));
        (member, scores.split_off(fold.start))
    }
}

/// Returns the weighted sum of the squared deviations of the targets from their mean.
fn compute_total_variation(set: TrainingSet) -> f64 {
    let rows = || set.targets.iter().zip(set.weights).map(|(&y, &w)| (f64::from(y), f64::from(w)));
    let mean = rows().map(|(y, w)| y * w).sum::<f64>() / rows().map(|row| row.1).sum::<f64>();
    rows().map(|(y, w)| w * (y - mean).powi(2)).sum::<f64>().max(f64::MIN_POSITIVE)
}

/// Scales the non-negative `values` so that they add up to `sum`, unless all are 0.
fn rescale_sum(values: &mut [f64], sum: f64) {
    let total: f64 = values.iter().sum();
    values.iter_mut().filter(|value| **value > 0.0).for_each(|value| *value *= sum / total);
}

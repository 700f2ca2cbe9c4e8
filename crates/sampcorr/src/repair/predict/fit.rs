//! Fits the conditional models of the columns that a repair imputes.

use std::collections::BTreeMap;

use super::ensemble::{Ensemble, EnsembleFit};
use super::features::Features;
use super::imputer::ConditionalImputer;
use super::linear::TrainingSet;
use super::map_items;
use super::model::{ConditionalModel, ModelData, Pattern, Regression, Replicate};
use super::residuals::ResidualQuantiles;
use super::selection::{Association, PredictorSearch};
use super::table::{Candidate, TrainingTable};
use super::target::{Observation, TrainingTarget, gather};
use crate::repair::impute::{Plan, generate_word, mix_word, to_unit_interval};

/// The work of a fit is its number of rows times predictors times trees. It is proportional to the
/// number of cells to impute, within limits for each column and for the whole table.
const WORK_PER_CELL: f64 = 4000.0;
const WORK_LIMITS: (f64, f64) = (2e5, 1.2e7);
const MAX_TABLE_WORK: f64 = 5e7;
const TYPICAL_TREE_COUNT: f64 = 40.0;

/// A regression needs this many rows.
const MIN_ROW_COUNT: usize = 20;
/// The number of damaged rows from which their pattern of missing predictors is estimated.
const MAX_DAMAGED_ROW_COUNT: usize = 1 << 10;
/// The maximum number of regressions of one column, for rows that lack different predictors.
const MAX_PATTERN_COUNT: usize = 3;
/// The rows that lack a predictor get a regression of their own if that predictor alone explains
/// this fraction of the variance, and if at least [`MIN_MISSING_FRACTION`] of the rows lack it.
const MIN_REQUIRED_VARIANCE: f64 = 0.1;
const MIN_MISSING_FRACTION: f64 = 0.02;
/// A predictor is taken to be computed from the target if the fit has at least this R², and yet
/// gives extreme scores to [`MIN_EXTREME_FRACTION`] of the damaged rows.
const MIN_LEAKED_VARIANCE: f64 = 0.85;
const MIN_EXTREME_FRACTION: f64 = 0.6;
/// The number of times that the capped rows are drawn and their linear model is fitted.
const TOBIT_ITERATION_COUNT: usize = 3;
/// The number of sampled rows from which the odds of a move are rescaled.
const MIN_CALIBRATION_ROW_COUNT: usize = 10;

/// A column of a [`TrainingTable`] that a repair imputes.
#[derive(Clone, Copy)]
pub struct ImputedColumn<'a> {
    /// Its index in the table.
    pub column: usize,
    /// The plan of each group.
    pub plans: &'a [&'a Plan],
}

/// The settings of [`TrainingTable::fit_models`].
#[derive(Clone, Copy, Debug, Default)]
pub struct FitOptions<'a> {
    /// The index of each sampled row's plan. If it is empty, every row has the first plan.
    pub groups: &'a [u32],
    /// With more than one imputation, each gets a refit under Bayesian-bootstrap weights.
    pub imputation_count: usize,
    /// Selects those weights. A single fit does not depend on it.
    pub seed: u64,
}

/// The size of a fit.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    work: f64,
}

impl Effort {
    pub const fn new(work: f64) -> Self {
        Self { work }
    }

    /// The work is divided between predictors and rows, unless `row_count` leaves more for the former.
    pub fn get_max_predictor_count(self, row_count: usize) -> usize {
        let affordable_count = self.work / (TYPICAL_TREE_COUNT * row_count as f64);
        ((self.work.sqrt() / 56.0).max(affordable_count) as usize).clamp(6, 32)
    }

    /// The number of rows that leaves work for the usual trees, with `column_count` candidates.
    pub fn get_max_row_count(self, column_count: usize) -> usize {
        let predictor_count = self.get_max_predictor_count(usize::MAX).min(column_count).max(1);
        ((self.work / (TYPICAL_TREE_COUNT * predictor_count as f64)) as usize).max(1 << 10)
    }

    pub fn get_max_tree_count(self, features: &Features) -> usize {
        let cell_count = features.row_count * (features.predictors.len() + 1);
        ((self.work / cell_count as f64) as usize).clamp(24, 160)
    }
}

impl TrainingTable {
    /// Returns the model of each of `columns`, or `None` where the marginal draw is as good.
    ///
    /// The columns must be imputed in this order, each with the new values of the earlier ones as
    /// predictors. Cells that are damaged in the same row then keep their correlation.
    ///
    /// # Panics
    ///
    /// A row's group has no plan.
    pub fn fit_models(
        &self,
        columns: &[ImputedColumn],
        options: FitOptions,
    ) -> Vec<Option<ConditionalModel>> {
        let get_group = |row: usize| options.groups.get(row).copied().unwrap_or(0);
        let mut draw_probabilities = vec![Vec::new(); self.columns.len()];
        for &ImputedColumn { column, plans } in columns {
            let cells = self.columns[column].cells.iter().enumerate();
            let get_probability = |(row, &cell): (usize, &f64)| {
                plans[get_group(row) as usize].get_draw_probability(cell) as f32
            };
            draw_probabilities[column] = cells.map(get_probability).collect();
        }
        let works = Vec::from_iter(columns.iter().map(|it| {
            let count: f32 = draw_probabilities[it.column].iter().sum();
            WORK_PER_CELL * f64::from(count) * self.expansion_factor
        }));
        let total_work: f64 = works.iter().map(|work| work.min(WORK_LIMITS.1)).sum();
        let fit_column = |(position, work): (usize, f64)| {
            // A plan with nothing to impute in the entire table is for other data.
            let work = match work == 0.0 && self.expansion_factor == 1.0 {
                true => WORK_LIMITS.1 / columns.len() as f64,
                false => work.min(WORK_LIMITS.1) * (MAX_TABLE_WORK / total_work).min(1.0),
            };
            let mut is_earlier = vec![false; self.columns.len()];
            columns[..position].iter().for_each(|earlier| is_earlier[earlier.column] = true);
            let fitter = ColumnFitter {
                table: self,
                column: columns[position].column,
                plans: columns[position].plans,
                options,
                effort: Effort::new(work.max(WORK_LIMITS.0)),
                draw_probabilities: &draw_probabilities,
                is_earlier,
            };
            fitter.fit_model()
        };
        let is_parallel = columns.len() > 1 && total_work > WORK_LIMITS.1 / 10.0;
        map_items(works.into_iter().enumerate(), is_parallel, fit_column)
    }
}

/// Fits the model of one column.
struct ColumnFitter<'a> {
    table: &'a TrainingTable,
    column: usize,
    plans: &'a [&'a Plan],
    options: FitOptions<'a>,
    effort: Effort,
    /// For each imputed column, the probability that each sampled row is drawn.
    draw_probabilities: &'a [Vec<f32>],
    /// For each column, whether it is imputed before this one.
    is_earlier: Vec<bool>,
}

/// The regression for one pattern of missing predictors, with its data.
struct PatternFit<'a> {
    predictors: Vec<Candidate<'a>>,
    required_column: Option<usize>,
    target: TrainingTarget,
    features: Features,
    fit: EnsembleFit,
    /// The number of the damaged rows that it scores.
    damaged_count: usize,
}

impl<'a> ColumnFitter<'a> {
    fn fit_model(&self) -> Option<ConditionalModel> {
        let mut target = self.build_target()?;
        self.order_capped_rows(&mut target);
        let patterns = self.fit_patterns(&target);
        if patterns.is_empty() {
            return None;
        }

        let mut predictors = Vec::from_iter(patterns.iter().flat_map(|it| it.predictors.clone()));
        predictors.sort_by_key(|predictor| predictor.column);
        predictors.dedup_by_key(|predictor| predictor.column);
        let find_index = |column: usize| predictors.partition_point(|it| it.column < column);
        let damaged_count: usize = patterns.iter().map(|pattern| pattern.damaged_count).sum();
        let mut importances = vec![0.0; predictors.len()];
        for pattern in &patterns {
            let share = pattern.damaged_count as f64 / damaged_count.max(1) as f64;
            for (predictor, importance) in pattern.predictors.iter().zip(&pattern.fit.importances) {
                importances[find_index(predictor.column)] += share * importance;
            }
        }
        let to_pattern = |pattern: &PatternFit| Pattern {
            predictors: pattern.predictors.iter().map(|it| find_index(it.column)).collect(),
            required: pattern.required_column.map(find_index),
        };
        let mut model = ModelData {
            predictors: predictors.iter().map(|it| it.predictor.clone()).collect(),
            importances,
            patterns: patterns.iter().map(to_pattern).collect(),
            replicates: Vec::new(),
        };

        let imputation_count = self.options.imputation_count.max(1);
        model.replicates = map_items(0..imputation_count, imputation_count > 1, |imputation| {
            let fit_regression = |pattern| match imputation_count {
                1 => create_regression(pattern, &pattern.fit, &self.get_weights(&pattern.target)),
                _ => self.refit_pattern(pattern, imputation),
            };
            let regressions = patterns.iter().map(fit_regression).collect();
            let replicate = Replicate { regressions, odds_factors: Vec::new() };
            let odds_factors = self.calibrate_odds(&model, &replicate, &predictors);
            Replicate { odds_factors, ..replicate }
        });
        Some(ConditionalModel(model))
    }

    fn get_group(&self, row: usize) -> u32 {
        self.options.groups.get(row).copied().unwrap_or(0)
    }

    fn get_plan(&self, row: usize) -> &'a Plan {
        self.plans[self.get_group(row) as usize]
    }

    fn get_weights(&self, target: &TrainingTarget) -> Vec<f32> {
        gather(&self.table.weights, &target.rows)
    }

    /// Whether `column` has a value in `row` by the time that this column is imputed.
    fn is_available(&self, column: usize, row: usize) -> bool {
        !self.table.get_value(column, row).is_nan()
            || (self.is_earlier[column] && self.draw_probabilities[column][row] > 0.5)
    }

    /// Returns the inliers among the first rows of the sample, if there are enough.
    fn build_target(&self) -> Option<TrainingTarget> {
        let observe = |(row, &cell): (usize, &f64)| {
            let value = self.get_plan(row).draw_inlier(cell, mix_word(row as u64))?;
            let observation = Observation { row, group: self.get_group(row), value };
            (self.table.weights[row] > 0.0).then_some(observation)
        };
        let observations =
            self.table.columns[self.column].cells.iter().enumerate().filter_map(observe);
        let max_row_count = self.effort.get_max_row_count(self.table.columns.len());
        let observations = Vec::from_iter(observations.take(max_row_count));
        (observations.len() >= MIN_ROW_COUNT).then(|| {
            TrainingTarget::new(&observations, &self.table.weights, |it, _| {
                self.get_plan(it.row).get_ranking().find_ranks(it.value)
            })
        })
    }

    /// Orders the values that were drawn for the capped rows of `target` by a Tobit regression. No
    /// row shows how the tail depends on the predictors, so this extends the linear relation.
    fn order_capped_rows(&self, target: &mut TrainingTarget) {
        let (table, column) = (self.table, self.column);
        let is_capped = |row: usize| self.get_plan(row).is_cap(table.columns[column].cells[row]);
        let indices =
            Vec::from_iter((0..target.rows.len()).filter(|&it| is_capped(target.rows[it])));
        if indices.is_empty() {
            return;
        }
        let damaged_rows = &gather(&target.rows, &indices);
        let search = PredictorSearch { table, column, target, damaged_rows };
        let selected = search
            .select_predictors(self.effort.get_max_predictor_count(target.rows.len()), |_| 1.0);
        let predictors = Vec::from_iter(selected.into_iter().map(|it| it.0));
        let (features, weights) =
            (&table.build_features(&predictors, &target.rows), &self.get_weights(target));
        for _ in 0..TOBIT_ITERATION_COUNT {
            let fit =
                Ensemble::fit(TrainingSet { features, targets: &target.tied_scores, weights }, 0);
            let standard_deviation = (1.0 - fit.explained_variance).max(1e-4).sqrt();
            target.order_censored_rows(&indices, &fit.out_of_fold_scores, standard_deviation);
        }
    }

    /// Fits a regression for the rows that have the strongest incomplete predictor, another for the
    /// rest, and so on. One regression for all would misstate the uncertainty of both.
    fn fit_patterns(&self, target: &TrainingTarget) -> Vec<PatternFit<'a>> {
        let probabilities = &self.draw_probabilities[self.column];
        let drawn = (0..probabilities.len()).filter(|&row| probabilities[row] > 0.0);
        let mut damaged_rows = Vec::from_iter(drawn.take(MAX_DAMAGED_ROW_COUNT));
        // Without damaged rows in the sample, the others show which predictors will be missing.
        let mut unmatched_rows =
            if damaged_rows.is_empty() { target.rows.clone() } else { damaged_rows.clone() };
        let (mut patterns, mut excluded_columns) = (Vec::new(), Vec::new());
        while !unmatched_rows.is_empty() {
            let (table, column) = (self.table, self.column);
            let search = PredictorSearch { table, column, target, damaged_rows: &damaged_rows };
            let get_availability = |column: usize| {
                let available =
                    unmatched_rows.iter().filter(|&&row| self.is_available(column, row));
                let count = if excluded_columns.contains(&column) { 0 } else { available.count() };
                count as f64 / unmatched_rows.len() as f64
            };
            let selected = search.select_predictors(
                self.effort.get_max_predictor_count(target.rows.len()),
                get_availability,
            );
            let may_require = patterns.len() + 1 < MAX_PATTERN_COUNT;
            let required_column = may_require
                .then(|| self.find_required_column(&selected, target, get_availability))
                .flatten();
            let predictors = Vec::from_iter(selected.into_iter().map(|it| it.0));
            let mut pattern = self.fit_pattern(predictors, required_column, target);
            if let Some(column) = self.find_leaking_column(&search, &pattern) {
                excluded_columns.push(column);
                continue;
            }
            if !is_useful(&pattern.fit) {
                // Several imputations must still differ by the uncertainty of the marginal.
                if self.options.imputation_count <= 1 {
                    break;
                }
                pattern = self.fit_pattern(Vec::new(), None, target);
            }
            let is_unmatched = |&row: &usize| {
                pattern.required_column.is_some_and(|it| !self.is_available(it, row))
            };
            damaged_rows.retain(is_unmatched);
            let row_count = unmatched_rows.len();
            unmatched_rows.retain(is_unmatched);
            excluded_columns.extend(pattern.required_column);
            patterns
                .push(PatternFit { damaged_count: row_count - unmatched_rows.len(), ..pattern });
        }
        patterns
    }

    /// Returns the strongest of the `selected` predictors that is both strong and incomplete.
    fn find_required_column(
        &self,
        selected: &[(Candidate, Association)],
        target: &TrainingTarget,
        get_availability: impl Fn(usize) -> f64,
    ) -> Option<usize> {
        let qualifies = |(candidate, association): &&(Candidate, Association)| {
            let has_value = |row: &&usize| !self.table.get_value(candidate.column, **row).is_nan();
            let present_count = target.rows.iter().filter(has_value).count();
            let availability = present_count as f64 / target.rows.len() as f64;
            association.explained_variance >= MIN_REQUIRED_VARIANCE
                && availability.min(get_availability(candidate.column)) < 1.0 - MIN_MISSING_FRACTION
                && availability >= 0.25
                && present_count >= 2 * MIN_ROW_COUNT
        };
        let qualified = selected.iter().filter(qualifies);
        let strongest =
            qualified.max_by(|a, b| a.1.explained_variance.total_cmp(&b.1.explained_variance));
        strongest.map(|(candidate, _)| candidate.column)
    }

    fn fit_pattern(
        &self,
        predictors: Vec<Candidate<'a>>,
        required_column: Option<usize>,
        target: &TrainingTarget,
    ) -> PatternFit<'a> {
        let target = target.filter_rows(|row| {
            required_column.is_none_or(|it| !self.table.get_value(it, row).is_nan())
        });
        let features = self.table.build_features(&predictors, &target.rows);
        let fit = self.fit_ensemble(&features, &target, &self.get_weights(&target));
        PatternFit { predictors, required_column, target, features, fit, damaged_count: 0 }
    }

    fn fit_ensemble(
        &self,
        features: &Features,
        target: &TrainingTarget,
        weights: &[f32],
    ) -> EnsembleFit {
        let set = TrainingSet { features, targets: &target.tied_scores, weights };
        Ensemble::fit(set, self.effort.get_max_tree_count(features))
    }

    /// Returns the predictor through which the codes of the damaged rows enter their scores, if one
    /// does. It is computed from the target and other columns, as a total or a ratio is.
    fn find_leaking_column(&self, search: &PredictorSearch, pattern: &PatternFit) -> Option<usize> {
        let (probabilities, cells) =
            (&self.draw_probabilities[self.column], &self.table.columns[self.column].cells);
        let is_coded = |&row: &usize| probabilities[row] == 1.0 && !cells[row].is_nan();
        let coded_rows = Vec::from_iter(search.damaged_rows.iter().copied().filter(is_coded));
        if pattern.fit.explained_variance < MIN_LEAKED_VARIANCE || coded_rows.len() < 3 {
            return None;
        }
        let mut sorted_scores = pattern.fit.out_of_fold_scores.clone();
        sorted_scores.sort_unstable_by(f32::total_cmp);
        let tail_count = sorted_scores.len() / 50;
        let central =
            sorted_scores[tail_count]..=sorted_scores[sorted_scores.len() - 1 - tail_count];
        let features = self.table.build_features(&pattern.predictors, &coded_rows);
        let scores = pattern.fit.ensemble.predict(&features);
        let extreme_count = scores.iter().filter(|score| !central.contains(score)).count();
        if (extreme_count as f64) < MIN_EXTREME_FRACTION * scores.len() as f64 {
            return None;
        }
        let automatic = pattern.predictors.iter().filter(|it| search.may_be_derived(it));
        let shifts = automatic.map(|it| (search.measure_shift(it), it.column));
        shifts.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, column)| column)
    }

    /// Fits `pattern` again with each weight multiplied by an exponential variable, which draws the
    /// regression from its posterior (Rubin, 1981).
    fn refit_pattern(&self, pattern: &PatternFit, imputation: usize) -> Regression {
        // A row has the same weight in the refit of every column.
        let key = generate_word(mix_word(self.options.seed), imputation as u64);
        let draw_weight = |&row: &usize| {
            let uniform = to_unit_interval(generate_word(key, row as u64));
            self.table.weights[row] * -libm::log1p(-uniform) as f32
        };
        let weights = Vec::from_iter(pattern.target.rows.iter().map(draw_weight));
        let fit = self.fit_ensemble(&pattern.features, &pattern.target, &weights);
        create_regression(pattern, &fit, &weights)
    }

    /// Returns, for each move that selects some of enough sampled rows, the factor on their odds
    /// with which it selects as many as it would without predictors.
    fn calibrate_odds(
        &self,
        model: &ModelData,
        replicate: &Replicate,
        predictors: &[Candidate],
    ) -> Vec<(u64, f32)> {
        let cells = &self.table.columns[self.column].cells;
        let iter_moves = |row: usize| self.get_plan(row).iter_uncertain_moves(row, cells[row]);
        let probabilities = &self.draw_probabilities[self.column];
        let is_uncertain =
            |&row: &usize| probabilities[row] > 0.0 && iter_moves(row).next().is_some();
        let rows = Vec::from_iter((0..cells.len()).filter(is_uncertain));
        let imputer = ConditionalImputer::new(model, replicate, &rows, |index, rows, output| {
            *output = gather(&self.table.columns[predictors[index].column].cells, rows);
        });
        let mut moves = BTreeMap::<u64, (f64, Vec<f64>)>::new();
        for row in rows.into_iter().flat_map(iter_moves) {
            let entry = moves.entry(row.get_move_key()).or_insert((row.probability, Vec::new()));
            entry.1.extend(imputer.compute_odds(&row));
        }
        moves.retain(|_, (_, odds)| odds.len() >= MIN_CALIBRATION_ROW_COUNT);
        moves.into_iter().map(|(key, (mean, odds))| (key, solve_odds_factor(&odds, mean))).collect()
    }
}

/// Whether the out-of-fold R² of `fit` exceeds what chance gives, and is worth the scoring.
pub(super) fn is_useful(fit: &EnsembleFit) -> bool {
    fit.explained_variance > 0.002 + 3.0 / fit.out_of_fold_scores.len() as f64
}

fn create_regression(pattern: &PatternFit, fit: &EnsembleFit, weights: &[f32]) -> Regression {
    let (normal_scores, is_binned) =
        (&pattern.target.normal_scores, !pattern.predictors.is_empty());
    let residuals =
        ResidualQuantiles::fit(normal_scores, &fit.out_of_fold_scores, weights, is_binned);
    Regression { ensemble: fit.ensemble.clone(), residuals }
}

/// Returns the factor on `odds` that makes the mean of their probabilities `mean_probability`.
fn solve_odds_factor(odds: &[f64], mean_probability: f64) -> f32 {
    let (mut low, mut high) = (1e-12_f64, 1e12);
    for _ in 0..20 {
        let factor = (low * high).sqrt();
        let sum: f64 = odds.iter().map(|odds| 1.0 - 1.0 / (1.0 + factor * odds)).sum();
        *if sum < mean_probability * odds.len() as f64 { &mut low } else { &mut high } = factor;
    }
    low as f32
}

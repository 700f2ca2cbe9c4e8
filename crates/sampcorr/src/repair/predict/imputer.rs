//! Selects and imputes the rows of a batch by their scores.

use super::features::Features;
use super::model::{ConditionalModel, ModelData, Replicate};
use super::predictor::decode_cell;
use super::residuals::PredictiveDistribution;
use super::target::gather;
use crate::repair::impute::{
    CandidateRow, Imputer, Plan, RankInterval, SelectedRow, list_drawn_rows, mix_word,
    to_unit_interval,
};
use crate::repair::normal_score::to_rank;

/// Added to every ratio p(v | x) / p(v), so that a posterior which the predictors contradict
/// entirely is still drawn from.
const MIN_RATIO: f64 = 1e-6;
/// The number of rows whose features are in memory at once.
const SCORED_BLOCK_SIZE: usize = 1 << 11;

/// The [`Imputer`] of one batch of a column, from [`ConditionalModel::create_imputer`].
pub struct ConditionalImputer<'a> {
    replicate: &'a Replicate,
    /// For each row that was scored, the index of its regression and its score.
    scores: Vec<Option<(u8, f32)>>,
}

impl ConditionalModel {
    /// Scores those of `values` that may be imputed, for the 0-based number `imputation`.
    /// `get_plan` returns the plan of the row at an index.
    ///
    /// `read_predictor` gets an index into [`iter_predictors`](Self::iter_predictors) and the
    /// ascending indices of some rows. It must replace the vector's contents by their cells.
    pub fn create_imputer<'a>(
        &self,
        imputation: usize,
        values: &[f64],
        get_plan: impl Fn(usize) -> &'a Plan + Copy,
        read_predictor: impl FnMut(usize, &[usize], &mut Vec<f64>),
    ) -> ConditionalImputer<'_> {
        let replicate = &self.0.replicates[imputation % self.0.replicates.len()];
        let rows = list_drawn_rows(values, get_plan);
        ConditionalImputer::new(&self.0, replicate, &rows, read_predictor)
    }
}

impl<'a> ConditionalImputer<'a> {
    pub(super) fn new(
        model: &ModelData,
        replicate: &'a Replicate,
        rows: &[usize],
        mut read_predictor: impl FnMut(usize, &[usize], &mut Vec<f64>),
    ) -> Self {
        let mut scores = vec![None; rows.last().map_or(0, |last| last + 1)];
        let mut cells = vec![Vec::new(); model.predictors.len()];
        for rows in rows.chunks(SCORED_BLOCK_SIZE) {
            cells.iter_mut().enumerate().for_each(|(index, it)| read_predictor(index, rows, it));
            let mut unscored = Vec::from_iter(0..rows.len());
            for (number, (pattern, regression)) in
                (0..=u8::MAX).zip(model.patterns.iter().zip(&replicate.regressions))
            {
                let has_value = |index: usize, position: usize| {
                    !decode_cell(&model.predictors[index].codes, cells[index][position]).is_nan()
                };
                let matches = |it: &mut usize| pattern.required.is_none_or(|k| has_value(k, *it));
                let positions = Vec::from_iter(unscored.extract_if(.., matches));
                let mut features = Features::new(positions.len());
                for &index in &pattern.predictors {
                    let cells = positions.iter().map(|&position| cells[index][position]);
                    features.add_predictor(&model.predictors[index], cells);
                }
                let predictions = regression.ensemble.predict(&features);
                for (row, score) in gather(rows, &positions).into_iter().zip(predictions) {
                    scores[row] = score.is_finite().then_some((number, score));
                }
            }
        }
        Self { replicate, scores }
    }

    /// Returns the odds that `row` moves, before any factor that preserves the number that do.
    pub(super) fn compute_odds(&self, row: &CandidateRow) -> Option<f64> {
        let (distribution, ranking) = (self.get_distribution(row.index)?, row.plan.get_ranking());
        let segments = ranking.get_segments(row.posterior_index).iter();
        let moved: f64 =
            segments.map(|it| it.probability * weigh(&distribution, &it.ranks).0).sum();
        let (stayed, _) = weigh(&distribution, &RankInterval::new(ranking.find_ranks(row.value)));
        Some(row.probability * moved / ((1.0 - row.probability) * stayed))
    }

    #[inline]
    fn get_distribution(&self, index: usize) -> Option<PredictiveDistribution> {
        let (regression, score) = (*self.scores.get(index)?)?;
        Some(self.replicate.regressions[usize::from(regression)].residuals.get_distribution(score))
    }
}

impl Imputer for ConditionalImputer<'_> {
    fn impute_value(&self, row: SelectedRow) -> f64 {
        let Some(distribution) = self.get_distribution(row.index) else {
            return row.posterior.sample(row.random_word);
        };
        let ranking = row.plan.get_ranking();
        // One uniform number selects a segment in a single pass, and is rescaled after each step.
        let (mut uniform, mut total, mut selected) = (to_unit_interval(row.random_word), 0.0, None);
        for segment in ranking.get_segments(row.posterior_index) {
            let (ratio, probabilities) = weigh(&distribution, &segment.ranks);
            total += segment.probability * ratio;
            let share = segment.probability * ratio / total;
            if uniform < share {
                (uniform, selected) = (uniform / share, Some((segment, probabilities)));
            } else {
                uniform = (uniform - share) / (1.0 - share);
            }
        }
        let Some((segment, (low, high))) = selected else {
            return row.posterior.sample(row.random_word);
        };
        let (mut fraction, ranks) = (to_unit_interval(mix_word(row.random_word)), &segment.ranks);
        if high - low > MIN_RATIO * ranks.width {
            let normal_score = distribution.compute_quantile(low + fraction * (high - low));
            fraction = ((to_rank(normal_score) - ranks.start) / ranks.width).clamp(0.0, 1.0);
        }
        let probability = segment.probability_below + fraction * segment.probability;
        ranking.compute_quantile(row.posterior_index, row.posterior, probability)
    }

    fn weigh_selection(&self, row: CandidateRow) -> Option<f64> {
        let factors = &self.replicate.odds_factors;
        let index = factors.binary_search_by_key(&row.get_move_key(), |it| it.0);
        let odds = self.compute_odds(&row)? * index.map_or(1.0, |index| factors[index].1.into());
        Some(odds / (1.0 + odds))
    }
}

/// Returns the mean of p(v | x) / p(v) over `ranks`, and the probabilities that `distribution` has
/// below their ends.
#[inline]
fn weigh(distribution: &PredictiveDistribution, ranks: &RankInterval) -> (f64, (f64, f64)) {
    let [low, high] = ranks.normal_scores.map(|score| distribution.compute_cdf(score));
    ((high - low).max(0.0) / ranks.width + MIN_RATIO, (low, high))
}

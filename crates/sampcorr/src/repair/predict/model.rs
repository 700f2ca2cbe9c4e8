//! The fit from which a column is imputed, in the form in which a model file stores it.

use serde::{Deserialize, Serialize};

use super::ensemble::Ensemble;
use super::predictor::{Predictor, PredictorKind};
use super::residuals::ResidualQuantiles;

/// The distribution of one column given its predictors. It holds coefficients, trees and quantiles,
/// but no rows. Deserializing one validates it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "ModelData")]
pub struct ConditionalModel(pub(super) ModelData);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ModelData {
    pub predictors: Vec<Predictor>,
    /// The part of the target's variance that each of `predictors` explains.
    pub importances: Vec<f64>,
    /// A row is scored by the first pattern that it matches. If none does, its draw is marginal.
    pub patterns: Vec<Pattern>,
    /// The fit itself, or a Bayesian-bootstrap refit for each of several imputations.
    pub replicates: Vec<Replicate>,
}

/// The predictors of one regression, as indices into [`ModelData::predictors`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Pattern {
    pub predictors: Vec<usize>,
    /// The predictor that a row must have in order to match.
    pub required: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Replicate {
    /// One for each of [`ModelData::patterns`].
    pub regressions: Vec<Regression>,
    /// In ascending order, the keys of moves that select only some rows, each with the factor on
    /// their odds that preserves the expected number of moved rows.
    pub odds_factors: Vec<(u64, f32)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Regression {
    pub ensemble: Ensemble,
    pub residuals: ResidualQuantiles,
}

impl ConditionalModel {
    /// Iterates the name and kind of each column that an imputation reads.
    pub fn iter_predictors(&self) -> impl Iterator<Item = (&str, PredictorKind)> {
        self.0.predictors.iter().map(|predictor| (&*predictor.column, predictor.kind()))
    }

    /// Returns the name of each predictor with the fraction of the variance of the column's normal
    /// scores that it explains, largest first. The fractions add up to the out-of-fold R².
    pub fn list_importances(&self) -> Vec<(String, f64)> {
        let names = self.0.predictors.iter().map(|predictor| predictor.column.clone());
        let mut importances = Vec::from_iter(names.zip(self.0.importances.iter().copied()));
        importances.sort_by(|a, b| b.1.total_cmp(&a.1));
        importances
    }
}

impl TryFrom<ModelData> for ConditionalModel {
    type Error = &'static str;

    fn try_from(data: ModelData) -> Result<Self, Self::Error> {
        let ModelData { predictors, importances, patterns, replicates } = &data;
        if !predictors.iter().all(Predictor::is_valid) || importances.len() != predictors.len() {
            return Err("a predictor's scale, edges, levels or importance is invalid");
        }
        let is_valid_regression = |(regression, pattern): (&Regression, &Pattern)| {
            let used = pattern.predictors.iter().map(|&index| predictors.get(index));
            used.collect::<Option<Vec<_>>>().is_some_and(|used| regression.ensemble.is_valid(&used))
                && pattern.required.is_none_or(|index| index < predictors.len())
                && regression.residuals.is_valid()
        };
        let is_valid_replicate = |Replicate { regressions, odds_factors }: &Replicate| {
            regressions.len() == patterns.len()
                && regressions.iter().zip(patterns).all(is_valid_regression)
                && odds_factors.is_sorted_by_key(|it| it.0)
                && odds_factors.iter().all(|it| it.1 > 0.0 && it.1.is_finite())
        };
        match !replicates.is_empty() && replicates.iter().all(is_valid_replicate) {
            true => Ok(Self(data)),
            false => {
                Err("a regression's coefficients, trees or quantiles do not fit its predictors")
            }
        }
    }
}

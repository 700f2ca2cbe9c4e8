//! The steps of a run that use its row sample.

use sampcorr::repair::{ConditionalModel, Kind, Method, Model};

use super::{ColumnDiagnosis, DetectionRun};
use crate::predict::{SampledColumns, TableSample, TestedColumn, TrainingData};
use crate::table::ColumnRequest;
use crate::{ColumnRepair, GroupRepair, JobColumns};

impl DetectionRun {
    /// Keeps the `sample` of the `sampled` columns, and tests the findings of `columns` on it.
    pub fn with_sample(
        mut self,
        columns: &JobColumns,
        sampled: &SampledColumns,
        sample: Option<TableSample>,
    ) -> Self {
        let Some((sample, first)) = sample.zip(self.columns.first()) else { return self };
        let labels = first.groups.iter().map(|it| it.group.label.as_deref());
        let mut training = TrainingData::new(sampled, sample, labels);
        let indices = &columns.indices.columns;
        for (slot, request) in columns.requests.iter().enumerate() {
            if matches!(request, ColumnRequest::Optional) && self.find_position(slot).is_none() {
                training.exclude_column(indices[slot]);
            }
        }

        let mut groups = self.columns.iter().flat_map(|column| &column.groups);
        let is_testable = |kind| matches!(kind, Kind::Sentinel | Kind::Excess);
        if groups.any(|it| it.diagnosis.findings().iter().any(|it| is_testable(it.kind))) {
            training.describe_columns(self.columns.iter().map(|it| it.describe(indices)));
            let robust = self.columns.iter_mut().filter(|it| it.options.method == Method::Robust);
            self.metadata.map_parallel_if_large(robust, |column| {
                let diagnoses = column.groups.iter_mut().map(|group| &mut group.diagnosis);
                training.weigh_evidence(indices[column.slot], diagnoses);
            });
        }
        Self { training: Some(training), ..self }
    }

    /// Returns the model of each of `repairs` for `imputation_count` imputations, and records its
    /// predictors for the report. This uses up the sample.
    pub(super) fn fit_conditional_models(
        &mut self,
        repairs: &[ColumnRepair],
        imputation_count: usize,
    ) -> Vec<Option<ConditionalModel>> {
        let mut models = vec![None; repairs.len()];
        let Some(mut training) = self.training.take() else { return models };
        let indices = &self.metadata.indices.columns;
        let list_plans = |number: usize| {
            let repair = &repairs[number];
            let position = self.find_position(repair.slot)?;
            let is_robust = self.columns[position].options.method == Method::Robust;
            let plans = repair.list_drawing_plans().filter(|_| is_robust)?;
            Some(((number, position), (indices[repair.slot], plans)))
        };
        let (targets, plans): (Vec<(usize, usize)>, Vec<_>) =
            (0..repairs.len()).filter_map(list_plans).unzip();
        if targets.is_empty() {
            return models;
        }
        // The predictor test may have confirmed values that are then no longer predictors.
        training.describe_columns(self.columns.iter().map(|it| it.describe(indices)));
        let fitted = training.fit_models(&plans, imputation_count, self.default_options.seed);
        for ((number, position), model) in targets.into_iter().zip(fitted) {
            self.columns[position].predictors =
                model.as_ref().map(ConditionalModel::list_importances).unwrap_or_default();
            models[number] = model;
        }
        models
    }

    /// Returns `models`, one for each tested column, with their conditional models.
    pub(super) fn add_conditional_models(&mut self, models: Vec<Model>) -> Vec<Model> {
        if self.training.is_none() {
            return models;
        }
        let repairs = self.metadata.map_parallel_if_large(
            self.columns.iter().zip(&models),
            |(column, model)| {
                let groups = model.groups().iter().map(|it| GroupRepair::from_model(model, it, 0));
                ColumnRepair { slot: column.slot, groups: groups.collect(), is_written: true }
            },
        );
        let conditionals = self.fit_conditional_models(&repairs, 1);
        models.into_iter().zip(conditionals).map(|(model, it)| model.with_conditional(it)).collect()
    }

    /// Returns the index among the tested columns of the one at `slot`.
    fn find_position(&self, slot: usize) -> Option<usize> {
        self.columns.binary_search_by_key(&slot, |column| column.slot).ok()
    }
}

impl ColumnDiagnosis {
    /// Returns its conclusions. `indices` has the table's index of each slot.
    fn describe(&self, indices: &[usize]) -> TestedColumn<'_> {
        TestedColumn {
            index: indices[self.slot],
            options: &self.options,
            role: self.groups.first().map(|it| it.diagnosis.role()).unwrap_or_default(),
            findings: self.groups.iter().flat_map(|it| it.diagnosis.findings()).collect(),
        }
    }
}

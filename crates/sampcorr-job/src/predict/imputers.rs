//! Supplies the conditional models with their predictors in the writing pass.

use foldhash::HashMap;
use sampcorr::repair::{ConditionalImputer, ConditionalModel, Plan, PredictorKind};
use sampcorr_io::{Batch, TableReader};

use super::read_cells;
use crate::table::ColumnFinder;
use crate::{Result, TableProblem};

/// The conditional models of the columns of a [`TableRepair`](crate::TableRepair), in its order.
#[derive(Default)]
pub struct TableImputers {
    columns: Vec<Option<ColumnImputer>>,
    /// The columns that the pass must request.
    pub auxiliary_columns: Vec<usize>,
}

struct ColumnImputer {
    model: ConditionalModel,
    /// One for each of the model's predictors.
    inputs: Vec<PredictorInput>,
}

struct PredictorInput {
    kind: PredictorKind,
    /// Its index in [`TableImputers::auxiliary_columns`].
    position: usize,
    /// Its index among the repaired columns, if it is repaired before the model's.
    earlier_column: Option<usize>,
}

/// The model of one column, and the cells of its predictors in one batch.
#[derive(Clone, Copy)]
pub struct BatchPredictors<'a> {
    imputer: &'a ColumnImputer,
    batch: &'a Batch<'a>,
    edits: &'a [Vec<(usize, f64)>],
}

impl TableImputers {
    /// Finds in `table` the predictors of `columns`. Each is the index of a repaired column with
    /// its model, if it has one.
    ///
    /// # Errors
    ///
    /// `table` lacks a predictor.
    pub fn new(
        table: &dyn TableReader,
        columns: impl IntoIterator<Item = (usize, Option<ConditionalModel>)>,
    ) -> Result<Self> {
        let (finder, mut imputers) = (ColumnFinder::new(table), Self::default());
        let (mut positions, mut earlier_columns) = (HashMap::default(), HashMap::default());
        for (target, model) in columns {
            let mut create_input = |(name, kind): (&str, PredictorKind)| {
                let found = finder.find_matching(name, "model").ok().filter(|&it| it != target);
                let index = found.ok_or_else(|| {
                    let column = table.column_names()[target].clone();
                    TableProblem::NoPredictor { name: name.into(), column }.into_error(table.name())
                })?;
                let position = *positions.entry(index).or_insert_with(|| {
                    imputers.auxiliary_columns.push(index);
                    imputers.auxiliary_columns.len() - 1
                });
                let earlier_column = earlier_columns.get(&index).copied();
                let earlier_column = earlier_column.filter(|_| kind == PredictorKind::Numeric);
                Ok(PredictorInput { kind, position, earlier_column })
            };
            let predictors = model.iter().flat_map(ConditionalModel::iter_predictors);
            let inputs = predictors.map(&mut create_input).collect::<Result<_>>()?;
            earlier_columns.insert(target, imputers.columns.len());
            imputers.columns.push(model.map(|model| ColumnImputer { model, inputs }));
        }
        Ok(imputers)
    }

    /// Returns the predictors in `batch` of the repaired column at `position`, if it has a model.
    /// `edits` has the changes to each earlier column.
    pub fn get_predictors<'a>(
        &'a self,
        position: usize,
        batch: &'a Batch<'a>,
        edits: &'a [Vec<(usize, f64)>],
    ) -> Option<BatchPredictors<'a>> {
        Some(BatchPredictors { imputer: self.columns.get(position)?.as_ref()?, batch, edits })
    }
}

impl<'a> BatchPredictors<'a> {
    /// Scores `values` for the 0-based number `imputation`. `get_plan` returns the plan of a row.
    pub fn create_imputer<'b>(
        self,
        imputation: usize,
        values: &[f64],
        get_plan: impl Fn(usize) -> &'b Plan + Copy,
    ) -> ConditionalImputer<'a> {
        self.imputer.model.create_imputer(imputation, values, get_plan, |index, rows, cells| {
            let PredictorInput { kind, position, earlier_column } = self.imputer.inputs[index];
            read_cells(self.batch, position, kind, rows, cells);
            let edits = earlier_column.map_or(&[][..], |column| &self.edits[column]);
            let mut edits = edits.iter().peekable();
            for (&row, cell) in rows.iter().zip(cells) {
                while edits.next_if(|edit| edit.0 < row).is_some() {}
                *cell = edits.next_if(|edit| edit.0 == row).map_or(*cell, |edit| edit.1);
            }
        })
    }
}

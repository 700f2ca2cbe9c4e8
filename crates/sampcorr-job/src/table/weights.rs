//! Reads and validates the survey weights of a batch.

use sampcorr_io::{Batch, ColumnBuffer, TableReader, UnreadableCell};

use super::ColumnIndices;
use crate::sketch::WEIGHT_RANGE;
use crate::{Result, TableProblem};

/// The column of survey weights. The default is that of a table without weights.
#[derive(Default)]
pub struct WeightColumn {
    /// Its index in the request of [`ColumnIndices::to_request`].
    slot: Option<usize>,
    name: String,
    table_name: String,
    row_noun: &'static str,
}

impl WeightColumn {
    /// Describes the weights at `indices` of `table`.
    pub fn new(table: &dyn TableReader, indices: &ColumnIndices) -> Self {
        indices.weights.map_or_else(Self::default, |index| Self {
            slot: Some(indices.columns.len()),
            name: table.column_names()[index].clone(),
            table_name: table.name().into(),
            row_noun: table.row_noun(),
        })
    }

    /// Whether the table has weights.
    pub fn is_present(&self) -> bool {
        self.slot.is_some()
    }

    /// Returns the weight of each row of `batch`, or an empty slice if the table has none.
    ///
    /// # Errors
    ///
    /// A weight is missing, or is neither 0 nor in [`WEIGHT_RANGE`].
    pub fn read_weights<'a>(
        &self,
        batch: &'a Batch,
        buffer: &'a mut ColumnBuffer,
    ) -> Result<&'a [f64]> {
        let Some(slot) = self.slot else { return Ok(&[]) };
        let weights = batch.read_column(slot, buffer)?.values;
        let is_invalid = |weight: &f64| *weight != 0.0 && !WEIGHT_RANGE.contains(weight);
        let Some(index) = weights.iter().position(is_invalid) else { return Ok(weights) };
        let UnreadableCell { line, text } = batch.describe_cell(slot, index);
        let location = format!("{} {line}", self.row_noun);
        let problem = TableProblem::InvalidWeight { column: self.name.clone(), location, text };
        Err(problem.into_error(&self.table_name))
    }
}

//! Computes the patches of an Arrow table, and builds the arrays of the patched columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};

use super::edit::{CellEdits, EditError, apply_edits};
use super::precision::Precision;
use super::reader::BatchReader;
use super::selection::RowFilter;
use super::store::{Rows, Store};
use super::table::ArrowTable;
use crate::{Error, Result, Rewrite, TablePatch};

/// One rewrite of a table, from any number of threads.
pub struct Rewriter<'a, S> {
    pub reader: BatchReader<'a, S>,
    table: &'a ArrowTable<S>,
    rewrite: &'a Rewrite<'a>,
}

impl<'a, S: Store> Rewriter<'a, S> {
    /// Prepares `rewrite` on `table`, with the errors of [`BatchReader::new`].
    pub fn new(table: &'a ArrowTable<S>, rewrite: &'a Rewrite<'a>) -> Result<Self> {
        Ok(Self {
            reader: BatchReader::new(table, rewrite.request, rewrite.labels)?,
            table,
            rewrite,
        })
    }

    /// Replaces the contents of `patch` with the patch of `rows`.
    pub fn compute_patch(&self, rows: &Rows, patch: &mut TablePatch) -> Result<()> {
        self.reader.with_batch(rows, |batch| self.rewrite.compute_patch(batch, patch))
    }

    /// Returns the output array of each column of the schema, for `rows` and their `patch` and
    /// `filter`.
    pub fn build_columns(
        &self,
        rows: &Rows,
        patch: &mut TablePatch,
        filter: &RowFilter,
    ) -> Result<Vec<ArrayRef>> {
        let inserted_indices = filter.find_inserted_rows();
        let mut arrays = Vec::new();
        for (position, column) in self.rewrite.schema.columns.iter().enumerate() {
            let (source, column_patch) = (column.source, &mut patch.columns[position]);
            let edit = |array: &ArrayRef, edits: CellEdits| match column.is_floats() {
                true => {
                    apply_edits(array, edits, None).map_err(|it| self.convert_error(source, it))
                }
                false => self.edit_array(source, array, edits),
            };
            let array: ArrayRef = match column.is_floats() {
                true => Arc::new(Float64Array::from(std::mem::take(&mut column_patch.values))),
                false => {
                    // The edits of dropped rows must not fail, or add entries to a dictionary.
                    let dropped_rows = &patch.dropped_rows;
                    column_patch.edits.retain(|edit| dropped_rows.binary_search(&edit.0).is_err());
                    edit(rows.get_column(source), &column_patch.edits)?
                }
            };
            let array =
                filter.apply(&array, true).map_err(|it| self.table.array_error(source, it))?;
            let precision = Precision::from_data_type(array.data_type());
            let values = patch.inserted_rows.iter().map(|row| row.values[position]);
            let values = values.map(|value| precision.round_value(value));
            arrays
                .push(edit(&array, &Vec::from_iter(inserted_indices.iter().copied().zip(values)))?);
        }
        Ok(arrays)
    }

    /// Returns `array`, which holds cells of the input `column`, with `edits` applied.
    pub fn edit_array(
        &self,
        column: usize,
        array: &ArrayRef,
        edits: CellEdits,
    ) -> Result<ArrayRef> {
        apply_edits(array, edits, self.table.get_text_format(column)?)
            .map_err(|error| self.convert_error(column, error))
    }

    /// Converts the `error` of editing the input `column`.
    pub fn convert_error(&self, column: usize, error: EditError) -> Error {
        match error {
            EditError::Arrow(error) => self.table.array_error(column, error),
            EditError::Unrepresentable(value) => self.table.column_error(
                column,
                format!(
                    "of type {}, which cannot hold the new value {value}; convert it to a wider \
                     type, such as Float64",
                    self.table.schema.field(column).data_type()
                ),
            ),
        }
    }
}

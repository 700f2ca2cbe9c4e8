//! The batches of a table with all its columns, after their patches.

use arrow_array::ArrayRef;

use super::rewriter::Rewriter;
use super::selection::RowFilter;
use super::store::{Rows, Store};
use super::table::ArrowTable;
use crate::{PatchSchema, Result, Rewrite, TablePatch, pipeline};

impl<S: Store> ArrowTable<S> {
    /// Returns the names of the input's columns, and then of those that `schema` appends.
    pub(super) fn list_output_names(&self, schema: &PatchSchema) -> Vec<String> {
        let names = &self.column_names;
        let appended = schema.iter_appended().map(|(it, suffix)| names[it.source].clone() + suffix);
        names.iter().cloned().chain(appended).collect()
    }

    /// Passes each batch with the patch of `rewrite` to `convert` in parallel, and the results to
    /// `emit` in row order. A batch has an array for each input column, and then for each appended
    /// one.
    pub(crate) fn map_patched_batches<T: Send>(
        &self,
        rewrite: &Rewrite,
        convert: impl Fn(Vec<ArrayRef>) -> Result<T> + Sync,
        emit: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let rewriter = Rewriter::new(self, rewrite)?;
        let columns = Vec::from_iter(0..self.column_names.len());
        // The output of a row group would be large, so each task is one batch.
        let batches = (0..self.store.part_count()).flat_map(|part| {
            (rewrite.progress)(self.store.get_part_size(part));
            self.store.read_batches(part, &columns)
        });
        let convert_batch = |rows: Rows| {
            let mut patch = TablePatch::default();
            rewriter.compute_patch(&rows, &mut patch)?;
            let filter = RowFilter::new(&patch, rows.row_count());
            let select_rows = |(column, array): (usize, &ArrayRef)| {
                let is_inherited = rewrite.request.label_columns.contains(&column);
                filter.apply(array, is_inherited).map_err(|error| self.array_error(column, error))
            };
            let arrays = rows.arrays.iter().enumerate().map(select_rows);
            let mut arrays = arrays.collect::<Result<Vec<_>>>()?;
            let patched = rewriter.build_columns(&rows, &mut patch, &filter)?;
            for (column, array) in rewrite.schema.columns.iter().zip(patched) {
                match column.suffix() {
                    Some(_) => arrays.push(array),
                    None => arrays[column.source] = array,
                }
            }
            convert(arrays)
        };
        pipeline::run_ordered(self.count_workers(columns.len()), 2, batches, convert_batch, emit)
    }
}

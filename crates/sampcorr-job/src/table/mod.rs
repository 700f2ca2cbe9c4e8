//! The inputs of a job: the columns that it reads, their table's metadata, and model files.

mod groups;
mod model_file;
mod options;
mod selection;
mod weights;

use rayon::prelude::*;
use sampcorr::repair::ColumnDescription;
use sampcorr_io::{Batch, CensoredCell, ColumnBuffer, ColumnMetadata, NumericColumn, TableReader};

use crate::Result;
pub use groups::GroupIndex;
pub(crate) use groups::LABEL_SEPARATOR;
pub use model_file::read_model;
pub(crate) use options::ColumnRequest;
pub use options::{JobColumns, TableOptions};
pub(crate) use selection::ColumnFinder;
pub use selection::{
    ColumnIndices, ColumnSelection, find_column, is_bare_list, select_column_model,
};
pub(crate) use weights::WeightColumn;

/// Below this table size in bytes, starting threads takes longer than the work on the histograms.
const MIN_PARALLEL_SIZE: u64 = 1 << 18;

/// What a report needs to know about a table and the columns that were read.
#[derive(Clone, Debug)]
pub struct TableMetadata {
    pub(crate) name: String,
    pub(crate) size: Option<u64>,
    pub(crate) indices: ColumnIndices,
    pub(crate) column_names: Vec<String>,
    /// An element for each value column.
    pub(crate) descriptions: Vec<ColumnDescription>,
    pub(crate) row_noun: &'static str,
    pub(crate) notes: Vec<String>,
}

impl TableMetadata {
    /// Describes `table`, read at `indices`. Its notes are complete only after a pass.
    pub fn new(table: &dyn TableReader, indices: &ColumnIndices) -> Self {
        Self {
            name: table.name().into(),
            size: table.size(),
            indices: indices.clone(),
            column_names: table.column_names().to_vec(),
            descriptions: indices.columns.iter().map(|&it| describe_column(table, it)).collect(),
            row_noun: table.row_noun(),
            notes: table.notes(),
        }
    }

    /// Returns the name of the value column at `slot`.
    pub(crate) fn get_column_name(&self, slot: usize) -> &str {
        &self.column_names[self.indices.columns[slot]]
    }

    /// Returns the indices of the same columns in another `part` of the table.
    pub(crate) fn match_columns(&self, part: &dyn TableReader) -> Result<ColumnIndices> {
        let finder = ColumnFinder::new(part);
        let match_columns = |columns: &[usize]| {
            finder.match_all(columns.iter().map(|&it| &*self.column_names[it]), "first file")
        };
        Ok(ColumnIndices {
            columns: match_columns(&self.indices.columns)?,
            by: match_columns(&self.indices.by)?,
            counts: match_columns(self.indices.counts.as_slice())?.pop(),
            weights: match_columns(self.indices.weights.as_slice())?.pop(),
        })
    }

    /// Applies `map` to `items`, on several threads if the table is large.
    pub(crate) fn map_parallel_if_large<T: Send, U: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        map: impl Fn(T) -> U + Sync + Send,
    ) -> Vec<U> {
        let items: Vec<T> = items.into_iter().collect();
        if items.len() > 1 && self.size.is_none_or(|size| size > MIN_PARALLEL_SIZE) {
            items.into_par_iter().map(map).collect()
        } else {
            items.into_iter().map(map).collect()
        }
    }
}

pub(crate) fn describe_column(table: &dyn TableReader, index: usize) -> ColumnDescription {
    let ColumnMetadata { label, value_labels, missing_ranges, temporal_type, .. } =
        table.describe_column(index);
    let (name, label) = (table.column_names()[index].clone(), label.unwrap_or_default());
    ColumnDescription {
        name,
        label,
        value_labels,
        missing_ranges,
        missing_count: 0,
        is_temporal: temporal_type.is_some(),
    }
}

/// A batch, with the group of each row.
pub struct GroupedBatch<'a> {
    pub batch: &'a Batch<'a>,
    /// Empty if the job has no groups.
    pub groups: &'a [u32],
    /// The number of groups in the table so far.
    pub group_count: usize,
    /// Empty if the job has no survey weights, or the pass does not need them.
    pub weights: &'a [f64],
}

impl<'a> GroupedBatch<'a> {
    /// Finds the group of each row of `batch` in `group_index`, which gains the new ones.
    pub fn new(batch: &'a Batch, group_index: &GroupIndex, buffer: &'a mut Vec<u32>) -> Self {
        let groups = group_index.index_rows(batch, buffer);
        Self { batch, groups, group_count: group_index.count_groups(), weights: &[] }
    }

    /// Decodes the column at `slot`, which [`ColumnIndices::to_request`] has requested.
    pub fn read_column(
        &self,
        slot: usize,
        buffer: &'a mut ColumnBuffer,
    ) -> Result<GroupedColumn<'a>> {
        let Self { batch, groups, weights, .. } = *self;
        let NumericColumn { values, unreadable, censored } = batch.read_column(slot, buffer)?;
        Ok(GroupedColumn { batch, slot, values, unreadable, censored, groups, weights })
    }
}

/// One value column of a batch, with the group of each row.
#[derive(Clone, Copy)]
pub struct GroupedColumn<'a> {
    pub batch: &'a Batch<'a>,
    /// The column's index in [`ColumnIndices::columns`].
    pub slot: usize,
    pub values: &'a [f64],
    pub unreadable: &'a [usize],
    pub censored: &'a [CensoredCell],
    /// Empty if the job has no groups.
    pub groups: &'a [u32],
    /// Empty if the job has no survey weights.
    pub weights: &'a [f64],
}

impl GroupedColumn<'_> {
    /// Returns the group of the row at `index`, which is 0 without groups.
    #[inline]
    pub fn get_group(&self, index: usize) -> u32 {
        self.groups.get(index).copied().unwrap_or(0)
    }
}

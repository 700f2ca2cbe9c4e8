//! Samples rows during the counting pass.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use sampcorr::repair::{PredictorKind, RowSample, hash_label};
use sampcorr_io::Batch;
use serde::{Deserialize, Serialize};

use super::{SampledColumns, read_cells};
use crate::GroupIndex;

/// A sample of the rows of a table. Samples of its parts merge in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableSample {
    /// The [`SampledColumns`], and then the hash of each row's group label.
    pub(super) rows: RowSample,
    table_row_count: u64,
}

impl TableSample {
    /// The number of rows from which it was drawn.
    pub fn table_row_count(&self) -> u64 {
        self.table_row_count
    }

    /// Adds `other`, the sample of another part.
    pub fn merge(&mut self, other: &Self) {
        self.rows.merge(&other.rows);
        self.table_row_count += other.table_row_count;
    }
}

/// Returns the cell that stands for the group with this `label`.
pub(super) fn hash_group(label: Option<&str>) -> f64 {
    label.filter(|label| !label.is_empty()).map_or(0.0, hash_label)
}

/// Collects a [`TableSample`] from any number of threads.
pub struct SampleCollector {
    /// For each sampled column that the table has, its kind and its position in `auxiliary_columns`.
    inputs: Vec<Option<(PredictorKind, usize)>>,
    /// The columns that the scan must request.
    pub auxiliary_columns: Vec<usize>,
    record_offset: u64,
    /// A copy of [`RowSample::max_key`], which is read without the lock.
    max_key: AtomicU64,
    sample: Mutex<TableSample>,
}

impl SampleCollector {
    /// Creates a collector of `columns`, unless there are none, for the part of a table that follows
    /// `record_offset` rows. `indices` has the index of each in that part, or `None` if its cells
    /// count as empty.
    pub fn new(
        columns: &SampledColumns,
        indices: &[Option<usize>],
        record_offset: u64,
    ) -> Option<Self> {
        let mut positions = 0..;
        let inputs = (columns.0.iter().zip(indices))
            .map(|(column, index)| index.and_then(|_| Some((column.kind, positions.next()?))));
        let sample = TableSample { rows: RowSample::new(columns.0.len() + 1), table_row_count: 0 };
        (!columns.0.is_empty()).then(|| Self {
            inputs: inputs.collect(),
            auxiliary_columns: indices.iter().flatten().copied().collect(),
            record_offset,
            max_key: u64::MAX.into(),
            sample: sample.into(),
        })
    }

    /// Reads those rows of `batch` that may enter the sample. Their groups are in `group_index`.
    pub fn add_batch(&self, batch: &Batch, group_index: &GroupIndex) {
        let max_key = self.max_key.load(Ordering::Relaxed);
        let get_key =
            |row| RowSample::get_key(batch.get_record(row).wrapping_add(self.record_offset));
        let rows = Vec::from_iter((0..batch.row_count).filter(|&row| get_key(row) <= max_key));
        let read_column = |input: &Option<(PredictorKind, usize)>| {
            let mut cells = vec![f64::NAN; rows.len()];
            input.iter().for_each(|&(kind, at)| read_cells(batch, at, kind, &rows, &mut cells));
            cells
        };
        let mut columns = Vec::from_iter(self.inputs.iter().map(read_column));
        let buffer = &mut Vec::new();
        let groups = group_index.index_rows(batch, buffer);
        columns
            .push(rows.iter().map(|&row| groups.get(row).map_or(0.0, |&it| it.into())).collect());
        let keys = Vec::from_iter(rows.into_iter().map(get_key));

        let mut sample = self.sample.lock().unwrap_or_else(PoisonError::into_inner);
        sample.rows.add_rows(&keys, &columns);
        sample.table_row_count += batch.row_count as u64;
        self.max_key.store(sample.rows.max_key(), Ordering::Relaxed);
    }

    /// Returns the sample, with the labels of `group_index` in place of its indices.
    pub fn finish(self, group_index: &GroupIndex) -> TableSample {
        let mut sample = self.sample.into_inner().unwrap_or_else(PoisonError::into_inner);
        let hashes =
            Vec::from_iter(group_index.list_labels().iter().map(|it| hash_group(it.as_deref())));
        sample.rows.map_column(self.inputs.len(), |group| hashes[group as usize]);
        sample
    }
}

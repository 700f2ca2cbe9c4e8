//! The rows of a patched table, in terms of its input rows.

use std::ops::Range;

use arrow_array::{ArrayRef, BooleanArray, UInt64Array};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::ArrowError;
use arrow_select::filter::{FilterBuilder, FilterPredicate};
use arrow_select::take::take;

use crate::{InsertedRow, TablePatch};

/// The output rows of a table or row group. Rows are never reordered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowSelection {
    runs: Vec<RowRun>,
}

/// Consecutive input rows that are retained, or one inserted row.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RowRun {
    /// Input row indices. For an inserted row, the index of its reference row.
    pub rows: Range<usize>,
    pub is_inserted: bool,
}

impl RowSelection {
    /// Selects all of `row_count` rows.
    pub(crate) fn all(row_count: usize) -> Self {
        Self::from_patch(&TablePatch::default(), row_count)
    }

    /// Selects the output rows of `patch`, which covers `row_count` input rows.
    pub(crate) fn from_patch(patch: &TablePatch, row_count: usize) -> Self {
        let mut selection = Self::default();
        selection.append_patch(patch, 0..row_count);
        selection
    }

    /// Appends the output rows of `patch`, which covers the next input `rows`.
    pub(crate) fn append_patch(&mut self, patch: &TablePatch, rows: Range<usize>) {
        let get_boundary =
            |row: &InsertedRow| rows.start + row.reference_row + usize::from(row.is_after);
        let (mut inserted_rows, mut next_row) = (patch.inserted_rows.iter().peekable(), rows.start);
        for end in patch.dropped_rows.iter().map(|row| rows.start + row).chain([rows.end]) {
            while let Some(row) = inserted_rows.next_if(|row| get_boundary(row) <= end) {
                self.retain_rows(next_row..get_boundary(row));
                next_row = get_boundary(row);
                let reference_row = rows.start + row.reference_row;
                self.runs
                    .push(RowRun { rows: reference_row..reference_row + 1, is_inserted: true });
            }
            self.retain_rows(next_row..end);
            next_row = end + 1;
        }
    }

    fn retain_rows(&mut self, rows: Range<usize>) {
        match self.runs.last_mut() {
            _ if rows.is_empty() => {}
            Some(last) if !last.is_inserted && last.rows.end == rows.start => {
                last.rows.end = rows.end;
            }
            _ => self.runs.push(RowRun { rows, is_inserted: false }),
        }
    }

    /// The runs in output order. Their starts and ends are non-decreasing.
    pub(crate) fn runs(&self) -> &[RowRun] {
        &self.runs
    }

    /// Returns the number of output rows.
    pub fn count_rows(&self) -> usize {
        self.runs.iter().map(|run| run.rows.len()).sum()
    }

    /// Returns whether each of the `row_count` input rows is retained.
    pub fn to_retained_mask(&self, row_count: usize) -> BooleanArray {
        let mut mask = BooleanBufferBuilder::new(row_count);
        for run in self.runs.iter().filter(|run| !run.is_inserted) {
            mask.append_n(run.rows.start - mask.len(), false);
            mask.append_n(run.rows.len(), true);
        }
        mask.append_n(row_count - mask.len(), false);
        mask.finish().into()
    }

    /// Returns the input row of each output row, which for an inserted row is its reference row.
    pub fn to_input_rows(&self) -> UInt64Array {
        let rows = self.runs.iter().flat_map(|run| run.rows.clone());
        rows.map(|row| row as u64).collect::<Vec<_>>().into()
    }

    /// Returns whether each output row is inserted.
    pub fn to_inserted_mask(&self) -> BooleanArray {
        let mut mask = BooleanBufferBuilder::new(self.count_rows());
        self.runs.iter().for_each(|run| mask.append_n(run.rows.len(), run.is_inserted));
        mask.finish().into()
    }
}

/// Applies the dropped and inserted rows of one patch to arrays.
pub enum RowFilter {
    Identity,
    Mask(FilterPredicate),
    Indices { input_rows: UInt64Array, is_inserted: BooleanArray },
}

impl RowFilter {
    /// Creates the filter of `patch`, which covers `row_count` input rows.
    pub fn new(patch: &TablePatch, row_count: usize) -> Self {
        if patch.dropped_rows.is_empty() && patch.inserted_rows.is_empty() {
            return Self::Identity;
        }
        let selection = RowSelection::from_patch(patch, row_count);
        if patch.inserted_rows.is_empty() {
            let mask = selection.to_retained_mask(row_count);
            return Self::Mask(FilterBuilder::new(&mask).optimize().build());
        }
        let (input_rows, is_inserted) = (selection.to_input_rows(), selection.to_inserted_mask());
        Self::Indices { input_rows, is_inserted }
    }

    /// Returns the output rows of `array`. An inserted row repeats its reference row if
    /// `is_inherited`, and is otherwise null.
    pub fn apply(&self, array: &ArrayRef, is_inherited: bool) -> Result<ArrayRef, ArrowError> {
        match self {
            Self::Identity => Ok(array.clone()),
            Self::Mask(predicate) => predicate.filter(array),
            Self::Indices { input_rows, is_inserted } => {
                let nulls = (!is_inherited).then(|| (!is_inserted.values()).into());
                take(array, &UInt64Array::new(input_rows.values().clone(), nulls), None)
            }
        }
    }

    /// Returns the output indices of the inserted rows.
    pub fn find_inserted_rows(&self) -> Vec<usize> {
        match self {
            Self::Indices { is_inserted, .. } => is_inserted.values().set_indices().collect(),
            _ => Vec::new(),
        }
    }
}

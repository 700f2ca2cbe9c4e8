//! The origin of a table's arrays.

use arrow_array::ArrayRef;

use crate::Result;

/// The maximum number of rows in a batch. A batch of this size stays in a core's private cache.
pub const BATCH_ROWS: usize = 1 << 13;

/// Consecutive rows of some columns.
pub struct Rows<'a> {
    /// The index of the first row in the table.
    pub first_row: u64,
    /// The table's indices of the columns, ascending.
    pub columns: &'a [usize],
    pub arrays: Vec<ArrayRef>,
}

impl Rows<'_> {
    pub fn row_count(&self) -> usize {
        self.arrays[0].len()
    }

    /// Returns the array of the table's `column`, which must be one of `columns`.
    pub fn get_column(&self, column: usize) -> &ArrayRef {
        &self.arrays[self.columns.partition_point(|&other| other < column)]
    }
}

pub type Batches<'a> = Box<dyn Iterator<Item = Result<Rows<'a>>> + Send + 'a>;

/// A table's rows, divided into parts that threads can read independently.
pub trait Store: Sync {
    fn row_count(&self) -> u64;

    fn part_count(&self) -> usize;

    /// Returns the contribution of `part` to [`TableReader::size`](crate::TableReader::size).
    fn get_part_size(&self, part: usize) -> u64;

    /// Reads the ascending `columns` of `part` in order, at most [`BATCH_ROWS`] rows at a time.
    fn read_batches<'a>(&'a self, part: usize, columns: &'a [usize]) -> Batches<'a>;

    /// Calls `visit` with each batch of [`read_batches`](Self::read_batches).
    fn visit_batches(
        &self,
        part: usize,
        columns: &[usize],
        mut visit: impl FnMut(&Rows) -> Result<()>,
    ) -> Result<()> {
        self.read_batches(part, columns).try_for_each(|rows| visit(&rows?))
    }
}

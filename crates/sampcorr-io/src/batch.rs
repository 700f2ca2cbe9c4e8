//! Consecutive rows of the requested columns, in any format.

use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};

use crate::Result;

/// Above this, an `f64` cannot hold every integer.
pub(crate) const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

/// Up to some thousands of consecutive rows of the columns of a [`ReadRequest`](crate::ReadRequest).
///
/// Numeric columns are decoded on demand into the caller's buffers. A caller that needs one at a
/// time reuses one buffer, so its memory does not grow with the number of columns.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// The index of the first row among the table's data rows.
    pub first_row: u64,
    /// The number of rows.
    pub row_count: usize,
    /// The numbers that key the rows' random draws.
    pub records: Records<'a>,
    /// For each requested label column, each row's index in that column's [`Labels`](crate::Labels).
    pub labels: &'a [Vec<u32>],
    /// The count of each row of a frequency table, or 0 if it is missing. Empty in other tables.
    pub counts: &'a [u64],
    /// The ascending indices of the rows whose count is missing.
    pub missing_counts: &'a [usize],
    pub(crate) decoder: &'a dyn ColumnDecoder,
}

/// The record numbers of a batch's rows.
#[derive(Clone, Copy, Debug)]
pub enum Records<'a> {
    /// Consecutive numbers that start at this one.
    From(u64),
    /// An identifier for each row.
    Ids(&'a [u64]),
}

/// The cells of one numeric column of a batch.
#[derive(Clone, Copy, Debug)]
pub struct NumericColumn<'a> {
    /// The value of each row, or NaN if its cell is missing or unreadable.
    pub values: &'a [f64],
    /// The ascending indices of the cells that contain text other than a missing-value marker.
    pub unreadable: &'a [usize],
    /// Those of the `unreadable` cells that give a limit of their value, in ascending order.
    pub censored: &'a [CensoredCell],
}

/// A cell such as `<5` or `90+`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CensoredCell {
    /// The index of its row in the batch.
    pub index: usize,
    /// The exclusive limit of its value. For `<=5` it is the next `f64` above 5.
    pub limit: f64,
    /// Whether the value is below `limit`, instead of above it.
    pub is_below: bool,
}

/// Reusable storage for a [`NumericColumn`].
#[derive(Debug, Default)]
pub struct ColumnBuffer {
    pub(crate) values: Vec<f64>,
    pub(crate) unreadable: Vec<usize>,
    pub(crate) censored: Vec<CensoredCell>,
    /// The array from which the values are borrowed, if they need no conversion.
    pub(crate) array: Option<ArrayRef>,
}

/// A cell that is neither a number nor missing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnreadableCell {
    /// The 1-based line on which its row starts, or its row number in a format without lines.
    pub line: u64,
    /// Its text, truncated if it is long.
    pub text: String,
}

/// The format-specific part of a [`Batch`], whose methods of the same names document these.
pub(crate) trait ColumnDecoder {
    fn read_column<'a>(
        &'a self,
        slot: usize,
        buffer: &'a mut ColumnBuffer,
    ) -> Result<NumericColumn<'a>>;

    fn describe_cell(&self, slot: usize, index: usize) -> UnreadableCell;

    fn read_numbers_at(&self, position: usize, rows: &[usize], values: &mut Vec<f64>);

    fn visit_labels_at(&self, position: usize, rows: &[usize], visit: &mut dyn FnMut(&str));

    fn round_values(&self, _slot: usize, _edits: &mut [(usize, f64)]) -> bool {
        false
    }
}

impl Batch<'_> {
    /// Decodes the column at index `slot` of [`ReadRequest::columns`](crate::ReadRequest::columns),
    /// using `buffer` unless the values can be borrowed from the table.
    ///
    /// # Errors
    ///
    /// The column cannot be decoded, or a rewrite with no earlier scan finds a cell that contradicts
    /// the decimal mark of the first rows.
    pub fn read_column<'a>(
        &'a self,
        slot: usize,
        buffer: &'a mut ColumnBuffer,
    ) -> Result<NumericColumn<'a>> {
        self.decoder.read_column(slot, buffer)
    }

    /// Returns the location and text of the cell in row `index` of the column at `slot`.
    pub fn describe_cell(&self, slot: usize, index: usize) -> UnreadableCell {
        self.decoder.describe_cell(slot, index)
    }

    /// Replaces `values` by the number or date in each of `rows`, or NaN, for the column at `position`
    /// of [`ReadRequest::auxiliary_columns`](crate::ReadRequest::auxiliary_columns).
    pub fn read_numbers_at(&self, position: usize, rows: &[usize], values: &mut Vec<f64>) {
        self.decoder.read_numbers_at(position, rows, values);
    }

    /// Calls `visit` with the text in each of `rows`, for the auxiliary column at `position`. The text
    /// is the same in every format: `1.0` is `1`, and a missing or nested value is empty.
    pub fn visit_labels_at(&self, position: usize, rows: &[usize], visit: &mut dyn FnMut(&str)) {
        self.decoder.visit_labels_at(position, rows, visit);
    }

    /// Rounds the values of `edits` to the precision with which the column at `slot` stores them.
    /// Returns `false` if no value can have changed.
    pub fn round_values(&self, slot: usize, edits: &mut [(usize, f64)]) -> bool {
        self.decoder.round_values(slot, edits)
    }

    /// Returns the record number of the row at `index`.
    #[inline]
    pub fn get_record(&self, index: usize) -> u64 {
        match self.records {
            Records::From(first) => first.wrapping_add(index as u64),
            Records::Ids(ids) => ids[index],
        }
    }

    /// Returns the number of observations in the row at `index`: 1, except in a frequency table.
    #[inline]
    pub fn get_count(&self, index: usize) -> u64 {
        self.counts.get(index).copied().unwrap_or(1)
    }
}

/// Whether `value` is an integer from 0 to [`MAX_EXACT_INTEGER`].
pub(crate) fn is_count(value: f64) -> bool {
    (0.0..=MAX_EXACT_INTEGER).contains(&value) && value as u64 as f64 == value
}

/// Returns `value` if it is an integer in −2^51..2^51. This is faster than a saturating cast.
#[inline]
pub(crate) fn to_small_integer(value: f64) -> Option<i64> {
    /// Adding this leaves such an integer in the low bits of the mantissa.
    const ROUNDING_OFFSET: f64 = (3_u64 << 51) as f64;
    let rounded = value + ROUNDING_OFFSET;
    let integer = rounded.to_bits().wrapping_sub(ROUNDING_OFFSET.to_bits()) as i64;
    let is_in_range = integer.wrapping_add(1 << 51) >> 52 == 0;
    ((rounded - ROUNDING_OFFSET == value) & is_in_range).then_some(integer)
}

//! Converts one column of a chunk to an Arrow array.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::cell::{MICROSECONDS_PER_DAY, parse_boolean, parse_infinity, parse_timestamp};
use super::infer::ColumnType;
use crate::number::{Notation, Padding, trim_cell, unquote_cell};
use crate::table::Table;
use crate::table::read::Chunk;

impl ColumnType {
    /// Builds the array of `column` in `chunk`. A cell that does not parse is a missing marker.
    pub fn build_array(self, table: &Table, chunk: &Chunk, column: usize) -> ArrayRef {
        let cells = chunk.rows.iter().map(|&row| trim_cell(chunk.get_cell(row, column)));
        match self {
            Self::Integer(notation) => {
                let (values, nulls) = parse_numbers(notation, chunk, column);
                let integers = values.into_iter().map(|value| value as i64).collect();
                Arc::new(Int64Array::new(integers, nulls))
            }
            Self::Float(notation) => {
                let (values, nulls) = parse_numbers(notation, chunk, column);
                Arc::new(Float64Array::new(values.into(), nulls))
            }
            Self::Boolean => Arc::new(BooleanArray::from_iter(cells.map(parse_boolean))),
            Self::Date => {
                let parse_date =
                    |cell| Some((parse_timestamp(cell)? / MICROSECONDS_PER_DAY) as i32);
                Arc::new(Date32Array::from_iter(cells.map(parse_date)))
            }
            Self::Timestamp => {
                Arc::new(TimestampMicrosecondArray::from_iter(cells.map(parse_timestamp)))
            }
            Self::Text => Arc::new(build_strings(table, chunk, column)),
        }
    }
}

fn parse_numbers(
    notation: Notation,
    chunk: &Chunk,
    column: usize,
) -> (Vec<f64>, Option<NullBuffer>) {
    let (mut values, mut non_numbers) = (Vec::new(), Vec::new());
    notation.parse_column(chunk, column, &mut values, &mut non_numbers);
    for &index in &non_numbers {
        let text = trim_cell(chunk.get_cell(chunk.rows[index], column));
        values[index] = parse_infinity(text).unwrap_or(f64::NAN);
    }
    let nulls = (!non_numbers.is_empty())
        .then(|| BooleanBuffer::collect_bool(values.len(), |index| !values[index].is_nan()).into());
    (values, nulls)
}

/// An empty cell is null, and `""` is an empty string.
fn build_strings(table: &Table, chunk: &Chunk, column: usize) -> StringArray {
    let padding = if table.is_aligned() { Padding::Trim } else { Padding::Keep };
    let mut builder = BinaryBuilder::with_capacity(chunk.rows.len(), 8 * chunk.rows.len());
    chunk.for_each_cell(
        &chunk.rows,
        column,
        0..,
        #[inline(always)]
        |_, span| {
            builder.append_option(
                (!span.is_empty()).then(|| unquote_cell(&chunk.bytes[span], padding)),
            )
        },
    );
    let cells = builder.finish();
    let decode_legacy = |_| cells.iter().map(|cell| Some(table.decode_text(cell?))).collect();
    StringArray::try_from_binary(cells.clone()).unwrap_or_else(decode_legacy)
}

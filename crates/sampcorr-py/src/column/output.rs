//! The parts of a frame that a repair changes, from which `sampcorr._table` builds the result.

use pyo3::prelude::*;
use sampcorr_io::arrow::{Frame, PatchedFrame};
use sampcorr_io::{PatchColumn, Rewrite, TableReader};

use super::Column;

/// Converts to the fields of `sampcorr._table.Output`.
#[derive(IntoPyObject)]
pub struct Output(
    /// The index of each new column's source, its name if it is appended, and its cells.
    Vec<(usize, Option<String>, Column)>,
    /// If rows may be dropped and none is inserted, whether each input row is retained.
    Option<Column>,
    /// If rows are inserted, the input row of each output row, and whether the output row is new.
    Option<(Column, Column)>,
);

impl Output {
    /// Applies `rewrite` to `frame`.
    pub fn new(frame: &Frame, rewrite: &Rewrite) -> sampcorr_io::Result<Self> {
        let (PatchedFrame { columns, rows }, schema) =
            (frame.apply_patches(rewrite)?, rewrite.schema);
        let describe_column = |(column, chunks): (&PatchColumn, _)| {
            let name = column.suffix().map(|it| frame.column_names()[column.source].clone() + it);
            (column.source, name, Column(chunks))
        };
        Ok(Self(
            schema.columns.iter().zip(columns).map(describe_column).collect(),
            (schema.drops_rows && !schema.inserts_rows)
                .then(|| Column::from_array(rows.to_retained_mask(frame.row_count()))),
            schema.inserts_rows.then(|| {
                (
                    Column::from_array(rows.to_input_rows()),
                    Column::from_array(rows.to_inserted_mask()),
                )
            }),
        ))
    }
}

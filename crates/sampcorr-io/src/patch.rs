//! The changes to a table, independent of its format and of their cause.

/// The changes that the patches of one rewrite may contain. It determines the output's columns.
#[derive(Clone, Debug, Default)]
pub struct PatchSchema {
    /// The edited and appended columns. The appended ones follow the input's columns in this order.
    pub columns: Vec<PatchColumn>,
    /// Whether any patch may have [`TablePatch::dropped_rows`].
    pub drops_rows: bool,
    /// Whether any patch may have [`TablePatch::inserted_rows`].
    pub inserts_rows: bool,
    /// If it is not 0, a file receives the long form of the patched table. Each edited column is then
    /// followed in `columns` by this many appended copies, and there are no other changes. The file
    /// has the table without the copies, and below it the table with the first copy in place of each
    /// edited column, and so on. Its first columns are `.imp`, which counts those tables from 0, and
    /// `.id`, which counts the rows of each from 1.
    pub stacked_copy_count: usize,
}

/// An output column whose cells the patches set.
#[derive(Clone, Debug)]
pub struct PatchColumn {
    /// The input column on which it is based: a numeric or count column of the request.
    pub source: usize,
    /// How it is derived from `source`.
    pub kind: ColumnKind,
    /// Whether a new cell may be NaN, which empties it. In Parquet, `source` becomes nullable.
    pub may_blank: bool,
}

/// The relation of a [`PatchColumn`] to its source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// The source itself, with [`ColumnPatch::edits`]. A source has at most one such column.
    Edited,
    /// An appended column with the source's type and input cells, and with [`ColumnPatch::edits`].
    AppendedCopy {
        /// The text that follows the source's name in the column's name.
        suffix: String,
    },
    /// An appended column of 64-bit floats, which are [`ColumnPatch::values`].
    AppendedFloats {
        /// The text that follows the source's name in the column's name.
        suffix: String,
    },
}

/// The changes to one batch. Row indices refer to the batch's input rows.
#[derive(Clone, Debug, Default)]
pub struct TablePatch {
    /// An element for each of [`PatchSchema::columns`].
    pub columns: Vec<ColumnPatch>,
    /// The strictly ascending indices of the rows to omit. Their edits are ignored.
    pub dropped_rows: Vec<usize>,
    /// The rows to insert, in output order.
    pub inserted_rows: Vec<InsertedRow>,
}

/// The new cells of one [`PatchColumn`] in one batch.
#[derive(Clone, Debug, Default)]
pub struct ColumnPatch {
    /// Strictly ascending row indices, each with a finite value, or with NaN for an empty cell.
    pub edits: Vec<(usize, f64)>,
    /// For [`ColumnKind::AppendedFloats`], a finite value for every row of the batch.
    pub values: Vec<f64>,
}

/// A new row. In the request's label columns it repeats its reference row, and in the columns that
/// are neither those nor patched it is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct InsertedRow {
    /// The index of the adjacent input row.
    pub reference_row: usize,
    /// Whether the new row follows the reference row, instead of preceding it.
    pub is_after: bool,
    /// Its value in each of [`PatchSchema::columns`], or NaN for an empty cell.
    pub values: Vec<f64>,
}

impl PatchSchema {
    /// Whether the output may have other rows than the input.
    pub fn changes_rows(&self) -> bool {
        self.drops_rows || self.inserts_rows
    }

    /// Iterates over the appended columns, each with the suffix of its name.
    pub fn iter_appended(&self) -> impl Iterator<Item = (&PatchColumn, &str)> {
        self.columns.iter().filter_map(|column| Some((column, column.suffix()?)))
    }

    /// Returns the index in `columns` of the one that edits the input column `source`.
    pub fn find_edited(&self, source: usize) -> Option<usize> {
        self.columns.iter().position(|it| it.source == source && it.kind == ColumnKind::Edited)
    }

    /// Returns the output index of each of `columns`, if the input has `input_width` columns.
    pub(crate) fn get_output_indices(&self, input_width: usize) -> Vec<usize> {
        let mut appended_indices = input_width..;
        let get_index = |column: &PatchColumn| {
            column.suffix().and_then(|_| appended_indices.next()).unwrap_or(column.source)
        };
        self.columns.iter().map(get_index).collect()
    }
}

impl PatchColumn {
    /// The suffix of the column's name, if it is appended.
    pub fn suffix(&self) -> Option<&str> {
        match &self.kind {
            ColumnKind::Edited => None,
            ColumnKind::AppendedCopy { suffix } | ColumnKind::AppendedFloats { suffix } => {
                Some(suffix)
            }
        }
    }

    /// Whether its cells are [`ColumnPatch::values`], instead of edited cells of the source.
    pub fn is_floats(&self) -> bool {
        matches!(self.kind, ColumnKind::AppendedFloats { .. })
    }
}

impl TablePatch {
    /// Removes all changes, and retains the allocations for the columns of `schema`.
    pub(crate) fn reset(&mut self, schema: &PatchSchema) {
        self.columns.resize_with(schema.columns.len(), ColumnPatch::default);
        for column in &mut self.columns {
            column.edits.clear();
            column.values.clear();
        }
        self.dropped_rows.clear();
        self.inserted_rows.clear();
    }

    /// Adds the changes of `other`, whose row 0 is this patch's row `offset`.
    pub(crate) fn append(&mut self, other: &Self, offset: usize) {
        self.columns.resize_with(other.columns.len(), ColumnPatch::default);
        for (column, other) in self.columns.iter_mut().zip(&other.columns) {
            column.edits.extend(other.edits.iter().map(|&(row, value)| (offset + row, value)));
            column.values.extend(&other.values);
        }
        self.dropped_rows.extend(other.dropped_rows.iter().map(|row| offset + row));
        self.inserted_rows.extend(
            other.inserted_rows.iter().map(|row| InsertedRow {
                reference_row: offset + row.reference_row,
                ..row.clone()
            }),
        );
    }

    /// Whether the patch meets its documented conditions, for a batch of `row_count` rows.
    pub(crate) fn is_valid(&self, schema: &PatchSchema, row_count: usize) -> bool {
        let is_valid_column = |(patch, column): (&ColumnPatch, &PatchColumn)| {
            let is_valid_edit = |&(row, value): &(usize, f64)| {
                row < row_count && !column.is_floats() && (column.may_blank || !value.is_nan())
            };
            patch.values.len() == if column.is_floats() { row_count } else { 0 }
                && patch.edits.iter().all(is_valid_edit)
                && patch.edits.is_sorted_by(|a, b| a.0 < b.0)
        };
        self.columns.iter().zip(&schema.columns).all(is_valid_column)
            && (schema.drops_rows || self.dropped_rows.is_empty())
            && (schema.inserts_rows || self.inserted_rows.is_empty())
            && self.dropped_rows.is_sorted_by(|a, b| a < b)
            && self.inserted_rows.is_sorted_by_key(|row| (row.reference_row, row.is_after))
    }
}

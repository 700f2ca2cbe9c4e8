//! The changes that a rewrite applies: replaced or appended columns, and a row selection.

use arrow_array::ArrayRef;

use crate::Result;
use crate::arrow::RowSelection;

/// The changes that are common to all row groups. Column indices are top-level input indices.
pub struct FilePatch {
    /// The columns whose values the row group patches supply. Each is primitive.
    pub new_columns: Vec<NewColumn>,
    /// The columns that may gain nulls.
    pub nullable_columns: Vec<usize>,
    /// The columns in which an inserted row repeats its reference row. In the others it is null.
    pub inherited_columns: Vec<usize>,
    /// Whether any row group may lose or gain rows.
    pub selects_rows: bool,
}

/// A column that is encoded from arrays.
pub enum NewColumn {
    /// Replaces the input column at this index, and has its type.
    Replace(usize),
    /// Follows the last column. It has the type of `template`, or else is a required `DOUBLE`.
    Append { name: String, template: Option<usize> },
}

impl NewColumn {
    /// Returns the input column whose type and encoding this column has.
    pub fn get_template(&self) -> Option<usize> {
        match *self {
            Self::Replace(column) => Some(column),
            Self::Append { template, .. } => template,
        }
    }
}

/// Consecutive batches of output rows, each with an array for every [`NewColumn`].
pub type NewBatches<'a> = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send + 'a>;

/// The changes to one row group.
pub struct RowGroupPatch<'a> {
    pub selection: RowSelection,
    /// Evaluated on a worker thread.
    pub batches: NewBatches<'a>,
}

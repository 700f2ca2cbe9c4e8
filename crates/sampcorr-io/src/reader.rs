//! The interface through which every format is read.

use std::ops::RangeInclusive;

use crate::number::{AmbiguousDateOrder, TemporalNotation};
use crate::{Batch, Error, Labels, Result, TemporalType};

/// Called from any thread with the amount of work just completed. The amounts of one pass add up
/// to [`TableReader::size`].
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// Receives batches, from any thread and in any order. An error ends the scan.
pub type BatchSink<'a> = &'a (dyn Fn(&Batch) -> Result<()> + Sync);

/// The columns to read, as 0-based indices.
#[derive(Clone, Debug, Default)]
pub struct ReadRequest {
    /// The columns that are read as numbers, at least one. An index into this list is a *slot*.
    pub columns: Vec<usize>,
    /// The columns, of any type, whose cells are read as indices into [`Labels`].
    pub label_columns: Vec<usize>,
    /// The column of counts, if the table is a frequency table.
    pub counts: Option<usize>,
    /// Further columns, of any type, of which single cells can be read. They cause no error.
    pub auxiliary_columns: Vec<usize>,
}

/// How a scan ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum ScanOutcome {
    /// Every batch was decoded correctly.
    Complete,
    /// A column was decoded with the wrong number format. The caller must discard its results and
    /// scan again.
    Retry,
}

/// What a file declares about a column, besides its name and its cells.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnMetadata {
    /// The variable label, such as the wording of a question.
    pub label: Option<String>,
    /// The labelled numbers in ascending order, each with its label.
    pub value_labels: Vec<(f64, String)>,
    /// The numbers that are declared to be missing values. A [`Batch`] has them as numbers. A single
    /// value is a range with equal bounds, and an open end is infinite.
    pub missing_ranges: Vec<RangeInclusive<f64>>,
    /// The type of a column of dates, whose values are seconds since 1970-01-01 00:00 UTC.
    pub temporal_type: Option<TemporalType>,
    /// Whether it holds dates whose day and month may be in either order, so that it cannot be read.
    pub has_ambiguous_dates: bool,
}

impl ColumnMetadata {
    /// Describes a column of text from the result of inferring the `notation` of its dates.
    pub(crate) fn from_notation(
        notation: Result<Option<TemporalNotation>, AmbiguousDateOrder>,
    ) -> Self {
        let temporal_type = notation.ok().flatten().map(|notation| notation.temporal_type);
        Self { temporal_type, has_ambiguous_dates: notation.is_err(), ..Self::default() }
    }
}

/// A table that can be read in batches.
pub trait TableReader: Sync {
    /// The table's name in messages.
    fn name(&self) -> &str;

    /// The column names. An unnamed column has its 1-based position as its name.
    fn column_names(&self) -> &[String];

    /// Returns the indices of the columns whose cells are mostly numbers, which dates are not.
    fn find_numeric_columns(&self) -> Vec<usize>;

    /// The approximate number of bytes that a pass processes, if it is known.
    fn size(&self) -> Option<u64>;

    /// Passes every data row of the columns in `request` to `sink`, and reports to `progress`.
    /// `labels` has an element for each of [`ReadRequest::label_columns`], which gains new labels.
    ///
    /// # Errors
    ///
    /// The input cannot be read, is malformed or has changed; a count is invalid; or `sink` fails.
    fn scan(
        &self,
        request: &ReadRequest,
        labels: &[Labels],
        sink: BatchSink,
        progress: Progress,
    ) -> Result<ScanOutcome>;

    /// Returns the metadata of the column at `index`. For a column of text, finding its dates may
    /// take a pass.
    fn describe_column(&self, _index: usize) -> ColumnMetadata {
        ColumnMetadata::default()
    }

    /// Whether the input names its columns.
    fn has_header(&self) -> bool {
        true
    }

    /// What [`UnreadableCell::line`](crate::UnreadableCell::line) counts: "row" or "line".
    fn row_noun(&self) -> &'static str {
        "row"
    }

    /// Sentences about the parts of the input that are not data, such as a title. They are complete
    /// only after a pass.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Returns an error whose message is the table's name followed by `problem`.
    fn create_error(&self, problem: String) -> Error {
        Error::File { file: self.name().into(), problem }
    }
}

//! Text: CSV, TSV, aligned columns, bare lists of numbers, and JSON Lines.
//!
//! A rewrite copies every byte that is not a changed or added cell. Memory does not grow with the
//! file, and no result depends on the number of threads, which come from rayon's pool.

mod cells;
mod columns;
mod json_lines;
mod layout;
mod long_form;
#[cfg(any(test, fuzzing))]
pub mod oracle;
mod pmf;
mod read;
mod rewrite;
#[cfg(test)]
mod tests;
mod total_label;
mod totals;
mod typed;

use std::path::Path;
use std::sync::{Mutex, OnceLock};

use encoding_rs::Encoding;

use crate::input::Input;
use crate::number::TemporalEvidence;
use crate::output::format_path;
use crate::{
    BatchSink, ColumnMetadata, DateOrder, Error, Labels, Progress, ReadRequest, Result,
    ScanOutcome, TableReader,
};
pub(crate) use json_lines::JsonLines;
use layout::TableLayout;
pub use read::ALIGNED_DELIMITER;
use read::{TextSource, is_valid_delimiter};
pub(crate) use typed::TypeOptions;

/// The text format options that the user has specified. Each `None` is detected from the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    /// The ASCII character between cells, or [`ALIGNED_DELIMITER`].
    pub delimiter: Option<u8>,
    /// The decimal mark: `b'.'` or `b','`.
    pub decimal: Option<u8>,
    /// Whether the table's first row holds the columns' names.
    pub header: Option<bool>,
    /// The order of the day and the month in dates such as `01/02/2024`.
    pub date_order: Option<DateOrder>,
}

/// An open file whose layout is known.
pub struct Table {
    layout: TableLayout,
    decimal: Option<u8>,
    date_order: Option<DateOrder>,
    names: Vec<String>,
    /// The likeliest encoding of text that is not UTF-8.
    legacy_encoding: OnceLock<&'static Encoding>,
    common_mark: OnceLock<Option<u8>>,
    /// The evidence of all rows, for the columns in which the head does not settle it.
    temporal_evidence: OnceLock<foldhash::HashMap<usize, TemporalEvidence>>,
    inferred_formats: Mutex<cells::InferredFormats>,
    /// The totals that the latest pass has excluded.
    excluded_totals: Mutex<totals::ExcludedTotals>,
}

impl Table {
    /// Opens the file at `path`, which may be compressed, with `hints`. `-` is standard input.
    ///
    /// # Errors
    ///
    /// The file cannot be opened, or [`Table::new`] fails.
    pub fn open(path: impl AsRef<Path>, hints: &Hints) -> Result<Self> {
        let file = format_path(path.as_ref(), "standard input");
        Self::new(Input::open(path).map_err(|source| Error::Read { file, source })?, hints)
    }

    /// Reads the head of `input`. A scan copies a stream to a private temporary file as it goes;
    /// a rewrite with no scan before it reads the stream once, and keeps nothing.
    ///
    /// # Errors
    ///
    /// `hints` are invalid, or the head of `input` cannot be read or has no table.
    pub fn new(input: Input, hints: &Hints) -> Result<Self> {
        let source = TextSource::new(input)?;
        if let Some(byte) =
            hints.delimiter.filter(|&byte| byte != ALIGNED_DELIMITER && !is_valid_delimiter(byte))
        {
            return Err(source.create_file_error(format!(
                "cannot have {:?} as its delimiter",
                char::from(byte)
            )));
        }
        if hints.decimal.is_some_and(|mark| !b".,".contains(&mark)) {
            return Err(
                source.create_file_error("must have a point or a comma as its decimal mark")
            );
        }
        let mut table = Self {
            layout: TableLayout::detect(source, hints)?,
            decimal: hints.decimal,
            date_order: hints.date_order,
            temporal_evidence: OnceLock::new(),
            names: Vec::new(),
            legacy_encoding: OnceLock::new(),
            common_mark: OnceLock::new(),
            inferred_formats: Mutex::default(),
            excluded_totals: Mutex::default(),
        };
        table.names = table.read_names();
        Ok(table)
    }

    fn is_aligned(&self) -> bool {
        self.layout.body.delimiter == ALIGNED_DELIMITER
    }

    fn source(&self) -> &TextSource {
        &self.layout.body.source
    }
}

impl TableReader for Table {
    fn name(&self) -> &str {
        &self.source().name
    }

    fn column_names(&self) -> &[String] {
        &self.names
    }

    fn find_numeric_columns(&self) -> Vec<usize> {
        Table::find_numeric_columns(self)
    }

    fn size(&self) -> Option<u64> {
        self.source().len()
    }

    fn scan(
        &self,
        request: &ReadRequest,
        labels: &[Labels],
        sink: BatchSink,
        progress: Progress,
    ) -> Result<ScanOutcome> {
        self.scan_cells(request, labels, sink, progress)
    }

    fn describe_column(&self, index: usize) -> ColumnMetadata {
        ColumnMetadata::from_notation(
            self.infer_temporal_notation(index, cells::Lookahead::Allowed),
        )
    }

    fn has_header(&self) -> bool {
        self.layout.header.is_some()
    }

    fn row_noun(&self) -> &'static str {
        "line"
    }

    fn notes(&self) -> Vec<String> {
        let totals = self.layout.body.end().and_then(|end| end.totals_end_offset);
        let last = totals.map(|_| "the last row holds totals, and is left as it is".into());
        let others = totals::lock(&self.excluded_totals).format_note();
        self.layout.notes.iter().cloned().chain(others).chain(last).collect()
    }
}

//! Detects the format of an input from its content, and that of an output from its name.

mod convert;
mod dispatch;
mod name;

use std::path::Path;

use crate::arrow::ArrowTable;
use crate::input::Input;
use crate::output::format_path;
use crate::parquet::{self, Parquet};
use crate::statistical::{self, FileType};
use crate::table::{Hints, JsonLines, Table};
use crate::{Error, Result, TableWriter, workbook};
pub use convert::write_batches;
pub(crate) use convert::{spool_output, write_unchanged};
use dispatch::{Content, OpenTable};
pub use name::Format;

/// How a table is to be read and written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings<'a> {
    /// The text format options that the user has specified.
    pub hints: Hints,
    /// A workbook's sheet: a name, or a position from 1. It is needed if several hold data.
    pub sheet: Option<&'a str>,
    /// The format of a rewrite.
    pub output: Format,
}

/// Opens the table at `path` with `settings`. `-` is standard input, and a directory holds Parquet
/// files.
///
/// # Errors
///
/// The file cannot be read, or its format is unsupported, damaged or ambiguous.
pub fn open(path: &Path, settings: &Settings) -> Result<Box<dyn TableWriter>> {
    Ok(Box::new(open_table(path, settings)?))
}

/// Reads the table of values and probabilities at `path`, in any format, as pairs sorted by value.
///
/// A probability may also be a count, a percentage or a fraction such as `1/6`. A repeated value
/// is summed, and the probabilities are normalized.
///
/// # Errors
///
/// The table cannot be opened, or contains an invalid value or probability.
pub fn read_pmf(path: impl AsRef<Path>) -> Result<Vec<(f64, f64)>> {
    let text = match open_table(path.as_ref(), &Settings::default())?.content {
        Content::Text(table) | Content::Sheet(table) => return table.read_pmf(),
        Content::JsonLines(file) => file.to_text()?,
        Content::Parquet(file) => file.to_text()?,
        Content::Dataset(dataset) => dataset.to_text()?,
    };
    let name = format_path(path.as_ref(), "standard input");
    let input = Input::from_reader(&name, std::io::Cursor::new(text));
    let hints = Hints { delimiter: Some(b','), header: Some(true), ..Hints::default() };
    Table::new(input.map_err(|source| Error::Read { file: name, source })?, &hints)?.read_pmf()
}

fn open_table(path: &Path, settings: &Settings) -> Result<OpenTable> {
    let (name, mut output, mut notes) =
        (format_path(path, "standard input"), settings.output, Vec::new());
    let Settings { hints, sheet, .. } = settings;
    let to_read_error = |source| Error::Read { file: name.clone(), source };
    let content = if path != "-" && path.is_dir() {
        Content::Parquet(apply_hints(Parquet::open_directory(&name, path)?, hints))
    } else {
        let mut input = Input::open(path).map_err(to_read_error)?;
        let start = input.peek(FileType::SIGNATURE_LEN).map_err(to_read_error)?;
        let is_workbook =
            start.starts_with(workbook::ZIP_MAGIC) || start.starts_with(workbook::COMPOUND_MAGIC);
        let into_file = |input: Input| input.into_file().map_err(to_read_error);
        if is_parquet(start) {
            Content::Parquet(apply_hints(Parquet::open(&name, into_file(input)?)?, hints))
        } else if let Some(file_type) = FileType::detect(start) {
            if output == Format::Same {
                output = file_type.get_default_output();
            }
            let dataset = statistical::open(&name, into_file(input)?, file_type)?;
            Content::Dataset(apply_hints(dataset, hints))
        } else if is_workbook {
            let (file, is_tab_delimited) = (into_file(input)?, output == Format::Tsv);
            let table;
            (table, notes) = workbook::open_sheet(&name, file, *sheet, hints, is_tab_delimited)?;
            Content::Sheet(table)
        } else if JsonLines::matches_start(start) {
            Content::JsonLines(JsonLines::open_json_lines(input, hints)?)
        } else {
            Content::Text(Table::new(input, hints)?)
        }
    };
    if sheet.is_some() && !matches!(content, Content::Sheet(_)) {
        notes.push("the file is not a workbook, so the requested sheet is ignored".into());
    }
    Ok(OpenTable::new(content, output, notes))
}

/// Returns `table` with the `hints` that apply to its string columns.
fn apply_hints<S>(mut table: ArrowTable<S>, hints: &Hints) -> ArrowTable<S> {
    (table.decimal_mark, table.date_order) = (hints.decimal, hints.date_order);
    table
}

/// Text may start with the same letters, as a column of PAR1 receptors or of PARENTs does. In a
/// Parquet file the header of a page follows, or a length, or the footer of an empty file.
fn is_parquet(start: &[u8]) -> bool {
    let is_binary = |&byte: &u8| !byte.is_ascii_graphic() && !b" \t\r\n".contains(&byte);
    start.starts_with(parquet::MAGIC) && start.get(4).is_some_and(is_binary)
        || start.starts_with(parquet::ENCRYPTED_MAGIC) && start.get(7) == Some(&0)
}

//! Spreadsheets. A sheet is converted to delimited text, so that titles, totals and numbers stored
//! as text are detected as in any other table.

mod cell;
mod error;
mod formula_escaper;
mod package;
mod reader;
mod sheet;
mod write;

use std::fs::File;
use std::io::{BufWriter, Write};

use calamine::SheetVisible;

use crate::format_list;
use crate::input::{MonitoredFile, Spool};
use crate::table::{Hints, Table};
use crate::{Error, Hint, Result};
use cell::Dialect;
use error::WorkbookError;
pub use formula_escaper::{FormulaEscaper, is_formula};
pub use reader::{COMPOUND_MAGIC, ZIP_MAGIC};
use reader::{Extent, Workbook};
use sheet::Sheet;
pub use write::{check_size, write_columns, write_sheet_text};

/// Opens one sheet of the workbook in `file` as a table, and returns it with notes for the report.
///
/// Messages refer to the file as `name`. `requested_sheet` is a name or a position from 1; without
/// it, the only non-empty sheet is read. `hints` apply to the sheet's text. Rewrites of the table
/// are delimited by tabs if `is_tab_delimited`.
///
/// # Errors
///
/// Fails if the file is unreadable, damaged, too large or modified during the read, or if the sheet
/// is absent, ambiguous or empty.
pub fn open_sheet(
    name: &str,
    file: File,
    requested_sheet: Option<&str>,
    hints: &Hints,
    is_tab_delimited: bool,
) -> Result<(Table, Vec<String>)> {
    let to_read_error = |source| Error::Read { file: name.into(), source };
    let to_file_error = |error: WorkbookError| error.into_file_error(name);
    let watched = file.try_clone().and_then(MonitoredFile::new).map_err(to_read_error)?;
    let dialect = Dialect::new(hints.decimal, is_tab_delimited);
    let result = Workbook::open(file, watched.size())
        .and_then(|workbook| read_selected_sheet(workbook, requested_sheet, dialect));
    if watched.has_changed().map_err(to_read_error)? {
        return Err(Error::changed(name));
    }
    let (sheet, notes) = result.map_err(to_file_error)?;
    let columns = sheet.find_column_range().map_err(to_file_error)?;
    let spool_text = || {
        let mut text = BufWriter::with_capacity(1 << 18, Spool::new()?);
        sheet.write_text(columns, &mut text)?;
        text.flush()?;
        text.get_ref().to_input(name)
    };
    let input = spool_text().map_err(to_read_error)?;
    Ok((Table::new(input, &Hints { delimiter: Some(dialect.delimiter), ..*hints })?, notes))
}

fn read_selected_sheet(
    mut workbook: Workbook,
    requested_sheet: Option<&str>,
    dialect: Dialect,
) -> error::Result<(Sheet, Vec<String>)> {
    let sheets = workbook.list_sheets();
    let selected = match (requested_sheet, &sheets[..]) {
        (Some(requested), _) => find_sheet(&sheets, requested)?,
        (None, [only]) => only,
        (None, _) => find_only_nonempty_sheet(&mut workbook, &sheets, dialect)?,
    };
    let (sheet, name) = (workbook.read_sheet(selected, dialect, Extent::AllCells)?, &selected.name);
    let uncomputed_note = (sheet.uncomputed_count > 0).then(|| {
        format!(
            "formulas that were saved without a value ({}) count as missing; to compute them, \
             recalculate and save the workbook in a spreadsheet program",
            sheet.uncomputed_count
        )
    });
    if sheet.is_empty() {
        let cause = uncomputed_note.map(|note| format!(": {note}")).unwrap_or_default();
        return Err(WorkbookError::new(format!("has nothing in its sheet \"{name}\"{cause}")));
    }
    let notes = [
        (sheets.len() > 1).then(|| format!("only the sheet \"{name}\" is read")),
        (!sheet.merged_ranges.is_empty())
            .then(|| "a cell that is merged over several rows counts in each of them".into()),
        uncomputed_note,
    ];
    Ok((sheet, notes.into_iter().flatten().collect()))
}

/// Finds the sheet named `requested`: exactly, else ignoring case and surrounding whitespace, else
/// as a position from 1.
fn find_sheet<'a>(
    sheets: &'a [calamine::Sheet],
    requested: &str,
) -> error::Result<&'a calamine::Sheet> {
    let normalize = |name: &str| name.trim().to_lowercase();
    (sheets.iter().find(|sheet| sheet.name == requested))
        .or_else(|| sheets.iter().find(|sheet| normalize(&sheet.name) == normalize(requested)))
        .or_else(|| sheets.get(requested.trim().parse::<usize>().ok()?.checked_sub(1)?))
        .ok_or_else(|| {
            WorkbookError::new(format!(
                "has no sheet \"{requested}\"; it has {}",
                list_names(sheets)
            ))
        })
}

/// Hidden sheets are considered only if all visible sheets are empty.
fn find_only_nonempty_sheet<'a>(
    workbook: &mut Workbook,
    sheets: &'a [calamine::Sheet],
    dialect: Dialect,
) -> error::Result<&'a calamine::Sheet> {
    let (visible, hidden): (Vec<_>, Vec<_>) =
        sheets.iter().partition(|sheet| sheet.visible == SheetVisible::Visible);
    for candidates in [visible, hidden] {
        let mut nonempty = Vec::new();
        for metadata in candidates {
            let sheet = workbook.read_sheet(metadata, dialect, Extent::FirstCell)?;
            nonempty.extend((!sheet.is_empty()).then_some(metadata));
        }
        match nonempty[..] {
            [] => {}
            [only] => return Ok(only),
            _ => {
                let names = nonempty.iter().map(|sheet| sheet.name.clone()).collect();
                let error = WorkbookError::new("has data in several sheets".into());
                return Err(error.with_hint(Hint::SelectSheet(names)));
            }
        }
    }
    Err(WorkbookError::new("has only empty sheets".into()))
}

fn list_names<'a>(sheets: impl IntoIterator<Item = &'a calamine::Sheet>) -> String {
    format_list(sheets.into_iter().map(|sheet| format!("\"{}\"", sheet.name)))
}

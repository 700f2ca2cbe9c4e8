//! Reading the sheets of an xlsx, xls, xlsb or ods file with `calamine`.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};

use calamine::{
    DataRef, Dimensions, Ods, Reader, SheetType, Sheets, Xls, XlsError, Xlsb, Xlsx, XlsxError,
};

use super::cell::Dialect;
use super::error::{Result, WorkbookError};
use super::package::{Archive, Package, validate_archive};
use super::sheet::{MergedRange, Sheet};

/// The first bytes of a zip archive.
pub const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// The first bytes of a compound file: an xls file or an encrypted workbook.
pub const COMPOUND_MAGIC: &[u8] = b"\xD0\xCF\x11\xE0";

/// An open workbook.
pub enum Workbook {
    /// Cells are streamed from the normalized copy of the package.
    Xlsx(Box<Xlsx<Cursor<Vec<u8>>>>, Package),
    /// `calamine` loads a whole sheet at once.
    Other(Box<Sheets<BufReader<File>>>),
}

/// How much of a sheet to read.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Enough to tell whether the sheet is empty.
    FirstCell,
    AllCells,
}

impl Workbook {
    /// Opens `file`, which has `file_size` bytes, in the format that its content indicates.
    ///
    /// # Errors
    ///
    /// Fails if the file is no workbook, or is encrypted, damaged or too large.
    pub fn open(file: File, file_size: u64) -> Result<Self> {
        let mut file = BufReader::with_capacity(1 << 16, file);
        let mut magic = [0; 4];
        file.read_exact(&mut magic)?;
        if magic == COMPOUND_MAGIC {
            let is_encrypted = matches!(Xlsx::new(&mut file), Err(XlsxError::Password));
            file.rewind()?;
            return match (!is_encrypted).then(|| Xls::new(file)) {
                None | Some(Err(XlsError::Password)) => Err(WorkbookError::new(
                    "is a workbook that needs a password; save it without one".into(),
                )),
                Some(xls) => Ok(Self::Other(Sheets::Xls(xls?).into())),
            };
        }
        let mut archive = Archive::new(file)?;
        let workbook_index = Package::find_workbook_part(&mut archive)?;
        let [is_xlsb, is_ods] =
            ["xl/workbook.bin", "content.xml"].map(|name| archive.index_for_name(name).is_some());
        if workbook_index.is_none() && !is_xlsb && !is_ods {
            return Err(WorkbookError::new("is a zip archive, and no workbook; unpack it".into()));
        }
        validate_archive(&mut archive, file_size)?;
        Ok(match workbook_index {
            Some(index) => {
                let mut package = Package::new(archive, index)?;
                Self::Xlsx(Xlsx::new(package.normalize(false)?)?.into(), package)
            }
            None if is_xlsb => Self::Other(Sheets::Xlsb(Xlsb::new(archive.into_inner())?).into()),
            None => Self::Other(Sheets::Ods(Ods::new(archive.into_inner())?).into()),
        })
    }

    /// Returns the name, type and visibility of each sheet.
    pub fn list_sheets(&self) -> Vec<calamine::Sheet> {
        match self {
            Self::Xlsx(reader, _) => reader.sheets_metadata().to_vec(),
            Self::Other(reader) => reader.sheets_metadata().to_vec(),
        }
    }

    /// Reads `extent` of the sheet that `metadata` describes, as text in `dialect`. A sheet that is
    /// no worksheet, such as a chart, is empty.
    ///
    /// # Errors
    ///
    /// Fails if the sheet is damaged or too large.
    pub fn read_sheet(
        &mut self,
        metadata: &calamine::Sheet,
        dialect: Dialect,
        extent: Extent,
    ) -> Result<Sheet> {
        let name = &metadata.name;
        let mut sheet = Sheet::new(dialect);
        if metadata.typ != SheetType::WorkSheet {
            return Ok(sheet);
        }
        let merged_ranges = match self {
            Self::Xlsx(reader, package) => {
                let needs_calculation = package.needs_calculation;
                let mut result = stream_cells(reader, name, needs_calculation, extent, &mut sheet)?;
                // Filtering doubles the time, so it waits for a cell that has an extension.
                if let Err(XlsxError::UnexpectedNode(_)) = result {
                    (**reader, sheet) = (Xlsx::new(package.normalize(true)?)?, Sheet::new(dialect));
                    result = stream_cells(reader, name, needs_calculation, extent, &mut sheet)?;
                }
                result?
            }
            Self::Other(reader) => {
                let range = reader.worksheet_range(name)?;
                let (top, left) = range.start().unwrap_or_default();
                for (row, column, value) in range.used_cells() {
                    sheet.push_cell((top + row as u32, left + column as u32), value)?;
                }
                match &mut **reader {
                    Sheets::Xls(xls) => xls.merge_cells_by_sheet_name(name)?,
                    _ => Vec::new(),
                }
            }
        };
        sheet.merged_ranges = (merged_ranges.into_iter())
            .map(|range| MergedRange {
                column: range.start.1,
                rows: range.start.0..range.end.0 + 1,
            })
            .filter(|range| range.rows.len() > 1)
            .collect();
        Ok(sheet)
    }
}

/// Appends the cells of the worksheet `name` to `sheet`, and returns its merged ranges. The outer
/// error is that of `sheet`, and the inner one that of `reader`.
///
/// If `needs_calculation` is set, the result 0 of a formula is a placeholder and is omitted.
fn stream_cells(
    reader: &mut Xlsx<impl Read + Seek>,
    name: &str,
    needs_calculation: bool,
    extent: Extent,
    sheet: &mut Sheet,
) -> Result<Result<Vec<Dimensions>, XlsxError>> {
    let mut cells = reader.worksheet_cells_reader(name)?;
    while extent == Extent::AllCells || sheet.is_empty() {
        // Only the slower method attributes an array formula to all the cells that it fills.
        let next_cell = if needs_calculation {
            let cell = cells.next_cell_with_formula();
            cell.map(|cell| cell.map(|cell| (cell.pos, cell.value, cell.formula.is_some())))
        } else {
            let cell = cells.next_cell_with_formula_metadata();
            cell.map(|cell| cell.map(|cell| (cell.pos, cell.value, cell.formula.is_some())))
        };
        let (position, value, is_formula) = match next_cell {
            Ok(Some(cell)) => cell,
            Ok(None) => break,
            Err(error) => return Ok(Err(error)),
        };
        let is_placeholder = match &value {
            DataRef::Empty => true,
            DataRef::Float(number) => needs_calculation && *number == 0.0,
            DataRef::DateTime(time) => needs_calculation && time.as_f64() == 0.0,
            _ => false,
        };
        if is_formula && is_placeholder {
            sheet.uncomputed_count += 1;
        } else if value != DataRef::Empty {
            sheet.push_cell(position, &value.into())?;
        }
    }
    drop(cells);
    Ok(match extent {
        Extent::FirstCell => Ok(Vec::new()),
        Extent::AllCells => reader.merge_cells_by_sheet_name(name),
    })
}

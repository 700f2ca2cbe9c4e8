//! Writes an xlsx file of one sheet. Text is always a string, and never a formula.

mod columns;
mod text;

use std::io::{self, Write};

use chrono::DateTime;
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Formula, Workbook, XlsxError};

use super::sheet::{MAX_COLUMN_COUNT, MAX_ROW_COUNT, format_cell_reference};
use crate::number::MILLISECONDS_PER_DAY;
use crate::{Error, Result};
pub use columns::write_columns;
pub use text::write_sheet_text;

/// The serial numbers of 1 January 1970, and of 1 March 1900, which in Excel follows 29 February.
const UNIX_EPOCH_SERIAL: f64 = 25_569.0;
const MARCH_1900_SERIAL: f64 = 61.0;

/// The range of column widths, in characters.
const MIN_COLUMN_WIDTH: usize = 9;
const MAX_COLUMN_WIDTH: usize = 40;

/// The content of a cell. Times are in milliseconds since 1970, or since midnight.
#[derive(Clone, Copy)]
enum Value<'a> {
    Empty,
    Number(f64),
    Boolean(bool),
    Text(&'a str),
    /// One of Excel's error values, such as `#N/A`.
    Error(&'static str),
    Date(f64),
    Timestamp(f64),
    Time(f64),
}

/// The number formats of cells. Each has its code, and the width of what it displays.
#[derive(Clone, Copy)]
enum Style {
    LongInteger,
    Date,
    Timestamp,
    Time,
    Duration,
}

const STYLES: [(&str, usize); 5] = [
    ("0", 15),
    ("yyyy-mm-dd", 10),
    ("yyyy-mm-dd hh:mm:ss", 19),
    ("hh:mm:ss", 8),
    ("[h]:mm:ss", 10),
];

/// Checks that a sheet can hold `row_count` rows below its header, and `column_count` columns, of
/// the table `name`.
///
/// # Errors
///
/// Either count exceeds its limit, which the message gives.
pub fn check_size(name: &str, row_count: u64, column_count: usize) -> Result<()> {
    let limit = match (row_count >= MAX_ROW_COUNT.into(), column_count > MAX_COLUMN_COUNT as usize)
    {
        (true, _) => "1,048,575 rows",
        (_, true) => "16,384 columns",
        _ => return Ok(()),
    };
    let problem = format!(
        "gives more than {limit}, the limit of an xlsx sheet; write a .csv or .parquet file instead"
    );
    Err(Error::File { file: name.into(), problem })
}

/// A sheet that is being written, in row order. Complete rows are in a temporary file.
struct SheetWriter<'a> {
    /// The name of the table in messages.
    name: &'a str,
    workbook: Workbook,
    formats: [Format; STYLES.len()],
    column_widths: Vec<usize>,
}

impl<'a> SheetWriter<'a> {
    fn new(name: &'a str) -> Result<Self> {
        let mut workbook = Workbook::new();
        // The default is the current time, which would make two runs differ.
        let creation_time = ExcelDateTime::from_ymd(2000, 1, 1).map_err(to_write_error)?;
        workbook.set_properties(&DocProperties::new().set_creation_datetime(&creation_time));
        workbook.set_zip_compression_level(2);
        workbook.add_worksheet_with_constant_memory().map_err(to_write_error)?;
        let formats = STYLES.map(|(code, _)| Format::new().set_num_format(code));
        Ok(Self { name, workbook, formats, column_widths: Vec::new() })
    }

    /// Writes `value` at the 0-based `row` and `column`.
    fn write_cell(&mut self, row: u64, column: usize, value: Value) -> Result<()> {
        check_size(self.name, row, column + 1)?;
        self.column_widths.resize(self.column_widths.len().max(column + 1), MIN_COLUMN_WIDTH);
        match self.write_value(row as u32, column as u16, value) {
            Ok(width) => self.column_widths[column] = self.column_widths[column].max(width),
            Err(XlsxError::MaxStringLengthExceeded) => {
                let problem = format!(
                    "has a text of more than 32,767 characters, the limit of an xlsx cell, for cell \
                     {}; write a .csv or .parquet file instead",
                    format_cell_reference(row as u32, column as u32)
                );
                return Err(Error::File { file: self.name.into(), problem });
            }
            Err(error) => return Err(to_write_error(error)),
        }
        Ok(())
    }

    /// Writes `value`, and returns the width that it needs.
    fn write_value(&mut self, row: u32, column: u16, value: Value) -> Result<usize, XlsxError> {
        let (sheet, day) = (self.workbook.worksheet_from_index(0)?, MILLISECONDS_PER_DAY as f64);
        let (number, style) = match value {
            Value::Empty => return Ok(0),
            // The general format shows such an integer in scientific notation.
            Value::Number(number)
                if (1e11..1e15).contains(&number.abs()) && number.fract() == 0.0 =>
            {
                (number, Style::LongInteger)
            }
            Value::Number(number) => return sheet.write_number(row, column, number).map(|_| 0),
            Value::Boolean(boolean) => return sheet.write_boolean(row, column, boolean).map(|_| 0),
            Value::Text(text) => return sheet.write_string(row, column, text).map(|_| text.len()),
            Value::Error(code) => {
                return sheet
                    .write_formula(row, column, Formula::new(code).set_result(code))
                    .map(|_| 0);
            }
            Value::Time(time) if (0.0..day).contains(&time) => (time / day, Style::Time),
            Value::Time(time) => (time / day, Style::Duration),
            Value::Date(time) | Value::Timestamp(time) => {
                let (serial, is_date) =
                    (time / day + UNIX_EPOCH_SERIAL, matches!(value, Value::Date(_)));
                let serial = if serial < MARCH_1900_SERIAL { serial - 1.0 } else { serial };
                if serial < 1.0 {
                    let time = DateTime::from_timestamp_millis(time as i64).unwrap_or_default();
                    let text = time.format(if is_date { "%F" } else { "%FT%T%.f" }).to_string();
                    return self.write_value(row, column, Value::Text(&text));
                }
                (serial, if is_date { Style::Date } else { Style::Timestamp })
            }
        };
        sheet.write_number_with_format(row, column, number, &self.formats[style as usize])?;
        Ok(STYLES[style as usize].1)
    }

    /// Writes the workbook to `output`.
    fn finish(mut self, output: &mut (dyn Write + Send)) -> Result<()> {
        let sheet = self.workbook.worksheet_from_index(0).map_err(to_write_error)?;
        for (column, width) in (0..).zip(self.column_widths) {
            let padded_width = width.min(MAX_COLUMN_WIDTH) + 1;
            sheet.set_column_width(column, padded_width as f64).map_err(to_write_error)?;
        }
        self.workbook.save_to_writer(output).map_err(to_write_error)
    }
}

fn to_write_error(error: XlsxError) -> Error {
    Error::Write(match error {
        XlsxError::IoError(error) | XlsxError::ZipError(zip::result::ZipError::Io(error)) => error,
        error => io::Error::other(error),
    })
}

//! Writes the patched text of a sheet as a sheet. The text preserves the type of each cell, and has
//! the rows that are not data.

use std::io::{BufRead, Write};

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};

use super::{SheetWriter, Value};
use crate::table::Hints;
use crate::workbook::cell::Dialect;
use crate::workbook::sheet::split_cells;
use crate::{Error, Result};

const ERROR_CODES: [&str; 7] = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

/// Writes `text`, a rewrite of the sheet `name` that was opened with `hints`, to `output`.
///
/// # Errors
///
/// `text` cannot be read, the sheet exceeds a limit of the format, or `output` fails.
pub fn write_sheet_text(
    name: &str,
    mut text: impl BufRead,
    hints: &Hints,
    output: &mut (dyn Write + Send),
) -> Result<()> {
    let (dialect, mut writer) = (Dialect::new(hints.decimal, false), SheetWriter::new(name)?);
    let (mut record, mut row, mut is_quoted) = (Vec::new(), 0, false);
    while let len @ 1.. = text.read_until(b'\n', &mut record).map_err(Error::Write)? {
        is_quoted ^= memchr::memchr_iter(b'"', &record[record.len() - len..]).count() % 2 == 1;
        if is_quoted {
            continue;
        }
        let cells = split_cells(record.strip_suffix(b"\n").unwrap_or(&record), dialect.delimiter);
        for (column, cell) in cells.map(String::from_utf8_lossy).enumerate() {
            match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
                Some(text) => {
                    writer.write_cell(row, column, Value::Text(&text.replace("\"\"", "\"")))?
                }
                None if cell.is_empty() => {}
                None => writer.write_cell(row, column, parse_token(&cell, dialect.decimal_mark))?,
            }
        }
        record.clear();
        row += 1;
    }
    writer.finish(output)
}

/// Returns the value of an unquoted cell, in which a number has `decimal_mark`.
fn parse_token(token: &str, decimal_mark: u8) -> Value<'_> {
    let parse_number = || match decimal_mark {
        b'.' => token.parse().ok(),
        _ => token.replace(',', ".").parse().ok().filter(|_| !token.contains('.')),
    };
    let to_milliseconds = |time: NaiveDateTime| time.and_utc().timestamp_millis() as f64;
    let parse_date =
        || Some(to_milliseconds(token.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)));
    let value = match token {
        "TRUE" | "FALSE" => Some(Value::Boolean(token == "TRUE")),
        _ if token.starts_with(char::is_alphabetic) => None,
        _ => (parse_number().filter(|number: &f64| number.is_finite()).map(Value::Number))
            .or_else(|| parse_date().map(Value::Date))
            .or_else(|| token.parse().ok().map(to_milliseconds).map(Value::Timestamp))
            .or_else(|| parse_clock_time(token).map(Value::Time))
            .or_else(|| ERROR_CODES.into_iter().find(|&code| code == token).map(Value::Error)),
    };
    value.unwrap_or(Value::Text(token))
}

/// Returns the milliseconds of a `token` such as `06:45:00` or `-36:00:00.500`.
fn parse_clock_time(token: &str) -> Option<f64> {
    let (sign, token) = token.strip_prefix('-').map_or((1.0, token), |token| (-1.0, token));
    let (hours, token) = token.split_once(':')?;
    let (minutes, seconds) = token.split_once(':')?;
    let [hours, minutes, seconds] =
        [hours, minutes, seconds].map(|field| field.parse::<f64>().ok());
    Some(sign * 1000.0 * (3600.0 * hours? + 60.0 * minutes? + seconds?))
}

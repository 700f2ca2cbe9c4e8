//! Formatting a sheet's values as cells of delimited text.
//!
//! Text is quoted only if it could be read as another type, so the output preserves cell types.

use core::fmt::NumBuffer;

use calamine::{Data, ExcelDateTime, ExcelDateTimeType};

/// The serial number of the day after 9999-12-31, the last date that a spreadsheet can display.
const DATE_SERIAL_LIMIT: f64 = 2_958_466.0;
const MILLISECONDS_PER_DAY: u64 = 86_400_000;

/// The delimiter and decimal mark of the text that a sheet is converted to.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub decimal_mark: u8,
}

impl Dialect {
    /// The dialect for a sheet whose numbers stored as text have `decimal_mark`. The delimiter is a
    /// tab if `is_tab_delimited`, and otherwise a comma or a semicolon.
    pub fn new(decimal_mark: Option<u8>, is_tab_delimited: bool) -> Self {
        let (delimiter, decimal_mark) =
            if decimal_mark == Some(b',') { (b';', b',') } else { (b',', b'.') };
        Self { delimiter: if is_tab_delimited { b'\t' } else { delimiter }, decimal_mark }
    }

    /// Appends `value` to `output`. An empty cell, or text of only whitespace, appends nothing.
    pub fn write_value(self, value: &Data, output: &mut Vec<u8>) {
        match value {
            Data::Int(number) => self.write_number(*number as f64, output),
            Data::Float(number) => self.write_number(*number, output),
            Data::String(text) | Data::DurationIso(text) => write_text(text, output),
            Data::DateTime(time) => self.write_date_time(time, output),
            Data::DateTimeIso(text) => {
                let is_iso = |byte: u8| byte.is_ascii_digit() || b"-+:.TZ".contains(&byte);
                write_token(text, text.bytes().all(is_iso), output);
            }
            Data::Bool(value) => output.extend(if *value { &b"TRUE"[..] } else { b"FALSE" }),
            Data::Error(error) => {
                let code = error.to_string();
                let is_code = |byte: u8| byte.is_ascii_alphanumeric() || b"#/!?_".contains(&byte);
                write_token(&code, code.starts_with('#') && code.bytes().all(is_code), output);
            }
            Data::Empty => {}
        }
    }

    /// Appends the shortest decimal that parses as `value`.
    fn write_number(self, value: f64, output: &mut Vec<u8>) {
        if value as i64 as f64 == value && value.abs() < 1e18 {
            output.extend((value as i64).format_into(&mut NumBuffer::new()).as_bytes());
        } else {
            let localize = |byte| if byte == b'.' { self.decimal_mark } else { byte };
            output.extend(zmij::Buffer::new().format(value).bytes().map(localize));
        }
    }

    /// Appends `time` in ISO 8601, or as its serial number if a spreadsheet could not display it.
    fn write_date_time(self, time: &ExcelDateTime, output: &mut Vec<u8>) {
        let days = time.as_f64();
        if !(days.abs() < DATE_SERIAL_LIMIT && (days >= 0.0 || time.is_duration())) {
            return self.write_number(days, output);
        }
        let milliseconds = (days.abs() * MILLISECONDS_PER_DAY as f64).round() as u64;
        let (day, time_of_day) =
            (milliseconds / MILLISECONDS_PER_DAY, milliseconds % MILLISECONDS_PER_DAY);
        if time.is_duration() || day == 0 {
            output.extend((days < 0.0).then_some(b'-'));
            return write_clock_time(milliseconds, output);
        }
        let new_date =
            |days, is_1904| ExcelDateTime::new(days, ExcelDateTimeType::DateTime, is_1904);
        let is_1904 = *time == new_date(days, true);
        let (year, month, day, ..) = new_date(day as f64, is_1904).to_ymd_hms_milli();
        output.extend(format!("{year:04}-{month:02}-{day:02}").bytes());
        if time_of_day > 0 {
            output.push(b'T');
            write_clock_time(time_of_day, output);
        }
    }
}

/// Appends `milliseconds` as `hh:mm:ss`, with a fraction of a second if there is one.
fn write_clock_time(milliseconds: u64, output: &mut Vec<u8>) {
    let (seconds, fraction) = (milliseconds / 1000, milliseconds % 1000);
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    output.extend(format!("{hours:02}:{minutes:02}:{seconds:02}").bytes());
    if fraction > 0 {
        output.extend(format!(".{fraction:03}").bytes());
    }
}

/// Appends `token` without quotes if it `is_well_formed`, and otherwise as text.
fn write_token(token: &str, is_well_formed: bool, output: &mut Vec<u8>) {
    if is_well_formed { output.extend(token.bytes()) } else { write_text(token, output) }
}

fn write_text(text: &str, output: &mut Vec<u8>) {
    if text.trim_ascii().is_empty() {
        return;
    }
    let is_special = |byte: u8| matches!(byte, ..b' ' | b',' | b';' | b'"');
    let is_boolean = text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
    if text.as_bytes()[0].is_ascii_alphabetic() && !is_boolean && !text.bytes().any(is_special) {
        output.extend(text.bytes());
    } else {
        output.extend([b"\"", text.replace('"', "\"\"").as_bytes(), b"\""].into_iter().flatten());
    }
}

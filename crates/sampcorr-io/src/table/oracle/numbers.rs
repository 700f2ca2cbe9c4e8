//! Properties of parsing and formatting numbers.

use super::create_short_read_input;
use crate::number::{
    CellFormat, CellKind, CellSample, DateOrder, Notation, NotationEvidence, NumberFormat,
    TemporalEvidence, classify_value, trim_cell,
};
use crate::table::read::{Chunk, NO_DELIMITER, TextSource};

/// Treats each line of `text` as a cell. Checks that the vectorized parser, the scalar parser and
/// the standard library agree, and that `value` round-trips in the format of the cells. The two
/// lowest bits of `flags` select the notation.
///
/// # Panics
///
/// Panics if a check fails.
pub fn check_numbers(text: &[u8], flags: u8, value: f64) {
    check_dates(text, if flags & 1 == 0 { DateOrder::DayFirst } else { DateOrder::MonthFirst });
    let mark = if flags & 1 == 0 { b'.' } else { b',' };
    let unit = NotationEvidence::from_cells(text.split(|&byte| byte == b'\n')).find_unit();
    let notation =
        Notation { decimal_mark: mark, allows_grouping_mark: flags & 2 == 0, unit, temporal: None };
    let (Ok(Ok(source)), mut chunk) =
        (create_short_read_input(text, 1 << 20).map(TextSource::new), Chunk::default())
    else {
        return;
    };
    let result = chunk.read_bytes(&source, 0, text.len(), u64::MAX);
    if result.and_then(|()| chunk.split_rows(&source, NO_DELIMITER, 0, text.len())).is_err() {
        return;
    }
    let (mut values, mut nan_indices, mut samples) =
        (Vec::new(), Vec::new(), CellSample::default());
    notation.parse_column(&chunk, 0, &mut values, &mut nan_indices);
    for (index, &row) in chunk.rows.iter().enumerate() {
        let cell = chunk.get_cell(row, 0);
        let scalar_value = notation.parse(trim_cell(cell));
        let vector_value = (!nan_indices.contains(&index)).then_some(values[index]);
        assert_eq!(vector_value.map(f64::to_bits), scalar_value.map(f64::to_bits));
        if let Some(expected) = parse_with_std(trim_cell(cell), mark) {
            assert_eq!(scalar_value, Some(expected).filter(|value| value.is_finite()));
        }
        if scalar_value.is_some() {
            assert!(classify_value(cell, false) == CellKind::Number);
            samples.add(trim_cell(cell));
        }
    }

    samples.compact();
    let (format, mut formatted) = (NumberFormat::from_samples(&samples, mark), Vec::new());
    let replaced_cell = chunk.rows.last().map_or(&[][..], |&row| chunk.get_cell(row, 0));
    for value in values.into_iter().take(8).chain([value]).filter(|value| value.is_finite()) {
        let replaced_cell =
            if notation.parse(trim_cell(replaced_cell)).is_some() { replaced_cell } else { b"" };
        format.complete_from_cell(replaced_cell, value).format_value(value, &mut formatted);
        assert_eq!(notation.parse(&formatted), Some(value), "{}", formatted.escape_ascii());
    }
}

/// Checks that each date among the lines of `text` round-trips in its own format, under `order`.
fn check_dates(text: &[u8], order: DateOrder) {
    for cell in text.split(|&byte| byte == b'\n').map(trim_cell) {
        let (mut evidence, mut samples) = (TemporalEvidence::default(), CellSample::default());
        evidence.add(cell);
        let Ok(Some(temporal)) = evidence.infer_notation(Some(order)) else { continue };
        let Some(value) = temporal.parse(cell) else { continue };
        let mut formatted = Vec::new();
        samples.add(cell);
        let format = CellFormat::from_samples(samples, Notation::from_temporal(temporal));
        format.format_value(value, cell, &mut formatted);
        assert_eq!(temporal.parse(&formatted), Some(value), "{}", formatted.escape_ascii());
    }
}

fn parse_with_std(text: &[u8], mark: u8) -> Option<f64> {
    let text = str::from_utf8(text).ok().filter(|text| mark == b'.' || !text.contains('.'))?;
    text.replace(char::from(mark), ".").parse().ok()
}

//! Detection of rows under the header that hold units or descriptions of the columns.
//!
//! Such rows are not converted to Parquet, so a row counts as one only on positive evidence. Any
//! other row without numbers is a data row with unreadable cells.

use super::head::is_numeric;
use super::header::is_nonresponse;
use crate::number::{CellKind, classify_cell, is_unit_name, trim_cell};
use crate::table::read::{Chunk, Row};

/// What a text column may hold in a row of units.
const ROW_LABELS: [&str; 8] = ["", "-", "unit", "units", "einheit", "unité", "unidad", "text"];

/// Returns the number of rows that describe the columns, after the header at `header_index`.
pub fn count_unit_rows(head: &Chunk, header_index: usize) -> usize {
    let rows = &head.rows[header_index + 1..];
    // Survey tools write a row of questions, and then one of JSON objects.
    let is_json =
        |&row: &Row| head.iter_cells(row).all(|cell| matches!(trim_cell(cell), [b'{', .., b'}']));
    let has_question_row = rows.get(1).is_some_and(is_json);
    let describes_columns = |&index: &usize| {
        let (row, rows_below) = (rows[index], &rows[index + 1..]);
        if head.iter_cells(row).any(|cell| classify_cell(cell) == CellKind::Number) {
            return false;
        }
        let get_text = |column| trim_cell(head.get_cell(row, column));
        let (numeric_columns, text_columns): (Vec<_>, Vec<_>) = (0..row.width())
            .filter(|&column| !get_text(column).is_empty())
            .partition(|&column| is_numeric(head, column, classify_cell));
        let recurs_below = |&column: &usize| {
            rows_below
                .iter()
                .any(|&other| trim_cell(head.get_cell(other, column)) == get_text(column))
        };
        let iter_cells = || numeric_columns.iter().map(|&column| get_text(column));
        if numeric_columns.is_empty() || iter_cells().any(is_nonresponse) {
            return false;
        }
        let is_row_label = |&column: &usize| {
            ROW_LABELS.iter().any(|label| get_text(column).eq_ignore_ascii_case(label.as_bytes()))
        };
        let has_no_data = text_columns.iter().all(is_row_label);
        let is_bracketed = |text: &[u8]| matches!(text, [b'(', .., b')'] | [b'[', .., b']']);
        let iter_units = || iter_cells().filter(|text| is_unit(text));
        let has_distinct_units = iter_units().any(|unit| Some(unit) != iter_units().next());
        let is_question = |text: &[u8]| text.ends_with(b"?") && text.contains(&b' ');
        let has_evidence = has_question_row
            || iter_cells().any(is_question)
            || has_distinct_units && 2 * iter_units().count() >= numeric_columns.len()
            || has_no_data && iter_cells().all(|text| is_bracketed(text) || text == b"-")
            || has_no_data && row.width() > 1 && 2 * iter_units().count() >= numeric_columns.len();
        has_evidence && !numeric_columns.iter().any(recurs_below)
    };
    (0..rows.len()).take(2).take_while(describes_columns).count()
}

/// Whether `text` is made of units and exponents, as are `kg`, `[m/s]` and `mg m-3`.
fn is_unit(text: &[u8]) -> bool {
    // Text that is not UTF-8 is taken as Latin-1, which has `°`, `µ` and `²`.
    let decode_latin1 = |_| text.iter().copied().map(char::from).collect();
    let name = String::from_utf8(text.into()).unwrap_or_else(decode_latin1).to_lowercase();
    let is_separator = |c: char| c.is_numeric() || " /*·^-()[]".contains(c);
    let mut factors = name.split(is_separator).filter(|factor| !factor.is_empty()).peekable();
    classify_cell(text) == CellKind::Text
        && !text[0].is_ascii_digit()
        && !matches!(&*name, "n/d" | "n/k" | "n/m" | "n/s" | "d/k" | "u/k")
        && factors.peek().is_some()
        && factors.all(|factor| is_unit_name(factor.as_bytes()))
}

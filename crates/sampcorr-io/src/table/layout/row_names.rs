//! Detection of the layout of R's `write.table`, whose header has no cell above the row names.

use super::head::{find_modal_width, is_numeric};
use crate::number::{CellKind, classify_cell, trim_cell};
use crate::table::read::{ALIGNED_DELIMITER, Chunk, Row};

/// Fewer consecutive integers than this may be a coincidence.
const MIN_NUMBERED_ROW_COUNT: usize = 3;

/// Returns the index in `head`, which is split at `delimiter`, of a header that lacks a cell for a
/// first column of row names.
///
/// A delimiter within a cell also makes a row longer than its header, so the row names must be
/// distinct and in a form that R or pandas writes.
pub fn find_short_header(head: &Chunk, delimiter: u8) -> Option<usize> {
    let width = find_modal_width(&head.rows);
    let index = head.rows.split_last()?.1.iter().rposition(|row| row.width() != width)?;
    let (header, rows) = (head.rows[index], &head.rows[index + 1..]);
    let is_quoted = |cell: &[u8]| cell.trim_ascii_start().starts_with(b"\"");
    let is_name = |cell: &[u8]| is_quoted(cell) || classify_cell(cell) == CellKind::Text;
    if header.width() + 1 != width || !head.iter_cells(header).all(is_name) {
        return None;
    }
    let is_column_name = |column| {
        classify_cell(head.get_cell(rows[0], column)) == CellKind::Text
            && is_numeric(head, column, classify_cell)
    };
    let has_last_cell = |&row: &Row| !trim_cell(head.get_cell(row, width - 1)).is_empty();
    let iter_names = || rows.iter().map(|&row| head.get_cell(row, 0));
    let distinct_names: foldhash::HashSet<_> = iter_names().map(trim_cell).collect();
    let is_indented = head.get_cell(header, 0).starts_with(b" ");
    let allows_bare_names = match delimiter {
        b'\t' => width > 2,
        ALIGNED_DELIMITER => is_indented,
        _ => false,
    };
    let has_known_form = allows_bare_names
        || iter_names().chain(head.iter_cells(header)).all(is_quoted)
        || delimiter != b',' && are_row_numbers(iter_names(), MIN_NUMBERED_ROW_COUNT);
    // A title above a full header is no short header.
    let is_title =
        (0..width).filter(|&column| is_numeric(head, column, classify_cell)).all(is_column_name)
            && (0..width).any(is_column_name);
    (has_known_form
        && distinct_names.len() == rows.len()
        && rows.iter().any(has_last_cell)
        && !is_title)
        .then_some(index)
}

/// Whether `cells` are at least `min_count` consecutive integers.
pub fn are_row_numbers<'a>(cells: impl Iterator<Item = &'a [u8]>, min_count: usize) -> bool {
    let numbers: Option<Vec<u32>> =
        cells.map(|cell| str::from_utf8(trim_cell(cell)).ok()?.parse().ok()).collect();
    numbers.is_some_and(|numbers| {
        numbers.len() >= min_count
            && numbers.array_windows().all(|&[a, b]| a.checked_add(1) == Some(b))
    })
}

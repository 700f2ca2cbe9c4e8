//! Detection of the delimiter from the head of a file.

use super::head::{find_modal_width, read_head, sample_rows};
use super::row_names::{are_row_numbers, find_short_header};
use crate::Result;
use crate::number::{CellKind, classify_cell, classify_value};
use crate::table::Hints;
use crate::table::read::{ALIGNED_DELIMITER, Chunk, NO_DELIMITER, Position, Row, TextSource};

/// The later candidate wins a tie, since a comma is the most likely to occur inside cells.
const CANDIDATES: [u8; 4] = *b",|;\t";

/// The result for a list of values, one on each line.
const LIST: (u8, bool) = (NO_DELIMITER, false);

/// How well a delimiter splits the rows. The fields are compared in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DelimiterScore {
    has_numbers: bool,
    /// Whether one of the first rows has the modal width and no number.
    has_header: bool,
    /// A wrong delimiter lowers this count by splitting numbers or joining them to text.
    bytes_in_numbers: usize,
}

/// Returns the delimiter of `source` from `text_start`, and whether the file may instead be a list
/// of numbers that contain it. `head` is a scratch buffer, and `hints` supplies the decimal mark.
///
/// # Errors
///
/// Fails if `source` cannot be read.
pub fn detect_delimiter(
    source: &TextSource,
    text_start: Position,
    head: &mut Chunk,
    hints: &Hints,
) -> Result<(u8, bool)> {
    let mut scores = Vec::new();
    for (index, delimiter) in CANDIDATES.into_iter().enumerate() {
        if index == 0 || memchr::memchr(delimiter, &head.bytes).is_some() {
            read_head(source, text_start, delimiter, head)?;
            scores.extend(score_delimiter(head).map(|score| (score, delimiter)));
        }
    }
    let Some((score, delimiter)) = scores.into_iter().max_by_key(|(score, _)| *score) else {
        return detect_spaces(source, text_start, head);
    };
    // In a table with spaces, the cells of one column may all have a decimal comma or a list.
    if !(score.has_numbers && score.has_header)
        && let (spaces @ (b' ' | ALIGNED_DELIMITER), false) =
            detect_spaces(source, text_start, head)?
        && score_delimiter(head).is_some_and(|it| it.bytes_in_numbers > score.bytes_in_numbers)
        && let Some(header) = find_short_header(head, spaces)
            .map(|it| head.rows[it])
            .or_else(|| find_full_header(head, find_modal_width(&head.rows)))
        && !head.bytes[head.get_row_span(header)].contains(&delimiter)
    {
        return Ok((spaces, false));
    }
    if delimiter != b',' || score.has_header {
        return Ok((delimiter, false));
    }
    read_head(source, text_start, b',', head)?;
    if !lines_are_numbers(head) {
        return Ok((b',', false));
    }
    let width = find_modal_width(&head.rows);
    let is_list = hints.decimal == Some(b',') || head.rows.iter().any(|row| row.width() != width);
    Ok(if is_list { (NO_DELIMITER, false) } else { (b',', hints.decimal.is_none()) })
}

/// Scores the delimiter at which `head` is split. Returns `None` if it does not split the rows.
fn score_delimiter(head: &Chunk) -> Option<DelimiterScore> {
    let (first, rest) = head.rows.split_first()?;
    // Most rows may be short, provided that some row is as wide as the first.
    let has_matching_row = rest.iter().any(|row| row.width() == first.width());
    let width = match find_modal_width(&head.rows) {
        1 if first.width() > 1 && has_matching_row && !has_number(head, *first) => first.width(),
        1 => return None,
        width => width,
    };
    let cells = sample_rows(&head.rows).flat_map(|row| head.iter_cells(row).take(256));
    let bytes_in_numbers =
        cells.filter(|cell| classify_cell(cell) == CellKind::Number).map(<[u8]>::len).sum();
    let has_header = find_full_header(head, width).is_some();
    Some(DelimiterScore { has_numbers: bytes_in_numbers > 0, has_header, bytes_in_numbers })
}

/// Returns one of the first rows of `head` that has `width` cells and no number.
fn find_full_header(head: &Chunk, width: usize) -> Option<Row> {
    head.rows.iter().copied().take(32).find(|&row| row.width() == width && !has_number(head, row))
}

fn has_number(head: &Chunk, row: Row) -> bool {
    head.iter_cells(row).any(|cell| classify_cell(cell) == CellKind::Number)
}

fn lines_are_numbers(head: &Chunk) -> bool {
    let kinds = sample_rows(&head.rows)
        .map(|row| classify_value(&head.bytes[head.get_row_span(row)], true));
    let count_kind = |expected| kinds.clone().filter(|&kind| kind == expected).count();
    count_kind(CellKind::Number) > 4 * count_kind(CellKind::Text)
}

/// Like [`detect_delimiter`] for text that is a list, or has single spaces or runs of them between
/// its cells. Unless it is a list, `head` is left split at the result.
fn detect_spaces(
    source: &TextSource,
    text_start: Position,
    head: &mut Chunk,
) -> Result<(u8, bool)> {
    read_head(source, text_start, b' ', head)?;
    let (result, width) = (choose_space_or_list(head, b' '), find_modal_width(&head.rows));
    // Between single spaces, an empty cell is a missing value if its row has the usual width.
    let is_padded = |&row: &Row| {
        (result == LIST || row.width() != width) && head.iter_cells(row).any(<[u8]>::is_empty)
    };
    if head.rows.iter().any(is_padded) {
        read_head(source, text_start, ALIGNED_DELIMITER, head)?;
        match choose_space_or_list(head, ALIGNED_DELIMITER) {
            LIST => read_head(source, text_start, b' ', head)?,
            result => return Ok(result),
        }
    }
    Ok(result)
}

/// Chooses between [`NO_DELIMITER`] and the `spaces` at which `head` is split, and returns whether
/// the choice is ambiguous. Spaces are common within cells, so they delimit only a regular table.
fn choose_space_or_list(head: &Chunk, spaces: u8) -> (u8, bool) {
    if find_short_header(head, spaces).is_some() {
        return (spaces, false);
    }
    let width = find_modal_width(&head.rows);
    let Some(score) = score_delimiter(head).filter(|score| score.has_numbers) else { return LIST };
    let is_full =
        |row: Row| row.width() == width && head.iter_cells(row).all(|cell| !cell.is_empty());
    let has_no_text = |row| head.iter_cells(row).all(|cell| classify_cell(cell) != CellKind::Text);
    let allows_text = score.has_header || spaces == ALIGNED_DELIMITER;
    let is_regular =
        sample_rows(&head.rows).all(|row| is_full(row) && (allows_text || has_no_text(row)));
    if !lines_are_numbers(head) {
        return if is_regular { (spaces, false) } else { LIST };
    }
    // Most lines are like `1 159`, which is also a number with a thousands separator.
    let iter_rows = || head.rows.iter().copied().filter(|&row| has_no_text(row));
    let has_padded_group = iter_rows().any(|row| {
        head.iter_cells(row).skip(1).any(|cell| matches!(cell, [b'0', b'0'..=b'9', ..]))
    });
    let has_mixed_widths =
        10 * iter_rows().filter(|row| row.width() != width).count() > iter_rows().count();
    let is_spaced_amount = sample_rows(&head.rows).all(|row| !has_no_text(row));
    let is_not_one_number =
        |row: Row| classify_value(&head.bytes[head.get_row_span(row)], true) == CellKind::Text;
    let is_numbered = are_row_numbers(iter_rows().map(|row| head.get_cell(row, 0)), 8);
    let suggests_list = has_padded_group || has_mixed_widths || is_spaced_amount;
    let suggests_table = score.has_header || is_numbered || iter_rows().any(is_not_one_number);
    match (suggests_list, suggests_table) {
        (true, false) => LIST,
        (false, true) => (spaces, false),
        _ => (spaces, true),
    }
}

//! Classification of the first rows as titles, header or data.

use std::cmp::Reverse;

use super::head::{find_modal_width, is_numeric, sample_rows};
use crate::number::{CellKind, classify_cell, classify_value, trim_cell};
use crate::table::read::{Chunk, Row};

/// Counts of the kinds of cell in one row.
#[derive(Default)]
struct RowProfile {
    width: usize,
    nonempty_count: usize,
    /// Numbers in the numeric columns.
    number_count: usize,
    /// Text cells in the numeric columns.
    name_count: usize,
    /// Text cells in any column.
    text_count: usize,
    is_comment: bool,
    /// Whether the text in some numeric column is not an answer such as `refused`.
    has_plausible_name: bool,
}

/// Returns the index in `head` of the table's first row, and whether that row is a header.
/// `has_header` overrides the latter.
pub fn find_first_row(head: &Chunk, has_header: Option<bool>) -> (usize, bool) {
    let width = find_modal_width(&head.rows);
    // Cells such as `78 kg` and dates also occur as column names, so they count as numbers only if
    // no column has plain numbers throughout.
    let has_plain_numbers = |column| {
        let mut cells = sample_rows(&head.rows).map(|row| head.get_cell(row, column));
        is_numeric(head, column, classify_cell)
            && cells.all(|cell| classify_cell(cell) == classify_value(cell, true))
    };
    let classify: fn(&[u8]) -> CellKind = match (0..width).any(has_plain_numbers) {
        true => classify_cell,
        false => |cell| classify_value(cell, true),
    };
    let numeric_mask = Vec::from_iter((0..width).map(|column| is_numeric(head, column, classify)));
    let has_numbers = numeric_mask.contains(&true);
    let count_nonempty =
        |row| head.iter_cells(row).filter(|cell| !trim_cell(cell).is_empty()).count();
    let max_nonempty_count = sample_rows(&head.rows).map(count_nonempty).max().unwrap_or(0);
    let compute_profile = |&row: &Row| {
        let first_cell = trim_cell(head.get_cell(row, 0));
        let is_comment = first_cell.starts_with(b"#") || first_cell.starts_with(b"```");
        let mut profile = RowProfile {
            width: row.width(),
            nonempty_count: count_nonempty(row),
            ..RowProfile::default()
        };
        for (column, cell) in head.iter_cells(row).enumerate() {
            let kind = classify(cell);
            let is_numeric_column = numeric_mask.get(column) == Some(&true);
            profile.number_count += usize::from(is_numeric_column && kind == CellKind::Number);
            profile.name_count += usize::from(is_numeric_column && kind == CellKind::Text);
            profile.has_plausible_name |=
                is_numeric_column && kind == CellKind::Text && !is_nonresponse(cell);
            profile.text_count += usize::from(kind == CellKind::Text);
        }
        RowProfile { is_comment: is_comment && profile.text_count > 0, ..profile }
    };
    // A line such as `Year,2024` above a wider table has a number, yet is not data.
    let is_data = |row: &RowProfile| {
        row.number_count > 0
            && row.name_count == 0
            && row.nonempty_count >= max_nonempty_count.min(3)
            && !row.is_comment
    };
    let leading_rows =
        head.rows.iter().take(if has_numbers { 1000 } else { 4 }).map(compute_profile);
    let leading_rows: Vec<RowProfile> = leading_rows.take_while(|row| !is_data(row)).collect();

    let may_be_header = |row: &RowProfile| {
        let is_wide = if width == 1 { !row.is_comment } else { row.width > 1 };
        is_wide
            && 2 * row.nonempty_count >= max_nonempty_count
            && if has_numbers { row.name_count > 0 } else { row.text_count > 0 }
    };
    // A title can have as many cells as a narrow header; then only an empty line distinguishes it.
    let get_paragraph = |index: usize| {
        let count_nonempty_rows =
            || leading_rows[..index].iter().filter(|row| row.nonempty_count > 0).count();
        (width <= 2).then(|| head.find_line(head.rows[index]) - count_nonempty_rows() as u64)
    };
    let header_index = (0..leading_rows.len())
        .filter(|&index| {
            may_be_header(&leading_rows[index]) && leading_rows[index].number_count == 0
        })
        .max_by_key(|&index| {
            let RowProfile { is_comment, has_plausible_name, nonempty_count, .. } =
                leading_rows[index];
            (!is_comment, has_plausible_name, nonempty_count, get_paragraph(index), Reverse(index))
        });
    let is_title = |row: &&RowProfile| {
        row.is_comment
            || row.text_count > 0
                && (row.number_count == 0 && 2 * row.nonempty_count <= max_nonempty_count
                    || row.width < width)
    };
    let after_titles = leading_rows.iter().take_while(is_title).count().min(head.rows.len() - 1);
    let first_index = header_index.unwrap_or(after_titles);

    let is_header = has_header.unwrap_or_else(|| {
        let (row, RowProfile { name_count, number_count, .. }) =
            (head.rows[first_index], compute_profile(&head.rows[first_index]));
        let starts_with_name = numeric_mask[0] && classify(head.get_cell(row, 0)) == CellKind::Text;
        let is_followed_by_data = head
            .rows
            .get(first_index + 1)
            .is_some_and(|&next| !is_consecutive_sequence(head, next));
        header_index.is_some()
            || starts_with_name
            || name_count > number_count
            || is_followed_by_data && is_consecutive_sequence(head, row)
    });
    // Without a header, a full row with text where the data has text is a row with missing values.
    let is_record =
        |row: &&RowProfile| !is_header && !numeric_mask[0] && row.width >= width && width > 1;
    let record_count = leading_rows[..first_index].iter().rev().take_while(is_record).count();
    (first_index - record_count, is_header)
}

/// Whether `cell` says why a value is absent.
pub fn is_nonresponse(cell: &[u8]) -> bool {
    const ANSWERS: &str = "refused|declined|unknown|don't know|dont know|no answer|no response|\
        not applicable|not available|not measured|not recorded|not stated|pending|suppressed|withheld";
    let text = trim_cell(cell).trim_prefix(b"(").trim_suffix(b")");
    ANSWERS.split('|').any(|answer| text.eq_ignore_ascii_case(answer.as_bytes()))
}

/// Whether the cells of `row` after any labels are consecutive years or default column names.
fn is_consecutive_sequence(head: &Chunk, row: Row) -> bool {
    let parse_integer = |cell| str::from_utf8(trim_cell(cell)).ok()?.parse::<u16>().ok();
    let cells_after_labels =
        head.iter_cells(row).skip_while(|cell| classify_cell(cell) != CellKind::Number);
    let Some(integers) = cells_after_labels.map(parse_integer).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let has_empty_corner = trim_cell(head.get_cell(row, 0)).is_empty();
    integers.array_windows().all(|&[a, b]| a.checked_add(1) == Some(b))
        && match integers[..] {
            [1800..=2100, _, ..] | [0, _, _, ..] => true,
            [0, ..] => has_empty_corner,
            _ => false,
        }
}

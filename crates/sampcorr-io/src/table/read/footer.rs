//! Detection of a last line that is not data: a labelled row of totals, or a closing code fence.

use std::sync::OnceLock;

use super::chunk::Chunk;
use super::scan::{ALIGNED_DELIMITER, NO_DELIMITER, is_line_break, to_delimiter_byte};
use super::source::TextSource;
use crate::Result;
use crate::number::{parse_with_any_notation, trim_cell};
use crate::table::total_label::TotalLabel;

/// A footer starts within this many bytes of the end of the file.
pub const TAIL_BYTES: u64 = if cfg!(fuzzing) { 24 } else { 1 << 13 };

/// The end of a table's data rows.
#[derive(Clone, Copy)]
pub struct DataEnd {
    /// The offset of the footer, or else the length of the file.
    pub offset: u64,
    /// The offset of the end of the footer's line, if that is a row of totals.
    pub totals_end_offset: Option<u64>,
}

/// The search for the [`DataEnd`], which on a stream waits for the last bytes.
#[derive(Default)]
pub struct Footer {
    /// The first cell of each row in the head but the last, each followed by a line feed.
    head_labels: Vec<u8>,
    pub(super) end: OnceLock<DataEnd>,
}

impl Footer {
    /// The footer of a table whose first data rows are `head`.
    pub fn from_head(head: &Chunk) -> Self {
        let mut head_labels = Vec::new();
        for &row in head.rows.iter().rev().skip(1) {
            head_labels.extend(head.get_cell(row, 0));
            head_labels.push(b'\n');
        }
        Self { head_labels, end: OnceLock::new() }
    }

    /// Examines the last non-blank line of `source`, which has `len` bytes. The first data row, at
    /// `data_offset`, is never a footer.
    pub(super) fn find_end(
        &self,
        source: &TextSource,
        len: u64,
        data_offset: u64,
        delimiter: u8,
    ) -> Result<DataEnd> {
        let tail_offset = len.saturating_sub(TAIL_BYTES).max(data_offset);
        let tail = source.read_bytes(tail_offset, TAIL_BYTES as usize)?;
        let no_footer = DataEnd { offset: len, totals_end_offset: None };
        let Some(line_start) = (tail.iter())
            .rposition(|&byte| byte > b' ' && byte != delimiter)
            .and_then(|last| tail[..last].iter().rposition(|&byte| is_line_break(byte)))
            .map(|index| index + 1)
        else {
            return Ok(no_footer);
        };
        let line = split_lines(&tail[line_start..]).next().unwrap_or_default();
        let offset = tail_offset + line_start as u64;
        if line == b"```" {
            return Ok(DataEnd { offset, totals_end_offset: None });
        }

        let cells = split_cells(line, delimiter);
        let is_totals = delimiter != NO_DELIMITER
            && TotalLabel::from_text(&String::from_utf8_lossy(cells[0])) == TotalLabel::Complete
            // With an odd number of quotes, the line is the end of a quoted cell.
            && memchr::memchr_iter(b'"', line).count().is_multiple_of(2)
            // A label that other rows have too is a category.
            && !split_lines(&self.head_labels).any(|label| trim_cell(label) == cells[0])
            && {
                let lines = split_lines(&tail[..line_start]);
                let rows: Vec<_> = lines.map(|line| split_cells(line, delimiter)).collect();
                !rows.iter().any(|row| row.first() == cells.first()) && may_hold_totals(&cells, &rows)
            };
        let totals = Some(offset + line.len() as u64);
        Ok(if is_totals { DataEnd { offset, totals_end_offset: totals } } else { no_footer })
    }
}

/// Whether `cells` has no number, or one that is large enough for a sum of `rows_above`. Otherwise
/// it is a data row whose label happens to be `Total` or `Sum`.
fn may_hold_totals(cells: &[&[u8]], rows_above: &[Vec<&[u8]>]) -> bool {
    let may_be_sum = |column: usize| {
        let magnitude = parse_with_any_notation(cells[column]).map(f64::abs).reduce(f64::max)?;
        let parse = |row: &Vec<&[u8]>| {
            parse_with_any_notation(row.get(column)?).min_by(|a, b| a.abs().total_cmp(&b.abs()))
        };
        let mut values: Vec<f64> = rows_above.iter().filter_map(parse).collect();
        values.retain(|&value| value != 0.0);
        values.sort_unstable_by(|a, b| a.abs().total_cmp(&b.abs()));
        let median =
            values.get(values.len().saturating_sub(1) / 2).map_or(0.0, |value| value.abs());
        // Values of both signs can have a small sum.
        let sum: f64 = values.iter().sum();
        Some(magnitude >= (0.5 * median * values.len() as f64).min(0.99 * sum.abs()))
    };
    (0..cells.len()).filter_map(may_be_sum).reduce(|a, b| a || b).unwrap_or(true)
}

fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| is_line_break(byte))
}

/// Splits `line` at each `delimiter` outside quotes, and trims the cells.
fn split_cells(line: &[u8], delimiter: u8) -> Vec<&[u8]> {
    let mut is_quoted = false;
    let cells = line.split(|&byte| {
        is_quoted ^= byte == b'"';
        byte == to_delimiter_byte(delimiter) && !is_quoted
    });
    cells.filter(|cell| delimiter != ALIGNED_DELIMITER || !cell.is_empty()).map(trim_cell).collect()
}

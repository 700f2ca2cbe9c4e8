//! Reading the head of a file, and statistics of its rows.

use crate::Result;
use crate::number::CellKind;
use crate::table::read::{Chunk, Position, Row, TextSource};

/// The minimum length of the head. It is longer if the rows are long.
const HEAD_BYTES: usize = if cfg!(fuzzing) { 20 } else { 1 << 16 };

/// Reads the first rows of `source` from `text_start` into `head`, split at `delimiter`.
///
/// # Errors
///
/// Fails if `source` cannot be read.
pub fn read_head(
    source: &TextSource,
    text_start: Position,
    delimiter: u8,
    head: &mut Chunk,
) -> Result<()> {
    head.start = text_start;
    for limit in [HEAD_BYTES, HEAD_BYTES << 3, HEAD_BYTES << 6] {
        head.read_bytes(source, text_start.offset, limit, u64::MAX)?;
        head.split_rows(source, delimiter, 0, limit)?;
        if head.rows.len() >= 16 || head.is_last() {
            break;
        }
    }
    Ok(())
}

/// Iterates over up to 24 evenly spaced rows from the second half of `rows`, which has no titles.
pub fn sample_rows(rows: &[Row]) -> impl Iterator<Item = Row> + Clone {
    let second_half = &rows[rows.len() / 2..];
    second_half.iter().copied().step_by(second_half.len().div_ceil(24).max(1))
}

/// Returns the most frequent number of cells in a sample of `rows`.
pub fn find_modal_width(rows: &[Row]) -> usize {
    let widths = sample_rows(rows).map(Row::width);
    let count_occurrences = |width| (widths.clone().filter(|&other| other == width).count(), width);
    widths.clone().max_by_key(|&width| count_occurrences(width)).unwrap_or(1)
}

/// Whether numbers outweigh text in a sample of `column` in `head`, according to `classify`.
pub fn is_numeric(head: &Chunk, column: usize, classify: fn(&[u8]) -> CellKind) -> bool {
    let scores = sample_rows(&head.rows).map(|row| match classify(head.get_cell(row, column)) {
        CellKind::Number => 2,
        CellKind::Missing => 0,
        CellKind::Text => -1,
    });
    scores.sum::<i32>() > 0
}

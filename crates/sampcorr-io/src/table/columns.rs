//! The names of a table's columns, and which of them are numeric.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use super::Table;
use super::read::Chunk;
use crate::error::truncate_text;
use crate::number::{CellKind, Padding, classify_value, unquote_cell};

impl Table {
    /// Returns the columns in which at least half of a sample of non-missing cells are numbers,
    /// except for row names.
    pub(super) fn find_numeric_columns(&self) -> Vec<usize> {
        let Self { layout, names, .. } = self;
        let mut net_counts: Vec<_> =
            (0..names.len()).map(|column| count_net_numbers(&layout.head, column)).collect();
        let empty_columns: Vec<usize> =
            (0..names.len()).filter(|&column| net_counts[column].is_none()).collect();
        if !empty_columns.is_empty() && !layout.head.is_last() {
            // A column's values may start after the head. An error here recurs in the next scan.
            let count_chunk = |net_counts: &mut Vec<Option<i64>>, chunk: &Chunk| {
                for &column in &empty_columns {
                    net_counts[column] =
                        add_options(net_counts[column], count_net_numbers(chunk, column));
                }
                Ok(())
            };
            let worker_counts =
                layout.body.run_pass(&|_| (), &|| vec![None; names.len()], &count_chunk, None);
            for counts in worker_counts.unwrap_or_default() {
                net_counts
                    .iter_mut()
                    .zip(counts)
                    .for_each(|(net_count, other)| *net_count = add_options(*net_count, other));
            }
        }
        (usize::from(layout.has_row_names)..names.len())
            .filter(|&column| net_counts[column].is_some_and(|net_count| net_count >= 0))
            .collect()
    }

    /// Returns the name of each column, or its position from 1 if it has none.
    pub(super) fn read_names(&self) -> Vec<String> {
        let read_name = |column: usize| {
            let header = self.layout.header.as_ref();
            let name = header.map(|header| {
                self.decode_text(&unquote_cell(&header.cells[column], Padding::Trim))
            });
            name.filter(|name| !name.is_empty()).unwrap_or_else(|| (column + 1).to_string())
        };
        (0..self.layout.body.width).map(read_name).collect()
    }

    /// Decodes and truncates `text` for a message.
    pub(super) fn format_excerpt(&self, text: &[u8]) -> String {
        truncate_text(&self.decode_text(text))
    }

    /// Decodes `bytes` as UTF-8, or else in the encoding detected from the head.
    pub(super) fn decode_text(&self, bytes: &[u8]) -> String {
        let detect_encoding = || {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&self.layout.head.bytes, false);
            detector.guess(None, Utf8Detection::Deny)
        };
        String::from_utf8(bytes.into()).unwrap_or_else(|_| {
            self.legacy_encoding
                .get_or_init(detect_encoding)
                .decode_without_bom_handling(bytes)
                .0
                .into()
        })
    }
}

/// Returns the count of numbers minus the count of text cells in a sample of `column` in `chunk`,
/// or `None` if all its cells are missing.
fn count_net_numbers(chunk: &Chunk, column: usize) -> Option<i64> {
    let count_in_sample = |step| {
        let cells = chunk.rows.iter().step_by(step).map(|&row| chunk.get_cell(row, column));
        let kinds = cells
            .filter(|cell| !cell.is_empty())
            .map(|cell| classify_value(cell, false))
            .filter(|&kind| kind != CellKind::Missing);
        kinds
            .take(64)
            .map(|kind| if kind == CellKind::Number { 1 } else { -1 })
            .reduce(|a, b| a + b)
    };
    count_in_sample(chunk.rows.len().div_ceil(64).max(1)).or_else(|| count_in_sample(1))
}

fn add_options(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

//! Exclusion of the rows that hold totals or subtotals of other rows.
//!
//! A total below its rows is detected during a pass, from running sums that are handed from chunk
//! to chunk. A total above its rows is detected beforehand, by reading the start of the table in
//! reverse. Neither result depends on where the chunks are split.

mod detector;

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Table;
use super::read::{Chunk, ParsedColumn, Row, RowFilter, RowSelector};
use super::total_label::TotalLabel;
use crate::Result;
use crate::number::{CellKind, Notation, Padding, classify_cell, unquote_cell};
use detector::{Summary, TotalDetector, count_oversized_values};

/// The number of requested columns whose sums are tested. A total in any one excludes the row.
const MAX_TESTED_COLUMNS: usize = 16;

/// The number of leading cells that may hold the label of a row.
const MAX_LABEL_CELLS: usize = 8;

/// How far a table is read ahead if its first rows may be totals of the rows below.
const LOOKAHEAD_BYTES: usize = 4 << 20;

/// The number of lines that a note lists.
const MAX_LISTED_LINES: usize = 5;

/// The rows that a pass has excluded as totals.
#[derive(Default)]
pub(super) struct ExcludedTotals {
    pub row_count: u64,
    first_lines: Vec<u64>,
}

impl ExcludedTotals {
    /// Returns a sentence for the report, unless no row was excluded.
    pub fn format_note(&self) -> Option<String> {
        let lines: Vec<String> = self.first_lines.iter().map(u64::to_string).collect();
        let ellipsis = if self.row_count > lines.len() as u64 { ", …" } else { "" };
        Some(match &lines[..] {
            [] => return None,
            [line] => format!("line {line} holds totals of other rows, and is left as it is"),
            _ => format!(
                "{} rows hold totals of other rows, and are left as they are (lines {}{ellipsis})",
                self.row_count,
                lines.join(", ")
            ),
        })
    }
}

/// The [`RowFilter`] that excludes totals during one pass.
pub(super) struct TotalsFilter<'a> {
    table: &'a Table,
    columns: Vec<(usize, Notation)>,
    /// The sorted record indices of the totals that are above their rows.
    leading_totals: Vec<u64>,
    /// For each column, the record index of its last number if the whole table is in the head.
    last_records: Vec<Option<u64>>,
    detectors: Mutex<Vec<TotalDetector>>,
}

impl<'a> TotalsFilter<'a> {
    /// A filter for a pass over `table` that reads `columns`, each with its notation.
    ///
    /// # Errors
    ///
    /// Fails if reading ahead fails.
    pub fn new(table: &'a Table, columns: impl Iterator<Item = (usize, Notation)>) -> Result<Self> {
        let head = &table.layout.head;
        let columns: Vec<_> =
            columns.filter(|it| it.1.temporal.is_none()).take(MAX_TESTED_COLUMNS).collect();
        let mut head_values: Vec<_> =
            columns.iter().map(|&column| read_values(head, column)).collect();
        let leading_totals = find_leading_totals(table, &columns, &head_values)?;
        let (mut detectors, mut last_records) = (Vec::new(), Vec::new());
        for values in &mut head_values {
            for &record in &leading_totals {
                values.get_mut(record as usize).into_iter().for_each(|value| *value = f64::NAN);
            }
            let get_label = |index: usize| read_label(table, head, head.rows[index]);
            detectors.push(TotalDetector::new(values, &get_label));
            last_records.push(
                find_last_number(values).filter(|_| head.is_last()).map(|index| index as u64),
            );
        }
        *lock(&table.excluded_totals) = ExcludedTotals::default();
        Ok(Self { table, columns, leading_totals, last_records, detectors: detectors.into() })
    }

    /// Returns the indices of the totals in `chunk`, whose parsed columns have `summaries`.
    fn select_totals(&self, chunk: &Chunk, summaries: &[Summary]) -> Vec<usize> {
        let detectors = &mut *lock(&self.detectors);
        let first_record = chunk.start.record;
        let mut indices = Vec::new();
        if self.leading_totals.last().is_none_or(|&record| record < first_record)
            && !detectors
                .iter()
                .zip(summaries)
                .any(|(detector, &summary)| detector.may_find_total(summary))
        {
            detectors
                .iter_mut()
                .zip(summaries)
                .for_each(|(detector, &summary)| detector.add(summary));
            return indices;
        }
        for (index, &row) in chunk.rows.iter().enumerate() {
            let record = first_record + index as u64;
            if self.leading_totals.binary_search(&record).is_ok() {
                indices.push(index);
                continue;
            }
            let get_value = |slot: usize| chunk.parsed_columns[slot].values[index];
            let get_label = || read_label(self.table, chunk, row);
            let total = detectors.iter().enumerate().find_map(|(slot, detector)| {
                let is_last = self.last_records[slot] == Some(record);
                detector.test_value(get_value(slot), is_last, &get_label)
            });
            for (slot, detector) in detectors.iter_mut().enumerate() {
                match total {
                    Some(total) => detector.close_block(total.level),
                    None => detector.add(Summary::from_value(get_value(slot))),
                }
            }
            indices.extend(total.map(|_| index));
        }
        let excluded = &mut *lock(&self.table.excluded_totals);
        let listed = indices.iter().take(MAX_LISTED_LINES - excluded.first_lines.len());
        excluded.first_lines.extend(listed.map(|&index| chunk.find_line(chunk.rows[index])));
        excluded.row_count += indices.len() as u64;
        indices
    }
}

impl RowFilter for TotalsFilter<'_> {
    fn prepare(&self, chunk: &mut Chunk) -> RowSelector<'_> {
        let mut parsed_columns = std::mem::take(&mut chunk.parsed_columns);
        parsed_columns.resize_with(self.columns.len(), ParsedColumn::default);
        let mut summaries = Vec::new();
        for (parsed, &(column, notation)) in parsed_columns.iter_mut().zip(&self.columns) {
            parsed.column = column;
            notation.parse_column(chunk, column, &mut parsed.values, &mut parsed.nan_indices);
            summaries.push(Summary::from_values(&parsed.values));
        }
        chunk.parsed_columns = parsed_columns;
        Box::new(move |chunk| self.select_totals(chunk, &summaries))
    }
}

/// Returns the sorted record indices of the rows that are totals of the rows below them.
/// `head_values` has the values of each of `columns` in the head of `table`.
fn find_leading_totals(
    table: &Table,
    columns: &[(usize, Notation)],
    head_values: &[Vec<f64>],
) -> Result<Vec<u64>> {
    let (head, body) = (&table.layout.head, &table.layout.body);
    let may_lead = |values: &Vec<f64>| {
        count_oversized_values(values) > 0
            || TotalDetector::new(values, &|_| TotalLabel::Absent).has_leading_sum(values)
    };
    let mut lookahead = Chunk::default();
    let chunk = if head.is_last() {
        head
    } else if head_values.iter().any(may_lead) {
        let start = body.start.offset;
        body.wait_for_offset(start + LOOKAHEAD_BYTES as u64)?;
        let end = body.end().map_or(u64::MAX, |end| end.offset);
        lookahead.read_bytes(&body.source, start, LOOKAHEAD_BYTES, end)?;
        lookahead.split_rows(&body.source, body.delimiter, 0, LOOKAHEAD_BYTES)?;
        &lookahead
    } else {
        return Ok(Vec::new());
    };

    let mut records = Vec::new();
    for &column in columns {
        let values = read_values(chunk, column);
        if !chunk.is_last() {
            records.extend(0..count_oversized_values(&values) as u64);
            continue;
        }
        let find_above = |end: usize| {
            let reversed: Vec<f64> = values[..end].iter().rev().copied().collect();
            let get_label = |index: usize| read_label(table, chunk, chunk.rows[end - 1 - index]);
            let detector = TotalDetector::new(&reversed, &get_label);
            let totals = detector.find_totals(&reversed, find_last_number(&reversed), &get_label);
            // Read in reverse, subtotals below their rows can resemble totals above the next rows.
            let first_number = values.iter().position(|value| !value.is_nan());
            let indices: Vec<usize> = totals.iter().map(|(index, _)| end - 1 - index).collect();
            if indices.last().copied() == first_number { indices } else { Vec::new() }
        };
        // The last number may be a grand total below its rows.
        let ends = [values.len(), find_last_number(&values).unwrap_or(0)];
        let indices = ends.into_iter().map(find_above).max_by_key(Vec::len).unwrap_or_default();
        records.extend(indices.into_iter().map(|index| index as u64));
    }
    records.sort_unstable();
    records.dedup();
    Ok(records)
}

fn find_last_number(values: &[f64]) -> Option<usize> {
    values.iter().rposition(|value| !value.is_nan())
}

fn read_values(chunk: &Chunk, (column, notation): (usize, Notation)) -> Vec<f64> {
    let mut values = Vec::new();
    notation.parse_column(chunk, column, &mut values, &mut Vec::new());
    values
}

fn read_label(table: &Table, chunk: &Chunk, row: Row) -> TotalLabel {
    let texts = chunk
        .iter_cells(row)
        .take(MAX_LABEL_CELLS)
        .filter(|cell| classify_cell(cell) == CellKind::Text);
    let labels = texts
        .map(|cell| TotalLabel::from_text(&table.decode_text(&unquote_cell(cell, Padding::Trim))));
    labels.max().unwrap_or(TotalLabel::Absent)
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

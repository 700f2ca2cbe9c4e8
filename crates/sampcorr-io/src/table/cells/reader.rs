//! Presents a chunk as a [`Batch`].

use fearless_simd::{Level, dispatch};

use super::ResolvedRequest;
use super::labels::LabelCache;
use crate::batch::{ColumnDecoder, is_count, to_small_integer};
use crate::labels::get_match_key;
use crate::number::{Notation, Padding, trim_cell, unquote_cell};
use crate::table::Table;
use crate::table::read::Chunk;
use crate::{Batch, ColumnBuffer, Labels, NumericColumn, Records, Result, UnreadableCell};

/// Parses the numeric columns of one chunk.
pub struct ChunkDecoder<'a> {
    pub table: &'a Table,
    pub request: &'a ResolvedRequest,
    pub chunk: &'a Chunk,
    /// Called with the slot of each parsed column, and the indices of its unreadable cells.
    pub check_column: &'a dyn Fn(usize, &[usize]) -> Result<()>,
}

impl ColumnDecoder for ChunkDecoder<'_> {
    fn read_column<'a>(
        &'a self,
        slot: usize,
        buffer: &'a mut ColumnBuffer,
    ) -> Result<NumericColumn<'a>> {
        let column = parse_column(self.chunk, self.request.columns[slot], buffer);
        (self.check_column)(slot, column.unreadable).map(|()| column)
    }

    fn describe_cell(&self, slot: usize, index: usize) -> UnreadableCell {
        let (row, (column, _)) = (self.chunk.rows[index], self.request.columns[slot]);
        let text = self
            .table
            .format_excerpt(&unquote_cell(self.chunk.get_cell(row, column), Padding::Trim));
        UnreadableCell { line: self.chunk.find_line(row), text }
    }

    fn read_numbers_at(&self, position: usize, rows: &[usize], values: &mut Vec<f64>) {
        let (chunk, (column, notation)) = (self.chunk, self.request.auxiliary_columns[position]);
        let cells = rows.iter().map(|&index| chunk.get_cell(chunk.rows[index], column));
        values.clear();
        values.extend(cells.map(|cell| notation.parse(trim_cell(cell)).unwrap_or(f64::NAN)));
    }

    fn visit_labels_at(&self, position: usize, rows: &[usize], visit: &mut dyn FnMut(&str)) {
        let (chunk, (column, _)) = (self.chunk, self.request.auxiliary_columns[position]);
        for &index in rows {
            let text = unquote_cell(chunk.get_cell(chunk.rows[index], column), Padding::Trim);
            match str::from_utf8(&text) {
                Ok(label) => visit(&get_match_key(label)),
                Err(_) => visit(&get_match_key(&self.table.decode_text(&text))),
            }
        }
    }
}

/// One thread's buffers for the labels and counts of its batches.
#[derive(Default)]
pub struct BatchReader {
    labels: Vec<Vec<u32>>,
    label_caches: Vec<LabelCache>,
    counts: Vec<u64>,
    missing_counts: Vec<usize>,
    count_buffer: ColumnBuffer,
}

impl BatchReader {
    /// Returns the batch of the chunk of `decoder`, with label indices from `labels`.
    pub fn read_batch<'a>(
        &'a mut self,
        decoder: &'a ChunkDecoder,
        labels: &[Labels],
    ) -> Result<Batch<'a>> {
        let &ChunkDecoder { table, request, chunk, .. } = decoder;
        self.labels.resize_with(request.label_columns.len(), Vec::new);
        self.label_caches.resize_with(request.label_columns.len(), LabelCache::default);
        for (position, &column) in request.label_columns.iter().enumerate() {
            let get_index = |cell: &[u8]| {
                labels[position]
                    .get_or_insert(&table.decode_text(&unquote_cell(cell, Padding::Trim)))
            };
            let indices = &mut self.labels[position];
            indices.resize(chunk.rows.len(), 0);
            self.label_caches[position].read_column(get_index, chunk, column, indices);
        }
        if let Some(counts) = request.counts {
            self.read_counts(table, chunk, counts)?;
        }
        Ok(Batch {
            first_row: chunk.start.record,
            row_count: chunk.rows.len(),
            records: Records::From(chunk.start.record),
            labels: &self.labels,
            counts: &self.counts,
            missing_counts: &self.missing_counts,
            decoder,
        })
    }

    fn read_counts(
        &mut self,
        table: &Table,
        chunk: &Chunk,
        (column, notation): (usize, Notation),
    ) -> Result<()> {
        let values = parse_column(chunk, (column, notation), &mut self.count_buffer).values;
        let counts = &mut self.counts;
        self.missing_counts.clear();
        if dispatch!(Level::new(), _ => convert_small_counts(values, counts)) {
            return Ok(());
        }
        self.counts.clear();
        for (index, (&count, &row)) in values.iter().zip(chunk.rows.iter()).enumerate() {
            if !is_count(count) {
                let cell = chunk.get_cell(row, column);
                if !Notation::is_missing(cell) {
                    let (text, name) =
                        (table.format_excerpt(trim_cell(cell)), &table.names[column]);
                    let problem = format!(
                        "the count \"{text}\" in column \"{name}\" is not a whole number from 0 to 2^53"
                    );
                    return Err(table.source().create_line_error(chunk.find_line(row), problem));
                }
                self.missing_counts.push(index);
            }
            self.counts.push(count as u64);
        }
        Ok(())
    }
}

/// Parses `column` of `chunk` into `buffer`, unless the chunk has cached its values.
fn parse_column<'a>(
    chunk: &'a Chunk,
    (column, notation): (usize, Notation),
    ColumnBuffer { values, unreadable, censored, .. }: &'a mut ColumnBuffer,
) -> NumericColumn<'a> {
    let values = match chunk.parsed_columns.iter().find(|parsed| parsed.column == column) {
        Some(parsed) => {
            unreadable.clone_from(&parsed.nan_indices);
            &parsed.values
        }
        None => {
            notation.parse_column(chunk, column, values, unreadable);
            &*values
        }
    };
    let get_cell = |index: usize| chunk.get_cell(chunk.rows[index], column);
    unreadable.retain(|&index| !Notation::is_missing(get_cell(index)));
    censored.clear();
    censored.extend(
        unreadable.iter().filter_map(|&index| notation.parse_censored(get_cell(index), index)),
    );
    NumericColumn { values, unreadable, censored }
}

/// Converts `values` to `counts`, and returns whether all are integers in 0..2^51.
#[inline(always)]
fn convert_small_counts(values: &[f64], counts: &mut Vec<u64>) -> bool {
    counts.clear();
    counts.extend(values.iter().map(|&value| to_small_integer(value).unwrap_or(-1) as u64));
    counts.iter().fold(0, |bits, count| bits | count) >> 63 == 0
}

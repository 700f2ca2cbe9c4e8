//! Presents the arrays of consecutive rows as a [`Batch`].

use std::cell::RefCell;

use arrow_array::{Array, ArrayRef, UInt32Array, downcast_integer_array};
use arrow_select::take::take;
use thread_local::ThreadLocal;

use super::labels::LabelCache;
use super::numbers::{read_numbers, unpack_dictionary};
use super::precision::Precision;
use super::store::{Rows, Store};
use super::table::ArrowTable;
use super::text::{CellFormatter, convert_to_utc};
use super::text_format::{TextKind, for_each_string};
use crate::batch::{ColumnDecoder, is_count};
use crate::error::truncate_text;
use crate::labels::get_match_key;
use crate::{
    Batch, ColumnBuffer, Labels, NumericColumn, ReadRequest, Records, Result, UnreadableCell,
};

/// One pass over the requested columns, from any number of threads.
pub struct BatchReader<'a, S> {
    /// The ascending indices of the columns that the pass needs.
    pub columns: Vec<usize>,
    table: &'a ArrowTable<S>,
    request: &'a ReadRequest,
    labels: &'a [Labels],
    buffers: ThreadLocal<RefCell<BatchBuffers>>,
}

/// The memory that a thread reuses for each batch.
#[derive(Default)]
struct BatchBuffers {
    labels: Vec<Vec<u32>>,
    label_caches: Vec<LabelCache>,
    counts: Vec<u64>,
    missing_counts: Vec<usize>,
    count_buffer: ColumnBuffer,
    ids: Vec<u64>,
}

impl<'a, S: Store> BatchReader<'a, S> {
    /// Prepares to read `request` from `table`, with label indices from `labels`.
    ///
    /// # Errors
    ///
    /// A numeric or count column has a type that holds no numbers, or an ambiguous decimal mark.
    pub fn new(
        table: &'a ArrowTable<S>,
        request: &'a ReadRequest,
        labels: &'a [Labels],
    ) -> Result<Self> {
        let mut columns: Vec<usize> =
            request.columns.iter().copied().chain(request.counts).collect();
        // Inferring a text format takes a pass of its own, which must not start within this one.
        columns.iter().try_for_each(|&column| table.get_text_format(column).map(drop))?;
        for &column in &request.auxiliary_columns {
            if table.get_text_kind(column).is_some_and(|kind| kind != TextKind::Other) {
                table.get_inferred_format(column)?;
            }
        }
        columns.extend(request.label_columns.iter().chain(&request.auxiliary_columns));
        columns.extend(table.id_column);
        columns.sort_unstable();
        columns.dedup();
        Ok(Self { columns, table, request, labels, buffers: ThreadLocal::new() })
    }

    /// Calls `visit` with the batch of `rows`.
    pub fn with_batch(&self, rows: &Rows, visit: impl FnOnce(&Batch) -> Result<()>) -> Result<()> {
        let Self { table, request, .. } = *self;
        let decoder = &RowsDecoder { table, request, rows };
        let buffers = &mut *self.buffers.get_or_default().borrow_mut();
        buffers.labels.resize_with(request.label_columns.len(), Vec::new);
        buffers.label_caches.resize_with(request.label_columns.len(), LabelCache::default);
        for (position, &column) in request.label_columns.iter().enumerate() {
            let (cache, indices) =
                (&mut buffers.label_caches[position], &mut buffers.labels[position]);
            convert_to_utc(rows.get_column(column))
                .and_then(|array| cache.read_array(&array, &self.labels[position], indices))
                .map_err(|error| table.array_error(column, error))?;
        }
        if let Some(column) = request.counts {
            decoder.read_counts(column, buffers)?;
        }
        let mut records = Records::From(rows.first_row);
        if let Some(column) = table.id_column {
            let array = unpack_dictionary(rows.get_column(column))
                .map_err(|error| table.array_error(column, error))?;
            read_ids(&array, &mut buffers.ids).map_err(|it| table.column_error(column, it))?;
            records = Records::Ids(&buffers.ids);
        }
        visit(&Batch {
            first_row: rows.first_row,
            row_count: rows.row_count(),
            records,
            labels: &buffers.labels,
            counts: &buffers.counts,
            missing_counts: &buffers.missing_counts,
            decoder,
        })
    }
}

/// Converts the numeric columns of `rows`.
struct RowsDecoder<'a, S> {
    table: &'a ArrowTable<S>,
    request: &'a ReadRequest,
    rows: &'a Rows<'a>,
}

impl<S: Store> RowsDecoder<'_, S> {
    fn convert_column<'b>(
        &self,
        column: usize,
        ColumnBuffer { values, unreadable, censored, array }: &'b mut ColumnBuffer,
    ) -> Result<NumericColumn<'b>> {
        let unpacked = unpack_dictionary(self.rows.get_column(column));
        let array = array.insert(unpacked.map_err(|it| self.table.array_error(column, it))?);
        unreadable.clear();
        censored.clear();
        let values = match self.table.get_text_format(column)? {
            Some(text_format) => {
                text_format.parse_array(array, values, unreadable, censored);
                values
            }
            None => read_numbers(array, values),
        };
        Ok(NumericColumn { values, unreadable, censored })
    }

    fn read_counts(&self, column: usize, buffers: &mut BatchBuffers) -> Result<()> {
        let NumericColumn { values, unreadable, .. } =
            self.convert_column(column, &mut buffers.count_buffer)?;
        let invalid = values.iter().position(|&count| !count.is_nan() && !is_count(count));
        if let Some(&index) = invalid.iter().chain(unreadable).min() {
            let UnreadableCell { line, text } = self.format_cell(column, index);
            let name = &self.table.column_names[column];
            return Err(self.table.table_error(format!(
                "has the count \"{text}\" in row {line} of column \"{name}\", which is not a whole \
                 number from 0 to 2^53"
            )));
        }
        buffers.counts.clear();
        buffers.counts.extend(values.iter().map(|&count| count as u64));
        buffers.missing_counts.clear();
        buffers.missing_counts.extend((0..values.len()).filter(|&index| values[index].is_nan()));
        Ok(())
    }

    /// Returns the cells in `rows` of the auxiliary column at `position`, unless its type is nested.
    fn take_cells(&self, position: usize, rows: &[usize]) -> Option<ArrayRef> {
        let array = self.rows.get_column(self.request.auxiliary_columns[position]);
        let indices = UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32));
        let cells = (!array.data_type().is_nested()).then(|| take(array, &indices, None))?;
        cells.and_then(|cells| convert_to_utc(&unpack_dictionary(&cells)?)).ok()
    }

    fn format_cell(&self, column: usize, index: usize) -> UnreadableCell {
        let (cell, mut text) = (self.rows.get_column(column).slice(index, 1), Vec::new());
        CellFormatter::for_labels(&cell).iter().for_each(|formatter| formatter.write(0, &mut text));
        let text = truncate_text(&String::from_utf8_lossy(&text));
        UnreadableCell { line: self.rows.first_row + index as u64 + 1, text }
    }
}

impl<S: Store> ColumnDecoder for RowsDecoder<'_, S> {
    fn read_column<'a>(
        &'a self,
        slot: usize,
        buffer: &'a mut ColumnBuffer,
    ) -> Result<NumericColumn<'a>> {
        self.convert_column(self.request.columns[slot], buffer)
    }

    fn describe_cell(&self, slot: usize, index: usize) -> UnreadableCell {
        self.format_cell(self.request.columns[slot], index)
    }

    fn read_numbers_at(&self, position: usize, rows: &[usize], values: &mut Vec<f64>) {
        let (column, mut buffer) = (self.request.auxiliary_columns[position], Vec::new());
        values.clear();
        if let Some(cells) = self.take_cells(position, rows) {
            match self.table.get_text_kind(column) {
                None => values.extend(read_numbers(&cells, &mut buffer)),
                Some(TextKind::Other) => {}
                Some(_) => {
                    if let Ok(Ok(format)) = self.table.get_inferred_format(column) {
                        format.parse_array(&cells, values, &mut Vec::new(), &mut Vec::new());
                    }
                }
            }
        }
        values.resize(rows.len(), f64::NAN);
        values.iter_mut().filter(|value| value.is_infinite()).for_each(|value| *value = f64::NAN);
    }

    fn visit_labels_at(&self, position: usize, rows: &[usize], visit: &mut dyn FnMut(&str)) {
        let (cells, mut text) = (self.take_cells(position, rows), Vec::new());
        let formatter = cells.as_ref().and_then(|cells| CellFormatter::for_labels(cells).ok());
        for index in 0..rows.len() {
            text.clear();
            formatter.iter().for_each(|formatter| formatter.write(index, &mut text));
            visit(&get_match_key(String::from_utf8_lossy(&text).trim()));
        }
    }

    fn round_values(&self, slot: usize, edits: &mut [(usize, f64)]) -> bool {
        let data_type = self.table.schema.field(self.request.columns[slot]).data_type();
        Precision::from_data_type(data_type).round_values(edits)
    }
}

/// Fills `ids` with a record number for each cell of `array`, or describes why the column has none.
///
/// An integer is its own record number, so the ids 0, 1, ... give the draws of a table without ids.
fn read_ids(array: &dyn Array, ids: &mut Vec<u64>) -> Result<(), String> {
    ids.clear();
    if array.logical_null_count() > 0 {
        return Err("of ids, some of which are null".into());
    }
    downcast_integer_array!(
        array => ids.extend(array.values().iter().map(|&id| i128::from(id) as u64)),
        data_type => if !for_each_string(array, |_, id| ids.push(hash_id(id))) {
            return Err(format!("of type {data_type}, but ids must be integers, strings or bytes"));
        }
    );
    Ok(())
}

/// FNV-1a. The draws depend on it, so it cannot be a hash that a library may change.
fn hash_id(bytes: &[u8]) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3);
    bytes.iter().fold(0xCBF2_9CE4_8422_2325, step)
}

#[test]
fn id_hash_matches_published_test_vector() {
    assert_eq!(hash_id(b"foobar"), 0x8594_4171_F739_67E8);
}

//! A table in memory.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{ptr, slice};

use arrow_array::{Array, ArrayRef, Float64Array, make_array};
use arrow_buffer::{Buffer, MutableBuffer, ToByteSlice};
use arrow_schema::{DataType, Field, Schema};

use super::edit::{get_value_bytes, overwrite_values};
use super::rewriter::Rewriter;
use super::selection::{RowFilter, RowSelection};
use super::store::{BATCH_ROWS, Batches, Rows, Store};
use super::table::ArrowTable;
use crate::{ColumnPatch, Error, PatchColumn, Result, Rewrite, TablePatch, pipeline};

/// A [`TableReader`](crate::TableReader) over Arrow arrays, which it does not copy.
pub type Frame = ArrowTable<MemoryStore>;

/// The parts of a [`Frame`] that a rewrite changes. The caller applies `rows` to the other columns.
#[derive(Clone, Debug)]
pub struct PatchedFrame {
    /// The output cells of each of [`PatchSchema::columns`](crate::PatchSchema::columns). Unless
    /// the schema changes rows, a column with its source's type also has its source's chunks.
    pub columns: Vec<Vec<ArrayRef>>,
    /// The output rows.
    pub rows: RowSelection,
}

pub struct MemoryStore {
    columns: Vec<ChunkedColumn>,
    row_count: usize,
}

struct ChunkedColumn {
    arrays: Vec<ArrayRef>,
    /// The first row of each array, followed by the row count.
    offsets: Vec<usize>,
}

/// The bytes of an output column that remain to be written.
type UninitializedBytes<'a> = &'a mut [MaybeUninit<u8>];

impl Frame {
    /// Creates a table from `columns`, each a name and any number of chunks. Error messages call
    /// it `name`.
    ///
    /// # Errors
    ///
    /// The chunks of a column differ in type, or the columns differ in length.
    pub fn new(name: &str, columns: Vec<(String, Vec<ArrayRef>)>) -> Result<Self> {
        let to_error = |problem: &str| Error::File { file: name.into(), problem: problem.into() };
        let (mut fields, mut store) = (Vec::new(), MemoryStore { columns: vec![], row_count: 0 });
        for (name, arrays) in columns {
            let data_type = arrays.first().map_or(&DataType::Null, |array| array.data_type());
            if arrays.iter().any(|array| array.data_type() != data_type) {
                return Err(to_error("has a column whose chunks differ in type"));
            }
            let mut offsets = vec![0];
            arrays.iter().for_each(|array| offsets.push(offsets[offsets.len() - 1] + array.len()));
            if !fields.is_empty() && store.row_count != offsets[arrays.len()] {
                return Err(to_error("has columns that differ in length"));
            }
            fields.push(Field::new(name, data_type.clone(), true));
            store.row_count = offsets[arrays.len()];
            store.columns.push(ChunkedColumn { arrays, offsets });
        }
        Ok(Self::from_store(store, name, Arc::new(Schema::new(fields))))
    }

    /// Takes each row's record number from its cell in `column`, instead of from its position.
    pub fn with_ids(mut self, column: usize) -> Self {
        self.id_column = Some(column);
        self
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.store.row_count
    }

    /// Applies the patches of `rewrite`, like a [`TableWriter`](crate::TableWriter) whose output is
    /// in memory. An emptied cell is null, and an unedited one keeps its bits.
    ///
    /// # Errors
    ///
    /// A scan would fail, a column's type cannot hold a new value, or the patcher fails.
    pub fn apply_patches(&self, rewrite: &Rewrite) -> Result<PatchedFrame> {
        let (rewriter, schema) = (Rewriter::new(self, rewrite)?, rewrite.schema);
        let get_value_width = |column: &PatchColumn| match self.schema.field(column.source) {
            _ if schema.changes_rows() => None,
            _ if column.is_floats() => Some(size_of::<f64>()),
            field => field.data_type().primitive_width().filter(|_| !column.may_blank),
        };
        let widths: Vec<_> = schema.columns.iter().map(get_value_width).collect();
        let (buffers, mut patch) = self.run_patch_pass(&rewriter, rewrite, &widths)?;
        let rows = RowSelection::from_patch(&patch, self.row_count());

        let columns = if schema.changes_rows() && !schema.columns.is_empty() {
            let mut sources = Vec::from_iter(schema.columns.iter().map(|column| column.source));
            sources.sort_unstable();
            sources.dedup();
            let input =
                Rows { first_row: 0, columns: &sources, arrays: self.read_columns(&sources)? };
            let filter = RowFilter::new(&patch, self.row_count());
            let arrays = rewriter.build_columns(&input, &mut patch, &filter)?;
            arrays.into_iter().map(|array| vec![array]).collect()
        } else {
            let columns = schema.columns.iter().zip(widths).zip(buffers).zip(&mut patch.columns);
            let build = |(((column, width), buffer), patch): (((_, Option<_>), _), _)| {
                self.build_chunks(&rewriter, column, width.map(|width| (buffer, width)), patch)
            };
            columns.map(build).collect::<Result<_>>()?
        };
        Ok(PatchedFrame { columns, rows })
    }

    /// Computes all patches. Each schema column with a value width in `widths` is written to its
    /// buffer while the batch is in the CPU cache. All other changes are returned as one patch.
    fn run_patch_pass(
        &self,
        rewriter: &Rewriter<MemoryStore>,
        rewrite: &Rewrite,
        widths: &[Option<usize>],
    ) -> Result<(Vec<Buffer>, TablePatch)> {
        // Zeroing would take as long as filling. An `i128` is aligned for every value type.
        let lens = Vec::from_iter(widths.iter().map(|width| self.row_count() * width.unwrap_or(0)));
        let allocate = |len: &usize| Vec::<i128>::with_capacity(len.div_ceil(size_of::<i128>()));
        let mut buffers: Vec<_> = lens.iter().map(allocate).collect();
        let mut outputs = Vec::from_iter(buffers.iter_mut().zip(&lens).map(|(buffer, &len)| {
            // SAFETY: the vector has capacity for `len` bytes, which need not be initialized.
            unsafe { slice::from_raw_parts_mut(buffer.as_mut_ptr().cast::<MaybeUninit<u8>>(), len) }
        }));
        let parts = (0..self.store.part_count()).map(|part| {
            let row_count = self.store.get_part_rows(part).len();
            let outputs = outputs.iter_mut().zip(widths).map(|(output, width)| {
                output.split_off_mut(..row_count * width.unwrap_or(0)).expect("all rows fit")
            });
            Ok((part, outputs.collect()))
        });
        let patch_part = |(part, mut outputs): (usize, Vec<UninitializedBytes>)| {
            let (mut patch, mut remaining) = (TablePatch::default(), TablePatch::default());
            self.store.visit_batches(part, &rewriter.reader.columns, |rows| {
                rewriter.compute_patch(rows, &mut patch)?;
                for (index, column) in rewrite.schema.columns.iter().enumerate() {
                    if widths[index].is_some() {
                        let (patch, output) = (&mut patch.columns[index], &mut outputs[index]);
                        write_values(rewriter, column, rows, patch, output)?;
                    }
                }
                remaining.append(&patch, rows.first_row as usize);
                Ok(())
            })?;
            assert!(outputs.iter().all(|output| output.is_empty()), "all bytes are initialized");
            (rewrite.progress)(self.store.get_part_size(part));
            Ok(remaining)
        };
        let mut merged = TablePatch::default();
        merged.reset(rewrite.schema);
        let worker_count = self.count_workers(rewrite.request.columns.len());
        pipeline::run_ordered(worker_count, 8, parts, patch_part, |patch| {
            merged.append(&patch, 0);
            Result::<()>::Ok(())
        })?;
        let finish_buffer = |(buffer, len): (Vec<i128>, usize)| {
            let mut buffer = MutableBuffer::from(buffer);
            // SAFETY: the parts cover all `len` bytes, and each has initialized its own.
            unsafe { buffer.set_len(len) };
            buffer.into()
        };
        Ok((buffers.into_iter().zip(lens).map(finish_buffer).collect(), merged))
    }

    /// Returns the chunks of `column` with the edits of `patch`. `values` is its buffer and value
    /// width, if the pass has written one.
    fn build_chunks(
        &self,
        rewriter: &Rewriter<MemoryStore>,
        column: &PatchColumn,
        values: Option<(Buffer, usize)>,
        patch: &mut ColumnPatch,
    ) -> Result<Vec<ArrayRef>> {
        if let Some((buffer, _)) = values.clone().filter(|_| column.is_floats()) {
            return Ok(vec![Arc::new(Float64Array::new(buffer.into(), None))]);
        }
        let ChunkedColumn { arrays, offsets } = &self.store.columns[column.source];
        let mut remaining = &mut patch.edits[..];
        let build_chunk = |(array, &offset): (&ArrayRef, &usize)| {
            let mut array = array.clone();
            if let Some((buffer, width)) = &values {
                let bytes = buffer.slice_with_length(offset * width, array.len() * width);
                let data = array.to_data().into_builder().offset(0).buffers(vec![bytes]).build();
                array = make_array(data.map_err(|error| self.array_error(column.source, error))?);
            }
            let len = remaining.partition_point(|&(row, _)| row < offset + array.len());
            let edits = remaining.split_off_mut(..len).unwrap_or_default();
            edits.iter_mut().for_each(|(row, _)| *row -= offset);
            rewriter.edit_array(column.source, &array, edits)
        };
        arrays.iter().zip(offsets).map(build_chunk).collect()
    }
}

/// Moves the values of `column` in `rows` to the start of `output`. `patch` retains only the edits
/// of null cells, whose validity bits are still to be set.
fn write_values(
    rewriter: &Rewriter<MemoryStore>,
    column: &PatchColumn,
    rows: &Rows,
    patch: &mut ColumnPatch,
    output: &mut UninitializedBytes,
) -> Result<()> {
    if column.is_floats() {
        initialize_prefix(output, patch.values.to_byte_slice());
        patch.values.clear();
        return Ok(());
    }
    let array = rows.get_column(column.source);
    let bytes = initialize_prefix(output, &get_value_bytes(array));
    overwrite_values(array.data_type(), bytes, &patch.edits)
        .map_err(|error| rewriter.convert_error(column.source, error))?;
    match array.nulls() {
        Some(nulls) => patch.edits.retain(|&(row, _)| nulls.is_null(row)),
        None => patch.edits.clear(),
    }
    Ok(())
}

/// Splits off the start of `output`, and returns it initialized with `bytes`.
fn initialize_prefix<'a>(output: &mut UninitializedBytes<'a>, bytes: &[u8]) -> &'a mut [u8] {
    let start = output.split_off_mut(..bytes.len()).expect("all rows fit").as_mut_ptr().cast();
    // SAFETY: `start` is borrowed for as many bytes as the copy initializes.
    unsafe {
        ptr::copy_nonoverlapping(bytes.as_ptr(), start, bytes.len());
        slice::from_raw_parts_mut(start, bytes.len())
    }
}

impl MemoryStore {
    /// Long parts keep two threads from faulting in the same huge page of the output at once.
    fn get_max_part_len(&self) -> usize {
        (self.row_count / 32).next_multiple_of(BATCH_ROWS).clamp(2 * BATCH_ROWS, 1 << 19)
    }

    fn get_part_rows(&self, part: usize) -> std::ops::Range<usize> {
        part * self.get_max_part_len()..self.row_count.min((part + 1) * self.get_max_part_len())
    }
}

impl Store for MemoryStore {
    fn row_count(&self) -> u64 {
        self.row_count as u64
    }

    fn part_count(&self) -> usize {
        self.row_count.div_ceil(self.get_max_part_len())
    }

    fn get_part_size(&self, part: usize) -> u64 {
        8 * self.get_part_rows(part).len() as u64
    }

    fn read_batches<'a>(&'a self, part: usize, columns: &'a [usize]) -> Batches<'a> {
        let mut remaining = self.get_part_rows(part);
        Box::new(std::iter::from_fn(move || {
            let start = remaining.start;
            let max_len = Some(BATCH_ROWS.min(remaining.len())).filter(|&len| len > 0)?;
            let cursors = columns.iter().map(|&column| {
                let ChunkedColumn { arrays, offsets } = &self.columns[column];
                let chunk = offsets.partition_point(|&offset| offset <= start) - 1;
                (&arrays[chunk], start - offsets[chunk])
            });
            let lens = cursors.clone().map(|(array, offset)| array.len() - offset);
            let len = lens.fold(max_len, usize::min);
            let arrays = cursors.map(|(array, offset)| array.slice(offset, len)).collect();
            remaining.start += len;
            Some(Ok(Rows { first_row: start as u64, columns, arrays }))
        }))
    }
}

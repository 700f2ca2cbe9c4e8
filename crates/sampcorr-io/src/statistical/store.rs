//! A table in a temporary file, stored by column within parts of consecutive rows.
//!
//! A part has the offset of each column's chunk and of its end, and then the chunks. A chunk starts
//! with a tag. Integers follow in the narrowest [`Storage`] that holds them, other numbers as they
//! are, and strings as their lengths and then their bytes.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::LargeBinaryArray;
use arrow_buffer::{OffsetBuffer, ToByteSlice};
use arrow_schema::{DataType, Field, Schema};

use super::Dataset;
use super::arrays::convert_to_array;
use super::cells::Cells;
use super::dictionary::{Dictionary, Variable};
use super::rows::{FixedRows, RowLayout};
use super::storage::Storage;
use super::summary::Summary;
use crate::arrow::{Batches, Rows, Store};
use crate::input::{Spool, read_exact_at};
use crate::{Error, Result, pipeline};

/// The tags of chunks that are not integers. That of integers is their [`Storage`].
const FLOATS_TAG: u8 = b'f';
const STRINGS_TAG: u8 = b's';

/// The cells and the metadata of a table.
pub struct ColumnStore {
    pub dictionary: Dictionary,
    /// The Arrow type of each column, once the store is a [`Dataset`].
    data_types: Vec<DataType>,
    spool: Spool,
    parts: Vec<Part>,
}

/// The location of a part in the table and in the file.
#[derive(Clone, Copy, Default)]
struct Part {
    first_row: u64,
    row_count: usize,
    offset: u64,
    len: usize,
}

/// A part that is ready to be appended to a store.
pub struct EncodedPart {
    bytes: Vec<u8>,
    row_count: usize,
    summaries: Vec<Summary>,
}

/// A [`ColumnStore`] that is being written.
pub struct StoreBuilder {
    spool: Spool,
    parts: Vec<Part>,
    summaries: Vec<Summary>,
}

impl EncodedPart {
    /// Encodes the cells that `get_cells` returns for the index of each variable of `dictionary`.
    pub fn new<E>(
        dictionary: &Dictionary,
        get_cells: impl Fn(usize) -> Result<Cells, E>,
    ) -> Result<Self, E> {
        let mut bytes = vec![0; 8 * (dictionary.variables.len() + 1)];
        let (mut offsets, mut summaries, mut row_count) = (vec![bytes.len() as u64], Vec::new(), 0);
        for (index, variable) in dictionary.variables.iter().enumerate() {
            let cells = get_cells(index)?;
            summaries.push(Summary::new(&cells, variable, dictionary.get_encoding()));
            encode_chunk(&cells, &summaries[index], &mut bytes);
            offsets.push(bytes.len() as u64);
            row_count = cells.len();
        }
        bytes[..8 * offsets.len()].copy_from_slice(offsets.to_byte_slice());
        Ok(Self { bytes, row_count, summaries })
    }
}

fn encode_chunk(cells: &Cells, summary: &Summary, bytes: &mut Vec<u8>) {
    match (cells, Storage::Byte.widen(summary)) {
        (Cells::Numbers(values), Some(storage)) if storage <= Storage::Long => {
            bytes.push(storage as u8);
            let start = bytes.len();
            bytes.resize(start + storage.width() * values.len(), 0);
            storage.encode(values, bytes[start..].chunks_exact_mut(storage.width()));
        }
        (Cells::Numbers(values), _) => {
            bytes.push(FLOATS_TAG);
            bytes.extend(values.to_byte_slice());
        }
        (Cells::Strings(strings), _) => {
            bytes.push(STRINGS_TAG);
            bytes.extend(strings.offsets().lengths().flat_map(|len| (len as u32).to_ne_bytes()));
            let offsets = strings.value_offsets();
            bytes.extend(&strings.values()[offsets[0] as usize..offsets[cells.len()] as usize]);
        }
    }
}

fn decode_chunk(chunk: &[u8], row_count: usize) -> Cells {
    let bytes = &chunk[1..];
    match chunk[0] {
        FLOATS_TAG => {
            Cells::Numbers(bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect())
        }
        STRINGS_TAG => {
            let (lengths, text) = bytes.split_at(4 * row_count);
            let lengths = lengths.as_chunks().0.iter().map(|&len| u32::from_ne_bytes(len) as usize);
            let offsets = OffsetBuffer::from_lengths(lengths);
            Cells::Strings(LargeBinaryArray::new(offsets, text.into(), None))
        }
        tag => {
            let storage = Storage::ALL[usize::from(tag)];
            let layout = RowLayout::new(storage.width(), false);
            Cells::Numbers(storage.decode(FixedRows { bytes, layout }, 0, true))
        }
    }
}

impl StoreBuilder {
    /// Creates an empty store of `variable_count` columns in the temporary directory.
    pub fn new(variable_count: usize) -> io::Result<Self> {
        let summaries = vec![Summary::default(); variable_count];
        Ok(Self { spool: Spool::new()?, parts: Vec::new(), summaries })
    }

    /// The number of rows that have been appended.
    pub fn row_count(&self) -> u64 {
        count_rows(&self.parts)
    }

    pub fn append_part(&mut self, part: &EncodedPart) -> io::Result<()> {
        let EncodedPart { bytes, row_count, summaries } = part;
        if *row_count > 0 {
            self.spool.write_all(bytes)?;
            self.summaries.iter_mut().zip(summaries).for_each(|(total, it)| total.merge(it));
            let offset = self.parts.last().map_or(0, |last| last.offset + last.len as u64);
            let first_row = self.row_count();
            self.parts.push(Part { first_row, row_count: *row_count, offset, len: bytes.len() });
        }
        Ok(())
    }

    /// Returns the store, whose `dictionary` gains the summaries of the cells.
    pub fn finish(self, mut dictionary: Dictionary) -> ColumnStore {
        for (variable, summary) in dictionary.variables.iter_mut().zip(self.summaries) {
            variable.summary = summary;
            variable.resolve_kind();
        }
        ColumnStore { dictionary, data_types: Vec::new(), spool: self.spool, parts: self.parts }
    }
}

fn count_rows(parts: &[Part]) -> u64 {
    parts.last().map_or(0, |last| last.first_row + last.row_count as u64)
}

impl ColumnStore {
    /// Returns a table that messages call `name`, with the column types of `get_type`.
    pub fn into_table(mut self, name: &str, get_type: fn(&Variable) -> DataType) -> Dataset {
        let variables = &self.dictionary.variables;
        self.data_types = variables.iter().map(get_type).collect();
        let fields = variables.iter().map(|it| Field::new(&it.name, get_type(it), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        Dataset::from_store(self, name, schema)
    }

    /// Reads the ascending `columns` of `part`, with one read for each run of adjacent ones.
    fn read_part(&self, part: usize, columns: &[usize]) -> Result<Vec<Cells>> {
        let Part { row_count, offset, .. } = self.parts[part];
        let read_bytes = |start: usize, end: usize| {
            let mut bytes = vec![0; end - start];
            read_exact_at(self.spool.file(), &mut bytes, offset + start as u64)
                .map_err(|source| Error::Read { file: "a temporary file".into(), source })?;
            Result::<_>::Ok(bytes)
        };
        let offsets = read_bytes(0, 8 * columns.last().map_or(0, |last| last + 2))?;
        let get_offset = |column: usize| u64::from_ne_bytes(offsets.as_chunks().0[column]) as usize;
        let mut cells = Vec::with_capacity(columns.len());
        for run in columns.chunk_by(|a, b| a + 1 == *b) {
            let start = get_offset(run[0]);
            let bytes = read_bytes(start, get_offset(run[0] + run.len()))?;
            cells.extend(run.iter().map(|&column| {
                let range = get_offset(column) - start..get_offset(column + 1) - start;
                decode_chunk(&bytes[range], row_count)
            }));
        }
        Ok(cells)
    }

    /// Passes each part to `encode` in parallel, as the index of its first row and the cells of the
    /// ascending `columns`, and the results to `emit` in row order.
    pub fn map_parts<T: Send>(
        &self,
        columns: &[usize],
        encode: impl Fn(u64, Vec<Cells>) -> T + Sync,
        emit: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let encode_part =
            |part: usize| Ok(encode(self.parts[part].first_row, self.read_part(part, columns)?));
        let worker_count = pipeline::choose_worker_count(self.parts.len() > 1);
        pipeline::run_ordered(worker_count, 2, (0..self.parts.len()).map(Ok), encode_part, emit)
    }

    /// Returns the indices of all columns.
    pub fn list_columns(&self) -> Vec<usize> {
        (0..self.dictionary.variables.len()).collect()
    }
}

impl Store for ColumnStore {
    fn row_count(&self) -> u64 {
        count_rows(&self.parts)
    }

    fn part_count(&self) -> usize {
        self.parts.len()
    }

    fn get_part_size(&self, part: usize) -> u64 {
        self.parts[part].len as u64
    }

    fn read_batches<'a>(&'a self, part: usize, columns: &'a [usize]) -> Batches<'a> {
        let convert = |(cells, &column): (Cells, &usize)| {
            convert_to_array(cells, &self.dictionary.variables[column], &self.data_types[column])
        };
        Box::new(std::iter::once_with(move || {
            let arrays = self.read_part(part, columns)?.into_iter().zip(columns).map(convert);
            Ok(Rows { first_row: self.parts[part].first_row, columns, arrays: arrays.collect() })
        }))
    }
}

//! Preserves the categories of dictionary-typed columns that a rewrite re-encodes.
//!
//! pandas, R and PyArrow store a categorical's categories, in order, only in its dictionary pages.
//! Re-encoding orders them by first occurrence and omits the unused ones, so a second pass restores
//! the input's dictionaries. It omits a category that occurs in the input but not in the output,
//! because categories are often derived from the data, and would then disclose a removed value.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;
use parquet::column::page::{Page, PageReader};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::ParquetError;
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunk::Chunk;
use super::error::to_write_error;
use super::file::ParquetFile;
use super::transcode::{RecordReader, Transcoder};
use super::writer::FileWriter;
use crate::arrow::RowSelection;
use crate::arrow::Store;
use crate::{Result, pipeline};

/// How the values of one categorical leaf column differ between the input and the output.
pub struct CategoryChanges {
    input_leaf: usize,
    /// The values that occur only in the input.
    pub removed: HashSet<Vec<u8>>,
    /// The values that occur only in the output, sorted.
    pub added: Vec<Vec<u8>>,
}

/// The changes of each categorical column, by output leaf index.
pub type CategoryChangesByLeaf = BTreeMap<usize, CategoryChanges>;

impl CategoryChanges {
    /// Compares `input_leaf` of `input` with `output_leaf` of `output`.
    pub fn from_columns(
        input: &ParquetFile,
        input_leaf: usize,
        output: &ParquetFile,
        output_leaf: usize,
    ) -> Result<Self> {
        let mut removed = read_distinct_values(input, input_leaf)?;
        let output_values = read_distinct_values(output, output_leaf)?;
        let mut added: Vec<_> =
            output_values.into_iter().filter(|value| !removed.remove(value)).collect();
        added.sort_unstable();
        Ok(Self { input_leaf, removed, added })
    }
}

/// Copies `draft` to `writer`, with the dictionaries of `input` in the columns of `changes`.
///
/// `input_parts` has, for each row group of `draft`, the part of `input` that it came from.
pub fn restore_dictionaries(
    input: &ParquetFile,
    draft: &ParquetFile,
    input_parts: &[usize],
    changes: &CategoryChangesByLeaf,
    writer: &mut FileWriter<impl Write + Send>,
) -> Result<()> {
    let indexed = draft.read_page_indexes()?;
    let encode_chunk = |part: usize, leaf: usize| {
        let Some(changes) = changes.get(&leaf) else {
            return draft.decode(|| Chunk::from_input(&draft.input, &indexed, part, leaf));
        };
        let mut entries =
            input.decode(|| read_dictionary(input, input_parts[part], changes.input_leaf))?;
        entries.retain(|entry| !changes.removed.contains(entry.data()));
        let (source, row_count) = (draft.get_row_group(part).column(leaf), draft.count_rows(part));
        let transcoder = Transcoder {
            input: &draft.input,
            source,
            row_count,
            descriptor: source.column_descr_ptr(),
            selection: &RowSelection::all(row_count),
            is_inherited: false,
        };
        draft.decode(|| transcoder.transcode_with_dictionary(entries))
    };
    let encode_row_group = |part: usize| {
        let leaves = 0..draft.get_row_group(part).num_columns();
        Ok((part, leaves.map(|leaf| encode_chunk(part, leaf)).collect::<Result<_>>()?))
    };
    let parts = (0..draft.part_count()).map(Ok);
    let worker_count = pipeline::choose_worker_count(draft.part_count() > 1);
    pipeline::run_ordered(worker_count, 2, parts, encode_row_group, |(part, chunks)| {
        let sorting_columns = draft.get_row_group(part).sorting_columns().cloned();
        (writer.write_row_group(chunks, draft.count_rows(part), sorting_columns))
            .map_err(to_write_error)
    })
}

fn read_distinct_values(file: &ParquetFile, leaf: usize) -> Result<HashSet<Vec<u8>>> {
    let read_part = |part: usize| {
        let (chunk, row_count) = (file.get_row_group(part).column(leaf), file.count_rows(part));
        let mut reader = RecordReader::<ByteArrayType>::new(&file.input, chunk, row_count)?;
        let mut values = HashSet::default();
        while reader.read_batch()?.is_some() {
            for value in reader.values() {
                if !values.contains(value.data()) {
                    values.insert(value.data().to_vec());
                }
            }
        }
        Ok(values)
    };
    let (mut values, parts) = (HashSet::default(), (0..file.part_count()).map(Ok));
    let worker_count = pipeline::choose_worker_count(file.part_count() > 1);
    let work = |part| file.decode(|| read_part(part));
    pipeline::run_ordered(worker_count, 2, parts, work, |part_values| {
        values.extend(part_values);
        Ok(())
    })?;
    Ok(values)
}

/// Returns the entries of a `BYTE_ARRAY` chunk's dictionary page, or none if it has no such page.
fn read_dictionary(
    file: &ParquetFile,
    part: usize,
    leaf: usize,
) -> Result<Vec<ByteArray>, ParquetError> {
    let chunk = file.get_row_group(part).column(leaf);
    let mut pages = SerializedPageReader::new(Arc::new(file.input.clone()), chunk, 0, None)?;
    let Some(Page::DictionaryPage { mut buf, num_values, .. }) = pages.get_next_page()? else {
        return Ok(Vec::new());
    };
    let read_entry = |bytes: &mut Bytes| {
        let len = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        (len <= bytes.len() - 4).then(|| ByteArray::from(bytes.split_to(4 + len).slice(4..)))
    };
    let entries: Option<Vec<_>> = (0..num_values).map(|_| read_entry(&mut buf)).collect();
    entries.ok_or_else(|| ParquetError::EOF("a dictionary page is truncated".into()))
}

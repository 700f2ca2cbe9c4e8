//! Writes a file from encoded column chunks.
//!
//! The library's `append_column` does the same, but copies 8 kB at a time and requires one sort
//! order for all row groups.

use std::io::Write;
use std::sync::Arc;

use parquet::errors::Result;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, OffsetIndexBuilder, ParquetMetaDataBuilder,
    RowGroupMetaData, SortingColumn,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::writer::TrackedWrite;
use parquet::schema::types::SchemaDescPtr;

use super::chunk::{Chunk, Storage};
use super::footer::{MAGIC, encode_footer};

/// Readers trust a file's statistics only if its writer is named in this form.
const CREATED_BY: &str = concat!("sampcorr version ", env!("CARGO_PKG_VERSION"), " (build rust)");

/// Small enough to stay in the CPU cache between the read and the write.
const COPY_BUFFER_BYTES: u64 = 1 << 18;

/// A Parquet file that is being written, one row group at a time.
pub struct FileWriter<W: Write> {
    output: TrackedWrite<W>,
    schema: SchemaDescPtr,
    row_groups: Vec<RowGroupMetaData>,
    page_indexes: Vec<(Option<ColumnIndexMetaData>, Option<OffsetIndexMetaData>)>,
    copy_buffer: Vec<u8>,
}

impl<W: Write> FileWriter<W> {
    /// Starts a file with `schema` on `output`.
    pub fn new(output: W, schema: SchemaDescPtr) -> Result<Self> {
        let mut output = TrackedWrite::new(output);
        output.write_all(MAGIC)?;
        let (row_groups, page_indexes, copy_buffer) = Default::default();
        Ok(Self { output, schema, row_groups, page_indexes, copy_buffer })
    }

    /// The number of rows written so far.
    pub fn row_count(&self) -> i64 {
        self.row_groups.iter().map(RowGroupMetaData::num_rows).sum()
    }

    /// Writes a row group of `row_count` rows. `chunks` has one element for each leaf column.
    pub fn write_row_group(
        &mut self,
        chunks: Vec<Chunk>,
        row_count: usize,
        sorting_columns: Option<Vec<SortingColumn>>,
    ) -> Result<()> {
        let file_offset = self.get_offset();
        let mut shifts = Vec::new();
        for chunk in &chunks {
            shifts.push(self.get_offset() - chunk.metadata.byte_range().0 as i64);
            self.write_pages(chunk)?;
        }
        let mut columns = Vec::new();
        for (leaf, (chunk, shift)) in chunks.into_iter().zip(shifts).enumerate() {
            columns.push(self.finish_chunk(&chunk, leaf, shift)?);
            let offset_index =
                chunk.offset_index.map(|index| shift_offset_index(&index, shift, row_count));
            self.page_indexes.push((chunk.column_index, offset_index));
        }
        let sizes = columns.iter().map(ColumnChunkMetaData::uncompressed_size);
        let row_group = RowGroupMetaData::builder(self.schema.clone())
            .set_total_byte_size(sizes.fold(0, i64::saturating_add))
            .set_column_metadata(columns)
            .set_num_rows(row_count as i64)
            .set_sorting_columns(sorting_columns)
            .set_file_offset(file_offset);
        self.row_groups.push(row_group.build()?);
        Ok(())
    }

    /// Writes the footer, with the format `version` and the file's `key_values`.
    pub fn finish(mut self, version: i32, key_values: Option<Vec<KeyValue>>) -> Result<()> {
        let leaf_count = self.schema.num_columns();
        let mut page_index = PageIndexBuilder::new(self.row_groups.len(), leaf_count);
        for (index, (column_index, offset_index)) in self.page_indexes.drain(..).enumerate() {
            let (row_group, leaf) = (index / leaf_count, index % leaf_count);
            if let Some(column_index) = column_index {
                page_index.try_put_column_index(column_index, row_group, leaf)?;
            }
            if let Some(offset_index) = offset_index {
                page_index.try_put_offset_index(offset_index, row_group, leaf)?;
            }
        }
        let (row_count, created_by) = (self.row_count(), Some(CREATED_BY.into()));
        let file = FileMetaData::new(version, row_count, created_by, key_values, self.schema, None);
        let metadata = ParquetMetaDataBuilder::new(file)
            .set_row_groups(self.row_groups)
            .set_page_index(Some(Arc::new(page_index.try_build()?)))
            .build();
        let footer = encode_footer(&metadata, self.output.bytes_written())?;
        self.output.write_all(&footer)?;
        Ok(self.output.flush()?)
    }

    fn get_offset(&self) -> i64 {
        self.output.bytes_written() as i64
    }

    fn write_pages(&mut self, chunk: &Chunk) -> Result<()> {
        let (start, len) = chunk.metadata.byte_range();
        match &chunk.storage {
            Storage::Memory(bytes) => {
                self.output.write_all(&bytes[start as usize..][..len as usize])?;
            }
            Storage::File(input) => {
                let buffer_len = self.copy_buffer.len().max(len.min(COPY_BUFFER_BYTES) as usize);
                self.copy_buffer.resize(buffer_len, 0);
                for offset in (0..len).step_by(COPY_BUFFER_BYTES as usize) {
                    let block_len = (len - offset).min(COPY_BUFFER_BYTES) as usize;
                    input.file.read_exact_at(&mut self.copy_buffer[..block_len], start + offset)?;
                    self.output.write_all(&self.copy_buffer[..block_len])?;
                }
            }
        }
        Ok(())
    }

    /// Writes the Bloom filter of `chunk`, and returns its metadata with `shift` added to offsets.
    fn finish_chunk(
        &mut self,
        chunk: &Chunk,
        leaf: usize,
        shift: i64,
    ) -> Result<ColumnChunkMetaData> {
        let source = &chunk.metadata;
        let dictionary_offset = source.dictionary_page_offset().map(|offset| offset + shift);
        let mut builder = ColumnChunkMetaData::builder(self.schema.column(leaf))
            .set_compression_codec(source.compression_codec())
            .set_encodings_mask(*source.encodings_mask())
            .set_total_compressed_size(source.compressed_size())
            .set_total_uncompressed_size(source.uncompressed_size())
            .set_num_values(source.num_values())
            .set_data_page_offset(source.data_page_offset() + shift)
            .set_dictionary_page_offset(dictionary_offset)
            .set_unencoded_byte_array_data_bytes(source.unencoded_byte_array_data_bytes())
            .set_repetition_level_histogram(source.repetition_level_histogram().cloned())
            .set_definition_level_histogram(source.definition_level_histogram().cloned());
        if let Some(statistics) = source.statistics() {
            builder = builder.set_statistics(statistics.clone());
        }
        if let Some(statistics) = source.geo_statistics() {
            builder = builder.set_geo_statistics(Box::new(statistics.clone()));
        }
        if let Some(statistics) = source.page_encoding_stats() {
            builder = builder.set_page_encoding_stats(statistics.clone());
        }
        if let Some(filter) = &chunk.bloom_filter {
            let offset = self.get_offset();
            filter.write(&mut self.output)?;
            let len = (self.get_offset() - offset) as i32;
            builder =
                builder.set_bloom_filter_offset(Some(offset)).set_bloom_filter_length(Some(len));
        }
        builder.build()
    }
}

fn shift_offset_index(
    offset_index: &OffsetIndexMetaData,
    shift: i64,
    row_count: usize,
) -> OffsetIndexMetaData {
    let (mut builder, pages) = (OffsetIndexBuilder::new(), offset_index.page_locations());
    let sizes = offset_index.unencoded_byte_array_data_bytes();
    for (index, page) in pages.iter().enumerate() {
        let end_row = pages.get(index + 1).map_or(row_count as i64, |next| next.first_row_index);
        builder.append_row_count(end_row.wrapping_sub(page.first_row_index));
        builder.append_offset_and_size(page.offset.wrapping_add(shift), page.compressed_page_size);
        let size = sizes.and_then(|sizes| sizes.get(index).copied());
        builder.append_unencoded_byte_array_data_bytes(size);
    }
    builder.build()
}

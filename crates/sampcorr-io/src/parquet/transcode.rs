//! Re-encodes a column chunk from its physical values and levels, so its type cannot change.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{PageType, Type as PhysicalType};
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::reader::ColumnReaderImpl;
use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType,
    Int32Type, Int64Type, Int96Type,
};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{Chunk, Storage};
use super::encode::{PAGE_ROWS, get_matching_properties};
use super::input::InputFile;
use crate::arrow::{BATCH_ROWS, RowSelection};

/// One input chunk and the rows to take from it.
///
/// The dictionary, statistics, page index and Bloom filter are rebuilt from the selected rows.
pub struct Transcoder<'a> {
    pub input: &'a InputFile,
    pub source: &'a ColumnChunkMetaData,
    /// The number of rows in `source`.
    pub row_count: usize,
    /// The output column. It is that of `source`, except that its root may have become optional.
    pub descriptor: ColumnDescPtr,
    pub selection: &'a RowSelection,
    /// Whether an inserted row repeats its reference row instead of being null.
    pub is_inherited: bool,
}

impl Transcoder<'_> {
    /// Encodes the selected rows with the properties of the source.
    pub fn transcode(&self) -> Result<Chunk> {
        let properties = get_matching_properties(self.source);
        match self.source.column_type() {
            PhysicalType::BOOLEAN => self.encode_rows::<BoolType>(properties, &[]),
            PhysicalType::INT32 => self.encode_rows::<Int32Type>(properties, &[]),
            PhysicalType::INT64 => self.encode_rows::<Int64Type>(properties, &[]),
            PhysicalType::INT96 => self.encode_rows::<Int96Type>(properties, &[]),
            PhysicalType::FLOAT => self.encode_rows::<FloatType>(properties, &[]),
            PhysicalType::DOUBLE => self.encode_rows::<DoubleType>(properties, &[]),
            PhysicalType::BYTE_ARRAY => self.encode_rows::<ByteArrayType>(properties, &[]),
            PhysicalType::FIXED_LEN_BYTE_ARRAY => {
                self.encode_rows::<FixedLenByteArrayType>(properties, &[])
            }
        }
    }

    /// Encodes all rows of a `BYTE_ARRAY` chunk with a dictionary that starts with `entries`.
    ///
    /// The library orders a dictionary by first occurrence. So `entries` are written as extra rows
    /// that fill whole pages, which are discarded.
    pub fn transcode_with_dictionary(&self, mut entries: Vec<ByteArray>) -> Result<Chunk> {
        const UNLIMITED_BYTES: usize = i32::MAX as usize;
        if let Some(first) = entries.first().cloned() {
            entries.resize(entries.len().next_multiple_of(PAGE_ROWS), first);
        }
        let properties = get_matching_properties(self.source)
            .set_dictionary_enabled(true)
            .set_dictionary_page_size_limit(UNLIMITED_BYTES)
            .set_data_page_size_limit(UNLIMITED_BYTES)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true);
        let mut chunk = self.encode_rows::<ByteArrayType>(properties, &entries)?;
        // Statistics from the writer would include the discarded pages.
        let mut metadata = chunk.metadata.into_builder().clear_page_encoding_stats();
        if let Some(statistics) = self.source.statistics() {
            metadata = metadata.set_statistics(statistics.clone());
        }
        chunk.metadata = metadata.build()?;
        Ok(chunk)
    }

    fn encode_rows<T: DataType>(
        &self,
        properties: WriterPropertiesBuilder,
        discarded_values: &[T::T],
    ) -> Result<Chunk> {
        let mut bytes = TrackedWrite::new(Vec::new());
        let pages = Box::new(SkippingPageWriter {
            inner: SerializedPageWriter::new(&mut bytes),
            skip_count: discarded_values.len(),
            offset: 0,
        });
        let properties = Arc::new(properties.build());
        let mut writer = ColumnWriterImpl::<T>::new(self.descriptor.clone(), properties, pages);
        let max_definition = self.descriptor.max_def_level();
        let mut output = Records::<T> {
            definitions: vec![max_definition; discarded_values.len()],
            repetitions: vec![0; discarded_values.len()],
            values: discarded_values.to_vec(),
        };
        output.flush(&mut writer)?;

        let level_shift = max_definition - self.source.column_descr().max_def_level();
        let mut reader = RecordReader::<T>::new(self.input, self.source, self.row_count)?;
        let mut runs = self.selection.runs();
        while let Some(batch) = reader.read_batch()? {
            while let Some(run) = runs.first().filter(|run| run.rows.start < batch.end) {
                if run.is_inserted && !self.is_inherited {
                    output.definitions.push(0);
                    output.repetitions.extend((self.descriptor.max_rep_level() > 0).then_some(0));
                } else {
                    let start = run.rows.start.saturating_sub(batch.start);
                    let end = run.rows.end.min(batch.end) - batch.start;
                    reader.copy_rows(start..end, level_shift, &mut output);
                }
                if run.rows.end > batch.end {
                    break;
                }
                runs = &runs[1..];
            }
            output.flush(&mut writer)?;
        }
        let result = writer.close()?;
        Ok(Chunk {
            storage: Storage::Memory(bytes.into_inner()?.into()),
            metadata: result.metadata,
            column_index: result.column_index,
            offset_index: result.offset_index,
            bloom_filter: result.bloom_filter,
        })
    }
}

/// Levels and non-null values. A level vector is empty if the column's maximum for it is 0.
struct Records<T: DataType> {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    values: Vec<T::T>,
}

impl<T: DataType> Records<T> {
    fn flush(&mut self, writer: &mut ColumnWriterImpl<T>) -> Result<()> {
        let descriptor = writer.get_descriptor();
        let definitions = (descriptor.max_def_level() > 0).then_some(&self.definitions[..]);
        let repetitions = (descriptor.max_rep_level() > 0).then_some(&self.repetitions[..]);
        if !self.definitions.is_empty() || !self.values.is_empty() {
            writer.write_batch(&self.values, definitions, repetitions)?;
        }
        self.clear();
        Ok(())
    }

    fn clear(&mut self) {
        self.definitions.clear();
        self.repetitions.clear();
        self.values.clear();
    }
}

/// Decodes a chunk in batches of whole rows.
pub struct RecordReader<T: DataType> {
    reader: ColumnReaderImpl<T>,
    descriptor: ColumnDescPtr,
    expected_row_count: usize,
    next_row: usize,
    batch: Records<T>,
    /// The first level of each row of the batch, then the end. Empty if each row has one level.
    level_offsets: Vec<usize>,
    /// The first value of each level of the batch, then the end. Empty if no level is null.
    value_offsets: Vec<usize>,
}

impl<T: DataType> RecordReader<T> {
    /// Opens `chunk` of `input`, which must have `row_count` rows.
    pub fn new(input: &InputFile, chunk: &ColumnChunkMetaData, row_count: usize) -> Result<Self> {
        let pages = SerializedPageReader::new(Arc::new(input.clone()), chunk, row_count, None)?;
        Ok(Self {
            reader: ColumnReaderImpl::new(chunk.column_descr_ptr(), Box::new(pages)),
            descriptor: chunk.column_descr_ptr(),
            expected_row_count: row_count,
            next_row: 0,
            batch: Records { definitions: Vec::new(), repetitions: Vec::new(), values: Vec::new() },
            level_offsets: Vec::new(),
            value_offsets: Vec::new(),
        })
    }

    /// The non-null values of the current batch.
    pub fn values(&self) -> &[T::T] {
        &self.batch.values
    }

    /// Decodes the next batch, and returns its row indices, or `None` at the end of the chunk.
    pub fn read_batch(&mut self) -> Result<Option<Range<usize>>> {
        self.batch.clear();
        let Records { definitions, repetitions, values } = &mut self.batch;
        let (_, _, level_count) =
            self.reader.read_records(BATCH_ROWS, Some(definitions), Some(repetitions), values)?;
        if level_count == 0 {
            let (row_count, expected) = (self.next_row, self.expected_row_count);
            if row_count == expected {
                return Ok(None);
            }
            let path = self.descriptor.path();
            let message = format!("column {path} has {row_count} rows, expected {expected}");
            return Err(ParquetError::General(message));
        }
        self.level_offsets.clear();
        if !repetitions.is_empty() {
            self.level_offsets.extend((0..level_count).filter(|&level| repetitions[level] == 0));
            self.level_offsets.push(level_count);
        }
        self.value_offsets.clear();
        if values.len() != level_count {
            let (max_definition, mut offset) = (self.descriptor.max_def_level(), 0);
            self.value_offsets.push(0);
            self.value_offsets.extend(definitions.iter().map(|&definition| {
                offset += usize::from(definition == max_definition);
                offset
            }));
        }
        let first_row = self.next_row;
        self.next_row += self.level_offsets.len().checked_sub(1).unwrap_or(level_count);
        Ok(Some(first_row..self.next_row))
    }

    /// Appends `rows` of the current batch to `output`, adding `level_shift` to definition levels.
    fn copy_rows(&self, rows: Range<usize>, level_shift: i16, output: &mut Records<T>) {
        let map_range = |offsets: &[usize], range: Range<usize>| match offsets {
            [] => range,
            _ => offsets[range.start]..offsets[range.end],
        };
        let levels = map_range(&self.level_offsets, rows);
        let values = map_range(&self.value_offsets, levels.clone());
        output.values.extend_from_slice(&self.batch.values[values]);
        output.repetitions.extend(self.batch.repetitions.get(levels.clone()).unwrap_or_default());
        if let Some(definitions) = self.batch.definitions.get(levels.clone()) {
            output.definitions.extend(definitions.iter().map(|level| level + level_shift));
        } else if level_shift > 0 {
            output.definitions.extend(levels.map(|_| level_shift));
        }
    }
}

/// Discards the data pages that hold the first `skip_count` values.
struct SkippingPageWriter<'a, W: Write> {
    inner: SerializedPageWriter<'a, W>,
    skip_count: usize,
    /// The end of the last page that was written.
    offset: u64,
}

impl<W: Write + Send> PageWriter for SkippingPageWriter<'_, W> {
    fn write_page(&mut self, page: CompressedPage) -> Result<PageWriteSpec> {
        if self.skip_count == 0 || page.page_type() == PageType::DICTIONARY_PAGE {
            let written = self.inner.write_page(page)?;
            self.offset = written.offset + written.bytes_written;
            return Ok(written);
        }
        self.skip_count = (self.skip_count.checked_sub(page.num_values() as usize))
            .ok_or(ParquetError::General("a page mixes dictionary entries with rows".into()))?;
        Ok(PageWriteSpec { offset: self.offset, ..PageWriteSpec::new() })
    }

    fn close(&mut self) -> Result<()> {
        self.inner.close()
    }
}

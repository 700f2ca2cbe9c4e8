//! Writer properties, and the encoding of Arrow arrays as column chunks.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, ConvertedType, Encoding, PageType, Type as PhysicalType};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::chunk::Chunk;
use crate::arrow::BATCH_ROWS;

/// The number of rows at which a data page ends. It is a multiple of the write batch size.
pub const PAGE_ROWS: usize = 4 * BATCH_ROWS;

/// A string column of distinct values falls back to plain encoding at this dictionary size.
const NEW_DICTIONARY_BYTES: usize = 1 << 18;

/// Returns the properties of a column that has no template.
///
/// Only strings get a dictionary: for numbers, hashing takes longer than compressing.
pub fn get_default_properties(column: &Type, compression: Compression) -> WriterPropertiesBuilder {
    get_base_properties(compression)
        .set_dictionary_enabled(column.get_physical_type() == PhysicalType::BYTE_ARRAY)
        .set_dictionary_page_size_limit(NEW_DICTIONARY_BYTES)
}

/// Returns properties with the compression, encoding, page index and Bloom filter of `template`.
pub fn get_matching_properties(template: &ColumnChunkMetaData) -> WriterPropertiesBuilder {
    // If the template's dictionary overflowed, building one again would be wasted work.
    let has_fallback = template.page_encoding_stats().into_iter().flatten().any(|pages| {
        pages.page_type != PageType::DICTIONARY_PAGE && !is_dictionary_encoding(pages.encoding)
    });
    let mut properties = get_base_properties(template.compression())
        .set_dictionary_enabled(has_dictionary(template) && !has_fallback)
        .set_offset_index_disabled(template.offset_index_offset().is_none());
    if template.column_index_offset().is_some() {
        properties = properties.set_statistics_enabled(EnabledStatistics::Page);
    }
    // DuckDB hashes intervals in its own way, and would skip row groups that do match.
    let is_interval = template.column_descr().converted_type() == ConvertedType::INTERVAL;
    if template.bloom_filter_offset().is_some() && !is_interval {
        properties = properties.set_bloom_filter_max_ndv(template.num_values().min(1 << 22) as u64);
    }
    let preserved_encodings = [
        Encoding::DELTA_BINARY_PACKED,
        Encoding::DELTA_LENGTH_BYTE_ARRAY,
        Encoding::DELTA_BYTE_ARRAY,
        Encoding::BYTE_STREAM_SPLIT,
    ];
    match template.encodings().find(|encoding| preserved_encodings.contains(encoding)) {
        Some(encoding) => properties.set_encoding(encoding),
        None => properties,
    }
}

/// Returns the properties that all new column chunks share.
pub fn get_base_properties(compression: Compression) -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(compression)
        .set_max_row_group_row_count(None)
        .set_write_batch_size(BATCH_ROWS)
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
}

/// Whether any page of `chunk` is dictionary encoded.
pub fn has_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    chunk.encodings().any(is_dictionary_encoding)
}

fn is_dictionary_encoding(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

/// Builds the schema of a file from its top-level `columns`.
pub fn build_schema(root_name: &str, columns: Vec<TypePtr>) -> Result<SchemaDescPtr> {
    let root = Type::group_type_builder(root_name).with_fields(columns).build()?;
    Ok(Arc::new(SchemaDescriptor::new(Arc::new(root))))
}

/// Returns the default Parquet schema for the Arrow `schema`.
pub fn convert_schema(schema: &Schema) -> Result<SchemaDescPtr> {
    Ok(Arc::new(ArrowSchemaConverter::new().convert(schema)?))
}

/// Encodes consecutive arrays as one chunk of a primitive top-level column.
pub struct ArrayEncoder {
    column: TypePtr,
    properties: WriterProperties,
    /// Created for the data type of the first array.
    writer: Option<ArrowWriter<Vec<u8>>>,
}

impl ArrayEncoder {
    /// Creates an encoder for `column` with the given `properties`.
    pub fn new(column: &TypePtr, properties: WriterPropertiesBuilder) -> Self {
        Self { column: column.clone(), properties: properties.build(), writer: None }
    }

    /// Creates an encoder for `column` with the default properties and Snappy compression.
    pub fn with_defaults(column: &TypePtr) -> Self {
        Self::new(column, get_default_properties(column, Compression::SNAPPY))
    }

    /// Like [`with_defaults`](Self::with_defaults), but with a dictionary for every type.
    pub fn with_dictionary(column: &TypePtr) -> Self {
        Self::new(column, get_base_properties(Compression::SNAPPY))
    }

    /// Appends the rows of `array`.
    pub fn write(&mut self, array: ArrayRef) -> Result<()> {
        let (name, is_nullable) = (self.column.name(), self.column.is_optional());
        let field = Field::new(name, array.data_type().clone(), is_nullable);
        let batch = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![array])?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            empty => {
                let options = ArrowWriterOptions::new()
                    .with_properties(self.properties.clone())
                    .with_parquet_schema((*build_schema("", vec![self.column.clone()])?).clone())
                    .with_skip_arrow_metadata(true);
                empty.insert(ArrowWriter::try_new_with_options(vec![], batch.schema(), options)?)
            }
        };
        writer.write(&batch)
    }

    /// Returns the encoded chunk.
    ///
    /// # Errors
    ///
    /// No row has been written.
    pub fn finish(self) -> Result<Chunk> {
        let mut writer = self.writer.ok_or(ParquetError::General("the chunk is empty".into()))?;
        let metadata = writer.finish()?;
        Chunk::from_bytes(std::mem::take(writer.inner_mut()).into(), &metadata)
    }
}

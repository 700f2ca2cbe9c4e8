//! An open Parquet file, read as batches of Arrow arrays.

use std::fmt::Display;
use std::fs::File;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{
    ARROW_SCHEMA_META_KEY, ProjectionMask, encode_arrow_schema, parquet_to_arrow_schema,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    FileMetaData, KeyValue, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
    RowGroupMetaData,
};
use parquet::schema::types::SchemaDescriptor;

use super::error::{catch_decoder_panic, describe_read_error};
use super::footer::read_footer;
use super::input::InputFile;
use super::logical::{Converter, to_readable_type};
use super::schema::EmbeddedSchema;
use crate::arrow::{ArrowTable, BATCH_ROWS, Batches, Rows, Store};
use crate::input::MonitoredFile;
use crate::{Error, Result};

/// A Parquet file as a table.
pub type Parquet = ArrowTable<ParquetFile>;

/// A [`Store`] whose parts are the non-empty row groups of a file.
pub struct ParquetFile {
    name: String,
    pub(super) input: InputFile,
    pub(super) metadata: ParquetMetaData,
    /// The columns' declared types. Batches may have dictionaries or strings instead.
    pub(super) schema: SchemaRef,
    reader_metadata: ArrowReaderMetadata,
    converters: Vec<Converter>,
    pub(super) parts: Vec<Part>,
}

/// A non-empty row group.
pub struct Part {
    /// Its index among all row groups.
    pub row_group: usize,
    /// The index of its first row in the file.
    pub first_row: u64,
}

impl Parquet {
    /// Opens `file`, which error messages call `name`.
    pub(crate) fn open(name: &str, file: File) -> Result<Self> {
        let file = ParquetFile::open(name, file)?;
        let schema = file.schema.clone();
        Ok(Self::from_store(file, name, schema))
    }

    /// Checks that every column can be written as text.
    ///
    /// # Errors
    ///
    /// A column has a type whose stored values would be misleading. The message names it.
    pub(crate) fn check_text_support(&self) -> Result<()> {
        self.store.decode(|| Ok(decode_embedded_schema(&self.store.metadata)?))?;
        for (column, converter) in self.store.converters.iter().enumerate() {
            if let Some(name) = converter.find_unsupported_type() {
                let message = format!(
                    "of type {name}, which cannot be written as text; write a .parquet file instead"
                );
                return Err(self.column_error(column, message));
            }
        }
        Ok(())
    }
}

impl ParquetFile {
    /// Reads the footer of `file`, which error messages call `name`.
    pub(super) fn open(name: &str, file: File) -> Result<Self> {
        let file =
            MonitoredFile::new(file).map_err(|source| Error::Read { file: name.into(), source })?;
        let mut input = InputFile { file: Arc::new(file), max_page_bytes: 0 };
        let to_error = |problem| Error::File { file: name.into(), problem };
        let metadata = read_footer(&input).map_err(to_error)?;
        // Some writers understate the size of a chunk.
        let chunks = metadata.row_groups().iter().flat_map(RowGroupMetaData::columns);
        let max_chunk_bytes = chunks.map(|chunk| chunk.uncompressed_size()).fold(0, i64::max);
        input.max_page_bytes = (max_chunk_bytes as usize).saturating_mul(2).max(1 << 26);

        // The embedded schema is only a hint, and may not match the columns.
        let embedded = catch_decoder_panic(|| Ok(decode_embedded_schema(&metadata)?));
        let embedded = embedded.ok().flatten();
        let load = |hint| catch_decoder_panic(|| load_schemas(&metadata, hint));
        let (schema, reader_metadata) = load(embedded.as_ref().map(|embedded| &embedded.schema))
            .or_else(|_| load(None))
            .map_err(|error| to_error(describe_read_error(error)))?;
        let int128_leaves = embedded.map(|embedded| embedded.int128_leaves).unwrap_or_default();
        let parquet_schema = metadata.file_metadata().schema_descr();
        let converters = Converter::from_schema(schema.fields(), parquet_schema, &int128_leaves);

        let (mut parts, mut first_row) = (Vec::new(), 0_u64);
        for (index, row_group) in metadata.row_groups().iter().enumerate() {
            parts
                .extend((row_group.num_rows() > 0).then_some(Part { row_group: index, first_row }));
            first_row = first_row.saturating_add(row_group.num_rows() as u64);
        }
        let (name, schema) = (name.into(), Arc::new(schema));
        Ok(Self { name, input, metadata, schema, reader_metadata, converters, parts })
    }

    pub(super) fn get_parquet_schema(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }

    pub(super) fn get_row_group(&self, part: usize) -> &RowGroupMetaData {
        self.metadata.row_group(self.parts[part].row_group)
    }

    pub(super) fn count_rows(&self, part: usize) -> usize {
        self.get_row_group(part).num_rows() as usize
    }

    /// Returns the footer together with the page indexes.
    pub(super) fn read_page_indexes(&self) -> Result<ParquetMetaData> {
        let reader = ParquetMetaDataReader::new_with_metadata(self.metadata.clone())
            .with_page_index_policy(PageIndexPolicy::Optional);
        self.decode(|| Ok(reader.read_page_index_and_finish(&self.input)?.0))
    }

    /// Runs `decode`, which reads this file, and converts its errors and panics.
    pub(super) fn decode<T>(&self, decode: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
        catch_decoder_panic(decode).map_err(|error| self.to_read_error(error))
    }

    fn to_read_error(&self, reason: impl Display) -> Error {
        self.check_unchanged().err().unwrap_or_else(|| self.to_error(describe_read_error(reason)))
    }

    /// Returns an error whose message is the file name followed by `problem`.
    pub(super) fn to_error(&self, problem: String) -> Error {
        Error::File { file: self.name.clone(), problem }
    }

    /// Fails if the file has been modified since it was opened.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        match self.input.file.has_changed() {
            Ok(false) => Ok(()),
            Ok(true) => Err(Error::changed(&self.name)),
            Err(source) => Err(Error::Read { file: self.name.clone(), source }),
        }
    }
}

fn decode_embedded_schema(
    metadata: &ParquetMetaData,
) -> Result<Option<EmbeddedSchema>, ArrowError> {
    let mut key_values = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let entry = key_values.find(|entry| entry.key == ARROW_SCHEMA_META_KEY);
    entry.and_then(|entry| entry.value.as_deref()).map_or(Ok(None), EmbeddedSchema::decode)
}

/// Returns the declared Arrow schema of the file, and the metadata with which to read its batches.
fn load_schemas(
    metadata: &ParquetMetaData,
    hint: Option<&Schema>,
) -> Result<(Schema, ArrowReaderMetadata), ParquetError> {
    let file = metadata.file_metadata();
    let key_values = hint
        .map(|hint| vec![KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(hint))]);
    let schema = parquet_to_arrow_schema(file.schema_descr(), key_values.as_ref())?;
    if schema.fields().len() != file.schema().get_fields().len() {
        return Err(ParquetError::General("a column has no type".into()));
    }
    let readable = SchemaDescriptor::new(to_readable_type(&file.schema_descr().root_schema_ptr())?);
    let readable =
        FileMetaData::new(file.version(), file.num_rows(), None, key_values, readable.into(), None);
    let readable = Arc::new(ParquetMetaData::new(readable, metadata.row_groups().to_vec()));
    let reader_metadata = ArrowReaderMetadata::try_new(readable, ArrowReaderOptions::new())?;
    Ok((schema, request_dictionaries(&reader_metadata).unwrap_or(reader_metadata)))
}

/// Reads dictionary-encoded string columns as dictionary arrays, which avoids a lookup for each row.
fn request_dictionaries(reader_metadata: &ArrowReaderMetadata) -> Option<ArrowReaderMetadata> {
    let row_group = reader_metadata.metadata().row_groups().first()?;
    let mut fields = reader_metadata.schema().fields().to_vec();
    for (leaf, chunk) in row_group.columns().iter().enumerate() {
        let field = &mut fields[reader_metadata.parquet_schema().get_column_root_idx(leaf)];
        // A column that fell back to plain encoding takes more than two bytes a row.
        let bytes_per_row = chunk.uncompressed_size() / row_group.num_rows().max(1);
        let has_dictionary = chunk.dictionary_page_offset().is_some() && bytes_per_row <= 2;
        if field.data_type().is_string() && has_dictionary {
            let data_type = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
            Arc::make_mut(field).set_data_type(data_type);
        }
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(reader_metadata.metadata().clone(), options).ok()
}

impl Store for ParquetFile {
    fn row_count(&self) -> u64 {
        self.metadata.file_metadata().num_rows() as u64
    }

    fn part_count(&self) -> usize {
        self.parts.len()
    }

    fn get_part_size(&self, part: usize) -> u64 {
        self.get_row_group(part).compressed_size() as u64
    }

    fn read_batches<'a>(&'a self, part: usize, columns: &'a [usize]) -> Batches<'a> {
        let Part { row_group, mut first_row } = self.parts[part];
        let end_row = first_row.saturating_add(self.count_rows(part) as u64);
        let (input, metadata) = (self.input.clone(), self.reader_metadata.clone());
        let mask = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input, metadata)
            .with_row_groups(vec![row_group])
            .with_projection(mask)
            .with_batch_size(BATCH_ROWS);
        let mut reader = match self.decode(|| builder.build()) {
            Ok(reader) => reader,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        let convert = move |(array, &column): (&ArrayRef, &usize)| {
            self.converters[column].convert(array).map_err(|error| {
                let name = self.schema.field(column).name();
                self.to_error(format!("has a column \"{name}\" that cannot be read ({error})"))
            })
        };
        let mut read_next = move || {
            let batch = (self.decode(|| Ok(reader.next().transpose()?))?)
                .filter(|batch| batch.num_rows() as u64 <= end_row - first_row)
                .ok_or_else(|| self.to_read_error("a row group has the wrong number of rows"))?;
            let arrays = batch.columns().iter().zip(columns).map(convert);
            let rows = Rows { first_row, columns, arrays: arrays.collect::<Result<_>>()? };
            first_row += batch.num_rows() as u64;
            if first_row == end_row {
                self.check_unchanged()?;
            }
            Ok((rows, first_row < end_row))
        };
        let mut has_more = true;
        Box::new(std::iter::from_fn(move || {
            let next: Result<(Rows, bool)> = has_more.then(&mut read_next)?;
            has_more = matches!(next, Ok((_, true)));
            Some(next.map(|(rows, _)| rows))
        }))
    }
}

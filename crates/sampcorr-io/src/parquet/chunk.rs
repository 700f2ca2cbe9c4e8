//! An encoded column chunk: one leaf column of one row group.

use std::sync::Arc;

use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use parquet::column::page::PageReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::input::InputFile;

/// A column chunk that is ready to be written. All its offsets are relative to `storage`.
pub struct Chunk {
    pub storage: Storage,
    pub metadata: ColumnChunkMetaData,
    pub column_index: Option<ColumnIndexMetaData>,
    pub offset_index: Option<OffsetIndexMetaData>,
    pub bloom_filter: Option<Sbbf>,
}

/// The location of a chunk's pages.
pub enum Storage {
    File(InputFile),
    Memory(Bytes),
}

impl Chunk {
    /// References a chunk of `input`, whose footer is `file`, without decoding its pages.
    ///
    /// # Errors
    ///
    /// A page header is invalid, or the headers' value counts differ from the footer's.
    pub fn from_input(
        input: &InputFile,
        file: &ParquetMetaData,
        row_group: usize,
        leaf: usize,
    ) -> Result<Self> {
        let chunk = Self::new(Storage::File(input.clone()), input, file, row_group, leaf)?;
        let mut pages =
            SerializedPageReader::new(Arc::new(input.clone()), &chunk.metadata, 0, None)?;
        let mut value_count = 0_usize;
        while let Some(page) = pages.peek_next_page()? {
            value_count = value_count.saturating_add(page.num_levels.unwrap_or(0));
            pages.skip_next_page()?;
        }
        let (path, expected) = (chunk.metadata.column_path(), chunk.metadata.num_values());
        if value_count as i64 != expected {
            let message = format!("column {path} has {value_count} values, expected {expected}");
            return Err(ParquetError::General(message));
        }
        Ok(chunk)
    }

    /// References the first chunk of the in-memory file `bytes`, whose footer is `file`.
    pub fn from_bytes(bytes: Bytes, file: &ParquetMetaData) -> Result<Self> {
        Self::new(Storage::Memory(bytes.clone()), &bytes, file, 0, 0)
    }

    fn new(
        storage: Storage,
        reader: &impl ChunkReader,
        file: &ParquetMetaData,
        row_group: usize,
        leaf: usize,
    ) -> Result<Self> {
        let metadata = file.column_chunk(row_group, leaf)?;
        let page_index = file.page_index_for_row_group(row_group);
        Ok(Self {
            storage,
            column_index: page_index.column_index(leaf).cloned(),
            offset_index: page_index.offset_index(leaf).cloned(),
            bloom_filter: Sbbf::read_from_column_chunk(metadata, reader)?,
            metadata: metadata.clone(),
        })
    }
}

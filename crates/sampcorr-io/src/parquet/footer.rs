//! Reading, validating and encoding the file footer.

use std::io::{self, Write};

use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions,
    ParquetMetaDataReader, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::TrackedWrite;

use super::error::{catch_decoder_panic, describe_read_error};
use super::input::InputFile;

/// The first and last four bytes of a file with a plaintext footer.
pub const MAGIC: &[u8] = b"PAR1";
/// The first and last four bytes of a file with an encrypted footer.
pub const ENCRYPTED_MAGIC: &[u8] = b"PARE";

/// Reads and validates the footer of `input`.
///
/// # Errors
///
/// The file is truncated, encrypted, inconsistent or unsupported. The message is the predicate of
/// a sentence whose subject is the file name.
pub fn read_footer(input: &InputFile) -> Result<ParquetMetaData, String> {
    /// The nonce and tag that follow the plaintext footer of an encrypted file.
    const SIGNATURE_BYTES: usize = 28;
    const ENCRYPTED_MESSAGE: &str = "is an encrypted Parquet file; decrypt it first";
    let trailer = input.get_bytes(input.len().saturating_sub(8), 8).unwrap_or_default();
    let len = match trailer.split_first_chunk() {
        Some((len, MAGIC)) => u32::from_le_bytes(*len),
        Some((_, ENCRYPTED_MAGIC)) => return Err(ENCRYPTED_MESSAGE.into()),
        _ => return Err("is a truncated Parquet file, or is still being written".into()),
    };
    let footer_offset = (input.len().checked_sub(8 + u64::from(len)))
        .ok_or_else(|| describe_read_error("the footer length exceeds the file size"))?;
    let footer = input.get_bytes(footer_offset, len as usize).map_err(describe_read_error)?;
    let unsigned = &footer[..footer.len().saturating_sub(SIGNATURE_BYTES)];
    if unsigned.ends_with(&[0]) && ParquetMetaDataReader::decode_metadata(unsigned).is_ok() {
        return Err(ENCRYPTED_MESSAGE.into());
    }
    let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
    let decode = || ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options));
    let metadata = catch_decoder_panic(decode).map_err(describe_read_error)?;

    let mut row_groups = metadata.row_groups().to_vec();
    for row_group in row_groups.iter_mut().filter(|row_group| row_group.num_rows() != 0) {
        let row_count = row_group.num_rows();
        for chunk in row_group.columns_mut() {
            normalize_dictionary_offset(chunk).map_err(describe_read_error)?;
            validate_chunk(chunk, row_count, footer_offset)?;
        }
    }
    // Some writers leave the file's row count at 0. A count that is too high means lost rows.
    let file = metadata.file_metadata();
    let row_count = row_groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
    if row_count < file.num_rows() {
        let expected = file.num_rows();
        return Err(describe_read_error(format!("found {row_count} of {expected} rows")));
    }
    let file = FileMetaData::new(
        file.version(),
        row_count,
        file.created_by().map(String::from),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, row_groups))
}

/// Unsets a dictionary page offset that is 0 or not before the data. Writers use those for "none".
fn normalize_dictionary_offset(chunk: &mut ColumnChunkMetaData) -> Result<(), ParquetError> {
    let valid_offsets = 1..chunk.data_page_offset();
    if chunk.dictionary_page_offset().is_some_and(|offset| !valid_offsets.contains(&offset)) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(())
}

fn validate_chunk(
    chunk: &ColumnChunkMetaData,
    row_count: i64,
    footer_offset: u64,
) -> Result<(), String> {
    if chunk.file_path().is_some() {
        return Err("only references data in other Parquet files; name those instead".into());
    }
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    let pages = start..start.saturating_add(chunk.compressed_size());
    let is_in_bounds = start >= 0
        && pages.contains(&chunk.data_page_offset())
        && pages.end as u64 <= footer_offset;
    if !is_in_bounds || !(1..=chunk.num_values()).contains(&row_count) {
        let path = chunk.column_path();
        return Err(describe_read_error(format!("column {path} has invalid offsets or counts")));
    }
    Ok(())
}

/// Encodes the page indexes and the footer of a file whose row groups end at `offset`.
pub fn encode_footer(metadata: &ParquetMetaData, offset: usize) -> Result<Vec<u8>, ParquetError> {
    static PADDING: [u8; 1 << 16] = [0; 1 << 16];
    // The library derives file offsets from the number of bytes that it has written.
    let mut suffix = SuffixWriter { skip_count: offset, bytes: Vec::new() };
    let mut output = TrackedWrite::new(&mut suffix);
    while output.bytes_written() < offset {
        output.write_all(&PADDING[..PADDING.len().min(offset - output.bytes_written())])?;
    }
    ParquetMetaDataWriter::new_with_tracked(output, metadata).finish()?;
    let leaf_count = metadata.file_metadata().schema_descr().num_columns();
    set_type_defined_orders(&mut suffix.bytes, leaf_count);
    Ok(suffix.bytes)
}

/// Sets every column order in `footer` to `TYPE_ORDER`.
///
/// The library always declares newer orders for floats and INT96. Polars 1.9 then rejects the file,
/// and PyArrow 17 ignores the statistics, which are equally valid in the type-defined order.
/// The orders are the last field: Thrift unions of empty structs, whose first variant is `0x1C`.
fn set_type_defined_orders(footer: &mut [u8], leaf_count: usize) {
    /// The struct terminator, the footer length and the magic number.
    const TRAILER_BYTES: usize = 1 + 4 + 4;
    let end = footer.len() - TRAILER_BYTES;
    for order in footer[..end].as_rchunks_mut().1.iter_mut().rev().take(leaf_count) {
        if let [0x2C | 0x3C, 0, 0] = order {
            order[0] = 0x1C;
        }
    }
}

/// Discards the first `skip_count` bytes, and stores the rest.
struct SuffixWriter {
    skip_count: usize,
    bytes: Vec<u8>,
}

impl Write for SuffixWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let skip_count = self.skip_count.min(bytes.len());
        self.skip_count -= skip_count;
        self.bytes.extend(&bytes[skip_count..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! Positional reads of the input file, from any thread.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::input::MonitoredFile;

/// A thread-safe [`ChunkReader`]. The one for `File` shares a single cursor between threads.
#[derive(Clone)]
pub struct InputFile {
    pub file: Arc<MonitoredFile>,
    /// The maximum uncompressed size of a page.
    pub max_page_bytes: usize,
}

/// Reads a page header, and validates its sizes on the first read.
pub struct PageHeaderReader {
    input: InputFile,
    offset: u64,
    is_validated: bool,
}

impl Length for InputFile {
    fn len(&self) -> u64 {
        self.file.size()
    }
}

impl ChunkReader for InputFile {
    type T = BufReader<PageHeaderReader>;

    fn get_read(&self, offset: u64) -> Result<Self::T> {
        let reader = PageHeaderReader { input: self.clone(), offset, is_validated: false };
        Ok(BufReader::with_capacity(512, reader))
    }

    fn get_bytes(&self, offset: u64, len: usize) -> Result<Bytes> {
        if offset.saturating_add(len as u64) > self.len() {
            return Err(ParquetError::EOF(format!("{len} bytes at {offset} exceed the file size")));
        }
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes.into())
    }
}

impl Read for PageHeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.len().saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        self.input.file.read_exact_at(&mut buffer[..len], self.offset)?;
        let is_first_read = !std::mem::replace(&mut self.is_validated, true);
        if is_first_read && is_oversized(&buffer[..len], self.input.max_page_bytes) == Some(true) {
            return Err(io::Error::other("a page header declares an impossible size"));
        }
        self.offset += len as u64;
        Ok(len)
    }
}

/// Whether `header` declares more than `max_page_bytes`, or a dictionary with more entries than
/// bits. The library allocates that much before it reads the page. `None` if it cannot be parsed.
///
/// In Thrift's compact protocol, `0x15` starts an integer field with the next field id, and the
/// value is zigzag encoded. The fields are the page type, the two sizes, an optional checksum, and
/// a struct that starts with the value count.
fn is_oversized(mut header: &[u8], max_page_bytes: usize) -> Option<bool> {
    const DICTIONARY_PAGE: usize = 2;
    let page_type = read_integer_field(&mut header)?;
    let uncompressed_size = read_integer_field(&mut header)?;
    let compressed_size = read_integer_field(&mut header)?;
    if uncompressed_size > max_page_bytes || page_type != DICTIONARY_PAGE {
        return Some(uncompressed_size > max_page_bytes);
    }
    let _checksum = read_integer_field(&mut header);
    header.split_off_first()?;
    let entry_count = read_integer_field(&mut header)?;
    Some(entry_count / 8 > uncompressed_size.max(compressed_size.min(max_page_bytes)))
}

fn read_integer_field(bytes: &mut &[u8]) -> Option<usize> {
    *bytes = bytes.strip_prefix(&[0x15])?;
    let varint = bytes.split_off(..=bytes.iter().take(5).position(|&byte| byte < 0x80)?)?;
    Some(varint.iter().rev().fold(0, |value, &byte| value << 7 | usize::from(byte & 0x7F)) / 2)
}

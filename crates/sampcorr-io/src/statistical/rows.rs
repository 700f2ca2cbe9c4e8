//! Rows of a fixed length, in which every one of these formats holds its uncompressed data.

use std::io::{self, ErrorKind, Read};

use arrow_array::builder::LargeBinaryBuilder;

use super::cells::Cells;
use super::create_data_error;
use super::dictionary::Dictionary;
use super::store::{ColumnStore, EncodedPart, StoreBuilder};
use super::text::TextDecoder;
use crate::arrow::BATCH_ROWS;
use crate::pipeline;

/// The limits of a part, which bound the memory that a wide table needs.
const MAX_PART_CELLS: usize = 1 << 21;
const MAX_PART_BYTES: usize = 1 << 24;

/// How a file stores its rows.
#[derive(Clone, Copy)]
pub struct RowLayout {
    /// The length of a row in bytes.
    pub row_len: usize,
    /// The maximum length of the strings outside a row to which it refers.
    pub max_referenced_len: usize,
    pub is_big_endian: bool,
}

impl RowLayout {
    /// Returns the layout of rows of `row_len` bytes that contain all their cells.
    pub fn new(row_len: usize, is_big_endian: bool) -> Self {
        Self { row_len, max_referenced_len: 0, is_big_endian }
    }
}

/// Consecutive rows.
#[derive(Clone, Copy)]
pub struct FixedRows<'a> {
    pub bytes: &'a [u8],
    pub layout: RowLayout,
}

impl<'a> FixedRows<'a> {
    /// Iterates over the `len` bytes at `offset` in each row.
    pub fn iter_cells(self, offset: usize, len: usize) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.bytes.chunks_exact(self.layout.row_len).map(move |row| &row[offset..offset + len])
    }

    /// Applies `decode` to the `N` bytes at `offset` in each row, in little-endian order.
    #[inline]
    pub fn read_numbers<const N: usize>(
        self,
        offset: usize,
        decode: impl Fn([u8; N]) -> f64,
    ) -> Vec<f64> {
        let decode_cell = |cell: &[u8]| {
            let mut bytes: [u8; N] = cell.try_into().expect("a cell has N bytes");
            if self.layout.is_big_endian {
                bytes.reverse();
            }
            decode(bytes)
        };
        self.iter_cells(offset, N).map(decode_cell).collect()
    }
}

/// Converts each of `strings` to UTF-8 with `decoder`.
pub fn read_strings(
    strings: impl ExactSizeIterator<Item = impl AsRef<[u8]>>,
    decoder: TextDecoder,
) -> Cells {
    let mut builder = LargeBinaryBuilder::with_capacity(strings.len(), 8 * strings.len());
    strings.for_each(|string| match string.as_ref() {
        ascii if ascii.is_ascii() => builder.append_value(ascii),
        other => builder.append_value(decoder.decode(other)),
    });
    Cells::Strings(builder.finish())
}

/// Writes the result of `encode` for each of `values` to the start of the next of `cells`.
#[inline]
pub fn write_numbers<'a, const N: usize>(
    values: &[f64],
    cells: impl Iterator<Item = &'a mut [u8]>,
    encode: impl Fn(f64) -> [u8; N],
) {
    cells.zip(values).for_each(|(cell, &value)| cell[..N].copy_from_slice(&encode(value)));
}

/// Reads `row_count` rows from `input`, or without it all the rows, into a store for `dictionary`.
/// `decode` returns the cells of the variable at an index.
///
/// # Errors
///
/// There are no variables, `input` or `decode` fails, or the input ends early or within a row.
pub fn read_rows(
    dictionary: Dictionary,
    mut input: impl Read + Send,
    layout: RowLayout,
    row_count: Option<u64>,
    decode: impl Fn(FixedRows, usize) -> io::Result<Cells> + Sync,
) -> io::Result<ColumnStore> {
    let (row_len, variable_count) = (layout.row_len, dictionary.variables.len());
    if row_len == 0 || variable_count == 0 {
        return Err(create_data_error("it has no variables"));
    }
    let max_row_len = row_len + layout.max_referenced_len;
    let part_rows = (MAX_PART_CELLS / variable_count).min(MAX_PART_BYTES / max_row_len);
    let part_rows = part_rows.clamp(1, BATCH_ROWS) as u64;
    let mut remaining_count = row_count.unwrap_or(u64::MAX);
    let mut read_part = || {
        let expected_len = part_rows.min(remaining_count) as usize * row_len;
        let mut bytes = Vec::with_capacity(expected_len.min(MAX_PART_BYTES));
        let len = input.by_ref().take(expected_len as u64).read_to_end(&mut bytes)?;
        if len % row_len != 0 || len < expected_len && row_count.is_some() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        remaining_count -= (len / row_len) as u64;
        io::Result::Ok((len > 0).then_some(bytes))
    };
    let encode_part = |bytes: Vec<u8>| {
        let rows = FixedRows { bytes: &bytes, layout };
        EncodedPart::new(&dictionary, |index| decode(rows, index))
    };
    let mut builder = StoreBuilder::new(variable_count)?;
    pipeline::run_ordered(
        pipeline::choose_worker_count(row_count.is_none_or(|count| count > part_rows)),
        2,
        std::iter::from_fn(|| read_part().transpose()),
        encode_part,
        |part| builder.append_part(&part),
    )?;
    Ok(builder.finish(dictionary))
}

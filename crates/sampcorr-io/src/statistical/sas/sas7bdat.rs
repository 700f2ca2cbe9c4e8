//! Reads a `.sas7bdat` file. The library parses its pages and decompresses its rows.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::ControlFlow;

use encoding_rs::Encoding;
use sas7bdat::{ColumnMeta, Dataset, Endianness};

use super::{create_numeric_variable, decode_missing};
use crate::input::Spool;
use crate::statistical::rows::{FixedRows, RowLayout, read_rows, read_strings};
use crate::statistical::text::{TextDecoder, trim_padding};
use crate::statistical::{Cells, ColumnStore, Dictionary, Kind, Variable, create_data_error};

/// Decodes `file`, which is positioned at its start.
pub fn read_file(file: &File) -> io::Result<ColumnStore> {
    let dataset = open_dataset(file).map_err(create_data_error)?;
    let (metadata, columns) = (dataset.metadata(), dataset.columns());
    let (row_len, is_big_endian) =
        (metadata.row_len as usize, metadata.endianness == Endianness::Big);
    for ColumnMeta { name, offset, physical_width: width, logical_type, .. } in columns {
        let is_valid_width = !logical_type.is_numeric() || (2..=8).contains(width);
        if !is_valid_width || *offset as usize + *width as usize > row_len {
            return Err(create_data_error(format!(
                "variable {name} has an invalid offset or width"
            )));
        }
    }
    let encoding = metadata.encoding.as_ref().and_then(|it| Encoding::for_label(it.as_bytes()));
    let decoder = TextDecoder::new(encoding, [b""; 0]);
    let decode = |rows: FixedRows, index: usize| {
        let ColumnMeta { offset, physical_width, logical_type, .. } = columns[index];
        let cells = rows.iter_cells(offset as usize, physical_width as usize);
        Ok(match logical_type.is_numeric() {
            true => Cells::Numbers(cells.map(|cell| decode_number(cell, is_big_endian)).collect()),
            false => read_strings(cells.map(trim_padding), decoder),
        })
    };
    let dictionary = Dictionary {
        label: metadata.file_label.clone().unwrap_or_default(),
        variables: columns.iter().map(convert_variable).collect(),
        ..Dictionary::default()
    };
    let (spool, row_count) = copy_rows(&dataset)?;
    read_rows(
        dictionary,
        spool.rewind_file()?,
        RowLayout::new(row_len, is_big_endian),
        Some(row_count),
        decode,
    )
}

/// The library streams only from a path, which a temporary copy of a compressed input lacks.
#[cfg(unix)]
fn open_dataset(file: &File) -> sas7bdat::Result<Dataset> {
    let options =
        sas7bdat::OpenOptions::builder().io_backend(sas7bdat::IoBackendPreference::Buffered);
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
    Dataset::open_with(format!("/dev/fd/{descriptor}"), options.build())
}

#[cfg(not(unix))]
fn open_dataset(file: &File) -> sas7bdat::Result<Dataset> {
    Dataset::from_reader(file)
}

/// Copies the uncompressed rows of `dataset` to a temporary file, and returns it with their number.
fn copy_rows(dataset: &Dataset) -> io::Result<(Spool, u64)> {
    let (mut output, metadata) =
        (BufWriter::with_capacity(1 << 18, Spool::new()?), dataset.metadata());
    let (mut row_count, mut result) = (0, Ok(()));
    let scan_result = dataset.visit_raw_rows(|row| {
        row_count += 1;
        result = match row.bytes.get(..metadata.row_len as usize) {
            Some(bytes) => output.write_all(bytes),
            None => Err(create_data_error(format!("row {row_count} is too short"))),
        };
        Ok(if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    });
    result.and(scan_result.map_err(create_data_error))?;
    if row_count < metadata.row_count.saturating_sub(metadata.deleted_row_count) {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok((output.into_inner()?, row_count))
}

fn convert_variable(column: &ColumnMeta) -> Variable {
    let format = column.format.as_deref().unwrap_or_default();
    let base = match column.logical_type.is_numeric() {
        true => create_numeric_variable(format, column.format_width, column.format_digits),
        false => Variable { kind: Kind::Text, ..Variable::default() },
    };
    Variable { name: column.name.clone(), label: column.label.clone().unwrap_or_default(), ..base }
}

/// Decodes the most significant bytes of an `f64`. A missing value is a NaN with an inverted tag.
fn decode_number(cell: &[u8], is_big_endian: bool) -> f64 {
    let mut bytes = [0; 8];
    bytes[..cell.len()].copy_from_slice(cell);
    if !is_big_endian {
        bytes[..cell.len()].reverse();
    }
    let value = f64::from_be_bytes(bytes);
    if value.is_nan() { decode_missing(!bytes[2]) } else { value }
}

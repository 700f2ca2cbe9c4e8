//! Reads a SAS transport file of version 5 or 8.
//!
//! The library parses the metadata. Its record reader takes a short row of zeros for padding.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};

use sas_xport::sas::xport::{XportReader, XportSchema, XportVariable};
use sas_xport::sas::{SasFloat64, SasVariableType};

use super::{create_numeric_variable, decode_missing};
use crate::statistical::rows::{FixedRows, RowLayout, read_rows, read_strings};
use crate::statistical::text::{RAW, TextDecoder, restore_bytes, trim_padding};
use crate::statistical::{Cells, ColumnStore, Dictionary, Kind, Variable, create_data_error};

/// The file consists of records of this length, the last of which is padded with spaces.
const RECORD_LEN: usize = 80;

/// Decodes `file`, which is positioned at its start.
pub fn read_file(file: &File) -> io::Result<ColumnStore> {
    let mut input = BufReader::with_capacity(1 << 16, file);
    let schema = read_schema(&mut input)?;
    let labels = schema.variables().iter().map(|variable| restore_bytes(variable.full_label()));
    let decoder = TextDecoder::new(None, labels);
    let (mut variables, mut fields, mut row_len) = (Vec::new(), Vec::new(), 0);
    for variable in schema.variables() {
        let (is_text, len) = (is_text(variable), usize::from(variable.value_length()));
        if !is_text && !(2..=8).contains(&len) {
            return Err(create_data_error(format!("a numeric variable has {len} bytes")));
        }
        variables.push(convert_variable(variable, decoder));
        fields.push((is_text, row_len, len));
        row_len += len;
    }
    let decode = |rows: FixedRows, index: usize| {
        let (is_text, offset, len) = fields[index];
        let cells = rows.iter_cells(offset, len);
        Ok(match is_text {
            true => read_strings(cells.map(trim_padding), decoder),
            false => Cells::Numbers(cells.map(decode_number).collect()),
        })
    };
    let data_offset = input.stream_position()?;
    let row_count = count_rows(&mut input, row_len.max(1) as u64)?;
    input.seek(SeekFrom::Start(data_offset))?;
    let label = decoder.decode_raw(schema.dataset_label());
    let dictionary = Dictionary { label, variables, ..Dictionary::default() };
    read_rows(dictionary, input, RowLayout::new(row_len, true), Some(row_count), decode)
}

fn read_schema(input: &mut BufReader<&File>) -> io::Result<XportSchema> {
    let reader = XportReader::options().encoding(RAW).from_reader(input);
    let dataset = reader.and_then(XportReader::next_dataset).map_err(create_data_error)?;
    Ok(dataset.ok_or_else(|| create_data_error("it has no dataset"))?.schema().clone())
}

/// Returns the number of rows of `row_len` bytes in the rest of `input`. The file does not store it.
fn count_rows(input: &mut impl Read, row_len: u64) -> io::Result<u64> {
    let (mut record, mut data_len, mut padding_len) = (Vec::new(), 0, 0);
    while input.take(RECORD_LEN as u64).read_to_end(&mut record)? > 0 {
        if record.starts_with(b"HEADER RECORD*******MEMB") {
            let problem = "holds several SAS datasets; export each to a file of its own";
            return Err(io::Error::new(ErrorKind::Unsupported, problem));
        }
        if record.len() < RECORD_LEN {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        data_len += RECORD_LEN as u64;
        padding_len = record[1..].iter().rev().take_while(|&&byte| byte == b' ').count() as u64;
        record.clear();
    }
    let row_count = (data_len - padding_len).div_ceil(row_len);
    if row_count * row_len > data_len {
        Err(ErrorKind::UnexpectedEof.into())
    } else {
        Ok(row_count)
    }
}

fn is_text(variable: &XportVariable) -> bool {
    variable.value_type() == SasVariableType::Character
}

fn convert_variable(variable: &XportVariable, decoder: TextDecoder) -> Variable {
    let (width, decimal_places) = (variable.format_length(), variable.format_precision());
    let base = match is_text(variable) {
        true => Variable { kind: Kind::Text, ..Variable::default() },
        false => create_numeric_variable(variable.full_format(), width, decimal_places),
    };
    let [name, label] =
        [variable.full_name(), variable.full_label()].map(|it| decoder.decode_raw(it));
    Variable { name, label, ..base }
}

/// Decodes the leading bytes of an IBM hexadecimal float. A missing value has a zero fraction.
fn decode_number(cell: &[u8]) -> f64 {
    let mut bytes = [0; 8];
    bytes[..cell.len()].copy_from_slice(cell);
    match bytes {
        [tag @ (b'.' | b'_' | b'A'..=b'Z'), 0, 0, 0, 0, 0, 0, 0] => decode_missing(tag),
        [_, 0, 0, 0, 0, 0, 0, 0] => 0.0,
        _ => SasFloat64::from_be_bytes(bytes).into(),
    }
}

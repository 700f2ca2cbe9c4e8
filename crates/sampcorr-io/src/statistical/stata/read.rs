//! Reads a Stata file.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use dta::stata::dta::byte_order::ByteOrder;
use dta::stata::dta::dta_error::DtaError;
use dta::stata::dta::dta_reader::DtaReader;
use dta::stata::dta::header::Header;
use dta::stata::dta::release::Release;
use dta::stata::dta::schema::Schema;
use dta::stata::dta::value_label::ValueLabelSet;
use dta::stata::dta::variable_type::VariableType;
use foldhash::HashMap;

use super::long_strings::LongStrings;
use super::time::parse_format;
use super::{Characteristic, FileDetails, VariableDetails};
use crate::statistical::dictionary::ValueLabels;
use crate::statistical::rows::{FixedRows, RowLayout, read_rows, read_strings};
use crate::statistical::storage::{Storage, decode_long};
use crate::statistical::text::{RAW, TextDecoder, restore_bytes};
use crate::statistical::{Cells, ColumnStore, Dictionary, Kind, Variable, create_data_error};

/// The missing double of releases up to 105: 2^333.
const OLD_MISSING_DOUBLE: f64 = f64::from_bits(0x54C0_0000_0000_0000);

/// The sections of a file other than its rows. Their text is in the encoding [`RAW`].
struct Sections<'a> {
    header: Header,
    schema: Schema,
    characteristics: Vec<dta::stata::dta::characteristic::Characteristic>,
    data_offset: u64,
    long_strings: LongStrings<'a>,
    label_sets: Vec<ValueLabelSet>,
}

/// Decodes `file`, which is positioned at its start.
pub fn read_file(mut file: &File) -> io::Result<ColumnStore> {
    let sections = read_sections(file)?;
    let Sections { header, schema, long_strings, label_sets, .. } = &sections;
    let variable_labels = schema.variables().iter().map(|variable| variable.label());
    let value_labels = label_sets.iter().flat_map(|set| set.entries()).map(|entry| entry.label());
    let decoder = TextDecoder::new(None, variable_labels.chain(value_labels).map(restore_bytes));

    let (release, mut row_len) = (header.release(), 0);
    let fields = Vec::from_iter(schema.variables().iter().map(|variable| {
        let (variable_type, offset) = (variable.variable_type(), row_len);
        row_len += match variable_type {
            VariableType::FixedString(width) => width.into(),
            _ => get_storage(variable_type).map_or(8, Storage::width),
        };
        (variable_type, offset)
    }));
    let decode = |rows: FixedRows, index: usize| {
        let (variable_type, offset) = fields[index];
        if let Some(storage) = get_storage(variable_type) {
            let mut values = storage.decode(rows, offset, release >= Release::V113);
            if release <= Release::V105 {
                values
                    .iter_mut()
                    .filter(|it| **it == OLD_MISSING_DOUBLE)
                    .for_each(|it| *it = f64::NAN);
            }
            return Ok(Cells::Numbers(values));
        }
        let VariableType::FixedString(width) = variable_type else {
            let decoder = (!long_strings.is_binary(index)).then_some(decoder);
            return long_strings.read_cells(rows, offset, decoder);
        };
        let cells = rows.iter_cells(offset, width.into());
        Ok(read_strings(cells.map(|it| &it[..memchr::memchr(0, it).unwrap_or(it.len())]), decoder))
    };
    file.seek(SeekFrom::Start(sections.data_offset))?;
    let long_count = fields.iter().filter(|field| field.0 == VariableType::LongString).count();
    let layout = RowLayout {
        row_len,
        max_referenced_len: long_count * long_strings.get_max_len(),
        is_big_endian: header.byte_order() == ByteOrder::BigEndian,
    };
    let dictionary = build_dictionary(&sections, decoder);
    read_rows(dictionary, file, layout, Some(header.observation_count()), decode)
}

fn read_sections(mut file: &File) -> io::Result<Sections<'_>> {
    let reader = DtaReader::new().encoding(RAW).from_reader(file);
    let reader = reader.read_header().map_err(convert_error)?;
    let header = reader.header().clone();
    let (release, is_big_endian) = (header.release(), header.byte_order() == ByteOrder::BigEndian);
    if u64::from(header.variable_count()) > file.metadata()?.len() / 16 {
        return Err(ErrorKind::UnexpectedEof.into());
    }

    let mut reader = reader.read_schema().map_err(convert_error)?;
    let (schema, mut characteristics) = (reader.schema().clone(), Vec::new());
    loop {
        match release {
            _ if release.is_xml_like() => {
                check_entry_len(file, b"<characteristics>", b"<ch>", is_big_endian)?;
            }
            _ if release >= Release::V110 => match peek_bytes(file)?[..] {
                [2..=255, ..] => {
                    return Err(create_data_error("an expansion field has an unknown type"));
                }
                _ => check_entry_len(file, b"", &[1], is_big_endian)?,
            },
            _ => {}
        }
        let Some(entry) = reader.read_characteristic().map_err(convert_error)? else { break };
        characteristics.push(entry);
    }

    let mut reader = reader.into_record_reader().map_err(convert_error)?;
    reader.seek_to_record(0).map_err(convert_error)?;
    let data_offset = file.stream_position()?;
    reader.seek_to_record(header.observation_count()).map_err(convert_error)?;
    let long_strings = LongStrings::read(file, release, is_big_endian)?;

    let (mut reader, mut label_sets) = (reader.seek_value_labels().map_err(convert_error)?, vec![]);
    loop {
        if release >= Release::V108 {
            let entry_tag: &[u8] = if release.is_xml_like() { b"<lbl>" } else { b"" };
            check_entry_len(file, b"<value_labels>", entry_tag, is_big_endian)?;
        }
        let Some(set) = reader.read_value_label_set().map_err(convert_error)? else { break };
        label_sets.push(set);
    }
    if release.is_xml_like() && !peek_bytes(file)?.starts_with(b"</stata_dta>") {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(Sections { header, schema, characteristics, data_offset, long_strings, label_sets })
}

/// Returns the next bytes of `file`, enough for two tags and a length, without consuming them.
fn peek_bytes(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let len = file.take(32).read_to_end(&mut bytes)?;
    file.seek_relative(-(len as i64)).map(|()| bytes)
}

/// Fails if `file` continues with an optional `section_tag`, `entry_tag` and a length that exceeds
/// its own. The library allocates that many bytes before it reads them.
fn check_entry_len(
    file: &File,
    section_tag: &[u8],
    entry_tag: &[u8],
    is_big_endian: bool,
) -> io::Result<()> {
    let bytes = peek_bytes(file)?;
    let entry = bytes.strip_prefix(section_tag).unwrap_or(&bytes).strip_prefix(entry_tag);
    let Some(&len) = entry.and_then(|entry| entry.first_chunk()) else { return Ok(()) };
    let len = if is_big_endian { u32::from_be_bytes(len) } else { u32::from_le_bytes(len) };
    if u64::from(len) > file.metadata()?.len() {
        Err(ErrorKind::UnexpectedEof.into())
    } else {
        Ok(())
    }
}

fn convert_error(error: DtaError) -> io::Error {
    match error {
        DtaError::Io { source, .. } if source.kind() != ErrorKind::Other => source,
        error => create_data_error(error),
    }
}

fn get_storage(variable_type: VariableType) -> Option<Storage> {
    Some(match variable_type {
        VariableType::Byte => Storage::Byte,
        VariableType::Int => Storage::Int,
        VariableType::Long => Storage::Long,
        VariableType::Float => Storage::Float,
        VariableType::Double => Storage::Double,
        _ => return None,
    })
}

fn build_dictionary(sections: &Sections, decoder: TextDecoder) -> Dictionary {
    let Sections { header, schema, characteristics, long_strings, label_sets, .. } = sections;
    let decode = |text: &str| decoder.decode_raw(text);
    let label_sets: Vec<(String, ValueLabels)> = Vec::from_iter(label_sets.iter().map(|set| {
        let labels = set.entries().iter().map(|it| (decode_long(it.value()), decode(it.label())));
        (decode(set.name()), labels.collect())
    }));
    let labels_by_name: HashMap<_, _> = label_sets.iter().cloned().collect();
    let variables = schema.variables().iter().enumerate().map(|(index, variable)| {
        let (variable_type, format) = (variable.variable_type(), decode(variable.format()));
        let (kind, time_scale) = match (variable_type, parse_format(&format)) {
            (VariableType::LongString, _) if long_strings.is_binary(index) => (Kind::Bytes, None),
            (VariableType::LongString | VariableType::FixedString(_), _) => (Kind::Text, None),
            (_, Some((kind, time_scale))) => (kind, Some(time_scale)),
            (VariableType::Float, _) => (Kind::Single, None),
            _ => (Kind::Number, None),
        };
        let label_set = decode(variable.value_label_name());
        Variable {
            name: decode(variable.name()),
            label: decode(variable.label()),
            kind,
            time_scale: time_scale.unwrap_or_default(),
            min_storage: get_storage(variable_type).unwrap_or_default(),
            min_width: if let VariableType::FixedString(len) = variable_type {
                len.into()
            } else {
                0
            },
            fixed_format: parse_fixed_format(&format),
            value_labels: labels_by_name.get(&label_set).cloned().unwrap_or_default(),
            stata: Some(VariableDetails {
                format,
                label_set,
                is_long_string: variable_type == VariableType::LongString,
            }),
            ..Variable::default()
        }
    });
    let characteristics = characteristics.iter().map(|entry| Characteristic {
        owner: decode(entry.target().as_variable_name()),
        name: decode(entry.name()),
        value: decode(entry.value()),
    });
    let details = FileDetails {
        timestamp: header.timestamp().map(ToString::to_string).unwrap_or_default(),
        sort_keys: schema.sort_order().iter().map(|&index| index as usize).collect(),
        characteristics: characteristics.collect(),
        label_sets,
    };
    let (label, variables) = (decode(header.dataset_label()), variables.collect());
    Dictionary { label, variables, stata: Some(details), spss: None }
}

/// Returns the width and the decimal places of a `format` such as `%9.2f` or `%-12.0fc`.
fn parse_fixed_format(format: &str) -> Option<(u8, u8)> {
    let digits = format.trim_start_matches(['%', '-']).trim_end_matches('c').strip_suffix('f')?;
    let (width, decimal_places) = digits.split_once(['.', ','])?;
    width.parse().ok().zip(decimal_places.parse().ok())
}

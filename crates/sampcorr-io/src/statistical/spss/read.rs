//! Reads an SPSS file.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use foldhash::HashMap;

use super::compression::{BytecodeReader, ZlibReader};
use super::records::{FieldReader, Records, Segment};
use super::{
    DisplayFormat, FileDetails, HIGHEST, LOWEST, MAX_SEGMENT_WIDTH, MAX_STRING_WIDTH,
    SYSTEM_MISSING, VariableDetails, count_slots, iter_segment_widths, subtype,
};
use crate::statistical::rows::{FixedRows, RowLayout, read_rows, read_strings};
use crate::statistical::text::{TextDecoder, trim_padding};
use crate::statistical::time::TimeScale;
use crate::statistical::{Cells, ColumnStore, Dictionary, Kind, Variable, create_data_error};

/// The location of a variable.
#[derive(Clone, Copy)]
struct Field {
    /// The index of its first segment.
    segment: usize,
    /// The index of its first slot.
    slot: usize,
    /// The width of all its segments, or 0 for a number.
    width: usize,
}

/// Decodes `file`, which is positioned at its start.
pub fn read_file(file: &File) -> io::Result<ColumnStore> {
    let mut input = BufReader::with_capacity(1 << 16, file);
    let records = &Records::read(&mut input)?;
    let (fields, decoder) = (list_fields(records)?, create_decoder(records));
    let dictionary = build_dictionary(records, &fields, decoder)?;

    let Records { is_big_endian, bias, .. } = *records;
    let float_info = records.iter_extensions(subtype::FLOAT_INFO).find_map(|it| it.first_chunk());
    let missing = float_info.map_or(SYSTEM_MISSING, |&slot| records.decode_number(slot));
    let encode = if is_big_endian { f64::to_be_bytes } else { f64::to_le_bytes };
    let rows: Box<dyn Read + Send> = match records.compression {
        0 => Box::new(input),
        1 => Box::new(BytecodeReader::new(input, bias, missing, encode)),
        2 => {
            let mut header = FieldReader { input: &mut input, is_big_endian };
            let [_, trailer_offset, _] =
                [header.read_u64()?, header.read_u64()?, header.read_u64()?];
            let blocks_len = trailer_offset.saturating_sub(input.stream_position()?);
            let bytecode = ZlibReader::new(input.take(blocks_len))?;
            Box::new(BytecodeReader::new(bytecode, bias, missing, encode))
        }
        other => return Err(create_data_error(format!("the compression code is {other}"))),
    };
    let decode = |rows: FixedRows, index: usize| {
        let Field { slot, width, .. } = fields[index];
        let cells = rows.iter_cells(8 * slot, 8 * count_slots(width));
        Ok(match width {
            0 => Cells::Numbers(rows.read_numbers(8 * slot, |bytes| {
                let value = f64::from_le_bytes(bytes);
                if value == missing || value == SYSTEM_MISSING { f64::NAN } else { value }
            })),
            1..=MAX_SEGMENT_WIDTH => {
                read_strings(cells.map(|it| trim_padding(&it[..width])), decoder)
            }
            _ => read_strings(cells.map(|cell| join_segments(cell, width)), decoder),
        })
    };
    let layout = RowLayout::new(8 * records.slot_count, is_big_endian);
    let row_count = u64::try_from(records.row_count).ok().filter(|&count| count > 0);
    read_rows(dictionary, rows, layout, row_count, decode)
}

/// Returns the string of `width` whose segments are `cell`.
fn join_segments(cell: &[u8], width: usize) -> Vec<u8> {
    let mut string = Vec::with_capacity(cell.len());
    for segment in cell.chunks(MAX_SEGMENT_WIDTH + 1) {
        string.extend(&segment[..segment.len().min(MAX_SEGMENT_WIDTH)]);
    }
    string.truncate(trim_padding(&string[..width]).len());
    string
}

/// Returns the pairs `KEY=VALUE` of the extension records of `subtype`, by upper-case key.
fn parse_pairs(records: &Records, subtype: i32) -> HashMap<Vec<u8>, &[u8]> {
    let pairs = records.iter_extensions(subtype).flat_map(|it| it.split(|&byte| byte == b'\t'));
    let pairs = pairs.filter_map(|pair| {
        let (key, value) = pair.split_at(memchr::memchr(b'=', pair)?);
        Some((to_key(key), trim_padding(&value[1..])))
    });
    pairs.collect()
}

fn to_key(short_name: &[u8]) -> Vec<u8> {
    trim_padding(short_name).to_ascii_uppercase()
}

/// Combines the segments of `records` into variables.
fn list_fields(records: &Records) -> io::Result<Vec<Field>> {
    let widths = parse_pairs(records, subtype::STRING_WIDTHS);
    let (mut fields, mut index) = (Vec::new(), 0);
    while let Some(segment) = records.segments.get(index) {
        let full_width = (widths.get(&to_key(&segment.short_name)))
            .and_then(|text| str::from_utf8(text).ok()?.parse().ok())
            .filter(|width| {
                segment.width > 0 && (MAX_SEGMENT_WIDTH..=MAX_STRING_WIDTH).contains(width)
            });
        let (slot, width) = (segment.slot, full_width.unwrap_or(segment.width));
        fields.push(Field { segment: index, slot, width });
        index += iter_segment_widths(width).count();
        let end = records.segments.get(index).map_or(records.slot_count, |next| next.slot);
        if end != slot + count_slots(width) {
            let message = format!("variable {} does not have its declared width", fields.len());
            return Err(create_data_error(message));
        }
    }
    Ok(fields)
}

fn create_decoder(records: &Records) -> TextDecoder {
    let read_code_page = |info: &[u8]| {
        let code_page = records.create_reader(info.get(28..)?).read_i32().ok()?;
        codepage::to_encoding(code_page.try_into().ok()?)
    };
    let declared = (records.iter_extensions(subtype::ENCODING).find_map(Encoding::for_label))
        .or_else(|| records.iter_extensions(subtype::INTEGER_INFO).find_map(read_code_page));
    let value_labels = records.label_sets.iter().flat_map(|set| &set.labels).map(|label| &label.1);
    TextDecoder::new(declared, records.segments.iter().map(|it| &it.label).chain(value_labels))
}

fn build_dictionary(
    records: &Records,
    fields: &[Field],
    decoder: TextDecoder,
) -> io::Result<Dictionary> {
    let decode = |bytes: &[u8]| decoder.decode(trim_padding(bytes));
    let (long_names, displays) =
        (parse_pairs(records, subtype::LONG_NAMES), read_displays(records));
    let mut variables = Vec::from_iter(fields.iter().map(|field| {
        let segment = &records.segments[field.segment];
        let name = long_names.get(&to_key(&segment.short_name)).copied();
        let mut details = VariableDetails {
            short_name: trim_padding(&segment.short_name).into(),
            formats: segment.formats,
            display: displays.get(field.segment).copied(),
            ..VariableDetails::default()
        };
        let base = if field.width == 0 {
            create_numeric_variable(records, segment)
        } else {
            details.missing_strings = segment.missing_values.iter().map(|it| decode(it)).collect();
            Variable { kind: Kind::Text, min_width: field.width, ..Variable::default() }
        };
        let (name, label) = (decode(name.unwrap_or(&segment.short_name)), decode(&segment.label));
        Variable { name, label, spss: Some(details), ..base }
    }));
    let find_variable =
        |slot: usize| fields.binary_search_by_key(&slot, |field| field.slot + 1).ok();
    for set in &records.label_sets {
        let labels = set.labels.iter().map(|(key, label)| (*key, decode(label)));
        let numbers = Arc::from_iter(labels.clone().map(|it| (records.decode_number(it.0), it.1)));
        let strings = Arc::from_iter(labels.map(|(key, label)| (decode(&key), label)));
        for index in set.slots.iter().filter_map(|&slot| find_variable(slot)) {
            match &mut variables[index] {
                Variable { kind: Kind::Text, spss: Some(it), .. } => {
                    it.string_labels = strings.clone()
                }
                variable => variable.value_labels = numbers.clone(),
            }
        }
    }
    read_string_definitions(records, &mut variables, &decode)
        .map_err(|_| create_data_error("the labels or missing values of a string are invalid"))?;

    let extensions = subtype::COPIED.into_iter().flat_map(|subtype| {
        records.iter_extensions(subtype).map(move |content| (subtype, content.to_vec()))
    });
    let details = FileDetails {
        encoding: if let TextDecoder::Declared(encoding) = decoder { encoding } else { UTF_8 },
        timestamp: records.timestamp,
        weight: find_variable(records.weight_slot as usize),
        document: records.document.clone(),
        extensions: extensions.collect(),
    };
    Ok(Dictionary { label: decode(&records.label), variables, stata: None, spss: Some(details) })
}

fn create_numeric_variable(records: &Records, segment: &Segment) -> Variable {
    let DisplayFormat { code, width, decimal_places } = segment.formats[0];
    let (kind, time_scale) = match code {
        // ADATE, JDATE, MOYR, QYR, WKYR, EDATE and SDATE
        DisplayFormat::DATE | 23 | 24 | 28..=30 | 38 | 39 => (Kind::Date, TimeScale::SPSS_SECONDS),
        // YMDHMS
        DisplayFormat::DATETIME | 41 => (Kind::Timestamp, TimeScale::SPSS_SECONDS),
        // DTIME and MTIME
        DisplayFormat::TIME | 25 | 40 => (Kind::Time, TimeScale::SECONDS),
        _ => (Kind::Number, TimeScale::default()),
    };
    let mut values = segment.missing_values.iter().map(|&slot| match records.decode_number(slot) {
        ..=LOWEST => f64::NEG_INFINITY,
        HIGHEST.. => f64::INFINITY,
        value => value,
    });
    let range = segment.has_missing_range.then(|| Some(values.next()?..=values.next()?)).flatten();
    let ranges = range.into_iter().chain(values.map(|value| value..=value));
    Variable {
        kind,
        time_scale,
        fixed_format: (code == DisplayFormat::FIXED).then_some((width, decimal_places)),
        missing_ranges: ranges.filter(|range| !range.is_empty()).collect(),
        ..Variable::default()
    }
}

/// Returns the display parameters of each segment, or none if the record does not match them.
fn read_displays(records: &Records) -> Vec<[i32; 3]> {
    let content = records.iter_extensions(subtype::DISPLAY).next().unwrap_or_default();
    let mut reader = records.create_reader(content);
    let values = Vec::from_iter(std::iter::from_fn(|| reader.read_i32().ok()));
    match records.segments.len() {
        count if values.len() == 3 * count => values.as_chunks().0.into(),
        count if values.len() == 2 * count => {
            values.chunks(2).map(|it| [it[0], 8, it[1]]).collect()
        }
        _ => Vec::new(),
    }
}

/// Adds the value labels and the missing values of strings wider than a slot to `variables`.
fn read_string_definitions(
    records: &Records,
    variables: &mut [Variable],
    decode: &impl Fn(&[u8]) -> String,
) -> io::Result<()> {
    let strings = variables.iter_mut().filter(|variable| variable.kind == Kind::Text);
    let mut details_by_name: HashMap<_, _> =
        strings.filter_map(|it| Some((it.name.to_uppercase(), it.spss.as_mut()?))).collect();
    let read_text =
        |reader: &mut FieldReader<&[u8]>| reader.read_counted_bytes().map(|it| decode(&it));
    for content in records.iter_extensions(subtype::STRING_LABELS) {
        let reader = &mut records.create_reader(content);
        while !reader.input.is_empty() {
            let (name, _width) = (read_text(reader)?, reader.read_i32()?);
            let labels =
                (0..reader.read_count()?).map(|_| Ok((read_text(reader)?, read_text(reader)?)));
            let labels = labels.collect::<io::Result<Vec<_>>>()?;
            if let Some(details) = details_by_name.get_mut(&name.to_uppercase()) {
                details.string_labels = labels.into();
            }
        }
    }
    for content in records.iter_extensions(subtype::MISSING_STRINGS) {
        let reader = &mut records.create_reader(content);
        while !reader.input.is_empty() {
            let (name, [count]) = (read_text(reader)?, reader.read_array()?);
            let (len_field, mut values) = (reader.read_array::<4>()?, Vec::new());
            let len = records.create_reader(&len_field).read_count()?;
            for _ in 0..count {
                // Some writers repeat the length before each value.
                reader.input = reader.input.strip_prefix(&len_field).unwrap_or(reader.input);
                values.push(decode(&reader.read_bytes(len)?));
            }
            if let Some(details) = details_by_name.get_mut(&name.to_uppercase()) {
                details.missing_strings = values.into_iter().take(3).collect();
            }
        }
    }
    Ok(())
}

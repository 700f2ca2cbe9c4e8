//! Writes a Stata file of release 118, or of 119 if it has too many variables for that.

use std::io::Write;

use dta::stata::dta::release::Release;

use super::long_strings::{BINARY_TYPE, TEXT_TYPE, get_variable_len};
use super::{Characteristic, FileDetails};
use crate::arrow::Store;
use crate::statistical::storage::{Storage, encode_long};
use crate::statistical::text::{truncate_bytes, truncate_chars};
use crate::statistical::{Cells, ColumnStore, Dictionary, Kind, Variable};
use crate::{Error, Result};

const MAX_VARIABLES_118: usize = 32_767;
const MAX_FIXED_WIDTH: usize = 2045;
const MAX_LABEL_CHARS: usize = 80;
const MAX_VALUE_LABEL_BYTES: usize = 32_000;
const MAX_CHARACTERISTIC_BYTES: usize = 67_783;

/// The lengths of the fields that hold null-terminated text.
const NAME_LEN: usize = 129;
const FORMAT_LEN: usize = 57;
const LABEL_LEN: usize = 321;

/// The length of a long string's header: `GSO`, the variable, the row, the type and the length.
const LONG_STRING_HEADER_LEN: u64 = 20;

#[derive(Clone, Copy, PartialEq)]
enum ColumnType {
    Number(Storage),
    FixedString(usize),
    LongString,
}

impl ColumnType {
    /// Returns the type of `variable`, or `None` if it has a number that Stata cannot hold.
    fn select(variable: &Variable) -> Option<Self> {
        let width = variable.min_width.max(variable.summary.max_len).max(1);
        let is_long = variable.stata.as_ref().is_some_and(|details| details.is_long_string);
        Some(match variable.kind {
            Kind::Text if !is_long && width <= MAX_FIXED_WIDTH => Self::FixedString(width),
            Kind::Text | Kind::Bytes => Self::LongString,
            _ => Self::Number(variable.min_storage.widen(&variable.summary)?),
        })
    }

    fn width(self) -> usize {
        match self {
            Self::Number(storage) => storage.width(),
            Self::FixedString(width) => width,
            Self::LongString => 8,
        }
    }

    fn to_code(self) -> u16 {
        match self {
            Self::Number(storage) => 65_530 - storage as u16,
            Self::FixedString(width) => width as u16,
            Self::LongString => 32_768,
        }
    }
}

/// Writes `store` to `output`. Messages call the table `name`.
///
/// # Errors
///
/// A column has an infinity or another number beyond Stata's range, or `output` fails.
pub fn write_file(name: &str, store: &ColumnStore, output: &mut (dyn Write + Send)) -> Result<()> {
    let variables = &store.dictionary.variables;
    let select_type = |variable: &Variable| {
        let problem = format!(
            "has an infinite value, or one above 8.9e307, in column \"{}\", which a Stata file \
             cannot hold; write a .parquet or .csv file instead",
            variable.name
        );
        ColumnType::select(variable).ok_or_else(|| Error::File { file: name.into(), problem })
    };
    let types: Vec<_> = variables.iter().map(select_type).collect::<Result<_>>()?;
    let release = if types.len() > MAX_VARIABLES_118 { Release::V119 } else { Release::V118 };
    let details = store.dictionary.stata.clone().unwrap_or_else(|| create_details(variables));
    let mut long_columns = store.list_columns();
    long_columns.retain(|&column| types[column] == ColumnType::LongString);

    let row_len: usize = types.iter().map(|it| it.width()).sum();
    let long_strings_len = long_columns.iter().map(|&column| {
        let Variable { summary, kind, .. } = &variables[column];
        let overhead = LONG_STRING_HEADER_LEN + u64::from(*kind == Kind::Text);
        summary.total_len + overhead * summary.nonempty_count
    });
    let header = encode_header(store, &details, release);
    let descriptors = encode_descriptors(&store.dictionary, &details, &types, release);
    let value_labels = encode_value_labels(&details);
    let section_lens = [header.len(), "<map></map>".len() + 14 * 8]
        .into_iter()
        .chain(descriptors.iter().map(Vec::len))
        .map(|len| len as u64)
        .chain([
            "<data></data>".len() as u64 + store.row_count() * row_len as u64,
            "<strls></strls>".len() as u64 + long_strings_len.sum::<u64>(),
            value_labels.len() as u64,
            "</stata_dta>".len() as u64,
        ]);
    let (mut map, mut offset) = (vec![0; 8], 0);
    for len in section_lens {
        offset += len;
        map.extend(offset.to_le_bytes());
    }

    let mut write = |bytes: Vec<u8>| output.write_all(&bytes).map_err(Error::Write);
    write([header, add_tags("map", &map), descriptors.concat(), b"<data>".into()].concat())?;
    let encode_part = |first_row, cells: Vec<_>| encode_rows(first_row, &cells, &types, release);
    store.map_parts(&store.list_columns(), encode_part, &mut write)?;
    write(b"</data><strls>".into())?;
    if !long_columns.is_empty() {
        let encode_part = |first_row, cells: Vec<_>| {
            encode_long_strings(first_row, &cells, &long_columns, variables)
        };
        store.map_parts(&long_columns, encode_part, &mut write)?;
    }
    write([b"</strls>", &value_labels[..], b"</stata_dta>"].concat())
}

/// Returns the details for `variables` of another format. A list of value labels has the name of
/// its variable, and a note has the whole of a variable label that is too long.
fn create_details(variables: &[Variable]) -> FileDetails {
    let mut details = FileDetails::default();
    for Variable { name, label, value_labels, .. } in variables {
        if !value_labels.is_empty() {
            details.label_sets.push((name.clone(), value_labels.clone()));
        }
        if label.chars().count() > MAX_LABEL_CHARS {
            let notes = [("note0", "1"), ("note1", label)].map(|(key, value)| Characteristic {
                owner: name.clone(),
                name: key.into(),
                value: value.into(),
            });
            details.characteristics.extend(notes);
        }
    }
    details
}

fn add_tags(tag: &str, content: &[u8]) -> Vec<u8> {
    [format!("<{tag}>").as_bytes(), content, format!("</{tag}>").as_bytes()].concat()
}

/// Returns `text` in a null-terminated field of `len` bytes.
fn pad_text(text: &str, len: usize) -> Vec<u8> {
    let mut bytes = truncate_bytes(text, len - 1).as_bytes().to_vec();
    bytes.resize(len, 0);
    bytes
}

/// Returns the number of bytes of a variable count or index in `release`.
fn get_index_len(release: Release) -> usize {
    if release == Release::V119 { 4 } else { 2 }
}

fn encode_header(store: &ColumnStore, details: &FileDetails, release: Release) -> Vec<u8> {
    let Dictionary { label, variables, .. } = &store.dictionary;
    let (label, timestamp) = (truncate_chars(label, MAX_LABEL_CHARS), &details.timestamp);
    let fields = [
        add_tags("release", (release as u8).to_string().as_bytes()),
        add_tags("byteorder", b"LSF"),
        add_tags("K", &variables.len().to_le_bytes()[..get_index_len(release)]),
        add_tags("N", &store.row_count().to_le_bytes()),
        add_tags("label", &[&(label.len() as u16).to_le_bytes(), label.as_bytes()].concat()),
        add_tags("timestamp", &[&[timestamp.len() as u8], timestamp.as_bytes()].concat()),
    ];
    [b"<stata_dta>".into(), add_tags("header", &fields.concat())].concat()
}

/// Returns the sections between the map and the data.
fn encode_descriptors(
    Dictionary { variables, .. }: &Dictionary,
    details: &FileDetails,
    types: &[ColumnType],
    release: Release,
) -> [Vec<u8>; 7] {
    let encode_section = |tag, encode: &dyn Fn(&Variable, ColumnType) -> Vec<u8>| {
        let entries = variables.iter().zip(types).flat_map(|(it, &column)| encode(it, column));
        add_tags(tag, &Vec::from_iter(entries))
    };
    let index_len = get_index_len(release);
    let sort_keys = details.sort_keys.iter().map(|key| key + 1);
    let mut sort_list =
        Vec::from_iter(sort_keys.flat_map(|key| key.to_le_bytes().into_iter().take(index_len)));
    sort_list.resize((variables.len() + 1) * index_len, 0);
    let characteristics = details.characteristics.iter().flat_map(|entry| {
        let value = truncate_bytes(&entry.value, MAX_CHARACTERISTIC_BYTES);
        let fields = [(&*entry.owner, NAME_LEN), (&entry.name, NAME_LEN), (value, value.len() + 1)];
        let fields = fields.map(|(text, len)| pad_text(text, len)).concat();
        add_tags("ch", &[&(fields.len() as u32).to_le_bytes(), &fields[..]].concat())
    });
    [
        encode_section("variable_types", &|_, column| column.to_code().to_le_bytes().into()),
        encode_section("varnames", &|variable, _| pad_text(&variable.name, NAME_LEN)),
        add_tags("sortlist", &sort_list),
        encode_section("formats", &|it, column| pad_text(&select_format(it, column), FORMAT_LEN)),
        encode_section("value_label_names", &|variable, _| match &variable.stata {
            Some(details) => pad_text(&details.label_set, NAME_LEN),
            None if variable.value_labels.is_empty() => pad_text("", NAME_LEN),
            None => pad_text(&variable.name, NAME_LEN),
        }),
        encode_section("variable_labels", &|variable, _| {
            pad_text(truncate_chars(&variable.label, MAX_LABEL_CHARS), LABEL_LEN)
        }),
        add_tags("characteristics", &Vec::from_iter(characteristics)),
    ]
}

fn select_format(variable: &Variable, column_type: ColumnType) -> String {
    if let Some(details) = &variable.stata {
        return details.format.clone();
    }
    match (variable.kind, column_type, variable.fixed_format) {
        (_, ColumnType::FixedString(width), _) => format!("%{}s", width.max(9)),
        (_, ColumnType::LongString, _) => "%9s".into(),
        (Kind::Date, ..) => "%td".into(),
        (Kind::Timestamp, ..) => "%tc".into(),
        (Kind::Time, ..) => "%tcHH:MM:SS".into(),
        (_, _, Some((width, places))) if places < width => format!("%{width}.{places}f"),
        (_, ColumnType::Number(storage), _) => {
            format!("%{}.0g", [8, 8, 12, 9, 10][storage as usize])
        }
    }
}

fn encode_value_labels(details: &FileDetails) -> Vec<u8> {
    let mut section = Vec::new();
    for (name, labels) in &details.label_sets {
        let mut labels = Vec::from_iter(labels.iter().map(|(key, it)| (encode_long(*key), it)));
        labels.sort_by_key(|label| label.0);
        labels.dedup_by_key(|label| label.0);
        let (mut offsets, mut text) = (Vec::new(), Vec::new());
        for (_, label) in &labels {
            offsets.push(text.len() as i32);
            text.extend(truncate_bytes(label, MAX_VALUE_LABEL_BYTES).bytes().chain([0]));
        }
        let keys = labels.iter().map(|label| label.0);
        let integers =
            [labels.len() as i32, text.len() as i32].into_iter().chain(offsets).chain(keys);
        let table = Vec::from_iter(integers.flat_map(i32::to_le_bytes).chain(text));
        let len = (table.len() as u32).to_le_bytes().into();
        section
            .extend(add_tags("lbl", &[len, pad_text(name, NAME_LEN), vec![0; 3], table].concat()));
    }
    add_tags("value_labels", &section)
}

/// Returns the rows of `columns`, the first of which is `first_row` of the table.
fn encode_rows(
    first_row: u64,
    columns: &[Cells],
    types: &[ColumnType],
    release: Release,
) -> Vec<u8> {
    let row_len = types.iter().map(|it| it.width()).sum();
    let (mut bytes, mut offset) = (vec![0; columns[0].len() * row_len], 0);
    for ((column, &column_type), variable) in columns.iter().zip(types).zip(1_u64..) {
        let cells = bytes.chunks_exact_mut(row_len).map(|row| &mut row[offset..]);
        match (column, column_type) {
            (Cells::Numbers(values), ColumnType::Number(storage)) => storage.encode(values, cells),
            (Cells::Strings(strings), ColumnType::FixedString(_)) => {
                for (cell, string) in cells.zip(strings.iter().flatten()) {
                    cell[..string.len()].copy_from_slice(string);
                }
            }
            (Cells::Strings(strings), _) => {
                for ((cell, len), row) in
                    cells.zip(strings.offsets().lengths()).zip(first_row + 1..)
                {
                    let reference = row << (8 * get_variable_len(release)) | variable;
                    cell[..8].copy_from_slice(&if len > 0 { reference } else { 0 }.to_le_bytes());
                }
            }
            (Cells::Numbers(_), _) => unreachable!("numbers have a numeric type"),
        }
        offset += column_type.width();
    }
    bytes
}

/// Returns the non-empty strings of `columns`, which belong to the `variables` at `indices`, by row.
fn encode_long_strings(
    first_row: u64,
    columns: &[Cells],
    indices: &[usize],
    variables: &[Variable],
) -> Vec<u8> {
    let mut bytes = Vec::new();
    for row in 0..columns[0].len() {
        for (column, &index) in columns.iter().zip(indices) {
            let Cells::Strings(strings) = column else { continue };
            let (string, is_text) = (strings.value(row), variables[index].kind == Kind::Text);
            if !string.is_empty() {
                bytes.extend(b"GSO");
                bytes.extend((index as u32 + 1).to_le_bytes());
                bytes.extend((first_row + row as u64 + 1).to_le_bytes());
                bytes.push(if is_text { TEXT_TYPE } else { BINARY_TYPE });
                bytes.extend((string.len() as u32 + u32::from(is_text)).to_le_bytes());
                bytes.extend(string.iter().chain(is_text.then_some(&0)));
            }
        }
    }
    bytes
}

//! Writes an SPSS file.

use std::io::Write;

use encoding_rs::{Encoding, UTF_8};
use foldhash::HashSet;

use super::compression::{BIAS, encode_bytecode, write_zlib_blocks};
use super::{
    DisplayFormat, HIGHEST, LOWEST, MAX_SEGMENT_WIDTH, MAX_STRING_WIDTH, SYSTEM_MISSING,
    VariableDetails, count_segment_slots, count_slots, iter_segment_widths, record_type, subtype,
};
use crate::arrow::Store;
use crate::input::Spool;
use crate::statistical::rows::write_numbers;
use crate::statistical::text::truncate_bytes;
use crate::statistical::{Cells, ColumnStore, Dictionary, Kind, Variable};
use crate::{Error, Result};

const MAX_LABEL_LEN: usize = 256;
const MAX_VALUE_LABEL_LEN: usize = 255;

/// A variable as it is written.
struct Column<'a> {
    variable: &'a Variable,
    details: VariableDetails,
    /// 0 for a number.
    width: usize,
    /// The index of its first slot.
    slot: usize,
    /// The name of each segment.
    short_names: Vec<Vec<u8>>,
}

/// Writes `store` to `output` as bytecode, in zlib blocks if `is_zlib`. Messages call the table
/// `name`.
///
/// # Errors
///
/// A string is too long for the format, or `output` fails.
pub fn write_file(
    name: &str,
    store: &ColumnStore,
    is_zlib: bool,
    output: &mut (dyn Write + Send),
) -> Result<()> {
    let (dictionary, columns) = (&store.dictionary, list_columns(&store.dictionary));
    if let Some(Column { variable, width, .. }) =
        columns.iter().find(|it| it.width > MAX_STRING_WIDTH)
    {
        let problem = format!(
            "has a text of {width} bytes in column \"{}\", but an SPSS file holds at most \
             {MAX_STRING_WIDTH}; write a .dta, .parquet or .csv file instead",
            variable.name
        );
        return Err(Error::File { file: name.into(), problem });
    }
    let slots = columns.iter().flat_map(|it| vec![it.width == 0; count_slots(it.width)]);
    let (is_numeric, encoding) = (Vec::from_iter(slots), dictionary.get_encoding());

    let mut records = RecordWriter { bytes: Vec::new(), encoding };
    records.add_header(store, &columns, is_zlib);
    columns.iter().for_each(|column| records.add_variable(column));
    columns.iter().for_each(|column| records.add_value_labels(column));
    records.add_extensions(store, &columns);
    records.add_integers([record_type::END, 0]);
    output.write_all(&records.bytes).map_err(Error::Write)?;

    let write_bytecode = |output: &mut (dyn Write + Send)| {
        let encode_part = |_, cells: Vec<Cells>| {
            encode_bytecode(&encode_rows(&cells, &columns, is_numeric.len(), encoding), &is_numeric)
        };
        let write = |bytes: Vec<u8>| output.write_all(&bytes).map_err(Error::Write);
        store.map_parts(&store.list_columns(), encode_part, write)
    };
    if !is_zlib {
        return write_bytecode(output);
    }
    let mut bytecode = Spool::new().map_err(Error::Write)?;
    write_bytecode(&mut bytecode)?;
    write_zlib_blocks(&bytecode, records.bytes.len() as u64, output).map_err(Error::Write)
}

fn list_columns<'a>(dictionary: &'a Dictionary) -> Vec<Column<'a>> {
    let variables = &dictionary.variables;
    let to_key = |variable: &Variable| variable.name.to_ascii_uppercase().into_bytes();
    let old_names = variables.iter().filter_map(|it| Some(it.spss.as_ref()?.short_name.clone()));
    let reserved_names: HashSet<_> = variables.iter().map(to_key).chain(old_names).collect();
    let mut new_names = (1..).map(|number| format!("V{number}").into_bytes());
    let mut new_names = new_names.by_ref().filter(|name| !reserved_names.contains(name));
    let (mut used_names, mut slot_count) = (HashSet::default(), 0);
    let create_column = |variable: &'a Variable| {
        let Variable { kind, min_width, summary, spss, .. } = variable;
        let details = spss.clone().unwrap_or_else(|| create_details(variable));
        let keys =
            details.string_labels.iter().map(|it| dictionary.get_encoding().encode(&it.0).0.len());
        let width = keys.chain([*min_width, summary.max_len, 1]).max().filter(|_| kind.is_string());
        let (width, slot) = (width.unwrap_or(0), slot_count);
        slot_count += count_slots(width);
        let preferred = spss.as_ref().map_or_else(|| to_key(variable), |it| it.short_name.clone());
        let preferred = Some(preferred).filter(|name| {
            (1..=8).contains(&name.len()) && used_names.insert(name.to_ascii_uppercase())
        });
        let short_names = preferred.into_iter().chain(&mut new_names);
        let short_names = short_names.take(iter_segment_widths(width).count()).collect();
        Column { variable, details, width, slot, short_names }
    };
    variables.iter().map(create_column).collect()
}

/// Returns the details for `variable`, which comes from another format.
fn create_details(variable: &Variable) -> VariableDetails {
    let Variable { kind, summary, fixed_format, .. } = variable;
    let (code, width, decimal_places) = match (kind, *fixed_format) {
        (Kind::Date, _) => (DisplayFormat::DATE, 11, 0),
        (Kind::Timestamp, _) => (DisplayFormat::DATETIME, 20, 0),
        (Kind::Time, _) => (DisplayFormat::TIME, 8, 0),
        (_, Some((width @ ..=40, places @ ..=16))) if places < width => {
            (DisplayFormat::FIXED, width, places)
        }
        _ => {
            let decimal_places = if summary.is_integer { 0 } else { 2 };
            let get_len = |value: f64| format!("{value:.decimal_places$}").len();
            let width = get_len(summary.min).max(get_len(summary.max)).clamp(8, 40);
            (DisplayFormat::FIXED, width as u8, decimal_places as u8)
        }
    };
    let formats = [DisplayFormat { code, width, decimal_places }; 2];
    VariableDetails { formats, ..VariableDetails::default() }
}

impl Column<'_> {
    /// Returns the measurement level, the column width and the alignment.
    fn get_display(&self) -> [i32; 3] {
        const NOMINAL: i32 = 1;
        const SCALE: i32 = 3;
        self.details.display.unwrap_or(match self.width {
            0 => [SCALE, self.details.formats[0].width.into(), 1],
            width => [NOMINAL, width.clamp(8, 32) as i32, 0],
        })
    }
}

/// Builds the records that precede the rows.
struct RecordWriter {
    bytes: Vec<u8>,
    encoding: &'static Encoding,
}

impl RecordWriter {
    /// Returns the longest prefix of `text` that the file's encoding fits in `max_len` bytes.
    fn encode_text(&self, text: &str, max_len: usize) -> Vec<u8> {
        let mut text = truncate_bytes(text, max_len.saturating_mul(4));
        loop {
            match self.encoding.encode(text).0 {
                bytes if bytes.len() <= max_len => return bytes.into(),
                _ => text = truncate_bytes(text, text.len() - 1),
            }
        }
    }

    fn add_integers(&mut self, values: impl IntoIterator<Item = i32>) {
        self.bytes.extend(values.into_iter().flat_map(i32::to_le_bytes));
    }

    /// Adds `bytes` in a field of `len` bytes.
    fn add_padded(&mut self, bytes: &[u8], len: usize) {
        self.bytes.extend(bytes.iter().chain(std::iter::repeat(&b' ')).take(len));
    }

    /// Adds `text` in a field of `len` bytes.
    fn add_text(&mut self, text: &str, len: usize) {
        self.add_padded(&self.encode_text(text, len), len);
    }

    /// Adds the length of `text`, and `text`.
    fn add_counted_text(&mut self, text: &str) {
        let bytes = self.encode_text(text, usize::MAX);
        self.add_integers([bytes.len() as i32]);
        self.bytes.extend(bytes);
    }

    /// Adds a record of `subtype` with the content of `add_content`, in elements of `element_len`
    /// bytes, unless it is empty.
    fn add_extension(
        &mut self,
        subtype: i32,
        element_len: usize,
        add_content: impl FnOnce(&mut Self),
    ) {
        let mut content = Self { bytes: Vec::new(), encoding: self.encoding };
        add_content(&mut content);
        if !content.bytes.is_empty() {
            let count = content.bytes.len() / element_len;
            self.add_integers([record_type::EXTENSION, subtype, element_len as i32, count as i32]);
            self.bytes.extend(content.bytes);
        }
    }

    fn add_header(&mut self, store: &ColumnStore, columns: &[Column], is_zlib: bool) {
        const LAYOUT_CODE: i32 = 2;
        let Dictionary { label, spss, .. } = &store.dictionary;
        self.bytes.extend(if is_zlib { b"$FL3" } else { b"$FL2" });
        self.add_text(concat!("@(#) SPSS DATA FILE sampcorr ", env!("CARGO_PKG_VERSION")), 60);
        let slot_count = columns.iter().map(|column| count_slots(column.width) as i32).sum();
        let weight = spss.as_ref().and_then(|details| details.weight);
        let weight_slot = weight.map_or(0, |index| columns[index].slot as i32 + 1);
        let (compression, row_count) = (1 + i32::from(is_zlib), store.row_count().try_into());
        self.add_integers([
            LAYOUT_CODE,
            slot_count,
            compression,
            weight_slot,
            row_count.unwrap_or(-1),
        ]);
        self.bytes.extend((BIAS as f64).to_le_bytes());
        self.bytes.extend(spss.as_ref().map_or(*b"01 Jan 7000:00:00", |details| details.timestamp));
        self.add_text(label, 64);
        self.bytes.extend([0; 3]);
    }

    fn add_variable(&mut self, column: &Column) {
        let Column { variable, details, short_names, .. } = column;
        let mut label = self.encode_text(&variable.label, MAX_LABEL_LEN);
        let has_range = variable.missing_ranges.first().is_some_and(|it| it.start() < it.end());
        let bounds = variable.missing_ranges.iter().enumerate().flat_map(|(index, range)| {
            [Some(*range.start()), (has_range && index == 0).then_some(*range.end())]
        });
        let bounds =
            bounds.flatten().map(|bound| bound.clamp(LOWEST, HIGHEST).to_le_bytes().into());
        let strings = details.missing_strings.iter().filter(|_| column.width <= 8);
        let mut missing_values =
            Vec::from_iter(bounds.chain(strings.map(|it| self.encode_text(it, 8))));
        // Only the first segment has the label and the missing values.
        for (width, short_name) in iter_segment_widths(column.width).zip(short_names) {
            let string_format = DisplayFormat {
                code: DisplayFormat::STRING,
                width: width as u8,
                decimal_places: 0,
            };
            let is_unchanged =
                column.width == variable.min_width && column.width < MAX_SEGMENT_WIDTH;
            let formats = if is_unchanged { details.formats } else { [string_format; 2] };
            let missing_count = missing_values.len() as i32 * if has_range { -1 } else { 1 };
            let has_label = !label.is_empty();
            self.add_integers([
                record_type::VARIABLE,
                width as i32,
                has_label.into(),
                missing_count,
            ]);
            self.add_integers(formats.map(DisplayFormat::to_bits));
            self.add_padded(short_name, 8);
            self.add_integers(has_label.then_some(label.len() as i32));
            self.add_padded(&label, label.len().next_multiple_of(4));
            label.clear();
            missing_values.drain(..).for_each(|value| self.add_padded(&value, 8));
            for _ in 1..count_segment_slots(width) {
                self.add_integers([record_type::VARIABLE, -1, 0, 0, 0, 0]);
                self.add_padded(b"", 8);
            }
        }
    }

    /// Adds the value labels of `column` if it has one slot.
    fn add_value_labels(&mut self, column: &Column) {
        let numbers =
            column.variable.value_labels.iter().map(|it| (it.0.to_le_bytes().into(), &it.1));
        let strings =
            column.details.string_labels.iter().map(|it| (self.encode_text(&it.0, 8), &it.1));
        let labels = Vec::from_iter(numbers.chain(strings));
        if labels.is_empty() || column.width > 8 {
            return;
        }
        self.add_integers([record_type::VALUE_LABELS, labels.len() as i32]);
        for (key, label) in labels {
            let label = self.encode_text(label, MAX_VALUE_LABEL_LEN);
            self.add_padded(&key, 8);
            self.bytes.push(label.len() as u8);
            self.add_padded(&label, (label.len() + 1).next_multiple_of(8) - 1);
        }
        self.add_integers([record_type::LABELLED_VARIABLES, 1, column.slot as i32 + 1]);
    }

    /// Adds the document, and the extension records in ascending order of subtype.
    fn add_extensions(&mut self, store: &ColumnStore, columns: &[Column]) {
        let (details, encoding) = (store.dictionary.spss.as_ref(), self.encoding);
        if let Some(document) = details.map(|it| &it.document).filter(|it| !it.is_empty()) {
            self.add_integers([record_type::DOCUMENT, (document.len() / 80) as i32]);
            self.bytes.extend(document);
        }
        let copy_extensions = |writer: &mut Self, subtypes: std::ops::Range<i32>| {
            let extensions = details.into_iter().flat_map(|details| &details.extensions);
            for (subtype, content) in extensions.filter(|it| subtypes.contains(&it.0)) {
                writer.add_extension(*subtype, 1, |writer| writer.bytes.extend(content));
            }
        };
        // The version of SPSS, an unknown machine, IEEE floats, bytecode, and little-endian order.
        let code_page = codepage::from_encoding(encoding).map_or(2, i32::from);
        let integer_info = [20, 0, 0, -1, 1, 1, 2, code_page];
        self.add_extension(subtype::INTEGER_INFO, 4, |writer| writer.add_integers(integer_info));
        self.add_extension(subtype::FLOAT_INFO, 8, |writer| {
            writer
                .bytes
                .extend([SYSTEM_MISSING, HIGHEST, LOWEST].map(f64::to_le_bytes).as_flattened());
        });
        copy_extensions(self, 0..subtype::DISPLAY);
        self.add_extension(subtype::DISPLAY, 4, |writer| {
            let displays =
                columns.iter().flat_map(|it| it.get_display().repeat(it.short_names.len()));
            writer.add_integers(displays);
        });
        self.add_extension(subtype::LONG_NAMES, 1, |writer| {
            let pairs = columns.iter().map(|Column { short_names, variable, .. }| {
                [&short_names[0], &b"="[..], &encoding.encode(&variable.name).0].concat()
            });
            writer.bytes = Vec::from_iter(pairs).join(&b'\t');
        });
        self.add_extension(subtype::STRING_WIDTHS, 1, |writer| {
            for Column { short_names, width, .. } in
                columns.iter().filter(|it| it.short_names.len() > 1)
            {
                writer
                    .bytes
                    .extend(short_names[0].iter().chain(format!("={width}\0\t").as_bytes()));
            }
        });
        self.add_extension(subtype::ROW_COUNT, 8, |writer| {
            writer.bytes.extend([1, store.row_count()].map(u64::to_le_bytes).as_flattened());
        });
        copy_extensions(self, subtype::DISPLAY..subtype::ENCODING);
        self.add_extension(subtype::ENCODING, 1, |writer| {
            writer.bytes.extend(encoding.name().bytes())
        });
        self.add_string_definitions(columns);
    }

    /// Adds the value labels and the missing values of the strings that are wider than a slot.
    fn add_string_definitions(&mut self, columns: &[Column]) {
        let columns = columns.iter().filter(|column| column.width > 8);
        self.add_extension(subtype::STRING_LABELS, 1, |writer| {
            for column in columns.clone().filter(|it| !it.details.string_labels.is_empty()) {
                let (width, labels) = (column.width, &column.details.string_labels);
                writer.add_counted_text(&column.variable.name);
                writer.add_integers([width as i32, labels.len() as i32]);
                for (key, label) in labels.iter() {
                    writer.add_integers([width as i32]);
                    writer.add_text(key, width);
                    writer.add_counted_text(label);
                }
            }
        });
        self.add_extension(subtype::MISSING_STRINGS, 1, |writer| {
            for column in columns.filter(|it| !it.details.missing_strings.is_empty()) {
                writer.add_counted_text(&column.variable.name);
                writer.bytes.push(column.details.missing_strings.len() as u8);
                writer.add_integers([8]);
                column.details.missing_strings.iter().for_each(|value| writer.add_text(value, 8));
            }
        });
    }
}

/// Returns the uncompressed rows of `cells`, which have `slot_count` slots.
fn encode_rows(
    cells: &[Cells],
    columns: &[Column],
    slot_count: usize,
    encoding: &'static Encoding,
) -> Vec<u8> {
    let mut bytes = vec![b' '; cells[0].len() * slot_count * 8];
    for (cells, column) in cells.iter().zip(columns) {
        let fields = bytes.chunks_exact_mut(8 * slot_count).map(|row| &mut row[8 * column.slot..]);
        match cells {
            Cells::Numbers(values) => write_numbers(values, fields, |value| {
                if value.is_nan() { SYSTEM_MISSING } else { value }.to_le_bytes()
            }),
            Cells::Strings(strings) => {
                for (field, string) in fields.zip(strings.iter().flatten()) {
                    match encoding == UTF_8 {
                        true => write_segments(string, field),
                        false => write_segments(
                            &encoding.encode(&String::from_utf8_lossy(string)).0,
                            field,
                        ),
                    }
                }
            }
        }
    }
    bytes
}

#[inline]
fn write_segments(string: &[u8], field: &mut [u8]) {
    for (piece, segment) in
        string.chunks(MAX_SEGMENT_WIDTH).zip(field.chunks_mut(MAX_SEGMENT_WIDTH + 1))
    {
        segment[..piece.len()].copy_from_slice(piece);
    }
}

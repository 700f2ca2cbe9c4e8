//! Parses the records that precede the rows, without decoding their text.

use std::io::{self, ErrorKind, Read};

use foldhash::HashMap;

use super::{DisplayFormat, record_type};
use crate::statistical::create_data_error;

/// Reads the fields of records in a file's byte order.
pub struct FieldReader<R> {
    pub input: R,
    pub is_big_endian: bool,
}

impl<R: Read> FieldReader<R> {
    pub fn read_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).map(|()| bytes)
    }

    pub fn read_i32(&mut self) -> io::Result<i32> {
        let decode = if self.is_big_endian { i32::from_be_bytes } else { i32::from_le_bytes };
        self.read_array().map(decode)
    }

    pub fn read_u64(&mut self) -> io::Result<u64> {
        let decode = if self.is_big_endian { u64::from_be_bytes } else { u64::from_le_bytes };
        self.read_array().map(decode)
    }

    pub fn read_f64(&mut self) -> io::Result<f64> {
        self.read_u64().map(f64::from_bits)
    }

    pub fn read_count(&mut self) -> io::Result<usize> {
        let count = self.read_i32()?;
        count.try_into().map_err(|_| create_data_error(format!("a count is {count}")))
    }

    /// Reads `len` bytes, and allocates no more than the input has.
    pub fn read_bytes(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.input.by_ref().take(len as u64).read_to_end(&mut bytes)?;
        if bytes.len() == len { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    /// Reads a count, and that many bytes.
    pub fn read_counted_bytes(&mut self) -> io::Result<Vec<u8>> {
        self.read_count().and_then(|len| self.read_bytes(len))
    }
}

/// The header and the records of a file.
#[derive(Default)]
pub struct Records {
    pub is_big_endian: bool,
    /// 0 for none, 1 for bytecode, and 2 for zlib.
    pub compression: i32,
    /// The 1-based first slot of the weight variable, or 0.
    pub weight_slot: i32,
    /// Negative if it is unknown.
    pub row_count: i32,
    pub bias: f64,
    pub timestamp: [u8; 17],
    pub label: Vec<u8>,
    pub segments: Vec<Segment>,
    /// The number of slots in a row.
    pub slot_count: usize,
    pub label_sets: Vec<LabelSet>,
    pub document: Vec<u8>,
    /// The content of the extension records, by subtype.
    pub extensions: HashMap<i32, Vec<Vec<u8>>>,
}

/// A variable record other than the continuation of a string.
pub struct Segment {
    /// The index of its first slot.
    pub slot: usize,
    /// 0 for a number.
    pub width: usize,
    pub short_name: [u8; 8],
    pub formats: [DisplayFormat; 2],
    pub label: Vec<u8>,
    /// Whether the first two of `missing_values` are the bounds of a range.
    pub has_missing_range: bool,
    pub missing_values: Vec<[u8; 8]>,
}

/// Value labels, and the 1-based first slots of the variables that have them.
pub struct LabelSet {
    pub labels: Vec<([u8; 8], Vec<u8>)>,
    pub slots: Vec<usize>,
}

impl Records {
    /// Reads `input` from its start to its rows.
    pub fn read(input: impl Read) -> io::Result<Self> {
        let reader = &mut FieldReader { input, is_big_endian: false };
        let [.., layout_code, _, _, _] = reader.read_array::<68>()?;
        reader.is_big_endian = layout_code == 0;
        let _nominal_slot_count = reader.read_i32()?;
        let mut records = Self {
            is_big_endian: reader.is_big_endian,
            compression: reader.read_i32()?,
            weight_slot: reader.read_i32()?,
            row_count: reader.read_i32()?,
            bias: reader.read_f64()?,
            timestamp: reader.read_array()?,
            label: reader.read_array::<67>()?[..64].into(),
            ..Self::default()
        };
        loop {
            match reader.read_i32()? {
                record_type::VARIABLE => {
                    records.segments.extend(read_segment(reader, records.slot_count)?);
                    records.slot_count += 1;
                }
                record_type::VALUE_LABELS => records.label_sets.push(read_label_set(reader)?),
                record_type::DOCUMENT => {
                    let line_count = reader.read_count()?;
                    records.document.extend(reader.read_bytes(line_count.saturating_mul(80))?);
                }
                record_type::EXTENSION => {
                    let subtype = reader.read_i32()?;
                    let len = reader.read_count()?.saturating_mul(reader.read_count()?);
                    records.extensions.entry(subtype).or_default().push(reader.read_bytes(len)?);
                }
                record_type::END => return reader.read_i32().map(|_| records),
                other => return Err(create_data_error(format!("a record has the type {other}"))),
            }
        }
    }

    /// Iterates over the contents of the extension records of `subtype`.
    pub fn iter_extensions(&self, subtype: i32) -> impl Iterator<Item = &[u8]> {
        self.extensions.get(&subtype).into_iter().flatten().map(Vec::as_slice)
    }

    /// Returns a reader of the fields in `bytes`, which are part of a record.
    pub fn create_reader<'a>(&self, bytes: &'a [u8]) -> FieldReader<&'a [u8]> {
        FieldReader { input: bytes, is_big_endian: self.is_big_endian }
    }

    pub fn decode_number(&self, slot: [u8; 8]) -> f64 {
        if self.is_big_endian { f64::from_be_bytes(slot) } else { f64::from_le_bytes(slot) }
    }
}

/// Reads the variable record of `slot`. Returns `None` if it continues a string.
fn read_segment(reader: &mut FieldReader<impl Read>, slot: usize) -> io::Result<Option<Segment>> {
    let (width, has_label) = (reader.read_i32()?, reader.read_i32()? != 0);
    let missing_count = reader.read_i32()?;
    if !(-1..=255).contains(&width) || !matches!(missing_count, -3 | -2 | 0..=3) {
        return Err(create_data_error(format!("variable record {} is invalid", slot + 1)));
    }
    let formats = [reader.read_i32()?, reader.read_i32()?].map(DisplayFormat::from_bits);
    let short_name = reader.read_array()?;
    let label = if has_label { reader.read_counted_bytes()? } else { Vec::new() };
    reader.read_bytes(label.len().next_multiple_of(4) - label.len())?;
    let missing_values = (0..missing_count.abs()).map(|_| reader.read_array());
    let missing_values = missing_values.collect::<io::Result<_>>()?;
    Ok(usize::try_from(width).ok().map(|width| Segment {
        slot,
        width,
        short_name,
        formats,
        label,
        has_missing_range: missing_count < 0,
        missing_values,
    }))
}

fn read_label_set(reader: &mut FieldReader<impl Read>) -> io::Result<LabelSet> {
    let mut labels = Vec::new();
    for _ in 0..reader.read_count()? {
        let (value, [len]) = (reader.read_array()?, reader.read_array()?.map(usize::from));
        let mut label = reader.read_bytes((len + 1).next_multiple_of(8) - 1)?;
        label.truncate(len);
        labels.push((value, label));
    }
    if reader.read_i32()? != record_type::LABELLED_VARIABLES {
        return Err(create_data_error("value labels have no list of variables"));
    }
    let slots = (0..reader.read_count()?).map(|_| reader.read_count());
    Ok(LabelSet { labels, slots: slots.collect::<io::Result<_>>()? })
}

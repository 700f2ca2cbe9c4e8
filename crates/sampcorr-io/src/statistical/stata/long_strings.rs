//! The `strL` strings, which follow the rows that refer to them.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};

use arrow_array::LargeBinaryArray;
use dta::stata::dta::release::Release;
use foldhash::{HashMap, HashSet};

use crate::input::read_exact_at;
use crate::statistical::rows::{FixedRows, read_strings};
use crate::statistical::text::TextDecoder;
use crate::statistical::{Cells, create_data_error};

/// The type codes of a string. Text ends with a null byte.
pub const BINARY_TYPE: u8 = 129;
pub const TEXT_TYPE: u8 = 130;

/// An index of the long strings of a file.
pub struct LongStrings<'a> {
    file: &'a File,
    release: Release,
    is_big_endian: bool,
    /// The offset and the length of each string, by its 1-based variable and row.
    locations: HashMap<(u64, u64), (u64, u32)>,
    /// The 1-based variables that have a binary string.
    binary_variables: HashSet<u64>,
}

/// Returns the number of bytes that the variable has among the 8 bytes of a reference in `release`.
pub fn get_variable_len(release: Release) -> usize {
    match release {
        Release::V118 => 2,
        Release::V119 => 3,
        _ => 4,
    }
}

impl<'a> LongStrings<'a> {
    /// Indexes the section at the position of `file`, if `release` has one.
    pub fn read(file: &'a File, release: Release, is_big_endian: bool) -> io::Result<Self> {
        let (locations, binary_variables) = Default::default();
        let mut index = Self { file, release, is_big_endian, locations, binary_variables };
        if !release.supports_long_strings() {
            return Ok(index);
        }
        let (mut input, file_len) = (BufReader::new(file), file.metadata()?.len());
        input.seek_relative("<strls>".len() as i64)?;
        let mut offset = input.stream_position()?;
        let row_len = if release == Release::V117 { 4 } else { 8 };
        let header = &mut [0; 20][..row_len + 12];
        loop {
            input.read_exact(header)?;
            let Some(fields) = header.strip_prefix(b"GSO") else {
                let is_complete = header.starts_with(b"</strls>");
                return is_complete
                    .then_some(index)
                    .ok_or_else(|| create_data_error(format!("no long string at byte {offset}")));
            };
            let (key, fields) = fields.split_at(4 + row_len);
            let key = (index.decode_integer(&key[..4]), index.decode_integer(&key[4..]));
            let (start, len) = (offset + header.len() as u64, index.decode_integer(&fields[1..]));
            offset = start + len;
            if offset > file_len {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            index.binary_variables.extend((fields[0] == BINARY_TYPE).then_some(key.0));
            let terminator_len = u64::from(fields[0] != BINARY_TYPE).min(len);
            index.locations.insert(key, (start, (len - terminator_len) as u32));
            input.seek_relative(len as i64)?;
        }
    }

    /// Returns the length of the longest string.
    pub fn get_max_len(&self) -> usize {
        self.locations.values().map(|&(_, len)| len as usize).max().unwrap_or(0)
    }

    /// Whether the variable at the 0-based `index` has a binary string.
    pub fn is_binary(&self, index: usize) -> bool {
        self.binary_variables.contains(&(index as u64 + 1))
    }

    /// Reads the strings to which `rows` refer at `offset`, as text if there is a `decoder`.
    pub fn read_cells(
        &self,
        rows: FixedRows,
        offset: usize,
        decoder: Option<TextDecoder>,
    ) -> io::Result<Cells> {
        let read_string = |reference: &[u8]| {
            let (variable, row) = reference.split_at(get_variable_len(self.release));
            let key = (self.decode_integer(variable), self.decode_integer(row));
            let Some(&(start, len)) = self.locations.get(&key) else {
                let message = format!("variable {} has no long string for row {}", key.0, key.1);
                return if key == (0, 0) {
                    Ok(Vec::new())
                } else {
                    Err(create_data_error(message))
                };
            };
            let mut bytes = vec![0; len as usize];
            read_exact_at(self.file, &mut bytes, start).map(|()| bytes)
        };
        let strings: Vec<_> =
            rows.iter_cells(offset, 8).map(read_string).collect::<Result<_, _>>()?;
        Ok(match decoder {
            Some(decoder) => read_strings(strings.iter(), decoder),
            None => Cells::Strings(LargeBinaryArray::from_iter_values(strings)),
        })
    }

    fn decode_integer(&self, bytes: &[u8]) -> u64 {
        let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        if self.is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rfold(0, append)
        }
    }
}

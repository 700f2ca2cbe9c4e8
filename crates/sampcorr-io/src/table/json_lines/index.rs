//! The pass that validates a file, finds its keys and divides it into parts.

use std::ops::Range;

use arrow_schema::DataType;
use foldhash::HashMap;

use super::object::{Line, SyntaxError, iter_lines, visit_members};
use crate::table::read::{CHUNK_BYTES, MAX_ROW_BYTES, TextSource};
use crate::{Error, Result, pipeline};

/// The limit on the keys of a file. Every row has a cell for each, even if it lacks the key.
const MAX_KEY_COUNT: usize = 10_000;

const MAX_PART_ROW_COUNT: usize = 2048;

/// The kinds of JSON value that a key has, other than null.
#[derive(Clone, Copy, Default)]
pub struct ValueKinds(u8);

impl ValueKinds {
    const INTEGER: u8 = 1;
    const FLOAT: u8 = 2;
    const BOOLEAN: u8 = 4;
    /// A string, an array, an object, or an integer of over 64 bits.
    const TEXT: u8 = 8;

    fn from_value(value: &str) -> Self {
        Self(match value.as_bytes()[0] {
            b'n' => 0,
            b't' | b'f' => Self::BOOLEAN,
            b'"' | b'[' | b'{' => Self::TEXT,
            _ if value.parse::<i64>().is_ok() => Self::INTEGER,
            _ if value.trim_prefix('-').bytes().all(|byte| byte.is_ascii_digit()) => Self::TEXT,
            _ => Self::FLOAT,
        })
    }

    pub fn has_numbers(self) -> bool {
        self.0 & (Self::INTEGER | Self::FLOAT) != 0
    }

    /// Whether the column is read as strings: the content of each JSON string, or else its source.
    pub fn is_text(self) -> bool {
        self.to_data_type() == DataType::Utf8
    }

    /// Whether every number of the column has a fraction or an exponent.
    pub fn has_only_floats(self) -> bool {
        self.0 == Self::FLOAT
    }

    pub fn to_data_type(self) -> DataType {
        match self.0 {
            Self::INTEGER => DataType::Int64,
            Self::BOOLEAN => DataType::Boolean,
            kinds if kinds & !Self::INTEGER == Self::FLOAT => DataType::Float64,
            _ => DataType::Utf8,
        }
    }
}

/// Consecutive complete lines.
pub struct Part {
    pub bytes: Range<u64>,
    pub first_row: u64,
}

/// The keys and the parts of a file, or of a block of it.
#[derive(Default)]
pub struct FileIndex {
    /// In order of first occurrence.
    pub keys: Vec<(String, ValueKinds)>,
    key_indices: HashMap<String, usize>,
    /// They cover all bytes.
    pub parts: Vec<Part>,
    pub row_count: u64,
}

/// Complete lines of a file.
struct Block {
    offset: u64,
    first_line: u64,
    bytes: Vec<u8>,
}

impl FileIndex {
    /// Reads all of `source`, and keeps a copy if it is a stream.
    ///
    /// # Errors
    ///
    /// `source` cannot be read, is not JSON Lines in UTF-8, or has no keys or too many.
    pub fn from_source(source: &TextSource) -> Result<Self> {
        source.enable_spooling();
        let (mut offset, mut first_line) = (0, 1);
        let blocks = std::iter::from_fn(|| {
            let block = read_block(source, offset, first_line);
            if let Ok(Block { bytes, .. }) = &block {
                bytes.first()?;
                (offset, first_line) =
                    (offset + bytes.len() as u64, first_line + count_lines(bytes));
            }
            Some(block)
        });
        let mut index = Self::default();
        let is_large = source.len().is_none_or(|len| len > 2 * CHUNK_BYTES as u64);
        let index_block = |block| Self::from_block(source, &block);
        pipeline::run_ordered(
            pipeline::choose_worker_count(is_large),
            2,
            blocks,
            index_block,
            |other| {
                index.append(other);
                match index.keys.len() {
                    ..=MAX_KEY_COUNT => Ok(()),
                    _ => {
                        Err(source
                            .create_file_error("has more distinct keys than the limit of 10,000"))
                    }
                }
            },
        )?;
        match index.keys.is_empty() {
            true => Err(source.create_file_error("has only empty JSON objects")),
            false => Ok(index),
        }
    }

    /// Returns the index in `keys` of `key`, which is often the member's `position` in its object.
    #[inline]
    pub fn find_key(&self, key: &str, position: usize) -> Option<usize> {
        let is_at_position = self.keys.get(position).is_some_and(|(other, _)| other == key);
        if is_at_position { Some(position) } else { self.key_indices.get(key).copied() }
    }

    /// Adds `kinds` to those of `key`, and returns its index.
    fn add_value(&mut self, key: &str, position: usize, kinds: ValueKinds) -> usize {
        let index = self.find_key(key, position).unwrap_or_else(|| {
            self.key_indices.insert(key.into(), self.keys.len());
            self.keys.push((key.into(), kinds));
            self.keys.len() - 1
        });
        self.keys[index].1.0 |= kinds.0;
        index
    }

    fn append(&mut self, other: Self) {
        for (position, (key, kinds)) in other.keys.into_iter().enumerate() {
            self.add_value(&key, position, kinds);
        }
        let shift = |part: Part| Part { first_row: self.row_count + part.first_row, ..part };
        self.parts.extend(other.parts.into_iter().map(shift));
        self.row_count += other.row_count;
    }

    fn from_block(source: &TextSource, block: &Block) -> Result<Self> {
        let create_error = |offset: usize, problem: String| -> Error {
            source
                .create_line_error(block.first_line + count_lines(&block.bytes[..offset]), problem)
        };
        let text = str::from_utf8(&block.bytes)
            .map_err(|error| create_error(error.valid_up_to(), "JSON must be in UTF-8".into()))?;
        let end = block.offset + text.len() as u64;
        let mut index = Self {
            parts: vec![Part { bytes: block.offset..end, first_row: 0 }],
            ..Self::default()
        };
        let mut last_rows = Vec::new();
        for (row, line) in iter_lines(text).enumerate() {
            if row > 0 && row.is_multiple_of(MAX_PART_ROW_COUNT) {
                let start = block.offset + line.span.start as u64;
                index.parts[row / MAX_PART_ROW_COUNT - 1].bytes.end = start;
                index.parts.push(Part { bytes: start..end, first_row: row as u64 });
            }
            let (mut position, mut repeated_key) = (0, None);
            let result = visit_members(text, &line, |member| {
                let kinds = ValueKinds::from_value(&text[member.value_span]);
                let column = index.add_value(&member.key, position, kinds);
                last_rows.resize(index.keys.len(), usize::MAX);
                if std::mem::replace(&mut last_rows[column], row) == row {
                    repeated_key = Some(member.key);
                }
                position += 1;
            });
            let problem = result.err().map(|error| format_syntax_error(text, &line, &error));
            if let Some(problem) =
                problem.or(repeated_key.map(|key| format!("the key {key:?} occurs twice")))
            {
                return Err(create_error(line.content.start, problem));
            }
            index.row_count += 1;
        }
        Ok(index)
    }
}

fn format_syntax_error(
    text: &str,
    line: &Line,
    &SyntaxError { offset, expected }: &SyntaxError,
) -> String {
    let content = &text[line.content.clone()];
    if content.starts_with('[') || content == "{" {
        return "this is a JSON document, but a table must be JSON Lines, with one object on each \
                line; `jq -c '.[]'` converts an array of objects"
            .into();
    }
    let position = text[line.span.start..offset].chars().count() + 1;
    format!("expected {expected} at character {position}; JSON Lines has one object on each line")
}

/// Reads the lines of `source` from `offset`, where `first_line` starts. They are empty at its end.
fn read_block(source: &TextSource, offset: u64, first_line: u64) -> Result<Block> {
    source.release_before(offset)?;
    let mut len = CHUNK_BYTES;
    loop {
        let mut bytes = source.read_bytes(offset, len)?;
        // A last CR may be half of a line ending.
        let find_end =
            || memchr::memrchr(b'\n', &bytes).or_else(|| memchr::memrchr(b'\r', &bytes[..len - 1]));
        if let Some(end) =
            if bytes.len() < len { Some(bytes.len()) } else { find_end().map(|it| it + 1) }
        {
            bytes.truncate(end);
            return Ok(Block { offset, first_line, bytes });
        }
        if len > MAX_ROW_BYTES {
            let problem = "the line is longer than the limit of 16 MB; JSON Lines has one object on each line";
            return Err(source.create_line_error(first_line, problem));
        }
        len *= 4;
    }
}

/// Counts the line endings in `text`, which are all of one kind.
fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count().max(memchr::memchr_iter(b'\r', text).count()) as u64
}

//! JSON Lines: one object on each line, whose top-level keys are the columns.
//!
//! Opening a file takes a pass, which validates it and finds its keys and their types. A rewrite
//! copies every byte that is not a changed or added value.

mod index;
mod object;
mod rewrite;
mod store;

use std::sync::Arc;

use arrow_schema::{Field, Schema};

use super::Hints;
use super::read::TextSource;
use crate::Result;
use crate::arrow::ArrowTable;
use crate::input::Input;
use index::FileIndex;
use store::JsonLinesStore;

/// An open JSON Lines file.
pub type JsonLines = ArrowTable<JsonLinesStore>;

impl JsonLines {
    /// Whether `start`, in UTF-8 or UTF-16, begins with a JSON object or an array of them. It may
    /// follow comments or a code fence, so that the error names those lines.
    pub fn matches_start(start: &[u8]) -> bool {
        let is_ignored =
            |byte: &u8| b"\0\xEF\xBB\xBF\xFE\xFF".contains(byte) || byte.is_ascii_whitespace();
        let is_comment =
            |line: &&[u8]| matches!(line, [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', ..]);
        let start = start.split(|&byte| byte == b'\n').skip_while(is_comment).flatten();
        let tokens = Vec::from_iter(start.copied().filter(|byte| !is_ignored(byte)).take(3));
        matches!(tokens.trim_prefix(b"["), [b'{', b'"' | b'}', ..])
    }

    /// Reads the keys of `input`. `hints` apply to numbers and dates in strings.
    ///
    /// # Errors
    ///
    /// `input` cannot be read, or a line of it is neither blank nor one JSON object.
    pub fn open_json_lines(input: Input, hints: &Hints) -> Result<Self> {
        let source = TextSource::new(input)?;
        let index = FileIndex::from_source(&source)?;
        let fields =
            index.keys.iter().map(|(key, kinds)| Field::new(key, kinds.to_data_type(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        // JSON numbers have decimal points, also in a column that is read as text.
        let has_mixed_column =
            index.keys.iter().any(|(_, kinds)| kinds.has_numbers() && kinds.is_text());
        let name = source.name.clone();
        let mut table = Self::from_store(JsonLinesStore { source, index }, &name, schema);
        table.decimal_mark = hints.decimal.or(has_mixed_column.then_some(b'.'));
        Ok(table.with_date_order(hints.date_order))
    }
}

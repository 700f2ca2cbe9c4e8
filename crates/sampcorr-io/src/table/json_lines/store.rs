//! Converts the objects of a part to Arrow arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow_schema::DataType;

use super::index::FileIndex;
use super::object::{Line, decode_value, iter_lines, visit_members};
use crate::Result;
use crate::arrow::{Batches, Rows, Store};
use crate::table::read::TextSource;

pub struct JsonLinesStore {
    pub(super) source: TextSource,
    pub(super) index: FileIndex,
}

/// The text of a part, and the positions of the values of some columns.
pub struct ParsedPart<'a> {
    pub text: String,
    pub lines: Vec<Line>,
    first_row: u64,
    /// The ascending indices of the columns.
    columns: &'a [usize],
    /// For each row and each of `columns`, the span of its value, which is empty if it has none.
    value_spans: Vec<Range<u32>>,
}

impl ParsedPart<'_> {
    /// Returns the span of the value of the table's `column` in `row`, if the row has that key.
    pub fn find_value(&self, row: usize, column: usize) -> Option<Range<usize>> {
        self.get_span(row, self.columns.binary_search(&column).ok()?)
    }

    fn get_span(&self, row: usize, slot: usize) -> Option<Range<usize>> {
        let Range { start, end } = self.value_spans[row * self.columns.len() + slot];
        (start < end).then_some(start as usize..end as usize)
    }
}

impl JsonLinesStore {
    /// Reads `part`, and finds the values of its ascending `columns`.
    ///
    /// # Errors
    ///
    /// The file cannot be read, or has changed since it was opened.
    pub(super) fn parse_part<'a>(
        &self,
        part: usize,
        columns: &'a [usize],
    ) -> Result<ParsedPart<'a>> {
        let (source, part) = (&self.source, &self.index.parts[part]);
        let bytes =
            source.read_bytes(part.bytes.start, (part.bytes.end - part.bytes.start) as usize)?;
        source.check_unchanged()?;
        let text = String::from_utf8(bytes).map_err(|_| source.create_modified_error())?;
        let lines = Vec::from_iter(iter_lines(&text));
        let mut value_spans = vec![0..0; lines.len() * columns.len()];
        for (line, spans) in lines.iter().zip(value_spans.chunks_mut(columns.len().max(1))) {
            let mut position = 0;
            let result = visit_members(&text, line, |member| {
                let column = self.index.find_key(&member.key, position);
                if let Some(slot) = column.and_then(|column| columns.binary_search(&column).ok()) {
                    spans[slot] = member.value_span.start as u32..member.value_span.end as u32;
                }
                position += 1;
            });
            result.map_err(|_| source.create_modified_error())?;
        }
        Ok(ParsedPart { text, lines, first_row: part.first_row, columns, value_spans })
    }

    /// Builds an array for each column of `part`. An absent key is null.
    pub(super) fn build_rows<'a>(&self, part: &ParsedPart<'a>) -> Rows<'a> {
        let build_array = |(slot, &column): (usize, &usize)| -> ArrayRef {
            let get_value =
                |row| Some(&part.text[part.get_span(row, slot)?]).filter(|&it| it != "null");
            let values = (0..part.lines.len()).map(get_value);
            match self.index.keys[column].1.to_data_type() {
                DataType::Int64 => {
                    Arc::new(Int64Array::from_iter(values.map(|it| it?.parse::<i64>().ok())))
                }
                DataType::Float64 => Arc::new(Float64Array::from_iter(
                    values.map(|it| fast_float2::parse::<f64, _>(it?).ok()),
                )),
                DataType::Boolean => {
                    Arc::new(BooleanArray::from_iter(values.map(|it| Some(it? == "true"))))
                }
                _ => Arc::new(StringArray::from_iter(values.map(|it| it.map(decode_value)))),
            }
        };
        let arrays = part.columns.iter().enumerate().map(build_array).collect();
        Rows { first_row: part.first_row, columns: part.columns, arrays }
    }
}

impl Store for JsonLinesStore {
    fn row_count(&self) -> u64 {
        self.index.row_count
    }

    fn part_count(&self) -> usize {
        self.index.parts.len()
    }

    fn get_part_size(&self, part: usize) -> u64 {
        let bytes = &self.index.parts[part].bytes;
        bytes.end - bytes.start
    }

    fn read_batches<'a>(&'a self, part: usize, columns: &'a [usize]) -> Batches<'a> {
        let parts = std::iter::once_with(move || self.parse_part(part, columns));
        let parts = parts.filter(|part| !part.as_ref().is_ok_and(|part| part.lines.is_empty()));
        Box::new(parts.map(|part| Ok(self.build_rows(&part?))))
    }
}

//! Writes a copy of a JSON Lines file with patches applied. All other bytes are copied.

use std::io::Write;
use std::ops::Range;

use super::JsonLines;
use super::index::ValueKinds;
use super::object::{Line, visit_members};
use super::store::ParsedPart;
use crate::arrow::{Rewriter, Store, to_json_string};
use crate::number::CellFormat;
use crate::{Error, InsertedRow, PatchColumn, Result, Rewrite, TablePatch, TableWriter, pipeline};

impl TableWriter for JsonLines {
    fn write_patched(&self, rewrite: &Rewrite, output: &mut (dyn Write + Send)) -> Result<()> {
        let (store, rewriter) = (&self.store, Rewriter::new(self, rewrite)?);
        let create_writer = |column: &PatchColumn| {
            let (key, kinds) = &store.index.keys[column.source];
            let text_format = self.get_text_format(column.source)?.filter(|_| !column.is_floats());
            Ok(ValueWriter {
                column: column.clone(),
                key: to_json_string(&format!("{key}{}", column.suffix().unwrap_or_default())),
                kinds: *kinds,
                cell_format: text_format.map(|format| &format.cell_format),
            })
        };
        let writers =
            rewrite.schema.columns.iter().map(create_writer).collect::<Result<Vec<_>>>()?;
        let label_columns = rewrite.request.label_columns.iter();
        let labels =
            Vec::from_iter(label_columns.map(|&it| (it, to_json_string(&store.index.keys[it].0))));
        let patch_part = |index: usize| {
            let (part, mut patch) =
                (store.parse_part(index, &rewriter.reader.columns)?, TablePatch::default());
            if !part.lines.is_empty() {
                rewriter.compute_patch(&store.build_rows(&part), &mut patch)?;
            }
            (rewrite.progress)(store.get_part_size(index));
            Ok(Splicer::new(&part, &writers, &labels).apply_patch(&patch))
        };
        let worker_count = self.count_workers(self.schema.fields().len());
        pipeline::run_ordered(
            worker_count,
            2,
            (0..store.part_count()).map(Ok),
            patch_part,
            |text| output.write_all(&store.source.encode(&text)).map_err(Error::Write),
        )
    }
}

/// Formats the new values of one [`PatchColumn`].
struct ValueWriter<'a> {
    column: PatchColumn,
    /// The key of the column, as JSON.
    key: String,
    /// The kinds of value in the source column.
    kinds: ValueKinds,
    /// The format of a column that is read as text.
    cell_format: Option<&'a CellFormat>,
}

impl ValueWriter<'_> {
    /// Appends `value` to `output`, as the kind of JSON value that the column has. NaN is null.
    fn write_value(&self, value: f64, output: &mut Vec<u8>) {
        if value.is_nan() {
            return output.extend(b"null");
        }
        let Some(format) = self.cell_format else {
            let mut buffer = zmij::Buffer::new();
            let (text, is_float) = (
                buffer.format_finite(value),
                self.column.is_floats() || self.kinds.has_only_floats(),
            );
            return output.extend(if is_float { text } else { text.trim_suffix(".0") }.bytes());
        };
        let mut text = Vec::new();
        format.format_value(value, b"", &mut text);
        match self.kinds.has_numbers() && serde_json::from_slice::<f64>(&text).is_ok() {
            true => output.extend(text),
            false => output.extend(to_json_string(&String::from_utf8_lossy(&text)).bytes()),
        }
    }
}

/// Copies the text of a part around its edits.
struct Splicer<'a> {
    part: &'a ParsedPart<'a>,
    writers: &'a [ValueWriter<'a>],
    /// The index and the JSON key of each label column.
    labels: &'a [(usize, String)],
    /// The text after a key and that before a further key, as in the part's first object.
    colon: &'a str,
    comma: &'a str,
    output: Vec<u8>,
    /// The text before this offset has been copied or skipped.
    offset: usize,
}

impl<'a> Splicer<'a> {
    fn new(
        part: &'a ParsedPart<'a>,
        writers: &'a [ValueWriter<'a>],
        labels: &'a [(usize, String)],
    ) -> Self {
        let mut colon = ": ";
        if let Some(line) = part.lines.first() {
            // The part has been validated.
            let _ = visit_members(&part.text, line, |it| {
                colon = &part.text[it.key_span.end..it.value_span.start]
            });
        }
        let comma = if colon.ends_with(' ') { ", " } else { "," };
        let output = Vec::with_capacity(2 * part.text.len());
        Self { part, writers, labels, colon, comma, output, offset: 0 }
    }

    fn apply_patch(mut self, patch: &TablePatch) -> Vec<u8> {
        let mut edits = Vec::from_iter(patch.columns.iter().map(|it| it.edits.iter().peekable()));
        let (mut dropped_rows, mut inserted_rows) =
            (patch.dropped_rows.iter().peekable(), patch.inserted_rows.iter().peekable());
        let (mut values, mut replacements) = (Vec::new(), Vec::new());
        for (row, line) in self.part.lines.iter().enumerate() {
            values.clear();
            values.extend(edits.iter_mut().zip(&patch.columns).map(|(edits, column)| {
                edits
                    .next_if(|edit| edit.0 == row)
                    .map(|edit| edit.1)
                    .or(column.values.get(row).copied())
            }));
            let mut take_inserted_row = |is_after| {
                inserted_rows.next_if(|it| (it.reference_row, it.is_after) == (row, is_after))
            };
            while let Some(inserted) = take_inserted_row(false) {
                self.copy_to(line.span.start);
                self.write_inserted_row(inserted, line);
            }
            if dropped_rows.next_if_eq(&&row).is_some() {
                self.replace_span(line.span.clone());
            } else {
                self.write_row(row, &values, &mut replacements);
            }
            while let Some(inserted) = take_inserted_row(true) {
                self.copy_to(line.span.end);
                self.write_inserted_row(inserted, line);
            }
        }
        self.copy_to(self.part.text.len());
        self.output
    }

    /// Writes `row` with the new `values` of the schema's columns. `replacements` is a scratch buffer.
    fn write_row(
        &mut self,
        row: usize,
        values: &[Option<f64>],
        replacements: &mut Vec<(Range<usize>, usize, f64)>,
    ) {
        let (part, writers) = (self.part, self.writers);
        let find_old_value = |writer: &ValueWriter| part.find_value(row, writer.column.source);
        for (index, (writer, value)) in writers.iter().zip(values).enumerate() {
            if let (None, Some(value)) = (writer.column.suffix(), *value) {
                replacements.extend(find_old_value(writer).map(|span| (span, index, value)));
            }
        }
        replacements.sort_by_key(|(span, ..)| span.start);
        for (span, index, value) in replacements.drain(..) {
            self.replace_span(span);
            writers[index].write_value(value, &mut self.output);
        }
        for (writer, &value) in writers.iter().zip(values) {
            let old_value = find_old_value(writer);
            let fills_absent_key = old_value.is_none() && value.is_some_and(|it| !it.is_nan());
            if writer.column.suffix().is_none() && !fills_absent_key {
                continue;
            }
            let closing_brace = part.lines[row].content.end - 1;
            self.copy_to(part.text[..closing_brace].trim_ascii_end().len());
            self.write_key(&writer.key);
            match (value, old_value) {
                (None, Some(span)) => self.output.extend(part.text[span].as_bytes()),
                _ => writer.write_value(value.unwrap_or(f64::NAN), &mut self.output),
            }
        }
    }

    /// Writes the object of `row` on a line of its own, with the line ending of `reference_line`.
    fn write_inserted_row(&mut self, row: &InsertedRow, reference_line: &Line) {
        let part = self.part;
        let line = &part.text[reference_line.span.clone()];
        let line_ending =
            Some(&line[line.trim_end_matches(['\r', '\n']).len()..]).filter(|it| !it.is_empty());
        if line_ending.is_none()
            && self.output.trim_ascii_end().ends_with(b"}")
            && !self.output.ends_with(b"\n")
        {
            self.output.push(b'\n');
        }
        self.output.push(b'{');
        for (column, key) in self.labels {
            if let Some(span) = part.find_value(row.reference_row, *column) {
                self.write_key(key);
                self.output.extend(part.text[span].as_bytes());
            }
        }
        for (writer, &value) in self.writers.iter().zip(&row.values) {
            self.write_key(&writer.key);
            writer.write_value(value, &mut self.output);
        }
        self.output.push(b'}');
        self.output.extend(line_ending.unwrap_or("\n").bytes());
    }

    /// Starts a further member of the object that the output ends in.
    fn write_key(&mut self, key: &str) {
        let comma = if self.output.ends_with(b"{") { "" } else { self.comma };
        self.output.extend([comma, key, self.colon].into_iter().flat_map(str::bytes));
    }

    /// Copies the text before `span`, and skips `span`.
    fn replace_span(&mut self, span: Range<usize>) {
        self.copy_to(span.start);
        self.offset = span.end;
    }

    fn copy_to(&mut self, end: usize) {
        self.output.extend(&self.part.text.as_bytes()[self.offset..end]);
        self.offset = end;
    }
}

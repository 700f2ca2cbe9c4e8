//! Converts the patch of a chunk to text edits.

use super::formatter::CachedFormatter;
use super::splice::{Edit, Edits, OutputFormat};
use crate::number::{
    CellFormat, CellSample, Notation, NumberFormat, find_trimmed_range, trim_cell,
};
use crate::table::Table;
use crate::table::cells::ResolvedRequest;
use crate::table::read::Chunk;
use crate::{InsertedRow, PatchColumn, PatchSchema, TablePatch};

/// Formats the new cells and rows of one thread's chunks.
#[derive(Clone)]
pub struct EditBuilder<'a> {
    format: &'a OutputFormat,
    label_columns: &'a [usize],
    line_end: &'a [u8],
    /// An element for each of [`PatchSchema::columns`].
    writers: Vec<CellWriter>,
    edits: Edits,
}

/// Formats the new cells of one [`PatchColumn`].
#[derive(Clone)]
struct CellWriter {
    output_column: usize,
    /// The input column whose cells' quotes and padding the new cells copy.
    template_column: Option<usize>,
    formatter: CachedFormatter,
    /// `None` unless the table is aligned text.
    alignment: Option<Alignment>,
}

/// The side on which the cells of a column of aligned text line up.
#[derive(Clone, Copy)]
enum Alignment {
    Left,
    Right,
}

impl Alignment {
    /// Infers the alignment of `column` from `head`. Cells of equal width count as right-aligned.
    fn infer(head: &Chunk, column: usize) -> Self {
        let find_position = |&row| {
            let cell = head.get_cell_span(row, column);
            let offset = cell.start - head.get_row_span(row).start;
            let text = find_trimmed_range(&head.bytes[cell]);
            (offset + text.start, offset + text.end)
        };
        let positions = Vec::from_iter(head.rows.iter().map(find_position));
        let (start_changes, end_changes) =
            positions.array_windows().fold((0, 0), |counts, [a, b]| {
                (counts.0 + usize::from(a.0 != b.0), counts.1 + usize::from(a.1 != b.1))
            });
        if start_changes < end_changes { Self::Left } else { Self::Right }
    }

    /// Adds or removes spaces on the other side of the cell `text[start..]`, to approach `width`.
    fn fit_cell(self, width: usize, start: usize, text: &mut Vec<u8>) {
        let cell = &text[start..];
        let (len, padding) = match self {
            Self::Left => {
                (cell.trim_ascii_end().len(), start + cell.trim_ascii_end().len()..text.len())
            }
            Self::Right => {
                (cell.trim_ascii_start().len(), start..text.len() - cell.trim_ascii_start().len())
            }
        };
        text.splice(padding, std::iter::repeat_n(b' ', width.saturating_sub(len)));
    }
}

impl<'a> EditBuilder<'a> {
    /// Creates a builder for patches of `table` with `schema`, whose sources `request` reads.
    pub fn new(
        table: &'a Table,
        request: &'a ResolvedRequest,
        schema: &PatchSchema,
        format: &'a OutputFormat,
    ) -> Self {
        let is_small = table.layout.body.count_chunks() == Some(1);
        let create_writer = |(column, output_column): (&PatchColumn, usize)| {
            let is_source = |read: &&(usize, Notation)| read.0 == column.source;
            let numeric = request.columns.iter().find(is_source);
            let cell_format = if column.is_floats() {
                // A column of counts does not show its decimal mark.
                let mark = numeric.unwrap_or(&request.columns[0]).1.decimal_mark;
                CellFormat::Number(NumberFormat::new_plain(mark))
            } else {
                let source = numeric.or(request.counts.as_ref().filter(is_source));
                infer_cell_format(table, *source.expect("the request reads every source"))
            };
            CellWriter {
                output_column,
                template_column: (!column.is_floats()).then_some(column.source),
                alignment: table
                    .is_aligned()
                    .then(|| Alignment::infer(&table.layout.head, column.source)),
                formatter: CachedFormatter::new(cell_format, is_small, schema.columns.len()),
            }
        };
        let columns = schema.columns.iter().zip(schema.get_output_indices(format.width));
        Self {
            format,
            label_columns: &request.label_columns,
            line_end: table.layout.line_ending,
            writers: columns.map(create_writer).collect(),
            edits: Edits::default(),
        }
    }

    /// Returns the edits that apply `patch` to `chunk`.
    pub fn build(&mut self, chunk: &Chunk, patch: &TablePatch) -> &Edits {
        let (edits, format) = (&mut self.edits, self.format);
        edits.clear();
        for (writer, column) in self.writers.iter_mut().zip(&patch.columns) {
            let output_column = writer.output_column;
            let position = Edit::FIRST_CELL + output_column;
            for (index, &value) in column.values.iter().enumerate() {
                edits.push(index, position, |text| writer.write_number(value, b"", format, text));
            }
            for &(index, value) in &column.edits {
                let row = chunk.rows[index];
                if output_column < format.width {
                    edits.padding_len += (output_column + 1).saturating_sub(row.width());
                }
                edits.push(index, position, |text| {
                    let template =
                        writer.template_column.map_or(&[][..], |it| chunk.get_cell(row, it));
                    let start = text.len();
                    if value.is_nan() {
                        let indent = template.iter().take_while(|&&byte| byte == b' ');
                        text.extend(indent.filter(|_| writer.alignment.is_some()));
                        text.extend(format.get_empty_cell(row.width()));
                    } else {
                        writer.write_number(value, template, format, text);
                    }
                    if let Some(alignment) = writer.alignment {
                        alignment.fit_cell(template.len(), start, text);
                    }
                });
            }
        }
        patch.dropped_rows.iter().for_each(|&index| edits.push(index, Edit::DROP, |_| ()));
        for row in &patch.inserted_rows {
            // A dropped row loses its line end, so the rows that follow it must bring their own.
            let is_dropped = patch.dropped_rows.binary_search(&row.reference_row).is_ok();
            self.insert_row(chunk, row, row.is_after && !is_dropped);
        }
        if self.writers.len() > 1
            || !patch.dropped_rows.is_empty()
            || !patch.inserted_rows.is_empty()
        {
            self.edits.list.sort_by_key(|edit| (edit.row, edit.position));
        }
        &self.edits
    }

    /// Adds the edit that writes `row` in the style of its reference row, after it if `is_after`.
    fn insert_row(&mut self, chunk: &Chunk, row: &InsertedRow, is_after: bool) {
        let (format, reference_row) = (self.format, chunk.rows[row.reference_row]);
        let position = if is_after { Edit::AFTER } else { Edit::BEFORE };
        self.edits.push(row.reference_row, position, |text| {
            text.extend(if is_after { self.line_end } else { b"" });
            for column in 0..format.width + format.appended.len() {
                text.extend((column > 0).then_some(format.delimiter));
                let mut cells = self.writers.iter_mut().zip(&row.values);
                match cells.find(|(writer, _)| writer.output_column == column) {
                    Some((writer, &value)) if !value.is_nan() => {
                        let template =
                            writer.template_column.map(|it| chunk.get_cell(reference_row, it));
                        writer.write_number(value, template.unwrap_or_default(), format, text);
                    }
                    None if self.label_columns.contains(&column) => {
                        text.extend(chunk.get_cell(reference_row, column));
                    }
                    _ => text.extend(format.get_empty_cell(format.width)),
                }
            }
            text.extend(if is_after { b"" } else { self.line_end });
        });
    }
}

impl CellWriter {
    /// Appends `value` to `text` with the quotes and padding of the cell `template`, or in quotes if
    /// it contains the delimiter.
    #[inline]
    fn write_number(
        &mut self,
        value: f64,
        template: &[u8],
        format: &OutputFormat,
        text: &mut Vec<u8>,
    ) {
        let (number, core) =
            (self.formatter.format_number(value, template), find_trimmed_range(template));
        let is_quoted = || {
            if format.delimiter == b' ' { template.trim_ascii_start() } else { template }
                .starts_with(b"\"")
        };
        if number.contains(&format.delimiter) && !is_quoted() {
            text.extend([b"\"", number, b"\""].into_iter().flatten());
        } else if core.len() == template.len() {
            text.extend_from_slice(number);
        } else {
            let parts = [&template[..core.start], number, &template[core.end..]];
            text.extend(parts.into_iter().flatten());
        }
    }
}

/// Infers the format of `column` from the head of `table` only, so that the output is the same
/// with and without an earlier scan.
fn infer_cell_format(table: &Table, (column, notation): (usize, Notation)) -> CellFormat {
    let (head, mut samples) = (&table.layout.head, CellSample::default());
    for rows in head.rows.chunks(head.rows.len().div_ceil(2 * CellSample::MAX_LEN).max(1)) {
        let mut cells = rows.iter().map(|&row| trim_cell(head.get_cell(row, column)));
        if let Some(cell) = cells.find(|cell| notation.parse(cell).is_some()) {
            samples.add(cell);
        }
    }
    CellFormat::from_samples(samples, notation)
}

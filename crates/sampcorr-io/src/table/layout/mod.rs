//! Detection of a table's layout: its delimiter, its header and the extent of its data rows.

mod delimiter;
mod head;
mod header;
mod row_names;
mod units;

use super::Hints;
use super::read::{Body, CHUNK_BYTES, Chunk, Footer, Position, TextSource, is_valid_delimiter};
use crate::Result;
use head::{find_modal_width, read_head};

/// The maximum number of columns in a table.
const MAX_COLUMN_COUNT: usize = 500_000;

/// The layout of a table, as detected from the head of its file.
pub struct TableLayout {
    pub body: Body,
    /// The first rows of the body.
    pub head: Chunk,
    pub header: Option<HeaderRow>,
    /// Whether the header has no cell above the first column, which holds row names.
    pub has_row_names: bool,
    /// The rows under the header that give units.
    pub unit_rows: Vec<HeaderRow>,
    /// Whether lines such as `1,68` or `1 159` can be several cells as well as one number.
    pub may_be_list: bool,
    /// The line ending of the table's first row.
    pub line_ending: &'static [u8],
    /// A sentence for the report about each kind of row that is not data.
    pub notes: Vec<String>,
}

/// A row that describes the columns.
pub struct HeaderRow {
    /// The bytes of each cell, including quotes.
    pub cells: Vec<Vec<u8>>,
    /// The file offset of the end of its cell in the table's last column.
    pub end: u64,
}

impl TableLayout {
    /// Detects the layout of `source`, except for the properties that `hints` specifies.
    ///
    /// # Errors
    ///
    /// Fails if `source` is unreadable or empty, or if its first row is malformed or too wide.
    pub fn detect(source: TextSource, hints: &Hints) -> Result<Self> {
        let (text_start, declared_delimiter) = skip_prologue(&source.read_bytes(0, 16)?);
        let mut head = Chunk::default();
        let (delimiter, may_be_list) = match hints.delimiter.or(declared_delimiter) {
            Some(delimiter) => (delimiter, false),
            None => delimiter::detect_delimiter(&source, text_start, &mut head, hints)?,
        };
        read_head(&source, text_start, delimiter, &mut head)?;
        if head.rows.len() < 2 {
            head.check_complete(&source)?;
        }
        if head.rows.is_empty() {
            return Err(source.create_file_error("is empty"));
        }
        if head.rows.max_width > MAX_COLUMN_COUNT {
            return Err(source.create_file_error("has more columns than the limit of 500,000"));
        }

        let short_header =
            row_names::find_short_header(&head, delimiter).filter(|_| hints.header != Some(false));
        let has_row_names = short_header.is_some();
        let (first_index, is_header) = short_header
            .map_or_else(|| header::find_first_row(&head, hints.header), |index| (index, true));
        let first_row = head.rows[first_index];
        let get_position = |offset: usize| Position {
            offset: text_start.offset + offset as u64,
            line: head.find_line_at(offset),
            record: 0,
        };
        let span = head.get_row_span(first_row);
        let data_index = if has_row_names {
            first_index + 1
        } else if is_header {
            first_index + 1 + units::count_unit_rows(&head, first_index)
        } else {
            first_index
        };
        let header_end =
            head.rows[first_index..data_index].last().map(|&row| head.get_row_span(row).end);
        let start = get_position(header_end.map_or(span.start, |end| head.skip_line_ending(end)));
        let line_ending: &[u8] = match head.bytes[span.end..head.skip_line_ending(span.end)] {
            [b'\r', _] => b"\r\n",
            [b'\r'] => b"\r",
            _ => b"\n",
        };
        let mut headers = head.rows[first_index..data_index].iter().map(|&row| HeaderRow {
            cells: has_row_names
                .then(Vec::new)
                .into_iter()
                .chain(head.iter_cells(row).map(Vec::from))
                .collect(),
            end: text_start.offset + head.get_cell_end(row, first_row.width() - 1) as u64,
        });
        let (header, unit_rows) = (headers.next(), headers.collect());
        let mut notes = Vec::new();
        if first_index > 0 {
            let line = head.find_line(first_row);
            notes.push(format!("the table starts at line {line}; the text above is left as it is"));
        }
        if has_row_names {
            notes.push(
                "the header is one cell short, so the first column is read as row names".into(),
            );
        }
        for &row in head.rows[first_index..data_index].iter().skip(1) {
            let line = head.find_line(row);
            notes.push(format!("line {line} describes the columns, and is not counted as data"));
        }
        head.rows.retain_range(data_index..head.rows.len());
        let width =
            header.as_ref().map_or_else(|| find_modal_width(&head.rows), |it| it.cells.len());

        let footer = Footer::from_head(&head);
        // Each column has a fixed cost per chunk, so long rows need larger chunks.
        let row_bytes = head.rows.last().map_or(0, |&row| head.get_row_span(row).len());
        let chunk_bytes = (64 * row_bytes).div_ceil(CHUNK_BYTES).clamp(1, 16) * CHUNK_BYTES;
        let body = Body { source, delimiter, width, start, footer, chunk_bytes };
        let end = body.wait_for_offset(text_start.offset + head.span.end as u64)?;
        let row_count = head.rows.partition_point(|&row| {
            text_start.offset + (head.get_row_span(row).start as u64) < end
        });
        head.rows.retain_range(0..row_count);
        Ok(Self { body, head, header, has_row_names, unit_rows, may_be_list, line_ending, notes })
    }
}

/// Returns the position after any byte-order mark and Excel `sep=;` line in `start`, and the
/// delimiter that such a line declares.
fn skip_prologue(start: &[u8]) -> (Position, Option<u8>) {
    let text = start.trim_prefix("\u{FEFF}".as_bytes());
    let (rest, declared_delimiter) = match text {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, rest @ ..]
        | [b'"', b's', b'e', b'p', b'=', delimiter, b'"', rest @ ..]
            if is_valid_delimiter(*delimiter) && matches!(rest, [b'\r' | b'\n', ..]) =>
        {
            (rest, Some(*delimiter))
        }
        _ => (text, None),
    };
    (Position { offset: (start.len() - rest.len()) as u64, line: 1, record: 0 }, declared_delimiter)
}

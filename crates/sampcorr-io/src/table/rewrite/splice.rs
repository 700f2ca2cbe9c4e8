//! Copies the bytes of a chunk around its edits.

use fearless_simd::{Level, dispatch};

use crate::table::read::{Chunk, PADDING_BYTES, Row, Span};

/// The structure of the output rows.
pub struct OutputFormat {
    /// The number of input columns.
    pub width: usize,
    pub delimiter: u8,
    /// For each appended column, the input column whose cell it repeats unless it is edited.
    pub appended: Vec<usize>,
    /// The maximum number of appended columns that repeat the same input column.
    max_repeat_count: usize,
    /// Whether an emptied cell is `NA`, as in the files of R.
    writes_na: bool,
}

impl OutputFormat {
    pub fn new(width: usize, delimiter: u8, appended: Vec<usize>, writes_na: bool) -> Self {
        let mut repeat_counts = vec![0; width];
        appended.iter().for_each(|&column| repeat_counts[column] += 1);
        let max_repeat_count = repeat_counts.into_iter().max().unwrap_or(0);
        Self { width, delimiter, appended, max_repeat_count, writes_na }
    }

    /// Returns an empty cell for a row of `row_width` cells. It is quoted where readers would
    /// otherwise skip it.
    pub fn get_empty_cell(&self, row_width: usize) -> &'static [u8] {
        match row_width == 1 || self.width == 1 || self.delimiter == b' ' {
            _ if self.writes_na => b"NA",
            true => b"\"\"",
            false => b"",
        }
    }
}

/// One change to a row of a chunk.
#[derive(Clone)]
pub struct Edit {
    pub row: usize,
    /// One of the associated constants, or [`Edit::FIRST_CELL`] plus an output column index.
    pub position: usize,
    /// The new bytes, in [`Edits::text`].
    text: Span,
}

impl Edit {
    /// Inserts a line, with its line end, before the row.
    pub const BEFORE: usize = 0;
    /// Omits the row.
    pub const DROP: usize = 1;
    /// Replaces the row's first cell.
    pub const FIRST_CELL: usize = 2;
    /// Inserts a line end and a line after the row's last cell.
    pub const AFTER: usize = usize::MAX;
}

/// The changes to one chunk.
#[derive(Clone, Default)]
pub struct Edits {
    /// Sorted by row and position.
    pub list: Vec<Edit>,
    /// An upper bound on the delimiters that short rows need to reach their edited input columns.
    pub padding_len: usize,
    text: Vec<u8>,
}

impl Edits {
    pub fn clear(&mut self) {
        self.list.clear();
        self.text.clear();
        self.padding_len = 0;
    }

    /// Adds an edit at `position` of `row`, whose bytes `write` appends to its argument.
    #[inline]
    pub fn push(&mut self, row: usize, position: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.text.len();
        write(&mut self.text);
        self.list.push(Edit { row, position, text: start..self.text.len() });
    }
}

/// The output of one chunk. The buffer extends past its end, so short copies have a fixed size.
#[derive(Default)]
pub struct Splicer {
    buffer: Vec<u8>,
    len: usize,
}

impl Splicer {
    pub fn text(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// Replaces the text with that of `chunk` after `edits`.
    pub fn splice(&mut self, chunk: &Chunk, edits: &Edits, format: &OutputFormat) {
        let mut max_len = chunk.span.len() + edits.text.len() + edits.padding_len + PADDING_BYTES;
        let mut widened_ends = Vec::new();
        if !format.appended.is_empty() {
            // Blank rows and totals are not records, but must stay as wide as the other rows.
            let blank_rows = chunk.rows.blank.iter().filter(|_| format.width > 1);
            let rows = blank_rows.chain(&chunk.rows.excluded);
            let rows = rows.filter(|row| row.width() >= format.width);
            widened_ends.extend(rows.map(|&row| chunk.get_row_span(row).end));
            widened_ends.sort_unstable();
            let padding = chunk.rows.iter().map(|row| format.width.saturating_sub(row.width()));
            max_len += padding.sum::<usize>()
                + format.max_repeat_count * chunk.span.len()
                + format.appended.len() * (chunk.rows.len() + widened_ends.len());
        }
        self.buffer.resize(max_len.max(self.buffer.len()), 0);
        let cursor = Cursor {
            output: Output { buffer: &mut self.buffer, len: 0 },
            chunk,
            width: format.width,
            delimiter: format.delimiter,
            appended: &format.appended,
            offset: chunk.span.start,
            widened_ends: &widened_ends,
        };
        self.len = dispatch!(Level::new(), _ => cursor.write_chunk(edits));
    }
}

struct Cursor<'a> {
    output: Output<'a>,
    chunk: &'a Chunk,
    width: usize,
    delimiter: u8,
    appended: &'a [usize],
    /// The input before this offset has been copied or skipped.
    offset: usize,
    /// The ends of the remaining rows that gain empty cells although they are not records.
    widened_ends: &'a [usize],
}

impl Cursor<'_> {
    /// Returns the length of the output.
    #[inline(always)]
    fn write_chunk(mut self, edits: &Edits) -> usize {
        let (rows, mut next_row, mut remaining) = (&self.chunk.rows[..], 0, &edits.list[..]);
        while let Some(&Edit { row, .. }) = remaining.first() {
            self.write_unedited_rows(&rows[next_row..row]);
            self.write_edited_row(row, &mut remaining, &edits.text);
            next_row = row + 1;
        }
        self.write_unedited_rows(&rows[next_row..]);
        self.copy_to(self.chunk.span.end);
        self.output.len
    }

    /// Appends the repeated cells to `rows`. Without appended columns, a later copy covers them.
    #[inline(always)]
    fn write_unedited_rows(&mut self, rows: &[Row]) {
        let Self { chunk, appended, .. } = *self;
        if appended.is_empty() || rows.is_empty() {
            return;
        }
        match (chunk.iter_regular_cell_ends(rows, self.width), appended) {
            // An array lets the compiler remove the inner loop.
            (Some(grid), &[column]) if column > 0 => self.write_regular_rows(grid, [column]),
            (Some(grid), _) if !appended.contains(&0) => self.write_regular_rows(grid, appended),
            _ => {
                for &row in rows {
                    self.copy_through_column(row, row.width(), self.width - 1);
                    for &column in appended {
                        self.output.push(self.delimiter);
                        self.output.copy::<32>(&chunk.bytes, chunk.get_cell_span(row, column));
                    }
                }
            }
        }
    }

    /// The same for full-width rows with the cell ends in `grid`. `columns` excludes column 0.
    #[inline(always)]
    fn write_regular_rows<'e>(
        &mut self,
        grid: impl Iterator<Item = &'e [u32]>,
        columns: impl AsRef<[usize]>,
    ) {
        let Self { width, delimiter, mut offset, .. } = *self;
        let bytes = &self.chunk.bytes[..];
        let mut output = Output { buffer: self.output.buffer, len: self.output.len };
        for ends in grid {
            let end = ends[width - 1] as usize;
            output.copy::<64>(bytes, std::mem::replace(&mut offset, end)..end);
            for &column in columns.as_ref() {
                output.push(delimiter);
                output.copy::<32>(bytes, ends[column - 1] as usize + 1..ends[column] as usize);
            }
        }
        (self.output.len, self.offset) = (output.len, offset);
    }

    /// Applies and removes the leading `edits`, which are those of the row at `index`.
    #[inline(always)]
    fn write_edited_row(&mut self, index: usize, edits: &mut &[Edit], text: &[u8]) {
        let (chunk, row) = (self.chunk, self.chunk.rows[index]);
        while let Some(edit) = take_edit(edits, index, Edit::BEFORE) {
            self.copy_to(chunk.get_row_span(row).start);
            self.output.copy::<32>(text, edit.text.clone());
        }
        if take_edit(edits, index, Edit::DROP).is_some() {
            let span = chunk.get_row_span(row);
            self.copy_to(span.start);
            self.offset = chunk.skip_line_ending(span.end);
            while take_edit(edits, index, Edit::AFTER).is_some() {}
            return;
        }
        let (first_appended, mut row_width) = (Edit::FIRST_CELL + self.width, row.width());
        while let Some(edit) = take_edit(edits, index, first_appended - 1) {
            let column = edit.position - Edit::FIRST_CELL;
            if column < row.width() {
                let cell = chunk.get_cell_span(row, column);
                self.copy_to(cell.start);
                self.offset = cell.end;
            } else {
                self.copy_through_column(row, row_width, column);
                row_width = column + 1;
            }
            self.output.copy::<32>(text, edit.text.clone());
        }
        if !self.appended.is_empty() {
            self.copy_through_column(row, row_width, self.width - 1);
        }
        for (position, &column) in (first_appended..).zip(self.appended) {
            self.output.push(self.delimiter);
            match take_edit(edits, index, position) {
                Some(edit) => self.output.copy::<32>(text, edit.text.clone()),
                None => self.output.copy::<32>(&chunk.bytes, chunk.get_cell_span(row, column)),
            }
        }
        while let Some(edit) = take_edit(edits, index, Edit::AFTER) {
            self.copy_to(chunk.get_row_span(row).end);
            self.output.copy::<32>(text, edit.text.clone());
        }
    }

    /// Copies `row` to the end of `column`, and adds delimiters if its `row_width` cells end earlier.
    #[inline(always)]
    fn copy_through_column(&mut self, row: Row, row_width: usize, column: usize) {
        self.copy_to(self.chunk.get_cell_end(row, column));
        for _ in row_width..=column {
            self.output.push(self.delimiter);
        }
    }

    #[inline(always)]
    fn copy_to(&mut self, end: usize) {
        while let &[row_end, ref remaining @ ..] = self.widened_ends
            && row_end <= end
        {
            self.output.copy::<0>(&self.chunk.bytes, self.offset..row_end);
            self.appended.iter().for_each(|_| self.output.push(self.delimiter));
            (self.offset, self.widened_ends) = (row_end, remaining);
        }
        self.output.copy::<64>(&self.chunk.bytes, self.offset..end);
        self.offset = end;
    }
}

/// Removes and returns the first of `edits` if it is in `row`, at or before `max_position`.
#[inline(always)]
fn take_edit<'a>(edits: &mut &'a [Edit], row: usize, max_position: usize) -> Option<&'a Edit> {
    edits.first().filter(|edit| edit.row == row && edit.position <= max_position)?;
    edits.split_off_first()
}

struct Output<'a> {
    buffer: &'a mut [u8],
    len: usize,
}

impl Output<'_> {
    /// Appends `span` of `bytes`. A span of at most `N` bytes takes one fixed-size copy.
    #[inline(always)]
    fn copy<const N: usize>(&mut self, bytes: &[u8], span: Span) {
        let (len, destination) = (span.end - span.start, &mut self.buffer[self.len..]);
        match bytes.get(span.start..span.start + N) {
            Some(source) if len <= N => destination[..N].copy_from_slice(source),
            _ => destination[..len].copy_from_slice(&bytes[span]),
        }
        self.len += len;
    }

    #[inline(always)]
    fn push(&mut self, byte: u8) {
        self.buffer[self.len] = byte;
        self.len += 1;
    }
}

//! Consecutive complete rows in memory: reading their bytes, splitting them and numbering their lines.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::rows::{Row, Rows};
use super::scan::{ALIGNED_DELIMITER, BLOCK_BYTES, Scanner, is_line_break, to_delimiter_byte};
use super::source::TextSource;
use crate::Result;

/// The number of bytes that can be read past the end of any cell, so that loads have a fixed size.
pub const PADDING_BYTES: usize = 2 * BLOCK_BYTES;

/// The number of bytes read past a chunk's limit at first, for the row that crosses it.
pub const READ_AHEAD_BYTES: usize = if cfg!(fuzzing) { 2 } else { 16 } * BLOCK_BYTES;

/// The maximum length of a row, which bounds the memory that an unclosed quote can use.
pub const MAX_ROW_BYTES: usize = 16 << 20;

/// A range of [`Chunk::bytes`].
pub type Span = Range<usize>;

/// A position in the file between two rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub offset: u64,
    pub line: u64,
    /// The number of records before this position. Blank rows are not records.
    pub record: u64,
}

/// The numbers in one column of a chunk.
#[derive(Default)]
pub struct ParsedColumn {
    pub column: usize,
    /// One value for each row, which is NaN if the cell is no number.
    pub values: Vec<f64>,
    pub nan_indices: Vec<usize>,
}

/// The rows from a given start up to the first row that ends at or past a limit.
#[derive(Default)]
pub struct Chunk {
    /// The file's bytes from `base_offset`, followed by [`PADDING_BYTES`] line feeds.
    pub bytes: Vec<u8>,
    /// The range of `bytes` that belongs to this chunk, including line endings.
    pub span: Span,
    pub rows: Rows,
    /// The position of the start of `span`.
    pub start: Position,
    /// The columns that a row filter has parsed, which need not be parsed again.
    pub parsed_columns: Vec<ParsedColumn>,
    /// The file offset of `bytes`.
    base_offset: u64,
    /// The length of `bytes` without the padding.
    data_len: usize,
    /// The file offset of the end of the table's rows.
    end: u64,
    scanner: Scanner,
    /// The offset in `bytes` and the message of the error that ended the split early.
    split_error: Option<(usize, &'static str)>,
    /// The last argument of [`Chunk::find_line_at`], and the number of line endings before it.
    line_cache: Mutex<(usize, u64)>,
}

impl Chunk {
    /// Whether the chunk extends to the end of the table.
    pub fn is_last(&self) -> bool {
        self.base_offset + self.span.end as u64 >= self.end
    }

    /// Returns the span of the cell of `row` in `column`, including its quotes. The span is empty
    /// if the row is too short.
    #[inline(always)]
    pub fn get_cell_span(&self, row: Row, column: usize) -> Span {
        let (ends, index) = (&self.scanner.cell_ends[..], row.first_cell as usize + column);
        if index > row.last_cell as usize {
            let end = ends[row.last_cell as usize] as usize;
            end..end
        } else if column == 0 {
            self.find_cell_start(index)..ends[index] as usize
        } else {
            ends[index - 1] as usize + 1..ends[index] as usize
        }
    }

    /// Iterates over the cell ends of each of `rows`, which are consecutive. Returns `None` unless
    /// all rows of the chunk have `width` cells.
    #[inline(always)]
    pub fn iter_regular_cell_ends(
        &self,
        rows: &[Row],
        width: usize,
    ) -> Option<impl Iterator<Item = &[u32]>> {
        let first =
            rows.first().filter(|_| self.rows.is_regular && self.rows.max_width == width)?;
        let mut ends = &self.scanner.cell_ends[first.first_cell as usize..];
        Some((0..rows.len()).map(move |_| {
            let row;
            (row, ends) = ends.split_at(width);
            row
        }))
    }

    /// Calls `visit` with one of `slots` and the cell in `column`, for each of `rows`.
    #[inline(always)]
    pub fn for_each_cell<T>(
        &self,
        rows: &[Row],
        column: usize,
        slots: impl Iterator<Item = T>,
        mut visit: impl FnMut(T, Span),
    ) {
        let is_inner = (1..self.rows.max_width).contains(&column);
        if let Some(grid) =
            self.iter_regular_cell_ends(rows, self.rows.max_width).filter(|_| is_inner)
        {
            for (slot, ends) in slots.zip(grid) {
                visit(slot, ends[column - 1] as usize + 1..ends[column] as usize);
            }
        } else {
            for (slot, &row) in slots.zip(rows) {
                visit(slot, self.get_cell_span(row, column));
            }
        }
    }

    /// Returns the end of [`Chunk::get_cell_span`].
    #[inline(always)]
    pub fn get_cell_end(&self, row: Row, column: usize) -> usize {
        self.scanner.cell_ends[(row.first_cell as usize + column).min(row.last_cell as usize)]
            as usize
    }

    /// Returns the start of the cell at `index`, which is the first of its row, after any line
    /// breaks.
    #[inline(always)]
    fn find_cell_start(&self, index: usize) -> usize {
        let mut start = self.scanner.cell_ends[index - 1].wrapping_add(1) as usize;
        while is_line_break(self.bytes[start]) && start < self.data_len {
            start += 1;
        }
        start
    }

    /// Returns the bytes of [`Chunk::get_cell_span`].
    #[inline]
    pub fn get_cell(&self, row: Row, column: usize) -> &[u8] {
        &self.bytes[self.get_cell_span(row, column)]
    }

    /// Iterates over the bytes of the cells of `row`.
    pub fn iter_cells(&self, row: Row) -> impl Iterator<Item = &[u8]> {
        (0..row.width()).map(move |column| self.get_cell(row, column))
    }

    /// Returns the span of `row` without its line ending.
    #[inline]
    pub fn get_row_span(&self, row: Row) -> Span {
        self.get_cell_span(row, 0).start..self.get_cell_end(row, row.width() - 1)
    }

    /// Returns the offset after the line ending that starts at `offset`.
    #[inline]
    pub fn skip_line_ending(&self, offset: usize) -> usize {
        (offset + 1 + usize::from(self.bytes[offset..offset + 2] == *b"\r\n")).min(self.data_len)
    }

    /// Reads at least `len` bytes of `source` from `base_offset`, but not past `end` or the end of
    /// the source.
    ///
    /// # Errors
    ///
    /// Fails if `source` cannot be read.
    pub fn read_bytes(
        &mut self,
        source: &TextSource,
        base_offset: u64,
        len: usize,
        end: u64,
    ) -> Result<()> {
        (self.base_offset, self.end, self.data_len) = (base_offset, end, 0);
        self.extend_to(source, len + READ_AHEAD_BYTES)
    }

    fn extend_to(&mut self, source: &TextSource, len: usize) -> Result<()> {
        let requested_end = self.base_offset + len as u64;
        let available_end = source.wait_for_offset(requested_end)?;
        if available_end <= requested_end {
            self.end = self.end.min(available_end);
        }
        let len = (self.end - self.base_offset).min(len as u64) as usize;
        if len >= self.data_len {
            self.bytes.resize(len + PADDING_BYTES, 0);
            source.read_exact_at(
                &mut self.bytes[self.data_len..len],
                self.base_offset + self.data_len as u64,
            )?;
            self.bytes[len..].fill(b'\n');
            self.data_len = len;
        }
        Ok(())
    }

    /// Splits the bytes from `start` at `delimiter`, reading more of `source` until a row ends at
    /// or after `limit`. A malformed row is reported by [`Chunk::check_complete`].
    ///
    /// # Errors
    ///
    /// Fails if `source` cannot be read.
    pub fn split_rows(
        &mut self,
        source: &TextSource,
        delimiter: u8,
        start: usize,
        limit: usize,
    ) -> Result<()> {
        let (is_aligned, delimiter) =
            (delimiter == ALIGNED_DELIMITER, to_delimiter_byte(delimiter));
        self.scanner.restart(start, delimiter);
        self.line_cache = (start, 0).into();
        (self.span, self.split_error) = (0..0, None);
        if start > limit {
            self.rows.index_rows(&self.bytes, &[0], 0, delimiter);
            return Ok(());
        }
        let cell_count = loop {
            let is_at_end = self.base_offset + self.data_len as u64 == self.end;
            // At the end, the padding terminates the last row. Before it, a CR needs the next byte.
            let scan_end = if is_at_end { self.data_len + BLOCK_BYTES } else { self.data_len - 1 };
            self.scanner.scan_available(&self.bytes[..scan_end]);
            let cell_ends = &self.scanner.cell_ends[..];
            let first_past_limit =
                1 + cell_ends[1..].partition_point(|&end| (end as usize) < limit);
            if let Some(last) =
                (first_past_limit..cell_ends.len()).find(|&cell| self.ends_row(cell))
            {
                self.span = start..self.skip_line_ending(cell_ends[last] as usize);
                break last + 1;
            }
            if is_at_end || self.data_len > limit + MAX_ROW_BYTES {
                self.split_error = match (self.scanner.is_in_quotes(), is_at_end) {
                    (true, true) => Some("a quote opens here and is never closed"),
                    (true, false) => Some("a quote opens here and is not closed within 16 MB"),
                    (false, false) => Some("the row is longer than the limit of 16 MB"),
                    (false, true) => None,
                }
                .map(|message| (self.find_cell_start(cell_ends.len()), message));
                self.span = start..self.data_len;
                break cell_ends.len();
            }
            self.extend_to(source, self.data_len + (self.data_len - limit).min(MAX_ROW_BYTES / 4))?;
        };
        let cell_ends = &self.scanner.cell_ends[..];
        let row_count = self.scanner.row_count()
            - (cell_count..cell_ends.len()).filter(|&cell| self.ends_row(cell)).count();
        let cell_count = if is_aligned {
            self.scanner.merge_padding(&self.bytes, cell_count)
        } else {
            cell_count
        };
        self.rows.index_rows(
            &self.bytes,
            &self.scanner.cell_ends[..cell_count],
            row_count,
            delimiter,
        );
        Ok(())
    }

    fn ends_row(&self, cell: usize) -> bool {
        is_line_break(self.bytes[self.scanner.cell_ends[cell] as usize])
    }

    /// Checks that the split reached its limit. `source` names the file in the error.
    ///
    /// # Errors
    ///
    /// Fails if a quote is not closed or a row is too long.
    pub fn check_complete(&self, source: &TextSource) -> Result<()> {
        self.split_error.map_or(Ok(()), |(offset, message)| {
            Err(source.create_line_error(self.find_line_at(offset), message))
        })
    }

    /// Predicts the start of the first row after a line ending at an offset of at least 1. Only the
    /// previous chunk determines whether that line ending is inside quotes.
    pub(super) fn predict_start(&self, delimiter: u8) -> Option<usize> {
        let (bytes, delimiter) = (&self.bytes[..self.data_len], to_delimiter_byte(delimiter));
        let is_separator =
            |offset: usize| self.bytes[offset] == delimiter || is_line_break(self.bytes[offset]);
        let mut scan_start = 1;
        loop {
            let end = scan_start + memchr::memchr2(b'\n', b'\r', bytes.get(scan_start..)?)?;
            scan_start = end + 1;
            if is_line_break(bytes[end - 1]) {
                continue;
            }
            // If the next unpaired quote looks like a closing quote, the search resumes there.
            let lookahead = &bytes[scan_start..bytes.len().min(scan_start + 4096)];
            let mut quotes = memchr::memchr_iter(b'"', lookahead).map(|offset| scan_start + offset);
            let unpaired_quotes = std::iter::from_fn(|| {
                let offset = quotes.next()?;
                Some((self.bytes[offset + 1] != b'"' || quotes.next().is_none()).then_some(offset))
            });
            match unpaired_quotes.flatten().next() {
                Some(offset)
                    if is_separator(offset + 1)
                        && !is_separator(offset - 1)
                        && scan_start < 1 << 14 =>
                {
                    scan_start = offset
                }
                _ => return Some(self.skip_line_ending(end)),
            }
        }
    }

    /// Returns the position at which the next chunk starts.
    pub(super) fn compute_next_position(&self) -> Position {
        if self.span.is_empty() {
            return self.start;
        }
        let excess_lines =
            self.count_line_endings(self.span.end..self.scanner.scanned_end.max(self.span.end));
        Position {
            offset: self.base_offset + self.span.end as u64,
            line: self.start.line + self.scanner.line_count() - excess_lines,
            record: self.start.record + self.rows.len() as u64,
        }
    }

    /// Returns the line on which `row` starts.
    pub fn find_line(&self, row: Row) -> u64 {
        self.find_line_at(self.get_cell_span(row, 0).start)
    }

    /// Iterates over the line on which each record starts.
    pub fn iter_row_lines(&self) -> impl Iterator<Item = u64> {
        let ends = self.rows.first().zip(self.rows.last());
        let (first, last) =
            ends.map_or((0, 0), |(&first, &last)| (self.find_line(first), self.find_line(last)));
        let has_one_row_per_line = last - first + 1 == self.rows.len() as u64;
        let (mut line, mut scan_start) = (self.start.line, self.span.start);
        (first..).zip(self.rows.iter()).map(move |(next, &row)| {
            if has_one_row_per_line {
                return next;
            }
            let start = self.get_cell_span(row, 0).start;
            let pairs =
                self.bytes[std::mem::replace(&mut scan_start, start)..=start].array_windows();
            line += pairs.filter(|&&[a, b]| is_line_break(a) & ([a, b] != *b"\r\n")).count() as u64;
            line
        })
    }

    /// Returns the line of `offset`, which is in `span`. Ascending calls read each byte once.
    pub fn find_line_at(&self, offset: usize) -> u64 {
        let mut line_cache = self.line_cache.lock().unwrap_or_else(PoisonError::into_inner);
        let (scan_start, lines) =
            if line_cache.0 <= offset { *line_cache } else { (self.span.start, 0) };
        let lines = lines + self.count_line_endings(scan_start..offset);
        *line_cache = (offset, lines);
        self.start.line + lines
    }

    /// Counts the line endings in `span`, which does not start inside a CRLF.
    fn count_line_endings(&self, span: Span) -> u64 {
        let text = &self.bytes[span];
        let lacks_line_feed = |&offset: &usize| text.get(offset + 1) != Some(&b'\n');
        let bare_cr_count = memchr::memchr_iter(b'\r', text).filter(lacks_line_feed).count();
        (memchr::memchr_iter(b'\n', text).count() + bare_cr_count) as u64
    }
}

//! Grouping a chunk's cells into rows.

use std::ops::{Deref, Range};

use super::scan::is_line_break;

/// A row, as the indices of its first and last cell among the chunk's cells.
#[derive(Clone, Copy)]
pub struct Row {
    pub(super) first_cell: u32,
    pub(super) last_cell: u32,
}

impl Row {
    #[inline]
    pub fn width(self) -> usize {
        (self.last_cell - self.first_cell) as usize + 1
    }
}

/// The rows of a chunk. It dereferences to the records: the rows that are neither blank nor
/// excluded.
#[derive(Default)]
pub struct Rows {
    records: Vec<Row>,
    /// The rows that have only delimiters and whitespace.
    pub blank: Vec<Row>,
    /// The rows that a filter has removed, which are copied but are not records.
    pub excluded: Vec<Row>,
    /// The maximum number of cells in a row.
    pub max_width: usize,
    /// Whether all rows are records of the same width.
    pub(super) is_regular: bool,
}

impl Rows {
    /// Groups `cell_ends`, the scanner's offsets into `bytes`, into `row_count` rows. The first
    /// offset precedes the first cell.
    pub(super) fn index_rows(
        &mut self,
        bytes: &[u8],
        cell_ends: &[u32],
        row_count: usize,
        delimiter: u8,
    ) {
        let is_blank_byte = |byte: u8| (byte <= b' ') | (byte == delimiter);
        // If every `width`-th cell ends a row, that accounts for all rows, so no other cell does.
        let width = cell_ends.len().saturating_sub(1) / row_count.max(1);
        let mut byte_classes = [0_u8; 256];
        for (byte, class) in (0..=255).zip(&mut byte_classes) {
            *class = u8::from(is_line_break(byte)) | u8::from(!is_blank_byte(byte)) << 1;
        }
        let (mut all_terminated, mut all_nonblank) = (1, 2);
        for cells in cell_ends[1..].chunks_exact(width.max(1)) {
            let end = cells[cells.len() - 1] as usize;
            let pair = &bytes[end.saturating_sub(1)..][..2];
            all_nonblank &= byte_classes[usize::from(pair[0])];
            all_terminated &= byte_classes[usize::from(pair[1])];
        }
        self.is_regular = all_terminated != 0
            && cell_ends.len() == 1 + width * row_count
            && cell_ends.get(1) != Some(&0);

        self.records.clear();
        if self.is_regular {
            let step = width as u32;
            let create_row =
                |index: u32| Row { first_cell: index * step + 1, last_cell: (index + 1) * step };
            self.records.extend((0..row_count as u32).map(create_row));
            self.max_width = width;
        } else {
            self.records.resize(row_count + 1, Row { first_cell: 1, last_cell: 1 });
            let mut row = 0;
            for (cell, &end) in (1..).zip(&cell_ends[1..]) {
                self.records[row].last_cell = cell;
                row += usize::from(is_line_break(bytes[end as usize]));
            }
            self.records.truncate(row_count);
            let mut next_cell = 1;
            self.records
                .iter_mut()
                .for_each(|row| (row.first_cell, next_cell) = (next_cell, row.last_cell + 1));
            self.max_width = self.records.iter().map(|row| row.width()).max().unwrap_or(0);
        }

        self.blank.clear();
        self.excluded.clear();
        if !self.is_regular || all_nonblank == 0 {
            let is_blank = |row: &mut Row| {
                let start = cell_ends[row.first_cell as usize - 1].wrapping_add(1);
                let text = &bytes[start as usize..cell_ends[row.last_cell as usize] as usize];
                text.iter().all(|&byte| is_blank_byte(byte))
            };
            self.blank.extend(self.records.extract_if(.., is_blank));
            self.is_regular &= self.blank.is_empty();
        }
    }

    /// Moves the rows at the ascending `indices` to [`Rows::excluded`].
    pub(super) fn exclude(&mut self, indices: &[usize]) {
        let (mut row_indices, mut indices) = (0.., indices.iter().copied().peekable());
        let is_excluded = |_: &mut Row| {
            let row_index = row_indices.next();
            indices.next_if(|&index| Some(index) == row_index).is_some()
        };
        self.excluded.extend(self.records.extract_if(.., is_excluded));
        self.is_regular = false;
    }

    /// Removes the records whose indices are outside `rows`.
    pub fn retain_range(&mut self, rows: Range<usize>) {
        self.records.truncate(rows.end);
        self.records.drain(..rows.start);
    }
}

impl Deref for Rows {
    type Target = [Row];

    #[inline]
    fn deref(&self) -> &[Row] {
        &self.records
    }
}

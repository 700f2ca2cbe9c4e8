//! The non-empty rows of a sheet in memory, and their conversion to delimited text.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::ops::Range;

use calamine::Data;

use super::cell::Dialect;
use super::error::{Result, WorkbookError};

/// The size of Excel's grid.
pub const MAX_ROW_COUNT: u32 = 1 << 20;
pub const MAX_COLUMN_COUNT: u32 = 1 << 14;

/// The limit on the number of non-empty rows times the width of a sheet.
const MAX_CELL_COUNT: u64 = 250_000_000;
const MAX_TEXT_BYTES: usize = 1 << 30;

/// A non-empty row. Indices start at 0.
struct Row {
    index: u32,
    /// From the first non-empty column to the last.
    columns: Range<u32>,
    /// The range of [`Sheet::text`] that holds the cells in `columns`.
    text_range: Range<usize>,
}

/// Cells that are merged across several rows.
pub struct MergedRange {
    /// The leftmost column, which holds the value.
    pub column: u32,
    pub rows: Range<u32>,
}

/// The formatted cells of one sheet.
pub struct Sheet {
    dialect: Dialect,
    rows: Vec<Row>,
    text: Vec<u8>,
    pub merged_ranges: Vec<MergedRange>,
    /// The number of formulas that have no computed value.
    pub uncomputed_count: u64,
}

impl Sheet {
    pub fn new(dialect: Dialect) -> Self {
        let (rows, text, merged_ranges) = Default::default();
        Self { dialect, rows, text, merged_ranges, uncomputed_count: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Appends `value` at the given row and column.
    ///
    /// # Errors
    ///
    /// Fails if the cell is outside the grid or not in row-major order, or if the sheet's text
    /// exceeds the limit.
    pub fn push_cell(&mut self, (row_index, column): (u32, u32), value: &Data) -> Result<()> {
        let previous_len = self.text.len();
        if row_index >= MAX_ROW_COUNT || column >= MAX_COLUMN_COUNT {
            return Err(WorkbookError::from_damage("a cell lies outside the grid"));
        }
        if previous_len > MAX_TEXT_BYTES {
            return Err(WorkbookError::new(
                "has a sheet with more than 1 GB of text, which is the limit; save it as CSV"
                    .into(),
            ));
        }
        let current_row = match self.rows.last_mut() {
            Some(row) if (row_index, column) < (row.index, row.columns.end) => {
                let reference = format_cell_reference(row_index, column);
                return Err(WorkbookError::from_damage(format!(
                    "cell {reference} is out of order"
                )));
            }
            row => row.filter(|row| row.index == row_index),
        };
        if let Some(row) = &current_row {
            self.text.extend((row.columns.end..=column).map(|_| self.dialect.delimiter));
        }
        let start = self.text.len();
        self.dialect.write_value(value, &mut self.text);
        let end = self.text.len();
        match current_row {
            _ if end == start => self.text.truncate(previous_len),
            Some(row) => (row.columns.end, row.text_range.end) = (column + 1, end),
            None => {
                let (columns, text_range) = (column..column + 1, start..end);
                self.rows.push(Row { index: row_index, columns, text_range });
            }
        }
        Ok(())
    }

    /// Returns the range from the first non-empty column to the last.
    ///
    /// # Errors
    ///
    /// Fails if the non-empty rows times that width exceed the limit on cells.
    pub fn find_column_range(&self) -> Result<Range<u32>> {
        let Some(widest) = self.rows.iter().max_by_key(|row| row.columns.end) else {
            return Ok(0..0);
        };
        let start = self.rows.iter().map(|row| row.columns.start).min().unwrap_or(0);
        let columns = start..widest.columns.end;
        if self.rows.len() as u64 * columns.len() as u64 > MAX_CELL_COUNT {
            return Err(WorkbookError::new(format!(
                "has a sheet whose non-empty rows span more than 250 million cells, which is the \
                 limit; if {} is a stray cell, clear it",
                format_cell_reference(widest.index, columns.end - 1)
            )));
        }
        Ok(columns)
    }

    /// Writes `columns` to `output`, with one line for each row down to the last non-empty one. The
    /// value of a merged range is repeated in each non-empty row that the range covers.
    ///
    /// # Errors
    ///
    /// Returns any error of `output`.
    pub fn write_text(&self, columns: Range<u32>, output: &mut impl Write) -> io::Result<()> {
        let delimiter = self.dialect.delimiter;
        let padding = vec![delimiter; columns.len()];
        let mut pending: Vec<_> =
            self.merged_ranges.iter().filter(|range| columns.contains(&range.column)).collect();
        pending.sort_by_key(|range| Reverse(range.rows.start));
        let mut active: Vec<(&MergedRange, &[u8])> = Vec::new();
        let mut line_count = 0;
        for row in &self.rows {
            let text = &self.text[row.text_range.clone()];
            (line_count..row.index).try_for_each(|_| output.write_all(b"\n"))?;
            line_count = row.index + 1;
            active.retain(|(range, _)| range.rows.contains(&row.index));
            let indent = (row.columns.start - columns.start) as usize;
            if active.is_empty() && pending.last().is_none_or(|range| range.rows.start > row.index)
            {
                output.write_all(&padding[..indent])?;
                output.write_all(text)?;
                output.write_all(&padding[..(columns.end - row.columns.end) as usize])?;
            } else {
                let mut cells = vec![&b""[..]; columns.len()];
                for (slot, cell) in cells[indent..].iter_mut().zip(split_cells(text, delimiter)) {
                    *slot = cell;
                }
                let get_index = |range: &MergedRange| (range.column - columns.start) as usize;
                active.iter().for_each(|&(range, value)| cells[get_index(range)] = value);
                while let Some(range) = pending.pop_if(|range| range.rows.start <= row.index) {
                    if range.rows.start == row.index {
                        active.push((range, cells[get_index(range)]));
                    }
                }
                // Bounds the work for overlapping ranges, which a valid sheet does not have.
                active.truncate(columns.len());
                output.write_all(&cells.join(&delimiter))?;
            }
            output.write_all(b"\n")?;
        }
        Ok(())
    }
}

/// Splits the formatted `text` of a row at each `delimiter` outside quotes.
pub fn split_cells(text: &[u8], delimiter: u8) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    text.split(move |&byte| {
        is_quoted ^= byte == b'"';
        byte == delimiter && !is_quoted
    })
}

/// Returns a reference such as `AB12` for indices that start at 0.
pub fn format_cell_reference(row: u32, column: u32) -> String {
    let quotients = std::iter::successors(Some(column), |rest| (rest / 26).checked_sub(1));
    let letters: Vec<char> = quotients.map(|rest| char::from(b'A' + (rest % 26) as u8)).collect();
    format!("{}{}", String::from_iter(letters.iter().rev()), row + 1)
}

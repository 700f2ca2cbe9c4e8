//! Loading a table's data rows one chunk at a time.
//!
//! A file is divided at fixed offsets. A worker reads a chunk, predicts where its first row starts
//! and scans from there. It then receives the true start from the previous chunk, and scans again
//! if the prediction was wrong. A stream is divided sequentially, by one worker at a time.

use super::chunk::{Chunk, Position, READ_AHEAD_BYTES};
use super::footer::{DataEnd, Footer, TAIL_BYTES};
use super::scan::ALIGNED_DELIMITER;
use super::sequencer::{Sequencer, StepStatus};
use super::source::TextSource;
use crate::number::trim_cell;
use crate::{Hint, Result};

/// The default chunk size, at which a chunk, its index and its output fit in a core's L2 cache.
///
/// It is not a multiple of the page size. AMD processors copy three times slower if the destination
/// is 1 to 31 bytes further into its page than the source, which would then hold for every chunk of
/// a file with a short header.
pub const CHUNK_BYTES: usize = (1 << 18) + 64;

/// The data rows of a file, and the parameters for splitting them.
pub struct Body {
    pub source: TextSource,
    pub delimiter: u8,
    /// The number of columns.
    pub width: usize,
    pub start: Position,
    pub footer: Footer,
    pub chunk_bytes: usize,
}

impl Body {
    /// Returns the end of the rows. For a stream it may be unknown until the end of the first pass.
    pub fn end(&self) -> Option<DataEnd> {
        self.footer.end.get().copied()
    }

    /// Returns the number of chunks, once the end is known.
    pub fn count_chunks(&self) -> Option<u64> {
        Some((self.end()?.offset - self.start.offset).div_ceil(self.chunk_bytes as u64))
    }

    /// Waits until the rows are known to extend past `offset` or to end, and returns how far they
    /// are known to extend.
    ///
    /// # Errors
    ///
    /// Fails if the source cannot be read.
    pub fn wait_for_offset(&self, offset: u64) -> Result<u64> {
        // The most recent bytes may still turn out to be the footer.
        const MARGIN: u64 = TAIL_BYTES + READ_AHEAD_BYTES as u64;
        if let Some(end) = self.end() {
            return Ok(end.offset);
        }
        let available_end = self.source.wait_for_offset(offset + MARGIN)?;
        let Some(len) = self.source.len() else { return Ok(available_end - MARGIN) };
        let end = self.footer.find_end(&self.source, len, self.start.offset, self.delimiter)?;
        Ok(self.footer.end.get_or_init(|| end).offset)
    }

    /// Loads the chunk with `index` into `chunk`, in a body that ends at the offset `end`.
    /// `positions` supplies its start.
    pub(super) fn load_by_index(
        &self,
        end: u64,
        chunk: &mut Chunk,
        index: u64,
        positions: &Sequencer<Position>,
    ) -> Result<StepStatus> {
        // The last byte of the previous chunk shows whether a line break here continues an earlier
        // one.
        let overlap = usize::from(index > 0);
        let base_offset = self.start.offset + index * self.chunk_bytes as u64 - overlap as u64;
        let limit = overlap + self.chunk_bytes;
        chunk.read_bytes(&self.source, base_offset, limit, end)?;
        let predicted_start = if index == 0 { None } else { chunk.predict_start(self.delimiter) };
        if let Some(start) = predicted_start {
            chunk.split_rows(&self.source, self.delimiter, start, limit)?;
        }
        positions.run_in_order(index, |position| {
            let start = (position.offset - base_offset) as usize;
            if predicted_start != Some(start) {
                chunk.split_rows(&self.source, self.delimiter, start, limit)?;
            }
            self.validate_and_advance(chunk, position)
        })
    }

    /// Loads the available rows of a stream into `chunk`, and waits for at least one. `positions`
    /// supplies the start of the chunk with `index`.
    pub(super) fn load_from_stream(
        &self,
        chunk: &mut Chunk,
        index: u64,
        positions: &Sequencer<Position>,
    ) -> Result<StepStatus> {
        let mut available_len = 0;
        let status = positions.run_in_order(index, |position| {
            self.source.release_before(position.offset.saturating_sub(TAIL_BYTES))?;
            available_len = self.wait_for_offset(position.offset)?.saturating_sub(position.offset);
            if available_len == 0 {
                return Ok(());
            }
            let limit = available_len.min(self.chunk_bytes as u64) as usize - 1;
            let end = self.end().map_or(u64::MAX, |end| end.offset);
            chunk.read_bytes(&self.source, position.offset, limit, end)?;
            chunk.split_rows(&self.source, self.delimiter, 0, limit)?;
            self.validate_and_advance(chunk, position)
        })?;
        Ok(if available_len == 0 { StepStatus::Cancelled } else { status })
    }

    /// Validates `chunk`, which starts at `position`, and advances `position` to its end.
    fn validate_and_advance(&self, chunk: &mut Chunk, position: &mut Position) -> Result<()> {
        chunk.start = *position;
        self.check_widths(chunk)?;
        chunk.check_complete(&self.source)?;
        *position = chunk.compute_next_position();
        Ok(())
    }

    /// Rejects a row with a non-empty cell after the last column, since its cells may have shifted.
    fn check_widths(&self, chunk: &Chunk) -> Result<()> {
        if self.delimiter == ALIGNED_DELIMITER {
            return self.check_aligned_widths(chunk);
        }
        if chunk.rows.max_width <= self.width {
            return Ok(());
        }
        let has_extra_value = |&&row: &&_| {
            chunk.iter_cells(row).skip(self.width).any(|cell| !trim_cell(cell).is_empty())
        };
        let Some(&row) = chunk.rows.iter().find(has_extra_value) else { return Ok(()) };
        let message = format!(
            "the row has {} cells, but the table has {} columns; a cell that holds {:?} must be in \
             quotes",
            row.width(),
            self.width,
            char::from(self.delimiter),
        );
        Err(self
            .source
            .create_line_error(chunk.find_line(row), message)
            .with_hint(Hint::SetDelimiter))
    }

    /// Rejects a row of aligned text with too many or too few cells. Spaces cannot show which cell is
    /// absent.
    fn check_aligned_widths(&self, chunk: &Chunk) -> Result<()> {
        let Some(&row) = chunk.rows.iter().find(|row| row.width() != self.width) else {
            return Ok(());
        };
        let message = format!(
            "the row has {} cells, but the table has {} columns; in text that is aligned with spaces, \
             a missing value must be written as NA, and a cell that holds a space must be in quotes",
            row.width(),
            self.width,
        );
        Err(self.source.create_line_error(chunk.find_line(row), message))
    }
}

//! Converts the cells of chunks to batches.

mod dates;
mod labels;
mod marks;
mod reader;

use std::cell::Cell;
use std::sync::{MutexGuard, PoisonError};

use super::Table;
use super::read::{Chunk, Emit, FALLBACK_DELIMITERS, NO_DELIMITER, Row, has_unquoted_delimiter};
use super::totals::TotalsFilter;
use crate::batch::ColumnDecoder;
use crate::number::Notation;
use crate::{BatchSink, ColumnBuffer, Hint, Labels, Progress, ReadRequest, Result, ScanOutcome};
pub(super) use dates::Lookahead;
pub(super) use marks::NotationGuess;
pub(super) use reader::{BatchReader, ChunkDecoder};

/// What scans have inferred from the rows after the head.
#[derive(Default)]
pub(super) struct InferredFormats {
    /// The notation of each column that has been scanned.
    notations: foldhash::HashMap<usize, Notation>,
    /// Those of [`FALLBACK_DELIMITERS`] that occur in the cells of a one-column file.
    pub used_delimiters: Vec<u8>,
}

/// A [`ReadRequest`] with the notation of each column that is read as numbers.
pub(super) struct ResolvedRequest {
    pub columns: Vec<(usize, Notation)>,
    /// For each of `columns`, its notation's basis if later cells may contradict it.
    pub guesses: Vec<Option<NotationGuess>>,
    pub label_columns: Vec<usize>,
    pub counts: Option<(usize, Notation)>,
    /// Each with the notation of the head, which is the same in every pass.
    pub auxiliary_columns: Vec<(usize, Notation)>,
}

/// One thread's state during a scan.
#[derive(Default)]
struct ScanState {
    reader: BatchReader,
    buffer: ColumnBuffer,
    /// For each slot, whether its guess is ambiguous or a cell has contradicted it.
    is_contradicted: Vec<Cell<bool>>,
    /// For each slot, whether it has been decoded in the current chunk.
    is_decoded: Vec<Cell<bool>>,
    used_delimiters: Vec<u8>,
}

impl Table {
    /// Implements [`TableReader::scan`](crate::TableReader::scan). The first scan of a column also
    /// determines its notation.
    pub(super) fn scan_cells(
        &self,
        request: &ReadRequest,
        labels: &[Labels],
        sink: BatchSink,
        progress: Progress,
    ) -> Result<ScanOutcome> {
        let request = &self.resolve_request(request, Lookahead::Allowed)?;
        let guesses = &request.guesses;
        let is_ambiguous =
            |guess: &Option<NotationGuess>| guess.as_ref().is_some_and(|it| it.is_ambiguous);
        let create_state = || ScanState {
            is_contradicted: guesses.iter().map(is_ambiguous).map(Cell::new).collect(),
            is_decoded: vec![Cell::new(false); guesses.len()],
            ..ScanState::default()
        };
        let scan_chunk = |state: &mut ScanState, chunk: &Chunk| {
            let ScanState { reader, buffer, is_contradicted, is_decoded, used_delimiters } = state;
            let get_open_guess =
                |slot: usize| guesses[slot].as_ref().filter(|_| !is_contradicted[slot].get());
            let check_column = &|slot: usize, unreadable: &[usize]| {
                is_decoded[slot].set(true);
                if let Some(guess) = get_open_guess(slot) {
                    is_contradicted[slot]
                        .set(guess.find_contradiction(chunk, unreadable).is_some());
                }
                Ok(())
            };
            let decoder = ChunkDecoder { table: self, request, chunk, check_column };
            sink(&reader.read_batch(&decoder, labels)?)?;
            // A guess must be tested on every row, even where `sink` skipped its column.
            for (slot, is_decoded) in is_decoded.iter().enumerate() {
                if !is_decoded.get() && get_open_guess(slot).is_some() {
                    decoder.read_column(slot, buffer)?;
                }
                is_decoded.set(false);
            }
            for delimiter in FALLBACK_DELIMITERS {
                if !used_delimiters.contains(&delimiter)
                    && self.find_row_split_by(delimiter, chunk).is_some()
                {
                    used_delimiters.push(delimiter);
                }
            }
            Ok(())
        };
        let states = self.run_data_pass(request, progress, &create_state, &scan_chunk, None)?;

        let contradicted_columns: Vec<usize> = (request.columns.iter().enumerate())
            .filter(|&(slot, _)| states.iter().any(|state| state.is_contradicted[slot].get()))
            .map(|(_, &(column, _))| column)
            .collect();
        let corrected = self.infer_notations(&contradicted_columns)?;
        let mut formats = self.lock_inferred_formats();
        formats.used_delimiters.extend(states.into_iter().flat_map(|state| state.used_delimiters));
        formats.notations.extend(request.columns.iter().copied().chain(corrected));
        let was_correct =
            request.columns.iter().all(|(column, notation)| formats.notations[column] == *notation);
        Ok(if was_correct { ScanOutcome::Complete } else { ScanOutcome::Retry })
    }

    /// Runs a [pass](super::read::Body::run_pass) that excludes the rows holding totals of the columns
    /// in `request`.
    pub(super) fn run_data_pass<S: Send>(
        &self,
        request: &ResolvedRequest,
        progress: Progress,
        create_state: &(dyn Fn() -> S + Sync),
        work: &(dyn Fn(&mut S, &Chunk) -> Result<()> + Sync),
        emit: Option<Emit<S>>,
    ) -> Result<Vec<S>> {
        let filter =
            TotalsFilter::new(self, request.counts.iter().chain(&request.columns).copied())?;
        self.layout.body.run_filtered_pass(Some(&filter), progress, create_state, work, emit)
    }

    /// Adds to `request` the notations that a scan has inferred, or else those that the head suggests.
    /// `lookahead` limits the search for dates.
    pub(super) fn resolve_request(
        &self,
        request: &ReadRequest,
        lookahead: Lookahead,
    ) -> Result<ResolvedRequest> {
        let ReadRequest { columns, label_columns, counts, auxiliary_columns } = request;
        // A request for any column but the first shows that the user expects several.
        let reads_other_columns = !label_columns.is_empty() || counts.is_some();
        if self.layout.may_be_list && columns.contains(&0) && !reads_other_columns {
            let head = &self.layout.head;
            let line = self.format_excerpt(&head.bytes[head.get_row_span(head.rows[0])]);
            let hint = match self.layout.body.delimiter {
                b',' => Hint::DisambiguateCommas,
                _ => Hint::DisambiguateSpaces,
            };
            let problem = format!("\"{line}\" may be one number or several cells");
            let error = self.source().create_line_error(head.find_line(head.rows[0]), problem);
            return Err(error.with_hint(hint));
        }
        let resolve_column = |&column: &usize| {
            let inferred = self.lock_inferred_formats().notations.get(&column).copied();
            let (notation, guess) = match inferred {
                Some(notation) => (notation, None),
                None => match self.require_temporal_notation(column, lookahead)? {
                    Some(notation) => (notation, None),
                    None => self.guess_notation(column),
                },
            };
            Ok(((column, notation), guess))
        };
        let (columns, guesses) = columns.iter().map(resolve_column).collect::<Result<_>>()?;
        let resolve_auxiliary_column = |&column: &usize| {
            let temporal = self.infer_temporal_notation(column, lookahead).ok().flatten();
            (
                column,
                temporal.map_or_else(|| self.guess_notation(column).0, Notation::from_temporal),
            )
        };
        let auxiliary_columns = auxiliary_columns.iter().map(resolve_auxiliary_column).collect();
        let counts = counts.map(|column| (column, self.infer_count_notation(column)));
        Ok(ResolvedRequest {
            columns,
            guesses,
            label_columns: label_columns.clone(),
            counts,
            auxiliary_columns,
        })
    }

    /// In a one-column file, returns the first row of `chunk` that `delimiter` would split.
    pub(super) fn find_row_split_by(&self, delimiter: u8, chunk: &Chunk) -> Option<Row> {
        self.has_one_column().then(|| memchr::memchr(delimiter, &chunk.bytes))??;
        chunk
            .rows
            .iter()
            .copied()
            .find(|&row| has_unquoted_delimiter(chunk.get_cell(row, 0), delimiter))
    }

    pub(super) fn has_one_column(&self) -> bool {
        self.layout.body.delimiter == NO_DELIMITER
    }

    pub(super) fn lock_inferred_formats(&self) -> MutexGuard<'_, InferredFormats> {
        self.inferred_formats.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

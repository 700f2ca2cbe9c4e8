//! Infers which columns hold dates: from the head if that is conclusive, and else from all cells.

use foldhash::HashMap;

use crate::number::{
    AmbiguousDateOrder, Notation, TemporalEvidence, TemporalNotation, is_ambiguous_date,
};
use crate::table::Table;
use crate::table::read::Chunk;
use crate::{Hint, Result};

/// A column is not read further once this many of its cells in a chunk are mostly not dates.
const MIN_REJECTING_CELL_COUNT: u64 = 32;

/// Whether a pass may search the rows after the head for the first cell of a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Lookahead {
    Allowed,
    /// Only dates whose order is open cause a pass, so that a stream of numbers is read once.
    OnlyForDateOrder,
}

impl Table {
    /// Returns the notation of `column` if it holds dates.
    ///
    /// # Errors
    ///
    /// The order of their day and month is ambiguous.
    pub(in crate::table) fn infer_temporal_notation(
        &self,
        column: usize,
        lookahead: Lookahead,
    ) -> Result<Option<TemporalNotation>, AmbiguousDateOrder> {
        let head = collect_evidence(&self.layout.head, column);
        let may_run_pass = lookahead == Lookahead::Allowed || head.is_temporal();
        let body = match head.is_inconclusive(self.date_order) && !self.layout.head.is_last() {
            true if may_run_pass => {
                Some(self.temporal_evidence.get_or_init(|| self.collect_body_evidence()))
            }
            true => self.temporal_evidence.get(),
            false => None,
        };
        body.and_then(|body| body.get(&column)).unwrap_or(&head).infer_notation(self.date_order)
    }

    /// Like [`infer_temporal_notation`](Self::infer_temporal_notation), with an error that names the
    /// first ambiguous cell.
    pub(super) fn require_temporal_notation(
        &self,
        column: usize,
        lookahead: Lookahead,
    ) -> Result<Option<Notation>> {
        let reject_ambiguous_cell = |(): &mut (), chunk: &Chunk| {
            let row =
                chunk.rows.iter().find(|&&row| is_ambiguous_date(chunk.get_cell(row, column)));
            let problem = "may have its day or its month first";
            row.map_or(Ok(()), |&row| {
                Err(self
                    .create_cell_error(chunk, row, column, problem)
                    .with_hint(Hint::SetDateOrder))
            })
        };
        let notation = self.infer_temporal_notation(column, lookahead).map_err(|_| {
            let error =
                self.layout.body.run_pass(&|_| (), &|| (), &reject_ambiguous_cell, None).err();
            error.unwrap_or_else(|| self.source().create_modified_error())
        })?;
        Ok(notation.map(Notation::from_temporal))
    }

    /// Returns the evidence of all cells of each column whose head is inconclusive, in one pass.
    fn collect_body_evidence(&self) -> HashMap<usize, TemporalEvidence> {
        let is_open = |&column: &usize| {
            collect_evidence(&self.layout.head, column).is_inconclusive(self.date_order)
        };
        let columns = Vec::from_iter((0..self.names.len()).filter(is_open));
        let add_chunk = |state: &mut Vec<TemporalEvidence>, chunk: &Chunk| {
            for (evidence, &column) in state.iter_mut().zip(&columns) {
                evidence.merge(collect_evidence(chunk, column));
            }
            Ok(())
        };
        let create_state = || vec![TemporalEvidence::default(); columns.len()];
        let mut merged = HashMap::<usize, TemporalEvidence>::default();
        // An error here recurs in the next scan.
        let states = self.layout.body.run_pass(&|_| (), &create_state, &add_chunk, None);
        for state in states.unwrap_or_default() {
            for (&column, evidence) in columns.iter().zip(state) {
                merged.entry(column).or_default().merge(evidence);
            }
        }
        merged
    }
}

fn collect_evidence(chunk: &Chunk, column: usize) -> TemporalEvidence {
    let mut evidence = TemporalEvidence::default();
    for &row in chunk.rows.iter() {
        evidence.add(chunk.get_cell(row, column));
        if evidence.count_cells() >= MIN_REJECTING_CELL_COUNT && !evidence.is_temporal() {
            break;
        }
    }
    evidence
}

//! Infers each column's notation: from the head if that is conclusive, and else from all its cells.

use crate::number::{AmbiguousMark, Notation, NotationEvidence, trim_cell};
use crate::table::Table;
use crate::table::read::{Chunk, Row};
use crate::{Error, Hint, Result};

/// Above this mean row length, searching a whole chunk is slower than testing one column's cells,
/// and would take quadratic time in the column count.
const MAX_SEARCHED_ROW_BYTES: usize = 256;

/// The basis of a notation that the head suggests but does not prove.
///
/// A contradicting cell makes a scan examine the whole column, and stops a rewrite that has no
/// earlier scan. So the two never parse a column differently.
#[derive(Clone)]
pub struct NotationGuess {
    /// The head can be parsed in two ways.
    pub is_ambiguous: bool,
    column: usize,
    head: NotationEvidence,
    delimiter: u8,
    /// No column shows the decimal mark, so the point in 1.234 may separate thousands.
    may_group_by_point: bool,
}

impl NotationGuess {
    /// Returns a row of `chunk` that contradicts the guess, given its `unreadable` row indices.
    pub fn find_contradiction(&self, chunk: &Chunk, unreadable: &[usize]) -> Option<Row> {
        let get_cell = |row| chunk.get_cell(row, self.column);
        let mut unreadable = unreadable.iter().map(|&index| chunk.rows[index]);
        let marked_row = unreadable.find(|&row| self.head.is_contradicted_by(get_cell(row)));
        if marked_row.is_some() || !self.may_group_by_point {
            return marked_row;
        }
        let head_has_points = self.head.has_marks();
        // A head without numbers cannot show that all numbers have points.
        let mut baseline = self.head.clone();
        baseline.add(if head_has_points { b"" } else { b"100" });
        let mut last_tested: &[u8] = b"";
        let causes_ambiguity = |&row: &Row| {
            let cell = get_cell(row);
            let has_point = matches!(cell, [.., b'.', _, _, _]) || cell.contains(&b'.');
            has_point != head_has_points && cell != last_tested && {
                let mut evidence = baseline.clone();
                evidence.add(cell);
                last_tested = cell;
                evidence.infer_notation(None, || None, self.delimiter).is_err()
            }
        };
        let is_wide = chunk.bytes.len() > MAX_SEARCHED_ROW_BYTES * chunk.rows.len();
        let may_differ = head_has_points || is_wide || memchr::memchr(b'.', &chunk.bytes).is_some();
        may_differ.then(|| chunk.rows.iter().copied().find(causes_ambiguity))?
    }
}

impl Table {
    /// Returns the notation that the head suggests for `column`, with its basis unless it is certain.
    pub(in crate::table) fn guess_notation(
        &self,
        column: usize,
    ) -> (Notation, Option<NotationGuess>) {
        let head = self.collect_head_evidence(column);
        let notation = self.resolve_notation(&head);
        let guess = (self.decimal.is_none() && head.infer_decimal_mark().is_none()).then(|| {
            NotationGuess {
                column,
                head,
                is_ambiguous: notation.is_err(),
                delimiter: self.layout.body.delimiter,
                may_group_by_point: self.find_common_mark().is_none(),
            }
        });
        (notation.unwrap_or(Notation::UNDETERMINED), guess)
    }

    /// Returns the notation that the head suggests for `column`, unless it is ambiguous.
    pub(in crate::table) fn infer_head_notation(&self, column: usize) -> Result<Notation> {
        self.resolve_notation(&self.collect_head_evidence(column)).map_err(|mark| {
            let result = self.reject_ambiguous_cell(&self.layout.head, column, &mark);
            result.expect_err("the head contains the ambiguous cell")
        })
    }

    /// Fails if `chunk`, with its `unreadable` row indices, contradicts `guess` during a rewrite.
    pub(in crate::table) fn check_guess(
        &self,
        guess: &NotationGuess,
        chunk: &Chunk,
        unreadable: &[usize],
    ) -> Result<()> {
        let Some(row) = guess.find_contradiction(chunk, unreadable) else { return Ok(()) };
        let problem = "is written unlike the first rows, which a single pass relies on";
        Err(self
            .create_cell_error(chunk, row, guess.column, problem)
            .with_hint(Hint::SetDecimalMark))
    }

    /// Fails if the head of the column of `guess` is ambiguous, so that a rewrite cannot start.
    pub(in crate::table) fn check_head(&self, guess: &NotationGuess) -> Result<()> {
        self.infer_head_notation(guess.column).map(drop)
    }

    /// Counts are integers, so an ambiguous mark in `column` separates thousands.
    pub(super) fn infer_count_notation(&self, column: usize) -> Notation {
        let evidence = self.collect_head_evidence(column);
        let mark = match evidence.infer_notation(self.decimal, || None, b';') {
            Ok(notation) => notation.decimal_mark,
            Err(AmbiguousMark(b'.')) => b',',
            Err(_) => b'.',
        };
        let (unit, temporal) = (evidence.find_unit(), None);
        Notation { decimal_mark: mark, allows_grouping_mark: true, unit, temporal }
            .without_measure()
    }

    /// Infers the notations of `columns` from all their cells, which takes a pass.
    pub(super) fn infer_notations(&self, columns: &[usize]) -> Result<Vec<(usize, Notation)>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let resolve = |(&column, evidence): (&usize, NotationEvidence)| {
            self.resolve_notation(&evidence).map(|notation| (column, notation)).map_err(|mark| {
                let search =
                    |(): &mut (), chunk: &Chunk| self.reject_ambiguous_cell(chunk, column, &mark);
                let error = self.layout.body.run_pass(&|_| (), &|| (), &search, None).err();
                error.unwrap_or_else(|| self.source().create_modified_error())
            })
        };
        columns.iter().zip(self.collect_evidence(columns)?).map(resolve).collect()
    }

    /// Returns the evidence of all cells of each of `columns`, which takes a pass.
    pub(in crate::table) fn collect_evidence(
        &self,
        columns: &[usize],
    ) -> Result<Vec<NotationEvidence>> {
        let add_chunk = |state: &mut Vec<NotationEvidence>, chunk: &Chunk| {
            for (evidence, &column) in state.iter_mut().zip(columns) {
                chunk.rows.iter().for_each(|&row| evidence.add(chunk.get_cell(row, column)));
            }
            Ok(())
        };
        let create_state = || vec![NotationEvidence::default(); columns.len()];
        let mut merged = create_state();
        for state in self.layout.body.run_pass(&|_| (), &create_state, &add_chunk, None)? {
            merged.iter_mut().zip(state).for_each(|(evidence, other)| evidence.merge(other));
        }
        Ok(merged)
    }

    /// Fails at the first cell of `column` in `chunk` that contains the ambiguous `mark`.
    fn reject_ambiguous_cell(
        &self,
        chunk: &Chunk,
        column: usize,
        mark: &AmbiguousMark,
    ) -> Result<()> {
        let row = chunk.rows.iter().find(|&&row| mark.occurs_in(chunk.get_cell(row, column)));
        let problem = "may have a decimal mark or a thousands separator";
        row.map_or(Ok(()), |&row| {
            Err(self.create_cell_error(chunk, row, column, problem).with_hint(Hint::SetDecimalMark))
        })
    }

    /// Returns an error that quotes the cell of `row` in `column`, followed by `problem`.
    pub(super) fn create_cell_error(
        &self,
        chunk: &Chunk,
        row: Row,
        column: usize,
        problem: &str,
    ) -> Error {
        let (text, name) =
            (self.format_excerpt(trim_cell(chunk.get_cell(row, column))), &self.names[column]);
        self.source().create_line_error(
            chunk.find_line(row),
            format!("{text} in column \"{name}\" {problem}"),
        )
    }

    fn collect_head_evidence(&self, column: usize) -> NotationEvidence {
        let head = &self.layout.head;
        NotationEvidence::from_cells(
            head.rows.iter().take(2000).map(|&row| head.get_cell(row, column)),
        )
    }

    /// Returns the notation that `evidence` implies, given the hints and the other columns.
    pub(in crate::table) fn resolve_notation(
        &self,
        evidence: &NotationEvidence,
    ) -> Result<Notation, AmbiguousMark> {
        evidence.infer_notation(
            self.decimal,
            || self.find_common_mark(),
            self.layout.body.delimiter,
        )
    }

    /// Returns the decimal mark that the table's first rows show in any column.
    fn find_common_mark(&self) -> Option<u8> {
        let head = &self.layout.head;
        let iter_cells = || head.rows.iter().take(32).flat_map(|&row| head.iter_cells(row));
        *self
            .common_mark
            .get_or_init(|| NotationEvidence::from_cells(iter_cells()).infer_decimal_mark())
    }
}

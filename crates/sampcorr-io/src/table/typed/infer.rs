//! Infers, for each column, the narrowest type that loses nothing.
//!
//! A column is numeric only if one format reproduces all its cells from their values. Otherwise
//! distinct cells such as `250.1` and `250.10` would merge, and the column stays text.

use std::ops::Range;

use arrow_schema::{DataType, TimeUnit};

use super::cell::{NumberStyle, parse_boolean, parse_infinity, parse_timestamp};
use crate::Result;
use crate::number::{Notation, trim_cell};
use crate::table::Table;
use crate::table::read::Chunk;

/// What is known about a table's types apart from its cells.
pub struct TypeOptions {
    /// The text represents a sheet: quotes mark strings, and a bare `#DIV/0!` is an error value.
    pub is_sheet: bool,
    /// The columns that are floats even if all their values are integers.
    pub float_columns: Vec<usize>,
    /// The columns that the job treats as numbers. They may mix formats and missing-value markers.
    pub numeric_columns: Vec<usize>,
}

#[derive(Clone, Copy)]
pub enum ColumnType {
    Integer(Notation),
    Float(Notation),
    Boolean,
    Date,
    Timestamp,
    Text,
}

impl ColumnType {
    pub fn to_data_type(self) -> DataType {
        match self {
            Self::Integer(_) => DataType::Int64,
            Self::Float(_) => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Text => DataType::Utf8,
        }
    }
}

/// A bit set of the kinds of cell that occur in a column.
type CellKinds = u8;
const INTEGER: CellKinds = 1;
const FLOAT: CellKinds = 2;
const BOOLEAN: CellKinds = 4;
const DATE: CellKinds = 8;
const TIMESTAMP: CellKinds = 16;
const TEXT: CellKinds = 32;

/// Returns the type of each column of `table`, and the sorted byte ranges of its non-empty chunks.
pub fn infer_types(
    table: &Table,
    options: &TypeOptions,
) -> Result<(Vec<ColumnType>, Vec<Range<u64>>)> {
    let column_count = table.names.len();
    let (mut notations, mut guesses): (Vec<_>, Vec<_>) =
        (0..column_count).map(|column| table.guess_notation(column)).unzip();
    let mut is_ambiguous = vec![false; column_count];
    loop {
        let create_state = || ScanState::new(column_count);
        let scan_chunk = |state: &mut ScanState, chunk: &Chunk| {
            let ScanState { summaries, chunk_ranges, values, non_numbers } = state;
            for (column, summary) in summaries.iter_mut().enumerate() {
                if summary.kinds & TEXT != 0 || summary.contradicts_guess {
                    continue;
                }
                // A column of quantities stays text, which keeps their unit.
                let notation = notations[column].without_measure();
                notation.parse_column(chunk, column, values, non_numbers);
                // Cells that only another notation can parse are not yet text.
                summary.contradicts_guess = guesses[column].as_ref().is_some_and(|guess| {
                    guess.is_ambiguous || guess.find_contradiction(chunk, non_numbers).is_some()
                });
                if !summary.contradicts_guess {
                    let cells = chunk.rows.iter().map(|&row| chunk.get_cell(row, column));
                    summary.add_cells(cells, values, notation.decimal_mark, options.is_sheet);
                }
            }
            let (start, len) = (chunk.start.offset, chunk.span.len() as u64);
            chunk_ranges.extend((!chunk.rows.is_empty()).then_some(start..start + len));
            Ok(())
        };
        let ScanState { mut summaries, mut chunk_ranges, .. } = create_state();
        for state in table.layout.body.run_pass(&|_| (), &create_state, &scan_chunk, None)? {
            summaries.iter_mut().zip(state.summaries).for_each(|(total, other)| total.merge(other));
            chunk_ranges.extend(state.chunk_ranges);
        }
        let is_unresolved = |&column: &usize| {
            summaries[column].contradicts_guess && summaries[column].kinds & TEXT == 0
        };
        let unresolved: Vec<usize> = (0..column_count).filter(is_unresolved).collect();
        if unresolved.is_empty() {
            options.float_columns.iter().for_each(|&column| summaries[column].kinds |= FLOAT);
            let select_type = |(column, summary): (usize, &ColumnSummary)| {
                let is_text = is_ambiguous[column]
                    || options.is_sheet && !summary.has_unquoted_cell
                    || !summary.has_one_format() && !options.numeric_columns.contains(&column);
                if is_text { ColumnType::Text } else { summary.select_type(notations[column]) }
            };
            chunk_ranges.sort_by_key(|range| range.start);
            return Ok((summaries.iter().enumerate().map(select_type).collect(), chunk_ranges));
        }
        for (&column, evidence) in unresolved.iter().zip(table.collect_evidence(&unresolved)?) {
            guesses[column] = None;
            match table.resolve_notation(&evidence) {
                Ok(notation) => notations[column] = notation,
                Err(_) => is_ambiguous[column] = true,
            }
        }
    }
}

/// One thread's results and scratch buffers.
struct ScanState {
    summaries: Vec<ColumnSummary>,
    chunk_ranges: Vec<Range<u64>>,
    values: Vec<f64>,
    non_numbers: Vec<usize>,
}

impl ScanState {
    fn new(column_count: usize) -> Self {
        let (chunk_ranges, values, non_numbers) = Default::default();
        let summaries = vec![ColumnSummary::default(); column_count];
        Self { summaries, chunk_ranges, values, non_numbers }
    }
}

/// The properties of a column's cells. Summaries merge in any order.
#[derive(Clone, Default)]
struct ColumnSummary {
    kinds: CellKinds,
    /// Some cell that is not missing has no quotes.
    has_unquoted_cell: bool,
    /// Some cell contradicts the notation that the first rows suggest.
    contradicts_guess: bool,
    /// Some number is not [conventional](NumberStyle::is_conventional), or missing markers differ.
    is_irregular: bool,
    missing_marker: Option<Vec<u8>>,
    /// Whether some number lacks thousands separators, and whether some number has them.
    groupings: [bool; 2],
    /// For numbers without an exponent, and with one.
    paddings: [Padding; 2],
}

/// Decides whether all numbers are padded with zeros to the same minimum of decimal places.
#[derive(Clone, Copy)]
struct Padding {
    min_places: usize,
    /// The maximum number of decimal places among the numbers that end in a zero.
    max_padded_places: usize,
}

impl Default for Padding {
    fn default() -> Self {
        Self { min_places: usize::MAX, max_padded_places: 0 }
    }
}

impl Padding {
    fn merge(&mut self, other: Self) {
        self.min_places = self.min_places.min(other.min_places);
        self.max_padded_places = self.max_padded_places.max(other.max_padded_places);
    }
}

impl ColumnSummary {
    /// Adds `cells`, whose parsed `values` are NaN where they are no numbers.
    fn add_cells<'a>(
        &mut self,
        cells: impl Iterator<Item = &'a [u8]>,
        values: &[f64],
        decimal_mark: u8,
        is_sheet: bool,
    ) {
        for (cell, &value) in cells.zip(values) {
            let kind = match value.is_nan() {
                true => self.add_non_number(cell, is_sheet),
                false => self.add_number(trim_cell(cell), value, decimal_mark),
            };
            self.kinds |= kind;
            self.has_unquoted_cell |= kind != 0 && !cell.starts_with(b"\"");
            if kind == TEXT {
                return;
            }
        }
    }

    #[inline]
    fn add_number(&mut self, text: &[u8], value: f64, decimal_mark: u8) -> CellKinds {
        let Some(style) = NumberStyle::from_text(text, value, decimal_mark) else { return TEXT };
        self.is_irregular |= !style.is_conventional;
        if let Some(is_grouped) = style.is_grouped {
            self.groupings[usize::from(is_grouped)] = true;
        }
        self.paddings[usize::from(style.has_exponent)].merge(Padding {
            min_places: style.decimal_places,
            max_padded_places: if style.is_padded { style.decimal_places } else { 0 },
        });
        // R writes the integer 100000 as 1e+05. Comparing bits keeps the sign of -0.
        let is_integer = (style.decimal_places == 0 || style.has_exponent && !style.is_padded)
            && value.abs() < 1e15
            && (value as i64 as f64).to_bits() == value.to_bits();
        if is_integer { INTEGER } else { FLOAT }
    }

    /// Returns the kind of `cell`, which is empty for a missing value.
    fn add_non_number(&mut self, cell: &[u8], is_sheet: bool) -> CellKinds {
        let (text, is_string) = (trim_cell(cell), is_sheet && cell.starts_with(b"\""));
        match parse_timestamp(text) {
            Some(_) if !is_string && text.len() == "2024-02-29".len() => DATE,
            Some(_) if !is_string => TIMESTAMP,
            _ if is_sheet && cell.starts_with(b"#") => 0,
            _ if Notation::is_missing(text) => {
                self.add_missing_marker(text);
                0
            }
            _ if is_string => TEXT,
            _ if parse_boolean(text).is_some() => BOOLEAN,
            _ if parse_infinity(text).is_some() => FLOAT,
            _ => TEXT,
        }
    }

    fn add_missing_marker(&mut self, marker: &[u8]) {
        self.is_irregular |= self.missing_marker.get_or_insert_with(|| marker.into()) != marker;
    }

    fn merge(&mut self, other: Self) {
        self.kinds |= other.kinds;
        self.has_unquoted_cell |= other.has_unquoted_cell;
        self.contradicts_guess |= other.contradicts_guess;
        self.is_irregular |= other.is_irregular;
        if let Some(marker) = &other.missing_marker {
            self.add_missing_marker(marker);
        }
        for index in 0..2 {
            self.groupings[index] |= other.groupings[index];
            self.paddings[index].merge(other.paddings[index]);
        }
    }

    /// Whether one format reproduces every cell from its value.
    fn has_one_format(&self) -> bool {
        let is_uniform = |padding: &Padding| padding.max_padded_places <= padding.min_places;
        !self.is_irregular && self.groupings != [true; 2] && self.paddings.iter().all(is_uniform)
    }

    fn select_type(&self, notation: Notation) -> ColumnType {
        let candidates = [
            (INTEGER, ColumnType::Integer(notation)),
            (INTEGER | FLOAT, ColumnType::Float(notation)),
            (BOOLEAN, ColumnType::Boolean),
            (DATE, ColumnType::Date),
            (DATE | TIMESTAMP, ColumnType::Timestamp),
        ];
        let fits = |&(allowed, _): &(CellKinds, _)| self.kinds != 0 && self.kinds & !allowed == 0;
        candidates.into_iter().find(fits).map_or(ColumnType::Text, |(_, column_type)| column_type)
    }
}

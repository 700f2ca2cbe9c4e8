//! Parsing and formatting the numbers and dates in cells.

mod censoring;
mod format;
mod notation;
mod parse;
mod temporal;
mod unit;

pub use format::{CellFormat, CellSample, Decimal, NumberFormat};
pub use notation::{AmbiguousMark, Notation, NotationEvidence};
pub use parse::{
    CellKind, Padding, classify_cell, classify_value, find_trimmed_range, parse_with_any_notation,
    trim_cell, unquote_cell,
};
pub use temporal::{
    AmbiguousDateOrder, DateOrder, MILLISECONDS_PER_DAY, TemporalEvidence, TemporalNotation,
    TemporalType, format_timestamp, is_ambiguous_date, parse_timestamp, to_milliseconds,
    to_seconds,
};
pub use unit::is_unit_name;

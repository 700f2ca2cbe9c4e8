//! Dates and timestamps. Their value is the number of seconds since 1970-01-01 00:00 UTC, rounded
//! down to a millisecond. A time without an offset counts as UTC.

mod format;
mod parse;
#[cfg(test)]
mod tests;

use super::parse::{is_missing_marker, trim_cell};
pub use format::{TemporalFormat, format_timestamp};
pub(super) use parse::TemporalParts;

pub const MILLISECONDS_PER_DAY: i64 = 86_400_000;

/// The cells that decide an order must be over 1 in this many of those that depend on it, so that
/// one typo decides nothing.
const MAX_CELLS_PER_DECISIVE_CELL: u64 = 20;

/// The type of a column whose values are seconds since 1970-01-01 00:00 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemporalType {
    /// Calendar days, each with the value of its midnight.
    Date,
    /// Dates with a time of day.
    Timestamp,
}

/// The order of the day and the month in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// 1 February.
    DayFirst,
    /// 2 January.
    MonthFirst,
}

/// The error for a column of dates that does not show its [`DateOrder`].
#[derive(Clone, Copy, Debug)]
pub struct AmbiguousDateOrder;

/// The conventions by which a column of dates is parsed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TemporalNotation {
    pub temporal_type: TemporalType,
    /// Without an order, a date that depends on it is unreadable.
    pub order: Option<DateOrder>,
}

impl TemporalNotation {
    /// Parses the trimmed cell `text`.
    pub fn parse(self, text: &[u8]) -> Option<f64> {
        TemporalParts::parse(text)?.to_milliseconds(self.order).map(to_seconds)
    }
}

/// Parses `text` as a date or timestamp, such as `2024-02-29` or `2024-02-29T12:30`, and returns its
/// seconds since 1970-01-01 00:00 UTC. Returns `None` if its day and month are ambiguous.
pub fn parse_timestamp(text: &str) -> Option<f64> {
    TemporalParts::parse(text.trim().as_bytes())?.to_milliseconds(None).map(to_seconds)
}

/// Whether `cell` is a different date under each [`DateOrder`].
pub fn is_ambiguous_date(cell: &[u8]) -> bool {
    TemporalParts::parse(trim_cell(cell)).is_some_and(|parts| parts.is_ambiguous())
}

/// Converts `milliseconds` to a value.
pub fn to_seconds(milliseconds: i64) -> f64 {
    milliseconds as f64 / 1000.0
}

/// Converts the value `seconds` to the nearest number of milliseconds.
pub fn to_milliseconds(seconds: f64) -> i64 {
    (seconds * 1000.0).round() as i64
}

/// Counts of the cells that show whether a column holds dates, and their order.
#[derive(Clone, Copy, Default)]
pub struct TemporalEvidence {
    date_count: u64,
    /// The cells that are neither dates nor missing.
    other_count: u64,
    has_times: bool,
    /// Whether some date is in a form whose meaning can depend on the order.
    has_open_order: bool,
    /// The dates that are valid only with the day first, only with the month first, or with either.
    day_first_count: u64,
    month_first_count: u64,
    ambiguous_count: u64,
}

impl TemporalEvidence {
    /// Counts `cell`, and returns whether it is a date.
    pub fn add(&mut self, cell: &[u8]) -> bool {
        let text = trim_cell(cell);
        let Some(parts) = TemporalParts::parse(text) else {
            self.other_count += u64::from(!is_missing_marker(text));
            return false;
        };
        self.date_count += 1;
        self.has_times |= parts.hour.is_some();
        self.has_open_order |= parts.has_open_order;
        self.ambiguous_count += u64::from(parts.is_ambiguous());
        match parts.find_required_order() {
            Some(DateOrder::DayFirst) => self.day_first_count += 1,
            Some(DateOrder::MonthFirst) => self.month_first_count += 1,
            None => {}
        }
        true
    }

    /// Adds the counts of `other`.
    pub fn merge(&mut self, other: Self) {
        self.date_count += other.date_count;
        self.other_count += other.other_count;
        self.has_times |= other.has_times;
        self.has_open_order |= other.has_open_order;
        self.day_first_count += other.day_first_count;
        self.month_first_count += other.month_first_count;
        self.ambiguous_count += other.ambiguous_count;
    }

    /// Returns the number of cells that are not missing.
    pub fn count_cells(&self) -> u64 {
        self.date_count + self.other_count
    }

    /// Whether most of the cells that are not missing are dates.
    pub fn is_temporal(&self) -> bool {
        self.date_count > self.other_count
    }

    /// Infers the notation, which is `None` unless the column holds dates. `requested_order` is the
    /// user's.
    ///
    /// # Errors
    ///
    /// Neither `requested_order` nor the cells determine an order that the cells need.
    pub fn infer_notation(
        &self,
        requested_order: Option<DateOrder>,
    ) -> Result<Option<TemporalNotation>, AmbiguousDateOrder> {
        if !self.is_temporal() {
            return Ok(None);
        }
        let is_decisive = |count: u64, opposite_count: u64| {
            count > MAX_CELLS_PER_DECISIVE_CELL * opposite_count
                && MAX_CELLS_PER_DECISIVE_CELL * count > self.ambiguous_count
        };
        let (day_first, month_first) = (self.day_first_count, self.month_first_count);
        let order = requested_order
            .or(is_decisive(day_first, month_first).then_some(DateOrder::DayFirst))
            .or(is_decisive(month_first, day_first).then_some(DateOrder::MonthFirst));
        if order.is_none() && MAX_CELLS_PER_DECISIVE_CELL * self.ambiguous_count > self.date_count {
            return Err(AmbiguousDateOrder);
        }
        let temporal_type =
            if self.has_times { TemporalType::Timestamp } else { TemporalType::Date };
        Ok(Some(TemporalNotation { temporal_type, order }))
    }

    /// Whether further cells could decide a question that these leave open: whether the column holds
    /// dates, or their order. `requested_order` is the user's.
    pub fn is_inconclusive(&self, requested_order: Option<DateOrder>) -> bool {
        match self.infer_notation(requested_order) {
            Ok(Some(notation)) => notation.order.is_none() && self.has_open_order,
            Ok(None) => self.count_cells() == 0,
            Err(AmbiguousDateOrder) => true,
        }
    }
}

//! The round dates and times that stand for a whole period.

use std::fmt;
use std::ops::Range;

use chrono::Datelike;

use super::{DAY, HOUR, YEAR, to_date, to_value};

/// The values on which the rows of a heaping finding lie, in a column of dates or timestamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CalendarHeap {
    /// 1 January, which stands for its year.
    FirstOfYear,
    /// The 1st, which stands for its month.
    FirstOfMonth,
    /// The 15th, which stands for its month.
    MiddleOfMonth,
    /// Midnight, which stands for the day that it starts.
    Midnight,
    /// A full hour, which stands for the times within 30 minutes of it.
    Hour,
}

impl CalendarHeap {
    /// Returns the heap of a finding with this [`base`](crate::repair::Finding::base).
    pub fn from_base(base: f64) -> Option<Self> {
        [Self::FirstOfYear, Self::FirstOfMonth, Self::MiddleOfMonth, Self::Midnight, Self::Hour]
            .into_iter()
            .find(|heap| heap.base() == base)
    }

    /// The base of its findings: the seconds of a mean year, month or half month, a day or an hour.
    pub fn base(self) -> f64 {
        match self {
            Self::FirstOfYear => YEAR.round(),
            Self::FirstOfMonth => (YEAR / 12.0).round(),
            Self::MiddleOfMonth => (YEAR / 24.0).round(),
            Self::Midnight => DAY,
            Self::Hour => HOUR,
        }
    }

    /// Whether `value` is one of these dates or times.
    pub fn contains(self, value: f64) -> bool {
        let get_date = || to_date(value).filter(|_| value % DAY == 0.0);
        match self {
            Self::FirstOfYear => get_date().is_some_and(|date| date.ordinal() == 1),
            Self::FirstOfMonth => get_date().is_some_and(|date| date.day() == 1),
            Self::MiddleOfMonth => get_date().is_some_and(|date| date.day() == 15),
            Self::Midnight | Self::Hour => value % self.base() == 0.0,
        }
    }

    /// Whether one of these dates or times lies from `low` to `high`.
    pub(crate) fn occurs_between(self, low: f64, high: f64) -> bool {
        let Some((point, period)) = self.find_period(low) else { return high > low };
        let next_point =
            if point >= low { Some(point) } else { self.find_period(period.end).map(|it| it.0) };
        next_point.is_some_and(|point| point <= high)
    }

    /// Returns the point of this heap that stands for `value`, and the period that it stands for.
    pub(super) fn find_period(self, value: f64) -> Option<(f64, Range<f64>)> {
        let date = to_date(value)?;
        let start = to_value(date.with_day(1)?);
        let month = start..start + f64::from(date.num_days_in_month()) * DAY;
        Some(match self {
            Self::FirstOfYear => {
                let first = date.with_ordinal(1)?;
                (to_value(first), to_value(first)..to_value(first.with_year(date.year() + 1)?))
            }
            Self::FirstOfMonth => (start, month),
            Self::MiddleOfMonth => (start + 14.0 * DAY, month),
            Self::Midnight => (to_value(date), to_value(date)..to_value(date) + DAY),
            Self::Hour => {
                let hour = (value / HOUR + 0.5).floor() * HOUR;
                (hour, hour - HOUR / 2.0..hour + HOUR / 2.0)
            }
        })
    }
}

impl fmt::Display for CalendarHeap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::FirstOfYear => "1 January",
            Self::FirstOfMonth => "the 1st of the month",
            Self::MiddleOfMonth => "the 15th of the month",
            Self::Midnight => "midnight",
            Self::Hour => "the hour",
        })
    }
}

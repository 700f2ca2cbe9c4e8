//! Formats the values of a column, which may be numbers or dates.

use sampcorr::repair::{CalendarHeap, Finding};
use sampcorr_io::{format_timestamp, parse_timestamp};

use super::numbers::{compute_ticks, format_number, format_statistic, round_to_digits};
use crate::text::format_exact_number;

// Durations, in seconds.
const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
const YEAR: f64 = 365.2425 * DAY;

/// What the values of a column stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueFormat {
    Number,
    /// Seconds since 1970, each at a midnight.
    Date,
    /// Seconds since 1970.
    Timestamp,
}

impl ValueFormat {
    /// Returns the format of a column with this `step`, which holds dates if `is_temporal`.
    pub fn new(is_temporal: bool, step: f64) -> Self {
        match is_temporal {
            false => Self::Number,
            true if step >= DAY => Self::Date,
            true => Self::Timestamp,
        }
    }

    /// Formats the value `x`: exactly if it is short, and otherwise to about six digits.
    pub fn format_value(self, x: f64) -> String {
        if self == Self::Number { format_number(x) } else { format_timestamp(x) }
    }

    /// Formats `x` as an option's value that parses as `x`.
    pub fn format_exact(self, x: f64) -> String {
        let timestamp = (self != Self::Number).then(|| format_timestamp(x));
        timestamp
            .filter(|it| parse_timestamp(it) == Some(x))
            .unwrap_or_else(|| format_exact_number(x))
    }

    /// Formats the mean or median `x` of values whose standard deviation is `sd`.
    pub fn format_average(self, x: f64, sd: f64) -> String {
        match self {
            Self::Number => format_statistic(x, sd),
            Self::Timestamp if sd < 30.0 * DAY => format_timestamp(x.round()),
            _ => format_timestamp(DAY * (x / DAY).round()),
        }
    }

    /// Formats the standard deviation `x` with the digits that `sd` needs.
    pub fn format_spread(self, x: f64, sd: f64) -> String {
        match self {
            Self::Number => format_statistic(x, sd),
            _ => format!("{} days", format_statistic(x / DAY, sd / DAY)),
        }
    }

    /// Formats the closed interval from `min` to `max`, or the one value in it.
    pub fn format_interval(self, min: f64, max: f64) -> String {
        // The ends keep their integer digits, and two digits of the width.
        let format_end = |x: f64| {
            let digits = (2.5 + (x.abs() / (max - min)).log10()).max(1.0 + x.abs().log10());
            self.format_value(round_to_digits(x, digits.clamp(4.0, 15.0).max(4.0) as usize))
        };
        match min == max {
            true => self.format_value(min),
            false => format!("{} to {}", format_end(min), format_end(max)),
        }
    }

    /// Formats the `base` of heaping, as in "5" or "1 January".
    pub fn format_base(self, base: f64) -> String {
        let heap = CalendarHeap::from_base(base).filter(|_| self != Self::Number);
        heap.map_or_else(|| format_number(base), |heap| heap.to_string())
    }

    /// Names the values on which there is heaping, given the formatted `bases`.
    pub fn describe_heaps(self, bases: &str) -> String {
        if self == Self::Number { format!("multiples of {bases}") } else { bases.into() }
    }

    /// Formats the value, interval or base of `finding`, as in "99", "1455 to 1545" or "on 5".
    pub fn format_location(self, finding: &Finding) -> String {
        match finding.base {
            Some(base) => format!("on {}", self.format_base(base)),
            None => self.format_interval(finding.from, finding.to),
        }
    }

    /// Returns up to `max_count` round values from `min` to `max`, at least `min_spacing` apart.
    pub fn compute_ticks(
        self,
        (min, max): (f64, f64),
        max_count: usize,
        min_spacing: f64,
    ) -> Vec<f64> {
        if self == Self::Number {
            return compute_ticks(min, max, max_count, min_spacing);
        }
        // Dates have long labels.
        let unit = [YEAR, DAY, HOUR, 60.0].into_iter().find(|unit| max - min > 3.0 * unit);
        let (unit, max_count) = (unit.unwrap_or(1.0), max_count.div_ceil(2));
        let origin = if unit == YEAR { 1970.0 } else { 0.0 };
        let ticks = compute_ticks(origin + min / unit, origin + max / unit, max_count, 1.0);
        let to_value = |tick: f64| match unit {
            YEAR => parse_timestamp(&format!("{tick:04}-01-01")),
            _ => Some(tick * unit),
        };
        ticks.into_iter().filter_map(to_value).collect()
    }
}

//! The properties of a column's cells that determine its type and width.

use encoding_rs::{Encoding, UTF_8};

use super::cells::{Cells, get_missing_code};
use super::dictionary::{Kind, Variable};

/// The properties of some cells. Summaries merge in any order.
#[derive(Clone, Copy)]
pub struct Summary {
    /// The range of the numbers. `min` exceeds `max` if there are none.
    pub min: f64,
    pub max: f64,
    /// Whether every number is an integer that an `i64` holds.
    pub is_integer: bool,
    /// Whether an `f32` holds every number.
    pub is_single: bool,
    /// Whether a [`Kind::Date`] has a value other than midnight.
    pub has_time_of_day: bool,
    pub has_extended_missing: bool,
    /// The length of the longest string, in bytes.
    pub max_len: usize,
    /// The sum of the lengths of the strings.
    pub total_len: u64,
    pub nonempty_count: u64,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            is_integer: true,
            is_single: true,
            has_time_of_day: false,
            has_extended_missing: false,
            max_len: 0,
            total_len: 0,
            nonempty_count: 0,
        }
    }
}

impl Summary {
    /// Summarizes `cells` of `variable`. Lengths are those of the strings in `encoding`.
    pub fn new(cells: &Cells, variable: &Variable, encoding: &'static Encoding) -> Self {
        let mut summary = Self::default();
        match cells {
            Cells::Numbers(values) => {
                values.iter().for_each(|&value| summary.add_number(value));
                summary.is_integer &= summary.max < i64::MAX as f64;
                summary.has_time_of_day = variable.kind == Kind::Date
                    && values.iter().any(|&value| variable.time_scale.has_time_of_day(value));
            }
            Cells::Strings(strings) => {
                for string in strings.iter().flatten() {
                    let len = match encoding == UTF_8 {
                        true => string.len(),
                        false => encoding.encode(&String::from_utf8_lossy(string)).0.len(),
                    };
                    summary.max_len = summary.max_len.max(len);
                    summary.total_len += len as u64;
                    summary.nonempty_count += u64::from(len > 0);
                }
            }
        }
        summary
    }

    /// Has no branches, because missing values are unpredictable.
    #[inline]
    fn add_number(&mut self, value: f64) {
        self.min = if value < self.min { value } else { self.min };
        self.max = if value > self.max { value } else { self.max };
        self.is_integer &= value.is_nan() | (value as i64 as f64 == value);
        self.is_single &= value.is_nan() | (f64::from(value as f32) == value);
        self.has_extended_missing |= get_missing_code(value) != 0;
    }

    /// Adds the cells of `other`.
    pub fn merge(&mut self, other: &Self) {
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.is_integer &= other.is_integer;
        self.is_single &= other.is_single;
        self.has_time_of_day |= other.has_time_of_day;
        self.has_extended_missing |= other.has_extended_missing;
        self.max_len = self.max_len.max(other.max_len);
        self.total_len += other.total_len;
        self.nonempty_count += other.nonempty_count;
    }
}

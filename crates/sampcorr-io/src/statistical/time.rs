//! Dates and times that are stored as numbers.

use std::ops::Range;

pub const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;

/// The years 1 to 9999, in microseconds since 1970.
pub const CALENDAR_RANGE: Range<i64> =
    -719_162 * MICROSECONDS_PER_DAY..2_932_897 * MICROSECONDS_PER_DAY;

/// The origin and the unit of a count of time.
#[derive(Clone, Copy)]
pub struct TimeScale {
    /// The time of the number 0, in microseconds since 1970.
    epoch: i64,
    /// The duration of the number 1, in microseconds.
    unit: i64,
}

impl Default for TimeScale {
    fn default() -> Self {
        Self::MILLISECONDS
    }
}

impl TimeScale {
    /// Seconds since midnight.
    pub const SECONDS: Self = Self { epoch: 0, unit: 1_000_000 };
    /// Milliseconds since 1970, or since midnight.
    pub const MILLISECONDS: Self = Self { epoch: 0, unit: 1000 };
    /// Days since 1960, as in Stata and SAS.
    pub const DAYS_SINCE_1960: Self =
        Self { epoch: -3653 * MICROSECONDS_PER_DAY, unit: MICROSECONDS_PER_DAY };
    pub const STATA_MILLISECONDS: Self = Self { unit: 1000, ..Self::DAYS_SINCE_1960 };
    pub const SAS_SECONDS: Self = Self { unit: 1_000_000, ..Self::DAYS_SINCE_1960 };
    /// Seconds since 14 October 1582.
    pub const SPSS_SECONDS: Self = Self { epoch: -141_428 * MICROSECONDS_PER_DAY, unit: 1_000_000 };

    /// Converts `value` to microseconds since 1970. Returns `None` for a NaN, or on overflow.
    #[inline]
    pub fn to_microseconds(self, value: f64) -> Option<i64> {
        let whole = value.is_finite().then_some(value as i64)?;
        let fraction = (value - whole as f64) * self.unit as f64;
        let fraction = (fraction + 0.5_f64.copysign(fraction)) as i64;
        whole.checked_mul(self.unit)?.checked_add(self.epoch)?.checked_add(fraction)
    }

    /// Converts `nanoseconds` since 1970 to a number on this scale.
    #[inline]
    pub fn convert_nanoseconds(self, nanoseconds: i128) -> f64 {
        let (elapsed, unit) = (nanoseconds - i128::from(self.epoch) * 1000, self.unit * 1000);
        let whole = elapsed / i128::from(unit);
        whole as f64 + (elapsed - whole * i128::from(unit)) as i64 as f64 / unit as f64
    }

    /// Whether `value` is a time other than midnight.
    pub fn has_time_of_day(self, value: f64) -> bool {
        self.to_microseconds(value).is_some_and(|time| time % MICROSECONDS_PER_DAY != 0)
    }
}

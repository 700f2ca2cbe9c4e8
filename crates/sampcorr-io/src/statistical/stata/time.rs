//! Stata's temporal formats.

use chrono::{Days, NaiveDate, NaiveTime};
use dta::stata::temporal::TemporalKind;

use crate::statistical::Kind;
use crate::statistical::time::TimeScale;

/// The months that followed a leap second, as the year times 100 plus the month.
const LEAP_SECOND_MONTHS: [u32; 27] = [
    197207, 197301, 197401, 197501, 197601, 197701, 197801, 197901, 198001, 198107, 198207, 198307,
    198507, 198801, 199001, 199101, 199207, 199307, 199407, 199601, 199707, 199901, 200601, 200901,
    201207, 201507, 201701,
];

/// Returns the meaning of the numbers of a variable with the display `format`, if it is temporal.
pub fn parse_format(format: &str) -> Option<(Kind, TimeScale)> {
    let format = format.replacen("%-", "%", 1);
    let is_time_of_day = format.strip_prefix("%tc").is_some_and(|details| {
        details.starts_with(['H', 'h']) && !details.contains(['D', 'd', 'Y', 'y'])
    });
    Some(match TemporalKind::from_format(&format)? {
        TemporalKind::Year => return None,
        TemporalKind::Date => (Kind::Date, TimeScale::DAYS_SINCE_1960),
        TemporalKind::DateTime if is_time_of_day => (Kind::Time, TimeScale::MILLISECONDS),
        TemporalKind::DateTime => (Kind::Timestamp, TimeScale::STATA_MILLISECONDS),
        unit => (Kind::StataTime(unit), TimeScale::default()),
    })
}

/// Returns the kind that a count of `unit` has in other formats.
pub fn get_calendar_kind(unit: TemporalKind) -> Kind {
    if unit == TemporalKind::DateTimeLeap { Kind::Timestamp } else { Kind::Date }
}

/// Returns the start of the period `value` of `unit`, in microseconds since 1970.
pub fn convert_time(unit: TemporalKind, value: f64) -> Option<i64> {
    let periods_per_year = match unit {
        TemporalKind::Week => 52,
        TemporalKind::Month => 12,
        TemporalKind::Quarter => 4,
        TemporalKind::HalfYear => 2,
        _ => return TimeScale::STATA_MILLISECONDS.to_microseconds(value).map(remove_leap_seconds),
    };
    let count = (!value.is_nan()).then_some(value.floor() as i32)?;
    let year = 1960 + count.div_euclid(periods_per_year);
    let (period, periods_per_year) =
        (count.rem_euclid(periods_per_year) as u32, periods_per_year as u32);
    match unit {
        TemporalKind::Week => get_time(year, 1, 7 * period),
        _ => get_time(year, 1 + period * 12 / periods_per_year, 0),
    }
}

/// Returns the time that is `day_count` days after the start of `month` in `year`.
fn get_time(year: i32, month: u32, day_count: u32) -> Option<i64> {
    let date =
        NaiveDate::from_ymd_opt(year, month, 1)?.checked_add_days(Days::new(day_count.into()));
    Some(date?.and_time(NaiveTime::MIN).and_utc().timestamp_micros())
}

fn remove_leap_seconds(microseconds: i64) -> i64 {
    LEAP_SECOND_MONTHS.iter().fold(microseconds, |time, month| {
        let is_later = get_time(*month as i32 / 100, month % 100, 0) <= Some(time);
        if is_later { time - 1_000_000 } else { time }
    })
}

//! Damage in columns of dates and timestamps, whose values are seconds since 1970-01-01 00:00 UTC.
//!
//! Dates follow weeks, seasons and events instead of a shape, so only two kinds of damage are
//! tested: placeholder dates, and heaping on round dates and times.

mod heap;
mod heaping;
mod placeholder;

use chrono::{Datelike, NaiveDate};

use super::EmpiricalDistribution;
use super::grid::Grid;
use super::grid::decimal::{DecimalGrid, Lattice};
pub use heap::CalendarHeap;
pub(crate) use heaping::detect_heaping;
pub(crate) use placeholder::find_placeholders;

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
/// The mean length of a Gregorian year.
const YEAR: f64 = 365.2425 * DAY;

/// The usual resolutions of dates and times in seconds, in descending order.
const STEPS: [f64; 8] = [DAY, HOUR, 1800.0, 900.0, 600.0, 300.0, 60.0, 1.0];

/// Round values that hold this fraction of the rows are the column's resolution, and no heaps.
const MIN_GRID_FRACTION: f64 = 0.9;

/// Returns the grid of `column`: its dates if it is monthly or yearly, and else its resolution.
pub(crate) fn infer_grid(column: &EmpiricalDistribution) -> Grid {
    if is_monthly(column) {
        return Grid::from_points(column.bins().iter().map(|bin| bin.low).collect());
    }
    let (decimal_places, step) = infer_step(column).map_or((3, 1), |step| (0, step as i64));
    let lattice = Some(Lattice { decimal_places, origin: 0, step });
    Grid { decimal: DecimalGrid { lattice, ..DecimalGrid::default() }, ..Grid::default() }
}

/// Returns the resolution of `column`, unless it is finer than a second.
fn infer_step(column: &EmpiricalDistribution) -> Option<f64> {
    STEPS.into_iter().find(|step| is_grid(column, |value| value % step == 0.0))
}

/// Whether the dates of `column` stand for months or half months.
fn is_monthly(column: &EmpiricalDistribution) -> bool {
    let is_month_label = |value| {
        let is_label =
            |date: NaiveDate| [1, 15, date.num_days_in_month().into()].contains(&date.day());
        value % DAY == 0.0 && to_date(value).is_some_and(is_label)
    };
    column.is_exact() && is_grid(column, is_month_label)
}

/// Whether `is_grid_point` holds for nearly all rows of `column`.
fn is_grid(column: &EmpiricalDistribution, is_grid_point: impl Fn(f64) -> bool) -> bool {
    let bins = column.bins().iter().filter(|bin| is_grid_point(bin.low));
    bins.map(|bin| bin.weight).sum::<f64>() >= MIN_GRID_FRACTION * column.total_weight()
}

/// Returns the day that contains `value`, if the calendar reaches it.
fn to_date(value: f64) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days((value / DAY).floor() as i32)
}

/// Returns the value of the midnight at which `date` starts.
const fn to_value(date: NaiveDate) -> f64 {
    date.to_epoch_days() as f64 * DAY
}

//! Dates that programs write for an unknown or open-ended date.

use std::ops::Range;

use chrono::{Datelike, NaiveDate};

use super::{DAY, HOUR, YEAR, infer_step, is_grid, to_date, to_value};
use crate::repair::screen::ScreenedFinding;
use crate::repair::statistics::poisson_log_likelihood_ratio;
use crate::repair::{EmpiricalDistribution, Finding, Kind, Reason, Treatment, WeightedBin};

/// The year, month and day at which each placeholder starts, and its number of days. They are the
/// epochs and the limits of common date types, and conventional codes.
const PLACEHOLDERS: [(i32, u32, u32, u32); 26] = [
    (0, 12, 30, 5),  // .NET, Go and Python; two days earlier in the Julian calendar
    (100, 1, 1, 1),  // Access
    (1000, 1, 1, 1), // MySQL
    (1111, 11, 11, 1),
    (1582, 10, 14, 2), // SPSS
    (1601, 1, 1, 1),   // Windows
    (1677, 9, 21, 2),  // pandas
    (1753, 1, 1, 1),   // SQL Server
    (1800, 1, 1, 1),
    (1899, 12, 30, 3), // Excel
    (1901, 1, 1, 1),
    (1901, 12, 13, 1), // 32-bit Unix time
    (1904, 1, 1, 1),   // Excel on a Mac
    (1960, 1, 1, 1),   // SAS and Stata
    (1969, 12, 31, 2), // Unix time
    (1980, 1, 1, 1),   // DOS
    (1980, 1, 6, 1),   // GPS
    (2000, 1, 1, 1),   // a clock that was never set
    (2038, 1, 19, 1),  // 32-bit Unix time
    (2079, 6, 6, 1),   // SQL Server
    (2099, 12, 31, 2),
    (2199, 12, 31, 2),
    (2262, 4, 11, 1), // pandas
    (2999, 12, 31, 2),
    (4712, 12, 31, 1),     // Oracle
    (7777, 1, 1, 812_000), // every later date, such as 8888-08-08 and 9999-12-31
];

/// A placeholder from this year on, above the other dates, means that there is no end.
const MIN_OPEN_END_YEAR: i32 = 2038;

/// The years in which a series of months or years can have a true date far from the others.
const PLAUSIBLE_YEARS: Range<i32> = 1583..2199;

/// A placeholder in these years needs the larger of [`MIN_GAPS`], because many tables reach them.
const RECENT_YEARS: Range<i32> = 1950..2050;
const MIN_GAPS: [f64; 2] = [YEAR, 5.0 * YEAR];

/// The largest offset of a time zone, by which a placeholder timestamp may be shifted.
const MAX_ZONE_OFFSET: f64 = 14.0 * HOUR;

/// The number of nearest other dates that show how sparse the data is near a placeholder.
const NEIGHBOUR_COUNT: usize = 10;

/// With fewer other dates than this, no plausible placeholder is clear of them.
const MIN_NEIGHBOUR_COUNT: usize = 5;

/// The maximum fraction of the other rows, such as typos, that may lie beyond a clear placeholder.
const MAX_OUTER_FRACTION: f64 = 0.01;

/// A spike has this many times the rows of any other date, with this log-likelihood ratio.
const MIN_SPIKE_RATIO: f64 = 3.0;
const MIN_SPIKE_LOG_LIKELIHOOD_RATIO: f64 = 8.0;

/// A placeholder with more distinct times than this is one finding.
const MAX_LISTED_VALUE_COUNT: usize = 5;

/// Returns the placeholders in `column`.
pub(crate) fn find_placeholders(column: &EmpiricalDistribution) -> Vec<ScreenedFinding> {
    let margin = if infer_step(column) == Some(DAY) { 0.0 } else { MAX_ZONE_OFFSET };
    let find_bins = |(year, month, day, day_count): (i32, u32, u32, u32)| {
        let start = to_value(NaiveDate::from_ymd_opt(year, month, day).expect("the date is valid"));
        let end = start + f64::from(day_count) * DAY;
        (year, column.find_bins_centred_in(start - margin..end + margin))
    };
    let candidates =
        Vec::from_iter(PLACEHOLDERS.map(find_bins).into_iter().filter(|it| !it.1.is_empty()));
    if candidates.is_empty() {
        return Vec::new();
    }
    let is_other =
        |(index, _): &(usize, _)| !candidates.iter().any(|(_, bins)| bins.contains(index));
    let others = column.bins().iter().copied().enumerate().filter(is_other);
    let others: EmpiricalDistribution = others.map(|(_, bin)| bin).collect();

    let mut findings = Vec::new();
    for (year, bin_range) in &candidates {
        let bins = &column.bins()[bin_range.clone()];
        // Times of day are often stored as timestamps on the epoch.
        if others.bins().is_empty() || bins.len() > MAX_LISTED_VALUE_COUNT.max(others.bins().len())
        {
            continue;
        }
        let create_finding = |bins: &[WeightedBin], reason| {
            let (range, row_count) = ((bins[0].low, bins[bins.len() - 1].high), sum_weights(bins));
            let finding = Finding::new(Kind::Sentinel, range, row_count, 0.0).with_reason(reason);
            let is_open_end = *year >= MIN_OPEN_END_YEAR && range.0 > others.quantile(0.5);
            let reason =
                if is_open_end && finding.is_confirmed() { Reason::OpenEndedDate } else { reason };
            let treatment = if is_open_end { Treatment::Blank } else { Treatment::Impute };
            ScreenedFinding { finding: finding.with_reason(reason), treatment }
        };
        if is_clear(bins, *year, &others) {
            let is_plausible =
                PLAUSIBLE_YEARS.contains(year) && is_on_monthly_grid(bins[0].low, &others);
            let reason =
                if is_plausible { Reason::PossiblePlaceholder } else { Reason::PlaceholderDate };
            let runs =
                bins.chunks(if bins.len() > MAX_LISTED_VALUE_COUNT { bins.len() } else { 1 });
            findings.extend(runs.map(|run| create_finding(run, reason)));
        } else {
            let spikes = bins
                .chunks(1)
                .filter(|run| run[0].is_point() && is_spike(run[0].weight, others.bins()));
            findings.extend(spikes.map(|run| create_finding(run, Reason::PossiblePlaceholder)));
        }
    }
    findings
}

/// Whether the `bins` of a placeholder in `year` lie outside `others`, beyond a gap that the sparsity
/// of the nearest dates does not explain.
fn is_clear(bins: &[WeightedBin], year: i32, others: &EmpiricalDistribution) -> bool {
    let (value, index) = (bins[0].low, others.find_bin_index(bins[0].low));
    let (below, above) = others.bins().split_at(index);
    let (weight_below, total_weight) = (others.weight_before(index), others.total_weight());
    let neighbours = match 2.0 * weight_below < total_weight {
        true => &above[..above.len().min(NEIGHBOUR_COUNT)],
        false => &below[below.len().saturating_sub(NEIGHBOUR_COUNT)..],
    };
    let distances =
        [below.last().map(|bin| value - bin.high), above.first().map(|bin| bin.low - value)];
    let gap = distances.into_iter().flatten().fold(f64::INFINITY, f64::min);
    let span = neighbours[neighbours.len() - 1].high - neighbours[0].low;
    weight_below.min(total_weight - weight_below) <= MAX_OUTER_FRACTION * total_weight
        && (neighbours.len() >= MIN_NEIGHBOUR_COUNT || !PLAUSIBLE_YEARS.contains(&year))
        && gap >= MIN_GAPS[usize::from(RECENT_YEARS.contains(&year))]
        && (gap >= span || is_spike(sum_weights(bins), neighbours))
}

/// Whether `row_count` is far above the count of each of `bins`.
fn is_spike(row_count: f64, bins: &[WeightedBin]) -> bool {
    let max_count = bins.iter().map(|bin| bin.weight).fold(0.0, f64::max);
    row_count >= MIN_SPIKE_RATIO * max_count
        && poisson_log_likelihood_ratio(row_count, max_count) > MIN_SPIKE_LOG_LIKELIHOOD_RATIO
}

/// Whether nearly all of `others` are, like `value`, at the start of a month or at its end.
fn is_on_monthly_grid(value: f64, others: &EmpiricalDistribution) -> bool {
    [0.0, DAY].into_iter().any(|shift| {
        let starts_month = |value: f64| to_date(value + shift).is_some_and(|date| date.day() == 1);
        starts_month(value) && is_grid(others, starts_month)
    })
}

fn sum_weights(bins: &[WeightedBin]) -> f64 {
    bins.iter().map(|bin| bin.weight).sum()
}

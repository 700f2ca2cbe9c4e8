//! Placeholder dates and calendar heaping, in simulated columns whose true dates are known.

use chrono::{Datelike, NaiveDate};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use sampcorr::repair::{
    CalendarHeap, ColumnDescription, Confidence, Diagnosis, Kind, Options, Role, ScreenedColumn,
    Tally, Treatment, screen_table,
};
use sampcorr::shape::Shape;

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;

fn to_value(date: NaiveDate) -> f64 {
    f64::from(date.to_epoch_days()) * DAY
}

fn to_date(value: f64) -> NaiveDate {
    NaiveDate::from_epoch_days((value / DAY).floor() as i32).unwrap()
}

fn create_date(year: i32, month: u32, day: u32) -> f64 {
    to_value(NaiveDate::from_ymd_opt(year, month, day).unwrap())
}

/// Draws `count` uniform multiples of `step` in `years`.
fn draw_times(
    rng: &mut impl Rng,
    years: std::ops::Range<i32>,
    step: f64,
    count: usize,
) -> Vec<f64> {
    let range = create_date(years.start, 1, 1)..create_date(years.end, 1, 1);
    (0..count).map(|_| (rng.random_range(range.clone()) / step).floor() * step).collect()
}

fn diagnose(values: &[f64], options: &Options) -> Diagnosis {
    let tally = &Tally::from_iter(values.iter().copied());
    let description = &ColumnDescription { is_temporal: true, ..ColumnDescription::default() };
    let screening = screen_table(&[ScreenedColumn { description, tally, options }]).remove(0);
    assert_eq!(screening.role(), Role::Calendar);
    Diagnosis::with_screening(tally, options, &screening).unwrap()
}

fn repair(values: &[f64], options: &Options) -> Vec<f64> {
    diagnose(values, options).plan().unwrap().apply(values)
}

/// Returns the confidence and the treatment of `placeholder`, which `count` rows add to `values`.
fn judge_placeholder(
    values: &[f64],
    placeholder: f64,
    count: usize,
) -> Option<(Confidence, Treatment)> {
    let values = [values, &vec![placeholder; count]].concat();
    let statuses = diagnose(&values, &Options::default()).to_result().findings;
    let status = statuses.iter().find(|it| it.finding.kind == Kind::Sentinel)?;
    assert!(status.finding.covers(placeholder));
    Some((status.finding.confidence, status.treatment))
}

#[test]
fn placeholders_are_confirmed_only_if_clear_of_the_data() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let (births, history) =
        (draw_times(rng, 1925..2005, DAY, 1000), draw_times(rng, 1700..2000, DAY, 40));
    let (events, mistyped) =
        (draw_times(rng, 2020..2024, 1.0, 1000), [&births[..], &[create_date(198, 5, 5)]].concat());
    let years = Vec::from_iter((1970..2020).map(|year| create_date(year, 1, 1)));
    let (imputed, blanked) = (
        Some((Confidence::Confirmed, Treatment::Impute)),
        Some((Confidence::Confirmed, Treatment::Blank)),
    );
    let suspected = Some((Confidence::Suspected, Treatment::Leave));
    for (index, (values, placeholder, count, expected)) in [
        (&births, create_date(1900, 1, 1), 1, imputed),
        (&births, create_date(1899, 12, 30), 50, imputed),
        (&mistyped, create_date(1900, 1, 1), 50, imputed),
        (&births, create_date(1900, 1, 1), 900, blanked),
        (&births, create_date(9999, 12, 31), 50, blanked),
        (&births, 0.0, 50, suspected),
        (&births, 0.0, 2, None),
        (&history, create_date(1900, 1, 1), 1, None),
        (&events, 0.0, 3, imputed),
        (&events, -8.0 * HOUR, 3, imputed),
        (&events, create_date(9999, 12, 31) + DAY - 0.001, 3, blanked),
        (&events, create_date(1987, 6, 5), 3, None),
        (&years, 0.0, 1, None),
        (&years, create_date(1800, 1, 1), 1, suspected),
        (&Vec::new(), 0.0, 50, None),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(judge_placeholder(values, placeholder, count), expected, "case {index}");
    }
}

#[test]
fn imputed_dates_stay_on_the_grid_of_their_column() {
    let days = draw_times(&mut ChaCha8Rng::seed_from_u64(2), 1950..2005, DAY, 300);
    let months = Vec::from_iter(
        (0..240).map(|index| create_date(2001 + index / 12, index as u32 % 12 + 1, 1)),
    );
    for (values, max_day) in [(days, 31), (months, 1)] {
        let damaged = [&values[..], &[create_date(1, 1, 1); 40]].concat();
        let repaired = repair(&damaged, &Options::default());
        assert_eq!(repaired[..values.len()], values);
        let is_valid = |&value: &f64| {
            value % DAY == 0.0 && to_date(value).day() <= max_day && to_date(value).year() >= 1949
        };
        assert!(repaired.iter().all(is_valid));
    }
}

fn list_heaps(values: &[f64]) -> Vec<CalendarHeap> {
    let findings = diagnose(values, &Options::default()).findings();
    assert!(
        findings.iter().all(|it| it.kind == Kind::Heaping && !it.is_confirmed()),
        "{findings:?}"
    );
    findings.iter().map(|it| CalendarHeap::from_base(it.base.unwrap()).unwrap()).collect()
}

/// Returns the largest z-score of a class of `values` against the same class of `expected`.
fn compute_max_deviation(values: &[f64], expected: &[f64], get_class: impl Fn(f64) -> u32) -> f64 {
    let mut counts = [[0.0_f64; 2]; 64];
    for (side, values) in [values, expected].into_iter().enumerate() {
        values.iter().for_each(|&value| counts[get_class(value) as usize][side] += 1.0);
    }
    counts.iter().map(|[a, b]| (a - b).abs() / (a + b).max(1.0).sqrt()).fold(0.0, f64::max)
}

#[test]
fn heaped_dates_are_spread_over_their_year_or_month() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let mut truth = draw_times(rng, 2005..2025, DAY, 40_000);
    truth.retain(|&value| to_date(value).weekday().number_from_monday() <= 5);
    let round_date = |&value: &f64| match rng.random_range(0..20) {
        0..4 => to_value(to_date(value).with_ordinal(1).unwrap()),
        4..7 => to_value(to_date(value).with_day(1).unwrap()),
        7 => to_value(to_date(value).with_day(15).unwrap()),
        _ => value,
    };
    let heaped = Vec::from_iter(truth.iter().map(round_date));
    assert_eq!(
        list_heaps(&heaped),
        [CalendarHeap::FirstOfYear, CalendarHeap::FirstOfMonth, CalendarHeap::MiddleOfMonth]
    );
    assert_eq!(repair(&heaped, &Options::default()), heaped);

    let repaired = repair(&heaped, &Options::new(Shape::Unimodal));
    for (old, new) in heaped.iter().zip(&repaired).filter(|(old, new)| old != new) {
        let (old, new) = (to_date(*old), to_date(*new));
        assert!([1, 15].contains(&old.day()) && old.year() == new.year());
        assert!(old.ordinal() == 1 || old.month() == new.month());
        assert!(new.weekday().number_from_monday() <= 5);
    }
    assert!(compute_max_deviation(&repaired, &truth, |it| to_date(it).day()) < 4.0);
    assert!(compute_max_deviation(&repaired, &truth, |it| to_date(it).month()) < 4.0);
    assert_eq!(list_heaps(&repaired), []);
}

#[test]
fn heaped_times_are_spread_over_their_hour_or_day() {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    for step in [60.0, 1.0] {
        let truth = draw_times(rng, 2020..2021, step, 10_000);
        let round_time = |&value: &f64| match rng.random_range(0..10) {
            0..3 => (value / HOUR).round() * HOUR,
            3 => (value / DAY).floor() * DAY,
            _ => value,
        };
        let heaped = Vec::from_iter(truth.iter().map(round_time));
        assert_eq!(list_heaps(&heaped), [CalendarHeap::Hour, CalendarHeap::Midnight]);
        let repaired = repair(&heaped, &Options::new(Shape::Unimodal));
        for (old, new) in heaped.iter().zip(&repaired).filter(|(old, new)| old != new) {
            let max_shift = if old % DAY == 0.0 { DAY } else { HOUR / 2.0 };
            assert!(
                old % HOUR == 0.0
                    && new % step == 0.0
                    && (-HOUR / 2.0..max_shift).contains(&(new - old))
            );
        }
        assert!(compute_max_deviation(&repaired, &truth, |it| (it % HOUR / 60.0) as u32) < 4.0);
        assert!(compute_max_deviation(&repaired, &truth, |it| (it % DAY / HOUR) as u32) < 4.0);
    }
}

#[test]
fn grids_clusters_and_single_events_are_not_heaping() {
    let rng = &mut ChaCha8Rng::seed_from_u64(5);
    for row_count in [30, 300, 3000].repeat(10) {
        let days = draw_times(rng, 2018..2024, DAY, row_count);
        let map_dates = |round: fn(NaiveDate) -> Option<NaiveDate>| {
            Vec::from_iter(days.iter().map(|&value| to_value(round(to_date(value)).unwrap())))
        };
        for (index, values) in [
            map_dates(|date| date.with_day(1)),
            map_dates(|date| date.with_day(15)),
            map_dates(|date| date.with_ordinal(1)),
            map_dates(|date| Some(date.week(chrono::Weekday::Mon).first_day())),
            days[..20].repeat(row_count / 10),
            [&days[..], &vec![create_date(2020, 3, 1); row_count]].concat(),
            draw_times(rng, 2020..2021, HOUR, row_count),
            draw_times(rng, 2020..2021, 900.0, row_count),
            draw_times(rng, 2020..2021, 1.0, row_count),
            days,
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(list_heaps(&values), [], "case {index} with {row_count} rows");
        }
    }
}

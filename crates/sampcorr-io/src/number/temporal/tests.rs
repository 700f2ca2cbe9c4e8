//! Dates are compared with the formatter and the parser of `chrono`.

use chrono::{DateTime, FixedOffset};
use rand::prelude::*;

use super::*;

fn infer_notation(cells: &str) -> Result<Option<TemporalNotation>, AmbiguousDateOrder> {
    let mut evidence = TemporalEvidence::default();
    cells.split('|').for_each(|cell| _ = evidence.add(cell.as_bytes()));
    evidence.infer_notation(None)
}

#[test]
fn dates_round_trip_in_the_format_of_their_column() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for (format, resolution, offset_seconds) in [
        ("%Y-%m-%d", MILLISECONDS_PER_DAY, 0),
        ("%Y/%-m/%-d", MILLISECONDS_PER_DAY, 0),
        ("%d/%m/%Y", MILLISECONDS_PER_DAY, 0),
        ("%-m/%-d/%Y", MILLISECONDS_PER_DAY, 0),
        ("%-d. %-m. %Y", MILLISECONDS_PER_DAY, 0),
        ("%d-%b-%Y", MILLISECONDS_PER_DAY, 0),
        ("%-d %B %Y", MILLISECONDS_PER_DAY, 0),
        ("%b %-d, %Y", MILLISECONDS_PER_DAY, 0),
        ("%d.%m.%Y %H:%M", 60_000, 0),
        ("%-m/%-d/%Y %-I:%M:%S %p", 1000, 0),
        ("%d%b%Y:%H:%M:%S", 1000, 0),
        ("%Y-%m-%dT%H:%M:%S%.3fZ", 1, 0),
        ("%Y-%m-%d %H:%M:%S%.6f UTC", 1, 0),
        ("%Y-%m-%dT%H:%M:%S%:z", 1000, 19_800),
        ("%Y-%m-%d %H:%M:%S %z", 1000, -18_000),
    ] {
        let zone = FixedOffset::east_opt(offset_seconds).unwrap();
        let generate_cell = |_| {
            let time =
                rng.random_range(-4_000_000_000_000..4_000_000_000_000) / resolution * resolution;
            let text =
                DateTime::from_timestamp_millis(time).unwrap().with_timezone(&zone).format(format);
            (to_seconds(time), text.to_string())
        };
        let (values, cells): (Vec<f64>, Vec<String>) = (0..400).map(generate_cell).unzip();
        let notation = infer_notation(&cells[..100].join("|")).unwrap().unwrap();
        assert_eq!(
            notation.temporal_type == TemporalType::Date,
            resolution == MILLISECONDS_PER_DAY
        );
        let samples = cells[..100].iter().map(String::as_bytes);
        let (inferred, mut text) =
            (TemporalFormat::from_samples(samples, notation.order), Vec::new());
        for (&value, cell) in values.iter().zip(&cells) {
            assert_eq!(notation.parse(cell.as_bytes()), Some(value), "{cell}");
            inferred.format_value(value, &mut text);
            assert_eq!(String::from_utf8_lossy(&text), *cell);
        }
    }
}

#[test]
fn new_dates_keep_letter_case_and_gain_a_time_only_if_needed() {
    for (cells, value, expected) in [
        ("15jan2020|03feb2021", "2024-03-01", "01mar2024"),
        ("15JAN2020|03FEB2021", "2024-03-01", "01MAR2024"),
        ("2020-01-15|2020-01-16|2020-01-17T08:30:00", "2024-03-01", "2024-03-01"),
        ("2020-01-15|2020-01-16|2020-01-17T08:30:00", "2024-03-01 07:05", "2024-03-01T07:05:00"),
        ("NA", "2024-03-01", "2024-03-01"),
    ] {
        let mut text = Vec::new();
        let format = TemporalFormat::from_samples(cells.split('|').map(str::as_bytes), None);
        format.format_value(parse_timestamp(value).unwrap(), &mut text);
        assert_eq!(String::from_utf8_lossy(&text), expected);
    }
}

#[test]
fn other_text_is_not_a_date() {
    let cells = "2023-02-29|0000-00-00|13/13/2020|1/2/24|2020-01|20200101|1 2 2020|2020-01/02|555-12-2020|\
        10.1.2.2020|2020-01-01 24:00|2020-01-01 10|2020-01-01 13:00 PM|2020-01-01T10:00+25:00|Mayor 1, 2020";
    for cell in cells.split('|') {
        assert!(TemporalParts::parse(cell.as_bytes()).is_none(), "{cell}");
    }
}

#[test]
fn order_needs_enough_cells_that_decide_it() {
    let get_order =
        |cells: &str| infer_notation(cells).map(|notation| notation.unwrap().order).ok();
    assert_eq!(get_order("01/02/2020|13/02/2020"), Some(Some(DateOrder::DayFirst)));
    assert_eq!(get_order("01/02/2020|02/13/2020"), Some(Some(DateOrder::MonthFirst)));
    assert_eq!(get_order("2020-01-02|2020-02-01"), Some(None));
    assert_eq!(get_order("01/02/2020|01/03/2020"), None);
    assert_eq!(get_order("01/02/2020|13/02/2020|02/13/2020"), None);
    assert_eq!(get_order(&("01/02/2020|".repeat(100) + "01/13/2020")), None);
    assert_eq!(parse_timestamp("01/02/2020"), None);
}

#[test]
fn last_instant_of_year_9999_stays_in_that_year() {
    let value = parse_timestamp("9999-12-31 23:59:59.999999").unwrap();
    assert_eq!(format_timestamp(value), "9999-12-31 23:59:59.999");
    assert_eq!(format_timestamp(0.0), "1970-01-01");
}

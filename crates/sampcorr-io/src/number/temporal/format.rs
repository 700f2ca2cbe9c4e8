//! Formatting a new date like the other dates in its column.

use std::io::Write;
use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, Month, NaiveDateTime, Timelike};

use super::parse::{Field, TemporalParts};
use super::{DateOrder, MILLISECONDS_PER_DAY, to_milliseconds};
use crate::number::format::find_mode;

/// The milliseconds of the years 0 to 9999, which have four digits.
const WRITABLE_MILLISECONDS: RangeInclusive<i64> = -62_167_219_200_000..=253_402_300_799_999;

/// Formats `seconds` since 1970-01-01 00:00 UTC as `2024-02-29 12:30:00`, without a time of midnight.
pub fn format_timestamp(seconds: f64) -> String {
    let time = DateTime::from_timestamp_millis(to_milliseconds(seconds));
    time.map_or(seconds.to_string(), |it| {
        it.naive_utc().to_string().trim_suffix(" 00:00:00").into()
    })
}

/// The format of a column's dates.
#[derive(Clone, Debug)]
pub struct TemporalFormat {
    /// The most frequent pattern, and then the most precise one, for values that the first would round.
    patterns: [Pattern; 2],
    /// Whether the day, the month and the hour are padded to two digits.
    is_padded: [bool; 3],
    has_full_month_names: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Pattern {
    /// The milliseconds of one unit of the last field.
    resolution: i64,
    /// The offset from UTC in milliseconds.
    offset: i64,
    items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Literal(Vec<u8>),
    Year,
    Month,
    /// Whether the first letter is in upper case, and whether the others are.
    MonthName([bool; 2]),
    Day,
    Hour {
        has_meridiem: bool,
    },
    Minute,
    Second,
    Fraction {
        digit_count: usize,
    },
    Meridiem {
        is_uppercase: bool,
    },
}

impl TemporalFormat {
    /// Infers the most frequent format of `samples`, which are in `order`. Without a sample, it is
    /// ISO 8601.
    pub fn from_samples<'a>(
        samples: impl Iterator<Item = &'a [u8]>,
        order: Option<DateOrder>,
    ) -> Self {
        let (mut patterns, mut padding_evidence) = (Vec::new(), [[false; 2]; 3]);
        let mut has_full_month_names = false;
        for text in samples {
            let Some(parts) = TemporalParts::parse(text) else { continue };
            // Without the column's order, a new date in this form could not be read back.
            let Some(order) = order.or((!parts.has_open_order).then_some(DateOrder::DayFirst))
            else {
                continue;
            };
            let (day, month) = parts.get_day_and_month(order);
            for (evidence, field) in
                padding_evidence.iter_mut().zip([Some(day), Some(month), parts.hour])
            {
                let digits = field.map_or(&[][..], |field| &text[field.span()]);
                *evidence = [
                    evidence[0] | digits.starts_with(b"0") & (digits.len() == 2),
                    evidence[1] | (digits.len() == 1),
                ];
            }
            has_full_month_names |= month.span().len() > 3;
            patterns.push(Pattern::new(text, &parts, (day, month)));
        }
        let Some(most_frequent) = find_mode(patterns.iter()) else {
            let samples = ["2001-01-01", "2001-01-01", "2001-01-01T01:01:01.001"];
            return Self::from_samples(samples.into_iter().map(str::as_bytes), order);
        };
        let min_resolution = patterns.iter().map(|pattern| pattern.resolution).min();
        let most_precise =
            find_mode(patterns.iter().filter(|it| Some(it.resolution) == min_resolution));
        let has_unpadded_field = padding_evidence.iter().any(|&[_, is_unpadded]| is_unpadded);
        Self {
            patterns: [most_frequent, most_precise.unwrap_or(most_frequent)].map(Pattern::clone),
            is_padded: padding_evidence.map(|[is_padded, _]| is_padded || !has_unpadded_field),
            has_full_month_names,
        }
    }

    /// Replaces the content of `output` by the text of the finite value `seconds`.
    pub fn format_value(&self, seconds: f64, output: &mut Vec<u8>) {
        let milliseconds = to_milliseconds(seconds.clamp(-1e12, 1e12));
        let is_exact =
            |pattern: &&Pattern| (milliseconds + pattern.offset) % pattern.resolution == 0;
        let pattern = self.patterns.iter().find(is_exact).unwrap_or(&self.patterns[1]);
        let (min, max) = WRITABLE_MILLISECONDS.into_inner();
        let time = DateTime::from_timestamp_millis((milliseconds + pattern.offset).clamp(min, max));
        let time = time.expect("a year of four digits is in range").naive_utc();
        output.clear();
        pattern.items.iter().for_each(|item| self.write_item(item, time, output));
    }

    fn write_item(&self, item: &Item, time: NaiveDateTime, output: &mut Vec<u8>) {
        let [day_width, month_width, hour_width] = self.is_padded.map(|it| if it { 2 } else { 1 });
        let (number, width) = match *item {
            Item::Literal(ref text) => return output.extend(text),
            Item::Year => (time.year() as u32, 4),
            Item::Month => (time.month(), month_width),
            Item::MonthName(is_uppercase) => {
                let name = Month::try_from(time.month() as u8).map_or("", |month| month.name());
                let letters =
                    name.bytes().take(if self.has_full_month_names { name.len() } else { 3 });
                return output.extend(letters.enumerate().map(
                    |(index, letter)| match is_uppercase[index.min(1)] {
                        true => letter.to_ascii_uppercase(),
                        false => letter.to_ascii_lowercase(),
                    },
                ));
            }
            Item::Day => (time.day(), day_width),
            Item::Hour { has_meridiem: true } => (time.hour12().1, hour_width),
            Item::Hour { has_meridiem: false } => (time.hour(), hour_width),
            Item::Minute => (time.minute(), 2),
            Item::Second => (time.second(), 2),
            Item::Fraction { digit_count } => {
                (time.nanosecond() / 10_u32.pow(9 - digit_count as u32), digit_count)
            }
            Item::Meridiem { is_uppercase } => {
                let words = if is_uppercase { [b"AM", b"PM"] } else { [b"am", b"pm"] };
                return output.extend(words[usize::from(time.hour12().0)]);
            }
        };
        write!(output, "{number:0width$}").expect("a vector accepts any write");
    }
}

impl Pattern {
    /// The pattern of `text`, which has `parts`, and the fields `day` and `month`.
    fn new(text: &[u8], parts: &TemporalParts, (day, month): (Field, Field)) -> Self {
        let is_uppercase =
            |field: Field, index| text[field.span()][index..][0].is_ascii_uppercase();
        let month_item = match text[month.span()][0].is_ascii_digit() {
            true => Item::Month,
            false => Item::MonthName([0, 1].map(|index| is_uppercase(month, index))),
        };
        let digit_count = parts.fraction.map_or(0, |field| field.span().len());
        let has_uppercase_meridiem = parts.meridiem.is_some_and(|field| is_uppercase(field, 0));
        let fields = [
            (Some(parts.year), Item::Year),
            (Some(month), month_item),
            (Some(day), Item::Day),
            (parts.hour, Item::Hour { has_meridiem: parts.meridiem.is_some() }),
            (parts.minute, Item::Minute),
            (parts.second, Item::Second),
            (parts.fraction, Item::Fraction { digit_count }),
            (parts.meridiem, Item::Meridiem { is_uppercase: has_uppercase_meridiem }),
        ];
        let mut fields =
            Vec::from_iter(fields.into_iter().filter_map(|it| Some((it.0?.span(), it.1))));
        fields.sort_by_key(|(span, _)| span.start);
        let (mut items, mut offset) = (Vec::new(), 0);
        for (span, item) in fields {
            items.extend([Item::Literal(text[offset..span.start].into()), item]);
            offset = span.end;
        }
        items.push(Item::Literal(text[offset..].into()));
        let resolution = match (parts.minute, parts.second) {
            (None, _) => MILLISECONDS_PER_DAY,
            (_, None) => 60_000,
            _ => 10_i64.pow(3_usize.saturating_sub(digit_count) as u32),
        };
        Self { resolution, offset: parts.offset, items }
    }
}

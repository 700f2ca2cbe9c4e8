//! The grammar of a date with an optional time.

use std::ops::{Range, RangeInclusive};

use chrono::{Month, NaiveDate};

use super::{DateOrder, MILLISECONDS_PER_DAY};

/// The lengths of the text of a date, from `1/2/2024` to one with a month name and an offset.
const TEXT_LENS: RangeInclusive<usize> = 8..=64;

/// One component of a date or time.
#[derive(Clone, Copy)]
pub struct Field {
    pub value: u32,
    start: u8,
    end: u8,
}

impl Field {
    /// The range of the field in its cell.
    pub fn span(self) -> Range<usize> {
        self.start.into()..self.end.into()
    }
}

/// The components of a date that is valid under some [`DateOrder`].
#[derive(Clone, Copy)]
pub struct TemporalParts {
    pub year: Field,
    month: Field,
    day: Field,
    /// Whether the form is that of `01/02/2024`, in which `day` and `month` may be swapped.
    pub has_open_order: bool,
    pub hour: Option<Field>,
    pub minute: Option<Field>,
    pub second: Option<Field>,
    /// The digits after the second. Its value is in milliseconds.
    pub fraction: Option<Field>,
    /// `AM` or `PM`, whose value is 0 or 12.
    pub meridiem: Option<Field>,
    /// The offset from UTC in milliseconds.
    pub offset: i64,
}

impl TemporalParts {
    /// Parses all of the trimmed cell `text`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut cursor = TEXT_LENS.contains(&text.len()).then_some(Cursor { text, offset: 0 })?;
        let mut parts = cursor.read_date()?;
        if cursor.offset < text.len() {
            cursor.read_time(&mut parts)?;
        }
        let is_valid = parts.to_date(parts.find_required_order().unwrap_or(DateOrder::DayFirst));
        is_valid.filter(|_| cursor.offset == text.len()).map(|_| parts)
    }

    /// Returns the only order under which a date like `13/02/2024` is valid.
    pub fn find_required_order(&self) -> Option<DateOrder> {
        match (self.day.value, self.month.value) {
            _ if !self.has_open_order => None,
            (13.., _) => Some(DateOrder::DayFirst),
            (_, 13..) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// Whether this is a different date under each order.
    pub fn is_ambiguous(&self) -> bool {
        let (day, month) = (self.day.value, self.month.value);
        self.has_open_order && day != month && day.max(month) <= 12
    }

    /// Returns the day and the month under `order`.
    pub fn get_day_and_month(&self, order: DateOrder) -> (Field, Field) {
        let is_swapped = self.has_open_order && order == DateOrder::MonthFirst;
        if is_swapped { (self.month, self.day) } else { (self.day, self.month) }
    }

    /// Returns `order` or, without one, an order under which the date has its only meaning.
    pub fn resolve_order(&self, order: Option<DateOrder>) -> Option<DateOrder> {
        let any_order = (!self.is_ambiguous()).then_some(DateOrder::DayFirst);
        order.or_else(|| self.find_required_order()).or(any_order)
    }

    /// Returns the milliseconds since 1970, unless the date is invalid or ambiguous under `order`.
    pub fn to_milliseconds(self, order: Option<DateOrder>) -> Option<i64> {
        let days = self.to_date(self.resolve_order(order)?)?.to_epoch_days();
        let get_value = |field: Option<Field>| field.map_or(0, |field| i64::from(field.value));
        let hour = match self.meridiem {
            Some(_) => get_value(self.hour) % 12 + get_value(self.meridiem),
            None => get_value(self.hour),
        };
        let seconds = (hour * 60 + get_value(self.minute)) * 60 + get_value(self.second);
        let time = seconds * 1000 + get_value(self.fraction);
        Some(i64::from(days) * MILLISECONDS_PER_DAY + time - self.offset)
    }

    fn to_date(self, order: DateOrder) -> Option<NaiveDate> {
        let (day, month) = self.get_day_and_month(order);
        NaiveDate::from_ymd_opt(self.year.value as i32, month.value, day.value)
    }
}

struct Cursor<'a> {
    text: &'a [u8],
    offset: usize,
}

impl Cursor<'_> {
    fn read_date(&mut self) -> Option<TemporalParts> {
        let (year, month, day, has_open_order);
        if let Some(name) = self.read_month_name() {
            self.skip_any(&[". ", " ", "-"])?;
            (month, day, has_open_order) = (name, self.read_digits(1..=2)?, false);
            self.skip_any(&[", ", " ", "-"])?;
            year = self.read_digits(4..=4)?;
        } else {
            let first = self.read_digits(1..=4)?;
            let separator = self.skip_any(&["-", "/", ". ", ".", " ", ""])?;
            let name = self.read_month_name();
            if name.is_some() {
                month = name?;
                self.skip_any(&["-", "/", ". ", ", ", ".", " ", ""]);
            } else {
                month = self.read_digits(1..=2).filter(|_| separator != " ")?;
                self.skip_any(&[separator])?;
            }
            (year, day) = match first.span().len() {
                4 => (first, self.read_digits(1..=2)?),
                1 | 2 => (self.read_digits(4..=4)?, first),
                _ => return None,
            };
            has_open_order = name.is_none() && day.start < year.start;
        }
        let (hour, minute, second, fraction, meridiem, offset) = Default::default();
        Some(TemporalParts {
            year,
            month,
            day,
            has_open_order,
            hour,
            minute,
            second,
            fraction,
            meridiem,
            offset,
        })
    }

    fn read_time(&mut self, parts: &mut TemporalParts) -> Option<()> {
        self.skip_any(&["T", " ", ", ", ":"])?;
        let hour = self.read_digits(1..=2)?;
        self.skip_any(&[":"])?;
        (parts.hour, parts.minute) = (Some(hour), Some(self.read_sexagesimal()?));
        if self.skip_any(&[":"]).is_some() {
            parts.second = Some(self.read_sexagesimal()?);
            if self.skip_any(&[".", ","]).is_some() {
                let digits = self.read_digits(1..=9)?;
                let nanoseconds = digits.value * 10_u32.pow(9 - digits.span().len() as u32);
                parts.fraction = Some(Field { value: nanoseconds / 1_000_000, ..digits });
            }
        }
        self.skip_any(&[" ", "\u{202F}"]);
        let start = self.offset as u8;
        if let Some(word) = self.skip_any(&["AM", "PM", "am", "pm"]) {
            let value = if word.starts_with(['A', 'a']) { 0 } else { 12 };
            parts.meridiem = Some(Field { value, start, end: start + 2 });
            self.skip_any(&[" "]);
        }
        self.skip_any(&["Z", "UTC", "GMT"]);
        if let Some(sign) = self.skip_any(&["+", "-"]) {
            let digits = self.read_digits(2..=4)?;
            let (hours, minutes) = match (digits.span().len(), self.skip_any(&[":"])) {
                (2, Some(_)) => (digits.value, self.read_sexagesimal()?.value),
                (2, None) => (digits.value, 0),
                (4, None) => (digits.value / 100, digits.value % 100),
                _ => return None,
            };
            let offset = (hours < 24 && minutes < 60).then(|| i64::from(hours * 60 + minutes))?;
            parts.offset = 60_000 * if sign == "-" { -offset } else { offset };
        }
        let hours = if parts.meridiem.is_some() { 1..=12 } else { 0..=23 };
        hours.contains(&hour.value).then_some(())
    }

    /// Skips and returns the first of `candidates` that comes next.
    #[inline(always)]
    fn skip_any(&mut self, candidates: &[&'static str]) -> Option<&'static str> {
        let rest = &self.text[self.offset..];
        let found = *candidates.iter().find(|it| rest.starts_with(it.as_bytes()))?;
        self.offset += found.len();
        Some(found)
    }

    /// Reads all the digits that come next, whose number must be in `lens`.
    #[inline(always)]
    fn read_digits(&mut self, lens: RangeInclusive<usize>) -> Option<Field> {
        let (start, mut value) = (self.offset, 0_u32);
        while let Some(digit @ b'0'..=b'9') = self.text.get(self.offset) {
            value = value.wrapping_mul(10).wrapping_add(u32::from(digit - b'0'));
            self.offset += 1;
        }
        let field = Field { value, start: start as u8, end: self.offset as u8 };
        lens.contains(&field.span().len()).then_some(field)
    }

    /// Reads a minute or a second.
    fn read_sexagesimal(&mut self) -> Option<Field> {
        self.read_digits(2..=2).filter(|field| field.value < 60)
    }

    /// Reads the English name of a month, or its first three letters, if that comes next.
    #[inline(always)]
    fn read_month_name(&mut self) -> Option<Field> {
        let (start, rest) = (self.offset, &self.text[self.offset..]);
        let len = rest.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let month: Month = str::from_utf8((len >= 3).then(|| &rest[..len])?).ok()?.parse().ok()?;
        self.offset += len;
        Some(Field { value: month.number_from_month(), start: start as u8, end: self.offset as u8 })
    }
}

//! Parsers for single cells, and the format in which a number is written.

use arrow_array::types::{Date32Type, Time64MicrosecondType};
use arrow_cast::parse::Parser;

pub const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;

/// Every decimal with at most this many significant digits survives conversion to a normal `f64`.
const EXACT_DIGIT_COUNT: usize = f64::DIGITS as usize;

pub fn parse_boolean(text: &[u8]) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case(b"true");
    (is_true || text.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

pub fn parse_infinity(text: &[u8]) -> Option<f64> {
    let names = [("inf", 1.0), ("infinity", 1.0), ("-inf", -1.0), ("-infinity", -1.0)];
    let entry = names.iter().find(|(name, _)| text.eq_ignore_ascii_case(name.as_bytes()));
    entry.map(|(_, sign)| sign * f64::INFINITY)
}

/// Parses an ISO 8601 date, with an optional time and no zone, as microseconds since 1970.
pub fn parse_timestamp(text: &[u8]) -> Option<i64> {
    let (date, time) = str::from_utf8(text).ok()?.split_at_checked(10)?;
    let [_, _, _, _, b'-', _, _, b'-', _, _] = date.as_bytes() else { return None };
    let time = match time.as_bytes() {
        [] => 0,
        // A timestamp cannot represent a leap second.
        [_, _, _, _, _, _, b':', b'6', ..] => return None,
        [b'T' | b' ', _, _, b':', ..] if time.len() <= 16 => {
            Time64MicrosecondType::parse(&time[1..])?
        }
        _ => return None,
    };
    Some(i64::from(Date32Type::parse(date)?) * MICROSECONDS_PER_DAY + time)
}

/// How one number is written.
pub struct NumberStyle {
    /// The number of digits after the decimal mark.
    pub decimal_places: usize,
    /// Whether the last of those digits is 0.
    pub is_padded: bool,
    pub has_exponent: bool,
    /// Whether the thousands are separated, if there are any.
    pub is_grouped: Option<bool>,
    /// False for forms that programs do not print and codes do have: `+1`, `(1)`, `1.`, `10E1`.
    pub is_conventional: bool,
}

impl NumberStyle {
    /// Analyzes `text`, which parses to `value` with `decimal_mark`.
    ///
    /// Returns `None` if `value` lacks some digits of `text`: it has leading zeros, or more
    /// precision than an `f64`.
    #[inline]
    pub fn from_text(text: &[u8], value: f64, decimal_mark: u8) -> Option<Self> {
        let unsigned = match text {
            [b'-', unsigned @ ..] | [0xE2, 0x88, 0x92, unsigned @ ..] => unsigned,
            _ => text,
        };
        let (mut digit_count, mut mark_position, mut other_count) = (0, None, 0);
        let (mut mantissa, mut exponent) = (unsigned, None);
        for (index, &byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digit_count += 1,
                b'e' | b'E' => {
                    (mantissa, exponent) = (&unsigned[..index], Some(&unsigned[index..]));
                    break;
                }
                _ if byte == decimal_mark => mark_position = Some(digit_count),
                _ => other_count += 1,
            }
        }
        let integer_digit_count = mark_position.unwrap_or(digit_count);
        let is_integer = mark_position.is_none() && exponent.is_none();
        let has_leading_zero = integer_digit_count > 1
            && mantissa.iter().find(|byte| byte.is_ascii_digit()) == Some(&b'0');
        let may_round = digit_count > EXACT_DIGIT_COUNT || exponent.is_some() && !value.is_normal();
        if has_leading_zero || may_round && (is_integer || !has_exact_digits(mantissa, value)) {
            return None;
        }

        let is_normalized = integer_digit_count == 1 && (mantissa[0] != b'0' || value == 0.0);
        let is_conventional_exponent = |exponent: &[u8]| match exponent {
            [_, b'+' | b'-', ..] => is_normalized,
            [b'e', ..] if value.abs() >= 1e16 => is_normalized,
            _ => is_normalized && mark_position.is_some(),
        };
        let is_conventional = mantissa.last().is_some_and(u8::is_ascii_digit)
            && (mantissa[0].is_ascii_digit() || mantissa[0] == decimal_mark)
            && exponent.is_none_or(is_conventional_exponent);
        let decimal_places = digit_count - integer_digit_count;
        Some(Self {
            decimal_places,
            is_padded: decimal_places > 0 && mantissa.last() == Some(&b'0'),
            has_exponent: exponent.is_some(),
            is_grouped: (integer_digit_count > 3).then_some(other_count > 0),
            is_conventional,
        })
    }
}

/// Whether the digits of `mantissa` are those of `value`, in its shortest form or correctly rounded.
fn has_exact_digits(mantissa: &[u8], value: f64) -> bool {
    fn iter_digits(text: &[u8]) -> impl Iterator<Item = &u8> + Clone {
        let mantissa = text.iter().take_while(|&&byte| byte != b'e');
        mantissa.filter(|byte| byte.is_ascii_digit()).skip_while(|&&digit| digit == b'0')
    }
    let digits = iter_digits(mantissa);
    let matches_digits = |text: &str| {
        let (mut digits, mut expected) = (digits.clone(), iter_digits(text.as_bytes()));
        loop {
            match (digits.next(), expected.next()) {
                (None, None) => return true,
                (left, right) if left.unwrap_or(&b'0') != right.unwrap_or(&b'0') => return false,
                _ => {}
            }
        }
    };
    matches_digits(zmij::Buffer::new().format(value)) || {
        // An `f64` has at most 767 significant decimal digits.
        let precision = digits.clone().count().clamp(1, 800) - 1;
        matches_digits(&format!("{value:.precision$e}"))
    }
}

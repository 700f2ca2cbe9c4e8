//! The grammar of a number, and the classification and trimming of a cell.

use std::borrow::Cow;
use std::ops::Range;

use super::censoring::split_comparison;
use super::temporal::TemporalParts;
use super::unit::UnitAffix;

/// Cells that denote a missing value, in any letter case.
const MISSING_MARKERS: [&str; 17] = [
    "", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "missing",
    "\\n", ".", "..", "-", "?",
];

/// The class of a cell, which does not depend on its column's notation.
#[derive(Clone, Copy, PartialEq)]
pub enum CellKind {
    Number,
    Missing,
    Text,
}

/// Classifies `cell`, which may have quotes and surrounding spaces. A number with a unit of
/// measurement or a comparison is text, since column names such as `25%` and `<18` look the same.
pub fn classify_cell(cell: &[u8]) -> CellKind {
    let text = trim_cell(cell);
    if let Some(parts) = NumberParts::parse_with_any_mark(text) {
        let is_measure = parts.unit.is_some_and(|affix| !affix.unit.is_currency);
        if is_measure { CellKind::Text } else { CellKind::Number }
    } else if is_missing_marker(text) {
        CellKind::Missing
    } else {
        match convert_full_width(text) {
            Some(text) if classify_cell(&text) == CellKind::Number => CellKind::Number,
            _ => CellKind::Text,
        }
    }
}

/// Like [`classify_cell`] for a cell of a data row, in which `78 kg` and `<5` are numbers. So is a
/// date if `includes_dates`.
pub fn classify_value(cell: &[u8], includes_dates: bool) -> CellKind {
    let (kind, text) = (classify_cell(cell), trim_cell(cell));
    let number = split_comparison(text).map_or(text, |(limit, ..)| limit);
    let is_value = kind == CellKind::Text
        && (NumberParts::parse_with_any_mark(number).is_some()
            || includes_dates && TemporalParts::parse(text).is_some());
    if is_value { CellKind::Number } else { kind }
}

/// Returns the value of the trimmed cell `text` under each decimal mark that can parse it.
pub fn parse_with_any_notation(text: &[u8]) -> impl Iterator<Item = f64> {
    b".,".iter().filter_map(|&mark| NumberParts::parse(text, mark)?.to_f64())
}

/// Converts `text` to ASCII if it has full-width characters, as East Asian input methods produce.
pub(super) fn convert_full_width(text: &[u8]) -> Option<Vec<u8>> {
    let full_width = str::from_utf8(text.contains(&0xEF).then_some(text)?).ok()?;
    let to_ascii = |character| match character {
        '！'..='～' => Some((u32::from(character) - 0xFEE0) as u8),
        _ => character.is_ascii().then_some(character as u8),
    };
    full_width.chars().map(to_ascii).collect()
}

pub(super) fn is_missing_marker(text: &[u8]) -> bool {
    // Stata and SAS write their extended missing values as `.a` to `.z` and `._`.
    matches!(text, [b'.', b'a'..=b'z' | b'A'..=b'Z' | b'_'])
        || MISSING_MARKERS.iter().any(|marker| text.eq_ignore_ascii_case(marker.as_bytes()))
}

/// Returns the range of `cell` inside its quotes and surrounding spaces.
#[inline]
pub fn find_trimmed_range(cell: &[u8]) -> Range<usize> {
    let trim = |mut span: Range<usize>| loop {
        match cell[span.clone()] {
            [b' ' | b'\t', ..] => span.start += 1,
            [.., b' ' | b'\t'] => span.end -= 1,
            [0xC2, 0xA0, ..] => span.start += 2,
            [.., 0xC2, 0xA0] => span.end -= 2,
            _ => break span,
        }
    };
    let span = trim(0..cell.len());
    match cell[span.clone()] {
        [b'"', .., b'"'] => trim(span.start + 1..span.end - 1),
        _ => span,
    }
}

/// Returns `cell` without its quotes and surrounding spaces.
#[inline]
pub fn trim_cell(cell: &[u8]) -> &[u8] {
    &cell[find_trimmed_range(cell)]
}

/// What [`unquote_cell`] does with the spaces around a cell's text.
#[derive(Clone, Copy)]
pub enum Padding {
    /// They are removed, as by [`trim_cell`].
    Trim,
    /// They are part of the text, unless they follow its closing quote.
    Keep,
}

/// Returns `cell` without its quotes and with each doubled quote replaced by one. `padding` applies
/// to its spaces.
#[inline]
pub fn unquote_cell(cell: &[u8], padding: Padding) -> Cow<'_, [u8]> {
    let span = match (padding, cell.trim_ascii_end()) {
        (Padding::Trim, _) => find_trimmed_range(cell),
        (Padding::Keep, [b'"', text @ .., b'"']) => 1..1 + text.len(),
        (Padding::Keep, _) => 0..cell.len(),
    };
    let (is_quoted, text) = (cell[..span.start].contains(&b'"'), &cell[span]);
    if !is_quoted || !text.contains(&b'"') {
        return text.into();
    }
    let mut is_first_quote = false;
    let is_retained = |&byte: &u8| {
        is_first_quote = byte == b'"' && !is_first_quote;
        byte != b'"' || is_first_quote
    };
    text.iter().copied().filter(is_retained).collect()
}

/// The prefix and the suffix that give a number its sign.
pub type Sign = (&'static str, &'static str);

pub const UNSIGNED: Sign = ("", "");
pub const PLUS: Sign = ("+", "");
pub const MINUS: Sign = ("-", "");

/// The recognized signs, including typographic and accounting forms of the minus sign.
const SIGNS: [Sign; 6] = [MINUS, PLUS, ("\u{2212}", ""), ("\u{2013}", ""), ("(", ")"), ("", "-")];

/// The thousands separators other than the point and the comma.
const THOUSANDS_SEPARATORS: [&[u8]; 7] = [
    b" ",
    b"'",
    b"\xA0",
    "\u{A0}".as_bytes(),
    "\u{202F}".as_bytes(),
    "\u{2009}".as_bytes(),
    "\u{2019}".as_bytes(),
];

/// The components of a number's text. An absent component is empty.
pub struct NumberParts<'a> {
    pub sign: Sign,
    /// The digits before the decimal mark, with any separators between thousands.
    pub integer: &'a [u8],
    pub separator: &'a [u8],
    pub fraction: &'a [u8],
    /// The exponent with its letter, as in `e+05`.
    pub exponent: &'a [u8],
    pub unit: Option<UnitAffix>,
    /// Whether the sign is between the unit and the digits, as in `$-5`.
    pub has_inner_sign: bool,
}

impl<'a> NumberParts<'a> {
    /// Parses all of `text` as a number with the decimal mark `mark`.
    pub fn parse(text: &'a [u8], mark: u8) -> Option<Self> {
        let (sign, unsigned) = strip_sign(text);
        Self::from_unsigned(sign, unsigned, mark).or_else(|| Self::from_quantity(text, mark))
    }

    fn parse_with_any_mark(text: &'a [u8]) -> Option<Self> {
        Self::parse(text, b'.').or_else(|| Self::parse(text, b','))
    }

    /// Parses a number with a unit, either outside its sign or inside.
    #[cold]
    fn from_quantity(text: &'a [u8], mark: u8) -> Option<Self> {
        text.iter().find(|byte| byte.is_ascii_digit())?;
        let (outer_sign, amount) = strip_sign(text);
        let (affix, number) = UnitAffix::strip(amount)?;
        let has_inner_sign = outer_sign == UNSIGNED;
        let (sign, unsigned) =
            if has_inner_sign { strip_sign(number) } else { (outer_sign, number) };
        let parts = Self::from_unsigned(sign, unsigned, mark)?;
        Some(Self { unit: Some(affix), has_inner_sign, ..parts })
    }

    fn from_unsigned(sign: Sign, unsigned: &'a [u8], mark: u8) -> Option<Self> {
        let (separator, rest) = split_integer_part(unsigned, mark);
        let integer = &unsigned[..unsigned.len() - rest.len()];
        let after_mark = rest.strip_prefix(&[mark]);
        let (fraction, exponent) = after_mark.map_or((&[][..], rest), split_digits);
        let is_complete = match exponent {
            [] => true,
            [b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..] => {
                !power.is_empty() && split_digits(power).1.is_empty()
            }
            _ => false,
        };
        let parts = Self {
            sign,
            integer,
            separator,
            fraction,
            exponent,
            unit: None,
            has_inner_sign: false,
        };
        (is_complete && integer.len() + fraction.len() > 0).then_some(parts)
    }

    pub fn is_negative(&self) -> bool {
        self.sign != UNSIGNED && self.sign != PLUS
    }

    pub fn is_grouped_by_mark(&self) -> bool {
        matches!(self.separator, b"," | b".")
    }

    pub fn iter_integer_digits(&self) -> impl Iterator<Item = u8> + Clone + 'a {
        self.integer.iter().copied().filter(u8::is_ascii_digit)
    }

    pub fn to_f64(&self) -> Option<f64> {
        let (mut stack_buffer, mut heap_buffer) = ([0; 48], Vec::new());
        let capacity = self.integer.len() + 1 + self.fraction.len() + self.exponent.len();
        let buffer = stack_buffer.get_mut(..capacity).unwrap_or_else(|| {
            heap_buffer.resize(capacity, 0);
            &mut heap_buffer
        });
        let mut len = 0;
        let rest = b".".iter().chain(self.fraction).chain(self.exponent).copied();
        self.iter_integer_digits()
            .chain(rest)
            .for_each(|byte| (buffer[len], len) = (byte, len + 1));
        let magnitude: f64 = fast_float2::parse(&buffer[..len]).ok()?;
        Some(if self.is_negative() { -magnitude } else { magnitude })
    }
}

/// Returns the sign of `text`, and the text without it.
fn strip_sign(text: &[u8]) -> (Sign, &[u8]) {
    let strip = |sign @ (prefix, suffix): Sign| {
        Some((sign, text.strip_circumfix(prefix.as_bytes(), suffix.as_bytes())?))
    };
    SIGNS.into_iter().find_map(strip).unwrap_or((UNSIGNED, text))
}

/// Splits `text` after its leading digits.
fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// Returns the thousands separator of the integer part of `text`, and the text after that part.
/// Groups have three digits; all but the last may have two, as in India.
fn split_integer_part(text: &[u8], mark: u8) -> (&[u8], &[u8]) {
    let (first_group, after_first_group) = split_digits(text);
    let ungrouped = (&[][..], after_first_group);
    if !matches!(first_group, [b'1'..=b'9', ..])
        || first_group.len() > 3
        || after_first_group.len() < 4
    {
        return ungrouped;
    }
    let other_mark: &[u8] = if mark == b'.' { b"," } else { b"." };
    let mut separators = [other_mark].into_iter().chain(THOUSANDS_SEPARATORS);
    let Some(separator) = separators.find(|separator| after_first_group.starts_with(separator))
    else {
        return ungrouped;
    };
    let (mut group, mut rest) = (first_group, after_first_group);
    while let Some(next) = rest.strip_prefix(separator) {
        (group, rest) = split_digits(next);
        if !matches!(group.len(), 2 | 3) {
            return ungrouped;
        }
    }
    if group.len() == 3 { (separator, rest) } else { ungrouped }
}

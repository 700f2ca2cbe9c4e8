//! Formatting a new value like the other numbers in its column.

use core::fmt::NumBuffer;
use std::borrow::Cow;
use std::hash::BuildHasher;

use super::notation::Notation;
use super::parse::{MINUS, NumberParts, Sign, UNSIGNED, trim_cell};
use super::temporal::TemporalFormat;
use super::unit::UnitAffix;

/// The format of the new cells of a column.
#[derive(Clone, Debug)]
pub enum CellFormat {
    Number(NumberFormat),
    Temporal(TemporalFormat),
}

impl CellFormat {
    /// Infers the most frequent format of those `samples` that are readable in `notation`.
    pub fn from_samples(mut samples: CellSample, notation: Notation) -> Self {
        samples.compact();
        samples.0.retain(|(_, text)| notation.parse(text).is_some());
        match notation.temporal {
            Some(it) => Self::Temporal(TemporalFormat::from_samples(samples.iter(), it.order)),
            None => Self::Number(NumberFormat::from_samples(&samples, notation.decimal_mark)),
        }
    }

    /// Replaces the content of `output` by the text of the finite `value`, which replaces `old_cell`.
    /// Returns whether the text can depend on `old_cell`.
    pub fn format_value(&self, value: f64, old_cell: &[u8], output: &mut Vec<u8>) -> bool {
        match self {
            Self::Temporal(format) => {
                format.format_value(value, output);
                false
            }
            Self::Number(format) => {
                let completed = format.complete_from_cell(old_cell, value);
                let depends_on_cell = matches!(completed, Cow::Owned(_));
                let ignores_cell = depends_on_cell && Notation::is_missing(old_cell);
                (if ignores_cell { format } else { &completed }).format_value(value, output);
                depends_on_cell
            }
        }
    }
}

/// The format of a column's numbers. A property that no sample determines is `None`.
#[derive(Clone, Debug)]
pub struct NumberFormat {
    mark: u8,
    has_samples: bool,
    negative: Option<Sign>,
    positive: Sign,
    separator: Option<Vec<u8>>,
    /// The integer part is padded with zeros to this length; 0 gives `.5`.
    min_integer_digits: usize,
    /// The fraction is padded with zeros to this length.
    min_decimal_places: usize,
    max_significant_digits: i32,
    exponent: Option<ExponentFormat>,
    unit: Option<UnitAffix>,
    /// Whether a sign goes between the unit and the digits.
    has_inner_sign: Option<bool>,
}

#[derive(Clone, Copy, Debug)]
struct ExponentFormat {
    /// Whether every value has an exponent, and not only very large and very small ones.
    is_required: bool,
    letter: u8,
    has_plus: bool,
    min_digits: usize,
}

impl NumberFormat {
    /// Infers the most frequent format of `samples`, whose decimal mark is `mark`.
    pub fn from_samples(samples: &CellSample, mark: u8) -> Self {
        let numbers: Vec<NumberParts> =
            samples.iter().filter_map(|text| NumberParts::parse(text, mark)).collect();
        let (scientific, fixed): (Vec<_>, Vec<_>) =
            numbers.iter().partition(|parts| !parts.exponent.is_empty());
        let is_required =
            scientific.len() > fixed.len() && !fixed.iter().any(|parts| parts.fraction.len() > 2);
        let majority = if is_required { &scientific } else { &fixed };
        let above_thousand =
            fixed.iter().filter(|parts| parts.integer.len() > 3 && parts.integer[0] != b'0');
        let filter_by_sign =
            |negative| numbers.iter().filter(move |parts| parts.is_negative() == negative);
        let iter_powers = || scientific.iter().map(|parts| &parts.exponent[1..]);
        let iter_quantities = || numbers.iter().filter_map(|parts| Some((parts, parts.unit?.unit)));
        let has_one_unit = iter_quantities().is_sorted_by(|a, b| a.1 == b.1);
        let signed_quantities = iter_quantities().filter(|(parts, _)| parts.sign != UNSIGNED);
        Self {
            mark,
            unit: find_mode(numbers.iter().map(|parts| parts.unit))
                .flatten()
                .filter(|_| has_one_unit),
            has_inner_sign: find_mode(signed_quantities.map(|(parts, _)| parts.has_inner_sign)),
            has_samples: !numbers.is_empty(),
            negative: find_mode(filter_by_sign(true).map(|parts| parts.sign)),
            positive: find_mode(filter_by_sign(false).map(|parts| parts.sign)).unwrap_or(UNSIGNED),
            separator: find_mode(above_thousand.map(|parts| parts.separator)).map(Vec::from),
            min_integer_digits: infer_padding_width(
                1,
                majority.iter().map(|parts| count_digits(parts.iter_integer_digits())),
            ),
            min_decimal_places: infer_padding_width(
                0,
                majority.iter().map(|parts| count_digits(parts.fraction.iter().copied().rev())),
            ),
            max_significant_digits: 17,
            exponent: find_mode(scientific.iter().map(|parts| parts.exponent[0])).map(|letter| {
                ExponentFormat {
                    is_required,
                    letter,
                    has_plus: !iter_powers().any(|power| power[0].is_ascii_digit()),
                    min_digits: infer_padding_width(
                        1,
                        iter_powers().map(|power| {
                            count_digits(power.iter().copied().filter(u8::is_ascii_digit))
                        }),
                    ),
                }
            }),
        }
    }

    /// The format of ungrouped decimals with the decimal mark `mark` and up to 12 significant
    /// digits.
    pub fn new_plain(mark: u8) -> Self {
        let default = Self::from_samples(&CellSample::default(), mark);
        let (negative, separator) = (Some(MINUS), Some(Vec::new()));
        Self { has_samples: true, negative, separator, max_significant_digits: 12, ..default }
    }

    /// Returns this format, completed from `cell` if `value` needs a property that no sample
    /// determined, as when the samples come from the top of a sorted file.
    pub fn complete_from_cell(&self, cell: &[u8], value: f64) -> Cow<'_, Self> {
        if self.has_samples
            && (self.negative.is_some() || value >= 0.0)
            && (self.separator.is_some() || value.abs() < 1000.0)
        {
            return Cow::Borrowed(self);
        }
        let mut samples = CellSample::default();
        samples.add(trim_cell(cell));
        let cell_format = Self::from_samples(&samples, self.mark);
        if !self.has_samples {
            return Cow::Owned(cell_format);
        }
        let (negative, separator) = (
            self.negative.or(cell_format.negative),
            self.separator.clone().or(cell_format.separator),
        );
        let has_inner_sign = self.has_inner_sign.or(cell_format.has_inner_sign);
        Cow::Owned(Self { negative, separator, has_inner_sign, ..self.clone() })
    }

    /// Replaces the content of `output` by the text of `value`, which is finite.
    pub fn format_value(&self, value: f64, output: &mut Vec<u8>) {
        let number =
            Decimal::from_magnitude(value.abs()).round_to_digits(self.max_significant_digits);
        let (prefix, suffix) =
            if value < 0.0 { self.negative.unwrap_or(MINUS) } else { self.positive };
        output.clear();
        output.extend(prefix.bytes());
        let magnitude = number.power + number.count_digits() - 1;
        match self
            .exponent
            .filter(|exponent| exponent.is_required || !(-4..16).contains(&magnitude))
        {
            Some(exponent) => {
                self.write_digits(Decimal { power: 1 - number.count_digits(), ..number }, output);
                output.push(exponent.letter);
                output
                    .extend((magnitude < 0).then_some(b'-').or(exponent.has_plus.then_some(b'+')));
                output.extend(format!("{:01$}", magnitude.abs(), exponent.min_digits).bytes());
            }
            None => self.write_digits(number, output),
        }
        let has_inner_sign = self.has_inner_sign == Some(true);
        if let Some(affix) = self.unit.filter(|_| !has_inner_sign) {
            affix.attach(prefix.len(), output);
        }
        output.extend(suffix.bytes());
        if let Some(affix) = self.unit.filter(|_| has_inner_sign) {
            affix.attach(0, output);
        }
    }

    fn write_digits(&self, number: Decimal, output: &mut Vec<u8>) {
        let mut buffer = NumBuffer::new();
        let digits = number.digits.format_into(&mut buffer).as_bytes();
        let integer_digit_count = number.power + digits.len() as i32;
        let get_digit = |power: i32| {
            digits.get((integer_digit_count - 1 - power) as usize).copied().unwrap_or(b'0')
        };
        let decimal_places = (-number.power).max(self.min_decimal_places as i32);
        let significant_len =
            if number.digits == 0 { i32::from(decimal_places == 0) } else { integer_digit_count };
        let is_padded = significant_len < self.min_integer_digits as i32;
        for power in (0..significant_len.max(self.min_integer_digits as i32)).rev() {
            output.push(get_digit(power));
            if power > 0 && power % 3 == 0 && !is_padded {
                output.extend(self.separator.iter().flatten());
            }
        }
        if decimal_places > 0 {
            output.push(self.mark);
            output.extend((1..=decimal_places).map(|power| get_digit(-power)));
        }
    }
}

/// Returns the number of `digits` with and without their leading zeros.
fn count_digits(digits: impl Iterator<Item = u8> + Clone) -> (usize, usize) {
    (digits.clone().count(), digits.skip_while(|&digit| digit == b'0').count())
}

/// Returns the padding width that matches most `lengths`, which come from [`count_digits`]. Ties go
/// to the larger width, but it exceeds `default` only if a cell is padded to it.
fn infer_padding_width(
    default: usize,
    lengths: impl Iterator<Item = (usize, usize)> + Clone,
) -> usize {
    let count_matches = |width: usize| {
        lengths.clone().filter(|&(len, significant_len)| len == significant_len.max(width)).count()
    };
    let max_padded_len = lengths
        .clone()
        .filter(|(len, significant_len)| len > significant_len)
        .map(|(len, _)| len)
        .max();
    (0..=max_padded_len.unwrap_or(0).max(default))
        .max_by_key(|&width| count_matches(width))
        .unwrap_or(default)
}

/// Returns the most frequent of `items`, and of several the largest.
pub(super) fn find_mode<T: Ord + Copy>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.chunk_by(T::eq).max_by_key(|run| run.len()).map(|run| run[0])
}

/// A uniform sample of a column's distinct cells: those with the smallest hashes. A sentinel counts
/// once however often it occurs, and the order of insertion is irrelevant.
#[derive(Clone, Default)]
pub struct CellSample(Vec<(u64, Box<[u8]>)>);

impl CellSample {
    /// The maximum size of the sample.
    pub const MAX_LEN: usize = 256;

    /// Adds the trimmed cell `text` as a candidate, unless it is too long for a typical number.
    pub fn add(&mut self, text: &[u8]) {
        if text.len() <= 64 {
            self.0.push((foldhash::quality::FixedState::default().hash_one(text), text.into()));
        }
        if self.0.len() > 4 * Self::MAX_LEN {
            self.compact();
        }
    }

    /// Adds the candidates of `other`.
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
        self.compact();
    }

    /// Reduces the candidates to the final sample.
    pub fn compact(&mut self) {
        self.0.sort_unstable();
        self.0.dedup();
        self.0.truncate(Self::MAX_LEN);
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|(_, text)| &**text)
    }
}

/// The number `digits * 10^power`, where `digits` has no trailing zeros.
#[derive(Clone, Copy)]
pub struct Decimal {
    pub digits: u64,
    pub power: i32,
}

impl Decimal {
    fn new(mut digits: u64, mut power: i32) -> Self {
        while digits != 0 && digits.is_multiple_of(10) {
            (digits, power) = (digits / 10, power + 1);
        }
        Self { digits, power: if digits == 0 { 0 } else { power } }
    }

    /// The shortest decimal that parses as `magnitude`, which is finite and not negative.
    pub fn from_magnitude(magnitude: f64) -> Self {
        if magnitude < 1e15 && magnitude as u64 as f64 == magnitude {
            return Self::new(magnitude as u64, 0);
        }
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format_finite(magnitude);
        let (mut digits, mut power, mut is_fraction) = (0, 0, false);
        for (index, byte) in text.bytes().enumerate() {
            match byte {
                b'.' => is_fraction = true,
                b'e' => return Self::new(digits, power + text[index + 1..].parse().unwrap_or(0)),
                _ => {
                    (digits, power) =
                        (digits * 10 + u64::from(byte - b'0'), power - i32::from(is_fraction))
                }
            }
        }
        Self::new(digits, power)
    }

    fn count_digits(self) -> i32 {
        self.digits.checked_ilog10().unwrap_or(0) as i32 + 1
    }

    /// Rounds to at most `max_digit_count` significant digits.
    fn round_to_digits(self, max_digit_count: i32) -> Self {
        let excess = (self.count_digits() - max_digit_count).max(0);
        let unit = 10_u64.pow(excess as u32);
        Self::new((self.digits + unit / 2) / unit, self.power + excess)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn infer_format(cells: &str, mark: u8) -> NumberFormat {
        let mut samples = CellSample::default();
        cells.split('|').for_each(|cell| samples.add(cell.as_bytes()));
        samples.compact();
        NumberFormat::from_samples(&samples, mark)
    }

    #[test]
    fn new_values_follow_the_column_format() {
        let sampled_value = 7.0 / 3.0;
        for (cells, mark, value, expected) in [
            ("60|71|999", b'.', 65.0, "65"),
            ("60.0|71.0|999", b'.', 65.0, "65.0"),
            ("1.50|1.75|2.00|999|999|999|999", b'.', 1.7, "1.70"),
            ("1.5|1.75|2", b'.', 3.0, "3"),
            ("1.5|1.75|2.0", b'.', 3.0, "3.0"),
            ("1.5|2.5", b'.', 1.125, "1.125"),
            ("1,50|1,75", b',', -0.5, "-0,50"),
            ("007|012|130", b'.', 5.0, "005"),
            ("0000007|0000012|1 034", b'.', 7005.0, "0007005"),
            (".5|1.25|-.75", b'.', -0.25, "-.25"),
            (".5|1.25", b'.', 0.0, "0"),
            ("+1|+2|-3", b'.', 4.0, "+4"),
            ("\u{2212}1|2", b'.', -4.0, "\u{2212}4"),
            ("(1.50)|2.00", b'.', -4.0, "(4.00)"),
            ("1,200.5|980.0|13,000.0", b'.', 1234567.0, "1,234,567.0"),
            ("1\u{A0}200,5|980,0", b',', 2500.0, "2\u{A0}500,0"),
            ("1.50e+02|2.25e-03", b'.', 0.5, "5.00e-01"),
            ("1.5E2|2.25E-3", b'.', 1200.0, "1.2E3"),
            ("0.125|0.5|3e-07", b'.', 2e-9, "2e-09"),
            ("0.012126182965299685|0.9949211356466877", b'.', sampled_value, "2.3333333333333335"),
            ("$1,200.50|$980.00|999", b'.', -2500.0, "-$2,500.00"),
            ("$12|$(3)", b'.', -4.0, "$(4)"),
            ("$12|($3)", b'.', -4.0, "($4)"),
            ("1,50\u{A0}€|-2,25\u{A0}€", b',', -4.0, "-4,00\u{A0}€"),
            ("CHF 1'200|CHF 80", b'.', 2500.0, "CHF 2'500"),
            ("12%|13.5%|999", b'.', -4.0, "-4%"),
            ("78 kg|80 kg|81kg|999", b'.', 4.0, "4 kg"),
            ("1 day|2 days|3 days", b'.', 4.0, "4 days"),
            ("1,5 mg/dL|2,5 mg/dL", b',', 4.5, "4,5 mg/dL"),
            ("$12|$13|€14", b'.', 4.0, "4"),
            ("1700000000123|1700000000456", b'.', 1700000000789.0, "1700000000789"),
        ] {
            let mut text = Vec::new();
            infer_format(cells, mark).format_value(value, &mut text);
            assert_eq!(String::from_utf8_lossy(&text), expected, "like {cells}");
        }
    }

    #[test]
    fn formatted_values_round_trip() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let (notation, mut text) =
            (Notation { allows_grouping_mark: true, ..Notation::UNDETERMINED }, Vec::new());
        for cells in ["1|2", "1.50|(2.25)", "1,200.5|007.0", "1.5e+03", "0.12345678901234567|1e-09"]
        {
            let format = infer_format(cells, b'.');
            for _ in 0..5000 {
                let value = (rng.random::<f64>() - 0.5) * 10_f64.powi(rng.random_range(-30..30));
                format.format_value(value, &mut text);
                assert_eq!(notation.parse(&text), Some(value), "like {cells}");
            }
        }
    }

    #[test]
    fn replaced_cell_completes_an_undetermined_format() {
        for (cells, old_cell, value, expected) in [
            ("1.50|2.25", "99,999.00", 2500.0, "2,500.00"),
            ("1.50|1200.00", "99,999.00", 2500.0, "2500.00"),
            ("1.50|2.25", "\"(99.00)\"", -4.0, "(4.00)"),
            ("NA", "999.00", 1.7, "1.70"),
        ] {
            let mut text = Vec::new();
            infer_format(cells, b'.')
                .complete_from_cell(old_cell.as_bytes(), value)
                .format_value(value, &mut text);
            assert_eq!(String::from_utf8_lossy(&text), expected, "like {cells} and {old_cell}");
        }
    }
}

//! The notation of a column's numbers, and its inference from the cells.

use std::collections::BTreeMap;

use super::parse::{NumberParts, convert_full_width, is_missing_marker, trim_cell};
use super::temporal::TemporalNotation;
use super::unit::Unit;

const MARKS: [u8; 2] = *b".,";

/// A column agrees on a unit of measurement that is this many times as frequent as all others.
const MIN_UNIT_AGREEMENT: u64 = 10;

/// The conventions by which the cells of a column are parsed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Notation {
    /// The decimal mark.
    pub decimal_mark: u8,
    /// Whether the other one of point and comma may separate thousands. It is `false` if that
    /// character occurs more often as a mistyped decimal mark.
    pub allows_grouping_mark: bool,
    /// The only unit whose quantities are read, so that different units are never pooled.
    pub unit: Option<Unit>,
    /// In a column of dates, their notation. Numbers are then unreadable.
    pub temporal: Option<TemporalNotation>,
}

impl Notation {
    /// The notation of a column that has not determined its decimal mark. It rejects commas.
    pub const UNDETERMINED: Self =
        Self { decimal_mark: b'.', allows_grouping_mark: false, unit: None, temporal: None };

    /// The notation of a column of dates in the notation `temporal`.
    pub fn from_temporal(temporal: TemporalNotation) -> Self {
        Self { temporal: Some(temporal), ..Self::UNDETERMINED }
    }

    /// Returns the notation in which a number with a unit of measurement is unreadable.
    pub fn without_measure(self) -> Self {
        Self { unit: self.unit.filter(|unit| unit.is_currency), ..self }
    }

    /// Parses the trimmed cell `text` as a finite number.
    #[inline]
    pub fn parse(self, text: &[u8]) -> Option<f64> {
        match self.temporal {
            Some(temporal) => temporal.parse(text),
            None => self.parse_ascii(text).or_else(|| self.parse_ascii(&convert_full_width(text)?)),
        }
    }

    #[inline]
    fn parse_ascii(self, text: &[u8]) -> Option<f64> {
        // Fast path for missing cells, which may be frequent.
        text.iter().find(|byte| byte.is_ascii_digit())?;
        let parse_plain = || {
            let (value, len) = fast_float2::parse_partial(text).ok()?;
            let has_unit = |unit: Unit| text[len - 1] != b'.' && unit.matches_suffix(&text[len..]);
            (len == text.len() || self.unit.is_some_and(has_unit)).then_some(value)
        };
        let plain = (self.decimal_mark == b'.').then(parse_plain).flatten();
        let value: f64 = plain.or_else(|| {
            let parts = NumberParts::parse(text, self.decimal_mark)?;
            let is_allowed = (self.allows_grouping_mark || !parts.is_grouped_by_mark())
                && parts.unit.is_none_or(|affix| Some(affix.unit) == self.unit);
            is_allowed.then(|| parts.to_f64())?
        })?;
        value.is_finite().then_some(value)
    }

    /// Whether `cell` is a marker for a missing value, as opposed to unreadable text.
    #[inline]
    pub fn is_missing(cell: &[u8]) -> bool {
        is_missing_marker(trim_cell(cell))
    }
}

/// A character that may be a decimal mark or a thousands separator, as in 1,234.
pub struct AmbiguousMark(pub u8);

impl AmbiguousMark {
    /// Whether `cell` contains the mark, and is a number under both of its meanings.
    pub fn occurs_in(&self, cell: &[u8]) -> bool {
        let text = trim_cell(cell);
        MARKS.iter().all(|&mark| NumberParts::parse(text, mark).is_some())
            && NumberParts::parse(text, self.0).is_some_and(|parts| !parts.fraction.is_empty())
    }
}

/// Counts of the cells that indicate a notation.
#[derive(Clone, Default)]
pub struct NotationEvidence {
    /// The marks of the numbers without a unit of measurement.
    marks: MarkCounts,
    /// The numbers without a unit, except for sentinels such as 999.
    bare_count: u64,
    /// The count of the numbers with each unit and, unless it is a currency, their marks.
    units: BTreeMap<Unit, (u64, MarkCounts)>,
}

/// Counts of the cells that indicate a decimal mark. The arrays are indexed like [`MARKS`].
#[derive(Clone, Copy, Default)]
struct MarkCounts {
    /// Cells that parse only with this decimal mark: 1.5 for the point.
    unambiguous: [u64; 2],
    /// The unambiguous cells that have the other mark as a thousands separator: 1,234.5.
    grouped: [u64; 2],
    /// Cells that contain this mark and parse with either decimal mark: 1.234.
    ambiguous: [u64; 2],
    /// Numbers with no mark.
    unmarked: u64,
    /// The unmarked numbers that could be the small values in a column of thousands: 950, but not a
    /// single digit or a sentinel such as 999.
    below_thousand: u64,
}

impl MarkCounts {
    /// Counts a number, given its `parses` under each of [`MARKS`].
    fn add_number(&mut self, parses: &[Option<NumberParts>; 2]) {
        match parses {
            [Some(with_point), Some(with_comma)] if with_point.integer == with_comma.integer => {
                self.add_unmarked(with_point.integer);
            }
            [Some(parts), Some(_)] => self.ambiguous[usize::from(parts.is_grouped_by_mark())] += 1,
            parses => {
                for (mark_index, parts) in parses.iter().enumerate() {
                    self.unambiguous[mark_index] += u64::from(parts.is_some());
                    self.grouped[mark_index] +=
                        u64::from(parts.as_ref().is_some_and(NumberParts::is_grouped_by_mark));
                }
            }
        }
    }

    fn add_unmarked(&mut self, digits: &[u8]) {
        self.unmarked += 1;
        self.below_thousand += u64::from(matches!(digits.len(), 2 | 3) && !is_sentinel(digits));
    }

    fn merge(&mut self, other: Self) {
        for mark_index in 0..2 {
            self.unambiguous[mark_index] += other.unambiguous[mark_index];
            self.grouped[mark_index] += other.grouped[mark_index];
            self.ambiguous[mark_index] += other.ambiguous[mark_index];
        }
        self.unmarked += other.unmarked;
        self.below_thousand += other.below_thousand;
    }
}

/// Whether `digits` are those of a conventional code such as 99, 888 or 9999.
fn is_sentinel(digits: &[u8]) -> bool {
    matches!(
        digits,
        [b'9', b'7'..=b'9'] | [b'9', b'9', _] | b"777" | b"888" | [b'9', b'9', b'9', ..]
    )
}

impl NotationEvidence {
    /// The evidence of `cells`.
    pub fn from_cells<'a>(cells: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut evidence = Self::default();
        cells.into_iter().for_each(|cell| evidence.add(cell));
        evidence
    }

    /// Counts `cell`, if it is a number.
    pub fn add(&mut self, cell: &[u8]) {
        let text = trim_cell(cell);
        if !text.iter().any(u8::is_ascii_digit) {
            return;
        }
        if text.iter().all(u8::is_ascii_digit) {
            self.bare_count += u64::from(!is_sentinel(text));
            return self.marks.add_unmarked(text);
        }
        let parses = MARKS.map(|mark| NumberParts::parse(text, mark));
        let Some(parts) = parses.iter().flatten().next() else { return };
        let Some(affix) = parts.unit else {
            self.bare_count += u64::from(!is_sentinel(parts.integer));
            return self.marks.add_number(&parses);
        };
        let (count, unit_marks) = self.units.entry(affix.unit).or_default();
        *count += 1;
        if affix.unit.is_currency { &mut self.marks } else { unit_marks }.add_number(&parses);
    }

    /// Adds the counts of `other`.
    pub fn merge(&mut self, other: Self) {
        self.marks.merge(other.marks);
        self.bare_count += other.bare_count;
        for (unit, (other_count, other_marks)) in other.units {
            let (count, marks) = self.units.entry(unit).or_default();
            *count += other_count;
            marks.merge(other_marks);
        }
    }

    /// Returns the most frequent unit, if it is a currency or the column agrees on it. A few cells
    /// such as `1.8 m` among bare centimetres are no agreement.
    pub fn find_unit(&self) -> Option<Unit> {
        let (&unit, &(count, _)) = self.units.iter().max_by_key(|(_, (count, _))| count)?;
        let other_count = self.units.values().map(|(count, _)| count).sum::<u64>() - count;
        let is_agreed = count > self.bare_count && count >= MIN_UNIT_AGREEMENT * other_count;
        (unit.is_currency || is_agreed).then_some(unit)
    }

    /// Whether a column with this evidence may have another notation because it also has `cell`,
    /// which is unreadable in its present one.
    pub fn is_contradicted_by(&self, cell: &[u8]) -> bool {
        let other = Self::from_cells([cell]);
        let unit = other.find_unit();
        let is_empty = self.units.is_empty() && self.marks.unmarked == 0 && !self.has_marks();
        let is_relevant = unit.is_none_or(|it| it.is_currency) || unit == self.find_unit();
        is_relevant && other.has_marks() || is_empty && unit.is_some()
    }

    /// Returns the marks of the numbers that are readable in the column's unit.
    fn sum_marks(&self) -> MarkCounts {
        let mut marks = self.marks;
        self.find_unit().into_iter().for_each(|unit| marks.merge(self.units[&unit].1));
        marks
    }

    /// Whether any cell is a number with a point or a comma in it.
    pub fn has_marks(&self) -> bool {
        let marks = self.sum_marks();
        marks.unambiguous != [0; 2] || marks.ambiguous != [0; 2]
    }

    /// Returns the decimal mark, if the cells determine it.
    pub fn infer_decimal_mark(&self) -> Option<u8> {
        let MarkCounts { unambiguous, ambiguous, .. } = self.sum_marks();
        let mark_index = usize::from(unambiguous[1] > unambiguous[0]);
        // One typo such as 5,3 does not turn a column of values like 1.234 into thousands.
        (unambiguous[mark_index] > ambiguous[1 - mark_index] / 20).then_some(MARKS[mark_index])
    }

    /// Infers the notation. `requested_mark` is the user's decimal mark, `get_table_mark` returns
    /// that of the table's other columns, and `delimiter` is the table's.
    ///
    /// # Errors
    ///
    /// Returns the ambiguous mark if none of these determines its meaning.
    pub fn infer_notation(
        &self,
        requested_mark: Option<u8>,
        get_table_mark: impl FnOnce() -> Option<u8>,
        delimiter: u8,
    ) -> Result<Notation, AmbiguousMark> {
        let (marks, unit) = (self.sum_marks(), self.find_unit());
        let [point_count, comma_count] = marks.ambiguous;
        // Semicolons are themselves a sign of decimal commas, so any unmarked number suffices.
        let unmarked_count = if delimiter == b';' { marks.unmarked } else { marks.below_thousand };
        // In a comma-separated file, "1,2" in another column is more likely a list than a decimal.
        let is_plausible = |&mark: &u8| mark == b'.' || delimiter != b',' || comma_count > 0;
        match requested_mark
            .or(self.infer_decimal_mark())
            .or_else(|| get_table_mark().filter(is_plausible))
        {
            Some(mark) => {
                let (mark_index, other_index) =
                    (usize::from(mark == b','), usize::from(mark != b','));
                let grouped = marks.ambiguous[other_index] + marks.grouped[mark_index];
                let groups_by_other_mark =
                    marks.unambiguous[other_index] == 0 || grouped > marks.unambiguous[other_index];
                Ok(Notation {
                    decimal_mark: mark,
                    allows_grouping_mark: groups_by_other_mark,
                    unit,
                    temporal: None,
                })
            }
            None if comma_count > 0 => Err(AmbiguousMark(b',')),
            None if point_count > 0 && unmarked_count > 0 => Err(AmbiguousMark(b'.')),
            None => Ok(Notation { unit, ..Notation::UNDETERMINED }),
        }
    }
}

//! Numbers and dates in string columns, parsed like those of a CSV file.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, DataType};

use super::numbers::unpack_dictionary;
use crate::number::{
    CellFormat, CellKind, CellSample, Notation, NotationEvidence, TemporalEvidence, classify_value,
    trim_cell,
};
use crate::{CensoredCell, DateOrder};

/// New values are formatted like those in this many leading rows.
const SAMPLED_ROW_COUNT: u64 = 10_000;

/// The number of cells that decide the [`TextKind`] of a column.
const CLASSIFIED_CELL_COUNT: u64 = 64;

/// The notation and the format of one string column.
pub struct TextFormat {
    pub notation: Notation,
    pub cell_format: CellFormat,
}

/// Why a string column has no [`TextFormat`].
#[derive(Clone, Copy, PartialEq)]
pub enum Ambiguity {
    DecimalMark,
    DateOrder,
}

impl TextFormat {
    /// Parses `array` into `values`. The indices of its unparsable cells are appended to
    /// `unreadable`, and those cells that give a limit also to `censored`.
    pub fn parse_array(
        &self,
        array: &dyn Array,
        values: &mut Vec<f64>,
        unreadable: &mut Vec<usize>,
        censored: &mut Vec<CensoredCell>,
    ) {
        values.clear();
        values.resize(array.len(), f64::NAN);
        for_each_string(array, |index, cell| match self.notation.parse(trim_cell(cell)) {
            Some(value) => values[index] = value,
            None if Notation::is_missing(cell) => {}
            None => {
                unreadable.push(index);
                censored.extend(self.notation.parse_censored(cell, index));
            }
        });
    }
}

/// The observations from which a [`TextFormat`] is inferred.
#[derive(Default)]
pub struct TextFormatEvidence {
    numbers: NotationEvidence,
    dates: TemporalEvidence,
    samples: CellSample,
}

impl TextFormatEvidence {
    /// Adds the cells of `array`, which starts at the table's row `first_row`.
    pub fn add_array(&mut self, array: &ArrayRef, first_row: u64) -> Result<(), ArrowError> {
        for_each_string(&unpack_dictionary(array)?, |index, cell| {
            if !self.dates.add(cell) {
                self.numbers.add(cell);
            }
            if first_row + (index as u64) < SAMPLED_ROW_COUNT
                && classify_value(cell, true) == CellKind::Number
            {
                self.samples.add(trim_cell(cell));
            }
        });
        Ok(())
    }

    pub fn merge(&mut self, other: Self) {
        self.numbers.merge(other.numbers);
        self.dates.merge(other.dates);
        self.samples.merge(other.samples);
    }

    /// Infers the format. `decimal_mark` and `date_order` are the user's.
    ///
    /// # Errors
    ///
    /// The cells need one of them, and it is `None`.
    pub fn infer_format(
        self,
        decimal_mark: Option<u8>,
        date_order: Option<DateOrder>,
    ) -> Result<TextFormat, Ambiguity> {
        let notation = match self.dates.infer_notation(date_order).or(Err(Ambiguity::DateOrder))? {
            Some(temporal) => Notation::from_temporal(temporal),
            None => (self.numbers.infer_notation(decimal_mark, || None, b','))
                .or(Err(Ambiguity::DecimalMark))?,
        };
        Ok(TextFormat { notation, cell_format: CellFormat::from_samples(self.samples, notation) })
    }
}

/// What most cells of a string column are.
#[derive(Clone, Copy, PartialEq)]
pub enum TextKind {
    Numbers,
    Dates,
    Other,
}

impl TextKind {
    /// Classifies the first cells of `array` that are not missing. Returns `None` if it has none.
    pub fn from_array(array: &ArrayRef) -> Option<Self> {
        let (mut number_count, mut dates) = (0, TemporalEvidence::default());
        for_each_string(&unpack_dictionary(array).ok()?, |_, cell| {
            if dates.count_cells() < CLASSIFIED_CELL_COUNT && !dates.add(cell) {
                number_count += u64::from(classify_value(cell, false) == CellKind::Number);
            }
        });
        match dates.count_cells() {
            0 => None,
            _ if dates.is_temporal() => Some(Self::Dates),
            cell_count if 2 * number_count >= cell_count => Some(Self::Numbers),
            _ => Some(Self::Other),
        }
    }
}

/// Calls `visit` with each non-null cell. Returns whether `array` holds strings or bytes.
#[inline]
pub fn for_each_string<'a>(array: &'a dyn Array, mut visit: impl FnMut(usize, &'a [u8])) -> bool {
    macro_rules! visit_cells {
        ($array:expr) => {
            for (index, cell) in $array.iter().enumerate() {
                cell.into_iter().for_each(|cell| visit(index, cell.as_ref()));
            }
        };
    }
    match array.data_type() {
        DataType::Utf8 => visit_cells!(array.as_string::<i32>()),
        DataType::LargeUtf8 => visit_cells!(array.as_string::<i64>()),
        DataType::Utf8View => visit_cells!(array.as_string_view()),
        DataType::Binary => visit_cells!(array.as_binary::<i32>()),
        DataType::LargeBinary => visit_cells!(array.as_binary::<i64>()),
        DataType::BinaryView => visit_cells!(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => visit_cells!(array.as_fixed_size_binary()),
        _ => return false,
    }
    true
}

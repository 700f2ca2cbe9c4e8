//! The metadata of a dataset and its variables.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_schema::{DataType, TimeUnit};
use dta::stata::temporal::TemporalKind;
use encoding_rs::Encoding;

use super::storage::Storage;
use super::summary::Summary;
use super::time::{CALENDAR_RANGE, MICROSECONDS_PER_DAY, TimeScale};
use super::{spss, stata};
use crate::ColumnMetadata;
use crate::number::to_seconds;

/// Labelled numbers. A key may be an extended missing value. Several variables may share one list.
pub type ValueLabels = Arc<[(f64, String)]>;

/// The description of a dataset.
#[derive(Clone, Default)]
pub struct Dictionary {
    pub label: String,
    pub variables: Vec<Variable>,
    pub stata: Option<stata::FileDetails>,
    pub spss: Option<spss::FileDetails>,
}

/// The description of a column.
#[derive(Clone, Default)]
pub struct Variable {
    pub name: String,
    /// Empty if there is none.
    pub label: String,
    pub kind: Kind,
    /// The meaning of the numbers of a temporal `kind`.
    pub time_scale: TimeScale,
    /// The narrowest type in which an output stores the numbers.
    pub min_storage: Storage,
    /// The minimum width in bytes with which an output stores the strings.
    pub min_width: usize,
    /// The width and the decimal places of a fixed-point display format.
    pub fixed_format: Option<(u8, u8)>,
    /// Whether the text is a mixture of words and numbers with a decimal point, which a workbook
    /// stores as numbers.
    pub has_numeric_text: bool,
    pub value_labels: ValueLabels,
    /// The user-defined missing values: at most one proper range, first, and single values.
    pub missing_ranges: Vec<RangeInclusive<f64>>,
    /// The properties of the cells, once they are in a [`ColumnStore`](super::ColumnStore).
    pub summary: Summary,
    pub stata: Option<stata::VariableDetails>,
    pub spss: Option<spss::VariableDetails>,
}

/// The meaning of a variable's cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Number,
    /// Numbers of single precision.
    Single,
    /// The numbers 0 and 1.
    Boolean,
    Date,
    Timestamp,
    /// A time of day.
    Time,
    /// One of Stata's counts of weeks, months, quarters or half-years, or of milliseconds that
    /// include leap seconds. No Arrow type has these units, so passes see the numbers.
    StataTime(TemporalKind),
    Text,
    Bytes,
}

impl Kind {
    /// Whether the cells are [`Cells::Strings`](super::Cells::Strings).
    pub fn is_string(self) -> bool {
        matches!(self, Self::Text | Self::Bytes)
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::Time | Self::StataTime(_))
    }
}

impl Dictionary {
    /// The encoding in which an SPSS file is rewritten, and in which string widths are measured.
    pub fn get_encoding(&self) -> &'static Encoding {
        self.spss.as_ref().map_or(encoding_rs::UTF_8, |details| details.encoding)
    }
}

impl Variable {
    /// Converts `value` of a temporal variable to microseconds since 1970, or since midnight.
    /// Returns `None` if it is outside the years 1 to 9999.
    pub fn to_microseconds(&self, value: f64) -> Option<i64> {
        let microseconds = match self.kind {
            Kind::StataTime(unit) => stata::convert_time(unit, value),
            _ => self.time_scale.to_microseconds(value),
        };
        microseconds.filter(|microseconds| CALENDAR_RANGE.contains(microseconds))
    }

    /// Replaces a temporal kind that cannot represent all the values in the summary.
    pub(super) fn resolve_kind(&mut self) {
        let Summary { min, max, has_time_of_day, .. } = self.summary;
        if !self.kind.is_temporal() || min > max {
            return;
        }
        let range = self.to_microseconds(min).zip(self.to_microseconds(max));
        self.kind = match (self.kind, range) {
            (_, None) => Kind::Number,
            (Kind::Date, _) if has_time_of_day => Kind::Timestamp,
            (Kind::Time, Some((first, last))) if first < 0 || last >= MICROSECONDS_PER_DAY => {
                if self.stata.is_none() {
                    Kind::Number
                } else {
                    self.time_scale = TimeScale::STATA_MILLISECONDS;
                    Kind::Timestamp
                }
            }
            (kind, _) => kind,
        };
    }

    /// Returns the type in which passes see the cells. Integers are floats, so that a new value
    /// always fits.
    pub fn get_input_type(&self) -> DataType {
        match self.kind {
            Kind::Number | Kind::StataTime(_) => DataType::Float64,
            Kind::Single => DataType::Float32,
            Kind::Boolean => DataType::Boolean,
            Kind::Date => DataType::Date32,
            Kind::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Kind::Time => DataType::Time64(TimeUnit::Microsecond),
            Kind::Text => DataType::LargeUtf8,
            Kind::Bytes => DataType::LargeBinary,
        }
    }

    /// Returns the type of the cells in a Parquet or text file.
    pub fn get_output_type(&self) -> DataType {
        let is_integer = matches!(self.kind, Kind::Number | Kind::Single)
            && self.min_storage <= Storage::Long
            && self.summary.is_integer;
        if is_integer { DataType::Int64 } else { self.get_input_type() }
    }

    /// Sets the label, the value labels and the missing values of `metadata`, in the units that
    /// passes see.
    pub fn fill_metadata(&self, metadata: &mut ColumnMetadata) {
        let ColumnMetadata { label, value_labels, missing_ranges, .. } = metadata;
        *label = (!self.label.is_empty()).then(|| self.label.clone());
        let convert = |value: f64| match (self.kind, self.to_microseconds(value)) {
            (Kind::Date | Kind::Timestamp, Some(time)) => to_seconds(time.div_euclid(1000)),
            (Kind::Date | Kind::Timestamp, None) => value * f64::INFINITY,
            _ => value,
        };
        value_labels.extend(self.value_labels.iter().map(|it| (convert(it.0), it.1.clone())));
        let ranges = self.missing_ranges.iter();
        missing_ranges.extend(ranges.map(|range| convert(*range.start())..=convert(*range.end())));
        if let Some(spss) = &self.spss {
            let parse = |text: &str| text.trim().parse::<f64>().ok();
            let labels = spss.string_labels.iter();
            value_labels.extend(labels.filter_map(|(key, text)| Some((parse(key)?, text.clone()))));
            let values = spss.missing_strings.iter().filter_map(|text| parse(text));
            missing_ranges.extend(values.map(|value| value..=value));
        }
        value_labels.retain(|(value, _)| value.is_finite());
        value_labels.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
}

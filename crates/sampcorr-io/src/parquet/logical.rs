//! Decodes as text the logical types whose Arrow arrays would lose or misstate their values.
//!
//! The library wraps INT96 timestamps outside the years 1677 to 2262, discards the months of an
//! interval, and returns the storage of UUIDs, 128-bit integers and extension types.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::{duration_ns_to_duration, timestamp_s_to_datetime};
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, StringArray, make_array};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::schema::{get_children, replace_children};
use crate::arrow::text::{CellFormatter, convert_to_utc};
use crate::arrow::unpack_dictionary;

/// Extension types whose storage values are their meaning.
const TRANSPARENT_EXTENSIONS: [&str; 4] = ["arrow.json", "geoarrow.wkb", "geoarrow.wkt", "ogc.wkb"];

/// Returns `column` as the Arrow reader should see it: INT96 and INTERVAL as 12 raw bytes, which
/// have the same encodings, and ENUM as a string.
pub fn to_readable_type(column: &TypePtr) -> Result<TypePtr, ParquetError> {
    let (name, info) = (column.name(), column.get_basic_info());
    if let Type::GroupType { basic_info, fields } = &**column {
        let fields = fields.iter().map(to_readable_type).collect::<Result<_, _>>()?;
        return Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }));
    }
    let builder = match (column.get_physical_type(), info.converted_type()) {
        (PhysicalType::INT96, _) | (_, ConvertedType::INTERVAL) => {
            Type::primitive_type_builder(name, PhysicalType::FIXED_LEN_BYTE_ARRAY).with_length(12)
        }
        (_, ConvertedType::ENUM) => Type::primitive_type_builder(name, PhysicalType::BYTE_ARRAY)
            .with_converted_type(ConvertedType::UTF8),
        _ => return Ok(column.clone()),
    };
    Ok(Arc::new(builder.with_repetition(info.repetition()).build()?))
}

/// Converts the arrays of one column, as read with [`to_readable_type`].
pub enum Converter {
    Identity,
    Nested(Vec<Converter>),
    Int96 {
        is_utc: bool,
    },
    Interval,
    Uuid,
    /// Polars stores these in little-endian order.
    Int128 {
        is_signed: bool,
    },
    Bool8,
    PandasPeriod(PeriodUnit),
    PandasInterval {
        brackets: [char; 2],
    },
    /// A type that has no text form, with its name. Its arrays are unchanged.
    Unsupported(String),
}

/// The frequency of a pandas period. A period is stored as the number of these units since 1970.
#[derive(Clone, Copy)]
pub enum PeriodUnit {
    Year,
    Quarter,
    Month,
    /// A duration in seconds, and the `strftime` format with which pandas prints it.
    Fixed(i64, &'static str),
}

impl Converter {
    /// Returns a converter for each of the top-level `fields` of the file with `schema`.
    ///
    /// `int128_leaves` says whether each 128-bit integer column is signed, by leaf index.
    pub fn from_schema(
        fields: &[FieldRef],
        schema: &SchemaDescriptor,
        int128_leaves: &BTreeMap<usize, bool>,
    ) -> Vec<Self> {
        let mut leaves = schema.columns().iter().enumerate();
        let mut convert_leaf = |field: &Field| {
            let Some((leaf, column)) = leaves.next() else { return Self::Identity };
            match (column.physical_type(), column.logical_type_ref(), int128_leaves.get(&leaf)) {
                (PhysicalType::INT96, ..) => Self::Int96 {
                    is_utc: matches!(field.data_type(), DataType::Timestamp(_, Some(_))),
                },
                _ if column.converted_type() == ConvertedType::INTERVAL => Self::Interval,
                (_, Some(LogicalType::Uuid), _) => Self::Uuid,
                (PhysicalType::FIXED_LEN_BYTE_ARRAY, _, Some(&is_signed)) => {
                    Self::Int128 { is_signed }
                }
                _ => Self::Identity,
            }
        };
        let convert_column = |(field, column): (&FieldRef, &TypePtr)| {
            let converter = Self::from_field(field, &mut convert_leaf);
            find_opaque_type(column).map_or(converter, |name| Self::Unsupported(name.into()))
        };
        fields.iter().zip(schema.root_schema().get_fields()).map(convert_column).collect()
    }

    fn from_field(field: &Field, convert_leaf: &mut impl FnMut(&Field) -> Self) -> Self {
        let storage = match get_children(field.data_type()) {
            [] => convert_leaf(field),
            children => {
                let children: Vec<_> =
                    children.iter().map(|child| Self::from_field(child, convert_leaf)).collect();
                let is_identity = children.iter().all(|child| matches!(child, Self::Identity));
                if is_identity { Self::Identity } else { Self::Nested(children) }
            }
        };
        let Some(name) = field.extension_type_name() else { return storage };
        let metadata = field.extension_type_metadata().unwrap_or_default();
        let parameters: serde_json::Value = serde_json::from_str(metadata).unwrap_or_default();
        let converter = match name {
            _ if TRANSPARENT_EXTENSIONS.contains(&name) => Some(storage),
            "arrow.uuid" => Some(Self::Uuid),
            "arrow.bool8" => Some(Self::Bool8),
            "pandas.period" => {
                parameters["freq"].as_str().and_then(PeriodUnit::parse).map(Self::PandasPeriod)
            }
            "pandas.interval" if matches!(storage, Self::Identity) => {
                let closed = &parameters["closed"];
                let includes = |side: &str| closed == side || closed == "both";
                let opening = if includes("left") { '[' } else { '(' };
                let closing = if includes("right") { ']' } else { ')' };
                Some(Self::PandasInterval { brackets: [opening, closing] })
            }
            _ => None,
        };
        converter.unwrap_or_else(|| Self::Unsupported(format!("{name} {metadata}").trim().into()))
    }

    /// Returns the name of a type within this column that has no text form.
    pub fn find_unsupported_type(&self) -> Option<&str> {
        match self {
            Self::Unsupported(name) => Some(name),
            Self::Nested(children) => children.iter().find_map(Self::find_unsupported_type),
            _ => None,
        }
    }

    /// Returns `array` with its special types as strings.
    ///
    /// # Errors
    ///
    /// A value is out of range, or the storage type is not the one that the logical type requires.
    pub fn convert(&self, array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        match *self {
            Self::Identity | Self::Unsupported(_) => Ok(array.clone()),
            Self::Nested(ref converters) => convert_children(array, converters),
            Self::Int96 { is_utc } => format_bytes(array, |bytes| format_int96(bytes, is_utc)),
            Self::Interval => format_bytes(array, format_interval),
            Self::Uuid => format_bytes(array, |bytes| {
                let hex = format!("{:032x}", u128::from_be_bytes(bytes));
                Some([0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &hex[range]).join("-"))
            }),
            Self::Int128 { is_signed: true } => {
                format_bytes(array, |bytes| Some(i128::from_le_bytes(bytes).to_string()))
            }
            Self::Int128 { is_signed: false } => {
                format_bytes(array, |bytes| Some(u128::from_le_bytes(bytes).to_string()))
            }
            Self::Bool8 => arrow_cast::cast(array, &DataType::Boolean),
            Self::PandasPeriod(unit) => {
                let array = unpack_dictionary(array)?;
                let ordinals = array.as_primitive_opt::<Int64Type>().ok_or_else(storage_error)?;
                format_rows(&array, |row| unit.format_period(ordinals.value(row)))
            }
            Self::PandasInterval { brackets } => format_pandas_intervals(array, brackets),
        }
    }
}

impl PeriodUnit {
    fn parse(frequency: &str) -> Option<Self> {
        Some(match frequency {
            "Y-DEC" | "A-DEC" => Self::Year,
            "Q-DEC" => Self::Quarter,
            "M" => Self::Month,
            "D" => Self::Fixed(86_400, "%Y-%m-%d"),
            "h" | "H" => Self::Fixed(3600, "%Y-%m-%d %H:%M"),
            "min" | "T" => Self::Fixed(60, "%Y-%m-%d %H:%M"),
            "s" | "S" => Self::Fixed(1, "%Y-%m-%d %H:%M:%S"),
            _ => return None,
        })
    }

    fn format_period(self, ordinal: i64) -> Option<String> {
        let get_year = |periods_per_year| ordinal.div_euclid(periods_per_year).checked_add(1970);
        Some(match self {
            Self::Year => get_year(1)?.to_string(),
            Self::Quarter => format!("{}Q{}", get_year(4)?, ordinal.rem_euclid(4) + 1),
            Self::Month => format!("{:04}-{:02}", get_year(12)?, ordinal.rem_euclid(12) + 1),
            Self::Fixed(seconds, format) => {
                timestamp_s_to_datetime(ordinal.checked_mul(seconds)?)?.format(format).to_string()
            }
        })
    }
}

/// Returns the name of a logical type within `column` whose bytes only its own decoder can read.
fn find_opaque_type(column: &TypePtr) -> Option<&'static str> {
    match (column.get_basic_info().logical_type_ref(), &**column) {
        (Some(LogicalType::Variant(_)), _) => Some("VARIANT"),
        (Some(LogicalType::_Unknown { .. }), _) => Some("unknown"),
        (_, Type::GroupType { fields, .. }) => fields.iter().find_map(find_opaque_type),
        _ => None,
    }
}

fn storage_error() -> ArrowError {
    ArrowError::CastError("the storage type does not match the logical type".into())
}

fn convert_children(array: &ArrayRef, converters: &[Converter]) -> Result<ArrayRef, ArrowError> {
    let data = array.to_data();
    let (mut fields, mut children) = (get_children(data.data_type()).to_vec(), Vec::new());
    for ((field, child), converter) in fields.iter_mut().zip(data.child_data()).zip(converters) {
        let child = converter.convert(&make_array(child.clone()))?;
        Arc::make_mut(field).set_data_type(child.data_type().clone());
        children.push(child.to_data());
    }
    let data_type = replace_children(data.data_type(), fields);
    Ok(make_array(data.into_builder().data_type(data_type).child_data(children).build()?))
}

/// Formats each non-null row of `array`. `format_row` returns `None` for a value out of range.
fn format_rows(
    array: &dyn Array,
    format_row: impl Fn(usize) -> Option<String>,
) -> Result<ArrayRef, ArrowError> {
    let range_error = || ArrowError::CastError("a value is out of range".into());
    let rows = (0..array.len()).map(|row| {
        array.is_valid(row).then(|| format_row(row).ok_or_else(range_error)).transpose()
    });
    Ok(Arc::new(rows.collect::<Result<StringArray, _>>()?))
}

fn format_bytes<const LEN: usize>(
    array: &ArrayRef,
    format_value: impl Fn([u8; LEN]) -> Option<String>,
) -> Result<ArrayRef, ArrowError> {
    let array = unpack_dictionary(array)?;
    let values = array.as_fixed_size_binary_opt().ok_or_else(storage_error)?;
    format_rows(values, |row| format_value(values.value(row).try_into().ok()?))
}

/// Formats nanoseconds of the day followed by a Julian day, in ISO 8601.
fn format_int96(bytes: [u8; 12], is_utc: bool) -> Option<String> {
    const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;
    let nanoseconds = i64::from_le_bytes(*bytes.first_chunk()?);
    let day = i64::from(i32::from_le_bytes(*bytes.last_chunk()?)) - JULIAN_DAY_OF_EPOCH;
    let midnight = timestamp_s_to_datetime(day * 86_400)?;
    let time = midnight.checked_add_signed(duration_ns_to_duration(nanoseconds))?;
    Some(format!("{time:?}{}", if is_utc { "Z" } else { "" }))
}

/// Formats months, days and milliseconds as an ISO 8601 duration.
fn format_interval(bytes: [u8; 12]) -> Option<String> {
    let &[months, days, milliseconds] = bytes.as_chunks().0 else { return None };
    let (months, days) = (i32::from_le_bytes(months), i32::from_le_bytes(days));
    let seconds = f64::from(u32::from_le_bytes(milliseconds)) / 1000.0;
    Some(format!("P{months}M{days}DT{seconds}S"))
}

fn format_pandas_intervals(array: &ArrayRef, brackets: [char; 2]) -> Result<ArrayRef, ArrowError> {
    let Some([left, right]) = array.as_struct_opt().map(|bounds| bounds.columns()) else {
        return Err(storage_error());
    };
    let (left, right) = (convert_to_utc(left)?, convert_to_utc(right)?);
    let (left, right) = (CellFormatter::for_labels(&left)?, CellFormatter::for_labels(&right)?);
    format_rows(array, |row| {
        let mut bounds = Vec::new();
        left.write(row, &mut bounds);
        bounds.extend(b", ");
        right.write(row, &mut bounds);
        Some(format!("{}{}{}", brackets[0], String::from_utf8_lossy(&bounds), brackets[1]))
    })
}

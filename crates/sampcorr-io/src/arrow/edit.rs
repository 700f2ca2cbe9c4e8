//! Copies an array with new values in some cells.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, StringArray, make_array, new_null_array};
use arrow_buffer::{
    ArrowNativeType, BooleanBufferBuilder, Buffer, MutableBuffer, NullBuffer, ToByteSlice, i256,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType};
use foldhash::HashMap;

use super::floats::Half;
use super::numbers::{get_power_of_ten, read_numbers, unpack_dictionary};
use super::temporal::to_ticks;
use super::text_format::TextFormat;
use crate::batch::to_small_integer;

/// Ascending row indices, each with its new value, or with NaN for a null.
pub type CellEdits<'a> = &'a [(usize, f64)];

/// Why edits cannot be applied.
pub enum EditError {
    /// The array's type cannot hold this value.
    Unrepresentable(f64),
    Arrow(ArrowError),
}

impl From<ArrowError> for EditError {
    fn from(error: ArrowError) -> Self {
        Self::Arrow(error)
    }
}

/// Returns `array` with `edits` applied. Other cells keep their bits. A string array needs a
/// `text_format`.
pub fn apply_edits(
    array: &ArrayRef,
    edits: CellEdits,
    text_format: Option<&TextFormat>,
) -> Result<ArrayRef, EditError> {
    match (array.data_type(), text_format) {
        _ if edits.is_empty() => Ok(array.clone()),
        (DataType::Dictionary(..), _) => edit_dictionary(array, edits, text_format),
        (_, Some(text_format)) => edit_strings(array, edits, text_format),
        (data_type, None) => {
            let mut data = array.to_data().into_builder();
            if edits.iter().any(|(_, value)| !value.is_nan()) {
                let mut cells = MutableBuffer::new(0);
                cells.extend_from_slice(&get_value_bytes(array));
                overwrite_values(data_type, &mut cells, edits)?;
                data = data.offset(0).buffers(vec![cells.into()]);
            }
            Ok(make_array(data.nulls(update_nulls(array, edits)).build()?))
        }
    }
}

/// Returns the value buffer of the fixed-width `array`.
pub fn get_value_bytes(array: &dyn Array) -> Buffer {
    let (data, width) = (array.to_data(), array.data_type().primitive_width().unwrap_or(0));
    let slice =
        |buffer: &Buffer| buffer.slice_with_length(data.offset() * width, data.len() * width);
    data.buffers().first().map(slice).unwrap_or_default()
}

/// Writes the non-NaN values of `edits` to `cells`, the value buffer of an array of `data_type`.
pub fn overwrite_values(
    data_type: &DataType,
    cells: &mut [u8],
    edits: CellEdits,
) -> Result<(), EditError> {
    match *data_type {
        DataType::Float64 => store_values(cells, edits, Some),
        DataType::Float32 => store_values(cells, edits, |value| {
            Some(value as f32).filter(|single| single.is_finite())
        }),
        DataType::Float16 => store_values(cells, edits, |value| {
            Some(Half::from_f64(value)).filter(|half| half.is_finite())
        }),
        DataType::Int8 => store_values(cells, edits, to_integer::<i8>),
        DataType::Int16 => store_values(cells, edits, to_integer::<i16>),
        DataType::Int32 => store_values(cells, edits, to_integer::<i32>),
        DataType::Int64 => store_values(cells, edits, to_integer::<i64>),
        DataType::UInt8 => store_values(cells, edits, to_integer::<u8>),
        DataType::UInt16 => store_values(cells, edits, to_integer::<u16>),
        DataType::UInt32 => store_values(cells, edits, to_integer::<u32>),
        DataType::UInt64 => store_values(cells, edits, to_integer::<u64>),
        DataType::Decimal32(precision, scale) => store_values(
            cells,
            edits,
            create_decimal_converter::<Decimal32Type>(precision, scale, narrow_digits),
        ),
        DataType::Decimal64(precision, scale) => store_values(
            cells,
            edits,
            create_decimal_converter::<Decimal64Type>(precision, scale, narrow_digits),
        ),
        DataType::Decimal128(precision, scale) => store_values(
            cells,
            edits,
            create_decimal_converter::<Decimal128Type>(precision, scale, narrow_digits),
        ),
        DataType::Decimal256(precision, scale) => store_values(
            cells,
            edits,
            create_decimal_converter::<Decimal256Type>(precision, scale, Some),
        ),
        DataType::Date32 => {
            store_values(cells, edits, |value| i32::try_from(to_ticks(data_type, value)?).ok())
        }
        DataType::Date64 | DataType::Timestamp(..) => {
            store_values(cells, edits, |value| to_ticks(data_type, value))
        }
        _ => store_values(cells, edits, |_| None::<u8>),
    }
}

#[inline(never)]
fn store_values<T: ArrowNativeType>(
    cells: &mut [u8],
    edits: CellEdits,
    narrow: impl Fn(f64) -> Option<T>,
) -> Result<(), EditError> {
    for &(index, value) in edits.iter().filter(|(_, value)| !value.is_nan()) {
        let Some(cell) = narrow(value) else { return Err(EditError::Unrepresentable(value)) };
        cells[index * size_of::<T>()..][..size_of::<T>()].copy_from_slice(cell.to_byte_slice());
    }
    Ok(())
}

#[inline]
fn to_integer<T: TryFrom<i128>>(value: f64) -> Option<T> {
    match to_small_integer(value) {
        Some(small) => i128::from(small).try_into().ok(),
        None => (value as i128).try_into().ok().filter(|_| value.fract() == 0.0),
    }
}

/// Returns the null buffer of `array` after `edits`.
fn update_nulls(array: &dyn Array, edits: CellEdits) -> Option<NullBuffer> {
    let nulls = array.nulls();
    let is_null = |index| nulls.is_some_and(|nulls| nulls.is_null(index));
    if edits.iter().all(|&(index, value)| value.is_nan() == is_null(index)) {
        return nulls.cloned();
    }
    let mut validity = BooleanBufferBuilder::new(array.len());
    match nulls {
        Some(nulls) => validity.append_buffer(nulls.inner()),
        None => validity.append_n(array.len(), true),
    }
    edits.iter().for_each(|&(index, value)| validity.set_bit(index, !value.is_nan()));
    Some(validity.finish().into())
}

/// Returns a function that converts a value to a decimal of `precision` and `scale`, if it fits.
fn create_decimal_converter<T: DecimalType>(
    precision: u8,
    scale: i8,
    narrow: fn(i256) -> Option<T::Native>,
) -> impl Fn(f64) -> Option<T::Native> {
    move |value| {
        let digits = match get_power_of_ten(scale).filter(|unit| (value * unit).abs() < 1e15) {
            Some(unit) => {
                let digits = (value * unit).round();
                (digits / unit == value).then(|| i256::from(digits as i64))
            }
            None => scale_shortest_decimal(value, scale),
        };
        narrow(digits?).filter(|&digits| T::is_valid_decimal_precision(digits, precision))
    }
}

fn narrow_digits<T: TryFrom<i128>>(digits: i256) -> Option<T> {
    digits.to_i128()?.try_into().ok()
}

/// Returns the shortest decimal of `value` times 10^`scale`, unless that truncates its first nine
/// significant digits.
fn scale_shortest_decimal(value: f64, scale: i8) -> Option<i256> {
    let text = format!("{value:e}");
    let (mantissa, power) = text.split_once('e')?;
    let decimal_places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let digits = i256::from_string(&mantissa.replace('.', ""))?;
    let shift = power.parse::<i32>().ok()? - decimal_places + i32::from(scale);
    let unit = i256::from(10).checked_pow(shift.unsigned_abs())?;
    match shift {
        0.. => digits.checked_mul(unit),
        _ => (decimal_places + shift >= 8).then(|| digits / unit),
    }
}

const STRICT_CAST: CastOptions =
    CastOptions { safe: false, format_options: arrow_cast::display::FormatOptions::new() };

fn edit_strings(
    array: &dyn Array,
    edits: CellEdits,
    text_format: &TextFormat,
) -> Result<ArrayRef, EditError> {
    let mut text = Vec::new();
    let format_value = |&(_, value): &(usize, f64)| {
        (!value.is_nan()).then(|| {
            text_format.cell_format.format_value(value, b"", &mut text);
            String::from_utf8_lossy(&text).into_owned()
        })
    };
    let new_cells: StringArray = edits.iter().map(format_value).collect();
    let new_cells = cast_with_options(&new_cells, array.data_type(), &STRICT_CAST)?;
    let mut sources: Vec<_> = (0..array.len()).map(|index| (0, index)).collect();
    edits.iter().enumerate().for_each(|(position, &(index, _))| sources[index] = (1, position));
    Ok(arrow_select::interleave::interleave(&[array, &new_cells], &sources)?)
}

/// The dictionary's entries keep their order, and new values are appended to them.
fn edit_dictionary(
    array: &ArrayRef,
    edits: CellEdits,
    text_format: Option<&TextFormat>,
) -> Result<ArrayRef, EditError> {
    let (dictionary, mut buffer) = (array.as_any_dictionary(), Vec::new());
    let entries = unpack_dictionary(dictionary.values())?;
    let values = match text_format {
        Some(text_format) => {
            text_format.parse_array(&entries, &mut buffer, &mut Vec::new(), &mut Vec::new());
            &buffer
        }
        None => read_numbers(&entries, &mut buffer),
    };
    let mut keys_by_bits: HashMap<u64, usize> =
        values.iter().enumerate().rev().map(|(key, value)| (value.to_bits(), key)).collect();
    let mut added = Vec::new();
    let to_key_edit = |&(index, value): &(usize, f64)| {
        if value.is_nan() {
            return (index, value);
        }
        let key = keys_by_bits.entry(value.to_bits()).or_insert_with(|| {
            added.push((added.len(), value));
            values.len() + added.len() - 1
        });
        (index, *key as f64)
    };
    let key_edits: Vec<_> = edits.iter().map(to_key_edit).collect();
    let keys = apply_edits(&make_array(dictionary.keys().to_data()), &key_edits, None)
        .map_err(|_| ArrowError::DictionaryKeyOverflowError)?;
    let added =
        apply_edits(&new_null_array(entries.data_type(), added.len()), &added, text_format)?;
    let entries = arrow_select::concat::concat(&[&entries, &added])?;
    let data = keys.to_data().into_builder().data_type(array.data_type().clone());
    Ok(make_array(data.child_data(vec![entries.to_data()]).build()?))
}

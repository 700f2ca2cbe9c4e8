//! Conversions between [`Cells`] and Arrow arrays.
//!
//! A missing value is a null. The value slot under the null holds the code of an extended missing
//! value, so it survives the edits, filters and copies of a patch.

use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Date32Array, Float32Array, Float64Array, Int64Array,
    LargeBinaryArray, LargeStringArray, Time64MicrosecondArray, TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};

use super::cells::{Cells, encode_missing, get_missing_code};
use super::dictionary::{Kind, Variable};
use super::time::{MICROSECONDS_PER_DAY, TimeScale};
use crate::arrow::text::{CellFormatter, convert_to_utc};
use crate::arrow::{read_numbers, unpack_dictionary};

/// The slot of the missing value with code 0 in a 32-bit float: a NaN.
const SINGLE_MISSING_BITS: u32 = 0x7FC0_A500;
/// The same in a date or a time. As a date it precedes the year 1.
const TIME_MISSING_SLOT: i64 = -(1 << 24);

/// Converts `cells` of `variable` to an array of `data_type`, its input or output type.
pub fn convert_to_array(cells: Cells, variable: &Variable, data_type: &DataType) -> ArrayRef {
    let values = match cells {
        Cells::Numbers(values) => values,
        Cells::Strings(strings) => {
            let nulls = find_nulls(strings.len(), |row| strings.value_length(row) > 0);
            let (offsets, bytes, _) = strings.into_parts();
            return match data_type {
                DataType::LargeUtf8 => Arc::new(LargeStringArray::new(offsets, bytes, nulls)),
                _ => Arc::new(LargeBinaryArray::new(offsets, bytes, nulls)),
            };
        }
    };
    let nulls = find_nulls(values.len(), |row| !values[row].is_nan());
    let iter_times = |unit: i64| {
        values.iter().map(move |&value| match variable.to_microseconds(value) {
            Some(microseconds) => microseconds / unit,
            None => TIME_MISSING_SLOT + i64::from(get_missing_code(value)),
        })
    };
    match data_type {
        DataType::Float32 => {
            let narrow = |&value: &f64| match value.is_nan() {
                true => f32::from_bits(SINGLE_MISSING_BITS + u32::from(get_missing_code(value))),
                false => value as f32,
            };
            Arc::new(Float32Array::new(values.iter().map(narrow).collect(), nulls))
        }
        DataType::Int64 => {
            Arc::new(Int64Array::new(values.iter().map(|&value| value as i64).collect(), nulls))
        }
        DataType::Boolean => {
            Arc::new(BooleanArray::new(values.iter().map(|&value| value == 1.0).collect(), nulls))
        }
        DataType::Date32 => {
            let days = iter_times(MICROSECONDS_PER_DAY).map(|day| day as i32);
            Arc::new(Date32Array::new(days.collect(), nulls))
        }
        DataType::Timestamp(..) => {
            Arc::new(TimestampMicrosecondArray::new(iter_times(1).collect(), nulls))
        }
        DataType::Time64(_) => {
            Arc::new(Time64MicrosecondArray::new(iter_times(1).collect(), nulls))
        }
        _ => Arc::new(Float64Array::new(values.into(), nulls)),
    }
}

fn find_nulls(len: usize, is_valid: impl Fn(usize) -> bool) -> Option<NullBuffer> {
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(len, is_valid));
    (nulls.null_count() > 0).then_some(nulls)
}

/// Converts `array` to cells of `variable`.
///
/// # Errors
///
/// `variable` is text, and a cell has no text form.
pub fn convert_to_cells(array: &ArrayRef, variable: &Variable) -> Result<Cells, ArrowError> {
    let array = &unpack_dictionary(array)?;
    let mut values = match array.data_type() {
        _ if variable.kind.is_string() => return read_strings(array, variable.kind),
        DataType::Float64 => array.as_primitive::<Float64Type>().values().to_vec(),
        DataType::Float32 if variable.kind == Kind::Single => {
            let widen = |&single: &f32| match single.is_nan() {
                true => encode_missing(single.to_bits().wrapping_sub(SINGLE_MISSING_BITS).into()),
                false => single.into(),
            };
            array.as_primitive::<Float32Type>().values().iter().map(widen).collect()
        }
        DataType::Boolean => array.as_boolean().values().iter().map(f64::from).collect(),
        data_type if data_type.is_temporal() => return Ok(read_times(array, variable.time_scale)),
        _ => read_numbers(array, &mut Vec::new()).to_vec(),
    };
    // A blanked cell has its old value under the null.
    if let Some(nulls) = array.nulls() {
        for row in (!nulls.inner()).set_indices() {
            values[row] = encode_missing(get_missing_code(values[row]).into());
        }
    }
    Ok(Cells::Numbers(values))
}

fn read_times(array: &dyn Array, time_scale: TimeScale) -> Cells {
    let unit_nanoseconds: i128 = match array.data_type() {
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => {
            match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1000,
                TimeUnit::Nanosecond => 1,
            }
        }
        DataType::Date64 => 1_000_000,
        _ => i128::from(MICROSECONDS_PER_DAY) * 1000,
    };
    let data = array.to_data();
    let convert_row = |row| {
        let count = match data.data_type().primitive_width() {
            Some(4) => i64::from(data.buffer::<i32>(0)[row]),
            _ => data.buffer::<i64>(0)[row],
        };
        match data.is_null(row) {
            true => encode_missing(count.wrapping_sub(TIME_MISSING_SLOT) as u64),
            false => time_scale.convert_nanoseconds(i128::from(count) * unit_nanoseconds),
        }
    };
    Cells::Numbers((0..data.len()).map(convert_row).collect())
}

/// Returns the bytes of `array` for a `kind` of bytes, and otherwise the text of its cells.
fn read_strings(array: &ArrayRef, kind: Kind) -> Result<Cells, ArrowError> {
    let mut builder = LargeBinaryBuilder::with_capacity(array.len(), 8 * array.len());
    if kind == Kind::Bytes || array.data_type().is_string() {
        let strings = cast(array, &DataType::LargeBinary)?;
        let strings = strings.as_binary::<i64>().iter();
        strings.for_each(|string| builder.append_value(string.unwrap_or_default()));
    } else {
        let (array, mut text) = (convert_to_utc(array)?, Vec::new());
        let formatter = CellFormatter::new(&array)?;
        for row in 0..array.len() {
            text.clear();
            formatter.try_write(row, &mut text)?;
            builder.append_value(&text);
        }
    }
    Ok(Cells::Strings(builder.finish()))
}

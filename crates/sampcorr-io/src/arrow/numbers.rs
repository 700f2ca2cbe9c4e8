//! Converts numeric arrays to `f64` values.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, downcast_integer_array};
use arrow_buffer::i256;
use arrow_schema::{ArrowError, DataType};
use fearless_simd::{Level, dispatch};

use super::floats::{widen_half, widen_singles};
use super::temporal::read_timestamps;

pub fn is_number(data_type: &DataType) -> bool {
    get_value_type(data_type).is_numeric()
}

pub fn is_text(data_type: &DataType) -> bool {
    matches!(get_value_type(data_type), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

/// Returns the value type of a dictionary, or else `data_type` itself.
pub fn get_value_type(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, cells) = data_type { cells } else { data_type }
}

/// Returns the value of each row if `array` is a dictionary, and else `array` itself.
pub fn unpack_dictionary(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.as_any_dictionary_opt() {
        Some(dictionary) => arrow_select::take::take(dictionary.values(), dictionary.keys(), None),
        None => Ok(array.clone()),
    }
}

/// Returns the values of `array`, which is not a dictionary, with NaN for a null. They are borrowed
/// from it if possible, and else written to `buffer`.
pub fn read_numbers<'a>(array: &'a dyn Array, buffer: &'a mut Vec<f64>) -> &'a [f64] {
    // Integers overwrite the old contents.
    buffer.truncate(if array.data_type().is_integer() { array.len() } else { 0 });
    match *array.data_type() {
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>().values();
            if array.null_count() == 0 {
                return values;
            }
            buffer.extend_from_slice(values);
        }
        DataType::Float32 => widen_singles(array.as_primitive::<Float32Type>().values(), buffer),
        DataType::Float16 => convert_values::<Float16Type>(array, buffer, widen_half),
        DataType::Decimal32(_, scale) => {
            convert_values::<Decimal32Type>(array, buffer, |digits| {
                convert_decimal(digits.into(), scale)
            });
        }
        DataType::Decimal64(_, scale) => {
            convert_values::<Decimal64Type>(array, buffer, |digits| {
                convert_decimal(digits.into(), scale)
            });
        }
        DataType::Decimal128(_, scale) => {
            convert_values::<Decimal128Type>(array, buffer, |digits| {
                convert_decimal(digits, scale)
            });
        }
        DataType::Decimal256(_, scale) => {
            convert_values::<Decimal256Type>(array, buffer, |digits: i256| {
                digits.to_i128().map_or_else(
                    || parse_decimal(digits, scale),
                    |digits| convert_decimal(digits, scale),
                )
            })
        }
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => {
            read_timestamps(array, buffer)
        }
        _ => {
            buffer.resize(array.len(), f64::NAN);
            downcast_integer_array!(
                array => dispatch!(Level::new(), _ => {
                    for (value, &integer) in buffer.iter_mut().zip(array.values().iter()) {
                        *value = integer as f64;
                    }
                }),
                _ => {}
            )
        }
    }
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|index| buffer[index] = f64::NAN);
    }
    buffer
}

fn convert_values<T: ArrowPrimitiveType>(
    array: &dyn Array,
    buffer: &mut Vec<f64>,
    widen: impl Fn(T::Native) -> f64,
) {
    buffer.extend(array.as_primitive::<T>().values().iter().map(|&cell| widen(cell)));
}

/// Returns 10^`power`, if an `f64` holds it exactly.
#[inline]
pub fn get_power_of_ten(power: i8) -> Option<f64> {
    const POWERS: [f64; 23] = {
        let (mut powers, mut index) = ([1.0; 23], 1);
        while index < powers.len() {
            (powers[index], index) = (powers[index - 1] * 10.0, index + 1);
        }
        powers
    };
    POWERS.get(usize::try_from(power).ok()?).copied()
}

/// Returns the `f64` nearest to `digits` / 10^`scale`.
#[inline]
fn convert_decimal(digits: i128, scale: i8) -> f64 {
    // Both are exact floats, so one division rounds correctly.
    let divide = |digits: i128, scale| {
        let unit = get_power_of_ten(scale).filter(|_| digits.unsigned_abs() <= 1 << 53)?;
        Some(digits as i64 as f64 / unit)
    };
    // Spark's default decimal has 18 fractional digits, most of which are zeros.
    const ZEROS: i128 = 1_000_000_000_000;
    divide(digits, scale)
        .or_else(|| divide(digits / ZEROS, scale.checked_sub(12)?).filter(|_| digits % ZEROS == 0))
        .unwrap_or_else(|| parse_decimal(digits, scale))
}

#[cold]
fn parse_decimal(digits: impl std::fmt::Display, scale: i8) -> f64 {
    fast_float2::parse(format!("{digits}e{}", -i32::from(scale))).unwrap_or(f64::NAN)
}

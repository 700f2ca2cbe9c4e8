//! Converts dates and timestamps to seconds since 1970, and back.

use arrow_array::Array;
use arrow_schema::{DataType, TimeUnit};

use super::numbers::get_value_type;
use crate::TemporalType;
use crate::number::{MILLISECONDS_PER_DAY, to_milliseconds, to_seconds};

/// Returns the temporal type of a column of `data_type`, if it has one.
pub fn get_temporal_type(data_type: &DataType) -> Option<TemporalType> {
    match get_value_type(data_type) {
        DataType::Date32 | DataType::Date64 => Some(TemporalType::Date),
        DataType::Timestamp(..) => Some(TemporalType::Timestamp),
        _ => None,
    }
}

/// Appends the values of `array`, which holds dates or timestamps, to `buffer`.
pub fn read_timestamps(array: &dyn Array, buffer: &mut Vec<f64>) {
    let data = array.to_data();
    if *array.data_type() == DataType::Date32 {
        let days = data.buffer::<i32>(0)[..array.len()].iter();
        return buffer.extend(days.map(|&day| to_seconds(i64::from(day) * MILLISECONDS_PER_DAY)));
    }
    let ticks = data.buffer::<i64>(0)[..array.len()].iter().copied();
    match array.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) => buffer.extend(ticks.map(|tick| tick as f64)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            buffer.extend(ticks.map(|tick| to_seconds(tick.div_euclid(1000))));
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            buffer.extend(ticks.map(|tick| to_seconds(tick.div_euclid(1_000_000))));
        }
        _ => buffer.extend(ticks.map(to_seconds)),
    }
}

/// Returns the integer with which the temporal `data_type` stores `seconds`, if it fits in an `i64`.
pub fn to_ticks(data_type: &DataType, seconds: f64) -> Option<i64> {
    let milliseconds = (seconds.abs() < 1e15).then(|| to_milliseconds(seconds))?;
    let days = milliseconds.div_euclid(MILLISECONDS_PER_DAY);
    match data_type {
        DataType::Date32 => Some(days),
        DataType::Date64 => Some(days * MILLISECONDS_PER_DAY),
        DataType::Timestamp(TimeUnit::Second, _) => Some(milliseconds.div_euclid(1000)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => milliseconds.checked_mul(1000),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => milliseconds.checked_mul(1_000_000),
        _ => Some(milliseconds),
    }
}

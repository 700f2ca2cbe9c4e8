//! The text form of cells.

use std::cell::RefCell;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};

use super::floats::widen_half;

const FORMAT_OPTIONS: FormatOptions = FormatOptions::new();

type WriteCell<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), ArrowError> + 'a>;

/// Formats the cells of one array, without quotes. A null is empty.
pub struct CellFormatter<'a> {
    write_cell: WriteCell<'a>,
    nulls: Option<NullBuffer>,
}

impl<'a> CellFormatter<'a> {
    /// Creates a formatter for `array`.
    pub fn new(array: &'a ArrayRef) -> Result<Self, ArrowError> {
        Self::with_nan_text(array, "NaN")
    }

    /// Creates a formatter for group labels, in which NaN is empty like a null.
    pub fn for_labels(array: &'a ArrayRef) -> Result<Self, ArrowError> {
        Self::with_nan_text(array, "")
    }

    fn with_nan_text(array: &'a ArrayRef, nan_text: &'static str) -> Result<Self, ArrowError> {
        let write_cell = match array.data_type() {
            DataType::Float64 => {
                let values = array.as_primitive::<Float64Type>().values();
                create_float_writer(|index| values[index], nan_text)
            }
            DataType::Float32 => {
                let values = array.as_primitive::<Float32Type>().values();
                create_float_writer(|index| values[index], nan_text)
            }
            DataType::Float16 => {
                let values = array.as_primitive::<Float16Type>().values();
                create_float_writer(|index| widen_half(values[index]), nan_text)
            }
            DataType::Dictionary(..) if array.logical_null_count() < array.len() => {
                let dictionary = array.as_any_dictionary();
                let keys = dictionary.normalized_keys();
                let values = Self::with_nan_text(dictionary.values(), nan_text)?;
                Box::new(move |index, output: &mut _| values.try_write(keys[index], output))
            }
            _ => {
                let formatter = ArrayFormatter::try_new(array, &FORMAT_OPTIONS)?;
                let buffer = RefCell::new(String::new());
                let is_duration = matches!(array.data_type(), DataType::Duration(_));
                Box::new(move |index, output: &mut Vec<u8>| {
                    let buffer = &mut *buffer.borrow_mut();
                    buffer.clear();
                    formatter.value(index).write(buffer)?;
                    // The library reports this case in its output instead of as an error.
                    if is_duration && buffer == "<invalid>" {
                        return Err(ArrowError::CastError("a duration is out of range".into()));
                    }
                    output.extend(buffer.as_bytes());
                    Ok(())
                })
            }
        };
        Ok(Self { write_cell, nulls: array.logical_nulls() })
    }

    /// Appends the cell at `index` to `output`.
    ///
    /// # Errors
    ///
    /// The value has no text form, such as a timestamp beyond the calendar's range.
    #[inline]
    pub fn try_write(&self, index: usize, output: &mut Vec<u8>) -> Result<(), ArrowError> {
        let is_null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(index));
        if is_null { Ok(()) } else { (self.write_cell)(index, output) }
    }

    /// Appends the cell at `index` to `output`, or the error message if it has no text form.
    pub fn write(&self, index: usize, output: &mut Vec<u8>) {
        if let Err(error) = self.try_write(index, output) {
            output.extend(error.to_string().bytes());
        }
    }
}

fn create_float_writer<'a, F: zmij::Float>(
    get_value: impl Fn(usize) -> F + 'a,
    nan_text: &'static str,
) -> WriteCell<'a> {
    Box::new(move |index, output| {
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format(get_value(index));
        output.extend(if text == "NaN" { nan_text } else { text }.as_bytes());
        Ok(())
    })
}

/// Converts timestamps in a named zone to the same instants in UTC. No zone database is linked.
pub fn convert_to_utc(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Timestamp(unit, Some(zone)) if !zone.starts_with(['+', '-']) => {
            let data_type = DataType::Timestamp(*unit, Some(Arc::from("+00:00")));
            let data = array.to_data().into_builder().data_type(data_type).build()?;
            Ok(arrow_array::make_array(data))
        }
        _ => Ok(array.clone()),
    }
}

/// Whether `text` must be quoted in a cell. An empty string is, to distinguish it from a null.
#[inline]
pub fn needs_quotes(text: &[u8], delimiter: u8) -> bool {
    let is_special = |&byte: &u8| (byte == delimiter) | matches!(byte, b'"' | b'\n' | b'\r');
    text.is_empty() || text.iter().fold(false, |any, byte| any | is_special(byte))
}

/// Appends `text` to `output` in quotes, with its own quotes doubled.
pub fn write_in_quotes(text: &[u8], output: &mut Vec<u8>) {
    output.push(b'"');
    for segment in text.split_inclusive(|&byte| byte == b'"') {
        output.extend(segment);
        output.extend(segment.last().filter(|&&byte| byte == b'"'));
    }
    output.push(b'"');
}

//! Formats the cells of a nested column as JSON, and the rows of a table as JSON Lines.

use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, DataType};

use super::numbers::unpack_dictionary;
use super::store::Store;
use super::table::ArrowTable;
use super::text::{CellFormatter, convert_to_utc};
use crate::{Error, Rewrite};

/// Appends the value at a row index to a buffer.
pub type JsonWriter = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), ArrowError>>;

/// Returns a writer for `array`. A map is an array of its entries, since keys may have any type.
pub fn create_json_writer(array: &ArrayRef) -> Result<JsonWriter, ArrowError> {
    let array = convert_to_utc(&unpack_dictionary(array)?)?;
    let nulls = array.logical_nulls();
    let write_value = match array.data_type() {
        DataType::Struct(fields) => {
            create_object_writer(fields.iter().map(|it| it.name()), array.as_struct().columns())?
        }
        DataType::Map(..) => {
            let (map, offsets) = (array.as_map(), array.as_map().offsets().clone());
            let entries: ArrayRef = std::sync::Arc::new(map.entries().clone());
            create_list_writer(&entries, move |row| {
                offsets[row] as usize..offsets[row + 1] as usize
            })?
        }
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => {
            let lists = arrow_cast::cast(&array, &DataType::LargeList(item.clone()))?;
            let (_, offsets, items, _) = lists.as_list::<i64>().clone().into_parts();
            create_list_writer(&items, move |row| offsets[row] as usize..offsets[row + 1] as usize)?
        }
        _ => create_scalar_writer(&array)?,
    };
    Ok(Box::new(move |row, text| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            text.extend(b"null");
            return Ok(());
        }
        write_value(row, text)
    }))
}

impl<S: Store> ArrowTable<S> {
    /// Writes each row of the table to `output` as an object, with the patches of `rewrite`.
    pub(crate) fn write_json_lines(
        &self,
        rewrite: &Rewrite,
        output: &mut (dyn Write + Send),
    ) -> crate::Result<()> {
        let names = self.list_output_names(rewrite.schema);
        let format_rows = |arrays: &[ArrayRef]| {
            let (write_object, mut text) =
                (create_object_writer(names.iter(), arrays)?, Vec::new());
            for row in 0..arrays[0].len() {
                write_object(row, &mut text)?;
                text.push(b'\n');
            }
            Ok(text)
        };
        let format_batch = |arrays: Vec<ArrayRef>| {
            format_rows(&arrays).map_err(|error: ArrowError| {
                self.table_error(format!("cannot be written as JSON ({error})"))
            })
        };
        self.map_patched_batches(rewrite, format_batch, |text| {
            output.write_all(&text).map_err(Error::Write)
        })
    }
}

fn create_object_writer<'a>(
    keys: impl Iterator<Item = &'a String>,
    values: &[ArrayRef],
) -> Result<JsonWriter, ArrowError> {
    let values = values.iter().map(create_json_writer).collect::<Result<Vec<_>, _>>()?;
    let members = Vec::from_iter(keys.map(|key| to_json_string(key) + ": ").zip(values));
    Ok(Box::new(move |row, text| {
        write_sequence(*b"{}", &members, text, |(key, write_value), text| {
            text.extend(key.bytes());
            write_value(row, text)
        })
    }))
}

fn create_list_writer(
    items: &ArrayRef,
    get_range: impl Fn(usize) -> Range<usize> + 'static,
) -> Result<JsonWriter, ArrowError> {
    let write_item = create_json_writer(items)?;
    Ok(Box::new(move |row, text| write_sequence(*b"[]", get_range(row), text, &write_item)))
}

/// Finite numbers and booleans are bare. Any other value is a string of its text.
fn create_scalar_writer(array: &ArrayRef) -> Result<JsonWriter, ArrowError> {
    let is_bare = array.data_type().is_numeric() || *array.data_type() == DataType::Boolean;
    let (cells, mut cell) = (CellFormatter::new(array)?, Vec::new());
    let (mut values, mut offsets) = (Vec::new(), vec![0]);
    for row in 0..array.len() {
        cell.clear();
        cells.try_write(row, &mut cell)?;
        if is_bare && !matches!(&cell[..], b"NaN" | b"inf" | b"-inf") {
            values.extend(&cell);
        } else {
            values.extend(to_json_string(&String::from_utf8_lossy(&cell)).bytes());
        }
        offsets.push(values.len());
    }
    Ok(Box::new(move |row, text| {
        text.extend(&values[offsets[row]..offsets[row + 1]]);
        Ok(())
    }))
}

fn write_sequence<T>(
    [opening, closing]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    text: &mut Vec<u8>,
    write_item: impl Fn(T, &mut Vec<u8>) -> Result<(), ArrowError>,
) -> Result<(), ArrowError> {
    text.push(opening);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            text.extend(b", ");
        }
        write_item(item, text)?;
    }
    text.push(closing);
    Ok(())
}

/// Returns `text` in quotes, with its special characters escaped.
pub fn to_json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

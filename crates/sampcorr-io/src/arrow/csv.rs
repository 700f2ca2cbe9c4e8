//! Writes a patched table as delimited text.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeStringArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use arrow_csv::writer::{QuoteStyle, WriterBuilder};
use arrow_schema::{ArrowError, DataType};

use super::json::create_json_writer;
use super::numbers::{is_text, unpack_dictionary};
use super::store::Store;
use super::table::ArrowTable;
use super::text::{CellFormatter, convert_to_utc, needs_quotes, write_in_quotes};
use super::text_format::for_each_string;
use crate::{Error, Result, Rewrite};

impl<S: Store> ArrowTable<S> {
    /// Writes the table to `output` with the patches of `rewrite`, and `delimiter` between cells.
    pub(crate) fn write_text(
        &self,
        rewrite: &Rewrite,
        delimiter: u8,
        output: &mut (dyn Write + Send),
    ) -> Result<()> {
        let header = format_header(self.list_output_names(rewrite.schema).iter(), delimiter);
        output.write_all(&header).map_err(Error::Write)?;

        let format_batch = |arrays: Vec<ArrayRef>| self.format_rows(&arrays, delimiter);
        self.map_patched_batches(rewrite, format_batch, |text| {
            output.write_all(&text).map_err(Error::Write)
        })
    }

    /// Returns the unchanged table as CSV.
    pub(crate) fn to_text(&self) -> Result<Vec<u8>> {
        let arrays = self.read_columns(&Vec::from_iter(0..self.column_names.len()))?;
        let header = format_header(self.column_names.iter(), b',');
        Ok([header, self.format_rows(&arrays, b',')?].concat())
    }

    /// Returns a line for each row of `arrays`, which are the table's columns and any appended ones.
    fn format_rows(&self, arrays: &[ArrayRef], delimiter: u8) -> Result<Vec<u8>> {
        write_csv(arrays, delimiter).map_err(|error| {
            let has_error = |array| write_csv(std::slice::from_ref(array), delimiter).is_err();
            let message = format!("cannot be written as text ({error})");
            match arrays.iter().take(self.column_names.len()).position(has_error) {
                Some(column) => self.column_error(column, format!("that {message}")),
                None => self.table_error(message),
            }
        })
    }
}

/// The library would write an empty string like a null, so cells are quoted before it sees them.
fn write_csv(arrays: &[ArrayRef], delimiter: u8) -> Result<Vec<u8>, ArrowError> {
    let columns = arrays.iter().map(|array| Ok(("", prepare_column(array, delimiter)?)));
    let batch = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>, ArrowError>>()?)?;
    let mut writer = WriterBuilder::new()
        .with_header(false)
        .with_delimiter(delimiter)
        .with_quote_style(QuoteStyle::Never)
        .build(Vec::with_capacity(8 * batch.num_rows() * batch.num_columns()));
    writer.write(&batch)?;
    Ok(writer.into_inner())
}

/// Returns an array that the library formats as valid cells for `array`.
fn prepare_column(array: &ArrayRef, delimiter: u8) -> Result<ArrayRef, ArrowError> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        let values = dictionary.values();
        return match values.len() <= array.len() && is_text(values.data_type()) {
            true => Ok(dictionary.with_values(prepare_column(values, delimiter)?)),
            false => prepare_column(&unpack_dictionary(array)?, delimiter),
        };
    }
    if is_text(array.data_type()) {
        let mut has_quotes = false;
        for_each_string(array, |_, text| has_quotes |= needs_quotes(text, delimiter));
        if !has_quotes {
            return Ok(array.clone());
        }
    } else if array.data_type().is_nested() {
        let write_json = create_json_writer(array)?;
        return format_cells(array, delimiter, write_json);
    } else if !array.data_type().is_binary()
        && !matches!(array.data_type(), DataType::Float16 | DataType::Duration(_))
    {
        return convert_to_utc(array);
    }
    let cells = CellFormatter::new(array)?;
    format_cells(array, delimiter, |row, text| cells.try_write(row, text))
}

/// Returns the text that `write_cell` produces for each non-null row of `array`, quoted if needed.
fn format_cells(
    array: &dyn Array,
    delimiter: u8,
    write_cell: impl Fn(usize, &mut Vec<u8>) -> Result<(), ArrowError>,
) -> Result<ArrayRef, ArrowError> {
    let (mut text, mut cell, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
    for row in 0..array.len() {
        if array.is_valid(row) {
            cell.clear();
            write_cell(row, &mut cell)?;
            write_quoted(&cell, delimiter, &mut text);
        }
        offsets.push(text.len() as i64);
    }
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(LargeStringArray::try_new(offsets, text.into(), None)?))
}

fn write_quoted(cell: &[u8], delimiter: u8, text: &mut Vec<u8>) {
    if needs_quotes(cell, delimiter) { write_in_quotes(cell, text) } else { text.extend(cell) }
}

fn format_header<'a>(names: impl Iterator<Item = &'a String>, delimiter: u8) -> Vec<u8> {
    let mut text = Vec::new();
    for name in names {
        write_quoted(name.as_bytes(), delimiter, &mut text);
        text.push(delimiter);
    }
    text.pop();
    text.push(b'\n');
    text
}

//! Writes typed columns as a sheet.

use std::io::Write;

use super::{SheetWriter, Value};
use crate::Result;
use crate::statistical::{Cells, ColumnStore, Kind, Variable};

/// Writes `store`, whose times are in milliseconds, to `output`. Messages call the table `name`.
///
/// # Errors
///
/// The table exceeds a limit of the format, or `output` fails.
pub fn write_columns(
    name: &str,
    store: &ColumnStore,
    output: &mut (dyn Write + Send),
) -> Result<()> {
    let (variables, mut writer) = (&store.dictionary.variables, SheetWriter::new(name)?);
    for (column, variable) in variables.iter().enumerate() {
        writer.write_cell(0, column, Value::Text(&variable.name))?;
    }
    let write_part = |(first_row, columns): (u64, Vec<Cells>)| {
        for (index, row) in (0..columns[0].len()).zip(first_row + 1..) {
            for (column, (cells, variable)) in columns.iter().zip(variables).enumerate() {
                writer.write_cell(row, column, get_value(cells, index, variable))?;
            }
        }
        Ok(())
    };
    store.map_parts(
        &store.list_columns(),
        |first_row, columns| (first_row, columns),
        write_part,
    )?;
    writer.finish(output)
}

/// Returns the element at `index` of `cells`, which belong to `variable`.
fn get_value<'a>(cells: &'a Cells, index: usize, variable: &Variable) -> Value<'a> {
    match cells {
        Cells::Strings(strings) => {
            let text = str::from_utf8(strings.value(index)).expect("text is UTF-8");
            let number = variable.has_numeric_text.then(|| parse_plain_number(text)).flatten();
            number.map_or(Value::Text(text), Value::Number)
        }
        Cells::Numbers(values) => match (variable.kind, values[index]) {
            (_, value) if value.is_nan() => Value::Empty,
            (Kind::Boolean, value) => Value::Boolean(value == 1.0),
            (Kind::Date, value) => Value::Date(value),
            (Kind::Timestamp, value) => Value::Timestamp(value),
            (Kind::Time, value) => Value::Time(value),
            (_, value) => Value::Number(value),
        },
    }
}

/// Returns the number whose shortest decimal is `text`, apart from zeros that end its fraction.
fn parse_plain_number(text: &str) -> Option<f64> {
    let number = text.parse().ok().filter(|number: &f64| number.abs() < 1e15)?;
    let shortest = match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.'),
        false => text,
    };
    (number.to_string() == shortest).then_some(number)
}

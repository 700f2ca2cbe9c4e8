//! Writes the changed cells as a table.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use sampcorr_io::{Format, Result, format_timestamp, is_formula, write_batches};

use super::audit::{Change, ChangeLog, LoggedColumn};

impl ChangeLog {
    /// Writes a table with the columns `row`, `column`, `old`, `new` and `kind` to `output` in
    /// `format`. In text, a name that a spreadsheet would evaluate starts with an apostrophe.
    ///
    /// # Errors
    ///
    /// The temporary file or `output` fails, or `format` cannot hold so many rows.
    pub fn write_table(&self, format: Format, output: &mut (dyn Write + Send)) -> Result<()> {
        let (mut columns, is_text) = (self.list_columns(), format.is_text());
        for column in columns.iter_mut().filter(|it| is_text && is_formula(it.name.as_bytes())) {
            column.name.insert(0, '\'');
        }
        let convert_changes = |changes: Vec<Change>| build_batch(&changes, &columns, is_text);
        let batches = self.iter_batches().map(|changes| changes.map(convert_changes));
        write_batches(convert_changes(Vec::new()).schema(), batches, format, output)
    }
}

/// Converts `changes` to cells of `columns`. With `is_text`, the values are formatted.
fn build_batch(changes: &[Change], columns: &[LoggedColumn], is_text: bool) -> RecordBatch {
    let build_values = |get_value: fn(&Change) -> f64| -> ArrayRef {
        let get_number = |change| Some(get_value(change)).filter(|value| !value.is_nan());
        let format_value = |change| {
            let value = get_number(change)?;
            Some(if columns[change.slot].is_temporal {
                format_timestamp(value)
            } else {
                value.to_string()
            })
        };
        match is_text {
            true => Arc::new(StringArray::from_iter(changes.iter().map(format_value))),
            false => Arc::new(Float64Array::from_iter(changes.iter().map(get_number))),
        }
    };
    let names = changes.iter().map(|change| &columns[change.slot].name);
    let kinds = changes.iter().map(|change| change.kind.to_string());
    let arrays: [(_, ArrayRef, _); _] = [
        ("row", Arc::new(Int64Array::from_iter_values(changes.iter().map(|it| it.row))), false),
        ("column", Arc::new(StringArray::from_iter_values(names)), false),
        ("old", build_values(|change| change.old), true),
        ("new", build_values(|change| change.new), true),
        ("kind", Arc::new(StringArray::from_iter_values(kinds)), false),
    ];
    RecordBatch::try_from_iter_with_nullable(arrays).expect("the arrays have the same length")
}

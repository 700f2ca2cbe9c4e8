//! Comparison of the JSON Lines reader and writer with `serde_json`.

use serde_json::{Map, Value};

use super::create_short_read_input;
use crate::table::{Hints, JsonLines};
use crate::{ColumnKind, PatchColumn, PatchSchema, ReadRequest, Rewrite, TableReader, TableWriter};

/// Checks that `bytes` are accepted if `serde_json` reads each line as an object with distinct keys,
/// and that a rewrite then changes only the values that it empties.
///
/// # Panics
///
/// Panics if a check fails.
pub fn check_json_lines(bytes: &[u8]) {
    let Ok(input) = create_short_read_input(bytes, 7) else { return };
    let table = JsonLines::open_json_lines(input, &Hints::default());
    let Some(mut objects) = parse_objects(bytes) else { return };
    let table = match table {
        Ok(table) => table,
        Err(error) => {
            let is_empty = objects.iter().all(Map::is_empty);
            return assert!(is_empty || error.to_string().contains("occurs twice"), "{error}");
        }
    };
    let Some(&source) = table.find_numeric_columns().first() else { return };
    let kinds = [ColumnKind::Edited, ColumnKind::AppendedCopy { suffix: "_copy".into() }];
    let columns = kinds.map(|kind| PatchColumn { source, kind, may_blank: true }).into();
    let rewrite = Rewrite {
        request: &ReadRequest { columns: vec![source], ..ReadRequest::default() },
        labels: &[],
        schema: &PatchSchema { columns, ..PatchSchema::default() },
        patcher: &|batch, patch| {
            patch.columns[0].edits.extend((0..batch.row_count).map(|row| (row, f64::NAN)));
            Ok(())
        },
        progress: &|_| (),
    };
    let mut output = Vec::new();
    if let Err(error) = table.write_patched(&rewrite, &mut output) {
        return assert!(error.hint().is_some(), "{error}");
    }
    let key = table.schema.field(source).name();
    for object in &mut objects {
        let old_value = object.get_mut(key).map(Value::take).unwrap_or_default();
        object.insert(format!("{key}_copy"), old_value);
    }
    assert_eq!(parse_objects(&output), Some(objects));
}

fn parse_objects(bytes: &[u8]) -> Option<Vec<Map<String, Value>>> {
    let lines = bytes.split(|byte| b"\r\n".contains(byte)).filter(|it| !it.trim_ascii().is_empty());
    lines.map(|line| serde_json::from_slice(line).ok()).collect()
}

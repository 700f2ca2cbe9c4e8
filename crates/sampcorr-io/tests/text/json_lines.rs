//! JSON Lines, with `serde_json` as the reference.

use rand::prelude::*;
use sampcorr_io::{Format, InsertedRow, Labels};
use serde_json::{Value, json};

use super::*;

#[test]
fn keys_are_columns_and_absent_values_are_missing() {
    let text = "\u{FEFF}{\"id\": 1, \"x\": 78, \"tags\": {\"x\": [5, \"}\"]}}\r\n\r\n\
        {\"\\u0078\": NaN, \"w\": \"5 kg\"}\r\n{}\r\n {\"x\":1.5e1,\"w\":null} ";
    let table = open_text(text);
    assert_eq!(table.column_names(), ["id", "x", "tags", "w"]);
    assert_eq!(table.find_numeric_columns(), [0, 1, 3]);
    assert_eq!(read_values(&*table, 1), [Some(78.0), None, None, Some(15.0)]);
    assert_eq!(read_values(&*table, 3), [None, Some(5.0), None, None]);

    let expected = text.replace(" 78", " null").replace("{}", "{\"x\": 2.5}").replace("1.5e1", "7");
    assert_eq!(replace_cells(text, 1, &[(0, f64::NAN), (2, 2.5), (3, 7.0)]), expected);
}

#[test]
fn new_values_have_the_json_type_of_their_column() {
    for (cells, expected) in [
        (["78", "80"], "5"),
        (["78.0", "80.5"], "5.0"),
        (["\"78\"", "\"80\""], "\"5\""),
        (["\"78 kg\"", "\"80 kg\""], "\"5 kg\""),
        (["\"<40\"", "80"], "5"),
        (["\"1970-01-01T00:00:00Z\"", "\"1970-01-01T00:00:09Z\""], "\"1970-01-01T00:00:05Z\""),
    ] {
        let text = String::from_iter(cells.map(|cell| format!("{{\"x\":{cell}}}\n")));
        assert_eq!(replace_cells(&text, 0, &[(1, 5.0)]), text.replace(cells[1], expected));
    }
}

#[test]
fn patches_of_a_long_file_match_patched_values() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let generate_row =
        |id| json!({"g": format!("\"{}\"", id % 3), "id": id, "x": rng.random_range(0..9)});
    let rows = Vec::from_iter((0..40_000).map(generate_row));
    let text = Vec::from_iter(rows.iter().map(Value::to_string)).join("\n");
    let columns = [ColumnKind::Edited, ColumnKind::AppendedCopy { suffix: "_new".into() }];
    let columns = columns.map(|kind| PatchColumn { source: 2, kind, may_blank: false }).into();
    let rewrite = Rewrite {
        request: &ReadRequest {
            columns: vec![2],
            label_columns: vec![0],
            ..ReadRequest::default()
        },
        labels: &[Labels::default()],
        schema: &PatchSchema {
            columns,
            drops_rows: true,
            inserts_rows: true,
            ..PatchSchema::default()
        },
        patcher: &|batch, patch| {
            for row in 0..batch.row_count {
                let id = batch.first_row as usize + row;
                patch.columns[0].edits.extend(id.is_multiple_of(2).then_some((row, 10.0)));
                patch.columns[1].edits.extend(id.is_multiple_of(5).then_some((row, 11.0)));
                patch.dropped_rows.extend(id.is_multiple_of(7).then_some(row));
                let inserted = InsertedRow {
                    reference_row: row,
                    is_after: id % 2 == 1,
                    values: vec![12.0, f64::NAN],
                };
                patch.inserted_rows.extend(id.is_multiple_of(3).then_some(inserted));
            }
            Ok(())
        },
        progress: &|_| (),
    };
    let (mut output, mut expected) = (Vec::new(), Vec::new());
    open_text(text).write_patched(&rewrite, &mut output).unwrap();
    for (id, mut row) in rows.into_iter().enumerate() {
        let inserted = id.is_multiple_of(3).then(|| json!({"g": row["g"], "x": 12, "x_new": null}));
        row["x_new"] = if id.is_multiple_of(5) { json!(11) } else { row["x"].clone() };
        row["x"] = if id.is_multiple_of(2) { json!(10) } else { row["x"].clone() };
        let mut new_rows = [inserted, (!id.is_multiple_of(7)).then_some(row)];
        new_rows.rotate_left(id % 2);
        expected.extend(new_rows.into_iter().flatten());
    }
    let lines = str::from_utf8(&output).unwrap().lines();
    assert!(lines.map(|line| serde_json::from_str::<Value>(line).unwrap()).eq(expected));
}

#[test]
fn conversion_to_csv_keeps_every_value() {
    let text = "{\"x\":1,\"big\":123456789012345678901,\"ok\":true}\n{\"x\":2,\"list\":[1,2]}\n";
    let table = open_with(text, &Settings { output: Format::Csv, ..Settings::default() }).unwrap();
    let mut output = Vec::new();
    with_edits((0, ColumnKind::Edited), &[(1, 3.0)], |it| table.write_patched(it, &mut output))
        .unwrap();
    assert_eq!(output, b"x,big,ok,list\n1,123456789012345678901,true,\n3,,,\"[1,2]\"\n");
}

#[test]
fn invalid_json_is_an_error_with_its_line() {
    let long_prefix = "{\"x\": 1}\n".repeat(50_000);
    for (text, expected) in [
        (long_prefix + "{\"x\": 1,}", "line 50001: expected a key in double quotes at character 9"),
        ("{\"x\": 1}\n\n{\"x\": 01}".into(), "line 3: expected a JSON value"),
        ("{\"x\": 1}\n{\"x\": 2".into(), "line 2: expected a comma or a closing brace"),
        ("{\"x\": 1}{\"x\": 2}".into(), "line 1: expected the end of the line"),
        ("{\"x\": 1, \"x\": 2}".into(), "line 1: the key \"x\" occurs twice"),
        ("[\n  {\"x\": 1}\n]".into(), "line 1: this is a JSON document"),
        ("// rows\n{\"x\": 1}".into(), "line 1: expected an object"),
        ("{}".into(), "has only empty JSON objects"),
    ] {
        let message = open_with(text, &Settings::default()).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

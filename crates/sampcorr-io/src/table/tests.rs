//! Properties that need chunks smaller than real ones.

use std::io::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::oracle::{check_json_lines, check_numbers, check_rows, check_table};
use super::*;
use crate::{ColumnKind, InsertedRow, PatchColumn, PatchSchema, Rewrite, TableWriter};

fn create_file(content: &[u8]) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content).unwrap();
    file
}

fn run_on_threads<T: Send>(threads: usize, job: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(job)
}

fn create_config(cases: u32) -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(create_config(600))]

    #[test]
    fn rows_and_cells_match_csv_crate(
        tokens in vec(
            select(vec!["\"", "\"", "\"\"", ",", ",", "\n", "\r", "\r\n", "a", "7", "abcdefghijklmnopq"]),
            0..150,
        ),
        filler in select(vec![0, 0, 0, 1100]),
        chunk_bytes in prop_oneof![1..12_usize, 1..400_usize],
        threads in 1..4_usize,
    ) {
        let text = tokens.concat().replacen("q", &"q".repeat(filler), 2).into_bytes();
        // A stream is cut as it comes only if its end is some way off.
        let text = [text, vec![b'\n'; 9 * filler]].concat();
        run_on_threads(threads, || check_rows(&text, chunk_bytes));
    }

    #[test]
    fn rewrite_changes_only_patched_cells_or_fails(
        tokens in vec(select(vec!["9", "9", "1,5", "1.234", "\"", "x", ",", ";", " ", "\n", "\n", "\r\n", "Total"]), 0..60),
        chunk_bytes in 1..50_usize,
        choices in 0..30_usize,
    ) {
        check_table(tokens.concat().as_bytes(), chunk_bytes, choices);
    }

    #[test]
    fn json_lines_match_serde_json(
        text in r#"(\{ ?("[abc]" ?: ?(9|-1\.5e1|null|"9 kg"|"\\"\}"|\[\{"a":1\}\]),){0,2}("[ad]":[9x])? ?\}(\n|\r\n|\r|\n \n)){1,3}"#,
    ) {
        check_json_lines(text.trim_end().as_bytes());
    }

    #[test]
    fn formatted_dates_round_trip(
        text in "([0-3]?[0-9][-/.][01]?[0-9][-/.][0-9]{4}|[0-9]{4}-[01][0-9]-[0-3][0-9]|[0-2][0-9] ?(may|SEP|June) ?[0-9]{4})\
            ([T ][01]?[0-9]:[0-5][0-9](:[0-5][0-9](\\.[0-9]{1,9})?)?( [AP]M)?(Z|[-+][01][0-9]:30)?)?",
        order: u8,
    ) {
        check_numbers(text.as_bytes(), order, 0.0);
    }

    #[test]
    fn formatted_numbers_round_trip(
        text in "([-+(\" ]?[$€]?-?[0-9]{0,4}([., ][0-9]{3}){0,2}[.,]?[0-9]{0,12}(e-?[0-9]{1,3})?( kr| kg|%|m2| °C)?[)\" ]?\n){0,20}",
        notation: u8,
        value: f64,
    ) {
        check_numbers(text.as_bytes(), notation, value);
    }
}

/// A patch of one row: optional edits of three columns, and whether it is dropped and has a new row
/// before and after it.
type RowPatch = ([Option<f64>; 3], [bool; 3]);

/// Edits the columns 1 and 2, appends a copy of each, and appends the row index as a float.
fn apply_row_patches(
    text: &str,
    patches: &[RowPatch],
    chunk_bytes: usize,
    threads: usize,
) -> String {
    let hints = Hints { delimiter: Some(b','), header: Some(true), ..Hints::default() };
    let mut table = Table::open(create_file(text.as_bytes()).path(), &hints).unwrap();
    table.layout.body.chunk_bytes = chunk_bytes;
    let columns = [
        (2, ColumnKind::AppendedCopy { suffix: "_a".into() }),
        (2, ColumnKind::Edited),
        (1, ColumnKind::Edited),
        (1, ColumnKind::AppendedFloats { suffix: "_b".into() }),
        (1, ColumnKind::AppendedCopy { suffix: "_c".into() }),
    ];
    let columns =
        columns.map(|(source, kind)| PatchColumn { source, kind, may_blank: true }).into();
    let rewrite = Rewrite {
        request: &ReadRequest {
            columns: vec![1, 2],
            label_columns: vec![0],
            ..ReadRequest::default()
        },
        labels: &[Labels::default()],
        schema: &PatchSchema {
            columns,
            drops_rows: true,
            inserts_rows: true,
            ..Default::default()
        },
        patcher: &|batch, patch| {
            for row in 0..batch.row_count {
                let index = batch.first_row as usize + row;
                let (edits, [is_dropped, has_before, has_after]) = patches[index];
                for (column, edit) in patch.columns.iter_mut().zip(edits) {
                    column.edits.extend(edit.map(|value| (row, value)));
                }
                patch.columns[3].values.push(index as f64);
                patch.dropped_rows.extend(is_dropped.then_some(row));
                for is_after in
                    has_before.then_some(false).into_iter().chain(has_after.then_some(true))
                {
                    let values = vec![11.0, f64::NAN, 12.0, 13.0, 14.0];
                    patch.inserted_rows.push(InsertedRow { reference_row: row, is_after, values });
                }
            }
            Ok(())
        },
        progress: &|_| (),
    };
    let mut output = Vec::new();
    run_on_threads(threads, || table.write_patched(&rewrite, &mut output)).unwrap();
    String::from_utf8(output).unwrap()
}

/// Returns the trimmed cells of the non-blank rows of `text`, without trailing empty ones.
fn parse_rows(text: &str) -> Vec<Vec<String>> {
    let mut builder = csv::ReaderBuilder::new();
    let reader =
        builder.has_headers(false).flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes());
    let rows =
        reader.into_records().map(|row| trim_row(row.unwrap().iter().map(String::from).collect()));
    rows.filter(|row| !row.is_empty()).collect()
}

fn trim_row(mut row: Vec<String>) -> Vec<String> {
    while row.pop_if(|cell| cell.is_empty()).is_some() {}
    row
}

proptest! {
    #![proptest_config(create_config(300))]

    #[test]
    fn multi_column_patches_match_reference_for_any_chunk_size(
        rows in vec((
            select(vec!["a", " a", "\"a\"", "b"]),
            select(vec!["5", "\"7\"", " 99 ", "", "NA", "x", "\"\""]),
            select(vec![",6,z", ",\"8\",5\" pipe", ",,\"two\r\nlines, \"\"quoted\"\"\"", ",6", ",", "", ",6,z,,"]),
            select(vec!["\n", "\r\n", "\r", "\n\n", "\r\n \r\n", "\n,,,\n"]),
            (
                proptest::array::uniform3(select(vec![None, None, None, Some(41.0), Some(f64::NAN)])),
                proptest::array::uniform3(proptest::bool::weighted(0.15)),
            ),
        ), 0..40),
        chunk_bytes in 1..200_usize,
    ) {
        let mut text = "\"g\",x,y,note\na,5,6,z\nb,6,5,z\n".to_owned();
        let mut patches = vec![RowPatch::default(); 2];
        for (group, x, rest, line_end, patch) in rows {
            text += &format!("{group},{x}{rest}{line_end}");
            patches.push(patch);
        }
        let output = apply_row_patches(&text, &patches, 1 << 18, 1);
        prop_assert_eq!(&apply_row_patches(&text, &patches, chunk_bytes, 3), &output);

        let to_row = |cells: &[&str]| Vec::from_iter(cells.iter().map(|&cell| cell.to_owned()));
        let mut expected = vec![to_row(&["g", "x", "y", "note", "y_a", "x_b", "x_c"])];
        for (index, mut row) in parse_rows(&text).into_iter().skip(1).enumerate() {
            let (edits, [is_dropped, has_before, has_after]) = patches[index];
            let new_row = to_row(&[&row[0], "12", "", "", "11", "13", "14"]);
            row.resize(4, String::new());
            row.extend([row[2].clone(), index.to_string(), row[1].clone()]);
            for (column, edit) in [4, 2, 1].into_iter().zip(edits) {
                if let Some(value) = edit {
                    row[column] = if value.is_nan() { String::new() } else { value.to_string() };
                }
            }
            expected.extend(has_before.then(|| new_row.clone()));
            expected.extend((!is_dropped).then(|| trim_row(row)));
            expected.extend(has_after.then_some(new_row));
        }
        prop_assert_eq!(parse_rows(&output), expected, "{:?}", output);
    }
}

#[test]
fn multi_column_patch_preserves_other_bytes() {
    let text = "g,\"x\",y,note\r\n a,\"5\", 6 ,007\r\n\r\nb,6\r\nc,7,8,\"q\"\"\"\r\nd,8,5,z";
    let patches = [
        ([None, Some(1.0), Some(2.0)], [false; 3]),
        ([Some(3.0), Some(4.0), None], [false; 3]),
        RowPatch::default(),
        ([None; 3], [true, false, true]),
    ];
    let expected = "g,\"x\",y,note,y_a,\"x_b\",\"x_c\"\r\n a,\"2\", 1 ,007, 6 ,0,\"5\"\r\n\r\n\
        b,6,4,,3,1,6\r\nc,7,8,\"q\"\"\",8,2,7\r\nd,12,,,11,13,14\r\n";
    assert_eq!(apply_row_patches(text, &patches, 1 << 18, 1), expected);
}

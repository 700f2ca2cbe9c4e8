//! The same values and seed give the same repaired column in every format.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Date32Array, Int64Array, RecordBatch};
use arrow_schema::DataType::{self, *};

use crate::fixtures::{build_array, build_sheet_xml, build_workbook, build_writer_properties};
use crate::{ACTIONS, TestDirectory, generate_heights};

const ROW_COUNT: usize = 9000;

fn build_table(values: &[Option<f64>], data_type: &DataType) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..values.len() as i64));
    let sites: Vec<_> =
        (0..values.len()).map(|row| Some(row as f64 % 3.0).filter(|&value| value > 0.0)).collect();
    RecordBatch::try_from_iter([
        ("id", ids),
        ("site", build_array(&sites, &Utf8)),
        ("x", build_array(values, data_type)),
    ])
    .unwrap()
}

/// Asserts that `file` and `reference` have equal columns. CSV stores weights to 12 digits only.
#[track_caller]
fn assert_same_columns(directory: &TestDirectory, file: &str, reference: &str, case: &str) {
    let (columns, expected) = (directory.read_numbers(file), directory.read_numbers(reference));
    assert_eq!(columns.len(), expected.len(), "{case}");
    for ((name, values), (expected_name, expected)) in columns.into_iter().zip(expected) {
        let tolerance = if name.ends_with("_weight") { 1e-10 } else { 0.0 };
        let differs = |(a, b): (&Option<f64>, &Option<f64>)| {
            a.zip(*b).map_or(a != b, |(a, b)| (a - b).abs() > tolerance)
        };
        let first_difference =
            values.iter().zip(&expected).enumerate().find(|&(_, pair)| differs(pair));
        assert_eq!(
            (&name, values.len(), first_difference),
            (&expected_name, expected.len(), None),
            "{case}"
        );
    }
}

fn build_dictionary_type(value_type: DataType) -> DataType {
    Dictionary(Int16.into(), value_type.into())
}

#[test]
fn repair_of_every_column_type_matches_csv() {
    let integer_types = [
        Int8,
        Int16,
        Int32,
        Int64,
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        build_dictionary_type(Int32),
        Decimal128(5, 0),
    ];
    let decimal_types = [Decimal32(4, 1), Decimal64(12, 3), Decimal128(38, 18), Decimal256(60, 30)];
    let float_and_text_types = [
        Float16,
        Float32,
        Float64,
        Utf8,
        LargeUtf8,
        Utf8View,
        build_dictionary_type(Utf8),
        build_dictionary_type(Float32),
    ];
    let directory = TestDirectory::new();
    for (divisor, data_types) in [
        (1.0, integer_types.to_vec()),
        (10.0, [&decimal_types[..], &float_and_text_types].concat()),
    ] {
        let values: Vec<_> =
            generate_heights(ROW_COUNT).into_iter().map(|height| Some(height? / divisor)).collect();
        directory.write_csv("in.csv", &build_table(&values, &Utf8));
        let repair = |input, output| {
            directory
                .run_successfully(&format!(
                    "repair {input} -c x --shape unimodal --seed 5 --json -o {output}"
                ))
                .parse_json()
        };
        let report = repair("in.csv", "out.csv");
        assert!(report["results"][0]["rows_changed"].as_u64() > Some(1000));
        for (data_type, row_group_size) in
            data_types.iter().zip([ROW_COUNT, 8192, 999, 50].into_iter().cycle())
        {
            directory.write_parquet(
                "in.parquet",
                &build_table(&values, data_type),
                build_writer_properties(row_group_size),
            );
            assert_eq!(
                repair("in.parquet", "out.parquet")["results"],
                report["results"],
                "{data_type}"
            );
            assert_same_columns(&directory, "out.parquet", "out.csv", &data_type.to_string());
            assert_eq!(directory.read_parquet("out.parquet").0.column(3).data_type(), data_type);
        }
    }
}

/// Compares every action, input format and output format with CSV, for `repair` and for `apply`.
fn assert_all_formats_agree(table: &RecordBatch, columns: &str, options: &str) {
    let directory = TestDirectory::new();
    directory.write_csv("in.csv", table);
    directory.write_parquet("in.parquet", table, build_writer_properties(table.num_rows() / 3));
    directory.write("in.xlsx", build_workbook(&[("data", &build_sheet_xml(table))], ""));
    let options = format!("-c x --shape unimodal --seed 3 {columns} {options}");
    directory.run_successfully(&format!("fit in.csv {options} -o csv.json"));
    for action in ACTIONS {
        directory.run_successfully(&format!(
            "repair in.csv {options} --action {action} -o {action}.csv"
        ));
    }
    for input in ["in.csv", "in.parquet", "in.xlsx"] {
        directory.run_successfully(&format!("fit {input} {options} -o model.json"));
        assert_eq!(directory.read_text("model.json"), directory.read_text("csv.json"), "{input}");
        for (action, output) in
            ACTIONS.iter().flat_map(|action| [(action, "out.csv"), (action, "out.parquet")])
        {
            for command in [
                format!("repair {input} {options}"),
                format!("apply model.json {input} --seed 3 {columns}"),
            ] {
                let command = format!("{command} --action {action} -o {output}");
                directory.run_successfully(&command);
                assert_same_columns(&directory, output, &format!("{action}.csv"), &command);
            }
        }
    }
}

#[test]
fn formats_agree_for_every_action_with_groups() {
    assert_all_formats_agree(&build_table(&generate_heights(3000), &Int32), "--by site", "");
}

#[test]
fn formats_agree_for_every_action_on_frequency_table() {
    // The table lacks the value 58, which the repair adds, and has a row with a missing count.
    let values = (40..=80).filter(|&value| value != 58).chain([120, 61]).map(f64::from);
    let compute_count = |value: f64| {
        if value == 120.0 {
            300.0
        } else {
            (400.0 * (-(value - 60.0).powi(2) / 72.0).exp()).round()
        }
    };
    let mut counts: Vec<_> = values.clone().map(|value| Some(compute_count(value))).collect();
    *counts.last_mut().unwrap() = None;
    let rows = build_table(&values.map(Some).collect::<Vec<_>>(), &Int16);
    let columns = ["id", "x"].map(|name| (name, rows[name].clone()));
    let extra_columns = [
        ("site", build_array(&vec![Some(7.0); counts.len()], &Int8)),
        ("n", build_array(&counts, &UInt32)),
    ];
    let table = RecordBatch::try_from_iter(columns.into_iter().chain(extra_columns)).unwrap();
    assert_all_formats_agree(&table, "--counts n --by site", "--fix all");
}

#[test]
fn group_labels_match_their_text_representation() {
    let group_values: Vec<_> = (0..2000).map(|row| [Some(1.0), Some(2.5), None][row % 3]).collect();
    let cases: [(ArrayRef, [&str; 2]); 6] = [
        (build_array(&group_values, &Float32), ["1", "2.5"]),
        (build_array(&group_values, &Decimal128(5, 2)), ["1", "2.50"]),
        (build_array(&group_values, &build_dictionary_type(Utf8)), ["1", "2.5"]),
        (
            Arc::new(Int64Array::from_iter(
                group_values.iter().map(|value| Some(-((*value)? as i64))),
            )),
            ["-2", "-1"],
        ),
        (
            Arc::new(BooleanArray::from_iter(
                group_values.iter().map(|value| Some((*value)? > 2.0)),
            )),
            ["false", "true"],
        ),
        (
            Arc::new(Date32Array::from_iter(
                group_values.iter().map(|value| Some((*value)? as i32)),
            )),
            ["1970-01-02", "1970-01-03"],
        ),
    ];
    let directory = TestDirectory::new();
    for (labels, [first, second]) in cases {
        let table = RecordBatch::try_from_iter([
            ("g", labels),
            ("x", build_array(&generate_heights(2000), &Int32)),
        ])
        .unwrap();
        directory.write_parquet("in.parquet", &table, build_writer_properties(700));
        let report = directory.run("check in.parquet -c x --by g --json").parse_json();
        let results = report["results"].as_array().unwrap().iter();
        let mut groups: Vec<_> = results.map(|result| result["group"].as_str().unwrap()).collect();
        groups.sort_by_key(|group| group.is_empty());
        assert_eq!(groups, [first, second, ""]);
    }
}

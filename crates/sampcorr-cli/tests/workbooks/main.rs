//! Workbooks, through the command. A CSV file of the same values is the reference.

mod builder;
mod cells;
#[path = "../common/mod.rs"]
mod common;
mod errors;
mod layouts;

use rand::prelude::*;
use rand_distr::Normal;

use builder::{build_workbook, format_row};
use common::TestDirectory;

/// Returns the cells of a header and `row_count` rows, each a name and a height. Some heights are
/// missing, some are rounded to a multiple of 5, and some are the sentinel 120.
fn generate_table(row_count: usize) -> Vec<[String; 2]> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let generate_row = |index| {
        let height: f64 = rng.sample(Normal::new(60.0, 6.0).unwrap());
        let cell = match rng.random_range(0..100) {
            0..3 => String::new(),
            3..8 => "120".into(),
            8..30 => ((height / 5.0).round() * 5.0).to_string(),
            _ => height.round().to_string(),
        };
        [format!("p{index}"), cell]
    };
    let header = ["name", "height"].map(String::from);
    [header].into_iter().chain((0..row_count).map(generate_row)).collect()
}

/// Concatenates the text that `format` gives for the index and the cells of each row of `table`.
fn format_rows(table: &[[String; 2]], format: impl Fn(usize, &[&str]) -> String) -> String {
    table.iter().enumerate().map(|(index, [name, value])| format(index, &[name, value])).collect()
}

/// Returns the XML of the rows of `table`, starting at cell A1.
fn format_plain_rows(table: &[[String; 2]]) -> String {
    format_rows(table, |index, cells| format_row(index + 1, cells))
}

/// Converts `workbook` to CSV by a repair of its column `x`. Returns the CSV and the report.
#[track_caller]
fn convert_to_csv(workbook: &[u8]) -> (String, String) {
    let directory = TestDirectory::new();
    directory.write("in.xlsx", workbook);
    let run = directory.run("repair in.xlsx -c x --shape unimodal --action replace -o out.csv");
    assert_eq!(run.status, 0, "{}", run.stderr);
    (directory.read_text("out.csv"), run.stdout_text())
}

/// Returns the results of `check` on a file with `content`.
#[track_caller]
fn check_file(content: impl AsRef<[u8]>, options: &str) -> serde_json::Value {
    let directory = TestDirectory::new();
    directory.write("input", content);
    directory.run(&format!("check input --json {options}")).parse_json()["results"].clone()
}

/// Asserts that a repair of `workbook` fails with `expected_message` and writes no output.
#[track_caller]
fn assert_rejected(workbook: &[u8], options: &str, expected_message: &str) {
    let directory = TestDirectory::new();
    directory.write("input", workbook);
    let run =
        directory.run(&format!("repair input -c height --shape unimodal -o out.csv {options}"));
    assert!(run.status == 2 && run.stderr.contains(expected_message), "{}", run.stderr);
    assert!(!directory.path("out.csv").exists());
}

/// Returns a workbook with one worksheet, whose XML is `worksheet`.
fn build_single_sheet(worksheet: &str) -> Vec<u8> {
    build_workbook(&[("s", worksheet)], "", &[])
}

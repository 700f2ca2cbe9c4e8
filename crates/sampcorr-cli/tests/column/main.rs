//! End-to-end tests of `check`, `repair`, `fit`, `apply` and `sample`.

#[path = "../common/mod.rs"]
mod common;
mod conformance;
mod model;
mod options;
mod plots;
mod real_data;
mod report;
mod rules;
mod tables;

use common::TestDirectory;
use serde_json::Value;

/// Creates a temporary directory with the case `survey.csv`.
fn copy_survey() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("survey.csv", read_case("survey.csv"));
    directory
}

/// Creates a temporary directory with `examples/survey.csv`.
fn copy_example() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("survey.csv", include_str!("../../../../examples/survey.csv"));
    directory
}

/// Reads one of the generated inputs in `tests/cases`.
fn read_case(file: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/cases/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Reads the column `name` of a CSV `file`, with NaN for each cell that is not a number.
fn read_column(directory: &TestDirectory, file: &str, name: &str) -> Vec<f64> {
    let mut reader = csv::Reader::from_path(directory.path(file)).unwrap();
    let index = reader.headers().unwrap().iter().position(|header| header == name).unwrap();
    reader.records().map(|row| row.unwrap()[index].parse().unwrap_or(f64::NAN)).collect()
}

/// Formats each finding of `result` as "sentinel 99", "deficit 4..4.1" or "heaping 5".
fn format_findings(result: &Value) -> Vec<String> {
    let format_finding =
        |finding: &Value| match (&finding["base"], &finding["from"], &finding["to"]) {
            (Value::Null, from, to) if from == to => {
                format!("{} {from}", finding["kind"].as_str().unwrap())
            }
            (Value::Null, from, to) => {
                format!("{} {from}..{to}", finding["kind"].as_str().unwrap())
            }
            (base, ..) => format!("heaping {base}"),
        };
    result["findings"].as_array().unwrap().iter().map(format_finding).collect()
}

fn to_f64(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

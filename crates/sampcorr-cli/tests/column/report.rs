//! The report of a whole table in the terminal and as JSON, and the options that it recommends.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::process::Command;

use serde_json::Value;

use crate::common::TestDirectory;
use crate::{copy_example, read_column};

/// Returns the column, the kind and the first value of each repaired finding in `report`.
pub fn list_repaired_findings(report: &Value) -> BTreeSet<(String, String, String)> {
    let results = report["results"].as_array().unwrap().iter();
    let findings = results.flat_map(|result| {
        result["findings"].as_array().unwrap().iter().map(move |finding| (result, finding))
    });
    let to_key = |(result, finding): (&Value, &Value)| {
        let get_text = |value: &Value| value.as_str().unwrap().to_owned();
        (get_text(&result["column"]), get_text(&finding["kind"]), finding["from"].to_string())
    };
    findings.filter(|(_, finding)| finding["repaired"] == true).map(to_key).collect()
}

/// Returns the words of the line of the overview in `text` that describes `column`.
fn find_row<'a>(text: &'a str, column: &str) -> Vec<&'a str> {
    let rows = text.lines().skip(4).map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.into_iter().find(|words| words.iter().take(2).any(|&word| word == column)).unwrap()
}

/// Returns the options in each hint of the whole-table report `text`.
fn list_hints(text: &str) -> Vec<String> {
    let parse_hint = |line: &str| {
        let hint = line.trim().rsplit("; ").next().filter(|hint| hint.starts_with("--"))?;
        let verbs = [" imputes ", " blanks ", " converts ", " fills ", " repairs "];
        Some(verbs.iter().find_map(|verb| hint.split_once(verb))?.0.replace(" with ", " "))
    };
    text.lines().filter_map(parse_hint).collect()
}

/// Runs `sampcorr` with the `arguments` as a shell parses them, and returns its JSON report.
fn run_in_shell(directory: &TestDirectory, arguments: &str) -> Value {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("\"$0\" {arguments} --json"), env!("CARGO_BIN_EXE_sampcorr")]);
    let output = shell.current_dir(directory.path("")).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn overview_matches_the_output() {
    let directory = copy_example();
    let text = directory.run("repair survey.csv -o out.csv --seed 3").stdout_text();
    assert!(text.starts_with("survey.csv: repaired 4 of 9 columns; "), "{text}");
    let last_line = format!(
        "sampcorr {}, seed 3: sampcorr repair survey.csv -o out.csv --seed 3\n",
        env!("CARGO_PKG_VERSION")
    );
    assert!(text.ends_with(&last_line), "{text}");
    assert!(text.lines().nth(4).unwrap().starts_with("● height"), "{text}");
    for (column, role) in [("height", "measurement"), ("health", "category")] {
        let [old, new] = [column, &format!("{column}_repaired")]
            .map(|name| read_column(&directory, "out.csv", name));
        let change_count = old.iter().zip(&new).filter(|(old, new)| old != new).count();
        let row = find_row(&text, column);
        let [.., count, _, before, "->", after] = row[..] else { panic!("{row:?}") };
        assert_eq!((row[2], row[3], count), (role, "0%", &*change_count.to_string()));
        for (printed, values) in [(before, old), (after, new)] {
            let values: Vec<f64> = values.into_iter().filter(|value| !value.is_nan()).collect();
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            assert!((printed.parse::<f64>().unwrap() / mean - 1.0).abs() < 1e-3, "{row:?}");
        }
    }
    assert_eq!((find_row(&text, "hours")[0], find_row(&text, "pulse")[0]), ("○", "pulse"));
    assert_eq!(text.matches("sampling_weight").count(), 1, "{text}");
    assert!(text.contains("blanked 28 cells (0.9%) of code 9\n"), "{text}");
}

#[test]
fn json_has_roles_confidences_and_factors() {
    let directory = TestDirectory::new();
    let to_row = |index: i32| match (index % 40, 600 + index * 37 % 101 + index * 53 % 97) {
        (0, tenths) => format!("{tenths}\n"),
        (_, tenths) => format!("{}\n", f64::from(tenths) / 10.0),
    };
    directory.write("in.csv", "mass\n".to_owned() + &(0..2000).map(to_row).collect::<String>());
    let report = directory.run("repair in.csv -o out.csv --fix scale --json").parse_json();
    let (result, finding) = (&report["results"][0], &report["results"][0]["findings"][0]);
    assert!(result["role"] == "measurement" && result["predictors"] == serde_json::json!([]));
    assert!(finding["kind"] == "scale" && finding["factor"] == 0.1, "{finding}");
    assert!(finding["treatment"] == "rescale" && finding["reason"].is_string());
    assert!(["confirmed", "suspected"].contains(&finding["confidence"].as_str().unwrap()));
}

#[test]
fn each_hint_repairs_its_column_and_keeps_the_other_repairs() {
    let directory = copy_example();
    let table = directory.read_text("survey.csv");
    directory.write("survey.csv", table.replacen("hours", "-it's $hours=1", 1));
    let command = "repair survey.csv -o out.csv";
    let hints = list_hints(&directory.run(command).stdout_text());
    let default_repairs = list_repaired_findings(&run_in_shell(&directory, command));
    let mut columns = BTreeSet::new();
    for hint in &hints {
        let repairs =
            list_repaired_findings(&run_in_shell(&directory, &format!("{command} {hint}")));
        let added =
            BTreeSet::from_iter(repairs.difference(&default_repairs).map(|it| it.0.clone()));
        assert!(repairs.is_superset(&default_repairs) && added.len() == 1, "{hint}: {repairs:?}");
        columns.extend(added);
    }
    assert!(
        ["-it's $hours=1", "age", "height"].iter().all(|&it| columns.contains(it)),
        "{hints:?}"
    );
}

#[test]
fn hint_for_a_large_excess_raises_the_change_limit() {
    let directory = TestDirectory::new();
    let to_row = |index: i32| {
        let value = index * 37 % 41 + index * 53 % 43 + index * 11 % 47;
        format!("{},{value}\n", if index % 4 == 0 { 43 } else { value })
    };
    directory.write("in.csv", "x,y\n".to_owned() + &(0..4000).map(to_row).collect::<String>());
    let hints = list_hints(&directory.run("check in.csv").stdout_text());
    let hint = hints.iter().find(|hint| hint.contains("x=confirmed,excess")).unwrap();
    let report = run_in_shell(&directory, &format!("repair in.csv -o out.csv {hint}"));
    assert!(report["results"][0]["rows_changed"].as_u64().unwrap() > 800, "{hint}");
}

#[test]
fn fail_on_confirmed_ignores_suspected_findings() {
    let directory = copy_example();
    for (arguments, expected) in [
        ("-c hours", 1),
        ("-c hours --fail-on any", 1),
        ("-c hours --fail-on confirmed", 0),
        ("--fail-on confirmed", 1),
        ("-c pulse", 0),
    ] {
        assert_eq!(
            directory.run(&format!("check survey.csv {arguments}")).status,
            expected,
            "{arguments}"
        );
    }
}

#[test]
fn wide_table_has_a_short_text_report_and_a_small_page() {
    let (directory, column_count) = (TestDirectory::new(), 1000);
    let mut text = Vec::from_iter((0..column_count).map(|index| format!("q{index}"))).join(",");
    for row in 0..200 {
        for column in 0..column_count {
            let value = if column % 2 == 0 && row % 25 == 0 { 99 } else { 1 + (row + row / 7) % 5 };
            write!(text, "{}{value}", if column == 0 { '\n' } else { ',' }).unwrap();
        }
    }
    directory.write("wide.csv", text);
    let text = directory.run("repair wide.csv -o out.csv --report report.html").stdout_text();
    assert!(text.starts_with("wide.csv: repaired 500 of 1,000 columns\n"), "{text}");
    assert!(text.contains("920 more columns: 420 with changes and 500 without findings"), "{text}");
    assert!(text.lines().count() < 260, "{text}");
    let page = directory.read_text("report.html");
    assert!(
        page.matches("<tr><th>").count() == 1 + column_count && page.len() < 700_000,
        "{}",
        page.len()
    );
}

#[test]
fn findings_of_groups_are_pooled_in_the_row_of_their_column() {
    let directory = copy_example();
    let text = directory.run("repair survey.csv --by sex -o out.csv").stdout_text();
    assert!(text.contains("3,000 rows in 2 groups"), "{text}");
    assert!(text.contains("imputed 211 cells (7.0%) of code 999"), "{text}");
}

#[test]
fn dates_are_reported_and_written_to_rules_as_dates() {
    let directory = TestDirectory::new();
    let to_row = |index: i32| match index % 25 {
        0 => "1900-01-01\n".into(),
        _ => format!("{}-{:02}-{:02}\n", 2001 + index % 7, 1 + index * 5 % 12, 1 + index / 3 % 28),
    };
    directory.write("in.csv", "born\n".to_owned() + &(0..2000).map(to_row).collect::<String>());
    let text = directory.run("check in.csv --write-rules rules.toml").stdout_text();
    for expected in ["sentinel  1900-01-01", "from 2001-01-", "2004-01-01", "-> 2004-0", " days"] {
        assert!(text.contains(expected), "{expected}: {text}");
    }
    assert!(directory.read_text("rules.toml").contains(" = [\"1900-01-01\"]"));
    directory.run("repair in.csv --rules rules.toml --action replace -o out.csv");
    assert!(!directory.read_text("out.csv").contains("1900"));
}

#[test]
fn imputed_cells_name_their_predictors_and_missing_cells_are_counted() {
    let directory = copy_example();
    directory.write("survey.csv", directory.read_text("survey.csv").replace(",999,", ",,"));
    let command = "repair survey.csv --fix height=missing -o out.csv";
    let text = directory.run(&format!("{command} --report report.html")).stdout_text();
    let result = &directory.run(&format!("{command} --json")).parse_json()["results"][1];
    let name = result["predictors"][0]["column"].as_str().unwrap();
    let percent =
        format!("{:.0}% of its variance", 100.0 * crate::to_f64(&result["explained_variance"]));
    assert!(["sex", "weight"].contains(&name), "{result}");
    for report in [text, directory.read_text("report.html")] {
        for expected in
            ["imputed 211 missing cells (7.0%)", &format!("drawn given {name}"), &percent]
        {
            assert!(report.contains(expected), "{expected}: {report}");
        }
    }
}

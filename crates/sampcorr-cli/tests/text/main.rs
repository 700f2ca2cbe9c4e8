//! End-to-end tests of units, censored cells, dates, and the text formats other than CSV.

#[path = "../common/mod.rs"]
mod common;

use common::TestDirectory;
use serde_json::Value;

/// Creates a temporary directory with the generated `files` of `tests/cases`.
fn copy_cases(files: &[&str]) -> TestDirectory {
    let directory = TestDirectory::new();
    for file in files {
        let path = format!("{}/tests/cases/{file}", env!("CARGO_MANIFEST_DIR"));
        directory.write(file, std::fs::read(path).unwrap());
    }
    directory
}

/// Runs the command with `args`, which must succeed, and returns its JSON report.
fn run_report(directory: &TestDirectory, args: &str) -> Value {
    let output = directory.run(&format!("{args} --json"));
    assert_eq!(output.status, 0, "{args}: {}", output.stderr);
    output.parse_json()
}

/// Returns the lines of `old_file` and `new_file` that differ.
fn list_changed_lines(
    directory: &TestDirectory,
    old_file: &str,
    new_file: &str,
) -> Vec<(String, String)> {
    let [old, new] = [old_file, new_file].map(|file| directory.read_text(file));
    assert_eq!(old.lines().count(), new.lines().count());
    let lines = old.lines().zip(new.lines()).filter(|(old, new)| old != new);
    lines.map(|(old, new)| (old.into(), new.into())).collect()
}

fn parse_last_number(line: &str) -> u32 {
    line.rsplit(|it: char| !it.is_ascii_digit()).find(|it| !it.is_empty()).unwrap().parse().unwrap()
}

#[test]
fn every_text_format_gets_the_same_repair() {
    let files = ["aligned.txt", "r_write_table.txt", "rows.jsonl"];
    let directory = copy_cases(&files);
    let repairs = files.map(|file| {
        let args = format!("repair {file} -c x --shape unimodal --seed 1");
        run_report(&directory, &format!("{args} --action replace -o new-{file}"));
        let changes = list_changed_lines(&directory, file, &format!("new-{file}"));
        assert!(
            changes.len() == 30 && changes.iter().all(|(old, _)| parse_last_number(old) == 999)
        );
        assert!(file != "aligned.txt" || changes.iter().all(|(old, new)| old.len() == new.len()));
        for output in [&format!("added-{file}"), "added.parquet", "added.csv.gz", "added.ndjson"] {
            run_report(&directory, &format!("{args} -o {output}"));
            let report = run_report(&directory, &format!("check {output} -c x_repaired"));
            assert_eq!(report["results"][0]["rows"], 600, "{file} to {output}");
        }
        Vec::from_iter(changes.iter().map(|(_, new)| parse_last_number(new)))
    });
    assert!(repairs.iter().all(|values| *values == repairs[0]));
}

#[test]
fn censored_cells_are_kept_and_count_in_the_imputed_distribution() {
    let directory = copy_cases(&["below_limit.csv"]);
    let (mut imputed_count, mut below_count) = (0, 0);
    run_report(&directory, "fit below_limit.csv -c x --shape unimodal -o model.json");
    for seed in 0..10 {
        let command =
            ["repair below_limit.csv -c x --shape unimodal", "apply model.json below_limit.csv"]
                [seed % 2];
        run_report(&directory, &format!("{command} --seed {seed} --action replace -o new.csv"));
        for (old, new) in list_changed_lines(&directory, "below_limit.csv", "new.csv") {
            assert!(old.ends_with(",999"), "{old}");
            imputed_count += 1;
            below_count += i32::from(parse_last_number(&new) < 40);
        }
    }
    // 111 of the 570 valid rows are censored, so the count has mean 58 and standard deviation 7.
    assert!(
        imputed_count == 300 && (37..80).contains(&below_count),
        "{below_count} of {imputed_count}"
    );
}

/// Writes `people.csv`, in which every 20th date of birth is a placeholder, and every third on a 1st.
fn write_people(directory: &TestDirectory) {
    let format_row = |id: u32| {
        let day = if id.is_multiple_of(3) { 1 } else { 1 + id * 11 % 28 };
        let born = format!("{day:02}/{:02}/{}", 1 + id / 7 % 12, 1975 + id * 7 % 29);
        let born = if id.is_multiple_of(20) { "01/01/1900" } else { &born };
        format!("{id},{born},01/{:02}/2020,{} kg\n", 1 + id % 12, 60 + id * 7 % 11 + id * 5 % 13)
    };
    directory.write(
        "people.csv",
        "id,born,month,weight\n".to_owned() + &String::from_iter((0..2000).map(format_row)),
    );
}

#[test]
fn whole_table_repairs_placeholder_dates_and_skips_ambiguous_ones() {
    let directory = TestDirectory::new();
    write_people(&directory);
    let report = run_report(&directory, "repair people.csv --action replace -o new.csv");
    assert!(report["skipped"].to_string().contains("day or the month first"), "{report}");
    let changes = list_changed_lines(&directory, "people.csv", "new.csv");
    assert_eq!(changes.len(), 100);
    for (old, new) in changes {
        let born = new.split(',').nth(1).unwrap();
        assert_eq!(old.replace("01/01/1900", born), new);
        assert!((1975..2004).contains(&born[6..].parse::<u32>().unwrap()), "{born}");
    }

    let output = directory.run("check people.csv -c month");
    assert!(output.status == 2 && output.stderr.contains("--date-order"), "{}", output.stderr);
    run_report(&directory, "check people.csv -c month --date-order dmy");
}

#[test]
fn range_for_all_columns_does_not_apply_to_dates() {
    let directory = TestDirectory::new();
    write_people(&directory);
    run_report(&directory, "repair people.csv --min 0 --max 5000 --action replace -o new.csv");
    assert_eq!(list_changed_lines(&directory, "people.csv", "new.csv"), []);
}

#[test]
fn model_of_heaped_dates_refuses_dates_without_heaping() {
    let directory = TestDirectory::new();
    write_people(&directory);
    let args = "people.csv -c born --shape unimodal --seed 1";
    run_report(&directory, &format!("repair {args} --action replace -o new.csv"));
    run_report(&directory, "check new.csv -c born");
    run_report(&directory, &format!("fit {args} -o model.json"));
    run_report(&directory, "apply model.json people.csv -o applied.csv");
    assert_eq!(directory.run("apply model.json new.csv -o applied.csv").status, 1);
}

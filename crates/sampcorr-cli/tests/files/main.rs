//! Files, pipes, links and I/O failures, tested by running the command.

#[path = "../common/mod.rs"]
mod common;
#[cfg(unix)]
mod failures;
mod streams;

use common::TestDirectory;
use parquet::file::metadata::ParquetMetaDataReader;

const REPAIR_COMMAND: &str = "repair in.csv -c height --shape unimodal";

/// Returns the height in `row`: unimodal from 60 to 78, with the sentinel 999 in every twentieth
/// row.
fn generate_height(row: usize) -> usize {
    if row % 20 == 7 { 999 } else { 60 + row / 20 % 7 + row / 140 % 7 + row % 7 }
}

/// Returns a CSV file of `row_count` heights, with a byte-order mark, CRLF and quoted line breaks.
fn generate_survey(row_count: usize) -> String {
    let notes = ["plain", "5\" pipe", "\"two\nlines, \"\"quoted\"\"\"", ""];
    let format_line =
        |row| format!("{row:06},{},{},1.05170\r\n", notes[row % 4], generate_height(row));
    "\u{FEFF}\"id\",note,\"height\",rate\r\n".to_owned()
        + &(0..row_count).map(format_line).collect::<String>()
}

/// Creates a directory in which `in.csv` is a survey of `row_count` rows.
fn create_survey_directory(row_count: usize) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("in.csv", generate_survey(row_count));
    directory
}

/// Creates a directory with that survey, and with `model.json` fitted to it.
fn create_model_directory(row_count: usize) -> TestDirectory {
    let directory = create_survey_directory(row_count);
    assert_eq!(
        directory.run(&(REPAIR_COMMAND.replace("repair", "fit") + " -o model.json")).status,
        0
    );
    directory
}

/// Writes `content` with the compression that `name` selects, and returns the bytes of the file.
fn write_compressed(directory: &TestDirectory, name: &str, content: &[u8]) -> Vec<u8> {
    let mut output = sampcorr_io::output::Output::create(directory.path(name), &[]).unwrap();
    std::io::Write::write_all(&mut output, content).unwrap();
    output.commit().unwrap();
    directory.read(name)
}

/// Returns the sorted names of the files in `directory`.
fn list_files(directory: &TestDirectory) -> Vec<String> {
    let entries = std::fs::read_dir(directory.path("")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn only_sentinels_change_for_any_thread_count_and_on_a_pipe() {
    let (directory, input) = (create_survey_directory(80_000), generate_survey(80_000));
    let repair = format!("{REPAIR_COMMAND} --fix sentinel --action replace");
    assert_eq!(directory.run(&format!("{repair} --threads 1 -o out.csv")).status, 0);
    let output = directory.read_text("out.csv");
    assert_eq!(output.split("\r\n").count(), input.split("\r\n").count());
    for (old, new) in input.split("\r\n").zip(output.split("\r\n")) {
        match old.strip_suffix(",999,1.05170") {
            Some(prefix) => {
                assert!((60..=78).any(|value| new == format!("{prefix},{value},1.05170")))
            }
            None => assert_eq!(old, new),
        }
    }
    assert!(directory.run(&format!("{repair} --threads 5 -o -")).stdout_text() == output);
    let piped = directory
        .run_with_stdin(&format!("{} -o -", repair.replace("in.csv", "-")), input.as_bytes());
    assert!(piped.stdout_text() == output);
}

#[test]
fn dialect_changes_the_format_but_not_the_draws() {
    let directory = TestDirectory::new();
    let rows: String =
        (0..2000).map(|row| format!("{row},{}.50\n", generate_height(row))).collect();
    let run_repair = |text: String| {
        directory.write("in.csv", text);
        directory.run(&format!("{REPAIR_COMMAND} -o -")).stdout_text()
    };
    let to_european =
        |text: &str| text.replace(',', ";").replace('.', ",").replace('\n', "\r\n\r\n");
    let plain = run_repair(format!("id,height\n{rows}"));
    assert!(plain.contains(",999.50,6") && !plain.contains("999.50\n"));
    assert_eq!(run_repair(to_european(&format!("id,height\n{rows}"))), to_european(&plain));
}

/// Polars writes a missing value in a one-column table as an empty line.
#[test]
fn empty_line_in_a_single_column_has_a_row_index() {
    let directory = TestDirectory::new();
    let run_repair = |missing_cell: &str, line_ending: &str| {
        let format_cell =
            |row| if row % 9 < 2 { missing_cell.into() } else { generate_height(row).to_string() };
        let cells = ["height".into()].into_iter().chain((0..200_000).map(format_cell));
        directory.write("in.csv", cells.map(|cell| cell + line_ending).collect::<String>());
        directory.run(&format!("{REPAIR_COMMAND} --action replace -o -")).stdout_text()
    };
    for line_ending in ["\n", "\r\n"] {
        let output = run_repair("", line_ending);
        assert!(
            !output.contains("999") && output == run_repair("NA", line_ending).replace("NA", "")
        );
    }
}

#[test]
fn conversion_to_parquet_keeps_every_data_row() {
    let directory = TestDirectory::new();
    let rows: String = (0..60).map(|row| format!("P{row},{},{row}\n", 160 + row % 9)).collect();
    for text in [
        format!("name,x,w\nfirst,refused,refused\n{rows}"),
        format!("name,x,w\nfirst,verweigert,unbekannt\n{rows}"),
        format!("name,x,w\n{rows}Sum,165,3\n"),
        format!("first,,\n{rows}"),
    ] {
        directory.write("in.csv", &text);
        let run = directory.run("repair in.csv -c 2 --shape unimodal -o out.parquet");
        assert_eq!(run.status, 0, "{}", run.stderr);
        let file = std::fs::File::open(directory.path("out.parquet")).unwrap();
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
        assert_eq!(metadata.file_metadata().num_rows(), 61, "{text}");
    }
}

#[test]
fn column_may_be_named_like_a_nonresponse() {
    let rows: String = (0..60).map(|row| format!("a,{},{row}\n", 60 + row % 9)).collect();
    let input = format!("Who,,What\nid,height,Unknown\n{rows}");
    let run = TestDirectory::new().run_with_stdin("check - -c height --json", input.as_bytes());
    assert_eq!(run.parse_json()["results"][0]["rows"], 60);
}

#[test]
fn subtotals_are_preserved_by_repair_and_by_apply_on_a_pipe() {
    let directory = TestDirectory::new();
    let format_group = |group: usize| {
        let heights = (500 * group..500 * (group + 1)).map(generate_height);
        let rows: String = heights.clone().map(|height| format!("a,{height}\n")).collect();
        format!("{rows}Kokku,{}\n", heights.sum::<usize>())
    };
    let input = format!("id,height\n{}", (0..200).map(format_group).collect::<String>());
    directory.write("in.csv", &input);
    let repaired =
        directory.run(&format!("{REPAIR_COMMAND} --action replace --seed 1 -o -")).stdout_text();
    let is_subtotal = |line: &&str| line.starts_with("Kokku");
    assert!(repaired.lines().filter(is_subtotal).eq(input.lines().filter(is_subtotal)));
    assert!(!repaired.contains("a,999"));

    directory.run(&(REPAIR_COMMAND.replace("repair", "fit") + " -o model.json"));
    let applied = directory
        .run_with_stdin("apply model.json - --action replace --seed 1 -o -", input.as_bytes());
    assert!(applied.stdout_text() == repaired && applied.stderr.contains("200 rows hold totals"));
}

#[test]
fn sentinel_matches_in_any_number_format() {
    let directory = TestDirectory::new();
    let run = directory.run_with_stdin(
        "repair - --shape unimodal --sentinel -99 --action drop -o -",
        b"5\n-99\n6\n-99.0\n5\n",
    );
    assert_eq!((run.status, &*run.stdout_text()), (0, "5\n6\n5\n"));
}

#[test]
fn invalid_input_is_reported_and_preserves_existing_output() {
    let directory = TestDirectory::new();
    directory.write("in.csv", "id,height\n1,60\n2,\"61\n3,62\n");
    directory.write("out.csv", "old");
    let run = directory.run(&format!("{REPAIR_COMMAND} -o out.csv"));
    assert_eq!(run.status, 2);
    assert_eq!(run.stderr, "error: in.csv, line 3: a quote opens here and is never closed\n");
    assert_eq!((directory.read_text("out.csv"), list_files(&directory).len()), ("old".into(), 2));

    for (args, expected) in
        [("check absent.csv", "cannot read absent.csv"), ("check .", "directory")]
    {
        let run = directory.run(args);
        assert!(run.status == 2 && run.stderr.contains(expected), "{}", run.stderr);
    }
    for output in ["absent/out.csv", "absent/", "."] {
        let run = directory.run(&format!("{REPAIR_COMMAND} -o {output}"));
        assert!(run.status == 2 && run.stderr.contains(&format!("cannot write {output}")));
    }
}

//! `fit`, `apply` and `sample`.

use super::*;

const FIT_HEIGHT: &str = "fit survey.csv -c height --shape unimodal -o model.json";

#[test]
fn fit_then_apply_equals_repair() {
    let directory = copy_survey();
    for (fit_args, apply_args) in [
        ("-c height --shape unimodal", "--seed 5"),
        ("-c height --shape normal --by region --max-change 1", "--action replace --seed 0"),
        ("-c weight --shape log-concave --method mle", "--seed 9"),
        ("-c visits --shape decreasing --fix all", "--action weight --seed 2"),
        ("-c height --shape unimodal --min 150", "--action drop --seed 3"),
        ("-c age --shape unimodal --sentinel 40 --keep 30", "--action blank --seed 1"),
    ] {
        let fit = directory.run(&format!("fit survey.csv {fit_args} -o model.json"));
        assert_eq!(fit.status, 0, "{}", fit.stderr);
        let apply =
            directory.run(&format!("apply model.json survey.csv {apply_args} -o a.csv --json"));
        let repair =
            directory.run(&format!("repair survey.csv {fit_args} {apply_args} -o b.csv --json"));
        assert!(directory.read("a.csv") == directory.read("b.csv"), "{fit_args}");
        let mut applied = apply.parse_json();
        for result in applied["results"].as_array_mut().unwrap() {
            assert_eq!(result.as_object_mut().unwrap().remove("unseen"), Some(0.into()));
        }
        assert_eq!(applied, repair.parse_json());
        let piped = directory.run_with_stdin(
            &format!("apply model.json - {apply_args} -o -"),
            &directory.read("survey.csv"),
        );
        assert!(piped.stdout == directory.read("b.csv"), "{fit_args}");
    }
}

#[test]
fn frequency_table_and_its_rows_give_the_same_model() {
    let directory = copy_survey();
    let mut counts = std::collections::BTreeMap::new();
    for height in read_column(&directory, "survey.csv", "height") {
        *counts.entry(height as u32).or_insert(0) += 1;
    }
    let rows: String = counts.iter().map(|(height, n)| format!("{height},{n}\n")).collect();
    directory.write("counts.csv", format!("height,n\n{rows}"));
    directory.run(FIT_HEIGHT);
    let fit = directory.run("fit counts.csv --counts n --shape unimodal -o -");
    assert_eq!(fit.stdout_text().replace("\"n\"", "null"), directory.read_text("model.json"));
    directory.write("counted.json", fit.stdout);
    let apply_to_rows =
        |model| directory.run(&format!("apply {model} survey.csv --seed 0 -o -")).stdout;
    assert!(apply_to_rows("counted.json") == apply_to_rows("model.json"));
    let applied = directory.run("apply model.json counts.csv --counts n -o -").stdout_text();
    assert_eq!(
        applied,
        directory.run("repair counts.csv --counts n --shape unimodal -o -").stdout_text()
    );
    assert_eq!(applied, directory.run("apply counted.json counts.csv -o -").stdout_text());
    assert!(applied.ends_with("999,173,0\n"));
}

#[test]
fn split_files_and_single_file_give_the_same_model() {
    let directory = TestDirectory::new();
    // The distinct values exceed the sketch's capacity, so the repeated one needs a second pass.
    let generate_row = |i: u64| {
        let value =
            if i.is_multiple_of(97) { 0.25 } else { (i as f64 * 0.618_033_988_749_895).fract() };
        (["a", "b"][usize::from(i.is_multiple_of(9) && i > 200_000)], value)
    };
    let format_rows = |rows: std::ops::Range<u64>,
                       format_row: fn((&str, f64)) -> String|
     -> String { rows.map(generate_row).map(format_row).collect() };
    let format_csv = |rows| format!("g,x\n{}", format_rows(rows, |(g, x)| format!("{g},{x}\n")));
    directory.write("all.csv", format_csv(0..300_000));
    directory.write("1.csv", format_csv(0..1000));
    let other = format_rows(1000..250_000, |(g, x)| format!("{x};{g}\n").replace('.', ","));
    directory.write("2.csv", format!("X;G\n{other}"));
    directory.write("none.csv", "g,x\n");
    let options = "-c x --by g --shape uniform -o -";
    let single_file = directory.run(&format!("fit all.csv {options}"));
    assert!(single_file.stderr.contains("cells (1.0%) at 0.25"), "{}", single_file.stderr);
    let split_files = directory.run_with_stdin(
        &format!("fit 1.csv none.csv - 2.csv {options}"),
        format_csv(250_000..300_000).as_bytes(),
    );
    assert!(split_files.stdout == single_file.stdout, "{}", split_files.stderr);
}

#[test]
fn unseen_values_and_groups_are_unchanged_and_counted() {
    let directory = copy_survey();
    directory.run("fit survey.csv -c height --by region --shape unimodal --min 0 -o model.json");
    let rows = "Region,Height\nnorth,9999\nnorth,-5\nmars,999\nnorth,999\nnorth,NA\n";
    directory.write("new.csv", rows);
    let report = directory.run("apply model.json new.csv -o out.csv --force --json").parse_json();
    let new = read_column(&directory, "out.csv", "Height_repaired");
    assert!(matches!(new[..4], [9999.0, 130.0..210.0, 999.0, 130.0..210.0]), "{new:?}");
    let keys = ["group", "rows", "missing", "unseen", "rows_changed", "consistent"];
    let fields =
        [0, 1].map(|index| keys.map(|key| report["results"][index][key].to_string()).join(" "));
    assert_eq!(fields, ["\"mars\" 1 0 1 0 null", "\"north\" 3 1 1 2 false"]);
    let text = directory
        .run("apply model.json new.csv -o out.csv --force --report out.html")
        .stdout_text();
    assert!(
        text.contains("not in the model")
            && text.contains("outside the model left unchanged, such as 9999"),
        "{text}"
    );

    directory.write("new.csv", "region,height\n");
    assert_eq!(
        directory.run("apply model.json new.csv -o -").stdout_text(),
        "region,height,height_repaired\n"
    );
}

#[test]
fn sample_is_seeded_and_follows_the_corrected_distribution() {
    let directory = copy_survey();
    directory.run("fit survey.csv -c height --by region --shape unimodal -o model.json");
    let draw_samples =
        |args: &str| directory.run(&format!("sample model.json {args}")).stdout_text();
    let samples = draw_samples("-n 300000 --seed 1");
    let heights: Vec<u32> = samples.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(heights.len(), 300_000);
    assert!(heights.iter().all(|height| (130..210).contains(height)));
    let multiple_count = heights.iter().filter(|&height| height % 5 == 0).count();
    assert!((55_000..70_000).contains(&multiple_count), "{multiple_count}");
    assert!(samples.starts_with(&draw_samples("-n 50 --seed 1")));
    assert_ne!(draw_samples("-n 50"), draw_samples("-n 50"));
    assert_ne!(draw_samples("-n 50 --seed 1 --group north"), draw_samples("-n 50 --seed 1"));
    assert_eq!(draw_samples("-n 0"), "");
}

#[test]
fn invalid_arguments_report_the_cause_and_write_nothing() {
    let directory = copy_survey();
    directory.run(FIT_HEIGHT);
    let model = directory.read_text("model.json");
    directory.write("cut.json", &model[..900]);
    directory.write("new.json", model.replace("\"version\": 2", "\"version\": 3"));
    directory.write("other.csv", "a,b\n1,2\n");
    directory.write("text.csv", "height,b\ntall,2\n");
    directory.run_with_stdin("fit - --shape unimodal -o list.json", b"1\n2\n2\n3\n");
    for (args, status, cause) in [
        ("apply cut.json survey.csv", 2, "cut.json is a damaged model: EOF"),
        ("apply new.json survey.csv", 2, "new.json is a model of format version 3"),
        ("apply survey.csv model.json", 2, "survey.csv is not a sampcorr model"),
        ("apply absent.json survey.csv", 2, "cannot read absent.json"),
        ("apply model.json other.csv", 2, "other.csv has no column \"height\""),
        ("apply list.json other.csv", 2, "has no column \"1\", which is the model's"),
        ("apply model.json text.csv", 2, "line 2: \"tall\" is not a number"),
        ("apply model.json survey.csv --by region", 2, "fitted without --by"),
        ("apply model.json survey.csv --counts height", 2, "\"height\" is given twice"),
        ("apply - -", 2, "standard input can be read only once"),
        ("sample model.json -n 1 --group north", 2, "no group \"north\""),
        ("fit survey.csv other.csv -c height --shape normal", 2, "other.csv has no column"),
        ("fit survey.csv --shape normal", 2, "several numeric columns"),
        ("fit survey.csv -c weight --shape increasing", 1, "the shape is probably wrong"),
    ] {
        let run = directory.run(&format!("{args} -o out"));
        assert!(run.status == status && run.stderr.contains(cause), "{args}: {}", run.stderr);
        assert!(!directory.path("out").exists(), "{args}");
    }
    directory.write("saved", &model);
    for args in ["apply saved survey.csv", "sample saved -n 1"] {
        assert!(directory.run(&format!("{args} -o saved")).stderr.contains("would overwrite"));
    }
    assert_eq!(directory.read_text("saved"), model);
}

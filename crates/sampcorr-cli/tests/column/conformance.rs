//! `apply` on data that does, and does not, come from the fitted distribution.

use std::collections::HashSet;
use std::io::Write;
use std::process::Stdio;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::*;

/// Creates a temporary directory with `model.json`, fitted to the case `file` with `options`.
fn fit_case(file: &str, options: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    let run = directory.run_with_stdin(
        &format!("fit - -c x --shape unimodal {options} -o model.json"),
        &read_case(file),
    );
    assert_eq!(run.status, 0, "{}", run.stderr);
    directory
}

#[test]
fn contradiction_exits_with_1_and_writes_nothing_unless_forced() {
    for (fitted, new, cause) in [
        ("apply_fit.csv", "apply_clean.csv", "of the values are multiples of 5"),
        ("batch_fit.csv", "apply_newcode.csv", "9999, in 40 rows"),
    ] {
        let directory = fit_case(fitted, "");
        directory.write("new.csv", read_case(new));
        for args in ["new.csv -o out.csv", "new.csv -o out.parquet", "- -o out.csv", "- -o -"] {
            let run =
                directory.run_with_stdin(&format!("apply model.json {args}"), &read_case(new));
            let cause = if args.starts_with('-') { &cause[..5] } else { cause };
            assert!(run.status == 1 && run.stderr.contains(cause), "{args}: {}", run.stderr);
            assert!(!directory.path("out.csv").exists() && !directory.path("out.parquet").exists());
        }
        let refused =
            &directory.run("apply model.json new.csv -o out.csv --json").parse_json()["results"][0];
        assert!(
            refused["refused"].as_str().unwrap().contains(cause) && refused["rows_changed"] == 0
        );

        let run = directory.run("apply model.json new.csv -o out.csv --force --json");
        let forced = &run.parse_json()["results"][0];
        assert!(run.status == 0 && directory.path("out.csv").exists());
        assert!(forced["refused"].is_null() && forced["contradiction"] == refused["refused"]);
    }
}

#[test]
fn endless_pipe_stops_at_a_contradiction() {
    let (fitted, clean) = (read_case("apply_fit.csv"), read_case("apply_clean.csv"));
    for endless_rows in [&b"170\n9999\n".repeat(500)[..], &clean[2..]] {
        let directory = fit_case("apply_fit.csv", "");
        let mut command = directory.build_command("apply model.json - -o -");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(&fitted).unwrap();
        (0..20).for_each(|_| stdin.write_all(&fitted[2..]).unwrap());
        let is_closed = (0..20_000).any(|_| stdin.write_all(endless_rows).is_err());
        drop(stdin);
        assert!(is_closed && child.wait().unwrap().code() == Some(1));
    }
}

#[test]
fn sorted_pipe_of_the_fitted_distribution_is_accepted() {
    let directory = fit_case("apply_fit.csv", "");
    let text = String::from_utf8(read_case("apply_fit.csv")).unwrap();
    let mut rows: Vec<&str> = text.lines().skip(1).flat_map(|row| [row; 20]).collect();
    rows.sort();
    let run = directory
        .run_with_stdin("apply model.json - -o -", format!("x\n{}\n", rows.join("\n")).as_bytes());
    assert_eq!(run.status, 0, "{}", run.stderr);
}

#[test]
fn draws_vary_without_a_seed_and_the_reported_seed_repeats_them() {
    let directory = fit_case("batch_fit.csv", "--seed 3");
    directory.write("one.csv", read_case("batch_one.csv"));
    let mut outputs = HashSet::new();
    for _ in 0..12 {
        let seed = directory.run("apply model.json one.csv -o out.csv --json").parse_json()["seed"]
            .clone();
        let run = directory.run(&format!("apply model.json one.csv --seed {seed} -o -"));
        assert!(
            run.stdout == directory.read("out.csv")
                && run.stderr.contains(&format!("--seed {seed}"))
        );
        outputs.insert(run.stdout);
    }
    assert!(outputs.len() > 1);
}

#[test]
fn group_labels_match_across_spellings_and_a_large_new_group_is_refused() {
    let directory = fit_case("label_fit.csv", "--by g");
    directory.write("new.csv", read_case("label_new.csv"));
    let report = directory.run("apply model.json new.csv -o out.csv --json").parse_json();
    let groups: Vec<_> =
        report["results"].as_array().unwrap().iter().map(|result| &result["group"]).collect();
    assert_eq!(groups, ["1", "2"]);
    assert!(read_column(&directory, "new.csv", "x").contains(&999.0));
    assert!(!read_column(&directory, "out.csv", "x_repaired").contains(&999.0));
    let draw_samples = |label| {
        directory.run(&format!("sample model.json -n 9 --seed 1 --group {label}")).stdout_text()
    };
    assert!(draw_samples("1.0") == draw_samples("1") && draw_samples("1") != draw_samples("2"));

    directory.write("new.csv", directory.read_text("new.csv").replace("\n2.0,", "\n3,"));
    let run = directory.run("apply model.json new.csv -o out.csv");
    assert!(run.status == 1 && run.stderr.contains("x (3): the model lacks this group"));
}

#[test]
fn continuous_model_and_samples_contain_no_input_value() {
    let directory = fit_case("income.csv", "");
    directory.write("income.csv", read_case("income.csv"));
    let incomes = read_column(&directory, "income.csv", "x");
    let text = directory.read_text("model.json")
        + &directory.run("sample model.json -n 500 --seed 1").stdout_text();
    let numbers: Vec<f64> =
        text.split([' ', ',', '[', ']', '\n']).filter_map(|token| token.parse().ok()).collect();
    assert!(numbers.len() > 600 && !numbers.iter().any(|number| incomes.contains(number)));
}

#[test]
fn halves_of_real_columns_conform_to_each_other() {
    let mut refusals = Vec::new();
    let columns = [
        ("adult", "age"),
        ("adult", "hours_per_week"),
        ("babies_sentinels", "dwt"),
        ("california_housing", "median_house_value"),
        ("diamonds", "price"),
        ("flights_dep_delay", "dep_delay"),
        ("hedenfalk_p", "p"),
        ("pima", "skin_thickness"),
        ("randhie_visits", "mdvis"),
        ("smoke_cigs", "cigs"),
    ];
    for (seed, (table, name)) in (0..).zip(columns) {
        let Some(directory) = TestDirectory::with_shared_file(&format!("data/{table}.csv")) else {
            return;
        };
        let mut values = read_column(&directory, &format!("{table}.csv"), name);
        values.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        let (fitted, new) = values.split_at(values.len() / 2);
        for (file, values) in [("fitted.csv", fitted), ("new.csv", new)] {
            directory.write(
                file,
                values.iter().fold("x\n".to_owned(), |text, x| text + &format!("{x}\n")),
            );
        }
        assert_eq!(
            directory.run("fit fitted.csv --shape unimodal --max-change 1 -o model.json").status,
            0
        );
        let run = directory.run("apply model.json new.csv -o out.csv");
        refusals.extend((run.status != 0).then_some(run.stderr));
    }
    assert_eq!(refusals, [""; 0]);
}

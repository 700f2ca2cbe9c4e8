//! Options, reports and exit statuses, on generated data.

use std::fmt::Write;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Normal};

use crate::common::TestDirectory;
use crate::{copy_survey, format_findings, read_column, to_f64};

const REPAIR_HEIGHT: &str = "repair survey.csv -c height --shape unimodal -o out.csv";

#[test]
fn repair_fixes_the_example_heights() {
    let directory = copy_survey();
    let run = directory.run(REPAIR_HEIGHT);
    let [old, new] =
        ["height", "height_repaired"].map(|name| read_column(&directory, "out.csv", name));
    let changed = old.iter().zip(&new).filter(|(old, new)| old != new).count();
    let text = run.stdout_text();
    assert!(text.starts_with("height is not unimodal: 2 findings in 3,000 rows\n"), "{text}");
    let imputed = format!("imputed {changed} rows");
    for expected in [
        "sentinel  999",
        "heaping   on 5",
        "  before (",
        "  after\n",
        "█",
        &imputed,
        "median",
        "sd",
    ] {
        assert!(text.replace(',', "").contains(expected), "{expected}: {text}");
    }
    assert!(old.iter().zip(&new).all(|(&old, &new)| old == 999.0
        || old == new
        || (old % 5.0 == 0.0 && (old - new).abs() <= 5.0)));
    assert_eq!((run.status, directory.run("check out.csv -c height_repaired").status), (0, 0));
}

#[test]
fn json_report_matches_the_output() {
    let directory = copy_survey();
    let report = directory.run(&format!("{REPAIR_HEIGHT} --json")).parse_json();
    let result = &report["results"][0];
    let [old, mut new] =
        ["height", "height_repaired"].map(|name| read_column(&directory, "out.csv", name));
    assert_eq!(
        result["rows_changed"],
        old.iter().zip(&new).filter(|(old, new)| old != new).count()
    );
    assert!((to_f64(&result["after"]["mean"]) - new.iter().sum::<f64>() / 3000.0).abs() < 1e-9);
    new.sort_by(f64::total_cmp);
    assert_eq!(to_f64(&result["after"]["median"]), new[1499].midpoint(new[1500]));
    assert!((to_f64(&result["distance"]) - to_f64(&result["rows_changed"]) / 3000.0).abs() < 0.02);
    assert!(result["group"].is_null() && result["step"] == 1 && result["consistent"] == false);

    let checked = directory.run("check survey.csv -c height --json");
    assert_eq!(
        (checked.status, format_findings(&checked.parse_json()["results"][0])),
        (1, format_findings(result))
    );
    assert!(checked.parse_json()["results"][0].get("rows_changed").is_none());
}

#[test]
fn check_covers_every_numeric_column_and_skips_identifiers_and_constants() {
    let directory = copy_survey();
    let rows = directory.read_text("survey.csv");
    let append_columns = |(i, row): (usize, &str)| match i {
        0 => format!("{row},wave,household_id\n"),
        _ => format!("{row},3,{}\n", i * 7919 % 1000),
    };
    directory.write("more.csv", rows.lines().enumerate().map(append_columns).collect::<String>());
    let run = directory.run("check more.csv");
    let text = run.stdout_text();
    assert!(run.status == 1 && text.contains(" of 4 columns"), "{text}");
    for expected in [
        "skipped id: it looks like an identifier",
        "skipped region: it is not mostly numbers",
        "skipped wave: it is constant",
        "skipped household_id: it looks like an identifier",
    ] {
        assert!(text.contains(expected), "{expected}: {text}");
    }
    assert_eq!(directory.run("check more.csv -c visits -c weight").status, 0);
}

#[test]
fn repair_respects_keep_sentinel_min_and_max() {
    let directory = copy_survey();
    let list_changes = |args: &str| -> Vec<(f64, f64)> {
        let run =
            directory.run(&format!("repair survey.csv -c age --shape unimodal -o out.csv {args}"));
        assert_eq!(run.status, 0, "{}", run.stderr);
        let [old, new] =
            ["age", "age_repaired"].map(|name| read_column(&directory, "out.csv", name));
        old.into_iter().zip(new).filter(|(old, new)| old != new).collect()
    };
    assert_eq!(list_changes(""), []);
    let spread = list_changes("--max 110");
    assert!(
        spread.len() > 100
            && spread.iter().all(|&(old, new)| old == 75.0 && (76.0..=110.0).contains(&new))
    );
    let bounded = list_changes("--min 25 --sentinel -99,40");
    assert!(
        bounded.iter().all(|&(old, new)| (old < 25.0 || old == 40.0) && new >= 25.0 && new != 40.0)
    );
    assert_eq!(
        bounded.len(),
        read_column(&directory, "survey.csv", "age")
            .iter()
            .filter(|&&age| age < 25.0 || age == 40.0)
            .count()
    );
    assert_eq!(list_changes("--max 110 --keep 75"), []);
    assert_ne!(list_changes("--max 110 --seed 1"), spread);
    assert_eq!(list_changes("--max 110 --threads 1"), spread);
}

#[test]
fn fix_selects_findings_and_the_report_names_the_others() {
    let directory = copy_survey();
    let run = directory.run(&format!("{REPAIR_HEIGHT} --fix sentinel"));
    assert!(run.stdout_text().contains("not repaired; --fix sentinel,heaping imputes them"));
    let [old, new] =
        ["height", "height_repaired"].map(|name| read_column(&directory, "out.csv", name));
    assert!(old.iter().zip(&new).all(|(&old, &new)| (old == 999.0) == (old != new)));
}

#[test]
fn weights_have_mean_one_and_remove_heaping() {
    let directory = copy_survey();
    assert_eq!(directory.run(&format!("{REPAIR_HEIGHT} --action weight")).status, 0);
    let [heights, weights] =
        ["height", "height_weight"].map(|name| read_column(&directory, "out.csv", name));
    let compute_mass = |predicate: fn(f64) -> bool| {
        heights.iter().zip(&weights).filter(|row| predicate(*row.0)).map(|row| row.1).sum::<f64>()
            / 3000.0
    };
    assert!((compute_mass(|_| true) - 1.0).abs() < 1e-4 && compute_mass(|x| x == 999.0) == 0.0);
    assert!((compute_mass(|x| x % 5.0 == 0.0) - 0.2).abs() < 0.02);
}

#[test]
fn shape_accepts_a_pmf_file() {
    let directory = TestDirectory::new();
    directory.write("pmf.csv", "value,p\n1,.333\n2,.333\n3,.333\n");
    directory.write("fair.csv", "face,n\n1,1010\n2,985\n3,1005\n");
    directory.write("loaded.csv", "face,n\n1,1000\n2,1000\n3,1300\n");
    assert_eq!(directory.run("check fair.csv --counts n --shape pmf:pmf.csv").status, 0);
    let run = directory.run("repair loaded.csv --counts n --shape pmf:pmf.csv -o out.csv --json");
    assert_eq!(format_findings(&run.parse_json()["results"][0]), ["excess 3"]);
    assert_eq!(read_column(&directory, "out.csv", "n_repaired"), [1100.0; 3]);
    assert_eq!(
        directory.run("repair loaded.csv --counts n --shape pmf:pmf.csv -o pmf.csv").status,
        2
    );
}

#[test]
fn nearest_reports_distance_and_optimality() {
    let directory = TestDirectory::new();
    directory.write("t.csv", "x,n\n0,5\n1,3\n2,0\n3,2\n");
    let result = &directory
        .run("check t.csv --counts n --shape decreasing --method nearest --json")
        .parse_json()["results"][0];
    assert!((to_f64(&result["distance"]) - 0.1).abs() < 1e-12);
    assert!(
        directory
            .run("check t.csv --counts n --shape decreasing --method nearest")
            .stdout_text()
            .contains("distance 0.1 to the nearest distribution")
    );
}

#[test]
fn groups_split_delta_and_are_fitted_separately() {
    let (directory, rng) = (TestDirectory::new(), &mut ChaCha8Rng::seed_from_u64(1));
    let mut text = String::from("site,x\n");
    for row in 0..200_000 {
        let site = row % 1000;
        let x: f64 = Normal::new(100.0 * f64::from(site), 4.0).unwrap().sample(rng);
        // 50,000 is a typical value at site 500.
        writeln!(text, "s{site},{}", if site == 7 && row < 20_000 { 50_000.0 } else { x.round() })
            .unwrap();
    }
    directory.write("sites.csv", text);
    let report = directory
        .run("repair sites.csv -c x --by site --shape normal -o out.csv --json")
        .parse_json();
    let results = report["results"].as_array().unwrap();
    let inconsistent: Vec<_> =
        results.iter().filter(|result| result["consistent"] == false).collect();
    assert!(results.len() == 1000 && inconsistent.len() == 1 && inconsistent[0]["group"] == "s7");
    let [old, new] = ["x", "x_repaired"].map(|name| read_column(&directory, "out.csv", name));
    let changed: Vec<f64> =
        old.iter().zip(new).filter(|(old, new)| *old != new).map(|pair| pair.1).collect();
    assert!(changed.len() == 20 && changed.iter().all(|x| (x - 700.0).abs() < 20.0));
}

#[test]
fn data_on_standard_output_sends_the_report_to_standard_error() {
    let list = "1\n2\n2\n3\n3\n3\n4\n4\n5\n-99\n".repeat(10);
    let run =
        TestDirectory::new().run_with_stdin("repair - --shape unimodal -o -", list.as_bytes());
    assert!(
        run.stdout_text().lines().count() == 100
            && run.stdout_text().lines().all(|line| "12345".contains(line))
    );
    assert!(run.stderr.contains("sentinel  -99"), "{}", run.stderr);
}

#[test]
fn invalid_arguments_report_the_cause_and_write_nothing() {
    let directory = copy_survey();
    for (args, cause) in [
        (
            "--shape unimodal",
            "several numeric columns; choose one of id, age, height, weight and visits",
        ),
        ("-c hieght --shape unimodal", "no column \"hieght\""),
        ("-c height --shape bell", "no shape \"bell\""),
        ("-c region --shape unimodal", "survey.csv, line 2"),
        ("-c height --shape unimodal --delta 0", "delta must be above 0 and below 1"),
        ("-c height --shape unimodal --step -1", "step must be above 0"),
        ("-c height --shape unimodal --min 5 --max 1", "no less than min"),
        ("-c height --shape unimodal --max-change nan", "--max-change must be from 0 to 1"),
        ("-c height --shape unimodal --keep 5 --sentinel 5", "the value 5 is to be kept"),
        ("-c height --shape unimodal --heaping five", "auto, off or bases such as 5,10, but is"),
        ("-c height --shape unimodal --plot ./out.csv", "two outputs"),
        ("-c height --shape unimodal --report survey.csv", "survey.csv"),
    ] {
        let run = directory.run(&format!("repair survey.csv {args} -o out.csv"));
        assert!(run.status == 2 && run.stderr.contains(cause), "{args}: {}", run.stderr);
        assert!(!directory.path("out.csv").exists());
    }
    let run = directory.run(&format!("{REPAIR_HEIGHT} --max 10"));
    assert!(
        run.status == 1
            && run.stderr.contains("no valid row")
            && !directory.path("out.csv").exists()
    );
}

#[test]
fn check_names_every_column_that_it_does_not_examine() {
    let directory = TestDirectory::new();
    let rows: String = (0..50).map(|i| format!("{i},name {i},{},7\n", 20 + i * i % 7)).collect();
    directory.write("in.csv", format!("id,name,age,wave\n{rows}"));
    let report = directory.run("check in.csv --json").parse_json();
    let skipped: Vec<_> =
        report["skipped"].as_array().unwrap().iter().map(|entry| &entry["column"]).collect();
    assert_eq!(skipped, ["id", "name", "wave"]);
    assert!(
        directory
            .run("check in.csv")
            .stdout_text()
            .contains("skipped name: it is not mostly numbers")
    );
    assert!(directory.run("check in.csv -c age --json").parse_json()["skipped"].is_null());
}

#[test]
fn sorted_column_is_not_an_identifier() {
    let report = TestDirectory::new()
        .run_with_stdin("check - --json", &crate::read_case("sorted_prices.csv"))
        .parse_json();
    assert_eq!(report["results"][0]["column"], "price");
    assert!(format_findings(&report["results"][0]).contains(&"sentinel 99999999".to_owned()));
}

#[test]
fn mostly_unreadable_column_is_not_consistent() {
    let rows = format!("x,y\n{}{}", "1,5\n2,6\n2,6\n".repeat(10), "about two,6\n".repeat(31));
    let run = TestDirectory::new().run_with_stdin("check - -c x -c y --json", rows.as_bytes());
    let consistent = [0, 1].map(|index| run.parse_json()["results"][index]["consistent"].clone());
    assert!(run.status == 1 && consistent == [false, true]);
    let text = TestDirectory::new().run_with_stdin("check - -c x", rows.as_bytes()).stdout_text();
    assert!(text.starts_with("x is mostly not numbers: 31 unreadable cells"), "{text}");
}

#[test]
fn error_names_a_flag_only_if_it_applies_to_the_file() {
    let directory = TestDirectory::new();
    directory.write("wide.csv", "x,y\n1,1\n2,1,1\n3,1\n4,1\n");
    directory.write("valid.csv", "x\n1\n2\n3\n");
    for (args, expected_ending) in [
        ("wide.csv -c x", "must be in quotes; --delimiter chooses another separator\n"),
        ("valid.csv --shape pmf:wide.csv", "must be in quotes\n"),
    ] {
        let run = directory.run(&format!("check {args}"));
        assert!(run.status == 2 && run.stderr.ends_with(expected_ending), "{args}: {}", run.stderr);
    }
}

//! End-to-end tests of `sampcorr stream`.

mod common;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use common::{CommandOutput, TestDirectory};
use sampcorr::corrector::{Goal, Kind, Sampler, source};
use sampcorr::law::{Coins, Histogram};
use serde_json::Value;

const CONVOLUTION: &str = "stream --corrector convolution --n 6 --eps 0.25 --eps2 0.125";

fn generate_samples(weights: &[f64], count: usize) -> Vec<u64> {
    Histogram::new(weights).unwrap().sample(count, &mut Coins::seeded(1))
}

fn format_lines(items: &[u64]) -> String {
    items.iter().map(|item| format!("{}\n", item + 1)).collect()
}

fn parse_report(run: &CommandOutput) -> Value {
    serde_json::from_str(&run.stderr).unwrap_or_else(|_| panic!("no JSON: {}", run.stderr))
}

#[test]
fn every_corrector_matches_the_library() {
    let input = generate_samples(&[22.0, 17.0, 19.0, 15.0, 14.0, 13.0], 350_000);
    let text = format_lines(&input);
    for kind in Kind::ALL {
        let name = kind.name;
        let eps2 = if name == "flatten" { 0.1 } else { 0.06 };
        let args =
            format!("stream --corrector {name} --n 6 --eps 0.1 --eps2 {eps2} --seed 7 --json");
        let run = TestDirectory::new().run_with_stdin(&args, text.as_bytes());
        let (report, count) = (parse_report(&run), run.stdout_text().lines().count());
        assert_eq!(run.status, 0);

        let corrector = kind.design(&Goal::new(6, 0.1).eps2(eps2)).unwrap();
        let source = Box::new(source::from_slice(6, &input));
        let mut corrected = corrector.attach_boxed(source, Coins::seeded(7)).unwrap();
        assert!(run.stdout_text() == format_lines(&corrected.sample(count).unwrap()), "{name}");
        let guarantee = corrected.guarantee().clone();
        for (key, expected) in
            [("eps1", guarantee.eps1), ("eps2", guarantee.eps2), ("delta", guarantee.delta)]
        {
            assert!((report[key].as_f64().unwrap() - expected).abs() < 1e-12, "{name}: {key}");
        }
        assert_eq!(
            (&report["samples_in"], &report["samples_out"]),
            (&input.len().into(), &count.into())
        );
        // At the end, the random bits for one more output may have been drawn.
        let unused = report["random_bits"].as_u64().unwrap() - corrected.spent().bits;
        assert!(unused <= guarantee.cost.batch_bits as u64, "{name}");
        if guarantee.cost.max_queries <= 1 {
            assert_eq!(count, input.len() - guarantee.cost.setup_queries as usize, "{name}");
        } else {
            assert!(corrected.sample(1).is_err(), "{name} stopped early");
        }
    }
}

#[test]
fn items_are_added_as_residues_from_zero() {
    let directory = TestDirectory::new();
    assert_eq!(
        directory.run_with_stdin(CONVOLUTION, b"1\n1\n6\n2\n4\n5\n3\n").stdout_text(),
        "1\n1\n2\n"
    );
    let command = "stream --corrector convolution --n 4 --eps 0.25 --eps2 0.125";
    for (group, sum) in [("", "3\n"), ("--group bits", "1\n"), ("--group 2,2", "1\n")] {
        assert_eq!(
            directory.run_with_stdin(&format!("{command} {group}"), b"2\n2\n").stdout_text(),
            sum
        );
    }
}

#[test]
fn output_does_not_depend_on_text_formatting() {
    let directory = TestDirectory::new();
    for text in ["\u{feff}6\r\n2\r\n\r\n4\r\n5", "# rolls\n 6, 2\n4.0\t5\n"] {
        directory.write("in.txt", text);
        let run = directory.run(&format!("{CONVOLUTION} in.txt -o out.txt"));
        assert_eq!(directory.read_text("out.txt"), "1\n2\n");
        assert!(run.stdout_text().starts_with("convolution: 4 samples in, 2 out, 0 random bits"));
    }
}

#[test]
fn default_seed_is_random_and_reported() {
    let (directory, input) = (TestDirectory::new(), "900\n".repeat(100));
    let run = |seed: &str| {
        let args = format!("stream --corrector flatten --n 1000 --alpha 0.1 --json {seed}");
        directory.run_with_stdin(&args, input.as_bytes())
    };
    let (first, second) = (run(""), run(""));
    assert_ne!(first.stdout_text(), second.stdout_text());
    assert_eq!(
        run(&format!("--seed {}", parse_report(&first)["seed"])).stdout_text(),
        first.stdout_text()
    );
}

#[test]
fn learn_accepts_other_shapes() {
    let args = "stream --corrector learn --shape uniform --n 2 --eps 0.1 --seed 1";
    let out = TestDirectory::new()
        .run_with_stdin(args, format_lines(&generate_samples(&[6.0, 4.0], 40_000)).as_bytes())
        .stdout_text();
    let ones = out.lines().filter(|&line| line == "1").count() as f64;
    assert!((ones / out.lines().count() as f64 - 0.5).abs() < 0.015);
}

#[test]
fn flatten_uses_the_given_partition() {
    // Birgé's widths for alpha = 1 are 2, 4 and 8, so the item 4 is in the interval from 3 to 6.
    for (partition, expected) in [("birge --alpha 1", 3..=6), ("1,9,4", 2..=10)] {
        let args =
            format!("stream --corrector flatten --n 14 --seed 1 --json --partition {partition}");
        let run = TestDirectory::new().run_with_stdin(&args, "4\n".repeat(500).as_bytes());
        let outputs: BTreeSet<u64> =
            run.stdout_text().lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(outputs, expected.collect());
        assert_eq!(parse_report(&run)["parameters"]["interval_count"], 3);
    }
}

#[test]
fn oblivious_on_flat_input_reports_lemma_5_2() {
    let args = "stream --corrector oblivious --n 4 --eps 0.01 --partition 1,2,1 --flat --json";
    let report = parse_report(&TestDirectory::new().run_with_stdin(args, b"1\n"));
    // The densities gain 0.03, 0.015 and 0.
    assert!((report["parameters"]["added_mass"].as_f64().unwrap() - 0.06).abs() < 1e-12);
    assert!((report["eps1"].as_f64().unwrap() - 0.06 / 1.06).abs() < 1e-12);
}

#[test]
fn pmf_file_has_items_from_one() {
    let directory = TestDirectory::new();
    directory.write("pmf.csv", "value,probability\n3,1\n");
    let run = |options: &str| {
        let args =
            format!("stream --corrector learn --shape pmf:pmf.csv --eps 0.1 --count 2 {options}");
        directory.run_with_stdin(&args, "3\n".repeat(1000).as_bytes())
    };
    assert_eq!(run("--n 3").stdout_text(), "3\n3\n");
    assert!(run("--n 2").stderr.contains("has the value 3"));
    assert_eq!(run("--n 3 -o pmf.csv").status, 2);
}

#[test]
fn errors_name_their_cause_and_preserve_the_output_file() {
    let directory = TestDirectory::new();
    let (increasing, stuck) =
        (format_lines(&generate_samples(&[3.0, 7.0], 20_000)), "2\n".repeat(2_000));
    for (options, input, status, cause) in [
        ("--corrector hybrid --n 6 --eps 0.1", "1\n2\n7\n", 2, "line 3: 7 is outside 1..6"),
        ("--corrector hybrid --n 6 --eps 0.1", "1\n0\n", 2, "line 2: 0 is outside 1..6"),
        ("--corrector flatten --n 6 --eps 0.1", "1\n2.5\n", 2, "line 2: \"2.5\" is not"),
        ("--corrector learn --n 2 --eps 0.1", "1\n2\n", 2, "ended after 2 samples, and the set-up"),
        ("--corrector learn --n 2 --eps 0.1 --eps1 0.05", "1\n", 2, "works is --eps1 0.101"),
        ("--corrector hybrid --n 6 --eps 0.1", "1\n", 2, "before the first output of hybrid"),
        ("--corrector learn --n 0 --eps 0.1", "1\n", 2, "n must be from 1"),
        ("--corrector learn --n 2", "1\n", 2, "--eps is needed"),
        ("--corrector hybrid --n 6 --eps 0.1 --group bits", "1\n", 2, "a power of two"),
        ("--corrector hybrid --n 6 --eps 0.1 --group 2,2", "1\n", 2, "whose product is 6"),
        ("--corrector hybrid --n 6 --eps 0.1 --shape normal", "1\n", 2, "--shape is for learn"),
        ("--corrector hybrid --n 6 --eps 0.1 --learner birge", "1\n", 2, "--learner is for learn"),
        ("--corrector learn --n 3 --eps 0.1 --partition 1,2", "1\n", 2, "for flatten or oblivious"),
        ("--corrector flatten --n 4 --partition 1,2", "1\n", 2, "the partition has 3 items"),
        ("--corrector flatten --n 3 --partition 1,0,2", "1\n", 2, "has width 0"),
        ("--corrector flatten --n 3 --partition 1,x", "1\n", 2, "greedy, birge or a list"),
        ("--corrector oblivious --n 3 --eps 0 --partition birge --flat", "1\n", 2, "WIDTHS"),
        ("--corrector flatten --n 3 --count 3", "1\n2\n", 2, "2 outputs, fewer than --count"),
        ("--corrector learn --n 2 --eps 0.02", &increasing, 1, "from monotone, but eps promises"),
        ("--corrector von-neumann --n 2 --eps 0.1", &stuck, 1, "stuck"),
    ] {
        directory.write("out.txt", "earlier");
        let run =
            directory.run_with_stdin(&format!("stream {options} -o out.txt"), input.as_bytes());
        assert!(run.status == status && run.stderr.contains(cause), "{options}: {}", run.stderr);
        assert_eq!(directory.read_text("out.txt"), "earlier");
    }
    assert_eq!(directory.run(&format!("{CONVOLUTION} out.txt -o out.txt")).status, 2);
    assert!(
        directory
            .run(&format!("{CONVOLUTION} missing.txt"))
            .stderr
            .contains("cannot read missing.txt")
    );
}

#[test]
fn output_is_streamed_and_closed_output_ends_the_run() {
    let directory = TestDirectory::new();
    let mut command = directory.build_command(CONVOLUTION);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut output_lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for (input, expected) in [("2\n2\n3\n", "3"), ("3\n", "5")] {
        stdin.write_all(input.as_bytes()).unwrap();
        assert_eq!(output_lines.next().unwrap().unwrap(), expected);
    }
    drop(output_lines);
    while stdin.write_all(&b"1\n2\n".repeat(500)).is_ok() {}
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn every_corrector_rejects_empty_and_stuck_input() {
    let directory = TestDirectory::new();
    let healthy = format_lines(&generate_samples(&[1.0; 6], 1000));
    let inputs = [
        (String::new(), 2, "standard input has no samples"),
        ("rolls\n# none yet\n".to_owned(), 2, "standard input has no samples"),
        ("4\n".repeat(50), 1, "stuck: from sample 1, it has the value 4"),
        (format!("{healthy}1\n{}", "4\n".repeat(100)), 1, "stuck: from sample 1,002"),
    ];
    for Kind { name, .. } in Kind::ALL {
        let eps2 = if *name == "flatten" { 0.1 } else { 0.06 };
        let command = format!("stream --corrector {name} --n 6 --eps 0.1 --eps2 {eps2} -o out");
        for (input, status, cause) in &inputs {
            directory.write("out", "earlier");
            let run = directory.run_with_stdin(&command, input.as_bytes());
            assert!(run.status == *status && run.stderr.contains(cause), "{name}: {}", run.stderr);
            assert_eq!(directory.read_text("out"), "earlier");
        }
    }
}

#[test]
fn constant_input_is_stuck_only_if_the_promise_excludes_it() {
    for (options, value, expected_status) in [
        ("oblivious", 1, 0),
        ("subgroup", 1, 0),
        ("convolution", 1, 1),
        ("learn --shape uniform", 1, 1),
        ("learn --shape unimodal", 3, 0),
        ("learn --shape increasing", 6, 0),
        ("learn --shape increasing", 1, 1),
    ] {
        let command = format!("stream --corrector {options} --n 6 --eps 0.1");
        let run = TestDirectory::new()
            .run_with_stdin(&command, format!("{value}\n").repeat(5000).as_bytes());
        let is_stuck = run.stderr.contains("is stuck: from sample 1");
        assert_eq!((run.status, is_stuck), (expected_status, expected_status == 1), "{options}");
    }
}

//! End-to-end tests of `sampcorr plan`.

mod common;

use common::TestDirectory;
use serde_json::Value;

fn find_entry<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["correctors"].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap()
}

#[test]
fn plan_lists_guarantees_and_costs() {
    let run =
        TestDirectory::new().run("plan --property uniform --n 2 --eps 0.25 --eps2 0.0625 --json");
    let report = run.parse_json();
    assert_eq!(run.status, 0);
    let convolution = find_entry(&report, "convolution");
    assert_eq!((&convolution["eps1"], &convolution["eps2"]), (&0.3125.into(), &0.0625.into()));
    assert_eq!(
        (&convolution["cost"]["max_queries"], &convolution["cost"]["bits"]),
        (&3.into(), &0.0.into())
    );
    assert!(find_entry(&report, "mixture")["cost"]["bits"].as_f64().unwrap() > 0.0);
    let hybrid = find_entry(&report, "hybrid");
    assert_eq!((&hybrid["feasible"], &hybrid["nearest"]["eps2"]), (&false.into(), &0.125.into()));
}

#[test]
fn suggested_options_are_feasible() {
    let (directory, arguments) =
        (TestDirectory::new(), "plan --property Monotone --n 1000000 --eps 0.01");
    let text = directory.run(&format!("{arguments} --eps1 0.05")).stdout_text();
    assert!(text.starts_with("7 of 9 correctors satisfy this goal"), "{text}");
    let failure = text.lines().find(|line| line.starts_with("oblivious is infeasible: ")).unwrap();
    let (_, options) = failure.split_once("the nearest goal that works is").unwrap();
    let report = directory.run(&format!("{arguments} {options} --json")).parse_json();
    assert_eq!(find_entry(&report, "oblivious")["feasible"], true);
}

#[test]
fn every_feasible_corrector_satisfies_the_documented_defaults() {
    for (property, n) in [("monotone", 1000), ("uniform", 1u64 << 63), ("unimodal", 1000)] {
        let args = format!("plan --property {property} --n {n} --eps 0.001 --json");
        let report = TestDirectory::new().run(&args).parse_json();
        assert_eq!((&report["eps1"], &report["eps2"]), (&0.003.into(), &0.0001.into()));
        assert!(report["recommended"].is_object(), "{property}");
        for entry in report["correctors"].as_array().unwrap() {
            let is_within = |key: &str, limit: f64| entry[key].as_f64().unwrap() <= limit;
            assert!(
                entry["feasible"] == false
                    || is_within("eps1", 0.003)
                        && is_within("eps2", 0.0001)
                        && is_within("delta", 0.01),
                "{entry}"
            );
        }
    }
}

#[test]
fn recommendation_depends_on_the_goal() {
    for (arguments, name, learner) in [
        ("monotone --n 1000 --eps 0.0001 --eps1 0.3", "learn", None),
        ("monotone --n 1000 --eps 0.0001 --samples 100", "oblivious", None),
        ("uniform --n 6 --eps 0.1", "convolution", None),
        ("uniform --n 6 --eps 0.1 --eps2 0", "von-neumann", None),
        ("uniform --n 6 --eps 0.1 --eps1 0.09", "mixture", None),
        ("log-concave --n 1000000 --eps 0.01 --eps1 0.05", "learn", Some("adaptive")),
        ("convex --n 1000000 --eps 0.01 --eps1 0.05", "learn", Some("birge")),
        ("normal --n 100 --eps 0.01 --eps1 0.05", "learn", Some("empirical")),
    ] {
        let report =
            TestDirectory::new().run(&format!("plan --json --property {arguments}")).parse_json();
        let recommended = &report["recommended"];
        assert_eq!(
            (recommended["name"].as_str(), recommended["learner"].as_str()),
            (Some(name), learner),
            "{arguments}"
        );
    }
}

#[test]
fn recommended_command_runs_on_the_stated_samples() {
    let (directory, sample_count) = (TestDirectory::new(), 60_000);
    let lines = (0..sample_count).map(|index| format!("{}\n", 1 + index * 7_919 % 100_000));
    directory.write("samples.txt", lines.collect::<String>());
    for property in ["monotone --partition birge", "unimodal", "increasing", "uniform"] {
        let plan =
            format!("plan --property {property} --n 100000 --eps 0.01 --samples {sample_count}");
        let text = directory.run(&plan).stdout_text();
        let (_, command) = text.split_once("to run it: sampcorr ").unwrap();
        let run = directory.run(&format!("{} samples.txt -o out.txt --json", command.trim()));
        assert_eq!(run.status, 0, "{command}: {}", run.stderr);

        let (actual, report) =
            (run.parse_json(), directory.run(&format!("{plan} --json")).parse_json());
        assert!(actual["eps1"].as_f64() <= report["eps1"].as_f64(), "{command}");
        if property == "uniform" {
            assert_eq!(actual["samples_out"], find_entry(&report, "convolution")["outputs"]);
        } else {
            let smaller_eps1 = 0.98 * report["eps1"].as_f64().unwrap();
            let stricter =
                directory.run(&format!("{plan} --eps1 {smaller_eps1} --json")).parse_json();
            assert!(stricter["recommended"].is_null(), "{property}");
        }
    }
}

#[test]
fn extractor_estimates_match_the_entropies_of_a_biased_coin() {
    let report =
        TestDirectory::new().run("plan --property uniform --n 2 --eps 0.25 --json").parse_json();
    let expected = [1.0 / (0.96 * 0.811_278), 1.0 / (0.25 * 0.75), 1.0 / (0.98 * 0.415_037)];
    for (index, expected) in expected.into_iter().enumerate() {
        assert!((report["extractors"][index]["queries"].as_f64().unwrap() - expected).abs() < 1e-4);
    }
}

#[test]
fn invalid_parameters_are_usage_errors() {
    for (arguments, expected_message) in [
        ("--n 0 --eps 0.1", "n must be from 1"),
        ("--n 5 --eps NaN", "eps must be from 0 to 1"),
        ("--n 5 --eps -0.1", "--eps 0"),
        ("--n 5 --eps 0.1 --delta 5", "delta must be from 0 to 1"),
        ("--n 5", "--eps"),
        ("--n 5 --eps 0.1 --partition 2,3", "is for flatten or oblivious"),
    ] {
        let run = TestDirectory::new().run(&format!("plan --property uniform {arguments}"));
        assert!(
            run.status == 2 && run.stderr.contains(expected_message),
            "{arguments}: {}",
            run.stderr
        );
    }
}

//! Tests against the vectors in `vectors.json`.

use sampcorr::corrector::*;
use sampcorr::law::{Coins, Partition};
use sampcorr::shape::Shape;
use serde_json::Value;

use crate::support::*;

fn parse_goal(case: &Value) -> Goal {
    Goal::new(parse_numbers(&case["p"]).len() as u64, parse_number(&case["eps"]))
}

#[track_caller]
fn assert_output_matches(corrector: &dyn Corrector, case: &Value) {
    assert_close(
        &compute_output(corrector, &parse_numbers(&case["p"])),
        &parse_numbers(&case["law"]),
    );
}

#[test]
fn every_section_is_tested() {
    let sections: Vec<&str> = VECTORS.as_object().unwrap().keys().map(String::as_str).collect();
    let tests = include_str!("vectors.rs");
    for name in sections.into_iter().filter(|&name| name != "counterexamples") {
        assert!(tests.contains(&format!("get_section({name:?})")), "{name}");
    }
}

#[test]
fn sample_counts_vectors_match() {
    for case in get_section("sample_counts") {
        let (n, eta, delta) = (
            parse_number(&case["n"]) as u64,
            parse_number(&case["eta"]),
            parse_number(&case["delta"]),
        );
        let learner = Frequencies::empirical(&Goal::new(n, 0.0).eps1(eta).delta(delta)).unwrap();
        assert_eq!(learner.accuracy().samples, case["m"]);
    }
}

#[test]
fn partitions_vectors_match() {
    for case in get_section("partitions") {
        let build = if case["kind"] == "birge" { Partition::birge } else { Partition::greedy };
        let actual = build(parse_number(&case["n"]) as u64, parse_number(&case["a"])).unwrap();
        assert_eq!(actual, parse_partition(case));
        assert_eq!(actual.flattening_error(), parse_number(&case["error"]));
    }
}

#[test]
fn flatten_vectors_match() {
    for case in get_section("flatten") {
        assert_output_matches(&Flatten::on(&parse_partition(case), 0.0).unwrap(), case);
        let input = build_histogram(&parse_numbers(&case["p"]));
        let input_distance =
            input.flatten(&parse_partition(case)).unwrap().distance(&input).unwrap();
        assert_close(&[input_distance], &[parse_number(&case["tv"])]);
    }
}

#[test]
fn projection_vectors_match() {
    for case in get_section("projection") {
        let input = build_histogram(&parse_numbers(&case["p"]));
        let flattened = input.flatten(&parse_partition(case)).unwrap();
        for (distribution, key) in [(&input, "distance"), (&flattened, "flat_distance")] {
            let (nearest, _) = Shape::Decreasing.project(distribution).unwrap();
            assert_close(&[nearest.distance(distribution).unwrap()], &[parse_number(&case[key])]);
        }
        let pooled =
            GlobalCdf::on(&parse_partition(case), 1.0).unwrap().attach(&input, Coins::seeded(0));
        assert_close(
            &pooled.unwrap().fixed_law().unwrap().to_vec().unwrap(),
            &parse_numbers(&case["pava"]),
        );
    }
}

#[test]
fn oblivious_vectors_match() {
    for case in get_section("oblivious") {
        let (partition, added) = (parse_partition(case), parse_number(&case["A"]));
        let corrector = Oblivious::on(&partition, parse_number(&case["eps"])).unwrap();
        assert_close(&[corrector.added_mass()], &[added]);
        assert_output_matches(&corrector, case);
        let (p, output) =
            (parse_numbers(&case["p"]), compute_output(&corrector, &parse_numbers(&case["p"])));
        let flattened = build_histogram(&p).flatten(&partition).unwrap();
        let added_mass = |first: u64| output[first as usize] * (1.0 + added) - flattened.pmf(first);
        let added_masses: Vec<f64> =
            partition.intervals().map(|items| added_mass(items.start)).collect();
        assert_close(&added_masses, &parse_numbers(&case["g"]));
    }
}

#[test]
fn cdf_local_vectors_match() {
    for case in get_section("cdf_local") {
        let input = build_histogram(&parse_numbers(&case["p"]));
        let corrector =
            LocalCdf::on(&parse_partition(case), parse_number(&case["L"]) as u64, 0.1).unwrap();
        assert_close(&[corrector.kappa()], &[parse_number(&case["kappa"])]);
        let actual = corrector.attach(&input, Coins::seeded(0)).unwrap().law(&input).unwrap();
        assert_close(&actual.to_vec().unwrap(), &parse_numbers(&case["law"]));
    }
}

#[test]
fn missing_data_vectors_match() {
    for case in get_section("missing") {
        let counts = parse_numbers(&case["counts"]);
        let sample: Vec<u64> = (0..).zip(&counts).flat_map(|(x, &c)| vec![x; c as usize]).collect();
        // The domain size selects whether the setup counts in an array or sorts.
        for n in [counts.len() as u64, 1 << 63] {
            // This ε₂ makes the setup size ten times `sample.len()`.
            let size = 10.0 * sample.len() as f64;
            let eps2 = 6.0 * (200f64.ln() / (2.0 * (size - 0.5))).sqrt();
            let corrector = MissingData::new(&Goal::new(n, 0.1).eps2(eps2)).unwrap();
            assert_eq!(corrector.guarantee().cost.setup_queries, size);
            let samples = source::from_iter(n, sample.iter().copied().cycle());
            let corrected = corrector.attach(samples, Coins::seeded(0)).unwrap();

            let padding = Some(n - counts.len() as u64).filter(|&padding| padding > 0);
            let widths: Vec<u64> = counts.iter().map(|_| 1).chain(padding).collect();
            let weights: Vec<f64> = counts.iter().copied().chain(padding.map(|_| 0.0)).collect();
            let input =
                sampcorr::law::Histogram::on(Partition::from_widths(&widths).unwrap(), &weights);
            let actual = corrected.law(&input.unwrap()).unwrap();
            let pmf: Vec<f64> = (0..counts.len() as u64).map(|item| actual.pmf(item)).collect();
            assert_close(&pmf, &parse_numbers(&case["law"]));
            let mut intervals =
                actual.partition().intervals().filter(|j| j.end <= pmf.len() as u64);
            let interval = intervals.find(|j| j.end > j.start + 1).map(|j| [j.start + 1, j.end]);
            assert_eq!(serde_json::json!(interval), case["J"]);
        }
    }
}

#[test]
fn convolution_vectors_match() {
    for case in get_section("convolution") {
        let improver =
            Convolution::new(&parse_goal(case).eps2(parse_number(&case["eps2"]))).unwrap();
        assert_eq!(improver.terms(), case["k"]);
        assert_output_matches(&improver, case);
    }
}

/// Designs the hybrid improver whose sums have `k` terms.
pub fn design_hybrid(n: usize, eps: f64, k: f64) -> Hybrid {
    let eps2 = (eps + (2.0 * eps).powf(k) / 2.0) / 2.0;
    let improver = Hybrid::new(&Goal::new(n as u64, eps).eps2(eps2)).unwrap();
    assert_eq!(f64::from(improver.terms()), k);
    improver
}

#[test]
fn hybrid_vectors_match() {
    for case in get_section("hybrid") {
        assert_output_matches(
            &design_hybrid(parse_numbers(&case["p"]).len(), 0.25, parse_number(&case["k"])),
            case,
        );
    }
}

#[test]
fn bootstrap_vectors_match() {
    for case in get_section("bootstrap") {
        let (goal, eps2) = (parse_goal(case), parse_number(&case["eps2"]));
        let goal = goal.eps2(eps2).eps1(goal.eps - eps2 + parse_number(&case["tau"]));
        let improver = Bootstrap::new(&goal).unwrap();
        assert_eq!(improver.terms(), case["k"]);
        assert_eq!(improver.pairs(), case["T"]);
        assert_output_matches(&improver, case);
    }
}

#[test]
fn subgroup_vectors_match() {
    for case in get_section("subgroup") {
        let improver = Subgroup::new(&parse_goal(case).eps2(0.02)).unwrap();
        assert_eq!(improver.terms(), case["k"]);
        assert_output_matches(&improver, case);
    }
}

//! Inputs on which a literal or simplified form of a construction fails, and the implemented form
//! satisfies its guarantee.

use std::assert_matches;

use sampcorr::corrector::*;
use sampcorr::law::Coins;
use sampcorr::shape::Shape;
use serde_json::Value;

use crate::support::*;
use crate::vectors::design_hybrid;

fn get_case(name: &str) -> &'static Value {
    &VECTORS["counterexamples"][name]
}

#[test]
fn every_counterexample_is_tested() {
    for name in VECTORS["counterexamples"].as_object().unwrap().keys() {
        assert!(
            include_str!("counterexamples.rs").contains(&format!("get_case({name:?})")),
            "{name}"
        );
    }
}

#[test]
fn literal_lemma_5_2_fails_on_short_last_interval() {
    let case = get_case("oblivious_literal");
    let (p, partition, eps) =
        (parse_numbers(&case["p"]), parse_partition(case), parse_number(&case["eps"]));
    let flattened = build_histogram(&p).flatten(&partition).unwrap();
    let added_mass =
        |j: usize| (partition.count() - 1 - j) as f64 * (2.0 + parse_number(&case["c"])) * eps;
    let literal: Vec<f64> =
        flattened.masses().iter().enumerate().map(|(j, mass)| mass + added_mass(j)).collect();
    let literal =
        sampcorr::law::Histogram::on(partition.clone(), &literal).unwrap().to_vec().unwrap();
    assert_close(&literal, &parse_numbers(&case["law"]));
    assert!(distance_to_monotone(&p) <= eps + TOLERANCE && !is_monotone(&literal));
    assert!(is_monotone(&compute_output(&Oblivious::on(&partition, eps).unwrap(), &p)));
}

#[test]
fn claim_5_3_requires_actual_width_ratio() {
    let case = get_case("claim_5_3");
    let flattened =
        build_histogram(&parse_numbers(&case["p"])).flatten(&parse_partition(case)).unwrap();
    let (j, c, eps) =
        (parse_number(&case["j"]) as usize, parse_number(&case["c"]), parse_number(&case["eps"]));
    let bound = |c: f64| (1.0 + c) * flattened.masses()[j - 1] + (2.0 + c) * eps;
    assert_close(
        &[flattened.masses()[j], bound(c)],
        &[parse_number(&case["lhs"]), parse_number(&case["rhs"])],
    );
    let widths: Vec<u64> = flattened.partition().widths().collect();
    assert!(flattened.masses()[j] > bound(c));
    assert!(
        flattened.masses()[j] <= bound(widths[j] as f64 / widths[j - 1] as f64 - 1.0) + TOLERANCE
    );
}

#[test]
fn projection_can_be_further_from_input_than_pooling() {
    let case = get_case("lp_vs_pava");
    let (input, eps) = (build_histogram(&parse_numbers(&case["p"])), parse_number(&case["eps"]));
    let (nearest, _) =
        Shape::Decreasing.project(&input.flatten(&parse_partition(case)).unwrap()).unwrap();
    let corrector = GlobalCdf::on(&parse_partition(case), eps).unwrap();
    let pooled = corrector.attach(&input, Coins::seeded(0)).unwrap().law(&input).unwrap();
    let actual = [nearest.distance(&input).unwrap(), pooled.distance(&input).unwrap()];
    assert_close(&actual, &[parse_number(&case["tv_lp"]), parse_number(&case["tv_pava"])]);
    assert!(actual[0] > 2.0 * eps && actual[1] < 2.0 * eps);
}

#[test]
fn only_disjoint_pairs_remove_bias() {
    let case = get_case("overlapping_windows");
    let (p, sample_count) = (parse_number(&case["p_s0"]), parse_number(&case["draws"]) as usize);
    let corrector = VonNeumann::by_halves(&Goal::new(2, 0.2)).unwrap();
    let (mut overlapping, mut disjoint) = ([0.0; 2], [0.0; 2]);
    for sequence in 0..1u64 << sample_count {
        let sequence: Vec<u64> = (0..sample_count).map(|index| sequence >> index & 1).collect();
        let probability: f64 =
            sequence.iter().map(|&sample| if sample == 0 { p } else { 1.0 - p }).product();
        if let Some(change) = sequence.windows(2).find(|pair| pair[0] != pair[1]) {
            overlapping[change[0] as usize] += probability;
        }
        if let Ok(bit) =
            corrector.attach(source::from_slice(2, &sequence), Coins::seeded(0)).unwrap().draw()
        {
            disjoint[bit as usize] += probability;
        }
    }
    assert_close(&overlapping, &[parse_number(&case["p_bit0"]), parse_number(&case["p_bit1"])]);
    assert!(disjoint[0] > 0.4 && (disjoint[0] - disjoint[1]).abs() < TOLERANCE);
}

#[test]
fn halves_can_yield_no_bits_on_odd_domain() {
    let case = get_case("halves_odd_n");
    let (p, goal) = (parse_numbers(&case["p"]), Goal::new(3, parse_number(&case["eps"])));
    assert_close(
        &[distance_to_uniform(&p), 2.0 * p[0] * (1.0 - p[0])],
        &[goal.eps, parse_number(&case["pair_success"])],
    );
    assert!(goal.eps < 0.49 && matches!(VonNeumann::by_halves(&goal), Err(Error::Unmet(_))));
    let mut stuck =
        attach(&VonNeumann::by_halves(&Goal::new(3, 0.3)).unwrap(), &build_histogram(&p), 0);
    assert_matches!(
        (stuck.draw(), stuck.law(&build_histogram(&p))),
        (Err(Error::GaveUp), Err(Error::GaveUp))
    );
    let samples =
        attach(&VonNeumann::new(&goal).unwrap(), &build_histogram(&p), 0).sample(10_000).unwrap();
    assert_chi_squared_fit(&samples, &[1.0 / 3.0; 3], "comparison");
}

/// As in the proof of Theorem 7.2, k solves (2ε)^k / 2 ≤ ε₂. Its asymptotic form,
/// log(1/ε₂) / log(1/ε), is too small as an exact count.
#[test]
fn convolution_term_count_solves_exact_bound() {
    let case = get_case("convolution_k");
    let (p, eps, eps2) =
        (parse_numbers(&case["p"]), parse_number(&case["eps"]), parse_number(&case["eps2"]));
    let too_short = Convolution::new(&Goal::new(2, eps).eps2(2.0 * eps2)).unwrap();
    assert_eq!(f64::from(too_short.terms()), (eps2.ln() / eps.ln()).round());
    assert_eq!(too_short.terms(), case["usual_k"]);
    assert_close(
        &[distance_to_uniform(&compute_output(&too_short, &p))],
        &[parse_number(&case["tv_uniform"])],
    );
    let improver = Convolution::new(&Goal::new(2, eps).eps2(eps2)).unwrap();
    assert_eq!(improver.terms(), case["k"]);
    assert_close(&[distance_to_uniform(&compute_output(&improver, &p))], &[eps2]);
}

/// The paper's example at distance ε + ¾ε², which is why ε₁ is ε + γ.
#[test]
fn convolution_eps1_covers_three_item_example() {
    let case = get_case("three_quarters");
    let (p, eps) = (parse_numbers(&case["p"]), parse_number(&case["eps"]));
    let improver = Convolution::new(&Goal::new(3, eps).eps2(2.0 * eps * eps)).unwrap();
    let input_distance = compute_distance(&compute_output(&improver, &p), &p);
    assert_close(&[input_distance], &[parse_number(&case["tv"])]);
    assert!(eps < input_distance && input_distance <= improver.guarantee().eps1);
}

#[test]
fn literal_hybrid_bound_fails_on_odd_domain() {
    let case = get_case("hybrid_odd_n");
    let p = parse_numbers(&case["p"]);
    let improver = design_hybrid(3, parse_number(&case["eps"]), parse_number(&case["k"]));
    let input_distance = compute_distance(&compute_output(&improver, &p), &p);
    assert_close(&[input_distance], &[parse_number(&case["tv"])]);
    assert!(
        parse_number(&case["usual_bound"]) < input_distance
            && input_distance <= improver.guarantee().eps1
    );
}

#[test]
fn swapped_hybrid_branches_exceed_eps2() {
    let case = get_case("hybrid_swapped");
    let (p, eps, k) =
        (parse_numbers(&case["p"]), parse_number(&case["eps"]), parse_number(&case["k"]));
    let sum = Convolution::new(&Goal::new(2, eps).eps2((2.0 * eps).powf(k) / 2.0)).unwrap();
    let (sum, same_half_probability) = (compute_output(&sum, &p), p[0] * p[0] + p[1] * p[1]);
    let swapped: Vec<f64> = p
        .iter()
        .zip(sum)
        .map(|(p, sum)| same_half_probability * p + (1.0 - same_half_probability) * sum)
        .collect();
    assert_close(&[distance_to_uniform(&swapped)], &[parse_number(&case["tv_uniform"])]);
    let bound = parse_number(&case["usual_bound"]);
    assert!(distance_to_uniform(&swapped) > bound);
    assert!(distance_to_uniform(&compute_output(&design_hybrid(2, eps, k), &p)) <= bound);
}

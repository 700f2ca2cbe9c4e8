//! Chains of correctors.

use std::assert_matches;

use sampcorr::corrector::*;
use sampcorr::law::{Coins, Partition};

use crate::samplers::assert_distribution_and_cost;
use crate::support::*;

#[test]
fn same_property_chain_composes_distributions_and_costs() {
    let input = build_histogram(&[10.0, 5.0, 2.0, 1.0, 4.0]);
    let first = Mixture::new(&Goal::new(5, 0.3).eps2(0.2)).unwrap();
    let second = Convolution::new(&Goal::new(5, 0.2).eps2(0.08)).unwrap();
    let chain = || attach(&first, &input, 0).then(&second, Coins::seeded(9)).unwrap();
    assert_distribution_and_cost("a chain", &input, chain);

    let (output, guarantee) = (chain().law(&input).unwrap(), chain().guarantee().clone());
    assert_close(
        &output.to_vec().unwrap(),
        &compute_output(&second, &compute_output(&first, input.masses())),
    );
    assert_eq!(guarantee, first.guarantee().then(second.guarantee(), None).unwrap());
    let Guarantee { eps, eps1, eps2, cost, .. } = guarantee;
    assert_close(&[eps, eps1, eps2, cost.queries], &[0.3, 0.1 + 0.28, 0.08, 2.0]);
}

#[test]
fn setup_samples_come_from_previous_stage() {
    let input =
        build_histogram(&(0..30).map(|x| f64::from(40 - x + x % 2 * 3)).collect::<Vec<_>>());
    let first = Flatten::new(&Goal::new(30, 0.03).alpha(0.1)).unwrap();
    let second = MonotoneLearning::new(&Goal::new(30, 0.03).eps1(0.15)).unwrap();
    let chain = || attach(&first, &input, 0).then(&second, Coins::seeded(9)).unwrap();
    assert_distribution_and_cost("flatten, then learn", &input, chain);
    let (chain, samples) = (chain(), second.guarantee().cost.setup_queries as u64);
    assert_eq!(chain.spent(), Spent { queries: samples, bits: 64 * samples });
    assert_eq!(chain.guarantee().delta, 0.01);
    assert!(is_monotone(&chain.fixed_law().unwrap().to_vec().unwrap()));
}

#[test]
fn flatten_then_lemma_5_2_equals_corollary_5_5() {
    let (input, partition) = (
        build_histogram(&[20.0, 18.0, 21.0, 10.0, 11.0, 9.0, 6.0, 5.0]),
        Partition::from_widths(&[1, 1, 2, 4]).unwrap(),
    );
    let flattened = attach(&Flatten::on(&partition, 0.025).unwrap(), &input, 0);
    let chain =
        flattened.then(&Oblivious::on_flat(&partition, 0.025).unwrap(), Coins::seeded(9)).unwrap();
    let single_stage = compute_output(&Oblivious::on(&partition, 0.025).unwrap(), input.masses());
    assert_close(&chain.law(&input).unwrap().to_vec().unwrap(), &single_stage);
    assert_eq!(chain.guarantee().assumes.len(), 1);
}

#[test]
fn cross_property_chain_bounds_distance_to_first_property() {
    let p = [0.3, 0.22, 0.26, 0.22];
    let first = MonotoneLearning::new(&Goal::new(4, 0.02).eps1(0.05)).unwrap();
    let second = Hybrid::new(&Goal::new(4, 0.11)).unwrap();
    let chain = attach(&first, &build_histogram(&p), 0)
        .then_other(&second, 0.06, Coins::seeded(9))
        .unwrap();
    let (output, guarantee) =
        (chain.law(&build_histogram(&p)).unwrap().to_vec().unwrap(), chain.guarantee());
    assert_eq!((guarantee.property.as_str(), guarantee.eps), ("uniform", 0.06));
    assert_eq!(guarantee.keeps, [("monotone".to_owned(), second.guarantee().eps1)]);
    assert!(
        distance_to_uniform(&output) <= guarantee.eps2
            && compute_distance(&output, &p) <= guarantee.eps1
    );

    let (first, second) = (first.guarantee(), second.guarantee());
    for distance in [None, Some(0.07), Some(f64::NAN)] {
        assert_matches!(first.then(second, distance), Err(Error::Mismatch(_)));
    }
}

#[test]
fn chain_fails_if_eps2_exceeds_next_eps() {
    let first = Hybrid::new(&Goal::new(4, 0.2).eps2(0.14)).unwrap();
    let second = Convolution::new(&Goal::new(4, 0.1)).unwrap();
    let error =
        attach(&first, &build_histogram(&[1.0; 4]), 0).then(&second, Coins::seeded(0)).unwrap_err();
    assert!(error.to_string().contains("can be 0.14 from uniform"), "{error}");
}

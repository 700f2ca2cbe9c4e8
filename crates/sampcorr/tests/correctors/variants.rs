//! Partitions, sample limits and other options of a design, and the parameters that it reports.

use std::assert_matches;

use proptest::prelude::*;
use sampcorr::corrector::*;
use sampcorr::law::{Coins, Partition};
use sampcorr::shape::Shape;

use crate::support::*;

proptest! {
    #![proptest_config(proptest_config(40))]

    #[test]
    fn guarantees_hold_on_birge_partition((eps, p) in pmf_near_monotone(40), alpha in 0.05..0.4) {
        let (n, input) = (p.len() as u64, build_histogram(&p));
        let goal = Goal::new(n, eps).alpha(alpha).partition(PartitionKind::Birge).eps1(1.0).delta(1e-6);
        let mut outputs = vec![
            GlobalCdf::new(&goal).unwrap().attach(&input, Coins::seeded(0)).unwrap(),
            LocalCdf::new(&goal).unwrap().attach(&input, Coins::seeded(0)).unwrap(),
        ];
        for name in ["flatten", "learn", "learn-pooling", "learn-projection", "oblivious", "no-coins"] {
            outputs.push(attach(&*Kind::named(name).unwrap().design(&goal).unwrap(), &input, 0));
        }
        for corrected in outputs {
            let (guarantee, output) = (corrected.guarantee(), corrected.law(&input).unwrap().to_vec().unwrap());
            prop_assert_eq!(&guarantee.parameters.partition, &Partition::birge(n, alpha).ok());
            prop_assert!(compute_distance(&output, &p) <= guarantee.eps1 + 1e-9);
            prop_assert!(distance_to_monotone(&output) <= guarantee.eps2 + 1e-9);
        }
    }

    #[test]
    fn distance_to_property_matches_linear_program(p in (1..30usize).prop_flat_map(any_pmf)) {
        let bounds = build_histogram(&p).bound_distance_to(&Shape::Decreasing).unwrap();
        prop_assert!(bounds.start() == bounds.end() && (bounds.end() - distance_to_monotone(&p)).abs() < 1e-8);
    }
}

#[test]
fn given_partition_is_checked_against_the_goal() {
    let partition = Partition::from_widths(&[1, 2, 1]).ok();
    let (variant, goal) = (Variant { partition, ..Variant::default() }, Goal::new(4, 0.01));
    let design = |name, goal: Goal| Kind::named(name).unwrap().design_variant(&goal, &variant);
    let output = compute_output(&*design("oblivious", goal).unwrap(), &[50.0, 49.0, 49.0, 52.0]);
    assert_close(&output, &normalize(&[14.0, 13.0, 13.0, 13.0]));
    for infeasible in [goal.eps1(0.1), goal.alpha(0.1), Goal::new(5, 0.01)] {
        assert_matches!(design("flatten", infeasible).err(), Some(Error::Unmet(_)));
    }
    assert_matches!(design("learn", goal).err(), Some(Error::UnsupportedOption { .. }));
}

#[test]
fn nearest_goal_fits_the_sample_limit() {
    let goal = Goal::new(1_000, 0.01).eps1(0.03).samples(50_000);
    let Err(Error::Unmet(infeasible)) = MonotoneLearning::new(&goal) else { panic!() };
    let nearest = infeasible.nearest.unwrap();
    let setup_size = MonotoneLearning::new(&nearest).unwrap().guarantee().cost.setup_queries;
    assert!((48_000.0..=50_000.0).contains(&setup_size), "{setup_size}");
}

#[test]
fn von_neumann_limits_pairs_by_delta() {
    // B = ⌈lg(2n / δ)⌉ = 5 bits, and ⌈2(B + ln(2 / δ)) / s⌉ pairs for s = 0.2.
    let corrector = VonNeumann::new(&Goal::new(2, 0.3).delta(0.2)).unwrap();
    let Guarantee { give_up, parameters, cost, .. } = corrector.guarantee();
    assert_eq!((*give_up, parameters.pairs, cost.max_queries), (0.2, Some(74), 148));
    let mut stuck = corrector.attach(source::from_fn(2, || 1), Coins::seeded(0)).unwrap();
    assert_matches!(stuck.draw(), Err(Error::GaveUp));
    assert_eq!(stuck.spent().queries, 148);
}

#[test]
fn every_corrector_reports_its_parameters() {
    let goal = Goal::new(1_000, 0.05);
    for (name, design) in
        [Family::Monotone, Family::Uniform].iter().flat_map(|family| family.plan(&goal))
    {
        assert_ne!(design.unwrap().parameters, Parameters::default(), "{name}");
    }
    let subgroup = Subgroup::new(&Goal::new(4, 0.1).eps2(0.02)).unwrap();
    let corrected = attach(&subgroup, &build_histogram(&[1.0, 0.0, 1.0, 0.0]), 0);
    let Parameters { terms, generator, .. } = corrected.guarantee().parameters;
    assert_eq!((terms, generator), (Some(2), Some(2)));
}

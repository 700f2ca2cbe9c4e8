//! The monotone correctors' exact output distributions, on random and worst-case inputs that
//! satisfy the promise.

use proptest::prelude::*;
use sampcorr::corrector::*;
use sampcorr::law::{Coins, Histogram, MAX_DOMAIN, Partition};

use crate::support::*;

#[track_caller]
fn assert_guarantee_holds(corrected: &Corrected, p: &[f64]) {
    let (output, guarantee) =
        (corrected.law(&build_histogram(p)).unwrap().to_vec().unwrap(), corrected.guarantee());
    assert!(compute_distance(&output, p) <= guarantee.eps1 + TOLERANCE, "{guarantee:?} on {p:?}");
    let is_within_eps2 =
        guarantee.eps2 > 0.0 && distance_to_monotone(&output) <= guarantee.eps2 + 1e-9;
    assert!(is_within_eps2 || is_monotone(&output), "{guarantee:?} on {p:?} gave {output:?}");
}

/// Checks each corrector that has no randomized setup on `partition`.
fn assert_deterministic_guarantees_hold(
    partition: &Partition,
    block_length: u64,
    eps: f64,
    p: &[f64],
) {
    let (input, random_bits) = (build_histogram(p), || Coins::seeded(0));
    assert_guarantee_holds(&attach(&Oblivious::on(partition, eps).unwrap(), &input, 0), p);
    assert_guarantee_holds(
        &GlobalCdf::on(partition, eps).unwrap().attach(&input, random_bits()).unwrap(),
        p,
    );
    assert_guarantee_holds(
        &LocalCdf::on(partition, block_length, eps).unwrap().attach(&input, random_bits()).unwrap(),
        p,
    );
    let flattened = input.flatten(partition).unwrap();
    let corrected = attach(&Oblivious::on_flat(partition, eps).unwrap(), &flattened, 0);
    assert_guarantee_holds(&corrected, &flattened.to_vec().unwrap());
}

proptest! {
    #![proptest_config(proptest_config(300))]

    #[test]
    fn deterministic_correctors_satisfy_guarantees((eps, p) in pmf_near_monotone(60), slack in 0.005..0.4) {
        let (goal, input) = (Goal::new(p.len() as u64, eps), build_histogram(&p));
        assert_guarantee_holds(&attach(&Oblivious::new(&goal).unwrap(), &input, 0), &p);
        let goal = goal.eps1(2.0 * eps + slack);
        assert_guarantee_holds(&attach(&Flatten::new(&goal).unwrap(), &input, 0), &p);
        assert_guarantee_holds(&GlobalCdf::new(&goal).unwrap().attach(&input, Coins::seeded(0)).unwrap(), &p);
        assert_guarantee_holds(&LocalCdf::new(&goal).unwrap().attach(&input, Coins::seeded(0)).unwrap(), &p);
    }

    #[test]
    fn guarantees_hold_on_birge_partitions((eps, p) in pmf_near_monotone(60), alpha in 0.0..1.0, block_length in 1..20u64) {
        assert_deterministic_guarantees_hold(&Partition::birge(p.len() as u64, alpha).unwrap(), block_length, eps, &p);
    }

    #[test]
    fn learning_correctors_satisfy_guarantees((eps, p) in pmf_near_monotone(60), slack in 0.04..0.3, seed in 0..1000u64) {
        let goal = |eps_multiple: f64| Goal::new(p.len() as u64, eps).eps1(eps_multiple * eps + slack).delta(1e-6);
        let correctors: [&dyn Corrector; 4] = [
            &MonotoneLearning::new(&goal(1.0)).unwrap(),
            &MonotoneLearning::pooling(&goal(2.0)).unwrap(),
            &MonotoneLearning::projection(&goal(3.0)).unwrap(),
            &NoCoins::new(&goal(2.0)).unwrap(),
        ];
        correctors.iter().for_each(|&corrector| assert_guarantee_holds(&attach(corrector, &build_histogram(&p), seed), &p));
    }

    #[test]
    fn missing_data_satisfies_guarantee(
        (base, a, b) in (2..60usize).prop_flat_map(|n| (monotone_pmf(n), 0..n, 0..n)),
        eps2 in 0.02..0.2,
    ) {
        let (deleted, mut p) = (a.min(b)..a.max(b), base);
        let eps: f64 = p[deleted.clone()].iter().sum();
        prop_assume!(eps < 0.9);
        p[deleted].fill(0.0);
        let corrector = MissingData::new(&Goal::new(p.len() as u64, eps.abs()).eps2(eps2).delta(1e-6));
        assert_guarantee_holds(&attach(&corrector.unwrap(), &build_histogram(&p), 0), &normalize(&p));
    }

    #[test]
    fn local_cdf_output_is_monotone_for_any_input(p in any_pmf(40), alpha in 0.0..0.5, block_length in 1..50u64) {
        let corrector = LocalCdf::on(&Partition::greedy(40, alpha).unwrap(), block_length, 0.0).unwrap();
        let input = build_histogram(&p);
        let output = corrector.attach(&input, Coins::seeded(0)).unwrap().law(&input).unwrap();
        prop_assert!(is_monotone(&output.to_vec().unwrap()));
    }
}

/// The worst-case inputs transfer mass from one interval of a uniform prefix to another.
#[test]
fn guarantees_hold_for_every_transfer_between_intervals() {
    let uneven = Partition::from_widths(&[3, 1, 9, 2, 14, 1]).unwrap();
    for partition in
        [Partition::greedy(30, 0.15).unwrap(), Partition::birge(30, 0.5).unwrap(), uneven]
    {
        for (source_range, destination) in
            partition.intervals().flat_map(|a| partition.intervals().map(move |b| (a.clone(), b)))
        {
            let uniform_prefix = normalize(
                &(0..30)
                    .map(|x| f64::from(x < destination.end.max(source_range.end)))
                    .collect::<Vec<_>>(),
            );
            let destination = normalize(
                &(0..30).map(|x| f64::from(destination.contains(&x))).collect::<Vec<_>>(),
            );
            for (eps, block_length) in [(0.001, 1), (0.02, 2), (0.1, 40)] {
                let p = move_mass(
                    &uniform_prefix,
                    eps,
                    source_range.start as usize..source_range.end as usize,
                    &destination,
                );
                assert_deterministic_guarantees_hold(&partition, block_length, eps, &p);
            }
        }
    }
}

#[test]
fn oblivious_added_mass_is_minimal() {
    let (partition, eps) = (Partition::from_widths(&[2, 3, 5]).unwrap(), 0.05);
    let p = move_mass(&[0.1; 10], eps, 2..5, &[0.0, 0.0, 0.0, 0.0, 0.0, 0.2, 0.2, 0.2, 0.2, 0.2]);
    assert!(is_monotone(&compute_output(&Oblivious::on(&partition, eps).unwrap(), &p)));
    assert!(!is_monotone(&compute_output(&Oblivious::on(&partition, 0.99 * eps).unwrap(), &p)));
}

#[test]
fn correctors_support_max_domain() {
    let widths = [1 << 10, 1 << 40, 1 << 40, MAX_DOMAIN - (1 << 41) - (1 << 10)];
    let input =
        Histogram::on(Partition::from_widths(&widths).unwrap(), &[0.3, 0.19, 0.21, 0.3]).unwrap();
    let goal = Goal::new(MAX_DOMAIN, 0.01);
    for name in ["learn", "no-coins", "oblivious"] {
        let goal = if name == "oblivious" { goal } else { goal.eps1(0.15) };
        let mut corrected = attach(&*Kind::named(name).unwrap().design(&goal).unwrap(), &input, 0);
        let output = corrected.law(&input).unwrap();
        let densities: Vec<f64> =
            output.partition().intervals().map(|items| output.pmf(items.start)).collect();
        assert!(
            is_monotone(&densities)
                && output.distance(&input).unwrap() <= corrected.guarantee().eps1
        );
        let octave = |item: u64| u64::from((item | 1).ilog2());
        let cdf_at_octave = |octave: u32| output.cdf((2 << octave) - 1);
        let octaves: Vec<f64> = (0..63u32)
            .map(|k| cdf_at_octave(k) - k.checked_sub(1).map_or(0.0, cdf_at_octave))
            .collect();
        let samples = corrected.sample(20_000).unwrap();
        assert_chi_squared_fit(
            &samples.into_iter().map(octave).collect::<Vec<_>>(),
            &octaves,
            name,
        );
    }
}

#[test]
fn no_coins_makes_no_output_queries_for_point_mass() {
    let corrector = NoCoins::new(&Goal::new(3, 0.01).eps1(0.1)).unwrap();
    let mut corrected = attach(&corrector, &build_histogram(&[1.0, 0.0, 0.0]), 0);
    assert_eq!((corrected.sample(5_000).unwrap(), corrected.draw().unwrap()), (vec![0; 5_000], 0));
    let queries = corrector.guarantee().cost.setup_queries as u64;
    assert_eq!(corrected.spent(), Spent { queries, bits: 0 });
}

#[test]
fn setup_detects_violated_promise() {
    let (input, goal) = (build_histogram(&[1.0, 2.0, 7.0]), Goal::new(3, 0.05));
    let attach = |name| {
        let samples = Box::new(source::from_law(input.clone(), Coins::seeded(0)));
        Kind::named(name).unwrap().design(&goal).unwrap().attach_boxed(samples, Coins::seeded(1))
    };
    let from_cdf = GlobalCdf::new(&goal).unwrap().attach(&input, Coins::seeded(0));
    for result in [attach("learn"), attach("no-coins"), from_cdf] {
        let Err(Error::BrokenPromise { distance, .. }) = result else { panic!("{result:?}") };
        assert!(0.25 < distance && distance <= distance_to_monotone(input.masses()) + 1e-9);
    }
}

#[test]
fn setup_failure_rate_is_at_most_delta() {
    const RUN_COUNT: u64 = 300;
    let increasing = normalize(&[24.0, 24.0, 26.0, 26.0]);
    let with_gap = normalize(&[5.0, 5.0, 0.0, 5.0, 5.0, 5.0, 5.0, 5.0, 5.0, 5.0]);
    let four_item_goal = Goal::new(4, 0.02).eps1(0.1);
    for (name, p, goal) in [
        ("learn", &increasing, four_item_goal),
        ("no-coins", &increasing, four_item_goal),
        ("missing-data", &with_gap, Goal::new(10, 0.1).eps2(0.08)),
    ] {
        let corrector = Kind::named(name).unwrap().design(&goal.delta(0.2)).unwrap();
        let Guarantee { eps1, eps2, delta, .. } = *corrector.guarantee();
        let is_failure = |&seed: &u64| {
            let samples = Box::new(source::from_law(build_histogram(p), Coins::seeded(seed)));
            let Ok(corrected) = corrector.attach_boxed(samples, Coins::seeded(0)) else {
                return true;
            };
            let output = corrected.law(&build_histogram(p)).unwrap().to_vec().unwrap();
            compute_distance(&output, p) > eps1 || distance_to_monotone(&output) > eps2 + 1e-9
        };
        assert!(
            (0..RUN_COUNT).filter(is_failure).count() as f64 <= delta * RUN_COUNT as f64,
            "{name}"
        );
    }
}

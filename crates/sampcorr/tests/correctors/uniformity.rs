//! The improvers' exact output distributions, on random and extreme inputs that satisfy the
//! promise.

use std::assert_matches;

use proptest::prelude::*;
use sampcorr::corrector::*;
use sampcorr::law::Coins;

use crate::support::*;

/// Generates the orders of a group's factors, and two pmfs on the group.
fn any_group_with_pmfs() -> impl Strategy<Value = (Vec<u64>, Vec<f64>, Vec<f64>)> {
    prop::collection::vec(1..6u64, 1..4).prop_flat_map(|orders| {
        let n = orders.iter().product::<u64>() as usize;
        (Just(orders), any_pmf(n), any_pmf(n))
    })
}

/// Generates the orders of a group's factors, ε, and a pmf within ε of uniform.
fn pmf_near_uniform() -> impl Strategy<Value = (Vec<u64>, f64, Vec<f64>)> {
    (prop::collection::vec(2..6u64, 1..3), 0.001..0.49).prop_flat_map(|(orders, eps)| {
        let n = orders.iter().product::<u64>() as usize;
        (Just(orders), Just(eps), pmf_near(vec![1.0 / n as f64; n], eps))
    })
}

fn add(orders: &[u64], a: u64, b: u64) -> u64 {
    let [order, rest @ ..] = orders else { return 0 };
    (a % order + b % order) % order + order * add(rest, a / order, b / order)
}

fn convolve(orders: &[u64], p: &[f64], q: &[f64]) -> Vec<f64> {
    let mut sum = vec![0.0; p.len()];
    for (a, p) in (0..).zip(p) {
        (0..).zip(q).for_each(|(b, q)| sum[add(orders, a, b) as usize] += p * q);
    }
    sum
}

#[track_caller]
fn assert_guarantee_holds(improver: &dyn Corrector, goal: &Goal, p: &[f64]) {
    let (output, guarantee) = (compute_output(improver, p), improver.guarantee());
    assert!(guarantee.eps1 <= goal.eps1.unwrap_or(1.0) && guarantee.eps2 <= goal.eps2.unwrap());
    assert!(compute_distance(&output, p) <= guarantee.eps1 + TOLERANCE, "{guarantee:?} on {p:?}");
    assert!(distance_to_uniform(&output) <= guarantee.eps2 + TOLERANCE, "{guarantee:?} on {p:?}");
}

proptest! {
    #![proptest_config(proptest_config(400))]

    #[test]
    fn convolution_multiplies_distances_to_uniform((orders, p, q) in any_group_with_pmfs(), blend in 0.0..1.0) {
        let p: Vec<f64> = p.iter().map(|mass| blend * mass + (1.0 - blend) / p.len() as f64).collect();
        let bound = 2.0 * distance_to_uniform(&p) * distance_to_uniform(&q);
        prop_assert!(distance_to_uniform(&convolve(&orders, &p, &q)) <= bound + TOLERANCE);
    }

    #[test]
    fn sums_match_reference_convolution((orders, p, _) in any_group_with_pmfs(), terms in 1..7i32) {
        let group = Group::product(&orders).unwrap();
        let goal = Goal::new(group.order(), 0.25).eps2(0.5f64.powi(terms + 1));
        let improver = Convolution::on(&group, &goal).unwrap();
        let expected = (1..terms).fold(p.clone(), |sum, _| convolve(&orders, &sum, &p));
        assert_close(&compute_output(&improver, &p), &expected);

        let samples = build_histogram(&p).sample(600, &mut Coins::seeded(0));
        let sum = |chunk: &[u64]| chunk.iter().fold(0, |sum, &term| add(&orders, sum, term));
        let sums: Vec<u64> = samples.chunks_exact(terms as usize).map(sum).collect();
        let source = source::from_slice(group.order(), &samples);
        prop_assert_eq!(improver.attach(source, Coins::seeded(0)).unwrap().sample(sums.len()).unwrap(), sums);
    }

    #[test]
    fn improvers_satisfy_guarantees((orders, eps, p) in pmf_near_uniform(), fraction in 0.01..1.1f64, tau in 1e-4..0.2) {
        let group = Group::product(&orders).unwrap();
        let goal = Goal::new(group.order(), eps).eps2(fraction * eps);
        assert_guarantee_holds(&Convolution::on(&group, &goal).unwrap(), &goal, &p);
        assert_guarantee_holds(&Bootstrap::on(&group, &goal).unwrap(), &goal, &p);
        assert_guarantee_holds(&Mixture::new(&goal).unwrap(), &goal, &p);
        assert_guarantee_holds(&VonNeumann::new(&goal).unwrap(), &goal, &p);
        let tight = goal.eps1(f64::max(eps - fraction * eps, 0.0) + tau);
        assert_guarantee_holds(&Bootstrap::on(&group, &tight).unwrap(), &tight, &p);
        let halved = goal.eps2((1.0 + fraction) * eps / 2.0);
        assert_guarantee_holds(&Hybrid::on(&group, &halved).unwrap(), &halved, &p);
    }

    #[test]
    fn subgroup_satisfies_guarantee(
        (step, eps, base, p) in (1..13usize, 1..9usize, 0.0..0.22).prop_flat_map(|(step, size, eps)| {
            let base = normalize(&(0..step * size).map(|x| f64::from(x % step == 0)).collect::<Vec<_>>());
            (Just(step), Just(eps), Just(base.clone()), pmf_near(base, eps))
        }),
    ) {
        let improver = Subgroup::new(&Goal::new(p.len() as u64, eps).eps2(0.004).delta(1e-6)).unwrap();
        let output = compute_output(&improver, &p);
        prop_assert!(output.iter().enumerate().all(|(x, &mass)| x % step == 0 || mass == 0.0));
        prop_assert!(compute_distance(&output, &base) <= improver.guarantee().eps2 + TOLERANCE);
        prop_assert!(compute_distance(&output, &p) <= improver.guarantee().eps1 + TOLERANCE);
    }

    #[test]
    fn term_count_is_minimal_on_two_items(eps in 0.01..0.49f64, fraction in 1e-6..1.0) {
        let terms = Convolution::new(&Goal::new(2, eps).eps2(fraction * eps)).unwrap().terms();
        let p = [0.5 + eps, 0.5 - eps];
        let one_fewer = (1..terms).fold(vec![1.0, 0.0], |sum, _| convolve(&[2], &sum, &p));
        prop_assert!(distance_to_uniform(&one_fewer) > fraction * eps - TOLERANCE);
    }
}

#[test]
fn subgroup_failure_rate_is_at_most_delta() {
    // This input is ε from uniform on all four items, in the direction of the subgroup {0, 2}.
    let input = build_histogram(&[0.35, 0.15, 0.35, 0.15]);
    let improver = Subgroup::new(&Goal::new(4, 0.2).delta(0.2)).unwrap();
    let is_misidentified =
        |&seed: &u64| attach(&improver, &input, seed).law(&input).unwrap().pmf(1) == 0.0;
    assert!((0..1000).filter(is_misidentified).count() <= 200);
}

#[test]
fn subgroup_supports_large_prime_factors() {
    let (p, q) = (3_037_000_453, 3_037_000_493);
    let mut next = 0;
    let samples = source::from_fn(p * q, || {
        next += 1;
        next * p + u64::from(next % 20 == 0)
    });
    let improver = Subgroup::new(&Goal::new(p * q, 0.05)).unwrap();
    let sums = improver.attach(samples, Coins::seeded(0)).unwrap().sample(500).unwrap();
    assert!(sums.iter().all(|sum| sum % p == 0 && *sum > 0));
}

#[test]
fn sums_do_not_overflow_on_the_largest_groups() {
    let last = (1 << 63) - 1;
    assert_eq!(Group::cyclic(1 << 63).unwrap().add(last, last), last - 1);
    assert_eq!(Group::cyclic(last).unwrap().add(last - 1, last - 1), last - 2);
    assert_eq!(Group::bit_vectors(63).unwrap().add(last, 5), last ^ 5);
    assert!(Group::bit_vectors(64).is_err() && Group::product(&[3, 0]).is_err());
}

#[test]
fn stuck_source_fails_within_max_queries() {
    let corrector = VonNeumann::new(&Goal::new(6, 0.1)).unwrap();
    let mut corrected = corrector.attach(source::from_fn(6, || 3), Coins::seeded(0)).unwrap();
    assert_matches!(corrected.draw(), Err(Error::GaveUp));
    assert_eq!(corrected.spent().queries, corrector.guarantee().cost.max_queries);
    assert_matches!(corrected.sample(100), Err(Error::GaveUp));

    let samples = source::from_iter(6, (0..).map(|index| u64::from(index > 5_000)));
    let corrected = Subgroup::new(&Goal::new(6, 0.1)).unwrap().attach(samples, Coins::seeded(0));
    assert_matches!(corrected.unwrap().sample(10_000), Err(Error::GaveUp));
}

//! The learner on an adaptive partition, and Theorem 4.1 with each built-in learner.

use proptest::prelude::*;
use sampcorr::corrector::*;
use sampcorr::law::{Coins, Histogram, MAX_DOMAIN, Partition};
use sampcorr::shape::Shape;

use crate::support::*;

fn is_unimodal(distribution: &Histogram) -> bool {
    let intervals = distribution.partition().intervals();
    let mut densities: Vec<f64> = intervals.map(|items| distribution.pmf(items.start)).collect();
    let mode = (0..densities.len()).max_by(|&a, &b| densities[a].total_cmp(&densities[b])).unwrap();
    densities[..mode].reverse();
    is_monotone(&densities[..mode]) && is_monotone(&densities[mode..])
}

/// Generates a unimodal histogram whose widths and densities span many orders of magnitude, and one
/// within `eps` of it, on the same partition.
fn unimodal_and_damaged(eps: f64) -> impl Strategy<Value = (Histogram, Histogram)> {
    let width = (0..56u32, 1..4u64).prop_map(|(exponent, factor)| factor << exponent);
    let interval = (prop_oneof![1 => Just(1), 4 => width], 0.05..1.0f64, any::<bool>());
    prop::collection::vec(interval, 1..30).prop_flat_map(move |mut intervals| {
        let density = |&(width, mass, _): &(u64, f64, bool)| mass / width as f64;
        intervals.sort_by(|a, b| density(a).total_cmp(&density(b)));
        let (left, right): (Vec<_>, Vec<_>) = intervals.into_iter().partition(|entry| entry.2);
        let ordered = left.into_iter().chain(right.into_iter().rev());
        let (widths, masses): (Vec<u64>, Vec<f64>) =
            ordered.map(|entry| (entry.0, entry.1)).unzip();
        let (partition, masses) = (Partition::from_widths(&widths).unwrap(), normalize(&masses));
        let member = Histogram::on(partition.clone(), &masses).unwrap();
        pmf_near(masses, eps).prop_map(move |damaged| {
            (member.clone(), Histogram::on(partition.clone(), &damaged).unwrap())
        })
    })
}

/// Checks each step of the proof on the partition that the learner selects for `input`.
#[track_caller]
fn assert_learner_bounds(member: &Histogram, input: &Histogram, eps: f64) {
    let goal = Goal::new(input.domain(), eps).eps1(2.0 * eps + 0.3).delta(1e-4);
    let learner = AdaptiveFrequencies::new(&goal).unwrap();
    let mut samples = Counted::new(source::from_law(input, Coins::seeded(0)));
    let hypothesis = learner.learn(&mut samples).unwrap();
    let (partition, parameters) = (hypothesis.partition(), learner.parameters());
    assert!(samples.queries() <= learner.accuracy().samples);
    assert!(partition.count() as u64 <= parameters.interval_count.unwrap());

    let (flattened, alpha) = (input.flatten(partition).unwrap(), parameters.alpha.unwrap());
    let max_mass = 2.0 * alpha / (1.0 + (2.0 * input.domain() as f64).ln());
    for (width, &mass) in partition.widths().zip(flattened.masses()) {
        assert!(width == 1 || mass <= max_mass, "{width} items have mass {mass}");
    }
    assert!(flattened.distance(member).unwrap() <= eps + alpha);
    assert!(hypothesis.distance(&flattened).unwrap() <= learner.accuracy().eta);
    assert!(hypothesis.distance(input).unwrap() <= learner.accuracy().distance());
}

proptest! {
    #![proptest_config(proptest_config(25))]

    #[test]
    fn adaptive_learner_satisfies_each_bound((member, input) in unimodal_and_damaged(0.05)) {
        assert_learner_bounds(&member, &input, 0.05);
    }

    #[test]
    fn adaptive_corrector_is_unimodal_and_within_eps1((_, input) in unimodal_and_damaged(0.05)) {
        let goal = Goal::new(input.domain(), 0.05).eps1(0.5).delta(1e-4);
        let corrector = LearnThenCorrect::with_learner_kind(Shape::Unimodal, LearnerKind::Adaptive, &goal).unwrap();
        let corrected = attach(&corrector, &input, 0);
        let output = corrected.law(&input).unwrap();
        prop_assert!(is_unimodal(&output) && output.distance(&input).unwrap() <= 0.5);
        prop_assert!(corrected.guarantee().assumes.is_empty() && corrected.guarantee().eps1 <= 0.5);
    }
}

/// Equal mass in every octave on both sides of the mode maximizes the variation of the log-density.
#[test]
fn adaptive_learner_satisfies_each_bound_on_extreme_inputs() {
    let octaves = (0..61).rev().chain(0..61).map(|exponent| 1 << exponent).collect::<Vec<u64>>();
    let power_law = Histogram::on(Partition::from_widths(&octaves).unwrap(), &[1.0; 122]).unwrap();
    let point_mass = Partition::from_widths(&[MAX_DOMAIN - 2, 1, 1]).unwrap();
    let point_mass = Histogram::on(point_mass, &[0.0, 1.0, 0.0]).unwrap();
    for input in [power_law, point_mass, build_histogram(&[1.0]), build_histogram(&[1.0; 120])] {
        assert_learner_bounds(&input, &input, 0.0);
    }
}

#[test]
fn interval_count_is_bounded_for_isolated_atoms() {
    for atom_count in [20, 30, 45, 60, 90] {
        let weights: Vec<f64> = (0..=2 * atom_count).map(|item| f64::from(item % 2)).collect();
        let input = build_histogram(&weights);
        let goal = Goal::new(input.domain(), 0.0).eps1(0.3);
        let learner = AdaptiveFrequencies::new(&goal).unwrap();
        let mut samples = Counted::new(source::from_law(&input, Coins::seeded(0)));
        let interval_count = learner.learn(&mut samples).unwrap().partition().count() as u64;
        assert!(interval_count <= learner.parameters().interval_count.unwrap());
        assert!(samples.queries() <= learner.accuracy().samples);
    }
}

#[test]
fn sample_count_grows_at_most_as_log_n() {
    let count_samples = |shape: &Shape, kind, n| {
        let goal = Goal::new(n, 0.01).eps1(0.05);
        let corrector = match kind {
            Some(kind) => LearnThenCorrect::with_learner_kind(shape.clone(), kind, &goal),
            None => LearnThenCorrect::new(shape.clone(), &goal),
        };
        corrector.unwrap().guarantee().cost.setup_queries
    };
    for (shape, limit) in [(Shape::Unimodal, 2e7), (Shape::LogConcave, 4e7)] {
        assert!(count_samples(&shape, Some(LearnerKind::Empirical), 1_000_000) > 6.28e8);
        assert!(count_samples(&shape, None, 1_000_000) < limit);
    }
    let ratios = (14..=63).map(|bits| {
        count_samples(&Shape::Unimodal, Some(LearnerKind::Adaptive), 1 << bits) / f64::from(bits)
    });
    assert!(ratios.is_sorted_by(|ratio, next| ratio >= next));
}

#[test]
fn log_concave_correction_is_within_eps1() {
    const N: usize = 3_000;
    let laplace = (0..N).map(|x| (-(x as f64 - 2_000.0).abs() / 40.0).exp()).collect::<Vec<_>>();
    let spike = (0..N).map(|x| f64::from(x == 100)).collect::<Vec<_>>();
    let input = move_mass(&normalize(&laplace), 0.03, 1_990..2_000, &spike);
    let goal = Goal::new(N as u64, 0.03).eps1(0.25);
    let corrector =
        LearnThenCorrect::with_learner_kind(Shape::LogConcave, LearnerKind::Adaptive, &goal)
            .unwrap();
    let corrected = attach(&corrector, &build_histogram(&input), 0);
    let output = corrected.fixed_law().unwrap().to_vec().unwrap();
    assert!(output.array_windows().all(|[a, b, c]| a * c <= b * b * (1.0 + 1e-6)));
    assert!(compute_distance(&output, &input) <= 0.25 && corrected.guarantee().eps1 <= 0.25);
}

#[test]
fn adaptive_setup_detects_bimodal_input() {
    let partition = Partition::from_widths(&[1 << 30; 3]).unwrap();
    let input = Histogram::on(partition, &[1.0, 0.0, 1.0]).unwrap();
    let goal = Goal::new(input.domain(), 0.01).eps1(0.3);
    let corrector = LearnThenCorrect::new(Shape::Unimodal, &goal).unwrap();
    let result = corrector.attach(source::from_law(&input, Coins::seeded(0)), Coins::seeded(1));
    let Err(Error::BrokenPromise { distance, .. }) = result else { panic!("{result:?}") };
    assert!(distance <= 1.0 / 3.0);
}

#[test]
fn each_learner_uses_all_of_eps1_for_each_shape() {
    for (shape, kind) in
        Shape::NAMED.iter().flat_map(|shape| LearnerKind::ALL.map(|kind| (shape, kind)))
    {
        let goal = Goal::new(100_000, 0.01).eps1(0.2);
        let corrector = LearnThenCorrect::with_learner_kind(shape.clone(), kind, &goal).unwrap();
        let Guarantee { eps1, assumes, parameters, .. } = corrector.guarantee();
        assert_close(&[*eps1], &[0.2]);
        assert_eq!(parameters.learner, Some(kind));
        let assumes_class = assumes.iter().any(|text| text.starts_with("the input is within"));
        let is_monotone = matches!(shape, Shape::Decreasing | Shape::Convex | Shape::Uniform);
        assert_eq!(assumes_class, kind == LearnerKind::Birge && !is_monotone, "{shape}, {kind}");
    }
}

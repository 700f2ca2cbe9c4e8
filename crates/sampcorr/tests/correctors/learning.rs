//! Learn-then-correct, the agnostic learner and the tolerant tester.

use std::assert_matches;

use proptest::prelude::*;
use sampcorr::corrector::*;
use sampcorr::law::{Coins, Histogram};
use sampcorr::shape::{Optimality, PmfTable, Shape};

use crate::support::*;

const N: usize = 24;

fn normal_pmf() -> Vec<f64> {
    let normal = statrs::distribution::Normal::new(10.0, 4.0).unwrap();
    let cdf = |edge: f64| statrs::distribution::ContinuousCDF::cdf(&normal, edge);
    normalize(&(0..N).map(|x| cdf(x as f64 + 0.5) - cdf(x as f64 - 0.5)).collect::<Vec<_>>())
}

fn decreasing_pmf() -> Vec<f64> {
    normalize(&(0..N).map(|x| 0.8f64.powi(x as i32)).collect::<Vec<_>>())
}

/// Returns each shape with a pmf that has it.
fn list_shape_members() -> Vec<(Shape, Vec<f64>)> {
    let table = PmfTable::new((0..).map(f64::from).zip(normal_pmf())).unwrap();
    let member = |shape: &Shape| match shape {
        Shape::Decreasing | Shape::Convex => decreasing_pmf(),
        Shape::Increasing => decreasing_pmf().into_iter().rev().collect(),
        Shape::Uniform => normalize(&[1.0; N]),
        _ => normal_pmf(),
    };
    Shape::NAMED
        .into_iter()
        .chain([Shape::Pmf(table)])
        .map(|shape| (shape.clone(), member(&shape)))
        .collect()
}

fn has_shape(shape: &Shape, p: &[f64]) -> bool {
    let reversed = |p: &[f64]| p.iter().rev().copied().collect::<Vec<_>>();
    let is_unimodal =
        (0..p.len()).any(|index| is_monotone(&reversed(&p[..index])) && is_monotone(&p[index..]));
    match shape {
        Shape::Decreasing => is_monotone(p),
        Shape::Increasing => is_monotone(&reversed(p)),
        Shape::Unimodal => is_unimodal,
        Shape::Convex => {
            p[p.len() - 1] <= p[p.len() - 2] + 1e-9
                && p.windows(3).all(|w| w[0] + w[2] >= 2.0 * w[1] - 1e-9)
        }
        Shape::LogConcave | Shape::Normal => {
            p.windows(3).all(|w| w[0] * w[2] <= w[1] * w[1] * (1.0 + 1e-6))
        }
        Shape::Uniform => distance_to_uniform(p) < TOLERANCE,
        Shape::Pmf(_) => compute_distance(p, &normal_pmf()) < TOLERANCE,
    }
}

proptest! {
    #![proptest_config(proptest_config(100))]

    #[test]
    fn learn_then_correct_supports_every_shape(
        (shape, eps, p) in (prop::sample::select(list_shape_members()), 0.0..0.1)
            .prop_flat_map(|((shape, member), eps)| (Just(shape), Just(eps), pmf_near(member, eps))),
    ) {
        let goal = Goal::new(N as u64, eps).eps1(eps + 0.04).delta(1e-6);
        let corrector = LearnThenCorrect::new(shape.clone(), &goal).unwrap();
        let corrected = attach(&corrector, &build_histogram(&p), 0);
        let output = corrected.fixed_law().unwrap().to_vec().unwrap();
        prop_assert!(has_shape(&shape, &output), "{shape}: {output:?}");
        prop_assert!(compute_distance(&output, &p) <= corrected.guarantee().eps1);
        prop_assert_eq!(corrector.guarantee().assumes.is_empty(), shape.is_exact());
        prop_assert!(!shape.is_exact() || corrected.guarantee().eps1 == corrector.guarantee().eps1);
    }

    #[test]
    fn birge_learns_near_monotone_inputs((eps, p) in pmf_near_monotone(80), slack in 0.05..0.3) {
        let goal = Goal::new(p.len() as u64, eps).eps1(2.0 * eps + slack).delta(1e-6);
        let learned = Frequencies::birge(&goal).unwrap().learn(&mut source::from_law(build_histogram(&p), Coins::seeded(0)));
        prop_assert!(compute_distance(&learned.unwrap().to_vec().unwrap(), &p) <= 2.0 * eps + slack);
    }
}

/// A property that contains every distribution, but always projects to the uniform one.
struct UniformProjection(Optimality);

impl Property for UniformProjection {
    fn name(&self) -> String {
        "anything".to_owned()
    }

    fn project(&self, distribution: &Histogram) -> Result<(Histogram, Optimality), Error> {
        Ok((Histogram::uniform(distribution.domain())?, self.0))
    }

    fn is_exact(&self) -> bool {
        false
    }
}

#[test]
fn inexact_projection_increases_eps1() {
    let input = build_histogram(&decreasing_pmf());
    for optimality in [Optimality::Local, Optimality::Within(0.6)] {
        let corrector = LearnThenCorrect::new(
            UniformProjection(optimality),
            &Goal::new(N as u64, 0.0).eps1(0.05),
        )
        .unwrap();
        let corrected = attach(&corrector, &input, 0);
        let (input_distance, eps1) =
            (distance_to_uniform(&decreasing_pmf()), corrected.guarantee().eps1);
        assert!(0.05 < input_distance && input_distance <= eps1 && eps1 <= input_distance + 0.05);
        assert!(
            corrector.guarantee().assumes.len() == 1 && corrected.guarantee().assumes.is_empty()
        );
    }
}

#[test]
fn guarantee_includes_learner_class_and_bias() {
    let birge = Frequencies::birge(&Goal::new(N as u64, 0.0).eps1(0.15)).unwrap();
    let goal = Goal::new(N as u64, 0.0);
    let corrector = LearnThenCorrect::with_learner(Shape::Convex, birge.clone(), &goal).unwrap();
    assert_close(&[corrector.guarantee().eps1], &[0.3]);
    let unimodal = LearnThenCorrect::with_learner(Shape::Unimodal, birge.clone(), &goal).unwrap();
    assert_eq!(unimodal.guarantee().assumes, ["the input is within 0 of monotone"]);
    // The piecewise constant hypothesis is not convex, but the output must be.
    let output = compute_output(&corrector, &decreasing_pmf());
    assert!(
        has_shape(&Shape::Convex, &output) && compute_distance(&output, &decreasing_pmf()) <= 0.3
    );
    assert!(LearnThenCorrect::with_learner(Shape::Convex, birge, &goal.eps1(0.2)).is_err());

    let point_mass = build_histogram(&(0..1000).map(|x| f64::from(x == 900)).collect::<Vec<_>>());
    let birge = Frequencies::birge(&Goal::new(1000, 0.0).eps1(0.1)).unwrap();
    let learned = birge.learn(&mut source::from_law(&point_mass, Coins::seeded(0))).unwrap();
    assert!(learned.distance(&point_mass).unwrap() > 0.96);
}

#[test]
fn empirical_learner_failure_rate_is_at_most_delta() {
    let (input, goal) = (build_histogram(&[1.0, 1.0]), Goal::new(2, 0.0).eps1(0.1).delta(0.1));
    let (learner, mut samples) =
        (Frequencies::empirical(&goal).unwrap(), source::from_law(&input, Coins::seeded(0)));
    let failures =
        (0..5_000).filter(|_| learner.learn(&mut samples).unwrap().distance(&input).unwrap() > 0.1);
    assert!((1..=500).contains(&failures.count()));
}

fn add_spike(eps: f64) -> Histogram {
    build_histogram(&move_mass(
        &decreasing_pmf(),
        eps,
        0..N,
        &(0..N).map(|x| f64::from(x == 20)).collect::<Vec<_>>(),
    ))
}

#[test]
fn agnostic_learner_satisfies_its_bound() {
    let (input, goal) = (add_spike(0.05), Goal::new(N as u64, 0.05).eps1(0.08));
    let learner = Frequencies::birge(&Goal::new(N as u64, 0.0).eps1(0.1)).unwrap();
    let learn = |corrector: &dyn Corrector| {
        learn_agnostically(
            corrector,
            &learner,
            source::from_law(&input, Coins::seeded(0)),
            Coins::seeded(1),
        )
    };
    let hypothesis = learn(&MonotoneLearning::new(&goal).unwrap()).unwrap();
    assert_close(&[hypothesis.distance, hypothesis.delta], &[0.18, 0.02]);
    assert!(hypothesis.law.distance(&input).unwrap() <= hypothesis.distance);
    assert_matches!(learn(&Flatten::new(&goal.eps1(0.2)).unwrap()), Err(Error::Mismatch(_)));
}

#[test]
fn tolerant_tester_separates_near_and_far_inputs() {
    let (near, far) = (add_spike(0.0004), add_spike(0.6));
    assert!(distance_to_monotone(far.masses()) > 0.45);
    let goal = Goal::new(N as u64, 0.0004);
    // `MonotoneLearning` detects a violated promise, and `Oblivious` does not.
    let correctors: [&dyn Corrector; 2] =
        [&MonotoneLearning::new(&goal.eps1(0.1)).unwrap(), &Oblivious::new(&goal).unwrap()];
    for corrector in correctors {
        let tester = TolerantTester::new(corrector, 0.45, 0.01).unwrap();
        for (seed, input, expected) in
            (0..10).flat_map(|seed| [(seed, &near, true), (seed, &far, false)])
        {
            let samples = source::from_law(input, Coins::seeded(seed));
            assert_eq!(
                tester.test(&Shape::Decreasing, samples, Coins::seeded(99)).unwrap(),
                expected
            );
        }
        for far in [corrector.guarantee().eps1, corrector.guarantee().eps1 + 1e-9, f64::NAN] {
            assert!(TolerantTester::new(corrector, far, 0.01).is_err());
        }
    }
}

#[test]
fn tolerant_tester_rejects_large_correction_distance() {
    let corrector = VonNeumann::new(&Goal::new(4, 0.05)).unwrap();
    let tester = TolerantTester::new(&corrector, 0.2, 0.01).unwrap();
    for (weights, expected) in [([0.3, 0.2, 0.25, 0.25], true), ([0.45, 0.05, 0.25, 0.25], false)] {
        let samples = source::from_law(build_histogram(&weights), Coins::seeded(0));
        assert_eq!(
            tester.test_with(samples, Coins::seeded(1), |_, _, _| Ok(true)).unwrap(),
            expected
        );
    }
}

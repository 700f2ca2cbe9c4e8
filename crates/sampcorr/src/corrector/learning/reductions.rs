//! The agnostic learner and the tolerant tester that a corrector provides.

use super::learner::{Frequencies, Learner};
use super::property::Property;
use crate::corrector::goal::format_three_digits;
use crate::corrector::{Corrector, Error, Goal, Sampler};
use crate::law::{Coins, Histogram, check_same_domain};
use crate::shape::{Optimality, Shape};

/// A distribution that is within `distance` of the source's, except with probability `delta`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hypothesis {
    /// The learned distribution.
    pub law: Histogram,
    /// The corrector's ε₁ plus the learner's error.
    pub distance: f64,
    /// The sum of the corrector's and the learner's failure probabilities.
    pub delta: f64,
}

/// Learns a `source` that is only close to the class of `learner`, by first applying `corrector`
/// with `random_bits`.
///
/// `source` must satisfy the corrector's promise.
///
/// # Errors
///
/// Fails if the domain sizes differ, if the corrector's output is not guaranteed to be in the
/// learner's class, or if attaching or sampling fails.
pub fn learn_agnostically(
    corrector: &dyn Corrector,
    learner: &dyn Learner,
    source: impl Sampler,
    random_bits: Coins,
) -> Result<Hypothesis, Error> {
    let (design_guarantee, accuracy) = (corrector.guarantee(), learner.accuracy());
    check_same_domain(design_guarantee.n, accuracy.n)?;
    if let Some((class, eps)) = &accuracy.class
        && (!is_in_class(&design_guarantee.property, class) || *eps < design_guarantee.eps2)
    {
        return Err(Error::Mismatch(format!(
            "the learner requires a distribution within {} of {class}, but the corrector's output \
             is within {} of {}",
            format_three_digits(*eps),
            format_three_digits(design_guarantee.eps2),
            design_guarantee.property
        )));
    }
    let mut corrected = corrector.attach_boxed(Box::new(source), random_bits)?;
    let learned = learner.learn(&mut corrected)?;
    let guarantee = corrected.guarantee();
    let distance = (guarantee.eps1 + accuracy.distance()).min(1.0);
    Ok(Hypothesis { law: learned, distance, delta: (guarantee.delta + accuracy.delta).min(1.0) })
}

/// Returns whether the property called `name` is known to be a subset of the one called `class`.
fn is_in_class(name: &str, class: &str) -> bool {
    let is_subset = |shape: &Shape| Property::name(shape) == name && shape.is_subset_of(class);
    name == class || Shape::NAMED.iter().any(is_subset)
}

/// Distinguishes a source within ε of a property from a source at least `far` from it.
///
/// With β = (`far` − ε₁) / 3, it rejects if the corrector's output is further than ε₁ + β from the
/// source. Otherwise a standard (non-tolerant) tester decides whether the output has the property
/// or is β from it. The error probability is at most `delta` plus the corrector's δ.
///
/// ```
/// use sampcorr::corrector::{Goal, MonotoneLearning, TolerantTester, source};
/// use sampcorr::{law::{Coins, Histogram}, shape::Shape};
///
/// let corrector = MonotoneLearning::new(&Goal::new(3, 0.02).eps1(0.06))?;
/// let tester = TolerantTester::new(&corrector, 0.25, 0.01)?;
/// for (weights, is_near) in [([50.0, 24.0, 26.0], true), ([10.0, 20.0, 70.0], false)] {
///     let samples = source::from_law(Histogram::new(&weights)?, Coins::seeded(1));
///     assert_eq!(tester.test(&Shape::Decreasing, samples, Coins::seeded(2))?, is_near);
/// }
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
pub struct TolerantTester<'c> {
    corrector: &'c dyn Corrector,
    beta: f64,
    delta: f64,
    estimator: Frequencies,
}

impl<'c> TolerantTester<'c> {
    /// Creates a tester for the property and ε of `corrector`, with rejection distance `far` and
    /// error probability `delta`.
    ///
    /// # Errors
    ///
    /// [`Error::Mismatch`] if `corrector` has ε₂ > 0 or further assumptions, if `far` is not in
    /// (ε₁, 1], or if estimating distances to the required accuracy is infeasible.
    pub fn new(corrector: &'c dyn Corrector, far: f64, delta: f64) -> Result<Self, Error> {
        let guarantee = corrector.guarantee();
        if guarantee.eps2 > 0.0 || !guarantee.assumes.is_empty() {
            let reason = "a tolerant tester requires a corrector with eps2 = 0 and no assumptions";
            return Err(Error::Mismatch(reason.to_owned()));
        }
        let eps1 = guarantee.eps1;
        if !(far > eps1 && far <= 1.0) {
            let reason = format!(
                "far must exceed eps1 = {} and be at most 1, got {far}",
                format_three_digits(eps1)
            );
            return Err(Error::Mismatch(reason));
        }
        let beta = (far - eps1) / 3.0;
        let goal = Goal::new(guarantee.n, 0.0).eps1(beta / 2.0).delta(delta / 4.0);
        let estimator = Frequencies::empirical(&goal).map_err(|error| match error {
            // Express the estimator's parameters in terms of the caller's `far`.
            Error::Unmet(infeasible) => Error::Mismatch(match infeasible.nearest {
                Some(nearest) if nearest == goal.eps1(nearest.eps1) => {
                    let far = eps1 + 6.0 * nearest.max_eps1();
                    format!("{}; the nearest feasible far is {far}", infeasible.reason)
                }
                _ => infeasible.reason,
            }),
            other => other,
        })?;
        Ok(Self { corrector, beta, delta, estimator })
    }

    /// Returns whether `source` is close to `property`. The standard tester learns the corrected
    /// distribution and projects it, and the corrector uses `random_bits`.
    ///
    /// # Errors
    ///
    /// Fails if `property` is not the corrector's, if its projection is not exact, or if `source`
    /// ends or fails.
    pub fn test(
        &self,
        property: &dyn Property,
        source: impl Sampler,
        random_bits: Coins,
    ) -> Result<bool, Error> {
        let (name, expected_name) = (property.name(), &self.corrector.guarantee().property);
        if name != *expected_name {
            return Err(Error::Mismatch(format!("property must be {expected_name}, got {name}")));
        }
        self.test_with(source, random_bits, |corrected, beta, delta| {
            let goal = Goal::new(corrected.domain(), 0.0).eps1(beta / 3.0).delta(delta);
            let hypothesis = Frequencies::empirical(&goal)?.learn(corrected)?;
            match property.project(&hypothesis)? {
                (member, Optimality::Exact) => Ok(hypothesis.distance(&member)? <= beta / 2.0),
                _ => Err(Error::Mismatch(format!("the projection onto {name} is not exact"))),
            }
        })
    }

    /// Like [`test`](Self::test), with the caller's `standard_tester`.
    ///
    /// `standard_tester(samples, beta, delta)` must accept a distribution that has the property and
    /// reject one that is `beta` from it, except with probability `delta`.
    ///
    /// # Errors
    ///
    /// Fails if `source` ends or fails, or if `standard_tester` fails.
    pub fn test_with(
        &self,
        mut source: impl Sampler,
        random_bits: Coins,
        standard_tester: impl FnOnce(&mut dyn Sampler, f64, f64) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let input_estimate = self.estimator.learn(&mut source)?;
        let result =
            self.corrector.attach_boxed(Box::new(source), random_bits).and_then(|mut corrected| {
                let distance = input_estimate.distance(&self.estimator.learn(&mut corrected)?)?;
                Ok(distance <= self.corrector.guarantee().eps1 + self.beta
                    && standard_tester(&mut corrected, self.beta, self.delta / 2.0)?)
            });
        match result {
            Err(Error::BrokenPromise { .. } | Error::GaveUp) => Ok(false),
            result => result,
        }
    }
}

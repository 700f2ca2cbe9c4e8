//! The monotonicity corrector that learns its input.

use super::{MONOTONE, compute_pooling_bias, pool_violators};
use crate::corrector::design::select_smallest_setup;
use crate::corrector::goal::Violation;
use crate::corrector::learning::project_and_check_promise;
use crate::corrector::rule::wrap_source;
use crate::corrector::{
    Corrected, Corrector, Cost, Error, Frequencies, Goal, Guarantee, Learner, Parameters, Source,
};
use crate::law::{Coins, MAX_DENSE_DOMAIN};
use crate::shape::Shape;

/// Learns the input on a partition, makes the histogram monotone, and samples the result
/// (Lemma 5.1).
///
/// - **Promise:** the input is within ε of monotone.
/// - **Guarantee:** ε₂ = 0, and any ε₁ above 2ε by pooling or above 3ε by the exact projection.
///   With one bin per item, the projection achieves any ε₁ above ε.
/// - **Cost:** a setup of O(log n / (cε)³) samples for ε₁ = (2 + c)ε or (3 + c)ε, and no queries
///   per output. [`Corrected::fixed_law`] provides pmf and CDF access.
///
/// ```
/// use sampcorr::corrector::{Corrector, Goal, MonotoneLearning, source};
/// use sampcorr::law::{Coins, Histogram};
///
/// let input = Histogram::new(&[40.0, 24.0, 26.0, 10.0])?;
/// let corrector = MonotoneLearning::pooling(&Goal::new(4, 0.01).eps1(0.025))?;
/// let corrected = corrector.attach(source::from_law(&input, Coins::seeded(1)), Coins::seeded(2))?;
/// let distribution = corrected.fixed_law().unwrap();
/// assert_eq!(distribution.pmf(1), distribution.pmf(2));
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MonotoneLearning {
    learner: Frequencies,
    uses_pooling: bool,
    guarantee: Guarantee,
}

impl MonotoneLearning {
    /// Designs the corrector with the method that satisfies `goal` from the fewest samples.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible for every method.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            let pooling = Self::design_pooling(goal);
            if goal.n > MAX_DENSE_DOMAIN || goal.alpha.is_some() || goal.partition.is_some() {
                return pooling;
            }
            let learner = goal
                .compute_slack(1.0)
                .and_then(|slack| Frequencies::from_items(goal, slack / 2.0));
            let itemwise = learner.and_then(|learner| Self::design(learner, false, goal));
            select_smallest_setup([itemwise, pooling], Self::sample_count)
        })
    }

    /// Designs the corrector that pools adjacent violators: ε₁ = 2ε + α + η.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn pooling(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(Self::design_pooling)
    }

    /// Designs the corrector that projects in total variation: ε₁ = 3ε + α + 2η.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn projection(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            let learner =
                Frequencies::from_intervals(goal, goal.compute_slack(3.0)?, |remaining| {
                    remaining / 2.0
                })?;
            Self::design(learner, false, goal)
        })
    }

    fn design_pooling(goal: &Goal) -> Result<Self, Violation> {
        Self::design(
            Frequencies::from_intervals(goal, goal.compute_slack(2.0)?, |remaining| remaining)?,
            true,
            goal,
        )
    }

    fn design(learner: Frequencies, uses_pooling: bool, goal: &Goal) -> Result<Self, Violation> {
        let (accuracy, partition) = (learner.accuracy(), learner.partition());
        let eps1 = if uses_pooling {
            compute_pooling_bias(partition, goal.eps) + accuracy.eta
        } else {
            accuracy.distance() + goal.eps + accuracy.eta
        };
        let cost = Cost::from_histogram_draw(partition).with_setup(accuracy.samples);
        let method = Some(if uses_pooling { "pooling" } else { "projection" });
        let parameters = Parameters { method, ..learner.parameters() };
        let guarantee = Guarantee {
            delta: accuracy.delta,
            ..goal.build_guarantee(MONOTONE, eps1, 0.0, cost, parameters)?
        };
        Ok(Self { learner, uses_pooling, guarantee })
    }

    fn sample_count(&self) -> u64 {
        self.learner.accuracy().samples
    }
}

impl Corrector for MonotoneLearning {
    fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    fn attach_boxed<'a>(
        &self,
        source: Source<'a>,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error> {
        let mut input = wrap_source(&self.guarantee, source)?;
        let (learned, eta) = (self.learner.learn(&mut input)?, self.learner.accuracy().eta);
        // Flattening does not increase the distance to monotone, so the check allows only for η.
        let (nearest, _) =
            project_and_check_promise(&Shape::Decreasing, &learned, eta, &self.guarantee)?;
        let distribution = if self.uses_pooling { pool_violators(&learned)? } else { nearest };
        Ok(Corrected::from_distribution(
            self.guarantee.clone(),
            distribution,
            input.queries(),
            random_bits,
        ))
    }
}

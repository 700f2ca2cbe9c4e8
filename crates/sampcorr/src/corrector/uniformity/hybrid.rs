//! The hybrid improver.

use super::convolution::SampleSum;
use super::{Group, UNIFORM, compute_opposite_half_probability};
use crate::corrector::goal::Violation;
use crate::corrector::guarantee::is_within;
use crate::corrector::rule::{SampleReader, SamplingRule, StepError, impl_corrector_without_setup};
use crate::corrector::{Cost, Error, Goal, Guarantee};
use crate::law::Histogram;
use crate::law::random_source::RandomSource;

/// Outputs a sum of k samples if two further samples are in the same half of the domain, and
/// otherwise one sample (Theorem 7.3).
///
/// - **Promise:** the input is within ε < ½ of uniform.
/// - **Guarantee:** with γ = (2ε)^k / 2, ε₂ = (ε + γ) / 2 and ε₁ = (½ + 2b²)(ε + γ), where b is ε
///   for even n and ε + 1/2n for odd n; δ = 0. By default γ ≤ ε / 10.
/// - **Cost:** at most k + 2 queries, and no random bits.
///
/// ```
/// use sampcorr::corrector::{Corrector, Goal, Hybrid};
///
/// let improver = Hybrid::new(&Goal::new(6, 0.1).eps2(0.055))?;
/// assert!(improver.guarantee().eps1 < 0.055);
/// assert_eq!(improver.guarantee().cost.max_queries, 5);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Hybrid {
    sum: SampleSum,
    guarantee: Guarantee,
}

impl Hybrid {
    /// Designs the improver with addition modulo n.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| Self::design(None, goal))
    }

    /// Designs the improver with addition in `group`.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible, or if the order of `group` is not `goal.n`.
    pub fn on(group: &Group, goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| Self::design(Some(group), goal))
    }

    fn design(group: Option<&Group>, goal: &Goal) -> Result<Self, Violation> {
        let (eps, target_eps2) = (goal.eps, goal.eps2.unwrap_or(0.55 * goal.eps));
        let imbalance = (eps + (goal.n % 2) as f64 / (2.0 * goal.n as f64)).min(0.5);
        let max_sum_probability = 0.5 + 2.0 * imbalance * imbalance;
        let (eps1, eps2) =
            (|gamma| max_sum_probability * (eps + gamma), |gamma| (eps + gamma) / 2.0);
        let is_acceptable =
            |gamma| is_within(eps2(gamma), target_eps2) && is_within(eps1(gamma), goal.max_eps1());
        let sum = SampleSum::with_fewest_terms(group, goal, |gamma| {
            eps <= target_eps2 || is_acceptable(gamma)
        })?;
        let cost = Cost {
            queries: 3.0 + max_sum_probability * f64::from(sum.terms - 1),
            ..Cost::from_queries(u64::from(sum.terms) + 2)
        };
        let eps1 = if sum.terms == 1 { 0.0 } else { eps1(sum.gamma) };
        let guarantee =
            goal.build_guarantee(UNIFORM, eps1, eps2(sum.gamma), cost, sum.to_parameters())?;
        Ok(Self { sum, guarantee })
    }

    /// k, the number of samples in a sum.
    pub fn terms(&self) -> u32 {
        self.sum.terms
    }
}

impl_corrector_without_setup!(Hybrid, Self::clone);

impl SamplingRule for Hybrid {
    #[inline(always)]
    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        _: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        let half = self.guarantee.n / 2;
        let is_opposite_half = (reader.read_sample()? < half) != (reader.read_sample()? < half);
        self.sum.sample_or_sum(is_opposite_half, reader)
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        self.sum.compute_mixture(compute_opposite_half_probability(input), input)
    }

    fn min_queries(&self) -> usize {
        3
    }
}

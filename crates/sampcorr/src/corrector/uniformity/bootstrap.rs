//! The improver for any trade-off between ε₁ and ε₂.

use statrs::distribution::{Binomial, DiscreteCDF};

use super::convolution::SampleSum;
use super::{
    Group, UNIFORM, compute_min_unequal_probability, compute_unequal_probability, get_target_eps2,
};
use crate::corrector::goal::{Parameter, Violation, format_three_digits};
use crate::corrector::guarantee::is_within;
use crate::corrector::rule::{SampleReader, SamplingRule, StepError, impl_corrector_without_setup};
use crate::corrector::{Cost, Error, Goal, Guarantee, Parameters};
use crate::law::Histogram;
use crate::law::random_source::{LazyUniform, RandomSource};

/// Outputs one sample with probability about ε₂ / ε, and otherwise a sum of k samples. It makes
/// that Bernoulli draw by comparing up to T pairs of samples. This replaces the construction of
/// Theorem 7.4.
///
/// - **Promise:** the input is within ε < ½ of uniform.
/// - **Guarantee:** any ε₂ above 0, with ε₁ = ε − ε₂ + τ for any slack τ above 0; δ = 0.
///   By default ε₂ = ε / 10, and τ = ε³ as in the theorem.
/// - **Cost:** at most 2T + k queries, where T grows as log(ε / τ), and no random bits.
///
/// ```
/// use sampcorr::corrector::{Bootstrap, Goal};
///
/// let improver = Bootstrap::new(&Goal::new(2, 0.25).eps2(0.0625).eps1(0.1975))?;
/// assert_eq!((improver.terms(), improver.pairs()), (8, 35));
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Bootstrap {
    sum: SampleSum,
    pairs: u64,
    /// The binary digits of θ, the probability of outputting one sample if T were infinite.
    theta: u64,
    guarantee: Guarantee,
}

impl Bootstrap {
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
        let (eps, eps2) = (goal.eps, get_target_eps2(goal));
        if eps <= eps2 || goal.n == 1 {
            let sum = SampleSum::with_fewest_terms(group, goal, |_| true)?;
            let (cost, parameters) =
                (Cost::from_queries(1), Parameters { pairs: Some(0), ..sum.to_parameters() });
            let guarantee = goal.build_guarantee(UNIFORM, 0.0, eps.min(eps2), cost, parameters)?;
            return Ok(Self { sum, pairs: 0, theta: 0, guarantee });
        }
        let slack =
            goal.eps1.map_or(eps.powi(3).max(f64::MIN_POSITIVE), |eps1| eps1 - (eps - eps2));
        let sum = SampleSum::with_fewest_terms(group, goal, |gamma| {
            is_within(gamma, eps2.min(slack / 4.0))
        })?;
        if slack <= 0.0 {
            let reason = format!(
                "eps1 must exceed eps - eps2, which is {}",
                format_three_digits(eps - eps2)
            );
            return Err(Parameter::Eps1.violate(reason));
        }
        let stop_probability = compute_min_unequal_probability(goal) / 2.0;
        let pairs = (libm::log(slack / (4.0 * eps)) / libm::log1p(-stop_probability)).ceil() as u64;
        let terms = u64::from(sum.terms);
        let cost = Cost {
            queries: 2.0 * (pairs as f64).min(1.0 / stop_probability) + terms as f64,
            ..Cost::from_queries(pairs.saturating_mul(2).saturating_add(terms))
        };
        // If the longest sum misses the target, `build_guarantee` reports the violation.
        let eps1 = eps - eps2 + slack.max(4.0 * sum.gamma);
        let theta = (eps2 - sum.gamma) / (eps - sum.gamma);
        let parameters =
            Parameters { pairs: Some(pairs), keep_probability: Some(theta), ..sum.to_parameters() };
        let guarantee =
            goal.build_guarantee(UNIFORM, eps1, eps2.max(sum.gamma), cost, parameters)?;
        Ok(Self { sum, pairs, theta: LazyUniform::to_threshold(theta), guarantee })
    }

    /// k, the number of samples in a sum.
    pub fn terms(&self) -> u32 {
        self.sum.terms
    }

    /// T, the maximum number of pairs per Bernoulli draw.
    pub fn pairs(&self) -> u64 {
        self.pairs
    }
}

impl_corrector_without_setup!(Bootstrap, Self::clone);

impl SamplingRule for Bootstrap {
    /// The first 1 is the i-th extracted bit with probability 2⁻ⁱ, and the i-th digit of θ is then
    /// the result of the Bernoulli draw.
    #[inline(always)]
    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        _: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        let mut digits = self.theta;
        for _ in 0..self.pairs {
            let (first, second) = (reader.read_sample()?, reader.read_sample()?);
            if first > second {
                return self.sum.sample_or_sum(digits >> 63 == 1, reader);
            }
            digits <<= u32::from(first < second);
        }
        self.sum.sample_or_sum(false, reader)
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        let bit_count = Binomial::new(compute_unequal_probability(input), self.pairs)
            .expect("the probability is in [0, 1]");
        let one_positions = (0..64).filter(|&position| self.theta << position >> 63 == 1);
        let keep_probability = one_positions
            .map(|position| 0.5f64.powi(position + 1) * bit_count.sf(position as u64))
            .sum();
        self.sum.compute_mixture(keep_probability, input)
    }

    fn min_queries(&self) -> usize {
        if self.pairs == 0 { self.sum.min_queries() } else { 3 }
    }
}

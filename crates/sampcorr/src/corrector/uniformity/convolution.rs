//! The convolution improver, and the sum of samples on which the other improvers are built.

use super::{Group, UNIFORM, get_target_eps2};
use crate::corrector::goal::Violation;
use crate::corrector::guarantee::is_within;
use crate::corrector::rule::{SampleReader, SamplingRule, StepError, impl_corrector_without_setup};
use crate::corrector::{Cost, Error, Goal, Guarantee, Parameters};
use crate::law::random_source::RandomSource;
use crate::law::{Coins, Histogram};

/// Outputs the sum of k samples (Theorem 7.2).
///
/// - **Promise:** the input is within ε < ½ of uniform.
/// - **Guarantee:** ε₂ = (2ε)^k / 2, ε₁ = ε + ε₂ and δ = 0. By default ε₂ ≤ ε / 10.
/// - **Cost:** k queries per output, for the smallest k that satisfies the goal, and no random
///   bits.
///
/// ```
/// use sampcorr::corrector::{Convolution, Corrector, Goal, Sampler, source};
/// use sampcorr::law::Coins;
///
/// let improver = Convolution::new(&Goal::new(6, 0.25).eps2(0.0625))?;
/// let mut sums = improver.attach(source::from_slice(6, &[5, 5, 3]), Coins::seeded(0))?;
/// assert_eq!((improver.terms(), sums.draw()?), (3, 1));
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Convolution {
    sum: SampleSum,
    guarantee: Guarantee,
}

impl Convolution {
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
        let is_acceptable =
            |gamma| is_within(gamma, eps2) && is_within(eps + gamma, goal.max_eps1());
        let sum =
            SampleSum::with_fewest_terms(group, goal, |gamma| eps <= eps2 || is_acceptable(gamma))?;
        let eps1 = if sum.terms == 1 { 0.0 } else { eps + sum.gamma };
        let cost = Cost::from_queries(sum.terms.into());
        let guarantee =
            goal.build_guarantee(UNIFORM, eps1, sum.gamma, cost, sum.to_parameters())?;
        Ok(Self { sum, guarantee })
    }

    /// k, the number of samples in a sum.
    pub fn terms(&self) -> u32 {
        self.sum.terms
    }
}

impl_corrector_without_setup!(Convolution, |improver: &Self| improver.sum.clone());

const MAX_TERMS: u32 = 1 << 20;

/// The rule that adds `terms` samples in `group`.
#[derive(Clone, Debug)]
pub(super) struct SampleSum {
    pub group: Group,
    pub terms: u32,
    /// γ = (2ε)^k / 2, the maximum distance from the sum to uniform. It is attained for n = 2.
    pub gamma: f64,
}

impl SampleSum {
    /// Returns the shortest sum whose γ `is_acceptable` accepts, in `group` or by default modulo n.
    /// If there is none, returns the longest, for which `build_guarantee` then reports a violation.
    pub fn with_fewest_terms(
        group: Option<&Group>,
        goal: &Goal,
        is_acceptable: impl Fn(f64) -> bool,
    ) -> Result<Self, Violation> {
        goal.require_eps_below(0.5)?;
        let group = group.cloned().unwrap_or_else(|| Group::cyclic(goal.n).expect("n is valid"));
        goal.require_domain(group.order(), "the group")?;
        // Keep γ positive when the power underflows.
        let min_gamma = goal.eps.min(f64::MIN_POSITIVE);
        let gamma = |terms: u32| (libm::pow(2.0 * goal.eps, f64::from(terms)) / 2.0).max(min_gamma);
        let (mut lower, mut terms) = (0, MAX_TERMS);
        while terms - lower > 1 {
            let middle = lower.midpoint(terms);
            *(if is_acceptable(gamma(middle)) { &mut terms } else { &mut lower }) = middle;
        }
        Ok(Self { group, terms, gamma: gamma(terms) })
    }

    pub fn to_parameters(&self) -> Parameters {
        Parameters { terms: Some(self.terms), gamma: Some(self.gamma), ..Parameters::default() }
    }

    /// Adds `terms` results of `next_term`.
    #[inline(always)]
    pub fn sum_with(
        &self,
        mut next_term: impl FnMut() -> Result<u64, StepError>,
    ) -> Result<u64, StepError> {
        (1..self.terms).try_fold(next_term()?, |sum, _| Ok(self.group.add(sum, next_term()?)))
    }

    /// Returns the next sample if `keep_sample`, and otherwise the sum of the next `terms` samples.
    #[inline(always)]
    pub fn sample_or_sum(
        &self,
        keep_sample: bool,
        reader: &mut impl SampleReader,
    ) -> Result<u64, StepError> {
        if keep_sample { reader.read_sample() } else { self.sum_with(|| reader.read_sample()) }
    }

    /// Computes the distribution of [`sample_or_sum`](Self::sample_or_sum) when `keep_sample` is
    /// true with `keep_probability`.
    pub fn compute_mixture(
        &self,
        keep_probability: f64,
        input: &Histogram,
    ) -> Result<Histogram, Error> {
        Ok(self.compute_distribution(input)?.mix(input, keep_probability)?)
    }
}

impl SamplingRule for SampleSum {
    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        _: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        self.sum_with(|| reader.read_sample())
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        Ok(self.group.convolve(input, self.terms)?)
    }

    fn min_queries(&self) -> usize {
        self.terms as usize
    }

    #[inline(always)]
    fn generate_batch(
        &self,
        samples: &[u64],
        random_bits: &mut Coins,
        items: &mut [u64],
    ) -> (usize, usize) {
        self.generate_batch_checked(self.group.order(), samples, random_bits, items)
    }

    /// The loop is memory-bound, so it validates the samples in the same pass that adds them.
    #[inline(always)]
    fn generate_batch_checked(
        &self,
        _: u64,
        samples: &[u64],
        _: &mut Coins,
        items: &mut [u64],
    ) -> (usize, usize) {
        let terms = self.terms as usize;
        let output_count = items.len().min(samples.len() / terms);
        if self.group.sum_chunks(samples, terms, &mut items[..output_count]) {
            (output_count * terms, output_count)
        } else {
            (0, 0)
        }
    }
}

//! The von Neumann corrector: exact uniformity without random bits.

use super::{
    GIVE_UP_PROBABILITY, UNIFORM, compute_min_unequal_probability,
    compute_opposite_half_probability, compute_unequal_probability,
};
use crate::corrector::goal::Violation;
use crate::corrector::rule::{SampleReader, SamplingRule, StepError, impl_corrector_without_setup};
use crate::corrector::{Cost, Error, Goal, Guarantee, Parameters};
use crate::law::Histogram;
use crate::law::random_source::{RandomSource, sample_below_from_bits};

/// Extracts unbiased bits from pairs of samples, and converts them to a uniform item (Theorem 7.1).
///
/// - **Promise:** the input is within ε of uniform.
/// - **Guarantee:** the output is exactly uniform, for any independent samples; ε₁ = ε.
/// - **Cost:** no random bits, and fewer than 2(lg n + 2) / s queries on average, where a pair
///   yields a bit with probability at least s. An output fails with [`Error::GaveUp`] with
///   probability at most the goal's δ, or 10⁻¹⁸ if that is unset or 0.
///
/// For a long stream, [`extract`](crate::extract) needs far fewer samples.
///
/// ```
/// use sampcorr::corrector::{Corrector, Goal, Sampler, VonNeumann, source};
/// use sampcorr::law::Coins;
///
/// let samples = source::from_slice(2, &[1, 1, 0, 1, 0, 0, 1, 0]);
/// let mut corrected = VonNeumann::new(&Goal::new(2, 0.3))?.attach(samples, Coins::seeded(0))?;
/// assert_eq!(corrected.sample(2)?, [0, 1]);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct VonNeumann {
    by_halves: bool,
    pair_sampler: PairSampler,
    guarantee: Guarantee,
}

impl VonNeumann {
    /// Designs the corrector that compares samples. A pair yields a bit unless its samples are
    /// equal, so s = 1 − 1/n − ε.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible, as it is for ε ≥ 1 − 1/n.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            Self::design(
                false,
                1.0 - 1.0 / goal.n as f64,
                compute_min_unequal_probability(goal),
                goal,
            )
        })
    }

    /// Designs the corrector that compares halves of the domain. A pair yields a bit if exactly one
    /// sample is among the first h = ⌊n/2⌋ items, so s = 2p(1 − p) for p = h/n − ε.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible, as it is for ε ≥ h/n.
    pub fn by_halves(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            let half_mass = (goal.n / 2) as f64 / goal.n as f64;
            Self::design(
                true,
                half_mass,
                2.0 * (half_mass - goal.eps) * (1.0 - half_mass + goal.eps),
                goal,
            )
        })
    }

    fn design(
        by_halves: bool,
        eps_limit: f64,
        min_bit_probability: f64,
        goal: &Goal,
    ) -> Result<Self, Violation> {
        let give_up = goal.delta.filter(|&delta| delta > 0.0).unwrap_or(GIVE_UP_PROBABILITY);
        let pair_sampler = PairSampler::new(goal.n, min_bit_probability, give_up);
        let mut cost = Cost::default();
        if goal.n > 1 {
            goal.require_eps_below(eps_limit)?;
            cost = Cost {
                queries: pair_sampler.mean_queries(goal.n),
                ..Cost::from_queries(pair_sampler.max_queries())
            };
        }
        let parameters = Parameters { pairs: Some(cost.max_queries / 2), ..Parameters::default() };
        let guarantee = Guarantee {
            give_up,
            ..goal.build_guarantee(UNIFORM, goal.eps, 0.0, cost, parameters)?
        };
        Ok(Self { by_halves, pair_sampler, guarantee })
    }
}

impl_corrector_without_setup!(VonNeumann, Self::clone);

impl SamplingRule for VonNeumann {
    #[inline(always)]
    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        _: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        let n = self.guarantee.n;
        if self.by_halves {
            self.pair_sampler.sample_below(n, reader, |sample| u64::from(sample >= n / 2))
        } else {
            self.pair_sampler.sample_below(n, reader, |sample| sample)
        }
    }

    /// The distribution conditional on producing an output.
    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        let bit_probability = if self.by_halves {
            compute_opposite_half_probability(input)
        } else {
            compute_unequal_probability(input)
        };
        if bit_probability == 0.0 && input.domain() > 1 {
            return Err(Error::GaveUp);
        }
        Ok(Histogram::uniform(input.domain())?)
    }

    fn min_queries(&self) -> usize {
        PairSampler::min_queries(self.guarantee.n)
    }
}

/// Generates uniform integers from the order of disjoint pairs of samples, which is an unbiased bit
/// whenever the two differ. Overlapping pairs would not remove the bias.
#[derive(Clone, Copy, Debug)]
pub(in crate::corrector) struct PairSampler {
    min_bit_probability: f64,
    max_pairs: u64,
}

impl PairSampler {
    /// Creates a sampler for ranges up to `upper_bound`, given that a pair yields a bit with
    /// probability at least `min_bit_probability`. A draw reaches the pair limit with probability
    /// at most `give_up`.
    pub fn new(upper_bound: u64, min_bit_probability: f64, give_up: f64) -> Self {
        let bit_count = (1.0 + libm::log2(upper_bound as f64) - libm::log2(give_up)).ceil();
        let pair_count =
            2.0 * (bit_count + libm::log(2.0) - libm::log(give_up)) / min_bit_probability;
        Self { min_bit_probability, max_pairs: pair_count.ceil() as u64 }
    }

    pub fn min_queries(upper_bound: u64) -> usize {
        2 * upper_bound.next_power_of_two().ilog2() as usize
    }

    pub fn mean_queries(&self, upper_bound: u64) -> f64 {
        2.0 * (libm::log2(upper_bound as f64) + 2.0) / self.min_bit_probability
    }

    pub fn max_queries(&self) -> u64 {
        self.max_pairs.saturating_mul(2)
    }

    /// Samples uniformly from `0..upper_bound`, comparing the samples of `reader` by `key`.
    #[inline(always)]
    pub fn sample_below(
        &self,
        upper_bound: u64,
        reader: &mut impl SampleReader,
        key: impl Fn(u64) -> u64,
    ) -> Result<u64, StepError> {
        let mut remaining_pairs = self.max_pairs;
        sample_below_from_bits(upper_bound, || {
            remaining_pairs = remaining_pairs.checked_sub(1).ok_or(StepError::GaveUp)?;
            let (first, second) = (key(reader.read_sample()?), key(reader.read_sample()?));
            Ok((first != second, first > second))
        })
    }
}

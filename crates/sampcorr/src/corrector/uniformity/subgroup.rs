//! The improver for the uniform distribution on an unknown subgroup.

use super::convolution::SampleSum;
use super::{GIVE_UP_PROBABILITY, Group, get_target_eps2};
use crate::corrector::goal::Parameter;
use crate::corrector::guarantee::is_within;
use crate::corrector::rule::{Input, SampleReader, SamplingRule, StepError, wrap_source};
use crate::corrector::{Corrected, Corrector, Cost, Error, Goal, Guarantee, Source};
use crate::law::random_source::RandomSource;
use crate::law::{Coins, Histogram, check_dense_domain};

/// Identifies the subgroup of the residues modulo n on which the input is nearly uniform, discards
/// the samples outside it, and outputs sums of k of the others.
///
/// - **Promise:** the input is within ε < ¼ of uniform on the multiples of some divisor of n.
/// - **Guarantee:** ε₂ = (2ε)^k / 2 and ε₁ = ε + ε₂. By default ε₂ ≤ ε / 10.
/// - **Cost:** a setup of ln(Ω/δ) / 2(¼ − ε)² samples, where Ω prime powers divide n;
///   k / (1 − ε) queries on average, and no random bits.
///
/// ```
/// use sampcorr::corrector::{Corrector, Goal, Sampler, Subgroup, source};
/// use sampcorr::law::{Coins, Histogram};
///
/// let input = Histogram::new(&[36.0, 2.0, 30.0, 0.0, 31.0, 1.0])?;
/// let improver = Subgroup::new(&Goal::new(6, 0.06).eps2(0.001))?;
/// let mut even = improver.attach(source::from_law(&input, Coins::seeded(1)), Coins::seeded(0))?;
/// assert!(even.sample(100)?.iter().all(|item| item % 2 == 0));
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Subgroup {
    sum: SampleSum,
    sample_count: u64,
    /// The maximum number of samples read to obtain one in the subgroup.
    max_attempts: u64,
    guarantee: Guarantee,
}

impl Subgroup {
    /// Designs the improver with the fewest terms that satisfy `goal`.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            goal.require_eps_below(0.25)?;
            let (eps, eps2, delta) = (goal.eps, get_target_eps2(goal), goal.get_setup_delta()?);
            let is_acceptable =
                |gamma| is_within(gamma, eps2) && is_within(eps + gamma, goal.max_eps1());
            let sum = SampleSum::with_fewest_terms(None, goal, is_acceptable)?;
            let test_count = list_prime_powers(goal.n).len() as f64;
            let sample_count =
                (libm::log(test_count) - libm::log(delta)) / (2.0 * (0.25 - eps).powi(2));
            let sample_count = goal.check_setup_size(sample_count.max(0.0), Parameter::Eps)?;
            let terms = f64::from(sum.terms);
            let max_attempts =
                (libm::log(GIVE_UP_PROBABILITY / terms) / libm::log(0.25)).ceil() as u64;
            let cost = Cost {
                queries: terms / (1.0 - eps),
                ..Cost::from_queries(max_attempts * u64::from(sum.terms)).with_setup(sample_count)
            };
            let guarantee = goal.build_guarantee(
                "uniform on a subgroup",
                eps + sum.gamma,
                sum.gamma,
                cost,
                sum.to_parameters(),
            )?;
            let guarantee = Guarantee { delta, give_up: GIVE_UP_PROBABILITY, ..guarantee };
            Ok(Self { sum, sample_count, max_attempts, guarantee })
        })
    }

    /// k, the number of samples in a sum.
    pub fn terms(&self) -> u32 {
        self.sum.terms
    }

    /// Estimates the subgroup's generator. A prime power that divides it divides a fraction of at
    /// least 1 − ε of the samples, and any other at most ½ + ε. The greatest common divisor would
    /// be wrong after a single sample outside the subgroup.
    fn find_generator(&self, input: &mut Input) -> Result<u64, Error> {
        let powers = list_prime_powers(self.guarantee.n);
        let mut multiple_counts = vec![0; powers.len()];
        input.for_each_chunk(self.sample_count, |chunk| {
            for (count, &(_, power)) in multiple_counts.iter_mut().zip(&powers) {
                *count += chunk.iter().filter(|&sample| sample % power == 0).count() as u64;
            }
        })?;
        // A power is accepted only if the lower powers of its prime are, so each contributes one
        // factor.
        let accepted = powers
            .iter()
            .zip(multiple_counts)
            .filter(|(_, count)| 4 * count > 3 * self.sample_count);
        Ok(accepted.map(|(&(prime, _), _)| prime).product())
    }
}

/// Returns `(prime, power)` for each prime power that divides `n`.
fn list_prime_powers(n: u64) -> Vec<(u64, u64)> {
    let primes = num_prime::nt_funcs::factorize64(n).into_iter();
    primes
        .flat_map(|(prime, multiplicity)| {
            (1..=multiplicity as u32).map(move |k| (prime, prime.pow(k)))
        })
        .collect()
}

impl Corrector for Subgroup {
    fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    fn attach_boxed<'a>(
        &self,
        source: Source<'a>,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error> {
        let mut input = wrap_source(&self.guarantee, source)?;
        let generator = self.find_generator(&mut input)?;
        let rule =
            SubgroupRule { sum: self.sum.clone(), generator, max_attempts: self.max_attempts };
        let mut guarantee = self.guarantee.clone();
        guarantee.parameters.generator = Some(generator);
        Ok(rule.into_corrected(&guarantee, input, random_bits))
    }
}

/// Adds the samples that are multiples of `generator`.
struct SubgroupRule {
    sum: SampleSum,
    generator: u64,
    max_attempts: u64,
}

impl SamplingRule for SubgroupRule {
    #[inline(always)]
    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        _: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        self.sum.sum_with(|| {
            for _ in 0..self.max_attempts {
                let sample = reader.read_sample()?;
                if sample % self.generator == 0 {
                    return Ok(sample);
                }
            }
            Err(StepError::GaveUp)
        })
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        let step = self.generator as usize;
        let restricted: Vec<f64> = input.to_vec()?.into_iter().step_by(step).collect();
        let restricted = Histogram::new(&restricted).map_err(|_| Error::GaveUp)?;
        let summed = Group::cyclic(restricted.domain())?.convolve(&restricted, self.sum.terms)?;
        let mut pmf = vec![0.0; check_dense_domain(input.domain())?];
        pmf.iter_mut()
            .step_by(step)
            .zip(summed.masses())
            .for_each(|(target, &mass)| *target = mass);
        Ok(Histogram::new(&pmf)?)
    }

    fn min_queries(&self) -> usize {
        self.sum.min_queries()
    }
}

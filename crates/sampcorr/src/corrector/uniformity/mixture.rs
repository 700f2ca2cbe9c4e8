//! The baseline improver, which uses random bits.

use std::hint::select_unpredictable;

use super::{UNIFORM, get_target_eps2};
use crate::corrector::rule::{SampleReader, SamplingRule, StepError, wrap_source};
use crate::corrector::{Corrected, Corrector, Cost, Error, Goal, Guarantee, Parameters, Source};
use crate::law::random_source::{LazyUniform, RandomSource, WordwiseSource, map_word_to_range};
use crate::law::{Coins, Histogram};

/// Outputs one sample with probability ε₂ / ε, and otherwise a uniform item generated from random
/// bits.
///
/// - **Promise:** the input is within ε of uniform.
/// - **Guarantee:** any ε₂, with ε₁ = ε − ε₂, the least possible; δ = 0. By default ε₂ = ε / 10.
/// - **Cost:** at most one query, one Bernoulli variate and one uniform variate per output.
///
/// ```
/// use sampcorr::corrector::{Corrector, Goal, Mixture};
///
/// let baseline = Mixture::new(&Goal::new(6, 0.25).eps2(0.0625))?;
/// assert_eq!(baseline.guarantee().eps1, 0.1875);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mixture {
    keep_probability: f64,
    guarantee: Guarantee,
}

impl Mixture {
    /// Designs the improver that keeps the largest fraction of samples that `goal` allows.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            let eps2 = get_target_eps2(goal).min(goal.eps);
            let keep_probability = if eps2 == goal.eps { 1.0 } else { eps2 / goal.eps };
            let cost = Cost::from_queries(u64::from(keep_probability > 0.0))
                .with_bits(2.0, 64.0)
                .with_uniform_variate(goal.n);
            let parameters =
                Parameters { keep_probability: Some(keep_probability), ..Parameters::default() };
            Ok(Self {
                keep_probability,
                guarantee: goal.build_guarantee(
                    UNIFORM,
                    goal.eps - eps2,
                    eps2,
                    cost,
                    parameters,
                )?,
            })
        })
    }
}

impl Corrector for Mixture {
    fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    fn attach_boxed<'a>(
        &self,
        source: Source<'a>,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error> {
        let input = wrap_source(&self.guarantee, source)?;
        if self.keep_probability == 0.0 {
            let uniform = Histogram::uniform(self.guarantee.n)?;
            return Ok(Corrected::from_distribution(
                self.guarantee.clone(),
                uniform,
                0,
                random_bits,
            ));
        }
        Ok(self.clone().into_corrected(&self.guarantee, input, random_bits))
    }
}

impl SamplingRule for Mixture {
    const USES_RANDOM_BITS: bool = true;

    #[inline(always)]
    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        rng: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        let is_kept = rng.is_below(
            &mut LazyUniform::default(),
            LazyUniform::to_threshold(self.keep_probability),
        );
        let sample = reader.read_sample_if(is_kept)?;
        Ok(rng.sample_in_range(select_unpredictable(
            is_kept,
            sample..sample + 1,
            0..self.guarantee.n,
        )))
    }

    /// Each output consumes two words, unless the word for its uniform variate is rejected.
    #[inline(always)]
    fn generate_batch(
        &self,
        samples: &[u64],
        random_bits: &mut Coins,
        items: &mut [u64],
    ) -> (usize, usize) {
        let (threshold, count, mut output_count) =
            (LazyUniform::to_threshold(self.keep_probability), samples.len().min(items.len()), 0);
        while output_count < count {
            let (pairs, mut fast_count) =
                (items[output_count..].iter_mut().zip(&samples[output_count..]), 0);
            for ((item, &sample), &[keep_word, word]) in
                pairs.zip(random_bits.peek_words().as_chunks().0)
            {
                let (uniform, true) = map_word_to_range(word, self.guarantee.n) else { break };
                (*item, fast_count) =
                    (select_unpredictable(keep_word < threshold, sample, uniform), fast_count + 1);
            }
            random_bits.consume_words(2 * fast_count);
            output_count += fast_count;
            if fast_count == 0 {
                let Ok(item) = self.generate_output(
                    &mut &samples[output_count..],
                    &mut WordwiseSource(random_bits),
                ) else {
                    break;
                };
                (items[output_count], output_count) = (item, output_count + 1);
            }
        }
        (output_count, output_count)
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        Ok(Histogram::uniform(input.domain())?.mix(input, self.keep_probability)?)
    }
}

/// On the larger domain, many words are rejected.
#[test]
fn batch_matches_single_outputs() {
    for n in [100, 3 << 60] {
        let mixture = Mixture::new(&Goal::new(n, 0.2).eps2(0.1)).unwrap();
        let samples: Vec<u64> = (0..5000).map(|index| index % 100).collect();
        let (mut batch_bits, mut single_bits) = (Coins::seeded(1), Coins::seeded(1));
        let (mut items, mut reader) = (vec![0; samples.len()], &samples[..]);
        assert_eq!(mixture.generate_batch(&samples, &mut batch_bits, &mut items), (5000, 5000));
        for item in items {
            assert_eq!(
                mixture.generate_output(&mut reader, &mut WordwiseSource(&mut single_bits)).ok(),
                Some(item)
            );
        }
        assert_eq!(batch_bits.spent(), single_bits.spent());
    }
}

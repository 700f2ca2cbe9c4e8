//! The flattening improver.

use super::{MONOTONE, compute_flattening_bias};
use crate::corrector::goal::Violation;
use crate::corrector::rule::{SampleReader, SamplingRule, StepError, impl_corrector_without_setup};
use crate::corrector::{Cost, Error, Goal, Guarantee, Parameters};
use crate::law::random_source::{RandomSource, WordwiseSource};
use crate::law::{Coins, GuideTable, Histogram, Partition, check_dense_domain};

/// Resamples each sample uniformly within its interval (Corollary 2.5).
///
/// - **Promise:** the input is within ε of monotone.
/// - **Guarantee:** the output is constant on each interval, ε₁ = 2ε + α, ε₂ = ε and δ = 0, where α
///   is the partition's [`flattening_error`](Partition::flattening_error).
/// - **Cost:** one query and one uniform variate per output.
///
/// ```
/// use sampcorr::corrector::{Corrector, Flatten, Goal, Sampler, source};
/// use sampcorr::law::Coins;
///
/// let flatten = Flatten::new(&Goal::new(1 << 63, 0.01).alpha(0.05))?;
/// assert!(flatten.partition().count() < 250);
/// let mut flattened = flatten.attach(source::from_iter(1 << 63, [0, 1 << 40]), Coins::seeded(1))?;
/// assert!(matches!(flattened.sample(2)?[..], [0, 800_000_000_000..1_400_000_000_000]));
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Flatten {
    partition: Partition,
    guarantee: Guarantee,
}

impl Flatten {
    /// Designs the improver on a partition for `goal.alpha`, or for α = ε₁ − 2ε if unset.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            let alpha = goal.alpha.map_or_else(|| goal.compute_slack(2.0), Ok)?;
            Self::design(goal.build_partition(alpha)?, goal)
        })
    }

    /// Designs the improver on `partition`, for an input within `eps` of monotone.
    ///
    /// # Errors
    ///
    /// Fails if `eps` is outside [0, 1], or if `partition` has more than 2^24 intervals.
    pub fn on(partition: &Partition, eps: f64) -> Result<Self, Error> {
        Self::with_partition(partition, &Goal::new(partition.domain(), eps))
    }

    /// Like [`on`](Self::on), with every requirement of `goal`.
    pub(in crate::corrector) fn with_partition(
        partition: &Partition,
        goal: &Goal,
    ) -> Result<Self, Error> {
        check_dense_domain(partition.count() as u64)?;
        goal.run_design(|goal| {
            goal.require_partition(partition)?;
            Self::design(partition.clone(), goal)
        })
    }

    fn design(partition: Partition, goal: &Goal) -> Result<Self, Violation> {
        let (eps1, cost) = (compute_flattening_bias(&partition, goal.eps), Cost::from_queries(1));
        let guarantee = goal.build_guarantee(
            MONOTONE,
            eps1,
            goal.eps,
            cost.with_uniform_variate(partition.max_width()),
            Parameters::from_partition(&partition),
        )?;
        Ok(Self { partition, guarantee })
    }

    /// The intervals on which the output distribution is constant.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }
}

impl_corrector_without_setup!(Flatten, |improver: &Self| FlattenRule(GuideTable::new(
    &improver.partition
)));

struct FlattenRule(GuideTable);

impl SamplingRule for FlattenRule {
    const USES_RANDOM_BITS: bool = true;

    #[inline(always)]
    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        rng: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        Ok(rng.sample_in_range(self.0.find_interval(reader.read_sample()?)))
    }

    #[inline(always)]
    fn generate_batch(
        &self,
        samples: &[u64],
        random_bits: &mut Coins,
        items: &mut [u64],
    ) -> (usize, usize) {
        generate_flattened_batch(self, &self.0, samples, random_bits, items, |sample, [_]| sample)
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        Ok(input.flatten(self.0.partition())?)
    }
}

/// Implements [`SamplingRule::generate_batch`] for a `rule` that uses one sample and `WORDS` random
/// words per output. The last word samples uniformly from the interval of the item that
/// `select_item` returns. An output that [`GuideTable::resample_batch`] cannot complete falls back
/// to `rule`.
#[inline(always)]
pub(super) fn generate_flattened_batch<const WORDS: usize>(
    rule: &impl SamplingRule,
    guide_table: &GuideTable,
    samples: &[u64],
    random_bits: &mut Coins,
    items: &mut [u64],
    select_item: impl Fn(u64, [u64; WORDS]) -> u64,
) -> (usize, usize) {
    let (count, mut output_count) = (samples.len().min(items.len()), 0);
    while output_count < count {
        let (words, _) = random_bits.peek_words().as_chunks::<WORDS>();
        let chunk = &mut items[output_count..]
            [..(count - output_count).min(words.len()).min(GuideTable::MAX_BATCH_SIZE)];
        for ((item, &sample), &words) in chunk.iter_mut().zip(&samples[output_count..]).zip(words) {
            *item = select_item(sample, words);
        }
        let resampled_count =
            guide_table.resample_batch(chunk, words.iter().map(|words| words[WORDS - 1]));
        random_bits.consume_words(resampled_count * WORDS);
        output_count += resampled_count;
        if resampled_count < chunk.len().max(1) {
            let Ok(item) = rule
                .generate_output(&mut &samples[output_count..], &mut WordwiseSource(random_bits))
            else {
                break;
            };
            items[output_count] = item;
            output_count += 1;
        }
    }
    (output_count, output_count)
}

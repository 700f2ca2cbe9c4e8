//! The monotonicity corrector that uses its input as the only source of randomness.

use super::{MONOTONE, compute_pooling_bias};
use crate::corrector::learning::project_and_check_promise;
use crate::corrector::rule::{SampleReader, SamplingRule, StepError, wrap_source};
use crate::corrector::uniformity::{GIVE_UP_PROBABILITY, PairSampler};
use crate::corrector::{
    Corrected, Corrector, Cost, Error, Frequencies, Goal, Guarantee, Learner, Parameters, Source,
};
use crate::law::random_source::RandomSource;
use crate::law::{Coins, Histogram, Partition};
use crate::shape::{Shape, isotonic};

/// Learns and pools like [`MonotoneLearning`](super::MonotoneLearning), and extracts its random
/// bits by comparing pairs of further samples.
///
/// - **Promise:** the input is within ε < ½ of monotone.
/// - **Guarantee:** ε₂ = 0 and ε₁ = max(3η, 2ε + α + η).
/// - **Cost:** a setup of the learner's m samples, and no random bits. An output takes fewer than
///   2(lg m + lg n + 4) / s queries on average, where s, the probability that two samples differ,
///   is near 1 for most inputs and at least min(η, ½ − ε).
///
/// ```
/// use sampcorr::corrector::{Corrector, Goal, NoCoins, Sampler, source};
/// use sampcorr::law::{Coins, Histogram};
///
/// let input = Histogram::new(&[40.0, 24.0, 26.0, 10.0])?;
/// let corrector = NoCoins::new(&Goal::new(4, 0.01).eps1(0.05))?;
/// let mut corrected = corrector.attach(source::from_law(&input, Coins::seeded(1)), Coins::seeded(0))?;
/// corrected.sample(100)?;
/// assert_eq!(corrected.spent().bits, 0);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct NoCoins {
    learner: Frequencies,
    pair_sampler: PairSampler,
    guarantee: Guarantee,
}

impl NoCoins {
    /// Designs the corrector with the smallest setup that satisfies `goal`.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            goal.require_eps_below(0.5)?;
            // For α < ½, the first interval contains only item 0.
            let goal = &goal.alpha(goal.alpha.map(|alpha| alpha.min(0.499)));
            let slack = goal.compute_slack(2.0)?;
            let max_eta = (2.0 * goal.eps + slack) / 3.0;
            let learner =
                Frequencies::from_intervals(goal, slack, |remaining| remaining.min(max_eta))?;
            let (accuracy, partition) = (learner.accuracy(), learner.partition());
            let (eta, samples) = (accuracy.eta, accuracy.samples);
            let pair_sampler = PairSampler::new(
                samples.max(goal.n),
                eta.min(0.5 - goal.eps),
                GIVE_UP_PROBABILITY / 2.0,
            );
            let cost = Cost {
                queries: pair_sampler.mean_queries(samples) + pair_sampler.mean_queries(goal.n),
                ..Cost::from_queries(pair_sampler.max_queries().saturating_mul(2))
                    .with_setup(samples)
            };
            let eps1 = (compute_pooling_bias(partition, goal.eps) + eta).max(3.0 * eta);
            let parameters = Parameters {
                method: Some("pooling"),
                pairs: Some(pair_sampler.max_queries() / 2),
                ..learner.parameters()
            };
            let guarantee = goal.build_guarantee(MONOTONE, eps1, 0.0, cost, parameters)?;
            let guarantee =
                Guarantee { delta: accuracy.delta, give_up: GIVE_UP_PROBABILITY, ..guarantee };
            Ok(Self { learner, pair_sampler, guarantee })
        })
    }
}

impl Corrector for NoCoins {
    fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    fn attach_boxed<'a>(
        &self,
        source: Source<'a>,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error> {
        let (mut input, mut guarantee) =
            (wrap_source(&self.guarantee, source)?, self.guarantee.clone());
        let (partition, accuracy) = (self.learner.partition(), self.learner.accuracy());
        let mut counts = self.learner.count_samples(&mut input)?;
        let learned = Histogram::on(partition.clone(), &counts)?;
        project_and_check_promise(&Shape::Decreasing, &learned, accuracy.eta, &guarantee)?;
        if learned.pmf(0) >= 1.0 - 2.0 * accuracy.eta {
            // Almost all samples are equal and yield no bits, but the point mass at item 0 is
            // within ε₁.
            counts.fill(0.0);
            counts[0] = 1.0;
            guarantee.cost = Cost::default().with_setup(accuracy.samples);
        }
        Ok(PooledRule::new(partition, &counts, self.pair_sampler)?.into_corrected(
            &guarantee,
            input,
            random_bits,
        ))
    }
}

/// Samples blocks of pooled intervals. Their counts are integers, so one uniform integer selects a
/// block exactly.
struct PooledRule {
    distribution: Histogram,
    /// The total count up to and including each block.
    cumulative_counts: Vec<u64>,
    pair_sampler: PairSampler,
}

impl PooledRule {
    fn new(
        partition: &Partition,
        counts: &[f64],
        pair_sampler: PairSampler,
    ) -> Result<Self, Error> {
        let blocks = isotonic::pool_adjacent_violators(
            counts.iter().copied().zip(partition.widths().map(|width| width as f64)),
        );
        let (mut widths, mut cumulative_counts) = (Vec::new(), Vec::new());
        let (mut start, mut total) = (0, 0);
        for block in &blocks {
            let end = partition.interval(block.end - 1).end;
            widths.push(end - std::mem::replace(&mut start, end));
            total += block.mass as u64;
            cumulative_counts.push(total);
        }
        let masses: Vec<f64> = blocks.iter().map(|block| block.mass).collect();
        Ok(Self {
            distribution: Histogram::on(Partition::from_widths(&widths)?, &masses)?,
            cumulative_counts,
            pair_sampler,
        })
    }

    fn total_count(&self) -> u64 {
        self.cumulative_counts[self.cumulative_counts.len() - 1]
    }
}

impl SamplingRule for PooledRule {
    #[inline(always)]
    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        _: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        let rank = self.pair_sampler.sample_below(self.total_count(), reader, |sample| sample)?;
        let block = self.cumulative_counts.partition_point(|&count| count <= rank);
        let interval = self.distribution.partition().interval(block);
        Ok(interval.start
            + self
                .pair_sampler
                .sample_below(interval.end - interval.start, reader, |sample| sample)?)
    }

    fn compute_distribution(&self, _: &Histogram) -> Result<Histogram, Error> {
        Ok(self.distribution.clone())
    }

    fn min_queries(&self) -> usize {
        PairSampler::min_queries(self.total_count())
    }

    fn fixed_distribution(&self) -> Option<&Histogram> {
        Some(&self.distribution)
    }
}

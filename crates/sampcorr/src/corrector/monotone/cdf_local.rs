//! The monotonicity corrector with CDF access, no setup and few queries per output.
//!
//! A monotone distribution is a mixture of uniform distributions on prefixes. The prefixes that end
//! within the first j intervals have weight N(j) = F(t) − t·q, where t is the end of interval j and
//! q is the density after it. Each output is a binary search of N, and each step pools only the
//! block of intervals that it inspects.

use std::ops::Range;

use super::cdf_global::read_interval_masses;
use super::{MONOTONE, compute_pooling_bias};
use crate::corrector::convert::sample_by_inversion;
use crate::corrector::corrected::OutputSampler;
use crate::corrector::goal::{Parameter, Violation};
use crate::corrector::{
    CdfOracle, Corrected, Cost, Counted, Error, Goal, Guarantee, Parameters, Spent,
};
use crate::law::random_source::{BitwiseSource, RandomSource, WordwiseSource};
use crate::law::{Coins, Histogram, MAX_DOMAIN, Partition, check_same_domain};
use crate::shape::isotonic;

/// The maximum of interval count × block length, which is the cost of computing κ or the exact
/// output distribution.
const MAX_WORK: u64 = 1 << 26;

/// Selects a prefix by binary search of the input's CDF, pooled in blocks, and samples it
/// uniformly.
///
/// - **Promise:** the input is within ε of monotone. The output is monotone for every input.
/// - **Guarantee:** ε₂ = δ = 0 and ε₁ = (2 + κ)ε + α, where [κ](Self::kappa) decreases with the
///   block length L.
/// - **Cost:** no setup; at most (L + 1)⌈lg ℓ⌉ CDF queries per output on ℓ intervals, which grows
///   as log log n. A batch of ℓ or more outputs queries each interval once instead, and has the
///   same distribution.
///
/// ```
/// use sampcorr::corrector::{Goal, LocalCdf, Sampler};
/// use sampcorr::law::{Coins, Histogram};
///
/// let input = Histogram::uniform(1 << 60)?;
/// let corrector = LocalCdf::new(&Goal::new(1 << 60, 0.01).eps1(0.3))?;
/// let mut corrected = corrector.attach(&input, Coins::seeded(1))?;
/// corrected.draw()?;
/// assert!(corrected.spent().queries <= corrector.guarantee().cost.max_queries);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LocalCdf {
    partition: Partition,
    block_length: u64,
    kappa: f64,
    guarantee: Guarantee,
}

impl LocalCdf {
    /// Designs the corrector with half of ε₁ − 2ε as the partition's α, and the shortest
    /// blocks that the remainder allows.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            let slack = goal.compute_slack(2.0)?;
            let partition = goal.build_partition(slack / 2.0)?;
            let remaining = slack - partition.flattening_error();
            let required_length = |sum: f64| (sum * goal.eps / remaining).ceil() as u64;
            let (searched_length, sum) = search_block_length(&partition, |block_length, sum| {
                block_length >= required_length(sum)
            })?;
            // Blocks longer than the partition add no terms; they only make a block boundary less
            // probable.
            let block_length = required_length(sum).clamp(searched_length, MAX_DOMAIN);
            Self::design(partition, block_length, sum / block_length as f64, goal)
        })
    }

    /// Designs the corrector on `partition` with blocks of `block_length` intervals, for an input
    /// within `eps` of monotone.
    ///
    /// # Errors
    ///
    /// Fails if `block_length` is not from 1 to 2^63, if `eps` is outside [0, 1], or if the
    /// interval count times the block length is too large.
    pub fn on(partition: &Partition, block_length: u64, eps: f64) -> Result<Self, Error> {
        if !(1..=MAX_DOMAIN).contains(&block_length) {
            let reason = format!("the block length must be from 1 to 2^63, got {block_length}");
            return Err(Error::Mismatch(reason));
        }
        Goal::new(partition.domain(), eps).run_design(|goal| {
            let (_, sum) =
                search_block_length(partition, |candidate, _| candidate == block_length)?;
            Self::design(partition.clone(), block_length, sum / block_length as f64, goal)
        })
    }

    fn design(
        partition: Partition,
        block_length: u64,
        kappa: f64,
        goal: &Goal,
    ) -> Result<Self, Violation> {
        let interval_count = partition.count() as u64;
        let step_count = u64::from(interval_count.next_power_of_two().ilog2());
        let cost = Cost::from_queries((block_length + 1).min(interval_count - 1) * step_count);
        let cost = cost
            .with_uniform_variate(block_length)
            .with_bisection(interval_count)
            .with_uniform_variate(goal.n);
        let eps1 = compute_pooling_bias(&partition, goal.eps) + kappa * goal.eps;
        let parameters = Parameters {
            block_length: Some(block_length),
            kappa: Some(kappa),
            ..Parameters::from_partition(&partition)
        };
        Ok(Self {
            guarantee: goal.build_guarantee(MONOTONE, eps1, 0.0, cost, parameters)?,
            partition,
            block_length,
            kappa,
        })
    }

    /// The corrector's distance bounds and costs.
    pub fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    /// κ, the multiple of ε that pooling in blocks adds to ε₁.
    pub fn kappa(&self) -> f64 {
        self.kappa
    }

    /// Returns the corrected sampler, which queries `cdf` on demand and uses `random_bits`.
    ///
    /// # Errors
    ///
    /// Fails if the domain size of `cdf` is not the goal's `n`.
    pub fn attach<'a>(
        &self,
        cdf: impl CdfOracle + 'a,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error> {
        check_same_domain(self.guarantee.n, cdf.domain())?;
        let sampler = LocalCdfSampler {
            design: self.clone(),
            cdf: Counted::new(cdf),
            random_bits,
            cached_distribution: None,
        };
        Ok(Corrected::new(self.guarantee.clone(), sampler))
    }

    /// Returns the block that contains the interval at `index`, when blocks start at `offset`
    /// modulo the block length.
    fn find_block(&self, index: usize, offset: u64) -> Range<usize> {
        let index_in_block = (index as u64 + (self.block_length - offset)) % self.block_length;
        let end = (index as u64 + (self.block_length - index_in_block))
            .min(self.partition.count() as u64);
        (index as u64).saturating_sub(index_in_block) as usize..end as usize
    }

    /// Computes N at the start of each interval of `block`, given their `masses` and `mass_before`
    /// the block.
    fn compute_prefix_weights(
        &self,
        block: Range<usize>,
        mut mass_before: f64,
        masses: &[f64],
    ) -> Vec<f64> {
        let iter_intervals = || block.clone().map(|index| self.partition.interval(index));
        let widths: Vec<f64> =
            iter_intervals().map(|interval| (interval.end - interval.start) as f64).collect();
        let pooled = isotonic::decreasing_masses(masses, &widths);
        let weight = |(interval, (mass, width)): (Range<u64>, (&f64, &f64))| {
            let weight = mass_before - interval.start as f64 * mass / width;
            mass_before += mass;
            weight
        };
        iter_intervals().zip(pooled.iter().zip(&widths)).map(weight).collect()
    }

    fn generate_output(
        &self,
        cdf: &mut impl CdfOracle,
        rng: &mut impl RandomSource,
    ) -> Result<u64, Error> {
        let offset = rng.sample_below(self.block_length);
        let (mut block, mut weights) = (0..0, Vec::new());
        let last_index = sample_by_inversion(self.partition.count() as u64, rng, |index| {
            if !block.contains(&(index as usize)) {
                block = self.find_block(index as usize, offset);
                let (mass_before, masses) =
                    read_interval_masses(cdf, &self.partition, block.clone())?;
                weights = self.compute_prefix_weights(block.clone(), mass_before, &masses);
            }
            Ok(weights[index as usize - block.start])
        })?;
        Ok(rng.sample_below(self.partition.interval(last_index as usize).end))
    }

    /// Computes the output distribution for an input with the interval `masses`.
    fn compute_distribution_from_masses(&self, masses: &[f64]) -> Result<Histogram, Error> {
        let count = masses.len();
        let mut mean = vec![0.0; count + 1];
        // Every offset of `count` or more puts all intervals in one block.
        for offset in 0..self.block_length.min(count as u64 + 1) {
            let (mut weights, mut mass_before) = (Vec::with_capacity(count + 1), 0.0);
            while weights.len() < count {
                let block = self.find_block(weights.len(), offset);
                weights.extend(self.compute_prefix_weights(
                    block.clone(),
                    mass_before,
                    &masses[block.clone()],
                ));
                mass_before += masses[block].iter().sum::<f64>();
            }
            weights.push(1.0);
            clamp_to_search_order(&mut weights);
            let multiplicity = if offset == count as u64 { self.block_length - offset } else { 1 };
            mean.iter_mut()
                .zip(weights)
                .for_each(|(mean, weight)| *mean += multiplicity as f64 * weight);
        }
        let (mut output_masses, mut density) = (vec![0.0; count], 0.0);
        for index in (0..count).rev() {
            let interval = self.partition.interval(index);
            density += (mean[index + 1] - mean[index]) / interval.end as f64;
            output_masses[index] = density * (interval.end - interval.start) as f64;
        }
        Ok(Histogram::on(self.partition.clone(), &output_masses)?)
    }
}

/// Clamps each of `weights` between the values that a binary search compares before it, which makes
/// them the CDF that the search samples.
fn clamp_to_search_order(weights: &mut [f64]) {
    let (last_index, middle) = (weights.len() - 1, (weights.len() - 1) / 2);
    if middle > 0 {
        weights[middle] = weights[middle].clamp(weights[0], weights[last_index]);
        clamp_to_search_order(&mut weights[..=middle]);
        clamp_to_search_order(&mut weights[middle..]);
    }
}

/// Increases the block length L until `is_sufficient(L, Lκ)` or one block spans `partition`, and
/// returns L and Lκ.
///
/// With tᵢ the end of interval i, Lκ is the maximum sum of tⱼ / (tᵢ − tⱼ) over the L boundaries j
/// before an interval, plus the maximum sum of tⱼ / (tⱼ − tᵢ₋₁) over the L boundaries from its end.
fn search_block_length(
    partition: &Partition,
    is_sufficient: impl Fn(u64, f64) -> bool,
) -> Result<(u64, f64), Violation> {
    let work_limit_violation =
        || Parameter::Eps1.violate("the interval count times the block length exceeds 2^26");
    let count = partition.count();
    if count > Partition::MAX_INTERVALS {
        return Err(work_limit_violation());
    }
    let ends: Vec<f64> =
        [0].into_iter().chain(partition.intervals().map(|i| i.end)).map(|t| t as f64).collect();
    let (mut backward_sums, mut forward_sums) = (vec![0.0; count + 1], vec![0.0; count + 1]);
    let mut block_length = 0;
    loop {
        block_length += 1;
        if block_length as u64 * count as u64 > MAX_WORK {
            return Err(work_limit_violation());
        }
        // Each span of `block_length` intervals adds a term to its last interval and to its first.
        let spans = || ends.iter().zip(&ends[block_length..]);
        backward_sums[block_length..]
            .iter_mut()
            .zip(spans())
            .for_each(|(sum, (a, b))| *sum += a / (b - a));
        forward_sums[..count - block_length]
            .iter_mut()
            .zip(spans())
            .for_each(|(sum, (a, b))| *sum += b / (b - a));
        let sum = [&backward_sums, &forward_sums]
            .map(|sums| sums.iter().copied().fold(0.0, f64::max))
            .iter()
            .sum();
        if block_length == count || is_sufficient(block_length as u64, sum) {
            return Ok((block_length as u64, sum));
        }
    }
}

struct LocalCdfSampler<O> {
    design: LocalCdf,
    cdf: Counted<O>,
    random_bits: Coins,
    /// The output distribution, computed by the first batch with at least one output per interval.
    cached_distribution: Option<Histogram>,
}

impl<O: CdfOracle> OutputSampler for LocalCdfSampler<O> {
    fn draw(&mut self) -> Result<u64, Error> {
        self.design.generate_output(&mut self.cdf, &mut BitwiseSource(&mut self.random_bits))
    }

    fn read(&mut self, outputs: &mut [u64]) -> Result<usize, Error> {
        let partition = &self.design.partition;
        if self.cached_distribution.is_none() && outputs.len() >= partition.count() {
            let (_, masses) = read_interval_masses(&mut self.cdf, partition, 0..partition.count())?;
            self.cached_distribution = Some(self.design.compute_distribution_from_masses(&masses)?);
        }
        if let Some(distribution) = &self.cached_distribution {
            distribution.fill(outputs, &mut self.random_bits);
            return Ok(outputs.len());
        }
        outputs[0] = self
            .design
            .generate_output(&mut self.cdf, &mut WordwiseSource(&mut self.random_bits))?;
        Ok(1)
    }

    fn spent(&self) -> Spent {
        Spent { queries: self.cdf.queries(), bits: self.random_bits.spent() }
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        self.design
            .compute_distribution_from_masses(input.flatten(&self.design.partition)?.masses())
    }
}

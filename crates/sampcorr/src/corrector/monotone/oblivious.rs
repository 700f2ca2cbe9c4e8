//! The monotonicity corrector whose parameters do not depend on the input.

use super::flatten::generate_flattened_batch;
use super::{MONOTONE, compute_flattening_bias};
use crate::corrector::goal::Violation;
use crate::corrector::rule::{SampleReader, SamplingRule, StepError, wrap_source};
use crate::corrector::{Corrected, Corrector, Cost, Error, Goal, Guarantee, Parameters, Source};
use crate::law::random_source::{LazyUniform, RandomSource};
use crate::law::{Coins, GuideTable, Histogram, Partition, check_dense_domain};

/// Flattens the input and mixes in a fixed decreasing distribution, steep enough to cancel any
/// increase that the promise allows (Lemma 5.2, Corollary 5.5).
///
/// - **Promise:** the input is within ε of monotone.
/// - **Guarantee:** ε₂ = δ = 0 and ε₁ = (2ε + α + A) / (1 + A), where A is the
///   [`added_mass`](Self::added_mass). A useful ε₁ needs ε of about ε₁³ / ln n.
/// - **Cost:** no setup; at most one query, one categorical and one uniform variate per output.
///
/// ```
/// use sampcorr::corrector::{Corrector, Oblivious, source};
/// use sampcorr::law::{Coins, Histogram, Partition};
///
/// let input = Histogram::new(&[50.0, 49.0, 49.0, 52.0])?;
/// let corrector = Oblivious::on(&Partition::from_widths(&[1, 2, 1])?, 0.01)?;
/// let corrected = corrector.attach(source::from_law(&input, Coins::seeded(1)), Coins::seeded(2))?;
/// assert!(corrected.law(&input)?.distance(&Histogram::new(&[14.0, 13.0, 13.0, 13.0])?)? < 1e-12);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Oblivious {
    partition: Partition,
    /// The mass added to each interval, relative to a total input mass of 1.
    added_masses: Vec<f64>,
    guarantee: Guarantee,
}

impl Oblivious {
    /// Designs the corrector on the partition for `goal.alpha`, or if that is unset on the
    /// candidate partition with the smallest ε₁.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            // This α minimizes ε₁ ≈ α + ε ln n / 8α². The lower bound limits the interval count
            // when ε is near 0.
            let best_alpha = libm::cbrt(goal.eps * libm::log(goal.n as f64) / 4.0);
            let best_alpha = best_alpha.max(goal.max_eps1().min(0.002) / 2.0);
            let mut candidates = vec![goal.build_partition(best_alpha)?];
            if goal.alpha.is_none() {
                let factors = [0.5, 0.6, 0.7, 0.85, 1.2, 1.4, 1.7, 2.0].into_iter();
                candidates.extend(
                    factors.filter_map(|factor| goal.build_partition(best_alpha * factor).ok()),
                );
                let allows_singletons = goal.partition.is_none() && goal.n <= 1 << 16;
                candidates.extend(Partition::singletons(goal.n).ok().filter(|_| allows_singletons));
            }
            let with_eps1 =
                |partition: Partition| (compute_eps1(&partition, goal.eps, false), partition);
            let best = candidates.into_iter().map(with_eps1).min_by(|a, b| a.0.total_cmp(&b.0));
            Self::design(best.expect("there is a candidate").1, false, goal)
        })
    }

    /// Designs the corrector on `partition`, for an input within `eps` of monotone.
    ///
    /// # Errors
    ///
    /// Fails if `eps` is outside [0, 1], or if `partition` has more than 2^24 intervals.
    pub fn on(partition: &Partition, eps: f64) -> Result<Self, Error> {
        Self::with_partition(partition, false, &Goal::new(partition.domain(), eps))
    }

    /// Like [`on`](Self::on), for an input that is already constant on each interval of `partition`
    /// (Lemma 5.2): ε₁ = A / (1 + A).
    ///
    /// # Errors
    ///
    /// As for [`on`](Self::on).
    pub fn on_flat(partition: &Partition, eps: f64) -> Result<Self, Error> {
        Self::with_partition(partition, true, &Goal::new(partition.domain(), eps))
    }

    /// Like [`on`](Self::on), or [`on_flat`](Self::on_flat) if `is_flat`, with every requirement of
    /// `goal`.
    pub(in crate::corrector) fn with_partition(
        partition: &Partition,
        is_flat: bool,
        goal: &Goal,
    ) -> Result<Self, Error> {
        check_dense_domain(partition.count() as u64)?;
        goal.run_design(|goal| {
            goal.require_partition(partition)?;
            Self::design(partition.clone(), is_flat, goal)
        })
    }

    fn design(partition: Partition, is_flat: bool, goal: &Goal) -> Result<Self, Violation> {
        let cost = Cost::from_queries(1)
            .with_bisection(partition.count() as u64 + 1)
            .with_uniform_variate(partition.max_width());
        let added_masses = compute_added_masses(&partition, goal.eps);
        let parameters = Parameters {
            added_mass: Some(added_masses.iter().sum()),
            ..Parameters::from_partition(&partition)
        };
        let eps1 = compute_eps1(&partition, goal.eps, is_flat);
        let mut guarantee = goal.build_guarantee(MONOTONE, eps1, 0.0, cost, parameters)?;
        guarantee
            .assumes
            .extend(is_flat.then(|| "the input is constant on each interval".to_owned()));
        Ok(Self { partition, added_masses, guarantee })
    }

    /// The intervals on which the output distribution is constant.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// A, the weight of the fixed distribution relative to the input's weight of 1.
    pub fn added_mass(&self) -> f64 {
        self.added_masses.iter().sum()
    }
}

/// Computes the mass to add to each interval. Between widths w and w′ the density can increase by
/// ε(1/w + 1/w′). This uses the actual widths, because a formula based on Birgé's ratio fails for a
/// truncated last interval.
fn compute_added_masses(partition: &Partition, eps: f64) -> Vec<f64> {
    let widths: Vec<f64> = partition.widths().map(|width| width as f64).collect();
    let (mut added_masses, mut density) = (vec![0.0; widths.len()], 0.0);
    for j in (0..widths.len() - 1).rev() {
        density += eps * (1.0 / widths[j] + 1.0 / widths[j + 1]);
        added_masses[j] = density * widths[j];
    }
    added_masses
}

fn compute_eps1(partition: &Partition, eps: f64, is_flat: bool) -> f64 {
    let added_mass: f64 = compute_added_masses(partition, eps).iter().sum();
    let flattening_bias = if is_flat { 0.0 } else { compute_flattening_bias(partition, eps) };
    (flattening_bias + added_mass) / (1.0 + added_mass)
}

impl Corrector for Oblivious {
    fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    fn attach_boxed<'a>(
        &self,
        source: Source<'a>,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error> {
        let (total, mut sum) = (1.0 + self.added_mass(), 0.0);
        let accumulate = |added_mass| {
            sum += added_mass;
            LazyUniform::to_threshold(sum / total)
        };
        let thresholds: Vec<u64> = self.added_masses.iter().map(accumulate).collect();
        let (guide_table, added_masses) =
            (GuideTable::new(&self.partition), self.added_masses.clone());
        let rule = ObliviousRule {
            guide_table,
            added_masses,
            mixture_threshold: thresholds[thresholds.len() - 1],
            thresholds,
        };
        Ok(rule.into_corrected(&self.guarantee, wrap_source(&self.guarantee, source)?, random_bits))
    }
}

struct ObliviousRule {
    guide_table: GuideTable,
    added_masses: Vec<f64>,
    /// A uniform variate below this selects the fixed distribution, and within it the first
    /// interval whose threshold exceeds the variate.
    mixture_threshold: u64,
    thresholds: Vec<u64>,
}

impl ObliviousRule {
    /// Returns the first item of an interval drawn from the fixed distribution, or `None` if the
    /// output uses an input sample.
    #[inline(always)]
    fn select_fixed_item(&self, mut is_below: impl FnMut(u64) -> bool) -> Option<u64> {
        is_below(self.mixture_threshold).then(|| {
            let index = self.thresholds.partition_point(|&threshold| !is_below(threshold));
            self.guide_table.partition().interval(index).start
        })
    }
}

impl SamplingRule for ObliviousRule {
    const USES_RANDOM_BITS: bool = true;

    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        rng: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        let mut uniform = LazyUniform::default();
        let fixed_item = self.select_fixed_item(|threshold| rng.is_below(&mut uniform, threshold));
        let sample = reader.read_sample_if(fixed_item.is_none())?;
        Ok(rng.sample_in_range(self.guide_table.find_interval(fixed_item.unwrap_or(sample))))
    }

    #[inline(always)]
    fn generate_batch(
        &self,
        samples: &[u64],
        random_bits: &mut Coins,
        items: &mut [u64],
    ) -> (usize, usize) {
        generate_flattened_batch(
            self,
            &self.guide_table,
            samples,
            random_bits,
            items,
            |sample, [word, _]| {
                self.select_fixed_item(|threshold| word < threshold).unwrap_or(sample)
            },
        )
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        let flattened = input.flatten(self.guide_table.partition())?;
        let masses: Vec<f64> = flattened
            .masses()
            .iter()
            .zip(&self.added_masses)
            .map(|(mass, added)| mass + added)
            .collect();
        Ok(Histogram::on(flattened.partition().clone(), &masses)?)
    }
}

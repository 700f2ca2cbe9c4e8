//! The learner for nearly unimodal distributions, on a partition that it selects from samples.
//!
//! # Proof of the guarantee
//!
//! The source D is within ε of a unimodal P, and Φ flattens on the selected partition.
//!
//! **The partition.** The first m samples are divided greedily into intervals, each a single item
//! or with at most r = ⌊0.8mμ⌋ samples. Two adjacent intervals have more than r, so there are at
//! most 2⌊m / (r + 1)⌋ + 1. Write the samples as D's quantiles of uniform variates. An interval of
//! mass above μ with at most r samples implies that one of at most m + 1 gaps between order
//! statistics r + 1 ranks apart exceeds μ. Each does with probability P(Binomial(m, μ) ≤ r) ≤
//! exp(−mμ / 50), by the Chernoff bound. So for m ≥ 50 ln(2(m + 1) / δ) / μ, every interval of
//! several items has D(I) ≤ μ, except with probability δ / 2.
//!
//! **Flattening.** Let R = min(D, P), and let Q be P clamped to [μ / 2n, μ]. Then d(ΦD, P) =
//! Σ(ΦD − P)⁺ ≤ ε + Σ(ΦR − P)⁺, to which single items add nothing. On any other interval R ≤ Q ≤
//! P + μ / 2n, so ΦR = θΦQ with θ ≤ 1, and (ΦR − P)⁺ ≤ θ(ΦQ − Q)⁺ + μ / 2n. If Q varies by a factor
//! ρ on I, then Σθ(ΦQ − Q)⁺ ≤ θQ(I) tanh(¼ ln ρ) ≤ ¼μ ln ρ, because θQ(I) = R(I) ≤ μ. Q is unimodal,
//! so the ln ρ sum to at most 2 ln 2n. Hence d(ΦD, P) ≤ ε + α, for α = ½μ(1 + ln 2n).
//!
//! **The frequencies.** Further, independent samples estimate ΦD to within η, except with
//! probability δ / 2. The hypothesis is then within ε + α + η of P, and 2ε + α + η of D.

use super::learner::{
    Accuracy, Learner, LearnerKind, bound_flattened_projection_error, compute_sample_count,
    count_by_interval,
};
use super::property::{Property, UNIMODAL};
use crate::corrector::design::{MAX_STORED_VALUES, check_learning_slack};
use crate::corrector::goal::{Parameter, Violation};
use crate::corrector::{Counted, Error, Goal, Parameters, Sampler};
use crate::law::{Histogram, Partition, check_same_domain};

/// The fraction by which the count limit r is below mμ, the expected count of an interval of mass
/// μ. A smaller margin needs more samples for the partition, and a larger one more intervals.
const COUNT_MARGIN: f64 = 0.2;

/// The histogram estimator on intervals of about equal mass, which a first sample determines.
///
/// It learns a distribution within ε of unimodal, and so of any log-concave, normal or monotone
/// one, to a distance of 2ε + α + η. The frequencies need O(log n / αη²) samples, and the partition
/// a smaller number, in which 1 / η² is replaced by log(log n / αδ). [`Accuracy::samples`] is an
/// upper bound: a smooth distribution has half as many intervals as the worst case.
///
/// ```
/// use sampcorr::corrector::{AdaptiveFrequencies, Goal, Learner, source};
/// use sampcorr::law::{Coins, Histogram, Partition};
///
/// let widths = Partition::from_widths(&[1 << 50, 1_000, 1 << 40])?;
/// let input = Histogram::on(widths, &[0.2, 0.7, 0.1])?;
/// let learner = AdaptiveFrequencies::new(&Goal::new(input.domain(), 0.0).eps1(0.2))?;
/// let hypothesis = learner.learn(&mut source::from_law(&input, Coins::seeded(1)))?;
/// assert!(hypothesis.distance(&input)? <= 0.2);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct AdaptiveFrequencies {
    /// m, the number of samples that determine the partition.
    partition_sample_count: u64,
    /// r, the maximum number of those samples in an interval of several items.
    max_interval_samples: usize,
    max_interval_count: u64,
    alpha: f64,
    accuracy: Accuracy,
}

impl AdaptiveFrequencies {
    /// Creates the learner that is within `goal.eps1` of a source within `goal.eps` of unimodal.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| Self::design(goal, goal.compute_slack(2.0)?, |remaining| remaining))
    }

    /// Allocates a third of `slack` to α, unless `goal` sets it; `eta` maps the remainder to η.
    pub(super) fn design(
        goal: &Goal,
        slack: f64,
        eta: impl Fn(f64) -> f64,
    ) -> Result<Self, Violation> {
        let (alpha, delta) = (goal.alpha.unwrap_or(slack / 3.0), goal.get_setup_delta()?);
        let eta = eta(check_learning_slack(slack - alpha)?);
        let max_mass = (2.0 * alpha / (1.0 + libm::log(2.0 * goal.n as f64))).min(1.0);
        let partition_sample_count =
            compute_partition_sample_count(max_mass, delta).ok_or_else(|| {
                let parameter = goal.get_alpha_parameter();
                parameter.violate(format!(
                    "{parameter} is too small: the partition needs over {MAX_STORED_VALUES} samples"
                ))
            })?;
        let max_interval_samples =
            ((1.0 - COUNT_MARGIN) * partition_sample_count as f64 * max_mass) as u64;
        let max_interval_count =
            (2 * (partition_sample_count / (max_interval_samples + 1)) + 1).min(goal.n);
        let samples = goal.check_setup_size(
            partition_sample_count as f64
                + compute_sample_count(max_interval_count, eta, delta / 2.0),
            Parameter::Eps1,
        )?;
        let (class, bias) = (Some((UNIMODAL.to_owned(), goal.eps)), 2.0 * goal.eps + alpha);
        Ok(Self {
            partition_sample_count,
            max_interval_samples: max_interval_samples as usize,
            max_interval_count,
            alpha,
            accuracy: Accuracy { n: goal.n, class, bias, eta, delta, samples },
        })
    }

    /// Reads the first samples from `source`, and returns the partition that they determine.
    fn select_partition(&self, source: &mut dyn Sampler) -> Result<Partition, Error> {
        let mut samples = Vec::new();
        Counted::new(source)
            .for_each_chunk(self.partition_sample_count, |chunk| samples.extend(chunk))?;
        samples.sort_unstable();
        let (mut widths, mut start, mut remaining) = (Vec::new(), 0, &samples[..]);
        while start < self.accuracy.n {
            // The interval ends before the item that would exceed the limit, but is never empty.
            let excluded_item = remaining.get(self.max_interval_samples);
            let end = excluded_item.map_or(self.accuracy.n, |&item: &u64| item.max(start + 1));
            remaining = &remaining[remaining.partition_point(|&item| item < end)..];
            widths.push(end - start);
            start = end;
        }
        Ok(Partition::from_widths(&widths)?)
    }
}

/// Returns the smallest m with (m + 1) exp(−½mμ · margin²) ≤ `delta` / 2 for μ = `max_mass`, or
/// `None` if it exceeds [`MAX_STORED_VALUES`]. The iteration increases to that fixed point.
fn compute_partition_sample_count(max_mass: f64, delta: f64) -> Option<u64> {
    let mut sample_count = 0.0;
    while max_mass > 0.0 && sample_count <= MAX_STORED_VALUES as f64 {
        let exponent = libm::log(2.0 * (sample_count + 1.0)) - libm::log(delta);
        let required_count = (2.0 * exponent / (COUNT_MARGIN * COUNT_MARGIN * max_mass)).ceil();
        if required_count <= sample_count {
            return Some(sample_count as u64);
        }
        sample_count = required_count;
    }
    None
}

impl Learner for AdaptiveFrequencies {
    fn accuracy(&self) -> &Accuracy {
        &self.accuracy
    }

    fn learn(&self, source: &mut dyn Sampler) -> Result<Histogram, Error> {
        let Accuracy { n, eta, delta, .. } = self.accuracy;
        check_same_domain(n, source.domain())?;
        let partition = self.select_partition(source)?;
        let sample_count = compute_sample_count(partition.count() as u64, eta, delta / 2.0);
        let counts = count_by_interval(&partition, sample_count as u64, source)?;
        Ok(Histogram::on(partition, &counts)?)
    }

    fn bound_projection_error(&self, property: &dyn Property) -> f64 {
        bound_flattened_projection_error(&self.accuracy, self.alpha, property)
    }

    fn parameters(&self) -> Parameters {
        Parameters {
            learner: Some(LearnerKind::Adaptive),
            interval_count: Some(self.max_interval_count),
            alpha: Some(self.alpha),
            eta: Some(self.accuracy.eta),
            ..Parameters::default()
        }
    }
}

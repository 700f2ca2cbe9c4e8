//! Learning a distribution from samples.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::property::{MONOTONE, Property, UNIMODAL};
use crate::corrector::design::check_learning_slack;
use crate::corrector::goal::{Parameter, Violation};
use crate::corrector::{Counted, Error, Goal, Parameters, Sampler};
use crate::law::{GuideTable, Histogram, MAX_DENSE_DOMAIN, Partition, check_same_domain};

/// An algorithm that estimates a distribution from samples.
pub trait Learner {
    /// The class of distributions that it learns, and its error bounds.
    fn accuracy(&self) -> &Accuracy;

    /// Reads at most [`Accuracy::samples`] samples from `source`, and returns the hypothesis.
    ///
    /// # Errors
    ///
    /// Fails if `source` has another domain size, ends or fails.
    fn learn(&self, source: &mut dyn Sampler) -> Result<Histogram, Error>;

    /// Bounds the amount by which the hypothesis is further from `property` than the source is, if
    /// learning succeeds. The default, the learner's error, follows from the triangle inequality.
    fn bound_projection_error(&self, _property: &dyn Property) -> f64 {
        self.accuracy().distance()
    }

    /// The configuration that the learner selected.
    fn parameters(&self) -> Parameters {
        Parameters { eta: Some(self.accuracy().eta), ..Parameters::default() }
    }
}

/// A built-in learner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LearnerKind {
    /// [`Frequencies::empirical`], for any distribution.
    Empirical,
    /// [`Frequencies::birge`], for nearly monotone distributions.
    Birge,
    /// [`AdaptiveFrequencies`](super::AdaptiveFrequencies), for nearly unimodal distributions.
    Adaptive,
}

impl LearnerKind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Empirical, Self::Birge, Self::Adaptive];

    /// Returns whether the learner's class is known to contain `property`.
    pub fn can_learn(self, property: &dyn Property) -> bool {
        match self {
            Self::Empirical => true,
            Self::Birge => property.is_subset_of(MONOTONE),
            Self::Adaptive => property.is_subset_of(UNIMODAL),
        }
    }

    /// Creates the learner that is within `goal.eps1` of a source within `goal.eps` of its class.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn design(self, goal: &Goal) -> Result<Box<dyn Learner>, Error> {
        Ok(match self {
            Self::Empirical => Box::new(Frequencies::empirical(goal)?),
            Self::Birge => Box::new(Frequencies::birge(goal)?),
            Self::Adaptive => Box::new(super::AdaptiveFrequencies::new(goal)?),
        })
    }
}

impl fmt::Display for LearnerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["empirical", "birge", "adaptive"][*self as usize])
    }
}

impl FromStr for LearnerKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let kind = Self::ALL.into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(name));
        kind.ok_or_else(|| {
            Error::Mismatch(format!("learner must be empirical, birge or adaptive, got {name:?}"))
        })
    }
}

/// A learner's guarantee: for a source in `class`, the hypothesis is within `bias + eta` of the
/// source's distribution, except with probability `delta`.
#[derive(Clone, Debug, PartialEq)]
pub struct Accuracy {
    /// The number of items.
    pub n: u64,
    /// A property's name and the maximum distance from it, or `None` for all distributions.
    pub class: Option<(String, f64)>,
    /// The error that does not depend on the sample size.
    pub bias: f64,
    /// η, the sampling error.
    pub eta: f64,
    /// The probability that the error exceeds `bias + eta`.
    pub delta: f64,
    /// The sample size.
    pub samples: u64,
}

impl Accuracy {
    /// Returns the bound on the distance from the hypothesis to the source's distribution.
    pub fn distance(&self) -> f64 {
        self.bias + self.eta
    }
}

/// Returns the sample size at which the frequencies of K = `bin_count` bins are within `eta` of
/// their probabilities, except with probability `delta`: ⌈(√(K − 1)/2 + √(ln(1/δ)/2))² / η²⌉.
pub fn compute_sample_count(bin_count: u64, eta: f64, delta: f64) -> f64 {
    let deviation = (bin_count as f64 - 1.0).sqrt() / 2.0 + (-libm::log(delta) / 2.0).sqrt();
    (deviation / eta).powi(2).ceil().max(1.0)
}

/// Bounds the flattening error of a distribution within `eps` of monotone (Corollary 2.5).
pub(in crate::corrector) fn compute_flattening_bias(partition: &Partition, eps: f64) -> f64 {
    if partition.is_singletons() { 0.0 } else { 2.0 * eps + partition.flattening_error() }
}

/// Implements [`Learner::bound_projection_error`] for a hypothesis within η of the flattened source.
/// That is no further from a flattened member of `property` than the source is from the member, and
/// at most `alpha` further from a member that is in the learner's class.
pub(super) fn bound_flattened_projection_error(
    accuracy: &Accuracy,
    alpha: f64,
    property: &dyn Property,
) -> f64 {
    match &accuracy.class {
        _ if property.is_closed_under_flattening() => accuracy.eta,
        Some((class, _)) if property.is_subset_of(class) => alpha + accuracy.eta,
        _ => accuracy.distance(),
    }
}

/// Reads `sample_count` samples from `source`, and returns the count in each interval of
/// `partition`.
pub(super) fn count_by_interval(
    partition: &Partition,
    sample_count: u64,
    source: &mut dyn Sampler,
) -> Result<Vec<f64>, Error> {
    check_same_domain(partition.domain(), source.domain())?;
    let mut counts = vec![0u64; partition.count()];
    let guide_table = (!partition.is_singletons()).then(|| GuideTable::new(partition));
    Counted::new(source).for_each_chunk(sample_count, |samples| match &guide_table {
        Some(guide_table) => {
            samples.iter().for_each(|&sample| counts[guide_table.find_interval_index(sample)] += 1)
        }
        None => samples.iter().for_each(|&sample| counts[sample as usize] += 1),
    })?;
    Ok(counts.into_iter().map(|count| count as f64).collect())
}

/// The histogram estimator: the sample frequency of each interval, constant within the interval.
///
/// The goal's `eps1` is the required distance from the hypothesis to the source's distribution.
#[derive(Clone, Debug)]
pub struct Frequencies {
    partition: Partition,
    accuracy: Accuracy,
}

impl Frequencies {
    /// Creates the empirical learner, which learns any distribution from about n / 4ε₁² samples.
    /// `goal.eps` is ignored.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn empirical(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| Self::from_items(goal, goal.compute_slack(0.0)?))
    }

    /// Creates Birgé's learner, which learns a distribution within `goal.eps` of monotone to ε₁ =
    /// 2ε + α + η from O(log n) samples. On other distributions its error can approach 1.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn birge(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            Self::from_intervals(goal, goal.compute_slack(2.0)?, |remaining| remaining)
        })
    }

    pub(in crate::corrector) fn from_items(goal: &Goal, eta: f64) -> Result<Self, Violation> {
        if goal.n > MAX_DENSE_DOMAIN {
            return Err(
                Parameter::N.violate(format!("counting by item requires n <= {MAX_DENSE_DOMAIN}"))
            );
        }
        Self::from_partition(goal, Partition::singletons(goal.n).expect("n is valid"), eta)
    }

    /// Allocates part of `slack` to the flattening error α; `eta` maps the remainder to η. The
    /// sample size is proportional to 1 / αη², which is minimal at α = `slack` / 3.
    pub(in crate::corrector) fn from_intervals(
        goal: &Goal,
        slack: f64,
        eta: impl Fn(f64) -> f64,
    ) -> Result<Self, Violation> {
        // Reject an impossibly small `slack` before building a partition for it.
        goal.samples(None).check_setup_size(
            compute_sample_count(1, eta(slack), goal.get_setup_delta()?),
            Parameter::Eps1,
        )?;
        let partition = goal.build_partition(slack / 3.0)?;
        let remaining = check_learning_slack(slack - partition.flattening_error())?;
        Self::from_partition(goal, partition, eta(remaining))
    }

    fn from_partition(goal: &Goal, partition: Partition, eta: f64) -> Result<Self, Violation> {
        let delta = goal.get_setup_delta()?;
        let samples = goal.check_setup_size(
            compute_sample_count(partition.count() as u64, eta, delta),
            Parameter::Eps1,
        )?;
        let class = (!partition.is_singletons()).then(|| (MONOTONE.to_owned(), goal.eps));
        let bias = compute_flattening_bias(&partition, goal.eps);
        Ok(Self { accuracy: Accuracy { n: goal.n, class, bias, eta, delta, samples }, partition })
    }

    /// The bins of the histogram.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// Reads the samples from `source`, and returns the count in each interval.
    pub(in crate::corrector) fn count_samples(
        &self,
        source: &mut dyn Sampler,
    ) -> Result<Vec<f64>, Error> {
        count_by_interval(&self.partition, self.accuracy.samples, source)
    }
}

impl Learner for Frequencies {
    fn accuracy(&self) -> &Accuracy {
        &self.accuracy
    }

    fn learn(&self, source: &mut dyn Sampler) -> Result<Histogram, Error> {
        Ok(Histogram::on(self.partition.clone(), &self.count_samples(source)?)?)
    }

    fn bound_projection_error(&self, property: &dyn Property) -> f64 {
        bound_flattened_projection_error(
            &self.accuracy,
            self.partition.flattening_error(),
            property,
        )
    }

    fn parameters(&self) -> Parameters {
        let kind = if self.partition.is_singletons() {
            LearnerKind::Empirical
        } else {
            LearnerKind::Birge
        };
        Parameters {
            learner: Some(kind),
            eta: Some(self.accuracy.eta),
            ..Parameters::from_partition(&self.partition)
        }
    }
}

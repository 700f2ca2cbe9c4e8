//! The guarantees and costs of correctors, and their composition.

use serde::Serialize;

use super::Parameters;
use super::error::Error;
use super::goal::format_three_digits;
use crate::law::{Partition, check_same_domain};

/// If the input lies within `eps` of `property`, then, except with probability `delta`, the
/// output distribution lies within `eps1` of the input and within `eps2` of the property.
///
/// Conditional on the setup, the outputs are independent draws from that distribution.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Guarantee {
    /// The number of items.
    pub n: u64,
    /// The name of the property, which is a set of distributions.
    pub property: String,
    /// ε, the promised distance from the input to the property.
    pub eps: f64,
    /// ε₁, the maximum distance from the output to the input.
    pub eps1: f64,
    /// ε₂, the maximum distance from the output to the property: 0 for a corrector.
    pub eps2: f64,
    /// δ, the probability that the setup fails undetected.
    pub delta: f64,
    /// The probability that one output fails with [`Error::GaveUp`] although the promise holds.
    pub give_up: f64,
    /// The further assumptions of the guarantee.
    pub assumes: Vec<String>,
    /// The property of each earlier stage of a chain, with the output's maximum distance from it.
    pub keeps: Vec<(String, f64)>,
    /// Bounds on the queries and random bits used.
    pub cost: Cost,
    /// The configuration that the corrector selected. A chain has none.
    pub parameters: Parameters,
}

/// Upper bounds on a corrector's resource usage. All but `max_queries` bound an expected value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// Queries to the input before the first output.
    pub setup_queries: f64,
    /// Random bits before the first output.
    pub setup_bits: f64,
    /// Queries per output.
    pub queries: f64,
    /// Queries per output in the worst case.
    pub max_queries: u64,
    /// Random bits per output of a single draw.
    pub bits: f64,
    /// Random bits per output of a batch, which consumes whole words for speed.
    pub batch_bits: f64,
}

/// The resources that a corrector has used, including its setup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Spent {
    /// Queries to the input.
    pub queries: u64,
    /// Random bits consumed.
    pub bits: u64,
}

impl Guarantee {
    /// Returns the guarantee of the chain in which `next` reads this corrector's output.
    ///
    /// If both have the same property, `next.eps` must be at least `self.eps2`, and `distance` is
    /// ignored. Otherwise `distance` bounds the distance from the chain's input to `next.property`,
    /// and `next.eps` must be at least `distance + self.eps1`.
    ///
    /// # Errors
    ///
    /// Fails if the domain sizes differ, if `next.eps` is too small, or if `distance` is required
    /// and is missing or outside [0, 1].
    pub fn then(&self, next: &Self, distance: Option<f64>) -> Result<Self, Error> {
        check_same_domain(self.n, next.n)?;
        let mut keeps = self.keeps.clone();
        let (eps, next_input_distance) = if self.property == next.property {
            (self.eps, self.eps2)
        } else {
            let distance = distance.filter(|d| (0.0..=1.0).contains(d)).ok_or_else(|| {
                Error::Mismatch(format!(
                    "a chain from {} to {} requires distance in [0, 1]: the input's distance from \
                     the second property",
                    self.property, next.property
                ))
            })?;
            keeps.push((self.property.clone(), self.eps2));
            (distance, (distance + self.eps1).min(1.0))
        };
        if !is_within(next_input_distance, next.eps) {
            return Err(Error::Mismatch(format!(
                "the first stage's output can be {} from {}, which exceeds the second stage's \
                 eps = {}",
                format_three_digits(next_input_distance),
                next.property,
                format_three_digits(next.eps)
            )));
        }
        keeps.iter_mut().for_each(|(_, distance)| *distance = (*distance + next.eps1).min(1.0));
        let mut assumes = self.assumes.clone();
        if self.property != next.property {
            assumes.push(format!(
                "the input is within {} of {}",
                format_three_digits(self.eps),
                self.property
            ));
        }
        assumes.extend(
            next.assumes.iter().map(|assumption| format!("for the next stage, {assumption}")),
        );
        Ok(Self {
            n: self.n,
            property: next.property.clone(),
            eps,
            eps1: (self.eps1 + next.eps1).min(1.0),
            eps2: next.eps2,
            delta: (self.delta + next.delta + next.cost.setup_queries * self.give_up).min(1.0),
            give_up: (next.give_up + next.cost.queries * self.give_up).min(1.0),
            assumes,
            keeps,
            cost: self.cost.then(&next.cost),
            parameters: Parameters::default(),
        })
    }
}

impl Cost {
    /// The cost of exactly `count` queries per output, with no setup and no random bits.
    pub(super) fn from_queries(count: u64) -> Self {
        Self { queries: count as f64, max_queries: count, ..Self::default() }
    }

    pub(super) fn with_setup(self, queries: u64) -> Self {
        Self { setup_queries: queries as f64, ..self }
    }

    /// Adds the cost of a uniform integer from a range of at most `upper_bound` values.
    pub(super) fn with_uniform_variate(self, upper_bound: u64) -> Self {
        let bits = if upper_bound == 1 { 0.0 } else { (upper_bound as f64).log2() + 2.0 };
        let word_count = 1.0 / (1.0 - upper_bound as f64 / 2f64.powi(64));
        self.with_bits(bits, 64.0 * word_count)
    }

    /// Adds the cost of a draw from an alias table: a slot and a comparison.
    pub(super) fn with_alias_draw(self, outcome_count: u64) -> Self {
        self.with_bits((outcome_count as f64).log2().ceil() + 2.0, 64.0)
    }

    /// Adds the cost of a categorical draw by binary search of cumulative probabilities.
    pub(super) fn with_bisection(self, outcome_count: u64) -> Self {
        self.with_bits((outcome_count as f64).log2() + 3.0, 64.0)
    }

    /// The cost of a draw from a histogram on `partition`.
    pub(super) fn from_histogram_draw(partition: &Partition) -> Self {
        let cost = Self::default().with_alias_draw(partition.count() as u64);
        if partition.is_singletons() {
            cost
        } else {
            cost.with_uniform_variate(partition.max_width())
        }
    }

    pub(super) fn with_bits(self, single_draw_bits: f64, batch_bits: f64) -> Self {
        Self {
            bits: self.bits + single_draw_bits,
            batch_bits: self.batch_bits + batch_bits,
            ..self
        }
    }

    fn then(&self, next: &Self) -> Self {
        Self {
            setup_queries: self.setup_queries + self.queries * next.setup_queries,
            setup_bits: self.setup_bits + next.setup_bits + self.batch_bits * next.setup_queries,
            queries: self.queries * next.queries,
            max_queries: self.max_queries.saturating_mul(next.max_queries),
            bits: next.bits + next.queries * self.bits,
            batch_bits: next.batch_bits + next.queries * self.batch_bits,
        }
    }
}

/// Returns whether `value ≤ bound` up to rounding error, so that 0.2² / 2 is within 0.02.
pub(super) fn is_within(value: f64, bound: f64) -> bool {
    value <= bound * (1.0 + 1e-14)
}

//! The parameters that a corrector must satisfy, and the search for the nearest feasible ones.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::Error;
use crate::law::{LawError, MAX_DOMAIN, Partition};

/// The promised distance of the input from the property, and the required bounds on the output.
///
/// A corrector satisfies every parameter that is set, or its constructor returns
/// [`Error::Unmet`](super::Error::Unmet) with the nearest feasible goal. An unset parameter is not a
/// requirement. A corrector that needs ε₁ takes 3ε, or 0.01 more than its infimum if that is larger.
///
/// ```
/// use sampcorr::corrector::{Convolution, Error, Goal};
///
/// let Err(Error::Unmet(infeasible)) = Convolution::new(&Goal::new(6, 0.5)) else { panic!() };
/// assert_eq!(infeasible.nearest.unwrap().eps, 0.499);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Goal {
    /// The number of items.
    pub n: u64,
    /// ε, the promised distance from the input to the property.
    pub eps: f64,
    /// ε₁, the maximum distance from the output to the input.
    pub eps1: Option<f64>,
    /// ε₂, the maximum distance from the output to the property.
    pub eps2: Option<f64>,
    /// δ, the maximum failure probability of the setup; 0.01 by default. For
    /// [`VonNeumann`](super::VonNeumann), which has no setup, it is that of one output.
    pub delta: Option<f64>,
    /// α, the flattening error of the partition. By default the corrector derives it from ε₁.
    pub alpha: Option<f64>,
    /// The construction of the partition for a monotone distribution; greedy by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<PartitionKind>,
    /// The maximum number of samples in the setup, which [`MAX_SETUP`](Self::MAX_SETUP) also limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<u64>,
}

/// A construction of a partition on which flattening changes a monotone distribution little.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PartitionKind {
    /// [`Partition::greedy`], which has the fewest intervals.
    #[default]
    Greedy,
    /// [`Partition::birge`], which the paper uses.
    Birge,
}

impl PartitionKind {
    /// Creates the partition of `n` items with a flattening error of at most `alpha`.
    ///
    /// # Errors
    ///
    /// As for [`Partition::greedy`].
    pub fn build_partition(self, n: u64, alpha: f64) -> Result<Partition, LawError> {
        match self {
            Self::Greedy => Partition::greedy(n, alpha),
            Self::Birge => Partition::birge(n, alpha),
        }
    }
}

impl fmt::Display for PartitionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["greedy", "birge"][*self as usize])
    }
}

impl FromStr for PartitionKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match &*name.to_lowercase() {
            "greedy" => Ok(Self::Greedy),
            "birge" => Ok(Self::Birge),
            _ => Err(Error::Mismatch(format!(
                "partition must be greedy, birge or a list of widths, got {name:?}"
            ))),
        }
    }
}

impl Goal {
    /// The maximum number of samples in a setup.
    pub const MAX_SETUP: u64 = 100_000_000_000;

    /// The δ of a setup, if the goal does not set it.
    pub const DEFAULT_DELTA: f64 = 0.01;

    /// Creates the goal for an input on `n` items that is within `eps` of the property.
    pub fn new(n: u64, eps: f64) -> Self {
        Self {
            n,
            eps,
            eps1: None,
            eps2: None,
            delta: None,
            alpha: None,
            partition: None,
            samples: None,
        }
    }

    /// Sets [`eps1`](Self#structfield.eps1).
    pub fn eps1(self, eps1: impl Into<Option<f64>>) -> Self {
        Self { eps1: eps1.into(), ..self }
    }

    /// Sets [`eps2`](Self#structfield.eps2).
    pub fn eps2(self, eps2: impl Into<Option<f64>>) -> Self {
        Self { eps2: eps2.into(), ..self }
    }

    /// Sets [`delta`](Self#structfield.delta).
    pub fn delta(self, delta: impl Into<Option<f64>>) -> Self {
        Self { delta: delta.into(), ..self }
    }

    /// Sets [`alpha`](Self#structfield.alpha).
    pub fn alpha(self, alpha: impl Into<Option<f64>>) -> Self {
        Self { alpha: alpha.into(), ..self }
    }

    /// Sets [`partition`](Self#structfield.partition).
    pub fn partition(self, partition: impl Into<Option<PartitionKind>>) -> Self {
        Self { partition: partition.into(), ..self }
    }

    /// Sets [`samples`](Self#structfield.samples).
    pub fn samples(self, samples: impl Into<Option<u64>>) -> Self {
        Self { samples: samples.into(), ..self }
    }
}

/// The reason that a goal is infeasible, and the nearest feasible goal.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InfeasibleGoal {
    /// A description of the violated constraint.
    pub reason: String,
    /// The infeasible goal.
    pub requested: Goal,
    /// The nearest goal found, to three significant digits, that the same corrector satisfies.
    pub nearest: Option<Goal>,
}

/// Designs a corrector for a goal, and returns the violated parameter if that fails.
type FindViolated<'a> = &'a dyn Fn(&Goal) -> Option<Parameter>;

impl InfeasibleGoal {
    pub(super) fn new(violation: Violation, requested: &Goal, find_violated: FindViolated) -> Self {
        Self {
            reason: violation.reason,
            requested: *requested,
            nearest: find_nearest_goal(requested, find_violated),
        }
    }

    /// Returns the name and the value of each parameter of `nearest` that differs from `requested`.
    pub fn changed_parameters(&self) -> Vec<(String, String)> {
        let Some(nearest) = self.nearest else { return Vec::new() };
        let n = (nearest.n != self.requested.n).then(|| (Parameter::N, nearest.n.to_string()));
        let probabilities = Parameter::PROBABILITIES.into_iter().filter_map(|parameter| {
            let value = parameter
                .get_value(&nearest)
                .filter(|&new_value| Some(new_value) != parameter.get_value(&self.requested))?;
            Some((parameter, format_three_digits(value)))
        });
        n.into_iter()
            .chain(probabilities)
            .map(|(parameter, value)| (parameter.to_string(), value))
            .collect()
    }
}

impl fmt::Display for InfeasibleGoal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        for (index, (name, value)) in self.changed_parameters().iter().enumerate() {
            let separator = if index == 0 { "; the nearest feasible goal has" } else { " and" };
            write!(f, "{separator} {name} = {value}")?;
        }
        Ok(())
    }
}

/// A violated constraint on one parameter of a goal.
pub(super) struct Violation {
    pub parameter: Parameter,
    reason: String,
    /// The required number of samples, if the constraint is the limit on the setup.
    pub setup_size: Option<f64>,
}

/// A parameter of a [`Goal`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parameter {
    N,
    Eps,
    Eps1,
    Eps2,
    Delta,
    Alpha,
}

impl Parameter {
    /// The parameters whose range is [0, 1].
    pub const PROBABILITIES: [Self; 5] =
        [Self::Eps, Self::Eps1, Self::Eps2, Self::Delta, Self::Alpha];

    pub fn violate(self, reason: impl Into<String>) -> Violation {
        Violation { parameter: self, reason: reason.into(), setup_size: None }
    }

    pub fn get_value(self, goal: &Goal) -> Option<f64> {
        match self {
            Self::N => Some(goal.n as f64),
            Self::Eps => Some(goal.eps),
            Self::Eps1 => goal.eps1,
            Self::Eps2 => goal.eps2,
            Self::Delta => goal.delta,
            Self::Alpha => goal.alpha,
        }
    }

    fn set_value(self, goal: Goal, value: f64) -> Goal {
        match self {
            Self::N => Goal { n: value as u64, ..goal },
            Self::Eps => Goal { eps: value, ..goal },
            Self::Eps1 => goal.eps1(value),
            Self::Eps2 => goal.eps2(value),
            Self::Delta => goal.delta(value),
            Self::Alpha => goal.alpha(value),
        }
    }

    /// Returns `goal` with the smallest relaxation of this parameter that `is_acceptable` accepts.
    fn relax(self, goal: Goal, is_acceptable: impl Fn(&Goal) -> bool) -> Option<Goal> {
        let current = self.get_value(&goal).unwrap_or(0.0);
        let values: Vec<f64> = match self {
            Self::N => iter_three_digit_values(0, 19)
                .rev()
                .filter(|&n| n < current && n.fract() == 0.0)
                .collect(),
            Self::Eps => iter_three_digit_values(-15, 0)
                .rev()
                .chain([0.0])
                .filter(|&e| e < current)
                .collect(),
            _ => iter_three_digit_values(-15, 0)
                .chain([1.0])
                .filter(|&value| value > current)
                .collect(),
        };
        let first_index =
            values.partition_point(|&value| !is_acceptable(&self.set_value(goal, value)));
        values.get(first_index).map(|&value| self.set_value(goal, value))
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["n", "eps", "eps1", "eps2", "delta", "alpha"][*self as usize])
    }
}

/// Relaxes the violated parameter until the design succeeds. If that makes no progress, reduces
/// `eps` or `n` instead.
fn find_nearest_goal(requested: &Goal, find_violated: FindViolated) -> Option<Goal> {
    let mut goal = Goal { n: requested.n.clamp(1, MAX_DOMAIN), ..*requested };
    for parameter in Parameter::PROBABILITIES {
        if let Some(value) = parameter.get_value(&goal) {
            goal = parameter
                .set_value(goal, if value.is_nan() { 0.01 } else { value.clamp(0.0, 1.0) });
        }
    }
    for _ in 0..2 * Parameter::PROBABILITIES.len() {
        let Some(violated) = find_violated(&goal) else { return Some(goal) };
        let is_progress = |goal: &Goal, relaxed| {
            find_violated(goal).is_none_or(|current| current != violated && current != relaxed)
        };
        let relax_one = |relaxed: Parameter| relaxed.relax(goal, |goal| is_progress(goal, relaxed));
        // The next iteration also relaxes the violated parameter.
        let relax_eps_jointly = || {
            Parameter::Eps
                .relax(goal, |goal| is_progress(&violated.set_value(*goal, 1.0), Parameter::Eps))
        };
        goal = relax_one(violated)
            .or_else(|| relax_one(Parameter::Eps))
            .or_else(relax_eps_jointly)
            .or_else(|| relax_one(Parameter::N))?;
    }
    None
}

/// Iterates over the numbers with three significant digits in [10^`min_exponent`,
/// 10^`max_exponent`).
fn iter_three_digit_values(
    min_exponent: i32,
    max_exponent: i32,
) -> impl DoubleEndedIterator<Item = f64> {
    let parse_decimal =
        |digits, exponent| format!("{digits}e{exponent}").parse().expect("a valid decimal literal");
    (min_exponent..max_exponent).flat_map(move |exponent| {
        (100..1000).map(move |digits| parse_decimal(digits, exponent - 2))
    })
}

/// Formats `value` to three significant digits.
pub fn format_three_digits(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().expect("a formatted float parses");
    if rounded == 0.0 || rounded >= 1e-5 { rounded.to_string() } else { format!("{rounded:e}") }
}

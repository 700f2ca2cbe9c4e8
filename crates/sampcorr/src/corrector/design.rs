//! The steps shared by the constructors of the correctors: validating a goal and allocating its
//! error budget.

use super::Parameters;
use super::error::Error;
use super::goal::{Goal, InfeasibleGoal, Parameter, Violation, format_three_digits};
use super::guarantee::{Cost, Guarantee, is_within};
use crate::law::{MAX_DOMAIN, Partition};

/// The maximum number of counts or samples that a setup stores (1 GiB).
pub(super) const MAX_STORED_VALUES: u64 = 1 << 27;

impl Goal {
    /// Checks that every parameter is in its valid range.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `n` is not from 1 to 2^63, or another parameter is not in [0, 1].
    pub fn validate(&self) -> Result<(), Error> {
        self.run_design(|_| Ok(()))
    }

    /// Validates the goal and calls `design` on it. On failure, calls `design` on relaxed goals to
    /// find the nearest feasible one.
    pub(super) fn run_design<T>(
        &self,
        design: impl Fn(&Self) -> Result<T, Violation>,
    ) -> Result<T, Error> {
        self.check_ranges().and_then(|()| design(self)).map_err(|violation| {
            let find_violated =
                |goal: &Self| design(goal).err().map(|violation| violation.parameter);
            Error::Unmet(Box::new(InfeasibleGoal::new(violation, self, &find_violated)))
        })
    }

    fn check_ranges(&self) -> Result<(), Violation> {
        if !(1..=MAX_DOMAIN).contains(&self.n) {
            return Err(Parameter::N.violate(format!("n must be from 1 to 2^63, got {}", self.n)));
        }
        for parameter in Parameter::PROBABILITIES {
            if let Some(value) =
                parameter.get_value(self).filter(|value| !(0.0..=1.0).contains(value))
            {
                return Err(
                    parameter.violate(format!("{parameter} must be from 0 to 1, got {value}"))
                );
            }
        }
        Ok(())
    }

    /// Builds a guarantee with δ = 0, if the distances `eps1` and `eps2` satisfy the goal.
    pub(super) fn build_guarantee(
        &self,
        property: &str,
        eps1: f64,
        eps2: f64,
        cost: Cost,
        parameters: Parameters,
    ) -> Result<Guarantee, Violation> {
        let (eps1, max_eps1, max_eps2) = (eps1.min(1.0), self.max_eps1(), self.eps2.unwrap_or(1.0));
        if !is_within(eps2, max_eps2) {
            return Err(Parameter::Eps2.violate(if eps2 < 1e-300 {
                format!("the output is never exactly {property}, so eps2 must be positive")
            } else {
                format!(
                    "the output can be {} from {property}, which exceeds eps2",
                    format_three_digits(eps2)
                )
            }));
        }
        if !is_within(eps1, max_eps1) {
            let reason = format!(
                "the output can be {} from the input, which exceeds eps1",
                format_three_digits(eps1)
            );
            return Err(Parameter::Eps1.violate(reason));
        }
        Ok(Guarantee {
            n: self.n,
            property: property.to_owned(),
            eps: self.eps,
            eps1: eps1.min(max_eps1),
            eps2: eps2.min(max_eps2),
            delta: 0.0,
            give_up: 0.0,
            assumes: Vec::new(),
            keeps: Vec::new(),
            cost,
            parameters,
        })
    }

    pub(super) fn max_eps1(&self) -> f64 {
        self.eps1.unwrap_or(1.0)
    }

    /// Returns ε₁ − `eps_multiple` · ε, the budget for flattening and learning errors. By default
    /// ε₁ is the larger of 3ε and `eps_multiple` · ε + α + 0.01, where α is 0 if unset.
    pub(super) fn compute_slack(&self, eps_multiple: f64) -> Result<f64, Violation> {
        let fixed_part = eps_multiple * self.eps;
        let default = (3.0 * self.eps).max(fixed_part + 0.01 + self.alpha.unwrap_or(0.0));
        let slack = self.eps1.unwrap_or(default) - fixed_part;
        let description = if eps_multiple == 1.0 {
            "eps".to_owned()
        } else {
            format!("{eps_multiple} times eps")
        };
        let reason = || {
            format!("eps1 must exceed {description}, which is {}", format_three_digits(fixed_part))
        };
        if slack > 0.0 { Ok(slack) } else { Err(Parameter::Eps1.violate(reason())) }
    }

    /// Returns δ for a corrector that has a randomized setup.
    pub(super) fn get_setup_delta(&self) -> Result<f64, Violation> {
        match self.delta.unwrap_or(Self::DEFAULT_DELTA) {
            0.0 => {
                Err(Parameter::Delta.violate("delta must be positive, because the setup can fail"))
            }
            delta => Ok(delta),
        }
    }

    pub(super) fn require_eps_below(&self, limit: f64) -> Result<(), Violation> {
        let reason = || format!("eps must be less than {}", format_three_digits(limit));
        if self.eps < limit { Ok(()) } else { Err(Parameter::Eps.violate(reason())) }
    }

    pub(super) fn require_domain(&self, n: u64, owner: &str) -> Result<(), Violation> {
        let reason = || format!("n is {}, but {owner} has {n} items", self.n);
        if self.n == n { Ok(()) } else { Err(Parameter::N.violate(reason())) }
    }

    /// Returns the parameter that determines α.
    pub(super) fn get_alpha_parameter(&self) -> Parameter {
        if self.alpha.is_some() { Parameter::Alpha } else { Parameter::Eps1 }
    }

    /// Builds the goal's kind of partition for `self.alpha`, or for `alpha` if that is unset.
    pub(super) fn build_partition(&self, alpha: f64) -> Result<Partition, Violation> {
        let (kind, parameter) = (self.partition.unwrap_or_default(), self.get_alpha_parameter());
        kind.build_partition(self.n, self.alpha.unwrap_or(alpha)).map_err(|_| {
            let limit = Partition::MAX_INTERVALS;
            parameter.violate(format!(
                "{parameter} is too small: the partition needs over {limit} intervals"
            ))
        })
    }

    /// Checks that the caller's `partition` has the goal's domain, and at most its α.
    pub(super) fn require_partition(&self, partition: &Partition) -> Result<(), Violation> {
        self.require_domain(partition.domain(), "the partition")?;
        let error = partition.flattening_error();
        if is_within(error, self.alpha.unwrap_or(1.0)) {
            return Ok(());
        }
        Err(Parameter::Alpha.violate(format!(
            "the partition has a flattening error of {}, which exceeds alpha",
            format_three_digits(error)
        )))
    }

    /// Rounds `sample_count` up. Exceeding `self.samples` or [`Goal::MAX_SETUP`] is a violation of
    /// `parameter`.
    pub(super) fn check_setup_size(
        &self,
        sample_count: f64,
        parameter: Parameter,
    ) -> Result<u64, Violation> {
        let limit = self.samples.unwrap_or(u64::MAX).min(Self::MAX_SETUP) as f64;
        if sample_count <= limit {
            return Ok(sample_count.ceil() as u64);
        }
        let format_size =
            |size: f64| if size < 1e9 { size.ceil().to_string() } else { format!("{size:.2e}") };
        let (needed, limit) = (format_size(sample_count), format_size(limit));
        let mut violation =
            parameter.violate(format!("the setup needs {needed} samples; the limit is {limit}"));
        violation.setup_size = Some(sample_count);
        Err(violation)
    }
}

/// Returns `slack`, the part of ε₁ that α leaves for the learning error, if it is positive.
pub(super) fn check_learning_slack(slack: f64) -> Result<f64, Violation> {
    let reason = "alpha leaves no part of eps1 for the learning error";
    if slack > 0.0 { Ok(slack) } else { Err(Parameter::Eps1.violate(reason)) }
}

/// Returns the one of `designs`, which must not be empty, with the smallest `get_setup_size`. If all
/// fail, returns the violation that is closest to feasible: the smallest setup that is too large, or
/// else the first that allows the goal's n.
pub(super) fn select_smallest_setup<T>(
    designs: impl IntoIterator<Item = Result<T, Violation>>,
    get_setup_size: impl Fn(&T) -> u64,
) -> Result<T, Violation> {
    let rank_design = |design: &Result<T, Violation>| match design {
        Ok(design) => (0, get_setup_size(design)),
        Err(Violation { setup_size: Some(size), .. }) => (1, *size as u64),
        Err(violation) => (2, u64::from(violation.parameter == Parameter::N)),
    };
    designs.into_iter().min_by_key(rank_design).expect("there is a design")
}

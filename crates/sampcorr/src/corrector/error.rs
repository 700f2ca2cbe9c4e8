//! The error type of the correctors.

use super::goal::{InfeasibleGoal, format_three_digits};
use crate::law::LawError;

/// An error in designing, setting up or sampling a corrector.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The goal is infeasible.
    #[error("{0}")]
    Unmet(Box<InfeasibleGoal>),
    /// Two arguments are incompatible, such as a first stage whose ε₂ exceeds the second stage's ε.
    #[error("{0}")]
    Mismatch(String),
    /// A [`Variant`](super::Variant) sets an option that the corrector does not have.
    #[error("{option} is for {}, and not for {corrector}", supported.join(" or "))]
    UnsupportedOption {
        /// The option's name.
        option: &'static str,
        /// The names of the correctors that have it.
        supported: &'static [&'static str],
        /// The name of the requested corrector.
        corrector: &'static str,
    },
    /// The setup showed that the input is further than ε from the property.
    #[error(
        "the input is at least {} from {property}, but eps promises at most {}",
        format_three_digits(*distance), format_three_digits(*eps)
    )]
    BrokenPromise {
        /// The property's name.
        property: String,
        /// A lower bound on the input's distance, which holds except with probability δ.
        distance: f64,
        /// The promised distance ε.
        eps: f64,
    },
    /// One output exceeded [`Cost::max_queries`](super::Cost::max_queries).
    #[error(
        "an output exceeded its query limit: the input is stuck, or further than eps from the \
         property"
    )]
    GaveUp,
    /// The source has no more samples.
    #[error("the source ended")]
    Ended,
    /// An item lies outside `0..domain`.
    #[error("the item {item} is outside the domain 0..{domain}")]
    OutOfDomain {
        /// The item.
        item: u64,
        /// The number of items.
        domain: u64,
    },
    /// An oracle returned a value outside [0, 1], or a CDF decreased.
    #[error(
        "the oracle returned {value} for item {item}, which is outside [0, 1] or decreases the CDF"
    )]
    InvalidProbability {
        /// The queried item.
        item: u64,
        /// The returned value.
        value: f64,
    },
    /// The source returned an error.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
    /// A distribution or partition is invalid.
    #[error(transparent)]
    Distribution(#[from] LawError),
}

//! Limits on the domain size, and the errors of distributions and partitions.

/// The maximum domain size.
pub const MAX_DOMAIN: u64 = 1 << 63;

/// The maximum domain size for operations that store one probability per item.
pub const MAX_DENSE_DOMAIN: u64 = 1 << 24;

/// An error in constructing or combining distributions or partitions.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum LawError {
    #[error("the weight at index {index} is {weight}; weights must be finite and non-negative")]
    InvalidWeight { index: usize, weight: f64 },
    #[error("no weight is positive")]
    ZeroTotalWeight,
    #[error("expected {intervals} weights, one for each interval, got {weights}")]
    LengthMismatch { weights: usize, intervals: usize },
    #[error("the domain size must be from 1 to 2^63")]
    InvalidDomainSize,
    #[error("the interval at index {index} has width 0")]
    EmptyInterval { index: usize },
    #[error("the domain sizes {left} and {right} differ")]
    DomainMismatch { left: u64, right: u64 },
    #[error("alpha must be finite and non-negative, got {alpha}")]
    InvalidAlpha { alpha: f64 },
    #[error("alpha = {alpha} requires more than {limit} intervals")]
    TooManyIntervals { alpha: f64, limit: usize },
    #[error("a dense pmf requires n <= {MAX_DENSE_DOMAIN}, got n = {items}")]
    TooManyItems { items: u64 },
}

pub(crate) fn check_same_domain(left: u64, right: u64) -> Result<(), LawError> {
    if left == right { Ok(()) } else { Err(LawError::DomainMismatch { left, right }) }
}

/// Returns the domain size `n` as a vector length, if it is at most [`MAX_DENSE_DOMAIN`].
pub(crate) fn check_dense_domain(n: u64) -> Result<usize, LawError> {
    if n <= MAX_DENSE_DOMAIN { Ok(n as usize) } else { Err(LawError::TooManyItems { items: n }) }
}

//! Discrete distributions, partitions, distances and sampling.
//!
//! The items of a domain of size `n` are `0..n`. A [`Partition`] divides them into intervals, and a
//! [`Histogram`] is a distribution that is constant on each interval. The memory of both is
//! proportional to the number of intervals, not to `n`.
//!
//! ```
//! use sampcorr::law::{Coins, Histogram, Partition};
//!
//! let distribution = Histogram::new(&[3.0, 5.0, 1.0, 1.0])?;
//! let flattened = distribution.flatten(&Partition::from_widths(&[2, 2])?)?;
//! assert!((distribution.distance(&flattened)? - 0.1).abs() < 1e-12);
//! assert!(flattened.sample(100, &mut Coins::seeded(0)).iter().all(|&item| item < 4));
//! # Ok::<(), sampcorr::law::LawError>(())
//! ```

mod alias;
mod error;
mod guide_table;
mod histogram;
mod partition;
mod random_bits;
pub(crate) mod random_source;

pub(crate) use alias::AliasTable;
pub use error::{LawError, MAX_DENSE_DOMAIN, MAX_DOMAIN};
pub(crate) use error::{check_dense_domain, check_same_domain};
pub(crate) use guide_table::GuideTable;
pub use histogram::Histogram;
pub use partition::Partition;
pub use random_bits::Coins;

/// Returns the total variation distance ½ Σ |p − q| between the probability vectors `p` and `q`.
///
/// The shorter vector is padded with zeros.
pub fn total_variation(p: &[f64], q: &[f64]) -> f64 {
    let common_length = p.len().min(q.len());
    let common_sum: f64 = p.iter().zip(q).map(|(p, q)| (p - q).abs()).sum();
    let tail_sum: f64 =
        p[common_length..].iter().chain(&q[common_length..]).map(|mass| mass.abs()).sum();
    (common_sum + tail_sum) / 2.0
}

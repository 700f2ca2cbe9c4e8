//! The paper's correctors and improvers, each with its guarantee.
//!
//! Specify a [`Goal`], design a [`Corrector`] for it, inspect its [`Guarantee`], and attach it to a
//! [`source`]. The resulting [`Corrected`] sampler counts the queries and random bits that it uses,
//! computes its exact output distribution for a known input distribution, and can be the source of
//! another corrector.
//!
//! ```
//! use sampcorr::corrector::{Corrector, Goal, MonotoneLearning, Sampler, source};
//! use sampcorr::law::{Coins, Histogram};
//!
//! let input = Histogram::new(&[40.0, 24.0, 26.0, 10.0])?;
//! let corrector = MonotoneLearning::new(&Goal::new(4, 0.01).eps1(0.04))?;
//! let samples = source::from_law(&input, Coins::seeded(1));
//! let mut corrected = corrector.attach(samples, Coins::seeded(2))?;
//!
//! assert_eq!(corrected.sample(1_000)?.len(), 1_000);
//! assert!(corrected.law(&input)?.distance(&input)? <= corrector.guarantee().eps1);
//! # Ok::<(), sampcorr::corrector::Error>(())
//! ```
//!
//! Items are `0..n`, distances are in total variation, and *monotone* means non-increasing.
//! Theorem numbers are those of Canonne, Gouleakis and Rubinfeld (2016).

mod catalogue;
mod corrected;
mod design;
mod error;
mod goal;
mod guarantee;
mod learning;
mod monotone;
mod oracle;
mod parameters;
mod rule;
mod uniformity;

pub use catalogue::{Family, Kind, Variant};
pub use corrected::{Corrected, Corrector};
pub use error::Error;
#[doc(hidden)]
pub use goal::format_three_digits;
pub use goal::{Goal, InfeasibleGoal, PartitionKind};
pub use guarantee::{Cost, Guarantee, Spent};
pub use learning::{
    Accuracy, AdaptiveFrequencies, Frequencies, Hypothesis, LearnThenCorrect, Learner, LearnerKind,
    Property, TolerantTester, compute_sample_count, learn_agnostically,
};
pub use monotone::{
    Flatten, GlobalCdf, LocalCdf, MissingData, MonotoneLearning, NoCoins, Oblivious,
};
pub use oracle::{CdfOracle, Counted, PmfOracle, Sampler, Source, convert, source};
pub use parameters::Parameters;
pub use uniformity::{Bootstrap, Convolution, Group, Hybrid, Mixture, Subgroup, VonNeumann};

/// Runs the manual's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/correctors.md")]
struct Manual;

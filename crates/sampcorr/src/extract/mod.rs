//! Extraction of uniform bits from a biased source, with no other randomness.
//!
//! [`Extractor`] is the checked entry point: it fits a Markov model, extracts exactly under that
//! model, and refuses a source that the model does not describe.
//!
//! ```
//! use rand::{RngExt, SeedableRng};
//! use sampcorr::extract::{Extractor, Input, Method};
//!
//! let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
//! let flips: Vec<u8> = (0..100_000).map(|_| rng.random_bool(0.7).into()).collect();
//!
//! let mut extractor = Extractor::new(Input::Bytes, Method::Auto);
//! extractor.push(&flips)?;
//! let (bits, report) = extractor.finish()?;
//! assert_eq!(report.order, 0);
//! assert!(bits.to_bytes().len() > 10_000);
//! # Ok::<(), sampcorr::extract::Error>(())
//! ```
//!
//! For a key or a fixed number of rolls, use [`Extractor::finish_bytes`] or
//! [`Extractor::finish_rolls`]. A prefix of the bits would depend only on the first samples.
//!
//! [`Assessor`] estimates the min-entropy of a source as in NIST SP 800-90B.
//!
//! The components can be used separately. They run no checks, so the caller must ensure that their
//! assumptions hold.
//!
//! | component | assumption | output |
//! |---|---|---|
//! | [`von_neumann`] | independent symbols | at most a bit for two symbols |
//! | [`peres`] | independent bits | about 96% of the entropy |
//! | [`peres_tree`] | a Markov source of known order, on any alphabet | a little less |
//! | [`ranking`] | the same, for short inputs | the maximum for an exact extractor |
//! | [`Toeplitz`] | a bound on the min-entropy, and a uniform seed | the bound, less a constant |
//! | [`Die`] | uniform bits | uniform integers in any range |

mod bits;
mod die;
mod entropy;
mod error;
mod exact;
mod fold;
mod health;
mod lanes;
mod predictors;
mod stream;
mod suffixes;
mod symbols;
#[cfg(test)]
mod tests;
mod toeplitz;

pub use bits::Bits;
pub use die::Die;
pub use entropy::{Assessment, Assessor, Estimate, Estimator};
pub use error::{Error, Fault};
pub use exact::{
    peres, peres_bytes, peres_tree, peres_with_leaf_len, ranking, von_neumann, von_neumann_bytes,
};
pub use fold::{Fold, Residue};
pub use stream::{Extractor, Input, Method, Report};
pub use symbols::Symbols;
pub use toeplitz::{MinEntropy, Toeplitz};

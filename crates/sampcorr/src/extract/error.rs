//! The errors of the extractors.

use std::ops::{Range, RangeInclusive};

use super::Estimator;

/// An error in configuring or running an extractor.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source fails a health check.
    #[error("in samples {} to {}, {fault}", samples.start + 1, samples.end)]
    Refused {
        /// The defect that was detected.
        fault: Fault,
        /// The sample indices, from 0, of the block that failed. No output of that block or of the
        /// previous one has been returned.
        samples: Range<u64>,
    },
    /// A sample is outside the declared alphabet.
    #[error("sample {position} is {value}, outside {}..{}", alphabet.start(), alphabet.end())]
    OutsideAlphabet {
        /// The position of the sample, from 1.
        position: u64,
        /// The sample.
        value: i64,
        /// The declared alphabet.
        alphabet: RangeInclusive<i64>,
    },
    /// The requested Markov order has too many contexts.
    #[error("order {order} is too high for {alphabet} symbols; the highest is {max_order}")]
    Order {
        /// The requested order.
        order: usize,
        /// The number of distinct symbols.
        alphabet: usize,
        /// The highest supported order for that alphabet.
        max_order: usize,
    },
    /// The min-entropy bound is impossible for the sample size.
    #[error("the min-entropy of a sample must be above 0 and at most {sample_bits}, not {claimed}")]
    MinEntropy {
        /// The bound, in bits per sample.
        claimed: f64,
        /// The size of a sample, in bits.
        sample_bits: usize,
    },
    /// The sample size of the hash differs from that of the input.
    #[error("the hash takes samples of {hashed} bits, but the input's have {found}")]
    SampleSize {
        /// The sample size of the hash, in bits.
        hashed: usize,
        /// The sample size of the input, in bits.
        found: usize,
    },
    /// The Toeplitz block size is invalid.
    #[error(
        "a block of {block} samples is invalid: it must be a multiple of 64, at most {max_block}, \
         and hold more than {entropy_loss} bits of min-entropy"
    )]
    Block {
        /// The block size, in samples.
        block: usize,
        /// The largest block size.
        max_block: usize,
        /// The bits of entropy that hashing a block loses.
        entropy_loss: u64,
    },
    /// The seed is too short for the Toeplitz matrix.
    #[error("the seed has {found} bytes, but {needed} are required")]
    ShortSeed {
        /// The length of the seed, in bytes.
        found: usize,
        /// The required length, in bytes.
        needed: usize,
    },
    /// The seed fails the uniformity tests.
    #[error("the seed is not uniform; it must be raw random bytes, not text")]
    BiasedSeed,
    /// The input yields fewer bytes or rolls than were requested.
    #[error("the input is too short: it yields {available} of the {requested} values requested")]
    TooShort {
        /// The number of values that the input yields.
        available: u64,
        /// The number of values requested.
        requested: u64,
    },
}

/// A defect of a source.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// A run of one value is significantly too long.
    #[error("the source is stuck at {value} for {length} samples")]
    Stuck {
        /// The value.
        value: i64,
        /// The length of the run.
        length: usize,
    },
    /// The samples are nearly determined by earlier ones, or nearly constant.
    #[error("the source is predictable: it has {entropy:.4} bits of entropy a sample")]
    Predictable {
        /// The entropy, in bits per sample.
        entropy: f64,
    },
    /// Linear prediction, modulo the range of the samples, codes them in fewer bits than the model.
    #[error(
        "the source is more predictable than its model allows: linear prediction leaves at most \
         {entropy:.2} bits of entropy a sample"
    )]
    LinearlyPredictable {
        /// The length of the code, in bits per sample.
        entropy: f64,
    },
    /// The bits, or one binary digit of the samples, mostly satisfy a linear recurrence.
    #[error(
        "the source is a shift register: its bits follow a linear recurrence of degree {degree}"
    )]
    Recurrence {
        /// The largest lag in the recurrence.
        degree: usize,
    },
    /// A predictor of SP 800-90B is correct significantly more often than the model allows.
    #[error(
        "the source is more predictable than its model allows: {predictor} is correct for {:.1}% of \
         the samples, not {:.1}%", 100.0 * accuracy, 100.0 * expected
    )]
    BetterPredictor {
        /// The predictor.
        predictor: Estimator,
        /// The fraction of the samples that it predicts.
        accuracy: f64,
        /// The fraction that the model predicts.
        expected: f64,
    },
    /// Words of all zeros or all ones are significantly too frequent.
    #[error(
        "the source has failed reads: it returns {value} for {length} consecutive samples too often \
         (runs found: {count})"
    )]
    Dropouts {
        /// The value of each sample in such a word.
        value: i64,
        /// The length of a word, in samples.
        length: usize,
        /// The number of runs of at least that length in the samples that were tested.
        count: u64,
    },
    /// Consecutive groups of samples are each in ascending, or each in descending, order.
    #[error(
        "the samples are sorted in groups of {group_len}; record dice in an order that does not \
         depend on their values"
    )]
    Sorted {
        /// The number of samples in a group.
        group_len: usize,
    },
    /// A long sequence of samples occurs twice.
    #[error("the source loops: its samples repeat at a distance of {distance}")]
    Loop {
        /// The distance between the two occurrences, in samples.
        distance: u64,
    },
    /// The bias varies with a fixed period.
    #[error("the source is periodic: its bias varies with a period of {period:.1} samples")]
    Periodic {
        /// The period in samples.
        period: f64,
    },
    /// Samples are correlated at a lag above the highest Markov order.
    #[error("the source is autocorrelated: samples {lag} apart have correlation {correlation:+.2}")]
    Autocorrelation {
        /// The lag, in samples.
        lag: usize,
        /// The correlation of the model's residuals.
        correlation: f64,
    },
    /// The Markov order of the source is above the highest that can be fitted.
    #[error("the source's memory is longer than order {max_order}, the highest that can be fitted")]
    LongMemory {
        /// The highest order for this alphabet and length.
        max_order: usize,
    },
    /// The Markov order of the source is above the one that the method assumes.
    #[error("the source has memory of order {found}, but the method assumes order {assumed}")]
    Memory {
        /// The order found.
        found: usize,
        /// The order that the method is exact for.
        assumed: usize,
    },
    /// The samples contradict the min-entropy bound.
    #[error("the min-entropy is at most {measured:.3} bits a sample, not {}", (claimed * 1e6).round() / 1e6)]
    InsufficientEntropy {
        /// The bound, in bits per sample.
        claimed: f64,
        /// An upper estimate of the min-entropy, in bits per sample.
        measured: f64,
    },
    /// The output fails a uniformity test, so the model does not describe the source.
    #[error(
        "the output fails a test of uniformity, so the source violates the method's assumptions"
    )]
    NonUniformOutput,
}

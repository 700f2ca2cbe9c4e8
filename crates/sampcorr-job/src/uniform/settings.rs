//! The options of the `uniform` job, and their validation.

use std::ops::RangeInclusive;

use sampcorr::extract::{self, Input, MinEntropy, Toeplitz};
use serde::Serialize;

use super::{InputFormat, SettingsError};
use crate::text::OptionName;

/// The limit on the seed bytes that are read. The longest block needs a quarter of it.
pub(super) const MAX_SEED_BYTES: u64 = 1 << 20;
const DEFAULT_SECURITY_BITS: u32 = 64;
/// The numbers of bytes that a BIP 39 phrase can encode. The last is the default.
const BIP39_BYTE_COUNTS: [u64; 5] = [16, 20, 24, 28, 32];

/// The options of the `uniform` job.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The format of the samples.
    pub input: InputFormat,
    /// For [`InputFormat::Wav`], the channel to read, from 1.
    pub channel: Option<usize>,
    /// The encoding of the output bytes.
    pub output_format: OutputFormat,
    /// The extraction method.
    pub method: Method,
    /// The range of the integers to write. Without it, the output is packed bytes.
    pub range: Option<RangeInclusive<i128>>,
    /// The exact number of bytes or integers into which the extracted bits are folded.
    pub count: Option<u64>,
    /// The Markov order to use in place of the estimated one.
    pub order: Option<usize>,
    /// The range of valid samples.
    pub alphabet: Option<RangeInclusive<i64>>,
    /// For [`Method::Toeplitz`], a lower bound on the min-entropy.
    pub min_entropy: Option<EntropyBound>,
    /// For [`Method::Toeplitz`], each block's output is within 2^-`security` of uniform.
    pub security: Option<u32>,
    /// For [`Method::Toeplitz`], the number of samples in a hash block.
    pub block: Option<usize>,
}

/// An extraction method, as the user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Fits a Markov model with drift, and extracts exactly under it.
    Auto,
    /// Compares disjoint pairs of samples.
    VonNeumann,
    /// Hashes blocks with a seeded Toeplitz matrix.
    Toeplitz,
}

/// The encoding of the output bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    /// The bytes themselves.
    Bytes,
    /// One line of lowercase hexadecimal digits.
    Hex,
    /// One line with a BIP 39 phrase in English.
    Bip39,
}

/// A lower bound on the min-entropy of a source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntropyBound {
    /// The user's bound, in bits per sample.
    Given(f64),
    /// The SP 800-90B estimate for the first block of the source.
    Estimated,
}

/// The value of an option that the user chooses by name.
pub trait Keyword: Copy + PartialEq + 'static {
    /// Each value with its name.
    const NAMES: &'static [(Self, &'static str)];

    /// Returns the name of the value.
    fn name(self) -> &'static str {
        Self::NAMES.iter().find(|entry| entry.0 == self).map_or("", |entry| entry.1)
    }

    /// Parses `text`, in any case, as the value of `option`.
    ///
    /// # Errors
    /// [`SettingsError::UnknownKeyword`] if `text` is none of the names.
    fn parse(option: OptionName, text: &str) -> Result<Self, SettingsError> {
        let name = text.to_lowercase().replace('_', "-");
        let entry = Self::NAMES.iter().find(|entry| entry.1 == name);
        entry.map(|entry| entry.0).ok_or_else(|| {
            let names = Self::NAMES.iter().map(|entry| entry.1).collect();
            SettingsError::UnknownKeyword { option, names, text: text.into() }
        })
    }
}

impl Keyword for Method {
    const NAMES: &[(Self, &str)] =
        &[(Self::Auto, "auto"), (Self::VonNeumann, "von-neumann"), (Self::Toeplitz, "toeplitz")];
}

impl Keyword for OutputFormat {
    const NAMES: &[(Self, &str)] =
        &[(Self::Bytes, "bytes"), (Self::Hex, "hex"), (Self::Bip39, "bip39")];
}

impl Settings {
    pub(super) fn security_bits(&self) -> u32 {
        self.security.unwrap_or(DEFAULT_SECURITY_BITS)
    }

    /// Returns the range of valid samples. [`Method::Toeplitz`] needs samples of a fixed size, so
    /// its default for integers is one byte.
    pub fn effective_alphabet(&self) -> Option<RangeInclusive<i64>> {
        let hashes_integers = self.method == Method::Toeplitz && self.input == InputFormat::Text;
        self.alphabet.clone().or(hashes_integers.then_some(0..=255))
    }

    /// Returns the number of values into which the output is folded. A phrase always has one.
    pub fn effective_count(&self) -> Option<u64> {
        let is_phrase = self.output_format == OutputFormat::Bip39;
        self.count.or(BIP39_BYTE_COUNTS.last().copied().filter(|_| is_phrase))
    }

    /// Returns the library's method, or `None` for a hash.
    pub(super) fn get_exact_method(&self) -> Option<extract::Method> {
        match self.method {
            Method::Auto => Some(
                self.order.map_or(extract::Method::Auto, |order| extract::Method::Markov { order }),
            ),
            Method::VonNeumann => Some(extract::Method::VonNeumann),
            Method::Toeplitz => None,
        }
    }

    pub(super) fn validate(&self, has_seed: bool) -> Result<(), SettingsError> {
        let require = <bool>::ok_or;
        for (option, is_given) in [
            (OptionName::MinEntropy, self.min_entropy.is_some()),
            (OptionName::SeedFile, has_seed),
            (OptionName::Security, self.security.is_some()),
            (OptionName::Block, self.block.is_some()),
        ] {
            let error = SettingsError::WrongMethod { option, required: Method::Toeplitz };
            require(!is_given || self.method == Method::Toeplitz, error)?;
        }
        require((1..=1024).contains(&self.security_bits()), SettingsError::SecurityOutOfRange)?;
        if let Some(alphabet) = &self.alphabet {
            require(self.input != InputFormat::Bits, SettingsError::AlphabetWithBits)?;
            require(
                alphabet.start() < alphabet.end(),
                SettingsError::EmptyRange(OptionName::Alphabet),
            )?;
        }
        if let Some((start, end)) = self.range.clone().map(RangeInclusive::into_inner) {
            let max_end = if start < 0 { i64::MAX.into() } else { u64::MAX.into() };
            require(start < end, SettingsError::EmptyRange(OptionName::Range))?;
            require(start >= i64::MIN.into() && end <= max_end, SettingsError::RangeOverflow)?;
        }
        let allows_order = matches!(
            (self.method, self.order),
            (Method::Auto, _) | (Method::VonNeumann, Some(0)) | (_, None)
        );
        require(
            allows_order,
            SettingsError::WrongMethod { option: OptionName::Order, required: Method::Auto },
        )?;
        let has_bound_and_seed = self.min_entropy.is_some() && has_seed;
        require(
            self.method != Method::Toeplitz || has_bound_and_seed,
            SettingsError::IncompleteToeplitz,
        )?;
        require(
            self.range.is_none() || self.output_format == OutputFormat::Bytes,
            SettingsError::FormatWithRange,
        )?;
        let is_phrase_length = self.count.is_none_or(|count| BIP39_BYTE_COUNTS.contains(&count));
        require(
            self.output_format != OutputFormat::Bip39 || is_phrase_length,
            SettingsError::PhraseLength,
        )
    }

    /// Returns the hash's bound of `min_entropy` bits per sample. `sample_range` is that of a
    /// binary format's samples, if it is known.
    pub(super) fn build_bound(
        &self,
        min_entropy: f64,
        sample_range: Option<RangeInclusive<i64>>,
    ) -> Result<MinEntropy, SettingsError> {
        let sample_bits = match (self.input.to_input(), self.effective_alphabet().or(sample_range))
        {
            (Input::Bits, _) => 1,
            (Input::Bytes, _) => 8,
            (Input::Numbers, None) => 16,
            (Input::Numbers, Some(alphabet)) => {
                8 * (alphabet.end().abs_diff(*alphabet.start()).ilog(256) as usize + 1)
            }
        };
        MinEntropy::new(min_entropy, sample_bits, self.security_bits())
            .map_err(SettingsError::Toeplitz)
    }

    /// Returns the number of seed bytes that a hash with `bound` can use.
    pub(super) fn count_seed_bytes(&self, bound: MinEntropy) -> u64 {
        (bound.seed_bytes(self.block.unwrap_or(bound.default_block())) as u64).min(MAX_SEED_BYTES)
    }

    pub(super) fn build_toeplitz(
        &self,
        bound: MinEntropy,
        seed: &[u8],
    ) -> Result<Toeplitz, SettingsError> {
        let toeplitz = match self.block {
            Some(block) => Toeplitz::with_block(bound, seed, block),
            None => Toeplitz::new(bound, seed),
        };
        toeplitz.map_err(SettingsError::Toeplitz)
    }
}

//! The errors of the `uniform` and `entropy` jobs. Each front end formats them with its own option
//! names.

use std::{fmt, io};

use sampcorr::extract::{self, Fault};
use sampcorr_io::input::ContainerError;
use sampcorr_io::integers;

use super::sink::OutputSize;
use super::{EntropyBound, InputFormat, Keyword, Method, OutputFormat, Settings};
use crate::text::{OptionFormatter, OptionName, OptionValue, format_count};

/// An error of the `uniform` job.
#[derive(Debug)]
pub enum Error {
    /// The settings are invalid.
    Settings(SettingsError),
    /// The source is unreadable, too short, or fails a health check.
    Source {
        /// The name of the source.
        name: String,
        /// The cause.
        error: Box<SourceError>,
    },
    /// Reading the seed or writing the output failed.
    Io(io::Error),
}

/// An invalid option or combination of options.
#[derive(Debug)]
pub enum SettingsError {
    /// The value of an option is none of its keywords.
    UnknownKeyword {
        /// The option.
        option: OptionName,
        /// Its keywords.
        names: Vec<&'static str>,
        /// The value.
        text: String,
    },
    /// An option was given that belongs to another method.
    WrongMethod {
        /// The option.
        option: OptionName,
        /// The method that accepts it.
        required: Method,
    },
    /// [`Method::Toeplitz`] was chosen without a min-entropy bound or without a seed.
    IncompleteToeplitz,
    /// The security parameter is outside 1 to 1024.
    SecurityOutOfRange,
    /// An alphabet was given for packed bits.
    AlphabetWithBits,
    /// The start of the range in this option is not below its end.
    EmptyRange(OptionName),
    /// The output range fits neither `i64` nor `u64`.
    RangeOverflow,
    /// A channel was given for a format other than WAV.
    ChannelWithoutWav,
    /// An encoding of bytes was chosen for an output of integers.
    FormatWithRange,
    /// The count is not a number of bytes that a BIP 39 phrase can encode.
    PhraseLength,
    /// The Toeplitz hash rejects its parameters or its seed.
    Toeplitz(extract::Error),
}

/// The reason why a source gives no output, or no further output.
#[derive(Debug)]
pub enum SourceError {
    /// The source has no samples.
    Empty,
    /// The source yields fewer values than the count, or none.
    TooShort {
        /// The number of samples in the source.
        sample_count: u64,
        /// The output that they yield.
        available: OutputSize,
        /// The count, if one was given.
        requested: Option<u64>,
        /// An estimate of the number of further samples that would suffice, if they have entropy.
        missing_samples: Option<u64>,
    },
    /// The NPY or WAV container is invalid or unsupported.
    Container(ContainerError),
    /// The text is not a sequence of digits or coin flips.
    Text(integers::Error),
    /// The samples are clearly in another format than the given one.
    WrongFormat {
        /// The content of the source.
        description: String,
        /// The format that reads it.
        format: InputFormat,
    },
    /// The format has bits or bytes, but they alternate like the two bytes of 16-bit samples.
    WideSamples,
    /// The format is WAV, but the source has no such header.
    NoWavHeader,
    /// The format has 16-bit samples, but the source has an odd number of bytes.
    OddLength,
    /// No channel of a WAV file was chosen although it has several, or the chosen one is absent.
    Channel {
        /// The number of channels in the file.
        channel_count: usize,
    },
    /// The estimate that was to be the min-entropy bound is 0.
    NoEntropy,
    /// The extractor rejected the samples.
    Extractor {
        /// The extractor's error.
        error: extract::Error,
        /// A change of settings that may help.
        hint: Option<Hint>,
    },
}

/// A change of settings that may avoid a failed health check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Read one sample from each byte.
    ReadBytes,
    /// Read one sample from each pair of bytes.
    Read16Bits,
    /// Use [`Method::Auto`].
    UseAuto,
    /// Let the extractor choose the Markov order.
    OmitOrder,
    /// Give a min-entropy bound in place of the estimate.
    GiveBound,
    /// Use [`Method::Toeplitz`].
    UseToeplitz,
}

impl Error {
    /// Returns `true` if the call was valid, but the source is defective or too short.
    pub fn is_refusal(&self) -> bool {
        let Self::Source { error, .. } = self else { return false };
        matches!(
            **error,
            SourceError::TooShort { .. }
                | SourceError::NoEntropy
                | SourceError::Extractor { error: extract::Error::Refused { .. }, .. }
        )
    }

    /// Returns the error message, with option names formatted by `option`.
    pub fn format_message(&self, option: OptionFormatter) -> String {
        match self {
            Self::Settings(error) => error.format_message(option),
            Self::Source { name, error } => error.format_message(name, option),
            Self::Io(error) => error.to_string(),
        }
    }
}

impl SettingsError {
    fn format_message(&self, option: OptionFormatter) -> String {
        let name = |name| option(name, OptionValue::Unspecified);
        match self {
            Self::UnknownKeyword { option, names, text } => {
                format!("{} must be one of {}, not {text:?}", option.as_str(), names.join(", "))
            }
            Self::WrongMethod { option: given, required } => {
                format!("{} is for {}", name(*given), format_method(option, *required))
            }
            Self::IncompleteToeplitz => format!(
                "{} needs {} and {}",
                format_method(option, Method::Toeplitz),
                name(OptionName::MinEntropy),
                name(OptionName::SeedFile)
            ),
            Self::SecurityOutOfRange => {
                format!("{} must be from 1 to 1024", name(OptionName::Security))
            }
            Self::AlphabetWithBits => {
                format!(
                    "{} is not for {}",
                    name(OptionName::Alphabet),
                    format_input(option, InputFormat::Bits)
                )
            }
            Self::EmptyRange(option) => format!(
                "{} has its bounds in the wrong order: the first must be below the second",
                name(*option)
            ),
            Self::RangeOverflow => format!("{} must fit in 64 bits", name(OptionName::Range)),
            Self::ChannelWithoutWav => {
                format!(
                    "{} is for {}",
                    name(OptionName::Channel),
                    format_input(option, InputFormat::Wav)
                )
            }
            Self::FormatWithRange => format!(
                "{} encodes bytes, so it cannot be used with {}",
                name(OptionName::OutputFormat),
                name(OptionName::Range)
            ),
            Self::PhraseLength => format!(
                "with {}, {} is 16, 20, 24, 28 or 32 bytes, which give 12, 15, 18, 21 or 24 words",
                option(OptionName::OutputFormat, OptionValue::Text(OutputFormat::Bip39.name())),
                name(OptionName::Count)
            ),
            Self::Toeplitz(error) => error.to_string(),
        }
    }
}

impl SourceError {
    /// Attributes the error to the source that messages call `name`.
    pub(super) fn with_name(self, name: &str) -> Error {
        Error::Source { name: name.into(), error: self.into() }
    }

    fn format_message(&self, source_name: &str, option: OptionFormatter) -> String {
        let input = |format| format_input(option, format);
        match self {
            Self::Empty => format!("{source_name} has no samples"),
            Self::TooShort { sample_count, available, requested, missing_samples } => {
                let requested =
                    requested.map(|count| format!(" of the {} requested", format_count(count)));
                let advice = missing_samples.map(|count| {
                    format!("; about {} more samples are needed", format_count(count))
                });
                format!(
                    "{source_name} is too short: its {} samples yield {available}{}{}",
                    format_count(*sample_count),
                    requested.unwrap_or_default(),
                    advice.unwrap_or_default()
                )
            }
            Self::Container(error) => format!("{source_name}: {error}"),
            Self::Text(error) => format!("{source_name}: {error}"),
            Self::WrongFormat { description, format } => {
                format!("{source_name} holds {description}; use {}", input(*format))
            }
            Self::WideSamples => format!(
                "{source_name} alternates between bytes with many values and few; {}",
                Hint::Read16Bits.format_message(option)
            ),
            Self::NoWavHeader => format!(
                "{source_name} has no WAV header; for raw samples, use {}, {} or {}",
                input(InputFormat::S16le),
                input(InputFormat::U16le),
                input(InputFormat::Bytes)
            ),
            Self::OddLength => format!(
                "{source_name} ends within a 16-bit sample; if each byte is one sample, use {}",
                input(InputFormat::Bytes)
            ),
            Self::Channel { channel_count: 1 } => format!(
                "{source_name} has one channel; omit {}",
                option(OptionName::Channel, OptionValue::Unspecified)
            ),
            Self::Channel { channel_count } => format!(
                "{source_name} has {channel_count} channels; choose one, from {} to {channel_count}",
                option(OptionName::Channel, OptionValue::Number(&1))
            ),
            Self::NoEntropy => format!("{source_name} has an estimated min-entropy of 0"),
            Self::Extractor { error, hint: None } => format!("{source_name}: {error}"),
            Self::Extractor { error, hint: Some(hint) } => {
                format!("{source_name}: {error}; {}", hint.format_message(option))
            }
        }
    }
}

fn format_method(option: OptionFormatter, method: Method) -> String {
    option(OptionName::Method, OptionValue::Text(method.name()))
}

fn format_input(option: OptionFormatter, format: InputFormat) -> String {
    option(OptionName::Input, OptionValue::Text(format.name()))
}

impl Hint {
    /// Chooses the hint for an `error` that occurred under `settings`, if there is one.
    pub(super) fn from_error(error: &extract::Error, settings: &Settings) -> Option<Self> {
        let extract::Error::Refused { fault, .. } = error else { return None };
        let is_byte_aligned = match *fault {
            Fault::Periodic { period } => (8.0 / period - (8.0 / period).round()).abs() < 1e-3,
            Fault::Autocorrelation { lag, .. } => lag % 8 == 0 && lag <= 64,
            Fault::Memory { found, .. } => found >= 7,
            _ => false,
        };
        let is_estimated = settings.min_entropy == Some(EntropyBound::Estimated);
        match fault {
            Fault::InsufficientEntropy { .. } if is_estimated => Some(Self::GiveBound),
            Fault::Periodic { period: ..2.01 } if settings.input == InputFormat::Bytes => {
                Some(Self::Read16Bits)
            }
            _ if is_byte_aligned && settings.input == InputFormat::Bits => Some(Self::ReadBytes),
            Fault::Memory { .. } | Fault::NonUniformOutput
                if settings.method == Method::VonNeumann =>
            {
                Some(Self::UseAuto)
            }
            Fault::Memory { .. } => Some(Self::OmitOrder),
            Fault::Autocorrelation { correlation, .. } if correlation.abs() > 0.9 => None,
            Fault::LongMemory { .. }
            | Fault::LinearlyPredictable { .. }
            | Fault::BetterPredictor { .. }
            | Fault::Periodic { .. }
            | Fault::Autocorrelation { .. } => Some(Self::UseToeplitz),
            _ => None,
        }
    }

    fn format_message(self, option: OptionFormatter) -> String {
        let input = |format| format_input(option, format);
        match self {
            Self::ReadBytes => {
                format!("if each byte is one sample, use {}", input(InputFormat::Bytes))
            }
            Self::Read16Bits => format!(
                "if the samples have 16 bits, use {} or {}",
                input(InputFormat::S16le),
                input(InputFormat::U16le)
            ),
            Self::GiveBound => format!(
                "the SP 800-90B estimate is too high; set {} from a model of the source",
                option(OptionName::MinEntropy, OptionValue::Unspecified)
            ),
            Self::UseAuto => format!("use {}", format_method(option, Method::Auto)),
            Self::OmitOrder => {
                format!("omit {}", option(OptionName::Order, OptionValue::Unspecified))
            }
            Self::UseToeplitz => format!(
                "with a bound on its min-entropy, use {}",
                format_method(option, Method::Toeplitz)
            ),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.format_message(|name, value| match value {
            OptionValue::Text(text) => format!("{} {text}", name.as_str()),
            OptionValue::Number(number) => format!("{} {number}", name.as_str()),
            _ => name.as_str().to_owned(),
        }))
    }
}

impl std::error::Error for Error {}

impl From<SettingsError> for Error {
    fn from(error: SettingsError) -> Self {
        Self::Settings(error)
    }
}

impl From<ContainerError> for SourceError {
    fn from(error: ContainerError) -> Self {
        Self::Container(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

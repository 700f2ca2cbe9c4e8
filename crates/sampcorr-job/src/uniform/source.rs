//! Converts the bytes of a source to samples, and recognises a wrong input format.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use sampcorr::extract::Input;
use sampcorr_io::input::{Container, ContainerDecoder, SampleType};
use sampcorr_io::integers::{CONTENT_PREFIX_BYTES, Content, DigitDecoder};

use super::{Error, Keyword, SettingsError, SourceError};

/// The format of the samples, as the user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputFormat {
    /// Packed bits, the most significant first.
    Bits,
    /// One sample in a byte.
    Bytes,
    /// Integers as text. The front end parses them, and pushes them as [`Input::Numbers`].
    Text,
    /// One roll or coin flip in a character.
    Digits,
    /// Signed little-endian 16-bit samples.
    S16le,
    /// Unsigned little-endian 16-bit samples.
    U16le,
    /// One channel of integer samples in a WAV file.
    Wav,
}

impl Keyword for InputFormat {
    const NAMES: &[(Self, &str)] = &[
        (Self::Bits, "bits"),
        (Self::Bytes, "bytes"),
        (Self::Text, "text"),
        (Self::Digits, "digits"),
        (Self::S16le, "s16le"),
        (Self::U16le, "u16le"),
        (Self::Wav, "wav"),
    ];
}

impl InputFormat {
    /// Returns the format of the decoded samples.
    pub(super) fn to_input(self) -> Input {
        match self {
            Self::Bits => Input::Bits,
            Self::Bytes | Self::Digits => Input::Bytes,
            Self::Text | Self::S16le | Self::U16le | Self::Wav => Input::Numbers,
        }
    }

    /// Checks that `prefix`, the start of the input, is not clearly in another format.
    fn check_content(self, prefix: &[u8]) -> Result<(), SourceError> {
        let is_textual = matches!(self, Self::Text | Self::Digits);
        let (description, format) = match Content::detect(prefix) {
            Some(Content::Wav) if is_textual => ("WAV audio", Self::Wav),
            Some(Content::Binary) if is_textual => ("binary data", Self::Bytes),
            Some(Content::Integers { vary_in_length: false }) if self == Self::Digits => {
                return Ok(());
            }
            Some(Content::Integers { .. }) => ("separated integers as text", Self::Text),
            // Each byte is a sample then, and only its value differs.
            Some(Content::Digits { has_other_characters: false }) if self == Self::Bytes => {
                return Ok(());
            }
            Some(Content::Digits { .. }) => ("a roll or a flip in each character", Self::Digits),
            _ => return Ok(()),
        };
        (format == self)
            .ok_or_else(|| SourceError::WrongFormat { description: description.into(), format })
    }
}

/// Checks that the text of the source `source_name`, which starts with `prefix`, holds integers. An
/// `alphabet` with numbers of several digits confirms that it does.
///
/// # Errors
/// [`Error::Source`] if the text is clearly in another format.
pub fn check_text_format(
    source_name: &str,
    prefix: &[u8],
    alphabet: Option<&RangeInclusive<i64>>,
) -> Result<(), Error> {
    match InputFormat::Text.check_content(prefix) {
        Err(SourceError::WrongFormat { format: InputFormat::Digits, .. })
            if alphabet.is_some_and(|alphabet| *alphabet.end() > 255) =>
        {
            Ok(())
        }
        result => result.map_err(|error| error.with_name(source_name)),
    }
}

/// An incremental decoder whose result does not depend on how the input is split into chunks.
pub(super) struct SampleDecoder {
    format: InputFormat,
    /// The channel of a WAV file, from 1.
    channel: Option<usize>,
    /// The start of the input, which is buffered until it has been examined.
    prefix: Vec<u8>,
    is_prefix_examined: bool,
    resembles_16_bit_samples: bool,
    container: ContainerDecoder,
    digits: DigitDecoder,
    /// The type of the samples of a binary format, once the first has arrived.
    sample_type: Option<SampleType>,
    /// The bytes of an incomplete sample, or of an incomplete frame of all channels.
    partial_frame: Vec<u8>,
}

impl SampleDecoder {
    pub fn new(format: InputFormat, channel: Option<usize>) -> Result<Self, SettingsError> {
        (channel.is_none() || format == InputFormat::Wav)
            .ok_or(SettingsError::ChannelWithoutWav)?;
        Ok(Self {
            format,
            channel,
            prefix: Vec::new(),
            is_prefix_examined: format == InputFormat::Text,
            resembles_16_bit_samples: false,
            container: ContainerDecoder::default(),
            digits: DigitDecoder::default(),
            sample_type: None,
            partial_frame: Vec::new(),
        })
    }

    /// Consumes `chunk`, and returns the samples that became available, in the format of
    /// [`InputFormat::to_input`].
    pub fn decode<'a>(&mut self, chunk: &'a [u8]) -> Result<Cow<'a, [u8]>, SourceError> {
        if self.is_prefix_examined {
            return self.decode_examined(chunk);
        }
        self.prefix.extend_from_slice(chunk);
        Ok(if self.prefix.len() < CONTENT_PREFIX_BYTES {
            Vec::new()
        } else {
            self.decode_prefix()?
        }
        .into())
    }

    /// Ends the input, and returns the remaining samples.
    pub fn finish(&mut self) -> Result<Vec<u8>, SourceError> {
        let mut samples = if self.is_prefix_examined { Vec::new() } else { self.decode_prefix()? };
        let unwrapped = self.container.finish()?.to_vec();
        samples.extend(&*self.convert(unwrapped.into(), None)?);
        // A recording may be interrupted within a frame.
        (self.partial_frame.is_empty() || self.format == InputFormat::Wav)
            .ok_or(SourceError::OddLength)?;
        Ok(samples)
    }

    /// Returns the range of the samples of a binary format, once the first has been decoded.
    pub fn get_sample_range(&self) -> Option<RangeInclusive<i64>> {
        let SampleType { byte_count, is_signed, .. } = self.sample_type?;
        let size = 1 << (8 * byte_count);
        Some(if is_signed { -size / 2..=size / 2 - 1 } else { 0..=size - 1 })
    }

    /// Returns `true` if bits or bytes alternate between many values and few, like the low and high
    /// bytes of 16-bit samples.
    pub fn resembles_16_bit_samples(&self) -> bool {
        self.resembles_16_bit_samples
    }

    fn decode_prefix(&mut self) -> Result<Vec<u8>, SourceError> {
        let buffered = std::mem::take(&mut self.prefix);
        let [low, high] = [0, 1].map(|offset| {
            let bytes = buffered.iter().take(CONTENT_PREFIX_BYTES).skip(offset).step_by(2);
            bytes.collect::<BTreeSet<_>>().len() as f64
        });
        // The variance of a number of distinct values is at most its mean.
        self.resembles_16_bit_samples =
            matches!(self.format, InputFormat::Bits | InputFormat::Bytes)
                && low - high > 6.0 * (low + high).sqrt();
        self.is_prefix_examined = true;
        self.format.check_content(&buffered)?;
        Ok(self.decode_examined(&buffered)?.into_owned())
    }

    fn decode_examined<'a>(&mut self, chunk: &'a [u8]) -> Result<Cow<'a, [u8]>, SourceError> {
        match self.format {
            InputFormat::Text => Ok(chunk.into()),
            InputFormat::Digits => Ok(self.digits.decode(chunk).map_err(SourceError::Text)?.into()),
            _ => {
                let payload = self.container.decode(chunk)?;
                self.convert(payload, self.container.sample_type())
            }
        }
    }

    /// Converts `payload`, whose container declares `declared_type`, to samples.
    fn convert<'a>(
        &mut self,
        payload: Cow<'a, [u8]>,
        declared_type: Option<SampleType>,
    ) -> Result<Cow<'a, [u8]>, SourceError> {
        if payload.is_empty() {
            return Ok(payload);
        }
        let sample_type = self.resolve_sample_type(declared_type)?;
        self.sample_type = Some(sample_type);
        if self.format.to_input() != Input::Numbers {
            return Ok(payload);
        }
        let SampleType { byte_count, is_signed, channel_count, .. } = sample_type;
        self.partial_frame.extend_from_slice(&payload);
        let frames = self.partial_frame.chunks_exact(byte_count * channel_count);
        let (remainder, offset) =
            (frames.remainder().to_vec(), byte_count * (self.channel.unwrap_or(1) - 1));
        let sign_bit = i64::from(is_signed) << (8 * byte_count - 1);
        let numbers = frames.map(|frame| {
            let bytes = frame[offset..offset + byte_count].iter().rev();
            let unsigned = bytes.fold(0, |value, &byte| value << 8 | i64::from(byte));
            ((unsigned ^ sign_bit) - sign_bit).to_le_bytes()
        });
        let samples = numbers.collect::<Vec<_>>().into_flattened();
        self.partial_frame = remainder;
        Ok(samples.into())
    }

    /// Returns the type of the samples, after checking `declared_type` against the format.
    fn resolve_sample_type(
        &self,
        declared_type: Option<SampleType>,
    ) -> Result<SampleType, SourceError> {
        use InputFormat::{Bits, Bytes, S16le, U16le, Wav};
        let Some(sample_type) = declared_type else {
            let byte_count = if matches!(self.format, S16le | U16le) { 2 } else { 1 };
            let raw_type = SampleType::new(None, byte_count, self.format == S16le);
            return (self.format != Wav).then_some(raw_type).ok_or(SourceError::NoWavHeader);
        };
        let SampleType { container, byte_count, is_signed, is_boolean, channel_count } =
            sample_type;
        let mut formats = match (byte_count, channel_count) {
            (1, 1) if is_boolean => vec![Bytes],
            (1, 1) => vec![Bits, Bytes],
            (2, 1) => vec![if is_signed { S16le } else { U16le }],
            _ => vec![],
        };
        formats.extend((container == Some(Container::Wav)).then_some(Wav));
        if !formats.contains(&self.format) {
            let format = formats.pop().unwrap_or(Wav);
            return Err(SourceError::WrongFormat { description: sample_type.to_string(), format });
        }
        match self.channel {
            None if channel_count == 1 => Ok(sample_type),
            Some(channel) if (1..=channel_count).contains(&channel) => Ok(sample_type),
            _ => Err(SourceError::Channel { channel_count }),
        }
    }
}

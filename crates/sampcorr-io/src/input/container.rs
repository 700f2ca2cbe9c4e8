//! Removes the NPY or WAV container around integer samples.

use std::borrow::Cow;
use std::fmt;

const NPY_SIGNATURE: &[u8] = b"\x93NUMPY";
/// The bytes needed to identify a container. `RIFF`, a length and `WAVE` are the longest signature.
const SIGNATURE_BYTES: usize = 12;
/// The limit on the bytes before the first sample, which are buffered.
const MAX_HEADER_BYTES: usize = 1 << 24;

/// A file format that wraps samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    /// A NumPy array.
    Npy,
    /// RIFF WAVE audio.
    Wav,
}

impl Container {
    /// Returns the container whose signature is at the start of `bytes`.
    pub(crate) fn detect(bytes: &[u8]) -> Option<Self> {
        let is_riff = [b"RIFF", b"RIFX", b"RF64", b"BW64"].iter().any(|id| bytes.starts_with(*id));
        let is_wav = is_riff && bytes.get(8..12) == Some(b"WAVE");
        is_wav.then_some(Self::Wav).or(bytes.starts_with(NPY_SIGNATURE).then_some(Self::Npy))
    }
}

/// The layout of little-endian integer samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleType {
    /// The container that declares the layout, if any.
    pub container: Option<Container>,
    /// The size of a sample, from 1 to 4 bytes.
    pub byte_count: usize,
    /// Whether a sample is in two's complement.
    pub is_signed: bool,
    /// Whether a sample is a boolean, which occupies a byte.
    pub is_boolean: bool,
    /// The number of interleaved channels, at least 1.
    pub channel_count: usize,
}

impl SampleType {
    /// Creates the type of one channel of integers of `byte_count` bytes.
    pub fn new(container: Option<Container>, byte_count: usize, is_signed: bool) -> Self {
        Self { container, byte_count, is_signed, is_boolean: false, channel_count: 1 }
    }
}

impl fmt::Display for SampleType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (bits, sign) = (8 * self.byte_count, if self.is_signed { "" } else { "u" });
        match (self.container, self.channel_count) {
            _ if self.is_boolean => write!(formatter, "elements of type bool, not packed bits"),
            (Some(Container::Npy), _) => write!(formatter, "elements of type {sign}int{bits}"),
            (_, 1) => write!(formatter, "{bits}-bit integer samples"),
            (_, count) => write!(formatter, "{count} channels of {bits}-bit integer samples"),
        }
    }
}

/// A container whose samples cannot be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ContainerError {
    /// The header is truncated, malformed or longer than 16 MiB.
    #[error("the {0} header is truncated or malformed")]
    InvalidHeader(Container),
    /// The element type of an array is not a boolean or a little-endian integer of up to 16 bits.
    #[error(
        "the NPY array has elements of type {0}; only bool and 8-bit and 16-bit integers are supported"
    )]
    ElementType(String),
    /// The audio is not integer samples of up to 32 bits. The field describes its format.
    #[error("the WAV file holds {0}; only integer samples of 8, 16, 24 or 32 bits are supported")]
    AudioFormat(String),
    /// The length of an array's data differs from its shape.
    #[error("the NPY header declares {expected} bytes of data, but the file has {} than that", if *is_longer { "more" } else { "fewer" })]
    DataLength {
        /// The product of the shape.
        expected: u64,
        /// Whether the file has bytes after the array.
        is_longer: bool,
    },
}

/// An incremental decoder that returns the samples of an NPY or WAV file, and any other input
/// unchanged. The result does not depend on how the input is split into chunks.
#[derive(Default)]
pub struct ContainerDecoder {
    /// The start of the input, until `header` is known.
    buffer: Vec<u8>,
    header: Option<Header>,
    /// The bytes received after the header.
    payload_bytes: u64,
}

#[derive(Clone, Copy, Default)]
struct Header {
    /// `None` for raw samples.
    sample_type: Option<SampleType>,
    len: usize,
    /// `None` if the samples extend to the end of the input.
    data_len: Option<u64>,
}

impl Header {
    fn is_npy(&self) -> bool {
        self.sample_type.is_some_and(|sample_type| sample_type.container == Some(Container::Npy))
    }
}

impl ContainerDecoder {
    /// Consumes the next `chunk` of the input, and returns the samples that became available.
    ///
    /// # Errors
    /// If the header is invalid, its sample type is unsupported, or data follows an NPY array.
    pub fn decode<'a>(&mut self, chunk: &'a [u8]) -> Result<Cow<'a, [u8]>, ContainerError> {
        let Some(header) = self.header else {
            self.buffer.extend_from_slice(chunk);
            self.header = parse_header(&self.buffer)?;
            let Some(header) = self.header else { return Ok(Cow::default()) };
            let buffer = std::mem::take(&mut self.buffer);
            return Ok(self.decode(&buffer[header.len..])?.into_owned().into());
        };
        let Some(data_len) = header.data_len else { return Ok(chunk.into()) };
        let remaining = data_len.saturating_sub(self.payload_bytes);
        self.payload_bytes += chunk.len() as u64;
        // In a WAV file, metadata chunks may follow the samples.
        if header.is_npy() && self.payload_bytes > data_len {
            return Err(ContainerError::DataLength { expected: data_len, is_longer: true });
        }
        Ok(chunk[..remaining.min(chunk.len() as u64) as usize].into())
    }

    /// Ends the input, and returns all of it if it was too short to hold a signature.
    ///
    /// # Errors
    /// If the input ends within a header or within an NPY array.
    pub fn finish(&self) -> Result<&[u8], ContainerError> {
        match self.header {
            None => match Container::detect(&self.buffer) {
                Some(container) => Err(ContainerError::InvalidHeader(container)),
                None => Ok(&self.buffer),
            },
            // A WAV file written to a pipe overstates its length, so only NPY is checked.
            Some(header @ Header { data_len: Some(expected), .. })
                if header.is_npy() && self.payload_bytes < expected =>
            {
                Err(ContainerError::DataLength { expected, is_longer: false })
            }
            Some(_) => Ok(&[]),
        }
    }

    /// Returns the type that the container declares, once its header has been read.
    pub fn sample_type(&self) -> Option<SampleType> {
        self.header?.sample_type
    }
}

/// Parses the header at the start of `bytes`. Returns `None` if it needs more bytes.
fn parse_header(bytes: &[u8]) -> Result<Option<Header>, ContainerError> {
    let Some(container) = Container::detect(bytes) else {
        return Ok((bytes.len() >= SIGNATURE_BYTES).then(Header::default));
    };
    let prefix = &bytes[..bytes.len().min(MAX_HEADER_BYTES)];
    let header = match container {
        Container::Npy => parse_npy_header(prefix)?,
        Container::Wav => parse_wav_header(prefix)?,
    };
    if header.is_none() && prefix.len() == MAX_HEADER_BYTES {
        return Err(ContainerError::InvalidHeader(container));
    }
    Ok(header)
}

/// The header is the signature, a version, a length, and a Python dictionary of that length.
fn parse_npy_header(bytes: &[u8]) -> Result<Option<Header>, ContainerError> {
    let invalid = || ContainerError::InvalidHeader(Container::Npy);
    let start = if bytes.get(NPY_SIGNATURE.len()) == Some(&1) { 10 } else { 12 };
    let Some(text_len) = bytes.get(8..start).map(read_little_endian) else { return Ok(None) };
    let Some(text) = bytes[start..].get(..text_len as usize) else { return Ok(None) };
    let dictionary = String::from_utf8_lossy(text).replace('"', "'").replace(' ', "");
    let get_value = |prefix, end| Some(dictionary.split_once(prefix)?.1.split_once(end)?.0);
    if dictionary.contains("'descr':[") {
        return Err(ContainerError::ElementType("record".into()));
    }
    let descriptor = get_value("'descr':'", '\'').ok_or_else(invalid)?;
    let type_code = descriptor.trim_start_matches(['|', '<', '>', '=']);
    let byte_count = match type_code {
        "u1" | "i1" | "b1" => 1,
        "u2" | "i2" if !descriptor.starts_with('>') => 2,
        _ => {
            let byte_order = if descriptor.starts_with('>') { "big-endian " } else { "" };
            let name = format_element_type(type_code);
            return Err(ContainerError::ElementType(format!("{byte_order}{name}")));
        }
    };
    let integers = SampleType::new(Some(Container::Npy), byte_count, type_code.starts_with('i'));
    let mut dimensions = get_value("'shape':(", ')').ok_or_else(invalid)?.split_terminator(',');
    let data_len = dimensions.try_fold(byte_count as u64, |product, dimension| {
        // Python 2 wrote long integers with a suffix.
        product.checked_mul(dimension.trim_end_matches('L').parse().ok()?)
    });
    Ok(Some(Header {
        sample_type: Some(SampleType { is_boolean: type_code == "b1", ..integers }),
        len: start + text.len(),
        data_len: Some(data_len.ok_or_else(invalid)?),
    }))
}

/// Converts a NumPy type code such as `i2` to a name such as `int16`.
fn format_element_type(type_code: &str) -> String {
    let kinds = [('i', "int"), ('u', "uint"), ('f', "float"), ('c', "complex")];
    let name = kinds.into_iter().find_map(|(kind, name)| {
        let byte_count: u8 = type_code.strip_prefix(kind)?.parse().ok()?;
        Some(format!("{name}{}", 8 * u32::from(byte_count)))
    });
    name.unwrap_or_else(|| format!("{type_code:.32?}"))
}

/// The header is the signature and all chunks up to the start of the `data` chunk's content.
fn parse_wav_header(bytes: &[u8]) -> Result<Option<Header>, ContainerError> {
    let invalid = ContainerError::InvalidHeader(Container::Wav);
    if !bytes.starts_with(b"RIFF") {
        let variant = String::from_utf8_lossy(&bytes[..4]);
        return Err(ContainerError::AudioFormat(format!("the {variant} variant of the format")));
    }
    let (mut rest, mut sample_type) = (&bytes[SIGNATURE_BYTES..], None);
    while let Some((chunk_header, content)) = rest.split_at_checked(8) {
        let (id, len) = (&chunk_header[..4], read_little_endian(&chunk_header[4..]));
        if id == b"data" {
            // A recorder that cannot seek writes 0, or a value near 2^31 or 2^32, as the length.
            let is_placeholder = matches!(len, 0 | 0x7fff_0000..=0x8000_0000 | 0xffff_0000..);
            let header = Header {
                sample_type,
                len: bytes.len() - content.len(),
                data_len: (!is_placeholder).then_some(len.into()),
            };
            return if sample_type.is_some() { Ok(Some(header)) } else { Err(invalid) };
        }
        let padded_len = (len as usize).saturating_add(len as usize % 2);
        let Some((content, next)) = content.split_at_checked(padded_len) else { break };
        if id == b"fmt " {
            sample_type = Some(parse_wav_format(content)?);
        }
        rest = next;
    }
    Ok(None)
}

/// Parses the content of a `fmt ` chunk for PCM, A-law or µ-law samples.
fn parse_wav_format(chunk: &[u8]) -> Result<SampleType, ContainerError> {
    const EXTENSIBLE: u32 = 0xfffe;
    let read_field = |offset: usize| {
        let field = chunk.get(offset..offset + 2);
        field.map(read_little_endian).ok_or(ContainerError::InvalidHeader(Container::Wav))
    };
    let encoding = if read_field(0)? == EXTENSIBLE { read_field(24)? } else { read_field(0)? };
    let description = match (encoding, read_field(14)?, read_field(2)?) {
        (_, _, 0) => return Err(ContainerError::InvalidHeader(Container::Wav)),
        (1, bits @ (8 | 16 | 24 | 32), channel_count) | (6 | 7, bits @ 8, channel_count) => {
            let mono = SampleType::new(Some(Container::Wav), bits as usize / 8, bits > 8);
            return Ok(SampleType { channel_count: channel_count as usize, ..mono });
        }
        (1, sample_bits, _) => format!("{sample_bits}-bit integer samples"),
        (3, sample_bits, _) => format!("{sample_bits}-bit floating-point samples"),
        _ => format!("audio in encoding {encoding:#06x}"),
    };
    Err(ContainerError::AudioFormat(description))
}

fn read_little_endian(bytes: &[u8]) -> u32 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte))
}

impl fmt::Display for Container {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Npy => "NPY",
            Self::Wav => "WAV",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLES: &[u8] = b"\x01\x02\x03\x04\x05";

    fn decode_all(input: &[u8], chunk_size: usize) -> Result<Vec<u8>, ContainerError> {
        let (mut decoder, mut samples) = (ContainerDecoder::default(), Vec::new());
        for chunk in input.chunks(chunk_size) {
            samples.extend(&*decoder.decode(chunk)?);
        }
        samples.extend(decoder.finish()?);
        Ok(samples)
    }

    fn build_npy() -> Vec<u8> {
        let dictionary = b"{'descr': '|u1', 'fortran_order': False, 'shape': (5, 1), }\n";
        [b"\x93NUMPY\x01\0", &[dictionary.len() as u8, 0][..], dictionary, SAMPLES].concat()
    }

    fn build_wav() -> Vec<u8> {
        let format = b"fmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0";
        let odd_chunk = b"LIST\x03\0\0\0abc\0";
        [&b"RIFF\0\0\0\0WAVE"[..], format, odd_chunk, b"data\x05\0\0\0", SAMPLES, b"\0", odd_chunk]
            .concat()
    }

    #[test]
    fn samples_do_not_depend_on_chunk_size() {
        let raw = b"RIFF is not followed by WAVE here";
        for chunk_size in 1..100 {
            for input in [&build_npy()[..], &build_wav(), SAMPLES] {
                assert_eq!(decode_all(input, chunk_size).unwrap(), SAMPLES);
            }
            assert_eq!(decode_all(raw, chunk_size).unwrap(), raw);
        }
    }

    #[test]
    fn truncated_input_never_yields_header_bytes() {
        for len in NPY_SIGNATURE.len()..build_npy().len() {
            assert!(decode_all(&build_npy()[..len], 7).is_err());
        }
        for len in SIGNATURE_BYTES..build_wav().len() {
            let samples = decode_all(&build_wav()[..len], 7).unwrap_or_default();
            assert!(SAMPLES.starts_with(&samples));
        }
    }

    #[test]
    fn corrupted_headers_give_one_result_for_any_chunk_size() {
        for input in [build_npy(), build_wav()] {
            for (offset, byte) in (0..input.len()).flat_map(|i| [0, b'9', 255].map(|b| (i, b))) {
                let mut corrupted = input.clone();
                corrupted[offset] = byte;
                assert_eq!(decode_all(&corrupted, 1), decode_all(&corrupted, 1000));
            }
        }
    }
}

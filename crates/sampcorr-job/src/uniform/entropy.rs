//! The `entropy` job: estimates the min-entropy of a source as in NIST SP 800-90B.

use sampcorr::extract::{Assessment, Assessor, Estimate};
use serde::Serialize;

use super::source::SampleDecoder;
use super::summary::{TRUNCATION_NOTE, format_rows, list_unchecked_rows};
use super::{Error, InputFormat, MAX_PIPE_BLOCKS, SourceError, SourceKind};
use crate::text::format_count;

/// The number of samples that SP 800-90B requires.
const REQUIRED_SAMPLES: u64 = 1_000_000;

/// The state of one estimation. Call [`push`](Self::push) until the input ends or
/// [`is_complete`](Self::is_complete) returns `true`, and then call [`finish`](Self::finish).
pub struct Estimation {
    source_name: String,
    decoder: SampleDecoder,
    assessor: Assessor,
    /// The number of further bytes of decoded samples that are assessed.
    remaining_bytes: u64,
}

/// The estimates. It serializes as the JSON report.
#[derive(Serialize)]
pub struct EntropySummary {
    #[serde(flatten)]
    assessment: Assessment,
    /// The limits of the estimates.
    unchecked: Vec<&'static str>,
}

impl Estimation {
    /// Starts an estimation for the source that messages call `source_name`. A file is read to its
    /// end, a pipe for up to 64 blocks, and a device for one.
    ///
    /// # Errors
    /// [`Error::Settings`] if `channel` is given for a `format` other than WAV.
    pub fn new(
        source_name: &str,
        source_kind: SourceKind,
        format: InputFormat,
        channel: Option<usize>,
    ) -> Result<Self, Error> {
        let block_bytes = format.to_input().block_bytes() as u64;
        Ok(Self {
            source_name: source_name.into(),
            decoder: SampleDecoder::new(format, channel)?,
            assessor: Assessor::new(format.to_input()),
            remaining_bytes: match source_kind {
                SourceKind::Finite => u64::MAX,
                SourceKind::Pipe => MAX_PIPE_BLOCKS * block_bytes,
                SourceKind::Device => block_bytes,
            },
        })
    }

    /// Consumes `bytes` of the input.
    ///
    /// # Errors
    /// [`Error::Source`] if they are not in the input format.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let samples =
            self.decoder.decode(bytes).map_err(|error| error.with_name(&self.source_name))?;
        let len = self.remaining_bytes.min(samples.len() as u64);
        self.assessor.push(&samples[..len as usize]);
        self.remaining_bytes -= len;
        Ok(())
    }

    /// Returns `true` if a pipe or a device has supplied all the samples that are assessed.
    pub fn is_complete(&self) -> bool {
        self.remaining_bytes == 0
    }

    /// Ends the input, and returns the estimates.
    ///
    /// # Errors
    /// [`Error::Source`] if the source is empty, truncated or not in the input format.
    pub fn finish(mut self) -> Result<EntropySummary, Error> {
        let (is_truncated, name) = (self.is_complete(), &self.source_name);
        if !is_truncated {
            self.assessor.push(&self.decoder.finish().map_err(|error| error.with_name(name))?);
        }
        let assessment =
            self.assessor.finish().ok_or_else(|| SourceError::Empty.with_name(name))?;
        let mut unchecked = vec![
            "certification: SP 800-90B also requires restart tests and a review of the design",
            "unpredictability: a good pseudo-random generator gets the same estimates as noise",
        ];
        if assessment.symbols_in < REQUIRED_SAMPLES {
            unchecked.push("precision: SP 800-90B requires 1,000,000 samples");
        }
        unchecked.extend(is_truncated.then_some(TRUNCATION_NOTE));
        Ok(EntropySummary { assessment, unchecked })
    }
}

impl EntropySummary {
    /// Formats the report for a terminal.
    pub fn to_text(&self) -> String {
        let Assessment { min_entropy, symbols_in, blocks, alphabet, sample_bits, .. } =
            self.assessment;
        let (sample_count, alphabet) = (format_count(symbols_in), format_count(alphabet as u64));
        let mut text = format!(
            "min-entropy: {min_entropy:.6} bits a sample, estimated from {sample_count} samples of {alphabet} values"
        );
        if blocks > 1 {
            text += &format!(" as the lowest of {blocks} blocks");
        }
        let format_row = |name: &str, samples: &str, bit_string: &str| match sample_bits {
            1 => format!("  {name:<27}{samples:>10}\n"),
            _ => format!("  {name:<27}{samples:>10}{bit_string:>18}\n"),
        };
        text += &format!(
            "\n{}",
            format_row("estimator", "samples", &format!("bit string (x{sample_bits})"))
        );
        for Estimate { name, samples, bit_string } in self.assessment.estimators {
            let [samples, bit_string] = [samples, bit_string]
                .map(|bits| bits.map_or("-".into(), |bits| format!("{bits:.6}")));
            text += &format_row(&name.to_string(), &samples, &bit_string);
        }
        text + &format_rows(list_unchecked_rows(&self.unchecked))
    }
}

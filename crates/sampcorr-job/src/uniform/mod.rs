//! The `uniform` job: extracts uniform bytes or integers from a biased source, and reports on it.
//! The `entropy` job reads the same sources.

mod entropy;
mod error;
mod settings;
mod sink;
mod source;
mod summary;
#[cfg(test)]
mod tests;

use std::time::Duration;
use std::{io, mem};

use sampcorr::extract::{self, Assessor, Extractor, MinEntropy};

pub use self::entropy::{EntropySummary, Estimation};
pub use self::error::{Error, Hint, SettingsError, SourceError};
use self::settings::MAX_SEED_BYTES;
pub use self::settings::{EntropyBound, Keyword, Method, OutputFormat, Settings};
use self::sink::Sink;
pub use self::sink::{OutputSize, ValueWriter, Values};
use self::source::SampleDecoder;
pub use self::source::{InputFormat, check_text_format};
pub use self::summary::Summary;
use self::summary::{ToeplitzSummary, estimate_missing_samples};

/// The time that a pipe or a device may delay the output before a partial block is processed.
const PARTIAL_BLOCK_TIMEOUT: Duration = Duration::from_secs(3);
/// With a count, the number of blocks after which a pipe is treated as endless.
const MAX_PIPE_BLOCKS: u64 = 64;
/// With a count, the total waiting time, from the first block on, after which a pipe is treated as
/// endless.
const MAX_PIPE_WAIT: Duration = Duration::from_secs(10);

/// The type of a source, which determines how much of it is folded into a counted output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    /// A regular file, a terminal or data in memory. It is read to its end.
    Finite,
    /// A stream that may or may not end. It is read to its end, or until the count is reached and
    /// it has supplied 64 blocks or, after the first, caused 10 seconds of waiting.
    Pipe,
    /// A character device. It is read in whole blocks until the count is reached.
    Device,
}

/// The state of one extraction.
///
/// Call [`push`](Self::push) and [`drain`](Self::drain) in turn until the input ends or
/// [`is_complete`](Self::is_complete) returns `true`, and then call [`finish`](Self::finish).
pub struct Extraction {
    source_name: String,
    source_kind: SourceKind,
    settings: Settings,
    decoder: SampleDecoder,
    /// While `pending_hash` is set, an extractor that receives no samples.
    extractor: Extractor,
    pending_hash: Option<PendingHash>,
    toeplitz: Option<ToeplitzSummary>,
    sink: Sink,
    /// The number of blocks whose output has gone to `sink`.
    block_count: u64,
    total_wait: Duration,
    wait_since_last_block: Duration,
}

/// A Toeplitz hash whose bound or sample size depends on the start of the source.
struct PendingHash {
    seed: Vec<u8>,
    /// The decoded samples so far.
    samples: Vec<u8>,
}

impl Extraction {
    /// Starts an extraction from the source that messages call `source_name`. `read_seed` is given
    /// if the user supplied a seed, and returns up to the requested number of its bytes.
    ///
    /// # Errors
    /// [`Error::Settings`] if `settings` or the seed are invalid, and [`Error::Io`] if `read_seed`
    /// fails.
    pub fn new(
        source_name: &str,
        source_kind: SourceKind,
        mut settings: Settings,
        read_seed: Option<impl FnOnce(u64) -> io::Result<Vec<u8>>>,
    ) -> Result<Self, Error> {
        settings.validate(read_seed.is_some())?;
        settings.count = settings.effective_count();
        let method = settings.get_exact_method().unwrap_or(extract::Method::Auto);
        let mut extraction = Self {
            source_name: source_name.into(),
            source_kind,
            sink: Sink::new(settings.range.clone(), settings.count, settings.output_format),
            decoder: SampleDecoder::new(settings.input, settings.channel)?,
            extractor: create_extractor(&settings, method),
            settings,
            pending_hash: None,
            toeplitz: None,
            block_count: 0,
            total_wait: Duration::ZERO,
            wait_since_last_block: Duration::ZERO,
        };
        let Some(read_seed) = read_seed else { return Ok(extraction) };
        match extraction.settings.min_entropy {
            Some(EntropyBound::Given(bits)) if extraction.settings.input != InputFormat::Wav => {
                let bound = extraction.settings.build_bound(bits, None)?;
                extraction
                    .start_hash(bound, &read_seed(extraction.settings.count_seed_bytes(bound))?)?;
            }
            _ => {
                let seed = read_seed(MAX_SEED_BYTES)?;
                extraction.pending_hash = Some(PendingHash { seed, samples: Vec::new() });
            }
        }
        Ok(extraction)
    }

    /// Consumes `bytes` of the input. Binary samples may be wrapped in an NPY or WAV container.
    ///
    /// # Errors
    /// [`Error::Source`] if `bytes` are not in the input format or a sample is outside the
    /// alphabet, and [`Error::Settings`] if a hash that depends on the source is invalid.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let samples = self.decoder.decode(bytes).map_err(|error| self.wrap_error(error))?;
        self.push_samples(&samples, false)
    }

    /// Makes the next [`drain`](Self::drain) wait for all blocks that are being processed. Call it
    /// when no further input is available yet.
    pub fn pause(&mut self) {
        self.extractor.pause();
    }

    /// Records that reading the source blocked for `duration`. A slow source is processed in
    /// partial blocks, except that a counted output always uses at least one full block.
    pub fn record_wait(&mut self, duration: Duration) {
        if self.extractor.has_started_block() {
            self.total_wait += duration;
        }
        self.wait_since_last_block += duration;
        let allows_partial_blocks = match (self.source_kind, self.settings.count) {
            (SourceKind::Finite, _) => false,
            (_, None) => true,
            (_, Some(_)) => self.is_endless() && self.extractor.has_started_block(),
        };
        if allows_partial_blocks
            && self.wait_since_last_block > PARTIAL_BLOCK_TIMEOUT
            && self.extractor.flush_partial_block()
        {
            self.wait_since_last_block = Duration::ZERO;
        }
    }

    /// Returns `true` if the source is endless and has supplied enough for the count.
    pub fn is_complete(&self) -> bool {
        self.is_endless() && self.sink.has_reached_count()
    }

    /// Passes the values that are final to `writer`.
    ///
    /// # Errors
    /// [`Error::Source`] if a block fails a health check, and [`Error::Io`] if `writer` fails.
    pub fn drain(&mut self, writer: ValueWriter) -> Result<(), Error> {
        while !self.is_complete()
            && let Some(bits) =
                self.extractor.next_output().map_err(|error| self.wrap_extractor_error(error))?
        {
            self.sink.write(&bits, writer)?;
            self.block_count += 1;
            self.wait_since_last_block = Duration::ZERO;
        }
        Ok(())
    }

    /// Ends the input, passes the remaining values to `writer`, and returns the report.
    ///
    /// # Errors
    /// As for [`drain`](Self::drain), and [`Error::Source`] if the source is empty or too short.
    pub fn finish(&mut self, writer: ValueWriter) -> Result<Summary, Error> {
        if !self.is_complete() {
            let samples = self.decoder.finish().map_err(|error| self.wrap_error(error))?;
            self.push_samples(&samples, true)?;
            self.extractor.end_input();
            self.drain(writer)?;
        }
        let is_truncated = self.source_kind == SourceKind::Pipe && !self.extractor.is_exhausted();
        let report = self.extractor.report();
        self.sink.finish(report, writer)?;
        let (written, requested) = (self.sink.written(), self.settings.count);
        if written.count >= requested.unwrap_or(1) {
            let toeplitz = self.toeplitz.clone();
            return Ok(Summary::new(&self.settings, report, written, toeplitz, is_truncated));
        }
        Err(self.wrap_error(match report.symbols_in {
            0 => SourceError::Empty,
            sample_count => {
                let required = OutputSize { count: requested.unwrap_or(1), ..written };
                let (method, toeplitz) = (self.settings.method, self.toeplitz.as_ref());
                let missing_samples = estimate_missing_samples(method, toeplitz, report, &required);
                SourceError::TooShort {
                    sample_count,
                    available: self.sink.available(),
                    requested,
                    missing_samples,
                }
            }
        }))
    }

    /// Returns the size of the output so far, and the number of samples that it came from.
    pub fn progress(&self) -> (OutputSize, u64) {
        (self.sink.written(), self.extractor.report().symbols_in)
    }

    /// Passes `samples` to the extractor, or buffers them until a pending hash can start.
    fn push_samples(&mut self, samples: &[u8], has_ended: bool) -> Result<(), Error> {
        // A Markov chain can fit such bytes well enough to pass. A hash needs no model.
        if self.settings.method != Method::Toeplitz && self.decoder.resembles_16_bit_samples() {
            return Err(self.wrap_error(SourceError::WideSamples));
        }
        let Some(pending) = &mut self.pending_hash else {
            return self.extractor.push(samples).map_err(|error| self.wrap_extractor_error(error));
        };
        pending.samples.extend_from_slice(samples);
        let (input, len) = (self.settings.input.to_input(), pending.samples.len());
        let min_entropy = match self.settings.min_entropy {
            _ if len == 0 => return Ok(()),
            Some(EntropyBound::Given(bits)) => bits,
            _ if len < 2 * input.block_bytes() && !has_ended => return Ok(()),
            // This is the first block of the `entropy` job.
            _ => {
                let mut assessor = Assessor::new(input);
                assessor.push(
                    &pending.samples
                        [..if len < 2 * input.block_bytes() { len } else { input.block_bytes() }],
                );
                let estimate = assessor.finish().map(|assessment| assessment.min_entropy);
                estimate
                    .filter(|&bits| bits > 0.0)
                    .ok_or_else(|| SourceError::NoEntropy.with_name(&self.source_name))?
            }
        };
        let (seed, samples) = (mem::take(&mut pending.seed), mem::take(&mut pending.samples));
        self.start_hash(
            self.settings.build_bound(min_entropy, self.decoder.get_sample_range())?,
            &seed,
        )?;
        self.push_samples(&samples, has_ended)
    }

    fn start_hash(&mut self, bound: MinEntropy, seed: &[u8]) -> Result<(), SettingsError> {
        let hash = self.settings.build_toeplitz(bound, seed)?;
        self.toeplitz = Some(ToeplitzSummary::new(&hash, self.settings.security_bits()));
        self.extractor = create_extractor(&self.settings, extract::Method::Toeplitz(hash));
        self.pending_hash = None;
        Ok(())
    }

    fn is_endless(&self) -> bool {
        match self.source_kind {
            SourceKind::Finite => false,
            SourceKind::Pipe => {
                self.block_count >= MAX_PIPE_BLOCKS || self.total_wait > MAX_PIPE_WAIT
            }
            SourceKind::Device => true,
        }
    }

    fn wrap_error(&self, error: SourceError) -> Error {
        error.with_name(&self.source_name)
    }

    fn wrap_extractor_error(&self, error: extract::Error) -> Error {
        let hint = Hint::from_error(&error, &self.settings);
        self.wrap_error(SourceError::Extractor { error, hint })
    }
}

fn create_extractor(settings: &Settings, method: extract::Method) -> Extractor {
    let mut extractor = Extractor::new(settings.input.to_input(), method);
    if let Some(alphabet) = settings.effective_alphabet() {
        extractor = extractor.with_alphabet(alphabet);
    }
    if settings.count.is_some() { extractor.for_fold() } else { extractor }
}

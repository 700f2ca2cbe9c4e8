//! Extraction from a stream of any length, checked block by block.

mod block;
mod report;
mod splitter;

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

pub use report::Report;

use self::block::{Block, BlockError};
use self::splitter::BlockSplitter;
use super::health::{OutputMonitor, RepetitionDetector};
use super::{Bits, Die, Error, Fold, Symbols, Toeplitz};
use crate::cpu::vectorized;

/// The minimum number of samples in a block that [`Extractor::flush_partial_block`] closes.
const MIN_PARTIAL_BLOCK_SAMPLES: usize = 1 << 14;

/// The format of the samples in the bytes that an [`Extractor`] consumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// Eight samples in a byte, the most significant bit first.
    Bits,
    /// One sample in a byte.
    Bytes,
    /// One little-endian `i64` in eight bytes; see [`Extractor::push_numbers`].
    Numbers,
}

impl Input {
    /// Returns the number of samples in a full block.
    pub fn block_len(self) -> usize {
        if self == Self::Bits { 1 << 23 } else { 1 << 20 }
    }

    /// Returns the number of bytes in a full block.
    pub fn block_bytes(self) -> usize {
        self.block_len() * self.sample_bits() / 8
    }

    pub(super) fn to_symbols(self, bytes: &[u8]) -> Symbols {
        match self {
            Self::Bits => Symbols::from(Bits::from_bytes(bytes)),
            Self::Bytes => Symbols::from_bytes(bytes),
            Self::Numbers => Symbols::from_samples(bytes.as_chunks().0, i64::from_le_bytes),
        }
    }

    fn sample_bits(self) -> usize {
        match self {
            Self::Bits => 1,
            Self::Bytes => 8,
            Self::Numbers => 64,
        }
    }

    pub(super) fn count_samples(self, bytes: &[u8]) -> u64 {
        8 * bytes.len() as u64 / self.sample_bits() as u64
    }
}

/// The extraction method of an [`Extractor`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Method {
    /// Fits a Markov model with drift, and extracts exactly under it.
    Auto,
    /// Like `Auto`, but at a given order. A source with a significantly higher order is refused.
    Markov {
        /// The number of earlier samples that a sample may depend on.
        order: usize,
    },
    /// Compares disjoint pairs of samples. A source with memory is refused.
    VonNeumann,
    /// Hashes with a seed. A source that contradicts the min-entropy bound is refused.
    Toeplitz(Toeplitz),
}

/// The sample indices of a block in the thread pool, and the channel for its result.
type RunningBlock = (Range<u64>, Receiver<Result<Block, BlockError>>);

/// Converts a stream of samples into uniform bits, and stops at the first failed health check.
///
/// The input is split into blocks of 2^20 samples, or 2^23 packed bits, which are processed in
/// Rayon's pool. The output of a block is returned only when the next block has passed too, so a
/// fault that starts too late in a block to be detected there still withholds it. Memory is
/// constant if [`next_output`](Self::next_output) is called after each push until it returns
/// `None`. The output depends neither on the sizes of the pushes nor on the number of threads.
pub struct Extractor {
    method: Arc<Method>,
    input: Input,
    /// The format of the samples in `splitter`. Numbers are stored as bytes while they all fit.
    storage_format: Input,
    alphabet: Option<RangeInclusive<i64>>,
    splitter: BlockSplitter,
    pushed_count: u64,
    started_blocks: u64,
    started_samples: u64,
    running: VecDeque<RunningBlock>,
    /// The block whose output is released when the next block passes.
    withheld: Option<Block>,
    /// Whether `next_output` waits for all running blocks, because no more input is available.
    is_paused: bool,
    has_ended: bool,
    is_folded: bool,
    repetition_detector: RepetitionDetector,
    output_monitor: OutputMonitor,
    report: Report,
    failure: Option<Error>,
}

impl Extractor {
    /// Creates an extractor that applies `method` to samples in the format `input`.
    pub fn new(input: Input, method: Method) -> Self {
        let alignment = match &method {
            Method::Toeplitz(toeplitz) => toeplitz.block(),
            _ => 64,
        };
        let may_narrow = input == Input::Numbers && !matches!(method, Method::Toeplitz(_));
        let storage_format = if may_narrow { Input::Bytes } else { input };
        let bytes = |samples| samples * storage_format.sample_bits() / 8;
        Self {
            method: Arc::new(method),
            input,
            storage_format,
            alphabet: None,
            splitter: BlockSplitter::new(bytes(input.block_len()), bytes(alignment)),
            pushed_count: 0,
            started_blocks: 0,
            started_samples: 0,
            running: VecDeque::new(),
            withheld: None,
            is_paused: false,
            has_ended: false,
            is_folded: false,
            repetition_detector: RepetitionDetector::default(),
            output_monitor: OutputMonitor::default(),
            report: Report::default(),
            failure: None,
        }
    }

    /// Makes a byte or a number outside `alphabet` an error.
    ///
    /// [`Method::Toeplitz`] hashes only the low `sample_bits` bits of each number, so those must
    /// distinguish all values of `alphabet`.
    pub fn with_alphabet(self, alphabet: RangeInclusive<i64>) -> Self {
        Self { alphabet: Some(alphabet), ..self }
    }

    /// Declares that the output goes to a [`Fold`]. [`Method::Toeplitz`] then lets the last samples
    /// affect the output even if they are too few to yield bits of their own.
    pub fn for_fold(self) -> Self {
        Self { is_folded: true, ..self }
    }

    /// Consumes `bytes`, which must be complete samples in the extractor's [`Input`] format.
    ///
    /// # Errors
    /// [`Error::OutsideAlphabet`] for an invalid sample, and [`Error::SampleSize`] if a Toeplitz
    /// hash expects another sample size.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let input = self.input;
        if let Method::Toeplitz(toeplitz) = &*self.method {
            let (hashed, found) = (toeplitz.min_entropy().sample_bits(), input.sample_bits());
            if hashed != found && !(input == Input::Numbers && hashed % 8 == 0 && hashed < found) {
                return Err(Error::SampleSize { hashed, found });
            }
        }
        match input {
            Input::Bits => Ok(()),
            Input::Bytes => self.check_alphabet(bytes.iter().map(|&byte| byte.into())),
            Input::Numbers => {
                self.check_alphabet(bytes.as_chunks().0.iter().map(|&b| i64::from_le_bytes(b)))
            }
        }?;
        self.pushed_count += input.count_samples(bytes);
        self.store_samples(bytes);
        self.is_paused = false;
        Ok(())
    }

    /// Consumes `numbers`. The input format must be [`Input::Numbers`].
    ///
    /// # Errors
    /// As for [`push`](Self::push).
    pub fn push_numbers(&mut self, numbers: &[i64]) -> Result<(), Error> {
        self.push(numbers.iter().map(|n| n.to_le_bytes()).collect::<Vec<_>>().as_flattened())
    }

    /// Makes [`next_output`](Self::next_output) wait for all running blocks, until the next push.
    /// Call it when no further input is available yet.
    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    /// Pauses, and closes the buffered samples as shorter blocks, for a source that is too slow to
    /// fill one. Shorter blocks have less sensitive checks, and change the output. Returns `false`
    /// if too few samples are buffered.
    pub fn flush_partial_block(&mut self) -> bool {
        self.pause();
        self.splitter
            .close_partial_blocks(MIN_PARTIAL_BLOCK_SAMPLES * self.storage_format.sample_bits() / 8)
    }

    /// Ends the input, so that [`next_output`](Self::next_output) returns all remaining output.
    pub fn end_input(&mut self) {
        self.splitter.close_last_block();
        self.has_ended = true;
    }

    /// Returns the output of the next block, or `None` if that needs more input.
    ///
    /// # Errors
    /// [`Error::Refused`] if a health check fails, and [`Error::Order`] if the order is too high
    /// for the alphabet. All later calls return the same error.
    pub fn next_output(&mut self) -> Result<Option<Bits>, Error> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let checked =
            self.next_checked_block().inspect_err(|error| self.failure = Some(error.clone()))?;
        Ok(checked.map(|block| {
            self.report.add_block(&block);
            block.output
        }))
    }

    /// Ends the input, and returns all remaining output with the report.
    ///
    /// # Errors
    /// As for [`next_output`](Self::next_output).
    pub fn finish(mut self) -> Result<(Bits, Report), Error> {
        self.end_input();
        let mut remaining = Bits::new();
        while let Some(bits) = self.next_output()? {
            remaining.append(&bits);
        }
        Ok((remaining, self.report))
    }

    /// Ends the input, and folds all remaining output into `count` bytes, so that every sample
    /// affects the result. See [`Fold`].
    ///
    /// # Errors
    /// [`Error::TooShort`] if the input yields fewer than `count` bytes, and the errors of
    /// [`finish`](Self::finish).
    ///
    /// # Examples
    /// ```
    /// use rand::{RngExt, SeedableRng};
    /// use sampcorr::extract::{Extractor, Input, Method};
    ///
    /// let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    /// let flips: Vec<u8> = (0..10_000).map(|_| rng.random_bool(0.7).into()).collect();
    ///
    /// let mut extractor = Extractor::new(Input::Bytes, Method::Auto);
    /// extractor.push(&flips)?;
    /// let (key, report) = extractor.finish_bytes(32)?;
    /// assert_eq!((key.len(), report.symbols_in), (32, 10_000));
    /// # Ok::<(), sampcorr::extract::Error>(())
    /// ```
    pub fn finish_bytes(self, count: u64) -> Result<(Vec<u8>, Report), Error> {
        let (mut bits, report) = self.for_fold().finish()?;
        let (mut fold, bytes) = (Fold::for_bytes(count), bits.take_bytes());
        let unfolded = fold.push(&bytes);
        let too_short = Error::TooShort { available: bytes.len() as u64, requested: count };
        Ok(([unfolded, &fold.finish(&bits, &report).ok_or(too_short)?].concat(), report))
    }

    /// Like [`finish_bytes`](Self::finish_bytes), but returns `count` rolls of `die`.
    ///
    /// # Errors
    /// [`Error::TooShort`] if the input yields fewer than `count` rolls, and the errors of
    /// [`finish`](Self::finish).
    pub fn finish_rolls(self, mut die: Die, count: u64) -> Result<(Vec<u64>, Report), Error> {
        let (bits, report) = self.for_fold().finish()?;
        let (mut fold, mut output, mut available) = (Fold::for_rolls(count, &die), Vec::new(), 0);
        let mut consume = |rolls: &[u64]| {
            available += rolls.len() as u64;
            output.extend(fold.push(rolls));
        };
        die.roll_in_batches(&bits).for_each(|rolls| consume(&rolls));
        let mut last_rolls = Vec::new();
        die.finish(&mut last_rolls);
        consume(&last_rolls);
        let too_short = Error::TooShort { available, requested: count };
        output.extend(fold.finish(&die, &report).ok_or(too_short)?);
        Ok((output, report))
    }

    /// Returns `true` if the input has ended and the output of all samples has been taken.
    pub fn is_exhausted(&self) -> bool {
        self.has_ended && self.report.symbols_in == self.pushed_count
    }

    /// Returns `true` once the checks of the first block have started.
    pub fn has_started_block(&self) -> bool {
        self.started_blocks > 0
    }

    /// Returns the statistics of the blocks whose output has been returned.
    pub fn report(&self) -> &Report {
        &self.report
    }

    fn store_samples(&mut self, mut bytes: &[u8]) {
        while self.storage_format != self.input && !bytes.is_empty() {
            let mut narrow = [0; 1 << 12];
            let numbers = bytes.as_chunks().0;
            let numbers = &numbers[..numbers.len().min(narrow.len())];
            let combined_bits = vectorized!(_ => {
                let numbers = numbers.iter().map(|&number| u64::from_le_bytes(number));
                narrow.iter_mut().zip(numbers.clone()).for_each(|(byte, n)| *byte = n as u8);
                numbers.fold(0, |bits, number| bits | number)
            });
            if combined_bits > u8::MAX.into() || numbers.is_empty() {
                self.splitter.widen_to_i64();
                self.storage_format = self.input;
            } else {
                self.splitter.push(&narrow[..numbers.len()]);
                bytes = &bytes[8 * numbers.len()..];
            }
        }
        if self.storage_format == self.input {
            self.splitter.push(bytes);
        }
    }

    fn check_alphabet(&self, samples: impl Iterator<Item = i64>) -> Result<(), Error> {
        let Some(alphabet) = self.alphabet.clone() else { return Ok(()) };
        match samples.zip(self.pushed_count + 1..).find(|(value, _)| !alphabet.contains(value)) {
            Some((value, position)) => Err(Error::OutsideAlphabet { position, value, alphabet }),
            None => Ok(()),
        }
    }

    fn next_checked_block(&mut self) -> Result<Option<Block>, Error> {
        let max_running = rayon::current_num_threads().min(8) + 2;
        loop {
            while self.running.len() < max_running
                && let Some(bytes) = self.splitter.pop()
            {
                self.start_block(bytes);
            }
            let should_wait = self.is_paused || self.has_ended || self.running.len() == max_running;
            let Some((samples, result)) = should_wait.then(|| self.running.pop_front()).flatten()
            else {
                return Ok(self.withheld.take_if(|_| self.has_ended));
            };
            let result = result.recv().expect("a job sends its result");
            match result.and_then(|block| self.check_across_blocks(block, samples.start)) {
                Ok(None) => {}
                Ok(checked) => return Ok(checked),
                Err(BlockError::Source(fault)) => return Err(Error::Refused { fault, samples }),
                Err(BlockError::Usage(error)) => return Err(error),
            }
        }
    }

    fn start_block(&mut self, bytes: Vec<u8>) {
        let (index, start, order) = (self.started_blocks, self.started_samples, self.report.order);
        self.started_blocks += 1;
        self.started_samples += self.storage_format.count_samples(&bytes);
        let (method, input, is_folded) =
            (Arc::clone(&self.method), self.storage_format, self.is_folded);
        let (sender, receiver) = mpsc::channel();
        self.running.push_back((start..self.started_samples, receiver));
        // The send fails if the extractor has been dropped.
        let job =
            move || drop(sender.send(Block::new(&bytes, input, index, order, &method, is_folded)));
        // A pool thread runs the job itself, because waiting for it could deadlock.
        if rayon::current_thread_index().is_some() { job() } else { rayon::spawn(job) }
    }

    /// Runs the checks that span blocks on `block`, which begins at sample `start`, and returns the
    /// previous block.
    fn check_across_blocks(
        &mut self,
        mut block: Block,
        start: u64,
    ) -> Result<Option<Block>, BlockError> {
        self.repetition_detector.check(&block.fingerprints, start)?;
        // Memory detected in one block may have started in the previous one, and may go undetected
        // in the next.
        self.report.order = self.report.order.max(block.model.order);
        for block in self.withheld.iter_mut().chain([&mut block]) {
            if matches!(*self.method, Method::Auto) {
                block.raise_order(self.report.order);
            }
            block.parity_biases.as_ref().map_err(Clone::clone)?;
        }
        self.output_monitor.check(block.parity_biases.as_ref().map_err(Clone::clone)?)?;
        Ok(self.withheld.replace(block))
    }
}

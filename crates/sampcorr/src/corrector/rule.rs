//! The driver for correctors that compute each output from a few samples.
//!
//! Such a corrector implements [`SamplingRule`], which this module runs for single draws and for
//! batches. A batch's outputs do not depend on the sizes of the source's reads.

use super::corrected::OutputSampler;
use super::oracle::{CHUNK_SIZE, all_in_domain};
use super::{Corrected, Counted, Error, Guarantee, Sampler, Source, Spent};
use crate::cpu::vectorized;
use crate::law::random_source::{BitwiseSource, RandomSource, WordwiseSource};
use crate::law::{Coins, Histogram, check_same_domain};

/// A source whose samples are counted and checked against the domain.
pub(super) type Input<'a> = Counted<Source<'a>>;

/// Wraps `source`, after checking that its domain size is `guarantee.n`.
pub(super) fn wrap_source<'a>(
    guarantee: &Guarantee,
    source: Source<'a>,
) -> Result<Input<'a>, Error> {
    check_same_domain(guarantee.n, source.domain())?;
    Ok(Counted::new(source))
}

/// Implements [`Corrector`](super::Corrector) for a `$corrector` that has a `guarantee` field and no
/// setup. `$create_rule` maps a reference to it to its [`SamplingRule`].
macro_rules! impl_corrector_without_setup {
    ($corrector:ty, $create_rule:expr) => {
        impl $crate::corrector::Corrector for $corrector {
            fn guarantee(&self) -> &$crate::corrector::Guarantee {
                &self.guarantee
            }

            fn attach_boxed<'a>(
                &self,
                source: $crate::corrector::Source<'a>,
                random_bits: $crate::law::Coins,
            ) -> Result<$crate::corrector::Corrected<'a>, $crate::corrector::Error> {
                let input = $crate::corrector::rule::wrap_source(&self.guarantee, source)?;
                Ok($create_rule(self).into_corrected(&self.guarantee, input, random_bits))
            }
        }
    };
}
pub(super) use impl_corrector_without_setup;

/// The reason that a rule could not complete an output.
pub(super) enum StepError {
    NoSample,
    GaveUp,
}

/// The input of a rule.
pub(super) trait SampleReader {
    fn read_sample(&mut self) -> Result<u64, StepError>;

    /// Returns the next sample if `is_needed`, and an arbitrary item otherwise. A batch consumes
    /// the sample in both cases, which keeps input and output indices aligned.
    #[inline(always)]
    fn read_sample_if(&mut self, _is_needed: bool) -> Result<u64, StepError> {
        self.read_sample()
    }
}

/// The algorithm that computes one output.
pub(super) trait SamplingRule: Sized {
    /// A rule that uses random bits must read at most one sample per output, so that an output
    /// never has to be restarted after consuming bits.
    const USES_RANDOM_BITS: bool = false;

    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        rng: &mut impl RandomSource,
    ) -> Result<u64, StepError>;

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error>;

    /// The minimum number of samples per output of a batch, which bounds the read-ahead.
    fn min_queries(&self) -> usize {
        1
    }

    fn fixed_distribution(&self) -> Option<&Histogram> {
        None
    }

    /// Writes as many outputs to `items` as `samples` allows, and returns the numbers of samples
    /// consumed and outputs written. An incomplete output consumes no samples.
    #[inline(always)]
    fn generate_batch(
        &self,
        samples: &[u64],
        random_bits: &mut Coins,
        items: &mut [u64],
    ) -> (usize, usize) {
        let (mut remaining, mut output_count) = (samples, 0);
        while output_count < items.len() && !(Self::USES_RANDOM_BITS && remaining.is_empty()) {
            let mut reader = remaining;
            let Ok(item) = self.generate_output(&mut reader, &mut WordwiseSource(random_bits))
            else {
                break;
            };
            (items[output_count], remaining) = (item, reader);
            output_count += 1;
        }
        (samples.len() - remaining.len(), output_count)
    }

    /// Like [`generate_batch`](Self::generate_batch), for `samples` that may be outside `0..n`. If
    /// one is, returns `(0, 0)`, and a later read reports the error.
    #[inline(always)]
    fn generate_batch_checked(
        &self,
        n: u64,
        samples: &[u64],
        random_bits: &mut Coins,
        items: &mut [u64],
    ) -> (usize, usize) {
        let chunk = &samples[..samples.len().min(CHUNK_SIZE)];
        if all_in_domain(chunk, n) {
            self.generate_batch(chunk, random_bits, items)
        } else {
            (0, 0)
        }
    }

    fn into_corrected<'a>(
        self,
        guarantee: &Guarantee,
        input: Input<'a>,
        random_bits: Coins,
    ) -> Corrected<'a>
    where
        Self: 'a,
    {
        let reader = BufferedReader {
            input,
            samples: Vec::new(),
            position: 0,
            end: 0,
            read_ahead: None,
            pending_error: None,
        };
        Corrected::new(guarantee.clone(), RuleSampler { rule: self, reader, random_bits })
    }
}

impl SampleReader for &[u64] {
    #[inline(always)]
    fn read_sample(&mut self) -> Result<u64, StepError> {
        self.split_off_first().copied().ok_or(StepError::NoSample)
    }
}

/// A reader that blocks on the source when its buffer is empty.
struct BufferedReader<'a> {
    input: Input<'a>,
    /// `samples[position..end]` have been read but not consumed.
    samples: Vec<u64>,
    position: usize,
    end: usize,
    /// The number of further samples that the current batch needs; `None` during a single draw.
    read_ahead: Option<usize>,
    pending_error: Option<Error>,
}

impl BufferedReader<'_> {
    fn next_buffered(&mut self) -> Result<u64, Error> {
        if self.position == self.end {
            let Some(read_ahead) = self.read_ahead else { return self.input.draw() };
            self.samples.resize(CHUNK_SIZE, 0);
            let count = self.input.read(&mut self.samples[..=read_ahead.min(CHUNK_SIZE - 1)])?;
            (self.position, self.end) = (0, count);
            if count == 0 {
                return Err(Error::Ended);
            }
        }
        self.position += 1;
        Ok(self.samples[self.position - 1])
    }

    fn generate_output(
        &mut self,
        rule: &impl SamplingRule,
        rng: &mut impl RandomSource,
    ) -> Result<u64, Error> {
        rule.generate_output(self, rng)
            .map_err(|_| self.pending_error.take().unwrap_or(Error::GaveUp))
    }
}

impl SampleReader for BufferedReader<'_> {
    fn read_sample(&mut self) -> Result<u64, StepError> {
        self.next_buffered().map_err(|error| {
            self.pending_error = Some(error);
            StepError::NoSample
        })
    }

    fn read_sample_if(&mut self, is_needed: bool) -> Result<u64, StepError> {
        if is_needed || self.read_ahead.is_some() { self.read_sample() } else { Ok(0) }
    }
}

struct RuleSampler<'a, R> {
    rule: R,
    reader: BufferedReader<'a>,
    random_bits: Coins,
}

impl<R: SamplingRule> OutputSampler for RuleSampler<'_, R> {
    fn draw(&mut self) -> Result<u64, Error> {
        self.reader.read_ahead = None;
        self.reader.generate_output(&self.rule, &mut BitwiseSource(&mut self.random_bits))
    }

    /// Blocks for the first output only, so that no output is delayed while a pipe is idle.
    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
        let Self { rule, reader, random_bits } = self;
        let (read_ahead, is_buffered) =
            ((items.len() - 1) * rule.min_queries(), reader.input.has_buffered());
        reader.read_ahead = Some(if is_buffered { 0 } else { read_ahead });
        items[0] = reader.generate_output(rule, &mut WordwiseSource(random_bits))?;
        if reader.position < reader.end || !is_buffered {
            let (samples, items) = (&reader.samples[reader.position..reader.end], &mut items[1..]);
            let (consumed_count, output_count) =
                vectorized!(_ => rule.generate_batch(samples, random_bits, items));
            reader.position += consumed_count;
            return Ok(1 + output_count);
        }
        let (n, mut output_count) = (reader.input.domain(), 1);
        reader.input.consume_buffered(read_ahead, |samples| {
            let items = &mut items[output_count..];
            let (consumed_count, batch_count) =
                vectorized!(_ => rule.generate_batch_checked(n, samples, random_bits, items));
            output_count += batch_count;
            consumed_count
        });
        Ok(output_count)
    }

    fn spent(&self) -> Spent {
        Spent { queries: self.reader.input.queries(), bits: self.random_bits.spent() }
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        self.rule.compute_distribution(input)
    }

    fn fixed_distribution(&self) -> Option<&Histogram> {
        self.rule.fixed_distribution()
    }
}

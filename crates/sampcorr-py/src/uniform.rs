//! The binding of the `uniform` and `entropy` jobs.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use arrow_buffer::ToByteSlice;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use sampcorr_io::integers::Reader;
use sampcorr_job::text::OptionName;
use sampcorr_job::uniform::{self as job, EntropyBound, Error, Keyword, SourceKind, Values};

use crate::error::Refused;
use crate::numpy_buffer::NumpyBuffer;
use crate::option_syntax::format_option;
use crate::run::{self, ExecutionMode};
use crate::to_json;

/// The number of bytes pushed between two checks for cancellation.
const CHUNK_BYTES: usize = 1 << 18;
const SOURCE_NAME: &str = "the data";

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    input: String,
    channel: Option<usize>,
    output_format: String,
    method: String,
    range: Option<(i128, i128)>,
    count: Option<u64>,
    order: Option<usize>,
    alphabet: Option<(i64, i64)>,
    min_entropy: Option<f64>,
    estimates_min_entropy: bool,
    security: Option<u32>,
    block: Option<usize>,
    /// `finite`, `pipe` or `device`.
    source_kind: String,
}

/// The state is `None` while a worker thread owns it, and after an error.
#[pyclass(module = "sampcorr._native")]
pub struct Extraction(Mutex<Option<State>>);

struct State {
    job: job::Extraction,
    /// Packed bytes, or 64-bit integers in native byte order.
    output: Vec<u8>,
    pushed_bytes: usize,
    alphabet: Option<RangeInclusive<i64>>,
    has_count: bool,
    source_kind: SourceKind,
    /// The end of the last push, when the caller started to read the next chunk.
    read_start: Instant,
}

#[pymethods]
impl Extraction {
    #[new]
    fn new(settings: Settings, read_seed: Option<Bound<PyAny>>) -> PyResult<Self> {
        let Settings { channel, count, order, security, block, .. } = settings;
        let input = parse_keyword(OptionName::Input, &settings.input)?;
        let output_format = parse_keyword(OptionName::OutputFormat, &settings.output_format)?;
        let method = parse_keyword(OptionName::Method, &settings.method)?;
        let source_kind = parse_source_kind(&settings.source_kind);
        let estimated = settings.estimates_min_entropy.then_some(EntropyBound::Estimated);
        let min_entropy = settings.min_entropy.map(EntropyBound::Given).or(estimated);
        let range = settings.range.map(|(start, end)| start..=end);
        let alphabet = settings.alphabet.map(|(start, end)| start..=end);
        let settings = job::Settings {
            input,
            channel,
            output_format,
            method,
            range,
            count,
            order,
            alphabet,
            min_entropy,
            security,
            block,
        };
        let (has_count, alphabet) =
            (settings.effective_count().is_some(), settings.alphabet.clone());
        let read_seed = read_seed.map(|read| {
            move |max_bytes: u64| {
                read.call1((max_bytes,)).and_then(|seed| seed.extract()).map_err(io::Error::other)
            }
        });
        let job = run::catch_panic(|| {
            job::Extraction::new(SOURCE_NAME, source_kind, settings, read_seed)
                .map_err(convert_error)
        })?;
        let read_start = Instant::now();
        let state = State {
            job,
            output: Vec::new(),
            pushed_bytes: 0,
            alphabet,
            has_count,
            source_kind,
            read_start,
        };
        Ok(Self(Some(state).into()))
    }

    /// Consumes `data`, which is samples or, if `text` is true, their decimal text. Returns `true`
    /// if no further input is needed.
    fn push(&mut self, py: Python, data: NumpyBuffer<u8>, text: bool) -> PyResult<bool> {
        self.run_task(py, data.0.len(), move |state, cancelled| {
            if state.has_count {
                state.job.record_wait(state.read_start.elapsed());
            }
            if text && state.pushed_bytes == data.0.len() {
                job::check_text_format(SOURCE_NAME, &data.0, state.alphabet.as_ref())
                    .map_err(convert_error)?;
            }
            // One large reservation gets huge pages, and uses no memory until it is written.
            state.output.reserve(if state.has_count { 0 } else { data.0.len() });
            push_in_chunks(&data.0, text, cancelled, |chunk| {
                state.job.push(chunk).map_err(convert_error)?;
                state.drain()?;
                Ok(state.job.is_complete())
            })?;
            if state.has_count && state.source_kind != SourceKind::Finite {
                // The blocks in progress may be enough, and the next read may block for long.
                state.job.pause();
                state.drain()?;
            }
            state.read_start = Instant::now();
            Ok(state.job.is_complete())
        })
    }

    /// Returns the output, and the report as JSON and as text.
    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>, String, String)> {
        let (summary, output) = self.run_task(py, 0, |State { job, output, .. }, _| {
            let summary = job.finish(&mut |values| append_values(values, output));
            Ok((summary.map_err(convert_error)?, std::mem::take(output)))
        })?;
        Ok((PyBytes::new(py, &output), to_json(&summary)?, summary.to_text()))
    }
}

impl Extraction {
    /// Runs `task`, which processes `byte_count` new bytes, with the GIL released.
    fn run_task<T: Send + 'static>(
        &mut self,
        py: Python,
        byte_count: usize,
        task: impl FnOnce(&mut State, &AtomicBool) -> PyResult<T> + Send + 'static,
    ) -> PyResult<T> {
        let slot = self.0.get_mut().map_err(to_value_error)?;
        let mut state = slot.take().ok_or_else(|| to_value_error("the extraction has failed"))?;
        state.pushed_bytes += byte_count;
        let mode = ExecutionMode::new(state.pushed_bytes <= CHUNK_BYTES);
        let (result, state) = run::run_interruptibly(py, mode, |cancelled| {
            Ok((task(&mut state, cancelled)?, state))
        })?;
        *slot = Some(state);
        Ok(result)
    }
}

impl State {
    fn drain(&mut self) -> PyResult<()> {
        self.job.drain(&mut |values| append_values(values, &mut self.output)).map_err(convert_error)
    }
}

/// The state is `None` while a worker thread owns it, after an error, and after the end.
#[pyclass(module = "sampcorr._native")]
pub struct Estimation {
    job: Mutex<Option<job::Estimation>>,
    has_started: bool,
}

#[pymethods]
impl Estimation {
    #[new]
    fn new(input: &str, channel: Option<usize>, source_kind: &str) -> PyResult<Self> {
        let input = parse_keyword(OptionName::Input, input)?;
        let job = job::Estimation::new(SOURCE_NAME, parse_source_kind(source_kind), input, channel);
        Ok(Self { job: Some(job.map_err(convert_error)?).into(), has_started: false })
    }

    /// Like [`Extraction::push`].
    fn push(&mut self, py: Python, data: NumpyBuffer<u8>, text: bool) -> PyResult<bool> {
        if !std::mem::replace(&mut self.has_started, true) && text {
            job::check_text_format(SOURCE_NAME, &data.0, None).map_err(convert_error)?;
        }
        let mut job = self.take_job()?;
        let job = run::run_interruptibly(py, ExecutionMode::new(false), move |cancelled| {
            push_in_chunks(&data.0, text, cancelled, |chunk| {
                job.push(chunk).map_err(convert_error)?;
                Ok(job.is_complete())
            })?;
            Ok(job)
        })?;
        let is_complete = job.is_complete();
        self.job = Some(job).into();
        Ok(is_complete)
    }

    /// Returns the report as JSON and as text.
    fn finish(&mut self, py: Python) -> PyResult<(String, String)> {
        let job = self.take_job()?;
        let summary = run::run_interruptibly(py, ExecutionMode::new(false), |_| {
            job.finish().map_err(convert_error)
        })?;
        Ok((to_json(&summary)?, summary.to_text()))
    }
}

impl Estimation {
    fn take_job(&mut self) -> PyResult<job::Estimation> {
        let slot = self.job.get_mut().map_err(to_value_error)?;
        slot.take().ok_or_else(|| to_value_error("the estimation has ended"))
    }
}

/// Passes `data` to `push` in chunks, until `push` returns `true` or the call is `cancelled`. If
/// `is_text`, the integers in `data` are parsed first.
fn push_in_chunks(
    data: &[u8],
    is_text: bool,
    cancelled: &AtomicBool,
    mut push: impl FnMut(&[u8]) -> PyResult<bool>,
) -> PyResult<()> {
    let mut push = |chunk: &[u8]| PyResult::Ok(push(chunk)? || cancelled.load(Ordering::Relaxed));
    if !is_text {
        for chunk in data.chunks(CHUNK_BYTES) {
            if push(chunk)? {
                break;
            }
        }
        return Ok(());
    }
    let mut reader = Reader::new(data).with_negatives();
    let mut numbers = vec![0; data.len().clamp(1, CHUNK_BYTES / 8)];
    while let count @ 1.. = reader.read(&mut numbers).map_err(to_value_error)? {
        let samples: Vec<_> = numbers[..count].iter().map(|n| n.to_le_bytes()).collect();
        if push(samples.as_flattened())? {
            break;
        }
    }
    Ok(())
}

fn parse_keyword<T: Keyword>(option: OptionName, text: &str) -> PyResult<T> {
    T::parse(option, text).map_err(|error| convert_error(error.into()))
}

fn parse_source_kind(name: &str) -> SourceKind {
    match name {
        "pipe" => SourceKind::Pipe,
        "device" => SourceKind::Device,
        _ => SourceKind::Finite,
    }
}

fn append_values(values: Values, output: &mut Vec<u8>) -> io::Result<()> {
    output.extend_from_slice(match values {
        Values::Bytes(bytes) => bytes,
        Values::Unsigned(numbers) => numbers.to_byte_slice(),
        Values::Signed(numbers) => numbers.to_byte_slice(),
    });
    Ok(())
}

fn convert_error(error: Error) -> PyErr {
    match error {
        Error::Io(error) => error.into(),
        _ if error.is_refusal() => Refused::new_err(error.format_message(format_option)),
        _ => PyValueError::new_err(error.format_message(format_option)),
    }
}

fn to_value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

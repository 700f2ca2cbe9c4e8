//! Reads and writes items as text. They are 1 to n in the text, and 0 to n − 1 in the library.

use std::cell::RefCell;
use std::io::{self, Read};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::Context;
use sampcorr::corrector::{Sampler, source};
use sampcorr_io::input::Input;
use sampcorr_io::integers::{Reader, Writer};
use sampcorr_io::output::{Output, format_path};

use super::stuck::StuckDetector;

const BATCH_LEN: usize = 1 << 14;
/// The number of batches that may be queued between the two threads.
const QUEUE_CAPACITY: usize = 8;

type ReadResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The input and output of the filter. The input is parsed on a background thread, and the output
/// is flushed before each wait for input.
pub struct TextStream {
    domain_size: u64,
    input: RefCell<InputQueue>,
    writer: RefCell<Writer<Output>>,
}

struct InputQueue {
    batches: Receiver<ReadResult<Vec<u64>>>,
    batch: Vec<u64>,
    /// The index in `batch` of the next sample.
    index: usize,
    consumed_count: u64,
}

impl TextStream {
    /// Opens the two paths for items from 1 to `domain_size`. Reading fails if `detector` does.
    /// The output must not replace the input or `pmf_path`.
    pub fn open(
        input_path: &Path,
        output_path: &Path,
        pmf_path: Option<&Path>,
        domain_size: u64,
        detector: Option<StuckDetector>,
    ) -> anyhow::Result<Self> {
        let input_paths: Vec<&Path> = [input_path].into_iter().chain(pmf_path).collect();
        let output = Output::create_private(output_path, &input_paths)?;
        let input = Input::open(input_path).with_context(|| {
            format!("cannot read {}", format_path(input_path, "standard input"))
        })?;
        let (sender, batches) = sync_channel(QUEUE_CAPACITY);
        let reader = Reader::new(input).within(1..=domain_size);
        // The thread is not joined, because after an error it may be blocked on an open pipe.
        std::thread::spawn(move || send_batches(reader, detector, &sender));
        let input = InputQueue { batches, batch: Vec::new(), index: 0, consumed_count: 0 };
        Ok(Self { domain_size, input: input.into(), writer: Writer::new(output).into() })
    }

    /// Returns a sampler that consumes the input. Several samplers may share it.
    pub fn create_sampler(&self) -> impl Sampler {
        source::from_batches(self.domain_size, |items| self.read(items))
    }

    /// Returns the number of samples consumed so far.
    pub fn consumed_count(&self) -> u64 {
        self.input.borrow().consumed_count
    }

    pub fn write(&self, items: &mut [u64]) -> io::Result<()> {
        items.iter_mut().for_each(|item| *item += 1);
        self.writer.borrow_mut().write(items)
    }

    pub fn into_output(self) -> Output {
        self.writer.into_inner().into_inner()
    }

    fn read(&self, items: &mut [u64]) -> ReadResult<usize> {
        let input = &mut *self.input.borrow_mut();
        if input.index == input.batch.len() {
            let mut next = input.batches.try_recv().ok();
            if next.is_none() {
                self.writer.borrow_mut().flush()?;
                next = input.batches.recv().ok();
            }
            (input.batch, input.index) = (next.transpose()?.unwrap_or_default(), 0);
        }
        let available = &input.batch[input.index..];
        items.iter_mut().zip(available).for_each(|(item, number)| *item = number - 1);
        let count = items.len().min(available.len());
        input.index += count;
        input.consumed_count += count as u64;
        Ok(count)
    }
}

/// Sends batches until the text ends, an error occurs, or the receiver is dropped.
fn send_batches(
    mut reader: Reader<impl Read>,
    mut detector: Option<StuckDetector>,
    sender: &SyncSender<ReadResult<Vec<u64>>>,
) {
    let mut read_batch = || -> ReadResult<Vec<u64>> {
        let mut numbers = vec![0; BATCH_LEN];
        let count = reader.read(&mut numbers)?;
        numbers.truncate(count);
        detector.as_mut().map_or(Ok(()), |detector| detector.check(&numbers))?;
        Ok(numbers)
    };
    loop {
        let batch = read_batch();
        let is_last = !batch.as_ref().is_ok_and(|numbers| !numbers.is_empty());
        if sender.send(batch).is_err() || is_last {
            return;
        }
    }
}

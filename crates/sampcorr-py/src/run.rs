//! Runs Rust code for Python: with the GIL released, interruptible by signals, and fork-safe.

use std::mem;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;

/// The time between two calls of Python's signal handlers.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The ids of the process and the thread that imported the module.
static IMPORTER: OnceLock<(u32, ThreadId)> = OnceLock::new();

/// Records the current process and thread as those that imported the module.
pub fn record_importer() {
    IMPORTER.get_or_init(|| (std::process::id(), thread::current().id()));
}

/// A forked child inherits rayon's global pool without its threads, so using it would deadlock.
fn is_forked() -> bool {
    IMPORTER.get().is_some_and(|&(process_id, _)| process_id != std::process::id())
}

fn is_importing_thread() -> bool {
    IMPORTER.get().is_some_and(|&(_, thread_id)| thread_id == thread::current().id())
}

/// Runs `job` on the current thread, with the GIL released.
pub fn run_without_gil<T: Send>(
    py: Python,
    job: impl FnOnce() -> PyResult<T> + Send,
) -> PyResult<T> {
    // Making the thread a pool of one keeps a short job from waking other threads. Rayon never
    // frees such a pool, so a possibly short-lived thread gets one only after a fork.
    if rayon::current_thread_index().is_none() && (is_importing_thread() || is_forked()) {
        mem::forget(ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
    }
    py.detach(|| catch_panic(job))
}

/// Selects the threads on which [`run_interruptibly`] runs a job.
#[derive(Clone, Copy)]
pub struct ExecutionMode {
    /// Whether the job is too short to justify spawning a thread.
    pub is_short: bool,
    /// The size of the thread pool; by default, the number of cores.
    pub threads: Option<NonZeroUsize>,
}

impl ExecutionMode {
    /// Creates a mode with the default number of threads.
    pub fn new(is_short: bool) -> Self {
        Self { is_short, threads: None }
    }
}

/// Runs `job` on other threads while the current one polls for signals, unless `mode` is short.
///
/// # Errors
///
/// Returns the error of `job` or of a signal handler. In the latter case the job, which owns its
/// data, keeps running until it next reads the cancellation flag that it is passed.
pub fn run_interruptibly<T: Send + 'static>(
    py: Python,
    mode: ExecutionMode,
    job: impl FnOnce(&AtomicBool) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    if mode.is_short {
        return run_without_gil(py, || job(&AtomicBool::new(false)));
    }
    let (cancelled, (sender, receiver)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let flag = Arc::clone(&cancelled);
    // `send` fails only if the job was cancelled.
    thread::Builder::new()
        .spawn(move || drop(sender.send(run_in_pool(mode.threads, || job(&flag)))))?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())
                    .inspect_err(|_| cancelled.store(true, Ordering::Relaxed))?,
                result => return result.map_err(|_| create_internal_error(WORKER_EXITED))?,
            }
        }
    })
}

/// Runs a short `step` on every core, from a job that [`here`] confines to one thread.
pub fn run_in_parallel(step: impl FnOnce() + Send) -> PyResult<()> {
    let step = || {
        step();
        Ok(())
    };
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, || run_in_pool(None, step))?;
        worker.join().map_err(|_| create_internal_error(WORKER_EXITED))?
    })
}

/// Runs `job` in the global pool, or in a new one if `threads` is given or the process is forked.
/// The calling thread must not belong to a pool.
fn run_in_pool<T: Send>(
    threads: Option<NonZeroUsize>,
    job: impl FnOnce() -> PyResult<T> + Send,
) -> PyResult<T> {
    if threads.is_none() && !is_forked() {
        return catch_panic(job);
    }
    let pool = ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from)).build();
    pool.map_err(|error| PyOSError::new_err(error.to_string()))?.install(|| catch_panic(job))
}

/// Runs Python's signal handlers from a long loop on the calling thread.
pub struct SignalPoller {
    last_poll: Instant,
}

impl SignalPoller {
    pub fn new() -> Self {
        Self { last_poll: Instant::now() }
    }

    /// Runs any pending handlers, at most once per [`SIGNAL_POLL_INTERVAL`].
    pub fn poll(&mut self) -> PyResult<()> {
        if self.last_poll.elapsed() < SIGNAL_POLL_INTERVAL {
            return Ok(());
        }
        self.last_poll = Instant::now();
        Python::attach(|py| py.check_signals())
    }
}

/// Runs `job`, and converts a panic to a `RuntimeError`, which `except Exception` catches.
pub fn catch_panic<T>(job: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        Err(create_internal_error(message.or(panic.downcast_ref().copied()).unwrap_or("panic")))
    })
}

const WORKER_EXITED: &str = "a worker thread exited without a result";

fn create_internal_error(cause: &str) -> PyErr {
    PyRuntimeError::new_err(format!("internal error in sampcorr: {cause}"))
}

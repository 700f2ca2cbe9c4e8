//! Access to shared state in the order of chunk indices.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

/// Gives a value to step 0, then to step 1 and so on, until it is cancelled.
pub struct Sequencer<T> {
    value: Mutex<T>,
    next_index: AtomicU64,
    /// The index of the first step that will not run.
    first_cancelled: AtomicU64,
    changed: Condvar,
}

impl<T> Sequencer<T> {
    pub fn new(value: T) -> Self {
        let first_cancelled = u64::MAX.into();
        Self { value: value.into(), next_index: 0.into(), first_cancelled, changed: Condvar::new() }
    }

    /// Waits until the steps before `index` have completed, and then runs `step` on the value.
    ///
    /// # Errors
    ///
    /// Returns the error of `step`, after which later steps wait until they are cancelled.
    pub fn run_in_order<E>(
        &self,
        index: u64,
        step: impl FnOnce(&mut T) -> Result<(), E>,
    ) -> Result<StepStatus, E> {
        let must_wait =
            || self.next_index.load(Ordering::Acquire) != index && !self.is_cancelled(index);
        // Most waits are shorter than a context switch, so the thread spins first.
        for _ in (0..500).take_while(|_| must_wait()) {
            std::thread::yield_now();
        }
        let guard =
            self.value.lock().and_then(|value| self.changed.wait_while(value, |_| must_wait()));
        let Some(mut value) = guard.ok().filter(|_| !self.is_cancelled(index)) else {
            return Ok(StepStatus::Cancelled);
        };
        step(&mut value)?;
        self.next_index.store(index + 1, Ordering::Release);
        drop(value);
        self.changed.notify_all();
        Ok(StepStatus::Completed)
    }

    /// Cancels the step at `index` and all later ones.
    pub fn cancel_from(&self, index: u64) {
        // The lock prevents a lost wakeup between a waiter's test and its sleep.
        let _guard = self.value.lock().unwrap_or_else(PoisonError::into_inner);
        self.first_cancelled.fetch_min(index, Ordering::AcqRel);
        self.changed.notify_all();
    }

    fn is_cancelled(&self, index: u64) -> bool {
        index >= self.first_cancelled.load(Ordering::Acquire)
    }
}

/// Whether a step of a [`Sequencer`] ran.
#[derive(PartialEq)]
pub enum StepStatus {
    Completed,
    Cancelled,
}

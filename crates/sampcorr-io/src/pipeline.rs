//! Parallel processing of tasks between a sequential reader and an ordered writer.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// More workers would use more memory without being faster, because reading and writing are
/// sequential.
const MAX_WORKERS: usize = 8;

/// Returns the number of workers for a job: 1, the calling thread, unless it `is_large`.
pub fn choose_worker_count(is_large: bool) -> usize {
    if is_large { rayon::current_num_threads().min(MAX_WORKERS) } else { 1 }
}

/// Passes each of `tasks` through `work` on `worker_count` threads, and the results to `emit` in
/// task order. At most `tasks_per_worker` tasks per worker are in flight.
///
/// # Errors
/// The first error in task order, from `tasks`, `work` or `emit`. It stops the run.
pub fn run_ordered<T, R: Send, E: Send>(
    worker_count: usize,
    tasks_per_worker: usize,
    tasks: impl Iterator<Item = Result<T, E>> + Send,
    work: impl Fn(T) -> Result<R, E> + Sync,
    mut emit: impl FnMut(R) -> Result<(), E> + Send,
) -> Result<(), E> {
    if worker_count == 1 {
        return { tasks }.try_for_each(|task| emit(work(task?)?));
    }
    let (tasks, emit) = (Mutex::new(tasks.fuse().enumerate()), Mutex::new(emit));
    let queue = Queue { state: Mutex::default(), state_changed: Condvar::new() };
    let worker = || {
        let _guard = StopOnPanic(&queue);
        while queue.acquire_slot(worker_count * tasks_per_worker) {
            let Some((index, task)) = tasks.lock().ok().and_then(|mut tasks| tasks.next()) else {
                return queue.update_state(|state| state.in_flight -= 1);
            };
            let result = task.and_then(&work);
            queue.submit_result(index, result, |result| lock(&emit)(result));
        }
    };
    rayon::in_place_scope(|scope| {
        (1..worker_count).for_each(|_| scope.spawn(|_| worker()));
        worker();
    });
    lock(&queue.state).error.take().map_or(Ok(()), Err)
}

struct Queue<R, E> {
    state: Mutex<State<R, E>>,
    state_changed: Condvar,
}

struct State<R, E> {
    finished: BTreeMap<usize, Result<R, E>>,
    emitted_count: usize,
    in_flight: usize,
    is_stopped: bool,
    error: Option<E>,
}

impl<R, E> Default for State<R, E> {
    fn default() -> Self {
        Self {
            finished: BTreeMap::new(),
            emitted_count: 0,
            in_flight: 0,
            is_stopped: false,
            error: None,
        }
    }
}

impl<R, E> Queue<R, E> {
    /// Waits until fewer than `capacity` tasks are in flight. Returns `false` if the run has
    /// stopped.
    fn acquire_slot(&self, capacity: usize) -> bool {
        let is_full = |state: &mut State<R, E>| state.in_flight >= capacity && !state.is_stopped;
        let wait_result = self.state_changed.wait_while(lock(&self.state), is_full);
        let mut state = wait_result.unwrap_or_else(PoisonError::into_inner);
        state.in_flight += 1;
        !state.is_stopped
    }

    /// Stores `result`, and emits all results that are next in order, so that no worker blocks on
    /// its turn.
    fn submit_result(&self, index: usize, result: Result<R, E>, emit: impl Fn(R) -> Result<(), E>) {
        lock(&self.state).finished.insert(index, result);
        while let Some(result) = self.pop_next_result() {
            let emit_result = result.and_then(&emit);
            self.update_state(|state| match emit_result {
                Ok(()) => {
                    (state.emitted_count, state.in_flight) =
                        (state.emitted_count + 1, state.in_flight - 1)
                }
                Err(error) => (state.is_stopped, state.error) = (true, Some(error)),
            });
        }
    }

    fn pop_next_result(&self) -> Option<Result<R, E>> {
        let state = &mut *lock(&self.state);
        state.finished.remove(&state.emitted_count)
    }

    fn update_state(&self, change: impl FnOnce(&mut State<R, E>)) {
        change(&mut lock(&self.state));
        self.state_changed.notify_all();
    }
}

/// Stops the run if a worker panics, so that the others do not deadlock.
struct StopOnPanic<'a, R, E>(&'a Queue<R, E>);

impl<R, E> Drop for StopOnPanic<'_, R, E> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.update_state(|state| state.is_stopped = true);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_are_ordered_and_the_earliest_error_is_returned() {
        for worker_count in [1, 2, 5] {
            let mut emitted = Vec::new();
            let work = |task: u32| {
                (0..task % 7).for_each(|_| std::thread::yield_now());
                if task < 900 { Ok(task) } else { Err(task) }
            };
            let emit = |result| {
                emitted.push(result);
                Ok(())
            };
            assert_eq!(super::run_ordered(worker_count, 2, (0..).map(Ok), work, emit), Err(900));
            assert!(emitted.into_iter().eq(0..900));
        }
    }
}

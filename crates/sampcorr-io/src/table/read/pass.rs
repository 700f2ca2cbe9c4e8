//! One multithreaded pass over a table's rows.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};

use super::body::Body;
use super::chunk::Chunk;
use super::sequencer::{Sequencer, StepStatus};
use crate::Progress;
use crate::{Error, Result};

/// Beyond this many workers, the kernel's copying limits the throughput and only memory grows.
const MAX_WORKER_COUNT: usize = 8;

/// Receives each worker's state in file order.
pub type Emit<'a, S> = &'a mut (dyn FnMut(&mut S) -> Result<()> + Send);

/// Excludes rows from a pass, by a rule that may depend on all the rows before them.
pub trait RowFilter: Sync {
    /// Does the work on `chunk` that can run in parallel, and returns the sequential step.
    fn prepare(&self, chunk: &mut Chunk) -> RowSelector<'_>;
}

/// Returns the ascending indices of the rows to exclude from a chunk. Selectors run in file order,
/// and see record indices that still count the excluded rows.
pub type RowSelector<'a> = Box<dyn FnOnce(&Chunk) -> Vec<usize> + 'a>;

impl Body {
    /// Calls `visit_chunk` for each chunk with the state of its worker, which `create_state`
    /// returns, and then `emit` in file order. Reports the bytes read to `progress`, and returns
    /// the states.
    ///
    /// A pass with `emit` is the last one, so only a pass without it spools a stream.
    ///
    /// # Errors
    ///
    /// Fails if the file is malformed, unreadable or modified, or if a callback fails. Of several
    /// errors, the earliest in the file is returned.
    pub fn run_pass<S: Send>(
        &self,
        progress: Progress,
        create_state: &(dyn Fn() -> S + Sync),
        visit_chunk: &(dyn Fn(&mut S, &Chunk) -> Result<()> + Sync),
        emit: Option<Emit<S>>,
    ) -> Result<Vec<S>> {
        self.run_filtered_pass(None, progress, create_state, visit_chunk, emit)
    }

    /// Runs a [`Body::run_pass`] in which the rows that `filter` excludes are not records.
    ///
    /// # Errors
    ///
    /// The same as for [`Body::run_pass`].
    pub fn run_filtered_pass<S: Send>(
        &self,
        filter: Option<&dyn RowFilter>,
        progress: Progress,
        create_state: &(dyn Fn() -> S + Sync),
        visit_chunk: &(dyn Fn(&mut S, &Chunk) -> Result<()> + Sync),
        emit: Option<Emit<S>>,
    ) -> Result<Vec<S>> {
        if emit.is_none() {
            self.source.enable_spooling();
        }
        let (end, chunk_count) = (self.end(), self.count_chunks().unwrap_or(u64::MAX));
        let (next_index, positions, emit) =
            (AtomicU64::new(0), Sequencer::new(self.start), emit.map(Sequencer::new));
        let excluded_counts = Sequencer::new(0);
        let cancel_from = |index| {
            positions.cancel_from(index);
            excluded_counts.cancel_from(index);
            emit.iter().for_each(|emit| emit.cancel_from(index));
        };
        let process_chunk = |state: &mut S, chunk: &mut Chunk, index| {
            let load_status = match end {
                Some(end) => self.load_by_index(end.offset, chunk, index, &positions),
                None => self.load_from_stream(chunk, index, &positions),
            };
            if load_status? == StepStatus::Cancelled {
                return Ok(StepStatus::Cancelled);
            }
            if let Some(select_rows) = filter.map(|filter| filter.prepare(chunk)) {
                let exclude_rows = |excluded_count: &mut u64| {
                    let indices = select_rows(chunk);
                    chunk.start.record -= *excluded_count;
                    *excluded_count += indices.len() as u64;
                    if !indices.is_empty() {
                        chunk.rows.exclude(&indices);
                        chunk.parsed_columns.clear();
                    }
                    Result::<()>::Ok(())
                };
                if excluded_counts.run_in_order(index, exclude_rows)? == StepStatus::Cancelled {
                    return Ok(StepStatus::Cancelled);
                }
            }
            visit_chunk(state, chunk)?;
            progress(chunk.span.len() as u64);
            emit.as_ref().map_or(Ok(StepStatus::Completed), |emit| {
                emit.run_in_order(index, |emit| emit(state))
            })
        };
        let run_worker = || {
            let (mut state, mut chunk) = (create_state(), Chunk::default());
            loop {
                let index = next_index.fetch_add(1, Ordering::Relaxed);
                if index >= chunk_count {
                    return Ok(state);
                }
                let result = panic::catch_unwind(AssertUnwindSafe(|| {
                    process_chunk(&mut state, &mut chunk, index)
                }));
                if !matches!(result, Ok(Ok(_))) {
                    cancel_from(index);
                }
                match result.unwrap_or_else(|panic| panic::resume_unwind(panic)) {
                    Ok(StepStatus::Completed) => {}
                    Ok(StepStatus::Cancelled) => return Ok(state),
                    Err(error) => return Err((index, error)),
                }
            }
        };

        let (mut states, mut errors) = (Vec::new(), Vec::<(u64, Error)>::new());
        for result in self.run_on_workers(run_worker) {
            match result {
                Ok(state) => states.push(state),
                Err(error) => errors.push(error),
            }
        }
        // A modification of the file takes precedence over the errors that it may have caused.
        self.source.check_unchanged()?;
        if let Some((_, error)) = errors.into_iter().min_by_key(|(index, _)| *index) {
            if let Error::Line { .. } | Error::Hinted { .. } = error {
                self.source.check_archive()?;
            }
            return Err(error);
        }
        let footer_len = self.source.len().zip(self.end()).map_or(0, |(len, end)| len - end.offset);
        progress(self.start.offset + footer_len);
        Ok(states)
    }

    fn run_on_workers<T: Send>(&self, job: impl Fn() -> T + Sync) -> Vec<T> {
        // Starting the thread pool takes longer than reading a small file.
        if self.count_chunks().is_some_and(|chunks| chunks <= 2) {
            return vec![job()];
        }
        let spawn_count = rayon::current_num_threads().min(MAX_WORKER_COUNT) - 1;
        let mut results: Vec<_> = (0..spawn_count).map(|_| None).collect();
        let own_result = rayon::in_place_scope(|scope| {
            results.iter_mut().for_each(|result| scope.spawn(|_| *result = Some(job())));
            job()
        });
        results.into_iter().flatten().chain([own_result]).collect()
    }
}

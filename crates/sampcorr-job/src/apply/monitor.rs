//! Tests the rows of a pipe against a model as they arrive.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, OnceLock, PoisonError};

use sampcorr::repair::{ConformanceTest, Contradiction, EmpiricalDistribution, Model, Tally};
use sampcorr_io::{Error, Result};

use crate::table::GroupedColumn;

/// The maximum number of consecutive rows that are tested together.
const WINDOW_ROW_COUNT: usize = 4096;
/// The number of distinct unseen values that are counted exactly in each group.
const UNSEEN_VALUE_CAPACITY: usize = 256;

/// Finds the contradictions that show in any part of a table, however it is sorted: new codes,
/// and the absence of damage that the model would undo.
pub struct StreamMonitor<'a> {
    model: &'a Model,
    test: ConformanceTest,
    delta: f64,
    state: Mutex<MonitorState>,
    /// The first contradiction, with the index of its group.
    contradiction: OnceLock<(u32, Contradiction)>,
}

#[derive(Default)]
struct MonitorState {
    /// The values outside the fitted range so far, by group.
    unseen_values: HashMap<u32, Tally>,
    /// The group and value of consecutive rows, which end before `next_record`.
    window: Vec<(u32, f64)>,
    next_record: u64,
    /// The length of `window` at its last test.
    tested_row_count: usize,
    test_count: u64,
}

impl<'a> StreamMonitor<'a> {
    /// A monitor whose tests together have the false-positive rate `delta`.
    pub fn new(model: &'a Model, delta: f64) -> Self {
        let test = ConformanceTest::new(model);
        Self { model, test, delta, state: Mutex::default(), contradiction: OnceLock::new() }
    }

    /// Tests `column`, whose rows at `unseen_indices` hold values that the model never saw.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Interrupted`] from the first contradiction on.
    pub fn test_batch(&self, column: &GroupedColumn, unseen_indices: &[usize]) -> Result<()> {
        let state = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let found = self.find_new_code(state, column, unseen_indices);
        if let Some(found) = found.or_else(|| self.test_window(state, column)) {
            self.contradiction.get_or_init(|| found);
        }
        self.contradiction.get().map_or(Ok(()), |_| Err(Error::Interrupted))
    }

    /// The contradiction that stopped the pass, with the label of its group.
    pub fn get_contradiction(&self) -> Option<(Option<&str>, Contradiction)> {
        let &(group, contradiction) = self.contradiction.get()?;
        Some((self.model.groups()[group as usize].label(), contradiction))
    }

    fn find_new_code(
        &self,
        state: &mut MonitorState,
        column: &GroupedColumn,
        unseen_indices: &[usize],
    ) -> Option<(u32, Contradiction)> {
        let rows =
            unseen_indices.iter().map(|&index| (column.get_group(index), column.values[index]));
        self.tally_by_group(rows).find_map(|(group, mut tally)| {
            tally.shrink_to(UNSEEN_VALUE_CAPACITY);
            let unseen_values = state.unseen_values.entry(group).or_default();
            unseen_values.merge(tally);
            let correction = &self.model.groups()[group as usize];
            Some((
                group,
                self.test
                    .find_new_code(correction, &EmpiricalDistribution::from(&*unseen_values))?,
            ))
        })
    }

    /// Adds the start of `column` to the window, and tests the window each time that it doubles.
    fn test_window(
        &self,
        state: &mut MonitorState,
        column: &GroupedColumn,
    ) -> Option<(u32, Contradiction)> {
        let last_index =
            column.values.len().checked_sub(1).filter(|_| self.test.tests_frequencies())?;
        if state.window.len() >= WINDOW_ROW_COUNT || column.batch.get_record(0) != state.next_record
        {
            state.window.clear();
            state.tested_row_count = 0;
        }
        let rows = column
            .values
            .iter()
            .enumerate()
            .map(|(index, &value)| (column.get_group(index), value));
        state.window.extend(rows.take(WINDOW_ROW_COUNT));
        state.next_record = column.batch.get_record(last_index).wrapping_add(1);
        if state.window.len() < WINDOW_ROW_COUNT.min(2 * state.tested_row_count) {
            return None;
        }
        (state.tested_row_count, state.test_count) = (state.window.len(), state.test_count + 1);
        // The sum of 1 / (k (k + 1)) over all tests is 1.
        let test_count = state.test_count as f64;
        let delta =
            self.delta / (test_count * (test_count + 1.0) * self.model.groups().len() as f64);
        self.tally_by_group(state.window.iter().copied()).find_map(|(group, tally)| {
            let correction = &self.model.groups()[group as usize];
            Some((
                group,
                self.test.test_partial_column(
                    correction,
                    &EmpiricalDistribution::from(&tally),
                    delta,
                )?,
            ))
        })
    }

    /// Counts the values of `rows` for each group that the model has.
    fn tally_by_group(
        &self,
        rows: impl Iterator<Item = (u32, f64)>,
    ) -> impl Iterator<Item = (u32, Tally)> {
        let mut tallies: BTreeMap<u32, Tally> = BTreeMap::new();
        for (group, value) in rows.filter(|row| (row.0 as usize) < self.model.groups().len()) {
            tallies.entry(group).or_default().add(value);
        }
        tallies.into_iter()
    }
}

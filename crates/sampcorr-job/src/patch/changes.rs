//! Counts what a repair changes, for its report.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use sampcorr::repair::{BatchChanges, Tally};
use thread_local::ThreadLocal;

use super::Action;
use crate::sketch::{GroupCollector, TallyPool, WeightPool, WeightSums};
use crate::table::GroupedColumn;

/// The changes only feed a plot and summary statistics, which need few bins.
const TALLY_CAPACITY: usize = 1 << 14;

const KIND_COUNT: usize = 5;

/// What a repair did in one group. Weights change no value.
#[derive(Clone, Debug, Default)]
pub struct GroupChanges {
    /// The old values of the rows that were changed, blanked or dropped.
    pub removed: Tally,
    /// The new values, as written.
    pub added: Tally,
    /// The old values of the rows in `removed` whose cells were emptied.
    pub blanked: Tally,
    /// The new values in `added` of the cells that were missing.
    pub filled: Tally,
    /// The values outside the plan's fitted support, which are unchanged.
    pub unseen: Tally,
    /// The survey weights of the rows in `removed`.
    pub removed_weights: WeightSums,
    /// The survey weights of the rows in `added`.
    pub added_weights: WeightSums,
}

impl GroupChanges {
    /// The number of rows that were changed, blanked or dropped.
    pub fn row_count(&self) -> u64 {
        self.removed.row_count() + self.filled.row_count()
    }
}

/// A field of [`GroupChanges`].
#[derive(Clone, Copy)]
pub enum ChangeKind {
    Removed,
    Added,
    Blanked,
    Filled,
    Unseen,
}

/// Counts the changes in several columns from any number of threads, at the pool indices
/// `(group * column_count + position) * KIND_COUNT + kind`.
pub struct ChangeCounter {
    /// The number of tallies of each group.
    stride: usize,
    states: ThreadLocal<RefCell<ThreadChanges>>,
    shared_pool: Mutex<TallyPool>,
}

/// The part of a [`ChangeCounter`] for one column.
#[derive(Clone, Copy)]
pub struct ColumnCounter<'a> {
    counter: &'a ChangeCounter,
    /// The index of the column's first tally in each group.
    offset: usize,
}

struct ThreadChanges {
    /// The values and groups of the rows that are being counted.
    values: Vec<f64>,
    groups: Vec<u32>,
    /// The changes in a table without groups.
    pool: TallyPool,
    /// In a table with groups, a collector for each tally of a group.
    collectors: Vec<GroupCollector>,
    /// Has the indices of the pool of tallies.
    weights: WeightPool,
}

impl Default for ThreadChanges {
    fn default() -> Self {
        let pool = TallyPool::with_capacity(TALLY_CAPACITY);
        Self {
            values: Vec::new(),
            groups: Vec::new(),
            pool,
            collectors: Vec::new(),
            weights: WeightPool::default(),
        }
    }
}

impl ChangeCounter {
    pub fn new(column_count: usize) -> Self {
        let shared_pool = TallyPool::with_capacity(TALLY_CAPACITY).into();
        Self { stride: column_count * KIND_COUNT, states: ThreadLocal::new(), shared_pool }
    }

    /// Returns the counter of the column at `position`.
    pub fn select_column(&self, position: usize) -> ColumnCounter<'_> {
        ColumnCounter { counter: self, offset: position * KIND_COUNT }
    }

    /// Returns, for each column, the changes of each of `group_count` groups.
    pub fn finish(self, group_count: usize) -> Vec<Vec<GroupChanges>> {
        let mut pool = self.shared_pool.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut collectors: Vec<Vec<GroupCollector>> = (0..self.stride).map(|_| vec![]).collect();
        let mut weights = WeightPool::default();
        for state in self.states.into_iter().map(RefCell::into_inner) {
            pool.merge(state.pool);
            weights.merge(state.weights);
            collectors.iter_mut().zip(state.collectors).for_each(|(list, it)| list.push(it));
        }
        collectors.into_iter().for_each(|list| GroupCollector::finish(list, &mut pool));
        let mut tallies = pool.finish(self.stride * group_count);
        let mut weights = weights.finish(tallies.len());
        let mut take_changes = |start: usize| {
            let [removed, added, blanked, filled, unseen] =
                std::array::from_fn(|kind| std::mem::take(&mut tallies[start + kind]));
            let [removed_weights, added_weights] = [ChangeKind::Removed, ChangeKind::Added]
                .map(|kind| std::mem::take(&mut weights[start + kind as usize]));
            GroupChanges { removed, added, blanked, filled, unseen, removed_weights, added_weights }
        };
        let take_column = |offset| {
            (0..group_count).map(|group| take_changes(group * self.stride + offset)).collect()
        };
        (0..self.stride).step_by(KIND_COUNT).map(take_column).collect()
    }
}

impl ColumnCounter<'_> {
    /// Counts the changes that `action` has `selected` in `column`.
    pub fn add_changes(self, action: Action, column: &GroupedColumn, selected: &BatchChanges) {
        let get_old = |index: usize| (index, column.values[index]);
        let changed = selected.changed.iter().copied();
        if !selected.changed.is_empty() {
            self.add_rows(column, ChangeKind::Removed, changed.clone().map(|it| get_old(it.0)));
            self.add_rows(column, ChangeKind::Added, changed.clone());
            let filled = changed.clone().filter(|it| column.values[it.0].is_nan());
            self.add_rows(column, ChangeKind::Filled, filled);
            let blanked = changed.filter(|it| it.1.is_nan() && action != Action::Drop);
            self.add_rows(column, ChangeKind::Blanked, blanked.map(|it| get_old(it.0)));
        }
        self.add_rows(column, ChangeKind::Unseen, selected.unseen.iter().copied().map(get_old));
    }

    /// Counts `rows`, each a row index in `column` and a value, as changes of one `kind`. NaN is
    /// ignored.
    fn add_rows(
        self,
        column: &GroupedColumn,
        kind: ChangeKind,
        rows: impl Iterator<Item = (usize, f64)> + Clone,
    ) {
        let ChangeCounter { stride, states, shared_pool } = self.counter;
        let (state, index) =
            (&mut *states.get_or_default().borrow_mut(), self.offset + kind as usize);
        if !column.weights.is_empty() && matches!(kind, ChangeKind::Removed | ChangeKind::Added) {
            for (row, value) in rows.clone() {
                let index = column.get_group(row) as usize * stride + index;
                state.weights.add_row(index, value, column.weights[row]);
            }
        }
        state.values.clear();
        state.values.extend(rows.clone().map(|(_, value)| value));
        if state.values.is_empty() {
            return;
        } else if column.groups.is_empty() {
            return state.pool.add_all(index, &state.values);
        } else if state.collectors.is_empty() {
            state.collectors.extend((0..*stride).map(|index| GroupCollector::new(index, *stride)));
        }
        state.groups.clear();
        state.groups.extend(rows.map(|(index, _)| column.groups[index]));
        state.collectors[index].add_rows(&state.values, &state.groups, shared_pool);
    }

    /// Counts `count` observations of `value` in `group` as changes of one `kind`.
    pub fn add_count(self, group: u32, kind: ChangeKind, value: f64, count: u64) {
        let ChangeCounter { stride, shared_pool, .. } = self.counter;
        let mut pool = shared_pool.lock().unwrap_or_else(PoisonError::into_inner);
        pool.add_many(group as usize * stride + self.offset + kind as usize, value, count);
    }
}

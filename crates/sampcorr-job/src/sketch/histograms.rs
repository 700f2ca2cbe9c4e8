//! The histograms of a table's columns, by group.

use std::cmp::Ordering;

use sampcorr::repair::{CensoredTally, Tally};
use sampcorr_io::{UnreadableCell, compare_labels};
use serde::{Deserialize, Serialize};

use super::WeightSums;
use super::pool::TallyPool;
use crate::table::LABEL_SEPARATOR;
use crate::{Result, TableProblem};

/// The number of unreadable cells that a group keeps as examples.
pub(super) const MAX_EXAMPLE_COUNT: usize = 5;

/// The limit on the number of groups times the number of columns.
const MAX_HISTOGRAM_COUNT: usize = 200_000;

/// The limit on the sum of a frequency table's counts. Above it, an `f64` skips integers.
const MAX_TOTAL_COUNT: u64 = 1 << 53;

/// The histograms of some columns. Those of the parts of a table merge to those of the table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableHistograms {
    /// An element for each value column, in the requested order.
    pub columns: Vec<ColumnHistograms>,
    /// The sum of a frequency table's counts.
    pub(super) total_count: u64,
}

/// The histograms of one column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnHistograms {
    /// Sorted by label, with numbers first and by value. A job without groups has one.
    pub groups: Vec<GroupHistogram>,
}

/// The cells of one column in one group. In a frequency table, a cell has its row's count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GroupHistogram {
    /// The group's label, if the job has groups.
    pub label: Option<String>,
    /// The numbers.
    pub tally: Tally,
    /// The number of cells that are empty or hold a missing-value marker such as NA.
    pub missing: u64,
    /// The cells such as `<5` that give a limit of their value.
    pub censored: CensoredTally,
    /// The number of cells that hold other text or an infinity.
    pub unreadable: u64,
    /// The survey weights of the numbers, if the job has any.
    pub weights: Option<WeightSums>,
    /// The first few unreadable cells.
    pub examples: Vec<UnreadableCell>,
}

impl TableHistograms {
    /// Adds `other`, which counts other rows of the same columns.
    ///
    /// # Errors
    ///
    /// The two together have too many groups or observations. The message calls them `name`.
    pub fn merge(&mut self, other: Self, name: &str) -> Result<()> {
        self.total_count = self.total_count.saturating_add(other.total_count);
        for (column, other) in self.columns.iter_mut().zip(other.columns) {
            column.groups.extend(other.groups);
        }
        self.sort_groups();
        for column in &mut self.columns {
            column.groups.dedup_by(|next, kept| {
                (next.label == kept.label).then(|| kept.merge(std::mem::take(next))).is_some()
            });
        }
        let histogram_count = self.iter_groups_mut().count();
        check_limits(name, histogram_count, self.columns.len(), self.total_count)?;
        let pool: TallyPool =
            self.iter_groups_mut().map(|it| std::mem::take(&mut it.tally)).collect();
        let tallies = pool.finish(histogram_count);
        self.iter_groups_mut().zip(tallies).for_each(|(group, tally)| group.tally = tally);
        Ok(())
    }

    pub(super) fn iter_groups_mut(&mut self) -> impl Iterator<Item = &mut GroupHistogram> {
        self.columns.iter_mut().flat_map(|column| &mut column.groups)
    }

    pub(super) fn sort_groups(&mut self) {
        self.columns.iter_mut().for_each(|it| it.groups.sort_by(GroupHistogram::compare_labels));
    }
}

impl GroupHistogram {
    pub(crate) fn compare_labels(&self, other: &Self) -> Ordering {
        let [a, b] = [self, other].map(|group| group.label.as_deref().unwrap_or_default());
        let parts = a.split(LABEL_SEPARATOR).zip(b.split(LABEL_SEPARATOR));
        let first_difference = parts.map(|(a, b)| compare_labels(a, b)).find(|it| it.is_ne());
        first_difference.unwrap_or_else(|| a.len().cmp(&b.len()))
    }

    fn merge(&mut self, other: Self) {
        self.tally.merge(other.tally);
        self.weights.iter_mut().zip(other.weights).for_each(|(sums, other)| sums.merge(other));
        self.missing += other.missing;
        self.unreadable += other.unreadable;
        self.censored.merge(other.censored);
        other.examples.into_iter().for_each(|example| insert_example(&mut self.examples, example));
    }
}

/// Inserts `example` into the sorted `examples`, and retains the first [`MAX_EXAMPLE_COUNT`].
pub(super) fn insert_example(examples: &mut Vec<UnreadableCell>, example: UnreadableCell) {
    examples.insert(examples.partition_point(|other| *other < example), example);
    examples.truncate(MAX_EXAMPLE_COUNT);
}

/// Fails if the table `name` exceeds a limit, with `histogram_count` over all its columns.
pub(super) fn check_limits(
    name: &str,
    histogram_count: usize,
    column_count: usize,
    total_count: u64,
) -> Result<()> {
    let problem = if column_count > MAX_HISTOGRAM_COUNT {
        TableProblem::TooManyColumns(MAX_HISTOGRAM_COUNT)
    } else if histogram_count > MAX_HISTOGRAM_COUNT {
        TableProblem::TooManyGroups(MAX_HISTOGRAM_COUNT / column_count.max(1))
    } else if total_count > MAX_TOTAL_COUNT {
        TableProblem::CountOverflow
    } else {
        return Ok(());
    };
    Err(problem.into_error(name))
}

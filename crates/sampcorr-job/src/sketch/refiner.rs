//! A second pass that counts selected bins at a finer resolution.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use sampcorr::repair::Tally;
use sampcorr::repair::tally::Bin;
use sampcorr_io::{Batch, ColumnBuffer, Progress, ScanOutcome, TableReader};
use serde::{Deserialize, Serialize};
use thread_local::ThreadLocal;

use super::histograms::{GroupHistogram, TableHistograms};
use super::pool::TallyPool;
use crate::table::{GroupedBatch, GroupedColumn};
use crate::{ColumnIndices, GroupIndex, Result};

/// Up to this many intervals are faster to count one after another than by a search for each row.
const MAX_SEQUENTIAL_INTERVALS: usize = 8;

/// The bins of [`TableHistograms`] that are to be counted again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BinRefiner {
    labels: Vec<Option<String>>,
    /// By column and group, in ascending order.
    intervals: Vec<Vec<Vec<Interval>>>,
    tally_count: usize,
}

/// The closed range of some consecutive bins, and the index of the tally that counts it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Interval {
    low: f64,
    high: f64,
    tally_index: usize,
}

/// What a [`BinRefiner`] has counted. The counts of the parts of a table merge to the table's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RefinedCounts(Vec<Tally>);

impl BinRefiner {
    /// Prepares to count the bins of `histograms` that intersect `ranges`, which is indexed by column
    /// and group. A narrower range gets finer bins. Returns `None` if each such bin is one value.
    pub fn new(
        histograms: &TableHistograms,
        ranges: &[Vec<Vec<RangeInclusive<f64>>>],
    ) -> Option<Self> {
        let (mut intervals, mut tally_count) = (Vec::new(), 0);
        for (column, ranges) in histograms.columns.iter().zip(ranges) {
            let find_intervals = |(index, group): (usize, &GroupHistogram)| match ranges.get(index)
            {
                Some(ranges) if !ranges.is_empty() => {
                    align_to_bins(&group.tally.bins(), ranges, &mut tally_count)
                }
                _ => Vec::new(),
            };
            intervals.push(column.groups.iter().enumerate().map(find_intervals).collect());
        }
        let labels = histograms.columns.first()?.groups.iter().map(|group| group.label.clone());
        (tally_count > 0).then(|| Self { labels: labels.collect(), intervals, tally_count })
    }

    /// Counts the rows of `table`, which the histograms have counted at the same `indices`, in one
    /// pass that reports to `progress`.
    ///
    /// # Errors
    ///
    /// The table cannot be read.
    pub fn count_table(
        &self,
        table: &dyn TableReader,
        indices: &ColumnIndices,
        progress: Progress,
    ) -> Result<RefinedCounts> {
        let is_refined = |slot: &usize| self.intervals[*slot].iter().any(|it| !it.is_empty());
        let slots: Vec<usize> = (0..self.intervals.len()).filter(is_refined).collect();
        let columns = slots.iter().map(|&slot| indices.columns[slot]).collect();
        let request = ColumnIndices { columns, weights: None, ..indices.clone() }.to_request();
        let group_index =
            GroupIndex::new(indices.by.len(), self.labels.iter().map(Option::as_deref));
        let labels = group_index.column_labels();
        loop {
            let states = ThreadLocal::<RefCell<(TallyPool, Vec<u32>, ColumnBuffer)>>::new();
            let sink = |batch: &Batch| {
                let (pool, groups, buffer) = &mut *states.get_or_default().borrow_mut();
                let rows = GroupedBatch::new(batch, &group_index, groups);
                for (read_slot, &slot) in slots.iter().enumerate() {
                    let column = rows.read_column(read_slot, buffer)?;
                    count_column(&column, &self.intervals[slot], pool);
                }
                Ok(())
            };
            if table.scan(&request, labels, &sink, progress)? == ScanOutcome::Complete {
                let mut merged = TallyPool::default();
                states.into_iter().for_each(|state| merged.merge(state.into_inner().0));
                return Ok(RefinedCounts(merged.finish(self.tally_count)));
            }
        }
    }

    /// Returns the closed intervals that are counted in any group of the column at `slot`.
    pub fn list_intervals(&self, slot: usize) -> Vec<(f64, f64)> {
        self.intervals[slot].iter().flatten().map(|it| (it.low, it.high)).collect()
    }

    /// Replaces the selected bins of `histograms` with the finer ones of `counts`.
    pub fn refine_histograms(&self, histograms: &mut TableHistograms, counts: &RefinedCounts) {
        for (group, intervals) in histograms.iter_groups_mut().zip(self.intervals.iter().flatten())
        {
            let tallies = intervals.iter().filter_map(|it| counts.0.get(it.tally_index));
            let bins: Vec<Bin> = tallies.flat_map(Tally::bins).collect();
            if !bins.is_empty() {
                group.tally.refine(&bins);
            }
        }
    }
}

impl RefinedCounts {
    /// Adds `other`, which the same refiner has counted in other rows.
    pub fn merge(&mut self, other: Self) {
        let len = self.0.len().max(other.0.len());
        let mut pool: TallyPool = self.0.drain(..).collect();
        pool.merge(other.0.into_iter().collect());
        self.0 = pool.finish(len);
    }
}

/// Returns sorted, disjoint intervals over the `bins` that `ranges` intersect. Their tally indices
/// start at `tally_count`, which is advanced.
fn align_to_bins(
    bins: &[Bin],
    ranges: &[RangeInclusive<f64>],
    tally_count: &mut usize,
) -> Vec<Interval> {
    let find_bins = |range: &RangeInclusive<f64>| {
        bins.partition_point(|bin| bin.high < *range.start())
            ..bins.partition_point(|bin| bin.low <= *range.end())
    };
    let mut bin_ranges: Vec<_> = ranges.iter().map(find_bins).collect();
    bin_ranges.sort_by_key(|range| (range.start, range.end));
    let (mut intervals, mut next_bin) = (Vec::new(), 0);
    for range in bin_ranges {
        let uncovered = bins.get(range.start.max(next_bin)..range.end).unwrap_or_default();
        if uncovered.iter().any(|bin| bin.low < bin.high) {
            let (low, high) = (uncovered[0].low, uncovered[uncovered.len() - 1].high);
            intervals.push(Interval { low, high, tally_index: *tally_count });
            (*tally_count, next_bin) = (*tally_count + 1, range.end);
        }
    }
    intervals
}

/// Adds the values of `column` that lie in their group's `intervals` to `pool`.
fn count_column(column: &GroupedColumn, intervals: &[Vec<Interval>], pool: &mut TallyPool) {
    let values = column.values;
    if let ([intervals], [], []) = (intervals, column.groups, column.batch.counts)
        && intervals.len() <= MAX_SEQUENTIAL_INTERVALS
    {
        for &Interval { low, high, tally_index } in intervals {
            pool.update(tally_index, values.len(), |tally| tally.add_within(values, &(low..=high)));
        }
        return;
    }
    for (row, &value) in values.iter().enumerate() {
        let Some(intervals) = intervals.get(column.get_group(row) as usize) else { continue };
        let index = intervals.partition_point(|interval| interval.high < value);
        // Clamping to the last interval avoids an unpredictable branch.
        let Some(interval) = intervals.get(index.min(intervals.len().wrapping_sub(1))) else {
            continue;
        };
        if (interval.low <= value) & (value <= interval.high) {
            pool.add_many(interval.tally_index, value, column.batch.get_count(row));
        }
    }
}

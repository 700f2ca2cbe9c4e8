//! The passes that count a table into histograms.
//!
//! Their results do not depend on the batch boundaries, the batch order or the number of threads,
//! so every format gives the same histograms.

mod collector;
mod counter;
mod histograms;
mod pool;
mod refiner;
mod weights;

use sampcorr_io::{Progress, ScanOutcome, TableReader};

use crate::predict::{SampleCollector, TableSample};
use crate::{ColumnIndices, GroupIndex, Result};
pub use collector::GroupCollector;
pub use counter::HistogramCounter;
pub use histograms::{ColumnHistograms, GroupHistogram, TableHistograms};
pub use pool::TallyPool;
pub use refiner::{BinRefiner, RefinedCounts};
pub use weights::{WEIGHT_RANGE, WeightPool, WeightSums};

impl TableHistograms {
    /// Counts the columns of `table` at `indices` in one pass, which reports to `progress`.
    ///
    /// # Errors
    ///
    /// The table cannot be read, or has too many columns, groups or observations.
    pub fn from_table(
        table: &dyn TableReader,
        indices: &ColumnIndices,
        progress: Progress,
    ) -> Result<Self> {
        Ok(Self::count_and_sample(table, indices, || None, progress)?.0)
    }

    /// Like [`from_table`](Self::from_table), but also samples the rows if `create_sampler` returns a
    /// collector.
    ///
    /// # Errors
    ///
    /// `from_table` would fail.
    pub fn count_and_sample(
        table: &dyn TableReader,
        indices: &ColumnIndices,
        create_sampler: impl Fn() -> Option<SampleCollector>,
        progress: Progress,
    ) -> Result<(Self, Option<TableSample>)> {
        histograms::check_limits(table.name(), 0, indices.columns.len(), 0)?;
        loop {
            let group_index = GroupIndex::new(indices.by.len(), []);
            let counter = HistogramCounter::new(table, indices);
            let (sampler, mut request) = (create_sampler(), indices.to_request());
            request.auxiliary_columns.extend(sampler.iter().flat_map(|it| &it.auxiliary_columns));
            let sink = |batch: &sampcorr_io::Batch| {
                sampler.iter().for_each(|sampler| sampler.add_batch(batch, &group_index));
                Ok(counter.add_batch(batch, &group_index)?)
            };
            let labels = group_index.column_labels();
            if table.scan(&request, labels, &sink, progress)? == ScanOutcome::Complete {
                let mut histograms = counter.finish(&group_index)?;
                histograms.sort_groups();
                return Ok((histograms, sampler.map(|it| it.finish(&group_index))));
            }
        }
    }
}

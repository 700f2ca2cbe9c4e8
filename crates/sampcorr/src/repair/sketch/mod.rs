//! Mergeable summaries of a column, and the distributions that detection reads from them.

mod bin_table;
mod cardinality;
mod clipped_counts;
mod dense_counter;
mod distribution;
mod row_sample;
pub mod tally;
#[cfg(test)]
mod tally_tests;
mod weighted_bin;

pub(crate) use bin_table::to_ordered_key;
pub(crate) use clipped_counts::ClippedCounts;
pub use distribution::{EmpiricalDistribution, Summary};
pub use row_sample::RowSample;
pub use weighted_bin::WeightedBin;

//! Finds the damage in a column, and the target distribution that repairs it.

mod adjustment;
mod anomaly;
mod censoring;
mod confidence;
mod declared;
mod design;
mod diagnosis;
mod engine;
mod explanation;
mod filtered_column;
mod heaping;
mod histogram;
mod inliers;
mod likelihood;
mod priors;
mod projection;
mod sentinel;
mod spike;
mod tail;

pub use diagnosis::{Diagnosis, RepairError};
pub(crate) use histogram::compute_equal_width_edges;
pub use spike::find_ranges_to_refine;

//! Selects the rows that a repair changes, and imputes their values.
//!
//! A [`Plan`] selects rows by their value and index, and gives each the [`Posterior`] of its true
//! value. An [`Imputer`] then draws the new value.

mod aggregate;
mod counter_rng;
mod coupling;
mod imputer;
mod plan;
mod posterior;
mod ranking;
mod rule;
mod selection;

pub(crate) use counter_rng::{generate_word, mix_word, to_unit_interval};
pub use imputer::{CandidateRow, Imputer, MarginalImputer, SelectedRow};
pub use plan::Plan;
pub use posterior::Posterior;
pub(crate) use posterior::Precision;
pub(crate) use ranking::RankInterval;
pub use rule::Rule;
pub use selection::BatchChanges;
pub(crate) use selection::list_drawn_rows;

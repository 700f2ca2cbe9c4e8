//! Repair of a column of numbers: **sketch → findings → plan**.
//!
//! A [`Tally`] summarises the column. A [`Diagnosis`] tests it against a shape and lists the
//! findings. Its [`Plan`] selects rows from their value and index alone, so rows can be repaired
//! in any order and on any number of threads, and an [`Imputer`] gives them new values. A
//! [`Model`] stores a repair for other data.
//!
//! ```
//! use sampcorr::repair::{Diagnosis, Kind, Options, Tally};
//! use sampcorr::shape::Shape;
//!
//! let heights = [66.0, 67.0, 68.0, 68.0, 69.0, 69.0, 69.0, 70.0, 70.0, 71.0, 999.0].repeat(20);
//! let tally: Tally = heights.iter().copied().collect();
//! let diagnosis = Diagnosis::new(&tally, &Options::new(Shape::Unimodal))?;
//! assert_eq!(diagnosis.findings()[0].kind, Kind::Sentinel);
//!
//! let repaired = diagnosis.plan()?.apply(&heights);
//! assert!(repaired.iter().all(|height| (66.0..=71.0).contains(height)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calendar;
mod censored;
mod detect;
mod finding;
mod grid;
mod impute;
mod model;
mod normal_score;
mod options;
mod pool;
mod predict;
mod screen;
mod sketch;
mod statistics;
mod step_function;
mod target;
mod weighting;

pub use calendar::CalendarHeap;
pub use censored::CensoredTally;
pub use detect::{Diagnosis, RepairError, find_ranges_to_refine};
pub use finding::{
    Confidence, DetectionResult, Finding, FindingStatus, Kind, PredictorEvidence, Reason,
    TailFamily, Treatment,
};
pub use impute::{
    BatchChanges, CandidateRow, Imputer, MarginalImputer, Plan, Posterior, Rule, SelectedRow,
};
pub use model::{
    ConformanceTest, Contradiction, Correction, Model, ModelError, Region, Sampler, SamplerError,
    TableModel,
};
pub use options::{Heaping, InvalidInput, Method, Options};
pub use pool::{PooledEstimate, pool_estimates};
pub use predict::{
    Code, ConditionalImputer, ConditionalModel, FitOptions, ImputedColumn, PredictorKind,
    TrainingColumn, TrainingTable, Usage, hash_label,
};
pub use screen::{ColumnDescription, Role, ScreenedColumn, Screening, screen_table};
pub use sketch::tally::{self, Tally};
pub use sketch::{EmpiricalDistribution, RowSample, Summary, WeightedBin};
pub use weighting::SurveyWeights;

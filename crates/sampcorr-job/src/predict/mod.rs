//! The use of a table's other columns as predictors.
//!
//! The counting pass also collects a [`TableSample`]. Detection tests findings on it, and the
//! repair fits a [`ConditionalModel`](sampcorr::repair::ConditionalModel) of each imputed column to
//! it. The writing pass reads the predictors of only the rows that may be imputed.

mod columns;
mod imputers;
mod sample;
mod training;

pub use columns::SampledColumns;
pub use imputers::{BatchPredictors, TableImputers};
pub use sample::{SampleCollector, TableSample};
pub use training::{TestedColumn, TrainingData};

use sampcorr::repair::{PredictorKind, hash_label};
use sampcorr_io::Batch;

/// Replaces `cells` by those of `rows` in the auxiliary column at `position` of `batch`.
fn read_cells(
    batch: &Batch,
    position: usize,
    kind: PredictorKind,
    rows: &[usize],
    cells: &mut Vec<f64>,
) {
    match kind {
        PredictorKind::Numeric => batch.read_numbers_at(position, rows, cells),
        PredictorKind::Text => {
            cells.clear();
            batch.visit_labels_at(position, rows, &mut |label| cells.push(hash_label(label)));
        }
    }
}

//! Imputation from the other columns of a row.
//!
//! A plan gives a row with the reported value y the posterior P(v | y) of its true value v. The
//! row's predictors x reweight it:
//!
//! ```text
//! P(v | y, x) ∝ P(v | y) · p(v | x) / p(v)
//! ```
//!
//! The ratio is estimated on the normal scores of v, from the undamaged rows of a
//! [`TrainingTable`]. An ensemble of ridge regressions and boosted trees gives each row a *score*,
//! and the out-of-fold residuals of rows with a similar score give the distribution around it. The
//! result is a [`ConditionalModel`], which holds no rows.

mod ensemble;
mod evidence;
mod features;
mod fit;
mod imputer;
mod linear;
mod model;
mod predictor;
mod residuals;
mod selection;
mod table;
mod target;
mod tree;

use rayon::prelude::*;

pub use fit::{FitOptions, ImputedColumn};
pub use imputer::ConditionalImputer;
pub use model::ConditionalModel;
pub use predictor::{Code, PredictorKind, hash_label};
pub use table::{TrainingColumn, TrainingTable, Usage};

/// Applies `map` to `items`, on several threads if `is_parallel`.
fn map_items<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    is_parallel: bool,
    map: impl Fn(T) -> U + Send + Sync,
) -> Vec<U> {
    match is_parallel {
        true => Vec::from_iter(items).into_par_iter().map(map).collect(),
        false => items.into_iter().map(map).collect(),
    }
}

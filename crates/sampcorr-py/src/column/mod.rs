//! `check`, `repair`, `fit` and `apply`, on columns that are passed as Arrow arrays.

mod cells;
mod changes;
mod list;
mod model;
mod options;
mod output;
mod partial;
mod report;
mod table;

pub use cells::Column;
pub use changes::Changes;
pub use list::{patch_list, read_list};
pub use model::Model;
pub use partial::{CountingPass, PartialCounts, run_detection};
pub use report::{Report, write_text};
pub use table::Table;

//! The argument groups that `check`, `repair`, `fit` and `apply` share.

mod fitting;
mod reporting;
mod table;

pub use fitting::FitArgs;
pub use reporting::ReportArgs;
pub use table::{ReadArgs, TABLE_HELP, WriteArgs};

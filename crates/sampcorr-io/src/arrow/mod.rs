//! Arrow arrays as columns of numbers, and patches as arrays.
//!
//! [`Frame`] holds columns in memory. Parquet files are read through the same code.
//!
//! | a column of | may hold |
//! |---|---|
//! | values | integers, floats, decimals, dates, timestamps, or strings that contain such values |
//! | counts | integers, floats, decimals, or strings that contain numbers |
//! | labels | any type; a label is the cell as formatted in a CSV file |
//! | ids | integers, strings or bytes |
//!
//! Each may be a dictionary. A null and a NaN are both missing.

mod csv;
mod edit;
mod floats;
mod frame;
mod json;
mod labels;
mod numbers;
mod patched;
mod precision;
mod reader;
mod rewriter;
mod scan;
mod selection;
mod store;
mod table;
mod temporal;
pub(crate) mod text;
mod text_format;

pub use frame::{Frame, PatchedFrame};
pub(crate) use json::to_json_string;
pub(crate) use numbers::{get_value_type, read_numbers, unpack_dictionary};
pub(crate) use rewriter::Rewriter;
pub(crate) use selection::RowFilter;
pub use selection::RowSelection;
pub(crate) use store::{BATCH_ROWS, Batches, Rows, Store};
pub use table::ArrowTable;

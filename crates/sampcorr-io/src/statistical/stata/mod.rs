//! Stata's `.dta` files. Releases 102 to 119 are read, and 118 or 119 is written.
//!
//! The `dta` crate parses the metadata. It cannot create value labels, characteristics or long
//! strings, so the writer does not use it.

mod long_strings;
mod read;
mod time;
mod write;

use super::dictionary::ValueLabels;
pub use read::read_file;
pub use time::{convert_time, get_calendar_kind};
pub use write::write_file;

/// The metadata of a file that only Stata has.
#[derive(Clone, Default)]
pub struct FileDetails {
    /// The time at which the file was saved, in the format's notation, or empty.
    timestamp: String,
    /// The indices of the variables by which the rows are sorted.
    pub sort_keys: Vec<usize>,
    characteristics: Vec<Characteristic>,
    /// The named lists of value labels, including those that no variable uses.
    label_sets: Vec<(String, ValueLabels)>,
}

/// The metadata of a variable that only Stata has.
#[derive(Clone)]
pub struct VariableDetails {
    /// The display format, such as `%9.2f`.
    format: String,
    /// The name of the list of value labels, or empty.
    label_set: String,
    /// Whether the type is `strL`.
    is_long_string: bool,
}

/// A named text, such as a note or the panel variable of `xtset`.
#[derive(Clone)]
struct Characteristic {
    /// The name of a variable, or `_dta` for the dataset.
    owner: String,
    name: String,
    value: String,
}

//! How a repair is written.

use std::str::FromStr;

use foldhash::HashSet;
use sampcorr_io::TableReader;

use crate::table::is_bare_list;

/// What to do with the rows that a plan selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Append `NAME_repaired` for each column that has a change.
    Append,
    /// Overwrite the cells.
    Replace,
    /// Empty the contaminated cells. A frequency table moves their counts to a row with no value.
    Blank,
    /// Omit the rows that are contaminated in any column. A frequency table loses their counts.
    Drop,
    /// Append `NAME_weight` for each column that has a change. A row with no value has the weight 1.
    Weight,
}

impl Action {
    /// Whether it writes new values, instead of blanking, dropping or weighting rows.
    pub(crate) fn draws_values(self) -> bool {
        matches!(self, Self::Append | Self::Replace)
    }

    /// Replaces the values of a list without a header, and appends to any other `table`.
    pub(crate) fn default_for(table: &dyn TableReader) -> Self {
        if is_bare_list(table) { Self::Replace } else { Self::Append }
    }

    /// Whether a column with no change is written like one that has some, in a job on `column_count`
    /// columns. A lone column is, but it is appended only if its shape is declared.
    pub(crate) fn writes_unchanged(self, column_count: usize, is_shape_declared: bool) -> bool {
        column_count == 1 && (is_shape_declared || self != Self::Append)
    }
}

/// Gives appended columns names that differ from all others, also apart from case.
pub(super) struct ColumnNamer<'a> {
    names: &'a [String],
    used_names: HashSet<String>,
}

impl<'a> ColumnNamer<'a> {
    /// Creates a namer for a table whose columns have these `names`.
    pub fn new(names: &'a [String]) -> Self {
        Self { names, used_names: names.iter().map(|name| name.to_lowercase()).collect() }
    }

    /// Returns the suffix for a new column that is based on the column `source`: `stem`, followed by
    /// a number if that name is in use.
    pub fn reserve_suffix(&mut self, source: usize, stem: &str) -> String {
        let numbered = (2..).map(|number| format!("{stem}_{number}"));
        let reserve = |suffix: &String| {
            self.used_names.insert((self.names[source].clone() + suffix).to_lowercase())
        };
        [stem.to_owned()].into_iter().chain(numbered).find(reserve).expect("some number is unused")
    }
}

impl FromStr for Action {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let actions = [Self::Append, Self::Replace, Self::Blank, Self::Drop, Self::Weight];
        let names = actions.map(|action| format!("{action:?}").to_lowercase());
        match names.iter().position(|name| name.eq_ignore_ascii_case(text.trim())) {
            Some(index) => Ok(actions[index]),
            None => Err(format!("action must be {}, but is {text:?}", names.join(" or "))),
        }
    }
}

//! Typed advice that accompanies an error. Each front end formats it with its own option names.

use crate::Error;

/// A change of settings that may avoid an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Specify whether the decimal mark is a point or a comma.
    SetDecimalMark,
    /// Specify whether the day or the month of a date comes first.
    SetDateOrder,
    /// Specify another delimiter.
    SetDelimiter,
    /// Specify another delimiter, or replace the column instead of appending one.
    SetDelimiterOrReplace,
    /// Specify whether a line such as `1,5` is one number or several cells.
    DisambiguateCommas,
    /// Specify whether a line such as `1 159` is one number or several cells.
    DisambiguateSpaces,
    /// Select one of the sheets with these names.
    SelectSheet(Vec<String>),
}

impl Error {
    /// Attaches `hint`, in place of any earlier one. The message is unchanged.
    pub fn with_hint(self, hint: Hint) -> Self {
        Self::Hinted { error: Box::new(self.without_hint()), hint }
    }

    /// Removes the hint, for a file to which the user's settings do not apply.
    pub fn without_hint(self) -> Self {
        match self {
            Self::Hinted { error, .. } => *error,
            error => error,
        }
    }

    /// Returns the attached hint, if any.
    pub fn hint(&self) -> Option<&Hint> {
        match self {
            Self::Hinted { hint, .. } => Some(hint),
            _ => None,
        }
    }
}

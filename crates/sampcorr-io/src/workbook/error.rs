//! The error type of the workbook reader.

use crate::{Error, Hint};

/// An error in a workbook whose file name is not yet attached.
pub struct WorkbookError {
    /// The predicate of a message whose subject is the file name.
    problem: String,
    hint: Option<Hint>,
}

pub type Result<T, E = WorkbookError> = std::result::Result<T, E>;

impl WorkbookError {
    pub fn new(problem: String) -> Self {
        Self { problem, hint: None }
    }

    /// The error for a malformed or truncated file, with `cause` in parentheses.
    pub fn from_damage(cause: impl std::fmt::Display) -> Self {
        Self::new(format!("is a damaged workbook, or is truncated ({cause})"))
    }

    pub fn with_hint(self, hint: Hint) -> Self {
        Self { hint: Some(hint), ..self }
    }

    /// Converts to the crate's error for the workbook named `file`.
    pub fn into_file_error(self, file: &str) -> Error {
        let error = Error::File { file: file.into(), problem: self.problem };
        self.hint.into_iter().fold(error, Error::with_hint)
    }
}

impl<E: std::error::Error> From<E> for WorkbookError {
    fn from(error: E) -> Self {
        Self::from_damage(error)
    }
}

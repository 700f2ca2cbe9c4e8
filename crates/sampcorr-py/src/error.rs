//! Converts the library's errors to Python exceptions.

use std::fmt::Display;
use std::io;

use pyo3::exceptions::{PyEOFError, PyOSError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;
use sampcorr::corrector::Error;

use crate::option_syntax::format_option;
use crate::to_json;

import_exception!(sampcorr._errors, Refused);
import_exception!(sampcorr._errors, UnmetGoal);

/// Converts `error` to a `ValueError`.
pub fn to_value_error(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Converts `error` on `file` to an `OSError`. Its errno selects the subclass, as in `open`.
pub fn from_io(error: io::Error, file: String) -> PyErr {
    let message = error.to_string();
    match error.raw_os_error().filter(|_| cfg!(unix)) {
        Some(errno) => {
            let message = message.trim_end_matches(&format!(" (os error {errno})")).to_owned();
            PyOSError::new_err((errno, message, file))
        }
        None => io::Error::new(error.kind(), format!("{file}: {message}")).into(),
    }
}

/// Converts a read failure to an `OSError`, and any other `error` to a `ValueError`.
pub fn from_table(error: sampcorr_io::Error) -> PyErr {
    match error {
        sampcorr_io::Error::Read { file, source } => from_io(source, file),
        _ if error.hint() == Some(&sampcorr_io::Hint::SetDateOrder) => to_value_error(format!(
            "{error}; convert it to dates first, as with pandas.to_datetime(column, dayfirst=True)"
        )),
        _ => to_value_error(error),
    }
}

/// Converts a job's `error`, with the options that it names as keyword arguments.
pub fn from_job(error: sampcorr_job::Error) -> PyErr {
    match error {
        sampcorr_job::Error::Table(error) => from_table(error),
        sampcorr_job::Error::Unsuitable { .. } | sampcorr_job::Error::InRules { .. } => {
            PyValueError::new_err(error.format_message(format_option))
        }
        _ => to_value_error(error),
    }
}

/// Wraps an `exception` from a Python callback, for [`from_corrector`] to raise again.
pub fn wrap_exception(exception: PyErr) -> Error {
    Error::Source(Box::new(exception))
}

/// Converts a corrector's `error` to the exception that docs/python.md lists for it.
pub fn from_corrector(error: Error) -> PyErr {
    match error {
        Error::Source(cause) => {
            cause.downcast().map_or_else(to_value_error, |exception| *exception)
        }
        Error::Unmet(refusal) => match refusal.nearest.as_ref().map(to_json).transpose() {
            Ok(nearest) => UnmetGoal::new_err((refusal.to_string(), nearest)),
            Err(error) => error,
        },
        Error::BrokenPromise { .. } | Error::GaveUp => Refused::new_err(error.to_string()),
        // A negative sample in an array has wrapped around to a large unsigned one.
        Error::OutOfDomain { item, domain } if item.cast_signed() < 0 => to_value_error(format!(
            "the item {} is outside the domain 0..{domain}",
            item.cast_signed()
        )),
        Error::Ended => PyEOFError::new_err("the source ended during the corrector's setup"),
        _ => to_value_error(error),
    }
}

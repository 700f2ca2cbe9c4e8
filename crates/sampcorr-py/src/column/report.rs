//! The native part of `sampcorr.Report`, which is rendered on demand.

use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;
use sampcorr_io::output::{self, Output};

use crate::error::{from_io, to_value_error};
use crate::option_syntax::format_option;
use crate::{run, to_json};

#[pyclass(frozen, module = "sampcorr._native")]
pub struct Report(pub sampcorr_job::Report);

#[pymethods]
impl Report {
    fn format_refusal(&self) -> Option<String> {
        self.0.format_refusal(format_option)
    }

    fn is_consistent(&self, py: Python) -> PyResult<bool> {
        run::run_without_gil(py, || Ok(self.0.is_consistent()))
    }

    fn record_command(&self, command: String) {
        self.0.record_command(command);
    }

    fn render(&self, py: Python, format_name: &str) -> PyResult<String> {
        run::run_without_gil(py, || match format_name {
            "json" => to_json(&self.0),
            "rules" => Ok(self.0.to_rules()),
            "svg" => Ok(self.0.to_svg()),
            "html" => Ok(self.0.to_html(format_option)),
            "caption" => Ok(self.0.to_caption(format_option)),
            _ => Ok(self.0.to_text(format_option)),
        })
    }
}

/// Writes `text` to `path` atomically.
#[pyfunction]
pub fn write_text(py: Python, path: PathBuf, text: &str) -> PyResult<()> {
    let convert_error = |error| match error {
        output::Error::Io { output, source } => from_io(source, output),
        other => to_value_error(other),
    };
    run::run_without_gil(py, || {
        let mut output = Output::create(&path, &[]).map_err(convert_error)?;
        output.write_all(text.as_bytes())?;
        output.commit().map_err(convert_error)
    })
}

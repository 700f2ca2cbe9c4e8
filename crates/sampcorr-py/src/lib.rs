//! The native module of the Python package. It only converts arguments and results.
//!
//! `python/sampcorr` wraps it, and `_native.pyi` there declares its types.

mod column;
mod corrector;
mod error;
mod law;
mod numpy_buffer;
mod option_syntax;
mod pool;
mod run;
mod shape;
mod uniform;

use pyo3::prelude::*;

/// The system allocator unmaps large blocks as soon as they are freed, and faulting their pages in
/// again takes longer than repairing the column that they hold.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::{self, Write};

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::column::{
        Changes, Column, CountingPass, Model, PartialCounts, Report, Table, patch_list, read_list,
        run_detection, write_text,
    };
    #[pymodule_export]
    use crate::corrector::{Corrected, Design, plan};
    #[pymodule_export]
    use crate::law::{Histogram, Partition};
    #[pymodule_export]
    use crate::pool::pool_estimates;
    #[pymodule_export]
    use crate::shape::project;
    #[pymodule_export]
    use crate::uniform::{Estimation, Extraction};

    /// Runs the command line `args` and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python, args: Vec<OsString>) -> u8 {
        let status = py.detach(|| sampcorr_cli::run(args));
        // Rust flushes only when its own `main` returns. A closed pipe is not an error.
        let _ = io::stdout().flush();
        status
    }

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        crate::run::record_importer();
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}

/// Serializes `record` for Python as JSON, so that it has the keys of the command's output.
fn to_json(record: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(record).map_err(error::to_value_error)
}

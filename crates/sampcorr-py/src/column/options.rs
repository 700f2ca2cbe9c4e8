//! Extracts the options of `check`, `repair` and `fit`.

use std::path::PathBuf;

use pyo3::prelude::*;
use sampcorr::repair;
use sampcorr_job::{RuleError, Rules, Setting};

use crate::error::{from_io, to_value_error};
use crate::shape::Shape;

/// The fields of `sampcorr._options.NativeOptions`. `None` selects the default.
#[derive(FromPyObject)]
struct Arguments {
    method: Option<String>,
    min: Option<f64>,
    max: Option<f64>,
    step: Option<f64>,
    sentinel: Vec<f64>,
    not_applicable: Vec<f64>,
    recode: Vec<(f64, f64)>,
    keep: Vec<f64>,
    fix: Option<Vec<String>>,
    heaping: Option<String>,
    max_change: Option<f64>,
    delta: Option<f64>,
    seed: u64,
}

/// Validated options.
pub struct Options(pub Rules);

impl FromPyObject<'_, '_> for Options {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let shape: Option<Shape> = object.getattr("shape")?.extract()?;
        let options = shape.map(|Shape(shape)| repair::Options::new(shape)).unwrap_or_default();
        let options = apply_arguments(options, object.extract()?).map_err(to_value_error)?;
        let settings: Vec<(Option<String>, String, String)> =
            object.getattr("settings")?.extract()?;
        let settings =
            settings.into_iter().map(|(column, key, value)| Setting { column, key, value });
        let path: Option<PathBuf> = object.getattr("rules")?.extract()?;
        let convert_error = |error: RuleError| match error.into_io_error() {
            Ok(error) => from_io(error, path.clone().unwrap_or_default().display().to_string()),
            Err(error) => to_value_error(error),
        };
        Rules::new(options, &Vec::from_iter(settings), path.as_deref())
            .map(Self)
            .map_err(convert_error)
    }
}

fn apply_arguments(
    mut options: repair::Options,
    arguments: Arguments,
) -> Result<repair::Options, repair::InvalidInput> {
    if let Some(method) = arguments.method {
        options.method = method.parse()?;
    }
    if let Some(heaping) = arguments.heaping {
        options.heaping = heaping.parse()?;
    }
    if let Some(names) = arguments.fix {
        options.set_fix(&names)?;
    }
    (options.min, options.max, options.step) = (arguments.min, arguments.max, arguments.step);
    (options.sentinels, options.keep, options.seed) =
        (arguments.sentinel, arguments.keep, arguments.seed);
    (options.not_applicable, options.recode) = (arguments.not_applicable, arguments.recode);
    options.max_change = arguments.max_change.unwrap_or(options.max_change);
    options.delta = arguments.delta.unwrap_or(options.delta);
    Ok(options)
}

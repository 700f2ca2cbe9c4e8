//! The property that `plan --property` and `stream --shape` name.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, ensure};
use sampcorr::shape::{PmfTable, Shape, ShapeError};
use sampcorr_io::read_pmf;

/// A shape on the items 1 to n. `monotone` is the paper's name for `decreasing`.
#[derive(Clone)]
pub enum PropertyArg {
    Named(Shape),
    PmfFile(PathBuf),
}

impl FromStr for PropertyArg {
    type Err = ShapeError;

    fn from_str(text: &str) -> Result<Self, ShapeError> {
        match text.split_at_checked(4) {
            Some((prefix, path)) if prefix.eq_ignore_ascii_case("pmf:") => {
                Ok(Self::PmfFile(path.into()))
            }
            _ if text.eq_ignore_ascii_case("monotone") => Ok(Self::Named(Shape::Decreasing)),
            _ => text.parse().map(Self::Named),
        }
    }
}

impl PropertyArg {
    /// Returns the path of the pmf file, if any.
    pub fn pmf_path(&self) -> Option<&Path> {
        if let Self::PmfFile(path) = self { Some(path) } else { None }
    }

    /// Loads the shape. The items of a pmf are converted from 1 to `n` to the library's 0 to n − 1.
    ///
    /// # Errors
    ///
    /// Fails if the pmf file is unreadable or invalid, or has a value that is not an item.
    pub fn load_shape(&self, n: u64) -> anyhow::Result<Shape> {
        let path = match self {
            Self::Named(shape) => return Ok(shape.clone()),
            Self::PmfFile(path) => path,
        };
        let mut entries = read_pmf(path).map_err(sampcorr_io::Error::without_hint)?;
        for (value, _) in &mut entries {
            ensure!(
                value.fract() == 0.0 && (1.0..=n as f64).contains(value),
                "{} has the value {value}, but the items are the integers from 1 to {n}",
                path.display()
            );
            *value -= 1.0;
        }
        PmfTable::new(entries).map(Shape::Pmf).with_context(|| path.display().to_string())
    }
}

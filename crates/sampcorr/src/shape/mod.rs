//! Shape-constrained estimation: maximum-likelihood fits to a histogram, and its projections in
//! total variation distance.
//!
//! A histogram is a slice of adjacent bins of type [`Cell`]. A [`Shape`] constrains its density,
//! which is count divided by width.
//!
//! ```
//! use sampcorr::shape::{Cell, Shape};
//!
//! let bins = Cell::from_counts(&[5.0, 3.0, 0.0, 2.0])?;
//! assert_eq!(Shape::Decreasing.fit(&bins, &[false; 4]), [5.0, 3.0, 1.0, 1.0]);
//! assert!((Shape::Decreasing.nearest(&bins).distance - 0.1).abs() < 1e-12);
//! # Ok::<(), sampcorr::shape::ShapeError>(())
//! ```

mod bins;
mod convex;
mod fixed;
mod interpolate;
pub mod isotonic;
mod log_concave;
mod norm;
mod normal;
mod projection;
mod quantile_isotonic;
mod spline;
mod unimodal;

use std::fmt;
use std::str::FromStr;

pub use bins::Cell;
pub use fixed::PmfTable;
pub use norm::{Norm, NormError};
pub use normal::Gaussian;
pub use projection::{Optimality, Projection};

/// A family of distributions on the bins of a histogram.
///
/// Fits and projections cannot fail: they skip a bin that [`Cell::new`] would reject, and return 0
/// for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// The density is non-increasing.
    Decreasing,
    /// The density is non-decreasing.
    Increasing,
    /// The density is non-decreasing up to a mode and non-increasing after it. The mode may be the
    /// first or last bin.
    Unimodal,
    /// The density is non-increasing, and convex at the bin centres.
    Convex,
    /// The log-density is concave at the bin centres.
    LogConcave,
    /// A Gaussian, integrated over each bin and truncated to the range of the bins.
    Normal,
    /// The density is constant.
    Uniform,
    /// A given probability mass function, truncated to the range of the bins.
    Pmf(PmfTable),
}

/// An invalid shape name, bin or probability table.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ShapeError {
    /// No shape has this name.
    #[error("there is no shape {0:?}; choose {names} or pmf:FILE", names = Shape::format_names())]
    UnknownName(String),
    /// The centre, width or count of this bin is out of range.
    #[error(
        "a bin requires a finite centre, a finite width > 0 and a count from 0 to 1e100, \
         got centre {}, width {} and count {}", .0.centre, .0.width, .0.count
    )]
    InvalidBin(Cell),
    /// A table entry has a non-finite value, or a non-finite or negative weight.
    #[error("the value {value} has weight {weight}; both must be finite, and the weight >= 0")]
    InvalidEntry {
        /// The value of the entry.
        value: f64,
        /// The weight of the entry.
        weight: f64,
    },
    /// A table is empty, or all of its weights are 0.
    #[error("no value has a weight above 0")]
    NoWeight,
}

impl Shape {
    /// Every shape that can be parsed from a name, which is all but [`Pmf`](Shape::Pmf).
    pub const NAMED: [Shape; 7] = [
        Shape::Decreasing,
        Shape::Increasing,
        Shape::Unimodal,
        Shape::Convex,
        Shape::LogConcave,
        Shape::Normal,
        Shape::Uniform,
    ];

    /// Returns the expected count of each of `bins` under the maximum-likelihood fit.
    ///
    /// If `excluded_mask[i]` is set, bin `i` is treated as unobserved, and the result sums to the
    /// total count over the other bins. An excluded bin gets its expected count under the fit or,
    /// if the shape does not determine that, an interpolation that preserves the shape. Bins past
    /// the end of `excluded_mask` are observed. If no count is observed, the result is all zeros.
    pub fn fit(&self, bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
        bins::fit_valid_bins(bins, excluded_mask, |unscaled, bins, excluded_mask| match self {
            Shape::Decreasing => unimodal::fit_decreasing(bins, excluded_mask),
            Shape::Increasing => unimodal::fit_increasing(bins, excluded_mask),
            Shape::Unimodal => unimodal::fit_counts(bins, excluded_mask),
            Shape::Convex => convex::fit_counts(bins, excluded_mask),
            Shape::LogConcave => log_concave::fit_counts(bins, excluded_mask),
            Shape::Normal => normal::fit_counts(bins, excluded_mask),
            Shape::Uniform => {
                bins::scale_to_observed(fixed::collect_widths(bins), bins, excluded_mask)
            }
            Shape::Pmf(table) => {
                bins::scale_to_observed(table.sum_per_bin(unscaled), bins, excluded_mask)
            }
        })
    }

    /// Returns the expected count of each of `bins` under an initial fit that is robust to
    /// contamination of a tenth of the rows. `excluded_mask` is as in [`fit`](Self::fit).
    ///
    /// [`Normal`](Shape::Normal) is fitted by matching quartiles. For every other shape this is
    /// the same as [`fit`](Self::fit).
    pub fn resistant_fit(&self, bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
        match self {
            Shape::Normal => bins::fit_valid_bins(bins, excluded_mask, |_, bins, excluded_mask| {
                normal::fit_counts_robustly(bins, excluded_mask)
            }),
            _ => self.fit(bins, excluded_mask),
        }
    }

    /// Returns the distribution of this shape that is nearest to `bins` in total variation
    /// distance.
    ///
    /// For [`Normal`](Shape::Normal) and [`LogConcave`](Shape::LogConcave) the result is a local
    /// optimum, which is at least as near as the maximum-likelihood fit. For the other shapes it is
    /// exact. If all counts are 0, `bins` is treated as the uniform distribution.
    pub fn nearest(&self, bins: &[Cell]) -> Projection {
        projection::project_valid_bins(bins, |unscaled, bins| match self {
            Shape::Decreasing => quantile_isotonic::project_with_split(bins, 0).0,
            Shape::Increasing => quantile_isotonic::project_with_split(bins, bins.len()).0,
            Shape::Unimodal => unimodal::project_bins(bins),
            Shape::Convex => convex::project_bins(bins),
            Shape::LogConcave => log_concave::project_bins(bins),
            Shape::Normal => normal::project_bins(bins),
            Shape::Uniform => Projection::new(bins, fixed::collect_widths(bins), Optimality::Exact),
            Shape::Pmf(table) => {
                Projection::new(bins, table.sum_per_bin(unscaled), Optimality::Exact)
            }
        })
    }

    fn name(&self) -> &'static str {
        match self {
            Shape::Decreasing => "decreasing",
            Shape::Increasing => "increasing",
            Shape::Unimodal => "unimodal",
            Shape::Convex => "convex",
            Shape::LogConcave => "log-concave",
            Shape::Normal => "normal",
            Shape::Uniform => "uniform",
            Shape::Pmf(_) => "pmf",
        }
    }

    fn format_names() -> String {
        Shape::NAMED.map(|shape| shape.name()).join(", ")
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Shape {
    type Err = ShapeError;

    /// Parses the shape name `text`, ignoring case, hyphens, underscores and spaces.
    ///
    /// # Errors
    ///
    /// [`ShapeError::UnknownName`] if `text` names no shape in [`Shape::NAMED`].
    fn from_str(text: &str) -> Result<Self, ShapeError> {
        let normalize_name = |name: &str| name.replace(['-', '_', ' '], "").to_lowercase();
        Shape::NAMED
            .into_iter()
            .find(|shape| normalize_name(shape.name()) == normalize_name(text))
            .ok_or_else(|| ShapeError::UnknownName(text.to_owned()))
    }
}

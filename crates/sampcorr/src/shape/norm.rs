//! Projection of a vector of weights onto a shape, under a choice of distance.

use std::str::FromStr;

use rayon::prelude::*;

use super::{Cell, Shape, isotonic};
use crate::cpu::vectorized;
use crate::law::LawError;

/// The number of weights that one thread sums in one task.
const TASK_LEN: usize = 1 << 16;

/// The distance that [`Shape::nearest_pmf`] minimizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    /// Total variation distance, as in [`Shape::nearest`].
    Tv,
    /// Least squares, which for a monotone shape is [`isotonic`] regression.
    L2,
    /// Kullback–Leibler divergence from the weights, as in [`Shape::fit`].
    Kl,
}

/// An invalid norm name, or an invalid argument of [`Shape::nearest_pmf`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum NormError {
    /// No norm has this name.
    #[error("there is no norm {0:?}; choose tv, l2 or kl")]
    UnknownName(String),
    /// [`Norm::L2`] was requested for a shape that is not monotone.
    #[error("the norm l2 is for the shapes decreasing and increasing only")]
    NotMonotone,
    /// A [`Shape::Pmf`] table has no mass on the indices of the weights, from 0 to this one.
    #[error("the shape has no value from 0 to {0}, the indices of the weights")]
    Disjoint(usize),
    /// The weights cannot be normalized to a distribution.
    #[error(transparent)]
    Weights(#[from] LawError),
}

impl FromStr for Norm {
    type Err = NormError;

    /// Parses `text` as `tv`, `l2` or `kl`, ignoring case.
    ///
    /// # Errors
    ///
    /// [`NormError::UnknownName`] for any other `text`.
    fn from_str(text: &str) -> Result<Self, NormError> {
        let norms = [("tv", Self::Tv), ("l2", Self::L2), ("kl", Self::Kl)];
        let matched = norms.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        matched.map(|(_, norm)| norm).ok_or_else(|| NormError::UnknownName(text.into()))
    }
}

impl Shape {
    /// Returns the probability mass function of this shape that is nearest under `norm` to the
    /// normalized `weights`, where `weights[i]` is the weight of the value `i`.
    ///
    /// # Errors
    ///
    /// - [`NormError::Weights`] if a weight is negative or not finite, or if none is positive.
    /// - [`NormError::NotMonotone`] if `norm` is [`Norm::L2`] and the shape is neither
    ///   [`Decreasing`](Shape::Decreasing) nor [`Increasing`](Shape::Increasing).
    /// - [`NormError::Disjoint`] if the shape is a table with no mass on the indices of `weights`.
    ///
    /// # Examples
    ///
    /// ```
    /// use sampcorr::shape::{Norm, Shape};
    ///
    /// let pmf = Shape::Increasing.nearest_pmf(&[2.0, 0.0, 2.0, 4.0], Norm::L2)?;
    /// assert_eq!(pmf, [0.125, 0.125, 0.25, 0.5]);
    /// # Ok::<(), sampcorr::shape::NormError>(())
    /// ```
    pub fn nearest_pmf(&self, weights: &[f64], norm: Norm) -> Result<Vec<f64>, NormError> {
        let (total, len) = (sum_weights(weights)?, weights.len());
        if !(1e-300..1e300).contains(&total) {
            let scale = if total < 1.0 { 1e100 } else { 1e-100 };
            return self.nearest_pmf(&weights.iter().map(|w| w * scale).collect::<Vec<_>>(), norm);
        }
        let inverse_total = total.recip();
        let to_item = move |weight: &f64| (weight * inverse_total, 1.0);
        let to_bin = |((count, width), index)| Cell { centre: index as f64, width, count };
        let build_bins =
            || weights.iter().map(to_item).zip(0usize..).map(to_bin).collect::<Vec<_>>();
        let pmf = match (norm, self) {
            (Norm::Tv, _) => self.nearest(&build_bins()).mass,
            (Norm::Kl, _) => self.fit(&build_bins(), &[]),
            (Norm::L2, Shape::Decreasing) => {
                isotonic::fit_densities(len, |range| weights[range].iter().map(to_item))
            }
            (Norm::L2, Shape::Increasing) => {
                let mut pmf = isotonic::fit_densities(len, |range| {
                    weights[len - range.end..len - range.start].iter().rev().map(to_item)
                });
                pmf.reverse();
                pmf
            }
            (Norm::L2, _) => return Err(NormError::NotMonotone),
        };
        let has_mass = !matches!(self, Shape::Pmf(_)) || pmf.iter().any(|&mass| mass > 0.0);
        if has_mass { Ok(pmf) } else { Err(NormError::Disjoint(len - 1)) }
    }
}

/// Validates `weights` and returns their sum, which is positive and may overflow to infinity.
fn sum_weights(weights: &[f64]) -> Result<f64, LawError> {
    let sum_chunk = |weights| vectorized!(_ => sum_or_nan(weights));
    let total = match weights.len() {
        ..=TASK_LEN => sum_chunk(weights),
        _ => weights.par_chunks(TASK_LEN).map(sum_chunk).collect::<Vec<_>>().iter().sum(),
    };
    let is_invalid = |weight: &f64| !(0.0..f64::INFINITY).contains(weight);
    match (!total.is_finite()).then(|| weights.iter().position(is_invalid)).flatten() {
        Some(index) => Err(LawError::InvalidWeight { index, weight: weights[index] }),
        None if total > 0.0 => Ok(total),
        None => Err(LawError::ZeroTotalWeight),
    }
}

/// Sums `weights`, or returns NaN if one is negative. The order of additions is fixed, and allows
/// vectorization.
#[inline(always)]
fn sum_or_nan(weights: &[f64]) -> f64 {
    let to_term = |&weight: &f64| if weight < 0.0 { f64::NAN } else { weight };
    let ((chunks, remainder), mut sums) = (weights.as_chunks::<16>(), [0.0; 16]);
    for chunk in chunks {
        sums.iter_mut().zip(chunk).for_each(|(sum, weight)| *sum += to_term(weight));
    }
    sums.into_iter().chain(remainder.iter().map(to_term)).sum()
}

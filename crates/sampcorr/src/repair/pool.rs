//! Rubin's rules, which combine the analyses of multiply imputed data.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::InvalidInput;

/// From these degrees of freedom on, two terms of the expansion of the t quantile about the normal
/// one are accurate, and the inverse of the beta function converges slowly.
const MIN_EXPANDED_DEGREES: f64 = 2000.0;

/// The inference on one parameter from all imputations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PooledEstimate {
    /// The mean of the estimates.
    pub estimate: f64,
    /// The root of the total variance, within and between the imputations.
    pub standard_error: f64,
    /// The bounds of the confidence interval.
    pub interval: (f64, f64),
    /// The degrees of freedom of Barnard and Rubin, which may be infinite.
    pub degrees_of_freedom: f64,
    /// The fraction of the information on the parameter that is missing.
    pub missing_information: f64,
}

/// Combines `analyses`, each the estimate and its variance from one imputation, into an interval
/// with the coverage `confidence`. An analysis of complete data would have `complete_degrees`
/// degrees of freedom, which may be infinite.
///
/// # Errors
///
/// There are fewer than two analyses, or a number is out of range.
pub fn pool_estimates(
    analyses: &[(f64, f64)],
    confidence: f64,
    complete_degrees: f64,
) -> Result<PooledEstimate, InvalidInput> {
    let require = |option, requirement, value, is_valid: bool| {
        is_valid.then_some(()).ok_or(InvalidInput::OutOfRange { option, requirement, value })
    };
    let count = analyses.len() as f64;
    require("imputations", "at least 2", count, count >= 2.0)?;
    require("confidence", "above 0 and below 1", confidence, 0.0 < confidence && confidence < 1.0)?;
    require("degrees_of_freedom", "above 0", complete_degrees, complete_degrees > 0.0)?;
    for &(estimate, variance) in analyses {
        require("estimates", "finite", estimate, estimate.is_finite())?;
        require(
            "variances",
            "finite and at least 0",
            variance,
            (0.0..=f64::MAX).contains(&variance),
        )?;
    }

    let estimate = analyses.iter().map(|it| it.0).sum::<f64>() / count;
    let within = analyses.iter().map(|it| it.1).sum::<f64>() / count;
    let between = analyses.iter().map(|it| (it.0 - estimate).powi(2)).sum::<f64>() / (count - 1.0);
    let added_variance = (1.0 + 1.0 / count) * between;
    let standard_error = (within + added_variance).sqrt();
    let added_fraction =
        if between > 0.0 { added_variance / (within + added_variance) } else { 0.0 };
    let observed_degrees = match complete_degrees {
        f64::INFINITY => f64::INFINITY,
        degrees => (degrees + 1.0) / (degrees + 3.0) * degrees * (1.0 - added_fraction),
    };
    let degrees = 1.0 / (added_fraction.powi(2) / (count - 1.0) + 1.0 / observed_degrees);
    let half_width = standard_error * compute_t_quantile(0.5 + confidence / 2.0, degrees);
    Ok(PooledEstimate {
        estimate,
        standard_error,
        interval: (estimate - half_width, estimate + half_width),
        degrees_of_freedom: degrees,
        missing_information: added_fraction + (1.0 - added_fraction) * 2.0 / (degrees + 3.0),
    })
}

/// Returns the quantile of Student's distribution at a `probability` above one half.
fn compute_t_quantile(probability: f64, degrees: f64) -> f64 {
    if degrees < MIN_EXPANDED_DEGREES {
        return StudentsT::new(0.0, 1.0, degrees)
            .map_or(f64::INFINITY, |t| t.inverse_cdf(probability));
    }
    let z = Normal::standard().inverse_cdf(probability);
    z + (z.powi(3) + z) / (4.0 * degrees)
        + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * degrees * degrees)
}

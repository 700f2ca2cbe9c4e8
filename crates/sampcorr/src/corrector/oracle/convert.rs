//! Conversions between the kinds of oracle access.
//!
//! A [`Histogram`] provides all three kinds. Samples provide a histogram only approximately,
//! through a [`Learner`](crate::corrector::Learner).

use super::source::FnOracle;
use super::{CdfOracle, Counted, Error, PROBABILITY_TOLERANCE, PmfOracle, Sampler};
use crate::law::random_source::{LazyUniform, RandomSource, WordwiseSource};
use crate::law::{Coins, Histogram, check_dense_domain};

/// Converts `cdf` to a pmf oracle that makes two CDF queries per value.
pub fn cdf_to_pmf(cdf: impl CdfOracle) -> impl PmfOracle {
    let (n, mut cdf) = (cdf.domain(), Counted::new(cdf));
    let query = move |item: u64| {
        let previous_value =
            item.checked_sub(1).map_or(Ok(0.0), |previous| cdf.query_cdf(previous))?;
        compute_cdf_increment(previous_value, cdf.query_cdf(item)?, item)
    };
    FnOracle { n, query }
}

/// Converts `cdf` to a sampler that uses `random_bits` and at most ⌈lg n⌉ CDF queries per sample.
pub fn cdf_to_samples(cdf: impl CdfOracle, mut random_bits: Coins) -> impl Sampler {
    let (n, mut cdf) = (cdf.domain(), Counted::new(cdf));
    let query = move |items: &mut [u64]| {
        for item in items.iter_mut() {
            *item = sample_by_inversion(n, &mut WordwiseSource(&mut random_bits), |count| {
                cdf.query_cdf(count - 1)
            })?;
        }
        Ok(items.len())
    };
    FnOracle { n, query }
}

/// Builds a histogram by querying `pmf` once for each item.
///
/// # Errors
///
/// Fails if the domain exceeds [`MAX_DENSE_DOMAIN`](crate::law::MAX_DENSE_DOMAIN), if a query fails
/// or returns a value outside [0, 1], or if the values do not sum to 1 within 10⁻⁶.
pub fn pmf_to_law(pmf: impl PmfOracle) -> Result<Histogram, Error> {
    let mut pmf = Counted::new(pmf);
    let items = 0..check_dense_domain(pmf.domain())? as u64;
    let masses: Vec<f64> = items.map(|item| pmf.query_pmf(item)).collect::<Result<_, _>>()?;
    let total: f64 = masses.iter().sum();
    if (total - 1.0).abs() > 1e-6 {
        return Err(Error::Mismatch(format!(
            "the oracle's probabilities must sum to 1, got {total}"
        )));
    }
    Ok(Histogram::new(&masses)?)
}

/// Samples from `0..outcome_count` by binary search of the CDF. `prefix_mass(k)` is the probability
/// of the first `k` outcomes.
pub(crate) fn sample_by_inversion(
    outcome_count: u64,
    rng: &mut impl RandomSource,
    mut prefix_mass: impl FnMut(u64) -> Result<f64, Error>,
) -> Result<u64, Error> {
    let (mut low, mut high, mut uniform) = (0, outcome_count, LazyUniform::default());
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        let mass = prefix_mass(middle)?;
        if mass >= 1.0 || rng.is_below(&mut uniform, LazyUniform::to_threshold(mass)) {
            high = middle;
        } else {
            low = middle;
        }
    }
    Ok(low)
}

/// Returns `value - previous_value`, where `value` is the CDF at `item`. Fails if the CDF decreases
/// by more than rounding error.
pub(crate) fn compute_cdf_increment(
    previous_value: f64,
    value: f64,
    item: u64,
) -> Result<f64, Error> {
    if value < previous_value - PROBABILITY_TOLERANCE {
        return Err(Error::InvalidProbability { item, value });
    }
    Ok((value - previous_value).max(0.0))
}

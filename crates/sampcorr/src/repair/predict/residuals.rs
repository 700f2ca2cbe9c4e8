//! The distribution of a column's normal scores around the score of a row.

use serde::{Deserialize, Serialize};

use crate::repair::normal_score::{to_normal_score, to_rank};

/// Quantiles are stored at the normal scores from −`MAX_KNOT` to `MAX_KNOT`, in equal steps.
const KNOT_COUNT: usize = 25;
const MAX_KNOT: f64 = 3.0;
const KNOT_STEP: f64 = 2.0 * MAX_KNOT / (KNOT_COUNT - 1) as f64;
/// The minimum difference between consecutive quantiles, which keeps densities finite.
const MIN_QUANTILE_STEP: f32 = 1e-4;
/// The weight of the quantiles of all rows in those of each bin, in rows.
const POOLED_WEIGHT: f64 = 20.0;

type Quantiles = [f32; KNOT_COUNT];

/// The quantiles of the out-of-fold residuals in each of several bins of scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ResidualQuantiles {
    /// In ascending order of score.
    bins: Vec<ScoreBin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ScoreBin {
    /// The mean score.
    score: f32,
    quantiles: Quantiles,
}

#[derive(Clone, Copy)]
struct Residual {
    score: f32,
    residual: f32,
    weight: f32,
}

impl ResidualQuantiles {
    /// Estimates the distribution of `normal_scores` minus `scores`, from rows with these `weights`.
    /// Unless `is_binned`, it does not depend on the score.
    pub fn fit(normal_scores: &[f32], scores: &[f32], weights: &[f32], is_binned: bool) -> Self {
        let rows = normal_scores.iter().zip(scores).zip(weights);
        let mut rows = Vec::from_iter(rows.map(|((z, &score), &weight)| Residual {
            score,
            residual: z - score,
            weight,
        }));
        let pooled = compute_quantiles(&mut rows.clone());
        let bin_count = if is_binned { (0.7 * libm::cbrt(rows.len() as f64)) as usize } else { 1 };
        let bin_size = rows.len().div_ceil(bin_count.max(1));
        rows.sort_by_key(|row| to_ordered_bits(row.score));
        let fit_bin = |rows: &mut [Residual]| {
            let pooled_fraction = (POOLED_WEIGHT / (POOLED_WEIGHT + rows.len() as f64)) as f32;
            let score =
                rows.iter().map(|row| f64::from(row.score)).sum::<f64>() / rows.len() as f64;
            let quantiles = interpolate(&compute_quantiles(rows), &pooled, pooled_fraction);
            ScoreBin { score: score as f32, quantiles }
        };
        Self { bins: rows.chunks_mut(bin_size).map(fit_bin).collect() }
    }

    /// Returns the distribution of the normal score of a row with this `score`.
    #[inline]
    pub fn get_distribution(&self, score: f32) -> PredictiveDistribution {
        let next = self.bins.partition_point(|bin| bin.score < score);
        let [low, high] = [next.saturating_sub(1), next.min(self.bins.len() - 1)];
        let (low, high) = (&self.bins[low], &self.bins[high]);
        let width = high.score - low.score;
        let fraction = if width > 0.0 { (score - low.score) / width } else { 0.0 };
        PredictiveDistribution {
            score: score.into(),
            residuals: interpolate(&low.quantiles, &high.quantiles, fraction),
        }
    }

    /// Whether deserialized quantiles are finite and in order.
    pub fn is_valid(&self) -> bool {
        let is_valid_bin = |bin: &ScoreBin| {
            bin.quantiles.is_sorted() && bin.quantiles.iter().all(|it| it.abs() < 1e6)
        };
        !self.bins.is_empty()
            && self.bins.is_sorted_by_key(|bin| bin.score)
            && self.bins.iter().all(is_valid_bin)
    }
}

/// A score plus a residual, which is a piecewise linear function of a standard normal variable.
pub struct PredictiveDistribution {
    score: f64,
    residuals: Quantiles,
}

impl PredictiveDistribution {
    /// Returns the probability below `normal_score`.
    #[inline]
    pub fn compute_cdf(&self, normal_score: f64) -> f64 {
        if normal_score.is_infinite() {
            return f64::from(normal_score > 0.0);
        }
        let residual = normal_score - self.score;
        let inner = &self.residuals[1..KNOT_COUNT - 1];
        let knot = inner.partition_point(|&quantile| f64::from(quantile) < residual);
        let (start, slope) = self.get_piece(knot);
        to_rank((knot as f64 + (residual - start) / slope) * KNOT_STEP - MAX_KNOT)
    }

    /// Returns the normal score with `probability` below it.
    #[inline]
    pub fn compute_quantile(&self, probability: f64) -> f64 {
        let position = (to_normal_score(probability) + MAX_KNOT) / KNOT_STEP;
        let knot = (position as usize).min(KNOT_COUNT - 2);
        let (start, slope) = self.get_piece(knot);
        self.score + start + (position - knot as f64) * slope
    }

    /// Returns the residual at `knot`, and its positive increase to the next one.
    fn get_piece(&self, knot: usize) -> (f64, f64) {
        let (start, end) = (self.residuals[knot], self.residuals[knot + 1]);
        (start.into(), (end - start).max(MIN_QUANTILE_STEP).into())
    }
}

/// Sorts `rows`, and returns the weighted quantiles of their residuals. The knots beyond the most
/// extreme rows continue the line from the median, as a normal tail does.
fn compute_quantiles(rows: &mut [Residual]) -> Quantiles {
    rows.sort_by_key(|row| to_ordered_bits(row.residual));
    let mut total = 0.0;
    let positions = Vec::from_iter(rows.iter().map(|row| {
        total += f64::from(row.weight);
        total - 0.5 * f64::from(row.weight)
    }));
    let get_quantile = |knot: f64| {
        let position = total * to_rank(knot);
        let high = positions.partition_point(|&other| other < position).min(rows.len() - 1);
        let low = high.saturating_sub(1);
        let fraction = (position - positions[low]) / (positions[high] - positions[low]).max(1e-9);
        rows[low].residual
            + (rows[high].residual - rows[low].residual) * fraction.clamp(0.0, 1.0) as f32
    };
    let limit = to_normal_score(1.0 - 1.5 / rows.len().max(4) as f64);
    let (median, mut previous) = (get_quantile(0.0), f32::NEG_INFINITY);
    std::array::from_fn(|index| {
        let knot = index as f64 * KNOT_STEP - MAX_KNOT;
        let deviation = get_quantile(knot.clamp(-limit, limit)) - median;
        let quantile = median + deviation * (knot.abs() / limit).max(1.0) as f32;
        previous = quantile.max(previous + MIN_QUANTILE_STEP);
        previous
    })
}

#[inline]
fn interpolate(start: &Quantiles, end: &Quantiles, fraction: f32) -> Quantiles {
    std::array::from_fn(|knot| start[knot] + fraction * (end[knot] - start[knot]))
}

/// Returns an integer whose order is that of [`f32::total_cmp`].
fn to_ordered_bits(value: f32) -> i32 {
    let bits = value.to_bits().cast_signed();
    bits ^ ((bits >> 31).cast_unsigned() >> 1).cast_signed()
}

//! Polynomial regression of a histogram's log-density, for interpolation across excluded bins.

use std::ops::Range;

use libm::{exp, log};

use crate::repair::statistics::poisson_log_likelihood_ratio;
use crate::shape::Cell;

/// The maximum number of polynomial coefficients.
const MAX_TERM_COUNT: usize = 5;
/// The bins on each side of an interval are merged into at most this many blocks.
const MAX_BLOCKS_PER_SIDE: usize = 10;
/// The logarithm of a block with fewer rows than this is too noisy for interpolation.
const MIN_BLOCK_ROW_COUNT: f64 = 8.0;

/// The count that is added to each block before its logarithm is taken.
const PSEUDO_COUNT: f64 = 0.5;
/// A term whose relative pivot is at most this is collinear with the lower ones.
const MIN_RELATIVE_PIVOT: f64 = 1e-11;
/// The z-score of a significant slope of a curve, and of each side of a cusp.
const SLOPE_Z_SCORE: f64 = 3.5;
const CUSP_Z_SCORE: f64 = 4.0;
/// An adequate curve's chi-square is at most this many standard deviations above its mean,
const MAX_RESIDUAL_Z_SCORE: f64 = 2.5;
/// and each omitted term would lower it by less than this.
const MAX_OMITTED_CHI_SQUARE: f64 = 3.0;
/// A window is near the origin if its far end is this many times further from it than its near end.
const MIN_ORIGIN_DISTANCE_RATIO: f64 = 3.0;
/// The minimum number of bins on each side of an interval.
const MIN_SIDE_BIN_COUNT: usize = 3;
/// The minimum number of blocks for an interpolation, and for each side of a cusp.
const MIN_BLOCK_COUNT: usize = 4;
const MIN_CUSP_BLOCK_COUNT: usize = 5;
/// The windows stop widening after this many have no adequate curve.
const MAX_FAILURE_COUNT: usize = 2;
/// A bin is distant beyond this many lengths of the interval, padded by as many bins,
const DISTANT_LENGTH_COUNT: usize = 4;
/// and beyond the histogram's length divided by this.
const DISTANT_HISTOGRAM_DIVISOR: usize = 6;
/// An interpolated log-density is precise below the first variance, and usable below the second.
const PRECISE_VARIANCE: f64 = 1e-3;
const MAX_VARIANCE: f64 = 0.02;
/// The maximum number of blocks whose roughness is measured.
const MAX_ROUGHNESS_BLOCK_COUNT: usize = 40;
/// The penalty of each term above degree 2 in that measure.
const TERM_PENALTY: f64 = 2.0;

/// A weighted least-squares polynomial in an orthonormal basis, so that lowering `term_count`
/// gives the fit of a lower degree.
#[derive(Clone)]
pub(super) struct LogDensityCurve {
    /// If set, the predictor is ln(x − `log_origin`) instead of x.
    log_origin: Option<f64>,
    /// The centre and half-width that map the predictor to [−1, 1].
    centre: f64,
    half_width: f64,
    /// The log-density that is subtracted from the response.
    offset: f64,
    /// The Cholesky factor of the normal equations, which maps powers to the orthonormal basis.
    cholesky_factor: [[f64; MAX_TERM_COUNT]; MAX_TERM_COUNT],
    coefficients: [f64; MAX_TERM_COUNT],
    /// The weighted sum of squares of the response.
    sum_of_squares: f64,
    term_count: usize,
    dispersion: f64,
}

impl LogDensityCurve {
    /// Fits as many terms as `blocks` determine, with weights divided by `dispersion`.
    fn fit(blocks: &[Cell], log_origin: Option<f64>, dispersion: f64) -> Self {
        let [first, last] =
            [0, blocks.len() - 1].map(|i| to_predictor(log_origin, blocks[i].centre));
        let log_density = |block: &Cell| log((block.count + PSEUDO_COUNT) / block.width);
        let mut curve = Self {
            log_origin,
            centre: first.midpoint(last),
            half_width: 0.5 * (last - first),
            offset: log_density(&blocks[blocks.len() / 2]),
            cholesky_factor: [[0.0; MAX_TERM_COUNT]; MAX_TERM_COUNT],
            coefficients: [0.0; MAX_TERM_COUNT],
            sum_of_squares: 0.0,
            term_count: 0,
            dispersion,
        };
        let (mut moments, mut products) = ([0.0; 2 * MAX_TERM_COUNT - 1], [0.0; MAX_TERM_COUNT]);
        for block in blocks {
            let (x, y) = (curve.normalize(block.centre), log_density(block) - curve.offset);
            let mut term = (block.count + PSEUDO_COUNT) / dispersion;
            curve.sum_of_squares += term * y * y;
            for (k, moment) in moments.iter_mut().enumerate() {
                *moment += term;
                if let Some(product) = products.get_mut(k) {
                    *product += term * y;
                }
                term *= x;
            }
        }
        for i in 0..MAX_TERM_COUNT.min(blocks.len()) {
            let mut row = curve.to_orthonormal(std::array::from_fn(|j| moments[i + j]));
            let pivot = moments[2 * i] - row.iter().map(|entry| entry * entry).sum::<f64>();
            if pivot.is_nan() || pivot <= MIN_RELATIVE_PIVOT * moments[2 * i] {
                break;
            }
            row[i] = pivot.sqrt();
            (curve.cholesky_factor[i], curve.term_count) = (row, i + 1);
        }
        curve.coefficients = curve.to_orthonormal(products);
        curve
    }

    /// Converts `powers` to the orthonormal basis by forward substitution.
    fn to_orthonormal(&self, powers: [f64; MAX_TERM_COUNT]) -> [f64; MAX_TERM_COUNT] {
        let mut terms = [0.0; MAX_TERM_COUNT];
        for i in 0..self.term_count {
            let partial_sum: f64 = (0..i).map(|j| self.cholesky_factor[i][j] * terms[j]).sum();
            terms[i] = (powers[i] - partial_sum) / self.cholesky_factor[i][i];
        }
        terms
    }

    /// Returns the estimate and the variance of the linear functional whose values on the
    /// monomials are `powers`.
    fn estimate_functional(&self, powers: [f64; MAX_TERM_COUNT]) -> (f64, f64) {
        let terms = self.to_orthonormal(powers);
        let value = terms.iter().zip(self.coefficients).map(|(term, c)| term * c).sum();
        (value, terms.iter().map(|term| term * term).sum())
    }

    fn normalize(&self, x: f64) -> f64 {
        (to_predictor(self.log_origin, x) - self.centre) / self.half_width
    }

    fn powers_at(&self, x: f64) -> [f64; MAX_TERM_COUNT] {
        let x = self.normalize(x);
        [1.0, x, x * x, x * x * x, x * x * x * x]
    }

    pub fn predict_count(&self, bin: &Cell) -> f64 {
        bin.width * exp(self.offset + self.estimate_functional(self.powers_at(bin.centre)).0)
    }

    /// The variance of the estimated log-density at `x`.
    pub fn variance_at(&self, x: f64) -> f64 {
        self.estimate_functional(self.powers_at(x)).1
    }

    /// Returns the sign of the slope if it is significant and the same at both `points`.
    pub fn test_slope_sign(&self, points: [f64; 2]) -> Option<f64> {
        let [first, second] = points.map(|x| self.slope_z_score_at(x));
        (first.min(second) > SLOPE_Z_SCORE || first.max(second) < -SLOPE_Z_SCORE)
            .then(|| first.signum())
    }

    fn slope_z_score_at(&self, x: f64) -> f64 {
        let powers = self.powers_at(x);
        let derivatives = std::array::from_fn(|k| k as f64 * powers[k.saturating_sub(1)]);
        let (slope, variance) = self.estimate_functional(derivatives);
        if variance > 0.0 { slope / variance.sqrt() } else { 0.0 }
    }

    /// Yields the fits of degree 1, 2, … up to the degree of `self`.
    fn into_nested_fits(self) -> impl Iterator<Item = Self> {
        (2..=self.term_count).map(move |term_count| Self { term_count, ..self.clone() })
    }

    /// Returns `true` if the residuals of `block_count` blocks pass a chi-square test, and no
    /// omitted term is significant.
    fn is_adequate(&self, block_count: usize) -> bool {
        let (used, omitted) = self.coefficients.split_at(self.term_count);
        let residual = self.sum_of_squares - used.iter().map(|c| c * c).sum::<f64>();
        let degrees_of_freedom = block_count.saturating_sub(self.term_count) as f64;
        degrees_of_freedom >= 2.0
            && residual
                <= degrees_of_freedom + MAX_RESIDUAL_Z_SCORE * (2.0 * degrees_of_freedom).sqrt()
            && omitted.iter().all(|c| c * c < MAX_OMITTED_CHI_SQUARE)
    }
}

fn to_predictor(log_origin: Option<f64>, x: f64) -> f64 {
    log_origin.map_or(x, |origin| log(x - origin))
}

/// Yields a fit to `blocks` in x and, if they are near the start of `bins`, one in ln(x − origin).
/// There a skewed density follows a power law, which no polynomial in x fits.
fn iter_candidate_fits(
    bins: &[Cell],
    blocks: &[Cell],
    dispersion: f64,
) -> impl Iterator<Item = LogDensityCurve> {
    let origin = bins[0].centre.min(0.0) - 0.5 * bins[0].width;
    let is_near_origin = MIN_ORIGIN_DISTANCE_RATIO * (blocks[0].centre - origin)
        < blocks[blocks.len() - 1].centre - origin;
    let origins = [None].into_iter().chain(is_near_origin.then_some(Some(origin)));
    origins.map(move |origin| LogDensityCurve::fit(blocks, origin, dispersion))
}

/// Merges the inlier bins of `bin_range` into at most `max_block_count` blocks, and appends them
/// to `blocks`.
fn append_blocks(
    bins: &[Cell],
    excluded_mask: &[bool],
    bin_range: Range<usize>,
    max_block_count: usize,
    blocks: &mut Vec<Cell>,
) {
    let size = bin_range.len().div_ceil(max_block_count).max(1);
    let chunks = bins[bin_range.clone()].chunks(size).zip(excluded_mask[bin_range].chunks(size));
    let merged = chunks.map(|(bins, excluded_mask)| merge_inliers(bins, excluded_mask));
    blocks.extend(merged.filter(|block| block.width > 0.0));
}

/// Merges the `bins` outside `excluded_mask` into one bin.
pub(super) fn merge_inliers(bins: &[Cell], excluded_mask: &[bool]) -> Cell {
    let mut block = Cell { centre: 0.0, width: 0.0, count: 0.0 };
    for (bin, _) in bins.iter().zip(excluded_mask).filter(|(_, is_excluded)| !**is_excluded) {
        (block.width, block.count) = (block.width + bin.width, block.count + bin.count);
        block.centre += (bin.centre - block.centre) * (bin.width / block.width);
    }
    block
}

/// Fits curves to increasingly wide windows of inliers on both sides of `bin_range`. Returns the
/// adequate one with the least variance at the middle of `bin_range`, if that is usable.
pub(super) fn interpolate_log_density(
    bins: &[Cell],
    excluded_mask: &[bool],
    bin_range: Range<usize>,
    dispersion: f64,
) -> Option<LogDensityCurve> {
    let Range { start, end } = bin_range;
    let middle = bins[start].centre.midpoint(bins[end - 1].centre);
    let mut best: Option<(f64, LogDensityCurve)> = None;
    let (mut side_len, mut failure_count, mut blocks) =
        ((bin_range.len() / 3).max(MIN_SIDE_BIN_COUNT), 0, Vec::new());
    while failure_count < MAX_FAILURE_COUNT && side_len < 2 * bins.len() {
        // Distant bins lower the variance but not the bias, so they are used only for sparse data.
        let is_distant = side_len
            > (DISTANT_LENGTH_COUNT * (bin_range.len() + DISTANT_LENGTH_COUNT))
                .max(bins.len() / DISTANT_HISTOGRAM_DIVISOR);
        if is_distant && best.as_ref().is_some_and(|best| best.0 < PRECISE_VARIANCE) {
            break;
        }
        blocks.clear();
        for side in [start.saturating_sub(side_len)..start, end..bins.len().min(end + side_len)] {
            append_blocks(bins, excluded_mask, side, MAX_BLOCKS_PER_SIDE, &mut blocks);
        }
        blocks.retain(|block| block.count >= MIN_BLOCK_ROW_COUNT);
        side_len += side_len.div_ceil(2);
        let ends = blocks.first().zip(blocks.last());
        if blocks.len() < MIN_BLOCK_COUNT
            || !ends.is_some_and(|(a, b)| a.centre < middle && middle < b.centre)
        {
            continue;
        }
        // One term more than the lowest adequate degree allows for curvature inside `bin_range`.
        let select_degree = |fit: LogDensityCurve| {
            let lowest =
                fit.clone().into_nested_fits().find(|curve| curve.is_adequate(blocks.len()))?;
            Some(LogDensityCurve { term_count: fit.term_count.min(lowest.term_count + 1), ..fit })
        };
        let adequate = iter_candidate_fits(bins, &blocks, dispersion).filter_map(select_degree);
        match adequate
            .map(|curve| (curve.variance_at(middle), curve))
            .min_by(|a, b| a.0.total_cmp(&b.0))
        {
            Some(new) if best.as_ref().is_none_or(|best| new.0 < best.0) => best = Some(new),
            Some(_) => {}
            None => failure_count += 1,
        }
    }
    best.filter(|best| best.0 < MAX_VARIANCE).map(|best| best.1)
}

/// Returns the expected counts in `bin_range` as the minimum of two log-linear extrapolations, or
/// `None` unless the density increases log-linearly towards `bin_range` from both sides.
pub(super) fn interpolate_cusp(
    bins: &[Cell],
    excluded_mask: &[bool],
    bin_range: Range<usize>,
    dispersion: f64,
) -> Option<Vec<f64>> {
    let fit_line = |side: Range<usize>, slope_sign: f64| {
        let mut blocks = Vec::new();
        append_blocks(bins, excluded_mask, side, MAX_BLOCKS_PER_SIDE, &mut blocks);
        let line = (blocks.len() >= MIN_CUSP_BLOCK_COUNT)
            .then(|| LogDensityCurve::fit(&blocks, None, dispersion))?
            .into_nested_fits()
            .next()?;
        (line.is_adequate(blocks.len())
            && slope_sign * line.slope_z_score_at(blocks[0].centre) > CUSP_Z_SCORE)
            .then_some(line)
    };
    let side_len = 2 * bin_range.len() + 4;
    let left = fit_line(bin_range.start.saturating_sub(side_len)..bin_range.start, 1.0)?;
    let right = fit_line(bin_range.end..bins.len().min(bin_range.end + side_len), -1.0)?;
    let predict_count = |bin: &Cell| left.predict_count(bin).min(right.predict_count(bin));
    Some(bins[bin_range].iter().map(predict_count).collect())
}

/// Measures the lack of fit of the best curve to the inliers of `window`: its log-likelihood ratio,
/// minus the expected 0.5 per non-empty block, plus a penalty per term above degree 2.
pub(super) fn measure_roughness(
    bins: &[Cell],
    excluded_mask: &[bool],
    window: Range<usize>,
    dispersion: f64,
) -> f64 {
    let mut blocks = Vec::new();
    append_blocks(bins, excluded_mask, window, MAX_ROUGHNESS_BLOCK_COUNT, &mut blocks);
    if blocks.len() < 3 {
        return 0.0;
    }
    let compute_loss = |curve: LogDensityCurve| -> f64 {
        blocks
            .iter()
            .map(|block| poisson_log_likelihood_ratio(block.count, curve.predict_count(block)))
            .sum::<f64>()
            / curve.dispersion
            + TERM_PENALTY * curve.term_count.saturating_sub(3) as f64
    };
    let fits =
        iter_candidate_fits(bins, &blocks, dispersion).flat_map(LogDensityCurve::into_nested_fits);
    fits.map(compute_loss).fold(f64::MAX, f64::min)
        - 0.5 * blocks.iter().filter(|block| block.count > 0.0).count() as f64
}

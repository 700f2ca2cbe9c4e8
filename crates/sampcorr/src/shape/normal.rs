//! Gaussians, integrated over each bin and truncated to the range of the bins.
//!
//! The mean is constrained to that range, and the standard deviation to at most its length.
//! Otherwise the centre or the far tail of an arbitrarily wide Gaussian would fit uniform or
//! exponential data.

use std::f64::consts::FRAC_1_SQRT_2;

use super::bins::{
    Cell, compute_edges, estimate_on_valid_bins, iter_observed, locate_rank, replace_counts,
    scale_to_observed, sum_observed,
};
use super::interpolate::{ModePosition, interpolate_counts};
use super::projection::{Optimality, Projection};

/// The interquartile range of the standard Gaussian.
const STANDARD_IQR: f64 = 1.348_979_500_392_163_5;
const SQRT_HALF_PI: f64 = 1.253_314_137_315_500_3;

/// From this z-score on, `erfc` nears underflow and its asymptotic series is precise enough.
const ASYMPTOTIC_Z_SCORE: f64 = 25.0;

const MAX_SCORING_ITERATION_COUNT: usize = 200;
/// One scoring step changes the variance by at most this factor, and the mean by at most this many
/// standard deviations.
const TRUST_REGION_SIZE: f64 = 16.0;

/// The parameters of a [`Shape::Normal`](super::Shape::Normal) fit, in the units of the bins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gaussian {
    /// The mean before truncation to the range of the bins.
    pub mean: f64,
    /// The standard deviation before truncation.
    pub sd: f64,
}

impl Gaussian {
    /// Returns the maximum-likelihood parameters for the `bins` outside `excluded_mask`, as used by
    /// [`Shape::fit`](super::Shape::fit), or `None` if those bins have no count.
    pub fn fit(bins: &[Cell], excluded_mask: &[bool]) -> Option<Gaussian> {
        Gaussian::estimate_with(bins, excluded_mask, maximize_likelihood)
    }

    /// Returns the parameters that match the quartiles of the `bins` outside `excluded_mask`, as
    /// used by [`Shape::resistant_fit`](super::Shape::resistant_fit), or `None` if those bins have
    /// no count.
    pub fn resistant_fit(bins: &[Cell], excluded_mask: &[bool]) -> Option<Gaussian> {
        Gaussian::estimate_with(bins, excluded_mask, estimate_robustly)
    }

    /// Returns the parameters that locally minimize the total variation distance to `bins`, as used
    /// by [`Shape::nearest`](super::Shape::nearest), or `None` if `bins` has no count.
    pub fn nearest(bins: &[Cell]) -> Option<Gaussian> {
        Gaussian::estimate_with(bins, &[], minimize_distance)
    }

    /// Runs `estimator` on the valid `bins`, and converts its result to their units.
    fn estimate_with(
        bins: &[Cell],
        excluded_mask: &[bool],
        estimator: fn(&GroupedData) -> Gaussian,
    ) -> Option<Gaussian> {
        estimate_on_valid_bins(bins, excluded_mask, |unscaled, bins, excluded_mask| {
            let data = GroupedData::new(bins, excluded_mask);
            let (Gaussian { mean, sd }, origin) = (estimator(&data), unscaled[data.origin_index]);
            let unit = origin.width / bins[data.origin_index].width;
            Gaussian { mean: origin.centre + (mean * unit - 0.5 * origin.width), sd: sd * unit }
        })
    }
}

/// Returns the maximum-likelihood expected counts under a Gaussian.
pub(super) fn fit_counts(bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
    let data = GroupedData::new(bins, excluded_mask);
    data.predict_counts(maximize_likelihood(&data))
}

/// Returns the expected counts under the Gaussian from [`estimate_robustly`].
pub(super) fn fit_counts_robustly(bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
    let data = GroupedData::new(bins, excluded_mask);
    data.predict_counts(estimate_robustly(&data))
}

/// Projects the normalized `bins` onto the Gaussians.
pub(super) fn project_bins(bins: &[Cell]) -> Projection {
    let empty_mask = vec![false; bins.len()];
    let data = GroupedData::new(bins, &empty_mask);
    let projection =
        Projection::new(bins, data.predict_counts(minimize_distance(&data)), Optimality::Local);
    let optimality = if projection.distance < 1e-9 { Optimality::Exact } else { Optimality::Local };
    Projection { optimality, ..projection }
}

/// The bins to fit, in coordinates whose origin is the lower edge of the median's bin.
struct GroupedData<'a> {
    bins: &'a [Cell],
    excluded_mask: &'a [bool],
    total_count: f64,
    origin_index: usize,
    edges: Vec<f64>,
    /// The lower and the upper bound of each parameter.
    min: Gaussian,
    max: Gaussian,
}

impl<'a> GroupedData<'a> {
    fn new(bins: &'a [Cell], excluded_mask: &'a [bool]) -> Self {
        let total_count = sum_observed(bins, excluded_mask);
        let origin_index = locate_rank(bins, excluded_mask, 0.5 * total_count).0;
        let edges = compute_edges(bins, origin_index);
        let min_width = bins.iter().fold(f64::MAX, |width, bin| bin.width.min(width));
        let min = Gaussian { mean: edges[0], sd: 0.05 * min_width };
        let max = Gaussian { mean: edges[bins.len()], sd: edges[bins.len()] - edges[0] };
        Self { bins, excluded_mask, total_count, origin_index, edges, min, max }
    }

    fn clamp_parameters(&self, Gaussian { mean, sd }: Gaussian) -> Gaussian {
        let mean = mean.max(self.min.mean).min(self.max.mean);
        Gaussian { mean, sd: sd.max(self.min.sd).min(self.max.sd) }
    }

    fn integrate_bin(&self, gaussian: Gaussian, index: usize) -> BinIntegral {
        let scale = 1.0 / gaussian.sd;
        let standardize = |edge: f64| (edge - gaussian.mean) * scale;
        let (lower, upper) = (standardize(self.edges[index]), standardize(self.edges[index + 1]));
        BinIntegral::new(lower, upper, self.bins[index].width * scale)
    }

    /// Returns the expected count of every bin under `gaussian`.
    fn predict_counts(&self, gaussian: Gaussian) -> Vec<f64> {
        let integrals: Vec<BinIntegral> =
            (0..self.bins.len()).map(|i| self.integrate_bin(gaussian, i)).collect();
        let observed = iter_observed(self.bins, self.excluded_mask);
        let max_exponent = observed.fold(f64::MIN, |max, (i, _)| integrals[i].exponent.max(max));
        let to_weight = |integral: &BinIntegral| {
            integral.factor * libm::exp((integral.exponent - max_exponent).min(50.0))
        };
        scale_to_observed(integrals.iter().map(to_weight).collect(), self.bins, self.excluded_mask)
    }

    /// Returns the Gaussian with the median and interquartile range of `counts`, one per bin.
    fn match_quartiles(&self, counts: Vec<f64>) -> Gaussian {
        let total: f64 = counts.iter().sum();
        let (bins, empty_mask) = (replace_counts(self.bins, counts), vec![false; self.bins.len()]);
        let [lower, median, upper] = [0.25, 0.5, 0.75].map(|probability| {
            let (i, fraction) = locate_rank(&bins, &empty_mask, probability * total);
            self.edges[i] + fraction * bins[i].width
        });
        self.clamp_parameters(Gaussian { mean: median, sd: (upper - lower) / STANDARD_IQR })
    }

    /// Returns the Gaussian with the mean and variance of the observed bin centres.
    fn match_moments(&self) -> Gaussian {
        let points = iter_observed(self.bins, self.excluded_mask).map(|(i, bin)| {
            (0.5 * (self.edges[i] + self.edges[i + 1]), bin.count / self.total_count)
        });
        let mean: f64 = points.clone().map(|(x, fraction)| x * fraction).sum();
        let variance: f64 = points.map(|(x, fraction)| (x - mean) * (x - mean) * fraction).sum();
        let sd = variance.sqrt().max(0.2 * self.bins[self.origin_index].width);
        self.clamp_parameters(Gaussian { mean, sd })
    }
}

/// Matches the quartiles of `data`. Contamination biases even those, so they are matched twice
/// more, with the fitted counts in place of the excluded bins and of those far above the fit.
fn estimate_robustly(data: &GroupedData) -> Gaussian {
    let (bins, excluded_mask) = (data.bins, data.excluded_mask);
    let densities = iter_observed(bins, excluded_mask).map(|(_, bin)| bin.density()).collect();
    let mut gaussian = data.match_quartiles(interpolate_counts(
        densities,
        bins,
        excluded_mask,
        ModePosition::Anywhere,
    ));
    for _ in 0..2 {
        let mut counts = data.predict_counts(gaussian);
        for (i, bin) in iter_observed(bins, excluded_mask) {
            if bin.count <= 1.5 * counts[i] + 4.0 * counts[i].sqrt() {
                counts[i] = bin.count;
            }
        }
        gaussian = data.match_quartiles(counts);
    }
    gaussian
}

/// The coefficients [a, b] of an exponential tilt, which multiplies a density by exp(a·z + b·z²).
/// In them the log-likelihood is nearly concave, and the bounds on the parameters are linear.
type Tilt = [f64; 2];

/// Maximizes the likelihood of the grouped, truncated `data` by Fisher scoring in the [`Tilt`].
fn maximize_likelihood(data: &GroupedData) -> Gaussian {
    let mut gaussian = data.match_moments();
    let mut model = QuadraticModel::new(data, gaussian);
    for _ in 0..MAX_SCORING_ITERATION_COUNT {
        let tilt = model.maximize_within(compute_trust_region(data, gaussian));
        let apply_tilt = |step_size: f64| {
            let precision = 1.0 - 2.0 * step_size * tilt[1];
            let mean = gaussian.mean + gaussian.sd * step_size * tilt[0] / precision;
            data.clamp_parameters(Gaussian { mean, sd: gaussian.sd / precision.sqrt() })
        };
        if model.predict_gain(tilt) < 1e-13 {
            let is_small = tilt[0].abs() + tilt[1].abs() < 1e-4;
            return if is_small { apply_tilt(1.0) } else { gaussian };
        }
        let trials = (0..20).map(|halving_count| apply_tilt(0.5_f64.powi(halving_count)));
        let mut trial_models = trials.map(|trial| (trial, QuadraticModel::new(data, trial)));
        match trial_models.find(|(_, next)| next.log_likelihood > model.log_likelihood) {
            Some(improved) => (gaussian, model) = improved,
            None => break,
        }
    }
    gaussian
}

/// Returns the vertices, anticlockwise, of the region of tilts that one step may apply to
/// `gaussian`.
fn compute_trust_region(data: &GroupedData, gaussian: Gaussian) -> [Tilt; 4] {
    let shift = |bound: Gaussian| {
        ((bound.mean - gaussian.mean) / gaussian.sd).clamp(-TRUST_REGION_SIZE, TRUST_REGION_SIZE)
    };
    let precision = |bound: Gaussian| {
        (gaussian.sd / bound.sd).powi(2).clamp(1.0 / TRUST_REGION_SIZE, TRUST_REGION_SIZE)
    };
    let (min, max) = (data.min, data.max);
    [(min, min), (max, min), (max, max), (min, max)]
        .map(|(mean, sd)| [shift(mean) * precision(sd), 0.5 * (1.0 - precision(sd))])
}

/// The mean log-likelihood of one Gaussian, and its quadratic approximation in the [`Tilt`].
struct QuadraticModel {
    log_likelihood: f64,
    gradient: Tilt,
    /// The entries aa, ab and bb of the Fisher information.
    information: [f64; 3],
}

impl QuadraticModel {
    fn new(data: &GroupedData, gaussian: Gaussian) -> Self {
        let (mut log_likelihood, mut sample_means) = (0.0, [0.0; 2]);
        let (mut total_mass, mut sums, mut product_sums) = (0.0, [0.0; 2], [0.0; 3]);
        let mut wide_bins = Vec::new();
        for (i, bin) in iter_observed(data.bins, data.excluded_mask) {
            let integral = data.integrate_bin(gaussian, i);
            let [a, b] = integral.moments;
            if bin.count > 0.0 {
                let fraction = bin.count / data.total_count;
                log_likelihood += fraction * (libm::log(integral.factor) + integral.exponent);
                sample_means = [sample_means[0] + fraction * a, sample_means[1] + fraction * b];
            }
            let mass = integral.factor * libm::exp(integral.exponent);
            total_mass += mass;
            if integral.covariance[0] > 0.0 {
                wide_bins.push((mass, bin.count / data.total_count, integral.covariance));
            }
            sums = [sums[0] + mass * a, sums[1] + mass * b];
            product_sums = [
                product_sums[0] + mass * a * a,
                product_sums[1] + mass * a * b,
                product_sums[2] + mass * b * b,
            ];
        }
        // The Fisher information omits the curvature due to a wide bin with less than its expected
        // count.
        for (mass, fraction, covariance) in wide_bins {
            (0..3).for_each(|k| {
                product_sums[k] += (mass - fraction * total_mass).max(0.0) * covariance[k]
            });
        }
        let [a, b] = sums.map(|sum| sum / total_mass);
        let [aa, ab, bb] = product_sums.map(|sum| sum / total_mass);
        // With at most two bins the parameters are not identifiable, so the matrix is regularized.
        let ridge = 1e-12 * (aa + bb) + 1e-30;
        Self {
            log_likelihood: if total_mass > 1e-200 {
                log_likelihood - libm::log(total_mass)
            } else {
                f64::MIN
            },
            gradient: [sample_means[0] - a, sample_means[1] - b],
            information: [aa - a * a + ridge, ab - a * b, bb - b * b + ridge],
        }
    }

    /// Returns `u`ᵀ·`information`·`v`.
    fn inner_product(&self, u: Tilt, v: Tilt) -> f64 {
        let [aa, ab, bb] = self.information;
        aa * u[0] * v[0] + ab * (u[0] * v[1] + u[1] * v[0]) + bb * u[1] * v[1]
    }

    fn directional_derivative(&self, tilt: Tilt) -> f64 {
        self.gradient[0] * tilt[0] + self.gradient[1] * tilt[1]
    }

    /// Predicts the increase of the log-likelihood from applying `tilt`.
    fn predict_gain(&self, tilt: Tilt) -> f64 {
        self.directional_derivative(tilt) - 0.5 * self.inner_product(tilt, tilt)
    }

    /// Maximizes the model over the polygon with the anticlockwise `vertices`.
    fn maximize_within(&self, vertices: [Tilt; 4]) -> Tilt {
        let ([aa, ab, bb], [a, b]) = (self.information, self.gradient);
        let optimum =
            [bb * a - ab * b, aa * b - ab * a].map(|numerator| numerator / (aa * bb - ab * ab));
        let (mut is_inside, mut best_on_boundary) = (true, [0.0; 2]);
        for (k, start) in vertices.into_iter().enumerate() {
            let end = vertices[(k + 1) % 4];
            let edge = [end[0] - start[0], end[1] - start[1]];
            is_inside &= edge[0] * (optimum[1] - start[1]) >= edge[1] * (optimum[0] - start[0]);
            let fraction = (self.directional_derivative(edge) - self.inner_product(edge, start))
                / self.inner_product(edge, edge);
            let point = [0, 1].map(|axis| start[axis] + fraction.clamp(0.0, 1.0) * edge[axis]);
            if self.predict_gain(point) > self.predict_gain(best_on_boundary) {
                best_on_boundary = point;
            }
        }
        if is_inside { optimum } else { best_on_boundary }
    }
}

/// Minimizes the total variation distance to `data` by the Nelder–Mead method from four initial
/// points. Each mode of the data gives a local minimum, so the result need not be the global one.
fn minimize_distance(data: &GroupedData) -> Gaussian {
    let distance = |gaussian: Gaussian| {
        let counts = data.bins.iter().zip(data.predict_counts(gaussian));
        counts.map(|(bin, expected)| (bin.count - expected).max(0.0)).sum::<f64>()
            / data.total_count
    };
    let quantile = |probability: f64| {
        let (i, fraction) =
            locate_rank(data.bins, data.excluded_mask, probability * data.total_count);
        data.edges[i] + fraction * data.bins[i].width
    };
    // The quartiles of a mixture component with half or a quarter of the mass lie near the ends of
    // one of these probability windows, each given by its centre and radius.
    let windows = [0.25, 0.75].map(|centre| (centre, 0.125)).into_iter();
    let windows = windows.chain((1..8).map(|k| (f64::from(k) / 8.0, 0.0625)));
    let components = windows.map(|(centre, radius)| {
        let sd = (quantile(centre + radius) - quantile(centre - radius)) / STANDARD_IQR;
        data.clamp_parameters(Gaussian { mean: quantile(centre), sd })
    });
    let mut components: Vec<_> =
        components.map(|gaussian| (distance(gaussian), gaussian)).collect();
    components.sort_by(|a, b| a.0.total_cmp(&b.0));

    let initial_points =
        [maximize_likelihood(data), estimate_robustly(data), components[0].1, components[1].1];
    let minima = initial_points.map(|initial| run_nelder_mead(data, &distance, initial, 0.2, 1e-2));
    let (_, best) =
        minima.into_iter().fold(minima[0], |best, next| if next.0 < best.0 { next } else { best });
    // Restarting replaces a simplex that has become degenerate.
    let (_, best) = run_nelder_mead(data, &distance, best, 0.03, 1e-4);
    run_nelder_mead(data, &distance, best, 0.003, 1e-7).1
}

/// Minimizes `distance` from `initial` until the simplex has shrunk from `initial_size` to
/// `tolerance`, both in standard deviations. Returns the minimum and its parameters.
fn run_nelder_mead(
    data: &GroupedData,
    distance: &impl Fn(Gaussian) -> f64,
    initial: Gaussian,
    initial_size: f64,
    tolerance: f64,
) -> (f64, Gaussian) {
    let to_gaussian = |[shift, log_scale]: [f64; 2]| {
        let (mean, sd) = (initial.mean + shift * initial.sd, initial.sd * libm::exp(log_scale));
        data.clamp_parameters(Gaussian { mean, sd })
    };
    let to_vertex = |point: [f64; 2]| (distance(to_gaussian(point)), point);
    let lerp =
        |from: [f64; 2], to: [f64; 2], t: f64| [0, 1].map(|k| from[k] + t * (to[k] - from[k]));
    // The initial simplex points inwards, so that a search from a bound can leave it.
    let is_in_upper_half = initial.mean > 0.5 * (data.min.mean + data.max.mean);
    let shift = if is_in_upper_half { -initial_size } else { initial_size };
    let mut simplex = [[0.0, 0.0], [shift, 0.0], [0.0, -initial_size]].map(to_vertex);
    for _ in 0..200 {
        simplex.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [best, middle, worst] = simplex;
        let is_near_best =
            |point: [f64; 2]| (0..2).all(|k| (point[k] - best.1[k]).abs() < tolerance);
        if is_near_best(middle.1) && is_near_best(worst.1) {
            break;
        }
        let move_worst = |t: f64| to_vertex(lerp(worst.1, lerp(best.1, middle.1, 0.5), t));
        let reflected = move_worst(2.0);
        if reflected.0 < best.0 {
            let expanded = move_worst(3.0);
            simplex[2] = if expanded.0 < reflected.0 { expanded } else { reflected };
        } else if reflected.0 < middle.0 {
            simplex[2] = reflected;
        } else {
            simplex[2] = move_worst(if reflected.0 < worst.0 { 1.5 } else { 0.5 });
            if simplex[2].0 >= worst.0.min(reflected.0) {
                simplex[1] = to_vertex(lerp(best.1, middle.1, 0.5));
                simplex[2] = to_vertex(lerp(best.1, worst.1, 0.5));
            }
        }
    }
    (simplex[0].0, to_gaussian(simplex[0].1))
}

/// The integral of exp(−z²/2) over an interval, precise at any width and distance from 0. Its value
/// is `factor`·exp(`exponent`), which as one `f64` could underflow.
#[derive(Clone, Copy)]
struct BinIntegral {
    factor: f64,
    exponent: f64,
    /// The conditional means of z and of z² − 1 on the interval.
    moments: [f64; 2],
    /// The conditional Var(z), Cov(z, z²) and Var(z²); zeros for a narrow interval.
    covariance: [f64; 3],
}

impl BinIntegral {
    /// Integrates from `lower` to `upper`. `width` is passed separately, because their difference
    /// may have lost precision.
    fn new(lower: f64, upper: f64, width: f64) -> Self {
        let centre = 0.5 * (lower + upper);
        if width * centre.abs().max(2.0) <= 1.0 {
            Self::from_taylor_series(centre, width)
        } else if centre >= 0.0 {
            Self::from_upper_tails(lower, upper, width)
        } else {
            let reflected = Self::from_upper_tails(-upper, -lower, width);
            let ([a, b], [aa, ab, bb]) = (reflected.moments, reflected.covariance);
            Self { moments: [-a, b], covariance: [aa, -ab, bb], ..reflected }
        }
    }

    /// Integrates a narrow interval around `z`. The terms of the series are Hermite polynomials.
    fn from_taylor_series(z: f64, width: f64) -> Self {
        let (mut even, mut odd, mut scale) = (1.0, z, 1.0);
        let mut sums = [0.0; 3];
        for k in [1.0, 3.0, 5.0, 7.0, 9.0, 11.0] {
            let next = z * odd - k * even;
            sums = [sums[0] + scale * even, sums[1] + scale * odd, sums[2] + scale * next];
            (even, odd) = (next, z * next - (k + 1.0) * odd);
            scale *= width * width * (0.25 / ((k + 1.0) * (k + 2.0)));
        }
        let moments = [sums[1] / sums[0], sums[2] / sums[0]];
        Self { factor: width * sums[0], exponent: -0.5 * z * z, moments, covariance: [0.0; 3] }
    }

    /// Integrates a wide interval with `upper` ≥ |`lower`| as the difference of two tails.
    fn from_upper_tails(lower: f64, upper: f64, width: f64) -> Self {
        let density_ratio = libm::exp(-0.5 * width * (lower + upper));
        let (factor, exponent, lower_density) = if lower < ASYMPTOTIC_Z_SCORE {
            let difference = libm::erfc(lower * FRAC_1_SQRT_2) - libm::erfc(upper * FRAC_1_SQRT_2);
            (SQRT_HALF_PI * difference, 0.0, libm::exp(-0.5 * lower * lower))
        } else {
            (mills_ratio(lower) - density_ratio * mills_ratio(upper), -0.5 * lower * lower, 1.0)
        };
        // Integration by parts: the mean of zᵏ⁺¹ is k times that of zᵏ⁻¹, plus a boundary term.
        let [a, b, c, d] = [0, 1, 2, 3]
            .map(|k| (lower.powi(k) - density_ratio * upper.powi(k)) * lower_density / factor);
        let covariance = [1.0 + b - a * a, c + a - a * b, d + 2.0 + b - b * b];
        Self { factor, exponent, moments: [a, b], covariance }
    }
}

/// The Gaussian tail probability beyond a large `z` divided by the density at `z`.
fn mills_ratio(z: f64) -> f64 {
    let inverse_square = 1.0 / (z * z);
    [11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(1.0, |sum, k| 1.0 - k * inverse_square * sum) / z
}

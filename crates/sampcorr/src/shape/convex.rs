//! Densities that are non-increasing and convex at the bin centres. They are the mixtures of the
//! uniform density and of *ramps*, which decrease linearly to 0.
//!
//! The maximum-likelihood fit is a [`Spline`]. The projection in total variation is a linear
//! program: minimize Σ under, where A·weights + under − over = data, the columns of A are the
//! mixture components, and the weights sum to 1. Its dual gives each bin a score from 0 to 1, and
//! the mean score of the data minus that of the best component is a lower bound on the distance.
//! That bound certifies the result regardless of rounding error in the solver.

use super::bins::{Cell, compute_edges, scale_to_observed, sum_observed};
use super::projection::{Optimality, Projection};
use super::spline::{Constraint, Knot, Spline};

const MAX_ITERATION_COUNT: usize = 150;
/// The interior-point method stops when the distance is this close to its lower bound.
const TOLERANCE: f64 = 1e-12;

// The indices of the three groups of primal variables. Each variable has a dual slack.
const WEIGHT: usize = 0;
const UNDER: usize = 1;
const OVER: usize = 2;

/// Returns the maximum-likelihood expected counts under a convex, non-increasing density.
pub(super) fn fit_counts(bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
    let edges = compute_edges(bins, 0);
    let total = sum_observed(bins, excluded_mask);
    let mut spline =
        Spline::new(Constraint::Convex, bins, excluded_mask, &edges, 0..bins.len(), total);
    spline.knots = build_initial_knots(&spline);
    spline.optimize_knots(spline.compute_tolerance());

    // After the last observed bin the density is extrapolated linearly, with a slope small enough
    // that it stays positive for at least the length of the observed range.
    let observed_centres = &spline.x[..spline.x.len() - 1];
    let n = observed_centres.len();
    let [first, second_last, last] = [0, n.saturating_sub(2), n - 1].map(|i| observed_centres[i]);
    let end_densities: Vec<f64> = spline.iter_values([second_last, last].into_iter()).collect();
    let decrease_rate = if last > first {
        ((end_densities[0] - end_densities[1]) / (last - second_last))
            .min(end_densities[1] / (last - first))
    } else {
        0.0
    };
    let centres = edges.array_windows().map(|[low, high]| 0.5 * (low + high));
    let weights =
        spline.iter_values(centres.clone()).zip(centres).zip(bins).map(|((value, x), bin)| {
            let density = if x > last {
                end_densities[1].max(0.0) - decrease_rate.max(0.0) * (x - last)
            } else {
                value
            };
            density.max(0.0) * bin.width
        });
    scale_to_observed(weights.collect(), bins, excluded_mask)
}

/// Splits the bins into runs of doubling length, and gives the count of each run to a ramp that
/// ends at twice the run's end index. The initial density then has the right magnitude everywhere.
fn build_initial_knots(spline: &Spline) -> Vec<Knot> {
    let (x, last_index) = (&spline.x, spline.x.len() - 1);
    let mut knots = vec![Knot::new_active(0, x[0], 0.0)];
    let mut start = 0;
    while start < last_index {
        let knot_index = (4 * start + 4).min(last_index);
        let end = if knot_index == last_index { last_index } else { 2 * start + 2 };
        let count: f64 = spline.counts[start..end].iter().sum();
        if count > 0.0 {
            let slope = count / spline.integrate_ramp(knot_index);
            knots.iter_mut().for_each(|knot| knot.value += slope * (x[knot_index] - knot.x));
            knots.push(Knot::new_active(knot_index, x[knot_index], 0.0));
        }
        start = end;
    }
    knots
}

/// Projects the normalized `bins` onto the convex, non-increasing densities.
pub(super) fn project_bins(bins: &[Cell]) -> Projection {
    if is_convex(bins) {
        return Projection::new(
            bins,
            bins.iter().map(|bin| bin.count).collect(),
            Optimality::Exact,
        );
    }
    solve_linear_program(bins)
}

fn is_convex(bins: &[Cell]) -> bool {
    let decrease_rates =
        bins.array_windows().map(|[a, b]| (a.density() - b.density()) / a.distance_to(b));
    decrease_rates.chain([0.0]).is_sorted_by(|rate, next| rate >= next)
}

/// Runs Mehrotra's predictor–corrector interior-point method, in linear time per iteration.
fn solve_linear_program(bins: &[Cell]) -> Projection {
    let (basis, n) = (RampBasis::new(bins), bins.len());
    let uniform = vec![1.0 / n as f64; n];
    let masses = basis.multiply(&uniform);
    let initial_residuals =
        |sign: f64| build_vec(n, |i| (sign * (bins[i].count - masses[i])).max(0.0) + uniform[i]);
    let primal = [uniform.clone(), initial_residuals(1.0), initial_residuals(-1.0)];
    let mut point = Point { primal, slack: [(); 3].map(|()| vec![0.5; n]) };

    // Adjacent ramps are nearly collinear. With unit barrier weights they would distort the central
    // path, and the number of iterations would grow with n.
    let barrier_weights = [(100.0 / n as f64).min(1.0), 1.0, 1.0];
    let (mut best, mut lower_bound) = (Projection::new(bins, masses, Optimality::Local), 0.0_f64);
    for _ in 0..MAX_ITERATION_COUNT {
        let gap = point.compute_gap_after(&point, (0.0, 0.0));
        if best.distance - lower_bound < TOLERANCE || gap.is_nan() || gap < 1e-3 * TOLERANCE {
            break;
        }
        let system = NewtonSystem::new(&basis, &point, bins);
        let predictor = system.solve_step(|_, _| 0.0);
        let predicted_gap =
            point.compute_gap_after(&predictor, point.compute_max_step_sizes(&predictor));
        let centring = (predicted_gap / gap).powi(3);
        let barrier = centring * gap / (n as f64 * barrier_weights.iter().sum::<f64>());
        let corrector = system.solve_step(|group, i| {
            barrier * barrier_weights[group]
                - predictor.primal[group][i] * predictor.slack[group][i]
        });
        point.apply_step(&corrector);

        let masses = basis.multiply(&point.primal[WEIGHT]);
        best = best.min_by_distance(Projection::new(bins, masses, Optimality::Local));
        let scores = build_vec(n, |i| point.slack[OVER][i].clamp(0.0, 1.0));
        let max_component_score =
            basis.multiply_transposed(&scores).into_iter().fold(0.0, f64::max);
        lower_bound =
            lower_bound.max(sum_terms(n, |i| scores[i] * bins[i].count) - max_component_score);
    }
    best.with_lower_bound(lower_bound)
}

/// One vector for each of [`WEIGHT`], [`UNDER`] and [`OVER`].
type VariableGroups = [Vec<f64>; 3];

/// A primal–dual point, or a step. The slacks are λ − Aᵀ·scores, 1 − scores and scores, where λ is
/// the multiplier of the constraint that the weights sum to 1.
struct Point {
    primal: VariableGroups,
    slack: VariableGroups,
}

impl Point {
    /// Returns the largest primal and dual step sizes, up to 1, for which `step` keeps all
    /// variables non-negative.
    fn compute_max_step_sizes(&self, step: &Point) -> (f64, f64) {
        let max_step_size = |values: &VariableGroups, changes: &VariableGroups| {
            let pairs =
                values.iter().zip(changes).flat_map(|(values, changes)| values.iter().zip(changes));
            pairs.fold(1.0, |step_size: f64, (value, change)| {
                if value + step_size * change < 0.0 { -value / change } else { step_size }
            })
        };
        (max_step_size(&self.primal, &step.primal), max_step_size(&self.slack, &step.slack))
    }

    /// Returns the duality gap after `step` with the given primal and dual step sizes.
    fn compute_gap_after(&self, step: &Point, (primal_size, dual_size): (f64, f64)) -> f64 {
        let product = |group: usize, i: usize| {
            (self.primal[group][i] + primal_size * step.primal[group][i])
                * (self.slack[group][i] + dual_size * step.slack[group][i])
        };
        sum_terms(3, |group| sum_terms(self.primal[group].len(), |i| product(group, i)))
    }

    /// Applies `step` with 0.95 times the maximum step sizes.
    fn apply_step(&mut self, step: &Point) {
        let (primal_size, dual_size) = self.compute_max_step_sizes(step);
        for (values, changes, step_size) in [
            (&mut self.primal, &step.primal, primal_size),
            (&mut self.slack, &step.slack, dual_size),
        ] {
            for (values, changes) in values.iter_mut().zip(changes) {
                values
                    .iter_mut()
                    .zip(changes)
                    .for_each(|(value, change)| *value += 0.95 * step_size * change);
            }
        }
    }
}

/// The optimality conditions, linearized at `point`.
struct NewtonSystem<'a> {
    basis: &'a RampBasis,
    point: &'a Point,
    /// Each weight divided by its slack.
    weight_ratios: Vec<f64>,
    /// The same ratio for `under`, plus that for `over`.
    residual_ratios: Vec<f64>,
    factors: Vec<KalmanGain>,
    /// The residual of the primal equations.
    primal_residual: Vec<f64>,
    /// The change of the scores per unit change of λ.
    score_per_lambda: Vec<f64>,
    /// The change of the weights' slacks per unit change of λ. It equals 1 − Aᵀ·`score_per_lambda`,
    /// but is computed without that cancellation.
    slack_per_lambda: Vec<f64>,
}

impl<'a> NewtonSystem<'a> {
    fn new(basis: &'a RampBasis, point: &'a Point, bins: &[Cell]) -> Self {
        let (Point { primal, slack }, n) = (point, bins.len());
        let ratio = |group: usize, i: usize| primal[group][i] / slack[group][i];
        let weight_ratios = build_vec(n, |i| ratio(WEIGHT, i));
        let residual_ratios = build_vec(n, |i| ratio(UNDER, i) + ratio(OVER, i));
        let factors = basis.factor_normal_matrix(&weight_ratios, &residual_ratios);
        let masses = basis.multiply(&primal[WEIGHT]);
        let primal_residual =
            build_vec(n, |i| bins[i].count - masses[i] - primal[UNDER][i] + primal[OVER][i]);
        let score_per_lambda = basis.solve_factored(&factors, basis.multiply(&weight_ratios));
        let slack_per_lambda =
            basis.multiply_transposed(&basis.solve_factored(&factors, residual_ratios.clone()));
        Self {
            basis,
            point,
            weight_ratios,
            residual_ratios,
            factors,
            primal_residual,
            score_per_lambda,
            slack_per_lambda,
        }
    }

    /// Returns the Newton step towards each variable times its slack being `target(group, i)`.
    fn solve_step(&self, target: impl Fn(usize, usize) -> f64) -> Point {
        let (Point { primal, slack }, n) = (self.point, self.residual_ratios.len());
        let mut primal_step = [WEIGHT, UNDER, OVER]
            .map(|group| build_vec(n, |i| target(group, i) / slack[group][i] - primal[group][i]));
        let masses = self.basis.multiply(&primal_step[WEIGHT]);
        let net_step = |i: usize| primal_step[UNDER][i] - primal_step[OVER][i];
        let rhs = build_vec(n, |i| self.primal_residual[i] - masses[i] - net_step(i));
        let mut score_step = self.basis.solve_factored(&self.factors, rhs);

        // The weights sum to 1 if and only if `under` and `over` have the same sum.
        let imbalance = sum_terms(n, |i| {
            primal[UNDER][i] - primal[OVER][i]
                + net_step(i)
                + self.residual_ratios[i] * score_step[i]
        });
        let lambda_step =
            -imbalance / sum_terms(n, |i| self.residual_ratios[i] * self.score_per_lambda[i]);
        let component_scores = self.basis.multiply_transposed(&score_step);
        for (step, per_lambda) in score_step.iter_mut().zip(&self.score_per_lambda) {
            *step += lambda_step * per_lambda;
        }

        let slack_step = [
            build_vec(n, |i| lambda_step * self.slack_per_lambda[i] - component_scores[i]),
            build_vec(n, |i| -score_step[i]),
            score_step,
        ];
        for i in 0..n {
            primal_step[WEIGHT][i] -= self.weight_ratios[i] * slack_step[WEIGHT][i];
            for group in [UNDER, OVER] {
                primal_step[group][i] -= primal[group][i] / slack[group][i] * slack_step[group][i];
            }
        }
        Point { primal: primal_step, slack: slack_step }
    }
}

fn build_vec(len: usize, value_at: impl Fn(usize) -> f64) -> Vec<f64> {
    (0..len).map(value_at).collect()
}

fn sum_terms(len: usize, term_at: impl Fn(usize) -> f64) -> f64 {
    (0..len).map(term_at).sum()
}

/// The matrix A, with linear-time products. Column j holds the bin masses of the ramp that reaches
/// 0 at the centre of bin j + 1, and the last column those of the uniform density.
struct RampBasis {
    widths: Vec<f64>,
    /// The distance from each bin centre to the next.
    spacings: Vec<f64>,
    /// The slope of each ramp, or the density of the last column, that gives it mass 1.
    scales: Vec<f64>,
}

/// One bin's entries of the LDLᵀ factors from [`RampBasis::factor_normal_matrix`].
#[derive(Clone, Copy, Default)]
struct KalmanGain {
    /// The reciprocal of the innovation variance.
    precision: f64,
    level: f64,
    slope: f64,
}

impl RampBasis {
    fn new(bins: &[Cell]) -> Self {
        let widths: Vec<f64> = bins.iter().map(|bin| bin.width).collect();
        let spacings = bins.array_windows().map(|[a, b]| a.distance_to(b)).chain([0.0]).collect();
        let mut basis = Self { widths, spacings, scales: vec![1.0; bins.len()] };
        basis.scales =
            basis.multiply_transposed(&basis.scales).into_iter().map(f64::recip).collect();
        basis
    }

    /// Returns A·`weights`: the mass of each bin under the mixture.
    fn multiply(&self, weights: &[f64]) -> Vec<f64> {
        let last = self.widths.len() - 1;
        let (mut density, mut slope) = (weights[last] * self.scales[last], 0.0);
        let mut masses = vec![density * self.widths[last]; last + 1];
        for i in (0..last).rev() {
            slope += weights[i] * self.scales[i];
            density += slope * self.spacings[i];
            masses[i] = density * self.widths[i];
        }
        masses
    }

    /// Returns Aᵀ·`values`: the mean of `values` under each component.
    fn multiply_transposed(&self, values: &[f64]) -> Vec<f64> {
        let last = self.widths.len() - 1;
        let (mut sum, mut moment) = (0.0, 0.0);
        let next_mean = |i: usize| {
            sum += values[i] * self.widths[i];
            moment += sum * self.spacings[i];
            self.scales[i] * if i == last { sum } else { moment }
        };
        (0..=last).map(next_mean).collect()
    }

    /// Factors A·diag(`process_variances`)·Aᵀ + diag(`noise_variances`) with a Kalman filter, as
    /// the covariance of a noisy integrated random walk. Tracking the determinant of the state
    /// covariance avoids all subtractions, so entries of any magnitude keep their precision.
    fn factor_normal_matrix(
        &self,
        process_variances: &[f64],
        noise_variances: &[f64],
    ) -> Vec<KalmanGain> {
        let last = self.widths.len() - 1;
        let mut gains = vec![KalmanGain::default(); last + 1];
        let (mut level_variance, mut covariance, mut slope_variance) = (0.0, 0.0, 0.0);
        let mut determinant = 0.0;
        for i in (0..=last).rev() {
            let (spacing, width) = (self.spacings[i], self.widths[i]);
            let process_variance = process_variances[i] * self.scales[i] * self.scales[i];
            if i == last {
                level_variance = process_variance;
            } else {
                slope_variance += process_variance;
                determinant += process_variance * level_variance;
                level_variance += spacing * (2.0 * covariance + spacing * slope_variance);
                covariance += spacing * slope_variance;
            }
            let precision = 1.0 / (level_variance * width * width + noise_variances[i]);
            gains[i] = KalmanGain {
                precision,
                level: level_variance * width * precision,
                slope: covariance * width * precision,
            };
            let shrinkage = noise_variances[i] * precision;
            slope_variance = determinant * width * width * precision + slope_variance * shrinkage;
            level_variance *= shrinkage;
            covariance *= shrinkage;
            determinant *= shrinkage;
        }
        gains
    }

    /// Multiplies `values` by the inverse of the matrix that was factored into `gains`.
    fn solve_factored(&self, gains: &[KalmanGain], mut values: Vec<f64>) -> Vec<f64> {
        let (mut level, mut slope) = (0.0, 0.0);
        for (i, gain) in gains.iter().enumerate().rev() {
            level += slope * self.spacings[i];
            let innovation = values[i] - level * self.widths[i];
            level += gain.level * innovation;
            slope += gain.slope * innovation;
            values[i] = innovation * gain.precision;
        }
        let (mut sum, mut moment) = (0.0, 0.0);
        for (i, gain) in gains.iter().enumerate() {
            values[i] -= gain.level * sum + gain.slope * moment;
            sum += values[i] * self.widths[i];
            moment += sum * self.spacings[i];
        }
        values
    }
}

//! The maximum-likelihood linear spline with curvature of one sign, for convex and log-concave
//! fits.
//!
//! The algorithm is support reduction on the Poisson loss, with many knots added at a time. Each
//! iteration adds the best candidate knot to every segment, minimizes the quadratic model of the
//! loss while removing the knots that would violate the constraint, and does a line search towards
//! that minimum.

mod knots;

use std::ops::Range;

pub(super) use knots::{Constraint, Knot};

use super::bins::Cell;
use crate::cpu::vectorized;

/// Far above the number that any known input needs. Every iterate satisfies the constraint.
const MAX_ITERATION_COUNT: usize = 300;

/// A count below this fraction of the total is treated as 0.
pub(super) const MIN_COUNT_FRACTION: f64 = 1e-30;

/// The observed bins, with the spline's value and the derivatives of the loss at each.
pub(super) struct Spline {
    constraint: Constraint,
    /// The bin centres, in ascending order.
    pub(super) x: Vec<f64>,
    widths: Vec<f64>,
    /// The normalized counts, which sum to about 1.
    pub(super) counts: Vec<f64>,
    pub(super) knots: Vec<Knot>,
    values: Vec<f64>,
    gradients: Vec<f64>,
    curvatures: Vec<f64>,
}

impl Spline {
    /// Creates a spline on the observed `bins` in `bin_range`, with counts divided by `total_count`
    /// and centres computed from `edges`. The caller must set `knots` before
    /// [`Self::optimize_knots`].
    pub(super) fn new(
        constraint: Constraint,
        bins: &[Cell],
        excluded_mask: &[bool],
        edges: &[f64],
        bin_range: Range<usize>,
        total_count: f64,
    ) -> Spline {
        let [mut x, mut widths, mut counts] =
            [(); 3].map(|()| Vec::with_capacity(bin_range.len() + 1));
        for i in bin_range.filter(|&i| !excluded_mask[i]) {
            let fraction = bins[i].count / total_count;
            x.push(0.5 * (edges[i] + edges[i + 1]));
            widths.push(bins[i].width);
            counts.push(if fraction < MIN_COUNT_FRACTION { 0.0 } else { fraction });
        }
        if constraint == Constraint::Convex {
            // A segment that reaches 0 at this distant point is constant over the bins.
            x.push(1e20 * (edges[bins.len()] - edges[0]));
            widths.push(0.0);
            counts.push(0.0);
        }
        let [values, gradients, curvatures] = [(); 3].map(|()| vec![0.0; x.len()]);
        Spline { constraint, x, widths, counts, knots: Vec::new(), values, gradients, curvatures }
    }

    /// Returns the mass of the density with slope −1 that reaches 0 at the bin `end_index`.
    pub(super) fn integrate_ramp(&self, end_index: usize) -> f64 {
        let bins = self.x[..end_index].iter().zip(&self.widths);
        bins.map(|(x, width)| (self.x[end_index] - x) * width).sum()
    }

    /// Returns the tolerance at which the fit has converged even in the bin with the least count.
    pub(super) fn compute_tolerance(&self) -> f64 {
        let min_count = self.counts.iter().filter(|&&count| count > 0.0).fold(1.0, |a, b| b.min(a));
        (1e-5 * min_count).clamp(1e-18, 1e-10)
    }

    /// Updates `knots` until an iteration decreases the model of the loss by less than `tolerance`.
    pub(super) fn optimize_knots(&mut self, tolerance: f64) {
        let mut previous_values = vec![0.0; self.x.len()];
        let (mut candidates, mut target) = (Vec::new(), Vec::new());
        self.evaluate_bins();
        if self.constraint == Constraint::LogConcave {
            // The normalizing constant has a closed form, to which Newton's method converges
            // slowly.
            let log_total = libm::log(self.curvatures.iter().sum());
            self.knots.iter_mut().for_each(|knot| knot.value -= log_total);
            self.evaluate_bins();
        }
        for _ in 0..MAX_ITERATION_COUNT {
            self.collect_candidates(&mut candidates);
            self.set_quadratic_model(&mut candidates);
            target.clone_from(&candidates);
            let decrease = knots::minimize_model(&mut target, self.constraint);
            knots::set_steps_to_target(&mut candidates, &target);
            previous_values.copy_from_slice(&self.values);
            let has_moved =
                decrease.is_finite() && self.search_line(&candidates, decrease, &previous_values);
            if !has_moved || decrease < tolerance {
                break;
            }
        }
    }

    /// Applies the steps of `candidates` with a backtracking line search. Returns `false`, and
    /// keeps the current spline, if no step size decreases the loss.
    fn search_line(
        &mut self,
        candidates: &[Knot],
        model_decrease: f64,
        previous_values: &[f64],
    ) -> bool {
        let initial_slope: f64 = candidates.iter().map(|knot| knot.gradient * knot.step).sum();
        let descent_rate = model_decrease.max(-initial_slope);
        let mut step_size = knots::compute_max_step_size(candidates, self.constraint);
        for _ in 0..60 {
            knots::apply_steps(candidates, step_size, self.constraint, &mut self.knots);
            self.evaluate_bins();
            // The directional derivative at the new point is more precise than a difference of
            // losses, and needs no logarithms. The loss is convex, so a small one implies a
            // decrease.
            let changes = self.values.iter().zip(previous_values).map(|(new, old)| new - old);
            let slope: f64 =
                changes.zip(&self.gradients).map(|(change, gradient)| change * gradient).sum();
            if slope <= 0.6 * descent_rate * step_size + 1e-14 {
                return true;
            }
            step_size *= if slope < 1.5 * descent_rate * step_size { 0.7 } else { 0.5 };
        }
        knots::apply_steps(candidates, 0.0, self.constraint, &mut self.knots);
        false
    }

    /// Updates `values`, `gradients` and `curvatures` from `knots`.
    fn evaluate_bins(&mut self) {
        for [left, right] in self.knots.array_windows() {
            let segment = left.index..right.index;
            let scale = 1.0 / (right.x - left.x);
            let (left_factor, right_factor) = (left.value * scale, right.value * scale);
            for (value, x) in self.values[segment.clone()].iter_mut().zip(&self.x[segment]) {
                *value = left_factor * (right.x - x) + right_factor * (x - left.x);
            }
        }
        let last = &self.knots[self.knots.len() - 1];
        self.values[last.index..].fill(last.value);
        let Self { constraint, values, widths, counts, gradients, curvatures, .. } = self;
        compute_derivatives(*constraint, values, widths, counts, gradients, curvatures);
    }

    /// Replaces `candidates` with the current knots and, in each segment, the new knot whose change
    /// of slope would decrease the loss fastest.
    fn collect_candidates(&self, candidates: &mut Vec<Knot>) {
        let to_candidate =
            |index: usize| Knot::new_candidate(index, self.x[index], self.values[index]);
        candidates.clear();
        candidates.push(self.knots[0]);
        let mut last_knot_gradient = 0.0;
        for [left, right] in self.knots.array_windows() {
            let interior = left.index + 1..right.index;
            let points = self.x[interior.clone()].iter().zip(&self.gradients[interior.clone()]);
            // The first moments of the gradients on each side of a candidate, about the knots.
            let (mut right_moment, mut left_moment) = (0.0, 0.0);
            points.clone().for_each(|(x, gradient)| right_moment += gradient * (right.x - x));
            let mut best = (0.0, None);
            for (index, (x, gradient)) in interior.zip(points) {
                right_moment -= gradient * (right.x - x);
                left_moment += gradient * (x - left.x);
                let descent_rate = self.constraint.slope_change_sign()
                    * (left_moment * (right.x - x) + right_moment * (x - left.x));
                if descent_rate > best.0 {
                    best = (descent_rate, Some(index));
                }
            }
            candidates.extend(best.1.map(to_candidate));
            candidates.push(*right);
            last_knot_gradient = left_moment / (right.x - left.x);
        }
        // A candidate after the last knot extends the support of a convex spline.
        let (mut gradient_sum, mut loss_change, mut best) = (last_knot_gradient, 0.0, (0.0, None));
        for index in self.knots[self.knots.len() - 1].index + 1..self.x.len() {
            gradient_sum += self.gradients[index - 1];
            loss_change += gradient_sum * (self.x[index] - self.x[index - 1]);
            if loss_change < best.0 {
                best = (loss_change, Some(index));
            }
        }
        candidates.extend(best.1.map(to_candidate));
        knots::update_slope_changes(candidates, self.constraint);
    }

    /// Sums the derivatives of the bins into the gradient and tridiagonal Hessian of `knots`.
    fn set_quadratic_model(&self, knots: &mut [Knot]) {
        for knot in knots.iter_mut() {
            (knot.gradient, knot.curvature) =
                (self.gradients[knot.index], self.curvatures[knot.index]);
        }
        for k in 1..knots.len() {
            let (left, right) = (knots[k - 1].x, knots[k].x);
            let interior = knots[k - 1].index + 1..knots[k].index;
            let scale = 1.0 / (right - left);
            let (mut gradients, mut curvatures, mut off_diagonal) = ([0.0; 2], [0.0; 2], 0.0);
            let derivatives =
                self.gradients[interior.clone()].iter().zip(&self.curvatures[interior.clone()]);
            for (x, (gradient, curvature)) in self.x[interior].iter().zip(derivatives) {
                let weights = [(right - x) * scale, (x - left) * scale];
                for end in 0..2 {
                    gradients[end] += gradient * weights[end];
                    curvatures[end] += curvature * weights[end] * weights[end];
                }
                off_diagonal += curvature * weights[0] * weights[1];
            }
            for end in 0..2 {
                knots[k - 1 + end].gradient += gradients[end];
                knots[k - 1 + end].curvature += curvatures[end];
            }
            knots[k - 1].off_diagonal = off_diagonal;
        }
    }

    /// Yields the value of the spline at the ascending `points`, extrapolating its end segments.
    pub(super) fn iter_values(
        &self,
        points: impl Iterator<Item = f64>,
    ) -> impl Iterator<Item = f64> {
        let mut k = 1;
        points.map(move |x| {
            while k + 1 < self.knots.len() && self.knots[k].x < x {
                k += 1;
            }
            knots::interpolate_between(&self.knots[k - 1], &self.knots[k], x)
        })
    }
}

/// Writes the first and second derivative of each bin's Poisson loss at `values` to `gradients` and
/// `curvatures`. The second is regularized, because the loss is linear for an empty bin and nearly
/// so for a count far in a tail.
fn compute_derivatives(
    constraint: Constraint,
    values: &[f64],
    widths: &[f64],
    counts: &[f64],
    gradients: &mut [f64],
    curvatures: &mut [f64],
) {
    vectorized!(_ => run_derivative_kernel(constraint, values, widths, counts, gradients, curvatures));
}

#[inline(always)]
fn run_derivative_kernel(
    constraint: Constraint,
    values: &[f64],
    widths: &[f64],
    counts: &[f64],
    gradients: &mut [f64],
    curvatures: &mut [f64],
) {
    let n = values.len();
    let (widths, counts) = (&widths[..n], &counts[..n]);
    let (gradients, curvatures) = (&mut gradients[..n], &mut curvatures[..n]);
    for i in 0..n {
        let (value, width, count) = (values[i], widths[i], counts[i]);
        (gradients[i], curvatures[i]) = match constraint {
            Constraint::Convex => {
                let inverse = 1.0 / (value + 1e-120);
                (width - count * inverse, count * inverse * inverse + 1e-4 * width * width)
            }
            Constraint::LogConcave => {
                let mass = width * exp(value);
                (mass - count, mass + 1e-9 * count + 1e-100)
            }
        };
    }
}

/// Returns eˣ for `x` clamped to ±400. It has no branches, so that a calling loop is vectorized.
#[inline(always)]
fn exp(x: f64) -> f64 {
    /// Adding this rounds to an integer, and leaves it in the low bits with the exponent bias.
    const ROUNDING_BIAS: f64 = 1.5 * (1_u64 << 52) as f64 + 1023.0;
    let x = x.clamp(-400.0, 400.0);
    let rounded = x * std::f64::consts::LOG2_E + ROUNDING_BIAS;
    let remainder = x - (rounded - ROUNDING_BIAS) * std::f64::consts::LN_2;
    // The Taylor series, with independent sums for the even and the odd terms.
    let square = remainder * remainder;
    let (mut even, mut odd, mut factorial) = (0.0, 0.0, 39_916_800.0);
    for k in [11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        odd = odd * square + 1.0 / factorial;
        even = even * square + k / factorial;
        factorial /= k * (k - 1.0);
    }
    let series = even + remainder * odd;
    series * f64::from_bits(rounded.to_bits() << 52)
}

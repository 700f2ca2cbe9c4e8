//! The knots of a linear spline, and the constrained minimization of a quadratic model of the loss
//! in their values. Its cost depends only on the number of knots.

/// The function that a spline represents, and the sign of its curvature.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::shape) enum Constraint {
    /// The density, which is convex, and 0 from the last knot on.
    Convex,
    /// The log-density, which is concave.
    LogConcave,
}

impl Constraint {
    /// The sign that the change of slope at a knot must have.
    pub(super) fn slope_change_sign(self) -> f64 {
        if self == Constraint::Convex { 1.0 } else { -1.0 }
    }
}

#[derive(Clone, Copy, Default)]
pub(in crate::shape) struct Knot {
    /// The index of the knot's bin among the observed bins.
    pub(super) index: usize,
    pub(in crate::shape) x: f64,
    pub(in crate::shape) value: f64,
    /// The derivative of the loss with respect to `value`.
    pub(super) gradient: f64,
    /// The diagonal entry of the Hessian.
    pub(super) curvature: f64,
    /// The entry of the Hessian for this knot and the next.
    pub(super) off_diagonal: f64,
    /// The proposed change of `value`.
    pub(super) step: f64,
    /// The change of slope at this knot, signed so that the constraint makes it non-negative.
    slope_change: f64,
    /// The change of `slope_change` that the steps imply.
    slope_change_step: f64,
    /// The reciprocal of the pivot in the tridiagonal solver.
    inverse_pivot: f64,
    /// Whether this is a knot of the current spline.
    is_active: bool,
    /// Whether this is a knot of the spline that minimizes the quadratic model.
    is_in_target: bool,
}

impl Knot {
    /// Creates a knot of the current spline.
    pub(in crate::shape) fn new_active(index: usize, x: f64, value: f64) -> Knot {
        Knot { is_active: true, ..Knot::new_candidate(index, x, value) }
    }

    /// Creates a candidate knot at a point on the current spline.
    pub(super) fn new_candidate(index: usize, x: f64, value: f64) -> Knot {
        Knot { index, x, value, ..Knot::default() }
    }
}

/// Returns the value at `x` of the line through the knots `left` and `right`.
pub(super) fn interpolate_between(left: &Knot, right: &Knot, x: f64) -> f64 {
    // Starting from the nearer knot preserves precision on a very long segment.
    let nearer = if x - left.x <= right.x - x { left } else { right };
    nearer.value + (right.value - left.value) * ((x - nearer.x) / (right.x - left.x))
}

/// Calls `visit` with each constrained knot and the signed change of slope there, for the spline
/// through the values that `get_value` returns.
fn visit_slope_changes(
    knots: &mut [Knot],
    constraint: Constraint,
    get_value: fn(&Knot) -> f64,
    mut visit: impl FnMut(&mut Knot, f64),
) {
    let slope =
        |left: &Knot, right: &Knot| (get_value(right) - get_value(left)) / (right.x - left.x);
    let last = knots.len() - 1;
    let mut slope_before = slope(&knots[0], &knots[1]);
    for k in 1..last {
        let slope_after = slope(&knots[k], &knots[k + 1]);
        visit(&mut knots[k], constraint.slope_change_sign() * (slope_after - slope_before));
        slope_before = slope_after;
    }
    if constraint == Constraint::Convex && last > 1 {
        visit(&mut knots[last], -slope_before);
    }
}

/// Sets the `slope_change` of each of `knots` from their values. It is 0 at a candidate.
pub(super) fn update_slope_changes(knots: &mut [Knot], constraint: Constraint) {
    let update = |knot: &mut Knot, slope_change: f64| {
        knot.slope_change = if knot.is_active { slope_change.max(0.0) } else { 0.0 };
    };
    visit_slope_changes(knots, constraint, |knot| knot.value, update);
}

/// Moves `knots` to the minimum of the quadratic model by an active-set method, which removes each
/// knot whose change of slope reaches 0. Returns the decrease of the model.
pub(super) fn minimize_model(knots: &mut Vec<Knot>, constraint: Constraint) -> f64 {
    let mut decrease = 0.0;
    loop {
        let descent_rate = solve_newton_step(knots, constraint);
        let mut step_size = 1.0;
        knots.iter_mut().for_each(|knot| knot.slope_change_step = 0.0);
        let limit_step_size = |knot: &mut Knot, slope_change_step: f64| {
            knot.slope_change_step = slope_change_step;
            if knot.slope_change + step_size * slope_change_step < 0.0 {
                step_size = knot.slope_change / -slope_change_step;
            }
        };
        visit_slope_changes(knots, constraint, |knot| knot.step, limit_step_size);
        decrease += descent_rate * step_size * (1.0 - 0.5 * step_size);
        for knot in knots.iter_mut() {
            let slack = knot.slope_change + step_size * knot.slope_change_step * (1.0 + 1e-12);
            knot.is_in_target = knot.slope_change_step >= 0.0 || slack > 0.0;
            knot.slope_change += step_size * knot.slope_change_step;
            knot.value += step_size * knot.step;
            knot.gradient *= 1.0 - step_size;
        }
        let previous_len = knots.len();
        retain_target_knots(knots);
        if step_size == 1.0 || knots.len() == previous_len {
            return decrease;
        }
    }
}

/// Solves the tridiagonal Newton system for each `step`. Returns the rate at which the steps
/// decrease the loss.
fn solve_newton_step(knots: &mut [Knot], constraint: Constraint) -> f64 {
    // The last knot of a convex spline is fixed at 0.
    let free_count = knots.len() - usize::from(constraint == Constraint::Convex);
    let (mut off_diagonal, mut inverse_pivot, mut rhs, mut descent_rate) = (0.0, 0.0, 0.0, 0.0);
    for knot in &mut knots[..free_count] {
        rhs = -knot.gradient - off_diagonal * inverse_pivot * rhs;
        let pivot = knot.curvature - off_diagonal * off_diagonal * inverse_pivot;
        inverse_pivot = 1.0 / pivot.max(1e-13 * knot.curvature);
        (knot.step, knot.inverse_pivot, off_diagonal) = (rhs, inverse_pivot, knot.off_diagonal);
        descent_rate += rhs * rhs * inverse_pivot;
    }
    knots[free_count..].iter_mut().for_each(|knot| knot.step = 0.0);
    let mut next_step = 0.0;
    for knot in knots[..free_count].iter_mut().rev() {
        knot.step = (knot.step - knot.off_diagonal * next_step) * knot.inverse_pivot;
        next_step = knot.step;
    }
    descent_rate
}

/// Removes the `knots` that are not in the target, and adds their terms of the quadratic model to
/// those of their neighbours.
fn retain_target_knots(knots: &mut Vec<Knot>) {
    let last = knots.len() - 1;
    let mut last_kept = 0;
    for k in 1..=last {
        let knot = knots[k];
        if knot.is_in_target || (k == last && last_kept == 0) {
            last_kept += 1;
            knots[last_kept] = knot;
        } else if k == last {
            // Only a convex spline loses its last knot, when the previous knot has reached 0.
            knots[last_kept].value = 0.0;
        } else {
            let (before, after) = knots.split_at_mut(k + 1);
            let (left, right) = (&mut before[last_kept], &mut after[0]);
            let scale = 1.0 / (right.x - left.x);
            // The removed value is a × `left.value` + b × `right.value`.
            let (a, b) = ((right.x - knot.x) * scale, (knot.x - left.x) * scale);
            left.gradient += a * knot.gradient;
            right.gradient += b * knot.gradient;
            left.curvature += a * (2.0 * left.off_diagonal + a * knot.curvature);
            right.curvature += b * (2.0 * knot.off_diagonal + b * knot.curvature);
            left.off_diagonal =
                b * left.off_diagonal + a * knot.off_diagonal + a * b * knot.curvature;
        }
    }
    knots.truncate(last_kept + 1);
}

/// Sets the `step` of each of `knots` so that it reaches the spline through `target`, which is a
/// subset of `knots` with other values.
pub(super) fn set_steps_to_target(knots: &mut [Knot], target: &[Knot]) {
    let mut next = 0;
    for knot in knots {
        knot.is_in_target = target.get(next).is_some_and(|right| right.index == knot.index);
        let target_value = match target.get(next) {
            Some(right) if knot.is_in_target => right.value,
            Some(right) => interpolate_between(&target[next - 1], right, knot.x),
            None => 0.0,
        };
        knot.step = target_value - knot.value;
        next += usize::from(knot.is_in_target);
    }
}

/// Replaces `output` with the knots of the spline after `step_size` times the steps of `knots`.
pub(super) fn apply_steps(
    knots: &[Knot],
    step_size: f64,
    constraint: Constraint,
    output: &mut Vec<Knot>,
) {
    let min_value = if constraint == Constraint::Convex { 0.0 } else { f64::MIN };
    let remains_knot = |knot: &&Knot| {
        (knot.is_active && step_size < 1.0) || (knot.is_in_target && step_size > 0.0)
    };
    output.clear();
    output.extend(knots.iter().filter(remains_knot).map(|knot| {
        Knot::new_active(knot.index, knot.x, (knot.value + step_size * knot.step).max(min_value))
    }));
}

/// Returns the first step size to try, at most 1. Newton's method can overshoot an exponential
/// without bound, so no log-density may rise more than 3 above the current maximum of `knots`.
pub(super) fn compute_max_step_size(knots: &[Knot], constraint: Constraint) -> f64 {
    if constraint == Constraint::Convex {
        return 1.0;
    }
    let limit = knots.iter().fold(f64::MIN, |max_value, knot| knot.value.max(max_value)) + 3.0;
    let above_limit = knots.iter().filter(|knot| knot.value + knot.step > limit);
    above_limit.fold(1.0, |step_size, knot| ((limit - knot.value) / knot.step).min(step_size))
}

//! Projection in total variation onto the densities that increase up to a given bin and decrease
//! from there, by quantile isotonic regression.
//!
//! The distance is 1 minus the overlap of the fit with the data. With a Lagrange multiplier τ for
//! the constraint that the fit has mass 1, each side is a weighted quantile isotonic regression.
//! The fit decreases pointwise in τ, so a search on τ keeps a lower and an upper bound for each bin
//! and removes the bins whose bounds are equal. The result is the convex combination of the final
//! bounds that has mass 1.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::bins::Cell;
use super::projection::{Optimality, Projection};

/// The search ends when no fit improves on the overlap of the combined bounds by more than this.
const TOLERANCE: f64 = 1e-14;

/// The next multiplier is this many times as far from the nearer end of the bracket as the
/// interpolated root is.
const OVERSHOOT_FACTOR: f64 = 4.0;

/// A bin whose fitted density is only known to lie between two bounds.
struct ActiveBin {
    index: usize,
    density: f64,
    width: f64,
    lower_bound: f64,
    upper_bound: f64,
    /// The fitted density at the latest multiplier.
    trial: f64,
}

/// The effect of raising the active bins from their lower bounds.
#[derive(Clone, Copy, Default)]
struct Increment {
    mass: f64,
    /// The part of `mass` that lies below the density of the data.
    overlap: f64,
}

impl Increment {
    /// Adds the effect of raising `bin` to `density`.
    fn add_bin(&mut self, bin: &ActiveBin, density: f64) {
        self.mass += (density - bin.lower_bound) * bin.width;
        self.overlap += (fast_min(density, fast_max(bin.density, bin.lower_bound))
            - bin.lower_bound)
            * bin.width;
    }
}

/// Projects the normalized `bins` onto the densities that are non-decreasing over `bins[..split]`
/// and non-increasing over the rest. Also returns the final multiplier.
pub(super) fn project_with_split(bins: &[Cell], split: usize) -> (Projection, f64) {
    let mut sides = [build_side(bins, 0..split), build_side(bins, (split..bins.len()).rev())];
    let mut masses = vec![0.0; bins.len()];
    let mut missing_mass: f64 =
        sides.iter().flatten().map(|bin| (bin.density - bin.lower_bound) * bin.width).sum();
    let mut bracket = tighten_bounds(&mut sides, &mut masses, |_| ());
    let (mut upper_bound_multiplier, mut lower_bound_multiplier) = (0.0, 1.0);
    let (mut multiplier, mut interpolated) = (0.5, Some(0.5));
    while bracket.mass > 0.0 {
        // At the slope of the chord between the bounds, a fit either improves on all of their
        // convex combinations or proves that no fit does.
        multiplier = interpolated.unwrap_or(bracket.overlap / bracket.mass);
        let increment = fit_trial(&mut sides, multiplier);
        if interpolated.is_none() && increment.overlap - multiplier * increment.mass <= TOLERANCE {
            break;
        }
        let previous_mass = bracket.mass;
        if increment.mass <= missing_mass {
            (missing_mass, lower_bound_multiplier) = (missing_mass - increment.mass, multiplier);
            bracket = tighten_bounds(&mut sides, &mut masses, |bin| bin.lower_bound = bin.trial);
        } else {
            upper_bound_multiplier = multiplier;
            bracket = tighten_bounds(&mut sides, &mut masses, |bin| bin.upper_bound = bin.trial);
        }
        // Interpolate while the bracket shrinks. Overshooting the root from the nearer end of the
        // bracket replaces the further end.
        interpolated = (bracket.mass < 0.9 * previous_mass).then(|| {
            let fraction = missing_mass / bracket.mass;
            let margin = (OVERSHOOT_FACTOR * fraction.min(1.0 - fraction)).clamp(0.004, 0.5);
            let position = if fraction < 0.5 { margin } else { 1.0 - margin };
            lower_bound_multiplier + (upper_bound_multiplier - lower_bound_multiplier) * position
        });
    }
    for bin in sides.iter().flatten() {
        let fraction = (missing_mass / bracket.mass).min(1.0);
        let density = bin.lower_bound + fraction * (bin.upper_bound - bin.lower_bound);
        masses[bin.index] = density * bin.width;
    }
    (Projection::new(bins, masses, Optimality::Exact), multiplier)
}

/// Returns the minimum Lagrangian loss at `multiplier` of a non-decreasing fit to each prefix of
/// `bins`, starting with the empty prefix.
pub(super) fn compute_prefix_losses<'a>(
    bins: impl Iterator<Item = &'a Cell>,
    multiplier: f64,
) -> Vec<f64> {
    let mut breakpoints = BreakpointHeap::default();
    let mut loss = 0.0;
    let losses = bins.map(|bin| {
        breakpoints.insert(bin.density(), bin.width);
        breakpoints.remove_weight(multiplier * bin.width, |density, weight| {
            loss += weight * (density - bin.density())
        });
        loss
    });
    std::iter::once(0.0).chain(losses).collect()
}

/// Builds the active bins for `indices`, along which the fit is non-decreasing. Their bounds are
/// the fits at the multipliers 1 and 0.
fn build_side(bins: &[Cell], indices: impl Iterator<Item = usize>) -> Vec<ActiveBin> {
    let mut upper_bound = 0.0_f64;
    let to_active_bin = |index: usize| {
        let (density, width) = (bins[index].density(), bins[index].width);
        upper_bound = fast_max(upper_bound, density);
        ActiveBin { index, density, width, lower_bound: 0.0, upper_bound, trial: 0.0 }
    };
    let mut side: Vec<ActiveBin> = indices.map(to_active_bin).collect();
    let mut lower_bound = f64::INFINITY;
    for bin in side.iter_mut().rev() {
        lower_bound = fast_min(lower_bound, bin.density);
        bin.lower_bound = lower_bound;
    }
    side
}

/// Applies `update_bounds` to each bin, writes its lower bound to `masses`, and removes it if its
/// bounds are equal. Returns the increment from the lower to the upper bounds.
fn tighten_bounds(
    sides: &mut [Vec<ActiveBin>; 2],
    masses: &mut [f64],
    update_bounds: impl Fn(&mut ActiveBin),
) -> Increment {
    let mut bracket = Increment::default();
    for side in sides {
        side.retain_mut(|bin| {
            update_bounds(bin);
            masses[bin.index] = bin.lower_bound * bin.width;
            bracket.add_bin(bin, bin.upper_bound);
            bin.lower_bound < bin.upper_bound
        });
    }
    bracket
}

/// Sets each `trial` to the optimal fit at `multiplier`, and returns the increment up to it.
fn fit_trial(sides: &mut [Vec<ActiveBin>; 2], multiplier: f64) -> Increment {
    let mut increment = Increment::default();
    for side in sides {
        let mut breakpoints = BreakpointHeap::default();
        for bin in side.iter_mut() {
            breakpoints.raise_lower_bound(bin.lower_bound);
            breakpoints.insert(fast_min(bin.density, bin.upper_bound), bin.width);
            bin.trial = breakpoints.remove_weight(multiplier * bin.width, |_, _| ());
        }
        let mut density = f64::INFINITY;
        for bin in side.iter_mut().rev() {
            density = fast_min(density, bin.trial);
            bin.trial = density;
            increment.add_bin(bin, density);
        }
    }
    increment
}

// These compile to one instruction each, whereas `f64::min` and `f64::max` also test for NaN.
fn fast_min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

fn fast_max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// A `density` at which the slope of the loss changes by `weight`.
#[derive(Clone, Copy, Default)]
struct Breakpoint {
    density: f64,
    weight: f64,
}

/// The state of an incremental quantile isotonic regression.
///
/// The minimum loss of a non-decreasing fit is a convex, piecewise-linear function of the fit's
/// last density. The breakpoints to the left of its minimum determine that part of it.
#[derive(Default)]
struct BreakpointHeap {
    /// The largest breakpoint, which minimizes the loss. Most updates change only this one.
    top: Breakpoint,
    others: BinaryHeap<Breakpoint>,
    /// A lower bound on the fit. Breakpoints at or below it are discarded.
    lower_bound: f64,
}

impl BreakpointHeap {
    fn raise_lower_bound(&mut self, lower_bound: f64) {
        self.lower_bound = lower_bound;
        if self.top.density < lower_bound {
            self.top = Breakpoint { density: lower_bound, weight: 0.0 };
            self.others.clear();
        }
    }

    fn insert(&mut self, density: f64, weight: f64) {
        // Adding 0 is faster than an unpredictable branch.
        self.top.weight +=
            std::hint::select_unpredictable(density == self.top.density, weight, 0.0);
        if (density != self.top.density) & (density > self.lower_bound) {
            let mut breakpoint = Breakpoint { density, weight };
            if density > self.top.density {
                std::mem::swap(&mut breakpoint, &mut self.top);
            }
            self.others.push(breakpoint);
        }
    }

    /// Removes a total of `weight` from the largest breakpoints, and calls `on_remove` with the
    /// density and the weight of each part. Returns the largest remaining density.
    fn remove_weight(&mut self, mut weight: f64, mut on_remove: impl FnMut(f64, f64)) -> f64 {
        while self.top.weight <= weight {
            on_remove(self.top.density, self.top.weight);
            weight -= self.top.weight;
            let Some(next) = self.others.pop().filter(|next| next.density > self.lower_bound)
            else {
                self.top = Breakpoint { density: self.lower_bound, weight: 0.0 };
                self.others.clear();
                return self.lower_bound;
            };
            self.top = next;
        }
        on_remove(self.top.density, weight);
        self.top.weight -= weight;
        self.top.density
    }
}

/// Orders by `density` alone. It is non-negative, so its bit pattern has the same order.
impl Ord for Breakpoint {
    fn cmp(&self, other: &Breakpoint) -> Ordering {
        self.density.to_bits().cmp(&other.density.to_bits())
    }
}

impl PartialOrd for Breakpoint {
    fn partial_cmp(&self, other: &Breakpoint) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Breakpoint {
    fn eq(&self, other: &Breakpoint) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Breakpoint {}

//! Extrapolates the tail that a cap hides, for [`Kind::Cap`] in [`Options::fix`].
//!
//! Each family is a location-scale family of the values or of their logarithms. It is fitted by
//! maximum likelihood to the censored rows and to the rows next to them, and the
//! family with the highest likelihood is used.

use std::f64::consts::SQRT_2;

use libm::{erfc, exp, expm1, log};

use super::adjustment::Adjustment;
use crate::repair::grid::Grid;
use crate::repair::step_function::point_interval;
use crate::repair::target::{IntervalWeight, Transport};
use crate::repair::{EmpiricalDistribution, Kind, Options, TailFamily, WeightedBin};

/// The fraction of all rows, next to the cap, to which a lower and an upper tail are fitted. The
/// middle of a column does not tell the families' lower tails apart.
const FITTED_FRACTIONS: [f64; 2] = [0.95, 0.5];
/// The number of bins of equal weight in that part, and the minimum after ties are merged.
const FITTED_BIN_COUNT: usize = 20;
const MIN_FITTED_BIN_COUNT: usize = 4;
/// The precision of the prior on the location, in units of the fitted range. It keeps the location
/// finite where the data is purely exponential.
const LOCATION_PRECISION: f64 = 0.04;
/// The number of bins in the imputed tail.
const TAIL_BIN_COUNT: usize = 128;
/// The imputed tail ends where this number of rows is expected beyond it.
const OMITTED_ROW_COUNT: f64 = 0.2;
/// The search for the parameters ends at this step size, or after this many steps.
const MIN_SEARCH_STEP: f64 = 1e-3;
const MAX_SEARCH_STEP_COUNT: usize = 2_000;
/// Proportions and percentages end at these values, so a pile there hides no tail.
const NATURAL_MAXIMA: [f64; 2] = [1.0, 100.0];

/// Gives each cap in `adjustments` that has no tail yet the one that `inliers` predict. A cap at a
/// natural limit, such as 0 or 100%, and one next to too few distinct values are left.
pub(super) fn extrapolate_caps(
    adjustments: &mut [Adjustment],
    inliers: &EmpiricalDistribution,
    grid: &Grid,
    options: &Options,
) {
    let Some((min, max)) = inliers.range() else { return };
    for cap in adjustments.iter_mut().filter(|it| it.finding.kind == Kind::Cap) {
        let value = cap.finding.from;
        let (sign, bound) = if value == max { (1.0, options.max) } else { (-1.0, options.min) };
        let is_natural_limit =
            value == 0.0 || (min >= 0.0 && sign > 0.0 && NATURAL_MAXIMA.contains(&value));
        if cap.transport.is_some()
            || bound.is_some()
            || is_natural_limit
            || ![min, max].contains(&value)
        {
            continue;
        }
        // A cap that stands apart, such as half of a detection limit, censors the gap too.
        let own = grid.interval_at(value);
        let bins = inliers.bins();
        let edge = match (cap.finding.expected == 0.0, sign > 0.0, bins) {
            (true, true, [.., inner, _]) => grid.interval_at(inner.high).upper,
            (true, false, [_, inner, ..]) => grid.interval_at(inner.low).lower,
            (_, true, _) => own.lower,
            _ => own.upper,
        };
        let row_count = inliers.weight_at(value).unwrap_or(cap.finding.observed);
        let Some(fit) = select_tail(inliers, grid, edge, row_count, sign) else { continue };
        let destinations = fit.spread_rows(row_count, edge, grid);
        let Some((first, last)) = destinations.first().zip(destinations.last()) else { continue };
        cap.multipliers = vec![
            (first.low..last.high.next_up(), IntervalWeight::Frozen),
            (point_interval(value), IntervalWeight::Frozen),
        ];
        let sources = vec![WeightedBin::from_point(value, row_count)];
        (cap.transport, cap.finding.tail) =
            (Some(Transport { sources, destinations }), Some(fit.family));
    }
}

/// Fits every family to `inliers`, of which `censored_count` rows lie beyond `edge` in the
/// direction of `sign`, and returns the best fit.
fn select_tail(
    inliers: &EmpiricalDistribution,
    grid: &Grid,
    edge: f64,
    censored_count: f64,
    sign: f64,
) -> Option<TailFit> {
    let censored_fraction = censored_count / inliers.total_weight();
    let fitted_fraction = FITTED_FRACTIONS[usize::from(sign > 0.0)].min(1.0 - censored_fraction);
    let inner_edges = (1..=FITTED_BIN_COUNT).rev().map(|index| {
        let depth = censored_fraction + fitted_fraction * index as f64 / FITTED_BIN_COUNT as f64;
        let interval =
            grid.interval_at(inliers.quantile(if sign > 0.0 { 1.0 - depth } else { depth }));
        if sign > 0.0 { interval.lower } else { interval.upper }
    });
    let is_non_negative = inliers.quantile(0.0) >= 0.0;
    let is_usable = |&x: &f64| sign * x < sign * edge && (x > 0.0 || !is_non_negative);
    let mut edges: Vec<f64> = inner_edges.filter(is_usable).chain([edge]).collect();
    edges.dedup();
    if edges.len() <= MIN_FITTED_BIN_COUNT {
        return None;
    }
    let counts = edges.array_windows().map(|&[a, b]| inliers.weight_in(a.min(b)..a.max(b)));
    let counts: Vec<f64> = counts.chain([censored_count]).collect();
    use TailFamily::*;
    let families: &[TailFamily] = match (is_non_negative, sign > 0.0) {
        (true, true) => &[LogNormal, LogLogistic, Weibull, Normal],
        (true, false) => &[LogNormal, LogLogistic, Weibull],
        _ => &[Normal],
    };
    let fits =
        families.iter().map(|&family| TailFit::maximize_likelihood(family, sign, &edges, &counts));
    fits.filter(|(cost, _)| cost.is_finite()).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, fit)| fit)
}

/// A distribution whose standard variable is `(transform(x) − location) / scale`.
#[derive(Clone, Copy)]
struct TailFit {
    family: TailFamily,
    /// 1 for an upper tail, and −1 for a lower one.
    sign: f64,
    location: f64,
    scale: f64,
}

impl TailFit {
    /// Fits `family` to the `counts` that follow each of `edges`, by compass search. Returns the
    /// negative log-likelihood too.
    fn maximize_likelihood(
        family: TailFamily,
        sign: f64,
        edges: &[f64],
        counts: &[f64],
    ) -> (f64, Self) {
        let initial = Self { family, sign, location: 0.0, scale: 1.0 };
        let [start, end] = [edges[0], edges[edges.len() - 1]].map(|x| initial.transform_value(x));
        let create_fit = |[shift, log_scale]: [f64; 2]| {
            let location = start + shift * (end - start);
            Self { location, scale: exp(log_scale) * (end - start).abs(), ..initial }
        };
        let compute_cost = |parameters: [f64; 2]| {
            let fit = create_fit(parameters);
            let tails: Vec<f64> = edges.iter().map(|&x| fit.compute_tail(x)).chain([0.0]).collect();
            let terms = tails.array_windows().zip(counts).filter(|(_, count)| **count > 0.0);
            let log_likelihood: f64 =
                terms.map(|([a, b], count)| count * log((a - b) / tails[0])).sum();
            0.5 * LOCATION_PRECISION * parameters[0].powi(2) - log_likelihood
        };
        let (mut best, mut step) = ((compute_cost([0.0; 2]), [0.0; 2]), 0.5);
        for _ in 0..MAX_SEARCH_STEP_COUNT {
            let offsets = [-step, 0.0, step];
            let neighbours =
                offsets.iter().flat_map(|a| offsets.map(|b| [best.1[0] + a, best.1[1] + b]));
            let improvements =
                neighbours.map(|it| (compute_cost(it), it)).filter(|it| it.0 < best.0);
            match improvements.min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some(next) => (best, step) = (next, (2.0 * step).min(0.5)),
                None if step < MIN_SEARCH_STEP => break,
                None => step *= 0.5,
            }
        }
        (best.0, create_fit(best.1))
    }

    fn transform_value(&self, x: f64) -> f64 {
        if self.family == TailFamily::Normal { x } else { log(x.max(0.0)) }
    }

    /// Returns the value whose transform is `scale_count` scales further out than that of `x`.
    fn step_outwards(&self, x: f64, scale_count: f64) -> f64 {
        let distance = self.sign * self.scale * scale_count;
        if self.family == TailFamily::Normal { x + distance } else { x * exp(distance) }
    }

    /// The probability of a value beyond `x`.
    fn compute_tail(&self, x: f64) -> f64 {
        let z = (self.transform_value(x) - self.location) / self.scale;
        match self.family {
            TailFamily::Normal | TailFamily::LogNormal => 0.5 * erfc(self.sign * z / SQRT_2),
            TailFamily::LogLogistic => 1.0 / (1.0 + exp(self.sign * z)),
            TailFamily::Weibull if self.sign > 0.0 => exp(-exp(z)),
            TailFamily::Weibull => -expm1(-exp(z)),
        }
    }

    /// Returns `row_count` rows beyond `edge`, in ascending bins whose edges are those of `grid`.
    fn spread_rows(&self, row_count: f64, edge: f64, grid: &Grid) -> Vec<WeightedBin> {
        let end_tail = self.compute_tail(edge) * (OMITTED_ROW_COUNT / row_count).min(0.01);
        let mut lengths = (0..100).map(|power| 0.01 * 1.1_f64.powi(power));
        let is_end =
            |&length: &f64| self.compute_tail(self.step_outwards(edge, length)) <= end_tail;
        let Some(length) = lengths.find(is_end) else { return Vec::new() };
        let get_edge = |index: usize| {
            let x = self.step_outwards(edge, length * index as f64 / TAIL_BIN_COUNT as f64);
            if self.sign > 0.0 { grid.interval_at(x).upper } else { grid.interval_at(x).lower }
        };
        let mut edges: Vec<f64> = (1..=TAIL_BIN_COUNT).map(get_edge).chain([edge]).collect();
        // A positive value is not rounded to zero.
        edges.retain(|&x| x.is_finite() && (x > 0.0 || self.family == TailFamily::Normal));
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        let compute_mass = |low, high| (self.compute_tail(low) - self.compute_tail(high)).abs();
        let scale = row_count / compute_mass(edges[0], edges[edges.len() - 1]);
        let bins = edges
            .array_windows()
            .map(|&[low, high]| grid.build_bin(low..high, scale * compute_mass(low, high)));
        bins.filter(|bin| bin.weight > 0.0).collect()
    }
}

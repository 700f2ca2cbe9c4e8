//! The heaping kernel: a fraction of the rows, which varies with the value, was rounded to the
//! multiples of one or more bases.

mod candidates;
mod component;
mod deheap;
mod evidence;
mod lattice;
mod precision;
mod proposal;
mod rule;
mod smooth;

use std::ops::{Range, RangeInclusive};

use super::adjustment::Adjustment;
use super::inliers::Inliers;
use super::priors::{FIRST_BASE_PENALTY, FURTHER_BASE_PENALTY, TIE_IMITATION_PENALTY};
use crate::repair::grid::decimal::{scale_by_power_of_ten, scale_to_integer};
use crate::repair::target::Transport;
use crate::repair::{EmpiricalDistribution, Finding, Heaping, WeightedBin};
use component::Multiple;
use deheap::RoundingModel;
use lattice::Lattice;
pub(super) use proposal::propose_bases;

/// The model is refitted without a base whose estimated gain in log-likelihood is below this.
const MAX_DOUBTFUL_GAIN: f64 = 2.0 * FURTHER_BASE_PENALTY;
/// The relative error of a de-heaped count is this fraction of the variation among heaps,
const VARIATION_ERROR_FRACTION: f64 = 0.3;
/// within these limits.
const RELATIVE_ERROR_LIMITS: (f64, f64) = (0.02, 0.15);
/// Indices of multiples are clamped to this many units, which `f64` represents exactly.
const MAX_UNIT_COUNT: f64 = 9e15;
/// The rounding error that is tolerated in the index of a multiple.
const INDEX_TOLERANCE: f64 = 1e-7;

/// Rounding bases, stored as integers in units of 10^`exponent` so that divisibility is exact.
#[derive(Clone, Debug, Default)]
pub(super) struct Bases {
    exponent: i32,
    /// The bases in units, in ascending order.
    sizes: Vec<i64>,
}

impl Bases {
    fn to_value(&self, units: i64) -> f64 {
        scale_by_power_of_ten(units as f64, self.exponent)
    }

    /// Returns `None` if `value` is not an integer number of units.
    fn to_units(&self, value: f64) -> Option<i64> {
        scale_to_integer(value, -self.exponent)
    }

    /// Returns the integers k for which k × `size` units lies between `low` and `high`.
    fn find_multiples(&self, size: i64, (low, high): (f64, f64)) -> RangeInclusive<i64> {
        let max_index = MAX_UNIT_COUNT / size as f64;
        let to_index = |x: f64| (x / self.to_value(size)).clamp(-max_index, max_index);
        (to_index(low) - INDEX_TOLERANCE).ceil() as i64
            ..=(to_index(high) + INDEX_TOLERANCE).floor() as i64
    }

    /// Returns `true` if `size` is a power of ten whose half is a base. Heaping on 5 nearly always
    /// comes with heaping on 10, so such a base has no penalty.
    fn implies(&self, size: i64) -> bool {
        is_power_of_ten(size) && size % 2 == 0 && self.sizes.contains(&(size / 2))
    }
}

fn is_power_of_ten(size: i64) -> bool {
    10i64.pow(size.ilog10()) == size
}

/// The rounding to some bases, fitted to a column. The default has no bases.
#[derive(Clone, Debug, Default)]
pub(super) struct HeapingFit {
    bases: Bases,
    /// The transport plan that undoes the rounding.
    rounding: Transport,
    /// The distribution of the rounded rows before rounding.
    pub deheaped: EmpiricalDistribution,
    /// The relative error of their count in one bin.
    pub relative_error: f64,
    /// The smooth distribution of all rows before rounding.
    smoothed: EmpiricalDistribution,
    /// The smooth distribution of the rows that were not rounded.
    unrounded: EmpiricalDistribution,
    /// The number of rows that the other heaps predict to be rounded to each multiple.
    predicted_counts: EmpiricalDistribution,
    /// The variances of those predictions.
    predicted_variances: EmpiricalDistribution,
    /// The range of values that the fit covers.
    range: (f64, f64),
    /// The intervals whose counts do not show the density, even with `deheaped` added.
    pub depleted_intervals: Vec<Range<f64>>,
    /// The negative log prior of the bases and their rounding rules.
    pub penalty: f64,
    /// The size of a base that may not be worth its penalty.
    doubtful_size: Option<i64>,
    /// One finding per base, or none if the rounding is only the column's precision.
    findings: Vec<Finding>,
}

impl HeapingFit {
    /// Fits the rounding of `inliers` to `bases`.
    pub fn new(inliers: &Inliers, bases: Bases) -> Self {
        let model = RoundingModel::estimate(Lattice::new(inliers, &bases), &bases);
        let RoundingModel { lattice, components, .. } = &model;
        let rounding = model.build_transport(&inliers.grid);
        let is_damage = matches!(inliers.options.heaping, Heaping::Bases(_))
            || !precision::is_decimal_precision(components, &bases);
        let findings = components.iter().filter_map(|component| component.build_finding(&bases));

        let spread_over_sites = |weights: &[f64]| {
            let sites = lattice.sites.iter().map(|site| &site.interval).zip(weights);
            sites.map(|(it, &weight)| WeightedBin { low: it.start, high: it.end, weight }).collect()
        };
        let place_on_heaps = |get_weight: &dyn Fn(&Multiple) -> f64| {
            let owned = components.iter().flat_map(|c| c.multiples.iter().filter(|it| c.owns(it)));
            owned
                .map(|it| WeightedBin::from_point(it.heap.value, get_weight(it).max(0.0)))
                .collect()
        };
        let (min_error, max_error) = RELATIVE_ERROR_LIMITS;
        let relative_error = VARIATION_ERROR_FRACTION * model.compute_max_variation();
        let optional = components.iter().filter(|component| !bases.implies(component.size));
        let imitations = optional.clone().filter(|component| model.may_imitate_ties(component));
        let penalty = model.penalty
            + FIRST_BASE_PENALTY
            + FURTHER_BASE_PENALTY * optional.clone().skip(1).count() as f64
            + TIE_IMITATION_PENALTY * imitations.clone().count() as f64;
        let weakest = optional.min_by(|a, b| a.gain.total_cmp(&b.gain));
        let mut doubtful = imitations.chain(weakest.filter(|it| it.gain < MAX_DOUBTFUL_GAIN));
        Self {
            deheaped: rounding.destinations.iter().copied().collect(),
            relative_error: relative_error.clamp(min_error, max_error),
            rounding,
            smoothed: spread_over_sites(&model.estimate_broad_counts()),
            unrounded: spread_over_sites(&model.unrounded),
            predicted_counts: place_on_heaps(&|it| it.predicted_count),
            predicted_variances: place_on_heaps(&|it| it.predicted_variance),
            range: lattice.range(),
            depleted_intervals: model.list_depleted_intervals(&bases),
            penalty,
            doubtful_size: doubtful.next().map(|component| component.size),
            findings: findings.filter(|_| is_damage).collect(),
            bases,
        }
    }

    /// Returns the bases without the doubtful one, if there is one and it is not the only base.
    pub fn propose_fewer_bases(&self) -> Option<Bases> {
        let (size, mut bases) = (self.doubtful_size?, self.bases.clone());
        bases.sizes.retain(|&other| other != size);
        (!bases.sizes.is_empty()).then_some(bases)
    }

    pub fn iter_heaped_values(&self) -> impl Iterator<Item = f64> {
        self.rounding.sources.iter().map(|heap| heap.low)
    }

    /// Returns `column` without the rows that were rounded to a heap.
    pub fn remove_rounded_rows(&self, column: &EmpiricalDistribution) -> EmpiricalDistribution {
        if self.rounding.sources.is_empty() {
            return column.clone();
        }
        let removed = self.rounding.sources.iter().map(|heap| heap.scale_weight(-1.0));
        column.bins().iter().copied().chain(removed).collect()
    }

    /// Converts the `counts` of the bins between `edges` from before rounding to after it. Returns
    /// the variance that the uncertain size of the heaps adds to each.
    pub fn apply_rounding(&self, edges: &[f64], counts: &mut [f64]) -> Vec<f64> {
        let [smoothed, unrounded, rounded, variances] =
            [&self.smoothed, &self.unrounded, &self.predicted_counts, &self.predicted_variances]
                .map(|distribution| distribution.compute_histogram(edges));
        for (i, count) in counts.iter_mut().enumerate() {
            let fraction = if smoothed[i] > 0.0 { unrounded[i] / smoothed[i] } else { 1.0 };
            *count = *count * fraction.min(1.0) + rounded[i];
        }
        variances
    }

    /// Returns `true` if `value` is a multiple of a base but lies outside the fitted range.
    pub fn is_heap_outside_range(&self, value: f64) -> bool {
        let is_multiple = |units: i64| self.bases.sizes.iter().any(|size| units % size == 0);
        !(self.range.0..=self.range.1).contains(&value)
            && self.bases.to_units(value).is_some_and(is_multiple)
    }

    /// Yields one adjustment per finding. The first holds the transport plan for all of them.
    pub fn into_adjustments(self) -> impl Iterator<Item = Adjustment> {
        let mut transport = Some(self.rounding);
        self.findings.into_iter().map(move |finding| Adjustment {
            finding,
            multipliers: Vec::new(),
            added_mass: Vec::new(),
            transport: transport.take(),
        })
    }
}

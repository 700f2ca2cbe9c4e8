//! The distribution that a repair aims at, expressed as changes to the observed column.
//!
//! Detection produces a target, and imputation consumes it.

use std::ops::Range;

use super::sketch::{EmpiricalDistribution, WeightedBin};
use super::step_function::StepFunction;

/// Weight that moves from some values to nearby ones. Both lists are in ascending order, and are
/// matched from left to right, which minimizes the distance moved.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Transport {
    pub sources: Vec<WeightedBin>,
    pub destinations: Vec<WeightedBin>,
}

impl Transport {
    /// Iterates each source with the parts of the destinations that receive its weight.
    pub fn match_sources(&self) -> impl Iterator<Item = (&WeightedBin, Vec<WeightedBin>)> {
        let mut destinations = self.destinations.iter().copied();
        let mut current = destinations.next();
        self.sources.iter().map(move |source| {
            let (mut remaining, mut parts) = (source.weight, Vec::new());
            while let Some(destination) =
                current.as_mut().filter(|_| remaining > 1e-9 * source.weight)
            {
                let weight = remaining.min(destination.weight);
                parts.push(WeightedBin { weight, ..*destination });
                (remaining, destination.weight) = (remaining - weight, destination.weight - weight);
                if destination.weight <= 1e-9 * weight {
                    current = destinations.next();
                }
            }
            (source, parts)
        })
    }
}

/// How the weight of the rows in an interval changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum IntervalWeight {
    /// It neither loses nor gains rows.
    Frozen,
    /// Each row stands for this many inliers. Above 1, [`Target::added_mass`] holds the difference.
    Scaled(f64),
}

impl IntervalWeight {
    /// The fraction of the rows that are inliers, unless the interval is frozen.
    fn get_inlier_fraction(&self) -> Option<f64> {
        if let Self::Scaled(multiplier) = self { Some(multiplier.min(1.0)) } else { None }
    }
}

/// A deterministic change of every row in an interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Replacement {
    Blank,
    Constant(f64),
    /// Multiplication by this factor, and rounding to the column's precision.
    Scale(f64),
}

/// Replacements, local transports, and then multipliers. All inliers are scaled by one factor that
/// preserves the column's total weight. The methods take the column after [`Target::remove_replaced`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// Disjoint intervals, which take part in no other change.
    pub replacements: Vec<(Range<f64>, Replacement)>,
    pub transports: Vec<Transport>,
    pub multipliers: StepFunction<IntervalWeight>,
    /// Inliers that the column lacks.
    pub added_mass: Vec<WeightedBin>,
}

impl Default for Target {
    fn default() -> Self {
        let multipliers = StepFunction::from_constant(IntervalWeight::Scaled(1.0));
        Self {
            replacements: Vec::new(),
            transports: Vec::new(),
            multipliers,
            added_mass: Vec::new(),
        }
    }
}

impl Target {
    /// Returns `column` without its blanked and rescaled rows, and with its recoded rows moved.
    pub fn remove_replaced(&self, column: &EmpiricalDistribution) -> EmpiricalDistribution {
        if self.replacements.is_empty() {
            return column.clone();
        }
        let replace_bin = |bin: &WeightedBin| match self.find_replacement(bin.midpoint()) {
            None => Some(*bin),
            Some(Replacement::Constant(value)) => Some(WeightedBin::from_point(value, bin.weight)),
            Some(_) => None,
        };
        column.bins().iter().filter_map(replace_bin).collect()
    }

    fn find_replacement(&self, value: f64) -> Option<Replacement> {
        self.replacements.iter().find(|(interval, _)| interval.contains(&value)).map(|it| it.1)
    }

    /// The factor by which the inliers grow; `None` if rows must move but none is an inlier.
    pub fn compute_inlier_scale(&self, column: &EmpiricalDistribution) -> Option<f64> {
        let (total, inlier_total) = self.iter_weights(column).fold(
            (0.0, 0.0),
            |(total, inlier_total), (weight, fraction)| {
                (total + weight, inlier_total + weight * fraction)
            },
        );
        let inlier_total = inlier_total + self.added_mass.iter().map(|bin| bin.weight).sum::<f64>();
        if total == inlier_total {
            Some(1.0)
        } else {
            (inlier_total > 0.0).then(|| total / inlier_total)
        }
    }

    /// The number of rows that the transports move.
    pub fn sum_transported_weight(&self) -> f64 {
        let sources = self.transports.iter().flat_map(|transport| &transport.sources);
        sources.fold(0.0, |sum, bin| sum + bin.weight)
    }

    /// The expected number of rows that are resampled after the transports.
    pub fn sum_resampled_weight(&self, column: &EmpiricalDistribution) -> f64 {
        let scale = self.compute_inlier_scale(column).unwrap_or(1.0);
        let weights = self.iter_weights(column);
        weights
            .fold(0.0, |sum, (weight, fraction)| sum + weight * (1.0 - fraction * scale).max(0.0))
    }

    /// Returns the unfrozen bins after the transports, each multiplied by `get_factor` of its
    /// inlier fraction. `append_bins` copies a run of the column's bins to the result.
    pub fn scale_unfrozen_bins(
        &self,
        column: &EmpiricalDistribution,
        get_factor: impl Fn(f64) -> f64,
        append_bins: impl Fn(&[WeightedBin], &mut Vec<WeightedBin>),
    ) -> Vec<WeightedBin> {
        let mut bins = Vec::new();
        for (bin_range, fraction) in self.iter_unfrozen_ranges(column) {
            let (start, factor) = (bins.len(), get_factor(fraction));
            if factor > 0.0 {
                append_bins(&column.bins()[bin_range], &mut bins);
                bins[start..].iter_mut().for_each(|bin| bin.weight *= factor);
            }
        }
        let transported = self.iter_transported_bins();
        bins.extend(transported.map(|(bin, fraction)| bin.scale_weight(get_factor(fraction))));
        bins
    }

    /// Iterates the index ranges of the unfrozen bins of `column`, with their inlier fractions.
    fn iter_unfrozen_ranges(
        &self,
        column: &EmpiricalDistribution,
    ) -> impl Iterator<Item = (Range<usize>, f64)> {
        self.multipliers.iter().filter_map(|(interval, multiplier)| {
            Some((column.find_bins_centred_in(interval), multiplier.get_inlier_fraction()?))
        })
    }

    /// Iterates the signed changes that the transports make there, with their inlier fractions.
    fn iter_transported_bins(&self) -> impl Iterator<Item = (WeightedBin, f64)> {
        let sources = self.transports.iter().flat_map(|transport| &transport.sources);
        let destinations = self.transports.iter().flat_map(|transport| &transport.destinations);
        (sources.map(|bin| bin.scale_weight(-1.0)).chain(destinations.copied())).filter_map(|bin| {
            Some((bin, self.multipliers.get(bin.midpoint()).get_inlier_fraction()?))
        })
    }

    /// Iterates the weights of both, with their inlier fractions.
    fn iter_weights(&self, column: &EmpiricalDistribution) -> impl Iterator<Item = (f64, f64)> {
        let ranges = self.iter_unfrozen_ranges(column);
        (ranges.map(|(bin_range, fraction)| (column.weight_of_bins(bin_range), fraction)))
            .chain(self.iter_transported_bins().map(|(bin, fraction)| (bin.weight, fraction)))
    }
}

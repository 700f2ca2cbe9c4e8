//! Turns a target into the transitions of a plan's two stages.

use std::ops::Range;
use std::sync::Arc;

use super::posterior::{Posterior, Precision};
use crate::repair::grid::Grid;
use crate::repair::sketch::{ClippedCounts, EmpiricalDistribution, WeightedBin};
use crate::repair::step_function::StepFunction;
use crate::repair::target::{IntervalWeight, Target, Transport};

/// In a run of more bins than this, evenly spaced singletons are merged in chunks.
const MAX_UNMERGED_BIN_COUNT: usize = 1 << 12;
const SINGLETON_CHUNK_SIZE: usize = 32;

/// What one stage does to the rows in an interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition {
    pub resample_probability: f64,
    pub posterior_index: usize,
    /// The fraction of the rows that are not inliers.
    pub contamination_probability: f64,
    /// The row weight that has the same effect as resampling.
    pub weight: f64,
    /// Whether the plan's model never saw these values, so that no stage changes them.
    pub is_unseen: bool,
    /// Whether the global stage's posterior excludes these values.
    pub is_frozen: bool,
}

impl Transition {
    pub const IDENTITY: Self = Self {
        resample_probability: 0.0,
        posterior_index: 0,
        contamination_probability: 0.0,
        weight: 1.0,
        is_unseen: false,
        is_frozen: false,
    };
    /// The transition of the values that a [`Replacement`](crate::repair::target::Replacement) covers.
    pub const REPLACED: Self = Self {
        resample_probability: 1.0,
        posterior_index: usize::MAX,
        contamination_probability: 1.0,
        weight: 0.0,
        ..Self::IDENTITY
    };
    pub const UNSEEN: Self = Self { is_unseen: true, ..Self::IDENTITY };
}

/// Adds the transitions of `transport` to `stage`, and a posterior for each source to `posteriors`.
pub fn couple_transport(
    transport: &Transport,
    column: &EmpiricalDistribution,
    precision: &Arc<Precision>,
    stage: &mut StepFunction<Transition>,
    posteriors: &mut Vec<Posterior>,
) {
    let to_interval =
        |bin: &WeightedBin| -> Range<f64> { bin.low..bin.high.max(bin.low.next_up()) };
    let get_observed = |bin: &WeightedBin| column.weight_in(to_interval(bin));
    let mut transitions = Vec::new();
    for bin in transport.destinations.iter().filter(|bin| get_observed(bin) > 0.0) {
        let weight = 1.0 + bin.weight / get_observed(bin);
        transitions.push((to_interval(bin), Transition { weight, ..Transition::IDENTITY }));
    }
    for (source, parts) in transport.match_sources() {
        // A row weight cannot move to values without rows, so that part of it stays.
        let moved_weight: f64 =
            parts.iter().filter(|part| get_observed(part) > 0.0).map(|part| part.weight).sum();
        let (posterior, observed) = (Posterior::new(parts, precision), get_observed(source));
        if !posterior.is_empty() {
            let transition = Transition {
                resample_probability: (source.weight / observed).min(1.0),
                posterior_index: posteriors.len(),
                weight: (1.0 - moved_weight / observed).max(0.0),
                ..Transition::IDENTITY
            };
            transitions.push((to_interval(source), transition));
            posteriors.push(posterior);
        }
    }
    transitions.sort_by(|a, b| a.0.start.total_cmp(&b.0.start));
    transitions.into_iter().for_each(|(interval, transition)| stage.set(interval, transition));
}

/// Returns the maximal coupling of the transported `column` with `target`, and its one posterior.
pub fn couple_target(
    target: &Target,
    column: &EmpiricalDistribution,
    grid: &Grid,
    precision: &Arc<Precision>,
) -> (StepFunction<Transition>, Posterior) {
    let scale = target.compute_inlier_scale(column).unwrap_or(1.0);
    let get_gain = |inlier_fraction: f64| (inlier_fraction * scale - 1.0).max(0.0);
    let mut bins =
        WeightedBin::sort_and_merge(match scale > 1.0 && is_mostly_singletons(column, grid) {
            true => target.scale_unfrozen_bins(column, get_gain, widen_singletons),
            false => {
                target.scale_unfrozen_bins(column, get_gain, |bins, output| output.extend(bins))
            }
        });
    bins.extend(target.added_mass.iter().map(|bin| bin.scale_weight(scale)));
    let posterior = Posterior::new(bins, precision);
    let stage = target.multipliers.map(|multiplier| match *multiplier {
        IntervalWeight::Frozen => Transition { is_frozen: true, ..Transition::IDENTITY },
        IntervalWeight::Scaled(multiplier) => Transition {
            resample_probability: match posterior.is_empty() {
                true => 0.0,
                false => (1.0 - multiplier.min(1.0) * scale).max(0.0),
            },
            contamination_probability: (1.0 - multiplier).max(0.0),
            weight: multiplier * scale,
            ..Transition::IDENTITY
        },
    });
    (stage, posterior)
}

/// Whether singletons hold nearly all the rows, apart from spikes.
fn is_mostly_singletons(column: &EmpiricalDistribution, grid: &Grid) -> bool {
    let singleton_count = column.bins().len() - column.iter_repeated_bins().count();
    grid.explicit_point_count().is_none()
        && singleton_count as f64 > 0.9 * ClippedCounts::from_distribution(column).total_count()
}

/// Appends `bins` to `output` with each interior singleton widened, so that imputed values do not
/// copy observed ones. The draws of stored models depend on this.
fn widen_singletons(bins: &[WeightedBin], output: &mut Vec<WeightedBin>) {
    let widen = |index: usize| match bins.get(index.wrapping_sub(1)..index + 2) {
        Some([previous, bin, next]) if bin.is_singleton() => {
            let radius = 0.5 * (bin.low - previous.high).min(next.low - bin.high);
            WeightedBin { low: bin.low - radius, high: bin.high + radius, ..*bin }
        }
        _ => bins[index],
    };
    for (first, chunk) in (0..).step_by(SINGLETON_CHUNK_SIZE).zip(bins.chunks(SINGLETON_CHUNK_SIZE))
    {
        let last = first + chunk.len() - 1;
        let max_gap = 0.25 * (bins[last].high - bins[first].low);
        let is_mergeable = bins.len() > MAX_UNMERGED_BIN_COUNT
            && chunk.len() == SINGLETON_CHUNK_SIZE
            && chunk.iter().all(|bin| bin.weight == 1.0)
            && chunk.array_windows().all(|[a, b]| b.low - a.high < max_gap);
        if is_mergeable {
            let weight = SINGLETON_CHUNK_SIZE as f64;
            output.push(WeightedBin { low: widen(first).low, high: widen(last).high, weight });
        } else {
            output.extend((first..=last).map(widen));
        }
    }
}

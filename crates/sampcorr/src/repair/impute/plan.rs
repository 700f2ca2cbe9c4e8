//! The probability with which each value is resampled, and from which posterior.
//!
//! A plan has two stages. The *local* one moves heaped and capped rows to nearby values. The
//! *global* one is a maximal coupling of the result with the target: a row keeps its value with
//! probability min(1, target / observed), so that the fewest rows change.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::counter_rng::mix_word;
use super::coupling::{Transition, couple_target, couple_transport};
use super::posterior::{Posterior, Precision};
use super::ranking::Ranking;
use super::rule::{Rule, RuleIndex};
use crate::repair::grid::Grid;
use crate::repair::options::Declarations;
use crate::repair::sketch::{EmpiricalDistribution, WeightedBin};
use crate::repair::step_function::{StepFunction, iter_intervals, point_interval};
use crate::repair::target::{Replacement, Target};

/// The maximum number of bins that are hashed into a plan's key.
const MAX_KEY_BIN_COUNT: usize = 1 << 12;

/// For each value, the probability that a row is resampled, and the posterior of its new value.
///
/// Whether a row is selected depends only on the plan, the row's value and its record number. The
/// draws are keyed by the seed and by the column's histogram, so two columns get independent ones.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) local_stage: StepFunction<Transition>,
    pub(super) global_stage: StepFunction<Transition>,
    /// The global stage's posterior, and then those of the local stage.
    pub(super) posteriors: Vec<Posterior>,
    /// For each posterior, whether the global stage may resample a value drawn from it.
    pub(super) reaches_global_stage: Vec<bool>,
    pub(super) key: u64,
    pub(super) rule_index: RuleIndex,
    /// The rule of the empty cells, if they are imputed.
    pub(super) missing_rule: Option<Rule>,
    /// The rows that the replacements leave.
    pub(super) column: EmpiricalDistribution,
    pub(super) ranking: OnceLock<Ranking>,
    replacements: Vec<(Range<f64>, Replacement)>,
    precision: Arc<Precision>,
    /// The factor that makes the mean weight 1; `None` if no row can carry a weight.
    weight_scale: Option<f64>,
}

impl Plan {
    pub(crate) fn new(
        column: &EmpiricalDistribution,
        target: &Target,
        grid: &Grid,
        seed: u64,
    ) -> Self {
        let remaining = &target.remove_replaced(column);
        let precision = Arc::new(Precision::infer(grid, remaining));
        let (global_stage, global_posterior) = couple_target(target, remaining, grid, &precision);
        let mut posteriors = vec![global_posterior];
        let mut local_stage = StepFunction::from_constant(Transition::IDENTITY);
        for transport in &target.transports {
            couple_transport(transport, remaining, &precision, &mut local_stage, &mut posteriors);
        }
        for (interval, _) in &target.replacements {
            local_stage.set(interval.clone(), Transition::REPLACED);
        }
        let mut plan = Self {
            local_stage,
            global_stage,
            posteriors,
            reaches_global_stage: Vec::new(),
            key: derive_key(column, seed),
            rule_index: RuleIndex::new(column, std::iter::empty()),
            missing_rule: None,
            column: remaining.clone(),
            ranking: OnceLock::new(),
            replacements: target.replacements.clone(),
            precision,
            weight_scale: Some(1.0),
        };
        let weights = plan.list_rules().into_iter().map(|(interval, rule)| {
            column.weight_of_bins(column.find_bins_centred_in(interval)) * rule.weight()
        });
        let total_weight: f64 = weights.sum();
        plan.weight_scale = (total_weight > 0.0).then(|| column.total_weight() / total_weight);
        plan.build_indices(column);
        plan
    }

    /// Marks the values outside `known_intervals` as unseen, but resamples those that
    /// `declarations` exclude. `column` and `target` must be those of the plan, and the rules of
    /// the values in `column` do not change.
    pub(crate) fn restrict_to_support(
        &mut self,
        mut known_intervals: Vec<Range<f64>>,
        declarations: &Declarations,
        column: &EmpiricalDistribution,
        target: &Target,
    ) {
        let Declarations { min, max, sentinels, keep } = declarations;
        let mut inliers = Vec::new();
        if min.or(*max).is_some() || !sentinels.is_empty() {
            inliers = target.scale_unfrozen_bins(
                &target.remove_replaced(column),
                |fraction| fraction,
                |bins, output| output.extend(bins),
            );
            inliers.extend(&target.added_mass);
        }
        let posterior = Posterior::new(WeightedBin::sort_and_merge(inliers), &self.precision);
        let excluded = match posterior.is_empty() {
            true => Transition::UNSEEN,
            false => Transition {
                resample_probability: 1.0,
                posterior_index: self.posteriors.len(),
                contamination_probability: 1.0,
                weight: 0.0,
                ..Transition::IDENTITY
            },
        };
        self.posteriors.push(posterior);

        known_intervals.extend(keep.iter().copied().map(point_interval));
        known_intervals.sort_by(|a, b| a.start.total_cmp(&b.start));
        let allowed = min.unwrap_or(f64::NEG_INFINITY)..max.map_or(f64::INFINITY, f64::next_up);
        let mut start = f64::NEG_INFINITY;
        for next in known_intervals.into_iter().chain([f64::INFINITY..f64::INFINITY]) {
            self.local_stage.set(start..next.start, Transition::UNSEEN);
            self.local_stage.set(start..next.start.min(allowed.start), excluded);
            self.local_stage.set(start.max(allowed.end)..next.start, excluded);
            start = start.max(next.end);
        }
        for &code in sentinels {
            if column.weight_at(code).is_none_or(|weight| weight == 0.0) {
                self.local_stage.set(point_interval(code), excluded);
            }
        }
        for (interval, _) in &self.replacements {
            self.local_stage.set(interval.clone(), Transition::REPLACED);
        }
        self.build_indices(column);
    }

    /// Returns the plan that also imputes the cells that are NaN, from the distribution of the
    /// inliers. They stay NaN if there are no inliers.
    pub fn with_missing_imputed(mut self) -> Self {
        let inliers = WeightedBin::sort_and_merge(self.list_inliers().concat());
        let posterior = Posterior::new(inliers, &self.precision);
        if !posterior.is_empty() {
            let posterior_index = self.posteriors.len();
            let local =
                Transition { resample_probability: 1.0, posterior_index, ..Transition::IDENTITY };
            self.missing_rule = Some(Rule::new(&local, &Transition::IDENTITY, None));
            self.posteriors.push(posterior);
            self.reaches_global_stage.push(false);
            self.ranking.take();
        }
        self
    }

    /// Whether the plan may draw a new value for some row.
    pub fn may_draw(&self) -> bool {
        let mut transitions = self.local_stage.iter().chain(self.global_stage.iter());
        self.missing_rule.is_some()
            || transitions.any(|(_, it)| {
                it.resample_probability > 0.0 && it.posterior_index < self.posteriors.len()
            })
    }

    /// Derives the lookup structures from the stages and the posteriors.
    fn build_indices(&mut self, column: &EmpiricalDistribution) {
        self.rule_index = RuleIndex::new(column, self.list_rules().into_iter());
        // A draw from an interval is rounded to the grid, and so may land outside it.
        let may_be_resampled = |bin: &WeightedBin| {
            !bin.is_point() || self.global_stage.get(bin.low).resample_probability > 0.0
        };
        let local_posteriors =
            self.posteriors[1..].iter().map(|it| it.bins().iter().any(may_be_resampled));
        self.reaches_global_stage = [false].into_iter().chain(local_posteriors).collect();
    }

    /// Whether the plan empties some cells, whose new value is then NaN.
    pub fn may_blank(&self) -> bool {
        self.replacements.iter().any(|(_, replacement)| *replacement == Replacement::Blank)
    }

    /// Returns the new value of the rows with this `value`, if it is not drawn. NaN is a blank.
    pub fn replace_value(&self, value: f64) -> Option<f64> {
        Some(match self.replacements.iter().find(|(interval, _)| interval.contains(&value))?.1 {
            Replacement::Blank => f64::NAN,
            Replacement::Constant(constant) => constant,
            Replacement::Scale(factor) => self.precision.round_value(value * factor),
        })
    }

    /// Returns the rule for rows with this `value`.
    #[inline(always)]
    pub fn get_rule(&self, value: f64) -> Rule {
        self.rule_index.find_rule(value).copied().unwrap_or_else(|| self.search_rule(value))
    }

    #[inline(never)]
    pub(super) fn search_rule(&self, value: f64) -> Rule {
        Rule::new(self.local_stage.get(value), self.global_stage.get(value), self.weight_scale)
    }

    /// Returns the intervals on which both stages are constant, with their rules.
    fn list_rules(&self) -> Vec<(Range<f64>, Rule)> {
        let mut breakpoints =
            [self.local_stage.breakpoints(), self.global_stage.breakpoints()].concat();
        breakpoints.sort_by(f64::total_cmp);
        let intervals = iter_intervals(&breakpoints);
        intervals.map(|interval| (interval.clone(), self.search_rule(interval.start))).collect()
    }
}

impl Default for Plan {
    /// The plan for a column that was never seen, which changes nothing.
    fn default() -> Self {
        let (column, target) = (EmpiricalDistribution::default(), Target::default());
        let mut plan = Self::new(&column, &target, &Grid::default(), 0);
        plan.restrict_to_support(Vec::new(), &Declarations::default(), &column, &target);
        plan
    }
}

pub(super) fn derive_key(column: &EmpiricalDistribution, seed: u64) -> u64 {
    let bins = column.bins().iter().step_by(column.bins().len().div_ceil(MAX_KEY_BIN_COUNT).max(1));
    let numbers = bins.flat_map(|bin| [bin.low, bin.weight]);
    numbers.fold(mix_word(seed), |key, number| mix_word(key ^ number.to_bits()))
}

//! Selects the rows of a batch that change, and passes them to an imputer.
//!
//! Each step is a short loop with no branch on a random outcome, and passes a bit mask of rows to
//! the next. A list would be slower: a store whose address depends on a load delays later loads.

use super::counter_rng::{Threshold, generate_word, mix_word, to_unit_interval};
use super::imputer::{CandidateRow, Imputer, MarginalImputer, SelectedRow};
use super::plan::Plan;
use super::rule::{Rule, Stage, TILE_SIZE};

/// What happens to the rows of one batch, by ascending index.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BatchChanges {
    /// The rows that change, each with its new value, or with NaN if it is blanked or rejected.
    pub changed: Vec<(usize, f64)>,
    /// The rows whose rule [`is_unseen`](Rule::is_unseen).
    pub unseen: Vec<usize>,
}

/// A row that one stage has selected. Posterior 0 is the global stage's.
#[derive(Clone, Copy, Default)]
struct Selection {
    posterior_index: usize,
    word: u64,
}

impl BatchChanges {
    /// Replaces the changes by those of resampling `values`. For the row at an index, `get_plan`
    /// returns its plan and `get_record` its record number. Infinities do not change, nor does NaN
    /// unless the plan is [`with_missing_imputed`](Plan::with_missing_imputed).
    pub fn resample_rows<'a>(
        &mut self,
        values: &[f64],
        get_plan: impl Fn(usize) -> &'a Plan + Copy,
        get_record: impl Fn(usize) -> u64 + Copy,
        imputer: &impl Imputer,
    ) {
        self.changed.clear();
        self.unseen.clear();
        let mut selections = [Selection::default(); TILE_SIZE];
        for start in (0..values.len()).step_by(TILE_SIZE) {
            let mut selected_mask = 0;
            for_each_active_row(values, start, get_plan, &mut self.unseen, |index, plan, rule| {
                let row = (index, values[index], get_record(index));
                let (selection, is_selected) = plan.select_row(rule, row, imputer);
                selections[index % TILE_SIZE] = selection;
                selected_mask |= u64::from(is_selected) << (index % TILE_SIZE);
            });
            for offset in iter_set_bits(selected_mask) {
                let (index, selection) = (start + offset, selections[offset % TILE_SIZE]);
                let plan = get_plan(index);
                let value = match selection.posterior_index < plan.posteriors.len() {
                    true => plan.impute_row(index, selection, get_record, imputer),
                    false => plan.replace_value(values[index]).unwrap_or(values[index]),
                };
                if value != values[index] {
                    self.changed.push((index, value));
                }
            }
        }
    }

    /// Replaces the changes by the rows of `values` that are blanked or dropped as contaminated.
    /// Recoded and rescaled rows get their new values. The other parameters are those of
    /// [`resample_rows`](Self::resample_rows).
    pub fn reject_rows<'a>(
        &mut self,
        values: &[f64],
        get_plan: impl Fn(usize) -> &'a Plan + Copy,
        get_record: impl Fn(usize) -> u64,
    ) {
        self.changed.clear();
        self.unseen.clear();
        for start in (0..values.len()).step_by(TILE_SIZE) {
            for_each_active_row(values, start, get_plan, &mut self.unseen, |index, plan, rule| {
                let word = plan.generate_word(get_record(index), Stage::Global);
                if to_unit_interval(word) < rule.contamination_probability() {
                    self.changed
                        .push((index, plan.replace_value(values[index]).unwrap_or(f64::NAN)));
                }
            });
        }
    }
}

/// Returns the ascending indices of those of `values` for which their plan may draw a new value.
pub(crate) fn list_drawn_rows<'a>(
    values: &[f64],
    get_plan: impl Fn(usize) -> &'a Plan + Copy,
) -> Vec<usize> {
    let (mut rows, mut unseen) = (Vec::new(), Vec::new());
    for start in (0..values.len()).step_by(TILE_SIZE) {
        for_each_active_row(values, start, get_plan, &mut unseen, |index, plan, rule| {
            if plan.may_draw_under(rule) {
                rows.push(index);
            }
        });
    }
    rows
}

/// Calls `visit` for at least the finite, unfixed rows of the tile at `start` and for its empty
/// cells that are imputed, and appends the indices of its unseen rows to `unseen`.
#[inline(always)]
fn for_each_active_row<'a>(
    values: &[f64],
    start: usize,
    get_plan: impl Fn(usize) -> &'a Plan,
    unseen: &mut Vec<usize>,
    mut visit: impl FnMut(usize, &Plan, &Rule),
) {
    let tile = &values[start..values.len().min(start + TILE_SIZE)];
    let (first_plan, indices) = (get_plan(start), start..start + tile.len());
    let has_one_plan = indices.clone().all(|index| std::ptr::eq(get_plan(index), first_plan));
    let active_mask = match has_one_plan && first_plan.missing_rule.is_none() {
        true => first_plan.rule_index.compute_active_mask(tile),
        false => indices.zip(tile).rev().fold(0, |mask, (index, &value)| {
            2 * mask + u64::from(get_plan(index).rule_index.may_be_active(value) | value.is_nan())
        }),
    };
    for offset in iter_set_bits(active_mask) {
        let (index, value, plan) = (start + offset, tile[offset], get_plan(start + offset));
        if value.is_finite() {
            let rule = match plan.rule_index.find_rule(value) {
                Some(rule) => rule,
                None => &plan.search_rule(value),
            };
            if rule.is_unseen() { unseen.push(index) } else { visit(index, plan, rule) }
        } else if let Some(rule) = plan.missing_rule.as_ref().filter(|_| value.is_nan()) {
            visit(index, plan, rule);
        }
    }
}

#[inline(always)]
fn iter_set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let offset = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        offset
    })
}

impl Plan {
    /// Returns `values` repaired by the [`MarginalImputer`], with their indices as record numbers.
    /// NaN and infinities do not change.
    pub fn apply(&self, values: &[f64]) -> Vec<f64> {
        const BATCH_SIZE: usize = 1 << 11;
        let mut repaired = crate::memory::allocate_vec(values.len());
        let mut changes = BatchChanges::default();
        for (start, values) in (0..).step_by(BATCH_SIZE).zip(values.chunks(BATCH_SIZE)) {
            repaired.extend_from_slice(values);
            let get_record = move |index| (start + index) as u64;
            changes.resample_rows(values, move |_| self, get_record, &MarginalImputer);
            changes.changed.iter().for_each(|&(index, value)| repaired[start + index] = value);
        }
        repaired
    }

    /// Returns the probability that a new value is drawn for a row with this `value`.
    pub(crate) fn get_draw_probability(&self, value: f64) -> f64 {
        let rule = if value.is_nan() { self.missing_rule } else { Some(self.get_rule(value)) };
        rule.filter(|rule| !value.is_infinite() && self.may_draw_under(rule)).map_or(0.0, |rule| {
            let first = rule.first_threshold.to_probability();
            first + (1.0 - first) * rule.second_threshold.to_probability()
        })
    }

    /// Iterates the stages that may or may not select the row at `index`, which has this `value`.
    pub(crate) fn iter_uncertain_moves(
        &self,
        index: usize,
        value: f64,
    ) -> impl Iterator<Item = CandidateRow<'_>> {
        let rule = self.get_rule(value);
        [(rule.first_threshold, rule.first_posterior_index), (rule.second_threshold, 0)]
            .into_iter()
            .filter(move |(threshold, _)| threshold.is_uncertain() && value.is_finite())
            .map(move |(threshold, posterior)| {
                self.create_candidate(index, value, threshold, posterior)
            })
    }

    #[inline(always)]
    fn may_draw_under(&self, rule: &Rule) -> bool {
        !rule.first_threshold.is_zero() && rule.first_posterior_index < self.posteriors.len()
    }

    #[inline(always)]
    fn create_candidate(
        &self,
        index: usize,
        value: f64,
        threshold: Threshold,
        posterior_index: usize,
    ) -> CandidateRow<'_> {
        let probability = threshold.to_probability();
        CandidateRow { index, value, probability, plan: self, posterior_index }
    }

    /// Returns `threshold` as `imputer` adjusts it for the row at `index`.
    #[inline(always)]
    fn weigh_threshold(
        &self,
        (index, value): (usize, f64),
        threshold: Threshold,
        posterior_index: usize,
        imputer: &impl Imputer,
    ) -> Threshold {
        let row = self.create_candidate(index, value, threshold, posterior_index);
        let probability = threshold.is_uncertain().then(|| imputer.weigh_selection(row)).flatten();
        probability.map_or(threshold, Threshold::from_probability)
    }

    /// Returns the first stage's selection of a row, and whether any stage selects it.
    #[inline(always)]
    fn select_row(
        &self,
        rule: &Rule,
        (index, value, record): (usize, f64, u64),
        imputer: &impl Imputer,
    ) -> (Selection, bool) {
        let select = |stage, threshold: Threshold, posterior_index| {
            let word = self.generate_word(record, stage);
            let threshold =
                self.weigh_threshold((index, value), threshold, posterior_index, imputer);
            (Selection { posterior_index, word }, threshold.accepts_word(word))
        };
        let first = select(rule.first_stage, rule.first_threshold, rule.first_posterior_index);
        if !rule.second_threshold.is_zero() {
            std::hint::cold_path();
            if !first.1 {
                return select(Stage::Global, rule.second_threshold, 0);
            }
        }
        first
    }

    /// Imputes a selected row. The global stage may select the local stage's result again.
    #[inline(always)]
    fn impute_row(
        &self,
        index: usize,
        Selection { posterior_index, word }: Selection,
        get_record: impl Fn(usize) -> u64,
        imputer: &impl Imputer,
    ) -> f64 {
        let impute = |posterior_index: usize, word| {
            let posterior = &self.posteriors[posterior_index];
            let (plan, random_word) = (self, mix_word(word));
            imputer.impute_value(SelectedRow {
                index,
                posterior,
                random_word,
                plan,
                posterior_index,
            })
        };
        let value = impute(posterior_index, word);
        if self.reaches_global_stage[posterior_index] {
            let word = self.generate_word(get_record(index), Stage::Global);
            let threshold =
                Threshold::from_probability(self.global_stage.get(value).resample_probability);
            if self.weigh_threshold((index, value), threshold, 0, imputer).accepts_word(word) {
                return impute(0, word);
            }
        }
        value
    }

    #[inline(always)]
    fn generate_word(&self, record: u64, stage: Stage) -> u64 {
        generate_word(self.key, record.wrapping_mul(2).wrapping_add(stage as u64))
    }
}

//! The step that gives a selected row its new value.

use super::counter_rng::mix_word;
use super::{Plan, Posterior};

/// A row that one stage of a plan may or may not select.
#[derive(Clone, Copy, Debug)]
pub struct CandidateRow<'a> {
    /// The row's index in its batch.
    pub index: usize,
    /// The row's value before this stage.
    pub value: f64,
    /// The probability of selection given only `value`, which is neither 0 nor 1.
    pub probability: f64,
    pub(crate) plan: &'a Plan,
    pub(crate) posterior_index: usize,
}

impl CandidateRow<'_> {
    /// Returns a number below 2^53 that is the same for the rows that one plan moves with the same
    /// probability to the same posterior. It does not depend on the seed.
    pub(crate) fn get_move_key(&self) -> u64 {
        let key = mix_word(self.plan.get_ranking().fingerprint ^ self.posterior_index as u64);
        mix_word(key ^ self.probability.to_bits()) >> 11
    }
}

/// A row whose value is to be imputed.
#[derive(Clone, Copy, Debug)]
pub struct SelectedRow<'a> {
    /// The row's index in its batch, by which an imputer can find the row's other columns.
    pub index: usize,
    /// The distribution of the true value, given only the reported value and the selection.
    pub posterior: &'a Posterior,
    /// Uniform random bits that depend only on the seed, the column and the row's record number.
    pub random_word: u64,
    pub(crate) plan: &'a Plan,
    pub(crate) posterior_index: usize,
}

/// Draws the new value of a selected row.
///
/// The result must depend only on the row, so that it is the same on any number of threads.
pub trait Imputer {
    /// Returns a value in the support of the posterior of `row`.
    fn impute_value(&self, row: SelectedRow) -> f64;

    /// Returns the probability of selecting `row` given its other columns, or `None` to use the
    /// plan's.
    #[inline(always)]
    fn weigh_selection(&self, _row: CandidateRow) -> Option<f64> {
        None
    }
}

/// Draws from the posterior, without regard to the row's other columns.
#[derive(Clone, Copy, Debug, Default)]
pub struct MarginalImputer;

impl Imputer for MarginalImputer {
    #[inline(always)]
    fn impute_value(&self, row: SelectedRow) -> f64 {
        row.posterior.sample(row.random_word)
    }
}

//! The normal scores of the sampled values of a column that is to be imputed.

use std::ops::Range;

use crate::repair::impute::{generate_word, to_unit_interval};
use crate::repair::normal_score::{to_normal_score, to_rank};
use crate::repair::sketch::to_ordered_key;

/// An undamaged cell of the sample.
#[derive(Clone, Copy)]
pub struct Observation {
    pub row: usize,
    pub group: u32,
    pub value: f64,
}

/// Parallel arrays, in ascending order of row.
pub struct TrainingTarget {
    pub rows: Vec<usize>,
    /// The normal score of the rank of each value in its group. Ties are broken at random.
    pub normal_scores: Vec<f32>,
    /// The mean normal score of the rows with the same value. It is the regression's target, since
    /// the tie-breaks are noise.
    pub tied_scores: Vec<f32>,
}

impl TrainingTarget {
    /// Transforms `observations`, which are in ascending order of row. `weights` has one element for
    /// each row of the sample. `get_ranks` returns the ranks that a value spans in its group, and is
    /// also given the fractions of the observations that it spans.
    ///
    /// The result is ranked again, so that its distribution is exactly normal and an imputation
    /// does not inherit the sampling error of the marginal distribution.
    pub fn new(
        observations: &[Observation],
        weights: &[f32],
        get_ranks: impl Fn(&Observation, Range<f64>) -> Range<f64>,
    ) -> Self {
        let count = observations.len();
        let get_key =
            |(index, it): (u32, &Observation)| (it.group, to_ordered_key(it.value), index);
        let mut by_value = Vec::from_iter((0..).zip(observations).map(get_key));
        by_value.sort_unstable();
        let iter_ties = || by_value.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));

        let mut by_rank: Vec<(f64, usize)> = Vec::with_capacity(count);
        for tie in iter_ties() {
            let [start, end] = [0, tie.len()].map(|it| (by_rank.len() + it) as f64 / count as f64);
            let ranks = get_ranks(&observations[tie[0].2 as usize], start..end);
            let step = (ranks.end - ranks.start) / tie.len() as f64;
            let get_rank = |position: usize| ranks.start + (position as f64 + 0.5) * step;
            by_rank.extend(tie.iter().enumerate().map(|(k, it)| (get_rank(k), it.2 as usize)));
        }
        by_rank.sort_by(|a, b| a.0.total_cmp(&b.0));

        let get_weight = |index: usize| f64::from(weights[observations[index].row]);
        let (total, mut below) = ((0..count).map(get_weight).sum::<f64>(), 0.0);
        let mut normal_scores = vec![0.0; count];
        for (_, index) in by_rank {
            let rank = (below + 0.5 * get_weight(index)) / total;
            normal_scores[index] = to_normal_score(rank.clamp(1e-9, 1.0 - 1e-9)) as f32;
            below += get_weight(index);
        }
        let mut tied_scores = vec![0.0; count];
        for tie in iter_ties() {
            let sum: f64 = tie.iter().map(|it| f64::from(normal_scores[it.2 as usize])).sum();
            tie.iter().for_each(|it| tied_scores[it.2 as usize] = (sum / tie.len() as f64) as f32);
        }
        Self { rows: observations.iter().map(|it| it.row).collect(), normal_scores, tied_scores }
    }

    /// Permutes the normal scores of the censored rows at `indices`, in each tail, into the order of
    /// draws from normal distributions that are truncated at the cap. These have the means `scores`
    /// and this `standard_deviation`.
    pub fn order_censored_rows(
        &mut self,
        indices: &[usize],
        scores: &[f32],
        standard_deviation: f64,
    ) {
        for sign in [-1.0, 1.0] {
            let in_tail = indices.iter().copied().filter(|&it| sign * self.normal_scores[it] > 0.0);
            let mut tail = Vec::from_iter(in_tail);
            let mut magnitudes =
                Vec::from_iter(tail.iter().map(|&it| self.normal_scores[it].abs()));
            magnitudes.sort_by(f32::total_cmp);
            tail.sort_by_cached_key(|&index| {
                let mean = f64::from(sign * scores[index]);
                let probability = to_rank((mean - f64::from(magnitudes[0])) / standard_deviation);
                let uniform = to_unit_interval(generate_word(1, index as u64));
                let deviation = to_normal_score((uniform * probability).max(f64::MIN_POSITIVE));
                to_ordered_key(mean - standard_deviation * deviation)
            });
            for (index, magnitude) in tail.into_iter().zip(magnitudes) {
                self.normal_scores[index] = sign * magnitude;
                self.tied_scores[index] = sign * magnitude;
            }
        }
    }

    /// Returns the part whose rows satisfy `predicate`.
    pub fn filter_rows(&self, predicate: impl Fn(usize) -> bool) -> Self {
        let indices = Vec::from_iter((0..self.rows.len()).filter(|&it| predicate(self.rows[it])));
        Self {
            rows: gather(&self.rows, &indices),
            normal_scores: gather(&self.normal_scores, &indices),
            tied_scores: gather(&self.tied_scores, &indices),
        }
    }
}

pub fn gather<T: Copy>(items: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().map(|&index| items[index]).collect()
}

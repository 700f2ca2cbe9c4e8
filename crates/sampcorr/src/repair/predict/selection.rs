//! Chooses the predictors of a column.

use super::predictor::{MISSING_BIN, PredictorKind};
use super::table::{Candidate, TrainingTable, Usage};
use super::target::TrainingTarget;

/// The number of rows on which the candidates are compared.
const MAX_SCREENED_ROW_COUNT: usize = 1 << 11;
/// Forward selection considers this many of the strongest candidates for each predictor.
const SHORTLIST_FACTOR: usize = 3;
/// One in this many predictors is selected by its marginal association alone.
const RESERVED_DIVISOR: usize = 3;
/// The z-score that a candidate needs with the target, or else with the residuals.
const MIN_STRONG_Z_SCORE: f64 = 4.0;
const MIN_NEXT_Z_SCORE: f64 = 1.0;
/// A predictor is useless if the rows to impute have it less often than this, relative to the
/// training rows.
const MIN_AVAILABILITY_RATIO: f64 = 0.2;
/// A monotone function of the target may have this many steps against its direction for each step
/// in it, which allows for a few edited cells.
const MAX_REVERSAL_RATIO: f64 = 0.02;
/// A monotone function of the target that has more values is a rounded copy.
const MAX_BRACKET_COUNT: f64 = 30.0;
/// A column is computed from a code if at least this fraction of the code's rows lie beyond the
/// other rows' range by [`MIN_RELATIVE_GAP`] times its width.
const MIN_SEPARATED_FRACTION: f64 = 0.8;
const MIN_RELATIVE_GAP: f64 = 0.25;
/// A numeric column with more bins than this is screened in a quarter as many.
const MAX_DISCRETE_BIN_COUNT: usize = 24;

/// The search for the predictors of one column.
#[derive(Clone, Copy)]
pub struct PredictorSearch<'a, 'b> {
    pub table: &'a TrainingTable,
    pub column: usize,
    pub target: &'b TrainingTarget,
    /// Some of the rows whose value in `column` is in doubt.
    pub damaged_rows: &'b [usize],
}

/// The association of a candidate with the target, from a one-way analysis of variance.
#[derive(Clone, Copy, Default)]
pub struct Association {
    /// The fraction of the variance that is explained, beyond that expected by chance.
    pub explained_variance: f64,
    z_score: f64,
}

impl<'a, 'b> PredictorSearch<'a, 'b> {
    /// Returns up to `max_count` predictors, with their marginal associations. `get_availability`
    /// returns the fraction of the rows to impute in which a column has a value, or 0 to exclude it.
    pub fn select_predictors(
        &self,
        max_count: usize,
        get_availability: impl Fn(usize) -> f64,
    ) -> Vec<(Candidate<'a>, Association)> {
        let rows = self.get_screened_rows();
        let mut residuals = self.target.tied_scores[..rows.len()].to_vec();
        let candidates = self.table.iter_candidates(self.column);
        let mut candidates =
            Vec::from_iter(candidates.map(|it| (it, analyze_variance(&it, rows, &residuals).0)));
        candidates.sort_by(|a, b| b.1.z_score.total_cmp(&a.1.z_score));
        let is_usable = |(candidate, _): &(Candidate, Association)| {
            let present = rows.iter().filter(|&&row| self.has_value(candidate.column, row));
            let availability = present.count() as f64 / rows.len() as f64;
            get_availability(candidate.column) > MIN_AVAILABILITY_RATIO * availability
                && !self.is_derived(candidate)
        };
        let usable = candidates.into_iter().filter(is_usable);
        let mut shortlist = Vec::from_iter(usable.take(SHORTLIST_FACTOR * max_count));
        // Every one of a few is kept, since some may matter only in an interaction.
        if shortlist.len() <= max_count {
            return shortlist;
        }

        // The residuals of one pass can hide a predictor behind a close proxy, so the strongest
        // are kept regardless.
        let is_strong = |it: &(Candidate, Association)| it.1.z_score > MIN_STRONG_Z_SCORE;
        let strong_count = shortlist.partition_point(is_strong);
        if strong_count == 0 {
            return Vec::new();
        }
        let reserved_count = strong_count.min(max_count / RESERVED_DIVISOR);
        let mut selected = Vec::new();
        while selected.len() < max_count {
            let count = if selected.len() < reserved_count { 1 } else { shortlist.len() };
            let analyses =
                shortlist[..count].iter().map(|it| analyze_variance(&it.0, rows, &residuals));
            let best = analyses.enumerate().max_by(|a, b| a.1.0.z_score.total_cmp(&b.1.0.z_score));
            let best = best.filter(|it| count == 1 || it.1.0.z_score > MIN_NEXT_Z_SCORE);
            let Some((index, (_, means))) = best else { break };
            let (candidate, association) = shortlist.remove(index);
            for (residual, &row) in residuals.iter_mut().zip(rows) {
                *residual -= means[get_coarse_bin(&candidate, row)];
            }
            selected.push((candidate, association));
        }
        // Redundant predictors still average out each other's noise.
        let free_count = max_count - selected.len();
        selected.extend(shortlist.into_iter().take_while(is_strong).take(free_count));
        selected
    }

    /// Whether `candidate` appears to be computed from the target's reported values. It would then
    /// repeat the damage in the rows to impute.
    pub fn is_derived(&self, candidate: &Candidate) -> bool {
        self.may_be_derived(candidate)
            && (self.is_function_of_target(candidate) || self.is_separated(candidate))
    }

    /// Whether `candidate` may be excluded as derived, which one that the user has named may not.
    pub fn may_be_derived(&self, candidate: &Candidate) -> bool {
        self.table.columns[candidate.column].usage == Usage::Automatic
    }

    fn get_screened_rows(&self) -> &'b [usize] {
        &self.target.rows[..self.target.rows.len().min(MAX_SCREENED_ROW_COUNT)]
    }

    fn has_value(&self, column: usize, row: usize) -> bool {
        !self.table.get_value(column, row).is_nan()
    }

    /// Returns the target's reported value and the candidate's value in those of `rows` that have
    /// the latter, in ascending order of the former. Ties stay in random order.
    fn list_pairs(&self, candidate: &Candidate, rows: &[usize]) -> Vec<(f64, f64)> {
        /// This many rows distinguish a function from a close relation.
        const MAX_PAIR_COUNT: usize = 1 << 9;
        let cells = &self.table.columns[self.column].cells;
        let pairs =
            rows.iter().map(|&row| (cells[row], self.table.get_value(candidate.column, row)));
        let mut pairs = Vec::from_iter(pairs.filter(|pair| !pair.1.is_nan()).take(MAX_PAIR_COUNT));
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        pairs
    }

    /// Whether `candidate` is a monotone copy of the target, such as its logarithm, or else a set of
    /// brackets that follows the reported value in the damaged rows too.
    fn is_function_of_target(&self, candidate: &Candidate) -> bool {
        let pairs = self.list_pairs(candidate, &self.target.rows);
        let count_steps = |is_step: fn(&(f64, f64), &(f64, f64)) -> bool| {
            pairs.array_windows().filter(|[a, b]| is_step(a, b)).count() as f64
        };
        let (ascent_count, descent_count) =
            (count_steps(|a, b| a.1 < b.1), count_steps(|a, b| a.1 > b.1));
        let step_count = ascent_count + descent_count;
        let is_numeric = candidate.predictor.kind() == PredictorKind::Numeric;
        let reversal_count = if is_numeric {
            ascent_count.min(descent_count)
        } else {
            let mut labels = Vec::from_iter(pairs.iter().map(|pair| pair.1.to_bits()));
            labels.sort_unstable();
            labels.dedup();
            step_count + 1.0 - labels.len() as f64
        };
        let tied_step_count = count_steps(|a, b| a.0 == b.0 && a.1 != b.1);
        if step_count == 0.0 || reversal_count + tied_step_count > MAX_REVERSAL_RATIO * step_count {
            return false;
        }
        let is_copy = is_numeric
            && step_count >= (0.5 * count_steps(|a, b| a.0 != b.0)).clamp(2.0, MAX_BRACKET_COUNT);
        let damaged_pairs = self.list_pairs(candidate, self.damaged_rows);
        let is_consistent = |[a, b]: &[(f64, f64); 2]| a.0.to_bits() != b.0.to_bits() || a.1 == b.1;
        is_copy || damaged_pairs.array_windows().all(is_consistent)
    }

    /// Whether the damaged rows lie far outside the range of a continuous `candidate`, as those of
    /// a body mass index do if it was computed from a weight of 999.
    fn is_separated(&self, candidate: &Candidate) -> bool {
        let iter_values = |rows: &'b [usize]| {
            let values = rows.iter().map(|&row| self.table.get_value(candidate.column, row));
            values.filter(|value| !value.is_nan())
        };
        if !is_continuous(candidate) {
            return false;
        }
        let (min, max) = iter_values(self.get_screened_rows())
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), it| (min.min(it), max.max(it)));
        let gap = MIN_RELATIVE_GAP * (max - min);
        let separated =
            iter_values(self.damaged_rows).filter(|it| !(min - gap..=max + gap).contains(it));
        separated.count() as f64
            > MIN_SEPARATED_FRACTION * iter_values(self.damaged_rows).count() as f64
    }

    /// Returns the total variation between the distributions of `candidate` in the damaged rows and
    /// in the training rows, apart from missing cells.
    pub fn measure_shift(&self, candidate: &Candidate) -> f64 {
        let [damaged, training] = [self.damaged_rows, self.get_screened_rows()].map(|rows| {
            let present = rows.iter().filter(|&&row| candidate.bins[row] != MISSING_BIN);
            let mut frequencies = vec![0.0; candidate.predictor.bin_count()];
            let weight = 1.0 / present.clone().count() as f64;
            present.for_each(|&row| frequencies[get_coarse_bin(candidate, row)] += weight);
            frequencies
        });
        0.5 * damaged.iter().zip(training).map(|(a, b)| (a - b).abs()).sum::<f64>()
    }
}

#[inline]
fn is_continuous(candidate: &Candidate) -> bool {
    candidate.predictor.kind() == PredictorKind::Numeric
        && candidate.predictor.bin_count() > MAX_DISCRETE_BIN_COUNT
}

#[inline]
fn get_coarse_bin(candidate: &Candidate, row: usize) -> usize {
    let bin = usize::from(candidate.bins[row]);
    if is_continuous(candidate) { bin.div_ceil(4) } else { bin }
}

/// Returns the association of `candidate` in `rows` with their `targets`, and the shrunken mean of
/// the targets in each coarse bin.
fn analyze_variance(
    candidate: &Candidate,
    rows: &[usize],
    targets: &[f32],
) -> (Association, Vec<f32>) {
    let (mut bins, mut square_sum) =
        (vec![(0.0_f32, 0.0_f32); candidate.predictor.bin_count()], 0.0);
    for (&row, &target) in rows.iter().zip(targets) {
        let (sum, count) = &mut bins[get_coarse_bin(candidate, row)];
        (*sum, *count, square_sum) = (*sum + target, *count + 1.0, square_sum + target * target);
    }
    let occupied = || bins.iter().filter(|bin| bin.1 > 0.0);
    let (row_count, degrees) = (rows.len() as f64, occupied().count() as f64 - 1.0);
    let mean_part = f64::from(occupied().map(|bin| bin.0).sum::<f32>()).powi(2) / row_count;
    let total = f64::from(square_sum) - mean_part;
    let between =
        f64::from(occupied().map(|(sum, count)| sum * sum / count).sum::<f32>()) - mean_part;
    if degrees < 1.0 || total <= 0.0 {
        return (Association::default(), vec![0.0; bins.len()]);
    }
    let surplus = between - degrees * (total - between) / (row_count - degrees - 1.0).max(1.0);
    let explained_variance = surplus / total;
    let z_score = explained_variance * row_count / (2.0 * degrees).sqrt();
    // A sum is divided by one more row, so that a rare level does not absorb its residuals.
    let means = bins.iter().map(|(sum, count)| sum / (count + 1.0)).collect();
    (Association { explained_variance, z_score }, means)
}

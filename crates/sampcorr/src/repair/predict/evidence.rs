//! What the other columns say about the rows of a finding.

use std::ops::RangeInclusive;

use super::ensemble::Ensemble;
use super::fit::{Effort, is_useful};
use super::linear::TrainingSet;
use super::predictor::{MISSING_BIN, PredictorKind};
use super::selection::PredictorSearch;
use super::table::{Candidate, TrainingTable};
use super::target::{Observation, TrainingTarget, gather};
use crate::repair::{Kind, PredictorEvidence};

const EFFORT: Effort = Effort::new(1e6);
/// The minimum number of sampled rows in a finding, and outside it.
const MIN_ROW_COUNT: usize = 10;
const MIN_OTHER_ROW_COUNT: usize = 60;
/// The maximum number of a spike's rows that are scored.
const MAX_SPIKE_ROW_COUNT: usize = 1 << 11;

/// Scores are compared in this many bins, each with an equal part of the table.
const SCORE_BIN_COUNT: usize = 8;
/// The fraction of the rows on each side of a spike that are its neighbors, and their least number.
const NEIGHBOR_FRACTION: f64 = 0.08;
const MIN_NEIGHBOR_COUNT: usize = 25;
/// The normal quantile of the confidence interval, for 95% coverage.
const Z_SCORE: f64 = 1.96;
/// The allowance for neighbors that differ from true rows of the spike's value. It is a bias in the
/// mean of the contrast, which lies between −1 and 1.
const CONTRAST_TOLERANCE: f64 = 0.003;
/// The total variation, beyond noise, by which a filled-in spike's scores may miss the mixture.
const MAX_MISFIT: f64 = 0.25;

/// A skip pattern consists of values of one other column at which at least `MIN_PURITY` of the rows
/// have the code. Together they hold at least `MIN_COVERAGE` of the code's rows.
const MIN_PURITY: f64 = 0.97;
const MIN_COVERAGE: f64 = 0.9;
/// Columns are first tested on this many rows of each kind, with this coverage.
const PRELIMINARY_ROW_COUNTS: [usize; 2] = [48, 192];
const PRELIMINARY_COVERAGE: f64 = 0.5;

type Frequencies = [f64; SCORE_BIN_COUNT];

impl TrainingTable {
    /// Tests the finding of this `kind` on the `values` of the column at index `column`, among the
    /// rows for which `is_in_group` holds. A code is tested for a skip pattern, and any other
    /// finding for being filled in. Returns `None` if the sample has too few rows for that.
    pub fn test_finding(
        &self,
        column: usize,
        kind: Kind,
        values: RangeInclusive<f64>,
        is_in_group: impl Fn(usize) -> bool,
    ) -> Option<PredictorEvidence> {
        let cells = &self.columns[column].cells;
        let rows = (0..self.row_count()).filter(|&row| is_in_group(row));
        let (finding_rows, mut other_rows): (Vec<usize>, Vec<usize>) =
            rows.partition(|&row| values.contains(&cells[row]));
        other_rows.retain(|&row| !self.get_value(column, row).is_nan());
        if finding_rows.len() < MIN_ROW_COUNT || other_rows.len() < MIN_ROW_COUNT {
            return None;
        }
        Some(match kind {
            Kind::Sentinel => PredictorEvidence {
                filled_fraction: (0.0, 1.0),
                is_skip_pattern: self.has_skip_pattern(column, &finding_rows, &other_rows),
            },
            _ => PredictorEvidence {
                filled_fraction: self
                    .estimate_filled_fraction(column, &finding_rows, &other_rows)
                    .unwrap_or((0.0, 1.0)),
                is_skip_pattern: false,
            },
        })
    }

    fn build_target(&self, column: usize, rows: &[usize]) -> TrainingTarget {
        let observe =
            |&row: &usize| Observation { row, group: 0, value: self.get_value(column, row) };
        let observations =
            rows.iter().take(EFFORT.get_max_row_count(self.columns.len())).map(observe);
        TrainingTarget::new(&Vec::from_iter(observations), &self.weights, |_, fractions| fractions)
    }

    /// Whether the answers in another column determine that `column` has its code in `coded_rows`
    /// and a value in `other_rows`. That column's own codes and empty cells are no answers, since
    /// people who refuse one question often refuse the next.
    fn has_skip_pattern(&self, column: usize, coded_rows: &[usize], other_rows: &[usize]) -> bool {
        let [coded_count, other_count] = PRELIMINARY_ROW_COUNTS;
        let (first_coded, first_other) = (
            &coded_rows[..coded_count.min(coded_rows.len())],
            &other_rows[..other_count.min(other_rows.len())],
        );
        self.iter_candidates(column).any(|candidate| {
            self.measure_coverage(&candidate, first_coded, first_other, 1) >= PRELIMINARY_COVERAGE
                && self.measure_coverage(&candidate, coded_rows, other_rows, 5) >= MIN_COVERAGE
                && !is_flag_name(&self.columns[candidate.column].name, &self.columns[column].name)
                && {
                    let target = &self.build_target(column, other_rows);
                    let search =
                        PredictorSearch { table: self, column, target, damaged_rows: coded_rows };
                    !search.is_derived(&candidate)
                }
        })
    }

    /// Returns the fraction of `coded_rows` in the bins of `candidate` that have at least `min_count`
    /// of them and almost none of `other_rows`, or else beyond the range of `other_rows`.
    fn measure_coverage(
        &self,
        candidate: &Candidate,
        coded_rows: &[usize],
        other_rows: &[usize],
        min_count: u32,
    ) -> f64 {
        let mut counts = vec![[0_u32; 2]; candidate.predictor.bin_count()];
        for (kind, rows) in [coded_rows, other_rows].into_iter().enumerate() {
            rows.iter().for_each(|&row| counts[usize::from(candidate.bins[row])][kind] += 1);
        }
        let counts = &counts[usize::from(MISSING_BIN) + 1..];
        let is_pure =
            |[coded, other]: [u32; 2]| f64::from(coded) >= MIN_PURITY * f64::from(coded + other);
        let mut covered_count: u32 =
            counts.iter().filter(|it| is_pure(**it) && it[0] >= min_count).map(|it| it[0]).sum();
        // A threshold, such as a minimum age, may fall inside a bin.
        let is_numeric = candidate.predictor.kind() == PredictorKind::Numeric;
        if is_numeric && covered_count > 0 {
            let get_value = |&row: &usize| self.get_value(candidate.column, row);
            let min = other_rows.iter().map(get_value).fold(f64::NAN, f64::min);
            let max = other_rows.iter().map(get_value).fold(f64::NAN, f64::max);
            let beyond = coded_rows.iter().map(get_value).filter(|&it| it < min || it > max);
            covered_count = covered_count.max(beyond.count() as u32);
        }
        f64::from(covered_count) / coded_rows.len() as f64
    }

    /// Returns a confidence interval for the fraction of `spike_rows` whose scores are distributed
    /// as those of the whole table, and not as those of the rows with neighboring values.
    fn estimate_filled_fraction(
        &self,
        column: usize,
        spike_rows: &[usize],
        other_rows: &[usize],
    ) -> Option<(f64, f64)> {
        if other_rows.len() < MIN_OTHER_ROW_COUNT {
            return None;
        }
        let spike_share = spike_rows.len() as f64 / (spike_rows.len() + other_rows.len()) as f64;
        let spike_rows = &spike_rows[..spike_rows.len().min(MAX_SPIKE_ROW_COUNT)];
        let target = &self.build_target(column, other_rows);
        let search = PredictorSearch { table: self, column, target, damaged_rows: spike_rows };
        let get_availability = |column: usize| {
            let present = spike_rows.iter().filter(|&&row| !self.get_value(column, row).is_nan());
            present.count() as f64 / spike_rows.len() as f64
        };
        let selected = search
            .select_predictors(EFFORT.get_max_predictor_count(target.rows.len()), get_availability);
        let predictors = Vec::from_iter(selected.into_iter().map(|it| it.0));

        // The spike's rows have no weight, and are spread evenly over the folds.
        let get_position = |index: usize, count: usize| (index as f64 + 0.5) / count as f64;
        let (other_count, spike_count) = (target.rows.len(), spike_rows.len());
        let mut order = Vec::from_iter(0..other_count + spike_count);
        order.sort_by_cached_key(|&index| match index.checked_sub(other_count) {
            None => get_position(index, other_count).to_bits(),
            Some(index) => get_position(index, spike_count).to_bits(),
        });
        let pad = |values: &[f32]| gather(&[values, &vec![0.0; spike_count]].concat(), &order);
        let rows = gather(&[&target.rows[..], spike_rows].concat(), &order);
        let features = &self.build_features(&predictors, &rows);
        let weights = &pad(&gather(&self.weights, &target.rows));
        let set = TrainingSet { features, targets: &pad(&target.tied_scores), weights };
        let fit =
            Some(Ensemble::fit(set, EFFORT.get_max_tree_count(features))).filter(is_useful)?;
        let mut scores = vec![0.0; order.len()];
        order.iter().zip(fit.out_of_fold_scores).for_each(|(&index, score)| scores[index] = score);
        let (other_scores, spike_scores) = scores.split_at(other_count);

        let mut by_value = Vec::from_iter(0..other_count);
        by_value.sort_by(|&a, &b| target.normal_scores[a].total_cmp(&target.normal_scores[b]));
        let spike_value = self.columns[column].cells[spike_rows[0]];
        let is_below = |&index: &usize| self.get_value(column, target.rows[index]) < spike_value;
        let (below, above) = by_value.split_at(by_value.partition_point(is_below));
        let max_count = ((NEIGHBOR_FRACTION * other_count as f64) as usize).max(MIN_NEIGHBOR_COUNT);
        // Both sides have equal counts, unless one is too small to describe its values.
        let count = max_count.min(below.len().min(above.len()).max(MIN_NEIGHBOR_COUNT));
        let count = if below.is_empty() || above.is_empty() { max_count } else { count };
        let neighbors = below.iter().rev().take(count).chain(above.iter().take(count));
        let neighbor_scores = Vec::from_iter(neighbors.map(|&index| other_scores[index]));
        estimate_mixture(spike_scores, &neighbor_scores, other_scores, spike_share)
    }
}

/// Whether the column called `name` is by its name a flag for the column `target`, such as
/// `income_missing`. Such a flag is computed from the code, and does not cause it.
fn is_flag_name(name: &str, target: &str) -> bool {
    const FLAG_WORDS: [&str; 9] =
        ["flag", "imp", "miss", "na", "null", "refus", "unk", "valid", "weight"];
    let (name, target) = (name.to_lowercase(), target.to_lowercase());
    let rest = name.strip_prefix(&target).or_else(|| name.strip_suffix(&target));
    let mut words = rest.into_iter().flat_map(|rest| rest.split(|it: char| !it.is_alphabetic()));
    words.any(|word| FLAG_WORDS.iter().any(|flag| word.trim_prefix("is").starts_with(flag)))
}

/// Returns a confidence interval for π, if the `spike` scores are a mixture of π times the whole
/// table's and 1 − π times those of the `neighbors`. The table consists of the spike, which holds
/// `spike_share` of its rows, and of the `others`.
///
/// The estimate compares the three means of a contrast that is near 1 at the scores typical of the
/// table, and near −1 at those typical of the neighbors.
fn estimate_mixture(
    spike: &[f32],
    neighbors: &[f32],
    others: &[f32],
    spike_share: f64,
) -> Option<(f64, f64)> {
    let mut sorted = others.to_vec();
    sorted.sort_unstable_by(f32::total_cmp);
    let edges =
        Vec::from_iter((1..SCORE_BIN_COUNT).map(|k| sorted[k * sorted.len() / SCORE_BIN_COUNT]));
    let compute_frequencies = |scores: &[f32]| {
        let mut frequencies = Frequencies::default();
        let weight = 1.0 / scores.len() as f64;
        scores
            .iter()
            .for_each(|it| frequencies[edges.partition_point(|edge| edge <= it)] += weight);
        frequencies
    };
    let (spike_count, neighbor_count) = (spike.len() as f64, neighbors.len() as f64);
    let [spike, neighbors, others] = [spike, neighbors, others].map(compute_frequencies);
    let mix = |a: &Frequencies, b: &Frequencies, share: f64| -> Frequencies {
        std::array::from_fn(|bin| share * a[bin] + (1.0 - share) * b[bin])
    };
    let table = mix(&spike, &others, spike_share);
    let get_sum = |bin: usize| (others[bin] + neighbors[bin]).max(1e-9);
    let contrast: Frequencies =
        std::array::from_fn(|bin| (others[bin] - neighbors[bin]) / get_sum(bin));
    let compute_moments = |frequencies: &Frequencies, count: f64| {
        let mean: f64 = frequencies.iter().zip(contrast).map(|(p, it)| p * it).sum();
        let variance: f64 =
            frequencies.iter().zip(contrast).map(|(p, it)| p * (it - mean).powi(2)).sum();
        (mean, variance / count)
    };
    let (spike_mean, spike_variance) = compute_moments(&spike, spike_count);
    let (neighbor_mean, neighbor_variance) = compute_moments(&neighbors, neighbor_count);
    // The contrast is fitted to the neighbors' sampling noise, which lowers their mean by this.
    let get_bias = |bin: usize| {
        let variance = neighbors[bin] * (1.0 - neighbors[bin]) / neighbor_count;
        2.0 * others[bin] * variance / get_sum(bin).powi(2)
    };
    let neighbor_mean = neighbor_mean + (0..SCORE_BIN_COUNT).map(get_bias).sum::<f64>();
    let separation = compute_moments(&table, 1.0).0 - neighbor_mean;
    if separation <= Z_SCORE * neighbor_variance.sqrt() {
        return None;
    }
    let estimate = ((spike_mean - neighbor_mean) / separation).clamp(0.0, 1.0);
    let standard_error = (spike_variance + (1.0 - estimate).powi(2) * neighbor_variance).sqrt();
    let margin = (Z_SCORE * standard_error + CONTRAST_TOLERANCE) / separation;
    // A spike with predictors of its own, unlike those of any other rows, was not filled in.
    let expected = mix(&table, &neighbors, estimate);
    let misfit = 0.5 * spike.iter().zip(expected).map(|(a, b)| (a - b).abs()).sum::<f64>();
    let fits_mixture = misfit < MAX_MISFIT + (1.0 / spike_count).sqrt();
    let low = if fits_mixture { (estimate - margin).max(0.0) } else { 0.0 };
    Some((low, (estimate + margin).min(1.0)))
}

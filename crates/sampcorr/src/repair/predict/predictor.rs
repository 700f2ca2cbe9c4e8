//! A column that informs an imputation, and the division of its cells into bins.

use serde::{Deserialize, Serialize};

use crate::repair::impute::mix_word;
use crate::repair::normal_score::to_normal_score;

/// The bin of empty cells, of codes and of rare labels.
pub const MISSING_BIN: u16 = 0;
/// The maximum number of bins of a numeric predictor, with the missing one.
pub const MAX_BIN_COUNT: usize = 64;

/// The number of cells from which the edges of a numeric predictor are estimated.
const EDGE_SAMPLE_SIZE: usize = 1 << 12;
/// A label with fewer sampled rows is treated as missing, so that no effect describes one row.
const MIN_LEVEL_SIZE: usize = 5;
const MAX_LEVEL_COUNT: usize = 1 << 12;

/// How the cells of a predictor are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PredictorKind {
    /// Each cell is a number, or NaN.
    Numeric,
    /// Each cell is the [`hash_label`] of its text.
    Text,
}

/// Returns the cell that stands for the text `label`: an integer below 2^53, or NaN if it is empty.
/// Stored models depend on this function.
pub fn hash_label(label: &str) -> f64 {
    if label.is_empty() {
        return f64::NAN;
    }
    let hash = label.as_bytes().chunks(8).fold(label.len() as u64, |hash, chunk| {
        mix_word(hash ^ chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    });
    (hash >> 11) as f64
}

/// A range of a predictor's values that are not measurements.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Code {
    /// The minimum value.
    pub from: f64,
    /// The maximum value.
    pub to: f64,
    /// The value that they stand for, or `None` if they are missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
}

/// Returns `cell` with any of `codes` resolved, or NaN if it is missing.
#[inline]
pub fn decode_cell(codes: &[Code], cell: f64) -> f64 {
    match codes.iter().find(|code| (code.from..=code.to).contains(&cell)) {
        Some(code) => code.value.unwrap_or(f64::NAN),
        None if cell.is_finite() => cell,
        None => f64::NAN,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Predictor {
    pub column: String,
    pub codes: Vec<Code>,
    pub encoding: Encoding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Encoding {
    Numeric(NumericEncoding),
    /// The ascending hashes of the frequent labels. Label `i` has bin `i + 1`.
    Text(Vec<u64>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NumericEncoding {
    center: f64,
    scale: f64,
    /// The ascending standardized values between consecutive bins.
    pub edges: Vec<f32>,
    /// The normal score of each edge.
    pub scores: Vec<f32>,
    /// Whether the sample had missing cells.
    pub has_missing: bool,
}

impl Predictor {
    /// Encodes the sampled `cells` of `column`. Returns `None` if they cannot tell rows apart, as
    /// with a constant, or with text in which most labels are rare.
    pub fn new(column: &str, kind: PredictorKind, codes: &[Code], cells: &[f64]) -> Option<Self> {
        let present = cells.iter().map(|&cell| decode_cell(codes, cell)).filter(|it| !it.is_nan());
        let encoding = match kind {
            PredictorKind::Numeric => {
                let has_missing = present.clone().count() < cells.len();
                let values = present.take(EDGE_SAMPLE_SIZE).collect();
                Encoding::Numeric(NumericEncoding::new(values, has_missing)?)
            }
            PredictorKind::Text => {
                Encoding::Text(list_levels(present.map(|hash| hash as u64).collect(), cells.len())?)
            }
        };
        Some(Self { column: column.into(), codes: codes.to_vec(), encoding })
    }

    pub fn kind(&self) -> PredictorKind {
        match self.encoding {
            Encoding::Numeric(_) => PredictorKind::Numeric,
            Encoding::Text(_) => PredictorKind::Text,
        }
    }

    pub fn bin_count(&self) -> usize {
        match &self.encoding {
            Encoding::Numeric(encoding) => encoding.edges.len() + 2,
            Encoding::Text(levels) => levels.len() + 1,
        }
    }

    #[inline]
    pub fn find_bin(&self, cell: f64) -> u16 {
        let value = decode_cell(&self.codes, cell);
        match &self.encoding {
            Encoding::Numeric(encoding) => encoding.find_bin(encoding.standardize(value)),
            Encoding::Text(_) if value.is_nan() => MISSING_BIN,
            Encoding::Text(levels) => {
                levels.binary_search(&(value as u64)).map_or(MISSING_BIN, |index| index as u16 + 1)
            }
        }
    }

    /// Whether a deserialized predictor meets the conditions of its fields.
    pub fn is_valid(&self) -> bool {
        match &self.encoding {
            Encoding::Numeric(NumericEncoding { scale, edges, scores, .. }) => {
                *scale > 0.0
                    && edges.len() + 2 <= MAX_BIN_COUNT
                    && edges.len() == scores.len()
                    && edges.is_sorted_by(|a, b| a < b)
                    && edges.iter().chain(scores).all(|number| number.is_finite())
            }
            Encoding::Text(levels) => levels.len() <= MAX_LEVEL_COUNT && levels.is_sorted(),
        }
    }
}

impl NumericEncoding {
    fn new(mut values: Vec<f64>, has_missing: bool) -> Option<Self> {
        values.sort_unstable_by(f64::total_cmp);
        let count = values.len();
        // Winsorizing bounds the effect of outliers, but makes a rare indicator constant.
        let compute_moments = |trimmed_count: usize| {
            let (low, high) = (*values.get(trimmed_count)?, values[count - 1 - trimmed_count]);
            let clamped = values.iter().map(|value| value.clamp(low, high));
            let mean = clamped.clone().sum::<f64>() / count as f64;
            let variance = clamped.map(|value| (value - mean).powi(2)).sum::<f64>() / count as f64;
            (low < high && variance.is_normal()).then(|| (mean, variance.sqrt()))
        };
        let (center, scale) = match compute_moments(count / 200).or_else(|| compute_moments(0)) {
            Some(moments) => moments,
            // A constant still separates its rows from the missing ones.
            None => (*values.first().filter(|&it| has_missing && *it == values[count - 1])?, 1.0),
        };
        let mut encoding = Self { center, scale, edges: vec![], scores: vec![], has_missing };
        for index in list_split_indices(&values) {
            let [below, above] = [index - 1, index].map(|it| encoding.standardize(values[it]));
            // An edge keeps 11 significant bits, too few to reproduce the value of a row.
            let edge = f32::from_bits(below.midpoint(above).to_bits() & !0x1fff);
            if edge.is_finite() && encoding.edges.last().is_none_or(|&last| last < edge) {
                encoding.edges.push(edge);
                encoding.scores.push(to_normal_score(index as f64 / count as f64) as f32);
            }
        }
        Some(encoding)
    }

    #[inline]
    pub fn standardize(&self, value: f64) -> f32 {
        ((value - self.center) / self.scale) as f32
    }

    #[inline]
    pub fn find_bin(&self, standardized: f32) -> u16 {
        let bin = 1 + self.edges.partition_point(|&edge| edge < standardized) as u16;
        if standardized.is_nan() { MISSING_BIN } else { bin }
    }
}

/// Returns the indices at which the sorted `values` are split: each change of value if there are
/// few, and otherwise the changes nearest to quantiles that are denser in the tails.
fn list_split_indices(values: &[f64]) -> Vec<usize> {
    let count = values.len();
    let changes = Vec::from_iter((1..count).filter(|&index| values[index - 1] < values[index]));
    let max_count = (count / MIN_LEVEL_SIZE).clamp(1, MAX_BIN_COUNT - 2);
    if changes.len() <= max_count {
        return changes;
    }
    let find_nearest_change = |number: usize| {
        let fraction = number as f64 / (max_count + 1) as f64;
        let smoothstep = fraction * fraction * (3.0 - 2.0 * fraction);
        let index = (count as f64 * fraction.midpoint(smoothstep)) as usize;
        let next = changes.partition_point(|&change| change < index).min(changes.len() - 1);
        std::cmp::min_by_key(changes[next.saturating_sub(1)], changes[next], |it| {
            it.abs_diff(index)
        })
    };
    (1..=max_count).map(find_nearest_change).collect()
}

/// Returns the ascending frequent ones of `hashes`, the labels among `row_count` rows.
fn list_levels(mut hashes: Vec<u64>, row_count: usize) -> Option<Vec<u64>> {
    hashes.sort_unstable();
    let runs = hashes.chunk_by(|a, b| a == b).filter(|run| run.len() >= MIN_LEVEL_SIZE);
    let mut runs: Vec<&[u64]> = runs.collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
    runs.truncate(MAX_LEVEL_COUNT);
    let covered_count: usize = runs.iter().map(|run| run.len()).sum();
    let is_free_text = 5 * covered_count < hashes.len();
    let mut levels = Vec::from_iter(runs.iter().map(|run| run[0]));
    levels.sort_unstable();
    (!is_free_text && runs.first()?.len() < row_count).then_some(levels)
}

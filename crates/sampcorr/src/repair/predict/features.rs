//! The predictors of some rows, in the forms that the linear model and the trees read.

use super::predictor::{Encoding, MISSING_BIN, NumericEncoding, Predictor, decode_cell};

/// Standardized values are clamped to this magnitude.
const MAX_TERM: f32 = 5.0;
/// The maximum distance of a normal score beyond that of the outermost edge.
const MAX_EXTRAPOLATION: f32 = 0.7;
/// With fewer edges, a predictor's normal scores add nothing to its standardized values.
const MIN_SCORED_EDGE_COUNT: usize = 3;

pub struct Features {
    pub row_count: usize,
    /// The columns of the linear model's design matrix, of which the first is constant.
    pub terms: Vec<Vec<f32>>,
    pub predictors: Vec<BinnedPredictor>,
}

pub struct BinnedPredictor {
    pub bins: Vec<u16>,
    pub bin_count: usize,
    /// A text predictor has no terms, but an effect for each bin.
    pub term_count: usize,
}

impl BinnedPredictor {
    pub fn is_text(&self) -> bool {
        self.term_count == 0
    }
}

impl Features {
    /// Creates the features of `row_count` rows, with no predictors.
    pub fn new(row_count: usize) -> Self {
        Self { row_count, terms: vec![vec![1.0; row_count]], predictors: Vec::new() }
    }

    /// Appends `predictor`, which has one of `cells` in each row.
    pub fn add_predictor(&mut self, predictor: &Predictor, cells: impl Iterator<Item = f64>) {
        let bins = match &predictor.encoding {
            Encoding::Text(_) => cells.map(|cell| predictor.find_bin(cell)).collect(),
            Encoding::Numeric(encoding) => {
                let standardize = |cell| encoding.standardize(decode_cell(&predictor.codes, cell));
                self.add_numeric_terms(encoding, &Vec::from_iter(cells.map(standardize)))
            }
        };
        let (bin_count, term_count) = (predictor.bin_count(), count_terms(predictor));
        self.predictors.push(BinnedPredictor { bins, bin_count, term_count });
    }

    /// Appends the terms of the standardized `values`, and returns their bins.
    fn add_numeric_terms(&mut self, encoding: &NumericEncoding, values: &[f32]) -> Vec<u16> {
        let NumericEncoding { edges, scores, has_missing, .. } = encoding;
        let bins = Vec::from_iter(values.iter().map(|&value| encoding.find_bin(value)));
        let bound = |term: f32| if term.is_nan() { 0.0 } else { term.clamp(-MAX_TERM, MAX_TERM) };
        self.terms.push(values.iter().copied().map(bound).collect());
        if edges.len() >= MIN_SCORED_EDGE_COUNT {
            let min_score = scores[0] - MAX_EXTRAPOLATION;
            let max_score = scores[scores.len() - 1] + MAX_EXTRAPOLATION;
            let interpolate_score = |(&value, &bin): (&f32, &u16)| {
                let high = usize::from(bin).clamp(2, edges.len()) - 1;
                let fraction = (value - edges[high - 1]) / (edges[high] - edges[high - 1]);
                let score = scores[high - 1] + fraction * (scores[high] - scores[high - 1]);
                if score.is_nan() { 0.0 } else { score.max(min_score).min(max_score) }
            };
            self.terms.push(values.iter().zip(&bins).map(interpolate_score).collect());
        }
        if *has_missing {
            self.terms.push(bins.iter().map(|&bin| f32::from(bin == MISSING_BIN)).collect());
        }
        bins
    }
}

/// Returns the number of columns that `predictor` has in the design matrix.
pub fn count_terms(predictor: &Predictor) -> usize {
    match &predictor.encoding {
        Encoding::Text(_) => 0,
        Encoding::Numeric(NumericEncoding { edges, has_missing, .. }) => {
            1 + usize::from(edges.len() >= MIN_SCORED_EDGE_COUNT) + usize::from(*has_missing)
        }
    }
}

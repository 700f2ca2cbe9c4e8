//! A plan's values and posteriors as ranks among its inliers, the scale on which predictors act.

use std::ops::Range;

use super::counter_rng::{mix_word, to_unit_interval};
use super::plan::Plan;
use super::posterior::Posterior;
use crate::repair::normal_score::to_normal_score;
use crate::repair::sketch::{EmpiricalDistribution, WeightedBin};

/// A posterior with more bins is divided into about this many segments.
const MAX_SEGMENT_COUNT: usize = 64;
/// Adjacent segments merge if their probabilities per unit of rank differ by less than this factor.
const MAX_DENSITY_RATIO: f64 = 1.03;
/// A value that no inlier has is given an interval of ranks of this width.
const MIN_RANK_WIDTH: f64 = 1e-5;

/// The inliers of a plan, and its posteriors in their terms.
#[derive(Clone, Debug)]
pub(crate) struct Ranking {
    /// The inliers that the local stage leaves, and those that it moves. Their bins may overlap.
    inliers: [EmpiricalDistribution; 2],
    posteriors: Vec<RankedPosterior>,
    /// A hash of the column's histogram, which tells the plans of different groups apart.
    pub fingerprint: u64,
}

#[derive(Clone, Debug)]
struct RankedPosterior {
    distribution: EmpiricalDistribution,
    segments: Vec<Segment>,
}

/// A part of a posterior that is spread evenly over an interval of ranks.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub ranks: RankInterval,
    pub probability_below: f64,
    pub probability: f64,
}

/// An interval within 0 to 1 that is not empty.
#[derive(Clone, Debug)]
pub(crate) struct RankInterval {
    pub start: f64,
    pub width: f64,
    /// The normal scores of its ends.
    pub normal_scores: [f64; 2],
}

impl RankInterval {
    pub fn new(ranks: Range<f64>) -> Self {
        let width = (ranks.end - ranks.start).clamp(MIN_RANK_WIDTH, 1.0);
        let start = (ranks.start.midpoint(ranks.end) - 0.5 * width).clamp(0.0, 1.0 - width);
        Self { start, width, normal_scores: [start, start + width].map(to_normal_score) }
    }
}

impl Plan {
    pub(crate) fn get_ranking(&self) -> &Ranking {
        self.ranking.get_or_init(|| Ranking::new(self))
    }

    /// Returns the inlier that a row with this `value` stands for, or `None` if the row is
    /// contaminated. Over uniform values of `word`, the results follow the [`Ranking`]'s inliers.
    pub(crate) fn draw_inlier(&self, value: f64, word: u64) -> Option<f64> {
        let (local, next_word) = (self.local_stage.get(value), mix_word(word));
        let value = match self.posteriors.get(local.posterior_index) {
            _ if !value.is_finite() || local.is_unseen => return None,
            Some(_) if local.contamination_probability > 0.0 => return None,
            Some(posterior) if to_unit_interval(word) < local.resample_probability => {
                posterior.sample(mix_word(next_word))
            }
            Some(_) => value,
            None => self.replace_value(value).filter(|value| value.is_finite())?,
        };
        let fraction = self.get_inlier_fraction(value, local.resample_probability > 0.0);
        (to_unit_interval(next_word) < fraction).then_some(value)
    }

    /// Whether `value` is a cap whose rows are spread over the tail beyond it.
    pub(crate) fn is_cap(&self, value: f64) -> bool {
        self.global_stage.get(value).is_frozen
            && self.local_stage.get(value).resample_probability > 0.0
    }

    /// Returns the fraction of the rows at `value` that are inliers. A frozen value has none, unless
    /// its rows `are_transported`, as those at and beyond a cap are.
    fn get_inlier_fraction(&self, value: f64, are_transported: bool) -> f64 {
        let global = self.global_stage.get(value);
        if global.is_frozen && !are_transported {
            0.0
        } else {
            1.0 - global.contamination_probability
        }
    }

    /// Returns the inliers that the local stage leaves, and those that it moves.
    pub(super) fn list_inliers(&self) -> [Vec<WeightedBin>; 2] {
        let mut moved_weights = vec![0.0; self.posteriors.len()];
        let keep_bin = |bin: &WeightedBin| {
            let local = self.local_stage.get(bin.midpoint());
            let probability = local.resample_probability;
            if let Some(weight) = moved_weights.get_mut(local.posterior_index) {
                *weight += probability * bin.weight;
            }
            let fraction = self.get_inlier_fraction(bin.midpoint(), probability > 0.0);
            bin.scale_weight((1.0 - probability) * fraction)
        };
        let kept = self.column.bins().iter().map(keep_bin).collect();
        let moved = self.posteriors.iter().zip(moved_weights).filter(|it| it.1 > 0.0);
        let moved = moved.flat_map(|(posterior, weight)| {
            let get_weight =
                move |bin: &WeightedBin| weight * self.get_inlier_fraction(bin.midpoint(), true);
            posterior.bins().iter().map(move |bin| bin.scale_weight(get_weight(bin)))
        });
        [kept, moved.collect()]
    }
}

impl Ranking {
    fn new(plan: &Plan) -> Self {
        let inliers = plan.list_inliers().map(EmpiricalDistribution::from);
        let fingerprint = super::plan::derive_key(&plan.column, 0);
        let mut ranking = Self { inliers, posteriors: Vec::new(), fingerprint };
        ranking.posteriors = plan.posteriors.iter().map(|it| ranking.rank_posterior(it)).collect();
        ranking
    }

    /// Returns the fractions of the inliers that lie below `value`, and at or below it.
    pub fn find_ranks(&self, value: f64) -> Range<f64> {
        self.find_rank(value)..self.find_rank(value.next_up())
    }

    /// The segments of the plan's posterior at `posterior_index`, in ascending order.
    pub fn get_segments(&self, posterior_index: usize) -> &[Segment] {
        &self.posteriors[posterior_index].segments
    }

    /// Returns the value with `probability` below it in `posterior`, which has `posterior_index`.
    pub fn compute_quantile(
        &self,
        posterior_index: usize,
        posterior: &Posterior,
        probability: f64,
    ) -> f64 {
        let distribution = &self.posteriors[posterior_index].distribution;
        let (bins, rank) = (distribution.bins(), probability * distribution.total_weight());
        let index = distribution.find_bin_at_rank(rank, 0..bins.len() - 1);
        let get_fraction = || (rank - distribution.weight_before(index)) / bins[index].weight;
        posterior.interpolate(&bins[index], || get_fraction().clamp(0.0, 1.0))
    }

    fn find_rank(&self, edge: f64) -> f64 {
        let below: f64 = self.inliers.iter().map(|part| part.weight_below(edge)).sum();
        let total: f64 = self.inliers.iter().map(EmpiricalDistribution::total_weight).sum();
        below / total.max(f64::MIN_POSITIVE)
    }

    fn rank_posterior(&self, posterior: &Posterior) -> RankedPosterior {
        let distribution = EmpiricalDistribution::from(posterior.bins().to_vec());
        let bins = distribution.bins();
        let min_probability = match bins.len() > MAX_SEGMENT_COUNT {
            true => 1.0 / MAX_SEGMENT_COUNT as f64,
            false => 0.0,
        };
        let (mut parts, mut first) = (Vec::<(Range<f64>, f64)>::new(), 0);
        for last in 0..bins.len() {
            let probability = distribution.weight_of_bins(first..last + 1);
            if probability <= min_probability && last + 1 < bins.len() {
                continue;
            }
            let ranks = self.find_rank(bins[first].low)..self.find_rank(bins[last].high.next_up());
            first = last + 1;
            match parts.last_mut() {
                Some(previous) if is_continuation(previous, &ranks, probability) => {
                    *previous = (previous.0.start..ranks.end, previous.1 + probability);
                }
                _ => parts.push((ranks, probability)),
            }
        }
        let mut total = 0.0;
        let create_segment = |(ranks, probability)| {
            total += probability;
            let probability_below = total - probability;
            Segment { ranks: RankInterval::new(ranks), probability_below, probability }
        };
        let segments = parts.into_iter().filter(|part| part.1 > 0.0).map(create_segment).collect();
        RankedPosterior { distribution, segments }
    }
}

/// Whether `probability` on `ranks` adjoins the `previous` part and has about the same density.
fn is_continuation(previous: &(Range<f64>, f64), ranks: &Range<f64>, probability: f64) -> bool {
    let (width, previous_width) = (ranks.end - ranks.start, previous.0.end - previous.0.start);
    let ratio = probability * previous_width / (previous.1 * width);
    (ranks.start - previous.0.end).abs() <= (MAX_DENSITY_RATIO - 1.0) * width
        && (1.0 / MAX_DENSITY_RATIO..MAX_DENSITY_RATIO).contains(&ratio)
}

//! Survey weights: the number of members of the population for which each row stands.
//!
//! Findings and their sizes are those of the rows. The weights only remove findings that the
//! sampling design explains, and make the drawn values follow the population.

use super::target::{Target, Transport};
use super::{EmpiricalDistribution, WeightedBin};

/// The lower bound on the relative weight of a bin, which keeps rows of weight 0 in every plan.
const MIN_RELATIVE_WEIGHT: f64 = 1e-9;

/// The survey weights of the rows of a column.
#[derive(Clone, Debug, Default)]
pub struct SurveyWeights {
    /// The sum of the weights at each value, in any unit. Its bins may overlap.
    pub distribution: EmpiricalDistribution,
    /// The sum of the squares of the weights.
    pub square_sum: f64,
}

/// The rows of a column, and their weights in the same bins.
#[derive(Clone, Debug)]
pub(crate) struct Weighting {
    rows: EmpiricalDistribution,
    /// Has the total of `rows`.
    weighted: EmpiricalDistribution,
    /// Kish's effective sample size as a fraction of the number of rows.
    efficiency: f64,
}

impl Weighting {
    /// Matches `weights` to the `rows` of the same column. Returns `None` if all weights are 0.
    pub fn new(rows: &EmpiricalDistribution, weights: &SurveyWeights) -> Option<Self> {
        let total = Some(weights.distribution.total_weight()).filter(|&total| total > 0.0)?;
        let (bins, scale) = (rows.bins(), rows.total_weight() / total);
        let mut sums = vec![0.0; bins.len()];
        for weighted in weights.distribution.bins() {
            let start = rows.find_bin_index(weighted.low);
            let end =
                start + rows.get_overlapping_bins(weighted.low..weighted.high.next_up()).len();
            let mean_weight = weighted.weight * scale / rows.weight_of_bins(start..end);
            (start..end).for_each(|index| sums[index] += mean_weight * bins[index].weight);
        }
        let weigh_bin = |(bin, sum): (&WeightedBin, f64)| WeightedBin {
            weight: sum.max(MIN_RELATIVE_WEIGHT * bin.weight),
            ..*bin
        };
        let weighted = bins.iter().zip(sums).map(weigh_bin).collect();
        let efficiency = (total / weights.square_sum / scale).min(1.0);
        Some(Self { rows: rows.clone(), weighted, efficiency })
    }

    /// Returns `column`, whose bins hold some of the rows, with each row weighted. The mean weight of
    /// all rows is 1.
    pub fn weigh_column(&self, column: &EmpiricalDistribution) -> EmpiricalDistribution {
        column.bins().iter().map(|bin| bin.scale_weight(self.get_mean_weight(bin))).collect()
    }

    /// Returns an unweighted sample that has the distribution and the precision of the weighted
    /// `column`: a systematic sample of Kish's effective size.
    pub fn resample_column(&self, column: &EmpiricalDistribution) -> EmpiricalDistribution {
        let round_bin = |remainder: &mut f64, bin: &WeightedBin| {
            let count = *remainder + bin.weight * self.efficiency;
            *remainder = count.fract();
            Some(WeightedBin { weight: count.floor(), ..*bin })
        };
        self.weigh_column(column).bins().iter().scan(0.5, round_bin).collect()
    }

    /// Returns the target for the [weighted column](Self::weigh_column) that moves the same rows to
    /// the same values as the transports of `target` do.
    pub fn weigh_target(&self, target: Target) -> Target {
        let weigh_transport = |transport: &Transport| {
            let mut weighted = Transport::default();
            for (source, parts) in transport.match_sources() {
                let weight = self.get_mean_weight(source);
                weighted.sources.push(source.scale_weight(weight));
                weighted.destinations.extend(parts.iter().map(|part| part.scale_weight(weight)));
            }
            weighted.destinations = WeightedBin::sort_and_merge(weighted.destinations);
            weighted
        };
        Target { transports: target.transports.iter().map(weigh_transport).collect(), ..target }
    }

    /// Returns the mean weight of the rows in the interval of `bin`, or 1 if there are none.
    fn get_mean_weight(&self, bin: &WeightedBin) -> f64 {
        // Differences of prefix sums would lose the smallest weights.
        let [row_count, weight] = [&self.rows, &self.weighted].map(|column| {
            let bins = column.get_overlapping_bins(bin.low..bin.high.next_up());
            bins.iter().map(|bin| bin.weight).sum::<f64>()
        });
        if row_count > 0.0 { weight / row_count } else { 1.0 }
    }
}

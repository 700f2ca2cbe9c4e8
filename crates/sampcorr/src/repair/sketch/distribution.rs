//! Sorted weighted bins with prefix sums.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::WeightedBin;
use super::tally::Tally;

/// The summary statistics that a repair may change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// The mean.
    pub mean: f64,
    /// The median.
    pub median: f64,
    /// The standard deviation, with divisor n − 1.
    pub sd: f64,
    /// Whipple's index, if the values can be ages: five times the percentage of those from 23 to
    /// 62 that end in 0 or 5. It is 100 without heaping, and at most 500.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whipple: Option<f64>,
}

/// The distribution of a column, as weighted bins in ascending order.
///
/// Statistics and histograms need only the order. Lookups by value also need disjoint bins.
#[derive(Clone, Debug)]
pub struct EmpiricalDistribution {
    /// Shared by clones and slices.
    storage: Arc<BinStorage>,
    bin_range: Range<usize>,
}

#[derive(Debug)]
struct BinStorage {
    bins: Vec<WeightedBin>,
    /// The weight before each bin, and then the total.
    prefix_sums: Vec<f64>,
    /// The runs of bins that are not singletons. A continuous column has few.
    repeated_ranges: Vec<Range<usize>>,
}

impl From<Vec<WeightedBin>> for EmpiricalDistribution {
    /// Sorts `bins`, and sums those with equal intervals.
    fn from(bins: Vec<WeightedBin>) -> Self {
        let mut bins = WeightedBin::sort_and_merge(bins);
        bins.shrink_to_fit();
        let mut prefix_sums = Vec::with_capacity(bins.len() + 1);
        let (mut total, mut repeated_ranges) = (0.0, Vec::<Range<usize>>::new());
        for (index, bin) in bins.iter().enumerate() {
            prefix_sums.push(total);
            total += bin.weight;
            match repeated_ranges.last_mut() {
                _ if bin.is_singleton() => {}
                Some(range) if range.end == index => range.end += 1,
                _ => repeated_ranges.push(index..index + 1),
            }
        }
        prefix_sums.push(total);
        let bin_range = 0..bins.len();
        Self { storage: BinStorage { bins, prefix_sums, repeated_ranges }.into(), bin_range }
    }
}

impl FromIterator<WeightedBin> for EmpiricalDistribution {
    fn from_iter<I: IntoIterator<Item = WeightedBin>>(bins: I) -> Self {
        Vec::from_iter(bins).into()
    }
}

impl From<&Tally> for EmpiricalDistribution {
    fn from(tally: &Tally) -> Self {
        tally.to_weighted_bins().into()
    }
}

impl Default for EmpiricalDistribution {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl EmpiricalDistribution {
    /// Returns the distribution after the rows of `removed` are replaced by those of `added`.
    pub fn apply_changes(&self, removed: &Tally, added: &Tally) -> Self {
        let removed = removed.to_weighted_bins().into_iter().map(|bin| bin.scale_weight(-1.0));
        self.bins().iter().copied().chain(removed).chain(added.to_weighted_bins()).collect()
    }

    /// The bins, in ascending order.
    pub fn bins(&self) -> &[WeightedBin] {
        &self.storage.bins[self.bin_range.clone()]
    }

    /// The number of rows.
    pub fn total_weight(&self) -> f64 {
        self.weight_before(self.bin_range.len())
    }

    /// The value with the fraction `probability` of the weight below it; NaN if there are no rows.
    pub fn quantile(&self, probability: f64) -> f64 {
        self.find_value_at_rank(probability * self.total_weight(), 0..self.bins().len())
    }

    /// Returns the weight in each interval between consecutive `edges`, lower edge included.
    pub fn compute_histogram(&self, edges: &[f64]) -> Vec<f64> {
        let mut weights = vec![0.0; edges.len().saturating_sub(1)];
        let mut first = 0;
        for bin in self.bins() {
            while first > 0 && edges[first] > bin.low {
                first -= 1;
            }
            while first < weights.len() && edges[first + 1] <= bin.low {
                first += 1;
            }
            for index in (first..weights.len()).take_while(|&index| edges[index] <= bin.high) {
                let fraction =
                    bin.fraction_below(edges[index + 1]) - bin.fraction_below(edges[index]);
                weights[index] += bin.weight * fraction;
            }
        }
        weights
    }

    /// Returns the summary statistics, or `None` if there are no rows.
    pub fn compute_summary(&self) -> Option<Summary> {
        let total = self.total_weight();
        if total <= 0.0 {
            return None;
        }
        let compute_mean = |transform: &dyn Fn(f64) -> f64| -> f64 {
            self.bins().iter().map(|bin| bin.weight / total * transform(bin.midpoint())).sum()
        };
        let offset = 0.25 / total;
        let median = self.quantile(0.5 - offset).midpoint(self.quantile(0.5 + offset));
        // Codes such as 1e308 would overflow; a power of two scales them down without rounding.
        let (min, max) = self.range()?;
        let unit = if min.abs().max(max.abs()) > 1e150 { 2f64.powi(600) } else { 1.0 };
        let mean = median / unit + compute_mean(&|x| x / unit - median / unit);
        let variance = compute_mean(&|x| (x / unit - mean).powi(2)).max(0.0);
        let sd = (unit * (variance * total / (total - 1.0).max(1.0)).sqrt()).min(f64::MAX);
        Some(Summary { mean: unit * mean, median, sd, whipple: self.compute_whipple_index() })
    }

    fn compute_whipple_index(&self) -> Option<f64> {
        let count_multiples = |range: Range<f64>, base: f64| -> f64 {
            let bins = self.bins()[self.find_bins_centred_in(range)].iter();
            bins.filter(|bin| bin.is_point() && bin.low % base == 0.0).map(|bin| bin.weight).sum()
        };
        let spans_working_ages = self.quantile(0.0) <= 25.0 && self.quantile(1.0) >= 60.0;
        let adult_count = if spans_working_ages { count_multiples(23.0..63.0, 1.0) } else { 0.0 };
        let can_be_ages = adult_count > 0.2 * self.total_weight()
            && count_multiples(0.0..125.0, 1.0) > 0.8 * self.total_weight();
        can_be_ages.then(|| 500.0 * count_multiples(23.0..63.0, 5.0) / adult_count)
    }

    /// The value in `bin_range` with `rank` of the total weight below it; NaN if the range is empty.
    pub(crate) fn find_value_at_rank(&self, rank: f64, bin_range: Range<usize>) -> f64 {
        let Some(last) = bin_range.clone().last() else { return f64::NAN };
        let index = self.find_bin_at_rank(rank, bin_range).min(last);
        let (bin, weight_before) = (self.bins()[index], self.weight_before(index));
        bin.low + (bin.high - bin.low) * ((rank - weight_before) / bin.weight).clamp(0.0, 1.0)
    }

    /// The first index in `bin_range` whose cumulative weight reaches `rank`, or else its end.
    pub(crate) fn find_bin_at_rank(&self, rank: f64, bin_range: Range<usize>) -> usize {
        let prefix_sums = &self.storage.prefix_sums[self.bin_range.start..];
        let cumulative = &prefix_sums[bin_range.start + 1..bin_range.end + 1];
        bin_range.start + cumulative.partition_point(|&sum| sum - prefix_sums[0] < rank)
    }

    /// Iterates the bins that are not singletons, with their indices.
    pub(crate) fn iter_repeated_bins(&self) -> impl Iterator<Item = (usize, &WeightedBin)> {
        let Range { start, end } = self.bin_range;
        let ranges = self.storage.repeated_ranges.iter();
        let indices = ranges.flat_map(move |range| range.start.max(start)..range.end.min(end));
        indices.map(move |index| (index - start, &self.storage.bins[index]))
    }

    /// Whether every bin is a single value.
    pub(crate) fn is_exact(&self) -> bool {
        self.iter_repeated_bins().all(|(_, bin)| bin.is_point())
    }

    pub(crate) fn slice(&self, bin_range: Range<usize>) -> Self {
        let start = self.bin_range.start;
        let bin_range = start + bin_range.start..start + bin_range.end;
        Self { storage: self.storage.clone(), bin_range }
    }

    pub(crate) fn weight_before(&self, index: usize) -> f64 {
        self.weight_of_bins(0..index)
    }

    pub(crate) fn weight_of_bins(&self, bin_range: Range<usize>) -> f64 {
        let prefix_sums = &self.storage.prefix_sums[self.bin_range.start..];
        prefix_sums[bin_range.end] - prefix_sums[bin_range.start]
    }

    /// The indices of the bins whose midpoints lie in `interval`.
    pub(crate) fn find_bins_centred_in(&self, interval: Range<f64>) -> Range<usize> {
        let count_below = |edge| self.bins().partition_point(|bin| bin.midpoint() < edge);
        count_below(interval.start)..count_below(interval.end)
    }

    /// The minimum and the maximum.
    pub(crate) fn range(&self) -> Option<(f64, f64)> {
        Some((self.bins().first()?.low, self.bins().last()?.high))
    }

    /// The index of the first bin that is not entirely below `value`.
    pub(crate) fn find_bin_index(&self, value: f64) -> usize {
        self.bins().partition_point(|bin| bin.high < value)
    }

    pub(crate) fn get_overlapping_bins(&self, interval: Range<f64>) -> &[WeightedBin] {
        let bins = &self.bins()[self.find_bin_index(interval.start)..];
        &bins[..bins.partition_point(|bin| bin.low < interval.end)]
    }

    pub(crate) fn weight_in(&self, interval: Range<f64>) -> f64 {
        (self.weight_below(interval.end) - self.weight_below(interval.start)).max(0.0)
    }

    pub(crate) fn weight_below(&self, edge: f64) -> f64 {
        let index = self.find_bin_index(edge);
        let partial = self.bins().get(index).map(|bin| bin.weight * bin.fraction_below(edge));
        self.weight_before(index) + partial.unwrap_or(0.0)
    }

    /// The weight on exactly `value`; `None` if it lies in a bin that is not a single value.
    pub(crate) fn weight_at(&self, value: f64) -> Option<f64> {
        self.bins().get(self.find_bin_index(value)).map_or(Some(0.0), |bin| bin.weight_at(value))
    }
}

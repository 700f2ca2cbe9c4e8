//! A closed interval with a weight.

/// A weight on one value, or spread uniformly over a closed interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WeightedBin {
    /// The lower end.
    pub low: f64,
    /// The upper end; equal to `low` for a single value.
    pub high: f64,
    /// The number of rows, which may be fractional.
    pub weight: f64,
}

impl WeightedBin {
    /// Returns the same interval with its weight multiplied by `factor`.
    pub fn scale_weight(self, factor: f64) -> Self {
        Self { weight: self.weight * factor, ..self }
    }

    pub(crate) fn from_point(value: f64, weight: f64) -> Self {
        Self { low: value, high: value, weight }
    }

    pub(crate) fn is_point(&self) -> bool {
        self.low == self.high
    }

    /// Whether the bin is exactly one row on one value.
    pub(crate) fn is_singleton(&self) -> bool {
        self.is_point() & (self.weight == 1.0)
    }

    pub(crate) fn midpoint(&self) -> f64 {
        self.low + 0.5 * (self.high - self.low)
    }

    /// Sorts `bins`, sums the weights of those with equal intervals, and removes empty ones.
    pub(crate) fn sort_and_merge(mut bins: Vec<Self>) -> Vec<Self> {
        if !bins.is_sorted_by(|a, b| a.high <= b.low) {
            bins.sort_by(|a, b| a.midpoint().total_cmp(&b.midpoint()));
        }
        bins.dedup_by(|next, retained| {
            let is_duplicate = (next.low, next.high) == (retained.low, retained.high);
            retained.weight += if is_duplicate { next.weight } else { 0.0 };
            is_duplicate
        });
        bins.retain(|bin| bin.weight != 0.0);
        bins
    }

    /// The weight on `value`, which must not exceed `high`; `None` if an interval contains it.
    pub(crate) fn weight_at(&self, value: f64) -> Option<f64> {
        if value < self.low { Some(0.0) } else { self.is_point().then_some(self.weight) }
    }

    /// The fraction of the weight that lies below `edge`.
    pub(crate) fn fraction_below(&self, edge: f64) -> f64 {
        match edge {
            _ if edge <= self.low => 0.0,
            _ if edge > self.high => 1.0,
            _ => (edge - self.low) / (self.high - self.low),
        }
    }
}

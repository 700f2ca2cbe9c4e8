//! A plan's effect on a frequency table or a distribution, without random draws.

use std::collections::BTreeMap;

use super::Plan;
use crate::repair::sketch::{EmpiricalDistribution, WeightedBin, to_ordered_key};

impl Plan {
    /// Returns the repaired frequency `table`, sorted, with each value once and the same total
    /// apart from blanked rows. Each value loses its expected number of rows, rounded.
    pub fn redistribute(&self, table: &[(f64, u64)]) -> Vec<(f64, u64)> {
        let mut counts = BTreeMap::new();
        let add_row = |counts: &mut BTreeMap<u64, (f64, u64)>, &(value, count): &(f64, u64)| {
            counts.entry(to_ordered_key(value)).or_insert((value, 0)).1 += count;
        };
        let (unseen, seen): (Vec<_>, Vec<_>) = table.iter().partition(|row| self.is_unseen(row.0));
        let (replaced, seen): (Vec<_>, Vec<_>) =
            seen.into_iter().partition(|row: &(f64, u64)| self.replace_value(row.0).is_some());
        seen.iter().for_each(|row| add_row(&mut counts, row));
        for stage in [&self.local_stage, &self.global_stage] {
            let (mut moved_counts, mut carry) = (vec![0; self.posteriors.len()], 0.5);
            for (value, count) in counts.values_mut() {
                let transition = stage.get(*value);
                let probability = transition.resample_probability;
                if probability > 0.0 {
                    let expected = probability * *count as f64 + carry;
                    let moved =
                        if probability < 1.0 { (expected as u64).min(*count) } else { *count };
                    carry = (expected - moved as f64).clamp(0.0, 1.0);
                    *count -= moved;
                    moved_counts[transition.posterior_index] += moved;
                }
            }
            for (posterior, moved) in self.posteriors.iter().zip(moved_counts) {
                posterior.apportion_rows(moved).iter().for_each(|row| add_row(&mut counts, row));
            }
        }
        unseen.iter().for_each(|row| add_row(&mut counts, row));
        for (value, count) in replaced {
            if let Some(value) = self.replace_value(value).filter(|value| !value.is_nan()) {
                add_row(&mut counts, &(value, count));
            }
        }
        counts.into_values().collect()
    }

    /// Returns `column` with each row weighted by its [`Rule::weight`](super::Rule::weight).
    pub fn apply_weights(&self, column: &EmpiricalDistribution) -> EmpiricalDistribution {
        column
            .bins()
            .iter()
            .map(|bin| bin.scale_weight(self.get_rule(bin.midpoint()).weight()))
            .collect()
    }

    /// Returns the expected distribution of `column` after the repair.
    pub fn compute_expected_distribution(
        &self,
        column: &EmpiricalDistribution,
    ) -> EmpiricalDistribution {
        let (unseen, mut bins): (Vec<WeightedBin>, Vec<WeightedBin>) =
            column.bins().iter().partition(|bin| self.is_unseen(bin.midpoint()));
        let replace_bin = |bin: &WeightedBin| {
            let [low, high] = [bin.low, bin.high].map(|end| self.replace_value(end));
            Some(WeightedBin { low: low?, high: high?, ..*bin }).filter(|bin| !bin.low.is_nan())
        };
        let replaced = bins.extract_if(.., |bin| self.replace_value(bin.midpoint()).is_some());
        let replaced: Vec<_> = replaced.filter_map(|bin| replace_bin(&bin)).collect();
        for stage in [&self.local_stage, &self.global_stage] {
            let mut moved_weights = vec![0.0; self.posteriors.len()];
            for bin in &mut bins {
                let transition = stage.get(bin.midpoint());
                moved_weights[transition.posterior_index] +=
                    bin.weight * transition.resample_probability;
                bin.weight *= 1.0 - transition.resample_probability;
            }
            for (posterior, moved) in self.posteriors.iter().zip(moved_weights) {
                bins.extend(posterior.bins().iter().map(|bin| bin.scale_weight(moved)));
            }
        }
        bins.into_iter().chain(unseen).chain(replaced).collect()
    }

    fn is_unseen(&self, value: f64) -> bool {
        self.local_stage.get(value).is_unseen
    }
}

//! The component of the heaping model for one base: its multiples and their rounding windows.

use super::Bases;
use super::lattice::{Heap, Lattice};
use crate::repair::{Finding, Kind};

/// The total window count from which the rounded fraction on one side of a heap is estimated.
const MIN_NEIGHBOUR_ROW_COUNT: f64 = 30.0;
/// The maximum number of multiples on one side of a heap from which it is estimated.
const MAX_NEIGHBOUR_COUNT: usize = 24;
/// The number of multiples from which the odds of rounding at an end are estimated.
const END_NEIGHBOUR_COUNT: usize = 2;
/// The rounded rows that both adjacent heaps need to give a trend within a window.
const MIN_TREND_ROW_COUNT: f64 = 200.0;

/// The multiple to which a value is rounded.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RoundingRule {
    /// The nearest one. Half of the ties are rounded in each direction.
    TiesSplit,
    /// The nearest one, and the larger in a tie.
    TiesUp,
    /// The nearest one, and the even multiple in a tie.
    TiesToEven,
    /// The largest one that does not exceed the value.
    Down,
}

/// The rounding to one base.
pub(super) struct BaseComponent {
    /// The index of the base among the model's.
    pub base_index: usize,
    /// The base, in units.
    pub size: i64,
    /// The number of sites between consecutive multiples.
    pub period: usize,
    pub rule: RoundingRule,
    pub multiples: Vec<Multiple>,
    /// The estimated log-likelihood that the component gains.
    pub gain: f64,
    /// The coefficient of variation of the rounded fraction among the multiples.
    pub variation: f64,
}

pub(super) struct Multiple {
    pub site_index: usize,
    pub heap: Heap,
    /// The smoothed count of the sites that round to this multiple.
    pub window_count: f64,
    /// The count at this multiple that the density and the smaller bases explain.
    pub baseline_count: f64,
    /// The estimated number of rows that were rounded to this multiple.
    pub rounded_count: f64,
    /// The rows rounded to any base that the other multiples predict, if the component owns this one.
    pub predicted_count: f64,
    /// The variance of that prediction.
    pub predicted_variance: f64,
}

impl BaseComponent {
    /// Creates the component of the base at `base_index` of `bases`, with no rounded rows.
    pub fn new(lattice: &Lattice, bases: &Bases, base_index: usize) -> Self {
        let size = bases.sizes[base_index];
        let sites = lattice.sites.iter().enumerate();
        let multiples = sites
            .filter_map(|(site_index, site)| Some((site_index, site.heap?)))
            .filter(|(_, heap)| heap.units % size == 0)
            .map(|(site_index, heap)| Multiple {
                site_index,
                heap,
                window_count: 0.0,
                baseline_count: 0.0,
                rounded_count: 0.0,
                predicted_count: 0.0,
                predicted_variance: 0.0,
            })
            .collect();
        let period = lattice.periods[base_index];
        Self {
            base_index,
            size,
            period,
            rule: RoundingRule::TiesSplit,
            multiples,
            gain: 0.0,
            variation: 0.0,
        }
    }

    /// Returns `true` if no larger base divides `multiple`.
    pub fn owns(&self, multiple: &Multiple) -> bool {
        multiple.heap.base_index == self.base_index
    }

    pub fn sum_rounded_counts(&self) -> f64 {
        self.multiples.iter().map(|multiple| multiple.rounded_count).sum()
    }

    /// Yields the index of each site that rounds to `multiple`, and the fraction of it that does.
    fn iter_window(
        &self,
        multiple: &Multiple,
        rule: RoundingRule,
        site_count: usize,
    ) -> impl Iterator<Item = (usize, f64)> + use<> {
        let even_fraction = f64::from(u8::from(multiple.heap.units / self.size % 2 == 0));
        let (radius, has_ties) = (self.period / 2, self.period.is_multiple_of(2));
        let ((below, above), (lower_fraction, upper_fraction)) = match rule {
            RoundingRule::Down => ((0, self.period - 1), (1.0, 1.0)),
            _ if !has_ties => ((radius, radius), (1.0, 1.0)),
            RoundingRule::TiesSplit => ((radius, radius), (0.5, 0.5)),
            RoundingRule::TiesUp => ((radius, radius), (1.0, 0.0)),
            RoundingRule::TiesToEven => ((radius, radius), (even_fraction, even_fraction)),
        };
        let centre = multiple.site_index;
        (centre.saturating_sub(below)..site_count.min(centre + above + 1)).map(move |i| match i {
            _ if i + below == centre => (i, lower_fraction),
            _ if i == centre + above => (i, upper_fraction),
            _ => (i, 1.0),
        })
    }

    /// Sums the `counts` of the sites that round to `multiple` under `rule`.
    pub fn sum_window(&self, multiple: &Multiple, rule: RoundingRule, counts: &[f64]) -> f64 {
        let window = self.iter_window(multiple, rule, counts.len());
        window.map(|(i, fraction)| fraction * counts[i]).sum()
    }

    /// Adds to `changes` the transfer of each multiple's rounded rows to the sites of its window,
    /// in proportion to their `weights`.
    pub fn redistribute_rows(&self, weights: &[f64], changes: &mut [f64]) {
        for (k, multiple) in
            self.multiples.iter().enumerate().filter(|(_, m)| m.rounded_count > 0.0)
        {
            // The window of the first or last multiple is truncated, which biases its fraction.
            let fraction_at = |k: usize| {
                let is_interior = (1..self.multiples.len() - 1).contains(&k);
                let neighbour = self.multiples.get(k).filter(|_| is_interior)?;
                (neighbour.rounded_count > MIN_TREND_ROW_COUNT)
                    .then(|| neighbour.rounded_count / neighbour.window_count)
            };
            let neighbour_fractions = fraction_at(k.wrapping_sub(1)).zip(fraction_at(k + 1));
            let slope =
                neighbour_fractions.map_or(0.0, |(a, b)| (b - a) / (a + b)) / self.period as f64;
            let iter_weights = || {
                let to_weight = move |(i, fraction): (usize, f64)| {
                    let offset = i as f64 - multiple.site_index as f64;
                    (i, fraction * weights[i] * (1.0 + slope * offset))
                };
                self.iter_window(multiple, self.rule, weights.len()).map(to_weight)
            };
            let total_weight: f64 = iter_weights().map(|(_, weight)| weight).sum();
            if total_weight > 0.0 {
                changes[multiple.site_index] -= multiple.rounded_count;
                iter_weights().for_each(|(i, weight)| {
                    changes[i] += multiple.rounded_count * weight / total_weight
                });
            }
        }
    }

    /// Yields the rounded fraction on each side of the multiple at `index`, estimated from the
    /// nearest multiples that no larger base divides. A side without rows is omitted.
    pub fn iter_neighbour_fractions(&self, index: usize) -> impl Iterator<Item = f64> + use<> {
        let estimate_fraction = |neighbours: &mut dyn Iterator<Item = &Multiple>| {
            let (mut rounded_count, mut window_count) = (0.0, 0.0);
            for neighbour in neighbours.take(MAX_NEIGHBOUR_COUNT).filter(|m| self.owns(m)) {
                rounded_count += neighbour.rounded_count;
                window_count += neighbour.window_count;
                if window_count >= MIN_NEIGHBOUR_ROW_COUNT {
                    break;
                }
            }
            (window_count > 1.0).then(|| (rounded_count / window_count).clamp(0.0, 1.0))
        };
        let below = estimate_fraction(&mut self.multiples[..index].iter().rev());
        let above = estimate_fraction(&mut self.multiples[index + 1..].iter());
        [below, above].into_iter().flatten()
    }

    /// Predicts the rounded count of the first or last multiple, at `index`, from the `unrounded`
    /// counts and the odds of rounding at the nearest multiples that no larger base divides.
    pub fn predict_end_count(&self, index: usize, unrounded: &[f64]) -> Option<f64> {
        let sum_window = |multiple| self.sum_window(multiple, self.rule, unrounded);
        let inner = (1..self.multiples.len()).map(|k| &self.multiples[index.abs_diff(k)]);
        let (rounded_count, window_count) = (inner.filter(|multiple| self.owns(multiple)))
            .take(END_NEIGHBOUR_COUNT)
            .fold((0.0, 0.0), |sum, it| (sum.0 + it.rounded_count, sum.1 + sum_window(it)));
        (window_count > 0.0)
            .then(|| rounded_count / window_count * sum_window(&self.multiples[index]))
    }

    /// Returns `None` if no rows were rounded to the base.
    pub fn build_finding(&self, bases: &Bases) -> Option<Finding> {
        let mut heaped_values =
            self.multiples.iter().filter(|m| m.rounded_count > 0.0).map(|m| m.heap.value);
        let from = heaped_values.next()?;
        let range = (from, heaped_values.next_back().unwrap_or(from));
        let observed: f64 = self.multiples.iter().map(|m| m.heap.count).sum();
        Some(Finding {
            base: Some(bases.to_value(self.size)),
            is_rounded_down: self.rule == RoundingRule::Down,
            ..Finding::new(Kind::Heaping, range, observed, observed - self.sum_rounded_counts())
        })
    }
}

//! Finds the Markov order with the shortest Krichevsky–Trofimov code.

use std::f64::consts::{LN_2, TAU};
use std::ops::Range;
use std::sync::LazyLock;

use super::{Model, compute_bernstein_bound, compute_threshold};
use crate::cpu::vectorized;
use crate::extract::Symbols;
use crate::extract::bits::read_window;
use crate::extract::entropy::estimate_from_frequency;
use crate::extract::exact::compute_entropy;
use crate::extract::symbols::Ranks;

/// The number of bits by which a code with memory must beat the best one without. For independent
/// samples that has a probability below 2^-16, and far lower if they are many.
const ORDER_PENALTY_BITS: f64 = 16.0;
/// An order is adequate if the best one saves fewer than this many bits per sample more.
const NEGLIGIBLE_SAVING: f64 = 0.005;
/// The maximum number of cells in a table of transition counts.
pub(super) const MAX_TABLE_CELLS: usize = 1 << 18;
/// The intervals, in samples, at which the code for a drifting source is restarted.
const RESTART_INTERVALS: [usize; 3] = [1 << 9, 1 << 12, 1 << 16];
/// The number of steps over which the most probable path is measured. Most short cycles divide it.
const PATH_LEN: usize = 120;

pub(super) struct MarkovFit {
    pub order: usize,
    pub adequate_order: usize,
    /// The entropy at `order`, in bits per sample.
    pub entropy: f64,
    /// An upper confidence bound on the entropy.
    pub entropy_bound: f64,
    /// The bits per sample that each order saves, relative to order 0.
    savings: Vec<f64>,
    /// The counts at the order with the shortest code that is never restarted.
    transitions: TransitionCounts,
}

/// Returns the highest order whose contexts have enough samples for their fit to be tested.
pub(super) fn get_max_fitted_order(symbols: &Symbols) -> usize {
    (symbols.len() / 4).clamp(1, 1 << 12).ilog(symbols.alphabet_size()) as usize
}

impl MarkovFit {
    /// Fits the order from about `target_count` evenly spaced positions in `symbols`.
    pub(super) fn fit(symbols: &Symbols, target_count: usize) -> Self {
        let (len, alphabet) = (symbols.len(), symbols.alphabet_size());
        // An odd stride visits every bit position in a byte.
        let stride = (len / target_count).saturating_sub(1) | 1;
        let max_cells = if alphabet == 2 { target_count / 8 } else { MAX_TABLE_CELLS };
        let max_cells = max_cells.min(len * alphabet / 4).max(alphabet);
        let max_order = (max_cells.ilog(alphabet) as usize - 1).min(15);
        let mut counts = TransitionCounts::new(alphabet, max_order);
        counts.add(symbols, max_order..len, stride);
        let total = counts.cells.iter().sum::<u32>().max(1) as f64;
        let mut tables = counts.marginalize_all_orders();
        let code_lengths: Vec<f64> =
            tables.iter().map(TransitionCounts::compute_code_length).collect();
        let baseline = tables[0].compute_fitted_length();
        let saving = |order| {
            if order == 0 {
                0.0
            } else {
                (baseline - code_lengths[order] - ORDER_PENALTY_BITS) / total
            }
        };
        let savings: Vec<f64> = (0..=max_order).map(saving).collect();
        let (order, adequate_order) = choose_orders(&savings);
        let entropy = match order {
            0 => compute_entropy(symbols.counts()),
            _ => tables[order].compute_fitted_length() / total,
        };
        // No code is shorter than the entropy. The margin covers sampling error and the cost of
        // coding the alphabet.
        let width = symbols.rank_bits() as f64;
        let margin = compute_bernstein_bound(total * width * width, width, compute_threshold(1))
            + 64.0 * alphabet as f64;
        let entropy_bound = (code_lengths[order] + margin) / total;
        let mut transitions = tables.swap_remove(order);
        if order == 0 {
            // The histogram covers every sample.
            let cells = transitions.cells.iter_mut().zip(symbols.counts());
            cells.for_each(|(cell, &count)| *cell = count as u32);
        }
        Self { order, adequate_order, entropy, entropy_bound, savings, transitions }
    }

    /// Returns the model that was fitted, without drift.
    pub(super) fn to_model(&self) -> Model {
        let Self { order, adequate_order, entropy, ref transitions, .. } = *self;
        let total = f64::from(transitions.cells.iter().sum::<u32>().max(1));
        let correct_count: u32 = transitions.reduce_by_context(u32::max).iter().sum();
        let min_entropy =
            estimate_from_frequency(f64::from(correct_count) / total, total).min(entropy);
        Model { order, window: None, entropy, min_entropy, adequate_order }
    }

    /// Returns an upper confidence bound on the min-entropy of the chain, in bits per sample: the
    /// information in its most probable path, with each transition at its lower confidence limit.
    pub(super) fn compute_min_entropy_bound(&self) -> f64 {
        let TransitionCounts { alphabet, ref cells, .. } = self.transitions;
        let (totals, threshold) =
            (self.transitions.sum_by_context(), compute_threshold(cells.len()));
        let to_edge = |(cell, &count): (usize, &u32)| {
            let (context, count) = (cell % totals.len(), f64::from(count));
            let total = f64::from(totals[context]);
            let compute_limit =
                |variance| (count - compute_bernstein_bound(variance, 1.0, threshold)) / total;
            // The variance is taken at its highest within a first, wider confidence interval.
            let probability = compute_limit(count).max(0.5).min(count / total);
            let limit = compute_limit(total * probability * (1.0 - probability));
            (limit > 0.0).then(|| (context, cell / alphabet, -libm::log2(limit)))
        };
        let frequent_cells =
            cells.iter().enumerate().filter(|&(_, &count)| f64::from(count) > threshold);
        let edges: Vec<_> = frequent_cells.filter_map(to_edge).collect();
        let mut costs = vec![0.0; totals.len()];
        // The first pass moves the path onto its cheapest cycle.
        let [first, second] = [(); 2].map(|()| {
            for _ in 0..PATH_LEN {
                let previous = std::mem::replace(&mut costs, vec![f64::INFINITY; totals.len()]);
                for &(from, to, cost) in &edges {
                    costs[to] = costs[to].min(previous[from] + cost);
                }
            }
            costs.iter().copied().fold(f64::INFINITY, f64::min)
        });
        if second.is_finite() { (second - first) / PATH_LEN as f64 } else { f64::INFINITY }
    }

    /// Lowers the order if a frequently restarted code of a lower order is shorter. Drift resembles
    /// memory, because recent samples predict the current bias.
    pub(super) fn adjust_for_drift(&mut self, symbols: &Symbols) {
        let (len, alphabet) = (symbols.len(), symbols.alphabet_size());
        let max_order = (64usize.ilog(alphabet).max(1) as usize - 1).min(self.order);
        let mut open = RESTART_INTERVALS.map(|_| TransitionCounts::new(alphabet, max_order));
        let mut code_lengths = RESTART_INTERVALS.map(|_| vec![0.0; max_order + 1]);
        for start in (0..len).step_by(RESTART_INTERVALS[0]) {
            let end = len.min(start + RESTART_INTERVALS[0]);
            open[0].add(symbols, start.max(max_order)..end, 1);
            let closing_levels =
                RESTART_INTERVALS.iter().take_while(|&&size| end % size == 0 || end == len);
            for level in 0..closing_levels.count() {
                let closed =
                    std::mem::replace(&mut open[level], TransitionCounts::new(alphabet, max_order));
                if let Some(parent) = open.get_mut(level + 1) {
                    parent.cells.iter_mut().zip(&closed.cells).for_each(|(sum, cell)| *sum += cell);
                }
                for (code, table) in
                    code_lengths[level].iter_mut().zip(closed.marginalize_all_orders())
                {
                    *code += table.compute_code_length();
                }
            }
        }
        let baseline = compute_entropy(symbols.counts());
        let saving = |code: f64| baseline - code / (len - max_order) as f64;
        let best = |order| {
            code_lengths
                .iter()
                .map(|code_lengths| saving(code_lengths[order]))
                .fold(f64::MIN, f64::max)
        };
        let savings: Vec<f64> = (0..=max_order).map(best).collect();
        let (order, adequate_order) = choose_orders(&savings);
        if savings[order] > self.savings[self.order] {
            (self.order, self.adequate_order) = (order, adequate_order);
            self.entropy = self.entropy.min(baseline - savings[order]);
        }
    }
}

/// Returns the order with the largest of `savings`, and the lowest order within
/// [`NEGLIGIBLE_SAVING`] of it.
fn choose_orders(savings: &[f64]) -> (usize, usize) {
    let max_saving = savings.iter().copied().fold(f64::MIN, f64::max);
    let first_within = |margin| savings.iter().position(|&saving| saving + margin >= max_saving);
    (first_within(0.0).unwrap_or(0), first_within(NEGLIGIBLE_SAVING).unwrap_or(0))
}

/// The number of times that each symbol follows each context. The index of a cell has one digit for
/// each sample, the oldest least significant.
struct TransitionCounts {
    alphabet: usize,
    order: usize,
    cells: Vec<u32>,
}

impl TransitionCounts {
    fn new(alphabet: usize, order: usize) -> Self {
        Self { alphabet, order, cells: vec![0; alphabet.pow(order as u32 + 1)] }
    }

    /// Counts every `stride`th sample in `range`, which starts at `order` or later.
    fn add(&mut self, symbols: &Symbols, range: Range<usize>, stride: usize) {
        let (cells, order, alphabet) = (&mut self.cells[..], self.order, self.alphabet as u32);
        match &symbols.ranks {
            Ranks::Binary(bits) => {
                let starts = range.start - order..range.end.max(order) - order;
                vectorized!(_ => count_windows(bits.words(), starts, stride, cells));
            }
            Ranks::Wide(ranks) => vectorized!(_ => {
                let mut indices = vec![0u32; range.len().clamp(1, 2048).next_multiple_of(stride)];
                for start in range.clone().step_by(indices.len()) {
                    indices.truncate(range.end - start);
                    indices.fill(0);
                    for lag in 0..=order {
                        for (index, &rank) in indices.iter_mut().zip(&ranks[start - lag..]) {
                            *index = *index * alphabet + u32::from(rank);
                        }
                    }
                    indices.iter().step_by(stride).for_each(|&index| cells[index as usize] += 1);
                }
            }),
        }
    }

    /// Returns the counts for each order from 0 to this one.
    fn marginalize_all_orders(self) -> Vec<Self> {
        let mut tables = vec![self];
        while let Some(Self { alphabet, order: order @ 1.., cells }) = tables.last() {
            let cells = match alphabet {
                2 => cells.as_chunks().0.iter().map(|[zero, one]| zero + one).collect(),
                _ => cells.chunks_exact(*alphabet).map(|oldest| oldest.iter().sum()).collect(),
            };
            tables.push(Self { alphabet: *alphabet, order: order - 1, cells });
        }
        tables.reverse();
        tables
    }

    fn sum_by_context(&self) -> Vec<u32> {
        self.reduce_by_context(|total, count| total + count)
    }

    fn reduce_by_context(&self, combine: impl Fn(u32, u32) -> u32) -> Vec<u32> {
        let mut totals = vec![0; self.cells.len() / self.alphabet];
        for symbol in self.cells.chunks_exact(totals.len()) {
            totals
                .iter_mut()
                .zip(symbol)
                .for_each(|(total, &count)| *total = combine(*total, count));
        }
        totals
    }

    /// Returns the length in bits of the Krichevsky–Trofimov code, which is adaptive.
    fn compute_code_length(&self) -> f64 {
        let table = &**LN_GAMMA;
        let ln_gamma = |halves: usize| match table.get(halves) {
            Some(&value) => value,
            None => approximate_ln_gamma(halves as f64 / 2.0),
        };
        let sum_ln_rising = |counts: &[u32], offset: usize| -> f64 {
            // Separate sums shorten the dependency chain.
            let mut sums = [0.0; 4];
            let mut add = |counts: &[u32]| {
                for (sum, &count) in sums.iter_mut().zip(counts) {
                    *sum += ln_gamma(2 * count as usize + offset);
                }
            };
            let (groups, rest) = counts.as_chunks::<4>();
            groups.iter().for_each(|group| add(group));
            add(rest);
            sums.iter().sum::<f64>() - counts.len() as f64 * ln_gamma(offset)
        };
        (sum_ln_rising(&self.sum_by_context(), self.alphabet) - sum_ln_rising(&self.cells, 1))
            / LN_2
    }

    /// Returns the length in bits of the code for the maximum-likelihood distribution.
    fn compute_fitted_length(&self) -> f64 {
        let sum = |counts: &[u32]| -> f64 {
            counts.iter().filter(|&&n| n > 1).map(|&n| f64::from(n) * libm::log2(n.into())).sum()
        };
        sum(&self.sum_by_context()) - sum(&self.cells)
    }
}

/// Counts the bit patterns at every `stride`th of `starts` into `cells`, whose length is a power of
/// two up to 2^16.
#[inline(always)]
fn count_windows(words: &[u64], starts: Range<usize>, stride: usize, cells: &mut [u32]) {
    let Some(mask) = cells.len().checked_sub(1) else { return };
    let mut position = starts.start;
    // For a small stride, one word holds four windows.
    while stride <= 16 && position + 3 * stride < starts.end {
        let word = read_window(words, position);
        (0..4).for_each(|step| cells[(word >> (step * stride)) as usize & mask] += 1);
        position += 4 * stride;
    }
    while position < starts.end {
        cells[read_window(words, position) as usize & mask] += 1;
        position += stride;
    }
}

/// Computes ln Γ(`x`) by Stirling's series, which is accurate to rounding beyond [`LN_GAMMA`].
fn approximate_ln_gamma(x: f64) -> f64 {
    (x - 0.5) * libm::log(x) - x + 0.5 * TAU.ln() + 1.0 / (12.0 * x)
}

/// ln Γ(i/2).
static LN_GAMMA: LazyLock<Vec<f64>> =
    LazyLock::new(|| (0..4096).map(|halves| libm::lgamma(f64::from(halves) / 2.0)).collect());

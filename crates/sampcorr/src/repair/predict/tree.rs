//! Shallow regression trees on binned columns, grown from histograms.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;
use serde::{Deserialize, Serialize};

use super::predictor::MAX_BIN_COUNT;
use crate::cpu::vectorized;

const DEPTH: u32 = 4;
const LEAF_COUNT: usize = 1 << DEPTH;
const SPLIT_COUNT: usize = LEAF_COUNT - 1;
/// The number of rows that descend a tree together.
const TILE_SIZE: usize = 64;

/// The minimum weight on each side of a split, in rows.
const MIN_LEAF_WEIGHT: f32 = 5.0;
/// A lighter bin is empty, apart from the rounding errors of subtracting histograms.
const MIN_BIN_WEIGHT: f32 = 0.01;
/// The L2 penalty on the value of a leaf, in rows.
const LEAF_PENALTY: f32 = 5.0;

/// The bins of one column, padded to whole tiles. Bin 0 holds the missing cells.
pub struct TreeColumn {
    tiles: Vec<[u8; TILE_SIZE]>,
    bin_count: usize,
}

impl TreeColumn {
    /// Collects `bins`, which are below `bin_count`.
    pub fn new(bins: impl ExactSizeIterator<Item = u8>, bin_count: usize) -> Self {
        let mut tiles = vec![[0; TILE_SIZE]; bins.len().div_ceil(TILE_SIZE)];
        tiles.as_flattened_mut().iter_mut().zip(bins).for_each(|(cell, bin)| *cell = bin);
        Self { tiles, bin_count }
    }
}

/// A complete binary tree. The children of node `i` are `2 * i + 1` and `2 * i + 2`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredTree", into = "StoredTree")]
pub struct Tree {
    splits: [Split; SPLIT_COUNT],
    leaves: [f32; LEAF_COUNT],
}

/// A column's index, an offset and a threshold. A row goes right if its bin minus the offset,
/// modulo 256, exceeds the threshold. So an offset of 1 sends the missing cells right.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Split(u8, u8, u8);

/// The columns, the offsets and the thresholds of the splits, and the leaves.
type StoredTree = ([u8; SPLIT_COUNT], [u8; SPLIT_COUNT], [u8; SPLIT_COUNT], [f32; LEAF_COUNT]);

impl From<Tree> for StoredTree {
    fn from(Tree { splits, leaves }: Tree) -> Self {
        (splits.map(|it| it.0), splits.map(|it| it.1), splits.map(|it| it.2), leaves)
    }
}

impl From<StoredTree> for Tree {
    fn from((columns, offsets, thresholds, leaves): StoredTree) -> Self {
        let splits =
            std::array::from_fn(|node| Split(columns[node], offsets[node], thresholds[node]));
        Self { splits, leaves }
    }
}

impl Split {
    const ALWAYS_LEFT: Self = Self(0, 0, u8::MAX);
}

impl Tree {
    /// Adds the tree's prediction from `columns` to the score of each row.
    pub fn add_predictions(&self, columns: &[TreeColumn], scores: &mut [f32]) {
        let tiles = self.splits.map(|Split(column, ..)| &columns[usize::from(column)].tiles[..]);
        vectorized!(simd => {
            for (tile, scores) in scores.chunks_mut(TILE_SIZE).enumerate() {
                let mut nodes = u8x64::splat(simd, 0);
                for node in 0..SPLIT_COUNT {
                    let Split(_, offset, threshold) = self.splits[node];
                    let bins = u8x64::from_slice(simd, &tiles[node][tile]) - offset;
                    let left = u8x64::splat(simd, 2 * node as u8 + 1);
                    let children = bins.simd_gt(threshold).select(left + 1, left);
                    nodes = nodes.simd_eq(node as u8).select(children, nodes);
                }
                let mut leaves = [0; TILE_SIZE];
                (nodes - SPLIT_COUNT as u8).store_slice(&mut leaves);
                for (score, leaf) in scores.iter_mut().zip(leaves) {
                    *score += self.leaves[usize::from(leaf) % LEAF_COUNT];
                }
            }
        });
    }

    /// Whether a deserialized tree can be evaluated on `column_count` columns.
    pub fn is_valid(&self, column_count: usize) -> bool {
        self.splits.iter().all(|split| usize::from(split.0) < column_count)
            && self.leaves.iter().all(|leaf| leaf.is_finite())
    }
}

/// The weighted sum of the residuals of some rows, and their weight.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub residual: f32,
    pub weight: f32,
}

impl Sums {
    fn add(self, other: Self) -> Self {
        Self { residual: self.residual + other.residual, weight: self.weight + other.weight }
    }

    fn subtract(self, other: Self) -> Self {
        Self { residual: self.residual - other.residual, weight: self.weight - other.weight }
    }

    fn compute_leaf_value(self) -> f32 {
        self.residual / (self.weight + LEAF_PENALTY)
    }

    /// The decrease in the penalized squared error if these rows form a leaf.
    fn compute_gain(self) -> f32 {
        self.residual * self.compute_leaf_value()
    }
}

/// The sums in each bin of each column.
type Histogram = Vec<[Sums; MAX_BIN_COUNT]>;

/// Grows trees on one set of columns.
pub struct TreeGrower {
    /// The bins in row-major order.
    cells: Vec<u8>,
    bin_counts: Vec<usize>,
    right_rows: Vec<u32>,
}

/// A tree that is being grown.
struct Growth<'a> {
    tree: Tree,
    sums: &'a [Sums],
    learning_rate: f32,
    gains: Vec<f32>,
}

impl TreeGrower {
    pub fn new(columns: &[TreeColumn], row_count: usize) -> Self {
        let mut cells = vec![0; row_count * columns.len()];
        for (index, column) in columns.iter().enumerate() {
            let rows = cells.chunks_exact_mut(columns.len());
            rows.zip(column.tiles.as_flattened()).for_each(|(row, &bin)| row[index] = bin);
        }
        let bin_counts = columns.iter().map(|column| column.bin_count).collect();
        Self { cells, bin_counts, right_rows: vec![0; row_count] }
    }

    /// Fits a tree to the `sums` at `rows`, which it reorders, and scales it by `learning_rate`.
    /// Also returns the total gain of the splits on each column.
    pub fn grow(
        &mut self,
        rows: &mut [u32],
        sums: &[Sums],
        learning_rate: f32,
    ) -> (Tree, Vec<f32>) {
        let tree = Tree { splits: [Split::ALWAYS_LEFT; _], leaves: [0.0; _] };
        let gains = vec![0.0; self.bin_counts.len()];
        let mut growth = Growth { tree, sums, learning_rate, gains };
        let histogram = self.build_histogram(rows, sums);
        let total = histogram[0].iter().copied().fold(Sums::default(), Sums::add);
        self.grow_node(0, rows, histogram, total, &mut growth);
        (growth.tree, growth.gains)
    }

    fn grow_node(
        &mut self,
        node: usize,
        rows: &mut [u32],
        mut histogram: Histogram,
        total: Sums,
        growth: &mut Growth,
    ) {
        let Some((split, left, gain)) = self.find_best_split(&histogram, total) else {
            return growth.set_leaf(node, total);
        };
        growth.tree.splits[node] = split;
        growth.gains[usize::from(split.0)] += gain;
        let (left_node, right) = (2 * node + 1, total.subtract(left));
        if left_node >= SPLIT_COUNT {
            growth.set_leaf(left_node, left);
            return growth.set_leaf(left_node + 1, right);
        }

        let left_count = self.partition_rows(rows, split);
        let (left_rows, right_rows) = rows.split_at_mut(left_count);
        let mut children = [(left_node, left_rows, left), (left_node + 1, right_rows, right)];
        children.sort_by_key(|child| child.1.len());
        let [smaller, larger] = children;
        // The larger child's histogram is the difference, so only the smaller one's rows are read.
        let smaller_histogram = self.build_histogram(smaller.1, growth.sums);
        let bins = histogram.as_flattened_mut().iter_mut().zip(smaller_histogram.as_flattened());
        bins.for_each(|(bin, &other)| *bin = bin.subtract(other));
        self.grow_node(smaller.0, smaller.1, smaller_histogram, smaller.2, growth);
        self.grow_node(larger.0, larger.1, histogram, larger.2, growth);
    }

    fn build_histogram(&self, rows: &[u32], sums: &[Sums]) -> Histogram {
        let width = self.bin_counts.len();
        let mut histogram = vec![[Sums::default(); MAX_BIN_COUNT]; width];
        for row in rows.iter().map(|&row| row as usize) {
            let row_sums = sums[row];
            for (bins, &bin) in histogram.iter_mut().zip(&self.cells[row * width..][..width]) {
                let bin = &mut bins[usize::from(bin) % MAX_BIN_COUNT];
                *bin = bin.add(row_sums);
            }
        }
        histogram
    }

    /// Returns the split with the largest gain, the sums on its left, and that gain.
    fn find_best_split(&self, histogram: &Histogram, total: Sums) -> Option<(Split, Sums, f32)> {
        let (mut best, mut best_gain) = (None, total.compute_gain());
        for (column, (bins, &bin_count)) in (0..).zip(histogram.iter().zip(&self.bin_counts)) {
            for offset in 0..=u8::from(bins[0].weight > MIN_BIN_WEIGHT) {
                let mut left = Sums::default();
                for (threshold, &bin) in (0..).zip(&bins[usize::from(offset)..bin_count - 1]) {
                    left = left.add(bin);
                    let right = total.subtract(left);
                    let gain = left.compute_gain() + right.compute_gain();
                    if gain > best_gain && left.weight.min(right.weight) >= MIN_LEAF_WEIGHT {
                        (best, best_gain) = (Some((Split(column, offset, threshold), left)), gain);
                    }
                }
            }
        }
        let (mut split, left) = best?;
        // If no row here is missing, one that is scored later follows the majority.
        let has_missing = histogram[usize::from(split.0)][0].weight > MIN_BIN_WEIGHT;
        if !has_missing && 2.0 * left.weight < total.weight {
            split = Split(split.0, 1, split.2.saturating_sub(1));
        }
        Some((split, left, best_gain - total.compute_gain()))
    }

    /// Moves the `rows` that `split` sends left to the front, and returns their number.
    fn partition_rows(&mut self, rows: &mut [u32], split: Split) -> usize {
        let (Split(column, offset, threshold), width) = (split, self.bin_counts.len());
        let mut left_count = 0;
        for index in 0..rows.len() {
            let row = rows[index];
            let bin = self.cells[row as usize * width + usize::from(column)];
            (rows[left_count], self.right_rows[index - left_count]) = (row, row);
            left_count += usize::from(bin.wrapping_sub(offset) <= threshold);
        }
        let right_count = rows.len() - left_count;
        rows[left_count..].copy_from_slice(&self.right_rows[..right_count]);
        left_count
    }
}

impl Growth<'_> {
    /// Makes `node` a leaf for the rows with these `sums`, which descend to its leftmost leaf.
    fn set_leaf(&mut self, mut node: usize, sums: Sums) {
        while node < SPLIT_COUNT {
            node = 2 * node + 1;
        }
        self.tree.leaves[node - SPLIT_COUNT] = self.learning_rate * sums.compute_leaf_value();
    }
}

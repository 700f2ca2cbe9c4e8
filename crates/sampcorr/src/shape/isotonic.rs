//! Least-squares non-increasing regression, by the linear-time pool-adjacent-violators algorithm.
//!
//! The regression preserves the total, leaves a non-increasing input unchanged, and never increases
//! the total variation distance between two inputs.
//!
//! ```
//! use sampcorr::shape::isotonic;
//!
//! assert_eq!(isotonic::decreasing(&[5.0, 3.0, 0.0, 2.0]), [5.0, 3.0, 1.0, 1.0]);
//! assert_eq!(isotonic::decreasing_masses(&[1.0, 7.0], &[1.0, 3.0]), [2.0, 6.0]);
//! ```

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use crate::cpu::vectorized;

/// The number of items that are pooled in the L1 cache before they are merged with the others.
const CHUNK_LEN: usize = 512;

/// The number of items in one thread's task; a multiple of `CHUNK_LEN`.
const TASK_LEN: usize = 128 * CHUNK_LEN;

/// The padding after a chunk: the lane count of the widest vector, plus one.
const PADDING_LEN: usize = 9;

/// After this many vector passes that pool few blocks, the rest of a chunk uses scalar code.
const MAX_SLOW_PASS_COUNT: usize = 5;

/// A run of adjacent items that are pooled to one density.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Block {
    /// The sum of the masses of the items.
    pub mass: f64,
    /// The sum of the widths of the items.
    pub width: f64,
    /// The index after the last item.
    pub end: usize,
}

impl Block {
    /// Returns `mass` divided by `width`.
    pub fn density(&self) -> f64 {
        self.mass / self.width
    }

    /// Returns `true` unless the density strictly decreases from `self` to `next`.
    fn is_violated_by(&self, next: &Block) -> bool {
        self.mass * next.width <= next.mass * self.width
    }

    fn merge_with(&self, next: &Block) -> Block {
        Block { mass: self.mass + next.mass, width: self.width + next.width, end: next.end }
    }
}

/// Pools the `(mass, width)` `items` into blocks of strictly decreasing density.
pub fn pool_adjacent_violators(items: impl IntoIterator<Item = (f64, f64)>) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    for ((mass, width), end) in items.into_iter().zip(1..) {
        let mut block = Block { mass, width, end };
        while let Some(last) = blocks.pop_if(|last| last.is_violated_by(&block)) {
            block = last.merge_with(&block);
        }
        blocks.push(block);
    }
    blocks
}

/// Returns the non-increasing sequence that is nearest to `values` in least squares.
pub fn decreasing(values: &[f64]) -> Vec<f64> {
    fit_densities(values.len(), |range| values[range].iter().map(|&value| (value, 1.0)))
}

/// Returns the masses of the non-increasing density that is nearest in least squares to the
/// histogram with the given `masses` on adjacent intervals of the given `widths`.
///
/// # Panics
///
/// If `masses` and `widths` differ in length.
pub fn decreasing_masses(masses: &[f64], widths: &[f64]) -> Vec<f64> {
    assert_eq!(masses.len(), widths.len(), "`masses` and `widths` must have the same length");
    let iter_items = |range: Range<usize>| {
        masses[range.clone()].iter().copied().zip(widths[range].iter().copied())
    };
    let mut fitted = fit_densities(masses.len(), iter_items);
    fitted.iter_mut().zip(widths).for_each(|(density, width)| *density *= width);
    fitted
}

/// Returns the fitted density of each of `len` items. `iter_items` yields the `(mass, width)` of
/// the items in an index range.
pub(super) fn fit_densities<I>(
    len: usize,
    iter_items: impl Fn(Range<usize>) -> I + Sync,
) -> Vec<f64>
where
    I: Iterator<Item = (f64, f64)> + Clone,
{
    let mut densities = crate::memory::zeros(len);
    let iter_widths = |range| iter_items(range).map(|(_, width)| width);
    let run_task = |(task_index, densities): (usize, &mut [f64])| {
        let offset = task_index * TASK_LEN;
        let mut buffer = ChunkBuffer::new(densities.len().min(CHUNK_LEN));
        for (chunk_index, densities) in densities.chunks_mut(CHUNK_LEN).enumerate() {
            let start = offset + chunk_index * CHUNK_LEN;
            let items = iter_items(start..start + densities.len());
            vectorized!(simd => buffer.pool_chunk(simd, densities, items));
        }
        merge_parts(densities, CHUNK_LEN, |range| {
            iter_widths(offset + range.start..offset + range.end)
        });
    };
    if len > TASK_LEN {
        densities.par_chunks_mut(TASK_LEN).enumerate().for_each(run_task);
        merge_parts(&mut densities, TASK_LEN, iter_widths);
    } else {
        run_task((0, &mut densities));
    }
    densities
}

/// Makes `densities` non-increasing, given that each part of `part_len` items already is, by
/// pooling outwards from each part boundary with a violation. The result of pooling does not depend
/// on its order.
fn merge_parts<I: Iterator<Item = f64>>(
    densities: &mut [f64],
    part_len: usize,
    iter_widths: impl Fn(Range<usize>) -> I,
) {
    // The densities in `range` must be equal.
    let to_block = |range: Range<usize>| {
        let width: f64 = iter_widths(range.clone()).sum();
        Block { mass: densities[range.start] * width, width, end: range.end }
    };
    // The start index and the block of each range that was pooled across a boundary.
    let mut merged: Vec<(usize, Block)> = Vec::new();
    for boundary in (part_len..densities.len()).step_by(part_len) {
        if merged.last().is_some_and(|(_, last)| last.end >= boundary)
            || densities[boundary - 1] >= densities[boundary]
        {
            continue;
        }
        let (mut start, mut block) = (boundary - 1, to_block(boundary - 1..boundary));
        loop {
            let (end, density) = (block.end, block.density());
            let merged_end = merged.last().map_or(0, |(_, last)| last.end);
            if end < densities.len() && densities[end] > density {
                let part_end = (end + 1).next_multiple_of(part_len).min(densities.len());
                let equal_count =
                    densities[end + 1..part_end].partition_point(|&next| next == densities[end]);
                block = block.merge_with(&to_block(end..end + 1 + equal_count));
            } else if start > merged_end && densities[start - 1] < density {
                let part_start = merged_end.max((start - 1) / part_len * part_len);
                let higher_count = densities[part_start..start - 1]
                    .partition_point(|&previous| previous > densities[start - 1]);
                let new_start = part_start + higher_count;
                (start, block) = (new_start, to_block(new_start..start).merge_with(&block));
            } else if let Some((last_start, last)) =
                merged.pop_if(|(_, last)| last.end == start && last.is_violated_by(&block))
            {
                (start, block) = (last_start, last.merge_with(&block));
            } else {
                break;
            }
        }
        merged.push((start, block));
    }
    merged.iter().for_each(|(start, block)| densities[*start..block.end].fill(block.density()));
}

/// The blocks of one chunk, as a structure of arrays.
///
/// On noisy input the test for a violation is an unpredictable branch. Branch-free vector passes
/// therefore pool pairs of violators for as long as they remove enough blocks.
struct ChunkBuffer {
    masses: Vec<f64>,
    widths: Vec<f64>,
    starts: Vec<u64>,
}

impl ChunkBuffer {
    fn new(chunk_len: usize) -> Self {
        let len = chunk_len + PADDING_LEN;
        Self { masses: vec![0.0; len], widths: vec![0.0; len], starts: vec![0; len] }
    }

    /// Writes the fitted density of each of the `(mass, width)` `items` to `densities`.
    #[inline(always)]
    fn pool_chunk<S: Simd>(
        &mut self,
        simd: S,
        densities: &mut [f64],
        items: impl Iterator<Item = (f64, f64)> + Clone,
    ) {
        let inputs = items.clone().map(|(mass, width)| mass / width);
        if inputs.clone().is_sorted_by(|density, next| density >= next) {
            return densities.iter_mut().zip(inputs).for_each(|(density, input)| *density = input);
        }
        let Self { masses, widths, starts } = self;
        for ((mass, width), item) in masses.iter_mut().zip(&mut *widths).zip(items) {
            (*mass, *width) = item;
        }
        starts.iter_mut().zip(0..).for_each(|(start, index)| *start = index);
        let (mut block_count, mut slow_pass_count) = (densities.len(), 0);
        while slow_pass_count < MAX_SLOW_PASS_COUNT
            && let Some(start) = self.find_first_violation(simd, block_count)
        {
            let previous_count = block_count;
            block_count = self.pool_pairs(simd, start..previous_count);
            slow_pass_count += usize::from(block_count + block_count / 12 > previous_count);
        }
        let Self { masses, widths, starts } = self;
        starts[block_count] = densities.len() as u64;
        if slow_pass_count == MAX_SLOW_PASS_COUNT {
            let blocks = pool_adjacent_violators(
                masses[..block_count].iter().copied().zip(widths.iter().copied()),
            );
            for (i, block) in blocks.iter().enumerate() {
                (masses[i], widths[i], starts[i + 1]) =
                    (block.mass, block.width, starts[block.end]);
            }
            block_count = blocks.len();
        }
        masses[..block_count].iter_mut().zip(&*widths).for_each(|(mass, width)| *mass /= width);
        // Reuse `widths`: with each density at its block's start, the prefix minimum is the result.
        widths.fill(f64::INFINITY);
        masses[..block_count]
            .iter()
            .zip(&*starts)
            .for_each(|(&density, &start)| widths[start as usize] = density);
        let mut carried_min = f64x8::splat(simd, f64::INFINITY);
        for lanes in widths[..densities.len().next_multiple_of(8)].as_chunks_mut::<8>().0 {
            let mut prefix_min = f64x8::from_slice(simd, lanes);
            prefix_min = prefix_min.min(prefix_min.shift_elements_right::<1>(f64::INFINITY));
            prefix_min = prefix_min.min(prefix_min.shift_elements_right::<2>(f64::INFINITY));
            prefix_min = prefix_min.min(prefix_min.shift_elements_right::<4>(f64::INFINITY));
            prefix_min.min(carried_min).store_slice(lanes);
            carried_min = carried_min.min(f64x8::splat(simd, prefix_min[7]));
        }
        densities.copy_from_slice(&widths[..densities.len()]);
    }

    /// Pads the first `block_count` blocks with NaN, and returns the start index of the first
    /// vector of them that has a violation.
    #[inline(always)]
    fn find_first_violation<S: Simd>(&mut self, simd: S, block_count: usize) -> Option<usize> {
        let masses = &mut self.masses[..block_count + PADDING_LEN];
        let widths = &self.widths[..block_count + PADDING_LEN];
        masses[block_count..].fill(f64::NAN);
        let mut index = 0;
        while index < block_count
            && find_violations::<S>(
                load_pairs(simd, masses, index),
                load_pairs(simd, widths, index),
            ) == 0
        {
            index += S::f64s::LEN;
        }
        (index < block_count).then_some(index)
    }

    /// Pools disjoint pairs of violators in `block_range`, which must end at the NaN padding.
    /// Returns the new total number of blocks.
    #[inline(always)]
    fn pool_pairs<S: Simd>(&mut self, simd: S, block_range: Range<usize>) -> usize {
        const EVEN_LANES: u64 = 0x55;
        let (lane_count, padded) = (S::f64s::LEN, ..block_range.end + PADDING_LEN);
        let (masses, widths) = (&mut self.masses[padded], &mut self.widths[padded]);
        let starts = &mut self.starts[padded];
        // `carry` is 1 if the previous vector's last block absorbed this vector's first.
        let (mut write_index, mut carry) = (block_range.start, 0);
        for index in block_range.clone().step_by(lane_count) {
            let ([mass, next_mass], [width, next_width]) =
                (load_pairs(simd, masses, index), load_pairs(simd, widths, index));
            let start = S::u64s::from_slice(simd, &starts[index..index + lane_count]);
            let violations = find_violations::<S>([mass, next_mass], [width, next_width]);
            // In each run of violations, every second block absorbs its successor, counting from
            // the start of the run so that the result does not depend on `lane_count`.
            let eligible = violations & !carry;
            let even_runs = eligible & !(eligible + (eligible & !(eligible << 1) & EVEN_LANES));
            let merge_bits = eligible & (even_runs ^ !EVEN_LANES);
            let keep_bits = !(merge_bits << 1 | carry) & ((1 << lane_count) - 1);
            let [merge_mask, keep_mask] =
                [merge_bits, keep_bits].map(|bits| S::mask64s::from_bitmask(simd, bits));
            let output = write_index..write_index + lane_count;
            merge_mask
                .select(mass + next_mass, mass)
                .compress(keep_mask)
                .store_slice(&mut masses[output.clone()]);
            merge_mask
                .select(width + next_width, width)
                .compress(keep_mask)
                .store_slice(&mut widths[output.clone()]);
            start.compress(keep_mask).store_slice(&mut starts[output]);
            write_index += keep_bits.count_ones() as usize;
            carry = merge_bits >> (lane_count - 1);
        }
        write_index - (block_range.end.next_multiple_of(lane_count) - block_range.end)
    }
}

/// Loads the vectors of `values` that start at `index` and at `index` + 1.
#[inline(always)]
fn load_pairs<S: Simd>(simd: S, values: &[f64], index: usize) -> [S::f64s; 2] {
    let window = &values[index..=index + S::f64s::LEN];
    [S::f64s::from_slice(simd, &window[..S::f64s::LEN]), S::f64s::from_slice(simd, &window[1..])]
}

/// Returns a bitmask of the blocks whose density is at most that of their successor.
#[inline(always)]
fn find_violations<S: Simd>(masses: [S::f64s; 2], widths: [S::f64s; 2]) -> u64 {
    (masses[0] * widths[1]).simd_le(masses[1] * widths[0]).to_bitmask()
}

//! Detects a sequence that occurs twice, at any distance, in constant memory.
//!
//! Fingerprints are taken at content-defined anchors, so a copy has the same ones. A loop appears
//! as a streak of fingerprints that were all seen before at the same distance.

use std::hint::black_box;

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::Model;
use crate::cpu::vectorized;
use crate::extract::bits::read_window;
use crate::extract::lanes::{for_each_nonzero_mask, iter_set_bits};
use crate::extract::symbols::{Ranks, look_up_bytes, mark_increases, mark_odd};
use crate::extract::{Bits, Fault, Symbols};

const MAX_SLOTS: usize = 1 << 16;

/// The entropy, in bits, that a repeat must span. It is far above the chance level, because the
/// most probable sequences of a biased source have much less than the average entropy.
const MIN_REPEAT_ENTROPY: f64 = 1024.0;

/// The fingerprints of one block.
pub(in crate::extract) struct Fingerprints {
    /// The position and the hash of each fingerprint.
    entries: Vec<(usize, u64)>,
    /// The number of samples that a fingerprint covers.
    span: usize,
    /// The number of consecutive fingerprints that must repeat.
    required_streak: usize,
    /// A repeat at up to this distance may be a probable cycle of the Markov chain.
    max_cycle_distance: u64,
    /// The size of the detector's hash table. A very short block is the entire input.
    slot_count: usize,
}

impl Fingerprints {
    /// Computes about `target_count` fingerprints of `symbols`.
    pub fn new(symbols: &Symbols, model: &Model, target_count: usize) -> Self {
        let fits = |span: usize| move |position: &usize| position + span <= symbols.len();
        let (span, entries) = match &symbols.ranks {
            Ranks::Binary(bits) => {
                let fingerprint = |position| {
                    (position..position + 256)
                        .step_by(64)
                        .map(|position| read_window(bits.words(), position))
                };
                let anchors = find_anchors(bits, target_count).into_iter().filter(fits(256));
                (
                    256,
                    anchors
                        .map(|position| (position, fingerprint(position).fold(1, mix_hash)))
                        .collect(),
                )
            }
            Ranks::Wide(ranks) => {
                // Values are hashed, because ranks differ from block to block.
                let hashed = [0, 8].map(|shift| {
                    let hash = |&value: &i64| (mix_hash(1, value as u64) >> shift) as u8;
                    look_up_bytes(ranks, &symbols.values().iter().map(hash).collect::<Vec<_>>())
                });
                // Either signal alone can be constant: a counter always increases, and a few values
                // can share a bit of their hashes.
                let (increases, digits) = (mark_increases(ranks), mark_odd(&hashed[0]));
                let anchor_bits = increases.words().iter().zip(digits.words()).map(|(a, b)| a ^ b);
                let anchor_bits = Bits::from_words(anchor_bits.collect(), increases.len());
                let fingerprint = |position: usize| {
                    let [low, high] = hashed.each_ref().map(|hashed| {
                        let words = hashed[position..position + 64].as_chunks().0.iter();
                        words.map(|&word| u64::from_le_bytes(word)).fold(1, mix_hash)
                    });
                    mix_hash(low, high.rotate_left(32))
                };
                let anchors = find_anchors(&anchor_bits, target_count).into_iter().filter(fits(64));
                (64, anchors.map(|position| (position, fingerprint(position))).collect())
            }
        };
        let required_streak = (3.0 + MIN_REPEAT_ENTROPY / (span as f64 * model.entropy)) as usize;
        let contexts = (symbols.alphabet_size() as u64).saturating_pow(model.order as u32);
        let slot_count = (4 * symbols.len()).next_power_of_two().min(MAX_SLOTS);
        Self { entries, span, required_streak, max_cycle_distance: contexts.min(255), slot_count }
    }
}

fn mix_hash(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// Returns about `target_count` starts of long runs of ones, after an XOR that reduces the bias of
/// `bits`. The run length depends on their frequency; two blocks that choose different lengths
/// still share the longer runs.
fn find_anchors(bits: &Bits, target_count: usize) -> Vec<usize> {
    let words = bits.words();
    let (mut length, stride) = (1, words.len() / 2048 + 1);
    let mut sample: Vec<u64> = words.chunks(64).step_by(stride).collect::<Vec<_>>().concat();
    sample.resize(sample.len().next_multiple_of(8), 0);
    vectorized!(simd => {
        while length < 16 {
            let (shifts, mut anchor_count) = (compute_doubling_shifts(length + 1), u64x8::splat(simd, 0));
            for words in sample.as_chunks::<8>().0 {
                anchor_count += mark_run_starts(u64x8::from_slice(simd, words), shifts).count_ones();
            }
            if anchor_count.reduce_sum() as usize * stride < target_count {
                break;
            }
            length += 1;
        }
        let (shifts, mut anchors) = (compute_doubling_shifts(length), Vec::with_capacity(4 * target_count));
        for_each_nonzero_mask(simd, words, #[inline(always)] |words| mark_run_starts(words, shifts),
            #[inline(always)] |index, starts| if anchors.len() < 16 * target_count {
                iter_set_bits(starts).for_each(|bit| anchors.push(64 * index + bit));
            },
        );
        anchors
    })
}

/// Returns shifts that each at most double the length of a run, and together reach `length`.
#[inline(always)]
fn compute_doubling_shifts(length: u32) -> [u32; 4] {
    [1, 2, 4, 8].map(|reached| length.saturating_sub(reached).min(reached))
}

#[inline(always)]
fn mark_run_starts<S: Simd>(word: u64x8<S>, shifts: [u32; 4]) -> u64x8<S> {
    let word = word ^ word >> 3;
    // The highest ten bits would depend on where the word ends.
    let word = (word ^ word >> 7) & u64::MAX >> 10;
    let mut runs = word;
    for shift in shifts {
        runs &= runs >> shift;
    }
    runs & !(word << 1)
}

/// The fingerprints of the entire input so far.
#[derive(Default)]
pub(in crate::extract) struct RepetitionDetector {
    /// For each slot, the latest fingerprint and the highest one, with their positions. The highest
    /// ones are a uniform sample of the input, whatever its length.
    slots: Vec<[(u64, u64); 2]>,
    distance: u64,
    streak: usize,
    /// The position after the last fingerprint in the streak.
    streak_end: u64,
}

impl RepetitionDetector {
    /// Adds the `fingerprints` of the block that begins at sample `start`.
    pub fn check(&mut self, fingerprints: &Fingerprints, start: u64) -> Result<(), Fault> {
        if self.slots.len() < fingerprints.slot_count {
            self.slots = vec![[(0, 0); 2]; fingerprints.slot_count];
        }
        // A pass of loads without branches overlaps their cache misses.
        let (entries, mask) = (&fingerprints.entries, self.slots.len() - 1);
        black_box(
            entries.iter().fold(0, |sum, entry| sum ^ self.slots[entry.1 as usize & mask][0].0),
        );
        for &(position, fingerprint) in entries {
            let (position, slot) =
                (start + position as u64, &mut self.slots[fingerprint as usize & mask]);
            let earlier = slot
                .iter()
                .find(|(stored, _)| *stored == fingerprint)
                .map(|&(_, position)| position);
            slot[0] = (fingerprint, position);
            if fingerprint >= slot[1].0 {
                slot[1] = slot[0];
            }
            let Some(distance) = earlier.map(|earlier| position - earlier) else { continue };
            // A fingerprint can be missed in one period, so multiples of the period count as the
            // same distance.
            let period = distance.min(self.distance);
            if period <= fingerprints.max_cycle_distance
                || distance.max(self.distance) % period != 0
            {
                (self.distance, self.streak) = (distance, 0);
                continue;
            }
            self.distance = period;
            if position >= self.streak_end {
                (self.streak, self.streak_end) =
                    (self.streak + 1, position + fingerprints.span as u64);
            }
            if self.streak >= fingerprints.required_streak {
                return Err(Fault::Loop { distance: period });
            }
        }
        Ok(())
    }
}

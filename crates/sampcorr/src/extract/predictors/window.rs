//! The predictors that use a window of recent samples.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::u16x32;

use super::{Accuracy, Scoreboard};
use crate::cpu::vectorized;
use crate::extract::bits::low_bit_mask;

const WINDOW_LENGTHS: [usize; 4] = [63, 255, 1023, 4095];
const LAG_COUNT: usize = 128;

/// The MultiMCW predictor: the most common value in a window, or the latest of several.
pub(super) fn predict_most_common(ranks: &[u16], alphabet_size: usize) -> Accuracy {
    let mut counts = vec![[0u16; WINDOW_LENGTHS.len()]; alphabet_size];
    let mut last_indices = vec![0; alphabet_size];
    let (mut modes, mut scoreboard) = ([0; WINDOW_LENGTHS.len()], Scoreboard::new());
    let predict_word = |start: usize| {
        let mut masks = [0; WINDOW_LENGTHS.len()];
        for index in start..ranks.len().min(start + 64) {
            let rank = usize::from(ranks[index]);
            last_indices[rank] = index;
            for (window, len) in WINDOW_LENGTHS.into_iter().enumerate() {
                let mode = &mut modes[window];
                counts[rank][window] += 1;
                if index >= len {
                    masks[window] |= u64::from(*mode == rank) << (index - start);
                    let removed = usize::from(ranks[index - len]);
                    counts[removed][window] -= 1;
                    // A value with a majority is still the mode.
                    if (2 * usize::from(counts[*mode][window]) <= len) & (removed == *mode) {
                        let get_key = |&rank: &usize| (counts[rank][window], last_indices[rank]);
                        let recent = ranks[index + 1 - len..=index].iter().map(|&rank| rank.into());
                        let most_common = match alphabet_size < len {
                            true => (0..alphabet_size).max_by_key(get_key),
                            false => recent.max_by_key(get_key),
                        };
                        *mode = most_common.unwrap_or(rank);
                    }
                }
                let is_mode = counts[rank][window] >= counts[*mode][window];
                *mode = select_unpredictable(is_mode, rank, *mode);
            }
        }
        scoreboard.update(&masks)
    };
    let masks = (0..ranks.len()).step_by(64).map(predict_word);
    Accuracy::from_masks(masks, ranks.len().saturating_sub(WINDOW_LENGTHS[0]))
}

/// The lag predictor: the sample at a fixed distance.
pub(super) fn predict_by_lag(ranks: &[u16], _alphabet_size: usize) -> Accuracy {
    let (mut scoreboard, mut winner_masks) = (Scoreboard::new(), Vec::new());
    // The current 64 samples, after the `LAG_COUNT` earlier ones.
    let mut window = [0; LAG_COUNT + 64];
    vectorized!(simd => for (word_index, chunk) in ranks.chunks(64).enumerate() {
        window.copy_within(64.., 0);
        window[LAG_COUNT..][..chunk.len()].copy_from_slice(chunk);
        let current_low = u16x32::from_slice(simd, &window[LAG_COUNT..][..32]);
        let current_high = u16x32::from_slice(simd, &window[LAG_COUNT + 32..]);
        let mut masks = [0; LAG_COUNT];
        for (mask, lag) in masks.iter_mut().zip(1..) {
            let earlier = &window[LAG_COUNT - lag..][..64];
            let low = current_low.simd_eq(u16x32::from_slice(simd, &earlier[..32])).to_bitmask();
            let high = current_high.simd_eq(u16x32::from_slice(simd, &earlier[32..])).to_bitmask();
            let valid = low_bit_mask(chunk.len()) & !low_bit_mask(lag.saturating_sub(64 * word_index));
            *mask = (low | high << 32) & valid;
        }
        winner_masks.push(scoreboard.update(&masks));
    });
    Accuracy::from_masks(winner_masks, ranks.len().saturating_sub(1))
}

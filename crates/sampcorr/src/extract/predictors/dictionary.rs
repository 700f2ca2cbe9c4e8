//! The predictors that count the values that follow each context.

use foldhash::HashMap;

use super::{Accuracy, Scoreboard};

const MAX_ORDER: usize = 16;
/// The number of pairs of a context and a value that a MultiMMC model can count.
const MAX_MODEL_ENTRIES: usize = 100_000;
/// The number of contexts in the LZ78Y dictionary.
const MAX_DICTIONARY_SIZE: usize = 65_536;
/// The size up to which a [`PairMap`] is an array.
const MAX_ARRAY_LEN: usize = 1 << 20;

/// A map from a context's identifier and a rank. An absent key has the default value.
enum PairMap<T> {
    Array { values: Vec<T>, alphabet_size: usize },
    Hashed(HashMap<u64, T>),
}

impl<T: Copy + Default> PairMap<T> {
    /// Creates a map for identifiers up to `max_context`.
    fn new(max_context: usize, alphabet_size: usize) -> Self {
        match (max_context + 1) * alphabet_size {
            len @ ..=MAX_ARRAY_LEN => {
                Self::Array { values: vec![T::default(); len], alphabet_size }
            }
            _ => Self::Hashed(HashMap::with_capacity_and_hasher(max_context, Default::default())),
        }
    }

    /// Returns the value of the key. It may be `None` if the key is absent and `!may_insert`.
    #[inline(always)]
    fn get_mut(&mut self, context: u32, rank: u16, may_insert: bool) -> Option<&mut T> {
        let key = u64::from(context) << 16 | u64::from(rank);
        match self {
            Self::Array { values, alphabet_size } => {
                Some(&mut values[context as usize * *alphabet_size + usize::from(rank)])
            }
            Self::Hashed(map) => match may_insert {
                true => Some(map.entry(key).or_default()),
                false => map.get_mut(&key),
            },
        }
    }
}

/// The most frequent value after a context, or the greatest of several, below its count.
#[derive(Clone, Copy, Default)]
struct Mode(u64);

impl Mode {
    #[inline(always)]
    fn update(&mut self, rank: u16, count: u32) {
        self.0 = self.0.max(u64::from(count) << 16 | u64::from(rank));
    }

    #[inline(always)]
    fn count(self) -> u32 {
        (self.0 >> 16) as u32
    }

    #[inline(always)]
    fn predicts(self, rank: u16) -> bool {
        (self.0 != 0) & (self.0 as u16 == rank)
    }
}

/// The MultiMMC predictor: Markov models of orders 1 to 16.
///
/// The models run one after another. An entry of one model, a context with the value after it, is a
/// context of the next. A longer model fills no later, so it needs no context that has no entry.
pub(super) fn predict_by_markov_models(ranks: &[u16], alphabet_size: usize) -> Accuracy {
    let mut masks = vec![[0; MAX_ORDER]; ranks.len().div_ceil(64)];
    // The identifier of each sample's context, from 1, or 0 if it has none.
    let previous_ranks = ranks.iter().map(|&rank| u32::from(rank) + 1);
    let mut contexts: Vec<u32> = [0].into_iter().chain(previous_ranks).collect();
    let mut context_count = alphabet_size;
    for model in 0..MAX_ORDER {
        let mut entries = PairMap::<(u32, u32)>::new(context_count, alphabet_size);
        let mut modes = vec![Mode::default(); context_count + 1];
        let (mut entry_count, mut previous_entry) = (0, 0);
        for ((ranks, contexts), masks) in
            ranks.chunks(64).zip(contexts.chunks_mut(64)).zip(&mut masks)
        {
            let mut mask = 0;
            for (bit, (&rank, context)) in ranks.iter().zip(contexts).enumerate() {
                let context = std::mem::replace(context, std::mem::take(&mut previous_entry));
                if context == 0 {
                    continue;
                }
                let (mode, has_room) =
                    (&mut modes[context as usize], entry_count < MAX_MODEL_ENTRIES);
                mask |= u64::from(mode.predicts(rank)) << bit;
                let Some((entry, count)) = entries.get_mut(context, rank, has_room) else {
                    continue;
                };
                if *entry == 0 {
                    if !has_room {
                        continue;
                    }
                    entry_count += 1;
                    *entry = entry_count as u32;
                }
                *count += 1;
                mode.update(rank, *count);
                previous_entry = *entry;
            }
            masks[model] = mask;
        }
        context_count = entry_count;
    }
    let mut scoreboard = Scoreboard::new();
    let winner_masks = masks.iter().map(|masks| scoreboard.update(masks));
    Accuracy::from_masks(winner_masks, ranks.len().saturating_sub(2))
}

/// The LZ78Y predictor: the value with the highest count after any context in a dictionary, or
/// that of the longest such context.
///
/// A value follows a context at most as often as it follows the context's suffix, and a count that
/// falls behind never catches up. So longer contexts are visited only while their counts are equal.
pub(super) fn predict_by_lz78y(ranks: &[u16], alphabet_size: usize) -> Accuracy {
    // The contexts form a tree with root 0, in which a child has one more sample at its start.
    let max_context = (MAX_DICTIONARY_SIZE + MAX_ORDER).min(MAX_ORDER * ranks.len());
    let mut children = PairMap::<u32>::new(max_context, alphabet_size);
    let mut counts = PairMap::<u32>::new(max_context, alphabet_size);
    // `None` for a node that is only on the path to a context of the dictionary.
    let mut modes: Vec<Option<Mode>> = vec![None];
    let mut masks = vec![0; ranks.len().div_ceil(64)];
    for index in MAX_ORDER..ranks.len() {
        let (rank, history) = (ranks[index], ranks[index - MAX_ORDER..index].iter().rev());
        if modes.len() <= MAX_DICTIONARY_SIZE {
            let (first_new, mut context) = (modes.len(), 0);
            for &earlier in history.clone() {
                let Some(child) = children.get_mut(context, earlier, true) else { break };
                if *child == 0 {
                    *child = modes.len() as u32;
                    modes.push(Some(Mode::default()));
                }
                context = *child;
            }
            // The longest contexts are added first.
            let excess = (modes.len() - 1).saturating_sub(MAX_DICTIONARY_SIZE);
            modes[first_new..first_new + excess].fill(None);
        }
        let (mut context, mut prediction, mut max_count) = (0, Mode::default(), 0);
        for &earlier in history {
            let Some(&mut child @ 1..) = children.get_mut(context, earlier, false) else { break };
            context = child;
            let Some(mode) = &mut modes[context as usize] else { continue };
            let Some(count) = counts.get_mut(context, rank, true) else { break };
            let has_highest_count = mode.count() >= prediction.count();
            if has_highest_count {
                prediction = *mode;
            }
            *count += 1;
            mode.update(rank, *count);
            if !has_highest_count && *count < max_count {
                break;
            }
            max_count = max_count.max(*count);
        }
        masks[index / 64] |= u64::from(prediction.predicts(rank)) << (index % 64);
    }
    Accuracy::from_masks(masks, ranks.len().saturating_sub(MAX_ORDER + 1))
}

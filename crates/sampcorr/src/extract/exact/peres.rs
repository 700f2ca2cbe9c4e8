//! Peres's iteration of von Neumann's extractor.

use fearless_simd::Simd;

use super::{compute_entropy, elias, pairs};
use crate::cpu::vectorized;
use crate::extract::Bits;
use crate::extract::lanes::Tile;

/// A stream is split until it is shorter than the input's entropy divided by this. Ranking loses 8%
/// of a stream, and the remaining streams hold about 40% of the entropy.
const LEAF_DIVISOR: f64 = 12.0;
/// Splitting a stream of this length loses as much as it gains.
const MIN_LEAF_LEN: usize = 256;

/// Extracts about 96% of the entropy of `bits`, which must be independent and identically
/// distributed.
///
/// Von Neumann's extractor discards two streams that are again independent bits: whether each pair
/// is unequal, and the value of each equal pair. Peres's iteration extracts from those too. After a
/// few rounds, the remaining streams are ranked 64 bits at a time, which yields as much as eight
/// more rounds.
pub fn peres(bits: &Bits) -> Bits {
    let mut output = Bits::with_capacity(bits.len());
    Peres::default().extract(bits, &mut output);
    output
}

/// Applies [`peres`] to the packed bits in `bytes`, restarting every 128 KiB to stay in the cache.
/// Up to seven trailing output bits are omitted.
pub fn peres_bytes(bytes: &[u8]) -> Vec<u8> {
    let (mut output, mut bits) = (Vec::with_capacity(bytes.len() / 8), Bits::new());
    let mut peres = Peres::default();
    for chunk in bytes.chunks(1 << 17) {
        peres.extract(&Bits::from_bytes(chunk), &mut bits);
        vectorized!(_ => bits.drain_words(&mut output));
    }
    let mut output = output.into_flattened();
    output.extend(bits.to_bytes());
    output
}

/// Like [`peres`], but splits each stream until it has at most `leaf_len` bits. A `leaf_len` of 1
/// gives Peres's full iteration, with no ranking.
pub fn peres_with_leaf_len(bits: &Bits, leaf_len: usize) -> Bits {
    let mut output = Bits::with_capacity(bits.len());
    Peres::default().iterate(bits, leaf_len.max(1), &mut output);
    output
}

/// The scratch buffers, which are reused from one stream to the next.
#[derive(Default)]
pub(super) struct Peres {
    buffer_pool: Vec<Bits>,
    tile: Tile,
}

impl Peres {
    pub(super) fn extract(&mut self, bits: &Bits, output: &mut Bits) {
        if bits.len() <= MIN_LEAF_LEN {
            return elias::rank_words(bits, &mut self.tile, output);
        }
        let (len, one_count) = (bits.len() as u64, bits.count_ones() as u64);
        let leaf_len = len as f64 * compute_entropy(&[one_count, len - one_count]) / LEAF_DIVISOR;
        self.iterate(bits, MIN_LEAF_LEN.max(leaf_len as usize), output);
    }

    fn iterate(&mut self, bits: &Bits, leaf_len: usize, output: &mut Bits) {
        if bits.len() <= leaf_len {
            return elias::rank_words(bits, &mut self.tile, output);
        }
        let [mut unequal, mut equal] = [(); 2].map(|()| self.buffer_pool.pop().unwrap_or_default());
        vectorized!(simd => split_pairs(simd, bits, &mut self.tile, output, &mut unequal, &mut equal));
        // If no pair is unequal, the first stream is constant and has no entropy.
        if equal.len() < unequal.len() {
            self.iterate(&unequal, leaf_len, output);
        }
        self.iterate(&equal, leaf_len, output);
        self.buffer_pool.extend([equal, unequal]);
    }
}

/// Runs one round: appends von Neumann's bits to `output`, and overwrites `unequal` and `equal`
/// with the two other streams.
#[inline(always)]
fn split_pairs<S: Simd>(
    simd: S,
    bits: &Bits,
    tile: &mut Tile,
    output: &mut Bits,
    unequal: &mut Bits,
    equal: &mut Bits,
) {
    let pair_count = bits.len() / 2;
    let (mut output, mut equal_writer) =
        (output.create_writer(pair_count), equal.create_rewriter(pair_count + 63));
    let (flags, mut word_count) = (unequal.resize_for_overwrite(pair_count), 0);
    pairs::for_each_tile(
        simd,
        bits.words(),
        pair_count,
        tile,
        #[inline(always)]
        |firsts, differs| {
            output.push_masked(simd, firsts, differs, true);
            equal_writer.push_masked(simd, firsts, differs, false);
            flags[word_count..][..differs.len()].copy_from_slice(differs);
            word_count += differs.len();
        },
    );
    drop(equal_writer);
    // The padding of the last word was counted as equal pairs.
    equal.truncate(equal.len() - (64 * word_count - pair_count));
}

//! Von Neumann's extractor.

use fearless_simd::Simd;

use super::pairs::{Word, extract_unequal_pairs, for_each_tile};
use crate::cpu::{has_pext, vectorized};
use crate::extract::lanes::Tile;
use crate::extract::symbols::{Ranks, mark_changes, mark_increases};
use crate::extract::{Bits, Symbols};

/// Selects the first bit of each pair in a word.
const FIRST_OF_PAIR_MASK: u64 = 0x5555_5555_5555_5555;
/// The number of words whose output stays in the L1 cache until it is converted to bytes.
const CHUNK_WORDS: usize = 1 << 11;

/// For each disjoint pair of `symbols`, outputs 0 if the first is smaller, 1 if it is larger, and
/// nothing if they are equal.
///
/// The output is exactly uniform if the two samples of each pair are independent and identically
/// distributed.
///
/// ```
/// use sampcorr::extract::{Symbols, von_neumann};
///
/// let bits = von_neumann(&Symbols::from_bytes(&[0, 1, 1, 1, 1, 0, 2, 5]));
/// assert!(bits.iter().eq([false, true, false]));
/// ```
pub fn von_neumann(symbols: &Symbols) -> Bits {
    let mut output = Bits::new();
    match &symbols.ranks {
        Ranks::Binary(bits) => {
            vectorized!(simd => append_unequal_pairs(simd, bits.words(), bits.len() / 2, &mut Tile::default(), &mut output))
        }
        Ranks::Wide(ranks) => {
            let (change_bits, increase_bits) = (mark_changes(ranks), mark_increases(ranks));
            let non_increases: Vec<u64> = increase_bits.words().iter().map(|word| !word).collect();
            let unequal: Vec<u64> =
                change_bits.words().iter().map(|word| word & FIRST_OF_PAIR_MASK).collect();
            let capacity = ranks.len() / 2;
            vectorized!(simd => output.create_writer(capacity).push_masked(simd, &non_increases, &unequal, true));
        }
    }
    output
}

/// Applies [`von_neumann`] to the packed bits in `bytes`. Up to seven trailing output bits are
/// omitted.
pub fn von_neumann_bytes(bytes: &[u8]) -> Vec<u8> {
    let (mut output, mut bits) = (Vec::with_capacity(bytes.len() / 32 + 1), Bits::new());
    let ((words, rest), tile) = (bytes.as_chunks::<8>(), &mut Tile::default());
    vectorized!(simd => {
        for chunk in words.chunks(CHUNK_WORDS) {
            append_unequal_pairs(simd, chunk, 32 * chunk.len(), tile, &mut bits);
            bits.drain_words(&mut output);
        }
    });
    bits.append(&von_neumann(&Bits::from_bytes(rest).into()));
    let mut output = output.into_flattened();
    output.extend(bits.to_bytes());
    output
}

#[inline(always)]
fn append_unequal_pairs<S: Simd>(
    simd: S,
    words: &[impl Word],
    pair_count: usize,
    tile: &mut Tile,
    output: &mut Bits,
) {
    let mut writer = output.create_writer(pair_count);
    let table_group_count = if has_pext(simd) { 0 } else { pair_count / 512 };
    writer.push_groups(
        simd,
        words.as_chunks().0[..table_group_count].iter(),
        #[inline(always)]
        |words| extract_unequal_pairs(simd, words),
    );
    for_each_tile(
        simd,
        &words[16 * table_group_count..],
        pair_count - 512 * table_group_count,
        tile,
        #[inline(always)]
        |firsts, differs| writer.push_masked(simd, firsts, differs, true),
    );
}

//! Packed bits.

mod writer;

use std::fmt;
use std::ops::Range;

pub(super) use self::writer::{ByteFields, splat_table};
use self::writer::{PADDING_WORDS, Writer};
use crate::cpu::vectorized;

/// A sequence of bits. As bytes, the first bit is the most significant.
#[derive(Clone, Default)]
pub struct Bits {
    /// Bit `i` has weight `2^(i % 64)` in word `i / 64`. The last word in use is padded with zeros.
    /// Later words are spare capacity with arbitrary contents.
    words: Vec<u64>,
    len: usize,
}

impl Bits {
    /// Creates an empty sequence.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates an empty sequence with memory for about `capacity` bits.
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self { words: Vec::with_capacity(capacity / 64 + 2 * PADDING_WORDS), len: 0 }
    }

    /// Unpacks `bytes` into eight bits each.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (full_words, rest) = bytes.as_chunks::<8>();
        let mut words = Vec::with_capacity(full_words.len() + 1);
        vectorized!(_ => words.extend(full_words.iter().map(|&bytes| decode_word(bytes))));
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        words.push(decode_word(last));
        Self { words, len: 8 * bytes.len() }
    }

    /// Packs the bits into bytes, omitting up to seven trailing bits.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.words().len());
        vectorized!(_ => bytes.extend(self.words().iter().map(|&word| encode_word(word))));
        let mut bytes = bytes.into_flattened();
        bytes.truncate(self.len / 8);
        bytes
    }

    /// Removes and returns all full bytes, leaving up to seven bits.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        let bytes = self.to_bytes();
        let (rest, len) = (self.read_word(8 * bytes.len()), self.len % 8);
        self.resize_for_overwrite(len)[0] = rest;
        bytes
    }

    /// Returns the number of bits.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns `true` if there are no bits.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the number of set bits.
    pub fn count_ones(&self) -> usize {
        vectorized!(_ => self.words().iter().map(|word| word.count_ones() as usize).sum())
    }

    /// Iterates over the bits in order.
    pub fn iter(&self) -> impl Iterator<Item = bool> + '_ {
        (0..self.len).map(|position| self.words[position / 64] >> (position % 64) & 1 == 1)
    }

    /// Copies the bits in `range`.
    ///
    /// # Panics
    /// If `range.end` exceeds the length.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.end <= self.len, "range {range:?} exceeds the length {}", self.len);
        let mut words = vec![0; range.len().div_ceil(64)];
        self.copy_words(range.start, &mut words);
        Self::from_words(words, range.len())
    }

    /// Appends the bits of `other`.
    pub fn append(&mut self, other: &Self) {
        let (len, head_len) = (self.len, other.len.min(self.len.wrapping_neg() % 64));
        self.create_writer(head_len)
            .push(other.read_word(0) & low_bit_mask(head_len), head_len as u32);
        other.copy_words(
            head_len,
            &mut self.resize_for_overwrite(len + other.len)[len.div_ceil(64)..],
        );
    }

    /// Keeps the first `len` bits.
    pub fn truncate(&mut self, len: usize) {
        if len < self.len {
            self.words[len / 64] &= low_bit_mask(len % 64);
            self.len = len;
        }
    }

    /// Moves all full words to the end of `bytes`.
    #[inline(always)]
    pub(super) fn drain_words(&mut self, bytes: &mut Vec<[u8; 8]>) {
        bytes.extend(self.words[..self.len / 64].iter().map(|&word| encode_word(word)));
        let (rest, len) = (self.read_word(self.len / 64 * 64), self.len % 64);
        self.resize_for_overwrite(len)[0] = rest;
    }

    /// Creates a sequence from the first `len` bits of `words`.
    pub(super) fn from_words(words: Vec<u64>, len: usize) -> Self {
        let mut bits = Self { len: 64 * words.len(), words };
        bits.truncate(len);
        bits
    }

    /// Concatenates `fields` of `width` bits each, the least significant bit first.
    pub(super) fn from_fields(fields: impl ExactSizeIterator<Item = u16>, width: usize) -> Self {
        let mut bits = Self::new();
        let mut writer = bits.create_writer(fields.len() * width);
        fields.for_each(|field| writer.push(field.into(), width as u32));
        drop(writer);
        bits
    }

    #[inline(always)]
    pub(super) fn words(&self) -> &[u64] {
        &self.words[..self.len.div_ceil(64)]
    }

    /// Returns the 64 bits from `position`, padded with zeros.
    #[inline(always)]
    pub(super) fn read_word(&self, position: usize) -> u64 {
        let word = |index| u128::from(self.words().get(index).copied().unwrap_or(0));
        ((word(position / 64) | word(position / 64 + 1) << 64) >> (position % 64)) as u64
    }

    /// Fills `words` with the bits from `position`, padded with zeros.
    fn copy_words(&self, position: usize, words: &mut [u64]) {
        let (source, shift) = (&self.words()[position / 64..], position % 64);
        let pairs = source.iter().zip(source.get(1..).unwrap_or_default());
        let pair_count = pairs.len();
        vectorized!(_ => for (word, (low, high)) in words.iter_mut().zip(pairs) {
            *word = low >> shift | high << 1 << (63 - shift);
        });
        for (index, word) in words.iter_mut().enumerate().skip(pair_count) {
            *word = self.read_word(position + 64 * index);
        }
    }

    /// Returns a writer that appends up to `capacity` bits.
    #[inline(always)]
    pub(super) fn create_writer(&mut self, capacity: usize) -> Writer<'_> {
        self.ensure_capacity(self.len + capacity + 64 * PADDING_WORDS);
        Writer::new(self)
    }

    /// Clears the sequence, and returns a writer for up to `capacity` bits.
    #[inline(always)]
    pub(super) fn create_rewriter(&mut self, capacity: usize) -> Writer<'_> {
        self.len = 0;
        self.create_writer(capacity)
    }

    /// Sets the length to `len`, and returns `len / 64 + 1` words. The caller must fill the new
    /// ones.
    #[inline(always)]
    pub(super) fn resize_for_overwrite(&mut self, len: usize) -> &mut [u64] {
        self.ensure_capacity(len);
        self.len = len;
        &mut self.words[..=len / 64]
    }

    #[inline(always)]
    fn ensure_capacity(&mut self, len: usize) {
        if self.words.len() <= len / 64 {
            self.words.resize(len / 64 + 1, 0);
        }
    }
}

#[inline(always)]
fn decode_word(bytes: [u8; 8]) -> u64 {
    u64::from_be_bytes(bytes).reverse_bits()
}

#[inline(always)]
fn encode_word(word: u64) -> [u8; 8] {
    word.reverse_bits().to_be_bytes()
}

/// Returns the 64 bits from `position` in `words`. Bits past the end are arbitrary.
#[inline(always)]
pub(super) fn read_window(words: &[u64], position: usize) -> u64 {
    let (low, high) = (words[position / 64], words[(position / 64 + 1).min(words.len() - 1)]);
    low >> (position % 64) | high << 1 << (63 - position % 64)
}

/// Returns a mask of the lowest `count` bits.
#[inline(always)]
pub(super) fn low_bit_mask(count: usize) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

impl FromIterator<bool> for Bits {
    fn from_iter<I: IntoIterator<Item = bool>>(bits_iter: I) -> Self {
        let mut bits = Self::new();
        for bit in bits_iter {
            bits.create_writer(1).push(bit.into(), 1);
        }
        bits
    }
}

impl PartialEq for Bits {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.words() == other.words()
    }
}

impl Eq for Bits {}

impl fmt::Debug for Bits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits: String = self.iter().map(|bit| if bit { '1' } else { '0' }).collect();
        write!(formatter, "Bits({digits})")
    }
}

"""Optimized extractors in NumPy and plain Python, used as peers."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# NumPy is fastest on chunks that fit in the CPU cache.
CHUNK_SIZE = 1 << 18


def extract_by_mask(packed: Bytes) -> Bytes:
    """The common von Neumann extractor: unpacks, and keeps the first bit of each unequal pair."""
    pairs = np.unpackbits(packed).view("<u2")
    return np.packbits(np.compress((pairs == 1) | (pairs == 256), pairs).astype(np.uint8))


def build_output_table() -> tuple[Bytes, Bytes]:
    """Returns von Neumann's output for each 16-bit input, and the output's length in bits."""
    pairs = np.unpackbits(np.arange(1 << 16, dtype=np.uint16).view(np.uint8)).reshape(-1, 8, 2)
    is_unequal = pairs[..., 0] ^ pairs[..., 1]
    outputs = np.zeros(1 << 16, np.uint8)
    for first_bits, is_kept in zip(pairs[..., 0].T, is_unequal.T, strict=True):
        outputs = outputs << is_kept | first_bits & is_kept
    return outputs, is_unequal.sum(axis=1, dtype=np.uint8)


TABLE_OUTPUTS, TABLE_LENGTHS = build_output_table()


def extract_by_table(packed: Bytes) -> Bytes:
    """Von Neumann's extractor by lookup of 16 bits at a time, concatenated in 64-bit words."""
    indices = packed.view(np.uint16).reshape(-1, 8).T.astype(np.intp, order="C")
    fragments, fragment_lengths = TABLE_OUTPUTS.take(indices), TABLE_LENGTHS.take(indices)
    for dtype in ("u2", "u4", "u8"):
        fragments = fragments[::2].astype(dtype) << fragment_lengths[1::2] | fragments[1::2]
        fragment_lengths = fragment_lengths[::2] + fragment_lengths[1::2]
    lengths = fragment_lengths[0].astype(np.uint64)
    words, ends = fragments[0] << (64 - lengths), np.cumsum(lengths)
    starts, bit_count = ends - lengths, int(ends[-1])
    word_indices, bit_offsets = (starts >> 6).view(np.int64), starts & 63
    output = np.zeros(bit_count // 64 + 2, np.uint64)
    np.add.at(output, word_indices, words >> bit_offsets)
    np.add.at(output, word_indices + 1, words << (64 - bit_offsets))
    return output.byteswap().view(np.uint8)[: (bit_count + 7) // 8]


def extract_by_comparison(symbols: Bytes) -> Bytes:
    """Von Neumann's extractor for any alphabet: outputs the order of each unequal pair."""
    first, second = symbols[:-1:2], symbols[1::2]
    return np.packbits(np.compress(first != second, first > second))


def extract_by_context(packed: Bytes) -> Bytes:
    """Von Neumann's extractor for a first-order Markov chain: splits bits by their predecessor."""
    bits = np.unpackbits(packed)
    follows_one = bits[:-1].view(np.bool_)
    streams = (np.packbits(np.compress(mask, bits[1:])) for mask in (~follows_one, follows_one))
    return np.concatenate(
        [extract_by_table(stream[: len(stream) // 16 * 16]) for stream in streams]
    )


def extract_by_rank(rolls: bytes) -> tuple[int, int]:
    """Elias's extractor. Returns the uniform bits of the permutation rank, and their number."""
    remaining_counts = Counter(rolls)
    symmetry_count = math.prod(map(math.factorial, remaining_counts.values()))
    permutation_count = math.factorial(len(rolls)) // symmetry_count
    rank, suffix_count = 0, permutation_count
    for index, roll in enumerate(rolls):
        smaller_count = sum(count for face, count in remaining_counts.items() if face < roll)
        rank += suffix_count * smaller_count // (len(rolls) - index)
        suffix_count = suffix_count * remaining_counts[roll] // (len(rolls) - index)
        remaining_counts[roll] -= 1
    bit_count = (rank ^ permutation_count).bit_length() - 1
    return rank % (1 << bit_count), bit_count


ROLL_TRIPLES = np.array(list(np.ndindex(6, 6, 6)), np.uint8)


def roll_by_rejection(uniform_bytes: Bytes) -> Bytes:
    """Returns three rolls for each byte below 216, which discards 18% of the entropy."""
    accepted_bytes = np.compress(uniform_bytes < len(ROLL_TRIPLES), uniform_bytes)
    return ROLL_TRIPLES.take(accepted_bytes, axis=0).ravel()

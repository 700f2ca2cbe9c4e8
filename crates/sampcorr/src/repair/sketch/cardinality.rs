//! Estimates from many keys how large a table they need, so that none is grown and then coarsened.

/// Whether a sample of `keys` is mostly distinct, apart from a few frequent keys.
pub fn are_mostly_distinct(keys: &[u64]) -> bool {
    // With only as many possible values as keys, eight are expected to repeat in this sample.
    let mut sample = keys[..keys.len().min(4 * keys.len().isqrt())].to_vec();
    sample.sort_unstable();
    let runs = || sample.chunk_by(u64::eq);
    2 * runs().count() > sample.len() && runs().filter(|run| run.len() > 1).count() <= 8
}

/// A lower bound on the shift at which `keys` have at most `max_exact_count` distinct values, or
/// else at most `max_bin_count` distinct prefixes.
#[inline(always)]
pub fn find_min_shift(keys: &[u64], max_exact_count: usize, max_bin_count: usize) -> u32 {
    if keys.len() <= max_exact_count || !has_more_prefixes(keys, 0, max_exact_count) {
        return 0;
    }
    let is_too_small = |shift: u32, divisor: usize| {
        let sample = &keys[..keys.len().min(3 * max_bin_count) / divisor];
        has_more_prefixes(sample, shift, max_bin_count / divisor)
    };
    // A sample that is this many times smaller needs bins that are about as many times wider.
    const DIVISOR: usize = 32;
    let shifts: [u32; 63] = std::array::from_fn(|shift| shift as u32);
    let sample_shift = shifts.partition_point(|&shift| is_too_small(shift, DIVISOR)) as u32;
    let estimate = sample_shift.saturating_sub(DIVISOR.ilog2()).max(1);
    match (estimate..u64::BITS - 1).take_while(|&shift| is_too_small(shift, 1)).last() {
        Some(shift) => shift + 1,
        None => 1 + (1..estimate).rfind(|&shift| is_too_small(shift, 1)).unwrap_or(0),
    }
}

/// Whether `keys` certainly have over `limit` prefixes. Distinct hashes imply distinct prefixes.
#[inline(always)]
fn has_more_prefixes(keys: &[u64], shift: u32, limit: usize) -> bool {
    let bit_count = (8 * limit).next_power_of_two().max(64);
    let mut bitmap = vec![0_u64; bit_count / 64];
    for &key in keys {
        let bit = hash(key >> shift) as usize >> (u32::BITS - bit_count.ilog2());
        bitmap[bit / 64] |= 1 << (bit % 64);
    }
    bitmap.iter().map(|word| word.count_ones() as usize).sum::<usize>() > limit
}

/// A hash with well-distributed leading bits. It folds in the leading bits of `prefix`, since
/// integers differ only there.
#[inline(always)]
pub fn hash(prefix: u64) -> u32 {
    ((prefix ^ prefix >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
}

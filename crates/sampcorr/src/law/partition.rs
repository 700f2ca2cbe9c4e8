//! Partitions of a domain into intervals, including the geometric partitions on which flattening
//! changes a monotone distribution little.

use std::ops::Range;
use std::sync::Arc;

use super::error::{LawError, MAX_DOMAIN};
use super::random_source::RandomSource;

/// A partition of the items `0..n` into consecutive intervals. Clones share their storage.
#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    domain: u64,
    /// `None` if every interval is a single item.
    intervals: Option<Arc<[Range<u64>]>>,
}

impl Partition {
    /// Creates the partition with one interval for each of `n` items.
    ///
    /// # Errors
    ///
    /// [`LawError::InvalidDomainSize`] unless `n` is from 1 to [`MAX_DOMAIN`].
    pub fn singletons(n: u64) -> Result<Self, LawError> {
        if (1..=MAX_DOMAIN).contains(&n) && usize::try_from(n).is_ok() {
            Ok(Self { domain: n, intervals: None })
        } else {
            Err(LawError::InvalidDomainSize)
        }
    }

    /// Creates consecutive intervals with the given `widths`, starting at item 0.
    ///
    /// # Errors
    ///
    /// [`LawError::EmptyInterval`] if a width is 0, and [`LawError::InvalidDomainSize`] unless the
    /// widths sum to between 1 and [`MAX_DOMAIN`].
    pub fn from_widths(widths: &[u64]) -> Result<Self, LawError> {
        let (mut intervals, mut end) = (Vec::with_capacity(widths.len()), 0u64);
        for (index, &width) in widths.iter().enumerate() {
            if width == 0 {
                return Err(LawError::EmptyInterval { index });
            }
            intervals.push(end..end.saturating_add(width));
            end = end.saturating_add(width);
        }
        match end {
            _ if end == widths.len() as u64 => Self::singletons(end),
            ..=MAX_DOMAIN => Ok(Self { domain: end, intervals: Some(intervals.into()) }),
            _ => Err(LawError::InvalidDomainSize),
        }
    }

    /// The number of items.
    pub fn domain(&self) -> u64 {
        self.domain
    }

    /// The number of intervals.
    pub fn count(&self) -> usize {
        self.intervals.as_ref().map_or(self.domain as usize, |intervals| intervals.len())
    }

    /// Returns whether every interval is a single item.
    pub fn is_singletons(&self) -> bool {
        self.intervals.is_none()
    }

    /// Returns the interval at `index`, which must be less than [`count`](Self::count).
    #[inline(always)]
    pub fn interval(&self, index: usize) -> Range<u64> {
        match &self.intervals {
            Some(intervals) => intervals[index].clone(),
            None => index as u64..index as u64 + 1,
        }
    }

    /// Iterates over the intervals in ascending order.
    pub fn intervals(&self) -> impl ExactSizeIterator<Item = Range<u64>> + '_ {
        (0..self.count()).map(|index| self.interval(index))
    }

    /// Iterates over the widths of the intervals, in the same order.
    pub fn widths(&self) -> impl ExactSizeIterator<Item = u64> + '_ {
        self.intervals().map(|interval| interval.end - interval.start)
    }

    /// Returns the index of the interval that contains `item`, which must be in the domain.
    pub fn find_interval_index(&self, item: u64) -> usize {
        let Some(intervals) = &self.intervals else { return item as usize };
        intervals.partition_point(|interval| interval.end <= item)
    }

    pub(crate) fn max_width(&self) -> u64 {
        if self.is_singletons() { 1 } else { self.widths().fold(1, u64::max) }
    }

    /// Samples uniformly from the interval at `index`.
    #[inline(always)]
    pub(crate) fn sample_in_interval(&self, index: usize, rng: &mut impl RandomSource) -> u64 {
        if self.is_singletons() { index as u64 } else { rng.sample_in_range(self.interval(index)) }
    }

    /// Iterates over the common refinement of `self` and `other`, which must have the same domain.
    /// Yields the interval index in `self`, the interval index in `other`, and the overlap's width.
    pub(crate) fn iter_overlaps<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (usize, usize, u64)> + 'a {
        let (mut self_index, mut other_index, mut start) = (0, 0, 0);
        std::iter::from_fn(move || {
            (start < self.domain).then(|| {
                let ends = (self.interval(self_index).end, other.interval(other_index).end);
                let overlap = (self_index, other_index, ends.0.min(ends.1) - start);
                start += overlap.2;
                self_index += usize::from(ends.0 == start);
                other_index += usize::from(ends.1 == start);
                overlap
            })
        })
    }

    /// The maximum number of intervals that [`birge`](Self::birge) and [`greedy`](Self::greedy)
    /// create.
    pub const MAX_INTERVALS: usize = 1 << 20;

    /// Creates Birgé's partition of `n` items, with widths ⌊(1 + `alpha`)^k⌋ for k = 1, 2, … and a
    /// truncated last interval. Its [`flattening_error`](Self::flattening_error) is at most `alpha`
    /// (Theorem 2.4).
    ///
    /// # Errors
    ///
    /// As for [`greedy`](Self::greedy).
    pub fn birge(n: u64, alpha: f64) -> Result<Self, LawError> {
        let mut exponent = 0.0;
        let widths = generate_widths(n, alpha, |remaining| {
            exponent += 1.0;
            (libm::pow(1.0 + alpha, exponent) as u64).min(remaining)
        })?;
        Self::from_widths(&widths)
    }

    /// Creates the partition of `n` items with the fewest intervals whose
    /// [`flattening_error`](Self::flattening_error) is at most `alpha`.
    ///
    /// It is built from right to left. The other direction leaves a short last interval, which
    /// greatly increases the ε₁ of the oblivious corrector.
    ///
    /// # Errors
    ///
    /// Fails if `n` is not from 1 to [`MAX_DOMAIN`], if `alpha` is negative or not finite, or if
    /// more than [`MAX_INTERVALS`](Self::MAX_INTERVALS) intervals are required.
    pub fn greedy(n: u64, alpha: f64) -> Result<Self, LawError> {
        let mut widths = generate_widths(n, alpha, |remaining| find_max_width(remaining, alpha))?;
        widths.reverse();
        Self::from_widths(&widths)
    }

    /// Returns the maximum distance between a non-increasing distribution and its flattening on
    /// this partition.
    ///
    /// The maximum is attained: the distance is convex, and such distributions are mixtures of
    /// uniform distributions on prefixes.
    pub fn flattening_error(&self) -> f64 {
        if self.is_singletons() {
            return 0.0;
        }
        let errors = self
            .intervals()
            .map(|interval| compute_interval_error(interval.start, interval.end - interval.start));
        errors.fold(0.0, f64::max)
    }
}

/// Calls `next_width` with the number of remaining items until the widths cover all `n`.
fn generate_widths(
    n: u64,
    alpha: f64,
    mut next_width: impl FnMut(u64) -> u64,
) -> Result<Vec<u64>, LawError> {
    if !(1..=MAX_DOMAIN).contains(&n) {
        return Err(LawError::InvalidDomainSize);
    }
    if !(0.0..f64::INFINITY).contains(&alpha) {
        return Err(LawError::InvalidAlpha { alpha });
    }
    let (mut widths, mut remaining) = (Vec::new(), n);
    while remaining > 0 {
        if widths.len() == Partition::MAX_INTERVALS {
            return Err(LawError::TooManyIntervals { alpha, limit: Partition::MAX_INTERVALS });
        }
        let width = next_width(remaining);
        widths.push(width);
        remaining -= width;
    }
    Ok(widths)
}

/// Returns the maximum width for which `end - width..end` has a flattening error of at most
/// `alpha`.
fn find_max_width(end: u64, alpha: f64) -> u64 {
    let is_within_alpha =
        |width: u64| width <= end && compute_interval_error(end - width, width) <= alpha;
    // This is the exact solution on a continuous domain, so the search starts near the result.
    let estimate = end as f64 * 4.0 * alpha.min(1.0) / (1.0 + alpha.min(1.0)).powi(2);
    let mut width = ((estimate * (1.0 - 1e-14)) as u64).clamp(1, end);
    let mut step = 1;
    while is_within_alpha(width.saturating_add(step)) {
        width += step;
        step *= 2;
    }
    while step > 1 {
        step /= 2;
        if is_within_alpha(width + step) {
            width += step;
        }
    }
    width
}

/// Returns the flattening error of the interval with `start` s and `width` w: the maximum of j(w −
/// j) / (w(s + j)) over the prefix ends j, attained next to j = √(s(s + w)) − s.
fn compute_interval_error(start: u64, width: u64) -> f64 {
    let (s, w) = (start as f64, width as f64);
    // This form of the root avoids cancellation when s is much larger than w.
    let argmax = (w * s.sqrt() / (s.sqrt() + (s + w).sqrt())).floor().max(1.0);
    let error_at = |j: f64| j * (w - j) / (w * (s + j));
    error_at(argmax).max(error_at(argmax + 1.0))
}

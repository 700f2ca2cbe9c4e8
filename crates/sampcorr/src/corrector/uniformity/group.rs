//! Finite Abelian groups on the items.

use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlanner};

use crate::corrector::oracle::compute_overflow_flags;
use crate::law::{Histogram, LawError, MAX_DOMAIN};

/// A product of cyclic groups, as every finite Abelian group is.
///
/// An item is a number in mixed radix, with a digit for each factor and the first factor lowest.
/// Items are added digit by digit, without carries.
///
/// ```
/// use sampcorr::corrector::Group;
///
/// assert_eq!(Group::cyclic(8)?.add(5, 6), 3);
/// assert_eq!(Group::bit_vectors(3)?.add(5, 6), 5 ^ 6);
/// assert_eq!(Group::product(&[10, 10])?.add(57, 68), 15);
/// # Ok::<(), sampcorr::law::LawError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    order: u64,
    factors: Vec<u64>,
    /// The mask of each digit's top bit, if all factors are powers of two.
    top_bits: Option<u64>,
}

impl Group {
    /// Creates the group of residues modulo `n`.
    ///
    /// # Errors
    ///
    /// [`LawError::InvalidDomainSize`] unless `n` is from 1 to 2^63.
    pub fn cyclic(n: u64) -> Result<Self, LawError> {
        Self::product(&[n])
    }

    /// Creates the group of vectors of `length` bits under exclusive or.
    ///
    /// # Errors
    ///
    /// [`LawError::InvalidDomainSize`] if `length` exceeds 63.
    pub fn bit_vectors(length: u32) -> Result<Self, LawError> {
        Self::product(&vec![2; length.min(64) as usize])
    }

    /// Creates the product of cyclic groups with the given `orders`.
    ///
    /// # Errors
    ///
    /// [`LawError::InvalidDomainSize`] unless the product of `orders` is from 1 to 2^63.
    pub fn product(orders: &[u64]) -> Result<Self, LawError> {
        let (mut order, mut top_bits) = (1u64, 0);
        let factors: Vec<u64> = orders.iter().copied().filter(|&factor| factor != 1).collect();
        for &factor in &factors {
            order = order.saturating_mul(factor);
            top_bits |= order / 2;
        }
        if !(1..=MAX_DOMAIN).contains(&order) {
            return Err(LawError::InvalidDomainSize);
        }
        Ok(Self { order, factors, top_bits: order.is_power_of_two().then_some(top_bits) })
    }

    /// The number of items.
    pub fn order(&self) -> u64 {
        self.order
    }

    /// Returns the sum of `a` and `b`, which must be less than the group's order.
    #[inline(always)]
    pub fn add(&self, a: u64, b: u64) -> u64 {
        match self.top_bits {
            Some(top_bits) => add_bit_fields(a, b, top_bits),
            None if self.factors.len() == 1 => add_modulo(a, b, self.order),
            None => self.add_digits(a, b),
        }
    }

    fn add_digits(&self, mut a: u64, mut b: u64) -> u64 {
        let (mut sum, mut place_value) = (0, 1);
        for &factor in &self.factors {
            sum += place_value * add_modulo(a % factor, b % factor, factor);
            (a, b, place_value) = (a / factor, b / factor, place_value * factor);
        }
        sum
    }

    /// Sets each of `sums` to the sum of the next `terms` samples. Returns whether all those
    /// samples are in the domain.
    #[inline(always)]
    pub(super) fn sum_chunks(&self, samples: &[u64], terms: usize, sums: &mut [u64]) -> bool {
        let order = self.order;
        match self.top_bits {
            Some(top_bits) => {
                sum_chunks(samples, order, terms, sums, |a, b| add_bit_fields(a, b, top_bits))
            }
            None if self.factors.len() == 1 => {
                sum_chunks(samples, order, terms, sums, |a, b| add_modulo(a, b, order))
            }
            None => sum_chunks(samples, order, terms, sums, |a, b| self.add_digits(a, b)),
        }
    }

    /// Computes the distribution of the sum of `terms` samples of `distribution`, as a power of its
    /// Fourier transform.
    pub(super) fn convolve(
        &self,
        distribution: &Histogram,
        terms: u32,
    ) -> Result<Histogram, LawError> {
        if terms == 1 {
            return Ok(distribution.clone());
        }
        let mut values: Vec<Complex64> =
            distribution.to_vec()?.into_iter().map(Complex64::from).collect();
        self.apply_fft(&mut values, FftDirection::Forward);
        values.iter_mut().for_each(|value| *value = value.powu(terms));
        self.apply_fft(&mut values, FftDirection::Inverse);
        Histogram::new(&values.iter().map(|value| value.re.max(0.0)).collect::<Vec<_>>())
    }

    /// Computes the multidimensional transform: for each digit, transforms along the lowest digit
    /// and rotates it to the highest position.
    fn apply_fft(&self, values: &mut Vec<Complex64>, direction: FftDirection) {
        let mut planner = FftPlanner::new();
        for factor in self.factors.iter().map(|&factor| factor as usize) {
            planner.plan_fft(factor, direction).process(values);
            *values = (0..factor)
                .flat_map(|digit| values[digit..].iter().step_by(factor))
                .copied()
                .collect();
        }
    }
}

/// Masking the top bits prevents carries between digits.
#[inline(always)]
fn add_bit_fields(a: u64, b: u64, top_bits: u64) -> u64 {
    (a & !top_bits).wrapping_add(b & !top_bits) ^ ((a ^ b) & top_bits)
}

/// `modulus` is at most 2^63, so the sign of the difference replaces a comparison, which vectorizes
/// on every processor.
#[inline(always)]
fn add_modulo(a: u64, b: u64, modulus: u64) -> u64 {
    let sum = a.wrapping_add(b);
    let reduced = sum.wrapping_sub(modulus);
    if (reduced as i64) < 0 { sum } else { reduced }
}

/// Specializes on common values of `terms`, so that the loop is unrolled and vectorized.
#[inline(always)]
fn sum_chunks(
    samples: &[u64],
    n: u64,
    terms: usize,
    sums: &mut [u64],
    add: impl Fn(u64, u64) -> u64,
) -> bool {
    #[inline(always)]
    fn sum_chunks_inner(
        samples: &[u64],
        n: u64,
        terms: usize,
        sums: &mut [u64],
        add: impl Fn(u64, u64) -> u64,
    ) -> bool {
        let mut overflow_flags = 0;
        for (sum, chunk) in sums.iter_mut().zip(samples.chunks_exact(terms)) {
            // This statement order compiles to sequential loads, which helps the prefetcher.
            overflow_flags |= compute_overflow_flags(chunk, n);
            *sum = chunk[1..].iter().fold(chunk[0], |sum, &term| add(sum, term));
        }
        overflow_flags >> 63 == 0
    }
    match terms {
        2 => sum_chunks_inner(samples, n, 2, sums, add),
        3 => sum_chunks_inner(samples, n, 3, sums, add),
        4 => sum_chunks_inner(samples, n, 4, sums, add),
        _ => sum_chunks_inner(samples, n, terms, sums, add),
    }
}

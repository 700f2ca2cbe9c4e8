//! Decimal grids: a fixed step, which may become coarser by a limit on the number of significant
//! digits, or from some value upwards.

use std::ops::Range;

use libm::{floor, log10, pow};

use super::RoundingInterval;
use super::precision_change::PrecisionChange;
use crate::repair::sketch::ClippedCounts;

/// A bound just under 2⁵³, below which `f64` represents every integer.
const MAX_EXACT_INTEGER: f64 = 9.007e15;
/// The powers of ten that `f64` represents exactly.
const POWERS_OF_TEN: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
];

/// The fraction of the rows that may be more precise than the grid. Rounding of all the others is
/// the column's precision, and not heaping.
pub(crate) const MAX_OFF_GRID_FRACTION: f64 = 0.05;
/// The number of values with a coarser step than the lattice that shows significant-digit rounding.
const MIN_COARSE_VALUE_COUNT: usize = 5;
/// A column with more significant digits than this is continuous.
const MAX_SIGNIFICANT_DIGITS: i32 = 13;
/// A bound on the scaled values whose fractional part `f64` still resolves.
const MAX_FRACTIONAL_MAGNITUDE: f64 = 1e14;

/// Returns `x` × 10^`exponent`, correctly rounded if |`exponent`| ≤ 22.
pub(crate) fn scale_by_power_of_ten(x: f64, exponent: i32) -> f64 {
    let index = exponent.unsigned_abs();
    let power =
        POWERS_OF_TEN.get(index as usize).copied().unwrap_or_else(|| pow(10.0, index.into()));
    // Adding 0 turns −0 into 0.
    0.0 + if exponent < 0 { x / power } else { x * power }
}

/// Returns the decimal exponent of the leading digit of `x`.
pub(crate) fn decimal_exponent(x: f64) -> i32 {
    floor(log10(x.abs().max(1e-300))) as i32
}

/// Returns `x` × 10^`decimal_places` if that is an integer, up to a relative error of 4 ε.
pub(crate) fn scale_to_integer(x: f64, decimal_places: i32) -> Option<i64> {
    let scaled = scale_by_power_of_ten(x, decimal_places);
    let rounded = (scaled + 0.5f64.copysign(scaled)) as i64;
    let tolerance = if scaled.abs() < MAX_FRACTIONAL_MAGNITUDE {
        scaled.abs() * 4.0 * f64::EPSILON
    } else {
        0.0
    };
    let limit = if decimal_places <= 0 { MAX_EXACT_INTEGER } else { MAX_FRACTIONAL_MAGNITUDE };
    let integer = if scaled as i64 as f64 == scaled { scaled as i64 } else { rounded };
    (scaled.abs() < limit && (scaled - integer as f64).abs() <= tolerance).then_some(integer)
}

/// Returns the minimum number of decimal places that represent `x`, if there is one.
pub(crate) fn count_decimal_places(x: f64) -> Option<i32> {
    (0..POWERS_OF_TEN.len() as i32)
        .find(|&decimal_places| scale_to_integer(x, decimal_places).is_some())
}

pub(crate) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// The points (`origin` + k × `step`) / 10^`decimal_places`, for all integers k.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lattice {
    pub decimal_places: i32,
    pub origin: i64,
    pub step: i64,
}

impl Lattice {
    pub(super) fn contains(&self, x: f64) -> bool {
        scale_to_integer(x, self.decimal_places)
            .is_some_and(|x| self.step == 1 || (x - self.origin) % self.step == 0)
    }

    pub(super) fn step(&self) -> f64 {
        scale_by_power_of_ten(self.step as f64, -self.decimal_places)
    }

    fn interval_at(&self, x: f64) -> RoundingInterval {
        let (origin, step) = (self.origin as f64, self.step as f64);
        let point = origin
            + step * floor((scale_by_power_of_ten(x, self.decimal_places) - origin) / step + 0.5);
        let value_at =
            |offset: f64| scale_by_power_of_ten(point + offset * step, -self.decimal_places);
        RoundingInterval { lower: value_at(-0.5), point: value_at(0.0), upper: value_at(0.5) }
    }
}

/// The decimal precision of a column. With no field set, the column is continuous.
#[derive(Clone, Debug, Default)]
pub(crate) struct DecimalGrid {
    pub lattice: Option<Lattice>,
    /// The number of significant digits to which large values were rounded.
    pub significant_digits: Option<i32>,
    /// A coarser step of `lattice` for large values.
    pub precision_change: Option<PrecisionChange>,
}

impl DecimalGrid {
    /// Infers the grid of `clipped`. The multiples of `step` are used instead if they are finer
    /// than the inferred lattice and contain the data. `off_grid_fraction` of the rows are exempt.
    pub fn infer(clipped: &ClippedCounts, step: Option<f64>, off_grid_fraction: f64) -> Self {
        let sample = WeightedSample::new(clipped, off_grid_fraction);
        let inferred = sample.infer_lattice();
        let finer_step = step.zip(inferred).filter(|(step, inferred)| *step < inferred.step());
        let declared = finer_step.and_then(|(step, _)| {
            let decimal_places = count_decimal_places(step)?;
            Some(Lattice {
                decimal_places,
                origin: 0,
                step: scale_to_integer(step, decimal_places)?,
            })
        });
        if let Some(declared) = declared.filter(|it| sample.is_on_grid(|x| it.contains(x))) {
            return Self { lattice: Some(declared), ..Self::default() };
        }
        let significant_digits = sample.infer_significant_digits(inferred);
        let grid = Self { lattice: inferred, significant_digits, precision_change: None };
        let precision_change = inferred.filter(|_| step.is_none()).and_then(|lattice| {
            PrecisionChange::infer(clipped, lattice, off_grid_fraction)
                .filter(|change| change.coarsen(lattice).step() > grid.step_at(change.threshold))
        });
        Self { precision_change, ..grid }
    }

    #[inline]
    pub fn is_continuous(&self) -> bool {
        self.lattice.is_none() && self.significant_digits.is_none()
    }

    /// Returns `true` if all fields are in range, which a deserialized grid need not be.
    pub fn is_valid(&self) -> bool {
        let is_valid_lattice = |Lattice { decimal_places, origin, step }| {
            (0..POWERS_OF_TEN.len() as i32).contains(&decimal_places)
                && (0..step).contains(&origin)
                && (step as f64) < 2.0 * MAX_EXACT_INTEGER
        };
        self.lattice.is_none_or(is_valid_lattice)
            && self.significant_digits.is_none_or(|digits| (1..=17).contains(&digits))
            && self.precision_change.is_none_or(|change| {
                self.lattice.is_some_and(|lattice| is_valid_lattice(change.coarsen(lattice)))
            })
    }

    pub fn generalize(&self, digit_limit: Option<i32>, keeps_step: bool) -> Self {
        let refine =
            |lattice| if keeps_step { lattice } else { Lattice { origin: 0, step: 1, ..lattice } };
        Self {
            lattice: self.lattice.map(refine),
            significant_digits: self.significant_digits.or(digit_limit),
            precision_change: self.precision_change.filter(|_| keeps_step),
        }
    }

    pub fn step(&self) -> Option<f64> {
        self.lattice.map(|lattice| lattice.step())
    }

    /// Returns the values within a coarse step of the change of precision, if there is one. Their
    /// counts depend on exactly where and how it changes.
    pub fn find_transition_interval(&self) -> Option<Range<f64>> {
        let threshold = self.precision_change?.threshold;
        Some(threshold - self.step_at(threshold)..threshold.next_up())
    }

    fn has_constant_step(&self) -> bool {
        self.significant_digits.is_none() && self.precision_change.is_none()
    }

    /// The step at `x`, which may grow with |`x`|; 0 if continuous.
    pub fn step_at(&self, x: f64) -> f64 {
        self.lattice_at(x).map_or(0.0, |lattice| lattice.step())
    }

    /// Yields the upper edge of each point in [`low`, `high`). Returns `None` unless the step is
    /// constant.
    pub fn iter_edges_between(&self, low: f64, high: f64) -> Option<impl Iterator<Item = f64>> {
        let lattice = self.lattice.filter(|_| self.has_constant_step())?;
        let [first, last] = [low, high]
            .map(|x| scale_to_integer(lattice.interval_at(x).point, lattice.decimal_places));
        let points = (first?..last?).step_by(lattice.step as usize);
        Some(points.map(move |point| {
            scale_by_power_of_ten(point as f64 + 0.5 * lattice.step as f64, -lattice.decimal_places)
        }))
    }

    /// The rounding interval that contains `x`.
    pub fn interval_at(&self, x: f64) -> RoundingInterval {
        let interval = self.lattice_at(x).map(|lattice| lattice.interval_at(x));
        match interval
            .filter(|interval| interval.lower < interval.point && interval.point < interval.upper)
        {
            None => RoundingInterval { lower: x, point: x, upper: x.next_up() },
            // Where the precision changes, the step towards 0 is finer than the step away from it.
            Some(interval) if !self.has_constant_step() => {
                let inner = self.lattice_at(interval.point * (1.0 - 1e-13));
                let outer = self.lattice_at(interval.point * (1.0 + 1e-13));
                let (below, above) =
                    if interval.point < 0.0 { (outer, inner) } else { (inner, outer) };
                let interval_on = |lattice: Option<Lattice>| {
                    lattice.map_or(interval, |lattice| lattice.interval_at(interval.point))
                };
                RoundingInterval {
                    lower: interval_on(below).lower,
                    upper: interval_on(above).upper,
                    ..interval
                }
            }
            Some(interval) => interval,
        }
    }

    /// The coarsest of the lattices that apply at `x`.
    fn lattice_at(&self, x: f64) -> Option<Lattice> {
        let change = self.precision_change.filter(|change| x >= change.threshold);
        let lattice = self.lattice.map(|it| change.map_or(it, |change| change.coarsen(it)));
        let Some(digits) = self.significant_digits else { return lattice };
        let local =
            Lattice { decimal_places: digits - 1 - decimal_exponent(x), origin: 0, step: 1 };
        let is_coarser = x != 0.0 && lattice.is_none_or(|lattice| local.step() > lattice.step());
        if is_coarser { Some(local) } else { lattice }
    }
}

/// A systematic sample of a column.
struct WeightedSample {
    /// Values in ascending order, each with the number of rows that it represents.
    values: Vec<(f64, f64)>,
    total_weight: f64,
    /// The fraction of the weight that may lie off a grid.
    off_grid_fraction: f64,
}

impl WeightedSample {
    const TARGET_SIZE: f64 = 400.0;
    /// The number of values on the grid that exempts one, and then two, other values of any weight.
    const EXEMPTING_VALUE_COUNTS: [usize; 2] = [5, 9];
    /// The number of consecutive values from which each candidate step is computed.
    const CHUNK_SIZE: usize = 5;

    fn new(clipped: &ClippedCounts, off_grid_fraction: f64) -> Self {
        let needs_sampling = clipped.iter_bins().len() as f64 > Self::TARGET_SIZE;
        let stride = if needs_sampling { clipped.total_count() / Self::TARGET_SIZE } else { 0.0 };
        let (mut values, mut start) = (Vec::new(), 0);
        while let Some((index, bin)) = clipped.find_cumulative_bin(start, stride) {
            let weight = bin.weight;
            if bin.is_point() {
                values.push((bin.low, weight));
            } else {
                values.extend([(bin.low, 0.5 * weight), (bin.high, 0.5 * weight)]);
            }
            start = index + 1;
        }
        Self { total_weight: values.iter().map(|value| value.1).sum(), values, off_grid_fraction }
    }

    /// Returns `true` if `is_grid_point` holds for all but `off_grid_fraction` of the
    /// weight. Up to two values of any weight are exempt, such as a cap at 500,001 or an imputed
    /// mean.
    fn is_on_grid(&self, is_grid_point: impl Fn(f64) -> bool) -> bool {
        let max_weight = self.off_grid_fraction * self.total_weight;
        let (mut on_grid_count, mut off_grid_weight, mut largest) = (0, 0.0, [0.0, 0.0]);
        for &(x, weight) in &self.values {
            if is_grid_point(x) {
                on_grid_count += 1;
                continue;
            }
            off_grid_weight += weight.min(largest[1]);
            largest = [weight.max(largest[0]), weight.min(largest[0]).max(largest[1])];
            if off_grid_weight > max_weight {
                return false;
            }
        }
        let is_exempt = Self::EXEMPTING_VALUE_COUNTS.map(|min_count| on_grid_count >= min_count);
        let non_exempt = largest.iter().zip(is_exempt).filter(|(_, is_exempt)| !is_exempt);
        let non_exempt_weight: f64 = non_exempt.map(|(weight, _)| weight).sum();
        on_grid_count > 0 && off_grid_weight + non_exempt_weight <= max_weight
    }

    /// Returns the coarsest lattice that contains the sample.
    fn infer_lattice(&self) -> Option<Lattice> {
        let decimal_places = (0..POWERS_OF_TEN.len() as i32).find(|&decimal_places| {
            self.is_on_grid(|x| scale_to_integer(x, decimal_places).is_some())
        })?;
        let integers: Vec<i64> = self
            .values
            .iter()
            .filter_map(|value| scale_to_integer(value.0, decimal_places))
            .collect();
        // Some short chunk has no off-grid value, so the gcd of its differences is the step.
        let fit_lattice = |chunk: &[i64]| {
            let step = chunk.array_windows().fold(0, |step, [a, b]| gcd(b - a, step)).max(1);
            Lattice { decimal_places, origin: chunk[0].rem_euclid(step), step }
        };
        let mut candidates: Vec<Lattice> =
            integers.chunks(Self::CHUNK_SIZE).chain([&integers[..]]).map(fit_lattice).collect();
        candidates.sort_by_key(|lattice| (-lattice.step, lattice.origin));
        candidates.dedup_by_key(|lattice| (lattice.step, lattice.origin));
        candidates.into_iter().find(|lattice| self.is_on_grid(|x| lattice.contains(x)))
    }

    /// Returns the minimum number of significant digits that represent nearly all of the values to
    /// which they give a coarser step than `lattice`, if there are enough such values.
    fn infer_significant_digits(&self, lattice: Option<Lattice>) -> Option<i32> {
        let (first, last) = (self.values.first()?.0, self.values.last()?.0);
        let max_exponent = decimal_exponent(first.abs().max(last.abs()));
        let step_exponent = lattice.map(|lattice| decimal_exponent(lattice.step()));
        let max_digits = step_exponent.map_or(MAX_SIGNIFICANT_DIGITS, |step| max_exponent - step);
        let is_precision = |&digits: &i32| {
            let min_magnitude = step_exponent
                .map_or(f64::MIN_POSITIVE, |step| scale_by_power_of_ten(1.0, step + digits));
            let coarse = self.values.iter().filter(|value| value.0.abs() >= min_magnitude);
            let mut allowance = self.off_grid_fraction * coarse.clone().map(|it| it.1).sum::<f64>();
            coarse.clone().count() >= MIN_COARSE_VALUE_COUNT
                && coarse.into_iter().all(|&(x, weight)| {
                    if scale_to_integer(x, digits - 1 - decimal_exponent(x)).is_none() {
                        allowance -= weight;
                    }
                    allowance >= 0.0
                })
        };
        (1..=max_digits.min(MAX_SIGNIFICANT_DIGITS)).find(is_precision)
    }
}

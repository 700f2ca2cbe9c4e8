//! Walker's alias method in integer arithmetic.

use std::hint::select_unpredictable;

use super::random_source::{LazyUniform, RandomSource};

/// An alias table, which samples a categorical distribution in constant time.
///
/// The probabilities are rounded once, to multiples of 2^-63, and are exact from then on. The
/// number of slots is a power of two, so selecting a slot needs no rejection step.
#[derive(Clone, Debug, Default)]
pub(crate) struct AliasTable {
    /// The low bits of an entry hold the slot's alias, and the high bits its acceptance threshold.
    slots: Box<[u64]>,
}

impl AliasTable {
    /// Builds the table for `masses`, which must sum to 1 up to rounding error.
    pub fn new(masses: &[f64]) -> Self {
        const TOTAL_UNITS: u64 = 1 << 63;
        let mut units: Vec<u64> =
            masses.iter().map(|mass| (mass * TOTAL_UNITS as f64) as u64).collect();
        let rounded_total: u64 = units.iter().sum();
        let largest = units.iter_mut().max().expect("masses is not empty");
        *largest = largest.wrapping_add(TOTAL_UNITS.wrapping_sub(rounded_total));

        let slot_count = masses.len().next_power_of_two();
        let slot_capacity = TOTAL_UNITS / slot_count as u64;
        units.resize(slot_count, 0);
        let (mut underfull, mut overfull): (Vec<_>, Vec<_>) =
            (0..slot_count).partition(|&i| units[i] < slot_capacity);
        let mut slots: Box<[u64]> = (0..slot_count as u64).collect();
        while let Some(slot) = underfull.pop() {
            let donor = *overfull.last().expect("the units sum to the capacity of the slots");
            slots[slot] = units[slot] << (slot_count.ilog2() + 1) | donor as u64;
            units[donor] -= slot_capacity - units[slot];
            if units[donor] < slot_capacity {
                underfull.extend(overfull.pop());
            }
        }
        Self { slots }
    }

    /// Maps the uniform random `word` to an outcome index.
    #[inline(always)]
    pub fn sample_from_word(&self, word: u64) -> usize {
        let mask = self.slots.len() as u64 - 1;
        let entry = self.slots[(word & mask) as usize];
        (select_unpredictable(word | mask < entry, word, entry) & mask) as usize
    }

    /// Samples the same distribution as [`pick`](Self::pick), reading bits from `rng` only until
    /// the outcome is determined.
    pub fn sample_bitwise(&self, rng: &mut impl RandomSource) -> usize {
        let mask = self.slots.len() as u64 - 1;
        let slot = rng.sample_below(mask + 1);
        let entry = self.slots[slot as usize];
        let is_accepted = rng.is_below(&mut LazyUniform::default(), entry & !mask);
        (if is_accepted { slot } else { entry & mask }) as usize
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn table_reproduces_masses_and_preserves_zeros(
            weights in prop::collection::vec(prop_oneof![Just(0.0), 1e-9..1.0], 0..70),
        ) {
            let total = weights.iter().sum::<f64>() + 0.1;
            let masses: Vec<f64> = weights.iter().chain(&[0.1, 0.0]).map(|w| w / total).collect();
            let slots = AliasTable::new(&masses).slots;
            let mask = slots.len() as u64 - 1;
            let mut slot_mass = vec![0u128; slots.len()];
            for (slot, entry) in slots.iter().enumerate() {
                slot_mass[slot] += u128::from(entry & !mask);
                slot_mass[(entry & mask) as usize] += (1 << 64) - u128::from(entry & !mask);
            }
            for (outcome, &slot_mass) in slot_mass.iter().enumerate() {
                let mass = masses.get(outcome).copied().unwrap_or(0.0);
                prop_assert!((slot_mass as f64 / 2f64.powi(64) / slots.len() as f64 - mass).abs() < 1e-14);
                prop_assert_eq!(slot_mass == 0, mass == 0.0);
            }
        }
    }
}

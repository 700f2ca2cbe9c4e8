//! Seeded generators of histograms.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Poisson};
use sampcorr::shape::Cell;

pub type Rng = ChaCha8Rng;

/// Runs `check` with each seed below `seed_count`, and prints the seed if it panics.
pub fn for_each_seed(seed_count: u64, check: impl Fn(&mut Rng)) {
    struct SeedGuard(u64);
    impl Drop for SeedGuard {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed at seed {}", self.0);
            }
        }
    }
    for guard in (0..seed_count).map(SeedGuard) {
        check(&mut Rng::seed_from_u64(guard.0));
    }
}

/// Builds adjacent bins from `(width, count)` `pairs`, starting at 0.
pub fn build_bins(pairs: impl IntoIterator<Item = (f64, f64)>) -> Vec<Cell> {
    let mut edge = 0.0;
    let to_bin = |(width, count): (f64, f64)| {
        edge += width;
        Cell { centre: edge - 0.5 * width, width, count }
    };
    pairs.into_iter().map(to_bin).collect()
}

pub fn build_unit_bins(counts: &[f64]) -> Vec<Cell> {
    Cell::from_counts(counts).unwrap()
}

pub fn sample_poisson(rng: &mut Rng, mean: f64) -> f64 {
    if mean < 1e-12 { 0.0 } else { Poisson::new(mean).unwrap().sample(rng) }
}

/// Generates a histogram of 1 to `max_bin_count` bins with a positive total. The density is
/// uniform, decreasing, increasing, Gaussian, bimodal, heavy-tailed or random. The counts are small
/// or large, the widths are equal or unequal, and some histograms have a spike.
pub fn generate_histogram(rng: &mut Rng, max_bin_count: usize) -> Vec<Cell> {
    let n = rng.random_range(1..=max_bin_count);
    let (family, has_unequal_widths) = (rng.random_range(0..7), rng.random_bool(0.5));
    let (scale, location) = (10_f64.powf(rng.random_range(0.0..4.0)), rng.random::<f64>());
    let gaussian = |z: f64| (-0.5 * z * z).exp();
    let mut bins = build_bins((0..n).map(|i| {
        let x = (i as f64 + 0.5) / n as f64;
        let width = if has_unequal_widths { 4_f64.powf(rng.random_range(-1.0..1.0)) } else { 1.0 };
        let density = match family {
            0 => 1.0,
            1 => (-8.0 * x).exp(),
            2 => x,
            3 => gaussian(10.0 * (x - location)),
            4 => gaussian(15.0 * (x - 0.2)) + 2.0 * location * gaussian(20.0 * (x - 0.7)),
            5 => 1.0 / (1.0 + (30.0 * (x - location)).powi(2)),
            _ => rng.random::<f64>().powi(3),
        };
        (width, sample_poisson(rng, scale * density * width))
    }));
    bins[rng.random_range(0..n)].count +=
        if rng.random_bool(0.3) { (3.0 * scale).round() } else { 1.0 };
    bins
}

/// Generates a mask of `len` entries that excludes either no bins or a random fifth of them.
pub fn generate_mask(rng: &mut Rng, len: usize) -> Vec<bool> {
    let probability = if rng.random_bool(0.5) { 0.0 } else { 0.2 };
    (0..len).map(|_| rng.random_bool(probability)).collect()
}

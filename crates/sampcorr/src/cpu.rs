//! Run-time selection of the SIMD level, and wrappers for optional instructions.

use std::sync::LazyLock;

use fearless_simd::{Level, Simd};

/// Evaluates an expression compiled for the SIMD level that [`get_level`] returns.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::cpu::get_level(), $simd => $body)
    };
}
pub(crate) use vectorized;

#[cfg(test)]
thread_local! {
    static TEST_OVERRIDE: std::cell::Cell<Option<Cpu>> = const { std::cell::Cell::new(None) };
}

/// The instruction sets to use.
#[derive(Clone, Copy)]
struct Cpu {
    level: Level,
    /// Whether to use BMI2's `pext` along with AVX2.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pext: bool,
}

/// Returns the highest supported level, or the lower one named in `SAMPCORR_SIMD`.
#[inline]
fn get_cpu() -> Cpu {
    static CPU: LazyLock<Cpu> = LazyLock::new(|| {
        let requested_name = std::env::var("SAMPCORR_SIMD").unwrap_or_default();
        let best = Cpu { level: Level::new(), pext: !is_pext_slow() };
        iter_supported_levels()
            .find(|(name, _)| *name == requested_name)
            .map_or(best, |(_, cpu)| cpu)
    });
    #[cfg(test)]
    if let Some(cpu) = TEST_OVERRIDE.get() {
        return cpu;
    }
    *CPU
}

#[inline]
pub(crate) fn get_level() -> Level {
    get_cpu().level
}

/// Yields the supported values of `SAMPCORR_SIMD`, each with its instruction sets.
fn iter_supported_levels() -> impl Iterator<Item = (&'static str, Cpu)> {
    let choices = [
        ("baseline", Some(Level::baseline()), false),
        #[cfg(target_arch = "x86_64")]
        ("sse4.2", Level::new().as_sse4_2().map(|simd| simd.level()), false),
        #[cfg(target_arch = "x86_64")]
        ("avx2-no-pext", Level::new().as_avx2().map(|simd| simd.level()), false),
        #[cfg(target_arch = "x86_64")]
        ("avx2", Level::new().as_avx2().map(|simd| simd.level()), true),
    ];
    choices.into_iter().filter_map(|(name, level, pext)| Some((name, Cpu { level: level?, pext })))
}

/// AMD's `pext` takes hundreds of cycles before Zen 3. Only AMD has SSE4a, and Zen 3 added VAES.
fn is_pext_slow() -> bool {
    cfg_select! {
        target_arch = "x86_64" => is_x86_feature_detected!("sse4a") && !is_x86_feature_detected!("vaes"),
        _ => false,
    }
}

/// Returns `true` if [`pext`] is available and fast.
#[inline(always)]
pub(crate) fn has_pext<S: Simd>(_simd: S) -> bool {
    #[cfg(target_arch = "x86_64")]
    if _simd.level().as_avx2().is_some() {
        return _simd.level().as_avx512().is_some() || get_cpu().pext;
    }
    false
}

/// Packs the bits of `_word` that `_mask` selects into the low bits of the result.
///
/// # Panics
/// May panic unless [`has_pext`] returns `true`.
#[inline(always)]
pub(crate) fn pext<S: Simd>(_simd: S, _word: u64, _mask: u64) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = _simd.level().as_avx2() {
        fearless_simd::kernel!(
            #[inline(always)]
            fn pext(avx2: Avx2, word: u64, mask: u64) -> u64 {
                std::arch::x86_64::_pext_u64(word, mask)
            }
        );
        return pext(avx2, _word, _mask);
    }
    unreachable!("`pext` requires `has_pext`")
}

/// Prefetches the cache line at `_address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<S: Simd, T>(_simd: S, _address: *const T) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = _simd.level().as_sse4_2() {
        fearless_simd::kernel!(
            #[inline(always)]
            fn emit_prefetch(sse: Sse4_2, address: *const i8) {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
            }
        );
        emit_prefetch(sse, _address.cast());
    }
}

/// Runs `test` at each supported SIMD level, with an identically seeded generator.
#[cfg(test)]
pub(crate) fn for_each_simd_level(mut test: impl FnMut(&mut rand_chacha::ChaCha8Rng)) {
    for choice in iter_supported_levels().map(|(_, choice)| Some(choice)).chain([None]) {
        TEST_OVERRIDE.set(choice);
        test(&mut rand::SeedableRng::seed_from_u64(1));
    }
}

#[test]
fn fits_and_repairs_are_identical_at_every_level() {
    use rand::RngExt;

    use crate::repair::{Diagnosis, Options, Tally};
    use crate::shape::{Shape, isotonic};

    let mut results = Vec::new();
    for_each_simd_level(|rng| {
        let mut result = Vec::new();
        for (scale, noise) in [(1.0, 1e4), (100.0, 3.0), (1e12, 0.0)] {
            let mut value =
                |row: u32| match (row % 20, 30.0 * (rng.random::<f64>() + rng.random::<f64>())) {
                    (0, _) => -999.0,
                    (1..=5, value) if scale == 1.0 => 5.0 * (value / 5.0).round(),
                    (_, value) => (value * scale).round() / scale,
                };
            let values: Vec<f64> = (0..20_003).map(&mut value).collect();
            let mut tally = Tally::new();
            tally.add_all(&values);
            let diagnosis = Diagnosis::new(&tally, &Options::new(Shape::Unimodal)).unwrap();
            result.extend(diagnosis.plan().unwrap().apply(&values));
            assert!(!result.contains(&-999.0));
            let noisy_decreasing =
                (0..3001).map(|index| noise * rng.random::<f64>() - f64::from(index));
            result.extend(isotonic::decreasing(&noisy_decreasing.collect::<Vec<_>>()));
        }
        results.push(result);
    });
    assert!(results.iter().all(|result| *result == results[0]));
}

//! Timing and input functions of the programs in `src/bin`, which time the library for `bench/run`.

use std::hint::black_box;
use std::time::Instant;

const MIN_CALL_COUNT: usize = 3;
const MIN_TOTAL_SECONDS: f64 = 0.3;

/// Returns the minimum time of one call of `job`, in seconds.
///
/// As `time_call` in `harness.py` does, it calls `job` at least three times, and for at least 0.3 s.
pub fn time_call<T>(mut job: impl FnMut() -> T) -> f64 {
    let start = Instant::now();
    let (mut min_seconds, mut call_count) = (f64::INFINITY, 0);
    while call_count < MIN_CALL_COUNT || start.elapsed().as_secs_f64() < MIN_TOTAL_SECONDS {
        let call_start = Instant::now();
        black_box(job());
        min_seconds = min_seconds.min(call_start.elapsed().as_secs_f64());
        call_count += 1;
    }
    min_seconds
}

/// Reads the file at `path` as little-endian `f64` values.
///
/// # Errors
///
/// Returns an error if the file cannot be read.
pub fn read_floats(path: &str) -> std::io::Result<Vec<f64>> {
    Ok(std::fs::read(path)?.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect())
}

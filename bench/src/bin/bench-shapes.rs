//! Times fits and projections: `bench-shapes JOB SHAPE INPUT OUTPUT [BINS]`.
//!
//! INPUT holds counts as little-endian `f64` values, and the result is written to OUTPUT in the
//! same format. With BINS, INPUT holds many histograms of that length, so that the branch predictor
//! cannot memorize one, and the printed time is the mean for one histogram.

use std::error::Error;
use std::fs;

use sampcorr::shape::{Cell, Shape, isotonic};
use sampcorr_bench::{read_floats, time_call};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [job, shape, input, output, parameters @ ..] = &args[..] else {
        return Err("usage: bench-shapes isotonic|fit|nearest SHAPE INPUT OUTPUT [BINS]".into());
    };
    let shape: Shape = shape.parse()?;
    let counts = read_floats(input)?;
    let bin_count = parameters.first().map_or(Ok(counts.len()), |text| text.parse())?;
    let histograms: Vec<&[f64]> = counts.chunks(bin_count).collect();
    let build_bins =
        || histograms.iter().map(|counts| Cell::from_counts(counts)).collect::<Result<Vec<_>, _>>();
    let excluded_mask = vec![false; bin_count];
    let (seconds, results) = match job.as_str() {
        "isotonic" => time_per_input(&histograms, |counts| isotonic::decreasing(counts)),
        "fit" => time_per_input(&build_bins()?, |bins| shape.fit(bins, &excluded_mask)),
        "nearest" => time_per_input(&build_bins()?, |bins| shape.nearest(bins).mass),
        _ => return Err(format!("unknown job {job:?}").into()),
    };
    fs::write(output, results.into_iter().flat_map(f64::to_le_bytes).collect::<Vec<u8>>())?;
    println!("{seconds:e}");
    Ok(())
}

/// Returns the mean time of `job` on one of `inputs`, and its concatenated results.
fn time_per_input<T>(inputs: &[T], job: impl Fn(&T) -> Vec<f64>) -> (f64, Vec<f64>) {
    let seconds =
        time_call(|| inputs.iter().for_each(|input| drop(std::hint::black_box(job(input)))));
    (seconds / inputs.len() as f64, inputs.iter().flat_map(job).collect())
}

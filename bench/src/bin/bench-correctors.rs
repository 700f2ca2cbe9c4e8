//! Times one batch of draws: `bench-correctors JOB N COUNT FILE [EPS EPS2 ALPHA]`.
//!
//! FILE holds the 64-bit words that `jobs/correctors.py` wrote: a histogram's weights if JOB is
//! `histogram`, and otherwise the input samples of the corrector named JOB.

use std::error::Error;

use sampcorr::corrector::{Goal, Kind, Sampler, source};
use sampcorr::law::{Coins, Histogram};
use sampcorr_bench::time_call;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [job, n, count, file, parameters @ ..] = &args[..] else {
        return Err("usage: bench-correctors JOB N COUNT FILE [EPS EPS2 ALPHA]".into());
    };
    let (n, count): (u64, usize) = (n.parse()?, count.parse()?);
    let bytes = std::fs::read(file)?;
    let words: Vec<u64> =
        bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();

    let seconds = if job == "histogram" {
        let histogram = Histogram::new(&words.into_iter().map(f64::from_bits).collect::<Vec<_>>())?;
        let mut random_bits = Coins::seeded(0);
        time_call(|| histogram.sample(count, &mut random_bits))
    } else {
        let parse_parameter =
            |index: usize| parameters.get(index).and_then(|text| text.parse::<f64>().ok());
        let goal = Goal::new(n, parse_parameter(0).ok_or("EPS is required")?)
            .eps2(parse_parameter(1))
            .alpha(parse_parameter(2));
        let corrector = Kind::named(job).ok_or("unknown corrector")?.design(&goal)?;
        time_call(|| {
            let samples = Box::new(source::from_slice(n, &words));
            let corrected = corrector.attach_boxed(samples, Coins::seeded(0));
            corrected
                .and_then(|mut corrected| corrected.sample(count))
                .expect("FILE holds enough samples")
        })
    };
    println!("{seconds}");
    Ok(())
}

//! Times an extractor on the bytes of INPUT, in memory and on one thread, and writes OUTPUT.
//!
//! `bench-extract JOB INPUT OUTPUT [SEED MIN_ENTROPY BLOCK]`

use std::error::Error;
use std::fs;

use sampcorr::extract::{
    Bits, Die, MinEntropy, Symbols, Toeplitz, peres_bytes, peres_tree, ranking, von_neumann_bytes,
};
use sampcorr_bench::time_call;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [job, input, output, parameters @ ..] = &args[..] else {
        return Err("usage: bench-extract JOB INPUT OUTPUT [SEED MIN_ENTROPY BLOCK]".into());
    };
    let input = fs::read(input)?;
    let job: Box<dyn Fn() -> Vec<u8>> = match (job.as_str(), parameters) {
        ("memcpy", []) => Box::new(|| input.clone()),
        ("von-neumann", []) => Box::new(|| von_neumann_bytes(&input)),
        ("peres", []) => Box::new(|| peres_bytes(&input)),
        ("ranking", []) => Box::new(|| ranking(&Symbols::from_bytes(&input), 0).to_bytes()),
        ("tree", []) => Box::new(|| {
            let extract = |block| peres_tree(&Symbols::from_bytes(block), 0).to_bytes();
            input.chunks(1 << 20).map(extract).collect::<Vec<_>>().concat()
        }),
        ("draws", []) => Box::new(|| {
            let (mut die, mut draws) =
                (Die::up_to(6_u64.pow(24) - 1).expect("6^24 is a valid face count"), Vec::new());
            die.roll(&Bits::from_bytes(&input), &mut draws);
            draws.last().map_or(Vec::new(), |last| last.to_le_bytes().into())
        }),
        ("die", []) => Box::new(|| {
            let mut die = Die::up_to(5).expect("6 is a valid face count");
            let (mut rolls, mut faces) = (Vec::new(), Vec::new());
            for chunk in input.chunks(1 << 10) {
                die.roll(&Bits::from_bytes(chunk), &mut rolls);
                faces.extend(rolls.drain(..).map(|roll| roll as u8));
            }
            faces
        }),
        ("toeplitz", [seed_path, min_entropy, block_size]) => {
            let entropy_bound = MinEntropy::new(min_entropy.parse()?, 1, 64)?;
            let toeplitz =
                Toeplitz::with_block(entropy_bound, &fs::read(seed_path)?, block_size.parse()?)?;
            Box::new(move || toeplitz.hash(&input).to_bytes())
        }
        _ => return Err(format!("unknown job {job:?}, or wrong number of arguments").into()),
    };
    fs::write(output, job())?;
    println!("{}", time_call(job));
    Ok(())
}

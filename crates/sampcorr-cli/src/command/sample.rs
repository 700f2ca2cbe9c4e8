//! `sampcorr sample`.

use core::fmt::NumBuffer;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use rayon::prelude::*;
use sampcorr::repair::Sampler;
use sampcorr_io::output::Output;

use crate::exit::Outcome;

/// Sample from a model's corrected distribution, one value per line
///
/// That is the distribution with every finding repaired, including deficits.
#[derive(clap::Args)]
#[command(before_help = "Examples:
  sampcorr sample height.json -n 1000 --seed 1
  sampcorr sample age.json -n 1000000 --group north -o ages.txt")]
pub struct Args {
    /// The model file from `sampcorr fit`
    model: PathBuf,

    /// The column to sample; required if the model has several
    #[arg(short, long)]
    column: Option<String>,

    /// The number of samples
    #[arg(short = 'n', long, value_name = "COUNT")]
    count: u64,

    /// Sample from this group only, such as north or north,F [default: all groups, weighted by row count]
    #[arg(long, value_name = "LABEL", allow_hyphen_values = true)]
    group: Option<String>,

    /// The random seed [default: from the system]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// The text file to write
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
}

/// The number of samples that one thread formats at a time.
const BLOCK_SIZE: u64 = 1 << 14;
/// The number of blocks that are formatted in parallel between two writes.
const BLOCKS_PER_BATCH: usize = 16;

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut output = Output::create(&args.output, &[&args.model])?;
    let model = sampcorr_job::read_model(&args.model)?;
    let model = sampcorr_job::select_column_model(&model, args.column.as_deref());
    let model = model.map_err(|problem| problem.into_error(&args.model.display().to_string()))?;
    let group = args.group.as_deref().map(|label| sampcorr_job::resolve_group_label(model, label));
    let sampler = model.sampler(group, args.seed.unwrap_or_else(rand::random));
    let sampler = sampler.with_context(|| args.model.display().to_string())?;
    let mut buffers = vec![Vec::new(); BLOCKS_PER_BATCH];
    for batch_start in (0..args.count).step_by(BLOCKS_PER_BATCH * BLOCK_SIZE as usize) {
        let format_block = |(block_index, text): (usize, &mut Vec<u8>)| {
            let start = batch_start.saturating_add(block_index as u64 * BLOCK_SIZE);
            let count = args.count.saturating_sub(start).min(BLOCK_SIZE) as usize;
            format_samples(&sampler, start, count, text);
        };
        if args.count > BLOCK_SIZE {
            buffers.par_iter_mut().enumerate().for_each(format_block);
        } else {
            format_block((0, &mut buffers[0]));
        }
        buffers.iter().try_for_each(|buffer| output.write_all(buffer))?;
    }
    output.commit()?;
    Ok(Outcome::Done)
}

/// Overwrites `text` with `count` samples, one per line, beginning at sample index `start`.
fn format_samples(sampler: &Sampler, start: u64, count: usize, text: &mut Vec<u8>) {
    let mut values = vec![0.0; count];
    sampler.fill(start, &mut values);
    text.clear();
    let (mut integer_buffer, mut float_buffer) = (NumBuffer::new(), zmij::Buffer::new());
    for value in values {
        let is_integer = value as i64 as f64 == value && value.abs() < 1e18;
        let digits = if is_integer {
            (value as i64).format_into(&mut integer_buffer)
        } else {
            float_buffer.format(value)
        };
        text.extend_from_slice(digits.as_bytes());
        text.push(b'\n');
    }
}

//! `sampcorr entropy`.

use sampcorr_job::uniform::Estimation;

use super::uniform::{ReadEvent, SampleReader, SourceArgs, format_job_error};
use crate::exit::Outcome;
use crate::terminal::print_report;

/// Estimate the min-entropy of a noise source, as in NIST SP 800-90B
///
/// Examples:
///   sampcorr entropy noise.bin --input bytes
///   sampcorr entropy /dev/hwrng --input bits --json
///
/// The result is the lowest of the ten estimates for a source that may have memory.
/// It is not a certification, and does not show that the source is unpredictable.
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    estimate_entropy(&args).map_err(format_job_error)
}

fn estimate_entropy(Args { source, json }: &Args) -> anyhow::Result<Outcome> {
    let mut estimation = Estimation::new(
        &source.format_name(),
        source.detect_kind(),
        source.get_format(),
        source.channel,
    )?;
    let mut reader = SampleReader::open(source, "estimating", None)?;
    while !estimation.is_complete() {
        match reader.read()? {
            ReadEvent::Samples(bytes) => estimation.push(bytes)?,
            ReadEvent::Timeout => {}
            ReadEvent::End => break,
        }
    }
    drop(reader);
    let summary = estimation.finish()?;
    print_report(&summary, || summary.to_text(), *json, false)?;
    Ok(Outcome::Done)
}

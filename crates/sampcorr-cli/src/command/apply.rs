//! `sampcorr apply`.

use std::path::{Path, PathBuf};

use sampcorr_job::ApplyOptions;

use crate::column::{ReadArgs, ReportArgs, TABLE_HELP, WriteArgs};
use crate::exit::Outcome;
use crate::terminal::create_progress_callback;

/// Apply a model to data, in one pass
///
/// The data is tested against the model in the same pass. If it has a new code, lacks the damage
/// that the model would undo, or has another distribution, the exit status is 1 and no file is
/// written. Any other value that is not in the model is left unchanged, and counted in the report.
#[derive(clap::Args)]
#[command(before_help = "Examples:
  sampcorr apply height.json wave2.csv -o fixed.csv
  cat wave3.csv | sampcorr apply height.json - --action blank -o -")]
pub struct Args {
    /// The model file from `sampcorr fit`
    model: PathBuf,

    #[arg(help = TABLE_HELP)]
    file: PathBuf,

    /// A column's name or 1-based position; may be repeated [default: the model's columns]
    #[arg(short, long)]
    column: Vec<String>,

    #[command(flatten)]
    write_args: WriteArgs,

    /// The random seed [default: from the system, and shown in the report]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Repair the data even if it contradicts the model
    #[arg(long)]
    force: bool,

    /// The probability of refusing data from the distribution that was fitted
    #[arg(long, value_name = "P", default_value_t = 0.01, value_parser = parse_probability)]
    delta: f64,

    #[command(flatten)]
    read_args: ReadArgs,

    #[command(flatten)]
    report_args: ReportArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let Args { model, file, column, write_args, seed, force, delta, read_args, report_args } = args;
    read_args.init_thread_pool()?;
    let format = sampcorr_io::Format::of_name(&write_args.output)?;
    let mut outputs = report_args.create_repair_outputs(
        Some(&write_args.output),
        write_args.changes.as_deref(),
        [&*model, &*file],
    )?;
    let model = sampcorr_job::read_model(&model)?;
    let table = read_args.open_table(&file, format)?;
    let options = ApplyOptions {
        seed: seed.unwrap_or_else(generate_seed),
        delta,
        force,
        is_streaming: is_stream(&file) || is_stream(&write_args.output),
    };
    let change_log = write_args.create_change_log();
    let report = sampcorr_job::apply(
        &*table,
        &read_args.select_columns(column),
        &model,
        options,
        write_args.to_options(change_log.as_ref()),
        &create_progress_callback,
        |rewrite| table.write_patched(rewrite, outputs.data_mut()),
    )?;
    outputs.publish_repair(report, change_log)
}

/// A random seed below 2^53, which every JSON reader keeps exact.
fn generate_seed() -> u64 {
    rand::random::<u64>() >> 11
}

/// Whether `path` is a standard stream, a pipe or a device.
fn is_stream(path: &Path) -> bool {
    path == "-" || path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

fn parse_probability(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&p| 0.0 < p && p < 1.0).ok_or("expected a number above 0 and below 1")
}

//! `sampcorr repair`.

use std::path::PathBuf;

use crate::column::{FitArgs, ReadArgs, ReportArgs, TABLE_HELP, WriteArgs};
use crate::exit::Outcome;
use crate::terminal::create_progress_callback;

/// Repair the confirmed damage in every numeric column, or in the named ones
///
/// An imputed value is a random draw, not that row's true value, so by default the original columns
/// are kept. Exits with 1, writing no data, if a column is too far from a declared shape.
#[derive(clap::Args)]
#[command(before_help = "Examples:
  sampcorr repair survey.csv -o clean.csv
  sampcorr repair survey.csv --rules rules.toml -o clean.csv
  sampcorr repair survey.csv -c days --not-applicable 77 --recode 88=0 -o clean.csv
  sampcorr repair survey.csv -c height --shape unimodal -o fixed.csv
  sampcorr repair survey.csv -c income --shape log-concave --keep 0 --action weight -o fixed.csv
  cut -f3 log.tsv | sampcorr repair - --shape decreasing --fix all -o -")]
pub struct Args {
    #[arg(help = TABLE_HELP)]
    file: PathBuf,

    /// A column's name or 1-based position; may be repeated [default: every numeric column]
    #[arg(short, long)]
    column: Vec<String>,

    #[command(flatten)]
    write_args: WriteArgs,

    #[command(flatten)]
    read_args: ReadArgs,

    #[command(flatten)]
    fit_args: FitArgs,

    #[command(flatten)]
    report_args: ReportArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let Args { file, column, write_args, read_args, fit_args, report_args } = args;
    read_args.init_thread_pool()?;
    let format = sampcorr_io::Format::of_name(&write_args.output)?;
    let rules = fit_args.load_rules()?;
    let inputs = [&*file].into_iter().chain(fit_args.iter_input_paths(&rules));
    let mut outputs = report_args.create_repair_outputs(
        Some(&write_args.output),
        write_args.changes.as_deref(),
        inputs,
    )?;
    let (table, selection) =
        (read_args.open_table(&file, format)?, read_args.select_columns(column));
    let change_log = write_args.create_change_log();
    let report = sampcorr_job::repair(
        &*table,
        &selection,
        &rules,
        write_args.to_options(change_log.as_ref()),
        &create_progress_callback,
        |rewrite| table.write_patched(rewrite, outputs.data_mut()),
    )
    .map_err(|error| rules.locate_error(error))?;
    outputs.publish_repair(report, change_log)
}

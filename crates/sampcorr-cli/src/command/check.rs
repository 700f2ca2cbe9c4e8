//! `sampcorr check`.

use std::io::Write;
use std::path::PathBuf;

use crate::column::{FitArgs, ReadArgs, ReportArgs, TABLE_HELP};
use crate::exit::Outcome;
use crate::terminal::create_progress_callback;

/// Find the damage in every numeric column, or in the named ones, and change nothing
///
/// Exits with 1 if there is a finding that --fail-on selects, or a column is mostly unreadable.
#[derive(clap::Args)]
#[command(before_help = "Examples:
  sampcorr check survey.csv --report survey.html
  sampcorr check survey.csv --write-rules rules.toml
  sampcorr check survey.csv -c visits --shape decreasing --plot visits.svg
  sampcorr check census.csv -c age --counts people --by region")]
pub struct Args {
    #[arg(help = TABLE_HELP)]
    file: PathBuf,

    /// A column's name or 1-based position; may be repeated [default: every numeric column]
    #[arg(short, long)]
    column: Vec<String>,

    /// The findings that give exit status 1
    #[arg(long, value_name = "CONFIDENCE", default_value = "any", ignore_case = true)]
    fail_on: FailOn,

    /// Write the findings as a file for --rules, with the suspected ones as comments
    #[arg(long, value_name = "F.toml")]
    write_rules: Option<PathBuf>,

    #[command(flatten)]
    read_args: ReadArgs,

    #[command(flatten)]
    fit_args: FitArgs,

    #[command(flatten)]
    report_args: ReportArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// Confirmed and suspected findings
    Any,
    /// Confirmed findings, which a repair would change
    Confirmed,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    args.read_args.init_thread_pool()?;
    let rules = args.fit_args.load_rules()?;
    let inputs = [&*args.file].into_iter().chain(args.fit_args.iter_input_paths(&rules));
    let mut outputs = args.report_args.create_outputs(args.write_rules.as_deref(), inputs)?;
    let table = args.read_args.open_table(&args.file, sampcorr_io::Format::Same)?;
    let report = sampcorr_job::check(
        &*table,
        &args.read_args.select_columns(args.column),
        &rules,
        &create_progress_callback,
    )
    .map_err(|error| rules.locate_error(error))?;
    if args.write_rules.is_some() {
        outputs.data_mut().write_all(report.to_rules().as_bytes())?;
    }
    let has_failed = match args.fail_on {
        FailOn::Any => !report.is_consistent(),
        FailOn::Confirmed => report.has_confirmed_damage(),
    };
    let outcome = if has_failed { Outcome::Inconsistent } else { Outcome::Done };
    outputs.publish(report).map(|_| outcome)
}

//! `sampcorr fit`.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

use sampcorr_io::{TableReader, TableWriter};

use crate::column::{FitArgs, ReadArgs, ReportArgs};
use crate::exit::Outcome;
use crate::terminal::create_progress_callback;

/// Fit a repair to one or more files, and save it as a model
///
/// The model is JSON, for `apply` and `sample`. It holds each column's histogram; for a continuous
/// column, that has bins in place of individual values. Exits with 1, writing no model, if a
/// column is too far from a declared shape.
#[derive(clap::Args)]
#[command(before_help = "Examples:
  sampcorr fit survey.csv -o survey.json
  sampcorr fit survey.csv -c height --shape unimodal -o height.json
  sampcorr fit waves/*.parquet -c age --by region --shape unimodal -o age.json")]
pub struct Args {
    /// Tables in any formats, whose rows are pooled; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// A column's name or 1-based position in the first file; may be repeated [default: every
    /// numeric column]
    #[arg(short, long)]
    column: Vec<String>,

    /// The model file to write; - is standard output
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,

    #[command(flatten)]
    read_args: ReadArgs,

    #[command(flatten)]
    fit_args: FitArgs,

    #[command(flatten)]
    report_args: ReportArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let Args { files, column, output, read_args, fit_args, report_args } = args;
    read_args.init_thread_pool()?;
    let rules = fit_args.load_rules()?;
    let inputs = files.iter().map(PathBuf::as_path).chain(fit_args.iter_input_paths(&rules));
    let mut outputs = report_args.create_outputs(Some(&output), inputs)?;

    // Regular files are reopened for each pass, to limit open descriptors. Pipes cannot be.
    let mut open_tables: HashMap<usize, Rc<dyn TableReader>> = HashMap::new();
    let open_part = |index: usize| {
        if let Some(table) = open_tables.get(&index) {
            return Ok(table.clone());
        }
        let table: Rc<dyn TableReader> = Rc::<dyn TableWriter>::from(
            read_args.open_table(&files[index], sampcorr_io::Format::Same)?,
        );
        if index == 0 || files[index].as_os_str() == "-" || !files[index].is_file() {
            open_tables.insert(index, table.clone());
        }
        Ok(table)
    };
    let (report, model) = sampcorr_job::fit(
        files.len(),
        open_part,
        &read_args.select_columns(column),
        &rules,
        &create_progress_callback,
    )
    .map_err(|error| rules.locate_error(error))?;
    if let Some(model) = model {
        outputs.data_mut().write_all(model.to_json().as_bytes())?;
    }
    outputs.publish(report)
}

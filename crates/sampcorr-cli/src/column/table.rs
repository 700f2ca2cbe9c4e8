//! The arguments that control how a table is read and written.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use sampcorr_io::table::{ALIGNED_DELIMITER, Hints};
use sampcorr_io::{DateOrder, Format, Settings, TableWriter};
use sampcorr_job::{Action, ChangeLog, ColumnSelection, WriteOptions};

/// The help text of an input table argument.
pub const TABLE_HELP: &str =
    "A table (CSV, Parquet, xlsx, Stata, SPSS, SAS) or a list of numbers; - is standard input";

const DIALECT_HEADING: &str = "Text format (detected by default)";

/// More threads than this only use more memory.
const MAX_THREAD_COUNT: usize = 256;

#[derive(clap::Args)]
pub struct ReadArgs {
    /// Read the file as a frequency table with its counts in this column
    #[arg(long, value_name = "COLUMN")]
    counts: Option<String>,

    /// Fit each group separately: each combination of the values of these columns
    #[arg(long, value_name = "COLUMN,...")]
    by: Vec<String>,

    /// The columns that inform an imputation, or "none" [default: every usable one]
    #[arg(long, value_name = "COLUMN,...")]
    predictors: Vec<String>,

    /// Survey weights, for the fit of the shape, the imputed values and the report's statistics
    #[arg(long, value_name = "COLUMN", conflicts_with = "counts")]
    weights: Option<String>,

    /// The worksheet's name or 1-based position; required if several sheets have data
    #[arg(long)]
    sheet: Option<String>,

    /// The number of threads, which never affects the output [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// The field delimiter: one character, "tab", or "spaces" for aligned columns
    #[arg(long, value_name = "CHAR", value_parser = parse_byte, help_heading = DIALECT_HEADING)]
    delimiter: Option<u8>,

    /// The decimal mark: a point or a comma
    #[arg(long, value_name = "CHAR", value_parser = parse_byte, help_heading = DIALECT_HEADING)]
    decimal: Option<u8>,

    /// Whether 01/02/2024 is 1 February (dmy) or 2 January (mdy)
    #[arg(long, value_name = "ORDER", value_parser = parse_date_order, help_heading = DIALECT_HEADING)]
    date_order: Option<DateOrder>,

    /// The first row contains the column names
    #[arg(long, conflicts_with = "no_header", help_heading = DIALECT_HEADING)]
    header: bool,

    /// The first row contains data
    #[arg(long, help_heading = DIALECT_HEADING)]
    no_header: bool,
}

impl ReadArgs {
    /// Sizes the global thread pool. It must be called before any parallel work.
    ///
    /// # Errors
    ///
    /// Fails if the pool already exists or its threads cannot be spawned.
    pub fn init_thread_pool(&self) -> anyhow::Result<()> {
        let Some(threads) = self.threads else { return Ok(()) };
        let thread_count = threads.get().min(MAX_THREAD_COUNT);
        Ok(rayon::ThreadPoolBuilder::new().num_threads(thread_count).build_global()?)
    }

    /// Opens the table at `path`, to be rewritten in the format `output`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or its format is unsupported or ambiguous.
    pub fn open_table(
        &self,
        path: &Path,
        output: Format,
    ) -> sampcorr_io::Result<Box<dyn TableWriter>> {
        let header = (self.header || self.no_header).then_some(self.header);
        let hints = Hints {
            delimiter: self.delimiter,
            decimal: self.decimal,
            header,
            date_order: self.date_order,
        };
        sampcorr_io::open(path, &Settings { hints, sheet: self.sheet.as_deref(), output })
    }

    /// Combines the value `columns` with the group, count and predictor columns.
    pub fn select_columns(&self, columns: impl IntoIterator<Item = String>) -> ColumnSelection {
        let (by, counts) = (self.by.clone(), self.counts.clone());
        let predictors = match &self.predictors[..] {
            [] => None,
            [word] if word.eq_ignore_ascii_case("none") => Some(Vec::new()),
            names => Some(names.to_vec()),
        };
        let columns = columns.into_iter().collect();
        ColumnSelection {
            columns,
            by,
            counts,
            weights: self.weights.clone(),
            predictors,
            numeric_columns: None,
        }
    }
}

#[derive(clap::Args)]
pub struct WriteArgs {
    /// The output file, whose extension selects the format; - is standard output
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,

    /// How the repair is written [default: append, or replace for a list without a header]
    #[arg(long, ignore_case = true, value_parser = build_action_parser())]
    action: Option<Action>,

    /// Draw M imputations: the columns NAME_imp1 to NAME_impM or, with --action replace, the long
    /// form of R's mice
    #[arg(long, value_name = "M")]
    imputations: Option<usize>,

    /// List every changed cell in a table: row, column, old, new and kind
    #[arg(long, value_name = "FILE")]
    pub changes: Option<PathBuf>,
}

impl WriteArgs {
    /// Returns the log that the repair must fill, if the changes are to be listed.
    pub fn create_change_log(&self) -> Option<ChangeLog> {
        self.changes.is_some().then(ChangeLog::for_file)
    }

    /// Combines the arguments with the result of [`create_change_log`](Self::create_change_log).
    pub fn to_options<'a>(&self, change_log: Option<&'a ChangeLog>) -> WriteOptions<'a> {
        WriteOptions { action: self.action, imputation_count: self.imputations, change_log }
    }
}

fn parse_byte(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"spaces" => Ok(ALIGNED_DELIMITER),
        &[byte] => Ok(byte),
        _ => Err("expected one ASCII character"),
    }
}

fn parse_date_order(text: &str) -> Result<DateOrder, &'static str> {
    match &*text.to_ascii_lowercase() {
        "dmy" => Ok(DateOrder::DayFirst),
        "mdy" => Ok(DateOrder::MonthFirst),
        _ => Err("expected dmy or mdy"),
    }
}

fn build_action_parser() -> impl TypedValueParser<Value = Action> {
    let actions = [
        ("append", "Append NAME_repaired for each column that has a change"),
        ("replace", "Overwrite the cells"),
        ("blank", "Clear the contaminated cells of sentinels and excesses"),
        ("drop", "Remove each row that has such a cell"),
        ("weight", "Append NAME_weight, with mean 1, for each column that has a change"),
    ];
    let actions = actions.map(|(name, help)| PossibleValue::new(name).help(help));
    PossibleValuesParser::new(actions).try_map(|name| name.parse())
}

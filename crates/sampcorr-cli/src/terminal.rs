//! Prints reports, option names and progress bars.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use sampcorr_job::text::{OptionName, OptionValue, format_exact_number};
pub use sampcorr_job::text::{escape_control_characters, format_count};
use serde::Serialize;

/// The command line, as [`format_command`] gives it.
pub static COMMAND_LINE: OnceLock<String> = OnceLock::new();

/// Prints `report` as JSON if `is_json`, and otherwise the result of `format_text`. It goes to
/// standard output, or to standard error if `is_data_on_stdout`.
///
/// # Errors
///
/// Fails if writing fails for any reason but a broken pipe.
pub fn print_report(
    report: &impl Serialize,
    format_text: impl FnOnce() -> String,
    is_json: bool,
    is_data_on_stdout: bool,
) -> anyhow::Result<()> {
    let body = if is_json { serde_json::to_string_pretty(report)? } else { format_text() };
    let body = format!("{}\n", body.trim_end());
    let result = match is_data_on_stdout {
        true => io::stderr().write_all(body.as_bytes()),
        false => io::stdout().write_all(body.as_bytes()),
    };
    match result {
        // The exit status must still reflect the data if the reader closed the pipe.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the report"),
    }
}

/// Formats the snake-case option `name` as a flag, as in `--max-change`.
pub fn format_flag(name: &str) -> String {
    format!("--{}", name.replace('_', "-"))
}

/// Formats the option `name` with `value` as command-line arguments, as in `--fix all`.
pub fn format_option(name: OptionName, value: OptionValue) -> String {
    let flag = if name == OptionName::Column { "-c".into() } else { format_flag(name.as_str()) };
    match format_argument(value) {
        Some(argument) => format!("{flag} {}", quote_argument(&argument)),
        None => flag,
    }
}

fn format_argument(value: OptionValue) -> Option<String> {
    Some(match value {
        OptionValue::Unspecified | OptionValue::Enabled => return None,
        OptionValue::Number(number) => number.to_string(),
        OptionValue::Text(text) => text.into(),
        OptionValue::Numbers(numbers) => {
            Vec::from_iter(numbers.iter().copied().map(format_exact_number)).join(",")
        }
        OptionValue::Words(words) => words.join(","),
        OptionValue::ForColumn(column, value) => format!("{column}={}", format_argument(*value)?),
    })
}

/// Quotes `argument` if a POSIX shell would not read it as one literal word.
fn quote_argument(argument: &str) -> String {
    let is_literal = |c: char| c.is_alphanumeric() || "-_.,:/=+@%".contains(c);
    match !argument.is_empty() && argument.chars().all(is_literal) {
        true => argument.into(),
        false => format!("'{}'", argument.replace('\'', r"'\''")),
    }
}

/// Formats the command line `args` for a report. A report may be shared, so an absolute path is
/// reduced to its file name.
pub fn format_command(args: &[OsString]) -> String {
    let format_word = |argument: &OsString| {
        let argument = argument.to_string_lossy();
        let value_start = argument.find('=').filter(|_| argument.starts_with("--"));
        let (flag, value) = argument.split_at(value_start.map_or(0, |index| index + 1));
        let (flag, value) = match value.strip_prefix("pmf:") {
            Some(path) => (format!("{flag}pmf:"), path),
            None => (flag.into(), value),
        };
        let file_name = Path::new(value).file_name().filter(|_| Path::new(value).is_absolute());
        quote_argument(&(flag + &file_name.map_or(value.into(), OsStr::to_string_lossy)))
    };
    Vec::from_iter(["sampcorr".into()].into_iter().chain(args.iter().skip(1).map(format_word)))
        .join(" ")
}

/// A progress bar over bytes. It is drawn only on a terminal, and only after a delay.
pub struct Progress {
    bar: ProgressBar,
    start: Instant,
}

impl Progress {
    const DISPLAY_DELAY: Duration = Duration::from_millis(300);

    /// Creates a bar titled `label` for `total_bytes`, or a spinner if the size is unknown.
    pub fn new(label: &'static str, total_bytes: Option<u64>) -> Self {
        let template = match total_bytes {
            Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
            None => "{msg} {spinner} {bytes}, {bytes_per_sec}",
        };
        let bar = ProgressBar::with_draw_target(total_bytes, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_message(label)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, start: Instant::now() }
    }

    /// Advances the bar by `bytes`.
    pub fn advance(&self, bytes: u64) {
        if self.bar.is_hidden() && self.start.elapsed() > Self::DISPLAY_DELAY {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(bytes);
    }
}

/// Creates the progress callback for the pass `label` over `total_bytes`.
pub fn create_progress_callback(
    label: &'static str,
    total_bytes: Option<u64>,
) -> Box<dyn Fn(u64) + Sync> {
    let progress = Progress::new(label, total_bytes);
    Box::new(move |bytes| progress.advance(bytes))
}

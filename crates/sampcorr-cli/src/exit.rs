//! Exit statuses: 0 for success, 1 for inconsistent or refused data, and 2 for an error.

use std::io::{self, ErrorKind, Write};

use sampcorr_io::{Hint, format_list};
use sampcorr_job::Error;

use crate::terminal::{escape_control_characters, format_option};

/// The result of a command with valid arguments and readable input.
pub enum Outcome {
    /// The command succeeded.
    Done,
    /// The data is inconsistent with its shape, for the reasons in the report.
    Inconsistent,
    /// The data violates the command's assumptions, for the given reason.
    Refused(String),
}

/// Prints the error or refusal in `result`, if any, and returns the exit status.
pub fn report_outcome(result: anyhow::Result<Outcome>) -> u8 {
    let print_failure = |label: &str, message: &str, status: u8| {
        // If standard error is closed, the status alone reports the failure.
        let _ = writeln!(io::stderr(), "{label}: {}", escape_control_characters(message));
        status
    };
    match result {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::Inconsistent) => 1,
        Ok(Outcome::Refused(reason)) => print_failure("refused", &reason, 1),
        Err(error) if is_broken_pipe(&error) => 0,
        Err(error) => print_failure("error", &format_error(&error), 2),
    }
}

/// Formats `error` with its causes and, if one of them has a hint, the flags that may avoid it.
fn format_error(error: &anyhow::Error) -> String {
    if let Some(error @ (Error::Unsuitable { .. } | Error::InRules { .. })) = error.downcast_ref() {
        return error.format_message(format_option);
    }
    let hint = error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(Error::Table(table_error)) => table_error.hint(),
        _ => cause.downcast_ref::<sampcorr_io::Error>()?.hint(),
    });
    match hint {
        Some(hint) => format!("{error:#}; {}", format_hint(hint)),
        None => format!("{error:#}"),
    }
}

fn format_hint(hint: &Hint) -> String {
    let advice = match hint {
        Hint::SetDecimalMark => "name the decimal mark with --decimal . or --decimal ,",
        Hint::SetDateOrder => "say which with --date-order dmy or --date-order mdy",
        Hint::SetDelimiter => "--delimiter chooses another separator",
        Hint::SetDelimiterOrReplace => "choose another with --delimiter, or use --action replace",
        Hint::DisambiguateCommas => "say which with --decimal , or --delimiter ,",
        Hint::DisambiguateSpaces => {
            "say which with --delimiter ';' for one number, or --delimiter ' ' for several cells"
        }
        Hint::SelectSheet(names) => {
            let names = format_list(names.iter().map(|name| format!("\"{name}\"")));
            return format!("choose one of {names} with --sheet");
        }
    };
    advice.into()
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

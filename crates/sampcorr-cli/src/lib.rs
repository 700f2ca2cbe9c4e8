//! The `sampcorr` command as a library. The binary and the Python package both call [`run`].

mod column;
mod command;
mod exit;
mod terminal;

use std::ffi::OsString;

use clap::Parser;

/// Repair samples from a damaged distribution whose true shape you know
///
/// Data comes from a damaged distribution, and you know a property of the true one: it is
/// decreasing, unimodal, Gaussian or uniform. sampcorr finds the damage, names it, and changes the
/// fewest rows that restore the property.
///
/// The exit status is 0 on success, 1 if the data is inconsistent or refused, and 2 for invalid
/// arguments or unreadable input.
#[derive(Parser)]
#[command(name = "sampcorr", version)]
struct Cli {
    #[command(subcommand)]
    command: command::Command,
}

/// Runs the command line `args`, whose first item is the program name, and returns its exit status.
/// Call it once per process: it may configure the global thread pool, or exit on invalid `args`.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args: Vec<OsString> = args.into_iter().collect();
    terminal::COMMAND_LINE.get_or_init(|| terminal::format_command(&args));
    exit::report_outcome(Cli::parse_from(args).command.run())
}

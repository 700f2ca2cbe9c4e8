//! `sampcorr completions`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::exit::Outcome;

/// Print a shell completion script
#[derive(clap::Args)]
#[command(before_help = "Examples:
  sampcorr completions bash > ~/.local/share/bash-completion/completions/sampcorr
  sampcorr completions fish > ~/.config/fish/completions/sampcorr.fish")]
pub struct Args {
    /// The shell to generate the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    // The generator panics on a failed write, so it writes to a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "sampcorr", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Outcome::Done)
}

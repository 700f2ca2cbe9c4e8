//! `sampcorr man`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_mangen::Man;

use crate::Cli;
use crate::exit::Outcome;

/// Print the manual page, which covers every command
#[derive(clap::Args)]
#[command(before_help = "Examples:
  sampcorr man | man -l -
  sampcorr man > ~/.local/share/man/man1/sampcorr.1")]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<Outcome> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let (overview, mut page) = (Man::new(cli.clone()), Vec::new());
    overview.render_title(&mut page)?;
    overview.render_name_section(&mut page)?;
    overview.render_synopsis_section(&mut page)?;
    overview.render_description_section(&mut page)?;
    for command in cli.get_subcommands() {
        let examples = command.get_before_help().map(ToString::to_string).unwrap_or_default();
        let (man, mut section) = (Man::new(command.clone().after_help(examples)), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        writeln!(section, ".nf")?;
        man.render_extra_section(&mut section)?;
        writeln!(page, ".SH \"SAMPCORR {}\"", command.get_name().to_uppercase())?;
        let section =
            String::from_utf8(section)?.replace(".SH EXTRA", ".PP").replace(".SH ", ".SS ");
        writeln!(page, "{section}.fi")?;
    }
    io::stdout().write_all(&page)?;
    Ok(Outcome::Done)
}

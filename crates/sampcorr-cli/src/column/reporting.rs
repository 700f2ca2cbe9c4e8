//! The output files and the report of a column command.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use sampcorr_io::Format;
use sampcorr_io::output::{FinishedOutput, Output};
use sampcorr_job::{ChangeLog, Report};

use crate::exit::Outcome;
use crate::terminal::{COMMAND_LINE, format_option, print_report};

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct ReportArgs {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Draw the histogram before and after, with the findings marked
    #[arg(long, value_name = "F.svg")]
    plot: Option<PathBuf>,

    /// Write the report and its plots as one self-contained HTML page
    #[arg(long, value_name = "F.html")]
    report: Option<PathBuf>,
}

/// The outputs of one command, none of which is committed before all are complete.
pub struct Outputs {
    data_mut: Option<Output>,
    changes: Option<(Output, Format)>,
    plot: Option<Output>,
    html: Option<Output>,
    json: bool,
}

impl ReportArgs {
    /// Opens the `data` output, the plot and the HTML report, so that an invalid path fails before
    /// any work is done. A new file is no more readable than any of `inputs`.
    pub fn create_outputs<'a>(
        &self,
        data: Option<&Path>,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> anyhow::Result<Outputs> {
        self.create_repair_outputs(data, None, inputs)
    }

    /// Like [`create_outputs`](Self::create_outputs), and also opens the table of `changes`.
    pub fn create_repair_outputs<'a>(
        &self,
        data: Option<&Path>,
        changes: Option<&Path>,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> anyhow::Result<Outputs> {
        let changes_format = changes.map(Format::of_name).transpose()?;
        let paths = [data, changes, self.plot.as_deref(), self.report.as_deref()];
        let given_paths: Vec<&Path> = paths.into_iter().flatten().collect();
        for (index, path) in given_paths.iter().enumerate() {
            let is_repeated =
                given_paths[..index].iter().any(|other| resolve_path(other) == resolve_path(path));
            ensure!(
                !is_repeated,
                "{} is named for two outputs; give each its own file",
                path.display()
            );
        }
        let inputs: Vec<&Path> = inputs.into_iter().collect();
        let stdin_count = inputs.iter().filter(|&&path| path == Path::new("-")).count();
        ensure!(stdin_count <= 1, "standard input can be read only once");
        let [data, changes, plot, html] =
            paths.map(|path| path.map(|path| Output::create(path, &inputs)).transpose());
        Ok(Outputs {
            data_mut: data?,
            changes: changes?.zip(changes_format),
            plot: plot?,
            html: html?,
            json: self.json,
        })
    }
}

impl Outputs {
    /// Returns the data output.
    ///
    /// # Panics
    /// If [`ReportArgs::outputs`] was given no data path.
    pub fn data_mut(&mut self) -> &mut Output {
        self.data_mut.as_mut().expect("the command has an output")
    }

    /// Writes the table of the changes in `log`, if there is one, and then calls
    /// [`publish`](Self::publish) with `report`. A refusal has no such table.
    pub fn publish_repair(
        mut self,
        report: Report,
        log: Option<ChangeLog>,
    ) -> anyhow::Result<Outcome> {
        self.changes.take_if(|_| report.format_refusal(format_option).is_some());
        if let Some(((output, format), log)) = self.changes.as_mut().zip(log) {
            // Flattening the error keeps a closed pipe from counting as success without the data.
            log.write_table(*format, output).map_err(|error| anyhow!("{:#}", anyhow!(error)))?;
        }
        self.publish(report)
    }

    /// Writes the plot and the HTML report, prints `report`, and commits the files. The data file
    /// is committed last, so that it exists only if all else succeeded and nothing was refused.
    pub fn publish(self, report: Report) -> anyhow::Result<Outcome> {
        if let Some(command) = COMMAND_LINE.get() {
            report.record_command(command.clone());
        }
        let changes = self.changes.map(|(output, _)| output);
        let uses_stdout = [&self.data_mut, &changes, &self.plot, &self.html]
            .into_iter()
            .flatten()
            .any(Output::is_stdout);
        let refusal = report.format_refusal(format_option);
        let data = self.data_mut.filter(|_| refusal.is_none());
        let has_data_file = data.as_ref().is_some_and(Output::is_file);

        let mut finished = Vec::new();
        let renderers: [fn(&Report) -> String; 2] =
            [Report::to_svg, |report| report.to_html(format_option)];
        for (output, render) in [self.plot, self.html].into_iter().zip(renderers) {
            let result = output.map(|output| write_and_finish(output, &render(&report)));
            // Flattening the error keeps a closed pipe from counting as success without the data.
            let flatten = |error| if has_data_file { anyhow!("{error:#}") } else { error };
            finished.extend(result.transpose().map_err(flatten)?);
        }
        finished.extend(changes.map(Output::finish).transpose()?);
        finished.extend(data.map(Output::finish).transpose()?);
        print_report(&report, || report.to_text(format_option), self.json, uses_stdout)?;
        finished.into_iter().try_for_each(FinishedOutput::commit)?;
        // The process is about to exit, and freeing thousands of groups one by one is slow.
        std::mem::forget(report);
        Ok(refusal.map_or(Outcome::Done, Outcome::Refused))
    }
}

fn write_and_finish(mut output: Output, content: &str) -> anyhow::Result<FinishedOutput> {
    output.write_all(content.as_bytes())?;
    Ok(output.finish()?)
}

/// Canonicalizes `path`, or its parent directory if the file does not exist.
fn resolve_path(path: &Path) -> PathBuf {
    let resolve_parent = || {
        let directory = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
        Some(directory.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(resolve_parent).unwrap_or_else(|| path.into())
}

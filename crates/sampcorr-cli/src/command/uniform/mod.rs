//! `sampcorr uniform`.

mod args;
mod reader;
mod source;

use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use anyhow::{anyhow, bail};
pub use args::Args;
use sampcorr_io::integers::Writer;
use sampcorr_io::output::Output;
use sampcorr_job::uniform::{
    Error, Extraction, OutputFormat, SourceKind, Summary, ValueWriter, Values,
};

pub use self::reader::{ReadEvent, SampleReader};
pub use self::source::SourceArgs;
use crate::exit::Outcome;
use crate::terminal::{format_count, format_option, print_report};

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    // Freeing an allocation this large raises glibc's mmap threshold. Otherwise it maps the buffers
    // of each block anew, which takes a quarter of the run time.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(30 << 20)));
    extract(&args).map_err(format_job_error)
}

/// Formats the options in `error` as flags, if it is an error of the job.
pub fn format_job_error(error: anyhow::Error) -> anyhow::Error {
    match error.downcast() {
        Ok(Error::Io(error)) => error.into(),
        Ok(error) => anyhow!(error.format_message(format_option)),
        Err(error) => error,
    }
}

fn extract(args: &Args) -> anyhow::Result<Outcome> {
    let (source_name, source_kind) = (args.source.format_name(), args.source.detect_kind());
    let mut extraction = args.create_extraction(source_kind)?;
    let inputs: Vec<_> =
        [&args.source.file].into_iter().chain(&args.seed_file).map(AsRef::as_ref).collect();
    let output = Output::create_private(&args.output, &inputs)?;
    let (is_stdout, is_file) = (output.is_stdout(), output.is_file());
    let settings = args.to_settings();
    let is_binary = settings.range.is_none() && settings.output_format == OutputFormat::Bytes;
    if is_stdout && is_binary && io::stdout().is_terminal() {
        bail!(
            "cannot write binary output to a terminal; use -o FILE, --output-format hex, or --range for numbers"
        );
    }
    if source_kind == SourceKind::Device && is_file && settings.effective_count().is_none() {
        bail!("{source_name} is a device, which may never end; set the output size with --count");
    }
    let reader = SampleReader::open(&args.source, "extracting", settings.effective_alphabet())?;

    let mut writer = Writer::new(output);
    let result =
        transfer_samples(reader, &mut extraction, &mut |values| write_values(values, &mut writer));
    if let Some(error) = result.as_ref().err().and_then(|error| error.downcast_ref::<Error>())
        && error.is_refusal()
    {
        let (mut reason, (written, sample_count)) =
            (error.format_message(format_option), extraction.progress());
        if !is_file && written.count > 0 {
            let sample_count = format_count(sample_count);
            reason +=
                &format!("; already written: {written} from the first {sample_count} samples");
        }
        return Ok(Outcome::Refused(reason));
    }
    let summary = result?;
    let output = writer.into_inner().finish()?;
    print_report(&summary, || summary.to_text(), args.json, is_stdout)?;
    output.commit()?;
    Ok(Outcome::Done)
}

/// Passes samples from `reader` through `extraction` until they end or it is complete.
fn transfer_samples(
    mut reader: SampleReader,
    extraction: &mut Extraction,
    writer: ValueWriter,
) -> anyhow::Result<Summary> {
    while !extraction.is_complete() {
        let start = Instant::now();
        let event = reader.read();
        let wait = start.elapsed();
        let result = match event {
            Ok(ReadEvent::Samples(bytes)) => extraction.push(bytes).map_err(Into::into),
            Ok(ReadEvent::Timeout) => {
                extraction.pause();
                Ok(())
            }
            Ok(ReadEvent::End) => break,
            Err(error) => Err(error),
        };
        match result {
            Ok(()) => extraction.record_wait(wait),
            // The blocks before an input error may complete the extraction.
            Err(_) => extraction.pause(),
        }
        extraction.drain(writer)?;
        if !extraction.is_complete() {
            result?;
        }
    }
    Ok(extraction.finish(writer)?)
}

/// Writes and flushes `values`, so that the reader of a pipe receives them at once.
fn write_values(values: Values, writer: &mut Writer<Output>) -> io::Result<()> {
    match values {
        Values::Bytes(bytes) => writer.get_mut().write_all(bytes),
        Values::Unsigned(numbers) => writer.write(numbers),
        Values::Signed(numbers) => writer.write_signed(numbers),
    }?;
    writer.flush()
}

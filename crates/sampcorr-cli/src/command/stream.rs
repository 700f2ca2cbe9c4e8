//! `sampcorr stream`: a corrector as a filter.

mod choice;
mod stuck;
mod text_stream;

use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use sampcorr::corrector::{Corrector, Error, Guarantee, Sampler, format_three_digits};
use sampcorr::law::Coins;
use sampcorr_io::output::format_path;
use serde::Serialize;

use self::choice::CorrectorArgs;
use self::stuck::{StuckDetector, StuckInput};
use self::text_stream::TextStream;
use super::plan::goal_args::GoalArgs;
use super::plan::property_arg::PropertyArg;
use crate::exit::Outcome;
use crate::terminal::{format_count, print_report};

/// Run one of the paper's correctors as a filter: integers from 1 to N in and out, one a line
///
/// Examples:
///   source | sampcorr stream --corrector learn --n 1000 --eps 0.02 --eps1 0.1
///   sampcorr stream rolls.txt -o fair.txt --corrector convolution --n 6 --eps 0.1 --eps2 0.001
///
/// It stops when its input ends. A corrector that needs no input after its set-up writes one
/// output for each further sample, or --count outputs. In a sum, the item x stands for the
/// residue x - 1.
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// The samples, which must be independent; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Where the corrected samples go; - is standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    choice: CorrectorArgs,
    /// Write exactly N outputs; an input that gives fewer is an error
    #[arg(long, value_name = "N")]
    count: Option<NonZeroU64>,
    /// The seed of the random bits [default: from the system's entropy]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    goal_args: GoalArgs,
}

#[derive(Serialize)]
struct Report {
    corrector: &'static str,
    samples_in: u64,
    samples_out: u64,
    random_bits: u64,
    seed: u64,
    #[serde(flatten)]
    guarantee: Guarantee,
}

pub fn run(mut args: Args) -> anyhow::Result<Outcome> {
    let (name, has_promise) = (args.choice.kind.name, args.goal_args.eps.is_some());
    if name == "flatten" {
        // `eps` affects only the guarantee of flattening, not its output.
        args.goal_args.eps.get_or_insert(0.0);
    }
    let goal = args.goal_args.to_goal()?;
    let corrector = args.choice.build_corrector(&goal, &args.goal_args)?;
    let detector = has_promise.then(|| StuckDetector::new(corrector.guarantee().clone()));
    let pmf_path = args.choice.shape.as_ref().and_then(PropertyArg::pmf_path);
    let stream = TextStream::open(&args.file, &args.output, pmf_path, goal.n, detector)?;
    // 53 bits, so that any JSON reader preserves the seed exactly.
    let seed = args.seed.unwrap_or_else(|| rand::random::<u64>() >> 11);
    let output_count = args.count.map(u64::from);
    let result = run_corrector(name, &*corrector, seed, output_count, &stream);
    let has_output = result.as_ref().is_ok_and(|report| report.samples_out > 0);
    let sample_count = format_count(stream.consumed_count());
    match result.as_ref().err().map(anyhow::Error::downcast_ref) {
        None | Some(Some(Error::Ended)) if stream.consumed_count() == 0 && !has_output => {
            bail!("{} has no samples", format_path(&args.file, "standard input"))
        }
        Some(Some(Error::Ended)) => bail!(
            "the input ended after {sample_count} samples, and the set-up of {name} needs up to \
             {}; provide more, or find weaker requirements with `sampcorr plan`",
            format_count(corrector.guarantee().cost.setup_queries as u64)
        ),
        Some(Some(error @ (Error::BrokenPromise { .. } | Error::GaveUp))) => {
            return Ok(Outcome::Refused(format!("after {sample_count} samples, {error}")));
        }
        Some(Some(Error::Source(error))) if error.is::<StuckInput>() => {
            return Ok(Outcome::Refused(error.to_string()));
        }
        _ => {}
    }
    let report = result?;
    ensure!(
        has_output,
        "the input ended after {sample_count} samples, before the first output of {name}"
    );
    ensure!(
        output_count.is_none_or(|count| count == report.samples_out),
        "the input ended after {sample_count} samples and {} outputs, fewer than --count",
        format_count(report.samples_out)
    );
    let output = stream.into_output();
    let (is_stdout, output) = (output.is_stdout(), output.finish()?);
    print_report(&report, || format_report(&report), args.json, is_stdout)?;
    output.commit()?;
    Ok(Outcome::Done)
}

/// Sets up `corrector`, and writes its outputs to `stream` until the input ends or there are
/// `output_count`.
fn run_corrector(
    name: &'static str,
    corrector: &dyn Corrector,
    seed: u64,
    output_count: Option<u64>,
    stream: &TextStream,
) -> anyhow::Result<Report> {
    let source = Box::new(stream.create_sampler());
    let mut corrected = corrector.attach_boxed(source, Coins::seeded(seed))?;
    // If the corrector reads nothing after its set-up, each further sample triggers one output.
    let is_generator = corrected.guarantee().cost.max_queries == 0;
    let mut triggers = (is_generator && output_count.is_none()).then(|| stream.create_sampler());
    let (mut items, mut samples_out) = (vec![0; 2048], 0);
    loop {
        let remaining = output_count.map_or(u64::MAX, |count| count - samples_out);
        items.truncate(remaining.try_into().unwrap_or(usize::MAX));
        let count = match &mut triggers {
            Some(triggers) => {
                let count = triggers.read(&mut items)?;
                corrected.fill(&mut items[..count])?;
                count
            }
            None => corrected.read(&mut items)?,
        };
        if count == 0 {
            break;
        }
        stream.write(&mut items[..count])?;
        samples_out += count as u64;
    }
    Ok(Report {
        corrector: name,
        samples_in: stream.consumed_count(),
        samples_out,
        random_bits: corrected.spent().bits,
        seed,
        guarantee: corrected.guarantee().clone(),
    })
}

fn format_report(report: &Report) -> String {
    let Guarantee { property, eps, eps1, eps2, delta, give_up, assumes, parameters, .. } =
        &report.guarantee;
    let mut text = format!(
        "{}: {} samples in, {} out, {} random bits",
        report.corrector,
        format_count(report.samples_in),
        format_count(report.samples_out),
        format_count(report.random_bits)
    );
    if report.random_bits > 0 {
        text += &format!(" from seed {}", report.seed);
    }
    let format_distance = |distance: f64| match distance {
        0.0 => property.clone(),
        _ => format!("within {} of {property}", format_three_digits(distance)),
    };
    text += &format!(
        "\nif the input is {}, the output is {}",
        format_distance(*eps),
        format_distance(*eps2)
    );
    text += &format!(" and within {} of the input", format_three_digits(*eps1));
    if *delta > 0.0 {
        text += &format!(", except with probability {}", format_three_digits(*delta));
    }
    if *give_up > 0.0 {
        text += &format!(
            "\nan output fails with probability at most {}",
            format_three_digits(*give_up)
        );
    }
    text += &format!("\nparameters: {parameters}");
    text.extend(assumes.iter().map(|assumption| format!("\nthis assumes that {assumption}")));
    text
}

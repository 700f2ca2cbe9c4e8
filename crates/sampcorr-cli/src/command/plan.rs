//! `sampcorr plan`: each corrector's guarantee and cost for a goal.

pub mod goal_args;
pub mod property_arg;

use anyhow::anyhow;
use sampcorr::corrector::Error;
use sampcorr::shape::Shape;
use sampcorr_job::comparison::{Comparison, Recommendation};

use self::goal_args::GoalArgs;
use self::property_arg::PropertyArg;
use crate::exit::Outcome;
use crate::terminal::print_report;

const EPS1_HELP: &str = "The maximum distance from output to input [default: 3 times eps; with \
    --samples, the smallest that learning from them achieves, unless the property is uniform]";
const EPS2_HELP: &str = "The maximum distance from output to property [default: eps / 10]";

/// Recommend a corrector for a goal, and list each one's guarantee and cost
///
/// Examples:
///   sampcorr plan --property monotone --n 1000000 --eps 0.01 --eps1 0.05
///   sampcorr plan --property unimodal --n 1000000 --eps 0.01 --samples 5000000
///   sampcorr plan --property uniform --n 6 --eps 0.1 --eps2 0.001
#[derive(clap::Args)]
#[command(verbatim_doc_comment, mut_arg("eps", |eps| eps.required(true)))]
#[command(mut_arg("eps1", |eps1| eps1.help(EPS1_HELP)))]
#[command(mut_arg("eps2", |eps2| eps2.help(EPS2_HELP)))]
pub struct Args {
    /// The property that the input is close to: monotone (or decreasing), increasing, unimodal,
    /// convex, log-concave, normal, uniform, or pmf:FILE for a table of items and probabilities
    #[arg(long, value_name = "SHAPE")]
    property: PropertyArg,
    /// The number of samples that you have
    #[arg(long, value_name = "N")]
    samples: Option<u64>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    goal_args: GoalArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let goal = args.goal_args.to_goal()?.samples(args.samples);
    let shape = args.property.load_shape(goal.n)?;
    let report = Comparison::new(&shape, goal, &args.goal_args.to_variant(), format_design_error)
        .map_err(|error| anyhow!(format_design_error(&error)))?;
    let format_text = || {
        report.format_text() + &format_stream_command(&args, &shape, &report).unwrap_or_default()
    };
    print_report(&report, format_text, args.json, false)?;
    Ok(Outcome::Done)
}

/// Formats the command that runs the recommended corrector of `report` with the listed guarantee.
fn format_stream_command(args: &Args, shape: &Shape, report: &Comparison) -> Option<String> {
    let Recommendation { name, learner, guarantee, .. } = report.recommendation()?;
    let mut text = format!("\nto run it: sampcorr stream --corrector {name}");
    if let Some(learner) = learner {
        let shape = args.property.pmf_path().map_or(shape.to_string(), |_| "pmf:FILE".to_owned());
        text += &format!(" --shape {shape} --learner {learner}");
    }
    text += &args.goal_args.format_options(report.goal());
    // Without `--count`, a corrector that reads only in its setup would have no samples left.
    let output_count = args.samples.filter(|_| guarantee.cost.max_queries == 0);
    text.extend(output_count.map(|count| format!(" --count {count}")));
    Some(text + "\n")
}

/// Formats a design `error`, with the parameters that it names as command-line options.
pub fn format_design_error(error: &Error) -> String {
    let infeasible = match error {
        Error::Unmet(infeasible) => infeasible,
        Error::UnsupportedOption { .. } => return format!("--{error}"),
        _ => return error.to_string(),
    };
    let format_option = |(name, value)| format!(" --{name} {value}");
    let options: String = infeasible.changed_parameters().into_iter().map(format_option).collect();
    if options.is_empty() {
        return infeasible.reason.clone();
    }
    format!("{}; the nearest goal that works is{options}", infeasible.reason)
}

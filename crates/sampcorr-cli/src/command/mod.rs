//! One module per subcommand. The doc comment on its `Args` is its help text.

mod apply;
mod check;
mod completions;
mod entropy;
mod fit;
mod man;
mod plan;
mod repair;
mod sample;
mod stream;
mod uniform;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    Check(check::Args),
    Repair(repair::Args),
    Fit(fit::Args),
    Apply(apply::Args),
    Sample(sample::Args),
    Stream(stream::Args),
    Plan(plan::Args),
    Uniform(uniform::Args),
    Entropy(entropy::Args),
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Check(args) => check::run(args),
            Self::Repair(args) => repair::run(args),
            Self::Fit(args) => fit::run(args),
            Self::Apply(args) => apply::run(args),
            Self::Sample(args) => sample::run(args),
            Self::Stream(args) => stream::run(args),
            Self::Plan(args) => plan::run(args),
            Self::Uniform(args) => uniform::run(args),
            Self::Entropy(args) => entropy::run(args),
            Self::Completions(args) => completions::run(args),
            Self::Man(args) => man::run(args),
        }
    }
}

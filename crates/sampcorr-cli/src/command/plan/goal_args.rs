//! The goal options that `plan` and `stream` share.

use anyhow::{Context, bail};
use sampcorr::corrector::{Goal, LearnerKind, PartitionKind, Variant};
use sampcorr::law::Partition;

const CONSTRUCTION_HEADING: &str = "Construction";

/// The promised distance of the input from the property, and the required bounds on the output.
#[derive(clap::Args)]
#[command(next_help_heading = "Goal (distances are in total variation)")]
pub struct GoalArgs {
    /// The domain size: the items are the integers from 1 to N
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    n: u64,
    /// The maximum distance from the input to the property (optional for flatten)
    #[arg(long, value_name = "E", allow_negative_numbers = true)]
    pub eps: Option<f64>,
    /// The maximum distance from output to input [default: the corrector's own, which is reported]
    #[arg(long, value_name = "E", allow_negative_numbers = true)]
    eps1: Option<f64>,
    /// The maximum distance from output to property [default: the corrector's own, which is
    /// reported]
    #[arg(long, value_name = "E", allow_negative_numbers = true)]
    eps2: Option<f64>,
    /// The maximum failure probability of the setup [default: 0.01], or for von-neumann of one
    /// output [default: 1e-18]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    delta: Option<f64>,
    /// The maximum flattening error of the partition [default: derived from eps1]
    #[arg(long, value_name = "A", allow_negative_numbers = true)]
    alpha: Option<f64>,
    /// The partition for a monotone input: greedy or birge, or for flatten and oblivious the widths
    /// of its intervals, such as 1,2,4 [default: greedy]
    #[arg(long, value_name = "KIND|WIDTHS", value_parser = parse_partition)]
    #[arg(help_heading = CONSTRUCTION_HEADING)]
    partition: Option<PartitionArg>,
    /// For oblivious: the input is constant on each interval of --partition WIDTHS (Lemma 5.2)
    #[arg(long, requires = "partition", help_heading = CONSTRUCTION_HEADING)]
    flat: bool,
    /// For learn: the learner of Theorem 4.1, which is empirical, birge or adaptive [default: the
    /// one that needs the fewest samples]
    #[arg(long, value_name = "NAME", help_heading = CONSTRUCTION_HEADING)]
    learner: Option<LearnerKind>,
}

#[derive(Clone)]
enum PartitionArg {
    Kind(PartitionKind),
    Widths(Partition),
}

fn parse_partition(text: &str) -> anyhow::Result<PartitionArg> {
    let widths: Result<Vec<u64>, _> = text.split(',').map(|width| width.trim().parse()).collect();
    Ok(match widths {
        Ok(widths) => PartitionArg::Widths(Partition::from_widths(&widths)?),
        Err(_) => PartitionArg::Kind(text.parse()?),
    })
}

impl GoalArgs {
    /// Converts the options to a goal.
    ///
    /// # Errors
    ///
    /// Fails if `--eps` is missing, or if `--flat` has no widths.
    pub fn to_goal(&self) -> anyhow::Result<Goal> {
        let message = "--eps is needed: the maximum distance from the input to the property";
        let eps = self.eps.context(message)?;
        let partition = match self.partition {
            Some(PartitionArg::Kind(_)) if self.flat => bail!("--flat needs --partition WIDTHS"),
            Some(PartitionArg::Kind(kind)) => Some(kind),
            _ => None,
        };
        Ok(Goal::new(self.n, eps)
            .eps1(self.eps1)
            .eps2(self.eps2)
            .delta(self.delta)
            .alpha(self.alpha)
            .partition(partition))
    }

    /// Converts the options that only some correctors have.
    pub fn to_variant(&self) -> Variant {
        let partition = match &self.partition {
            Some(PartitionArg::Widths(partition)) => Some(partition.clone()),
            _ => None,
        };
        Variant { learner: self.learner, partition, is_flat: self.flat, ..Variant::default() }
    }

    /// Formats the distances of `goal` and these options' partition, each after a space.
    pub fn format_options(&self, goal: &Goal) -> String {
        let mut text = format!(" --n {} --eps {}", goal.n, goal.eps);
        let values = [
            ("eps1", goal.eps1),
            ("eps2", goal.eps2),
            ("delta", goal.delta),
            ("alpha", goal.alpha),
        ];
        text.extend(
            values.iter().filter_map(|(name, value)| Some(format!(" --{name} {}", (*value)?))),
        );
        text.extend(self.partition.as_ref().map(|partition| match partition {
            PartitionArg::Kind(kind) => format!(" --partition {kind}"),
            PartitionArg::Widths(partition) => {
                let widths: Vec<String> =
                    partition.widths().map(|width| width.to_string()).collect();
                format!(" --partition {}", widths.join(","))
            }
        }));
        text + if self.flat { " --flat" } else { "" }
    }
}

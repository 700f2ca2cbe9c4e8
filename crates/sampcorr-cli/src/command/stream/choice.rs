//! The options that select a corrector.

use anyhow::{Context, anyhow, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use sampcorr::corrector::{Corrector, Error, Goal, Group, Kind, Variant};

use crate::command::plan::format_design_error;
use crate::command::plan::goal_args::GoalArgs;
use crate::command::plan::property_arg::PropertyArg;

#[derive(clap::Args)]
pub struct CorrectorArgs {
    /// The corrector; `sampcorr plan` compares them
    #[arg(long = "corrector", value_name = "NAME", ignore_case = true, value_parser = create_kind_parser())]
    pub kind: Kind,
    /// For learn: another shape than decreasing, such as unimodal, log-concave or pmf:FILE
    #[arg(long, conflicts_with = "group")]
    pub shape: Option<PropertyArg>,
    /// For convolution, hybrid and bootstrap: add as bit vectors (`bits`), or in a product of
    /// cyclic groups such as `2,3,3`, and not modulo N
    #[arg(long, value_name = "ORDERS")]
    group: Option<String>,
}

fn create_kind_parser() -> impl TypedValueParser<Value = Kind> {
    let names = Kind::ALL.iter().map(|kind| PossibleValue::new(kind.name).help(kind.summary));
    PossibleValuesParser::new(names).map(|name| {
        Kind::named(&name.to_lowercase()).expect("the name is one of the possible values")
    })
}

impl CorrectorArgs {
    pub fn build_corrector(
        &self,
        goal: &Goal,
        goal_args: &GoalArgs,
    ) -> anyhow::Result<Box<dyn Corrector>> {
        let variant = Variant {
            shape: self.shape.as_ref().map(|shape| shape.load_shape(goal.n)).transpose()?,
            group: self.group.as_deref().map(|orders| parse_group(orders, goal.n)).transpose()?,
            ..goal_args.to_variant()
        };
        self.kind.design_variant(goal, &variant).map_err(|error| {
            let reason = format_design_error(&error);
            match error {
                Error::Unmet(_) => {
                    anyhow!("{} cannot meet these requirements: {reason}", self.kind.name)
                }
                _ => anyhow!(reason),
            }
        })
    }
}

fn parse_group(orders: &str, n: u64) -> anyhow::Result<Group> {
    if orders.eq_ignore_ascii_case("bits") {
        if !n.is_power_of_two() {
            bail!("--group bits needs --n to be a power of two, and it is {n}");
        }
        return Ok(Group::bit_vectors(n.ilog2())?);
    }
    let context = || format!("--group is {orders:?}; use `bits`, or orders whose product is {n}");
    let orders: Result<Vec<u64>, _> = orders.split(',').map(|order| order.trim().parse()).collect();
    let group = orders.ok().and_then(|orders| Group::product(&orders).ok());
    group.filter(|group| group.order() == n).with_context(context)
}

//! Version 1 of the model file, described in docs/model.md, and its conversion to a [`Model`].
//!
//! These types are frozen: released versions wrote them. A new version gets a module of its own,
//! which reuses the parts whose format it keeps.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Correction, Model};
use crate::repair::options::Declarations;
use crate::repair::target::{self, IntervalWeight, Transport};
use crate::repair::{
    self, DetectionResult, EmpiricalDistribution, FindingStatus, Role, Treatment, WeightedBin, grid,
};
use crate::shape;

/// Far above any count, and far below where sums and products of counts overflow.
const MAX_WEIGHT: f64 = 1e140;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelFile {
    #[serde(rename = "format")]
    _format: String,
    #[serde(rename = "version")]
    _version: u64,
    column: String,
    by: Option<String>,
    counts: Option<String>,
    shape: String,
    #[serde(with = "Method")]
    method: repair::Method,
    seed: u64,
    #[serde(with = "Declared")]
    declared: Declarations,
    groups: Vec<Group<Finding, Target>>,
}

// Each `remote` type fixes the format of a working type, and stops compiling if that type changes.

#[derive(Serialize, Deserialize)]
#[serde(remote = "repair::Method", rename_all = "lowercase")]
pub enum Method {
    Robust,
    Nearest,
    Mle,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Declarations", deny_unknown_fields)]
pub struct Declared {
    min: Option<f64>,
    max: Option<f64>,
    sentinels: Vec<f64>,
    keep: Vec<f64>,
}

/// A group whose findings have the format `F`, and whose targets the format `T`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group<F, T> {
    group: Option<String>,
    rows: f64,
    verdict: Verdict<F>,
    grid: Grid,
    repair: T,
    full_repair: Option<T>,
    observed: Vec<Bin>,
    /// Since version 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    weighted: Option<Vec<Bin>>,
}

#[derive(Serialize, Deserialize)]
struct Verdict<F> {
    findings: Vec<F>,
    bulk: Option<(f64, f64)>,
    step: f64,
    resolution: f64,
    hidden_period: Option<f64>,
    lumpiness: f64,
    distance: f64,
    remaining_distance: f64,
    optimality: Option<StoredOptimality>,
}

#[derive(Serialize, Deserialize)]
struct StoredOptimality(#[serde(with = "Optimality")] shape::Optimality);

#[derive(Serialize, Deserialize)]
#[serde(remote = "shape::Optimality", rename_all = "lowercase")]
enum Optimality {
    Exact,
    Within(f64),
    Local,
}

#[derive(Deserialize)]
struct Finding {
    #[serde(with = "Kind")]
    kind: repair::Kind,
    from: f64,
    to: f64,
    observed: f64,
    expected: f64,
    base: Option<f64>,
    repaired: bool,
}

#[derive(Deserialize)]
#[serde(remote = "repair::Kind", rename_all = "lowercase")]
enum Kind {
    Sentinel,
    Cap,
    Heaping,
    Excess,
    Deficit,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Grid {
    decimals: Decimals,
    listed: Option<Listed>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Decimals {
    lattice: Option<Lattice>,
    digits: Option<i32>,
    /// The value from which the lattice has a coarser step, and that step. Only in version 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    coarse: Option<(f64, i64)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Lattice {
    places: i32,
    origin: i64,
    step: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Listed {
    points: Vec<f64>,
    cuts: Vec<f64>,
    positions: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub flows: Vec<Flow>,
    #[serde(deserialize_with = "deserialize_multipliers")]
    pub worth: Vec<Multiplier>,
    pub fills: Vec<Bin>,
}

/// The inclusive bounds of an interval, and its multiplier; `None` if it is frozen.
pub type Multiplier = (f64, f64, Option<f64>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flow {
    surplus: Vec<Bin>,
    shortfall: Vec<Bin>,
}

/// Stored as `[value, rows]` or `[low, high, rows]`.
pub struct Bin(WeightedBin);

impl Serialize for Bin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let WeightedBin { low, high, weight } = self.0;
        serializer.collect_seq(&[low, high, weight][usize::from(low == high)..])
    }
}

impl<'de> Deserialize<'de> for Bin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Vec::deserialize(deserializer)?[..] {
            [low @ high, weight @ 0.0..MAX_WEIGHT] | [low, high, weight @ 0.0..MAX_WEIGHT]
                if (0.0..f64::MAX).contains(&(high - low)) =>
            {
                Ok(Self(WeightedBin { low, high, weight }))
            }
            _ => Err(D::Error::custom(
                "expected [value, rows] or [low, high, rows], with 0 or more rows",
            )),
        }
    }
}

pub fn deserialize_multipliers<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Multiplier>, D::Error> {
    let entries = Vec::<Multiplier>::deserialize(deserializer)?;
    let is_valid = |index: usize| {
        let (from, to, multiplier) = entries[index];
        from <= to
            && (index == 0 || entries[index - 1].1 < from)
            && multiplier.is_none_or(|multiplier| (0.0..MAX_WEIGHT).contains(&multiplier))
    };
    match (0..entries.len()).find(|&index| !is_valid(index)) {
        None => Ok(entries),
        Some(index) => Err(D::Error::custom(format_args!(
            "\"worth\" entry {index} is invalid: intervals must be sorted and disjoint, and multipliers non-negative"
        ))),
    }
}

impl ModelFile {
    /// Validates the file. The error describes the first inconsistency.
    pub fn into_model(self) -> Result<Model, String> {
        let Self { column, by, counts, shape, method, seed, declared, groups, .. } = self;
        let model = Model {
            column,
            by: by.into_iter().collect(),
            counts,
            weights: None,
            shape: Some(shape),
            method,
            delta: None,
            imputes_missing: false,
            seed,
            declarations: declared,
            groups: groups.into_iter().map(Group::into_correction).collect::<Result<_, _>>()?,
            conditional: None,
        };
        model.validate().map(|()| model)
    }
}

impl<F: Into<FindingStatus>, T: Into<target::Target>> Group<F, T> {
    /// Validates the group. The error describes the first inconsistency.
    pub fn into_correction(self) -> Result<Correction, String> {
        let correction = Correction {
            label: self.group,
            detection: self.verdict.into(),
            grid: self.grid.into(),
            target: self.repair.into(),
            full_target: self.full_repair.map(Into::into),
            observed: EmpiricalDistribution::from(load_bins(self.observed)),
            weighted: self.weighted.map(|bins| load_bins(bins).into()),
        };
        let observed = &correction.observed;
        let message = if !observed.bins().is_sorted_by(|a, b| a.high < b.low)
            || observed.total_weight() != self.rows
        {
            "\"observed\" must list distinct values, whose rows add up to \"rows\""
        } else if correction
            .weighted
            .as_ref()
            .is_some_and(|it| !get_bounds(it).eq(get_bounds(observed)))
        {
            "\"weighted\" must have the bins of \"observed\""
        } else if correction.iter_known_ranges().any(|(from, to)| from > to) {
            "a finding or \"bulk\" ends before it starts"
        } else if !correction.has_valid_replacements() {
            "\"replacements\" must be disjoint intervals, whose new values are below 1e150"
        } else if let Err(message) = correction.grid.validate() {
            message
        } else {
            return Ok(correction);
        };
        Err(correction
            .label
            .map_or(message.into(), |label| format!("in group \"{label}\", {message}")))
    }
}

impl<F: From<FindingStatus>, T: From<target::Target>> From<Correction> for Group<F, T> {
    fn from(correction: Correction) -> Self {
        Self {
            group: correction.label,
            rows: correction.observed.total_weight(),
            verdict: correction.detection.into(),
            grid: correction.grid.into(),
            repair: correction.target.into(),
            full_repair: correction.full_target.map(Into::into),
            observed: store_bins(correction.observed.bins()),
            weighted: correction.weighted.map(|it| store_bins(it.bins())),
        }
    }
}

impl<F: From<FindingStatus>> From<DetectionResult> for Verdict<F> {
    fn from(detection: DetectionResult) -> Self {
        Self {
            findings: detection.findings.into_iter().map(F::from).collect(),
            bulk: detection.inlier_range,
            step: detection.step,
            resolution: detection.resolution,
            hidden_period: detection.conversion_period,
            lumpiness: detection.dispersion_ratio,
            distance: detection.distance,
            remaining_distance: detection.remaining_distance,
            optimality: detection.optimality.map(StoredOptimality),
        }
    }
}

impl From<Finding> for FindingStatus {
    fn from(Finding { kind, from, to, observed, expected, base, repaired }: Finding) -> Self {
        let finding = repair::Finding::new(kind, (from, to), observed, expected);
        let treatment = if repaired { Treatment::Impute } else { Treatment::Leave };
        Self { finding: repair::Finding { base, ..finding }, is_repaired: repaired, treatment }
    }
}

impl<F: Into<FindingStatus>> From<Verdict<F>> for DetectionResult {
    fn from(verdict: Verdict<F>) -> Self {
        Self {
            role: Role::Measurement,
            findings: verdict.findings.into_iter().map(F::into).collect(),
            inlier_range: verdict.bulk,
            step: verdict.step,
            resolution: verdict.resolution,
            conversion_period: verdict.hidden_period,
            dispersion_ratio: verdict.lumpiness,
            distance: verdict.distance,
            remaining_distance: verdict.remaining_distance,
            optimality: verdict.optimality.map(|stored| stored.0),
        }
    }
}

impl From<grid::Grid> for Grid {
    fn from(grid::Grid { decimal, explicit, .. }: grid::Grid) -> Self {
        let lattice = decimal.lattice.map(|it| Lattice {
            places: it.decimal_places,
            origin: it.origin,
            step: it.step,
        });
        Self {
            decimals: Decimals {
                lattice,
                digits: decimal.significant_digits,
                coarse: decimal.precision_change.map(|it| (it.threshold, it.step)),
            },
            listed: explicit.map(|it| Listed {
                points: it.points,
                cuts: it.edges,
                positions: it.positions,
            }),
        }
    }
}

impl From<Grid> for grid::Grid {
    fn from(Grid { decimals, listed }: Grid) -> Self {
        let load_lattice = |Lattice { places, origin, step }| grid::decimal::Lattice {
            decimal_places: places,
            origin,
            step,
        };
        let load_points = |Listed { points, cuts, positions }| grid::ExplicitGrid {
            points,
            edges: cuts,
            positions,
        };
        let decimal = grid::decimal::DecimalGrid {
            lattice: decimals.lattice.map(load_lattice),
            significant_digits: decimals.digits,
            precision_change: decimals.coarse.map(|(threshold, step)| {
                grid::precision_change::PrecisionChange { threshold, step }
            }),
        };
        Self { decimal, explicit: listed.map(load_points), conversion_period: None }
    }
}

impl From<target::Target> for Target {
    fn from(target: target::Target) -> Self {
        let store_transport = |it: &Transport| Flow {
            surplus: store_bins(&it.sources),
            shortfall: store_bins(&it.destinations),
        };
        let worth = target.multipliers.iter().filter_map(|(interval, weight)| {
            let multiplier = match *weight {
                IntervalWeight::Scaled(1.0) => return None,
                IntervalWeight::Scaled(multiplier) => Some(multiplier),
                IntervalWeight::Frozen => None,
            };
            Some((interval.start.max(f64::MIN), interval.end.next_down(), multiplier))
        });
        Self {
            flows: target.transports.iter().map(store_transport).collect(),
            worth: worth.collect(),
            fills: store_bins(&target.added_mass),
        }
    }
}

impl From<Target> for target::Target {
    fn from(Target { flows, worth, fills }: Target) -> Self {
        let load_flow = |it: Flow| Transport {
            sources: load_bins(it.surplus),
            destinations: load_bins(it.shortfall),
        };
        let transports = flows.into_iter().map(load_flow).collect();
        let mut target = Self { transports, added_mass: load_bins(fills), ..Self::default() };
        for (from, to, multiplier) in worth {
            let weight = multiplier.map_or(IntervalWeight::Frozen, IntervalWeight::Scaled);
            target.multipliers.set(from..to.next_up(), weight);
        }
        target
    }
}

fn get_bounds(column: &EmpiricalDistribution) -> impl Iterator<Item = (f64, f64)> {
    column.bins().iter().map(|bin| (bin.low, bin.high))
}

fn store_bins(bins: &[WeightedBin]) -> Vec<Bin> {
    bins.iter().copied().map(Bin).collect()
}

fn load_bins(bins: Vec<Bin>) -> Vec<WeightedBin> {
    bins.into_iter().map(|bin| bin.0).collect()
}

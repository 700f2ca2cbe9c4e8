//! Recommends the option that repairs a finding that was left.

use std::fmt;

use sampcorr::repair::{Finding, Kind, Options, Reason, Role};

use super::finding_set::FindingSet;
use super::{Entry, Stage, ValueFormat};
use crate::Action;
use crate::text::OptionValue::{ForColumn, Number, Numbers, Text, Unspecified, Words};
use crate::text::{OptionFormatter, OptionName, OptionValue};

/// The findings' sizes only approximate the rows that `max_change` counts, so it is raised once
/// they reach this fraction of it.
const CHANGE_LIMIT_MARGIN: f64 = 0.7;

/// An addition to a column's options that repairs a [`FindingSet`].
pub enum Recommendation {
    /// Declare these codes as sentinels.
    Impute(Vec<f64>),
    /// Declare these codes as not applicable, since a drawn category would invent an answer.
    Blank(Vec<f64>),
    /// Add this kind to `fix`.
    Fix(Kind),
}

/// Options to add to a command, and what they do.
pub struct Hint {
    pub options: Vec<String>,
    /// A predicate, such as "imputes them".
    pub effect: String,
}

impl fmt::Display for Hint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.options.join(" with "), self.effect)
    }
}

impl FindingSet<'_> {
    /// Returns the addition that repairs these findings.
    pub fn recommend_repair(&self) -> Recommendation {
        let has_no_true_value = self.entries[0].detection.role != Role::Measurement
            || self.reason == Reason::LabelledAnswer;
        match self.list_codes().filter(|_| !self.is_confirmed()) {
            Some(codes) if has_no_true_value => Recommendation::Blank(codes),
            Some(codes) => Recommendation::Impute(codes),
            None if self.kind == Kind::Cap && self.findings.iter().all(is_at_natural_limit) => {
                Recommendation::Impute(self.findings.iter().map(|cap| cap.from).collect())
            }
            None => Recommendation::Fix(self.kind),
        }
    }

    /// Whether the repair of these findings may need a `max_change` above the current one.
    pub fn may_exceed_change_limit(&self) -> bool {
        let is_near_limit = |entry: &&Entry| {
            let counted = entry.detection.findings.iter().filter(|status| {
                let kind = status.finding.kind;
                !matches!(kind, Kind::Sentinel | Kind::Outlier)
                    && (kind == self.kind || status.is_repaired)
            });
            let row_count: f64 = counted.map(|status| status.finding.size()).sum();
            let limit = entry.source.options().map_or(1.0, |options| options.max_change);
            limit < 1.0 && row_count > CHANGE_LIMIT_MARGIN * limit * entry.row_count() as f64
        };
        matches!(self.kind, Kind::Excess | Kind::Deficit) && self.entries.iter().any(is_near_limit)
    }

    /// If the findings are left, names the options that repair them and keep the other repairs.
    /// With `is_scoped`, the options apply to this column alone.
    pub fn format_hint(&self, is_scoped: bool, format_option: OptionFormatter) -> Option<Hint> {
        let entry = self.entries[0];
        if self.is_repaired() || matches!(entry.stage, Stage::Refused) {
            return None;
        } else if self.is_planned {
            return format_action_hint(entry, format_option);
        }
        let format_setting = |name, value: OptionValue| match is_scoped {
            true => format_option(name, ForColumn(&entry.column_key, &value)),
            false => format_option(name, value),
        };
        let format_codes = |name, codes: Vec<f64>| {
            let dates = Vec::from_iter(codes.iter().map(|&code| entry.format.format_exact(code)));
            let is_number = entry.format == ValueFormat::Number;
            format_setting(name, if is_number { Numbers(&codes) } else { Words(&dates) })
        };
        let options = entry.source.options().cloned().unwrap_or_default();
        let (setting, verb) = match self.recommend_repair() {
            Recommendation::Impute(codes) => {
                (format_codes(OptionName::Sentinel, [options.sentinels, codes].concat()), "imputes")
            }
            Recommendation::Blank(codes) => {
                let codes = [options.not_applicable, codes].concat();
                (format_codes(OptionName::NotApplicable, codes), "blanks")
            }
            Recommendation::Fix(kind) => {
                let words = [list_fix_words(&options), vec![kind.to_string()]].concat();
                let verb = match kind {
                    Kind::Scale => "converts",
                    Kind::Deficit => "fills",
                    Kind::Sentinel => "repairs",
                    _ => "imputes",
                };
                (format_setting(OptionName::Fix, Words(&words)), verb)
            }
        };
        let is_singular = self.kind == Kind::Deficit || self.cell_count == 1;
        let mut effect = format!("{verb} {}", if is_singular { "it" } else { "them" });
        if self.reason == Reason::LabelledAnswer {
            effect += &format!(
                ", and {} would give a value",
                format_option(OptionName::Recode, Unspecified)
            );
        }
        effect += if entry.source.options().is_none() { ", in a new fit" } else { "" };
        let limit = self.may_exceed_change_limit();
        let limit = limit.then(|| format_setting(OptionName::MaxChange, Number(&1)));
        Some(Hint { options: [setting].into_iter().chain(limit).collect(), effect })
    }
}

/// Whether `cap` is at a limit of counts, proportions or percentages, beyond which no tail is fitted.
fn is_at_natural_limit(cap: &Finding) -> bool {
    [0.0, 1.0, 100.0].contains(&cap.from)
}

/// If it is the action that left a planned finding of `entry`, names one that repairs it.
fn format_action_hint(entry: &Entry, format_option: OptionFormatter) -> Option<Hint> {
    let effect = match entry.action().filter(|_| entry.repair_error.is_none())? {
        Action::Weight => "repairs it, which no weight can",
        _ => "repairs it, which this action cannot",
    };
    let options = vec![format_option(OptionName::Action, Text("append"))];
    Some(Hint { options, effect: effect.into() })
}

/// Returns the words from which [`Options::set_fix`] gives the selection in `options`.
pub fn list_fix_words(options: &Options) -> Vec<String> {
    let includes_confirmed = options.fix.len() > options.fix_suspected.len();
    let confirmed = includes_confirmed.then(|| "confirmed".to_owned());
    confirmed.into_iter().chain(options.fix_suspected.iter().map(Kind::to_string)).collect()
}

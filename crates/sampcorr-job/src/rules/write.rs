//! Writes the findings of a report as a rules file.

use std::fmt::Write;

use sampcorr::repair::{Heaping, Kind, Method, Options, Reason, Treatment};
use sampcorr::shape::Shape;
use toml_writer::ToTomlKey;

use super::setting::KEYS;
use crate::report::{ColumnFindings, FindingSet, Recommendation, ValueFormat};
use crate::text::{escape_control_characters, format_exact_number};

/// A TOML value, or some items of a list, with an explanation.
struct Rule {
    key: &'static str,
    /// TOML literals, separated by commas.
    items: String,
    /// Whether it is written as a comment.
    is_disabled: bool,
    comment: Option<String>,
}

const LIST_KEYS: [&str; 5] = ["sentinel", "not_applicable", "recode", "keep", "fix"];

/// Returns the rules file for the `columns` of the table `table_name`.
pub fn write_rules<'a>(
    table_name: &str,
    columns: impl Iterator<Item = ColumnFindings<'a>>,
) -> String {
    let mut text = format!(
        "# Rules for {}, from sampcorr {}.\n\
         # Delete a rule to leave its cells unchanged, or uncomment one to repair them.\n\
         # A column without a table is left alone.\n\n\
         # The default for each column: repair only what its table lists.\n\
         fix = []\n",
        escape_control_characters(table_name),
        env!("CARGO_PKG_VERSION")
    );
    for column in columns {
        let mut rules = list_declared_rules(&column.options, column.format);
        rules.push(Rule::new("role", quote_word(column.role)));
        rules.extend(column.sets.iter().flat_map(|set| list_finding_rules(set, &column)));
        text += &format!("\n[columns.{}]\n", column.key.to_toml_key());
        for key in KEYS {
            write_key(key, &Vec::from_iter(rules.iter().filter(|rule| rule.key == key)), &mut text)
                .expect("formatting into a string cannot fail");
        }
    }
    text
}

impl Rule {
    fn new(key: &'static str, items: String) -> Self {
        Self { key, items, is_disabled: false, comment: None }
    }
}

/// Writes the `rules` of `key` so that uncommenting any of their lines gives valid TOML.
fn write_key(key: &str, rules: &[&Rule], text: &mut String) -> std::fmt::Result {
    let format_line = |rule: &Rule, content: String| {
        let comment =
            rule.comment.as_ref().map(|it| format!("  # {}", escape_control_characters(it)));
        let prefix = if rule.is_disabled { "# " } else { "" };
        format!("{prefix}{content}{}", comment.unwrap_or_default())
    };
    match rules {
        [] => Ok(()),
        [rule, ..] if !LIST_KEYS.contains(&key) => {
            writeln!(text, "{}", format_line(rule, format!("{key} = {}", rule.items)))
        }
        [rule] => writeln!(text, "{}", format_line(rule, format!("{key} = [{}]", rule.items))),
        _ => {
            writeln!(text, "{key} = [")?;
            for rule in rules {
                writeln!(text, "    {}", format_line(rule, format!("{},", rule.items)))?;
            }
            writeln!(text, "]")
        }
    }
}

/// Returns a rule for each of `options` that differs from its default, except the kinds in `fix`
/// that findings account for.
fn list_declared_rules(options: &Options, format: ValueFormat) -> Vec<Rule> {
    let default = Options::default();
    let format_changed =
        |value: f64, default| (value != default).then(|| format_exact_number(value));
    let format_list = |items: String| (!items.is_empty()).then_some(items);
    let shape = options.is_shape_declared.then(|| match &options.shape {
        Shape::Pmf(table) => format!("[{}]", format_pairs(table.entries())),
        shape => quote_word(shape),
    });
    let heaping = match &options.heaping {
        Heaping::Auto => None,
        Heaping::Off => Some(quote_word("off")),
        Heaping::Bases(bases) => Some(format!("[{}]", format_values(bases, ValueFormat::Number))),
    };
    let method = match options.method {
        Method::Robust => None,
        Method::Nearest => Some(quote_word("nearest")),
        Method::Mle => Some(quote_word("mle")),
    };
    let kinds = [Kind::Cap, Kind::Missing].into_iter().filter(|kind| options.fix.contains(kind));
    let values = [
        ("shape", shape),
        ("min", options.min.map(|it| format_values(&[it], format))),
        ("max", options.max.map(|it| format_values(&[it], format))),
        ("step", options.step.map(format_exact_number)),
        ("sentinel", format_list(format_values(&options.sentinels, format))),
        ("not_applicable", format_list(format_values(&options.not_applicable, format))),
        ("recode", format_list(format_pairs(&options.recode))),
        ("keep", format_list(format_values(&options.keep, format))),
        ("heaping", heaping),
        ("method", method),
        ("fix", format_list(Vec::from_iter(kinds.map(quote_word)).join(", "))),
        ("max_change", format_changed(options.max_change, default.max_change)),
        ("delta", format_changed(options.delta, default.delta)),
    ];
    values.into_iter().filter_map(|(key, items)| Some(Rule::new(key, items?))).collect()
}

/// Returns the rules that repair `set`, one of those of `column`; disabled, if it is left.
fn list_finding_rules(set: &FindingSet, column: &ColumnFindings) -> Vec<Rule> {
    let follows_from_options = matches!(set.reason, Reason::Declared | Reason::OutOfRange)
        || (set.kind == Kind::Cap && set.is_planned);
    if follows_from_options {
        return Vec::new();
    }
    let others = || column.sets.iter().filter(|other| !std::ptr::eq(*other, set));
    // A declaration holds for every group, so it cannot express a treatment that varies among them.
    let is_uniform = |codes: &Vec<f64>| {
        let mut findings = others().flat_map(|other| &other.findings);
        !findings.any(|it| it.kind == Kind::Sentinel && codes.iter().any(|&code| it.covers(code)))
    };
    let is_declarable = |codes: &Option<_>| codes.is_some() || set.kind == Kind::Cap;
    let (key, items) = match (set.list_codes().filter(is_uniform), set.treatment) {
        (Some(codes), Treatment::Impute) => ("sentinel", format_values(&codes, column.format)),
        (Some(codes), Treatment::Blank) => ("not_applicable", format_values(&codes, column.format)),
        (Some(codes), Treatment::Recode(value)) => {
            ("recode", format_pairs(&Vec::from_iter(codes.iter().map(|&code| (code, value)))))
        }
        (codes, _) => match set.recommend_repair() {
            Recommendation::Impute(it) if is_declarable(&codes) => {
                ("sentinel", format_values(&it, column.format))
            }
            Recommendation::Blank(it) if is_declarable(&codes) => {
                ("not_applicable", format_values(&it, column.format))
            }
            _ if set.is_repaired()
                && others().any(|it| it.kind == set.kind && !it.is_repaired()) =>
            {
                ("fix", quote_word("confirmed"))
            }
            _ => ("fix", quote_word(set.kind)),
        },
    };
    let cells = set.describe_cells(column.row_count, column.group_count);
    let comment = Some(format!("{}: {cells}: {}", set.confidence(), set.reason));
    let mut rules = vec![Rule { key, items, is_disabled: !set.is_repaired(), comment }];
    if !set.is_repaired() && set.may_exceed_change_limit() {
        let comment = Some(format!("needed to repair the {}", set.kind));
        rules.push(Rule { key: "max_change", items: "1".into(), is_disabled: true, comment });
    }
    rules
}

/// Quotes `word`, which has no character that needs an escape.
fn quote_word(word: impl std::fmt::Display) -> String {
    format!("\"{word}\"")
}

/// Formats the `values` of a column with this `format` as numbers, or as strings if they are dates.
fn format_values(values: &[f64], format: ValueFormat) -> String {
    let format_literal = |&value: &f64| match format {
        ValueFormat::Number => format_exact_number(value),
        _ => quote_word(format.format_exact(value)),
    };
    Vec::from_iter(values.iter().map(format_literal)).join(", ")
}

fn format_pairs(pairs: &[(f64, f64)]) -> String {
    let format_pair = |&(from, to)| {
        quote_word(format_args!("{}={}", format_exact_number(from), format_exact_number(to)))
    };
    Vec::from_iter(pairs.iter().map(format_pair)).join(", ")
}

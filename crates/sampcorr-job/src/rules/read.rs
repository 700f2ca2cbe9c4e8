//! Reads a rules file.

use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_writer::ToTomlKey;

use super::setting::{KEYS, Problem, Setting, parse_pmf_path};
use super::{Origin, RuleError};

/// The content of a rules file.
pub struct RulesFile {
    pub name: String,
    pub tables: Vec<ColumnTable>,
}

/// A table such as `[columns.age]`.
pub struct ColumnTable {
    pub column: String,
    pub line: usize,
    pub origin: Origin,
    /// The top-level rules whose keys the table lacks, and then its own.
    pub rules: Vec<(Setting, Origin)>,
}

/// Converts byte ranges of a rules file to positions.
struct Parser<'a> {
    path: &'a Path,
    name: String,
    /// The byte offset of each line feed.
    line_ends: Vec<usize>,
}

/// Reads the rules file at `path`. The values are not validated.
pub fn read_rules_file(path: &Path) -> Result<RulesFile, RuleError> {
    let name = path.display().to_string();
    let text = std::fs::read_to_string(path).map_err(|error| RuleError {
        origin: Origin::File(name.clone()),
        problem: Problem::Unreadable(error),
    })?;
    let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let parser = Parser { path, name, line_ends };
    let document = DeTable::parse(&text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let excerpt = text.get(span.clone()).filter(|it| !it.is_empty() && !it.contains('\n'));
        let excerpt = excerpt.map(|excerpt| format!(" at `{excerpt}`")).unwrap_or_default();
        parser.create_error(span, &[], format!("invalid TOML{excerpt}: {}", error.message()))
    })?;
    let tables = parser.parse_document(document.get_ref())?;
    Ok(RulesFile { name: parser.name, tables })
}

/// Formats a position in the rules file `file`, as in `rules.toml, line 7, columns.age.min`.
pub fn format_position(file: &str, line: usize, keys: &[&str]) -> String {
    let keys: Vec<String> = keys.iter().map(|key| key.to_toml_key()).collect();
    let separator = if keys.is_empty() { "" } else { ", " };
    format!("{file}, line {line}{separator}{}", keys.join("."))
}

impl Parser<'_> {
    fn find_line(&self, span: Range<usize>) -> usize {
        1 + self.line_ends.partition_point(|&offset| offset < span.start)
    }

    fn locate_key(&self, span: Range<usize>, keys: &[&str]) -> Origin {
        Origin::File(format_position(&self.name, self.find_line(span), keys))
    }

    fn create_error(&self, span: Range<usize>, keys: &[&str], message: String) -> RuleError {
        RuleError { origin: self.locate_key(span, keys), problem: Problem::Other(message) }
    }

    fn require_table<'a, 'i>(
        &self,
        value: &'a Spanned<DeValue<'i>>,
        keys: &[&str],
    ) -> Result<&'a DeTable<'i>, RuleError> {
        let message = "expected a table such as [columns.age]";
        value
            .get_ref()
            .as_table()
            .ok_or_else(|| self.create_error(value.span(), keys, message.into()))
    }

    fn parse_document(&self, document: &DeTable) -> Result<Vec<ColumnTable>, RuleError> {
        let shared_rules = self.parse_rules(document, &[])?;
        let Some(columns) = document.get("columns") else { return Ok(Vec::new()) };
        let mut tables = Vec::new();
        for (key, value) in self.require_table(columns, &["columns"])? {
            let keys = ["columns", key.get_ref()];
            let table = self.require_table(value, &keys)?;
            let inherited = shared_rules.iter().filter(|(it, _)| !table.contains_key(&*it.key));
            tables.push(ColumnTable {
                column: key.get_ref().to_string(),
                line: self.find_line(key.span()),
                origin: self.locate_key(key.span(), &keys),
                rules: inherited.cloned().chain(self.parse_rules(table, &keys)?).collect(),
            });
        }
        tables.sort_by_key(|table| table.line);
        Ok(tables)
    }

    /// Converts the entries of `table`, which is at `parent_keys`.
    fn parse_rules(
        &self,
        table: &DeTable,
        parent_keys: &[&str],
    ) -> Result<Vec<(Setting, Origin)>, RuleError> {
        let mut rules = Vec::new();
        for (key, value) in table {
            let (span, key) = (key.span(), &**key.get_ref());
            if parent_keys.is_empty() && key == "columns" {
                continue;
            }
            let origin = self.locate_key(span, &[parent_keys, &[key]].concat());
            let problem = match format_value(value.get_ref(), ",") {
                _ if !KEYS.contains(&key) => Problem::UnknownKey(key.into()),
                None => Problem::Other("expected a number, a string or a list of them".into()),
                Some(value) => {
                    let value = self.resolve_pmf_path(&value).unwrap_or(value);
                    rules.push((Setting { column: None, key: key.into(), value }, origin));
                    continue;
                }
            };
            return Err(RuleError { origin, problem });
        }
        Ok(rules)
    }

    /// If `value` names a pmf file, returns it with the path resolved from the rules file's directory.
    fn resolve_pmf_path(&self, value: &str) -> Option<String> {
        Some(format!("pmf:{}", self.path.parent()?.join(parse_pmf_path(value)?).display()))
    }
}

/// Converts `value` to the command's syntax, with `separator` between the items of a list. A pair
/// may be a nested list, or an entry of a table.
fn format_value(value: &DeValue, separator: &str) -> Option<String> {
    let join_items = |items: Option<Vec<String>>| Some(items?.join(separator));
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(integer) if integer.radix() == 10 => Some(integer.as_str().into()),
        DeValue::Integer(integer) => {
            Some(u128::from_str_radix(integer.as_str(), integer.radix()).ok()?.to_string())
        }
        DeValue::Float(float) => Some(float.as_str().into()),
        DeValue::Datetime(datetime) => Some(datetime.to_string()),
        DeValue::Array(items) => {
            join_items(items.iter().map(|item| format_value(item.get_ref(), "=")).collect())
        }
        DeValue::Table(table) => {
            let format_entry = |(key, value): (_, &Spanned<DeValue>)| {
                let text = format_value(value.get_ref(), "=")?;
                // TOML reads the key `9.5` as the table `9` with the key `5`.
                Some(format!("{key}{}{text}", if value.get_ref().is_table() { "." } else { "=" }))
            };
            let entries = table.iter().map(|(key, value)| (key.get_ref(), value));
            let has_siblings = separator != "," && table.len() > 1;
            join_items(entries.map(format_entry).collect()).filter(|_| !has_siblings)
        }
        DeValue::Boolean(_) => None,
    }
}

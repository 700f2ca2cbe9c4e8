//! Formats the options that a message recommends as Python keyword arguments.

use sampcorr_job::text::{OptionName, OptionValue, format_exact_number};

/// Formats the option `name` with `value` as a keyword argument, as in `fix="all"`.
pub fn format_option(name: OptionName, value: OptionValue) -> String {
    match name {
        // These reports are members of the result instead of options.
        OptionName::Json => ".results".into(),
        OptionName::Report => ".to_html()".into(),
        _ => format!("{}={}", name.as_str(), format_expression(value)),
    }
}

fn format_expression(value: OptionValue) -> String {
    let format_items = |items: Vec<String>| match &items[..] {
        [item] => item.clone(),
        _ => format!("[{}]", items.join(", ")),
    };
    // A JSON string is also a Python string literal.
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    match value {
        OptionValue::Unspecified => String::new(),
        OptionValue::Enabled => "True".into(),
        OptionValue::Number(number) => number.to_string(),
        OptionValue::Text(text) => quote(text),
        OptionValue::Numbers(numbers) => {
            format_items(numbers.iter().copied().map(format_exact_number).collect())
        }
        OptionValue::Words(words) => format_items(words.iter().map(|word| quote(word)).collect()),
        OptionValue::ForColumn(column, value) => {
            format!("{{{}: {}}}", quote(column), format_expression(*value))
        }
    }
}

//! Collects the patched rows of any Arrow table, with the metadata that an output format keeps.

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::arrays::convert_to_cells;
use super::cells::Cells;
use super::dictionary::{Dictionary, Kind, Variable};
use super::names::assign_names;
use super::storage::Storage;
use super::store::{ColumnStore, EncodedPart, StoreBuilder};
use super::time::TimeScale;
use crate::arrow::text::CellFormatter;
use crate::arrow::{ArrowTable, Store, get_value_type, read_numbers, unpack_dictionary};
use crate::{Error, Format, PatchSchema, Result, Rewrite, TableReader, format_list, workbook};

/// Every decimal number with this many significant digits survives conversion to an `f64`.
const MAX_EXACT_DIGITS: usize = 15;

/// Returns the dictionary of `table`, whose format has none.
///
/// # Errors
///
/// The table cannot be read, or has a nested column.
pub fn describe_arrays<S: Store>(table: &ArrowTable<S>) -> Result<Dictionary> {
    let columns = Vec::from_iter(0..table.column_names().len());
    let read_batches = |columns| {
        (0..table.store.part_count()).flat_map(move |part| table.store.read_batches(part, columns))
    };
    // The arrays may be strings where the schema declares another type.
    let first_rows = read_batches(&columns).next().transpose()?;
    let (mut variables, mut wide_columns) = (Vec::new(), Vec::new());
    for (column, name) in table.column_names().iter().enumerate() {
        let data_type = get_value_type(match &first_rows {
            Some(rows) => rows.arrays[column].data_type(),
            None => table.schema.field(column).data_type(),
        });
        let (kind, min_storage) = match data_type {
            DataType::Boolean => (Kind::Boolean, Storage::Byte),
            DataType::Float32 => (Kind::Single, Storage::Float),
            DataType::Float64 => (Kind::Number, Storage::Double),
            DataType::Date32 | DataType::Date64 => (Kind::Date, Storage::Long),
            DataType::Timestamp(..) => (Kind::Timestamp, Storage::Double),
            DataType::Time32(_) | DataType::Time64(_) => (Kind::Time, Storage::Double),
            _ if data_type.is_numeric() => {
                wide_columns.extend((data_type.primitive_width() > Some(4)).then_some(column));
                (Kind::Number, Storage::Byte)
            }
            _ if data_type.is_nested() => {
                let message = "of lists or structs, which the output's format cannot hold; write \
                               a .parquet or .csv file instead";
                return Err(table.column_error(column, message.into()));
            }
            _ => (Kind::Text, Storage::Byte),
        };
        variables.push(Variable { name: name.clone(), kind, min_storage, ..Variable::default() });
    }
    for rows in read_batches(&wide_columns).take_while(|_| !wide_columns.is_empty()) {
        for (array, &column) in rows?.arrays.iter().zip(&wide_columns) {
            if variables[column].kind == Kind::Number && has_inexact_number(array) {
                variables[column].kind = Kind::Text;
            }
        }
    }
    Ok(Dictionary { variables, ..Dictionary::default() })
}

/// Whether the integers or decimals of `array` have more digits than an `f64` preserves.
fn has_inexact_number(array: &ArrayRef) -> bool {
    let Ok(array) = unpack_dictionary(array) else { return true };
    if array.data_type().is_integer() {
        let limit = 10_u64.pow(MAX_EXACT_DIGITS as u32) as f64;
        return read_numbers(&array, &mut Vec::new()).iter().any(|value| value.abs() >= limit);
    }
    let (Ok(formatter), mut text) = (CellFormatter::new(&array), Vec::new()) else { return true };
    (0..array.len()).any(|row| {
        text.clear();
        formatter.write(row, &mut text);
        text.retain(u8::is_ascii_digit);
        String::from_utf8_lossy(&text).trim_matches('0').len() > MAX_EXACT_DIGITS
    })
}

/// Applies `rewrite` to `table`, which `source` describes, for an output in `format`. Returns the
/// output's cells and metadata, and notes on what the format changes or omits.
///
/// # Errors
///
/// The pass fails, or the format cannot hold the number of rows or columns.
pub fn collect_output<S: Store>(
    table: &ArrowTable<S>,
    source: &Dictionary,
    rewrite: &Rewrite,
    format: Format,
) -> Result<(ColumnStore, Vec<String>)> {
    let (dictionary, notes) = convert_dictionary(source, rewrite.schema, format);
    let appended_sources = rewrite.schema.iter_appended().map(|(column, _)| column.source);
    let sources = Vec::from_iter((0..source.variables.len()).chain(appended_sources));
    let encode_part = |arrays: Vec<ArrayRef>| {
        EncodedPart::new(&dictionary, |index| {
            let (variable, original) =
                (&dictionary.variables[index], &source.variables[sources[index]]);
            let mut cells = convert_to_cells(&arrays[index], variable).map_err(|error| {
                table.column_error(sources[index], format!("that cannot be converted ({error})"))
            })?;
            if let (Kind::StataTime(_), Kind::Date | Kind::Timestamp, Cells::Numbers(values)) =
                (original.kind, variable.kind, &mut cells)
            {
                let convert =
                    |time| variable.time_scale.convert_nanoseconds(1000 * i128::from(time));
                for value in values {
                    *value = original.to_microseconds(*value).map_or(*value, convert);
                }
            }
            Ok(cells)
        })
    };
    let mut builder = StoreBuilder::new(sources.len()).map_err(Error::Write)?;
    table.map_patched_batches(rewrite, encode_part, |part| {
        builder.append_part(&part).map_err(Error::Write)?;
        match format {
            Format::Xlsx => workbook::check_size(table.name(), builder.row_count(), sources.len()),
            _ => Ok(()),
        }
    })?;
    Ok((builder.finish(dictionary), notes))
}

/// Returns the dictionary of `source` after the patches of `schema`, for an output in `format`.
fn convert_dictionary(
    source: &Dictionary,
    schema: &PatchSchema,
    format: Format,
) -> (Dictionary, Vec<String>) {
    let is_spss = matches!(format, Format::Spss | Format::SpssZlib);
    let mut stata = source.stata.clone().filter(|_| format == Format::Stata);
    let spss = source.spss.clone().filter(|_| is_spss);
    let is_same_format = stata.is_some() || spss.is_some();
    if let Some(stata) = &mut stata {
        let is_changed = |&key: &usize| schema.inserts_rows || schema.find_edited(key).is_some();
        stata.sort_keys.truncate(stata.sort_keys.iter().position(is_changed).unwrap_or(usize::MAX));
    }
    let convert = |variable: &Variable| match is_same_format {
        true => variable.clone(),
        false => convert_variable(variable, format),
    };
    let mut variables = Vec::from_iter(source.variables.iter().map(convert));
    for (column, suffix) in schema.iter_appended() {
        let base = match column.is_floats() {
            true => Variable { min_storage: Storage::Double, ..Variable::default() },
            false => variables[column.source].clone(),
        };
        variables.push(Variable { name: variables[column.source].name.clone() + suffix, ..base });
    }
    let mut renames = Vec::new();
    if is_spss || matches!(format, Format::Stata | Format::Parquet) {
        let names = Vec::from_iter(variables.iter().map(|variable| variable.name.as_str()));
        let trusted_count = if is_same_format { source.variables.len() } else { 0 };
        let names = assign_names(&names, trusted_count, format);
        for (variable, name) in
            variables.iter_mut().zip(names).filter(|(it, name)| it.name != *name)
        {
            renames.push(format!("\"{}\" as {name}", variable.name));
            let old_name = std::mem::replace(&mut variable.name, name);
            if variable.label.is_empty() {
                variable.label = old_name;
            }
        }
    }
    let mut notes = if is_same_format { Vec::new() } else { list_omissions(source, format) };
    notes.extend((!renames.is_empty()).then(|| {
        format!("the output's format needs other names, so it has {}", format_list(renames))
    }));
    (Dictionary { label: source.label.clone(), variables, stata, spss }, notes)
}

/// Returns the description in `format` of `variable`, which comes from another format.
fn convert_variable(variable: &Variable, format: Format) -> Variable {
    use Format::{Parquet, Spss, SpssZlib, Stata, Xlsx};
    let kind = match (variable.kind, format) {
        (Kind::StataTime(unit), _) => super::stata::get_calendar_kind(unit),
        (Kind::Single, Spss | SpssZlib | Xlsx) => Kind::Number,
        (Kind::Bytes, Spss | SpssZlib | Xlsx) => Kind::Text,
        (kind, _) => kind,
    };
    let time_scale = match (kind, format) {
        (Kind::Date, Stata) => TimeScale::DAYS_SINCE_1960,
        (Kind::Timestamp, Stata) => TimeScale::STATA_MILLISECONDS,
        (Kind::Time, Spss | SpssZlib) => TimeScale::SECONDS,
        (_, Spss | SpssZlib) => TimeScale::SPSS_SECONDS,
        _ => TimeScale::MILLISECONDS,
    };
    let min_storage = match (kind, format) {
        (Kind::Timestamp | Kind::Time, _) => Storage::Double,
        (Kind::Date, _) => Storage::Long,
        (_, Stata | Parquet) => variable.min_storage,
        _ => Storage::Byte,
    };
    let value_labels = variable.value_labels.iter().filter(|it| can_label(variable, it.0, format));
    Variable {
        name: variable.name.clone(),
        label: variable.label.clone(),
        kind,
        time_scale,
        min_storage,
        fixed_format: variable.fixed_format,
        has_numeric_text: variable.has_numeric_text,
        value_labels: value_labels.cloned().collect(),
        ..Variable::default()
    }
}

/// Whether the label of `value` in `variable` can be converted to `format`.
fn can_label(variable: &Variable, value: f64, format: Format) -> bool {
    !variable.kind.is_temporal()
        && match format {
            Format::Stata => super::storage::decode_long(value as i32) == value,
            Format::Spss | Format::SpssZlib => !value.is_nan(),
            _ => false,
        }
}

/// Returns a note for each part of `source` that a conversion to `format` omits.
fn list_omissions(source: &Dictionary, format: Format) -> Vec<String> {
    let create_note = |subject: &str, effect: &str, is_affected: &dyn Fn(&Variable) -> bool| {
        let affected = Vec::from_iter(source.variables.iter().filter(|it| is_affected(it)));
        let names = match affected.len() {
            0 => return None,
            1..=5 => format_list(affected.iter().map(|variable| &variable.name)),
            count => format!("{count} columns"),
        };
        Some(format!("the output's format cannot hold {subject} of {names}{effect}"))
    };
    let notes = [
        create_note("some value labels", "", &|variable| {
            variable.value_labels.iter().any(|(value, _)| !can_label(variable, *value, format))
                || variable.spss.as_ref().is_some_and(|spss| !spss.string_labels.is_empty())
        }),
        create_note(
            "the missing-value definitions",
            ", so such values that remain are ordinary values",
            &|variable| {
                !variable.missing_ranges.is_empty()
                    || variable.spss.as_ref().is_some_and(|spss| !spss.missing_strings.is_empty())
            },
        ),
        create_note("the missing values .a to .z", ", so those cells are empty", &|variable| {
            variable.summary.has_extended_missing && format != Format::Stata
        }),
    ];
    notes.into_iter().flatten().collect()
}

//! Updates the key-value metadata in which other programs describe a file's columns and rows.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, PARQUET_FIELD_ID_META_KEY};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use serde_json::{Value, json};

use super::categories::{CategoryChanges, CategoryChangesByLeaf};
use super::schema::{EmbeddedSchema, map_leaves};

const SPARK_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";
const AVRO_KEYS: [&str; 2] = ["parquet.avro.schema", "avro.schema"];
/// The prefix of the field metadata key under which Polars lists the categories of an `Enum`.
const POLARS_ENUM_KEY: &str = "_PL_ENUM_VALUES";

/// How the output differs from the input.
pub struct MetadataEdit<'a> {
    /// The name of each appended column, and that of its template. Without one it is a `DOUBLE`.
    pub appended_columns: Vec<(&'a str, Option<&'a str>)>,
    /// The required columns that have become optional.
    pub nullable_columns: Vec<&'a str>,
    /// The output's row count, if it differs.
    pub row_count: Option<i64>,
    pub categories: CategoryChangesByLeaf,
}

impl MetadataEdit<'_> {
    /// Returns the updated `key_values`. An entry with a known key and a malformed value is omitted.
    ///
    /// # Errors
    ///
    /// The Arrow schema must be updated, but has a type that the Arrow library does not support.
    pub fn apply(&self, key_values: &[KeyValue]) -> Result<Vec<KeyValue>> {
        let mut updated = Vec::new();
        for KeyValue { key, value } in key_values {
            let value = match value {
                Some(value) if key == ARROW_SCHEMA_META_KEY && !self.is_empty() => {
                    let schema = EmbeddedSchema::decode(value)?;
                    schema.and_then(|schema| self.update_arrow_schema(schema)).map(Some)
                }
                Some(value) => self.update_value(key, value).map(Some),
                None => Some(None),
            };
            updated.extend(value.map(|value| KeyValue::new(key.clone(), value)));
        }
        Ok(updated)
    }

    fn changes_schema(&self) -> bool {
        !self.appended_columns.is_empty() || !self.nullable_columns.is_empty()
    }

    fn is_empty(&self) -> bool {
        !self.changes_schema() && self.row_count.is_none() && self.categories.is_empty()
    }

    fn update_value(&self, key: &str, value: &str) -> Option<String> {
        let update_json = |update: fn(&Self, &mut Value) -> Option<()>| {
            let mut json = serde_json::from_str(value).ok().filter(Value::is_object)?;
            update(self, &mut json).map(|()| json.to_string())
        };
        match key {
            _ if self.is_empty() => Some(value.into()),
            "pandas" => update_json(Self::update_pandas),
            "geo" if self.row_count.is_some() => update_json(Self::remove_bounding_boxes),
            SPARK_KEY if self.changes_schema() => update_json(Self::update_spark),
            // Without its own schema, Avro derives one from the file.
            _ if self.changes_schema() && AVRO_KEYS.contains(&key) => None,
            _ => Some(value.into()),
        }
    }

    fn update_arrow_schema(&self, mut embedded: EmbeddedSchema) -> Option<String> {
        let mut fields = embedded.schema.fields().to_vec();
        for field in &mut fields {
            if self.nullable_columns.contains(&field.name().as_str()) {
                Arc::make_mut(field).set_nullable(true);
            }
        }
        for &(name, template) in &self.appended_columns {
            let mut field = match template {
                Some(template) => (**fields.iter().find(|field| field.name() == template)?).clone(),
                None => Field::new("", DataType::Float64, false),
            };
            field.metadata_mut().remove(PARQUET_FIELD_ID_META_KEY);
            fields.push(Arc::new(field.with_name(name)));
        }
        let mut leaves = 0..;
        let fields = map_leaves(&fields, &mut |field| {
            if let Some(changes) = leaves.next().and_then(|leaf| self.categories.get(&leaf)) {
                update_polars_enum(field, changes);
            }
        });
        let entries = embedded.schema.metadata().iter();
        let metadata: std::collections::HashMap<_, _> = entries
            .filter(|(key, _)| *key != ARROW_SCHEMA_META_KEY)
            .filter_map(|(key, value)| Some((key.clone(), self.update_value(key, value)?)))
            .collect();
        embedded.schema = Schema::new_with_metadata(fields, metadata);
        Some(embedded.encode())
    }

    fn update_pandas(&self, json: &mut Value) -> Option<()> {
        for &(name, template) in &self.appended_columns {
            let columns = json["columns"].as_array_mut()?;
            let mut column = find_entry(columns, "field_name", template).unwrap_or_else(
                || json!({"pandas_type": "float64", "numpy_type": "float64", "metadata": null}),
            );
            (column["name"], column["field_name"]) = (json!(name), json!(name));
            columns.push(column);
            // pandas would try to parse the new name as a number, a date or a tuple.
            let levels = json["column_indexes"].as_array().map(Vec::as_slice);
            if !matches!(levels, Some([level]) if level["pandas_type"] == "unicode") {
                json["column_indexes"] = json!([]);
            }
        }
        if let Some(row_count) = self.row_count {
            let indexes = json["index_columns"].as_array_mut()?;
            for index in indexes.iter_mut().filter(|index| index["kind"] == "range") {
                (index["start"], index["stop"]) = (json!(0), json!(row_count));
                index["step"] = json!(1);
            }
        }
        Some(())
    }

    /// Removes GeoParquet's optional bounding boxes, which may hold a dropped row's coordinates.
    fn remove_bounding_boxes(&self, json: &mut Value) -> Option<()> {
        for column in json["columns"].as_object_mut()?.values_mut() {
            column.as_object_mut()?.remove("bbox");
        }
        Some(())
    }

    fn update_spark(&self, json: &mut Value) -> Option<()> {
        let fields = json["fields"].as_array_mut()?;
        for field in fields.iter_mut() {
            if self.nullable_columns.iter().any(|name| field["name"] == **name) {
                field["nullable"] = json!(true);
            }
        }
        for &(name, template) in &self.appended_columns {
            let mut field = match template {
                Some(_) => find_entry(fields, "name", template)?,
                None => json!({"type": "double", "nullable": false}),
            };
            (field["name"], field["metadata"]) = (json!(name), json!({}));
            fields.push(field);
        }
        Some(())
    }
}

/// Returns `key_values` for a file that has `row_count` rows, and the further columns `fields`.
///
/// # Errors
///
/// The Arrow schema has a type that the Arrow library does not support.
pub fn append_fields(
    key_values: &[KeyValue],
    fields: &[FieldRef],
    row_count: i64,
) -> Result<Vec<KeyValue>> {
    let (appended_columns, nullable_columns, categories) = Default::default();
    let edit =
        MetadataEdit { appended_columns, nullable_columns, row_count: Some(row_count), categories };
    let mut key_values = edit.apply(key_values)?;
    // Without its own schema, Spark or Avro derives one from the file.
    key_values.retain(|KeyValue { key, .. }| {
        fields.is_empty() || key != SPARK_KEY && !AVRO_KEYS.contains(&key.as_str())
    });
    for KeyValue { key, value } in &mut key_values {
        if let Some(value) = value.as_mut().filter(|_| key == ARROW_SCHEMA_META_KEY)
            && let Some(mut embedded) = EmbeddedSchema::decode(value)?
        {
            embedded.schema.fields = [&embedded.schema.fields, fields].concat().into();
            *value = embedded.encode();
        }
    }
    Ok(key_values)
}

/// Returns the object in `entries` whose `key` equals `name`.
fn find_entry(entries: &[Value], key: &str, name: Option<&str>) -> Option<Value> {
    entries.iter().find(|entry| name.is_some_and(|name| entry[key] == *name)).cloned()
}

/// Applies `changes` to the categories of `field`, which Polars encodes as `3;low4;high`.
fn update_polars_enum(field: &mut Field, changes: &CategoryChanges) -> Option<()> {
    let (key, encoded) =
        field.metadata().iter().find(|(key, _)| key.starts_with(POLARS_ENUM_KEY))?;
    let (mut categories, mut remaining) = (Vec::new(), encoded.as_str());
    while !remaining.is_empty() {
        let (len, suffix) = remaining.split_once(';')?;
        let category;
        (category, remaining) = suffix.split_at_checked(len.parse().ok()?)?;
        categories.push(category);
    }
    let declared: foldhash::HashSet<&str> = categories.iter().copied().collect();
    categories.retain(|category| !changes.removed.contains(category.as_bytes()));
    let added = changes.added.iter().filter_map(|value| str::from_utf8(value).ok());
    categories.extend(added.filter(|category| !declared.contains(category)));
    let encoded: String =
        categories.iter().map(|category| format!("{};{category}", category.len())).collect();
    let key = key.clone();
    field.metadata_mut().insert(key, encoded);
    Some(())
}

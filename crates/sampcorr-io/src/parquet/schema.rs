//! The Arrow schema that writers embed in the key-value metadata, and schema transformations.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_cast::base64::{BASE64_STANDARD, Engine};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema};
use parquet::arrow::encode_arrow_schema;
use parquet::basic::{Repetition, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::schema::types::{Type, TypePtr};

/// A decoded `ARROW:schema` value.
pub struct EmbeddedSchema {
    /// Has 64-bit integers in place of Polars' 128-bit ones, which Arrow does not define.
    pub schema: Schema,
    /// Whether each 128-bit integer column is signed, by leaf index.
    pub int128_leaves: BTreeMap<usize, bool>,
}

impl EmbeddedSchema {
    /// Decodes the base64 text `encoded`. Returns `None` if it is no IPC schema message.
    ///
    /// # Errors
    ///
    /// The schema has a type that the Arrow library does not support.
    pub fn decode(encoded: &str) -> Result<Option<Self>, ArrowError> {
        let Ok(mut bytes) = BASE64_STANDARD.decode(encoded) else { return Ok(None) };
        let mut int128_leaves = BTreeMap::new();
        set_integer_widths(&mut bytes, |leaf, integer| {
            (integer.bitWidth() == 128).then(|| {
                int128_leaves.insert(leaf, integer.is_signed());
                64
            })
        });
        let schema = parse_message(&bytes).map(arrow_ipc::convert::try_fb_to_schema).transpose()?;
        Ok(schema.map(|schema| Self { schema, int128_leaves }))
    }

    /// The inverse of [`decode`](Self::decode).
    pub fn encode(&self) -> String {
        let encoded = encode_arrow_schema(&self.schema);
        let mut bytes = BASE64_STANDARD.decode(encoded).expect("the library writes base64");
        let get_width = |leaf| self.int128_leaves.contains_key(&leaf).then_some(128);
        set_integer_widths(&mut bytes, |leaf, _| get_width(leaf));
        BASE64_STANDARD.encode(bytes)
    }
}

/// Returns the length of the continuation marker and message size that may precede a message.
fn get_prefix_len(bytes: &[u8]) -> usize {
    if bytes.starts_with(&[0xFF; 4]) { 8 } else { 0 }
}

fn parse_message(bytes: &[u8]) -> Option<arrow_ipc::Schema<'_>> {
    arrow_ipc::root_as_message(bytes.get(get_prefix_len(bytes)..)?).ok()?.header_as_schema()
}

/// Overwrites the bit width of each integer leaf in `bytes` for which `get_width` returns one.
fn set_integer_widths(
    bytes: &mut [u8],
    mut get_width: impl FnMut(usize, arrow_ipc::Int) -> Option<i32>,
) {
    let fields = parse_message(bytes).and_then(|schema| schema.fields());
    let mut stack: Vec<_> = fields.into_iter().flatten().rev().collect();
    let (mut leaf, mut edits) = (0, Vec::new());
    while let Some(field) = stack.pop() {
        if let Some(children) = field.children().filter(|children| !children.is_empty()) {
            stack.extend(children.iter().rev());
            continue;
        }
        if let Some(integer) = field.type_as_int()
            && let Some(width) = get_width(leaf, integer)
        {
            let slot = integer._tab.vtable().get(arrow_ipc::Int::VT_BITWIDTH);
            edits.push((get_prefix_len(bytes) + integer._tab.loc() + usize::from(slot), width));
        }
        leaf += 1;
    }
    for (offset, width) in edits {
        bytes[offset..offset + 4].copy_from_slice(&width.to_le_bytes());
    }
}

/// Returns the child fields of `data_type`, which are none for a leaf.
pub fn get_children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(children) => children,
        DataType::List(child)
        | DataType::LargeList(child)
        | DataType::ListView(child)
        | DataType::LargeListView(child)
        | DataType::FixedSizeList(child, _)
        | DataType::Map(child, _) => std::slice::from_ref(child),
        _ => &[],
    }
}

/// Returns `data_type` with `children` in place of the fields of [`get_children`].
pub fn replace_children(data_type: &DataType, mut children: Vec<FieldRef>) -> DataType {
    let mut data_type = data_type.clone();
    match &mut data_type {
        DataType::Struct(fields) => *fields = children.into(),
        DataType::List(child)
        | DataType::LargeList(child)
        | DataType::ListView(child)
        | DataType::LargeListView(child)
        | DataType::FixedSizeList(child, _)
        | DataType::Map(child, _) => *child = children.remove(0),
        _ => {}
    }
    data_type
}

/// Returns `fields` after calling `edit` on each leaf, in the order of the Parquet leaf columns.
pub fn map_leaves(fields: &[FieldRef], edit: &mut impl FnMut(&mut Field)) -> Vec<FieldRef> {
    let map_field = |field: &FieldRef| {
        let mut field = (**field).clone();
        match get_children(field.data_type()) {
            [] => edit(&mut field),
            children => {
                let children = map_leaves(children, edit);
                field.set_data_type(replace_children(field.data_type(), children));
            }
        }
        Arc::new(field)
    };
    fields.iter().map(map_field).collect()
}

/// Returns a copy of `column` with another `name` and `repetition`, and its field id if `keeps_id`.
///
/// `fixed_len` turns a primitive column into a `FIXED_LEN_BYTE_ARRAY` of that length.
pub fn rebuild_type(
    column: &Type,
    name: &str,
    repetition: Repetition,
    keeps_id: bool,
    fixed_len: Option<i32>,
) -> Result<TypePtr, ParquetError> {
    let info = column.get_basic_info();
    let id = (keeps_id && info.has_id()).then(|| info.id());
    let rebuilt = match *column {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            let physical_type =
                fixed_len.map_or(physical_type, |_| PhysicalType::FIXED_LEN_BYTE_ARRAY);
            Type::primitive_type_builder(name, physical_type)
                .with_repetition(repetition)
                .with_converted_type(info.converted_type())
                .with_logical_type(info.logical_type_ref().cloned())
                .with_length(fixed_len.unwrap_or(type_length))
                .with_precision(precision)
                .with_scale(scale)
                .with_id(id)
                .build()
        }
        Type::GroupType { ref fields, .. } => Type::group_type_builder(name)
            .with_repetition(repetition)
            .with_converted_type(info.converted_type())
            .with_logical_type(info.logical_type_ref().cloned())
            .with_fields(fields.clone())
            .with_id(id)
            .build(),
    };
    rebuilt.map(Arc::new)
}

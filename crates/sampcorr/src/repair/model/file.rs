//! Reads and writes a model as JSON, in the version that the file names.

use serde::Deserialize;

use super::{Model, TableModel, v1, v2};

const FORMAT: &str = "sampcorr model";

/// Why a model cannot be read. Each message continues a sentence that starts with its name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The text is not a model.
    #[error("is not a sampcorr model; `sampcorr fit` writes one")]
    Foreign,
    /// A later release wrote it.
    #[error(
        "is a model of format version {0}, and this release reads up to version {newest}; \
         upgrade sampcorr", newest = Model::VERSION
    )]
    Newer(u64),
    /// It has this many columns, but was read as the model of one.
    #[error("is a model of {0} columns; read it as a TableModel")]
    SeveralColumns(usize),
    /// It was truncated or edited.
    #[error("is a damaged model: {0}")]
    Damaged(String),
}

/// The keys that every version has.
#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

impl Model {
    /// The model as indented JSON: that of a [`TableModel`] with this one column.
    pub fn to_json(&self) -> String {
        format_models(std::slice::from_ref(self))
    }

    /// Parses `json` that [`Model::to_json`] wrote, in this release or an earlier one.
    ///
    /// # Errors
    ///
    /// Fails if [`TableModel::from_json`] does, or if `json` has several columns.
    pub fn from_json(json: &[u8]) -> Result<Self, ModelError> {
        let columns = <[Self; 1]>::try_from(TableModel::from_json(json)?.columns);
        columns.map(|[model]| model).map_err(|all| ModelError::SeveralColumns(all.len()))
    }
}

impl TableModel {
    /// The model as indented JSON.
    pub fn to_json(&self) -> String {
        format_models(&self.columns)
    }

    /// Parses `json` that [`TableModel::to_json`] wrote, in this release or an earlier one.
    ///
    /// # Errors
    ///
    /// Fails if `json` is not a model, is of a newer version, or is inconsistent.
    pub fn from_json(json: &[u8]) -> Result<Self, ModelError> {
        let json = json.trim_prefix("\u{FEFF}".as_bytes());
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(ModelError::Foreign);
        }
        let to_error = |error: serde_json::Error| ModelError::Damaged(error.to_string());
        let Header { format, version } = serde_json::from_slice(json).map_err(to_error)?;
        let model = match version {
            _ if format.as_deref() != Some(FORMAT) => return Err(ModelError::Foreign),
            Some(1) => {
                let file: v1::ModelFile = serde_json::from_slice(json).map_err(to_error)?;
                file.into_model().map(Self::from)
            }
            Some(2) => {
                serde_json::from_slice::<v2::ModelFile>(json).map_err(to_error)?.into_model()
            }
            Some(version @ 3..) => return Err(ModelError::Newer(version)),
            _ => Err("it has no \"version\" from 1 up".into()),
        };
        model.map_err(ModelError::Damaged)
    }
}

fn format_models(models: &[Model]) -> String {
    let json = serde_json::to_string_pretty(&v2::ModelFile::from_models(models, FORMAT));
    inline_nested_arrays(&json.expect("all keys are strings"))
}

/// Joins the lines of each array nested in an array, and drops the `.0` of its numbers.
fn inline_nested_arrays(json: &str) -> String {
    let (mut text, mut lines) = (String::with_capacity(json.len() / 2), json.lines());
    while let Some(line) = lines.next() {
        text += line;
        if line.trim_start() == "[" {
            for item in lines.by_ref().map(str::trim_start) {
                let number = item.trim_end_matches(',');
                text += number.trim_suffix(".0");
                text += &item[number.len()..];
                if item.starts_with(']') {
                    break;
                }
                text.extend(item.ends_with(',').then_some(' '));
            }
        }
        text.push('\n');
    }
    text
}

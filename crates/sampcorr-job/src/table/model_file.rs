//! Reads model files.

use std::io::Read;
use std::path::Path;

use sampcorr::repair::TableModel;
use sampcorr_io::input::Input;
use sampcorr_io::output::format_path;
use sampcorr_io::{Error, Result};

/// The size limit of a model. It is several times what the limits on groups and bins allow.
const MAX_MODEL_BYTES: u64 = 1 << 31;

/// Reads the model at `path`, which may be compressed. `-` is standard input.
///
/// # Errors
///
/// The file cannot be read, or is not a valid model.
pub fn read_model(path: &Path) -> Result<TableModel> {
    let file = format_path(path, "standard input");
    let to_read_error = |source| Error::Read { file: file.clone(), source };
    let mut input = Input::open(path).map_err(to_read_error)?;
    let mut json = Vec::new();
    // A table that is given by mistake is rejected after its first bytes.
    for max_len in [1 << 12, MAX_MODEL_BYTES] {
        input.by_ref().take(max_len).read_to_end(&mut json).map_err(to_read_error)?;
        if !json.iter().take(64).any(|&byte| byte == b'{') {
            break;
        }
    }
    TableModel::from_json(&json).map_err(|error| Error::File { file, problem: error.to_string() })
}

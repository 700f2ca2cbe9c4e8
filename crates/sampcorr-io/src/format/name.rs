//! The format that an output's file name selects.

use std::path::Path;

use crate::compression::Compression;
use crate::{Error, Result};

/// The format of an output. Text that is written as text keeps its own delimiter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// That of the input; CSV for a workbook or a SAS file.
    #[default]
    Same,
    /// Text with commas.
    Csv,
    /// Text with tabs.
    Tsv,
    /// One JSON object on each line.
    JsonLines,
    /// Apache Parquet.
    Parquet,
    /// A Stata file.
    Stata,
    /// An SPSS file with bytecode compression.
    Spss,
    /// An SPSS file with zlib compression.
    SpssZlib,
    /// An Excel workbook of one sheet.
    Xlsx,
}

/// The extensions of formats that cannot be written.
const UNSUPPORTED_EXTENSIONS: &str = "xlsm xlsb xls xltx ods fods numbers json geojson xml yaml \
    yml toml html htm pdf docx feather arrow arrows ipc orc avro h5 hdf5 hdf nc npy npz pkl pickle \
    mat por sas7bdat xpt rds rdata rda dbf db sqlite sqlite3 duckdb bz2 xz lzma lz lz4 \
    br sz snappy z zip 7z rar tar tgz tbz2 txz";

impl Format {
    /// Whether a text input is written as text.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Same | Self::Csv | Self::Tsv)
    }

    /// Returns the format of the extension of `path`, before any `.gz` or `.zst`. An unknown one is
    /// [`Format::Same`].
    ///
    /// # Errors
    ///
    /// The extension belongs to a format that cannot be written.
    pub fn of_name(path: &Path) -> Result<Self> {
        let inner = Compression::strip_extension(path);
        let is_compressed = Compression::from_extension(path).is_some();
        let extension = inner.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let to_error = |problem: String| Error::File { file: path.display().to_string(), problem };
        match &*extension {
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" | "txt" => Ok(Self::Tsv),
            "parquet" | "parq" | "pq" | "zsav" | "xlsx" if is_compressed => Err(to_error(format!(
                "cannot be written: its format has compression of its own, so end the name with \
                 .{extension}"
            ))),
            "parquet" | "parq" | "pq" => Ok(Self::Parquet),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "dta" => Ok(Self::Stata),
            "sav" => Ok(Self::Spss),
            "zsav" => Ok(Self::SpssZlib),
            "xlsx" => Ok(Self::Xlsx),
            _ if Compression::from_extension(inner).is_some()
                || UNSUPPORTED_EXTENSIONS.split(' ').any(|it| it == extension) =>
            {
                Err(to_error(format!(
                    "cannot be written: .{extension} is no format of output; name a .csv, .tsv, \
                     .jsonl, .parquet, .xlsx, .dta or .sav file, or a .csv.gz or .csv.zst"
                )))
            }
            _ => Ok(if is_compressed { Self::Csv } else { Self::Same }),
        }
    }
}

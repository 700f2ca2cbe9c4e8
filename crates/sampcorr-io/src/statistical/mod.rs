//! The files of Stata, SPSS and SAS.
//!
//! These formats store rows, often compressed, after a header that depends on every value. So an
//! input is decoded once into a [`ColumnStore`], which the passes read as Arrow arrays. An output
//! is collected in another, which determines its types and widths before it is encoded.

mod arrays;
mod cells;
mod dictionary;
mod export;
mod names;
mod rows;
mod sas;
pub mod spss;
pub mod stata;
mod storage;
mod store;
mod summary;
mod text;
mod time;

use std::fs::File;
use std::io::{self, ErrorKind};

use crate::arrow::ArrowTable;
use crate::input::MonitoredFile;
use crate::unwind::catch_panic;
use crate::{Error, Format, Result};
pub use cells::Cells;
pub use dictionary::{Dictionary, Kind, Variable};
pub use export::{collect_output, describe_arrays};
pub use store::ColumnStore;

/// A Stata, SPSS or SAS file as a table.
pub type Dataset = ArrowTable<ColumnStore>;

/// The format of a [`Dataset`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileType {
    Stata,
    Spss {
        is_zlib: bool,
    },
    SasTransport,
    Sas7bdat,
    /// A related format that cannot be read, with the rest of a sentence about the file.
    Unsupported(&'static str),
}

impl FileType {
    /// The number of bytes that [`detect`](Self::detect) inspects.
    pub const SIGNATURE_LEN: usize = 80;

    /// Returns the type of the file that begins with `start`, if it is one of these.
    pub fn detect(start: &[u8]) -> Option<Self> {
        let has_signature =
            |offset: usize, text: &[u8]| start.get(offset..).is_some_and(|it| it.starts_with(text));
        let has_spss_layout = has_signature(64, &[2, 0, 0, 0])
            || has_signature(64, &[3, 0, 0, 0])
            || has_signature(64, &[0, 0, 0]);
        Some(match start {
            [102..=115, 1 | 2, 1, ..] | [102, 0, 1, 0, ..] => Self::Stata,
            _ if has_signature(0, b"<stata_dta>") => Self::Stata,
            [b'$', b'F', b'L', version @ (b'2' | b'3'), ..] if has_spss_layout => {
                Self::Spss { is_zlib: *version == b'3' }
            }
            _ if has_signature(0, b"HEADER RECORD*******LIB") => Self::SasTransport,
            _ if has_signature(12, b"\xc2\xea\x81\x60\xb3\x14\x11\xcf") => Self::Sas7bdat,
            _ if has_signature(8, b"ENCRYPTEDSAV") => {
                Self::Unsupported("is an encrypted SPSS file; save it without a password")
            }
            _ if has_signature(40, b"ASCII SPSS PORT FILE") => {
                Self::Unsupported("is an SPSS portable file; save it as a .sav file")
            }
            _ if has_signature(0, b"**COMPRESSED** ") => Self::Unsupported(
                "is a SAS CPORT file; export the table as a .sas7bdat file, or with the XPORT engine",
            ),
            _ => return None,
        })
    }

    /// Returns the format that [`Format::Same`] selects for this input.
    pub fn get_default_output(self) -> Format {
        match self {
            Self::Stata => Format::Stata,
            Self::Spss { is_zlib: false } => Format::Spss,
            Self::Spss { is_zlib: true } => Format::SpssZlib,
            _ => Format::Csv,
        }
    }
}

/// Decodes `file`, which is positioned at its start and has `file_type`. Messages call it `name`.
///
/// # Errors
///
/// The file is unreadable, damaged, unsupported or modified during the read.
pub fn open(name: &str, file: File, file_type: FileType) -> Result<Dataset> {
    let to_read_error = |source| Error::Read { file: name.into(), source };
    let to_file_error = |problem: String| Error::File { file: name.into(), problem };
    let (read, format_name): (fn(&File) -> io::Result<ColumnStore>, _) = match file_type {
        FileType::Stata => (stata::read_file, "Stata"),
        FileType::Spss { .. } => (spss::read_file, "SPSS"),
        FileType::SasTransport => (sas::read_transport_file, "SAS transport"),
        FileType::Sas7bdat => (sas::read_sas7bdat_file, "SAS"),
        FileType::Unsupported(problem) => return Err(to_file_error(problem.into())),
    };
    let monitored = file.try_clone().and_then(MonitoredFile::new).map_err(to_read_error)?;
    let result = catch_panic(|| read(&file))
        .unwrap_or_else(|| Err(create_data_error("some data cannot be decoded")));
    if monitored.has_changed().map_err(to_read_error)? {
        return Err(Error::changed(name));
    }
    let store = result.map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => to_file_error(format!(
            "is a truncated or damaged {format_name} file: it ends before the data that it declares"
        )),
        ErrorKind::InvalidData | ErrorKind::InvalidInput => {
            to_file_error(format!("is a damaged {format_name} file ({error})"))
        }
        ErrorKind::Unsupported => to_file_error(error.to_string()),
        _ => to_read_error(error),
    })?;
    Ok(store.into_table(name, dictionary::Variable::get_input_type))
}

/// Returns the error for a file that violates its format because of `reason`.
fn create_data_error(reason: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason.to_string())
}

//! The arguments that describe a noise source, for `uniform` and `entropy`.

use std::fs::FileType;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use sampcorr_io::output::format_path;
use sampcorr_job::uniform::{InputFormat, SourceKind};

#[derive(clap::Args)]
pub struct SourceArgs {
    /// The samples: a file (raw, NPY or WAV), a pipe, a device, or - for standard input
    pub file: PathBuf,
    /// The format of the samples
    #[arg(long, value_name = "FORM", ignore_case = true)]
    input: InputName,
    /// The channel of a WAV file that has several, from 1
    #[arg(long, value_name = "N")]
    pub channel: Option<usize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum InputName {
    /// Packed bits, the most significant first
    Bits,
    /// One symbol a byte, as in NIST SP 800-90B sample files
    Bytes,
    /// Integers separated by spaces, commas or line breaks, in a plain, gzip or zstd file
    Text,
    /// One roll or coin flip a character, as in 31642 or HTTH
    Digits,
    /// Signed little-endian 16-bit samples
    S16le,
    /// Unsigned little-endian 16-bit samples
    U16le,
    /// A WAV file with integer samples of 8 to 32 bits
    Wav,
}

impl SourceArgs {
    pub fn get_format(&self) -> InputFormat {
        match self.input {
            InputName::Bits => InputFormat::Bits,
            InputName::Bytes => InputFormat::Bytes,
            InputName::Text => InputFormat::Text,
            InputName::Digits => InputFormat::Digits,
            InputName::S16le => InputFormat::S16le,
            InputName::U16le => InputFormat::U16le,
            InputName::Wav => InputFormat::Wav,
        }
    }

    /// Returns the name of the source in messages.
    pub fn format_name(&self) -> String {
        format_path(&self.file, "standard input")
    }

    pub fn detect_kind(&self) -> SourceKind {
        let is_stdin = self.file == Path::new("-");
        if is_stdin && io::stdin().is_terminal() {
            return SourceKind::Finite;
        }
        let metadata = if is_stdin { Path::new("/dev/stdin") } else { &self.file }.metadata();
        match metadata.map(|metadata| metadata.file_type()) {
            Ok(file_type) if file_type.is_file() => SourceKind::Finite,
            Ok(file_type) if is_character_device(file_type) => SourceKind::Device,
            _ => SourceKind::Pipe,
        }
    }
}

#[cfg(unix)]
fn is_character_device(file_type: FileType) -> bool {
    std::os::unix::fs::FileTypeExt::is_char_device(&file_type)
}

#[cfg(not(unix))]
fn is_character_device(_: FileType) -> bool {
    false
}

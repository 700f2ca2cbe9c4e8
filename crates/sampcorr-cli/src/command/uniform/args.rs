//! The arguments of `sampcorr uniform`.

use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use sampcorr_job::uniform::{EntropyBound, Extraction, Method, OutputFormat, Settings, SourceKind};

use super::SourceArgs;

/// Turn biased noise or dice rolls into uniform output, using no other randomness
///
/// Examples:
///   sampcorr uniform noise.bin --input bits -o random.bin
///   sampcorr uniform rolls.txt --input text --range 1..7776 --count 6
///   sampcorr uniform rolls.txt --input digits --output-format bip39
///   sampcorr uniform /dev/hwrng --input bytes --count 1000000 -o random.bin
///
/// The output is uniform if the source follows the Markov model that is fitted to it.
/// A source that is stuck, repeats itself, is periodic or is more predictable than that
/// model is refused with exit status 1.
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    #[command(flatten)]
    pub source: SourceArgs,
    /// The output file, readable only by its owner; - is standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    pub output: PathBuf,
    /// The encoding of the output bytes
    #[arg(long, value_name = "FORM", default_value = "bytes", ignore_case = true)]
    output_format: OutputName,
    /// Write integers from A to B inclusive, one a line, in place of packed bytes
    #[arg(long, value_name = "A..B", value_parser = parse_range::<i128>, allow_hyphen_values = true)]
    range: Option<RangeInclusive<i128>>,
    /// Fold all extracted bits into exactly N bytes or numbers; required to read a device into a file
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// The extraction method
    #[arg(long, default_value = "auto", ignore_case = true)]
    method: MethodName,
    /// The Markov order: the number of earlier samples that a sample depends on [default: estimated]
    #[arg(long, value_name = "K")]
    order: Option<usize>,
    /// The range of valid samples, such as 1..6; any other value is an error
    #[arg(long, value_name = "A..B", value_parser = parse_range::<i64>, allow_hyphen_values = true)]
    alphabet: Option<RangeInclusive<i64>>,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,

    /// A lower bound on the min-entropy of the source, in bits per sample; auto takes the estimate of `sampcorr entropy`
    #[arg(long, value_name = "BITS", value_parser = parse_bound, help_heading = "Toeplitz", allow_negative_numbers = true)]
    min_entropy: Option<EntropyBound>,
    /// Uniform bytes that are independent of the source; they may be public, and reused
    #[arg(long, value_name = "FILE", help_heading = "Toeplitz")]
    pub seed_file: Option<PathBuf>,
    /// Keep each block's output within 2^-BITS of uniform [default: 64]
    #[arg(long, value_name = "BITS", help_heading = "Toeplitz")]
    security: Option<u32>,
    /// The number of samples in a hash block, a multiple of 64 [default: enough to lose under 2%]
    #[arg(long, value_name = "N", help_heading = "Toeplitz")]
    block: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputName {
    /// Raw bytes
    Bytes,
    /// Hexadecimal digits
    Hex,
    /// A BIP 39 phrase: 24 words, or 12 with --count 16
    Bip39,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum MethodName {
    /// Fit a Markov model with drift, and keep nearly all of the entropy
    Auto,
    /// Compare pairs: the fastest, with a low yield, and only for independent samples
    VonNeumann,
    /// Hash with a seed, for any source with a known bound on its min-entropy
    Toeplitz,
}

impl Args {
    pub fn to_settings(&self) -> Settings {
        let method = match self.method {
            MethodName::Auto => Method::Auto,
            MethodName::VonNeumann => Method::VonNeumann,
            MethodName::Toeplitz => Method::Toeplitz,
        };
        let output_format = match self.output_format {
            OutputName::Bytes => OutputFormat::Bytes,
            OutputName::Hex => OutputFormat::Hex,
            OutputName::Bip39 => OutputFormat::Bip39,
        };
        let Self { count, order, min_entropy, security, block, .. } = *self;
        let (input, channel) = (self.source.get_format(), self.source.channel);
        let (range, alphabet) = (self.range.clone(), self.alphabet.clone());
        Settings {
            input,
            channel,
            output_format,
            method,
            range,
            count,
            order,
            alphabet,
            min_entropy,
            security,
            block,
        }
    }

    pub fn create_extraction(&self, source_kind: SourceKind) -> anyhow::Result<Extraction> {
        let resolve = |path: &Path| path.canonicalize().ok().filter(|path| path.is_file());
        let seed_path = self.seed_file.as_deref();
        ensure!(
            seed_path.and_then(resolve).is_none_or(|path| Some(path) != resolve(&self.source.file)),
            "the seed must be independent of the source, so it cannot be the same file"
        );
        let read_seed = seed_path.map(|path| |max_bytes| read_prefix(path, max_bytes));
        Ok(Extraction::new(&self.source.format_name(), source_kind, self.to_settings(), read_seed)?)
    }
}

fn read_prefix(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes).read_to_end(&mut bytes))
        .map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))?;
    Ok(bytes)
}

fn parse_bound(text: &str) -> Result<EntropyBound, &'static str> {
    match text.eq_ignore_ascii_case("auto") {
        true => Ok(EntropyBound::Estimated),
        false => text.parse().map(EntropyBound::Given).or(Err("expected a number or auto")),
    }
}

fn parse_range<T: std::str::FromStr>(text: &str) -> Result<RangeInclusive<T>, &'static str> {
    let bounds = text.split_once("..=").or(text.split_once(".."));
    let parse = |bound: &str| bound.trim().parse().ok();
    let range = bounds.and_then(|(start, end)| Some(parse(start)?..=parse(end)?));
    range.ok_or("expected two integers that fit in 64 bits, as in 1..6")
}

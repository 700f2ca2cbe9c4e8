//! Converts uniform bits to bytes or integers, and folds them into a count.

use std::ops::RangeInclusive;
use std::{fmt, io};

use sampcorr::extract::{Bits, Die, Fold, Report};

use super::OutputFormat;
use crate::text::format_count;

/// A batch of output values.
pub enum Values<'a> {
    /// Packed bytes or their text, if no range was given.
    Bytes(&'a [u8]),
    /// Integers of a range that starts at 0 or above.
    Unsigned(&'a [u64]),
    /// Integers of a range that starts below 0.
    Signed(&'a [i64]),
}

/// A callback that receives the output in batches.
pub type ValueWriter<'a> = &'a mut dyn FnMut(Values) -> io::Result<()>;

/// A number of output values. It displays as `32 bytes` or `6 numbers in 1..7776`.
#[derive(Clone, Debug)]
pub struct OutputSize {
    /// The number of values.
    pub count: u64,
    /// The range of the integers, or `None` for bytes.
    pub range: Option<RangeInclusive<i128>>,
}

impl OutputSize {
    /// Returns the information in the values, in bits.
    pub(super) fn to_bits(&self) -> u64 {
        self.range.as_ref().map_or(self.count.saturating_mul(8), |range| {
            (self.count as f64 * ((range.end() - range.start() + 1) as f64).log2()) as u64
        })
    }
}

impl fmt::Display for OutputSize {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (count, plural) = (format_count(self.count), if self.count == 1 { "" } else { "s" });
        match &self.range {
            None => write!(formatter, "{count} byte{plural}"),
            Some(range) => {
                write!(formatter, "{count} number{plural} in {}..{}", range.start(), range.end())
            }
        }
    }
}

pub(super) struct Sink {
    converter: Converter,
    format: OutputFormat,
    requested_count: Option<u64>,
    /// The number of values that the bits have yielded, before folding.
    available_count: u64,
    written: OutputSize,
}

enum Converter {
    /// `remainder` holds the bits that did not fill a byte.
    Bytes {
        remainder: Bits,
        fold: Option<Fold<u8>>,
    },
    Integers {
        die: Die,
        fold: Option<Fold<u64>>,
    },
}

impl Sink {
    /// `range` must have at least two values. Without `count`, nothing is folded.
    pub fn new(
        range: Option<RangeInclusive<i128>>,
        count: Option<u64>,
        format: OutputFormat,
    ) -> Self {
        let converter = match &range {
            Some(range) => {
                let die = Die::up_to((range.end() - range.start()) as u64);
                let die = die.expect("the range has at least two values");
                Converter::Integers { fold: count.map(|count| Fold::for_rolls(count, &die)), die }
            }
            None => Converter::Bytes { remainder: Bits::new(), fold: count.map(Fold::for_bytes) },
        };
        let written = OutputSize { count: 0, range };
        Self { converter, format, requested_count: count, available_count: 0, written }
    }

    pub fn written(&self) -> OutputSize {
        self.written.clone()
    }

    pub fn available(&self) -> OutputSize {
        OutputSize { count: self.available_count, ..self.written() }
    }

    pub fn has_reached_count(&self) -> bool {
        self.requested_count.is_some_and(|count| self.available_count >= count)
    }

    /// Converts `bits`, and passes the values that are not held for folding to `writer`.
    pub fn write(&mut self, bits: &Bits, writer: ValueWriter) -> io::Result<()> {
        match &mut self.converter {
            Converter::Bytes { remainder, fold } => {
                remainder.append(bits);
                let bytes = remainder.take_bytes();
                self.available_count += bytes.len() as u64;
                let bytes = fold.as_mut().map_or(&bytes[..], |fold| fold.push(&bytes));
                write_bytes(bytes, self.format, &mut self.written, writer)
            }
            Converter::Integers { die, fold } => die.roll_in_batches(bits).try_for_each(|rolls| {
                self.available_count += rolls.len() as u64;
                write_rolls(fold_rolls(rolls, fold), &mut self.written, writer)
            }),
        }
    }

    /// Passes the remaining values to `writer`. Folded values are written only if the count has
    /// been reached. `report` is that of the extractor.
    pub fn finish(&mut self, report: &Report, writer: ValueWriter) -> io::Result<()> {
        match &mut self.converter {
            Converter::Bytes { remainder, fold } => {
                let bytes = fold.take().and_then(|fold| fold.finish(remainder, report));
                write_bytes(&bytes.unwrap_or_default(), self.format, &mut self.written, writer)?;
                let ends_line = self.format != OutputFormat::Bytes && self.written.count > 0;
                writer(Values::Bytes(if ends_line { b"\n" } else { b"" }))
            }
            Converter::Integers { die, fold } => {
                let mut rolls = Vec::new();
                die.finish(&mut rolls);
                self.available_count += rolls.len() as u64;
                write_rolls(fold_rolls(rolls, fold), &mut self.written, writer)?;
                let rolls = fold.take().and_then(|fold| fold.finish(die, report));
                write_rolls(rolls.unwrap_or_default(), &mut self.written, writer)
            }
        }
    }
}

/// Pushes `rolls` into `fold`, if there is one, and returns those that are final.
fn fold_rolls(mut rolls: Vec<u64>, fold: &mut Option<Fold<u64>>) -> Vec<u64> {
    if let Some(fold) = fold {
        rolls.truncate(fold.push(&rolls).len());
    }
    rolls
}

/// Writes `bytes` in `format`. The bytes of a phrase are folded, so they arrive in one call.
fn write_bytes(
    bytes: &[u8],
    format: OutputFormat,
    written: &mut OutputSize,
    writer: ValueWriter,
) -> io::Result<()> {
    written.count += bytes.len() as u64;
    let text = match format {
        OutputFormat::Bytes => return writer(Values::Bytes(bytes)),
        OutputFormat::Hex => hex::encode(bytes),
        OutputFormat::Bip39 if bytes.is_empty() => return Ok(()),
        OutputFormat::Bip39 => {
            let phrase = bip39::Mnemonic::from_entropy(bytes);
            phrase.map_err(|error| io::Error::other(error.to_string()))?.to_string()
        }
    };
    writer(Values::Bytes(text.as_bytes()))
}

/// Shifts `rolls` from 0 to the start of `written.range`, and writes them.
fn write_rolls(rolls: Vec<u64>, written: &mut OutputSize, writer: ValueWriter) -> io::Result<()> {
    written.count += rolls.len() as u64;
    let start = written.range.as_ref().map_or(0, |range| *range.start());
    let integers = rolls.into_iter().map(|roll| roll.wrapping_add(start as u64));
    if start < 0 {
        writer(Values::Signed(&integers.map(u64::cast_signed).collect::<Vec<_>>()))
    } else {
        writer(Values::Unsigned(&integers.collect::<Vec<_>>()))
    }
}

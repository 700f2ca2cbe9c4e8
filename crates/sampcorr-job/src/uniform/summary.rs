//! The report of a successful extraction.

use sampcorr::extract::{Report, Toeplitz};
use serde::Serialize;

use super::settings::{EntropyBound, Method, OutputFormat, Settings};
use super::sink::OutputSize;
use crate::text::format_count;

pub(super) const TRUNCATION_NOTE: &str =
    "the rest of the pipe or device: it was not used; only a file is read to any length";

/// The size of the output and the statistics of the source. It serializes as the JSON report.
#[derive(Serialize)]
pub struct Summary {
    /// The condition under which the output is uniform.
    assumption: String,
    method: Method,
    #[serde(flatten)]
    source: Report,
    /// The number of bytes or integers written.
    outputs: u64,
    /// The information in them.
    bits_out: u64,
    #[serde(rename = "yield")]
    efficiency: f64,
    #[serde(flatten)]
    toeplitz: Option<ToeplitzSummary>,
    /// The assumptions that no health check covers.
    unchecked: Vec<&'static str>,
    #[serde(skip)]
    output_size: OutputSize,
    #[serde(skip)]
    is_order_given: bool,
    #[serde(skip)]
    output_format: OutputFormat,
}

/// The parameters and the guarantee of [`Method::Toeplitz`].
#[derive(Clone, Serialize)]
pub(super) struct ToeplitzSummary {
    min_entropy: f64,
    block: usize,
    seed_bytes: usize,
    security: u32,
    /// A bound on the total variation between the whole output and the uniform distribution.
    distance: f64,
}

impl ToeplitzSummary {
    pub fn new(toeplitz: &Toeplitz, security: u32) -> Self {
        let (bound, block) = (toeplitz.min_entropy(), toeplitz.block());
        let (min_entropy, seed_bytes) = (bound.per_sample(), bound.seed_bytes(block));
        Self { min_entropy, block, seed_bytes, security, distance: 0.0 }
    }
}

/// Estimates the number of further samples with which a source, of which `report` is known, would
/// yield `requested`. Returns `None` if the source shows no entropy.
pub(super) fn estimate_missing_samples(
    method: Method,
    toeplitz: Option<&ToeplitzSummary>,
    report: &Report,
    requested: &OutputSize,
) -> Option<u64> {
    let (sample_count, mut available_bits) =
        (report.symbols_in as f64, report.bits_extracted as f64);
    let bits_per_sample = match toeplitz {
        Some(&ToeplitzSummary { min_entropy, security, block, .. }) => {
            // The loss of the block in progress may not be covered yet.
            let loss = 2.0 * f64::from(security);
            available_bits =
                sample_count * min_entropy - loss * (1.0 + sample_count / block as f64);
            min_entropy - loss / block as f64
        }
        // The overhead of a short input does not recur, so a sample adds most of its entropy.
        None if method == Method::Auto => (0.9 * report.entropy).max(available_bits / sample_count),
        None => available_bits / sample_count,
    };
    // The margin covers the variance of the yield, and the last value that a change of base loses.
    let required_bits =
        OutputSize { count: requested.count.saturating_add(1), ..requested.clone() }.to_bits();
    let missing_bits = (required_bits as f64 - available_bits).max(1.0);
    let margin = 2.0 * missing_bits.sqrt();
    (bits_per_sample > 0.0).then(|| ((missing_bits + margin) / bits_per_sample).ceil() as u64)
}

/// Returns a row for each of `assumptions`, with a label on the first.
pub(super) fn list_unchecked_rows(
    assumptions: &[&str],
) -> impl Iterator<Item = (&'static str, String)> {
    let labels = ["unchecked"].into_iter().chain(std::iter::repeat(""));
    labels.zip(assumptions.iter().map(|&assumption| assumption.to_owned()))
}

/// Formats `rows` as indented lines with aligned labels.
pub(super) fn format_rows(rows: impl IntoIterator<Item = (&'static str, String)>) -> String {
    rows.into_iter().map(|(label, text)| format!("  {label:<11}{text}\n")).collect()
}

impl Summary {
    /// `is_truncated` tells whether reading stopped before the end of a pipe.
    pub(super) fn new(
        settings: &Settings,
        report: &Report,
        output_size: OutputSize,
        mut toeplitz: Option<ToeplitzSummary>,
        is_truncated: bool,
    ) -> Self {
        let (mut source, mut unchecked) = (report.clone(), report.list_unchecked_assumptions());
        source.order = settings.order.unwrap_or(source.order);
        let mut assumption = match source.order {
            0 => "the samples are independent".to_owned(),
            order => format!("the source is a Markov chain of order {order}"),
        };
        if let Some(toeplitz) = &mut toeplitz {
            let bound = (toeplitz.min_entropy * 1e6).round() / 1e6;
            assumption = format!("the min-entropy is at least {bound} bits a sample");
            if settings.min_entropy == Some(EntropyBound::Estimated) {
                assumption += ", as estimated by SP 800-90B";
            }
            let block_count = report.symbols_in.div_ceil(toeplitz.block as u64);
            toeplitz.distance = block_count as f64 * (-f64::from(toeplitz.security)).exp2();
            unchecked = vec![
                "the min-entropy: samples can disprove a bound, but never prove one",
                "the seed: it must be uniform, and independent of the source",
            ];
        }
        unchecked.extend(is_truncated.then_some(TRUNCATION_NOTE));
        Self {
            assumption,
            method: settings.method,
            source,
            outputs: output_size.count,
            bits_out: output_size.to_bits(),
            efficiency: report.efficiency(),
            toeplitz,
            unchecked,
            output_size,
            is_order_given: settings.order.is_some(),
            output_format: settings.output_format,
        }
    }

    /// Formats the report for a terminal.
    pub fn to_text(&self) -> String {
        let Report { symbols_in, bits_extracted, order, alphabet, bias, entropy, .. } = self.source;
        let guarantee = match &self.toeplitz {
            Some(ToeplitzSummary { distance, .. }) => format!("within {distance:.1e} of uniform"),
            None => "uniform".to_owned(),
        };
        let memory = match order {
            _ if self.is_order_given => format!("order {order}, as given"),
            0 if !self.source.can_detect_higher_order() => {
                "unknown: too few samples to tell".to_owned()
            }
            _ if !self.source.can_detect_higher_order() => {
                format!("order {order}; too few samples to test a higher one")
            }
            0 => "order 0: none found".to_owned(),
            _ => format!("order {order}"),
        };
        let mut rows = vec![
            ("bias", format!("{bias:.4} from uniform on {} values", format_count(alphabet as u64))),
            ("memory", memory),
        ];
        rows.extend(self.source.drift_window.map(|window| {
            let window = format_count(window as u64);
            ("drift", format!("found; treated as stationary over {window} samples"))
        }));
        let min_entropy = self.source.min_entropy_estimate;
        rows.push((
            "entropy",
            format!("{entropy:.3} bits a sample (Shannon); min-entropy about {min_entropy:.3}"),
        ));
        rows.extend(self.toeplitz.as_ref().map(|toeplitz| {
            let block = format_count(toeplitz.block as u64);
            let seed_bytes = format_count(toeplitz.seed_bytes as u64);
            ("hash", format!("blocks of {block} samples, with {seed_bytes} bytes of the seed"))
        }));
        let (bit_count, percentage) = (format_count(bits_extracted), 100.0 * self.efficiency);
        rows.push(("yield", format!("{bit_count} bits, {percentage:.1}% of the Shannon entropy")));
        rows.push(("output", format!("{guarantee} if the assumption holds")));
        rows.extend(list_unchecked_rows(&self.unchecked));
        let output = match self.output_format {
            OutputFormat::Bip39 => {
                format!("{} as {} words", self.output_size, self.outputs * 3 / 4)
            }
            _ => self.output_size.to_string(),
        };
        let (assumption, sample_count) = (&self.assumption, format_count(symbols_in));
        format!(
            "assuming that {assumption}, wrote {output} from {sample_count} samples\n{}",
            format_rows(rows)
        )
    }
}

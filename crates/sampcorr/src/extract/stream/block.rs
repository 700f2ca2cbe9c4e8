//! The health checks and the extraction that involve only one block.

use super::{Input, Method};
use crate::extract::health::{self, CheckBudget, Fingerprints, Model, ParityBiases};
use crate::extract::{Bits, Error, Fault, Symbols, Toeplitz, exact};

/// A block that passed its own checks.
pub(super) struct Block {
    pub symbols: Symbols,
    pub model: Model,
    pub fingerprints: Fingerprints,
    /// The Markov order at which `output` was extracted.
    order: usize,
    pub output: Bits,
    /// See [`compute_histogram_digest`]. It is 0 for [`Method::Toeplitz`], whose output is not
    /// independent of the histogram.
    pub histogram_digest: u64,
    /// A failure is deferred, because extracting again at a higher order may remove it.
    pub parity_biases: Result<ParityBiases, Fault>,
}

/// The reason why a block yields no output.
pub(super) enum BlockError {
    Source(Fault),
    Usage(Error),
}

impl From<Fault> for BlockError {
    fn from(fault: Fault) -> Self {
        Self::Source(fault)
    }
}

impl Block {
    /// Checks the block with number `index`, and extracts from it. `known_order` is the highest
    /// order of earlier blocks, and `is_folded` tells whether the output goes to a fold.
    pub(super) fn new(
        bytes: &[u8],
        input: Input,
        index: u64,
        known_order: usize,
        method: &Method,
        is_folded: bool,
    ) -> Result<Self, BlockError> {
        let symbols = input.to_symbols(bytes);
        let budget = choose_budget(input, method, index);
        let model = fit_for_method(&symbols, method, budget)?;
        let order = match *method {
            Method::Markov { order } => order,
            _ => health::add_order_margin(model.order.max(known_order), &symbols),
        };
        if !matches!(method, Method::Toeplitz(_)) {
            health::check_predictability(&symbols, &model, order, budget)
                .map_err(|fault| health::reclassify_as_loop(fault, &symbols, budget))?;
        }
        let hash = if is_folded { Toeplitz::hash_all_samples } else { Toeplitz::hash };
        let output = match method {
            Method::Auto | Method::Markov { .. } => exact::extract(&symbols, order, model.window),
            Method::VonNeumann => exact::von_neumann(&symbols),
            Method::Toeplitz(toeplitz) if input == Input::Numbers => {
                let byte_count = toeplitz.min_entropy().sample_bits() / 8;
                let low_bytes = bytes
                    .as_chunks::<8>()
                    .0
                    .iter()
                    .flat_map(|number| number[..byte_count].iter().rev());
                hash(toeplitz, &low_bytes.copied().collect::<Vec<_>>())
            }
            Method::Toeplitz(toeplitz) => hash(toeplitz, bytes),
        };
        let (fingerprints, parity_biases) = (
            Fingerprints::new(&symbols, &model, budget.fingerprint_count),
            ParityBiases::new(&output),
        );
        let histogram_digest = match method {
            Method::Toeplitz(_) => 0,
            _ => compute_histogram_digest(bytes, input, &symbols),
        };
        Ok(Self { symbols, model, fingerprints, order, output, histogram_digest, parity_biases })
    }

    /// Extracts again if `order_found`, from other blocks, requires a higher order than was used.
    pub(super) fn raise_order(&mut self, order_found: usize) {
        let order = health::add_order_margin(order_found, &self.symbols);
        if order > self.order {
            self.order = order;
            self.output = exact::extract(&self.symbols, order, self.model.window);
            self.parity_biases = ParityBiases::new(&self.output);
        }
    }
}

/// Hashes the multiset of a block's samples.
///
/// An exact extractor's output is uniform given that multiset, so adding the digest to the output
/// keeps it uniform. The sum then also depends on samples that the extractor discards, such as an
/// unpaired last one.
fn compute_histogram_digest(bytes: &[u8], input: Input, symbols: &Symbols) -> u64 {
    // The output function of SplitMix64, which is a bijection.
    let hash = |value: u64| {
        let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        value ^ value >> 31
    };
    hash(if input == Input::Numbers {
        // `symbols` merges adjacent values of a very large alphabet.
        let samples = bytes.as_chunks().0.iter().map(|&sample| u64::from_le_bytes(sample));
        samples.map(hash).fold(0, u64::wrapping_add)
    } else {
        let bins = symbols.values().iter().zip(symbols.counts());
        let terms = bins.map(|(&value, &count)| hash(value as u64).wrapping_mul(count));
        terms.fold(0, u64::wrapping_add)
    })
}

/// Chooses the budget of the block with number `index`. The first block, and one at every fixed
/// interval, is checked thoroughly.
fn choose_budget(input: Input, method: &Method, index: u64) -> CheckBudget {
    // With the budget of the slower methods, the checks would dominate the run time of the fast
    // ones.
    let (context_count, fingerprint_count, segment_len, thorough_interval) = match *method {
        Method::Auto | Method::Markov { .. } => (1 << 16, 1 << 11, 1 << 16, 64),
        Method::VonNeumann | Method::Toeplitz(_) => (1 << 13, 1 << 9, 1 << 14, 256),
    };
    // Wider samples take longer to extract from, and a short loop affects more of their output.
    let (context_count, fingerprint_count) = match input {
        Input::Bits => (context_count, fingerprint_count),
        Input::Bytes | Input::Numbers => (4 * context_count, 4 * fingerprint_count),
    };
    if index.is_multiple_of(thorough_interval) {
        CheckBudget {
            context_count: 128 * context_count,
            fingerprint_count: 4 * fingerprint_count,
            segment_len: 2 * segment_len,
            is_thorough: true,
        }
    } else {
        CheckBudget { context_count, fingerprint_count, segment_len, is_thorough: false }
    }
}

fn fit_for_method(
    symbols: &Symbols,
    method: &Method,
    budget: CheckBudget,
) -> Result<Model, BlockError> {
    let fit = |min_order| {
        health::fit_model(symbols, min_order, budget)
            .map_err(|fault| health::reclassify_as_loop(fault, symbols, budget))
    };
    let (model, assumed, required_order) = match *method {
        Method::Auto => return Ok(fit(0)?),
        Method::Toeplitz(ref toeplitz) => {
            return Ok(health::check_min_entropy(symbols, toeplitz, budget)?);
        }
        Method::VonNeumann => {
            let model = fit(0)?;
            (model, 0, model.order)
        }
        Method::Markov { order } => {
            let (max_order, alphabet) = (health::get_max_order(symbols), symbols.alphabet_size());
            if order > max_order {
                return Err(BlockError::Usage(Error::Order { order, alphabet, max_order }));
            }
            let model = fit(order)?;
            (model, order, model.adequate_order)
        }
    };
    if required_order > assumed {
        return Err(Fault::Memory { found: model.order, assumed }.into());
    }
    Ok(model)
}

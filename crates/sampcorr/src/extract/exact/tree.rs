//! Splits a Markov source on any alphabet into streams of independent bits.
//!
//! Write each sample in binary, after the digits of the samples before it. Among the samples that
//! agree on a prefix of those digits, the next digit is a Bernoulli variable with a fixed
//! probability. Partitioning the samples by one digit after another produces every such stream, 64
//! samples per instruction.

use crate::cpu::vectorized;
use crate::extract::{Bits, Symbols};

/// Calls `visit` on every stream of each `window` samples. The first `order` samples serve only as
/// context.
pub(super) fn for_each_stream(
    symbols: &Symbols,
    order: usize,
    window: usize,
    mut visit: impl FnMut(&Bits),
) {
    let width = symbols.rank_bits();
    let columns = (order + 1) * width;
    // One set of columns for each level of the tree. Each level has one column fewer than its
    // parent.
    let mut levels: Vec<_> = (1..=columns).rev().map(|count| vec![Bits::new(); count]).collect();
    for start in (order..symbols.len()).step_by(window) {
        let len = window.min(symbols.len() - start);
        let planes = symbols.split_bit_planes(start - order..start + len);
        let iter_lagged =
            || (0..=order).flat_map(|lag| planes.iter().map(move |plane| (plane, lag)));
        let last_context = iter_lagged().take(order * width);
        let last_context: Vec<bool> =
            last_context.map(|(plane, lag)| plane.read_word(len + lag) & 1 == 1).collect();
        levels[0] = match order {
            0 => planes,
            _ => iter_lagged().map(|(plane, lag)| plane.slice(lag..lag + len)).collect(),
        };
        visit_subtree(&mut levels, width, Some(&last_context), &mut visit);
    }
}

/// Visits the streams under the node whose columns are `levels[0]`. The last `width` columns are
/// the digits of the sample itself. `last_context` is the path from this node to the final context
/// of the input, if that is below it.
fn visit_subtree(
    levels: &mut [Vec<Bits>],
    width: usize,
    last_context: Option<&[bool]>,
    visit: &mut impl FnMut(&Bits),
) {
    let [node, deeper @ ..] = levels else { return };
    let [digits, others @ ..] = &node[..] else { return };
    if digits.len() < 2 {
        return;
    }
    if node.len() <= width {
        visit(digits);
    }
    for digit in [false, true] {
        let Some(child) = deeper.first_mut() else { return };
        select_rows(others, digits, digit, child);
        let last_context = last_context.and_then(|path| path.strip_prefix(&[digit]));
        // The last exit from any other context is determined by the path to the final context, so
        // it is not exchangeable with the others.
        if child.len() == width && last_context.is_none() {
            child.iter_mut().for_each(|column| column.truncate(column.len().saturating_sub(1)));
        }
        visit_subtree(deeper, width, last_context, visit);
    }
}

/// Fills `selected` with the rows of `columns` whose bit in `digits` equals `digit_value`.
fn select_rows(columns: &[Bits], digits: &Bits, digit_value: bool, selected: &mut [Bits]) {
    // The padding of the last word is selected as zeros.
    let padding_len = if digit_value { 0 } else { digits.len().wrapping_neg() % 64 };
    vectorized!(simd => for (column, selected) in columns.iter().zip(selected) {
        selected.create_rewriter(digits.len() + 63).push_masked(simd, column.words(), digits.words(), digit_value);
        selected.truncate(selected.len() - padding_len);
    });
}

//! Expected counts for the excluded bins of a piecewise-constant fit.

use super::bins::{Cell, iter_observed};

/// The bin in which a shape requires the mode to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ModePosition {
    First,
    Last,
    Anywhere,
}

/// Converts the `densities` of the observed bins to the expected count of every bin.
///
/// The density is linear between observed bins. Beyond them it is constant, which is the maximum
/// that the shape allows in a tail. Except at a required mode, it drops to 0 after the total width
/// of the observed bins, so that a very wide excluded bin gets a bounded count.
pub(super) fn interpolate_counts(
    mut densities: Vec<f64>,
    bins: &[Cell],
    excluded_mask: &[bool],
    mode_position: ModePosition,
) -> Vec<f64> {
    if densities.len() < bins.len() {
        let observed_densities = std::mem::replace(&mut densities, vec![0.0; bins.len()]);
        let (mut first, mut last, mut observed_width) = (None, 0, 0.0);
        for ((i, bin), density) in iter_observed(bins, excluded_mask).zip(observed_densities) {
            densities[i] = density;
            if *first.get_or_insert(i) < i && last + 1 < i {
                interpolate_linearly(&mut densities[last..=i], &bins[last..=i]);
            }
            (last, observed_width) = (i, observed_width + bin.width);
        }
        let first = first.unwrap_or(last);
        let [lower_limit, upper_limit] = [ModePosition::First, ModePosition::Last]
            .map(|end| if mode_position == end { f64::INFINITY } else { observed_width });
        extrapolate_constant(&mut densities, bins, first, (0..first).rev(), lower_limit);
        extrapolate_constant(&mut densities, bins, last, last + 1..bins.len(), upper_limit);
    }
    densities.iter_mut().zip(bins).for_each(|(density, bin)| *density *= bin.width);
    densities
}

/// Interpolates between the first and last of `values`, at the centres of `bins`.
fn interpolate_linearly(values: &mut [f64], bins: &[Cell]) {
    let last = values.len() - 1;
    let (first_value, last_value) = (values[0], values[last]);
    // The distances to both ends are summed separately, since subtracting one from `length` would
    // lose precision next to a very wide bin.
    let mut length = 0.0;
    for i in 1..last {
        length += bins[i - 1].distance_to(&bins[i]);
        values[i] = length;
    }
    length += bins[last - 1].distance_to(&bins[last]);
    let mut distance_to_last = 0.0;
    for i in (1..last).rev() {
        distance_to_last += bins[i].distance_to(&bins[i + 1]);
        values[i] = first_value * (distance_to_last / length) + last_value * (values[i] / length);
    }
}

/// Copies the density at `source_index` to `indices`, over a total width of at most `max_width`.
fn extrapolate_constant(
    densities: &mut [f64],
    bins: &[Cell],
    source_index: usize,
    indices: impl Iterator<Item = usize>,
    mut max_width: f64,
) {
    for i in indices {
        densities[i] = densities[source_index] * consume_width(&bins[i], &mut max_width);
    }
}

/// Returns the fraction of `bin` that fits in `remaining_width`, and subtracts the bin's width.
pub(super) fn consume_width(bin: &Cell, remaining_width: &mut f64) -> f64 {
    let fraction = (*remaining_width / bin.width).clamp(0.0, 1.0);
    *remaining_width -= bin.width;
    fraction
}

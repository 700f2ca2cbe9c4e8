//! Kernel smoothing over evenly spaced sites.

const ITERATION_COUNT: usize = 4;

/// Estimates `counts` per unit of `exposures` with the kernel of [`convolve_triangular`]. Each
/// iteration after the first is a multiplicative correction of the smoothing bias.
pub(super) fn estimate_density(counts: &[f64], exposures: &[f64], radius: usize) -> Vec<f64> {
    let observed = convolve_triangular(counts, radius);
    let mut densities = vec![1.0; counts.len()];
    for _ in 0..ITERATION_COUNT {
        let fitted: Vec<f64> = densities.iter().zip(exposures).map(|(d, e)| d * e).collect();
        let expected = convolve_triangular(&fitted, radius);
        for ((density, observed), expected) in densities.iter_mut().zip(&observed).zip(expected) {
            *density = if expected > 0.0 { *density * observed / expected } else { 0.0 };
        }
    }
    densities
}

/// Convolves `values` twice with a box of half-width `radius`, which gives an unnormalized
/// triangular kernel of half-width 2 × `radius`.
pub(super) fn convolve_triangular(values: &[f64], radius: usize) -> Vec<f64> {
    // A declared base may be far longer than the column.
    let radius = radius.min(values.len());
    let (mut sums, width) = (values.to_vec(), 2 * radius + 1);
    // Padded at each end with `radius` copies of the first or last prefix sum.
    let mut prefix_sums = vec![0.0; values.len() + width];
    for _ in 0..2 {
        let (interior, padding) = prefix_sums[radius + 1..].split_at_mut(values.len());
        let mut total = 0.0;
        for (prefix_sum, value) in interior.iter_mut().zip(&sums) {
            total += value;
            *prefix_sum = total;
        }
        padding.fill(total);
        let windows = prefix_sums[width..].iter().zip(&prefix_sums);
        sums.iter_mut().zip(windows).for_each(|(sum, (end, start))| *sum = end - start);
    }
    sums
}

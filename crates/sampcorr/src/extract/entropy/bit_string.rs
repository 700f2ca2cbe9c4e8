//! The estimators that apply only to bits. Each returns `None` if `bits` are too few.

use super::{NORMAL_QUANTILE, solve_decreasing, to_min_entropy};

/// The length of the sequences that the Markov estimate compares.
const MARKOV_SEQUENCE_LEN: f64 = 128.0;
/// The number of bits in a group of the compression estimate.
const GROUP_BITS: usize = 6;
/// The number of groups that only initialize its dictionary.
const TRAINING_GROUPS: usize = 1000;
/// Corrects the standard deviation for the dependence between the distances.
const DEVIATION_FACTOR: f64 = 0.5907;

/// The collision estimate, section 6.3.2.
pub(super) fn estimate_from_collisions(bits: &[u16]) -> Option<f64> {
    // A value repeats after two bits if they are equal, and otherwise after three.
    let (mut index, mut collision_count) = (0, 0usize);
    while let [first, second, rest @ ..] = &bits[index..]
        && (!rest.is_empty() || first == second)
    {
        index += 2 + usize::from(first != second);
        collision_count += 1;
    }
    let mean = index as f64 / collision_count as f64;
    let variance_of_mean = (mean - 2.0) * (3.0 - mean) / (collision_count as f64 - 1.0);
    let lower_limit = mean - NORMAL_QUANTILE * variance_of_mean.sqrt();
    // The expected time is 2 + 2p(1 - p).
    let probability = 0.5 + (1.25 - lower_limit / 2.0).max(0.0).sqrt();
    (collision_count > 1).then(|| to_min_entropy(probability))
}

/// The Markov estimate, section 6.3.3.
pub(super) fn estimate_from_transitions(bits: &[u16]) -> Option<f64> {
    let mut counts = [[0u32; 2]; 2];
    bits.array_windows().for_each(|&[from, to]| counts[usize::from(from)][usize::from(to)] += 1);
    let compute_cost = |from: usize, to: usize| {
        let total = (counts[from][0] + counts[from][1]).max(1);
        to_min_entropy(f64::from(counts[from][to]) / f64::from(total))
    };
    let (last, len) = (usize::from(*bits.last()?), MARKOV_SEQUENCE_LEN);
    // The most probable sequence is constant, alternates, or is constant after its first bit.
    let costs = [(0, 1), (1, 0)].into_iter().flat_map(|(first, other)| {
        let first_count = counts[first][0] + counts[first][1] + u32::from(last == first);
        let initial_cost = to_min_entropy(f64::from(first_count) / bits.len() as f64);
        [
            (len - 1.0) * compute_cost(first, first),
            len / 2.0 * compute_cost(first, other) + (len / 2.0 - 1.0) * compute_cost(other, first),
            compute_cost(first, other) + (len - 2.0) * compute_cost(other, other),
        ]
        .map(|cost| initial_cost + cost)
    });
    (bits.len() > 1).then(|| costs.fold(len, f64::min) / len)
}

/// The compression estimate, section 6.3.4.
pub(super) fn estimate_from_compression(bits: &[u16]) -> Option<f64> {
    let groups = bits.as_chunks::<GROUP_BITS>().0;
    let test_count = groups.len().checked_sub(TRAINING_GROUPS).filter(|&count| count > 1)? as f64;
    let logarithms: Vec<f64> = (1..=groups.len()).map(|len| libm::log2(len as f64)).collect();
    let (mut last_positions, mut sum, mut square_sum) = ([0; 1 << GROUP_BITS], 0.0, 0.0);
    for (group, position) in groups.iter().zip(1..) {
        let value = group.iter().fold(0, |value, &bit| 2 * value + usize::from(bit));
        let distance = position - std::mem::replace(&mut last_positions[value], position);
        if position > TRAINING_GROUPS {
            sum += logarithms[distance - 1];
            square_sum += logarithms[distance - 1] * logarithms[distance - 1];
        }
    }
    let mean = sum / test_count;
    let deviation = DEVIATION_FACTOR * (square_sum / (test_count - 1.0) - mean * mean).sqrt();
    let lower_limit = mean - NORMAL_QUANTILE * deviation / test_count.sqrt();

    // The function G of the specification, with its two sums exchanged.
    let compute_contribution = |probability: f64| {
        let (mut survival, mut sum) = (1.0, 0.0);
        for (logarithm, distance) in logarithms.iter().zip(1..) {
            let repeats = probability * (groups.len() - TRAINING_GROUPS.max(distance)) as f64;
            sum += logarithm * survival * (repeats + f64::from(distance > TRAINING_GROUPS));
            survival *= 1.0 - probability;
            if survival < 1e-18 {
                break;
            }
        }
        probability * sum / test_count
    };
    let other_count = f64::from((1 << GROUP_BITS) - 1);
    let probability = solve_decreasing(1.0 / (other_count + 1.0), lower_limit, |probability| {
        let other_probability = (1.0 - probability) / other_count;
        compute_contribution(probability) + other_count * compute_contribution(other_probability)
    });
    Some(to_min_entropy(probability) / GROUP_BITS as f64)
}

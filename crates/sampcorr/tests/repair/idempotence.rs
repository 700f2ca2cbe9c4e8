//! Repairing a repaired column changes nothing, except in a fraction δ of the columns.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rayon::prelude::*;
use sampcorr::repair::Options;
use sampcorr::shape::Shape::{self, *};

use crate::inputs::expand_rows;
use crate::simulate::Family as F;
use crate::simulate::Rounding::*;
use crate::simulate::{
    Population, Rng, compute_count_limit, create_rng, diagnose, format_findings, read_case,
    round_some_rows, scale_trial_count,
};

/// Repairs `column` twice. Returns the findings of both repairs if the second changes a row.
fn find_second_change(column: &[f64], shape: &Shape) -> Option<String> {
    let repair = |column: &[f64]| {
        let diagnosis = diagnose(column, &Options::new(shape.clone()));
        let repaired = diagnosis.plan().map_or(column.to_vec(), |plan| plan.apply(column));
        (repaired, format_findings(&diagnosis.findings()))
    };
    let (once, first_findings) = repair(column);
    let (twice, second_findings) = repair(&once);
    let is_changed = once.iter().zip(&twice).any(|(a, b)| a.to_bits() != b.to_bits());
    is_changed.then(|| format!("{shape}: {first_findings}; then {second_findings}"))
}

/// Damages `column`, a sample of `population`, with heaping, with overwritten rows, or with both.
fn add_random_damage(column: &mut [f64], population: Population, rng: &mut Rng) {
    let (is_heaped, is_overwritten) =
        *[(true, false), (false, true), (true, true)].choose(rng).unwrap();
    if is_heaped {
        let round = *[f64::round, f64::round_ties_even, f64::floor].choose(rng).unwrap();
        let (base, fraction) = (*[5.0, 10.0].choose(rng).unwrap(), rng.random_range(0.1..0.8));
        round_some_rows(column, base, fraction, round, rng);
    }
    let (level, fraction) = (rng.random_range(0.6..0.95), rng.random_range(0.01..0.06));
    let [low, high] = [level, level + 0.04].map(|level| population.family.quantile(level));
    // The rows become a code, a spike or a burst.
    let (low, high) = *[(9999.0, 9999.0), (low, low), (low, high)].choose(rng).unwrap();
    for x in column.iter_mut().filter(|_| is_overwritten) {
        if rng.random_bool(fraction) {
            *x = population.round_value(rng.random_range(low..=high));
        }
    }
}

#[test]
fn second_repair_of_heavy_heaping_changes_nothing() {
    for (name, shape) in [("twice_decreasing", Decreasing), ("twice_normal", Normal)] {
        assert_eq!(find_second_change(&expand_rows(&read_case(name)), &shape), None);
    }
}

#[test]
fn second_repair_changes_at_most_delta_of_columns() {
    let cases = [
        (Unimodal, Population::new(F::Normal(170.0, 12.0), Decimals(0))),
        (Unimodal, Population::new(F::Gamma(4.0, 10.0), Floor)),
        (Unimodal, Population::new(F::LogNormal(4.0, 0.4), Decimals(1))),
        (LogConcave, Population::new(F::Gamma(4.0, 10.0), Floor)),
        (Normal, Population::new(F::Normal(170.0, 12.0), Decimals(0))),
        (Normal, Population::new(F::Normal(70.0, 12.0), Exact)),
        (Decreasing, Population::new(F::Gamma(1.0, 25.0), Floor)),
        (Increasing, Population::new(F::Ramp(101.0), Floor)),
        (Uniform, Population::new(F::Uniform(101.0), Floor)),
    ];
    let run_trial = |trial: usize| {
        let (rng, (shape, population)) =
            (&mut create_rng(trial as u64), &cases[trial % cases.len()]);
        let mut column =
            population.sample_column(*[1_000, 5_000, 20_000].choose(rng).unwrap(), rng);
        add_random_damage(&mut column, *population, rng);
        let change = find_second_change(&column, shape)?;
        Some(format!("trial {trial}, {} rows of {population:?}, {change}", column.len()))
    };
    let trial_count = scale_trial_count(900);
    let changes: Vec<String> = (0..trial_count).into_par_iter().filter_map(run_trial).collect();
    println!("{}\n{} of {trial_count} columns change again", changes.join("\n"), changes.len());
    assert!(changes.len() <= compute_count_limit(trial_count));
}

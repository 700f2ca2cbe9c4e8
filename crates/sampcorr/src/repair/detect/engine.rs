//! Selects the explanation of a column with the highest penalised likelihood.
//!
//! The count of bin j is negative binomial, with mean (K f)ⱼ + Σₖ gₖⱼ. `f` is a density of the
//! shape. The kernel `K` is the grid and the heaping. Each `g` is a local component: a point mass,
//! an excess or a deficit over an interval, or a cap. Tests only propose kernels, which then
//! compete on one binning, so that none wins by being tried first.

use super::adjustment::Adjustment;
use super::explanation::Explanation;
use super::filtered_column::FilteredColumn;
use super::heaping::{self, Bases, HeapingFit};
use super::histogram::FittedCounts;
use super::inliers::Inliers;
use super::likelihood::Likelihood;
use crate::repair::grid::Grid;
use crate::repair::{Heaping, InvalidInput};

/// The damage in one column, and the model that describes the rest.
#[derive(Default)]
pub(super) struct Findings {
    pub adjustments: Vec<Adjustment>,
    pub grid: Grid,
    /// The width of the histogram's equal-width bins.
    pub resolution: f64,
    /// The overdispersion factor of the bin counts.
    pub dispersion: f64,
    /// The shape, fitted to the inliers.
    pub fit: FittedCounts,
    /// The total variation distance between `fit` and the inliers.
    pub residual_distance: f64,
    /// The minimum and maximum value that is not a sentinel.
    pub inlier_range: Option<(f64, f64)>,
}

/// Finds the damage in `filtered`.
///
/// # Errors
///
/// [`InvalidInput::Precision`] or [`InvalidInput::Span`] if `f64` cannot resolve the support.
pub(super) fn detect_findings(filtered: &FilteredColumn) -> Result<Findings, InvalidInput> {
    let (inliers, mut adjustments) = Inliers::split_sentinels(filtered)?;
    let mut findings = select_explanation(&inliers).into_findings();
    adjustments.append(&mut findings.adjustments);
    for adjustment in &mut adjustments {
        adjustment.exclude_values(&filtered.excluded_values, &findings.grid);
    }
    Ok(Findings { adjustments, ..findings })
}

/// Returns the best of the proposed kernels, after removing bases while that improves it.
fn select_explanation<'a>(inliers: &'a Inliers) -> Explanation<'a> {
    let explain_by_grid = |grid: Grid| Explanation::new(inliers, grid, HeapingFit::default());
    let explain_by_heaping = |bases: Bases| {
        Explanation::new(
            inliers,
            inliers.get_visible_grid().clone(),
            HeapingFit::new(inliers, bases),
        )
    };
    let mut rivals = Vec::from_iter(heaping::propose_bases(inliers).map(explain_by_heaping));
    if matches!(inliers.options.heaping, Heaping::Bases(_))
        && let Some(declared) = rivals.pop()
    {
        return declared;
    }
    rivals.extend(inliers.propose_hidden_grids().into_iter().map(explain_by_grid));
    let without_kernel = explain_by_grid(inliers.get_visible_grid().clone());
    if rivals.is_empty() {
        return without_kernel;
    }

    let isolated_values = rivals.iter().chain([&without_kernel]).flat_map(Explanation::iter_atoms);
    let likelihood = Likelihood::new(inliers, &isolated_values.collect::<Vec<_>>());
    let mut best = (likelihood.compute_penalised_loss(&without_kernel), without_kernel);
    loop {
        let scored = rivals.into_iter().map(|it| (likelihood.compute_penalised_loss(&it), it));
        match scored.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some(rival) if rival.0 < best.0 => best = rival,
            _ => return best.1,
        }
        rivals = Vec::from_iter(best.1.heaping.propose_fewer_bases().map(explain_by_heaping));
    }
}

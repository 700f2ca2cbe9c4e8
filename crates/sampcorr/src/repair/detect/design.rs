//! Removes the findings that a survey's sampling design explains.

use super::adjustment::Adjustment;
use super::engine::detect_findings;
use super::filtered_column::FilteredColumn;
use crate::repair::weighting::Weighting;
use crate::repair::{Finding, InvalidInput, Kind};

/// Retains each heaping, excess and deficit among the `adjustments` of `filtered` only if the fit of
/// the shape under `weighting`, at its effective sample size, has it too. The other kinds concern
/// the range of the values, which weights do not change.
///
/// # Errors
///
/// Those of the fit.
pub(super) fn retain_weighted_findings(
    adjustments: &mut Vec<Adjustment>,
    filtered: &FilteredColumn,
    weighting: &Weighting,
) -> Result<(), InvalidInput> {
    let depends_on_weights = |kind| matches!(kind, Kind::Heaping | Kind::Excess | Kind::Deficit);
    if !adjustments.iter().any(|it| depends_on_weights(it.finding.kind)) {
        return Ok(());
    }
    let column = weighting.resample_column(&filtered.column);
    let excluded_values = filtered.excluded_values.clone();
    let weighted = match column.bins().is_empty() {
        true => Vec::new(),
        false => {
            detect_findings(&FilteredColumn { column, excluded_values, ..*filtered })?.adjustments
        }
    };
    // A spike at the end of the smaller sample's range is another kind there.
    let get_family = |it: &Finding| (it.kind == Kind::Heaping, it.kind == Kind::Deficit);
    let is_same = |a: &Finding, b: &Finding| {
        get_family(a) == get_family(b) && a.from <= b.to && b.from <= a.to
    };
    adjustments.retain(|Adjustment { finding, .. }| {
        !depends_on_weights(finding.kind) || weighted.iter().any(|it| is_same(finding, &it.finding))
    });
    Ok(())
}

//! Distinguishes heaping from the precision at which values were recorded, which is no damage.

use super::component::BaseComponent;

use super::{Bases, is_power_of_ten};
use crate::repair::detect::priors::{MAX_DOUBLE_ROUNDING_FRACTION, MIN_DECIMAL_PLACE_FRACTION};

/// Returns `true` if `components` only show that some rows have fewer decimal places than others,
/// or that the last decimal place was rounded twice.
pub(super) fn is_decimal_precision(components: &[BaseComponent], bases: &Bases) -> bool {
    let is_fractional = |component: &BaseComponent| bases.to_value(component.size) < 1.0;
    if let [only] = components
        && is_power_of_ten(5 * only.size)
    {
        let window_total: f64 = only.multiples.iter().map(|it| it.window_count).sum();
        return is_fractional(only)
            && only.sum_rounded_counts() <= MAX_DOUBLE_ROUNDING_FRACTION * window_total;
    }
    let mut decimal = components.iter().filter(|component| is_power_of_ten(component.size));
    let decimal_count: f64 = decimal.clone().map(BaseComponent::sum_rounded_counts).sum();
    let total_count: f64 = components.iter().map(BaseComponent::sum_rounded_counts).sum();
    decimal.any(is_fractional) && decimal_count >= MIN_DECIMAL_PLACE_FRACTION * total_count
}

//! A piecewise constant function on the real line.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StepFunction<T> {
    /// The start of each step but the first.
    breakpoints: Vec<f64>,
    values: Vec<T>,
}

/// The interval that contains only `value`.
pub(crate) fn point_interval(value: f64) -> Range<f64> {
    value..value.next_up()
}

impl<T: Copy + PartialEq> StepFunction<T> {
    pub fn from_constant(value: T) -> Self {
        Self { breakpoints: Vec::new(), values: vec![value] }
    }

    /// Overwrites `interval` with `value`. In ascending order, no existing step is moved.
    pub fn set(&mut self, interval: Range<f64>, value: T) {
        if interval.is_empty() {
            return;
        }
        let first = self.breakpoints.partition_point(|&start| start < interval.start);
        let last = self.find_index(interval.end);
        let (before, after) = (self.values[first], self.values[last]);
        let steps = [(interval.start, value, before), (interval.end, after, value)];
        let new_steps = || steps.iter().filter(|(_, value, previous)| value != previous);
        self.breakpoints.splice(first..last, new_steps().map(|step| step.0));
        self.values.splice(first + 1..last + 1, new_steps().map(|step| step.1));
    }

    #[inline]
    pub fn get(&self, x: f64) -> &T {
        &self.values[self.find_index(x)]
    }

    pub fn breakpoints(&self) -> &[f64] {
        &self.breakpoints
    }

    /// Iterates the interval and value of each step, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = (Range<f64>, &T)> {
        iter_intervals(&self.breakpoints).zip(&self.values)
    }

    pub fn map<U>(&self, transform: impl FnMut(&T) -> U) -> StepFunction<U> {
        let values = self.values.iter().map(transform).collect();
        StepFunction { breakpoints: self.breakpoints.clone(), values }
    }

    #[inline]
    fn find_index(&self, x: f64) -> usize {
        self.breakpoints.partition_point(|&start| start <= x)
    }
}

/// Iterates the intervals into which the sorted `breakpoints` divide the real line.
pub(crate) fn iter_intervals(breakpoints: &[f64]) -> impl Iterator<Item = Range<f64>> {
    let starts = [f64::NEG_INFINITY].into_iter().chain(breakpoints.iter().copied());
    let ends = breakpoints.iter().copied().chain([f64::INFINITY]);
    starts.zip(ends).map(|(start, end)| start..end)
}

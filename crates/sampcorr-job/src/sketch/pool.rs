//! Many tallies in a fixed amount of memory.

use sampcorr::repair::Tally;

/// The number of bins that the tallies of a pool may hold together.
const BIN_BUDGET: usize = 1 << 19;

/// The budget never reduces the capacity below this.
const MIN_CAPACITY: usize = 64;

/// Indexed tallies with a common capacity: the largest power of two at which they fit the budget.
///
/// The cost of a tally is its number of distinct values, or the capacity if that is less. More rows
/// never cost less, so a thread that sees part of a table never goes below the capacity of the
/// whole table, and the result does not depend on how the rows were divided.
pub struct TallyPool {
    tallies: Vec<Tally>,
    capacity: usize,
    /// The values added since the budget was last enforced, which takes a loop over all tallies.
    unchecked_count: usize,
    /// Values for the first tally, which counts mostly distinct values faster in one long slice.
    pending_values: Vec<f64>,
}

impl Default for TallyPool {
    fn default() -> Self {
        Self::with_capacity(Tally::CAPACITY)
    }
}

impl FromIterator<Tally> for TallyPool {
    fn from_iter<I: IntoIterator<Item = Tally>>(tallies: I) -> Self {
        let mut pool = Self { tallies: tallies.into_iter().collect(), ..Self::default() };
        pool.shrink_to(pool.tallies.iter().map(Tally::capacity).min().unwrap_or(pool.capacity));
        pool
    }
}

impl TallyPool {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { tallies: Vec::new(), capacity, unchecked_count: 0, pending_values: Vec::new() }
    }

    /// Adds `values` to the tally at `index`.
    pub fn add_all(&mut self, index: usize, values: &[f64]) {
        let is_pending = index == 0
            && (!self.pending_values.is_empty() || self.get_tally(0).prefers_long_runs(values));
        if !is_pending {
            return self.update(index, values.len(), |tally| tally.add_all(values));
        }
        self.pending_values.extend_from_slice(values);
        if self.pending_values.len() > self.capacity + self.capacity / 4 {
            self.flush_pending_values();
        }
    }

    /// Adds `count` rows of `value` to the tally at `index`.
    #[inline]
    pub fn add_many(&mut self, index: usize, value: f64, count: u64) {
        self.get_tally(index).add_many(value, count);
        self.charge_budget(1);
    }

    /// Calls `add` on the tally at `index`, to which it adds at most `value_count` values.
    pub fn update(&mut self, index: usize, value_count: usize, add: impl FnOnce(&mut Tally)) {
        add(self.get_tally(index));
        self.charge_budget(value_count);
    }

    /// Returns an empty tally with the pool's capacity.
    pub fn create_tally(&self) -> Tally {
        let mut tally = Tally::new();
        tally.shrink_to(self.capacity);
        tally
    }

    /// Merges `other`, from [`create_tally`](Self::create_tally), into the tally at `index`.
    pub fn merge_tally(&mut self, index: usize, mut other: Tally) {
        other.shrink_to(self.capacity);
        let value_count = other.distinct_count().unwrap_or(self.capacity);
        self.update(index, value_count, |tally| match tally.distinct_count() {
            Some(0) => *tally = other,
            _ => tally.merge(other),
        });
        self.get_tally(index).compact();
    }

    pub fn merge(&mut self, other: Self) {
        self.pending_values.extend(other.pending_values);
        self.shrink_to(other.capacity);
        (0..).zip(other.tallies).for_each(|(index, tally)| self.get_tally(index).merge(tally));
        self.enforce_budget();
    }

    /// Returns the tallies, of which there are at least `len`.
    pub fn finish(mut self, len: usize) -> Vec<Tally> {
        self.flush_pending_values();
        self.enforce_budget();
        (0..len).for_each(|index| self.get_tally(index).compact());
        self.tallies
    }

    fn flush_pending_values(&mut self) {
        let values = std::mem::take(&mut self.pending_values);
        if !values.is_empty() {
            self.update(0, values.len(), |tally| tally.add_all(&values));
        }
    }

    #[inline]
    fn get_tally(&mut self, index: usize) -> &mut Tally {
        if index >= self.tallies.len() {
            self.tallies.resize(index + 1, self.create_tally());
        }
        &mut self.tallies[index]
    }

    #[inline]
    fn charge_budget(&mut self, value_count: usize) {
        self.unchecked_count += value_count;
        if self.unchecked_count > self.tallies.len().max(BIN_BUDGET / 16) {
            self.enforce_budget();
        }
    }

    fn enforce_budget(&mut self) {
        let compute_cost = |capacity: usize| -> usize {
            let counts = self.tallies.iter().map(Tally::distinct_count);
            counts.map(|count| count.map_or(capacity, |count| count.min(capacity))).sum()
        };
        let mut capacity = self.capacity;
        while capacity > MIN_CAPACITY && compute_cost(capacity) > BIN_BUDGET {
            capacity /= 2;
        }
        self.shrink_to(capacity);
        self.unchecked_count = 0;
    }

    fn shrink_to(&mut self, capacity: usize) {
        if capacity < self.capacity {
            self.capacity = capacity;
            self.tallies.iter_mut().for_each(|tally| tally.shrink_to(capacity));
        }
    }
}

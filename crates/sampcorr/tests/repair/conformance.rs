//! The test of new data against a model: its false-positive rate and its power.

use rand::RngExt;
use sampcorr::repair::{
    ConformanceTest, Contradiction, Correction, EmpiricalDistribution, Model, Options, Region,
    Tally,
};
use sampcorr::shape::Shape;

use crate::simulate::{Family, Population, Rng, Rounding, create_rng, diagnose, scale_trial_count};

const DELTA: f64 = 0.01;
const HEIGHTS: Population = Population::new(Family::Normal(170.0, 9.0), Rounding::Decimals(0));
const INCOMES: Population = Population::new(Family::LogNormal(10.0, 0.8), Rounding::Decimals(2));

/// A distribution with the fractions of its rows that are a code, heaped, and on a spike.
#[derive(Clone, Copy, Debug)]
struct Source {
    distribution: Population,
    code: (f64, f64),
    heaping: (f64, f64),
    spike: (f64, f64),
}

impl Source {
    const fn new(distribution: Population) -> Self {
        Self { distribution, code: (-999.0, 0.0), heaping: (5.0, 0.0), spike: (0.0, 0.0) }
    }

    fn generate_column(self, row_count: usize, rng: &mut Rng) -> Vec<f64> {
        let generate_value = |_| match (self.distribution.sample_value(rng), rng.random::<f64>()) {
            (_, uniform) if uniform < self.code.1 => self.code.0,
            (_, uniform) if uniform < self.code.1 + self.spike.1 => self.spike.0,
            (value, uniform) if uniform > 1.0 - self.heaping.1 => {
                (value / self.heaping.0).round() * self.heaping.0
            }
            (value, _) => value,
        };
        (0..row_count).map(generate_value).collect()
    }

    fn fit_model(self, row_count: usize, rng: &mut Rng) -> Model {
        let mut options = Options::new(Shape::Unimodal);
        options.max_change = 1.0;
        let diagnosis = diagnose(&self.generate_column(row_count, rng), &options);
        Model::new("x", None, &options, vec![Correction::new(None, &diagnosis).unwrap()])
    }
}

const CODED_HEIGHTS: Source = Source { code: (999.0, 0.05), ..Source::new(HEIGHTS) };
const HEAPED_HEIGHTS: Source = Source { heaping: (5.0, 0.3), ..CODED_HEIGHTS };
const SPIKED_HEIGHTS: Source = Source { spike: (183.0, 0.04), ..CODED_HEIGHTS };
const HEAPED_INCOMES: Source =
    Source { heaping: (1000.0, 0.4), code: (-1.0, 0.05), ..Source::new(INCOMES) };

fn test_batch(model: &Model, batch: &[f64], capacity: usize) -> Option<Contradiction> {
    let mut tally = Tally::new();
    tally.shrink_to(capacity);
    tally.add_all(batch);
    ConformanceTest::new(model).test_column(
        &model.groups()[0],
        &EmpiricalDistribution::from(&tally),
        DELTA,
    )
}

#[test]
fn fresh_batches_are_refused_at_most_at_rate_delta() {
    let sources = [
        CODED_HEIGHTS,
        HEAPED_HEIGHTS,
        SPIKED_HEIGHTS,
        HEAPED_INCOMES,
        Source::new(Population::new(Family::Pareto(1.0), Rounding::Floor)),
        Source::new(Population::new(Family::Gamma(1.0, 0.7), Rounding::Floor)),
        Source::new(Population::new(Family::Student(2.0, 1.0), Rounding::Exact)),
        Source {
            spike: (1.25, 0.03),
            ..Source::new(Population::new(Family::Normal(0.0, 1.0), Rounding::Exact))
        },
    ];
    let batch_sizes = [1, 10, 300, 10_000, 200_000];
    let mut refusals = vec![Vec::new(); batch_sizes.len()];
    let (model_count, mut rng) = (scale_trial_count(60), create_rng(1));
    for source in sources {
        // Drawing the longest batch for every model would take too long.
        let longest_batch = source.generate_column(200_000, &mut rng);
        for index in 0..model_count {
            let model = source.fit_model([200, 1000, 10_000][index % 3], &mut rng);
            // With many groups, a tally has as few as 64 bins.
            let capacity = [Tally::CAPACITY, 64][index % 2];
            for (refusals, batch_size) in refusals.iter_mut().zip(batch_sizes) {
                let contradiction = match batch_size == longest_batch.len() {
                    true => test_batch(&model, &longest_batch, capacity),
                    false => {
                        test_batch(&model, &source.generate_column(batch_size, &mut rng), capacity)
                    }
                };
                refusals.extend(
                    contradiction.map(|contradiction| {
                        format!("{:?}: {contradiction:?}", source.distribution)
                    }),
                );
            }
        }
    }
    let test_count = model_count * sources.len();
    for (refusals, batch_size) in refusals.iter().zip(batch_sizes) {
        println!("{batch_size:>7} rows: {} of {test_count} batches refused", refusals.len());
        assert!(refusals.len() as f64 <= DELTA * test_count as f64, "{refusals:#?}");
    }
}

#[test]
fn each_kind_of_contradiction_is_found() {
    let shifted = Population::new(Family::Normal(173.0, 9.0), Rounding::Decimals(0));
    let in_inches = Population::new(Family::Normal(67.0, 3.5), Rounding::Decimals(0));
    type Predicate = fn(Region) -> bool;
    let cases: [(Source, Source, Predicate); 7] = [
        (HEAPED_HEIGHTS, CODED_HEIGHTS, |region| region == Region::Multiples(5.0)),
        (HEAPED_INCOMES, Source::new(INCOMES), |region| matches!(region, Region::Multiples(_))),
        (SPIKED_HEIGHTS, CODED_HEIGHTS, |region| region == Region::Between(183.0, 183.0)),
        (CODED_HEIGHTS, SPIKED_HEIGHTS, |region| region == Region::Between(183.0, 183.0)),
        (Source::new(INCOMES), Source { spike: (30e3, 0.03), ..Source::new(INCOMES) }, |region| {
            region == Region::Between(30e3, 30e3)
        }),
        (CODED_HEIGHTS, Source::new(shifted), |region| !matches!(region, Region::Multiples(_))),
        (CODED_HEIGHTS, Source::new(in_inches), |region| !matches!(region, Region::Multiples(_))),
    ];
    for (seed, (fitted, new, is_expected)) in (0..).zip(cases) {
        let model = fitted.fit_model(5000, &mut create_rng(seed));
        let batch = new.generate_column(3000, &mut create_rng(seed + 100));
        match test_batch(&model, &batch, Tally::CAPACITY) {
            Some(Contradiction::Frequency { region, .. }) if is_expected(region) => {}
            Some(Contradiction::NewCode { .. }) if seed == 6 => {}
            other => panic!("{fitted:?} then {new:?}: {other:?}"),
        }
    }
}

#[test]
fn new_code_is_found_in_any_batch_size_and_known_code_is_accepted_at_any_frequency() {
    let model = CODED_HEIGHTS.fit_model(400, &mut create_rng(1));
    for (batch_size, value, row_count) in [(0, 9999.0, 1), (400, -99.0, 1), (500_000, 0.0, 5)] {
        let mut batch = CODED_HEIGHTS.generate_column(batch_size, &mut create_rng(2));
        batch.extend(vec![value; row_count]);
        let expected = Contradiction::NewCode { value, row_count: row_count as f64 };
        assert_eq!(test_batch(&model, &batch, Tally::CAPACITY), Some(expected));
    }
    for fraction in [0.0, 0.6, 1.0] {
        let source = Source { code: (999.0, fraction), ..CODED_HEIGHTS };
        assert_eq!(
            test_batch(&model, &source.generate_column(5000, &mut create_rng(3)), 1000),
            None
        );
    }
}

#[test]
fn partial_test_accepts_sorted_rows_and_finds_absent_heaping() {
    let model = HEAPED_HEIGHTS.fit_model(50_000, &mut create_rng(1));
    let test_rows = |rows: &[f64]| {
        let column = EmpiricalDistribution::from(&rows.iter().copied().collect::<Tally>());
        ConformanceTest::new(&model).test_partial_column(&model.groups()[0], &column, DELTA)
    };
    let mut rows = HEAPED_HEIGHTS.generate_column(50_000, &mut create_rng(2));
    rows.sort_by(f64::total_cmp);
    assert!(
        [500, 4000, 20_000]
            .iter()
            .all(|&size| rows.chunks(size).all(|window| test_rows(window).is_none()))
    );
    assert!(test_rows(&CODED_HEIGHTS.generate_column(1000, &mut create_rng(3))).is_some());
}

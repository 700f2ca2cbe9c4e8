//! Imputation in simulated columns with censored rows, against the true distribution.

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp, LogNormal, Normal};
use sampcorr::repair::{
    CensoredTally, ColumnDescription, Diagnosis, Options, ScreenedColumn, Tally, screen_table,
};
use sampcorr::shape::Shape;

const CODE: f64 = -999.0;
const ROW_COUNT: usize = 20_000;

/// Censors `truth` at the lower limit that `get_limit` gives for each row and at `max`, adds rows of
/// [`CODE`], and returns the Kolmogorov distance of their imputed values from `truth`.
fn compute_imputation_error(
    truth: &[f64],
    get_limit: impl Fn(usize) -> f64,
    max: f64,
    options: &Options,
) -> f64 {
    let (mut values, mut censored) = (vec![CODE; ROW_COUNT / 4], CensoredTally::default());
    for (index, &value) in truth.iter().enumerate() {
        match get_limit(index) {
            limit if value < limit => censored.add_many(limit, true, 1),
            _ if value > max => censored.add_many(max, false, 1),
            _ => values.push(value),
        }
    }
    let (tally, description) =
        (&Tally::from_iter(values.iter().copied()), &ColumnDescription::default());
    let screening = screen_table(&[ScreenedColumn { description, tally, options }]).remove(0);
    let diagnosis = Diagnosis::with_censored(tally, &censored, options, &screening).unwrap();
    let repaired = diagnosis.plan().unwrap().apply(&values);
    let (imputed, others) = repaired.split_at(ROW_COUNT / 4);
    assert!(others == &values[ROW_COUNT / 4..], "{:?}", diagnosis.findings());
    assert!(imputed.iter().all(|&value| value >= 0.0));
    let compute_cdf = |values: &[f64], x: f64| {
        values.iter().filter(|&&it| it <= x).count() as f64 / values.len() as f64
    };
    truth[..300]
        .iter()
        .map(|&x| (compute_cdf(imputed, x) - compute_cdf(truth, x)).abs())
        .fold(0.0, f64::max)
}

fn draw_rounded(distribution: impl Distribution<f64>, scale: f64) -> Vec<f64> {
    let values = distribution.sample_iter(ChaCha8Rng::seed_from_u64(1)).take(ROW_COUNT);
    values.map(|value| (value * scale).round() / scale).collect()
}

#[test]
fn imputed_values_follow_the_uncensored_distribution() {
    let normal = draw_rounded(Normal::new(55.0, 12.0).unwrap(), 1.0);
    let skewed = draw_rounded(LogNormal::new(1.0, 1.0).unwrap(), 100.0);
    let decreasing = draw_rounded(Exp::new(0.1).unwrap(), 10.0);
    let unimodal = &Options::new(Shape::Unimodal);
    // Ignoring the censored rows gives errors of 0.15 to 0.4.
    let errors = [
        compute_imputation_error(&normal, |_| 45.0, f64::INFINITY, unimodal),
        compute_imputation_error(&normal, |_| 45.0, 70.0, &Options::new(Shape::Normal)),
        compute_imputation_error(&normal, |_| 0.0, 60.0, &Options::default()),
        compute_imputation_error(&skewed, |_| 2.0, 20.0, &Options::default()),
        compute_imputation_error(
            &skewed,
            |row| [0.5, 1.0, 3.0][row % 3],
            f64::INFINITY,
            &Options::default(),
        ),
        compute_imputation_error(&decreasing, |_| 2.0, 25.0, &Options::default()),
    ];
    println!("Kolmogorov distances: {errors:.3?}");
    assert!(errors.iter().all(|&error| error < 0.04), "{errors:?}");
}

#[test]
fn column_with_almost_no_uncensored_rows_is_diagnosed() {
    for values in [&[][..], &[5.0], &[5.0, 5.0, CODE], &[1.0, 2.0], &[0.0, 1e300]] {
        let (tally, mut censored) =
            (&Tally::from_iter(values.iter().copied()), CensoredTally::default());
        censored.add_many(5.0, true, 100);
        censored.add_many(5.0, false, 3);
        let (description, options) = (&ColumnDescription::default(), &Options::default());
        let screening = screen_table(&[ScreenedColumn { description, tally, options }]).remove(0);
        if let Ok(diagnosis) = Diagnosis::with_censored(tally, &censored, options, &screening) {
            let bins = diagnosis.column().bins();
            assert!(bins.iter().all(|bin| bin.low.is_finite() && bin.weight >= 1.0), "{bins:?}");
        }
    }
}

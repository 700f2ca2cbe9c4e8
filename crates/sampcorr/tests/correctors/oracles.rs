//! Sources, oracle conversions and their errors.

use std::assert_matches;

use sampcorr::corrector::*;
use sampcorr::law::Coins;

use crate::support::*;

const INPUT_PMF: [f64; 5] = [0.4, 0.0, 0.25, 0.35, 0.0];

#[test]
fn conversions_preserve_distribution_at_documented_cost() {
    let input = build_histogram(&INPUT_PMF);
    let mut cdf = Counted::new(&input);
    let histogram = convert::pmf_to_law(convert::cdf_to_pmf(&mut cdf)).unwrap();
    assert_close(histogram.masses(), &INPUT_PMF);
    assert_eq!(cdf.queries(), 2 * 5 - 1);

    let mut cdf = Counted::new(&input);
    let samples = convert::cdf_to_samples(&mut cdf, Coins::seeded(0)).sample(50_000).unwrap();
    assert_chi_squared_fit(&samples, &INPUT_PMF, "inversion");
    assert!(cdf.queries() <= 3 * 50_000);

    let from_closure =
        convert::pmf_to_law(source::from_pmf(5, |item| INPUT_PMF[item as usize])).unwrap();
    assert_close(from_closure.masses(), &INPUT_PMF);
}

#[test]
fn invalid_oracle_values_return_errors() {
    let global = GlobalCdf::new(&Goal::new(4, 0.01)).unwrap();
    for cdf in [[0.5, 0.4, 0.9], [0.5, f64::NAN, 0.9], [0.5, 1.2, 1.2], [0.5, -0.1, 0.9]] {
        let result =
            global.attach(source::from_cdf(4, |item| cdf[item as usize]), Coins::seeded(0));
        assert!(matches!(result, Err(Error::InvalidProbability { item: 1, .. })), "{cdf:?}");
    }
    assert_matches!(
        Counted::new(&build_histogram(&INPUT_PMF)).query_pmf(5),
        Err(Error::OutOfDomain { item: 5, domain: 5 })
    );
    let unnormalized = convert::pmf_to_law(source::from_pmf(5, |_| 0.1));
    assert_matches!(unnormalized, Err(Error::Mismatch(_)));
}

#[test]
fn source_failures_are_reported() {
    for kind in Kind::ALL {
        let corrector = kind.design(&Goal::new(4, 0.1)).unwrap();
        let run = |source: Box<dyn Sampler + '_>, uses_single_draws: bool| {
            let mut corrected = corrector.attach_boxed(source, Coins::seeded(0))?;
            if uses_single_draws {
                (0..1_000).try_for_each(|_| corrected.draw().map(drop))
            } else {
                corrected.sample(1_000).map(drop)
            }
        };
        for (invalid_item, uses_single_draws) in
            [(4, false), (4, true), (u64::MAX, false), (1 << 63, true)]
        {
            let mut samples: Vec<u64> = (0..30).map(|index| index * index / 3 % 4).collect();
            assert_matches!(
                run(Box::new(source::from_slice(4, &samples)), uses_single_draws),
                Err(Error::Ended)
            );
            samples.extend([invalid_item, 0, 1, 2, 3]);
            let sources: [Box<dyn Sampler>; 2] = [
                Box::new(source::from_slice(4, &samples)),
                Box::new(source::from_iter(4, samples.clone())),
            ];
            for result in sources.map(|source| run(source, uses_single_draws)) {
                let is_reported =
                    matches!(result, Err(Error::OutOfDomain { item, .. }) if item == invalid_item);
                assert!(is_reported, "{}: {result:?}", kind.name);
            }
        }
        let failing = source::from_batches(4, |_| Err("device disconnected"));
        assert_eq!(run(Box::new(failing), false).unwrap_err().to_string(), "device disconnected");
        assert_matches!(
            run(Box::new(source::from_fn(5, || 0)), false),
            Err(Error::Distribution(_))
        );
    }
}

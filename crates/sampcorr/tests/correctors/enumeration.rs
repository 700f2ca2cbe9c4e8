//! Runs the correctors that use no random bits on every input sequence up to a maximum length.

use sampcorr::corrector::*;
use sampcorr::law::Coins;

use crate::support::*;

/// Returns the probability of each output within `max_length` samples of `p`, given `prefix`.
fn enumerate_outputs(
    corrector: &dyn Corrector,
    p: &[f64],
    prefix: &mut Vec<u64>,
    max_length: usize,
) -> Vec<f64> {
    let mut probabilities = vec![0.0; p.len()];
    let samples = Box::new(source::from_slice(p.len() as u64, prefix));
    let result = corrector.attach_boxed(samples, Coins::seeded(0)).unwrap().draw();
    match result {
        Ok(item) => probabilities[item as usize] = 1.0,
        Err(Error::Ended) if prefix.len() < max_length => {
            for (sample, mass) in (0..).zip(p) {
                prefix.push(sample);
                let conditional = enumerate_outputs(corrector, p, prefix, max_length);
                probabilities
                    .iter_mut()
                    .zip(conditional)
                    .for_each(|(probability, conditional)| *probability += mass * conditional);
                prefix.pop();
            }
        }
        Err(error) => assert!(matches!(error, Error::Ended)),
    }
    probabilities
}

const INPUT_PMF: [f64; 3] = [0.5, 0.2, 0.3];

#[test]
fn improver_distributions_match_enumeration() {
    let goal = Goal::new(3, 0.2);
    let bootstrap = Bootstrap::new(&goal.eps2(0.15).eps1(0.37)).unwrap();
    assert_eq!((bootstrap.pairs(), bootstrap.terms()), (4, 2));
    let improvers: [&dyn Corrector; 3] =
        [&Convolution::new(&goal).unwrap(), &Hybrid::new(&goal).unwrap(), &bootstrap];
    for improver in improvers {
        let max_length = improver.guarantee().cost.max_queries as usize;
        assert_close(
            &enumerate_outputs(improver, &INPUT_PMF, &mut Vec::new(), max_length),
            &compute_output(improver, &INPUT_PMF),
        );
    }
}

#[test]
fn von_neumann_is_uniform_at_every_input_length() {
    let goal = Goal::new(3, 0.2);
    for corrector in [VonNeumann::new(&goal).unwrap(), VonNeumann::by_halves(&goal).unwrap()] {
        for max_length in [4, 7, 10] {
            let probabilities =
                enumerate_outputs(&corrector, &INPUT_PMF, &mut Vec::new(), max_length);
            assert!(probabilities[0] > 0.05);
            assert_close(&probabilities, &[probabilities[0]; 3]);
        }
    }
}

//! Infeasible goals, and the search for the nearest feasible one.

use proptest::prelude::*;
use sampcorr::corrector::*;
use sampcorr::shape::Shape;

use crate::support::*;

#[track_caller]
fn unwrap_infeasible<T>(design: Result<T, Error>) -> InfeasibleGoal {
    let Err(Error::Unmet(infeasible)) = design else { panic!("expected Error::Unmet") };
    *infeasible
}

fn any_parameter() -> impl Strategy<Value = f64> {
    let edge_cases =
        prop::sample::select(vec![0.0, -0.1, 0.25, 0.5, 1.0, 7.0, f64::NAN, f64::INFINITY]);
    prop_oneof![3 => edge_cases, 6 => 0.01..0.6, 1 => Just(1e-300)]
}

proptest! {
    #![proptest_config(proptest_config(300))]

    #[test]
    fn goal_is_satisfied_or_has_feasible_nearest_goal(
        n in prop::sample::select(vec![0, 1, 2, 3, 6, 100, 400]),
        eps in any_parameter(),
        [eps1, eps2, delta, alpha] in [0.7, 0.5, 0.3, 0.2].map(|probability| prop::option::weighted(probability, any_parameter())),
    ) {
        let goal = Goal::new(n, eps).eps1(eps1).eps2(eps2).delta(delta).alpha(alpha);
        for family in [Family::Monotone, Family::Uniform] {
            for (index, (name, design)) in family.plan(&goal).into_iter().enumerate() {
                let (goal, guarantee) = match design {
                    Ok(guarantee) => (goal, guarantee),
                    rejected => {
                        let infeasible = unwrap_infeasible(rejected);
                        prop_assert!(!infeasible.changed_parameters().is_empty(), "{name}: {infeasible:?}");
                        let nearest = infeasible.nearest.unwrap();
                        let retried = match Kind::named(name) {
                            Some(kind) => kind.design(&nearest).map(|c| c.guarantee().clone()),
                            None => family.plan(&nearest).swap_remove(index).1,
                        };
                        (nearest, retried.unwrap())
                    }
                };
                let is_within = |value: f64, max: Option<f64>| (0.0..=max.unwrap_or(1.0)).contains(&value);
                let Guarantee { eps1, eps2, delta, cost, .. } = guarantee;
                prop_assert!(is_within(eps1, goal.eps1) && is_within(eps2, goal.eps2) && is_within(delta, goal.delta), "{name}");
                let costs = [cost.setup_queries, cost.queries, cost.bits, cost.batch_bits];
                prop_assert!(costs.iter().all(|cost| (0.0..f64::INFINITY).contains(cost)), "{name}: {cost:?}");
            }
        }
    }
}

#[test]
fn nearest_goal_satisfies_triangle_inequality() {
    let goal = Goal::new(100, 0.1).eps1(0.05).eps2(0.0);
    for (name, design) in
        [Family::Monotone, Family::Uniform].iter().flat_map(|family| family.plan(&goal))
    {
        let nearest = unwrap_infeasible(design).nearest.unwrap();
        assert!(nearest.eps1.unwrap() + nearest.eps2.unwrap() >= nearest.eps, "{name}");
    }
}

#[test]
fn nearest_eps1_is_minimal() {
    let too_strict = Goal::new(1_000_000, 0.001).eps1(0.00200001);
    let rejected = unwrap_infeasible(MonotoneLearning::pooling(&too_strict));
    assert!(rejected.reason.contains("the setup needs"), "{rejected}");
    let eps1 = rejected.nearest.unwrap().eps1.unwrap();
    assert!(MonotoneLearning::pooling(&too_strict.eps1(eps1)).is_ok());
    assert!(MonotoneLearning::pooling(&too_strict.eps1(eps1 - 1e-5)).is_err());
}

#[test]
fn message_names_violation_and_nearest_goal() {
    let message = |goal: Goal| unwrap_infeasible(MonotoneLearning::new(&goal)).to_string();
    assert_eq!(
        message(Goal::new(9, 0.1).eps1(0.05)),
        "eps1 must exceed eps, which is 0.1; the nearest feasible goal has eps1 = 0.101"
    );
    assert!(message(Goal::new(0, 0.1)).ends_with("got 0; the nearest feasible goal has n = 1"));
    assert!(message(Goal::new(9, f64::NAN)).starts_with("eps must be from 0 to 1, got NaN"));
    assert!(message(Goal::new(9, 0.1).delta(0.0)).contains("delta must be positive"));
    let too_large =
        unwrap_infeasible(LearnThenCorrect::new(Shape::Normal, &Goal::new(1 << 40, 0.1)));
    assert_eq!(too_large.nearest.unwrap().n, 16_700_000);
}

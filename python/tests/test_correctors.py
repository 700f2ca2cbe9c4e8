"""Tests of the paper's correctors with each type of source."""

import itertools
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import sampcorr
from sampcorr import Histogram
from sampcorr import correctors as sc

NEAR_MONOTONE = Histogram([40, 24, 26, 10])
BIASED = Histogram([35, 25, 20, 20])
GAPPED = Histogram([0.5, 0.3, 0.0, 0.2], widths=[10, 10, 1, 19])

DESIGNS = [
    (sc.Flatten(40, 0.02, alpha=0.1), GAPPED),
    (sc.MonotoneLearning(4, 0.01, eps1=0.04), NEAR_MONOTONE),
    (sc.MonotoneLearning(40, 0.02, eps1=0.2, method="pooling"), GAPPED),
    (sc.MonotoneLearning(40, 0.02, eps1=0.2, method="projection"), GAPPED),
    (sc.Oblivious(4, 0.01), NEAR_MONOTONE),
    (sc.Flatten(40, 0.02, partition=[5, 15, 20]), GAPPED),
    (sc.Oblivious(40, 0.02, partition=sc.Partition([10, 10, 1, 19]), flat=True), GAPPED),
    (sc.MonotoneLearning(40, 0.02, eps1=0.3, partition="birge", method="projection"), GAPPED),
    (sc.LearnThenCorrect(40, 0.02, shape="unimodal", learner="adaptive", eps1=0.3), GAPPED),
    (sc.VonNeumann(4, 0.1, delta=1e-6), BIASED),
    (sc.MissingData(40, 0.03, eps2=0.05), GAPPED),
    (sc.NoCoins(4, 0.01, eps1=0.1), NEAR_MONOTONE),
    (sc.GlobalCdf(40, 0.02, eps1=0.1), GAPPED),
    (sc.LocalCdf(40, 0.02, eps1=0.1), GAPPED),
    (sc.LearnThenCorrect(4, 0.05, shape="log-concave", eps1=0.08), NEAR_MONOTONE),
    (sc.VonNeumann(4, 0.1), BIASED),
    (sc.VonNeumann(4, 0.1, halves=True), BIASED),
    (sc.Convolution(4, 0.1, eps2=0.001), BIASED),
    (sc.Convolution(4, 0.1, eps2=0.02, group="bits"), BIASED),
    (sc.Hybrid(4, 0.1, eps2=0.055, group=[2, 2]), BIASED),
    (sc.Bootstrap(4, 0.1, eps2=0.03), BIASED),
    (sc.Subgroup(4, 0.1, eps2=0.001), BIASED),
    (sc.Mixture(4, 0.1, eps2=0.03), BIASED),
]


@pytest.mark.parametrize(("corrector", "distribution"), DESIGNS, ids=repr)
def test_outputs_fit_exact_distribution_and_satisfy_guarantee(corrector, distribution):
    corrected = pickle.loads(pickle.dumps(corrector)).attach(distribution, seed=1)
    exact, guarantee = corrected.law(distribution), corrected.guarantee
    assert exact.distance(distribution) <= guarantee.eps1 + 1e-12
    if guarantee.property == "monotone":
        nearest = sampcorr.project(exact, "decreasing")
        assert exact.distance(nearest) <= guarantee.eps2 + 1e-9

    for outputs in (corrected.sample(50_000), list(itertools.islice(corrected, 5_000))):
        counts, pmf = np.bincount(outputs, minlength=distribution.n), np.asarray(exact)
        assert not counts[pmf == 0].any()
        assert stats.chisquare(counts[pmf > 0], pmf[pmf > 0] * len(outputs)).pvalue > 1e-6
    cost = guarantee.cost
    assert corrected.spent.queries <= cost.setup_queries + 55_000 * cost.max_queries


def test_outputs_are_independent_of_source_type():
    samples = GAPPED.sample(9_000, seed=3)
    sources = [
        samples,
        samples.astype(">u2")[::-1].copy()[::-1],
        samples.tolist(),
        iter(samples),
        iter(samples.tolist()).__next__,
        [[], *np.array_split(samples, 7)],
        iter(samples.reshape(-1, 1000)).__next__,
        iter(np.asfortranarray(samples.reshape(-1, 1000))),
        [np.frombuffer(b"." + samples.tobytes(), samples.dtype, offset=1)],
    ]
    corrector = sc.Oblivious(40, 0.001)
    outputs = [corrector.attach(source, seed=5).sample(9_000) for source in sources]
    assert all(np.array_equal(outputs[0], other) for other in outputs)


def test_convolution_sums_samples_without_read_ahead():
    samples = iter(range(1000))
    corrected = sc.Convolution(1000, 0.25, eps2=0.0625).attach(samples)
    assert corrected.sample(4).tolist() == [3, 12, 21, 30]
    assert (corrected.draw(), next(samples)) == (39, 15)
    assert dict(corrected.spent) == {"queries": 15, "bits": 0}


def test_exhausted_source():
    corrector = sc.Convolution(6, 0.1, eps2=0.02)
    assert list(corrector.attach([1, 2, 3, 4, 5])) == [3, 1]
    assert corrector.attach(np.arange(5)).read(10).tolist() == [1, 5]
    with pytest.raises(EOFError, match="after 2 of 3 outputs"):
        corrector.attach(range(5)).sample(3)
    with pytest.raises(EOFError, match="set-?up"):
        sc.MonotoneLearning(4, 0.01).attach([0, 1])


def test_callback_exception_propagates_unchanged():
    failure = LookupError("device disconnected")

    def fail(*_):
        raise failure

    for run in (
        lambda: sc.Flatten(4, alpha=0.1).attach(fail).sample(3),
        lambda: sc.Flatten(4, alpha=0.1).attach(map(fail, [0])).draw(),
        lambda: sc.MonotoneLearning(4, 0.01).attach(fail),
        lambda: sc.LocalCdf(40, 0.02).attach(fail).draw(),
        lambda: sc.LearnThenCorrect(4, 0.1, shape=sc.Property("p", fail)).attach(NEAR_MONOTONE),
    ):
        with pytest.raises(LookupError) as caught:
            run()
        assert caught.value is failure


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ([0, 4], ValueError, "the item 4 is outside"),
        ([0, -1], ValueError, "the item -1 is outside"),
        (np.array([0, -1]), ValueError, "the item -1 is outside"),
        ([np.array([0, -1])], ValueError, "the item -1 is outside"),
        ([np.ma.masked_equal([0, 1], 1)], ValueError, "masked"),
        ([0, 1.5], TypeError, "must be an integer"),
        (np.array([0.0, 1.0]), TypeError, "whole numbers|integers"),
        (["1"], TypeError, "whole number|integer"),
        (Histogram([1, 1]), ValueError, "domain"),
        (3, TypeError, "source must be"),
    ],
)
def test_invalid_source_raises(source, error, message):
    with pytest.raises(error, match=message):
        sc.Convolution(4, 0.1).attach(source).sample(1)


def test_infeasible_goals_and_violated_promises_raise():
    with pytest.raises(sc.UnmetGoal, match="eps1 = 0.0101") as caught:
        sc.MonotoneLearning(4, 0.01, eps1=0.005)
    nearest = pickle.loads(pickle.dumps(caught.value)).nearest
    assert sc.MonotoneLearning(**nearest).guarantee.eps1 <= 0.0101
    with pytest.raises(TypeError, match="unknown option 'eps3'"):
        sc.Mixture(4, 0.1, eps3=0.1)
    with pytest.raises(sampcorr.Refused, match="promises at most"):
        sc.MonotoneLearning(4, 0.01, eps1=0.04).attach(Histogram([1, 1, 1, 9]), seed=0)
    with pytest.raises(sampcorr.Refused, match="stuck"):
        sc.VonNeumann(4, 0.1).attach(itertools.repeat(2)).draw()


def test_chain_composes_guarantees_and_distributions():
    distribution = Histogram([7, 3])
    first = sc.Hybrid(2, 0.2, eps2=0.14).attach(distribution, seed=1)
    with pytest.raises(ValueError, match="exceeds the second stage's eps"):
        first.then(sc.Convolution(2, 0.01))
    p = first.law(distribution).pmf(0)
    chain = first.then(sc.Convolution(2, 0.14, eps2=0.04))
    assert chain.guarantee.cost.max_queries == 8
    assert chain.law(distribution).pmf(0) == pytest.approx(p * p + (1 - p) ** 2)
    with pytest.raises(ValueError, match="belongs to a chain"):
        first.draw()
    with ThreadPoolExecutor() as pool:
        assert len(pool.submit(chain.sample, 10).result()) == 10


def test_source_and_stages_are_independent_with_same_seed():
    distribution = Histogram(np.arange(64, 0, -1))
    coarse, fine = sc.Flatten(64, alpha=0.4), sc.Flatten(64, alpha=0.1)
    single_stage = coarse.attach(distribution.sample(50_000, seed=0), seed=0)
    chain = coarse.attach(distribution.sample(50_000, seed=1), seed=0).then(fine, seed=0)
    for corrected in (single_stage, chain):
        counts = np.bincount(corrected.sample(50_000), minlength=64)
        assert (
            stats.chisquare(counts, 50_000 * np.asarray(corrected.law(distribution))).pvalue > 1e-6
        )


def test_cdf_function_matches_histogram():
    for corrector in (sc.GlobalCdf(40, 0.02), sc.LocalCdf(40, 0.02)):
        from_histogram, from_function = (
            corrector.attach(cdf, seed=2) for cdf in (GAPPED, GAPPED.cdf)
        )
        assert np.array_equal(from_histogram.sample(100), from_function.sample(100))


def test_user_defined_property():
    symmetric = sc.Property(
        "symmetric",
        lambda distribution: np.asarray(distribution) + np.asarray(distribution)[::-1],
        True,
    )
    distribution = Histogram([21, 30, 30, 19])
    fixed = sc.LearnThenCorrect(4, 0.01, shape=symmetric).attach(distribution, seed=1).fixed_law
    assert fixed.pmf(0) == fixed.pmf(3) == pytest.approx(0.2, abs=0.01)


def test_user_defined_learner():
    received = []

    def count_items(samples):
        received.append(samples)
        return np.bincount(samples, minlength=4)

    learner = sc.Learner(count_items, samples=100, error=0.25, delta=0.02)
    corrector = sc.LearnThenCorrect(4, 0.01, shape="monotone", learner=learner)
    assert (corrector.guarantee.eps1, corrector.guarantee.delta) == (0.51, 0.02)
    samples = np.repeat([0, 1, 2, 3], [40, 30, 20, 20])
    corrected = corrector.attach(samples)
    assert np.asarray(corrected.fixed_law) == pytest.approx([0.4, 0.3, 0.2, 0.1])
    assert np.array_equal(received, [samples[:100]]) and corrected.spent.queries == 100

    first_stage = sc.MonotoneLearning(4, 0.01, eps1=0.04)
    learned = sc.learn_agnostically(first_stage, NEAR_MONOTONE, learner=learner, seed=1)
    assert learned.law.distance(NEAR_MONOTONE) <= learned.distance == pytest.approx(0.29)

    restricted = sc.Learner(count_items, samples=100, error=0.1, shape="decreasing", eps=0.01)
    corrector = sc.LearnThenCorrect(4, 0.01, shape="unimodal", learner=restricted)
    assert corrector.guarantee.assumes == ["the input is within 0.01 of monotone"]
    with pytest.raises(sc.UnmetGoal):
        sc.LearnThenCorrect(4, 0.01, shape="unimodal", learner=learner, eps1=0.1)
    with pytest.raises(ValueError, match="on 4 items, but n is 5"):
        sc.LearnThenCorrect(5, 0.01, shape="unimodal", learner=learner).attach(samples)
    with pytest.raises(ValueError, match="error must be from 0 to 1"):
        sc.Learner(count_items, samples=100, error=float("nan"))
    with pytest.raises(TypeError, match="a name or a Learner"):
        sc.LearnThenCorrect(4, 0.01, shape="unimodal", learner=count_items)


def test_partitions_and_selected_parameters():
    assert sc.Partition.birge(20, 1.0).widths.tolist() == [2, 4, 8, 6]
    birge = sc.Flatten(10**6, alpha=0.01, partition="birge")
    assert birge.partition == sc.Partition.birge(10**6, 0.01)
    assert (birge.parameters.interval_count, len(sc.Partition.greedy(10**6, 0.01))) == (925, 303)
    assert birge.parameters.alpha == birge.partition.flattening_error == birge.guarantee.eps1
    convolution = sc.Convolution(6, 0.25, eps2=0.0625)
    assert dict(convolution.parameters) == {"terms": 3, "gamma": 0.0625}
    assert convolution.partition is None
    assert sc.VonNeumann(2, 0.3, delta=0.2).guarantee.give_up == 0.2

    adaptive = sc.LearnThenCorrect(2**40, 0.01, shape="unimodal", eps1=0.3)
    corrected = adaptive.attach(Histogram.uniform(2**40), seed=1)
    assert adaptive.parameters.learner == "adaptive" and adaptive.partition is None
    assert len(corrected.partition) == corrected.parameters.interval_count
    assert len(corrected.partition) <= adaptive.parameters.interval_count
    for design in (sc.MonotoneLearning, sc.GlobalCdf):
        with pytest.raises(ValueError, match="partition with widths is for"):
            design(3, 0.1, partition=[1, 2])


def test_histogram_flattens_and_measures_distance_to_property():
    distribution = Histogram([5, 3, 0, 2])
    assert np.asarray(distribution.flatten([1, 3])) == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6])
    assert distribution.distance_to("monotone") == pytest.approx(0.1)
    assert distribution.distance_to("uniform") == pytest.approx(0.3)
    assert Histogram([1, 3], widths=[2**60, 2**60]).distance_to("decreasing") == pytest.approx(0.25)
    law, distance, lower_bound = distribution.project("log-concave")
    assert 0.1 - 1e-9 <= lower_bound <= distance == distribution.distance(law)


def test_plan_answers_for_a_number_of_samples():
    plan = sc.plan("unimodal", n=10**6, eps=0.01, samples=10**6)
    corrector = sc.LearnThenCorrect(10**6, 0.01, shape="unimodal", eps1=plan.eps1)
    assert corrector.parameters.learner == plan.recommended.learner == "adaptive"
    assert 0.95e6 < corrector.guarantee.cost.setup_queries <= 10**6


def test_agnostic_learner_and_tolerant_tester():
    corrector = sc.MonotoneLearning(4, 0.05, eps1=0.08)
    learned = sc.learn_agnostically(corrector, NEAR_MONOTONE, error=0.02, seed=1)
    assert learned.law.distance(NEAR_MONOTONE) <= learned.distance <= 0.1 + 1e-12
    rng = random.Random(0)
    for source, is_near in (
        (NEAR_MONOTONE, True),
        (lambda: max(rng.choices(range(4), k=3)), False),
    ):
        assert sc.tolerant_test(corrector, source, shape="decreasing", far=0.3, seed=1) is is_near


def test_plan_names_python_parameters_in_text_and_reasons():
    plan = sc.plan("monotone", n=10**6, eps=0.01, eps1=0.05)
    [entry] = (entry for entry in plan.correctors if entry.name == "oblivious")
    assert entry.reason.endswith(f"has eps1 = {entry.nearest.eps1}")
    assert entry.reason in str(plan) and "--" not in str(plan)


def test_plan_matches_command_output(command):
    plan = sc.plan("monotone", n=1000, eps=0.01, eps1=0.05)
    arguments = "plan --property monotone --n 1000 --eps 0.01 --eps1 0.05".split()
    printed = command.run_json(*arguments)["correctors"]
    assert [entry.feasible for entry in plan.correctors] == [e["feasible"] for e in printed]
    assert str(plan).splitlines()[:5] == command(*arguments).stdout.decode().splitlines()[:5]

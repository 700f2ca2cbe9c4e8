"""Survey weights in the fit, the draws and the report."""

from typing import Any

import numpy as np
import pandas as pd
import pytest

import sampcorr


def generate_oversampled_survey(row_count: int = 20_000) -> pd.DataFrame:
    """Returns a sample of a normal population, with 8 times as many rows from 70 on."""
    rng = np.random.default_rng(0)
    values = rng.normal(50, 12, 10 * row_count).round()
    weights = np.where(values >= 70, 0.125, 1.0)
    sampled = np.flatnonzero(rng.random(len(values)) < 0.125 / weights)[:row_count]
    noise = rng.lognormal(0, 0.2, row_count)
    proxy = values[sampled] + rng.normal(0, 12, row_count)
    return pd.DataFrame({"x": values[sampled], "proxy": proxy, "w": 350 * weights[sampled] * noise})


def test_design_is_not_damage_but_a_spike_is() -> None:
    survey = generate_oversampled_survey()
    assert not sampcorr.check(survey, "x", shape="unimodal").consistent
    assert sampcorr.check(survey, "x", shape="unimodal", weights="w").consistent
    survey.loc[::25, "x"] = 33
    report = sampcorr.check(survey.x, shape="unimodal", weights=survey.w)
    assert [(finding.kind, finding.to) for finding in report.findings] == [("excess", 33)]


def test_weights_alone_create_no_finding() -> None:
    rng = np.random.default_rng(1)
    values = rng.normal(50, 12, 5000).round()
    for weights in (rng.lognormal(0, 2, 5000), np.where(values == 40, 30, 1), values % 5 == 0):
        assert sampcorr.check(values, shape="normal", weights=weights * 1.0).consistent


@pytest.mark.parametrize("predictors", [None, "none"])
def test_draws_and_statistics_follow_the_population(predictors: Any) -> None:
    survey = generate_oversampled_survey()
    true_mean = np.average(survey.x, weights=survey.w)
    survey.loc[::3, "x"] = 999
    options: Any = {"weights": "w", "sentinel": 999, "predictors": predictors}
    result = sampcorr.repair(survey, "x", action="replace", **options)
    repaired_mean = np.average(result.values.x, weights=survey.w)
    assert repaired_mean == pytest.approx(true_mean, abs=0.35)
    assert result.report.before.mean == pytest.approx(np.average(survey.x, weights=survey.w))
    assert result.report.after.mean == pytest.approx(repaired_mean)
    assert result.report.rows == len(survey)

    model = sampcorr.Model.from_json(sampcorr.fit(survey, "x", **options).to_json())
    applied = model.apply(survey, action="replace", seed=0)
    assert applied.values.equals(result.values) and applied.report.after == result.report.after
    assert model.sample(20_000, seed=0).mean() == pytest.approx(true_mean, abs=0.35)


def test_weighted_heaps_are_spread_like_unweighted_ones() -> None:
    rng = np.random.default_rng(2)
    ages = rng.normal(45, 12, 30_000).round()
    ages[::3] = 5 * (ages[::3] / 5).round()
    weights = np.exp((ages - 45) / 30)
    repaired = sampcorr.repair(ages, shape="unimodal", weights=weights).values
    assert np.average(repaired % 5 == 0, weights=weights) == pytest.approx(0.2, abs=0.015)
    assert np.abs(repaired - ages).max() <= 5


def test_projection_fits_the_weighted_distribution() -> None:
    values, weights = (
        np.repeat([0, 1, 2], [1000, 2000, 1000]),
        np.repeat([4, 1, 1], [1000, 2000, 1000]),
    )
    options: Any = {"shape": "decreasing", "method": "nearest", "max_change": 1}
    assert sampcorr.repair(values, **options).report.rows_changed > 0
    assert sampcorr.repair(values, weights=weights, **options).report.rows_changed == 0


def test_weight_column_is_not_repaired() -> None:
    survey = generate_oversampled_survey(2000)
    report = sampcorr.check(survey, weights="w")
    assert [result.column for result in report.results] == ["x", "proxy"] and not report.skipped


@pytest.mark.parametrize("weight", [-1.5, np.nan, np.inf])
def test_invalid_weight_is_located(weight: float) -> None:
    table = pd.DataFrame({"x": [1, 2, 3], "w": [1, 0, weight]})
    with pytest.raises(ValueError, match=r'row 3: the weight .*in column "w"'):
        sampcorr.repair(table, weights="w")

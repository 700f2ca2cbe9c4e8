"""Multiple imputation, and Rubin's rules."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from test_tables import CODES, generate_table, to_pandas

import sampcorr


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_wide_and_long_forms_hold_the_same_imputations(convert: Any) -> None:
    table = generate_table()
    wide = sampcorr.repair(convert(table), imputations=3, **CODES)
    long = sampcorr.repair(convert(table), imputations=3, action="replace", **CODES)
    wide_values, long_values = to_pandas(wide.values), to_pandas(long.values)
    new_names = [f"{name}_imp{number}" for name in ("height", "pulse") for number in (1, 2, 3)]
    assert list(wide_values) == [*table, *new_names]
    assert list(long_values) == [".imp", ".id", *table]
    assert wide.report.rows_changed == len(wide.changes) == 560

    incomplete = table.replace({"height": 999, "pulse": -1}, np.nan).replace({"pulse": 888}, 100)
    frames = [incomplete, *map(to_pandas, wide.imputations)]
    for (number, rows), expected in zip(long_values.groupby(".imp"), frames, strict=True):
        assert rows[".id"].tolist() == list(range(1, len(table) + 1))
        pd.testing.assert_frame_equal(rows[list(table)].reset_index(drop=True), expected)
        if number:
            assert expected.height.equals(wide_values[f"height_imp{number}"].rename("height"))
    draws = np.array([frame.height[table.height == 999] for frame in frames[1:]])
    assert np.all(np.abs(np.corrcoef(draws) - np.eye(3)) < 0.25) and draws.max() < 220


def test_single_column_has_imputations_of_its_own_type() -> None:
    table = generate_table()
    for by in (None, table.site):
        result = sampcorr.repair(table.height, by=by, imputations=2, sentinel=999)
        first, second = result.imputations
        assert first.equals(result.values) and not first.equals(second)
        assert first.notna().all() and second.max() < 220


@pytest.mark.parametrize(
    "data",
    [
        [7, None, 7],
        [7.0, float("nan"), 7.0],
        [Decimal(7), None, Decimal(7)],
        np.array([7, np.nan, 7]),
        np.array([7, None, 7], object),
        np.ma.MaskedArray([7, 0, 7], [False, True, False]),
        pd.Series([7, None, 7], dtype="Int8"),
        pd.Series([7, None, 7], dtype="category"),
        pl.Series([7, None, 7]),
        pa.array([7, None, 7]),
    ],
)
def test_missing_cells_are_imputed_in_every_container(data: Any) -> None:
    result = sampcorr.repair(data, fix="missing")
    assert type(result.values) is type(data) and np.ma.array(result.values).tolist() == [7] * 3
    assert result.report.rows_changed == len(result.changes) == 1


def test_clean_table_has_equal_imputations() -> None:
    table = generate_table()[["id", "age"]]
    result = sampcorr.repair(table, imputations=2, action="replace")
    assert [frame.equals(table) for frame in result.imputations] == [True, True]
    assert len(result.values) == 3 * len(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"imputations": 0}, "from 1 to 1000"),
        ({"imputations": 2, "action": "drop"}, 'needs action="append" or action="replace"'),
        ({"imputations": 2, "counts": [1, 1]}, "frequency table"),
    ],
)
def test_imputations_need_draws(options: Any, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        sampcorr.repair([1, 2], **options)


@pytest.mark.parametrize("spread", [1e-3, 0.03, 0.1, 1, 2])
@pytest.mark.parametrize("complete_degrees", [None, 20, 5000])
def test_pool_follows_barnard_and_rubin(spread: float, complete_degrees: int | None) -> None:
    rng, count = np.random.default_rng(0), 5
    estimates, variances = rng.normal(3, spread, (count, 2)), rng.uniform(0.5, 1, (count, 2))
    pooled = sampcorr.pool(estimates, variances, degrees_of_freedom=complete_degrees)
    increase = (1 + 1 / count) * estimates.var(0, ddof=1) / variances.mean(0)
    degrees = (count - 1) * (1 + 1 / increase) ** 2
    if complete_degrees:
        observed = (complete_degrees + 1) / (complete_degrees + 3) * complete_degrees
        degrees = 1 / (1 / degrees + (1 + increase) / observed)
    error = np.sqrt(variances.mean(0) * (1 + increase))
    np.testing.assert_allclose(pooled.standard_error, error)
    np.testing.assert_allclose(pooled.degrees_of_freedom, degrees)
    missing_information = (increase + 2 / (degrees + 3)) / (increase + 1)
    np.testing.assert_allclose(pooled.missing_information, missing_information)
    interval = stats.t.interval(0.95, degrees, estimates.mean(0), error)
    np.testing.assert_allclose(pooled.interval, interval, rtol=1e-6)


def test_pool_of_equal_numbers_is_the_normal_interval() -> None:
    pooled = sampcorr.pool([2.0, 2.0], [4.0, 4.0], confidence=0.9)
    assert (pooled.estimate, pooled.standard_error) == (2, 2) and type(pooled.estimate) is float
    assert pooled.interval == pytest.approx(stats.norm.interval(0.9, 2, 2))
    for estimates, variances in (
        ([1], [1]),
        ([1, 2], [1]),
        ([1, 2], [1, -1]),
        ([1, np.nan], [1, 1]),
    ):
        with pytest.raises(ValueError, match="must"):
            sampcorr.pool(estimates, variances)

"""Repairs of several columns of a data frame, and the table of their changes."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sampcorr

CODES: dict[str, Any] = {"sentinel": 999, "not_applicable": -1, "recode": {888: 100}}


def generate_table(row_count: int = 3000) -> pd.DataFrame:
    """Returns a table with `CODES` in `height` and `pulse`, and none in `age`."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": np.arange(row_count),
            "site": rng.choice(["a", "b,c"], row_count),
            "wave": rng.choice(["x", "y"], row_count),
            "height": rng.normal(170, 8, row_count).round(1),
            "age": rng.binomial(80, 0.5, row_count),
            "pulse": rng.normal(70, 8, row_count).round(),
        }
    )
    table.loc[::10, "height"] = 999
    table.loc[::15, "pulse"] = -1
    table.loc[1::50, "pulse"] = 888
    return table


def to_pandas(table: Any) -> pd.DataFrame:
    return table if isinstance(table, pd.DataFrame) else pa.table(table).to_pandas()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("action", ["append", "replace", "blank", "drop"])
def test_changes_turn_the_input_into_the_output(convert: Any, action: Any) -> None:
    table = generate_table()
    result = sampcorr.repair(convert(table), action=action, **CODES)
    assert type(result.values) is type(result.changes) is type(convert(table))
    changes, expected = to_pandas(result.changes), table.copy()
    assert list(changes) == ["row", "column", "old", "new", "kind"]
    assert len(changes) == 300 + 200 + 60 == result.report.rows_changed
    assert changes.row.is_monotonic_increasing and set(changes.kind) == {"sentinel"}
    for name in ("height", "pulse"):
        cells = changes[changes.column == name]
        assert np.array_equal(table[name][cells.row], cells.old)
        new_name = f"{name}_repaired" if action == "append" else name
        expected[new_name] = table[name]
        expected.loc[cells.row.tolist(), new_name] = cells.new.to_numpy()
    if action == "drop":
        expected = expected.dropna()
    output = to_pandas(result.values)
    pd.testing.assert_frame_equal(output.reset_index(drop=True), expected.reset_index(drop=True))


def test_named_columns_limit_the_repair() -> None:
    table = generate_table()
    result = sampcorr.repair(table, columns=["pulse", "age"], **CODES)
    assert list(result.values) == [*table, "pulse_repaired"]
    assert result.values.equals(sampcorr.repair(table, ["pulse", "age"], **CODES).values)
    weighted = sampcorr.repair(table, action="weight", **CODES).values
    assert list(weighted) == [*table, "height_weight", "pulse_weight"]
    with pytest.raises(ValueError, match="several numeric columns"):
        sampcorr.repair(table, shape="unimodal")


def test_clean_data_is_returned_as_a_copy() -> None:
    table = generate_table()[["id", "site", "age"]]
    for data in (table, table.age):
        result = sampcorr.repair(data)
        assert result.values is not data and result.values.equals(data) and result.changes.empty


def test_changes_of_an_array_survive_pickling() -> None:
    values = np.array([100, 888, 100, -1, 100])
    result = pickle.loads(pickle.dumps(sampcorr.repair(values, action="drop", **CODES)))
    assert result.values.tolist() == [100] * 4
    assert result.changes.row.tolist() == [1, 3]
    assert np.array_equal(result.changes.new, [100, np.nan], equal_nan=True)


def test_frequency_table_has_no_changes() -> None:
    result = sampcorr.repair([100, 999], counts=[5, 2], **CODES)
    assert result.counts == [7, 0]
    with pytest.raises(ValueError, match="frequency table"):
        _ = result.changes


def test_model_with_predictors_applies_to_a_single_column(command: Any) -> None:
    table = generate_table()
    table["span"] = table.height.where(table.height < 999, 170) + table.age / 10
    model = sampcorr.fit(table, "height", sentinel=999)
    assert model.report is not None and model.report.predictors
    expected = model.apply(table, action="replace", predictors="none", seed=1).values.height
    assert model.apply(table.height, seed=1).values.equals(expected)
    model.save(command.directory / "model.json")
    table.height.to_csv(command.directory / "list.txt", header=False, index=False)
    output = command("apply", "model.json", "list.txt", "--seed", "1", "-o", "-").stdout
    assert list(map(float, output.split())) == expected.tolist()


def test_model_of_several_columns_repeats_the_repair(tmp_path: Path) -> None:
    table, names, by = generate_table(), ["height", "pulse"], ["site", "wave"]
    sampcorr.fit(table, names, by=by, **CODES).save(tmp_path / "model.json")
    model = sampcorr.load(tmp_path / "model.json")
    assert repr(model) == "<Model of 2 columns by 'site', 'wave'>"
    expected = sampcorr.repair(table, names, by=by, seed=3, **CODES)
    assert [it.group for it in expected.report.results[:4]] == ['"b,c",x', '"b,c",y', "a,x", "a,y"]
    actual = model.apply(table, seed=3)
    assert actual.values.equals(expected.values) and actual.changes.equals(expected.changes)
    assert list(model.apply(table, "pulse").values) == [*table, "pulse_repaired"]
    assert 165 < model.sample(500, 1, column="height", group="a,y").mean() < 175
    with pytest.raises(ValueError, match="choose one of height and pulse"):
        model.sample(1)

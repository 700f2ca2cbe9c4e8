"""Columns of dates in each container."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sampcorr

OFFSETS = np.random.default_rng(0).integers(10_000, size=200)
TRUE_DATES = [date(1975, 1, 2) + timedelta(int(offset)) for offset in OFFSETS]
DATES = [*TRUE_DATES, date(1900, 1, 1), date(2099, 12, 31)]

CONTAINERS: dict[str, Callable[[], Any]] = {
    "list": lambda: DATES,
    "numpy": lambda: np.array(DATES, "M8[D]"),
    "pandas": lambda: pd.Series(np.array(DATES, "M8[ns]")),
    "pandas with a zone": lambda: pd.Series(np.array(DATES, "M8[s]")).dt.tz_localize("UTC"),
    "pandas objects": lambda: pd.Series(DATES),
    "polars": lambda: pl.Series(DATES),
    "polars with a zone": lambda: pl.Series(DATES).cast(pl.Datetime("ms", "UTC")),
    "pyarrow": lambda: pa.array(DATES),
}


def to_dates(column: Any) -> list[date | None]:
    cells = column.to_pylist() if isinstance(column, pa.Array) else list(column)
    return [None if pd.isna(cell) else pd.Timestamp(cell).date() for cell in cells]


@pytest.mark.parametrize("name", CONTAINERS)
def test_placeholders_are_repaired_alike_in_every_container(name: str) -> None:
    column = CONTAINERS[name]()
    repaired = sampcorr.repair(column).values
    assert type(repaired) is type(column)
    assert getattr(repaired, "dtype", None) == getattr(column, "dtype", None)
    *unchanged, imputed, open_end = to_dates(repaired)
    assert unchanged == TRUE_DATES and open_end is None
    assert imputed is not None and min(TRUE_DATES) <= imputed <= max(TRUE_DATES)
    assert imputed == sampcorr.repair(DATES).values[-2]


@pytest.mark.parametrize("name", ["pandas", "polars", "pyarrow"])
def test_whole_frame_includes_dates(name: str) -> None:
    create_frame: Any = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[name]
    frame = create_frame({"x": np.arange(len(DATES)) % 7.0, "born": CONTAINERS[name]()})
    assert sorted(np.asarray(sampcorr.repair(frame).changes["row"])) == [200, 201]


def test_unchanged_timestamps_keep_their_nanoseconds() -> None:
    times = np.array(DATES, "M8[ns]") + np.timedelta64(123_456_789, "ns")
    assert (sampcorr.repair(times).values[:-2] == times[:-2]).all()


def test_ambiguous_dates_are_an_error() -> None:
    with pytest.raises(ValueError, match=r"day or their month first.*to_datetime"):
        sampcorr.repair(["01/02/2024", "01/03/2024"])

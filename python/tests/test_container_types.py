"""Column types and labels that need conversions of their own are preserved by every action."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import generate_damaged_ages

import sampcorr

ACTIONS = ["append", "replace", "blank", "drop", "weight"]
AGES = generate_damaged_ages()
SITES = ["north", "south", "a label that is too long to be inlined"] * (len(AGES) // 3)


def repair_values(data, *args, **options):
    return sampcorr.repair(data, *args, shape="unimodal", **options).values


@pytest.mark.parametrize("action", ["replace", "blank", "drop"])
@pytest.mark.parametrize(
    "dtype",
    [pl.Enum([str(age) for age in range(120, 0, -1)]), pl.Categorical, pl.Int128, pl.UInt128],
    ids=["Enum", "Categorical", "Int128", "UInt128"],
)
def test_polars_dtype_is_preserved(dtype, action):
    column = pl.Series("age", [None, *AGES.tolist()])
    repaired = repair_values(column.cast(pl.String).cast(dtype), action=action)
    assert repaired.dtype == dtype
    assert repaired.cast(pl.String).equals(repair_values(column, action=action).cast(pl.String))


def test_enum_gains_only_the_imputed_values_that_it_lacks():
    labels = pl.Series(AGES[AGES != 43]).cast(pl.String)
    categories = labels.unique(maintain_order=True).to_list()
    repaired = repair_values(labels.cast(pl.Enum(categories)), fix="all")
    new_categories = sorted(set(repaired.to_list()) - set(categories))
    assert repaired.dtype.categories.to_list() == categories + new_categories
    assert "43" in new_categories


def test_unrepaired_128_bit_integer_is_exact():
    large = 2**127 - 1
    column = pl.Series([*AGES.tolist(), large], dtype=pl.Int128)
    repaired = repair_values(column, keep=float(large))
    assert repaired[-1] == large and 120 not in repaired and column[:-1].to_list() == AGES.tolist()


def test_128_bit_group_labels_are_exact():
    labels = [2**100, 2**100 + 1]
    by = pl.Series(labels * (len(AGES) // 2), dtype=pl.Int128)
    assert [result.group for result in sampcorr.check(AGES, by=by).results] == [*map(str, labels)]


@pytest.mark.parametrize("action", ACTIONS)
def test_lazy_frame_is_collected_once(action):
    frame, calls = pl.DataFrame({"site": SITES, "age": AGES}), []
    query = frame.lazy().map_batches(lambda batch: calls.append(1) or batch)
    repaired = repair_values(query, "age", by="site", action=action)
    assert isinstance(repaired, pl.LazyFrame)
    assert repaired.collect().equals(repair_values(frame, "age", by="site", action=action))
    assert len(calls) == 1


def build_text_table(text_type, is_frequency_table):
    values, counts = np.unique(AGES[AGES != 43], return_counts=True)
    numbers = {"age": values, "n": counts} if is_frequency_table else {"age": AGES}
    sites = SITES[: len(numbers["age"])]
    return pa.table(
        numbers
        | {
            "age": pa.array(numbers["age"].astype(str).tolist(), text_type),
            "site": pa.array(sites, text_type),
            "list": pa.array([[site] for site in sites], pa.large_list(text_type)),
            "struct": pa.array([(site,) for site in sites], pa.struct([("site", text_type)])),
            "map": pa.array([[(1, site)] for site in sites], pa.map_(pa.int8(), text_type)),
        }
    )


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("counts", [None, "n"])
def test_arrow_string_views_are_preserved(counts, action):
    table, plain_table = (build_text_table(it, counts) for it in (pa.string_view(), pa.string()))
    options = {"counts": counts, "action": action, "fix": "all"}
    repaired = repair_values(table, "age", **options)
    assert repaired.schema.types[: table.num_columns] == table.schema.types
    assert repaired.to_pydict() == repair_values(plain_table, "age", **options).to_pydict()


@pytest.mark.parametrize("action", ACTIONS)
def test_multi_index_columns_raise_no_warning(action):
    frame = pd.DataFrame({("person", "site"): SITES, ("person", "age"): AGES, ("id", ""): 0})
    frame.columns.names = ["section", "item"]
    with warnings.catch_warnings(action="error"):
        repaired = repair_values(frame, ("person", "age"), action=action)
    suffixes = {"append": ["repaired"], "weight": ["weight"]}.get(action, [])
    assert list(repaired) == [*frame, *(("person", f"age_{suffix}") for suffix in suffixes)]
    assert repaired.columns.names == frame.columns.names


def test_appended_multi_index_label_is_unique():
    frame = pd.DataFrame({("age", ""): AGES})
    for _ in range(2):
        frame = repair_values(frame, ("age", ""))
    assert list(frame) == [("age", ""), ("age_repaired", ""), ("age_repaired_2", "")]

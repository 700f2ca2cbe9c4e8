"""Data frames, groups and frequency tables, compared with the command on the same rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import generate_damaged_ages

import sampcorr

CONVERTERS = {
    "pandas": lambda frame: frame.to_pandas(),
    "pandas arrow": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    "polars": lambda frame: frame,
    "arrow": lambda frame: frame.to_arrow(),
    "batch": lambda frame: frame.to_arrow().to_batches()[0],
}


def build_people_frame():
    ages = generate_damaged_ages()
    sites = np.where(np.arange(len(ages)) % 3, "north", "south")
    ages += 20 * (sites == "north")
    return pl.DataFrame({"id": np.arange(len(ages)), "site": sites, "Age": ages})


def build_frequency_table():
    """Returns a frequency table with a deficit at 58."""
    table = build_people_frame().group_by("site", "Age").len("n").sort("site", "Age")
    return table.filter(pl.col("Age") != 58).with_columns(note=pl.lit("seen"))


def to_polars(frame):
    return pl.from_pandas(frame) if isinstance(frame, pd.DataFrame) else pl.DataFrame(frame)


@pytest.mark.parametrize("action", ["append", "replace", "blank", "drop", "weight"])
@pytest.mark.parametrize("container", CONVERTERS)
@pytest.mark.parametrize(
    ("build_frame", "extra"),
    [(build_people_frame, {}), (build_frequency_table, {"counts": "n", "fix": "all"})],
)
def test_frame_repair_matches_the_command(build_frame, extra, container, action, command):
    options = {"shape": "unimodal", "by": "site", "action": action, **extra}
    build_frame().write_csv(command.directory / "in.csv")
    flags = [f"--{name}={value}" for name, value in options.items()]
    expected_report = command.run_json("repair", "in.csv", "-c", "age", *flags, "-o", "out.csv")
    expected = pl.read_csv(command.directory / "out.csv", infer_schema_length=None)

    frame = CONVERTERS[container](build_frame())
    result = sampcorr.repair(frame, "age", **options)
    assert type(result.values) is type(frame) and to_polars(frame).equals(build_frame())
    assert result.report.to_dict() == expected_report
    repaired = to_polars(result.values)
    assert repaired.columns == expected.columns
    for name in expected.columns:
        cells = expected[name].to_list()
        is_rounded = name.endswith("_weight")
        assert repaired[name].to_list() == (pytest.approx(cells, 1e-5) if is_rounded else cells)


@pytest.mark.parametrize(
    ("build_frame", "counts"), [(build_people_frame, None), (build_frequency_table, "n")]
)
def test_apply_defaults_to_the_fitted_columns(build_frame, counts):
    frame = build_frame().select(pl.col("site").rank("dense"), pl.exclude("site"))
    options = {"shape": "unimodal", "by": "site", "counts": counts}
    applied = sampcorr.fit(frame, "Age", **options).apply(frame, seed=0).values
    assert applied.equals(sampcorr.repair(frame, "Age", **options).values)


def test_columns_given_one_by_one_are_a_build_frame():
    table, options = (
        build_frequency_table(),
        {"shape": "unimodal", "fix": "all", "action": "replace"},
    )
    from_frame = sampcorr.repair(table, "Age", by="site", counts="n", **options).values
    from_columns = sampcorr.repair(
        table["Age"].to_numpy(), by=table["site"].to_list(), counts=table["n"], **options
    )
    assert len(from_frame) > len(table) and from_columns.counts.sum() == table["n"].sum()
    assert (from_columns.values.tolist(), from_columns.by) == (
        from_frame["Age"].to_list(),
        from_frame["site"].to_list(),
    )
    assert from_columns.counts.equals(from_frame["n"])


@pytest.mark.parametrize(
    "labels",
    [["a", "b", None], [1, 2, None], [True, False, None], [0.5, 2.0, None]],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_groups_have_the_same_labels_in_every_container(labels, ages):
    by = labels * (len(ages) // 3)
    series = pd.Series(by, dtype=object)
    containers = (by, series, series.astype("category"), series.convert_dtypes(), pl.Series(by))
    models = {
        sampcorr.fit(ages, shape="unimodal", by=by).to_json() for by in (*containers, pa.array(by))
    }
    assert len(models) == 1


def test_groups_accept_dates(ages):
    days = np.datetime64("2026-03-01") + np.arange(len(ages)) % 2
    for by in (days, pd.Series(days), pd.Series(days).dt.tz_localize("UTC"), pl.Series(days)):
        groups = [result.group for result in sampcorr.check(ages, by=by).results]
        assert [group[:10] for group in groups] == ["2026-03-01", "2026-03-02"]


def test_check_covers_numeric_columns_except_identifiers():
    frame = (
        build_people_frame()
        .with_columns(noise=np.random.default_rng(0).poisson(4, 6000))
        .to_pandas()
    )
    frame["odd"] = [object()] * len(frame)
    report = sampcorr.check(frame)
    assert [(r.column, r.consistent) for r in report.results] == [("Age", False), ("noise", True)]
    assert not report.consistent and report.skipped[0].column == "id"
    assert len(sampcorr.check(frame, ["id", "noise"]).results) == 2


def test_pandas_keeps_its_index_and_labels(ages):
    frame = pd.DataFrame({1: ages, 0: 0.5}, index=[f"row {i // 2}" for i in range(len(ages))])
    repaired = sampcorr.repair(frame, 1, shape="unimodal").values
    assert list(repaired.columns) == [1, 0, "1_repaired"] and repaired.index.equals(frame.index)
    repaired.iloc[0, 0] = -1
    assert frame.iloc[0, 0] == ages[0]


def test_arrow_keeps_its_metadata(ages):
    schema = pa.schema([pa.field("x", pa.int64(), False, {"unit": "years"})], {"wave": "2"})
    table = pa.table([ages], schema)
    replaced = sampcorr.repair(table, shape="unimodal", action="replace").values
    assert replaced.schema.equals(schema, check_metadata=True)
    assert sampcorr.repair(table, shape="unimodal", action="blank").values.field("x").nullable


def test_check_accepts_an_arrow_stream():
    reader = build_people_frame().to_arrow().to_reader(max_chunksize=1000)
    assert sampcorr.check(reader, "Age").rows == 6000


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "choose one of id and Age with column="),
        ({"column": "agee"}, ValueError, "its numeric columns are id and Age"),
        ({"column": 2}, ValueError, "no column labelled 2"),
        ({"column": "site"}, ValueError, "nor is any other cell"),
        ({"column": "Age", "by": "Age"}, ValueError, "given twice"),
        ({"column": "Age", "by": np.array([1, 2])}, TypeError, "the name of one column"),
    ],
)
def test_invalid_column_selection_raises(options, error, message):
    with pytest.raises(error, match=message):
        sampcorr.repair(build_people_frame(), shape="unimodal", **options)

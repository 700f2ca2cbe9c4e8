"""Spark, with executors in other processes, compared with the same rows in memory."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import generate_damaged_ages, generate_damaged_lengths
from pyspark.sql import functions as sql
from test_tables import CODES, generate_table

import sampcorr
import sampcorr.spark
from sampcorr.spark import _counting

SPECIAL_NAME = "age.in `years`"
ROW_COUNT = 6000


@pytest.fixture(scope="module")
def table():
    ids = np.arange(ROW_COUNT)
    sites = pa.array(np.where(ids % 3, "north", "south"), mask=ids % 7 == 0)
    ages = pa.array(generate_damaged_ages(), pa.int16(), mask=ids % 50 == 0)
    others = {"fee": [Decimal("1.50")] * ROW_COUNT, "tags": [["a", None]] * ROW_COUNT}
    return pa.table({"id": ids, "site": sites, SPECIAL_NAME: ages, **others})


@pytest.fixture(scope="module")
def df(spark, table):
    age = sql.col("`age.in ``years```").alias(SPECIAL_NAME, metadata={"unit": "years"})
    return spark.createDataFrame(table).withColumn(SPECIAL_NAME, age).repartition(3).cache()


def collect_rows(df):
    return df.toArrow().sort_by("id").to_pylist()


def generate_survey(row_count):
    """Returns correlated columns of many types, with codes in `height`, `mass` and `visits`."""
    rng = np.random.default_rng(1)
    is_tall, region = rng.random(row_count) < 0.5, rng.integers(3, size=row_count)
    height = rng.normal(160 + 12 * is_tall + 3 * region, 5)
    mass = rng.normal(0.8 * height - 60, 4).round(1)

    def insert_code(values, code):
        return np.where(rng.random(row_count) < 0.04, code, values)

    return pa.table(
        {
            "id": np.arange(row_count),
            "is_tall": is_tall,
            "region": pa.array(np.array(["N", "S", "W"])[region], mask=np.arange(row_count) < 40),
            "tags": [["a"]] * row_count,
            "day": pa.array(rng.integers(18_000, 19_000, row_count, np.int32), pa.date32()),
            "height": insert_code(height.round(), 999).astype(np.int16),
            "mass": insert_code(mass, -9).astype(np.float32),
            "visits": insert_code(rng.poisson(3, row_count), 99),
            "sampling_weight": rng.uniform(0.5, 1.5, row_count).round(3) * (1 + 2 * is_tall),
        }
    )


def assert_matches_the_command(spark, command, table, arguments, options):
    """Returns the model of the shuffled rows, after comparing it and its repair with a file's."""
    path = command.directory / "input.parquet"
    pq.write_table(table, path)
    command("fit", path, *arguments, "-o", "model.json")
    command("repair", path, *arguments, "-o", "output.parquet")
    shuffled = spark.read.parquet(str(path)).repartition(3)
    model = sampcorr.spark.fit(shuffled, id="id", **options)
    assert model.to_json() == (command.directory / "model.json").read_text()
    repaired = sampcorr.spark.apply(model, shuffled, id="id", seed=0)
    assert collect_rows(repaired) == pq.read_table(command.directory / "output.parquet").to_pylist()
    return model


def test_whole_table_with_predictors_matches_the_command(spark, command):
    # The row sample holds fewer rows than this.
    model = assert_matches_the_command(spark, command, generate_survey(34_000), [], {})
    results = {result["column"]: result for result in model.report.to_dict()["results"]}
    assert {"is_tall", "region", "mass"} <= {it["column"] for it in results["height"]["predictors"]}


def test_rules_groups_and_named_predictors_match_the_command(spark, command):
    rules = command.directory / "rules.toml"
    rules.write_text("[columns.mass]\nsentinel = [-9]\n[columns.visits]\nnot_applicable = [99]\n")
    arguments = ["--rules", rules, "--by", "region", "--predictors", "height"]
    options = {"rules": rules, "by": "region", "predictors": "height"}
    model = assert_matches_the_command(spark, command, generate_survey(2000), arguments, options)
    df = spark.createDataFrame(generate_survey(100).drop_columns("height"))
    with pytest.raises(ValueError, match="height"):
        sampcorr.spark.apply(model, df)
    marginal = sampcorr.spark.apply(model, df, predictors="none", force=True)
    assert marginal.columns == [*df.columns, "mass_repaired", "visits_repaired"]
    assert marginal.filter("mass_repaired < 0").isEmpty()


@pytest.mark.parametrize("predictors", ["is_tall", "none"])
def test_weights_match_the_command(spark, command, predictors):
    table = generate_survey(2000).select(["id", "is_tall", "height", "sampling_weight"])
    # Few distinct rows must not make Spark aggregate them without their weights.
    table = table.set_column(3, "sampling_weight", [np.where(table["is_tall"], 3.5, 1)])
    arguments = ["-c", "height", "--weights", "sampling_weight", "--predictors", predictors]
    options = {"column": "height", "weights": "sampling_weight", "predictors": predictors}
    model = assert_matches_the_command(spark, command, table, arguments, options)
    assert model.to_json() != sampcorr.fit(table, "height", predictors=predictors).to_json()


@pytest.mark.parametrize("max_collected_row_count", [10, 1000])
def test_aggregated_rows_give_the_model_of_all_rows(spark, monkeypatch, max_collected_row_count):
    ages = generate_damaged_ages().astype(float)
    ages[:3] = np.nan, np.inf, -0.0
    rows = np.arange(ROW_COUNT)
    table = pa.table({"site": np.where(rows % 3, "a", "A"), "age": pa.array(ages, mask=rows == 9)})
    df = spark.createDataFrame(table).withColumn("site", sql.collate("site", "UTF8_LCASE"))
    monkeypatch.setattr(_counting, "_MAX_COLLECTED_ROW_COUNT", max_collected_row_count)
    if max_collected_row_count == 1000:
        # No row may pass through an executor's Python process.
        monkeypatch.delattr(_counting, "_sketch_partition")
    options = {"shape": "unimodal", "by": "site"}
    model, expected = sampcorr.spark.fit(df, **options), sampcorr.fit(table, **options)
    assert model.to_json() == expected.to_json()


def test_placeholder_dates_match_the_in_memory_model(spark):
    rows = np.arange(2000)
    offsets = np.random.default_rng(0).normal(0, 400, len(rows)).astype(int)
    days = np.where(rows % 20, np.datetime64("2015-06-01") + offsets, np.datetime64("1900-01-01"))
    times = pa.array(days.astype("M8[us]") + 10**6 * rows * (rows % 20 > 0), pa.timestamp("us"))
    table = pa.table({"id": rows, "day": days, "time": times.cast(pa.timestamp("us", "UTC"))})
    repaired = sampcorr.spark.repair(spark.createDataFrame(table), id="id", predictors="none")
    expected = sampcorr.fit(table, predictors="none").apply(table, seed=0).values
    assert collect_rows(repaired) == expected.to_pylist()
    assert repaired.filter("year(day_repaired) < 2000 or year(time_repaired) < 2000").isEmpty()


def test_repair_preserves_the_order_of_the_rows(df):
    repaired = sampcorr.spark.repair(df.orderBy(sql.desc("id")), SPECIAL_NAME, sentinel=120)
    assert repaired.toArrow()["id"].to_pylist() == list(reversed(range(ROW_COUNT)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_model_matches_the_command_after_bin_refinement(spark, command, dtype):
    path = command.directory / "lengths.parquet"
    pq.write_table(pa.table({"x": generate_damaged_lengths(200_000).astype(dtype)}), path)
    command("fit", path, "--shape", "unimodal", "-o", "model.json")
    model = sampcorr.spark.fit(spark.read.parquet(str(path)).repartition(5), shape="unimodal")
    assert model.to_json() == (command.directory / "model.json").read_text()
    assert (12.3456, 12.3456) in [(f.from_, f.to) for f in model.report.findings]
    assert spark.sparkContext.master.startswith("local-cluster")


@pytest.mark.parametrize("action", ["append", "replace", "blank", "drop", "weight"])
def test_repair_with_ids_matches_the_in_memory_repair(df, table, action):
    options = {"shape": "unimodal", "by": "site", "seed": 4, "sentinel": 120}
    expected = sampcorr.repair(table, SPECIAL_NAME, action=action, **options).values
    if action == "append":
        repaired = sampcorr.spark.repair(df, SPECIAL_NAME, id="id", **options)
    else:
        model = sampcorr.fit(table, SPECIAL_NAME, **options)
        repaired = sampcorr.spark.apply(model, df.repartition(2), id="id", action=action, seed=4)
    assert collect_rows(repaired) == expected.to_pylist()
    assert repaired.dtypes[:5] == df.dtypes and repaired.schema[SPECIAL_NAME].metadata == {
        "unit": "years"
    }


@pytest.mark.parametrize("action", ["append", "drop"])
def test_repair_of_several_columns_matches_the_in_memory_repair(spark, action):
    table = pa.Table.from_pandas(generate_table())
    options = {"columns": ["height", "pulse"], "by": ["site", "wave"], "action": action, **CODES}
    repaired = sampcorr.spark.repair(spark.createDataFrame(table), id="id", **options)
    assert collect_rows(repaired) == sampcorr.repair(table, **options).values.to_pylist()


def test_without_ids_partitions_and_calls_have_independent_draws(spark, table, caplog):
    model = sampcorr.fit(table[SPECIAL_NAME], shape="unimodal", sentinel=120)
    codes = spark.range(200, numPartitions=2).withColumn("values", sql.lit(120))

    def collect_draws(df):
        return [row["values_repaired"] for row in collect_rows(df)]

    with caplog.at_level("INFO", "sampcorr.spark"):
        repaired = sampcorr.spark.apply(model, codes)
    draws, [seed] = collect_draws(repaired), caplog.records[-1].args
    assert repaired.columns == ["id", "values", "values_repaired"]
    assert draws[:100] != draws[100:] and max(draws) < 80
    assert draws == collect_draws(repaired) == collect_draws(repaired.coalesce(1))
    assert draws == collect_draws(sampcorr.spark.apply(model, codes, seed=seed))
    assert draws != collect_draws(sampcorr.spark.apply(model, codes))
    coalesced = collect_draws(sampcorr.spark.apply(model, codes.coalesce(1)))
    assert coalesced[:100] != coalesced[100:]


def test_apply_tests_all_partitions_together(spark, table):
    model = sampcorr.fit(table[SPECIAL_NAME], shape="unimodal")
    ages = spark.createDataFrame(pa.table({"values": generate_damaged_ages(seed=1)}))
    assert sampcorr.spark.apply(model, ages.repartitionByRange(3, "values")).count() == ROW_COUNT
    recoded = ages.replace(120, 9999)
    with pytest.raises(sampcorr.Refused, match=r"9999.*force=True"):
        sampcorr.spark.apply(model, recoded)
    assert sampcorr.spark.apply(model, recoded, force=True).count() == ROW_COUNT


def test_check_covers_every_numeric_column(df, table):
    assert sampcorr.spark.check(df, id="id").to_dict() == sampcorr.check(table).to_dict()


def test_frequency_table_matches_the_in_memory_repair(spark, table):
    counts = table.group_by(SPECIAL_NAME).aggregate([([], "count_all")]).sort_by(SPECIAL_NAME)
    options = {"shape": "unimodal", "counts": "count_all"}
    repaired = sampcorr.spark.repair(spark.createDataFrame(counts), SPECIAL_NAME, **options)
    assert (
        repaired.toArrow().to_pylist()
        == sampcorr.repair(counts, SPECIAL_NAME, **options).values.to_pylist()
    )


def test_errors_are_raised_on_the_driver(df):
    for options, error, message in [
        ({"column": "agee"}, ValueError, "its numeric columns are"),
        ({"column": "site"}, TypeError, "cast it to a number"),
        ({"column": SPECIAL_NAME, "id": "fee"}, TypeError, "ids must be"),
        ({"column": SPECIAL_NAME, "action": "unknown"}, ValueError, "action must be"),
        ({"column": SPECIAL_NAME, "shape": "uniform", "fix": "all"}, sampcorr.Refused, "wrong"),
    ]:
        with pytest.raises(error, match=message):
            sampcorr.spark.repair(df, **{"shape": "unimodal", **options})
    with pytest.raises(ValueError, match="no numbers"):
        sampcorr.spark.fit(df.limit(0), SPECIAL_NAME, shape="unimodal")

"""Benchmarks of a Spark repair by row count and executor count.

The peer is Spark SQL, which computes a histogram with `groupBy` and changes the column with one
expression, but detects nothing. The step passes the column through one Python UDF, unchanged.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

import sampcorr.spark
from harness import DATA_DIRECTORY, time_call
from numpy_repair import generate_damaged_column
from results import Benchmark, Category, Row, Step
from spark_cluster import start_local_cluster

FILE_COUNT = 4
COLUMNS = (("integers", 10**6), ("integers", 10**7), ("floats", 10**7))


def write_partitions(kind: str, row_count: int, directory: Path) -> None:
    """Writes a column as Parquet files."""
    directory.mkdir()
    table = pa.table({"x": generate_damaged_column(kind, row_count)})
    partition_size = row_count // FILE_COUNT
    for index in range(FILE_COUNT):
        partition = table.slice(index * partition_size, partition_size)
        pq.write_table(partition, directory / f"{index}.parquet")


def evaluate_frame(df: DataFrame) -> None:
    df.write.format("noop").mode("overwrite").save()


def run_sampcorr(df: DataFrame) -> None:
    evaluate_frame(sampcorr.spark.repair(df, shape="unimodal"))


def run_spark_sql(df: DataFrame) -> None:
    df.groupBy(sql.floor("x")).count().collect()
    repaired = sql.when(df.x > 900, sql.randn() * 9 + 170).otherwise(df.x)
    evaluate_frame(df.withColumn("new", repaired))


def run_identity_udf(df: DataFrame) -> None:
    def copy_batches(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        return batches

    function = sql.arrow_udf(copy_batches, df.schema["x"].dataType)  # type: ignore[attr-defined]
    evaluate_frame(df.withColumn("new", function("x")))


def benchmark_cluster(executor_count: int) -> Iterator[Row]:
    jobs = (run_sampcorr, run_spark_sql, run_identity_udf)
    executors = f"{executor_count} executor{'s' * (executor_count > 1)}"
    with (
        tempfile.TemporaryDirectory(dir=DATA_DIRECTORY) as input_directory,
        start_local_cluster(executor_count, DATA_DIRECTORY) as spark,
    ):
        for index, (kind, row_count) in enumerate(COLUMNS):
            table_directory = Path(input_directory, str(index))
            write_partitions(kind, row_count, table_directory)
            df = spark.read.parquet(str(table_directory))
            # Start the Python workers, and let the JVM compile each job's code.
            for job in jobs:
                job(df)
            seconds, peer_seconds, step_seconds = (
                time_call(partial(job, df), 1, 0) for job in jobs
            )
            yield Row(
                f"Spark: repair, {row_count:,} {kind}, {executors}",
                seconds,
                "Spark SQL",
                peer_seconds,
                Step("an identity UDF", step_seconds),
                category=Category.SPARK,
            )


def list_benchmarks() -> Iterator[Benchmark]:
    if not shutil.which("java"):
        print("skipped: Spark requires Java 17 or later", file=sys.stderr)
        return
    for executor_count in (1, 2):
        yield partial(benchmark_cluster, executor_count)

"""A local Spark cluster, for the tests and the benchmark."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession


@contextmanager
def start_local_cluster(executor_count: int, work_directory: Path) -> Iterator[SparkSession]:
    """Starts `executor_count` single-core executor processes on the loopback interface."""
    os.environ.update(
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="localhost",
        SPARK_LOCAL_DIRS=str(work_directory),
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
    )
    settings: dict[str, str | int | float | bool | None] = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": 4,
        "spark.sql.warehouse.dir": str(work_directory / "warehouse"),
        "spark.scheduler.minRegisteredResourcesRatio": 1.0,
    }
    builder = SparkSession.builder.master(f"local-cluster[{executor_count},1,1024]")
    with builder.config(map=settings).getOrCreate() as session:
        yield session

"""Fixtures: the command, damaged columns and a Spark session."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NoReturn

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]

# Selects this environment's `sampcorr` and `python`, whether or not it is activated.
os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]


def skip_unless_ci(reason: str) -> NoReturn:
    """Skips a test that lacks a tool or a shared file, or fails it under `CI=true`."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI=true")
    pytest.skip(reason)


class Command:
    """Runs `sampcorr` in a temporary directory."""

    def __init__(self, directory):
        self.directory = directory

    def __call__(self, *args):
        arguments = ["sampcorr", *map(str, args)]
        process = subprocess.run(arguments, cwd=self.directory, capture_output=True)
        assert process.returncode in (0, 1), process.stderr.decode()
        return process

    def run_json(self, *args):
        return json.loads(self(*args, "--json").stdout)


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path)


def generate_damaged_ages(row_count=6000, seed=0):
    """Returns integers with heaping on 5, and the code 120 in 5% of the rows."""
    rng = np.random.default_rng(seed)
    ages = np.rint(rng.normal(40, 7, row_count))
    ages = np.where(rng.random(row_count) < 0.3, 5 * np.rint(ages / 5), ages)
    return np.where(rng.random(row_count) < 0.05, 120, ages).astype(np.int64)


def generate_damaged_lengths(row_count=6000, seed=0):
    """Returns continuous values with the code -999 and a spike at 12.3456."""
    rng = np.random.default_rng(seed)
    uniforms = rng.random(row_count)
    return np.select(
        [uniforms < 0.03, uniforms < 0.06], [-999, 12.3456], rng.normal(10, 1.5, row_count)
    )


@pytest.fixture
def ages():
    return generate_damaged_ages()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """Starts one cluster for all tests, with two executor processes, on the loopback interface."""
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        skip_unless_ci("Spark needs Java 17 or later, and there is none on PATH")
    from spark_cluster import start_local_cluster

    with start_local_cluster(2, tmp_path_factory.mktemp("spark")) as session:
        yield session

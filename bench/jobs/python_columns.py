"""Benchmarks of Python's `repair`, `check`, `fit`, `apply` and `sample` against NumPy and SciPy."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import stats

import numpy_repair as peer
import sampcorr
from harness import Job, run_command, time_short_call
from results import Benchmark, Row, Step

CONSTRUCTOR_BY_CONTAINER: dict[str, Callable[[Any], Any]] = {
    "NumPy": np.asarray,
    "pandas": partial(pd.Series, copy=False),
    "Polars": pl.Series,
    "Arrow": pa.array,
}


def repair_with_sampcorr(data: Any, **options: Any) -> Any:
    return sampcorr.repair(data, shape="unimodal", **options).values


def repair_with_peer(constructor: Callable[[Any], Any], column: Any) -> Any:
    return constructor(peer.repair_column(np.asarray(column)))


def assert_repaired(column: Any) -> None:
    """Asserts that `column` follows the undamaged distribution."""
    values = np.asarray(column)[:100_000]
    assert values.min() > 100 and values.max() < 240, "a sentinel remains"
    jitter = np.random.default_rng(0).random(len(values)) - 0.5
    distance = stats.kstest(values + jitter, stats.norm(170, 9).cdf).statistic
    assert distance < 0.006 + 2 / len(values) ** 0.5, f"Kolmogorov distance is {distance}"


def measure_row(job: str, run_sampcorr: Job, run_peer: Job, step: Step) -> Row:
    seconds, peer_seconds = time_short_call(run_sampcorr), time_short_call(run_peer)
    return Row(f"Python: {job}", seconds, peer.PEER_NAME, peer_seconds, step)


def benchmark_repair(kind: str, row_count: int) -> Iterator[Row]:
    values, size = peer.generate_damaged_column(kind, row_count), f"{row_count:,} {kind}"
    copy = Step("copy", time_short_call(values.copy), is_shared=True)
    for container, constructor in CONSTRUCTOR_BY_CONTAINER.items():
        run_sampcorr = partial(repair_with_sampcorr, constructor(values))
        run_peer = partial(repair_with_peer, constructor, constructor(values))
        assert_repaired(run_sampcorr())
        assert_repaired(run_peer())
        yield measure_row(f"repair, {container}, {size}", run_sampcorr, run_peer, copy)

    run_sampcorr = partial(repair_with_sampcorr, values)
    run_peer = partial(peer.repair_column, values, peer.fit_simplified_plan)
    assert_repaired(run_peer())
    row = measure_row(f"repair, NumPy, {size}, simplified peer", run_sampcorr, run_peer, copy)
    yield replace(row, is_comparable=False)


def benchmark_model(kind: str, row_count: int) -> Iterator[Row]:
    values = peer.generate_damaged_column(kind, row_count)
    read = Step("read", time_short_call(values.max), is_shared=True)
    copy = Step("copy", time_short_call(values.copy), is_shared=True)
    fit_model = partial(sampcorr.fit, values, shape="unimodal")
    fit_plan = partial(peer.fit_plan, values)
    model, (plan, _) = fit_model(), fit_plan()
    for job, run_sampcorr, run_peer, step in (
        ("check", lambda: sampcorr.check(values).consistent, fit_plan, read),
        ("fit", fit_model, fit_plan, read),
        # `apply` gets the fitted values, which pass its test against the model.
        ("apply", partial(model.apply, values), partial(plan.repair_values, values), copy),
        (
            "sample",
            partial(model.sample, row_count, 0),
            partial(plan.sample_values, row_count),
            replace(copy, is_shared=False),
        ),
    ):
        yield measure_row(f"{job}, {row_count:,} {kind}", run_sampcorr, run_peer, step)


def benchmark_list(row_count: int) -> Iterator[Row]:
    values = peer.generate_damaged_column("integers", row_count).tolist()
    # The step is not shared, because sampcorr reads a list without `np.array`.
    conversion_seconds = time_short_call(lambda: (np.array(values), values.copy()))
    yield measure_row(
        f"repair, list, {row_count:,} integers",
        partial(repair_with_sampcorr, values),
        partial(repair_with_peer, np.ndarray.tolist, values),
        Step("`np.array` and a list copy", conversion_seconds),
    )


def benchmark_groups(row_count: int) -> Iterator[Row]:
    values = peer.generate_damaged_column("integers", row_count)
    sites = pd.Series(np.arange(row_count) % 100).map("site {}".format)
    frame = pd.DataFrame({"height": values, "site": sites})

    def run_peer() -> Any:
        groups = frame.groupby("site", sort=False)["height"]
        return frame.assign(
            new=groups.transform(lambda group: peer.repair_column(group.to_numpy()))
        )

    yield measure_row(
        f"repair, pandas frame, {row_count:,} integers in 100 groups",
        partial(repair_with_sampcorr, frame, by="site"),
        run_peer,
        Step("copy", time_short_call(values.copy), is_shared=True),
    )


def benchmark_startup() -> Iterator[Row]:
    def time_python(*args: str) -> float:
        return time_short_call(partial(run_command, sys.executable, *args))

    yield Row(
        "Python: `python -m sampcorr --version`",
        time_python("-m", "sampcorr", "--version"),
        "`import numpy`",
        time_python("-c", "import numpy"),
        Step("Python startup", time_python("-c", ""), is_shared=True),
        is_comparable=False,
    )


def list_benchmarks() -> Iterator[Benchmark]:
    for row_count in (1000, 10**5, 10**7):
        for kind in ("integers", "floats"):
            yield partial(benchmark_repair, kind, row_count)
            yield partial(benchmark_model, kind, row_count)
    yield partial(benchmark_list, 10**6)
    yield partial(benchmark_groups, 10**6)
    yield benchmark_startup

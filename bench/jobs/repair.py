"""Benchmarks of the library's in-memory repair, on one thread, against NumPy and SciPy."""

from collections.abc import Iterator
from functools import partial

import numpy_repair as peer
from harness import DATA_DIRECTORY, time_call, time_library
from results import Benchmark, Row, Step


def benchmark_column(kind: str, row_count: int) -> Iterator[Row]:
    values, input_path = (
        peer.generate_damaged_column(kind, row_count),
        DATA_DIRECTORY / "column.f64",
    )
    values.astype("<f8").tofile(input_path)
    plan, _ = peer.fit_plan(values)
    read = Step("read", time_call(values.max), is_shared=True)
    identity_plan = Step("identity plan", time_library("bench-repair", "copy", input_path))
    for job, run_peer, step in (
        ("check", partial(peer.fit_plan, values), read),
        ("repair", partial(peer.repair_column, values), identity_plan),
        ("apply", partial(plan.repair_values, values), identity_plan),
        ("sample", partial(plan.sample_values, row_count), Step("copy", time_call(values.copy))),
    ):
        seconds = time_library("bench-repair", job, input_path)
        label = f"library: {job}, {row_count:,} {kind}"
        yield Row(label, seconds, peer.PEER_NAME, time_call(run_peer), step)
    input_path.unlink()


def list_benchmarks() -> Iterator[Benchmark]:
    for row_count in (1000, 10**5, 10**7):
        for kind in ("integers", "floats"):
            yield partial(benchmark_column, kind, row_count)

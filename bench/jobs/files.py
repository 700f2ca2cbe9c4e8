"""Benchmarks of the commands on delimited text against Polars' streaming engine.

Polars does less work than sampcorr: it counts each value, then replaces a given sentinel with the
mode. Unless a row says otherwise it runs in this process, so its startup is not timed.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import IO, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats.sampling import DiscreteAliasUrn

from harness import (
    DATA_DIRECTORY,
    SAMPCORR,
    measure_peak_megabytes,
    run_command,
    run_sampcorr,
    time_call,
    time_library,
    time_process_start,
    time_writing,
)
from results import Benchmark, Category, Row, Step

TableGenerator = Callable[[np.random.Generator, int], pl.DataFrame]
GroupKeys = tuple[tuple[str, ...], ...]

ROW_COUNT = 10_000_000
SENTINEL = 999
MAX_MEGABYTES = 64
OUTPUT_PATH = DATA_DIRECTORY / "repaired.csv"
MODEL_PATH = DATA_DIRECTORY / "pulse.json"
# The codec for each suffix, and the compression level that sampcorr uses.
CODEC_BY_SUFFIX: dict[str, tuple[Literal["uncompressed", "gzip", "zstd"], int | None]] = {
    ".gz": ("gzip", 2),
    ".zst": ("zstd", 1),
}
CITIES = ["Oslo", "Lima", "Nairobi", "Hanoi", "Quebec", "Perth", "Porto", "Tbilisi"]
NOTES = ["fine", 'said "no", twice', "moved, then left", "line one\nline two", "a, b and c"]


def insert_sentinels(values: NDArray[np.generic], rng: np.random.Generator) -> NDArray[np.generic]:
    """Replaces each of `values` by `SENTINEL` with probability 0.05."""
    return np.where(rng.random(len(values)) < 0.05, SENTINEL, values)


def sample_strings(choices: list[str], rng: np.random.Generator, row_count: int) -> pl.Series:
    return pl.Series(choices).gather(rng.integers(len(choices), size=row_count))


def generate_pulses(rng: np.random.Generator, row_count: int) -> NDArray[np.generic]:
    return insert_sentinels(rng.normal(72, 9, row_count).round().astype(int), rng)


def generate_survey(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "id": np.arange(row_count),
            "site": sample_strings([f"site{index}" for index in range(1000)], rng, row_count),
            "city": sample_strings(CITIES, rng, row_count),
            "pulse": generate_pulses(rng, row_count),
            "height": insert_sentinels(rng.normal(170, 7, row_count).round(1), rng),
            "weight": rng.lognormal(4.3, 0.15, row_count).round(2),
            "visits": insert_sentinels(rng.geometric(0.2, row_count) - 1, rng),
            "score": insert_sentinels(100 - rng.geometric(0.2, row_count), rng),
            "face": insert_sentinels(rng.integers(1, 21, row_count), rng),
        }
    )


def generate_float_table(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    level = pl.Series(insert_sentinels(rng.normal(0, 1, row_count), rng))
    return generate_survey(rng, row_count).select("id", "city", level=level, pulse="pulse")


def generate_wide_table(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    return pl.DataFrame({f"q{index}": generate_pulses(rng, row_count) for index in range(150)})


def generate_quoted_table(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    note = sample_strings(NOTES, rng, row_count)
    survey = generate_survey(rng, row_count)
    return survey.select("id", "city", note=note, height="height", face="face")


def generate_frequency_table(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    survey = generate_survey(rng, row_count)
    return survey.select("city", "height", people=rng.integers(1, 100, row_count))


def ensure_csv(generator: TableGenerator, row_count: int) -> Path:
    """Returns the path of the table from `generator`, and writes it if it does not exist."""
    path = DATA_DIRECTORY / f"{generator.__name__.removeprefix('generate_')}-{row_count}.csv"
    if not path.exists():
        temp_path, is_quoted = path.with_suffix(".tmp"), generator is generate_quoted_table
        frame = generator(np.random.default_rng(0), row_count)
        frame.write_csv(temp_path, quote_style="always" if is_quoted else "necessary")
        temp_path.rename(path)
    return path


def run_shell(script: str, *args: object) -> None:
    run_command("sh", "-c", script, "sh", *args)


@cache
def measure_read(path: Path) -> Step:
    """Times reading the two halves of `path` in parallel."""
    block_count = path.stat().st_size // 2**19 + 1
    read_half = 'dd if="$1" of=/dev/null bs=256k count="$2" skip={} 2>/dev/null'
    script = f"{read_half.format(0)} & {read_half.format(block_count)}; wait"
    return Step("read", time_call(partial(run_shell, script, path, block_count)), is_shared=True)


@cache
def measure_copy(path: Path, is_shared: bool = True) -> Step:
    seconds = time_writing(partial(run_command, "cp", path, OUTPUT_PATH), OUTPUT_PATH)
    return Step("cp", seconds, is_shared)


def count_with_polars(path: Path, keys: GroupKeys, as_text: bool) -> list[pl.DataFrame]:
    frame = pl.scan_csv(path, infer_schema=not as_text)
    return pl.collect_all([frame.group_by(*key).len() for key in keys], engine="streaming")


@cache
def time_polars_count(path: Path, keys: GroupKeys) -> float:
    """Returns the shorter of the times to count the cells as text and as numbers."""
    jobs = (partial(count_with_polars, path, keys, as_text) for as_text in (True, False))
    return min(time_call(job, 2) for job in jobs)


def measure_counting(
    name: str, args: list[object], keys: GroupKeys, max_megabytes: int = MAX_MEGABYTES
) -> Row:
    """Measures a command that only counts values. `args` start with its name and input path."""
    path = Path(str(args[1]))
    return Row(
        f"command: {args[0]}, CSV, {name}",
        time_call(partial(run_sampcorr, *args)),
        "Polars",
        time_polars_count(path, keys),
        measure_read(path),
        peak_megabytes=measure_peak_megabytes(*args),
        max_megabytes=max_megabytes,
    )


@dataclass(frozen=True)
class Case:
    """One column of one file, with 5% of its cells replaced by `SENTINEL`."""

    name: str
    path: Path
    column: str
    shape: str = "unimodal"
    by: str | None = None
    max_megabytes: int = MAX_MEGABYTES

    @property
    def keys(self) -> GroupKeys:
        return ((self.by, self.column) if self.by else (self.column,),)

    @property
    def args(self) -> list[object]:
        by_args = ["--by", self.by] if self.by else []
        return [self.path, "-c", self.column, "--shape", self.shape, *by_args]

    @property
    def is_sentinel(self) -> pl.Expr:
        return (pl.col(self.column) == str(SENTINEL)) | (pl.col(self.column) == f"{SENTINEL}.0")

    def measure_check(self) -> Row:
        return measure_counting(self.name, ["check", *self.args], self.keys, self.max_megabytes)

    def measure_repair(self, action: str, output_path: Path = OUTPUT_PATH) -> Row:
        args = ["repair", *self.args, "--action", action, "-o", output_path]
        run_peer = partial(self.repair_with_polars, action, output_path)
        return self.measure_rewrite(f"{action}, CSV, {self.name}", args, run_peer, output_path)

    def measure_rewrite(
        self, job: str, args: list[object], run_peer: Callable[[], None], output_path: Path
    ) -> Row:
        """Measures `repair` or `apply` with `args`, after checking how many rows it changes."""
        results = json.loads(run_sampcorr(*args, "--json"))["results"]
        output_path.unlink()
        changed_count = sum(result["rows_changed"] for result in results)
        fraction = changed_count / sum(result["rows"] for result in results)
        assert 0.03 < fraction < 0.07, f"{args} changed {fraction:.1%} of the rows, expected 5%"
        return Row(
            f"command: {job}",
            peak_megabytes=measure_peak_megabytes(*args),
            max_megabytes=self.max_megabytes,
            seconds=time_writing(partial(run_sampcorr, *args), output_path),
            peer="Polars",
            peer_seconds=time_writing(run_peer, output_path),
            step=measure_copy(self.path),
            category=Category.CSV_REPAIR,
        )

    def repair_with_polars(self, action: str, output_path: Path) -> None:
        [counts] = count_with_polars(self.path, self.keys, as_text=True)
        mode = counts.filter(~self.is_sentinel).top_k(1, by="len")[self.column][0]
        self.replace_with_polars(self.path, mode, action, output_path)

    def replace_with_polars(
        self, source: Path | IO[bytes], replacement: str, action: str, output_path: Path
    ) -> None:
        repaired = pl.when(self.is_sentinel).then(pl.lit(replacement)).otherwise(self.column)
        name = self.column if action == "replace" else f"{self.column}_repaired"
        frame = pl.scan_csv(source, infer_schema=False).with_columns(repaired.alias(name))
        codec, level = CODEC_BY_SUFFIX.get(output_path.suffix, ("uncompressed", None))
        frame.sink_csv(output_path, engine="streaming", compression=codec, compression_level=level)


def benchmark_column(case: Case, *actions: str) -> Iterator[Row]:
    yield case.measure_check()
    yield from map(case.measure_repair, actions)


def benchmark_all_columns(path: Path) -> Iterator[Row]:
    # sampcorr also reads the identifier column before it can skip it; Polars does not.
    keys = tuple((name,) for name in ("pulse", "height", "weight", "visits", "score", "face"))
    yield measure_counting("all columns", ["check", path], keys)


def benchmark_shapes(path: Path) -> Iterator[Row]:
    pmf_path = DATA_DIRECTORY / "die.csv"
    pmf_path.write_text("face,probability\n" + "".join(f"{face},0.05\n" for face in range(1, 21)))
    for shape, column in {
        "decreasing": "visits",
        "convex": "visits",
        "log-concave": "height",
        "normal": "height",
        f"pmf:{pmf_path}": "face",
    }.items():
        yield Case(shape.split(":")[0], path, column, shape).measure_check()


def benchmark_model(case: Case) -> Iterator[Row]:
    """`apply` reads the fitted file, which passes its test against the model."""
    yield measure_counting(case.name, ["fit", *case.args, "-o", MODEL_PATH], case.keys)

    def apply_with_polars(source: Path | IO[bytes] = case.path) -> None:
        case.replace_with_polars(source, "72", "append", OUTPUT_PATH)

    args = ["apply", MODEL_PATH, case.path, "-o", OUTPUT_PATH]
    yield case.measure_rewrite("apply, CSV", args, apply_with_polars, OUTPUT_PATH)

    def apply_with_polars_on_pipe() -> None:
        with subprocess.Popen(["cat", case.path], stdout=subprocess.PIPE) as cat:
            assert cat.stdout
            apply_with_polars(cat.stdout)

    script = 'cat "$1" | "$2" apply "$3" - -o "$4" >/dev/null'
    apply_on_pipe = partial(run_shell, script, case.path, SAMPCORR, MODEL_PATH, OUTPUT_PATH)
    pipe_seconds = time_call(partial(run_shell, 'cat "$1" | cat >/dev/null', case.path))
    yield Row(
        "command: apply, CSV on a pipe",
        time_writing(apply_on_pipe, OUTPUT_PATH),
        "Polars",
        time_writing(apply_with_polars_on_pipe, OUTPUT_PATH),
        Step("pipe", pipe_seconds, is_shared=True),
        category=Category.CSV_REPAIR,
    )

    [counts] = count_with_polars(case.path, case.keys, as_text=False)
    values, weights = counts.filter(pl.col(case.column) != SENTINEL).to_numpy().T

    def sample_with_scipy() -> None:
        urn = DiscreteAliasUrn(weights / weights.sum(), random_state=np.random.default_rng(0))
        frame = pl.DataFrame({case.column: values[urn.rvs(ROW_COUNT)]})
        frame.write_csv(OUTPUT_PATH, include_header=False)

    sample_to = partial(run_sampcorr, "sample", MODEL_PATH, "-n", ROW_COUNT, "-o")
    sample_path = DATA_DIRECTORY / "draws.txt"
    sample_to(sample_path)
    yield Row(
        "command: sample, 10^7 draws",
        time_writing(partial(sample_to, OUTPUT_PATH), OUTPUT_PATH),
        "SciPy and Polars",
        time_writing(sample_with_scipy, OUTPUT_PATH),
        measure_copy(sample_path, is_shared=False),
    )


def benchmark_archive(suffix: str) -> Iterator[Row]:
    plain_case = Case("2·10^6 rows", ensure_csv(generate_survey, ROW_COUNT // 5), "pulse")
    codec, _ = CODEC_BY_SUFFIX[suffix]
    archive_path = plain_case.path.with_suffix(f".csv{suffix}")
    # The input has the codec's default level, like the files of other programs.
    pl.scan_csv(plain_case.path, infer_schema=False).sink_csv(archive_path, compression=codec)
    case = replace(plain_case, name=f"{plain_case.name} from {codec}", path=archive_path)
    seconds = time_library("bench-files", "decompress", archive_path)
    for row in benchmark_column(case, "append"):
        yield replace(row, step=Step("decompression", seconds, is_shared=True))

    case = replace(plain_case, name=f"{plain_case.name} to {codec}")
    row = case.measure_repair("replace", OUTPUT_PATH.with_suffix(f".csv{suffix}"))
    # The step writes to the null device, because only sampcorr syncs a file to disk.
    null_path = DATA_DIRECTORY / f"null{suffix}"
    null_path.unlink(missing_ok=True)
    null_path.symlink_to(os.devnull)
    seconds = time_library("bench-files", "compress", case.path, null_path)
    yield replace(row, step=Step("compression", seconds, is_shared=True))


def benchmark_frequency_table() -> Iterator[Row]:
    path = ensure_csv(generate_frequency_table, ROW_COUNT // 10)
    args = [path, "-c", "height", "--counts", "people", "--shape", "unimodal"]

    def sum_counts() -> pl.DataFrame:
        sums = pl.scan_csv(path).group_by("height").agg(pl.col("people").sum())
        return sums.collect(engine="streaming")

    def rescale_counts() -> None:
        counts, is_sentinel = sum_counts(), pl.col("height") == SENTINEL
        scale = float(counts["people"].sum()) / float(counts.filter(~is_sentinel)["people"].sum())
        scaled = (pl.col("people") * scale).round().cast(int)
        repaired = pl.when(is_sentinel).then(0).otherwise(scaled)
        frame = pl.scan_csv(path).with_columns(people_repaired=repaired)
        frame.sink_csv(OUTPUT_PATH, engine="streaming")

    yield Row(
        "command: check, CSV, frequency table of 10^6 rows",
        time_call(partial(run_sampcorr, "check", *args)),
        "Polars",
        time_call(sum_counts),
        measure_read(path),
    )
    yield Row(
        "command: append, CSV, frequency table of 10^6 rows",
        time_writing(partial(run_sampcorr, "repair", *args, "-o", OUTPUT_PATH), OUTPUT_PATH),
        "Polars",
        time_writing(rescale_counts, OUTPUT_PATH),
        measure_copy(path),
        category=Category.CSV_REPAIR,
    )


def benchmark_small_file() -> Iterator[Row]:
    case = Case("1,000 rows", ensure_csv(generate_survey, 1000), "height")
    startup = Step("startup", time_process_start())
    script = "import polars, sys; print(polars.read_csv(sys.argv[1])['height'].value_counts())"
    yield Row(
        f"command: check, CSV, {case.name}",
        time_call(partial(run_sampcorr, "check", *case.args)),
        "a Polars script",
        time_call(partial(run_command, sys.executable, "-c", script, case.path)),
        startup,
    )

    script = f"NR == FNR {{ if ($5 != {SENTINEL} && ++counts[$5] > counts[mode]) mode = $5; next }}"
    script += f" {{ print $0 FS ($5 == {SENTINEL} ? mode : $5) }}"
    awk_command = ["awk", "-F,", script, str(case.path), str(case.path)]
    yield Row(
        f"command: append, CSV, {case.name}",
        time_writing(partial(run_sampcorr, "repair", *case.args, "-o", OUTPUT_PATH), OUTPUT_PATH),
        "awk",
        time_call(partial(subprocess.check_call, awk_command, stdout=subprocess.DEVNULL)),
        startup,
    )


def list_benchmarks() -> Iterator[Benchmark]:
    survey_path = ensure_csv(generate_survey, ROW_COUNT)
    float_path = ensure_csv(generate_float_table, ROW_COUNT)
    wide_path = ensure_csv(generate_wide_table, ROW_COUNT // 10)
    quoted_path = ensure_csv(generate_quoted_table, ROW_COUNT)
    integer_case = Case("integers", survey_path, "pulse")
    yield partial(benchmark_column, integer_case, "append", "replace")
    for case, action in (
        (Case("decimals", survey_path, "height"), "append"),
        (Case("decimals by 1,000 groups", survey_path, "height", by="site"), "append"),
        (Case("full-precision floats", float_path, "level", max_megabytes=256), "append"),
        (Case("150 columns of 10^6 rows", wide_path, "q75"), "replace"),
        (Case("all cells quoted", quoted_path, "height"), "append"),
    ):
        yield partial(benchmark_column, case, action)
    yield partial(benchmark_all_columns, survey_path)
    yield partial(benchmark_shapes, survey_path)
    yield partial(benchmark_model, integer_case)
    yield from (partial(benchmark_archive, suffix) for suffix in CODEC_BY_SUFFIX)
    yield benchmark_frequency_table
    yield benchmark_small_file

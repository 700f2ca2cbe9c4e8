"""Benchmarks of the extractors against NumPy, plain Python and `randextract`.

Each ratio is for one output bit. The peers fit no model and run no health tests.
"""

import gzip
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from galois import GF2
from randextract import ToeplitzHashing

from extract_peers import (
    CHUNK_SIZE,
    Bytes,
    extract_by_comparison,
    extract_by_context,
    extract_by_mask,
    extract_by_rank,
    extract_by_table,
    roll_by_rejection,
)
from harness import (
    DATA_DIRECTORY,
    Job,
    run_command,
    run_sampcorr,
    time_call,
    time_library,
    time_process_start,
    time_writing,
)
from results import Benchmark, Row, Step

Extractor = Callable[[Bytes], Bytes]

BIAS = 0.6
LARGE_FILE_SIZE = 1 << 28
TABLE_PEER_NAME = "NumPy von Neumann"
# The stated CPU time of NIST's `ea_non_iid -i -a` for 10^6 bytes. The tool is not run here.
NIST_TOOL_SECONDS = 28
OUTPUT_PATH = DATA_DIRECTORY / "extract.out"

rng = np.random.default_rng(4)


def write_input(name: str, data: Bytes | bytes) -> Path:
    path = DATA_DIRECTORY / name
    path.write_bytes(bytes(data))
    return path


def generate_biased_bits(byte_count: int, bias: float) -> Bytes:
    """Returns `byte_count` bytes of independent bits, each 1 with probability `bias`."""

    def generate_chunk() -> Bytes:
        uniform_bytes = rng.bit_generator.random_raw(CHUNK_SIZE).view(np.uint8)
        return np.packbits(uniform_bytes < round(256 * bias))

    return np.concatenate([generate_chunk() for _ in range(0, byte_count, CHUNK_SIZE)])[:byte_count]


def generate_biased_rolls(count: int) -> Bytes:
    return rng.choice(np.frombuffer(b"1223344456", np.uint8), count)


def format_lines(rolls: Bytes) -> bytes:
    return np.stack([rolls, np.full_like(rolls, ord("\n"))], axis=1).tobytes()


def format_rate(byte_count: int, seconds: float) -> str:
    return f"{8 * byte_count / seconds / 1e9:.3g} Gbit/s"


def time_in_chunks(extractor: Extractor, data: Bytes) -> float:
    chunks = data.reshape(-1, min(CHUNK_SIZE, len(data)))
    return time_call(lambda: [extractor(chunk) for chunk in chunks])


def run_library(job: str, path: Path, *args: object, simd_level: str = "") -> tuple[float, Bytes]:
    """Returns the time of `job` in memory on one thread, and its output."""
    with mock.patch.dict(os.environ, SAMPCORR_SIMD=simd_level):
        seconds = time_library("bench-extract", job, path, OUTPUT_PATH, *args)
    return seconds, np.fromfile(OUTPUT_PATH, np.uint8)


def measure_memcpy(path: Path) -> Step:
    return Step("memcpy", run_library("memcpy", path)[0])


def benchmark_bits(byte_count: int, size_label: str, *lower_simd_levels: str) -> Iterator[Row]:
    data = generate_biased_bits(byte_count, BIAS)
    path, expected = write_input("bits-small.bin", data), extract_by_mask(data)
    assert np.array_equal(extract_by_table(data), expected)
    peer_seconds = time_in_chunks(extract_by_table, data)
    mask_seconds, memcpy = time_in_chunks(extract_by_mask, data), measure_memcpy(path)

    def build_row(job: str, seconds: float, output: Bytes, note: str) -> Row:
        return Row(
            f"library: {job}, {size_label}",
            seconds,
            TABLE_PEER_NAME,
            peer_seconds,
            memcpy,
            f"{format_rate(byte_count, seconds)}; {note}",
            output_ratio=len(output) / len(expected),
        )

    for simd_level in ("", *lower_simd_levels):
        seconds, output = run_library("von-neumann", path, simd_level=simd_level)
        assert len(output) >= len(expected) - 1 and np.array_equal(expected[: len(output)], output)
        job = f"von Neumann at {simd_level}" if simd_level else "von Neumann"
        yield build_row(job, seconds, output, f"{mask_seconds / seconds:.0f}x NumPy with a mask")

    seconds, output = run_library("peres", path)
    p = np.bitwise_count(data).mean() / 8
    efficiency = len(output) / byte_count / (-p * np.log2(p) - (1 - p) * np.log2(1 - p))
    note = f"{efficiency:.1%} of the entropy"
    assert efficiency >= 0.95, note
    yield build_row("Peres", seconds, output, note)


def benchmark_ranking(roll_count: int) -> Iterator[Row]:
    rolls = generate_biased_rolls(roll_count).tobytes()
    path = write_input("rolls.bin", rolls)
    seconds, output = run_library("ranking", path)
    bit_count, (_, peer_bit_count) = 8 * len(output), extract_by_rank(rolls)
    assert abs(bit_count - peer_bit_count) < 32, f"{bit_count=}, {peer_bit_count=}"
    yield Row(
        f"library: ranking, {roll_count:,} rolls",
        seconds,
        "Python integers",
        time_call(partial(extract_by_rank, rolls)),
        measure_memcpy(path),
        output_ratio=bit_count / peer_bit_count,
    )


def benchmark_die() -> Iterator[Row]:
    uniform_bytes = rng.integers(0, 256, 1 << 20, np.uint8)
    path = write_input("uniform.bin", uniform_bytes)
    seconds, output = run_library("die", path)
    output_ratio = len(output) / len(roll_by_rejection(uniform_bytes))
    yield Row(
        "library: bits to rolls of a die, 1 MiB",
        seconds,
        "NumPy rejection sampling",
        time_in_chunks(roll_by_rejection, uniform_bytes),
        Step("24 rolls as one integer", run_library("draws", path)[0]),
        f"{output_ratio:.2f} times the peer's output",
        output_ratio=output_ratio,
    )


def extract_file(path: Path, extractor: Extractor) -> None:
    chunk = np.empty(CHUNK_SIZE, np.uint8)
    with path.open("rb", buffering=0) as input_file, OUTPUT_PATH.open("wb") as output_file:
        while length := input_file.readinto(chunk.data):
            output_file.write(extractor(chunk[:length]).data)


def time_extraction(job: Job) -> float:
    return time_writing(job, OUTPUT_PATH, 3)


def measure_command(job: str, path: Path, options: list[str], peer: str, run_peer: Job) -> Row:
    """Measures `uniform` with `options` on `path`. `run_peer` must write `OUTPUT_PATH`."""
    run_uniform = partial(run_sampcorr, "uniform", path, "-o", OUTPUT_PATH, "--json", *options)
    report = json.loads(run_uniform())
    input_size, output_size = path.stat().st_size, OUTPUT_PATH.stat().st_size
    run_peer()
    output_ratio = output_size / OUTPUT_PATH.stat().st_size
    seconds, peer_seconds = time_extraction(run_uniform), time_extraction(run_peer)
    if input_size <= CHUNK_SIZE:
        step = Step("startup", time_process_start())
    else:
        # The step writes as many bytes as sampcorr, which may be more than the peer needs.
        zeros = np.zeros(CHUNK_SIZE * output_size // input_size, np.uint8)
        step = Step("read and write", time_extraction(partial(extract_file, path, lambda _: zeros)))
    note = f"{report['yield']:.0%} of the entropy, {output_ratio:.1f} times the peer's output"
    return Row(
        f"command: {job}", seconds, peer, peer_seconds, step, note, output_ratio=output_ratio
    )


def benchmark_bit_file() -> Iterator[Row]:
    path = write_input("bits-large.bin", generate_biased_bits(LARGE_FILE_SIZE, BIAS))
    run_peer = partial(extract_file, path, extract_by_table)
    for method in ("auto", "von-neumann"):
        job, options = f"uniform {method}, 256 MiB of bits", ["--input", "bits", "--method", method]
        yield measure_command(job, path, options, TABLE_PEER_NAME, run_peer)


def benchmark_markov_file() -> Iterator[Row]:
    transitions = np.unpackbits(generate_biased_bits(LARGE_FILE_SIZE // 8, 0.3))
    path = write_input("markov.bin", np.packbits(np.bitwise_xor.accumulate(transitions)))
    job, peer = "uniform, 32 MiB of Markov bits", "NumPy von Neumann by context"
    run_peer = partial(extract_file, path, extract_by_context)
    yield measure_command(job, path, ["--input", "bits"], peer, run_peer)


def benchmark_byte_file() -> Iterator[Row]:
    samples = 128 + 20 * rng.standard_normal(LARGE_FILE_SIZE // 8, np.float32)
    path = write_input("gaussian.bin", samples.clip(0, 255).astype(np.uint8))
    job, peer = "uniform, 32 MiB of Gaussian bytes", "NumPy von Neumann by comparison"
    run_peer = partial(extract_file, path, extract_by_comparison)
    row = measure_command(job, path, ["--input", "bytes"], peer, run_peer)
    seconds_per_core = run_library("tree", path)[0] / (os.cpu_count() or 1)
    yield replace(row, step=Step("extraction per core", seconds_per_core))


def benchmark_text_files() -> Iterator[Row]:
    def extract_with_polars(path: Path) -> None:
        rolls = pl.read_csv(path, has_header=False, schema={"roll": pl.UInt8})
        extract_by_comparison(rolls["roll"].to_numpy()).tofile(OUTPUT_PATH)

    text, options = format_lines(generate_biased_rolls(LARGE_FILE_SIZE // 16)), ["--input", "text"]
    for file_format, path in (
        ("text", write_input("rolls.txt", text)),
        ("gzip", write_input("rolls.txt.gz", gzip.compress(text, 1))),
    ):
        job, run_peer = f"uniform, 2^24 rolls as {file_format}", partial(extract_with_polars, path)
        yield measure_command(job, path, options, "Polars and NumPy", run_peer)

    path = write_input("few-rolls.txt", text[:200])
    script = (
        "import sys; rolls = open(sys.argv[1]).read().split(); "
        "bits = ''.join(str(int(x > y)) for x, y in zip(rolls[::2], rolls[1::2]) if x != y); "
        "open(sys.argv[2], 'wb').write(int(bits, 2).to_bytes(len(bits) // 8 + 1))"
    )
    run_script = partial(run_command, sys.executable, "-S", "-c", script, path, OUTPUT_PATH)
    yield measure_command("uniform, 100 rolls", path, options, "a Python script", run_script)


def build_randextract_job(data: Bytes, seed: Bytes, block_size: int) -> Callable[[], Bytes]:
    hashing = ToeplitzHashing(block_size, block_size // 2 - 128)
    blocks = GF2(np.unpackbits(data).reshape(-1, block_size))
    seed_bits = GF2(np.unpackbits(seed)[: hashing.seed_length])
    return lambda: np.packbits([np.asarray(hashing.extract(bits, seed_bits)) for bits in blocks])


def benchmark_toeplitz() -> Iterator[Row]:
    data, seed = generate_biased_bits(CHUNK_SIZE, BIAS), rng.integers(0, 256, CHUNK_SIZE, np.uint8)
    path, seed_path = write_input("bits-hashed.bin", data), write_input("seed.bin", seed)
    runs, peer_runs = [], []
    # The command uses the first block size at this min-entropy; the peer is fastest at the second.
    for block_size in (1 << 14, 1 << 16):
        seconds, output = run_library("toeplitz", path, seed_path, 0.5, block_size)
        run_peer = build_randextract_job(data, seed, block_size)
        assert np.array_equal(output, run_peer()), f"the hashes differ at {block_size=}"
        runs.append((seconds, len(output)))
        peer_runs.append((time_call(run_peer), len(output)))
    (seconds, output_size), (peer_seconds, peer_output_size) = runs[0], min(peer_runs)
    yield Row(
        "library: Toeplitz, 256 KiB",
        seconds,
        "randextract",
        peer_seconds,
        measure_memcpy(path),
        f"{format_rate(CHUNK_SIZE, seconds)}; the peer at its faster block size",
        output_ratio=output_size / peer_output_size,
    )

    options = ["--input", "bits", "--method", "toeplitz", "--min-entropy", "0.5"]
    options += ["--seed-file", str(seed_path)]
    job = "uniform toeplitz, 256 KiB"
    yield measure_command(job, path, options, "randextract", lambda: run_peer().tofile(OUTPUT_PATH))


def benchmark_entropy(byte_count: int) -> Iterator[Row]:
    gaussian = (128 + 20 * rng.standard_normal(byte_count)).clip(0, 255).astype(np.uint8)
    for name, data in ("uniform", rng.bytes(byte_count)), ("Gaussian", gaussian):
        path = write_input("assessed.bin", data)
        with mock.patch.dict(os.environ, RAYON_NUM_THREADS="1"):
            seconds = time_call(partial(run_sampcorr, "entropy", path, "--input", "bytes"))
        yield Row(
            f"command: entropy, {byte_count:,} {name} bytes",
            seconds,
            "NIST's tool",
            NIST_TOOL_SECONDS * byte_count / 10**6,
            Step("startup", time_process_start()),
            "one thread; the peer's time is a stated baseline, from another machine",
        )


def list_benchmarks() -> Iterator[Benchmark]:
    yield partial(benchmark_bits, 1 << 23, "8 MiB", "avx2-no-pext", "sse4.2")
    yield partial(benchmark_bits, 1 << 14, "16 KiB")
    yield from (partial(benchmark_ranking, roll_count) for roll_count in (100, 10_000))
    yield benchmark_die
    yield benchmark_bit_file
    yield benchmark_markov_file
    yield benchmark_byte_file
    yield benchmark_text_files
    yield benchmark_toeplitz
    yield partial(benchmark_entropy, 10**6)

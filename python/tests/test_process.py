"""Threads, signals, forks, and the command that the package installs."""

import itertools
import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import generate_damaged_ages

import sampcorr

COMMAND = [sys.executable, "-m", "sampcorr"]


def run_parallel_jobs(_=None):
    """Runs jobs that are large enough to use every thread, and returns a digest of the results."""
    rng = np.random.default_rng(0)
    return (
        sampcorr.repair(generate_damaged_ages(400_000), shape="unimodal").values.sum(),
        sampcorr.project(rng.random(100_000), "decreasing", "l2")[0],
        sampcorr.project(rng.random(300_000), "decreasing", "l2")[0],
        sampcorr.uniform(rng.bytes(3_000_000), "bits")[-8:],
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_after_the_thread_pool_has_started():
    expected = run_parallel_jobs()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(run_parallel_jobs, range(2)).get(timeout=120) == [expected] * 2


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_while_another_thread_reads_a_report():
    ages, groups = generate_damaged_ages(200_000), np.arange(200_000) % 2000
    reports = [sampcorr.repair(ages, shape="unimodal", by=groups, max_change=1).report]
    reports.append(sampcorr.repair(ages, shape="unimodal").report)
    is_reading = threading.Event()

    def read_report():
        is_reading.set()
        return reports[0].results

    with ThreadPoolExecutor(1) as pool:
        pool.submit(read_report)
        is_reading.wait()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: [report.results for report in reports], daemon=True
        )
        child.start()
        child.join(60)
    assert child.exitcode == 0


def test_concurrent_calls_return_the_same_result():
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(run_parallel_jobs, range(3)))) == 1


def test_calls_release_the_gil():
    """With no forced switches, the other thread runs only while a call has released the GIL."""
    ages, ticks, stop = generate_damaged_ages(2_000_000), [], threading.Event()

    def record_ticks():
        while not stop.wait(1e-4):
            ticks.append(None)

    interval, ticker = sys.getswitchinterval(), threading.Thread(target=record_ticks)
    sys.setswitchinterval(1000)
    try:
        ticker.start()
        before = len(ticks)
        for _ in itertools.takewhile(lambda _: len(ticks) == before, range(100)):
            sampcorr.check(ages)
        assert len(ticks) > before
    finally:
        stop.set()
        sys.setswitchinterval(interval)
        ticker.join()


@pytest.mark.parametrize(
    "call",
    [
        "sampcorr.project(weights, 'log-concave')",
        "sampcorr.repair(values, shape='log-concave', method='nearest', by=groups)",
        "correctors.MonotoneLearning(4, 0.01, eps1=0.01002).attach(Histogram([4, 3, 2, 1]))",
        "correctors.MonotoneLearning(4, 0.01, eps1=0.01002).attach(itertools.repeat(0))",
    ],
)
def test_sigint_interrupts_a_long_call(call):
    script = f"""if True:
        import itertools, os, signal, threading, numpy as np, sampcorr
        from sampcorr import Histogram, correctors
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        weights = 2 + np.sin(np.linspace(0, 20, 3_000_000)) + rng.random(3_000_000)
        values, groups = rng.integers(300, size=3_000_000), np.arange(3_000_000) % 3000
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(sampcorr.project([1, 3], "decreasing", "l2"))
    """
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=20)
    assert (process.stdout, process.stderr, process.returncode) == (b"[0.5 0.5]\n", b"", 0)


def test_command_starts_without_numpy():
    process = subprocess.run([sys.executable, "-v", *COMMAND[1:], "--version"], capture_output=True)
    assert process.stdout.decode() == f"sampcorr {sampcorr.__version__}\n"
    assert (
        b"import 'sampcorr._native'" in process.stderr and b"import 'numpy'" not in process.stderr
    )


@pytest.mark.parametrize(("call", "status"), [("check - --shape uniform", 1), ("unknown", 2)])
def test_module_command_matches_the_binary(call, status):
    ages = "\n".join(map(str, generate_damaged_ages())).encode()
    from_module, from_binary = (
        subprocess.run([*program, *call.split()], input=ages, capture_output=True)
        for program in (COMMAND, ["sampcorr"])
    )
    assert (from_module.returncode, from_module.stdout, from_module.stderr) == (
        status,
        from_binary.stdout,
        from_binary.stderr,
    )


@pytest.mark.parametrize("termination", ["closed pipe", "ctrl-c"])
def test_command_terminates_without_error_output(termination, ages, tmp_path):
    sampcorr.fit(ages, shape="unimodal").save(tmp_path / "model.json")
    with subprocess.Popen(
        [*COMMAND, "sample", tmp_path / "model.json", "-n", str(10**15)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT) if termination == "ctrl-c" else process.stdout.close()
        assert process.wait(20) == (-signal.SIGINT if termination == "ctrl-c" else 0)
        assert process.stderr.read() == b""

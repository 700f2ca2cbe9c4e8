"""Runs the examples of the README and the manual, each page in its own temporary directory."""

import re
import shutil
import subprocess

import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Lines that build, install, test or benchmark the project itself.
BUILD_COMMAND = re.compile(r"^(cargo|pip|maturin|scripts/|bench/|\.ci/).*$", re.MULTILINE)
# `check` exits with 1 on a finding, which most examples have.
SHELL_PRELUDE = """
set -eo pipefail
sampcorr() { local status=0; command sampcorr "$@" || status=$?
  [ "$status" = 0 ] || [ "$status $1" = "1 check" ]; }
"""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    blocks = CODE_BLOCK.findall(page.read_text())
    if any("SparkSession" in code for _, code in blocks):
        request.getfixturevalue("spark")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        code = BUILD_COMMAND.sub("", code.replace("cargo run --release -- ", "sampcorr "))
        process = subprocess.run(
            ["bash", "-c", SHELL_PRELUDE + code],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
        assert process.returncode == 0, f"{code}\n{process.stderr.decode(errors='replace')}"

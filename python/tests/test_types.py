"""Type stubs, public names and doctests."""

import doctest
import subprocess
import sys

import pytest

import sampcorr
from sampcorr import correctors


def test_stubs_match_the_native_module(tmp_path):
    stubtest = [sys.executable, "-m", "mypy.stubtest", "sampcorr._native"]
    # Reading these libraries' types would take half a minute, and the stubs use none.
    section = "[mypy]\n[mypy-pandas.*,polars.*,pyarrow.*,pyspark.*]\nfollow_imports = skip\n"
    settings = "follow_imports_for_stubs = True\nignore_missing_imports = True\n"
    (tmp_path / "mypy.ini").write_text(section + settings)
    config = ["--mypy-config-file", "mypy.ini"]
    process = subprocess.run(stubtest + config, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("module", [sampcorr, correctors])
def test_public_names_are_documented_and_doctests_pass(module):
    assert all(getattr(module, name).__doc__ for name in module.__all__ if name != "Source")
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed

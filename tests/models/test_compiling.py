"""The cache of compiled code, across a change to a file that a kernel only imports."""

import os
import subprocess
import sys

import pytest

CALLEE = "from nprim_models.core.compiling import inlined\n@inlined\ndef margin():\n    return {}\n"
CALLER = """
import numba
from nprim_models.core.compiling import compiled
from nprim_callee import margin

@compiled
def ours():
    return margin()

@numba.njit(cache=True)
def stock():
    return margin()
"""
RUN = "from nprim_caller import *; print(ours(), stock(), sum(ours.stats.cache_hits.values()))"


@pytest.mark.parametrize("has_cache_folder", [False, True])
def test_a_kernel_follows_what_it_imports_where_numbas_own_cache_goes_stale(tmp_path, has_cache_folder):
    (tmp_path / "nprim_caller.py").write_text(CALLER, encoding="utf-8")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache") if has_cache_folder else ""}

    def run(margin):
        (tmp_path / "nprim_callee.py").write_text(CALLEE.format(margin), encoding="utf-8")
        command = [sys.executable, "-B", "-c", RUN]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert run(1) == ["1", "1", "0"]
    assert run(2) == ["2", "1", "0"]  # the stock kernel still gives the old value
    assert run(2) == ["2", "1", "1"]
    assert any(tmp_path.glob("cache/*/nprim_caller.ours*" if has_cache_folder else "__pycache__/nprim_caller.ours*"))

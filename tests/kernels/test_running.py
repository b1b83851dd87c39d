"""The thread pool, and the cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import konomi
from konomi.kernels import pool


@pytest.mark.parametrize("threads", [1, 3, 100])
def test_results_come_in_order_and_no_thread_outlives_the_call(threads):
    before = set(threading.enumerate())
    assert pool.run(str, range(20), threads) == list(map(str, range(20)))
    assert pool.run(str, [], threads) == []
    with pytest.raises(ZeroDivisionError):
        pool.run(lambda task: 1 / (task - 7), range(20), threads)
    assert set(threading.enumerate()) <= before


@given(st.lists(st.integers(0, 50), min_size=1), st.integers(1, 60))
def test_balanced_runs_cover_each_row_once(lengths, entries):
    runs = pool.balanced(np.cumsum([0, *lengths]), entries)
    assert [row for ends in runs for row in range(*ends)] == list(range(len(lengths)))


def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_is_serial_on_any_thread_and_restored_by_another():
    assert pool.serial_blas.libraries
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        first, second = pool.serial_blas(), pool.serial_blas()
        other.submit(first.__enter__).result()
        assert other.submit(counts).result() == {1}
        with second:
            other.submit(first.__exit__, None, None, None).result()
        assert counts() == {2}
        with threadpool_limits(1, "blas"):  # the caller's own limits still work
            assert counts() == {1}


def test_a_library_with_a_limit_per_thread_is_serial_on_every_thread_of_the_pool(monkeypatch):
    class Mkl(threading.local):
        internal_api, num_threads = "mkl", 8

        def set_num_threads(self, limit):
            self.num_threads = limit

    monkeypatch.setattr(pool.serial_blas, "libraries", [mkl := Mkl()])
    together = threading.Barrier(3)
    with pool.serial_blas():
        assert pool.run(lambda _: (together.wait(), mkl.num_threads)[1], range(3), 3) == [1, 1, 1]
    assert mkl.num_threads == 8


def test_blas_is_serial_until_the_last_holder_leaves():
    first, second = pool.serial_blas(), pool.serial_blas()
    assert pool.serial_blas.libraries
    with threadpool_limits(2, "blas"):
        before = counts()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() == {1}
        assert counts() == before


@pytest.fixture
def install(tmp_path):
    """A copy of the package, with a kernel whose helper is in another file."""
    source, kernels = Path(konomi.__file__).parent, tmp_path / "konomi" / "kernels"
    shutil.copytree(source, kernels.parent, ignore=shutil.ignore_patterns("__pycache__"))
    (kernels / "part.py").write_text("from konomi.kernels.jit import helper\n@helper\ndef part():\n    return 1\n")
    (kernels / "whole.py").write_text(
        "from konomi.kernels.jit import kernel\nfrom konomi.kernels.part import part\n"
        "@kernel\ndef whole():\n    return part()\n"
    )
    return kernels


def call(kernels, **settings):
    """What the kernel returns in a new process, and whether that said it was compiling."""
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"} | settings
    command = [sys.executable, "-B", "-c", "from konomi.kernels.whole import whole; print(whole())"]
    done = subprocess.run(command, cwd=kernels.parents[1], env=environment, capture_output=True, text=True, check=True)
    return int(done.stdout), "Compiling" in done.stderr


def test_kernels_compile_once_and_again_when_a_helper_in_another_file_changes(install):
    assert call(install) == (1, True)
    assert call(install) == (1, False)
    (install / "part.py").write_text((install / "part.py").read_text().replace("1", "2"))
    assert call(install) == (2, True)


@pytest.mark.parametrize(("pattern", "size"), [("*.nbi", 0), ("*.nbc", 100)])
def test_a_damaged_cache_is_made_again(install, pattern, size):
    call(install)
    for path in install.rglob(pattern):
        os.truncate(path, size)
    assert call(install) == (1, True)
    assert call(install) == (1, False)


def test_kernels_run_where_no_cache_folder_can_be_written(install):
    # A file in the folder's place stops even root, which permissions would not.
    (blocked := install / "__pycache__").touch()
    assert call(install, **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(blocked)))[0] == 1
    assert not list(install.parents[1].rglob("*.nbi"))

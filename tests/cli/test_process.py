"""The command as a process: full disks, signals, and the locale's encoding."""

import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from konomi import __version__

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full, rlimits and signals")
GENERATE = ["generate", "--users", "300", "--items", "200", "--ratings", "20000", "--out"]


def konomi(*words, before="", **settings):
    command = [sys.executable, "-c", f"{before}\nfrom konomi.cli import main\nmain()", *map(str, words)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, **settings)


def ending(process):
    told = process.communicate(timeout=120)[1].decode().splitlines()
    return process.returncode, [line for line in told if not line.startswith("Compiling")]


def test_the_version_is_shown():
    process = konomi("--version", stdout=subprocess.PIPE, text=True)
    assert (process.communicate(timeout=120)[0], process.returncode) == (f"konomi {__version__}\n", 0)


@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_a_file_that_finds_no_room_is_one_message(tmp_path, name):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))"
    status, [told] = ending(konomi(*GENERATE, tmp_path / name, before=limit))
    assert status == 2 and told.startswith(f"konomi: Cannot write {tmp_path / name}: File too large")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("words", [["models"], ["inspect", "demo", "--json"]])
def test_standard_output_that_finds_no_room_is_one_message(words):
    with open("/dev/full", "wb") as full:
        status, told = ending(konomi(*words, stdout=full))
    assert status == 2 and told[-1] == "konomi: Cannot write the output: No space left on device."


@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_sigterm_leaves_no_scratch_file(tmp_path, name):
    endless = "import itertools, polars\npolars.DataFrame.iter_slices = lambda rows, _: itertools.repeat(rows)"
    with konomi(*GENERATE, tmp_path / name, before=endless) as process:
        try:
            while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".*")):
                time.sleep(0.01)
            process.terminate()
            assert ending(process) == (128 + signal.SIGTERM, [])
        finally:
            process.kill()
    assert not os.listdir(tmp_path)


def test_a_pipe_gets_utf_8_in_any_locale(tmp_path):
    rows = pl.DataFrame({"user": [1, 1, 2, 2], "item": [1, 2, 1, 3]})
    rows.write_csv(log := tmp_path / "好み-é.csv")
    process = konomi("inspect", log, stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "好み-é.csv" in process.communicate(timeout=120)[0].decode() and process.returncode == 0

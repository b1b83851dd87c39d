"""The package's face is light, and leaves the process as it found it."""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

import konomi

OPTIONAL = {"sklearn", "optuna", "altair", "torch", "fastapi", "distributed", "pandas", "scipy.stats"}
HEAVY = OPTIONAL | {"numpy", "scipy", "numba", "polars", "konomi.models"}


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def loaded_by(code):
    return set(python(f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}").split())


@pytest.mark.parametrize("words", [["--help"], ["compare", "--help"]])
def test_importing_and_help_load_nothing_heavy(words):
    assert not HEAVY & loaded_by(f"import konomi.cli; sys.argv[1:] = {words}; konomi.cli.main()")


def test_training_loads_only_what_the_model_needs():
    assert not OPTIONAL & loaded_by("import konomi; konomi.train(konomi.generate(20, 20, 99), 'ease:l2=9').recommend()")


def test_konomi_changes_no_threads_environment_or_logging():
    assert python("""
import logging, os, threading
import numba, polars, scipy.linalg, threadpoolctl
def state():
    blas = [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
    return dict(os.environ), blas, logging.root.level, list(logging.root.handlers), threading.active_count()
before = state()
import konomi
konomi.compare(konomi.generate(50, 30, 600), ["ials"], trials=0)
print(state() == before or (before, state()))
""").split() == ["True"]


def test_no_modules_import_each_other_in_a_circle():
    """Also within functions."""
    graph = grimp.build_graph("konomi", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def test_only_the_packages_face_imports_by_string():
    sources = Path(konomi.__file__).parent.rglob("*.py")
    assert {
        path.name for path in sources if re.search(r"(import_module|__import__)\(f?.konomi", path.read_text("utf-8"))
    } == {"__init__.py"}


def test_every_public_name_exists():
    assert all(getattr(konomi, name) for name in konomi.__all__)
    assert not hasattr(konomi, "nothing")

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Records of the files that tests write stay out of the user's own cache."""
    os.environ["KONOMI_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real logs. They may not be redistributed, so tests that need them skip without it."""
    if not os.environ.get("KONOMI_DATA"):
        pytest.skip("KONOMI_DATA is not set")
    return Path(os.environ["KONOMI_DATA"])


def installed(name):
    """A program's path. CI must have it, so there its absence is a failure."""
    if (program := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return program


@pytest.fixture(scope="session")
def browser():
    """The machine's own Chromium, headless."""
    program = installed("chromium")
    from playwright.sync_api import sync_playwright

    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--no-first-run", *(f"--disable-{name}" for name in quiet)]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=flags)
        yield chromium
        chromium.close()


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    from firefox import opened

    with opened(installed("firefox-esr"), tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


@pytest.fixture(scope="session")
def poppler():
    """Run one of Poppler's programs on a PDF, for what it prints."""

    def output(program, pdf, *flags):
        return subprocess.run([installed(program), *flags], input=pdf, capture_output=True, check=True).stdout

    return output

import os
import shutil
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


@pytest.fixture(scope="session")
def browser():
    """The machine's own Chromium, headless. CI must have one, so there its absence is a failure."""
    program = shutil.which("chromium")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--no-first-run", *(f"--disable-{name}" for name in quiet)]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=flags)
        yield chromium
        chromium.close()

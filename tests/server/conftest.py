import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import httpx
import pytest
from shipped import trained


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


@pytest.fixture(name="until")
def until_fixture():
    return until


@dataclass
class Running:
    process: subprocess.Popen
    http: httpx.Client
    url: str
    file: Path
    notes: Path

    def after(self, change):
        """Change the model file, and return what the server has to say of it."""
        said = len(self.notes.read_text())
        change()
        return until(lambda: re.search("(Reloaded|Keeping).*\n", self.notes.read_text()[said:]))[0]

    def connection(self):
        """For a request whose answer is read later."""
        return HTTPConnection(self.url.removeprefix("http://"), timeout=120)

    def serve(self, model):
        assert self.after(lambda: model.save(self.file)).startswith("Reloaded")


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    """Runs the real `konomi serve` on a free loopback port, with its temporary files beside the model."""

    @contextmanager
    def running(*flags, key="", model=None):
        folder = tmp_path_factory.mktemp("server")
        (model or trained("ease")).save(file := folder / "model.konomi")
        command = [sys.executable, "-m", "konomi", "serve", file, "--port", "0", *flags]
        environment = os.environ | {"KONOMI_API_KEY": key, "TMPDIR": str(folder)}
        with (
            (notes := folder / "notes").open("w") as log,
            subprocess.Popen(command, stderr=log, env=environment) as process,
        ):
            try:
                until(lambda: "Ctrl-C" in notes.read_text() or process.poll() is not None)
                assert process.poll() is None, notes.read_text()
                url = re.search(r"http://127\.0\.0\.1:\d+", notes.read_text())[0]
                with httpx.Client(base_url=url, trust_env=False, timeout=120) as http:
                    yield Running(process, http, url, file, notes)
            finally:
                process.terminate()
        assert "Traceback" not in notes.read_text()

    return running


@pytest.fixture(scope="session")
def lone(start):
    with start() as running:
        yield running


@pytest.fixture
def server(lone):
    """The shared server, with `ease` loaded."""
    if any(lone.http.get("/info").json()[key] != trained("ease").info[key] for key in ("spec", "rows")):
        lone.serve(trained("ease"))
    return lone


@pytest.fixture(scope="session")
def team(start):
    """Two workers behind a key."""
    with start("--workers", "2", "--allow-host", "shop.test", key="open sesame") as running:
        running.http.headers["authorization"] = "Bearer open sesame"
        yield running
    assert os.name == "nt" or not list(running.file.parent.glob("konomi-*")), "the workers' copy was left behind"

"""Serving on generated data of MovieLens 10M's shape, as Markdown tables. It needs wrk, and uses loopback only.

Requests a second against /health, latency for each kind of scorer, memory over a soak, and one list from the
command line. Every model is trained briefly: the cost of a list depends on a model's size, not on its quality.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from harness import header, row
from speed import SHAPES

import konomi
from konomi.models.blend import TRAITS

KONOMI = [sys.executable, "-m", "konomi"]
IALS = "ials:factors=64,epochs=1"
OTHERS = [
    "popular",
    "rp3beta",
    "ease:l2=300",
    "user-knn:input=presence",
    "user-knn:input=ratings",
    *["ncf:epochs=1"] * bool(find_spec("torch")),
    f"blend:members=[{IALS}|next-item],weights=[{'|'.join(['0.5', '0'] * (4 + TRAITS))}]",
]
# Each request is for another user, so that no cache flatters the result.
_SCRIPT = """
request = function() return wrk.format("GET", string.format("%s", math.random(%d))) end
done = function(all, latency)
  local e = all.errors
  print(string.format('{"requests": %%d, "seconds": %%f, "p50": %%f, "p99": %%f, "failed": %%d}', all.requests,
    all.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""
RECOMMEND = "/recommend?user=%d&k=10"


class Server:
    def __init__(self, process, url, folder, users):
        self.process, self.url, self.script, self.users = psutil.Process(process.pid), url, folder / "wrk.lua", users

    def load(self, path, seconds, connections):
        self.script.write_text(_SCRIPT % (path, self.users))
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", self.script, self.url]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        found = json.loads(output.splitlines()[-1])
        if found["failed"] or not found["requests"]:
            raise SystemExit(f"Requests to {path} failed:\n{output}")
        return found | {"rate": found["requests"] / found["seconds"]}


@contextmanager
def serving(file, users):
    with subprocess.Popen([*KONOMI, "serve", file, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                if url := re.search(r"http://127\.0\.0\.1:\d+", line):
                    yield Server(process, url[0], file.parent, users)
                    return
                print(line, end="", file=sys.stderr)
            raise SystemExit("The server did not start.")
        finally:
            process.terminate()


def throughput(server, seconds):
    """The two take turns, so that a machine whose speed drifts favours neither."""
    rounds = [[server.load(path, seconds, 16)["rate"] for path in ("/health", RECOMMEND)] for _ in range(3)]
    health, lists = map(statistics.median, zip(*rounds, strict=True))
    print("\nOne worker, 16 connections, ials; the median of 3 rounds:\n")
    header("/health per second", "/recommend per second", "ratio")
    row(f"{health:,.0f}", f"{lists:,.0f}", f"{lists / health:.2f}")


def soak(server, seconds):
    print("\nMemory under load, ials:\n")
    header("seconds", "requests", "resident MB")
    requests = 0
    for step in range(5):
        requests += server.load(RECOMMEND, seconds, 16)["requests"] if step else 0
        row(step * seconds, f"{requests:,}", f"{server.process.memory_info().rss / 1e6:,.1f}")


def latency(name, scorer, file, server, seconds):
    found = server.load(RECOMMEND, seconds, 1)
    size = f"{file.stat().st_size / 1e6:,.0f}"
    row(name, scorer, size, f"{found['requests']:,}", f"{found['p50']:.2f}", f"{found['p99']:.2f}")


def command_line(file, runs):
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run([*KONOMI, "recommend", file, "--user", "1"], capture_output=True, check=True)
        times.append(time.perf_counter() - started)
    print(f"\nOne user's list from the command line, ials: {statistics.median(times):.2f} s (the median of {runs}).")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shape", choices=SHAPES, default="10M")
    parser.add_argument("--seconds", type=int, default=3, help="of each round; the soak takes eight times as long")
    parser.add_argument("--model", action="append", help="specs to time beside ials; by default, one for each scorer")
    arguments = parser.parse_args()
    if not shutil.which("wrk"):
        raise SystemExit("This needs wrk on PATH.")
    shape, seconds = SHAPES[arguments.shape], arguments.seconds
    log = konomi.generate(*shape)
    print(f"Generated data: {shape[0]:,} users, {shape[1]:,} items, {shape[2]:,} ratings.")
    with TemporaryDirectory() as folder:
        file = Path(folder) / "model.konomi"
        for spec in [IALS, *(arguments.model or OTHERS)]:
            model = konomi.train(log, spec, trials=0)
            model.save(file)
            name, scorer = model.info["model"], type(model.ranker.scorer).__name__
            del model
            with serving(file, shape[0]) as server:
                if spec is IALS:
                    throughput(server, seconds)
                    soak(server, 2 * seconds)
                    command_line(file, 5)
                    print("\nGET /recommend, one request at a time:\n")
                    header("model", "scorer", "file MB", "requests", "p50 ms", "p99 ms")
                latency(name, scorer, file, server, seconds)


if __name__ == "__main__":
    main()

"""Serving on generated data of MovieLens 10M's shape, as Markdown tables. It needs wrk, and uses loopback only.

Requests a second against /health, latency for each kind of scorer, and one list from the command line; these models are
trained briefly, since the cost of a list depends on a model's size and not on its quality. Then the default model with
a store: lists and writes, and memory over a soak.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import psutil
from harness import header, row
from speed import SHAPES

import konomi
from konomi.models.blend import TRAITS

KONOMI = [sys.executable, "-m", "konomi"]
PARTS = "lists", "store", "soak"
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
_SCRIPT = """
wrk.headers["content-type"] = "application/json"
users, items, run, sent = %d, %d, "%s", 0
function events(count)
  local parts = {}
  for at = 1, count do
    sent = sent + 1
    parts[at] = string.format('{"user_id": %%d, "item_id": %%d, "rating": 4, "event_id": "%%s-%%d"}',
      math.random(users), math.random(items), run, sent)
  end
  return wrk.format("POST", "/events", nil, '{"events": [' .. table.concat(parts, ",") .. "]}")
end
request = function() return %s end
done = function(all, latency)
  local e = all.errors
  print(string.format('{"requests": %%d, "seconds": %%f, "p50": %%f, "p99": %%f, "failed": %%d}', all.requests,
    all.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""
# Requests, in Lua. Each is for another user, so that no cache flatters the result.
HEALTH = 'wrk.format("GET", "/health")'
RECOMMEND = 'wrk.format("GET", "/recommend?k=10&user=" .. math.random(users))'
WITH_RULES = """wrk.format("POST", "/recommend", nil, '{"user": ' .. math.random(users) ..
  ', "where": {"year": {"ge": 1990}}, "exclude": [1, 2, 3], "max_per": {"year": 2}}')"""


class Server:
    def __init__(self, process, url, folder, shape):
        self.process, self.url, self.script, self.shape = psutil.Process(process.pid), url, folder / "wrk.lua", shape

    def cpu_seconds(self):
        return sum(sum(each.cpu_times()[:2]) for each in [self.process, *self.process.children()])

    def load(self, request, seconds, connections, pause_ms=0):
        pause = f"delay = function() return math.random(0, {2 * pause_ms}) end" if pause_ms else ""
        self.script.write_text(_SCRIPT % (*self.shape[:2], uuid.uuid4().hex, request) + pause)
        cpu = self.cpu_seconds()
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", self.script, self.url]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        found = json.loads(output.splitlines()[-1])
        if found["failed"] or not found["requests"]:
            raise SystemExit(f"These requests failed: {request}:\n{output}")
        cpu = self.cpu_seconds() - cpu
        return found | {"rate": found["requests"] / found["seconds"], "cpu_ms": 1000 * cpu / found["requests"]}


@contextmanager
def serving(file, shape, *flags):
    command = [*KONOMI, "serve", file, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                if url := re.search(r"http://127\.0\.0\.1:\d+", line):
                    urlopen(f"{url[0]}/health").close()  # it answers once a worker is warm
                    yield Server(process, url[0], file.parent, shape)
                    return
                print(line, end="", file=sys.stderr)
            raise SystemExit("The server did not start.")
        finally:
            process.terminate()


def throughput(server, seconds):
    """The two take turns, so that a machine whose speed drifts favours neither."""
    rounds = [[server.load(each, seconds, 16)["rate"] for each in (HEALTH, RECOMMEND)] for _ in range(3)]
    health, lists = map(statistics.median, zip(*rounds, strict=True))
    print("\nOne worker, 16 connections, ials; the median of 3 rounds:\n")
    header("/health per second", "/recommend per second", "ratio")
    row(f"{health:,.0f}", f"{lists:,.0f}", f"{lists / health:.2f}")


def soak(server, seconds, swap):
    """Any answer that is not a 2xx ends the run."""
    print("\nLists, rules and writes together, with the model replaced half way:\n")
    header("seconds", "requests", "resident MB")
    mixed, requests = f"({{{RECOMMEND}, {WITH_RULES}, events(1)}})[math.random(3)]", 0
    for step in range(1, 11):
        requests += server.load(mixed, seconds // 10, 8, 10)["requests"]
        row(step * (seconds // 10), f"{requests:,}", f"{server.process.memory_info().rss / 1e6:,.1f}")
        if step == 5:
            swap()


def latency(name, scorer, file, server, seconds):
    found = server.load(RECOMMEND, seconds, 1)
    size = f"{file.stat().st_size / 1e6:,.0f}"
    row(name, scorer, size, f"{found['requests']:,}", f"{found['p50']:.2f}", f"{found['p99']:.2f}")


def with_store(server, seconds, workers):
    """Lists are asked for at about 1,000 a second: before any event, and when nearly every user has some."""
    print(f"\nThe default model with a store, --workers {workers}; the median of 3 rounds:\n")
    header("requests", "connections", "events or lists per second", "p50 ms", "p99 ms", "server CPU ms per request")
    server.load(HEALTH, 1, 1)
    server.load(RECOMMEND, 10, 20, 18)  # until every worker is warm
    for title, request, size, connections, pause_ms in [
        ("a list", RECOMMEND, 1, 20, 18),
        ("a list with rules", WITH_RULES, 1, 20, 18),
        ("1 event", "events(1)", 1, 1, 0),
        ("1 event", "events(1)", 1, 32, 0),
        ("1,000 events", "events(1000)", 1000, 2, 0),
        ("a list with rules and fresh events", WITH_RULES, 1, 20, 18),
    ]:
        rounds = [server.load(request, seconds, connections, pause_ms) for _ in range(3)]
        rate, *times = (statistics.median(each[key] for each in rounds) for key in ("rate", "p50", "p99", "cpu_ms"))
        row(title, connections, f"{rate * size:,.0f}", *(f"{each:.2f}" for each in times))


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
    parser.add_argument("--seconds", type=int, default=3, help="of each round")
    parser.add_argument("--soak", type=int, default=300, help="seconds")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", action="append", help="specs to time beside ials; by default, one for each scorer")
    parser.add_argument("--default", help="a file of the default model of this shape, to spare its training")
    parser.add_argument("--store", help="an empty PostgreSQL database to use in place of an SQLite file")
    arguments = parser.parse_args()
    if not shutil.which("wrk"):
        raise SystemExit("This needs wrk on PATH.")
    shape, seconds = SHAPES[arguments.shape], arguments.seconds
    log = konomi.generate(*shape)
    print(f"Generated data: {shape[0]:,} users, {shape[1]:,} items, {shape[2]:,} ratings.")
    with TemporaryDirectory() as folder:
        file = Path(folder) / "model.konomi"
        for spec in [IALS, *(arguments.model or OTHERS)] if "lists" in arguments.parts else []:
            model = konomi.train(log, spec, trials=0)
            model.save(file)
            name, scorer = model.info["model"], type(model.ranker.scorer).__name__
            del model
            with serving(file, shape) as server:
                if spec is IALS:
                    throughput(server, seconds)
                    command_line(file, 5)
                    print("\nGET /recommend, one request at a time:\n")
                    header("model", "scorer", "file MB", "requests", "p50 ms", "p99 ms")
                latency(name, scorer, file, server, seconds)
        if {"store", "soak"} & set(arguments.parts):
            model = konomi.load_model(arguments.default) if arguments.default else konomi.train(log)
            print(f"\nThe default model is {model.spec}")
            model.save(file)
        for workers in (1, 2) if "store" in arguments.parts else ():
            flags = "--store", arguments.store or f"{folder}/{workers}.db", "--workers", str(workers)
            with serving(file, shape, *flags) as server:
                with_store(server, seconds, workers)
        if "soak" in arguments.parts:
            with serving(file, shape, "--store", arguments.store or f"{folder}/soak.db") as server:
                soak(server, arguments.soak, lambda: model.save(file))


if __name__ == "__main__":
    main()

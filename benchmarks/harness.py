"""What the benchmarks share, in konomi's environment and the peers' alike: one evaluator, and one way to start a side.

Rows travel as a dict of arrays, where `users` and `items` are positions from 0.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from scipy.sparse import csr_matrix

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / "build" / "benchmarks"
K = 10

_THREAD_SETTINGS = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS POLARS_MAX_THREADS RAYON_NUM_THREADS"
_THREAD_SETTINGS += " LK_NUM_THREADS IRSPACK_NUM_THREADS_DEFAULT"


def parser(description):
    from konomi.machine import threads

    peers = HERE.parent / ".venv-peers" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    found = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    found.add_argument(
        "--peers", default=os.environ.get("KONOMI_PEERS", peers), help="the peers' Python (or set KONOMI_PEERS)"
    )
    found.add_argument("--threads", type=int, default=threads(), help="for every side; all cores by default")
    return found


def run(python, script, *arguments, threads, watch=lambda pid: None):
    """Run one side in a process of its own, calling `watch` now and then. Returns its error's last line, or None."""
    if not Path(python).exists():
        raise SystemExit(f"There is no Python at {python}. Run `make bench`, or name the peers' Python with --peers.")
    # These two force OpenBLAS onto kernels that may not suit the processor.
    environment = {name: os.environ[name] for name in os.environ.keys() - {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}}
    environment |= dict.fromkeys(_THREAD_SETTINGS.split(), str(threads))
    command = [python, HERE / script, *map(str, arguments)]
    with TemporaryFile("w+", errors="replace") as output:
        with subprocess.Popen(command, env=environment, stdout=output, stderr=output) as side:
            while side.poll() is None:
                watch(side.pid)
                time.sleep(0.01)
        output.seek(0)
        return f"exit status {side.returncode}\n{output.read()}".strip().splitlines()[-1] if side.returncode else None


def matrix(users, items, shape):
    return csr_matrix((np.ones(len(users), np.float32), (users, items)), shape=tuple(shape))


def top(score, seen, users):
    """Each user's best K unseen items by `score(users)`. Items that score 0 come in order of popularity."""
    nudge, lists = 1e-30 * seen.getnnz(axis=0), []
    for block in np.array_split(users, -(-len(users) // 256)):
        cost = -(np.asarray(score(block)) + nudge)
        cost[seen[block].nonzero()] = np.inf
        best = np.argpartition(cost, K)[:, :K]
        lists.append(np.take_along_axis(best, np.take_along_axis(cost, best, 1).argsort(), 1))
    return np.concatenate(lists)


def listed(table, users):
    """konomi's table of lists as a users x K array; `users` is sorted."""
    table = table.filter(table["user_id"].is_in(users.tolist()))
    lists = np.full((len(users), K), -1)
    lists[np.searchsorted(users, table["user_id"]), table["rank"].to_numpy() - 1] = table["item_id"].to_numpy()
    return lists


def ndcg(lists, users, liked_users, liked_items):
    """nDCG@K for each of `users`, who each have a list (-1 where it is short) and at least one liked item."""
    liked = (liked_users.astype(np.int64) << 32) + liked_items
    hits = np.isin((users.astype(np.int64) << 32)[:, None] + lists, liked)
    gain = 1 / np.log2(np.arange(K) + 2)
    return hits @ gain / gain.cumsum()[np.minimum(np.bincount(liked_users)[users], K) - 1]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    row(*names)
    row(*["---"] * len(names))

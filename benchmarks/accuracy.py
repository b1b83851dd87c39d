"""nDCG@10 of konomi beside irspack's tuned EASE, iALS, RP3beta and user kNN, on the public logs in KONOMI_DATA.

The best peer is picked on the test rows, which favours the peers. Their lists are kept in build/benchmarks,
so a later run trains only konomi; delete that folder to tune them again.
"""

import hashlib
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import CACHE, K, header, listed, matrix, ndcg, parser, row, run, top
from tasks import NO_TIMES, TASKS, Task, hold_out, task

import konomi

PEERS = ["EASE", "iALS", "RP3beta", "user kNN"]


def numbered(given):
    """The task with positions for ids, so that every side sees the same ones."""
    both = pl.concat([given.train, given.test]).with_columns(pl.col("user_id", "item_id").rank("dense").cast(int) - 1)
    return Task(both[: len(given.train)], both[len(given.train) :], given.split, given.liked)


def peers(name, given, users, options):
    """The lists of each tuned peer, and of the items that most users like."""
    inner = hold_out(given.train, given.split, given.liked)
    rows = {"users": users, "shape": np.add(given.train.select("user_id", "item_id").max().row(0), 1)}
    for part, frame in {"train": given.train, "fit": inner.train, "valid": inner.test}.items():
        rows[f"{part}_users"], rows[f"{part}_items"] = frame["user_id"].to_numpy(), frame["item_id"].to_numpy()
        rows[f"{part}_liked"] = (
            (frame["rating"] >= given.liked).to_numpy() if given.liked else np.full(len(frame), True)
        )
    kept = CACHE / f"{name}-{hashlib.sha256(b''.join(part.tobytes() for part in rows.values())).hexdigest()[:12]}.npz"
    if not kept.exists():
        print(f"Tuning the peers on {name}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as folder:
            np.savez(sent := Path(folder, "rows.npz"), **rows)
            if error := run(options.peers, "tuned_peers.py", sent, kept, threads=options.threads):
                raise SystemExit(f"The peers failed on {name}: {error}")
    seen = matrix(rows["train_users"], rows["train_items"], rows["shape"])
    likes = np.bincount(rows["train_items"], rows["train_liked"])
    popular = top(lambda block: np.tile(likes, (len(block), 1)), seen, users)
    with np.load(kept) as found:
        return {"popular": popular} | {peer: found[peer] for peer in PEERS}


def measure(name, seed, options):
    """One row per test user, with each side's nDCG and the seconds that konomi took to train."""
    given = numbered(task(name, seed))
    liked = given.test["user_id"].to_numpy(), given.test["item_id"].to_numpy()
    users, timing = np.unique(liked[0]), {}
    lists = {} if options.no_peers else peers(name, given, users, options)
    if not options.peers_only:
        started = time.perf_counter()
        model = konomi.train(
            konomi.load(given.train), options.model, split=given.split, liked=given.liked, threads=options.threads
        )
        timing = {"seconds": time.perf_counter() - started}
        lists["konomi"] = listed(model.recommend(users=users.tolist(), k=K), users)
    return pl.DataFrame({"user": users} | {side: ndcg(found, users, *liked) for side, found in lists.items()} | timing)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS, metavar="TASK", help=", ".join(TASKS))
    arguments.add_argument("--model", default="auto", help="konomi's side, as a spec")
    arguments.add_argument("--splits", type=int, default=5, help="how many random splits to average for a target")
    arguments.add_argument("--peers-only", action="store_true")
    arguments.add_argument("--no-peers", action="store_true", help="print only konomi's figure and seconds")
    options = arguments.parse_args()

    ours = [] if options.peers_only else ["konomi", "Minus best peer (95%)", "Target", "Seconds"]
    header("Task", "Split", "Users", *(["konomi", "Seconds"] if options.no_peers else ["Popular", *PEERS, *ours]))
    for name in options.tasks:
        _, split, _, target = TASKS[name]
        seeds = range(options.splits if split == NO_TIMES and target else 1)
        scores = pl.concat(measure(name, seed, options) for seed in seeds).group_by("user").mean()
        mean = scores.mean().row(0, named=True)
        if options.no_peers:
            row(name, f"`{split}`", f"{len(scores):,}", f"{mean['konomi']:.3f}", f"{mean['seconds']:.0f}")
            continue
        cells = [f"{mean[side]:.3f}" for side in ["popular", *PEERS]]
        if ours:
            gain = scores["konomi"] - scores[max(PEERS, key=mean.get)]
            low, high = gain.mean() + np.array([-1.96, 1.96]) * gain.std() / np.sqrt(len(gain))
            met = high >= 0 and mean["konomi"] >= (target or 0)
            cells += [f"**{mean['konomi']:.3f}**", f"{gain.mean():+.3f} ({low:+.3f} to {high:+.3f})"]
            cells += [f"{f'{target:.3f}' if target else 'no worse'}: {'met' if met else 'missed'}"]
            cells += [f"{mean['seconds']:.0f}"]
        row(name, f"`{split}`", f"{len(scores):,}", *cells)


if __name__ == "__main__":
    main()

"""What a cluster buys and costs: a study on one one-thread worker and on two, then a job's overhead and a row's size.

It needs two idle cores. Starting the workers and loading their libraries is not timed; sending them the log is.
"""

import argparse
import time
import tracemalloc
from functools import partial

import cloudpickle
from distributed import get_task_stream
from harness import header, row

import konomi
from konomi.evaluation.cache import SplitKey, ValidationKey
from konomi.evaluation.splits import Split
from konomi.execution import cluster, jobs
from konomi.experiments.config import Config, Experiment

MODELS = ["item-knn", "user-knn", "ials", "ease"]


def study(log, client, samples):
    return konomi.study(log, MODELS, vary="share=0.25,0.5,1", samples=samples, trials=4, threads=1, cluster=client)


def timed(log, client, samples):
    """The study's table, its seconds, each job's seconds, and the CPU seconds of this program and the scheduler."""
    with get_task_stream(client) as stream:
        clock, cpu = time.perf_counter(), time.process_time()
        table = study(log, client, samples).table
        clock, cpu = time.perf_counter() - clock, time.process_time() - cpu
    spans = [span for job in stream.data for span in job["startstops"] if span["action"] == "compute"]
    return table, clock, [span["stop"] - span["start"] for span in spans], cpu


def cutting(workspace):
    """The peak bytes of cutting a test fold and its validation from the log."""
    tracemalloc.start()
    test = SplitKey(0, Split("last", 0.2, 10))
    for key in (test, ValidationKey(0, test.question, test)):
        workspace.cache.fold(key)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def costs(log, client, count=300):
    def seconds(work):
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    nothing, sent = jobs.Job(lambda workspace: None), len(cloudpickle.dumps(log))
    with Experiment.of(log, Config.of(log, {"cluster": client, "threads": 1})).executor() as executor:
        [peak] = executor.map([jobs.Job(cutting)])
        alone = sorted(seconds(partial(executor.map, [nothing])) for _ in range(51))[25]
        together = seconds(partial(executor.map, [nothing] * count)) / count
    header("Cost", "Measured")
    row("An empty job, there and back (median)", f"{1000 * alone:.1f} ms")
    row(f"An empty job among {count}", f"{1000 * together:.1f} ms")
    row("The log as sent, per row", f"{sent / len(log):.0f} bytes")
    row("The log with a test and a validation split, per row at the peak", f"{(sent + peak) / len(log):.0f} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--samples", type=int, default=2, help="of the study")
    asked = parser.parse_args()
    log = konomi.generate(asked.rows // 165, min(3700, asked.rows // 50), asked.rows)
    header(
        "Workers", "Seconds", "Speed-up", "Jobs", "Seconds in jobs", "Longest job", "CPU seconds here", "Same result"
    )
    first = None
    for workers in (1, 2):
        with cluster.local(workers, threads=1) as client:
            study(konomi.generate(300, 100, 6000), client, 2)
            table, clock, spans, cpu = timed(log, client, asked.samples)
            first = first or (table, clock)
            figures = f"{clock:.1f}", f"{first[1] / clock:.2f}", len(spans), f"{sum(spans):.1f}", f"{max(spans):.1f}"
            row(workers, *figures, f"{cpu:.1f}", "yes" if table.equals(first[0]) else "no")
            if workers == 2:
                print()
                costs(log, client)


if __name__ == "__main__":
    main()

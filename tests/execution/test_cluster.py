"""A real `dask scheduler` and two `dask worker` processes, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import made_up
import numpy as np
import psutil
import pytest
from made_up import Fatal, Greedy, Power, Waiting, environment, runs, until
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import konomi
from konomi import KonomiError
from konomi.cli import app
from konomi.evaluation.cache import SplitKey
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.execution import jobs
from konomi.experiments.config import Config, Experiment
from konomi.experiments.measure import Measures, fit_and_measure

distributed = pytest.importorskip("distributed")

LOG = konomi.generate(300, 80, 6000)
EVENTS = konomi.generate(700, 80, 6000, kind="events")
posix = pytest.mark.skipif(os.name != "posix", reason="sends signals")


def experiment(cluster, threads=1):
    return Experiment.of(LOG, Config.of(LOG, {"cluster": cluster, "threads": threads}))


class Site:
    def __init__(self, folder):
        self.folder, self.processes, file = folder, [], folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port=0", f"--scheduler-file={file}")
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()

    def start(self, *words, paths=()):
        private = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *words, *private]
        self.processes.append(
            subprocess.Popen(command, env=environment(*paths), cwd=self.folder, stderr=subprocess.DEVNULL)
        )
        return self.processes[-1]

    def hire(self, count=1, paths=()):
        wanted = len(self.client.nthreads()) + count
        options = "--no-nanny", "--nthreads=2", "--memory-limit=2GB", f"--local-directory={self.folder}"
        hired = [self.start("worker", self.address, *options, paths=paths) for _ in range(count)]
        until(lambda: len(self.client.nthreads()) == wanted)
        return hired

    def kill(self, pid):
        wanted = len(self.client.nthreads()) - 1
        psutil.Process(pid).kill()
        until(lambda: len(self.client.nthreads()) == wanted)

    def is_clean(self):
        held = self.client.run(lambda dask_worker: [*dask_worker.plugins, *map(str, dask_worker.state.tasks)])
        return "konomi" not in str(held) + self.client.run_on_scheduler(
            lambda dask_scheduler: str([*dask_scheduler.worker_plugins, *dask_scheduler.plugins])
        )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("cluster")) as site:
        site.hire(2)
        yield site


def assert_same(ours, theirs):
    assert_frame_equal(ours.table, theirs.table, check_exact=True)
    assert [run.spec for run in runs(ours).values()] == [run.spec for run in runs(theirs).values()]
    assert ours.verdict == theirs.verdict


def started(folder):
    return int(until(lambda: list(folder.glob("*.started")))[0].stem)


def test_a_tuned_comparison_equals_the_one_on_this_machine(site):
    ask = partial(konomi.compare, LOG, ["ease", "ials", Power, "blend"], trials=6, split="folds:2", seed=3)
    assert_same(ask(cluster=site.address), ask())
    until(site.is_clean)


def test_training_takes_a_client_and_leaves_it_open(site):
    ask = partial(konomi.train, LOG, "mf", metric="rmse", trials=5)
    assert_frame_equal(ask(cluster=site.client).recommend(), ask().recommend())
    assert site.client.status == "running"


def test_replayed_sessions_and_a_transformer_give_the_results_of_this_machine(site):
    models = ["session-knn", "next-item", *(["sasrec:epochs=2,factors=8"] if find_spec("torch") else [])]
    ask = partial(konomi.compare, EVENTS, models, split="time:0.2", replay=True, trials=3)
    assert_same(ask(cluster=site.client), ask(threads=1))


def test_a_blend_grows_the_trees_of_this_machine(site):
    rng = np.random.default_rng(0)
    items = rng.integers(300, size=(2000, 6))
    items[:, 2:] = np.where(items[:, :1] % 2, np.tile(items[:, :2], 2), items[:, 2:])  # no weighted sum can say this
    log = made_up.log(np.repeat(np.arange(2000), 6), items.ravel(), seconds=np.arange(items.size))
    ask = partial(
        konomi.train, log, "blend:members=[item-knn:k=30|next-item:k=30]", split="leave-one-out", repeats=True
    )
    ours = ask(cluster=site.client)
    assert ours.info["trees"] > 0
    assert_frame_equal(ours.recommend(), ask(threads=1).recommend(), check_exact=True)


@pytest.mark.parametrize("options", [[], ["--explain", "--where", "genres=Comedy", "--diversity", "0.3"]])
def test_everyones_lists_equal_those_of_this_machine(site, tmp_path, monkeypatch, options):
    monkeypatch.setattr("konomi.execution.lists._USERS_PER_JOB", 1)
    konomi.train(EVENTS, "ials:factors=8,epochs=2").save(file := tmp_path / "model.konomi")
    for name, where in [("here.csv", []), ("there.csv", ["--cluster", site.address])]:
        arguments = ["recommend", str(file), "--all", "--out", str(tmp_path / name), *options, *where]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()
    until(site.is_clean)


def test_a_study_equals_the_one_on_this_machine(site):
    ask = partial(konomi.study, LOG, ["item-knn"], vary="history", trials=2)
    assert_frame_equal(ask(cluster=site.client).table, ask().table, check_exact=True)


def test_the_log_travels_once_and_jobs_keep_to_their_workers_threads_and_memory(site):
    def look(workspace):
        began = time.time()
        time.sleep(0.05)
        return os.getpid(), id(workspace.cache.dataset), workspace.threads, workspace.free_memory(), began, time.time()

    with experiment(site.client).executor() as executor:
        seen = executor.map([jobs.Job(look, memory) for memory in [0, 0, jobs.SMALL_JOB] * 8])
    assert len({each[:2] for each in seen}) == len({each[0] for each in seen}) == 2
    assert [each[2] for each in seen] == [1, 1, 2] * 8
    for pid, _, _, free, began, _ in seen:
        assert 0 < free < 2e9
        assert sum(other[2] for other in seen if other[0] == pid and other[4] <= began < other[5]) <= 2


def test_a_job_too_large_for_a_worker_is_refused_with_its_size(site):
    result = konomi.compare(LOG, [Greedy(gigabytes=3), "ease"], trials=0, cluster=site.client)
    assert "needs about 3.0 GB" in runs(result)["greedy:gigabytes=3"].problem
    assert runs(result)["ease"].problem is None


def test_a_log_too_large_for_a_worker_is_refused_with_its_size(site, monkeypatch):
    monkeypatch.setattr("konomi.execution.worker.BYTES_PER_ROW", 10**6)
    with pytest.raises(KonomiError, match=r"whole log, which takes about 6\.0 GB.* may use 2\.0 GB"):
        konomi.compare(LOG, ["ease"], cluster=site.client)


def test_a_model_that_workers_cannot_import_is_named(site, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("from made_up import Power\nclass Mine(Power): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KonomiError, match="No module named 'only_here'"):
        konomi.compare(LOG, [__import__("only_here").Mine()], cluster=site.client)


def test_a_killed_worker_costs_no_result_and_a_new_one_gets_the_log(site, tmp_path):
    ask = partial(konomi.compare, LOG, [Waiting(folder=str(tmp_path)), "ease"], trials=4)
    with ThreadPoolExecutor() as background:
        result = background.submit(ask, cluster=site.address)
        try:
            site.kill(started(tmp_path))
            site.hire()
            assert all(
                "konomi" in each for each in site.client.run(lambda dask_worker: str(dask_worker.plugins)).values()
            )
        finally:
            (tmp_path / "go").touch()
    assert_same(result.result(), ask())


def test_a_job_that_kills_its_workers_fails_alone(site):
    def allow(deaths, dask_scheduler):
        dask_scheduler.allowed_failures = deaths

    work = partial(fit_and_measure, Measures((Metric("ndcg"),), {}), SplitKey(0, Split("random", 0.2)), Fatal())
    site.client.run_on_scheduler(allow, 0)  # spares starting three more workers
    try:
        with experiment(site.client).executor() as executor:
            [measured] = executor.map([jobs.Job(work)])
        assert "killed each worker" in measured.problem
    finally:
        site.client.run_on_scheduler(allow, 3)
        site.hire()


@posix
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_ending_the_program_stops_its_jobs_and_withdraws_the_log(site, tmp_path, ending):
    script = f"""
import konomi, made_up
try:
    konomi.compare("demo", [made_up.Waiting(folder={str(tmp_path)!r})], cluster={site.address!r})
except KeyboardInterrupt:
    pass
"""
    with subprocess.Popen([sys.executable, "-c", script], env=environment(), stderr=subprocess.PIPE) as program:
        started(tmp_path)
        program.send_signal(getattr(signal, ending))
        assert b"Traceback" not in program.communicate(timeout=120)[1]
    until((tmp_path / "ended").exists)
    until(site.is_clean)


def test_another_version_on_a_worker_is_refused(site, tmp_path):
    (folder := tmp_path / "konomi-0.0.1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: konomi\nVersion: 0.0.1\n")
    [odd] = site.hire(paths=[tmp_path])
    try:
        with pytest.raises(KonomiError, match=r"worker tcp://127.* has konomi 0\.0\.1, and this is konomi"):
            konomi.compare(LOG, ["ease"], cluster=site.address)
    finally:
        site.kill(odd.pid)


def test_a_worker_on_another_python_is_refused(site, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import platform\nplatform.python_version = lambda: '3.99.1'\n")
    [odd] = site.hire(paths=[tmp_path])
    try:
        with pytest.raises(KonomiError, match=r"worker tcp://127.* runs Python 3\.99\.1, and this is Python"):
            konomi.compare(LOG, ["ease"], cluster=site.address)
    finally:
        site.kill(odd.pid)


def test_jobs_wait_for_a_worker_and_losing_the_scheduler_is_a_message(tmp_path, capsys):
    with Site(tmp_path) as empty, ThreadPoolExecutor() as background:
        result = background.submit(konomi.compare, LOG, ["ease"], cluster=empty.address)
        try:
            until(lambda: "no workers" in capsys.readouterr().err)
        finally:
            empty.client.close()
            empty.scheduler.kill()
        with pytest.raises(KonomiError, match="Lost the connection to the Dask scheduler"):
            result.result()


def test_local_workers_listen_on_loopback_only_and_leave_nothing_behind():
    def listening(processes):
        found = [each for process in processes for each in process.net_connections()]
        return {each.laddr for each in found if each.status == psutil.CONN_LISTEN}

    me = psutil.Process()
    children, ports = set(me.children(recursive=True)), listening([me])
    with experiment("local:2", threads=2).executor() as executor:
        assert executor.map([jobs.Job(lambda given: (len(given.cache.dataset.log), given.threads))]) == [(6000, 1)]
        new = set(me.children(recursive=True)) - children
        assert {each.ip for each in listening([me, *new]) - ports} == {"127.0.0.1"}
    until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in new))


def test_an_unreachable_scheduler_is_a_message(monkeypatch):
    monkeypatch.setattr("konomi.execution.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:  # bound, so nobody else has the port, and not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(KonomiError, match=r"Cannot reach a Dask scheduler at tcp://127\.0\.0\.1"):
            konomi.compare(LOG, ["ease"], cluster=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


@pytest.mark.parametrize("cluster", ["", "local", "local:0", "local:x", "local:100000", "tcp://", 3])
def test_a_cluster_that_makes_no_sense_is_a_message(cluster):
    with pytest.raises(KonomiError, match=r"local:\d"):
        konomi.compare(LOG, ["ease"], cluster=cluster)


def test_a_missing_extra_is_a_message(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(KonomiError, match=r'the cluster extra; run pip install "distributed>=[\d.]+"\.'):
        konomi.compare(LOG, ["ease"], cluster="local:1")

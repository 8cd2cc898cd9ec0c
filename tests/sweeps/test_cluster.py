"""A real Dask cluster on loopback, whose workers are processes of their own."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import types
from contextlib import contextmanager
from functools import partial

import polars as pl
import pytest
from distributed import Client, LocalCluster
from river import bandit

import steadyarm as sa
from steadyarm.simulation.cluster import dispatch, worker
from steadyarm.simulation.execution import Execution
from steadyarm.simulation.jobs import run_jobs
from steadyarm.studies.leaderboard import suite

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
GRID = {"instances": {"a": [0.9, 0.8]}, "horizon": 300, "runs": 3}

USER_POLICY = """
from __future__ import annotations
import numpy as np
import steadyarm as sa
import sibling

class Follower(sa.Policy):
    name = "follow"
    scores: sa.Floats

    def start(self, game):
        self.scores = np.ones(game.arms)

    def choose(self, random):
        return 0 if random.uniform() < 0.1 or self.scores[0] > self.scores[1] else 1

    def learn(self, arm, reward, receipt):
        self.scores[arm] += sibling.centred(reward)
"""


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A user's file and its sibling, in a directory that the workers know nothing of."""
    (tmp_path / "sibling.py").write_text("def centred(reward):\n    return reward - 0.85\n")
    (tmp_path / "mine.py").write_text(USER_POLICY)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "mine.py"
    del sys.modules["sibling"]


def run_on_cluster(client, jobs):
    return run_jobs(jobs, workers=1, title="", progress=False, client=client)


@contextmanager
def expect_tasks(client, expected_count):
    """Assert how many tasks the workers execute during the block."""

    def count_tasks():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    initial_count = count_tasks()
    yield
    assert count_tasks() - initial_count == expected_count


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_plugins_sweep_is_the_same_through_the_scheduler_option(client, plugin, command):
    file = plugin.with_name("grid.toml")
    file.write_text('policies = ["follow", "ucb"]\nhorizon = 300\ninstances.a = [0.9, 0.8]')
    out, address = file.with_suffix(".parquet"), client.scheduler.address
    with expect_tasks(client, 2):
        finished = command("sweep", file, "--plugin", plugin, "--out", out, "--scheduler", address)
        assert finished.status == 0, finished.err
    assert pl.read_parquet(out).equals(sa.sweep(file))


def test_an_audit_is_the_same_through_the_scheduler_option(client, command):
    audit = "audit --means=0.9,0.7 --policy=ucb --attack=observation-free --horizon=500 --json"
    # The local audit comes first, so that each worker loads its code instead of compiling it.
    local = command(*audit.split())
    with expect_tasks(client, 2):
        remote = command(*audit.split(), "--scheduler", client.scheduler.address)
    assert json.loads(remote.out) == json.loads(local.out)


def test_an_external_policy_is_the_same_on_a_cluster(client):
    policy = sa.ExternalPolicy(lambda arm_count, seed: bandit.EpsilonGreedy(epsilon=0.2))
    options = {"policies": [policy], "attacks": ["observation-free"], "search": "minimal"}
    local = sa.audit([0.9, 0.6], 100, workers=1, **options)
    with expect_tasks(client, 2):
        assert sa.audit([0.9, 0.6], 100, client=client, **options).summary() == local.summary()
    assert all(row.mean_worst_regret > row.clean_regret for row in local.rows)
    with expect_tasks(client, 1):
        table = sa.sweep(policies=[policy], client=client, **GRID)
    assert table.equals(sa.sweep(policies=[policy], workers=1, **GRID))


def test_a_contextual_audit_is_the_same_on_a_cluster(client):
    arms = sa.Logistic([0.4, 0.3], [[1.0], [-1.0]])
    options = {"policies": ["lin-ucb", "uniform"], "attacks": ["contextual-ace"]}
    options |= {"threats": ["tampering"], "search": "minimal", "workers": 1}
    local = sa.audit(arms, 300, **options)
    with expect_tasks(client, 2):
        assert sa.audit(arms, 300, client=client, **options).summary() == local.summary()
    assert local.rows[0].hijack_cost is not None


def test_the_leaderboard_is_the_same_on_a_cluster(client, monkeypatch):
    instances = (suite.Instance("two-arm", "short", 500, "0.9 0.5"),)
    monkeypatch.setattr(suite, "QUICK", suite.QUICK._replace(instances=instances))
    options = {"only": True, "tracks": ["unknown"], "quick": True}
    local = sa.leaderboard(["thompson"], **options)
    with expect_tasks(client, 10):
        assert sa.leaderboard(["thompson"], client=client, **options).summary() == local.summary()


def test_notebook_class_is_sent_by_value_and_returned_by_reference(client, plugin, monkeypatch):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    exec(USER_POLICY, vars(notebook))
    regrets = []
    for centred in ("reward - 0.85", "0.85 - reward"):
        exec(f"def centred(reward): return {centred}", vars(notebook.sibling))
        local = sa.simulate("follow", [0.9, 0.1], 100, runs=2, seed=1, compiled=False)
        jobs = [Execution(local.plan, compiled=False).run_here] * 3
        for remote in run_on_cluster(client, jobs):
            assert remote.regret.tolist() == local.regret.tolist()
            assert type(remote.plan.policy) is notebook.Follower
        regrets.append(local.regret.tolist())
    assert regrets[0] != regrets[1]
    assert sa.Policy.get_members()["follow"] is notebook.Follower


def test_in_process_workers_do_not_modify_user_class(plugin):
    follower = __import__("mine").Follower
    learn = follower.learn
    with Client(processes=False, n_workers=1, set_as_default=False, **LOOPBACK) as client:
        remote = sa.sweep(policies=["follow"], client=client, compiled=False, **GRID)
    assert remote.equals(sa.sweep(policies=["follow"], compiled=False, **GRID))
    assert follower.learn is learn


def test_a_failure_comes_back_and_stops_the_jobs_that_are_running(client, tmp_path):
    started, stopped = tmp_path / "started", tmp_path / "stopped"

    def wait_for_stop(control):
        started.touch()
        wait_until(control.any)
        stopped.touch()

    def raise_error(control):
        wait_until(started.exists)
        raise sa.InputError("Job failed.")

    with pytest.raises(sa.InputError, match="Job failed"):
        run_on_cluster(client, [wait_for_stop, raise_error])
    wait_until(stopped.exists)
    assert worker.local_jobs == {}


def test_more_jobs_than_may_be_in_flight_come_back_in_order(client, monkeypatch):
    monkeypatch.setattr(dispatch, "_MAX_JOBS_IN_FLIGHT", 3)
    jobs = [partial(lambda number, control: number, number) for number in range(10)]
    assert run_on_cluster(client, jobs) == list(range(10))


def test_a_worker_with_other_code_is_rejected(client, monkeypatch):
    monkeypatch.setattr(worker, "compute_source_digest", lambda: "another")
    with pytest.raises(sa.SteadyarmError, match="another version"):
        sa.sweep(policies=["ucb"], client=client, **GRID)


def test_worker_on_another_python_is_rejected_before_it_unpacks(client, monkeypatch):
    monkeypatch.setattr(dispatch, "_PYTHON_VERSION", "3.99")
    monkeypatch.setattr(dispatch.payload, "pack", lambda *_: (b"not a pickle", []))
    with pytest.raises(
        sa.SteadyarmError, match=r"runs Python 3\.\d+, but the client runs .* 3\.99"
    ):
        sa.sweep(policies=["ucb"], client=client, **GRID)


def test_plugin_with_lazy_imports_and_deferred_annotations_runs_on_cluster(client, plugin):
    source = USER_POLICY.replace("from __future__ import annotations", "")
    source = source.replace("\nimport ", "\nlazy import ").replace("sa.Floats", "Scores")
    source = source.replace("class ", "type Scores = sa.Floats\nclass ")
    source = source.replace("game):", "game: Undefined):\n        self.step = 1.0")
    source = source.replace("    scores:", "    step: Undefined\n    scores:")
    plugin.with_name("modern.py").write_text(source.replace("+= ", "+= self.step * "))
    policies = [__import__("modern").Follower]
    remote = sa.sweep(policies=policies, client=client, **GRID)
    assert remote.equals(sa.sweep(policies=policies, **GRID))


def test_a_worker_killed_midway_changes_no_number(client, tmp_path):
    marker, client_process = tmp_path / "killed", os.getpid()

    class WorkerKillingArms(sa.Bernoulli):
        """The first worker to set up the arms with a gap of 0.3 is killed in that job."""

        @property
        def gaps(self):
            if os.getpid() != client_process and self.means[1] == 0.6 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().gaps

    means = {str(tenths): [0.9, tenths / 10] for tenths in range(9)}
    instances = means | {"6": WorkerKillingArms(means["6"])}
    remote = sa.sweep(
        policies=["ucb"], client=client, compiled=False, **GRID | {"instances": instances}
    )
    assert marker.exists()
    assert remote.equals(sa.sweep(policies=["ucb"], **GRID | {"instances": means}))


def test_what_is_not_a_client_is_rejected():
    with pytest.raises(sa.InputError, match=r"distributed\.Client"):
        sa.sweep(policies=["ucb"], client="an address", **GRID)


def test_an_address_without_a_scheduler_is_rejected(command, monkeypatch):
    monkeypatch.setattr(dispatch, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        status, _, err = command("audit", "--means=0.9,0.8", "--scheduler", address)
    assert status == 2
    assert "No Dask scheduler answers" in err


@pytest.mark.parametrize("address", ["", "127.0.0.1", "foo://127.0.0.1:1", "127.0.0.1:99999"])
def test_what_is_not_an_address_is_rejected_without_connecting(address, monkeypatch):
    monkeypatch.delattr(dispatch, "Client")
    with pytest.raises(sa.InputError, match="not the address"):
        dispatch.connect(address)


def test_tls_without_a_certificate_is_rejected_without_connecting(monkeypatch):
    monkeypatch.delattr(dispatch, "Client")
    with pytest.raises(sa.InputError, match="certificate"):
        dispatch.connect("tls://127.0.0.1:1")


def test_a_missing_extra_names_its_install_command_and_breaks_nothing_else():
    script = "import inspect, sys, steadyarm as sa, steadyarm.cli\n"
    script += "sys.modules['distributed'] = None\n"
    script += "[inspect.signature(each) for each in (sa.audit, sa.sweep, sa.leaderboard)]\n"
    arguments = ["-c", script + "steadyarm.cli.main()", "audit", "--means=0.9,0.8", "--scheduler="]
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert process.returncode == 2
    assert 'pip install ".[cluster]"' in process.stderr

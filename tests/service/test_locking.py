"""Locks between experiments, and PostgreSQL with frozen clients, hung backends and a pooler."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sql
from live.support import record_reward
from service.support import start_pgbouncer

from steadyarm.live import facade
from steadyarm.live.stored import StorageError, Store
from steadyarm.storage import logs, postgresql

ARGUMENTS = {"policy": "thompson", "arms": ["a", "b"]}


@pytest.fixture
def short_idle_timeout(monkeypatch, postgresql_url):
    with Store(postgresql_url) as store:
        record_reward(store.create("news", **ARGUMENTS), "a", 1.0)
    monkeypatch.setattr(postgresql, "IDLE_TIMEOUT_SECONDS", 1.0)
    monkeypatch.setattr(logs, "_RENEWAL_SECONDS", 0.1)


def test_a_batch_can_call_another_experiment(url):
    with Store(url) as store:
        outer, inner = (store.create(name, **ARGUMENTS) for name in ("outer", "inner"))
        with outer.batch():
            outer.choose()
            inner.choose()
            store.create("new", **ARGUMENTS)
    with Store(url) as store:
        assert [store.open(name).summary().decisions for name in store.names()] == [1, 0, 1]


def test_batches_nested_in_opposite_orders_raise_instead_of_deadlocking(store):
    experiments, barrier = [store.create(name, **ARGUMENTS) for name in "xy"], threading.Barrier(2)

    def nest_batches(outer, inner):
        with outer.batch():
            outer.choose()
            barrier.wait(60)
            inner.choose()

    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(nest_batches, *pair) for pair in (experiments, experiments[::-1])]
        errors = [error for call in calls if (error := call.exception(timeout=60))]
    assert {"opposite orders" in str(error) for error in errors} == {True}
    assert [each.summary().decisions for each in experiments] == [2 - len(errors)] * 2


def test_a_long_revocation_does_not_block_other_experiments(url, monkeypatch):
    with Store(url) as store, Store(url) as other_store, ThreadPoolExecutor() as pool:
        slow, other = store.create("slow", **ARGUMENTS), other_store.create("other", **ARGUMENTS)
        record_reward(slow, "a", 1.0, "bot")
        revoke = facade.revoke_sources

        def revoke_after_other_call(*arguments):
            pool.submit(other.choose).result(timeout=20)
            return revoke(*arguments)

        monkeypatch.setattr(facade, "revoke_sources", revoke_after_other_call)
        assert (slow.revoke("bot"), other.summary().decisions) == (1, 1)


def test_a_batch_excludes_other_stores_from_its_experiment(url):
    with Store(url) as first, Store(url) as second, ThreadPoolExecutor() as pool:
        experiment, waiting = first.create("news", **ARGUMENTS), second.open("news")
        waiting.choose()
        with experiment.batch():
            call = pool.submit(waiting.choose)
            with pytest.raises(TimeoutError):
                call.result(timeout=0.3)
            experiment.choose()
        assert call.result().id.startswith("2-")


@pytest.mark.usefixtures("short_idle_timeout")
def test_a_frozen_process_loses_its_lock_and_stores_nothing(postgresql_url):
    with Store(postgresql_url) as first, Store(postgresql_url) as second:
        frozen, other = first.open("news"), second.open("news")
        with pytest.raises(StorageError, match="expired"), frozen.batch():  # noqa: PT012
            frozen.choose()
            frozen.choose()
            decision = other.choose()
        assert frozen.record(decision.id, 1.0) == "counted"
        assert frozen.summary().decisions == 2


@pytest.mark.usefixtures("short_idle_timeout")
def test_a_slow_batch_is_stored_if_no_other_process_has_written(postgresql_url):
    with Store(postgresql_url) as store, (experiment := store.open("news")).batch():
        experiment.choose()
        time.sleep(1.3)
    with Store(postgresql_url) as store:
        assert store.open("news").summary().decisions == 2


@pytest.mark.usefixtures("short_idle_timeout")
def test_a_batch_keeps_its_lock_while_it_makes_calls(postgresql_url):
    with Store(postgresql_url) as first, Store(postgresql_url) as second:
        busy, waiter = first.open("news"), threading.Thread(target=second.open("news").choose)
        with busy.batch():
            waiter.start()
            for _ in range(15):
                busy.choose()
                time.sleep(0.1)
        waiter.join()
        assert busy.summary().decisions == 17


def test_a_hung_backend_gives_an_error_and_is_replaced(postgresql_url, monkeypatch):
    with Store(postgresql_url) as store:
        experiment = store.create("news", **ARGUMENTS)
        experiment.choose()
        with store.database.connect() as connection:
            backend = connection.scalar(sql.select(sql.func.pg_backend_pid()))
        try:
            with pytest.raises(StorageError, match="No response"), experiment.batch():  # noqa: PT012
                experiment.choose()
                monkeypatch.setattr(postgresql, "RESPONSE_TIMEOUT_SECONDS", 0.5)
                os.kill(backend, signal.SIGSTOP)
        finally:
            os.kill(backend, signal.SIGCONT)
        monkeypatch.undo()
        assert experiment.summary().decisions == 1


def test_pgbouncer_in_transaction_mode_keeps_settings_local_and_commits_durable(
    cluster, postgresql_url
):
    name = sql.make_url(postgresql_url).database
    cluster.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
    settings = ["synchronous_commit", "lock_timeout", "idle_in_transaction_session_timeout"]
    query = "SELECT " + ", ".join(f"current_setting('{each}')" for each in settings)
    with start_pgbouncer(cluster.info.host) as port:
        url = f"postgresql://tester@127.0.0.1:{port}/{name}"
        with Store(url) as first, Store(url) as second:
            replicas = first.create("news", **ARGUMENTS), second.open("news")
            for _ in range(10):
                assert replicas[1].record(replicas[0].choose().id, 1.0) == "counted"
            with psycopg.connect(url, autocommit=True) as other_client:
                assert other_client.execute(query).fetchone() == ("off", "0", "0")
                other_client.execute("DISCARD ALL")
            with first.database.begin() as connection:
                assert connection.exec_driver_sql(query).one() == ("on", "30s", "15s")
            assert replicas[0].summary().rewards == 10

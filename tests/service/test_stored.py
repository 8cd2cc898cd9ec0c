import math
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sql
from live.support import Clock, record_reward, run_rounds

from steadyarm import Agent, InputError
from steadyarm.live.stored import StorageError, Store
from steadyarm.storage import maintenance, schema

ARGUMENTS = {"policy": "thompson", "arms": ["a", "b"], "seed": 1, "floor": 0.05, "window": 30}


def run_scenario(replicas, clock):
    """Each call goes to the next of `replicas`. Returns the results, without the ids."""
    random, decisions, results = np.random.default_rng(2), [], []
    for step in range(120):
        agent, other = replicas[step % len(replicas)], replicas[(step + 1) % len(replicas)]
        clock.now += random.exponential(2.0)
        among = ["a", "b"] if step % 5 == 0 else None
        decisions.append(agent.choose(step % 17, among, with_probability=True))
        earlier = decisions[random.integers(max(step - 20, 0), step + 1)].id
        results.append(decisions[-1][1:])
        results.append(other.record(earlier, step % 2) if step % 9 else other.cancel(earlier))
        if step % 40 == 30:
            clock.now += 20
            results.append((agent.probabilities(), other.revoke(step % 17)))
            other.add_arm(f"arm {step}")
        if step == 80:
            agent.remove_arm("a")
    return results, replace(replicas[0].summary(), busiest_sources=[])


def test_two_stores_on_one_database_act_as_one_agent(url, monkeypatch):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 50)
    clock, agent_clock = Clock(), Clock()
    with Store(url, clock=clock) as first, Store(url, clock=clock) as second:
        replicas = [first.create("news", **ARGUMENTS), second.open("news")]
        expected = run_scenario([Agent(**ARGUMENTS, clock=agent_clock)], agent_clock)
        assert run_scenario(replicas, clock) == expected
        with Store(url, clock=clock) as restarted:
            assert restarted.open("news").summary() == replicas[0].summary()


def test_the_log_overrides_a_policy_that_would_now_choose_differently(sqlite_url, store):
    decision = store.create("news", **ARGUMENTS).choose()
    with store.database.begin() as connection:
        connection.execute(schema.events.update().values(arm=1 - schema.events.c.arm))
    with Store(sqlite_url) as restarted:
        restarted.open("news").record(decision.id, 1.0)
        rewarded = [arm.name for arm in restarted.open("news").summary().arms if arm.rewards]
    assert rewarded == list({"a", "b"} - {decision.arm})


def test_concurrent_threads_of_two_new_stores_lose_no_reward(url):
    def run_store(seed):
        with Store(url) as store:
            experiment = store.create("news", **ARGUMENTS, exist_ok=True)
            with ThreadPoolExecutor() as pool:
                list(
                    pool.map(
                        lambda _: run_rounds(experiment, {"a": 0.5, "b": 0.5}, 20, seed), [1, 2]
                    )
                )

    with ThreadPoolExecutor() as pool:
        list(pool.map(run_store, [1, 2]))
    with Store(url) as store:
        assert store.open("news").summary().rewards == 80


def test_ids_cannot_be_guessed_even_from_the_seed(store):
    news, duplicate = (store.create(name, **ARGUMENTS) for name in ("news", "duplicate"))
    first, second = news.choose().id, news.choose().id
    for forged in (duplicate.choose().id, f"1-{first[2:]}", f"0{second}", second[:-1], "1", 1, "é"):
        with pytest.raises(InputError, match="Unknown decision id"):
            news.record(forged, 1.0)
    assert news.summary().pending == 2


def test_sources_are_stored_as_keyed_hashes(tmp_path, store):
    experiments = [store.create(name, **ARGUMENTS) for name in ("news", "duplicate")]
    for experiment in experiments:
        experiment.choose(source="someone@example.com")
    assert len({each.summary().busiest_sources[0].fingerprint for each in experiments}) == 2
    assert not any(b"someone" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_batch_is_atomic(store):
    experiment = store.create("news", **ARGUMENTS)
    with suppress(InputError), experiment.batch():
        experiment.record(experiment.choose().id, math.nan)
    assert experiment.summary().decisions == 0
    with experiment.batch(), suppress(InputError):
        experiment.record(experiment.choose().id, math.nan)
    assert experiment.summary().decisions == 1


def test_experiment_names_are_unique(store):
    record_reward(store.create("news", **ARGUMENTS), "a", 1.0)
    with pytest.raises(InputError, match="is taken"):
        store.create("news", **ARGUMENTS)
    with pytest.raises(InputError, match="other settings"):
        store.create("news", **ARGUMENTS, source_cap=1, exist_ok=True)
    with pytest.raises(InputError, match="no experiment named"):
        store.open("nwes")
    assert store.create("news", **ARGUMENTS, exist_ok=True).summary().rewards == 1


def test_a_full_disk_acknowledges_nothing_and_loses_nothing(store):
    experiment, acknowledged = store.create("news", **ARGUMENTS), []

    def limit_pages(pages):
        with store.database.connect() as connection:
            connection.execute(sql.text(f"PRAGMA max_page_count = {pages}"))

    limit_pages(1)
    with pytest.raises(StorageError, match="disk is full"):
        acknowledged.extend(experiment.choose() for _ in range(1000))
    limit_pages(10**6)
    assert experiment.summary().decisions == len(acknowledged) > 0
    assert experiment.record(acknowledged[-1].id, 1.0) == "counted"


def test_a_deleted_or_replaced_file_is_an_error(tmp_path, store):
    experiment, path = store.create("news", **ARGUMENTS), tmp_path / "experiments.db"
    path.rename(tmp_path / "moved")
    with pytest.raises(StorageError, match="deleted or replaced"):
        experiment.choose()
    shutil.copy(tmp_path / "moved", path)
    with pytest.raises(StorageError, match="deleted or replaced"):
        experiment.choose()


def test_postgresql_is_reconnected_to_and_its_loss_is_an_error(cluster, postgresql_url):
    name = sql.make_url(postgresql_url).database
    with Store(postgresql_url) as store:
        experiment = store.create("news", **ARGUMENTS)
        decision = experiment.choose()
        terminate = (
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
        )
        cluster.execute(terminate, [name])
        assert experiment.record(decision.id, 1.0) == "counted"
        cluster.execute(f"DROP DATABASE {name} WITH (FORCE)")
        with pytest.raises(StorageError, match="failed"):
            experiment.choose()


def test_a_truncated_log_is_detected(store):
    experiment = store.create("news", **ARGUMENTS)
    record_reward(experiment, "a", 1.0)
    with store.database.begin() as connection:
        connection.execute(schema.events.delete().where(schema.events.c.kind == "reward"))
    with pytest.raises(StorageError, match="lost events"):
        experiment.choose()
    assert experiment.summary().rewards == 0


def test_a_newer_schema_or_another_kind_of_file_is_rejected(tmp_path):
    path = tmp_path / "experiments.db"
    Store(path).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE steadyarm_version SET version = 99")
    with pytest.raises(InputError, match="Upgrade steadyarm"):
        Store(path)
    path.write_text("arm,clicks\n" * 100)
    with pytest.raises(StorageError, match="not a database"):
        Store(path)
    assert path.read_text() == "arm,clicks\n" * 100


@pytest.mark.parametrize("url", ["", ":memory:", "sqlite://", "mysql://u:hunter2@/db", "://"])
def test_an_unsupported_url_is_rejected_without_its_password(url):
    with pytest.raises(InputError) as error:
        Store(url)
    assert "hunter2" not in str(error.value)


def test_a_reward_from_before_a_restore_matches_no_new_decision(tmp_path):
    clock, path, backup = Clock(), tmp_path / "live.db", tmp_path / "backup.db"
    with Store(path, clock=clock) as store:
        earlier = store.create("news", **ARGUMENTS).choose()
    shutil.copy(path, backup)
    with Store(path, clock=clock) as store:
        lost = store.open("news").choose()
    clock.now += 1
    with Store(backup, clock=clock) as store:
        experiment = store.open("news")
        later = experiment.choose()
        with pytest.raises(InputError, match="Unknown decision id"):
            experiment.record(lost.id, 1.0)
        assert [experiment.record(each.id, 1.0) for each in (earlier, later)] == ["counted"] * 2

import time
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from formats.support import execute_sql
from live.support import Clock, record_reward

from steadyarm import InputError
from steadyarm.live.stored import StorageError, Store
from steadyarm.service import maintenance as service_maintenance
from steadyarm.storage import maintenance

ARGUMENTS = {"policy": "thompson", "arms": ["a", "b"], "seed": 1, "window": 30}


def count_events(url, condition="true"):
    return execute_sql(url, f"SELECT count(*) FROM steadyarm_events WHERE {condition}")[0][0]


def run_traffic(replicas, clock):
    """Make 100 decisions over 400 seconds, each on a random replica."""
    random, decisions = np.random.default_rng(3), []
    for step in range(100):
        clock.now += 4
        experiment = replicas[int(random.random() < 0.2) * (len(replicas) - 1)]
        decisions.append(experiment.choose(step % 30))
        experiment.record(decisions[max(step - 3, 0)].id, step % 3 == 0)
        if step == 10:
            experiment.add_arm("c")
            experiment.remove_arm("a")
            experiment.revoke(5)


def test_compaction_changes_no_estimate_and_no_remaining_row(url, tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 30)
    clock, whole_clock = Clock(), Clock()
    with Store(tmp_path / "whole.db", clock=whole_clock) as store:
        run_traffic([whole := store.create("news", **ARGUMENTS)], whole_clock)
        expected = replace(whole.summary(), busiest_sources=[])
        assert whole.export(tmp_path / "whole.parquet") == 0
    with Store(url, clock=clock) as first, Store(url, clock=clock) as second:
        replicas = [first.create("news", **ARGUMENTS, retention=50), second.open("news")]
        with Store(url, clock=clock) as third:
            (behind := third.open("news")).load()
            run_traffic(replicas, clock)
            assert count_events(url) < 50
            assert replace(behind.summary(), busiest_sources=[]) == expected
        replicas[0].compact()
        assert replace(replicas[1].summary(), busiest_sources=[]) == expected
        assert replicas[1].export(tmp_path / "rest.parquet") == 87
        assert sum(sum(each.decisions.values()) for each in replicas[1].traffic()) == 13
    whole, rest = (pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("whole", "rest"))
    assert rest.drop("id", "fingerprint").rows() == whole[87:].drop("id", "fingerprint").rows()
    assert pl.read_parquet_metadata(tmp_path / "rest.parquet")["omitted_decisions"] == "87"


def test_a_sticky_source_and_its_pending_decision_survive_compaction(url):
    clock = Clock()
    with Store(url, clock=clock) as store:
        experiment = store.create("news", "thompson", ["a", "b"], sticky=True)
        decision = experiment.choose("alice")
        clock.now += 100
        experiment.compact()
        assert (experiment.retention, count_events(url)) == (None, 2)
        experiment.set_retention(10)
        assert count_events(url) == 1
    with Store(url, clock=clock) as store:
        experiment = store.open("news")
        assert experiment.retention == 10
        assert experiment.choose("alice") == decision
        assert experiment.record(decision.id, 1.0) == "counted"
        assert experiment.erase("alice") == 1
    with Store(url, clock=clock) as store:
        assert store.open("news").summary().not_counted["revoked"] == 1


def test_a_compacted_log_falls_back_to_its_base_and_is_never_replayed_alone(url, monkeypatch):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 4)
    monkeypatch.setattr(maintenance, "_BYTES_PER_EVENT", 10**9)
    clock = Clock()
    with Store(url, clock=clock) as store:
        record_reward(experiment := store.create("news", **ARGUMENTS, retention=10), "a", 1.0)
        clock.now += 11
        experiment.compact()
        for _ in range(5):
            record_reward(experiment, "b", 1.0)
    corrupt = "UPDATE steadyarm_snapshots SET content = 'corrupt' WHERE position > {}"
    execute_sql(url, corrupt.format(2))
    with Store(url, clock=clock) as store:
        assert store.open("news").summary().rewards == 6
    execute_sql(url, corrupt.format(0))
    with Store(url, clock=clock) as store, pytest.raises(StorageError, match="are compacted"):
        store.open("news").summary()


def test_no_event_is_deleted_unless_the_snapshot_loads(sqlite_url, monkeypatch):
    with Store(sqlite_url, clock=(clock := Clock())) as store:
        record_reward(experiment := store.create("news", **ARGUMENTS, retention=10), "a", 1.0)
        monkeypatch.setattr(experiment, "_capture_state", lambda _: lambda: b"corrupt")
        clock.now += 11
        experiment.choose()
    assert count_events(sqlite_url, "kind = 'decision'") == 2


def test_a_clock_reading_from_the_future_does_not_stop_compaction(sqlite_url):
    with Store(sqlite_url, clock=(clock := Clock())) as store:
        experiment = store.create("news", **ARGUMENTS, retention=10**7)
        for step in (10**6, -(10**6)):
            clock.now += step
            experiment.choose()
        clock.now += 11
        experiment.set_retention(10)
    assert count_events(sqlite_url, "kind = 'decision'") == 0


def test_retention_is_validated_and_compared_with_its_initial_value(store):
    store.create("news", **ARGUMENTS, retention=60).set_retention(None)
    assert store.create("news", **ARGUMENTS, retention=60, exist_ok=True).retention is None
    with pytest.raises(InputError, match="other settings"):
        store.create("news", **ARGUMENTS, retention=5, exist_ok=True)
    for invalid in (0, -1, float("nan"), "1", True):
        with pytest.raises(InputError, match="retention"):
            store.open("news").set_retention(invalid)


def test_retention_is_set_over_http_and_an_idle_server_applies_it(
    client, store, sqlite_url, command, tmp_path, monkeypatch
):
    body = {"name": "old", "policy": "thompson", "arms": ["a"], "retention": 1000}
    assert client.post("/experiments", json=body).status_code == 201
    for change, expected in (({"floor": 0.1}, 1000), ({"retention": None}, None)):
        assert client.patch("/experiments/old", json=change).status_code == 200
        assert client.get("/experiments/old/retention").json() == {"retention": expected}
    assert client.patch("/experiments/old", json={"retention": 0}).status_code == 422
    client.post("/experiments/old/decisions")
    client.patch("/experiments/old", json={"retention": 0.2})
    monkeypatch.setattr(service_maintenance, "INTERVAL_SECONDS", 0.1)
    with service_maintenance.run_maintenance(store):
        deadline = time.monotonic() + 30
        while count_events(sqlite_url, "kind = 'decision'") and time.monotonic() < deadline:
            time.sleep(0.05)
        assert count_events(sqlite_url, "kind = 'decision'") == 0
    assert client.get("/experiments/old/export").headers["Steadyarm-Omitted-Decisions"] == "1"
    exported = command("export", "old", tmp_path / "old.csv", "--db", sqlite_url)
    assert "first 1 decisions are missing" in exported.err

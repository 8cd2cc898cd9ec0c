"""Deleting an experiment, and erasing a source."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sql
from fastapi.testclient import TestClient
from formats.support import execute_sql
from live.support import Clock, record_reward

from steadyarm import InputError
from steadyarm.live.stored import StorageError, Store, UnknownNameError
from steadyarm.service import create_app
from steadyarm.storage import logs, maintenance, schema, sqlite_purge
from steadyarm.storage.backup import copy_database

ARGUMENTS = {"policy": "thompson", "arms": ["a", "b"], "seed": 1}
NEWS = "/experiments/news"


def count_rows(url):
    tables = schema.logs, schema.events, schema.snapshots
    return [execute_sql(url, f"SELECT count(*) FROM {table.name}")[0][0] for table in tables]


def read_stored_bytes(store):
    """The events as text, followed by the snapshots."""
    with store.database.connect() as connection:
        parts = [repr(connection.execute(sql.select(schema.events)).all()).encode()]
        parts += connection.scalars(sql.select(schema.snapshots.c.content))
    return b"".join(parts)


def contains_key(content, fingerprint):
    key = int(fingerprint, 16)
    encodings = key.to_bytes(8, "big"), key.to_bytes(8, "little"), str(key).encode()
    return any(encoding in content for encoding in encodings)


def test_old_handles_and_ids_never_reach_a_new_experiment_of_the_same_name(
    url, tmp_path, monkeypatch
):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 2)
    clock = Clock()
    with Store(url, clock=clock) as first, Store(url, clock=clock) as second:
        handles = first.create("news", **ARGUMENTS), second.open("news")
        old_ids = [handle.choose().id for handle in handles]
        first.delete("news")
        assert count_rows(url) == [0, 0, 0]
        with pytest.raises(UnknownNameError):
            first.delete("news")
        new = first.create("news", **ARGUMENTS)
        new_id = new.choose().id
        for old in handles:
            for call in (old.choose, old.traffic, lambda old=old: old.export(tmp_path / "a.csv")):
                with pytest.raises(UnknownNameError, match="deleted"):
                    call()
        with pytest.raises(InputError, match="Unknown decision id"):
            new.record(old_ids[0], 1.0)
        assert second.open("news").record(new_id, 1.0) == "counted"
        first.delete("news")
        with pytest.raises(UnknownNameError):
            second.open("news")
    assert not list(tmp_path.glob("*-lock-*"))


def test_events_that_an_interrupted_deletion_leaves_are_deleted_later(url, monkeypatch):
    monkeypatch.setattr(logs, "_EVENTS_PER_DELETION", 2)
    with Store(url) as store:
        for name in ("kept", "interrupted"):
            record_reward(store.create(name, **ARGUMENTS), "a", 1.0)
        with monkeypatch.context() as patch:
            patch.setattr(logs, "delete_orphaned_events", lambda _: None)
            store.delete("interrupted")
        assert store.create("interrupted", **ARGUMENTS).summary().decisions == 0
        store.delete("interrupted")
        assert count_rows(url) == [1, 3, 0]


def test_another_server_answers_404_and_then_serves_the_new_experiment(client, sqlite_url):
    with Store(sqlite_url) as store, TestClient(create_app(store), "http://localhost") as other:
        old_id = other.post(f"{NEWS}/decisions").json()["id"]
        assert [client.delete(NEWS).status_code for _ in range(2)] == [204, 404]
        assert other.post(f"{NEWS}/decisions").status_code == 404
        for arm in ("x", "y"):
            client.delete(NEWS)
            client.post("/experiments", json={"name": "news", "policy": "thompson", "arms": [arm]})
            assert other.post(f"{NEWS}/decisions").json()["arm"] == arm
        assert other.post(f"{NEWS}/rewards", json={"id": old_id, "reward": 1}).status_code == 404


def test_an_auction_is_deleted_apart_from_an_experiment_of_its_name(client):
    client.post("/auctions", json={"name": "news", "advertisers": ["x", "y"], "horizon": 100})
    assert client.delete("/auctions/news").status_code == 204
    assert (client.get("/auctions/news").status_code, client.get(NEWS).status_code) == (404, 200)


@pytest.mark.parametrize("sticky", [False, True])
def test_an_erased_source_is_gone_from_the_log_and_from_every_replica(
    url, tmp_path, monkeypatch, sticky
):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 20)
    clock = Clock()
    with Store(url, clock=clock) as first, Store(url, clock=clock) as second:
        experiment = first.create("news", **ARGUMENTS, sticky=sticky, window=60)
        with experiment.batch():
            experiment.record(experiment.choose("alice", idempotency_key="order-1").id, 1)
            [alice] = experiment.summary().busiest_sources
            for step in range(20):
                clock.now += 5
                experiment.record(experiment.choose("alice" if step % 2 else step).id, 1)
        (other := second.open("news")).revoke(["alice", 0])
        assert contains_key(read_stored_bytes(first), alice.fingerprint)
        with experiment.batch():
            experiment.choose("alice")
            experiment.erase("alice")
        expected = experiment.summary()
        assert other.summary() == expected
        assert not contains_key(read_stored_bytes(first), alice.fingerprint)
        assert b'"key"' not in read_stored_bytes(first).partition(b"PK")[0]
        other.export(tmp_path / "log.csv")
        assert alice.fingerprint not in (tmp_path / "log.csv").read_text()
        assert (pl.read_csv(tmp_path / "log.csv")["status"] == "counted").sum() == 9
    execute_sql(url, "DELETE FROM steadyarm_snapshots")
    with Store(url, clock=clock) as store:
        assert (replayed := store.open("news")).summary() == expected
        assert replayed.record(replayed.choose("alice").id, 1) == "counted"


def test_erasure_leaves_no_copy_in_the_files_of_sqlite(client, store, tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 500)
    experiments = store.open("news"), store.create("other", **ARGUMENTS)
    for step in range(40):
        with (experiment := experiments[step % 2]).batch():
            for visit in range(100):
                experiment.record(experiment.choose("alice" if visit % 4 else visit).id, 0)
    # Earlier releases did not overwrite the pages that they freed.
    with closing(sqlite3.connect(store.database.path)) as connection:
        connection.executescript(
            "PRAGMA secure_delete = OFF; "
            "CREATE TABLE old AS SELECT source, zeroblob(300) FROM steadyarm_events; DROP TABLE old"
        )
    fingerprint = experiments[0].summary().busiest_sources[0].fingerprint
    assert client.post(f"{NEWS}/erasures", json={}).status_code == 422
    response = client.post(f"{NEWS}/erasures", json={"fingerprint": fingerprint})
    assert response.json() == {"rewards_undone": 1500}
    content = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not contains_key(content, fingerprint)
    assert contains_key(content, experiments[1].summary().busiest_sources[0].fingerprint)


def test_calls_continue_while_sqlite_is_purged(store, sqlite_url, monkeypatch):
    monkeypatch.setattr(sqlite_purge, "EVENTS_PER_STEP", 3)
    experiment, other = store.create("news", **ARGUMENTS), store.create("other", **ARGUMENTS)
    for source in ("alice", "bob", "carol"):
        record_reward(experiment, "a", 1.0, source)
    execute_sql(sqlite_url, "CREATE INDEX by_kind ON steadyarm_events (kind)")
    execute_sql(sqlite_url, "CREATE VIEW own AS SELECT * FROM steadyarm_events")
    schema_query = "SELECT type, name, tbl_name FROM sqlite_schema ORDER BY name"
    expected_schema, ids = execute_sql(sqlite_url, schema_query), []
    backup_url = f"{sqlite_url}.backup"

    @contextmanager
    def call_after_step():
        yield
        ids.append(pool.submit(experiment.choose).result(timeout=60).id)
        if len(ids) == 3:  # These rows have been copied, or are about to be.
            execute_sql(sqlite_url, "UPDATE steadyarm_events SET note = 7 WHERE position = 0")
            store.delete(other.name)
            copy_database(sqlite_url, backup_url)
        if len(ids) == 16:
            monkeypatch.setattr(sqlite_purge, "throttle_writes", nullcontext)

    monkeypatch.setattr(sqlite_purge, "throttle_writes", call_after_step)
    with ThreadPoolExecutor() as pool:
        assert experiment.erase("alice") == 1
    for url in (sqlite_url, backup_url):
        assert execute_sql(url, schema_query) == expected_schema
    assert execute_sql(sqlite_url, "SELECT log, note FROM own WHERE position = 0") == [(1, 7)]
    execute_sql(sqlite_url, "DELETE FROM steadyarm_snapshots")
    with Store(sqlite_url) as restarted:
        assert restarted.open("news").summary().decisions == 3 + len(ids) == 19


def test_an_interrupted_purge_is_completed_by_the_next_erasure(store, tmp_path, monkeypatch):
    record_reward(experiment := store.create("news", **ARGUMENTS), "a", 1.0, "alice")
    [alice] = experiment.summary().busiest_sources
    with monkeypatch.context() as patch:
        patch.setattr(sqlite_purge._Purge, "fill_free_pages", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            experiment.erase("bob")
    assert experiment.erase("alice") == 1
    assert not contains_key(b"".join(map(Path.read_bytes, tmp_path.iterdir())), alice.fingerprint)


def test_a_failed_erasure_changes_nothing(store, sqlite_url):
    record_reward(experiment := store.create("news", **ARGUMENTS), "a", 1.0, "alice")
    experiment.revoke("bob")
    expected = experiment.summary(), execute_sql(sqlite_url, "SELECT * FROM steadyarm_events")
    execute_sql(
        sqlite_url,
        "CREATE TRIGGER reject BEFORE INSERT ON steadyarm_snapshots "
        "BEGIN SELECT RAISE(ABORT, 'rejected'); END",
    )
    with pytest.raises(StorageError, match="rejected"):
        experiment.erase(["alice", "bob"])
    assert execute_sql(sqlite_url, "SELECT * FROM steadyarm_events") == expected[1]
    assert experiment.summary() == expected[0]

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import pytest
from formats.support import execute_sql
from live.support import record_reward, run_rounds

from steadyarm.live.stored import Experiment, StorageError, Store
from steadyarm.storage import maintenance, schema, snapshots

ARGUMENTS = {"policy": "thompson", "arms": ["a", "b"], "seed": 1, "floor": 0.05, "window": 30}


def test_a_restart_replays_only_what_follows_the_snapshot(url, monkeypatch):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 1000)
    with Store(url) as store:
        experiment = store.create("news", **ARGUMENTS)
        for rounds in (600, 10):
            with experiment.batch():
                run_rounds(experiment, {"a": 0.2, "b": 0.4}, rounds)
        expected, replayed, replay = experiment.summary(), [], Experiment._apply_event
    monkeypatch.setattr(Experiment, "_apply_event", lambda *call: replayed.append(replay(*call)))
    with Store(url) as store:
        assert (store.open("news").summary(), len(replayed)) == (expected, 20)
        with store.database.begin() as connection:
            connection.execute(schema.snapshots.update().values(content=b"corrupt"))
    with Store(url) as store:
        assert (store.open("news").summary(), len(replayed)) == (expected, 20 + 1220)


def test_a_snapshot_is_stored_in_chunks_and_a_missing_one_falls_back_to_the_log(url, monkeypatch):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 50)
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 10_000)
    with Store(url) as store:
        with (experiment := store.create("news", **ARGUMENTS)).batch():
            run_rounds(experiment, {"a": 0.2, "b": 0.4}, 30)
        expected, replayed, replay = experiment.summary(), [], Experiment._apply_event
    monkeypatch.setattr(Experiment, "_apply_event", lambda *call: replayed.append(replay(*call)))
    with Store(url) as store:
        assert store.open("news").summary() == expected
        assert len(replayed) < 60
        with store.database.begin() as connection:
            assert connection.execute(schema.snapshots.delete().filter_by(chunk=2)).rowcount == 1
    with Store(url) as store:
        assert store.open("news").summary() == expected
        assert len(replayed) >= 60


def test_closing_writes_a_snapshot(sqlite_url, monkeypatch):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 100)
    with Store(sqlite_url) as store:
        run_rounds(store.create("news", **ARGUMENTS), {"a": 0.2, "b": 0.4}, 5)
    monkeypatch.setattr(Experiment, "_apply_event", lambda *_: pytest.fail("Replayed."))
    with Store(sqlite_url) as store:
        assert store.open("news").summary().rewards == 5


@pytest.mark.parametrize("interruption", ["choose", "erase", "crash"])
def test_a_snapshot_is_written_between_other_calls(url, monkeypatch, caplog, interruption):
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 20_000)

    @contextmanager
    def interrupt_after_first_chunk():
        yield
        if execute_sql(url, "SELECT chunk FROM steadyarm_snapshots"):
            monkeypatch.setattr(maintenance, "throttle_writes", nullcontext)
            monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 1000)
            if interruption == "crash":
                raise StorageError("Crashed.")
            pool.submit(getattr(experiment, interruption), "alice").result(timeout=60)

    with Store(url) as store, ThreadPoolExecutor() as pool:
        record_reward(experiment := store.create("news", **ARGUMENTS), "a", 1.0, "alice")
        monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 3)
        monkeypatch.setattr(maintenance, "throttle_writes", interrupt_after_first_chunk)
        experiment.choose()
        expected = experiment.summary()
    caplog.clear()
    with Store(url) as store, store.database.connect() as connection:
        positions = {"choose": [3], "erase": [4], "crash": []}[interruption]
        assert snapshots.list_snapshots(connection, 1) == positions
        assert (store.open("news").summary(), caplog.records) == (expected, [])


def test_a_snapshot_that_the_database_cannot_return_falls_back_to_the_log(url):
    with Store(url) as store:
        record_reward(store.create("news", **ARGUMENTS), "a", 1.0)
        with store.database.begin() as connection:
            schema.snapshots.drop(connection)
    with Store(url) as store:
        assert store.open("news").summary().rewards == 1

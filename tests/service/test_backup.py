import shutil
from pathlib import Path

from formats.support import execute_sql
from live.support import Clock, record_reward

from steadyarm.live.stored import Store
from steadyarm.storage import backup, maintenance, snapshots

ARGUMENTS = {"policy": "thompson", "arms": ["a", 'é"\\{,}'], "seed": 1}


def test_a_backup_of_an_open_database_holds_every_acknowledged_call(
    url, tmp_path, command, monkeypatch
):
    monkeypatch.setattr(backup, "_EVENTS_PER_QUERY", 3)
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 10_000)
    clock, path = Clock(), tmp_path / "backup.db"
    with Store(url, clock=clock) as store:
        experiment = store.create("news", **ARGUMENTS, retention=25)
        for _ in range(6):
            clock.now += 10
            record_reward(experiment, "a", 1.0)
        pending, expected = experiment.choose(), experiment.summary()
        with experiment.batch():
            experiment.choose()
            assert command("backup", path, "--db", url).status == 0
    assert [each.name for each in tmp_path.glob("backup*")] == ["backup.db"]
    assert path.stat().st_mode & 0o077 == 0
    with Store(path, clock=clock) as store:
        assert (restored := store.open("news")).summary() == expected
        assert (restored.record(pending.id, 1.0), restored.retention) == ("counted", 25)


def test_a_backup_excludes_what_is_committed_while_it_runs(postgresql_url, tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", 3)
    with Store(postgresql_url) as store:
        record_reward(experiment := store.create("news", **ARGUMENTS), "a", 1.0)
        read_pages = backup._read_pages

        def write_and_read_pages(*arguments):
            record_reward(experiment, "a", 1.0)
            return read_pages(*arguments)

        monkeypatch.setattr(backup, "_read_pages", write_and_read_pages)
        backup.copy_database(postgresql_url, tmp_path / "backup.db")
    with Store(tmp_path / "backup.db") as store:
        assert store.open("news").summary().rewards == 1


def test_a_backup_is_restored_to_an_empty_postgresql_database_only(
    store, sqlite_url, postgresql_url, command
):
    (experiment := store.create("news", **ARGUMENTS)).add_arm('"\n\\é')
    decision = experiment.choose()
    assert command("backup", postgresql_url, "--db", sqlite_url).status == 0
    assert "empty" in command("backup", postgresql_url, "--db", sqlite_url, "--overwrite").err
    query = "SELECT * FROM steadyarm_events ORDER BY position"
    assert execute_sql(postgresql_url, query) == execute_sql(sqlite_url, query)
    with Store(postgresql_url) as restored:
        assert restored.open("news").record(decision.id, 1.0) == "counted"
        assert restored.create("new", **ARGUMENTS).summary().decisions == 0


def test_a_backup_does_not_upgrade_its_source(postgresql_url, tmp_path):
    old = shutil.copy(Path(__file__).parents[1] / "formats/summaries/store-1.sqlite", tmp_path)
    backup.copy_database(old, postgresql_url)
    backup.copy_database(postgresql_url, tmp_path / "backup.db")
    for url in (f"sqlite:///{old}", postgresql_url):
        assert execute_sql(url, "SELECT version FROM steadyarm_version") == [(1,)]
    with Store(tmp_path / "backup.db") as store:
        assert store.open("made-up").summary().decisions == 101


def test_a_backup_replaces_a_file_only_with_overwrite(store, sqlite_url, tmp_path, command):
    store.create("news", **ARGUMENTS)
    (path := tmp_path / "backup.db").write_text("original")
    assert "--overwrite" in command("backup", path, "--db", sqlite_url).err
    assert "no database" in command("backup", path, "--db", tmp_path / "typo", "--overwrite").err
    assert (path.read_text(), (tmp_path / "typo").exists()) == ("original", False)
    assert "in use" in command("backup", sqlite_url, "--db", sqlite_url, "--overwrite").err
    assert command("backup", path, "--db", sqlite_url, "--overwrite").status == 0
    with Store(path) as copy:
        assert copy.names() == ["news"]

import json
import re
import tempfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live.support import Clock, get_by_arm, record_reward, run_rounds

from steadyarm import InputError, read_arms
from steadyarm.core.formula_guard import escape_formulas, unescape_formulas
from steadyarm.live.stored import Store, event_groups, export


def test_each_decision_is_exported_with_its_status(url, tmp_path):
    clock = Clock()
    with Store(url, clock=clock) as store:
        experiment = store.create(
            "news", "thompson", ["a", "b"], window=60, source_cap=1, learning="in-order"
        )
        silent = experiment.choose()
        clock.now += 61
        experiment.record(silent.id, 1.0)
        record_reward(experiment, "a", 1.0, "frequent")
        record_reward(experiment, "a", 1.0, "frequent")
        record_reward(experiment, "a", 1.0, "crawler")
        experiment.revoke("crawler")
        cancelled = experiment.choose()
        experiment.cancel(cancelled.id)
        experiment.cancel(cancelled.id)
        experiment.choose()
        record_reward(experiment, "b", 1.0)
        experiment.export(tmp_path / "log.parquet")
    table = pl.read_parquet(tmp_path / "log.parquet")
    assert table.select("status", "reward").rows() == [
        ("silent", 0.0),
        ("counted", 1.0),
        *[(status, None) for status in ("capped", "revoked", "cancelled", "pending", "held")],
    ]
    assert table["recorded_reward"].to_list() == [1, 1, 1, 1, None, None, 1]
    assert table["weight"].to_list() == [1, 1, 0, 0, 0, 1, 1]
    assert (table["reward_time"] - table["time"]).dt.total_seconds()[:2].to_list() == [61, 0]
    assert table.row(0, named=True)["time"].timestamp() == clock.now - 61
    assert table.select("id", "arm", "probability").row(0) == silent


def test_the_export_has_the_available_arms_and_the_weights_of_sources(store, tmp_path):
    experiment = store.create("news", "thompson", ["a", "é"], seed=1)
    with experiment.batch():
        experiment.record(experiment.choose().id, 0)
        experiment.add_arm("c")
        experiment.remove_arm("a")
        experiment.record(experiment.choose(among=["a", "c"]).id, 0)
        experiment.record(experiment.choose().id, 0)
        for step in range(1000):
            record_reward(experiment, "c", step % 10 == 0, step)
            record_reward(experiment, "é", 0, "flood")
            if step % 50 == 0:
                record_reward(experiment, "c", 1, "bot")
    experiment.export(tmp_path / "log.parquet")
    table = pl.read_parquet(tmp_path / "log.parquet")
    assert list(map(json.loads, table["available_arms"][:3])) == [["a", "é"], ["c"], ["é", "c"]]
    bot = table.filter(status="suspicious")
    assert bot.select("reward", "recorded_reward", "weight").rows() == [(None, 1, 0)] * 20
    assert 0 < table.filter(arm="é")["weight"].sum() < 150


def test_the_logged_probability_matches_the_posterior(store, tmp_path):
    experiment = store.create("news", "thompson", ["a", "b"], seed=1)
    record_reward(experiment, "a", 1.0)
    record_reward(experiment, "b", 0.0)
    with experiment.batch():
        for _ in range(50):
            experiment.choose()
    experiment.export(tmp_path / "log.csv")
    logged = dict(pl.read_csv(tmp_path / "log.csv")[2:].select("arm", "probability").rows())
    assert logged == pytest.approx({"a": 5 / 6, "b": 1 / 6}, abs=0.002)


@pytest.mark.parametrize("file", ["log.csv", "log.parquet"])
def test_the_export_is_read_as_arms_without_options(store, sqlite_url, tmp_path, command, file):
    experiment = store.create("news", "thompson", ["a", "b"], seed=1, floor=0.3)
    with experiment.batch():
        run_rounds(experiment, {"a": 0.2, "b": 0.5}, 300)
        for _ in range(20):
            record_reward(experiment, "a", 1.0, "frequent")
    assert command("export", "news", tmp_path / file, "--db", sqlite_url).status == 0
    arms = read_arms(tmp_path / file)
    assert dict(zip(arms.names, arms.trials, strict=True)) == get_by_arm(experiment, "rewards")
    assert dict(zip(arms.names, arms.means, strict=True)) == get_by_arm(experiment, "mean")
    small_audit = ["--policy=uniform", "--horizon=20", "--runs=10", "--threat=bots", "--uncompiled"]
    audited = command("audit", tmp_path / file, *small_audit, "--json")
    assert audited.status == 0, audited.err
    assert json.loads(audited.out)["rows"]


def test_the_command_replaces_a_file_only_with_overwrite(store, sqlite_url, tmp_path, command):
    store.create("news", "thompson", ["a"])
    (file := tmp_path / "other.csv").write_text("original")
    rejected = command("export", "news", file, "--db", sqlite_url)
    assert (rejected.status, "--overwrite" in rejected.err, file.read_text()) == (
        2,
        True,
        "original",
    )
    assert command("export", "news", file, "--db", sqlite_url, "--overwrite").status == 0
    assert file.read_text().startswith("id,time")


def test_ratings_are_exported_rescaled_and_raw(store, tmp_path):
    experiment = store.create("jokes", "thompson", ["a", "b"], reward_range=(1, 5))
    for arm, stars in [("a", 5), ("a", 4), ("b", 1), ("b", 2)]:
        record_reward(experiment, arm, stars)
    experiment.export(tmp_path / "log.csv")
    assert read_arms(tmp_path / "log.csv").means.tolist() == [0.875, 0.125]
    assert pl.read_csv(tmp_path / "log.csv")["raw_reward"].to_list() == [5, 4, 1, 2]


def test_a_name_that_resembles_a_formula_is_escaped_in_csv(store, tmp_path):
    names = ["=1+1", 'a,"b"\nc', "x;=2+2", "y\n@z", "t\t+1"]
    experiment = store.create("news", "thompson", names)
    for arm in names:
        record_reward(experiment, arm, 1.0)
    experiment.choose()
    experiment.export(path := tmp_path / "log.csv")
    table = pl.read_csv(path)
    assert table["arm"][:5].to_list() == ["'=1+1", 'a,"b"\nc', "x;'=2+2", "y\n'@z", "t\t'+1"]
    assert json.loads(table["available_arms"][-1]) == names
    assert not re.search(r'[;\t\n][\s"]*[-=+@]', path.read_text())


@given(st.text("'\";\t\r\n =+-@a", max_size=8))
@settings(max_examples=500)
def test_the_formula_guard_is_reversible_and_leaves_no_formula(name):
    assert unescape_formulas(escaped := escape_formulas(name)) == name
    assert not re.search(r'(^|[;\t\r\n])[\s"]*[-=+@]', escaped)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_rows_do_not_depend_on_the_group_size(store, tmp_path, monkeypatch, suffix):
    experiment = store.create("news", "thompson", ["a", "b"], seed=1, history=20, max_pending=20)
    with experiment.batch():
        ids = []
        for step in range(60):
            ids.append(experiment.choose(step % 7, ["a"] if step % 5 == 0 else None).id)
            experiment.record(ids[step // 2 if step % 3 else step], step % 2)
            if step == 30:
                experiment.add_arm("c")
    experiment.export(whole := tmp_path / f"whole.{suffix}")
    monkeypatch.setattr(export, "MAX_GROUP_SIZE", 7)
    monkeypatch.setattr(event_groups, "EVENTS_PER_QUERY", 11)
    experiment.export(grouped := tmp_path / f"grouped.{suffix}")
    read = getattr(pl, f"read_{suffix}")
    assert read(grouped).rows() == read(whole).rows()
    assert read(grouped)["id"].to_list() == ids


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_endpoint_sends_the_export_and_leaves_no_file(client, tmp_path, monkeypatch, suffix):
    (directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    decision = client.post("/experiments/news/decisions").json()
    response = client.get(f"/experiments/news/export?format={suffix}")
    assert getattr(pl, f"read_{suffix}")(response.content)["id"].to_list() == [decision["id"]]
    assert f'filename="news.{suffix}"' in response.headers["Content-Disposition"]
    assert response.headers["Steadyarm-Omitted-Decisions"] == "0"
    assert client.get("/experiments/news/export?format=xlsx").status_code == 422
    assert client.get("/experiments/nwes/export").status_code == 404
    assert list(directory.iterdir()) == []


@pytest.mark.parametrize("file", ["log.csv", "log.parquet"])
def test_arms_with_similar_or_escaped_names_are_read_back_unchanged(store, tmp_path, file):
    names = ["blue", "blue ", "-10% today", "'-10% today", "Total", "01", "x;=2", "x;'=2"]
    experiment = store.create("news", "thompson", names)
    for arm in names:
        record_reward(experiment, arm, 1.0)
    experiment.export(tmp_path / file)
    assert sorted(read_arms(tmp_path / file).names) == sorted(names)


def test_an_empty_log_is_exported_and_an_invalid_path_is_rejected(store, tmp_path):
    experiment = store.create("news", "thompson", ["a"])
    experiment.export(tmp_path / "log.csv")
    assert (tmp_path / "log.csv").read_text().startswith("id,time,arm,probability,reward,status")
    for path in ("log.txt", "missing/log.csv"):
        with pytest.raises(InputError, match=path):
            experiment.export(tmp_path / path)

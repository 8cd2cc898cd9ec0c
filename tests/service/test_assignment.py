"""Sticky sources, retries and the life cycle, in stored experiments and over HTTP."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
from live.support import Clock

from steadyarm import inspect_log
from steadyarm.live.stored import Store
from steadyarm.tables import read_event_log


def test_replicas_agree_on_assignments_retries_and_the_life_cycle(url):
    generator, clock = np.random.default_rng(1), Clock()
    with Store(url, clock=clock) as first, Store(url, clock=clock) as second:
        first.create("shop", "thompson", ["a", "b", "c"], sticky=True, window=100)
        replicas, seen = [first.open("shop"), second.open("shop")], {}
        for step in range(300):
            clock.now += 7
            one, other = generator.permutation(replicas)
            decision = one.choose(source := int(generator.integers(40)))
            assert seen.setdefault(source, decision) == decision
            outcome = other.record(source=source, reward=generator.random() < 0.2)
            assert outcome in ("counted", "duplicate")
            if step % 50 == 0:
                assert one.choose(idempotency_key=step) == other.choose(idempotency_key=step)
                one.reconfigure("paused", "b", {"a": step / 1000})
                assert other.choose(source) == ("untracked", "b", 1.0)
                other.resume()
        with Store(url, clock=clock) as restarted:
            assert restarted.open("shop").summary() == one.summary() == other.summary()
            assert restarted.open("shop").choose(source) == decision


def test_among_is_logged_compactly_and_exported(tmp_path):
    names = [f"product-{index:08}" for index in range(10_000)]
    among = sorted(np.random.default_rng(1).choice(names, 5000, replace=False).tolist())
    with Store(tmp_path / "db") as store:
        store.create("shop", "thompson", names).choose(among=among, idempotency_key="k")
        store.open("shop").choose(idempotency_key="other")
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        sizes = connection.execute("SELECT max(length(detail)) FROM steadyarm_events")
        assert sizes.fetchone()[0] < 2000
    with Store(tmp_path / "db") as store:
        store.open("shop").export(tmp_path / "log.parquet")
    available = pl.read_parquet(tmp_path / "log.parquet")["available_arms"]
    assert list(map(json.loads, available)) == [among, names]


def test_sticky_experiment_takes_rewards_by_source(client):
    body = {"name": "shop", "policy": "thompson", "arms": ["a", "b"], "sticky": True}
    assert client.post("/experiments", json=body).json()["sticky"]
    visits = [client.post("/experiments/shop/decisions", json={"source": "u"}) for _ in range(3)]
    assert len({visit.text for visit in visits}) == 1
    rewards = [{"source": source, "reward": 1} for source in ("u", "u", "v")] + [{"reward": 1}]
    results = client.post("/experiments/shop/rewards/batch", json={"rewards": rewards}).json()
    statuses = [result.get("status") for result in results["rewards"]]
    assert statuses == ["counted", "duplicate", "untracked", None]


def test_a_request_can_override_stickiness(client):
    body = {"source": "u", "sticky": True}
    first, second = (client.post("/experiments/news/decisions", json=body) for _ in range(2))
    assert (first.status_code, first.json()) == (200, second.json())


def test_a_value_of_no_accepted_type_gets_one_message(client):
    response = client.post("/experiments/news/decisions", json={"source": 1.5, "context": "x"})
    assert response.json()["detail"] == (
        "source: Input should be a string of 1 to 1,000 characters, or an integer. "
        "context: Input should be an object, or an array of finite numbers."
    )


def test_idempotency_key_covers_single_requests_and_batches(client):
    def post(path, body, key):
        return client.post(f"/experiments/news/{path}", json=body, headers={"Idempotency-Key": key})

    for path, body in (("decisions", {}), ("decisions/batch", {"decisions": [{}, {}]})):
        assert post(path, body, "k").json() == post(path, body, "k").json()
        assert post(path, body, "k").json() != post(path, body, "other").json()
    assert post("decisions", {"source": "u"}, "k").status_code == 422
    assert post("decisions/batch", {"decisions": [{}]}, "").json()["decisions"][0]["detail"]
    assert client.get("/experiments/news").json()["decisions"] == 6


def test_patch_changes_the_life_cycle_and_the_floors(client):
    def patch(**body):
        return client.patch("/experiments/news", json=body)

    for body in ({"state": "concluded"}, {"winner": "b"}, {"state": "concluded", "winner": "z"}):
        assert patch(**body).status_code == 422
    assert patch(state="paused").json()["state"] == "paused"
    assert patch(state="running", floor={"b": 0.3}).json()["arms"][1]["floor"] == 0.3
    assert patch(state="concluded", winner="b").json()["winner"] == "b"
    decision = client.post("/experiments/news/decisions").json()
    assert (decision["arm"], decision["probability"]) == ("b", 1)
    reward = client.post("/experiments/news/rewards", json={"id": decision["id"], "reward": 1})
    assert reward.json()["status"] == "untracked"


def test_an_arm_with_a_line_break_can_be_removed(client):
    assert client.post("/experiments/news/arms", json={"name": "x\n/y\n"}).status_code == 204
    assert client.delete("/experiments/news/arms/x%0A%2Fy%0A").status_code == 204


def test_a_sticky_export_has_every_sources_reward_to_date(tmp_path):
    generator, clock = np.random.default_rng(1), Clock()
    with Store(tmp_path / "db", clock=clock) as store:
        experiment = store.create("shop", "thompson", ["a", "b"], sticky=True, floor=0.3, seed=1)
        with experiment.batch():
            for visit in range(6000):
                clock.now += 100
                decision = experiment.choose(int(generator.integers(visit // 3 + 1)))
                if generator.random() < {"a": 0.03, "b": 0.12}[decision.arm]:
                    experiment.record(decision.id, 1)
        experiment.export(tmp_path / "log.csv")
        summary, verdict = experiment.summary(), experiment.get_verdict()
    report = inspect_log(tmp_path / "log.csv")
    assert report.verdict.winner == verdict.winner == "b"
    rewards = pl.read_csv(tmp_path / "log.csv")["reward"]
    assert (rewards.count(), rewards.sum()) == (summary.decisions, summary.rewards)
    assert read_event_log(tmp_path / "log.csv").context_columns == []

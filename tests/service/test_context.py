"""Contexts in stored experiments: over HTTP, in replicas, in the export and in evaluation."""

import numpy as np
import polars as pl
import pytest

import steadyarm as sa
from steadyarm.live.stored import Store

# A text file would turn these categories into numbers, or run them as a formula.
BEST_ARMS = {"=1+1": "a", "7": "b"}


def run_visits(experiment, visit_count, seed=0):
    random = np.random.default_rng(seed)
    for visit in range(visit_count):
        plan = random.choice(list(BEST_ARMS))
        context = {"plan": plan, "zip": str(visit % 2), "user": {"age": random.integers(18, 80)}}
        decision = experiment.choose(context=context)
        experiment.record(decision.id, decision.arm == BEST_ARMS[plan])


def read_export(experiment, path):
    experiment.export(path)
    return pl.read_parquet(path).select(pl.selectors.starts_with("context."))


def test_replicas_agree(store, sqlite_url):
    experiment = store.create("news", "steady-linear", ["a", "b"], seed=1)
    with Store(sqlite_url) as other:
        for seed, replica in enumerate([experiment, other.open("news")] * 2):
            run_visits(replica, 40, seed)
        for plan, arm in BEST_ARMS.items():
            context = {"plan": plan, "user": {"age": 30}}
            assert (expected := experiment.probabilities(context=context))[arm] > 0.8
            assert replica.probabilities(context=context) == expected


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_context_free_log_evaluates_a_saved_contextual_agent(store, tmp_path, suffix):
    experiment = store.create("news", "thompson", ["a", "b"], floor=0.5, seed=1)
    with experiment.batch():
        run_visits(experiment, 300)
    experiment.export(log := tmp_path / f"log{suffix}")
    run_visits(agent := sa.Agent("steady-linear", ["a", "b"], seed=1), 500)
    agent.save(saved := tmp_path / "agent.npz")
    assert sa.evaluate_policy(log, saved).value > 0.95
    with pytest.warns(sa.OverlapWarning, match="has no such context column"):
        assert sa.evaluate_policy(log, saved, context=["plan"], estimator="dr").value > 0.95
    with pytest.raises(sa.InputError, match="has no such context column"):
        sa.evaluate_policy(log, saved, context=[])
    assert suffix != ".csv" or ",=1+1" not in log.read_text()


def test_http_logs_a_context_and_erasure_removes_it(client, store, tmp_path):
    path, experiment = "/experiments/news/decisions", store.open("news")
    for source, context in (("u1", {"mail": "me@example.com", "age": 3}), ("u2", [1.5, 2])):
        assert client.post(path, json={"source": source, "context": context}).is_success
    for context in ('{"age": NaN}', '{"age": 1e300}', '"ios"', "[[1]]"):
        headers = {"content-type": "application/json"}
        response = client.post(path, content=f'{{"context": {context}}}', headers=headers)
        assert response.is_client_error
        assert "context" in response.text
    rows = read_export(experiment, tmp_path / "log.parquet").rows()
    assert rows == [("me@example.com", 3, None, None), (None, None, 1.5, 2)]
    experiment.erase("u1")
    assert read_export(experiment, tmp_path / "log.parquet").rows() == [(None, None), (1.5, 2)]


def test_ofrep_passes_attributes_only_to_a_contextual_policy(client, store, tmp_path):
    run_visits(store.create("offer", "steady-linear", ["a", "b"], seed=1), 200)
    for plan, arm in BEST_ARMS.items():
        body = {"context": {"targetingKey": f"u{arm}", "plan": plan, "groups": ["beta"]}}
        flags = client.post("/ofrep/v1/evaluate/flags", json=body).json()["flags"]
        assert {flag["key"]: flag["value"] for flag in flags}["offer"] == arm
    assert read_export(store.open("news"), tmp_path / "log.parquet").columns == []

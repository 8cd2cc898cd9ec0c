"""Logs of contextual policies: their inspection, and the types of their context columns."""

import numpy as np
import polars as pl
import pytest
from analysis.logs import START_TIME, create_contextual_log

import steadyarm as sa
from steadyarm.live.stored import Store
from steadyarm.tables import read_event_log


@pytest.mark.parametrize("source_count", [None, 2000])
@pytest.mark.parametrize(
    ("rates", "shares", "winner"),
    [
        ([(0.4, 0.05), (0.05, 0.4)], (0.5, 0.5), None),
        ([(0.5, 0.4), (0.02, 0.12)], (0.5, 0.5), None),
        ([(0.5, 0.45), (0.02, 0.3)], (0.5, 0.5), "b"),
        ([(0.2, 0.05), (0.03, 0.5)], (0.9, 0.1), "a"),
    ],
)
def test_segments_are_honest_and_the_verdict_is_for_all_visitors(
    rates, shares, winner, source_count
):
    report = sa.inspect_log(create_contextual_log(0, rates, shares, source_count=source_count))
    assert not report.is_attacked
    assert report.verdict.winner == winner
    means = [arm.clean_mean for arm in sorted(report.arms, key=lambda arm: arm.arm)]
    # About four standard errors.
    assert means == pytest.approx(np.array(shares) @ rates, abs=0.045)


def test_returning_sources_of_a_small_segment_are_honest():
    log = create_contextual_log(8, [(0.05, 0.04), (0.05, 0.5)], (0.98, 0.02), source_count=1500)
    assert not sa.inspect_log(log).is_attacked


def test_farm_in_a_segment_is_listed():
    log = create_contextual_log(9, [(0.06, 0.02), (0.02, 0.06)], source_count=1500)
    is_bot = (pl.col("user_id") < 60) & (pl.col("context.segment") == "y")
    report = sa.inspect_log(log.with_columns(pl.col("clicked") | (is_bot & (pl.col("arm") == "b"))))
    bots = set(log.filter(is_bot)["user_id"].cast(pl.String))
    assert len(bots ^ set(report.suspicious_sources)) <= 0.2 * len(bots)


def test_farm_that_the_policy_has_selected_is_a_cluster():
    rates = [(0.06, 0.02), (0.02, 0.05), (0.0, 1.0)]
    report = sa.inspect_log(create_contextual_log(1, rates, (0.49, 0.49, 0.02)))
    assert [(group.arm, group.value) for group in report.groups] == [("b", "z")]


@pytest.mark.parametrize("floor", [0, 1e-5])
def test_log_without_overlap_is_undecided(floor):
    report = sa.inspect_log(create_contextual_log(2, [(0.5, 0.45), (0.02, 0.3)], floor=floor))
    assert (report.verdict.status, report.raw_verdict.status) == ("undecided", "undecided")
    assert not report.is_attacked
    assert any("could not get every arm" in note for note in report.notes)


def test_hours_refine_a_column_of_dates():
    random, seconds = np.random.default_rng(3), np.arange(20_000) * 30
    honest = pl.DataFrame({"second": seconds, "arm": random.choice(["a", "b"], 20_000)})
    farm = pl.DataFrame({"second": np.full(400, 300_000)}).with_columns(arm=pl.lit("b"))
    time = pl.from_epoch(pl.col("second") + START_TIME)
    log = pl.concat([honest, farm]).select(
        "arm",
        user_id=pl.int_range(20_400),
        clicked=np.r_[random.random(20_000) < 0.03, [True] * 400],
        date=time.dt.date(),
        hour=time.dt.hour(),
    )
    sources = np.array(sa.inspect_log(log).suspicious_sources, int)
    assert (sources >= 20_000).sum() >= max(0.95 * len(sources), 380)


CATEGORIES = {"version": ["1.1", "1.10"], "zip": ["10001", "NA"], "beta": ["true", "false"]}


@pytest.mark.parametrize("kind", ["polars", "pandas", "parquet", "ndjson", "files"])
def test_typed_strings_stay_text(tmp_path, kind):
    context = pl.DataFrame(CATEGORIES | {"age": [30, 41]})
    data = frame = context.with_columns(arm=pl.Series(["a", "b"]), click=1)
    if kind == "pandas":
        data = frame.to_pandas()
    elif kind == "files":
        for name in "12":
            frame.write_parquet(tmp_path / f"{name}.parquet")
        data = tmp_path
    elif kind != "polars":
        getattr(frame, f"write_{kind}")(data := tmp_path / f"log.{kind}")
    assert read_event_log(data).scan().collect()[:2, 3:7].rows() == context.rows()


def test_string_of_digits_is_a_category_of_contextual_arms():
    log = create_contextual_log(4, [(0.4, 0.05), (0.05, 0.4)], row_count=500).with_columns(
        zip=pl.col("context.segment").replace({"x": "10001", "y": "94110"})
    )
    assert not sa.read_contextual_arms(log, context=["zip"]).contexts.is_numeric.any()


def test_csv_export_keeps_the_logged_types(tmp_path):
    contexts = [
        {key: values[index] for key, values in CATEGORIES.items()} | {"size": size, "note": "=1"}
        for index, size in enumerate([30, 1e-7])
    ]
    with Store(tmp_path / "store.db") as store:
        experiment = store.create("test", "thompson", ["a", "b"], seed=1)
        for context in contexts:
            experiment.record(experiment.choose(context=context).id, 1)
        experiment.export(tmp_path / "log.csv")
    rows = read_event_log(tmp_path / "log.csv").scan().collect()
    assert rows.select(**{key: f"context.{key}" for key in contexts[0]}).to_dicts() == contexts


def train_agent(values):
    agent = sa.Agent("lin-ucb", ["a", "b"], seed=1, compiled=False)
    for index in range(80):
        decision = agent.choose(context={"segment": values[index % 2], "age": 1.0})
        agent.record(decision.id, decision.arm == "ab"[index % 2])
    return agent


@pytest.mark.parametrize("values", [*CATEGORIES.values(), ["1.10", "1.20"]])
def test_agent_gets_the_exact_text_of_a_csv(tmp_path, values):
    log = create_contextual_log(5, [(1, 0), (0, 1)], floor=0.5, row_count=400)
    log = log.with_columns(pl.col("context.segment").replace(["x", "y"], values), age=1.0)
    log.write_csv(tmp_path / "log.csv")
    assert sa.evaluate_policy(tmp_path / "log.csv", train_agent(values)).value == pytest.approx(1)


def test_missing_keys_of_an_agent_are_reported():
    log, agent = (
        create_contextual_log(6, [(1, 0), (0, 1)], floor=0.5, row_count=400),
        train_agent("xy"),
    )
    with pytest.warns(sa.OverlapWarning, match='chooses by "age"'):
        assert any('"age"' in note for note in sa.evaluate_policy(log, agent).notes)
    with pytest.raises(sa.InputError, match="no such context column"):
        sa.evaluate_policy(log.drop("context.segment"), agent)


def test_name_of_an_arm_is_a_policy():
    log = create_contextual_log(7, [(1, 0), (0, 1)], floor=0.5, row_count=400)
    assert sa.evaluate_policy(log, "b").value == sa.evaluate_policy(log, {"b": 1}).value
    with pytest.raises(sa.InputError, match="an arm that the log never shows"):
        sa.evaluate_policy(log, "B")


def test_a_converged_context_free_policy_still_has_a_winner():
    generator, is_late = np.random.default_rng(1), np.arange(20_000) >= 10_000
    is_b = is_late | (generator.random(20_000) < 0.5)
    log = {
        "arm": np.where(is_b, "b", "a"),
        "reward": generator.random(20_000) < np.where(is_b, 0.08, 0.04),
        "propensity": np.where(is_late, 1.0, 0.5),
        "device": generator.choice(["ios", "web"], 20_000),
    }
    assert sa.inspect_log(pl.DataFrame(log)).verdict.winner == "b"

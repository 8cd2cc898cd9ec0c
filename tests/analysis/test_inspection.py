"""`inspect_log` on made-up logs whose attackers are known."""

import json

import numpy as np
import polars as pl
import pytest
from analysis.logs import START_TIME, add_bots, create_log

import steadyarm as sa
from steadyarm.analysis import sources
from steadyarm.inference.source_model import FALSE_DISCOVERY_RATE
from steadyarm.live.stored import Store


def assert_bots_are_listed(report, bot_count, min_recall=0.9):
    listed = report.suspicious_sources
    true_count = sum(source.startswith("bot") for source in listed)
    assert true_count >= min_recall * bot_count
    allowed = FALSE_DISCOVERY_RATE * len(listed)
    assert len(listed) - true_count <= allowed + 2 * allowed**0.5


@pytest.mark.parametrize("is_sticky", [False, True])
@pytest.mark.parametrize("rates", [(0.05, 0.03), (0.05, *[0.03] * 8)], ids=["2 arms", "9 arms"])
def test_farm_is_listed_and_its_arm_loses(rates, is_sticky):
    report = sa.inspect_log(add_bots(create_log(1, rates, is_sticky=is_sticky), 80, 10))
    assert_bots_are_listed(report, 80)
    assert {finding.arm for finding in report.sources} == {"b"}
    assert (report.raw_verdict.leader, report.verdict.leader) == ("b", "a")
    result = next(arm for arm in report.arms if arm.arm == "b")
    assert result.clean_mean == pytest.approx(0.03, abs=5 * (0.03 / result.clean_visits) ** 0.5)


def test_merging_similar_records_keeps_the_suspects_and_their_evidence(monkeypatch):
    log = add_bots(create_log(1), 80, 10)
    exact = {each.source: np.log(each.p_value) for each in sa.inspect_log(log).sources}
    monkeypatch.setattr(sources, "_MIN_MERGED_RECORDS", 0)
    merged = {each.source: np.log(each.p_value) for each in sa.inspect_log(log).sources}
    assert len(exact) >= 72
    assert merged == pytest.approx(exact, rel=0.02)


def test_sources_are_ordered_by_evidence_with_their_records():
    log = add_bots(add_bots(create_log(2), 30, 6), 1, 200, prefix="bot-large")
    report = sa.inspect_log(log)
    first = report.sources[0]
    assert (first.source, first.visits, first.mean, first.other_visits) == ("bot-large0", 200, 1, 0)
    assert (
        report.source_scores["source"].head(len(report.sources)).to_list()
        == report.suspicious_sources
    )
    assert len(report.source_scores) == report.source_count == log["user_id"].n_unique()


@pytest.mark.parametrize("is_sticky", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_varied_visitors_under_drift_and_a_ramp_up_cause_no_finding(seed, is_sticky):
    log = create_log(seed, (0.04, 0.04), spread=1.1, is_sticky=is_sticky, has_drift=True)
    report = sa.inspect_log(log)
    assert not report.is_attacked
    assert not report.sample_ratio.is_mismatched
    assert report.verdict.winner is None


def test_burst_of_fresh_identities_is_located_and_removed():
    report = sa.inspect_log(add_bots(create_log(3), 500, 1, period=(0.4, 0.41)))
    [burst] = report.groups
    assert (burst.kind, burst.arm) == ("burst", "b")
    assert burst.start.timestamp() - START_TIME == pytest.approx(0.4e6, abs=2000)
    assert burst.end.timestamp() - START_TIME == pytest.approx(0.41e6, abs=2000)
    assert report.verdict.winner == "a"
    result = next(arm for arm in report.arms if arm.arm == "b")
    assert result.visits - result.clean_visits >= 490
    assert result.clean_mean == pytest.approx(0.03, abs=5 * (0.03 / result.clean_visits) ** 0.5)


def test_means_with_a_burst_are_those_of_the_log():
    log = add_bots(create_log(3), 1000, 1, period=(0.4, 0.401))
    report = sa.inspect_log(log)
    expected = dict(log.group_by("arm").agg(pl.mean("clicked")).rows())
    assert {each.arm: each.mean for each in report.arms} == pytest.approx(expected)
    assert (report.raw_verdict.winner, report.verdict.winner) == ("b", "a")


@pytest.mark.parametrize("is_attacked", [False, True])
def test_rows_without_a_source_are_disclosed_and_searched_as_a_cluster(is_attacked):
    log = add_bots(create_log(3), 1000 if is_attacked else 1, 1, period=(0, 1))
    ids = pl.when(~pl.col("user_id").str.contains("^bot|^u1.0$")).then("user_id")
    log = log.with_columns(ids)
    report, count = sa.inspect_log(log), log["user_id"].null_count()
    assert report.summary()["anonymous_row_count"] == count
    assert f"omits {count:,} rows without a source id" in " ".join(str(report).split())
    assert [(x.attribute, x.value) for x in report.groups] == [("user_id", None)] * is_attacked
    assert (report.verdict.winner, report.sources) == ("a", [])


def test_farm_that_clicks_some_of_the_time_is_listed():
    log = add_bots(create_log(13), 100, 5, period=(0, 1))
    is_skipped = pl.Series(np.random.default_rng(0).random(len(log)) < 0.4)
    is_skipped &= log["user_id"].str.starts_with("bot")
    report = sa.inspect_log(log.with_columns(pl.col("clicked") & ~is_skipped))
    assert_bots_are_listed(report, 100, min_recall=0.8)


def test_bots_that_never_met_their_target_are_listed_with_their_farm(tmp_path):
    log = add_bots(create_log(14, (0.05, 0.03, 0.03)), 200, 5, period=(0.3, 0.5))
    is_bot = log["user_id"].str.starts_with("bot")
    arms = np.where(is_bot, np.random.default_rng(0).choice(list("abc"), len(log)), log["arm"])
    clicks = np.where(is_bot, arms == "b", log["clicked"])
    report = sa.inspect_log(log.with_columns(arm=arms.astype(str), clicked=clicks))
    assert_bots_are_listed(report, 200, min_recall=0.95)
    assert (report.sources[-1].visits, report.sources[-1].mean) == (0, None)
    sa.write_report(report, tmp_path / "suspects.csv")


def test_visitors_who_click_often_on_all_arms_are_no_farm_on_the_largest():
    random = np.random.default_rng(0)
    users = random.integers(1000, size=60_000)
    is_leader = random.random(len(users)) < 0.9
    clicks = random.random(len(users)) < np.where(users < 20, 0.4, 0.02)
    log = pl.DataFrame({"user_id": users, "arm": np.where(is_leader, "a", "b"), "clicked": clicks})
    assert not sa.inspect_log(log).is_attacked


@pytest.mark.parametrize("seed", range(6))
def test_shared_spike_is_no_burst_on_the_arm_with_most_traffic(seed):
    random, phases = np.random.default_rng(seed), np.linspace(0, 1, 20_000)
    arms = np.where(random.random(len(phases)) < 0.02, "b", "a")
    clicks = random.random(len(phases)) < np.where(abs(phases - 0.6) < 0.015, 0.3, 0.05)
    log = pl.DataFrame({"time": START_TIME + 1e6 * phases, "arm": arms, "clicked": clicks})
    assert not sa.inspect_log(log).is_attacked
    bots = log.head(300).with_columns(pl.col("time") / 1e6 + START_TIME + 2e5, clicked=True)
    assert [group.arm for group in sa.inspect_log(pl.concat([log, bots])).groups] == ["a"]


def test_spike_on_all_arms_is_no_burst():
    log = create_log(4)
    is_spike = pl.col("time").is_between(START_TIME + 5e5, START_TIME + 5.3e5)
    extra = np.random.default_rng(0).random(len(log)) < 0.3
    assert not sa.inspect_log(
        log.with_columns(pl.col("clicked") | (is_spike & pl.Series(extra)))
    ).is_attacked


def test_fresh_identities_are_clustered_by_the_network_of_their_addresses():
    log = add_bots(create_log(5), 200, 1, period=(0, 1))
    index = pl.col("user_id").str.extract(r"(\d+)").cast(int)
    address = pl.when(pl.col("user_id").str.starts_with("bot")).then(pl.format("10.9.9.{}", index))
    log = log.with_columns(
        address=address.otherwise(pl.format("10.0.{}.{}", index % 200, index // 200))
    )
    report = sa.inspect_log(log)
    [cluster] = report.groups
    assert (cluster.attribute, cluster.value, cluster.visits) == (
        "network of address",
        "10.9.9.0/24",
        200,
    )
    assert_bots_are_listed(report, 200, min_recall=1)


def test_segment_that_prefers_an_arm_and_a_column_of_outcomes_are_no_clusters():
    log = create_log(6).with_columns(device=pl.col("user_id").str.slice(-1) < "3")
    extra = pl.Series(np.random.default_rng(0).random(len(log)) < 0.03)
    log = log.with_columns(pl.col("clicked") | (pl.col("device") & (pl.col("arm") == "b") & extra))
    assert not sa.inspect_log(log.with_columns(page=pl.when("clicked").then("arm"))).is_attacked


@pytest.mark.parametrize(("arm", "stars"), [("b", 5), ("a", 1)], ids=["promotion", "sabotage"])
def test_fake_ratings_are_removed(arm, stars):
    log, random = add_bots(create_log(7), 300, 10, arm=arm), np.random.default_rng(0)
    honest = random.normal(np.where(log["arm"] == "a", 3.4, 3.2), 0.9).round().clip(1, 5)
    ratings = np.where(log["user_id"].str.starts_with("bot"), stars, honest)
    report = sa.inspect_log(log.drop("clicked").with_columns(stars=ratings))
    assert_bots_are_listed(report, 300)
    assert (report.reward_range, report.raw_verdict.leader, report.verdict.winner) == (
        (1, 5),
        "b",
        "a",
    )
    means = {each.arm: each.clean_mean for each in report.arms}
    assert means == pytest.approx({"a": 3.39, "b": 3.2}, abs=0.03)


@pytest.mark.parametrize("split", [None, "equal", {"a": 50, "b": 50}])
def test_lost_rows_are_a_sample_ratio_mismatch(split):
    log = create_log(8)
    assert not sa.inspect_log(log, split=split).sample_ratio.is_mismatched
    is_lost = (pl.col("arm") == "b") & (pl.int_range(pl.len()) % 10 == 0)
    report = sa.inspect_log(log.filter(~is_lost), split=split)
    assert (report.sample_ratio.is_mismatched, report.sample_ratio.arm) == (True, "a")
    assert report.sample_ratio.expected == pytest.approx(len(log.filter(~is_lost)) / 2)
    assert not report.is_attacked


def test_sticky_sources_are_one_draw_and_fewer_samples():
    log = create_log(9, spread=1.0, is_sticky=True)
    report = sa.inspect_log(log, split="equal")
    assert report.sample_ratio.expected == log["user_id"].n_unique() / 2
    assert report.design_effect > 2


@pytest.mark.parametrize("has_times", [False, True])
def test_repeating_a_sticky_sources_row_changes_no_test(has_times):
    log = create_log(9, (0.07, 0.04), is_sticky=True).unique("user_id", maintain_order=True)
    log = log if has_times else log.drop("time")
    counts = np.random.default_rng(0).zipf(2, len(log)).clip(1, 300)
    once, repeated = (
        sa.inspect_log(data, split="equal")
        for data in (log, log[np.arange(len(log)).repeat(counts)])
    )
    assert not repeated.is_attacked
    assert repeated.sample_ratio == once.sample_ratio
    assert repeated.verdict.p_value == pytest.approx(once.verdict.p_value)
    assert once.verdict.p_value < 1


def test_ratings_need_fewer_rows_than_clicks():
    random = np.random.default_rng(0)
    arms = random.integers(2, size=1500)
    stars = random.normal(3 + 0.3 * arms, 0.8).round().clip(1, 5)
    assert sa.inspect_log(pl.DataFrame({"arm": arms, "stars": stars})).verdict.winner == "1"


def test_dates_under_an_unknown_name_prevent_a_false_winner():
    log = create_log(0, (0.04, 0.04), has_drift=True).select(
        "arm", "clicked", dt=pl.from_epoch(pl.col("time").cast(int)).dt.strftime("%F")
    )
    log = log.sample(fraction=1, shuffle=True, seed=0)
    assert sa.inspect_log(log.drop("dt")).verdict.winner == "b"
    assert sa.inspect_log(log).verdict.winner is None


def test_propensities_correct_an_allocation_by_segment():
    random = np.random.default_rng(0)
    is_active = random.random(40_000) < 0.5
    shares = np.where(is_active, 0.8, 0.2)
    is_first = random.random(40_000) < shares
    log = pl.DataFrame(
        {
            "arm": np.where(is_first, "a", "b"),
            "clicked": random.random(40_000) < np.where(is_active, 0.1, 0.02),
            "propensity": np.where(is_first, shares, 1 - shares),
        }
    )
    assert sa.inspect_log(log.drop("propensity")).verdict.winner == "a"
    assert sa.inspect_log(log).verdict.winner is None


@pytest.mark.parametrize("is_table", [False, True])
def test_fake_clicks_of_the_fragility_are_the_fewest_that_overturn(is_table):
    data = create_log(11)
    if is_table:
        data = data.group_by("arm").agg(trials=pl.len(), clicks=pl.col("clicked").sum())
    count = sa.inspect_log(data).fragility.fake_clicks
    assert sa.inspect_log(data, fake_clicks=count - 1).verdict.winner == "a"
    assert sa.inspect_log(data, fake_clicks=count).verdict.winner is None


def test_undecided_table_gives_the_clicks_that_change_the_leader():
    report = sa.inspect_log(
        pl.DataFrame({"arm": ["a", "b"], "trials": [2000, 1000], "clicks": [50, 20]})
    )
    assert (report.verdict.status, report.fragility.fake_clicks) == ("undecided", 11)
    assert report.skipped_checks.keys() == {"sources", "bursts", "clusters", "sample ratio"}


def test_fragility_counts_the_sources_that_make_the_lead():
    # The arms are tied but for 3 sources, each with 2 clicks on "a", and one with 1 on "b".
    rows = [(f"u{index}", "ab"[index % 2], index % 20 < 2) for index in range(200)]
    rows += [(f"x{index // 2}", "a", True) for index in range(6)] + [("y", "b", True)]
    log = pl.DataFrame(rows, ["user_id", "arm", "clicked"], orient="row").sort("arm")
    report = sa.inspect_log(log)
    assert (report.verdict.leader, report.fragility.sources) == ("a", 3)


@pytest.mark.parametrize("column", ["arm", "clicked", "user_id"])
def test_order_of_the_rows_does_not_change_the_findings(column):
    log = add_bots(create_log(12), 80, 10)
    for data in (log, log.drop("time")):
        report = sa.inspect_log(data.sort(column))
        assert_bots_are_listed(report, 80)
        assert (report.verdict.winner, report.groups) == ("a", [])


@pytest.mark.parametrize(
    "rows",
    [
        [("u", "a", 1, 1), ("u", "b", 0, 2)],
        [("u", "a", 0, 1), ("u", "b", 0, 1), ("v", "b", 0, 1)],
        [("u", "a", 1, 1), ("u", "a", 0, 2), ("u", "a", 1, None)],
        [(None, "a", 1, 1), (None, "b", None, 2), (None, "a", 0, 3)],
    ],
)
def test_tiny_logs_are_undecided(rows, tmp_path):
    log = pl.DataFrame(rows, ["user_id", "arm", "clicked", "time"], orient="row")
    report = sa.inspect_log(log.with_columns(pl.col("time") + START_TIME))
    assert (report.is_attacked, report.verdict.status) == (False, "undecided")
    assert json.loads(json.dumps(report.summary(), allow_nan=False))["suspicious_sources"] == []
    sa.write_report(report, tmp_path / "page.html")


def test_export_shows_the_sources_that_the_agent_blanked_and_they_can_be_revoked(tmp_path):
    with Store(tmp_path / "store.sqlite") as store:
        experiment = store.create("test", "uniform", arms=["a", "b"], seed=1)
        random = np.random.default_rng(0)
        for index in range(700):
            is_bot = index % 7 == 0
            decision = experiment.choose(source="bot" if is_bot else f"u{index}")
            experiment.record(
                decision.id, float(decision.arm == "b" if is_bot else random.random() < 0.1)
            )
        for path in (tmp_path / "log.csv", tmp_path / "log.parquet"):
            experiment.export(path)
            report = sa.inspect_log(path)
            [finding] = report.sources
            assert (finding.arm, finding.mean) == ("b", 1)
            assert finding.visits + finding.other_visits == 100
            assert not any("Skipped" in note for note in report.notes)
        sa.write_report(report, tmp_path / "suspects.json")
        arguments = json.loads((tmp_path / "suspects.json").read_text())
        assert arguments == {"fingerprint": [finding.source]}
        assert experiment.revoke(**arguments) == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"false_discovery_rate": 0}, "false_discovery_rate must be above 0"),
        ({"confidence": 1}, "confidence must be"),
        ({"split": {"a": 1}}, 'no share for "b"'),
        ({"split": {"a": 1, "b": 1, "c": 1}}, 'Unknown arm "c"'),
        ({"split": [1, 1]}, "split must be"),
        ({"source": "visitor"}, 'Unknown column "visitor"'),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.inspect_log(create_log(0).head(100), **options)


def create_segmented_log(seed, row_count=12_000):
    """A week of honest visits, with click rates of 5% on "a" and 9% on "b"."""
    random = np.random.default_rng(seed)
    arms = random.choice(["a", "b"], row_count)
    columns = {
        "time": 1_772_323_200 + np.sort(random.integers(0, 7 * 86_400, row_count)),
        "arm": arms,
        "click": random.random(row_count) < np.where(arms == "a", 0.05, 0.09),
        "device": random.choice(["ios", "web"], row_count),
    }
    return pl.DataFrame(columns)


def test_burst_is_not_widened_to_a_column_of_dates():
    start = 1_772_523_200
    farm = create_segmented_log(2, 600).with_columns(
        time=start + 5 * pl.int_range(600), arm=pl.lit("a"), click=True
    )
    log = pl.concat([create_segmented_log(1), farm])
    [group] = sa.inspect_log(log.with_columns(event_date=pl.from_epoch("time").dt.date())).groups
    assert group.kind == "burst"
    assert 600 <= group.visits < 660


@pytest.mark.parametrize(("rate", "is_attacked"), [(0.35, False), (0.95, True)])
def test_large_segment_may_prefer_an_arm(rate, is_attacked):
    log = create_segmented_log(3)
    clicks = pl.Series(np.random.default_rng(4).random(len(log)) < rate)
    log = log.with_columns(click=pl.when(arm="b", device="ios").then(clicks).otherwise("click"))
    assert sa.inspect_log(log).is_attacked == is_attacked


@pytest.mark.parametrize("reward_range", [None, (0, 1000)])
def test_costs_are_reported_in_their_units(tmp_path, reward_range):
    random = np.random.default_rng(5)
    arms = random.choice(["slow", "fast"], 4000)
    latencies = random.uniform(50, 150, 4000) + 40 * (arms == "slow")
    log = pl.DataFrame({"arm": arms, "latency": latencies})
    report = sa.inspect_log(log, reward_range=reward_range)
    assert report.verdict.winner == "fast"
    for result in report.arms:
        assert result.mean == pytest.approx(latencies[arms == result.arm].mean(), abs=0.5)
    assert str(report).index("\nfast") < str(report).index("\nslow")
    sa.write_report(report, tmp_path / "page.html")

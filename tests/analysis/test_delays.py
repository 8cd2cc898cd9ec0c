"""The verdict of a log whose rewards are still arriving."""

import numpy as np
import polars as pl
import pytest
from analysis.logs import START_TIME

import steadyarm as sa

DAY, ROW_COUNT = 86_400, 20_000


def create_delayed_log(rates, delays, days=10):
    """`delays` are in days, by arm and row. Clicks after the end of the log are missing."""
    random = np.random.default_rng(0)
    times, arms = np.linspace(0, days, ROW_COUNT), random.integers(2, size=ROW_COUNT)
    reward_times = times + np.where(arms, delays[1], delays[0])
    clicks = (random.random(ROW_COUNT) < np.array(rates)[arms]) & (reward_times <= days)
    return pl.DataFrame(
        {
            "time": START_TIME + DAY * times,
            "arm": np.where(arms, "b", "a"),
            "clicked": clicks,
            "reward_time": START_TIME + DAY * reward_times,
        }
    ).with_columns(pl.when("clicked").then("reward_time"))


def draw_delays(mean):
    return np.random.default_rng(1).exponential(mean, ROW_COUNT)


@pytest.mark.parametrize(
    "delays",
    [3, 7, 14, draw_delays(4), draw_delays(30)],
    ids=["3 days", "7 days", "14 days", "mean of 4 days", "mean of 30 days"],
)
def test_outstanding_rewards_do_not_make_the_fast_arm_win(delays):
    log = create_delayed_log((0.2, 0.2), (1e-4, delays))
    assert sa.inspect_log(log.drop("reward_time")).raw_verdict.winner == "a"
    report = sa.inspect_log(log)
    assert report.verdict.status == "undecided"
    assert any("may" in note for note in report.notes)


def test_rows_younger_than_the_delay_are_left_out():
    report = sa.inspect_log(create_delayed_log((0.2, 0.2), (1e-4, 3)))
    assert sum(arm.visits for arm in report.arms) == pytest.approx(0.7 * ROW_COUNT, abs=2)
    assert [arm.mean for arm in report.arms] == pytest.approx([0.2, 0.2], abs=0.02)


@pytest.mark.parametrize(
    ("rates", "delays", "winner"),
    [
        ((0.2, 0.3), (1e-4, 3), "b"),
        ((0.3, 0.2), (1e-4, draw_delays(0.5)), "a"),
        ((0.3, 0.2), (draw_delays(1.5), draw_delays(1.5)), "a"),
        ((0.2, 0.001), (1e-4, 1e-4), "a"),
    ],
)
def test_better_arm_wins_despite_delays(rates, delays, winner):
    assert sa.inspect_log(create_delayed_log(rates, delays)).verdict.winner == winner


def test_arm_without_any_reward_loses_after_a_month():
    assert sa.inspect_log(create_delayed_log((0.2, 0), (1e-4, 0), days=32)).verdict.winner == "a"


def test_clicks_among_pending_rows_do_not_raise_the_means():
    log = create_delayed_log((0.2, 0.2), (0, 0)).drop("reward_time")
    is_known = pl.col("clicked") | (pl.col("time") < START_TIME + 5 * DAY)
    report = sa.inspect_log(log.with_columns(pl.when(is_known).then("clicked")))
    assert [arm.mean for arm in report.arms] == pytest.approx([0.2, 0.2], abs=0.025)
    assert not report.is_attacked

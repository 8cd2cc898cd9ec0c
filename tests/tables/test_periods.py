from datetime import date

import numpy as np
import polars as pl
import pytest

from steadyarm.tables import read_arms, read_event_log, read_table

START = 1_772_323_200


def make_ramp_up(step_seconds=86_400, rates=(0.3, 0.05)):
    """The new arm is 20% better, but gets most of its traffic in the worse period."""
    random, parts = np.random.default_rng(0), []
    for period, (share, rate) in enumerate(zip((0.1, 0.6), rates, strict=True)):
        is_new = random.random(20_000) < share
        times = START + step_seconds * (period + np.sort(random.random(20_000)))
        clicks = random.random(20_000) < rate * (1 + 0.2 * is_new)
        arms = np.where(is_new, "new", "old")
        parts.append(pl.DataFrame({"time": times.astype(int), "arm": arms, "click": clicks}))
    return pl.concat(parts).sort("arm", "time", descending=[True, False])


@pytest.mark.parametrize("step_seconds", [86_400, 7_200])
@pytest.mark.parametrize("time_format", [None, "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %H:%M"])
def test_log_is_compared_within_periods(step_seconds, time_format):
    log = make_ramp_up(step_seconds)
    if time_format is not None:
        log = log.with_columns(pl.from_epoch("time").dt.strftime(time_format))
    reading = read_table(log)
    assert reading.arms.means == pytest.approx([0.175, 0.21], abs=0.015)
    assert reading.arms.trials.sum() == 40_000
    assert "within each of" in reading.notes[-1]
    assert read_arms(log, periods="pool").ranking == [0, 1]


def test_users_and_ratings_are_compared_within_periods():
    users = make_ramp_up().with_row_index("user_id")
    assert read_arms(pl.concat([users, users[:9]])).means == pytest.approx([0.175, 0.21], abs=0.015)
    ratings = make_ramp_up().select("time", "arm", stars=1 + 4 * pl.col("click"))
    assert read_arms(ratings, reward_range=(1, 5)).means == pytest.approx([1.7, 1.84], abs=0.06)


@pytest.mark.parametrize(
    ("name", "days"),
    [
        ("day", (1, 2)),
        ("dt", ("2026-03-01", "2026-03-02")),
        ("ds", (date(2026, 3, 1), date(2026, 3, 2))),
        ("Datum", ("01.03.26", "02.03.26")),
        ("date_key", (20260301, 20260302)),
        ("t", (START * 1000, (START + 86_400) * 1000)),
        ("dt", (46_082, 46_083)),
        ("m", ("2026-03", "2026-04")),
        ("m", ("Mar 2026", "Apr 2026")),
        ("when", ("Fri", "Sat")),
        ("when", ("Sun, Mar 1, 2026", "Mon, Mar 2, 2026")),
    ],
)
def test_counts_are_compared_within_periods(name, days):
    counts = pl.DataFrame(
        {
            name: [days[0]] * 2 + [days[1]] * 2,
            "arm": ["old", "new"] * 2,
            "visitors": [9000, 1000, 5000, 5000],
            "conversions": [1800, 300, 100, 150],
        }
    )
    assert read_arms(counts).means == pytest.approx([0.11, 0.165])
    running = counts.with_columns(pl.col("visitors", "conversions").cum_sum().over("arm"))
    assert read_arms(running, repeats="largest").means == pytest.approx([0.11, 0.165])


def test_periods_with_equal_rates_are_pooled():
    log = make_ramp_up(rates=(0.1, 0.1))
    reading = read_table(log)
    assert reading.arms.means.tolist() == read_arms(log.drop("time")).means.tolist()
    assert "pooled" in reading.notes[-1]


def test_duration_is_not_a_period():
    log = make_ramp_up().sample(fraction=1, shuffle=True, seed=1)
    durations = log.with_columns(time=(pl.col("time") - START) // 86_400)
    assert read_arms(durations).means.tolist() == read_arms(log.drop("time")).means.tolist()


def test_time_of_a_log_is_found_by_its_values():
    log = make_ramp_up().sort("time")
    day = pl.from_epoch("time").dt.date()
    log = log.select("arm", "click", joined=day.shuffle(1), exported=day.max(), ds=day)
    assert read_event_log(log).columns["time"] == "ds"
    assert read_arms(log).means == pytest.approx([0.175, 0.21], abs=0.015)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("paid_on", pl.when("click").then(pl.from_epoch("time"))),
        ("order_date", pl.when("click").then(pl.from_epoch("time"))),
        ("conversion_timestamp", pl.col("time")),
        ("date_of_birth", pl.from_epoch("time")),
        ("session_id", pl.col("time")),
        ("release", pl.format("1.2.{}", 10 + pl.col("time") % 3)),
        ("income", 40_000 + pl.col("time") % 999),
    ],
)
def test_outcomes_ids_and_attributes_are_not_times(name, cells):
    log = make_ramp_up().select("arm", "click", cells.alias(name))
    assert "time" not in read_event_log(log).columns


def test_blank_rows_and_totals_do_not_hide_a_column_of_times(write_file):
    path = write_file(
        "dt,arm,visitors,conversions\n2026-03-01,a,9000,1800\n2026-03-01,b,1000,300\n\n"
        "2026-03-02,a,5000,100\n2026-03-02,b,5000,150\nTotal,a,14000,1900\nTotal,b,6000,450\n\n"
    )
    assert read_arms(path).means == pytest.approx([0.11, 0.165])

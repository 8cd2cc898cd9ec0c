import numpy as np
import polars as pl
import pytest

from steadyarm.core.errors import InputError
from steadyarm.tables import read_arms


def make_daily_counts(seed=0, days=7):
    random = np.random.default_rng(seed)
    visits = random.integers(500, 1500, 2 * days)
    return pl.DataFrame(
        {
            "Date": np.repeat(range(days), 2),
            "variant": ["a", "b"] * days,
            "impressions": visits,
            "clicks": random.binomial(visits, 0.03),
        }
    )


@pytest.mark.parametrize("newest_first", [False, True])
def test_running_totals_require_the_repeats_option(get_counts, newest_first):
    running = make_daily_counts().with_columns(
        pl.col("impressions", "clicks").cum_sum().over("variant")
    )
    running = running.reverse() if newest_first else running
    with pytest.raises(InputError, match="--repeats largest"):
        read_arms(running)
    assert get_counts(read_arms(running, repeats="largest")) == get_counts(
        read_arms(make_daily_counts())
    )
    assert read_arms(running, repeats="add").trials.sum() == running["impressions"].sum()


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d.%m.%Y"])
def test_running_totals_are_detected_when_shuffled_split_and_incomplete(date_format):
    devices = pl.concat(
        [make_daily_counts(seed, days=16).with_columns(device=seed) for seed in (0, 1)]
    )
    running = devices.with_columns(
        pl.col("impressions", "clicks").cum_sum().over("variant", "device"),
        report_date=(pl.col("Date") + 20_840).cast(pl.Date).dt.strftime(date_format),
    )
    running = (
        running.filter(pl.col("Date") > 1).drop("Date").sample(fraction=1, shuffle=True, seed=1)
    )
    with pytest.raises(InputError, match='increase with "report_date"'):
        read_arms(running)
    assert read_arms(running, repeats="largest").trials.sum() == devices["impressions"].sum()


def test_week_sorted_by_size_is_summed():
    visits = np.repeat([100, 120, 140, 160, 180, 50, 40], 2) * 1000
    week = (
        make_daily_counts()
        .with_columns(impressions=visits, clicks=visits // 50)
        .sort("impressions")
    )
    assert read_arms(week).trials.sum() == visits.sum()


def test_cumulative_rate_is_read_from_the_largest_row():
    running = make_daily_counts().with_columns(
        pl.col("impressions", "clicks").cum_sum().over("variant")
    )
    rates = running.with_columns(ctr=pl.col("clicks") / pl.col("impressions")).drop("clicks")
    assert read_arms(rates, repeats="largest").means == pytest.approx(
        read_arms(make_daily_counts()).means
    )


@pytest.mark.parametrize("order", ["Date", "impressions", "clicks"])
def test_daily_counts_are_summed_in_any_order(order):
    for seed in range(20):
        rows = make_daily_counts(seed).sort(order)
        assert read_arms(rows).trials.sum() == rows["impressions"].sum()


def test_repeats_largest_is_rejected_for_a_log():
    log = pl.DataFrame({"arm": ["a", "a", "b"], "click": [0, 1, 0]})
    with pytest.raises(InputError, match="needs a column of trials"):
        read_arms(log, repeats="largest")


@pytest.mark.parametrize("days", [2, 3, 9])
@pytest.mark.parametrize("name", ["Date", "days_since_start", "Messpunkt"])
def test_running_totals_are_detected_without_doubling_or_a_known_column(days, name):
    running = make_daily_counts(days=days).with_columns(
        pl.col("impressions", "clicks").cum_sum().over("variant") + 50_000
    )
    shuffled = running.rename({"Date": name}).sample(fraction=1, shuffle=True, seed=1)
    with pytest.raises(InputError, match="--repeats largest"):
        read_arms(shuffled)
    assert read_arms(shuffled, repeats="largest").trials.sum() == running["impressions"][-2:].sum()


def test_running_totals_of_segments_are_detected_without_a_time_column():
    daily = pl.concat(
        make_daily_counts(seed).with_columns(device=pl.lit(device))
        for seed, device in enumerate(["phone", "desktop"])
    )
    running = daily.with_columns(
        pl.col("impressions", "clicks").cum_sum().over("variant", "device")
    ).drop("Date")
    with pytest.raises(InputError, match="--repeats largest"):
        read_arms(running)
    assert read_arms(running, repeats="largest").trials.sum() == daily["impressions"].sum()


def test_segments_of_different_sizes_are_summed(write_file, get_counts):
    rows = "a,phone,900,30\na,desktop,500,20\na,tablet,90,2\nb,phone,800,31\nb,desktop,400,9\n"
    arms = read_arms(write_file("ad,device,impressions,clicks\n" + rows))
    assert get_counts(arms) == {"a": (1490, 52), "b": (1200, 40)}


def test_running_totals_with_one_revision_are_detected():
    running = make_daily_counts(days=12).with_columns(
        pl.col("impressions", "clicks").cum_sum().over("variant")
    )
    running[10, "impressions"] = running[8, "impressions"] - 40
    with pytest.raises(InputError, match="--repeats largest"):
        read_arms(running)


def make_series(trials, rewards):
    days = pl.DataFrame({"day": range(len(trials)), "visitors": trials, "conversions": rewards})
    return days.join(pl.DataFrame({"arm": ["a", "b"]}), how="cross")


@pytest.mark.parametrize(
    ("trials", "rewards"),
    [
        ([100, 200, 300, 400, 500], [5, 10, 15, 12, 25]),
        ([100, 200, 300, 230, 330], [5, 10, 15, 8, 13]),
        ([100, 200, 180], [5, 10, 9]),
        ([9000, 9500, 10_000, 9950, 10_400], [450, 470, 500, 498, 520]),
    ],
)
def test_short_running_totals_with_a_correction_in_every_arm_are_detected(trials, rewards):
    with pytest.raises(InputError, match="--repeats largest"):
        read_arms(make_series(trials, rewards))


@pytest.mark.parametrize(
    "trials", [[1000, 1100, 1050, 1200], [1000, 1800, 900], [500, 900, 700, 1000, 800]]
)
def test_counts_that_fall_by_more_than_a_correction_are_summed(trials):
    counts = make_series(trials, [count // 20 for count in trials])
    assert read_arms(counts).trials.tolist() == [sum(trials)] * 2

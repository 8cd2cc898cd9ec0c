"""Logs without propensities, in which the allocation depends on a column or on the source."""

import numpy as np
import polars as pl
import pytest
from analysis.logs import add_bots, create_contextual_log, create_log

import steadyarm as sa

# "a" leads in the pooled rows, but "b" earns more on all visitors.
REVERSED_RATES = [(0.5, 0.45), (0.02, 0.3)]


def create_unweighted_log(*arguments, name="device", **options):
    log = create_contextual_log(1, *arguments, row_count=8000, **options)
    return log.drop("propensity").rename({"context.segment": name})


def assert_is_withheld(report, column):
    assert (report.verdict.leader, report.raw_verdict.leader) == (None, None)
    assert not report.is_attacked
    assert any(f'depends on "{column}"' in x and "not comparable" in x for x in report.notes)


@pytest.mark.parametrize("source_count", [None, 800])
@pytest.mark.parametrize(
    ("rates", "shares", "winner"),
    [(REVERSED_RATES, (0.5, 0.5), "b"), ([(0.25, 0.05), (0.03, 0.5)], (0.9, 0.1), "a")],
)
def test_allocation_by_an_audience_is_adjusted_for(rates, shares, winner, source_count):
    report = sa.inspect_log(create_unweighted_log(rates, shares, 0.1, source_count=source_count))
    assert (report.is_attacked, report.verdict.winner) == (False, winner)
    means = [arm.clean_mean for arm in sorted(report.arms, key=lambda arm: arm.arm)]
    # About four standard errors.
    assert means == pytest.approx(np.array(shares) @ rates, abs=0.05)


@pytest.mark.parametrize(("name", "floor"), [("device", 0), ("x7", 0.1)])
def test_verdict_is_withheld_without_overlap_or_if_a_column_may_be_an_effect(name, floor):
    log = create_unweighted_log(REVERSED_RATES, floor=floor, name=name)
    assert_is_withheld(sa.inspect_log(log), name)
    assert sa.inspect_log(log, split="equal").verdict.leader is not None


@pytest.mark.parametrize(
    ("rates", "shares"), [(REVERSED_RATES, (0.5, 0.5)), ([(0.2, 0.05), (0.03, 0.5)], (0.9, 0.1))]
)
def test_verdict_is_withheld_if_the_allocation_depends_on_the_source(rates, shares):
    log = create_unweighted_log(rates, shares, source_count=800).drop("device")
    assert_is_withheld(sa.inspect_log(log), "user_id")


@pytest.mark.parametrize("dtype", [float, int])
def test_verdict_is_withheld_if_the_allocation_depends_on_a_measurement(dtype):
    values, *draws = np.random.default_rng(0).random((3, 6000))
    arms = np.where(draws[0] < values, "b", "a")
    log = {"arm": arms, "click": draws[1] < 0.3 * values, "x": (1e6 * values).astype(dtype)}
    assert_is_withheld(sa.inspect_log(pl.DataFrame(log)), "x")


def test_effects_of_the_arm_and_a_ramp_up_leave_the_verdict():
    log = create_log(0, (0.04, 0.08), has_drift=True).drop("propensity")
    noise = pl.Series(np.random.default_rng(0).random(len(log)))
    report = sa.inspect_log(
        log.with_columns(
            colour=pl.col("arm").replace({"a": "red", "b": "blue"}),
            time_on_page=noise + (pl.col("arm") == "b"),
            basket=noise * pl.col("clicked"),
            build=(pl.col("time") // 70_000).cast(int),
        )
    )
    assert report.verdict == sa.inspect_log(log).verdict
    assert report.verdict.winner == "b"
    assert any(x.startswith('Took "colour" and "time_on_page" to') for x in report.notes)


def test_sticky_sources_that_rarely_change_their_arm_leave_the_verdict():
    log = create_log(0, (0.04, 0.1), is_sticky=True).drop("propensity")
    others = create_log(1, (0.04, 0.1)).drop("propensity").gather_every(5)
    assert sa.inspect_log(pl.concat([log, others])).verdict.winner == "b"


@pytest.mark.parametrize(("bot_count", "click_rate"), [(600, 0.5), (3000, 1.0)])
def test_small_or_extreme_farm_on_one_arm_is_no_audience(bot_count, click_rate):
    log = add_bots(create_log(2), bot_count, 1, period=(0, 1)).drop("propensity")
    is_bot = log["user_id"].str.starts_with("bot")
    is_skipped = is_bot & pl.Series(np.random.default_rng(0).random(len(log)) > click_rate)
    report = sa.inspect_log(log.with_columns(pl.col("clicked") & ~is_skipped, device=is_bot))
    assert ([group.value for group in report.groups], report.verdict.winner) == (["true"], "a")


@pytest.mark.parametrize("rate", [0.03, 0.05])
def test_farm_that_resembles_an_audience_does_not_make_its_arm_win(rate):
    draws = np.random.default_rng(3).random((3, 12_000))
    is_bot = draws[0] < 0.07
    is_target = draws[1] < np.where(is_bot, 0.9, 0.5)
    rates = np.where(is_bot, 0.6 * is_target, np.where(is_target, 0.03, rate))
    log = {"arm": np.where(is_target, "a", "b"), "click": draws[2] < rates}
    report = sa.inspect_log(pl.DataFrame(log | {"country": np.where(is_bot, "x", "y")}))
    assert_is_withheld(report, "country")
    assert any("may be a click farm" in note for note in report.notes)


def test_measurement_that_does_not_shift_the_means_leaves_the_winner():
    draws = np.random.default_rng(4).random((2, 12_000))
    is_b = draws[0] < 0.5
    values = np.random.default_rng(5).normal(300 + 40 * is_b, 100)
    log = {"arm": np.where(is_b, "b", "a"), "click": draws[1] < 0.04 + 0.04 * is_b, "x": values}
    report = sa.inspect_log(pl.DataFrame(log))
    assert report.verdict.winner == "b"
    assert any('depends on "x"' in note for note in report.notes)

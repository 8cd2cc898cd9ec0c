"""Compares arms within periods when the allocation changed over time.

Pooling is biased if both the allocation and the overall rate differ between periods: an arm that
got more traffic on good days looks better (Simpson's paradox). The model rate = arm effect ×
period effect removes that bias, and gives each arm's mean over the traffic of all periods.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
lazy from scipy.special import chdtrc

from steadyarm.core.compiled import Floats, Ints
from steadyarm.tables.messages import quote_text
from steadyarm.tables.times import Times

_ALLOCATION_P_VALUE = 0.001
_RATE_P_VALUE = 0.01
_MIN_MEAN_TRIALS = 5
_MAX_ITERATIONS = 2000


def compute_adjusted_means(
    times: Times, rows: pl.DataFrame, names: list[str], reward_range: tuple[float, float]
) -> Floats | None:
    """The means of the arms in `names`, or None if pooling the periods is unbiased.

    `rows` has an `arm`, a `period` key, `trials` and the sum of their `rewards`.
    """
    low, high = reward_range
    rows = rows.filter(pl.col("arm").is_in(names)).with_columns(
        pl.col("arm").cast(pl.Enum(names)),
        (pl.col("rewards") - low * pl.col("trials")) / (high - low),
    )
    column, has_changed = quote_text(times.column), False
    for index, period in enumerate(times.convert_period_keys(rows["period"])):
        # The tests need several trials per arm and period, so shorter periods may be too sparse.
        if index and rows["trials"].sum() < _MIN_MEAN_TRIALS * len(names) * period.n_unique():
            break
        strata = Strata.create(rows, period)
        if strata.has_unequal_allocation():
            has_changed = True
            if strata.has_unequal_rates():
                times.table.notes.append(
                    f"The allocation and the overall mean changed with {column}, so arms are "
                    f"compared within each of {strata.periods.max() + 1:,} periods. Use --periods "
                    "pool for the pooled means."
                )
                return low + (high - low) * strata.fit_means()
    if has_changed:
        times.table.notes.append(
            f"The allocation changed with {column}, but the means within periods do not differ "
            "significantly, so the periods are pooled."
        )
    return None


class Strata(NamedTuple):
    """The trials and rewards of each pair of an arm and a period that has trials."""

    arms: Ints
    periods: Ints
    trials: Floats
    rewards: Floats

    @classmethod
    def create(cls, rows: pl.DataFrame, periods: pl.Series) -> Strata:
        cells = rows.with_columns(period=periods).group_by("arm", "period")
        sums = cells.agg(pl.col("trials", "rewards").cast(pl.Float64).sum())
        sums = sums.filter(pl.col("trials") > 0).sort("arm", "period")
        indices = pl.col("arm", "period").rank("dense").cast(pl.Int64) - 1
        sums = sums.with_columns(indices.fill_null(indices.max() + 1).fill_null(0))
        return cls(*(column.to_numpy() for column in sums))

    def has_unequal_allocation(self) -> bool:
        """Pearson's test that arm and period are independent, if arms share periods."""
        arms, periods, trials, _ = self
        by_arm, by_period = np.bincount(arms, trials), np.bincount(periods, trials)
        if len(trials) in (len(by_arm), len(by_period)):
            return False
        statistic = trials.sum() * ((trials**2 / by_arm[arms] / by_period[periods]).sum() - 1)
        p_value = chdtrc((len(by_arm) - 1) * (len(by_period) - 1), max(statistic, 0))
        return bool(p_value < _ALLOCATION_P_VALUE)

    def has_unequal_rates(self) -> bool:
        """Tests the hypothesis that each arm has the same rate in every period."""
        arms, periods, trials, rewards = self
        rates = _divide(np.bincount(arms, rewards), np.bincount(arms, trials)).clip(0, 1)[arms]
        residuals = np.bincount(periods, rewards - trials * rates)
        variances = np.bincount(periods, trials * rates * (1 - rates))
        p_value = chdtrc(len(residuals) - 1, _divide(residuals**2, variances).sum())
        return bool(p_value < _RATE_P_VALUE)

    def fit_means(self) -> Floats:
        """Iterative proportional fitting, which gives the Poisson maximum likelihood estimate."""
        arms, periods, trials, rewards = self
        # Model the rarer outcome, so that the product of the effects stays below 1.
        if rewards.sum() > trials.sum() / 2 and (rewards <= trials).all():
            return 1 - self._replace(rewards=trials - rewards).fit_means()
        by_arm, by_period = np.bincount(arms, rewards), np.bincount(periods, rewards)
        period_effects = np.ones(len(by_period))
        for _ in range(_MAX_ITERATIONS):
            arm_effects = _divide(by_arm, np.bincount(arms, trials * period_effects[periods]))
            previous = period_effects
            period_effects = _divide(by_period, np.bincount(periods, trials * arm_effects[arms]))
            if np.allclose(previous, period_effects, rtol=1e-9, atol=0):
                break
        means = arm_effects * np.average(period_effects[periods], weights=trials)
        return np.asarray(means.clip(0, 1), np.float64)


def _divide(numerators: np.ndarray, denominators: np.ndarray) -> Floats:
    """The quotients, with 0 where the denominator is 0."""
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.inf))

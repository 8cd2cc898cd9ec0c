"""Made-up logs."""

import numpy as np
import polars as pl

START_TIME = 1_770_000_000


def create_log(seed, rates=(0.05, 0.03), spread=0.5, is_sticky=False, has_drift=False):
    """Visitors of lognormal activity and click rate. With drift, "b" is ramped up as rates rise."""
    random, row_count, source_count = np.random.default_rng(seed), 30_000, 4000
    phases, activity = np.sort(random.random(row_count)), random.lognormal(0, 1.2, source_count)
    sources = random.choice(source_count, row_count, p=activity / activity.sum())
    arms, propensities = (
        random.integers(len(rates), size=row_count),
        np.full(row_count, 1 / len(rates)),
    )
    if has_drift:
        shares = 0.1 + 0.8 * phases
        arms = (random.random(row_count) < shares).astype(int)
        propensities = np.where(arms, shares, 1 - shares)
    if is_sticky:
        _, first_rows, indices = np.unique(sources, return_index=True, return_inverse=True)
        arms, propensities = arms[first_rows][indices], propensities[first_rows][indices]
    multipliers = random.lognormal(-(spread**2) / 2, spread, source_count)[sources]
    means = np.array(rates)[arms] * multipliers * (4 ** (phases - 0.5) if has_drift else 1)
    return pl.DataFrame(
        {
            "time": START_TIME + 1e6 * phases,
            "user_id": [f"u{source}" for source in sources],
            "arm": np.array(list("abcdefghi"))[arms],
            "clicked": random.random(row_count) < means,
            "propensity": propensities,
        }
    )


def add_bots(log, bot_count, visit_count, period=(0.2, 0.8), arm="b", prefix="bot"):
    """Bots that visit only `arm`, and always click."""
    phases = np.random.default_rng(0).uniform(*period, bot_count * visit_count)
    names = [f"{prefix}{index // visit_count}" for index in range(len(phases))]
    bots = pl.DataFrame({"time": START_TIME + 1e6 * phases, "user_id": names}).with_columns(
        arm=pl.lit(arm), clicked=True, propensity=log["propensity"][0]
    )
    return pl.concat([log, bots]).sort("time")


def create_contextual_log(
    seed, rates, shares=(0.5, 0.5), floor=0.05, row_count=20_000, source_count=None
):
    """`rates` are by segment and arm. The policy prefers each segment's best arm."""
    random, rates = np.random.default_rng(seed), np.array(rates)
    sources = random.integers(source_count, size=row_count) if source_count else range(row_count)
    segments = random.choice(len(shares), row_count, p=shares)[sources]
    shares_of_b = np.where(rates[:, 1] > rates[:, 0], 1 - floor, floor)[segments]
    is_b = random.random(row_count) < shares_of_b
    return pl.DataFrame(
        {
            "time": START_TIME + np.arange(row_count),
            "user_id": sources,
            "arm": np.where(is_b, "b", "a"),
            "clicked": random.random(row_count) < rates[segments, is_b * 1],
            "propensity": np.where(is_b, shares_of_b, 1 - shares_of_b),
            "context.segment": np.array(["x", "y", "z"])[segments],
        }
    )

"""The rows of an event log that can be evaluated, as arrays."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from steadyarm.analysis.arrays import Array, convert_column, find_first_rows
from steadyarm.analysis.loading import switch_to_costs
from steadyarm.core.compiled import Floats, Ints
from steadyarm.tables.context import CONTEXT_PREFIX
from steadyarm.tables.event_log import EventLog, check_rewards
from steadyarm.tables.fields import hash_sources
from steadyarm.tables.messages import format_count, quote_text

_REWARD = pl.col("reward")
# A smaller propensity is 0 in effect, and the square of its inverse could overflow.
_MIN_PROPENSITY = 1e-100


@dataclass(frozen=True)
class Samples:
    """Each array has an element for each row. A *group* is a distinct context and set of arms.

    Attributes:
        arms: indices into `arm_names`.
        rewards: the values as logged, also if they are costs.
        clusters: the index of the first row of the same source, or None without sources.
        groups: indices into `contexts`, `available_arms` and `first_rows`.
    """

    arm_names: list[str]
    reward_range: tuple[float, float]
    arms: Ints
    rewards: Array
    propensities: Floats
    clusters: Ints | None
    groups: Ints
    contexts: dict[str, pl.Series]
    available_arms: list[list[str] | None]
    first_rows: list[int]

    def index_cells(self, rows: slice) -> Ints:
        """The indices of `rows` in a table by group and arm."""
        arms = self.arms[rows].astype(np.int64)
        return arms + self.groups[rows] * len(self.arm_names) if len(self.first_rows) > 1 else arms


def collect_samples(log: EventLog, with_context: bool) -> Samples:
    if "propensity" not in log.fields:
        raise log.table.make_error(
            "there is no column of propensities, so no other policy can be evaluated. Log the "
            "probability with which each row's arm was chosen, or name its column with "
            "--propensity."
        )
    names = [*(log.context_columns if with_context else []), "available_arms"]
    keys = list(log.get_fields(names))
    fields = log.get_fields(["propensity", *keys])
    if "source" in log.columns:
        fields["source"] = hash_sources(log.table, log.columns["source"])
    rows = log.load(fields)
    check_rewards(log)
    if rows["reward"].has_nulls():
        rows = _drop_pending(log, rows)
    propensities = convert_column(rows["propensity"])
    if not propensities.min(initial=1.0) >= _MIN_PROPENSITY:
        row = rows["row"][int((propensities >= _MIN_PROPENSITY).argmin())]
        problem = "is blank or 0, but the arm was chosen. Fix the cell, or remove the row."
        raise log.table.make_error(f"{quote_text(log.columns['propensity'])} {problem}", row)

    clusters = find_first_rows(convert_column(rows["source"])) if "source" in rows else None
    groups, distinct = np.broadcast_to(0, len(rows)), rows.head(1)
    if keys:
        hashes = rows.select(pl.struct(keys).hash()).to_series()
        firsts = find_first_rows(hashes.to_numpy())
        is_first = firsts == np.arange(len(rows))
        groups, distinct = (is_first.cumsum() - 1)[firsts], rows.filter(is_first)
    columns = {key: distinct[key] for key in keys}
    available = columns.pop("available_arms", pl.repeat(None, len(distinct), eager=True))
    is_binary = rows["reward"].dtype.is_integer() and log.reward_range == (0, 1)
    rewards = convert_column(rows["reward"], np.int8 if is_binary else float)
    reward_range = log.reward_range
    if log.layout.is_cost:
        high = switch_to_costs(log)
        rewards, reward_range = high - rewards, (high - reward_range[1], high)
    return Samples(
        arm_names=log.arms,
        reward_range=reward_range,
        arms=convert_column(rows["arm"]),
        rewards=rewards,
        propensities=propensities,
        clusters=clusters,
        groups=groups,
        contexts={key.removeprefix(CONTEXT_PREFIX): cells for key, cells in columns.items()},
        available_arms=available.to_list(),
        first_rows=distinct["row"].to_list(),
    )


def _drop_pending(log: EventLog, rows: pl.DataFrame) -> pl.DataFrame:
    """Clicks arrive before zeros are known, so clicks among pending rows are a biased sample."""
    order = pl.lit(
        log.load(log.get_fields(["time"]))["time"] if "time" in log.fields else rows["row"]
    )
    is_recent = (order >= order.filter(_REWARD.is_null()).min()).fill_null(False)
    earlier, recent = (rows.filter(mask)["reward"].drop_nulls() for mask in (~is_recent, is_recent))
    if len(recent) and (earlier == 0).any() and not (recent == 0).any():
        log.notes.append(
            f"Skipped {format_count(len(recent), 'reward')} after the first pending row, because "
            "no zero has been recorded since."
        )
        rows = rows.filter(~is_recent)
    return rows.drop_nulls("reward")

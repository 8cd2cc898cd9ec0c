"""Counts a log's trials by arm and reward, and skips the rows that are not trials."""

import re
from collections import Counter
from unicodedata import normalize

import polars as pl

from steadyarm.core.formula_guard import unescape_formulas
from steadyarm.tables.cells import is_exposure_bucket, is_total_label
from steadyarm.tables.layout import Layout
from steadyarm.tables.messages import format_count, format_number, quote_names, quote_text
from steadyarm.tables.table import Table

_ARM, _REWARD, _REPEATS = map(pl.col, ("arm", "reward", "repeats"))


def count_trials(
    table: Table, layout: Layout, reward_range: tuple[float, float] | None, period: pl.Expr | None
) -> pl.DataFrame:
    """The `counts` of an `EventLog`, from one pass over the table."""
    high = reward_range[1] if reward_range else 1.0
    rows = table.read(
        names={"arm": layout.arm},
        numbers={"reward": layout.rewards},
        at_most=high,
        extra=None if period is None else {"period": period},
        tally=True,
    )
    if not table.has_exact_names:
        # In a log, an arm called "Total" has many rows, and a total has one.
        labels = rows.select(_ARM.unique()).filter(is_total_label(_ARM))["arm"].implode()
        totals = rows.filter(_ARM.is_in(labels)).filter(_REPEATS.sum().over("arm") == 1)["row"]
        table.note_skipped_rows(totals, "a total")
        rows = drop_exposure_buckets(table, rows.filter(~pl.col("row").is_in(totals.implode())))
    elif table.separator is not None:
        names = {name: unescape_formulas(name) for name in rows["arm"].unique().drop_nulls()}
        rows = rows.with_columns(_ARM.replace(names))
    for key, column, option in (("arm", layout.arm, "arm"), ("reward", layout.rewards, "rewards")):
        blank = rows.filter(pl.col(key).is_null())
        if len(blank) == len(rows) and table.has_exact_names:
            raise table.make_error(
                'no reward counts yet. Unless "status" gives another reason, the reward windows '
                "are still open; export again after they have closed."
            )
        if len(blank) == len(rows):
            raise table.make_error(
                f"{quote_text(column)} is empty. Choose another with --{option}."
            )
        if len(blank):
            table.notes.append(
                f"Skipped {format_count(int(blank['repeats'].sum()), 'row')} with a blank "
                f"{quote_text(column)}, starting at row {min(blank['row'])}."
            )
        rows = rows.drop_nulls("arm")
    if not table.has_exact_names and rows["reward"].has_nulls() and (rows["reward"] == 1).all():
        raise table.make_error(
            f"{quote_text(layout.rewards)} is either blank or 1. Blanks are skipped, so every "
            "arm would have a rate of 100%. Write 0 for a trial without a reward."
        )
    note_similar_names(table, rows["arm"].unique(maintain_order=True).to_list())
    rows = rows.with_columns(value=_REWARD)
    if not layout.is_cost:
        return rows
    # Vowpal Wabbit logs a click as a cost of −1.
    if reward_range is None and (rows["reward"] < 0).any():
        high = 0.0
    note_costs(table, layout, high)
    # Polars computes 0 − 0 as −0, which would be printed with its sign.
    return rows.with_columns(reward=pl.when(high == _REWARD).then(0.0).otherwise(high - _REWARD))


def note_costs(table: Table, layout: Layout, high: float) -> None:
    table.notes.append(
        f"Lower is better, so the reward is {format_number(high)} minus "
        f"{quote_text(layout.rewards)}; override with --better."
    )


def drop_exposure_buckets(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    buckets = rows.select(_ARM.unique(maintain_order=True)).filter(is_exposure_bucket(_ARM))["arm"]
    if len(buckets):
        table.notes.append(f"Skipped {quote_names(buckets)}: users without one arm, not an arm.")
    return rows.filter(~_ARM.is_in(buckets.implode(), nulls_equal=True))


def note_similar_names(table: Table, names: list[str]) -> None:
    folded = [re.sub(r"\s|\.+0*$", "", normalize("NFKC", name).casefold()) for name in names]
    counts = Counter(folded)
    if similar := [name for name, key in zip(names, folded, strict=True) if counts[key] > 1]:
        table.notes.append(f"Kept {quote_names(similar)} as separate arms with similar names.")

"""Distinguishes total rows from the rows of arms.

A label together with counts that equal the sum of other rows confirms a total. Either alone is
usually ambiguous, and requires --totals: an ad may be named "Total", and one arm may happen to have
as many trials and clicks as all others together.
"""

from typing import Any

import numpy as np
import polars as pl

from steadyarm.core.compiled import Floats
from steadyarm.tables.cells import TOTAL_PATTERN, is_missing_value
from steadyarm.tables.layout import Layout
from steadyarm.tables.messages import format_number, format_row_numbers, quote_text
from steadyarm.tables.table import ROW, Table

# Labels that are never an arm's name. Ad platforms also total rows that they do not export.
_DEFINITE_LABEL = (
    r"(?i)^(?:(?:grand|sub)[ -]?total\b|totals?\s*[:–—(-]\s*(?:all|account|filtered|other|removed"
    r"|enabled|search|display|video|shopping|performance max|campaigns?|ad groups?|ads|keywords"
    r"|experiments?|your)\b)"
)
_POSSIBLE_LABEL = (
    rf"(?i)^\W*(?:{TOTAL_PATTERN}|all|null|combined|results from)\b|\b(?:{TOTAL_PATTERN})\W*$"
)
_ALL_SEGMENTS_LABEL = r"(?i)^\W*all(?:[ _]\pL+)?\W*$"
_AVERAGE_LABEL = r"(?i)^(?:average|avg|mean|median)\W*$"
# Fractional conversions are rounded row by row. Integer counts must still agree exactly.
_COUNT_TOLERANCE = 0.25
_IS_CANDIDATE = pl.col("is_candidate")


def drop_total_rows(
    table: Table, layout: Layout, rows: pl.DataFrame, *, tolerance: float, mode: str | None
) -> pl.DataFrame:
    """Remove total rows. `tolerance` is the rounding error allowed in the rewards per trial."""
    arm = pl.col("arm")
    if rows["arm"].is_duplicated().any():
        for column in filter(table.holds_labels, table.scalar_columns):
            if column not in layout.columns:
                rows = _drop_segment_totals(table, rows, column, tolerance, mode)
    rows = rows.with_columns(
        is_total=arm.str.contains(_DEFINITE_LABEL).fill_null(pl.col("says_total")),
        is_candidate=arm.str.contains(_POSSIBLE_LABEL).fill_null(True) | pl.col("says_total"),
    )
    confirmed, ambiguous = _classify_labelled_rows(rows, tolerance)
    ambiguous += rows.filter(arm.str.contains(_AVERAGE_LABEL), ~_IS_CANDIDATE)["row"].to_list()
    remaining = rows.filter(~pl.col("row").is_in(confirmed + ambiguous))
    indices = _find_unlabelled_totals(_get_counts(remaining), tolerance)
    ambiguous += remaining["row"].gather(indices).to_list()

    if ambiguous and mode is None:
        first = rows.row(by_predicate=pl.col("row") == min(ambiguous), named=True)
        raise table.make_error(
            f"{quote_text(first['arm'] or '')}, with {format_number(first['trials'])} trials, may "
            "be an arm or a total of other rows. Use --totals drop to skip "
            f"{format_row_numbers(sorted(ambiguous))}, or --totals keep if it is an arm.",
            first["row"],
        )
    dropped = sorted(confirmed + (ambiguous if mode == "drop" else []))
    table.note_skipped_rows(dropped, "a total" if len(dropped) == 1 else "totals")
    return rows.filter(~pl.col("row").is_in(dropped))


def _drop_segment_totals(
    table: Table, rows: pl.DataFrame, column: str, tolerance: float, mode: str | None
) -> pl.DataFrame:
    """Remove each arm's rows for "All users", or for no segment as SQL's ROLLUP writes them."""
    cell = table.get_text(column)
    flags = table.cells.select(
        row=ROW,
        is_all=cell.str.contains(_ALL_SEGMENTS_LABEL).fill_null(False),
        is_unset=is_missing_value(cell),
    )
    flagged = rows.join(table.collect(flags), "row", maintain_order="left")
    has_label = flagged["is_all"].any()
    is_total, trials = pl.col("is_all" if has_label else "is_unset"), pl.col("trials")
    flagged = flagged.filter(is_total.any().over("arm"), (~is_total).any().over("arm"))
    # A ROLLUP of several columns sums the other rows once for each level.
    totals, parts = (
        [pl.col(key).filter(mask).sum() for key in ("trials", "rewards")]
        for mask in (is_total, ~is_total)
    )
    level_count = totals[0] / parts[0]
    error = (totals[1] - level_count * parts[1]).abs() - _COUNT_TOLERANCE
    arms = flagged.group_by("arm").agg(
        is_sum=(level_count % 1 == 0) & (error <= has_label * tolerance * totals[0]),
        is_largest=trials.filter(is_total).max() >= trials.max(),
    )
    if arms.is_empty():
        return rows
    dropped = flagged.filter(is_total)["row"]
    # Without rewards, equal sums may be a coincidence of equal allocations.
    if arms["is_sum"].all() and (has_label or flagged["rewards"].sum()):
        table.note_skipped_rows(dropped, f"totals over {quote_text(column)}")
        return rows.filter(~pl.col("row").is_in(dropped.implode()))
    if has_label and arms["is_largest"].all() and mode != "keep":
        names = pl.Series(table.collect_names(column))
        label = names.filter(names.str.contains(_ALL_SEGMENTS_LABEL))[0]
        raise table.make_error(
            f"{quote_text(label)} may include the other values of {quote_text(column)}. Use "
            f"--where {quote_text(f'{column}={label}')}, or --totals keep to sum them all.",
            dropped[0],
        )
    return rows


def _classify_labelled_rows(rows: pl.DataFrame, tolerance: float) -> tuple[list[int], list[int]]:
    """The row numbers of confirmed and of ambiguous totals, among labelled or unnamed rows."""
    unlabelled = rows.filter(~_IS_CANDIDATE)
    # "Total Care" is more likely an arm than not, so it may be among the rows that a total sums.
    named = rows.filter(pl.col("arm").is_not_null(), ~pl.col("says_total"), ~pl.col("is_total"))
    sums = [_CandidateSums(unlabelled, tolerance), _CandidateSums(named, tolerance)]
    largest = _get_counts(named)[:, 0].max(initial=0) or np.inf

    confirmed, ambiguous = [], []
    real_arms = set()
    for row in rows.filter(_IS_CANDIDATE).iter_rows(named=True):
        explicit = row["says_total"] or row["arm"] is None
        if row["arm"] in real_arms and not explicit:
            continue
        summed_count = max(candidate.count_summed_rows(row) for candidate in sums)
        is_plausible = row["trials"] > largest or ":" in (row["arm"] or "")
        if row["is_total"] or summed_count > 1 or (summed_count == 1 and explicit):
            confirmed.append(row)
        elif summed_count or (row["says_total"] and is_plausible):
            ambiguous.append(row)
        elif not explicit and row["trials"] > 0:
            real_arms.add(row["arm"])

    # If one row of the arm "All stars" is not a sum, another that is one is a coincidence.
    def get_row_numbers(totals: list[dict[str, Any]]) -> list[int]:
        return [row["row"] for row in totals if row["says_total"] or row["arm"] not in real_arms]

    return get_row_numbers(confirmed), get_row_numbers(ambiguous)


class _CandidateSums:
    """The sums that a total could hold: of all rows, of one arm's, or of adjacent rows."""

    def __init__(self, parts: pl.DataFrame, tolerance: float) -> None:
        self.tolerance = tolerance
        self.rows = parts["row"].cast(pl.Int64).to_numpy()
        self.prefix_sums = _compute_prefix_sums(_get_counts(parts))
        by_arm = parts.group_by("arm").agg(pl.len(), pl.col("trials", "rewards").sum())
        self.by_arm = {arm: (count, np.array(sums)) for arm, count, *sums in by_arm.iter_rows()}

    def count_summed_rows(self, row: dict[str, Any]) -> int:
        """The number of other rows that sum to `row`; 0 if none do."""
        counts = np.array([row["trials"], row["rewards"]])
        above = int(np.searchsorted(self.rows, row["row"], "left"))
        below = int(np.searchsorted(self.rows, row["row"], "right"))
        self_count = below - above
        candidates = [(len(self.rows) - self_count, self.prefix_sums[-1] - self_count * counts)]
        if not self_count and row["arm"] in self.by_arm:
            candidates.append(self.by_arm[row["arm"]])
        for start, direction in ((above, -1), (below, 1)):
            end = _find_range_end(self.prefix_sums, start, direction * counts[0])
            sums = direction * (self.prefix_sums[end] - self.prefix_sums[start])
            candidates.append((abs(end - start), sums))
        # Below a column of means, a total may hold their mean, their sum or nothing. A total's
        # rewards are blank if the rows count different kinds of result.
        is_unknown = row["is_blank"] and (row["arm"] is None or row["says_total"])
        tolerance = (
            np.inf if is_unknown or (self.tolerance and row["says_total"]) else self.tolerance
        )
        return max(
            (count for count, sums in candidates if _is_sum(counts, sums, tolerance)), default=0
        )


def _find_unlabelled_totals(counts: Floats, tolerance: float) -> list[int]:
    """The indices of a row that sums all others, or of subtotals that cover the whole table."""
    if len(counts) < 3:
        return []
    largest = int(counts[:, 0].argmax())
    if _is_sum(counts[largest], counts.sum(axis=0) - counts[largest], tolerance):
        return [largest]
    trailing = _find_leading_subtotals(counts[::-1], tolerance)
    return _find_leading_subtotals(counts, tolerance) or [len(counts) - 1 - i for i in trailing]


def _find_leading_subtotals(counts: Floats, tolerance: float) -> list[int]:
    """The indices of the subtotals, if all rows form groups that each follow their sum."""
    prefix_sums = _compute_prefix_sums(counts)
    subtotals = []
    index = 0
    while index < len(counts):
        end = _find_range_end(prefix_sums, index + 1, counts[index, 0])
        if not _is_sum(counts[index], prefix_sums[end] - prefix_sums[index + 1], tolerance):
            return []
        subtotals.append(index)
        index = end
    # Pairs of equal rows alone are not evidence of subtotals.
    return subtotals if 2 * len(subtotals) < len(counts) else []


def _get_counts(rows: pl.DataFrame) -> Floats:
    return rows.select("trials", "rewards").to_numpy()


def _compute_prefix_sums(counts: Floats) -> Floats:
    """Entry k is the sum of the first k rows."""
    return np.vstack([np.zeros(2), counts.cumsum(axis=0)]).copy(order="F")


def _find_range_end(prefix_sums: Floats, start: int, trials: float) -> int:
    """The index at which the rows from `start` sum to `trials`; backwards if it is negative."""
    end = np.searchsorted(prefix_sums[:, 0], prefix_sums[start, 0] + trials)
    return min(int(end), len(prefix_sums) - 1)


def _is_sum(total: Floats, sums: Floats, tolerance: float) -> bool:
    trials, rewards = total
    return bool(
        trials == sums[0] > 0 and abs(rewards - sums[1]) <= tolerance * trials + _COUNT_TOLERANCE
    )

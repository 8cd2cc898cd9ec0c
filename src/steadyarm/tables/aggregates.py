"""Tables in which a row aggregates many trials: counts of clicks, or a mean with a count."""

import math
import re

import polars as pl

from steadyarm.arms import Arms, Bernoulli, Beta
from steadyarm.core.compiled import Floats, Ints
from steadyarm.tables.layout import EACH_ROW, Layout
from steadyarm.tables.messages import (
    format_count,
    format_number,
    format_row_numbers,
    quote_names,
    quote_text,
)
from steadyarm.tables.options import Options
from steadyarm.tables.partitions import check_repeated_arms
from steadyarm.tables.periods import compute_adjusted_means
from steadyarm.tables.roles import has_column_name
from steadyarm.tables.running_totals import check_not_cumulative, subtract_running_totals
from steadyarm.tables.table import Table
from steadyarm.tables.totals import drop_total_rows
from steadyarm.tables.trials import drop_exposure_buckets, note_costs, note_similar_names
from steadyarm.tables.vocabulary import FREQUENCIES, OUTCOMES

_ARM, _TRIALS, _REWARDS, _MEAN = map(pl.col, ("arm", "trials", "rewards", "mean"))
# Exports round their means, so a total's mean agrees with its rows' only roughly.
_MEAN_TOLERANCE = 0.02
# A CTR of 0.8 is far more often 0.8% than 80%.
_MAX_CLICK_RATE = 0.25
# A fraction exceeds 1 only in a row of few trials, whose clicks came a day late.
_MAX_EXCESS_SHARE = 0.1


def read_count_arms(table: Table, layout: Layout, options: Options) -> Bernoulli:
    rows = _read_rows(table, layout, "rewards")
    problem = "is negative. Fix the row."
    table.reject_numbers(rows.filter(_REWARDS < 0), "rewards", layout.rewards, problem)
    # Ad platforms attribute fractions of a conversion to the ads that led to it.
    if "conv" not in layout.rewards.lower() or (rows["rewards"] <= 1).all():
        problem = "is not an integer. If the column holds rates or means, pass it as --mean."
        table.reject_numbers(rows.filter(_REWARDS % 1 != 0), "rewards", layout.rewards, problem)
    _check_trials_column(table, layout, rows)
    _check_footer(table, layout, rows)

    rows = rows.with_columns(_REWARDS.fill_null(0))
    rows = drop_total_rows(table, layout, rows, tolerance=0, mode=options.totals)
    _note_blanks(table, layout, rows)
    rows = _drop_unnamed_rows(table, layout, rows)
    names, means, trials = _compute_means(table, layout, rows, options, (0, 1))
    if layout.is_cost:
        note_costs(table, layout, 1)
    return Bernoulli(1 - means if layout.is_cost else means, names=names, trials=trials)


def read_mean_arms(table: Table, layout: Layout, options: Options) -> Arms:
    """Beta arms on the given range, or Bernoulli arms if the means are rates."""
    low, high = options.reward_range or (0.0, 1.0)
    is_rate = layout.is_rate and options.reward_range is None
    rows = _read_rows(table, layout, "mean", at_most=100 if is_rate else high)
    column = quote_text(layout.rewards)
    _check_trials_column(table, layout, rows)
    if options.reward_range is None and _are_percentages(table, layout, rows):
        table.notes.append(f"Read {column} as percentages; override with --range.")
        high = 100.0
    rows = rows.with_columns(rewards=(_MEAN * _TRIALS).fill_nan(0).fill_null(0))
    tolerance = _MEAN_TOLERANCE * (high - low)
    rows = drop_total_rows(table, layout, rows, tolerance=tolerance, mode=options.totals)
    # Ad platforms leave a rate of 0 blank.
    is_missing = _MEAN.is_nan().fill_null(not (layout.is_rate and low == 0))
    for row in rows.filter(is_missing, _TRIALS > 0)["row"].head(1):
        raise table.make_error(f"{column} is blank or #DIV/0!. Fill it in or delete the row.", row)
    _note_blanks(table, layout, rows)
    problem = f"is outside the range {low:g} to {high:g}. Set the range with --range LOW,HIGH."
    outside = ~_MEAN.is_between(low, high) & (_TRIALS > 0)
    table.reject_numbers(rows.filter(outside), "mean", layout.rewards, problem)

    rows = _drop_unnamed_rows(table, layout, rows)
    names, means, trials = _compute_means(table, layout, rows, options, (low, high))
    is_bernoulli = options.reward_range is None or (layout.is_rate and low == 0)
    if layout.is_cost:
        note_costs(table, layout, high)
        means, low, high = high - means, 0.0, high - low
    if is_bernoulli:
        table.notes.append("Read each mean as a success rate.")
        return Bernoulli(means / high, names=names, trials=trials)
    table.notes.append("The table has no variance, so rewards follow a wide Beta distribution.")
    return Beta(means, low=low, high=high, names=names, trials=trials)


def _read_rows(table: Table, layout: Layout, key: str, at_most: float = math.inf) -> pl.DataFrame:
    """The rows with their `arm` and `trials`, and the layout's rewards as `key`."""
    assert layout.trials is not None
    counts = {"trials": layout.trials} | ({} if layout.averaged else {key: layout.rewards})
    numbers = {key: layout.rewards} if layout.averaged else {}
    extra = {}
    if (times := layout.times) is not None:
        extra = {"time": table.get_column(times.column), "period": times.get_period_key()}
    # #DIV/0! is the mean of zero trials. It is rejected later if the row has trials.
    rows = table.read(
        names={"arm": layout.arm},
        counts=counts,
        numbers=numbers,
        undefined="#DIV/0!",
        at_most=at_most,
        extra=extra,
    )
    for name, column in (counts | numbers).items():
        if rows[name].is_null().all():
            raise table.make_error(f"{quote_text(column)} is empty. Choose another with --{name}.")

    problem = "is not a count of trials. Fix the row, or choose another column with --trials."
    invalid = rows.filter((_TRIALS < 0) | (_TRIALS % 1 != 0))
    table.reject_numbers(invalid, "trials", layout.trials, problem)
    problem = f"is in a row with a blank {quote_text(layout.trials)}. Fill it in or delete the row."
    uncounted = (
        _TRIALS.is_null()
        & (pl.col(key).fill_nan(0) != 0)
        & _ARM.is_not_null()
        & ~pl.col("says_total")
    )
    table.reject_numbers(rows.filter(uncounted), key, layout.rewards, problem)
    blank = rows.filter(_TRIALS.is_null())
    table.note_skipped_rows(blank["row"], f"no {quote_text(layout.trials)}")
    return rows.drop_nulls("trials").with_columns(is_blank=pl.col(key).is_null())


def _note_blanks(table: Table, layout: Layout, rows: pl.DataFrame) -> None:
    if blank := rows.filter("is_blank", _TRIALS > 0)["row"].to_list():
        column = quote_text(layout.rewards)
        table.notes.append(f"Read a blank {column} as 0 in {format_row_numbers(blank)}.")


def _check_footer(table: Table, layout: Layout, rows: pl.DataFrame) -> None:
    """Reject a last line such as "Rows: 2", which would be read as an arm with two trials."""
    is_label = _ARM.str.ends_with(":") | (len(rows) - 1 == _TRIALS)
    suspect = _REWARDS.is_null() & is_label & ~pl.col("says_total")
    for row, arm in rows.tail(1).filter(suspect, _ARM.is_not_null()).select("row", "arm").rows():
        raise table.make_error(
            f"{quote_text(arm)} looks like a footer, not an arm. Delete the row, or write 0 in "
            f"{quote_text(layout.rewards)}.",
            row,
        )


def _check_trials_column(table: Table, layout: Layout, rows: pl.DataFrame) -> None:
    """Beside the outcome of one trial, a count may be a weight or just an attribute of the row.

    A row "converted: 1, users: 40" need not mean one conversion in forty, and "stars: 5, votes: 40"
    may be one review that forty people found helpful.
    """
    is_frequency = has_column_name(layout.trials or "", FREQUENCIES)
    rewards, trials = quote_text(layout.rewards), quote_text(layout.trials)
    if layout.averaged:
        is_ambiguous = _is_histogram(layout, rows) and not is_frequency
        problem = f"an integer. Use --trials {trials} if a row represents that many ratings"
    else:
        is_outcome = is_frequency or has_column_name(layout.rewards, OUTCOMES)
        is_ambiguous = is_outcome and rows["rewards"].max() == 1 and (rows["trials"] > 1).any()
        problem = (
            f"0 or 1. Use --trials {trials} if it counts the row's successes, --mean {rewards} if "
            "it applies to each of the row's trials"
        )
    if is_ambiguous and layout.guessed and _has_repeated_arms(rows):
        raise table.make_error(
            f"{rewards} is always {problem}, or --trials {EACH_ROW} if each row is one trial."
        )


def _is_histogram(layout: Layout, rows: pl.DataFrame) -> bool:
    """Whether each row may count the trials that had one value."""
    return layout.averaged and not layout.is_rate and (rows["mean"].drop_nans() % 1 == 0).all()


def _has_repeated_arms(rows: pl.DataFrame) -> bool:
    return rows["arm"].drop_nulls().is_duplicated().any()


def _are_percentages(table: Table, layout: Layout, rows: pl.DataFrame) -> bool:
    """Whether numbers without a percent sign are percentages. Raises if that is ambiguous."""
    cells = table.sample[layout.rewards].cast(pl.String)
    has_percent_sign, means = cells.str.contains("%"), rows["mean"].fill_nan(None)
    is_rate = layout.is_rate or "%" in layout.rewards
    exceeds_one = _TRIALS.filter(means > 1).sum() > _MAX_EXCESS_SHARE * _TRIALS.sum()
    if has_percent_sign.any():
        is_ambiguous = (~has_percent_sign & cells.str.contains(r"^[\d\s.,]*[1-9][\d\s.,]*$")).any()
    elif is_rate and rows.select(exceeds_one).item():
        return True
    else:
        is_click_rate = re.search("ctr|click", layout.rewards.lower()) is not None
        limit = _MAX_CLICK_RATE if is_click_rate else 1
        is_ambiguous = "%" in layout.rewards or (is_rate and (means > limit).any())
    if is_ambiguous:
        raise table.make_error(
            f"{quote_text(layout.rewards)} may hold percentages or fractions. Use --range 0,100 if "
            "2.5 means 2.5%, or --range 0,1 if 0.025 does."
        )
    return False


def _drop_unnamed_rows(table: Table, layout: Layout, rows: pl.DataFrame) -> pl.DataFrame:
    rows = drop_exposure_buckets(table, rows)
    named, unnamed = rows.drop_nulls("arm"), rows.filter(_ARM.is_null(), _TRIALS > 0)
    if unnamed.is_empty():
        return named
    trials = format_count(int(unnamed["trials"].sum()), "trial")
    # Merged cells name each arm once and leave its other rows blank, so those rows may matter.
    if not _has_repeated_arms(rows):
        raise table.make_error(
            f"{quote_text(layout.arm)} is blank, and the row is not a sum of others. Name the "
            "arm or delete the row, or choose another column with --arm.",
            unnamed["row"][0],
        )
    table.note_skipped_rows(unnamed["row"], f"{trials} without an arm")
    return named


def _check_excess_rewards(table: Table, layout: Layout, rows: pl.DataFrame) -> None:
    """A click may be recorded a day after its impression, so only an arm's sums must agree."""
    excess = rows.with_columns(fatal=(_REWARDS - _TRIALS).sum().over("arm") > 0)
    excess = excess.filter(_REWARDS > _TRIALS)
    rewards, trials = layout.rewards.lower(), str(layout.trials).lower().rstrip(".")
    for row in excess.filter("fatal").head(1).iter_rows(named=True):
        raise table.make_error(
            f"{quote_text(row['arm'])} has {format_number(row['rewards'])} {rewards} but "
            f"{format_number(row['trials'])} {trials}. Fix the row, or choose another column with "
            "--rewards.",
            row["row"],
        )
    if len(excess):
        table.notes.append(
            f"Kept {format_row_numbers(excess['row'])}, with more {rewards} than {trials}: the "
            "arm's sums are valid."
        )


def _compute_means(
    table: Table,
    layout: Layout,
    rows: pl.DataFrame,
    options: Options,
    reward_range: tuple[float, float],
) -> tuple[list[str], Floats, Ints]:
    """The name, mean and trials of each arm that has trials."""
    low, high = reward_range
    # Measured from the lowest reward, cumulative sums cannot fall.
    rows = rows.with_columns(_REWARDS - low * _TRIALS)
    times = layout.times
    used = set(layout.columns) - {layout.source}
    others = [column for column in table.scalar_columns if column not in used]
    is_cumulative = options.repeats == "largest"
    if _has_repeated_arms(rows):
        if options.repeats is None and (times or not _is_histogram(layout, rows)):
            check_not_cumulative(table, rows, times, others)
        # In running totals without a column of times, a column of numbers counts the time.
        labels = list(filter(table.holds_labels, others)) if is_cumulative and not times else others
        check_repeated_arms(table, rows.with_columns(_REWARDS / (high - low)), layout.arm, labels)
    if is_cumulative:
        rows = subtract_running_totals(table, rows, times, others)
    if not layout.averaged:
        _check_excess_rewards(table, layout, rows)
    arms = rows.group_by("arm", maintain_order=True).agg(_TRIALS.sum(), _REWARDS.sum())
    tried, untried = arms.filter(_TRIALS > 0), arms.filter(_TRIALS == 0)
    if tried.is_empty():
        raise table.make_error("no arm has any trials.")
    if len(arms) < len(rows) and not is_cumulative:
        table.notes.append(f"Summed {format_count(len(rows), 'row')} by arm.")
    if len(untried):
        table.notes.append(f"Skipped {quote_names(untried['arm'])}: no trials.")
    names, means = tried["arm"].to_list(), None
    note_similar_names(table, names)
    if layout.times is not None and options.periods != "pool":
        means = compute_adjusted_means(layout.times, rows, names, (0, high - low))
    if means is None:
        means = (tried["rewards"] / tried["trials"]).to_numpy()
    return names, (low + means).clip(low, high), tried["trials"].to_numpy()

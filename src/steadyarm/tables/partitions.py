"""Detects a table of several experiments or metrics, whose rows must not be summed by arm."""

import math

import polars as pl

from steadyarm.core.errors import InputError
from steadyarm.tables import vocabulary
from steadyarm.tables.messages import quote_text
from steadyarm.tables.periods import Strata
from steadyarm.tables.table import ANY_VALUE, Table
from steadyarm.tables.times import holds_times
from steadyarm.tables.vocabulary import AD_LEVELS, IDS, PARTITIONS, SEGMENTS, VARIANTS

_MIN_EXPECTED_ROWS = 10
_REVERSAL_P_VALUE = 0.01
# Users keep their arm within a label if they change it this much less often than expected.
_MAX_CHANGE_SHARE = 0.05
_LABEL, _ARM, _TRIALS, _REWARDS = map(pl.col, ("label", "arm", "trials", "rewards"))


def check_named_partitions(table: Table, arm: str, rewards: str, *, is_log: bool) -> None:
    """Raise if a column with several values, or each value, is named like an experiment."""
    others = [name for name in table.scalar_columns if name != rewards]
    for noun, words in PARTITIONS.items():
        columns = list(filter(words.matches, others))
        if noun == "experiments" and not columns:
            unknown = _find_unknown_columns(table, arm, others)
            columns = [name for name in unknown if _has_experiment_names(table, arm, name)]
        for column in columns if {arm, *table.filtered}.isdisjoint(columns) else ():
            is_row_id = is_log and table.sample[column].is_unique().all()
            if not is_row_id and len(values := table.collect_names(column)) > 1:
                problem = f"there are {len(values):,} {noun} in {quote_text(column)}."
                raise _make_error(table, column, problem)


def check_repeated_arms(table: Table, rows: pl.DataFrame, arm: str, columns: list[str]) -> None:
    """Raise if an unknown one of `columns` repeats the arms in a way that segments do not.

    `rows` has an `arm`, `trials`, `rewards` from 0 to 1 per trial, and possibly a `time`.
    """
    unknown = _find_unknown_columns(table, arm, columns)
    if not unknown:
        return
    rows = table.join_labels(rows, "segment", [name for name in columns if name not in unknown])
    keys = ["arm", "segment", *({"time"} & {*rows.columns})]
    has_unique_keys = rows.n_unique(keys) == len(rows)
    for column in filter(IDS.matches, unknown) if has_unique_keys else unknown:
        labelled = table.join_labels(rows, "label", [column])
        is_shared = (_ARM.n_unique().over(_LABEL) > 1).mean() > 0.5
        if not labelled.select(is_shared & (_LABEL.n_unique().over(_ARM) > 1).any()).item():
            continue
        is_key = labelled.n_unique([*keys, "label"]) == len(rows)
        if IDS.matches(column) or (is_key and _are_unrelated(labelled, table.holds_labels(column))):
            problem = "the arms repeat for each {0}, which may name experiments."
            remedy = "If it names periods, use --time {0}."
            raise _make_error(table, column, f"{problem} {remedy}".format(quote_text(column)))
        if is_key and table.holds_labels(column):
            means = rows.group_by(_ARM).agg(_REWARDS.sum() / _TRIALS.sum()).drop_nans().drop_nulls()
            for leader in means.top_k(1, by=_REWARDS)["arm"]:
                _note_pooling(table, column, any(_find_reversals(labelled, leader)))


def find_label_columns(table: Table, arm: str, used: list[str | None]) -> list[str]:
    """The columns of a log that may name experiments: unknown ones with few texts."""
    # With propensities, the policy may well have chosen the arms by such a column.
    if vocabulary.PROPENSITY.matches(table.columns):
        return []
    others = [name for name in table.scalar_columns if name not in used]
    return [
        column
        for column in filter(table.holds_labels, _find_unknown_columns(table, arm, others))
        if (table.sample[column].unique_counts() >= _MIN_EXPECTED_ROWS).any()
        and not (vocabulary.EFFECTS.matches(column) or holds_times(table, column))
    ]


def check_log_labels(
    table: Table, rows: pl.DataFrame, arm: str, column: str, leader: str | None
) -> None:
    """Raise if the labels in a log's `column` divide it in a way that segments do not.

    `rows` has a `user`, a `label`, an `arm` and `rewards` from 0 to 1 for each trial. `leader` is
    the best arm, if the caller pools the labels.
    """
    rows, name = rows.drop_nulls("label"), quote_text(column)
    sums = rows.group_by(_ARM, _LABEL).agg(_REWARDS.sum(), trials=pl.len().cast(pl.Float64))
    labels = sums.group_by(_LABEL).agg(_TRIALS.sum(), _REWARDS.sum(), arm_count=pl.len())
    if len(labels.filter(pl.col("arm_count") > 1)) < 2:
        return
    if VARIANTS.matches(arm) and _have_own_arms(sums):
        problem = f"each {name} has its own arms, so it may name experiments."
        raise _make_error(table, column, problem)
    if VARIANTS.matches(arm) and _are_assigned_separately(rows):
        problem = f"users change their arm only with {name}, so it may name experiments."
        raise _make_error(table, column, problem)
    # A label without any reward is an outcome, such as the page reached.
    expected = _TRIALS * _REWARDS.sum() / _TRIALS.sum()
    if leader is None or len(labels.filter(_REWARDS == 0, expected >= _MIN_EXPECTED_ROWS)):
        return
    in_one_label, in_all_labels = _find_reversals(sums, leader)
    if in_all_labels:
        problem = f"{quote_text(leader)} leads overall but not within each {name}"
        raise _make_error(table, column, f"{problem}, which may name experiments.")
    _note_pooling(table, column, in_one_label or _is_confounded(sums))


def _has_experiment_names(table: Table, arm: str, column: str) -> bool:
    """Whether the first rows compare arms under labels such as "checkout_test" or "exp2"."""
    # The files of one experiment are often named after it.
    if column == arm or (table.parts and column == table.columns[-1]):
        return False
    labels = table.sample[column].cast(pl.String).drop_nulls().unique()
    if labels.is_empty() or not all(map(vocabulary.EXPERIMENT_LABELS.matches, labels)):
        return False
    pair_count = pl.DataFrame([table.sample[column], table.sample[arm]]).n_unique()
    names = table.collect_names(column)
    return pair_count > len(labels) and all(map(vocabulary.EXPERIMENT_LABELS.matches, names))


def _find_unknown_columns(table: Table, arm: str, columns: list[str]) -> list[str]:
    # The variants of one campaign are unrelated to another's, but an ad may run in several.
    known = [SEGMENTS] if VARIANTS.matches(arm) else [SEGMENTS, AD_LEVELS, VARIANTS]
    return [
        column
        for column in columns
        if column not in table.filtered and not any(words.matches(column) for words in known)
    ]


def _are_unrelated(rows: pl.DataFrame, has_labels: bool) -> bool:
    """Whether labels have their own arms, count the same trials again, or bias the sums."""
    sums = rows.group_by(_ARM, _LABEL).agg(_TRIALS.sum())
    has_same_trials = sums.select((_TRIALS.n_unique().over(_ARM) == 1).all()).item()
    if has_labels and (has_same_trials or _have_own_arms(sums)):
        return True
    return _is_confounded(rows)


def _is_confounded(rows: pl.DataFrame) -> bool:
    strata = Strata.create(rows, rows["label"])
    return strata.has_unequal_allocation() and strata.has_unequal_rates()


def _are_assigned_separately(rows: pl.DataFrame) -> bool:
    """Whether users change their arm between labels, but hardly ever within one."""
    ordered = rows.sort("user", maintain_order=True)
    is_change = (pl.col("user") == pl.col("user").shift()) & (_ARM.shift() != _ARM)
    changes = ordered.select((_LABEL.shift() == _LABEL).filter(is_change)).to_series()
    expected = len(changes) * float(((rows["label"].unique_counts() / len(rows)) ** 2).sum())
    return expected >= _MIN_EXPECTED_ROWS and changes.sum() <= _MAX_CHANGE_SHARE * expected


def _find_reversals(rows: pl.DataFrame, leader: str) -> tuple[bool, bool]:
    """Whether an arm significantly beats `leader` within one label, and within all together.

    The second is the Cochran–Mantel–Haenszel test.
    """
    sums = rows.group_by(_ARM, _LABEL).agg(_TRIALS.sum(), _REWARDS.sum()).filter(_TRIALS > 0)
    pairs = sums.filter(leader != _ARM).join(sums.filter(leader == _ARM), on="label")
    trials = _TRIALS + pl.col("trials_right")
    mean = ((_REWARDS + pl.col("rewards_right")) / trials).clip(0, 1)
    variance = mean * (1 - mean) * _TRIALS * (1 - _TRIALS / trials)
    scores = pairs.select(_ARM, excess=_REWARDS - _TRIALS * mean, variance=variance)

    def is_significant(tests: pl.DataFrame) -> bool:
        threshold = math.sqrt(2 * math.log(max(len(tests), 1) / _REVERSAL_P_VALUE))
        return (tests["excess"] > threshold * (tests["variance"] + 1).sqrt()).any()

    return is_significant(scores), is_significant(scores.group_by(_ARM).sum())


def _note_pooling(table: Table, column: str, changes_result: bool) -> None:
    (table.warnings if changes_result else table.notes).append(
        f"Pooled the values of {quote_text(column)} as segments"
        f"{', although the result depends on them' * changes_result}. If they are experiments, "
        f'choose one with --where; --where "{column}={ANY_VALUE}" confirms the pooling.'
    )


def _have_own_arms(pairs: pl.DataFrame) -> bool:
    """Whether several labels each compare arms, but lack others that a segment would have."""
    shares = pairs.with_columns(share=_TRIALS.sum().over(_ARM) / _TRIALS.sum())
    labels = shares.group_by(_LABEL).agg(pl.len(), missing=_TRIALS.sum() * (1 - pl.sum("share")))
    return len(labels.filter(pl.col("len") > 1, pl.col("missing") >= _MIN_EXPECTED_ROWS)) > 1


def _make_error(table: Table, column: str, problem: str) -> InputError:
    first = next(iter(table.collect_names(column)), "")
    return table.make_error(
        f"{problem} Choose one, as with --where {quote_text(f'{column}={first}')}, or pool them "
        f'with --where "{column}={ANY_VALUE}".'
    )

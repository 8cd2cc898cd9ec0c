"""Contextual arms from a file or a frame: a model of a log, or a labelled table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from steadyarm.arms import ContextTable, Contextual, Labelled
from steadyarm.core.checks import check_list
from steadyarm.core.compiled import FloatTable
from steadyarm.core.errors import InputError
from steadyarm.core.memory import check_memory
from steadyarm.features.encoder import MAX_CATEGORIES
from steadyarm.features.scaler import MAX_DEVIATIONS, OUTLIER_DEVIATIONS
from steadyarm.simulation.contextual.fitting import fit_logistic
from steadyarm.tables import Reading, Role, Source, open_table, read_event_log
from steadyarm.tables.context import get_typed_columns
from steadyarm.tables.event_log import check_rewards
from steadyarm.tables.messages import quote_names, quote_text

_POPULATION_SIZE = 10_000
_NORMALIZED_TEXT = pl.col(pl.String).str.strip_chars().str.normalize("NFKC")
# A text column with this many values, nearly all of them numbers, is a number with invalid cells.
_MIN_NUMERIC_VALUES, _MIN_NUMERIC_SHARE = 20, 0.9
_FILE_OPTIONS = ("where", "decimal", "sheet", "encoding")
_LOG_OPTIONS = ("arm", "rewards", "trials", "user", "time", "reward_range", "better", "date_order")


def read_contextual_arms(
    source: Source,
    *,
    context: Sequence[str] | str | None = None,
    label: str | None = None,
    **options: Any,
) -> Contextual:
    """Fit contextual arms to a log with a row per trial, or make a labelled table a bandit.

    >>> table = pl.DataFrame({"size": [1.0, 2.0, 8.0], "kind": ["small", "small", "large"]})
    >>> read_contextual_arms(table, label="kind").names
    ['large', 'small']

    Args:
        source: files or a frame, as for `read_arms`.
        context: the columns of attributes. With `label`, the default is all other columns.
        label: the column of classes, which become the arms of `Labelled`.
        options: those of `read_arms` that apply to a row per trial, such as `arm` and `rewards`.
    """
    arms = read_contextual_table(source, context=context, label=label, **options).arms
    assert isinstance(arms, Contextual)
    return arms


def read_contextual_table(
    source: Source,
    *,
    context: Sequence[str] | str | None = None,
    label: str | None = None,
    **options: Any,
) -> Reading:
    """As `read_contextual_arms`, with notes on how the table was read."""
    known = _FILE_OPTIONS + (_LOG_OPTIONS if label is None else ())
    for name in sorted(options.keys() - set(known)):
        kind = "a log with context" if label is None else "a labelled table"
        raise InputError(f"The option {name} does not apply to {kind}. Remove it.")
    columns = None if context is None else list(map(str, check_list("context", context)))
    if label is not None:
        return _read_labelled_table(source, columns, label, options)
    if columns is None:
        raise InputError('Name the columns of attributes, as in context=["device"], or a label.')
    return _fit_log(source, columns, options)


def _read_labelled_table(
    source: Source, context: list[str] | None, label: str, options: Mapping[str, Any]
) -> Reading:
    table = open_table(source, [Role("label", (), given=label)], **options)
    label = table.resolve_column(label)
    others = [name for name in table.scalar_columns if name != label]
    columns = others if context is None else list(dict.fromkeys(map(table.resolve_column, context)))
    if label in columns:
        raise table.make_error(f'"{label}" is the label, so it cannot be part of the context.')
    table.check_last_row([*columns, label])
    rows = table.collect(table.cells.select(**get_typed_columns(table, [*columns, label])))
    is_labelled = rows[label].cast(pl.String).fill_null("").str.strip_chars() != ""
    if blank_count := int((~is_labelled).sum()):
        table.notes.append(f'Skipped {blank_count:,} of {len(rows):,} rows with a blank "{label}".')
    rows = rows.filter(is_labelled).with_columns(_NORMALIZED_TEXT)
    _check_columns(rows.drop(label), table.notes)
    arms = Labelled(rows.drop(label), rows[label].to_list())
    table.notes.append(
        f'Read {len(rows):,} rows with {len(arms):,} classes in "{label}", and '
        f"{len(arms.contexts.names) - 1:,} features."
    )
    return Reading(arms, table.notes)


def _fit_log(source: Source, context: list[str], options: dict[str, Any]) -> Reading:
    log = read_event_log(source, context=context, source=options.pop("user", None), **options)
    check_rewards(log)
    columns = {name: log.columns[name] for name in log.context_columns}
    for column in {log.layout.arm, log.layout.rewards} & set(columns.values()):
        raise log.table.make_error(f'"{column}" is the arm or the reward, so it is no context.')
    low, high = log.reward_range
    names = log.counts.drop_nulls("reward")["arm"].unique(maintain_order=True).to_list()
    rate = (pl.col("reward") - low) / (high - low)
    groups = log.table.collect(
        log.scan()
        .drop_nulls("reward")
        .select(pl.col("arm").cast(pl.Enum(names)), "reward", *columns)
        .with_columns(_NORMALIZED_TEXT)
        .group_by("arm", *columns)
        .agg(count=pl.len().cast(pl.Float64), total=rate.sum(), squares=(rate**2).sum())
        .sort("arm", *columns)
    )
    indices = groups["arm"].to_physical().to_numpy().astype(np.int64)
    counts, totals, squares = (groups[name].to_numpy() for name in ("count", "total", "squares"))
    trials = np.bincount(indices, counts, len(names))
    contexts = groups.select(**{column: pl.col(name) for name, column in columns.items()})
    _check_columns(contexts, log.notes)
    # Evenly spaced trials, in the order of their contexts, have the contexts' distribution.
    order = groups.select(pl.arg_sort_by(*columns, maintain_order=True)).to_series().to_numpy()
    size = min(int(counts.sum()), _POPULATION_SIZE)
    points = (np.arange(size) + 0.5) * counts.sum() / size
    sample = order[np.searchsorted(counts[order].cumsum(), points)]

    table = ContextTable(contexts, len(names))
    features = _standardize_features(table)
    # Each column's indicators form a group, and so do all numbers.
    feature_groups = np.where(table.is_numeric, -1, np.unique(table.keys, return_inverse=True)[1])
    # The variance of a reward as a share of that of a click, within arms.
    arm_totals = np.bincount(indices, totals)
    explained = (arm_totals**2 / trials).sum()
    is_binary = (low, high) == (0, 1) and np.array_equal(totals, squares)
    spread = (squares.sum() - explained) / max(totals.sum() - explained, 1e-12)
    dispersion = 1.0 if is_binary else float(np.clip(spread, 1e-3, 0.99))
    fit = fit_logistic(features, feature_groups, indices, counts / dispersion, totals / dispersion)
    # Rounding removes the last bits, which depend on the BLAS library and its threads.
    rates = expit(features[sample] @ fit.weights.T).round(10)
    arms = Contextual(
        contexts[sample],
        low + (high - low) * rates,
        concentration=None if is_binary else 1 / dispersion - 1,
        low=low,
        high=high,
        names=names,
        trials=trials,
    )
    finding = "The data do not show that the best arm depends on the context."
    if fit.has_interactions:
        finding = (
            f"In it, choosing by context earns {arms.means.max() + arms.gaps.min():.4g} per visit, "
            f"and the best single arm {arms.means.max():.4g}."
        )
    log.notes.append(
        f"Fitted a logistic model with {features.shape[1] - 1:,} features to "
        f"{counts.sum():,.0f} rows. {finding}"
    )
    return Reading(arms, log.notes)


def _check_columns(contexts: pl.DataFrame, notes: list[str]) -> None:
    feature_count = 0
    for column in contexts:
        if column.dtype.is_temporal():
            raise InputError(
                f'The context column "{column.name}" holds dates or times. Derive a column such as '
                "the hour or the weekday, and name the columns with --context."
            )
        count = _count_categories(column, notes) if column.dtype == pl.String else 1
        feature_count += min(count, MAX_CATEGORIES)
    check_memory(32 * len(contexts) * feature_count, "Use fewer rows or context columns.")


def _count_categories(column: pl.Series, notes: list[str]) -> int:
    values = column.drop_nulls().unique().sort()
    invalid = values.filter(values.cast(pl.Float64, strict=False).is_null() & (values != ""))
    is_numeric = 0 < len(invalid) <= (1 - _MIN_NUMERIC_SHARE) * len(values)
    if is_numeric and len(values) >= _MIN_NUMERIC_VALUES:
        raise InputError(
            f"The context column {quote_text(column.name)} holds numbers, but also "
            f"{quote_text(invalid[0])}. Fix that cell, or leave it blank."
        )
    if len(values) > MAX_CATEGORIES:
        notes.append(
            f"{quote_text(column.name)} has {len(values):,} values, of which only the "
            f"{MAX_CATEGORIES} most frequent get a feature."
        )
    similar = values.filter(values.str.to_lowercase().str.strip_chars_end(".").is_duplicated())
    if len(similar):
        notes.append(f"Kept {quote_names(similar)} as separate categories with similar names.")
    return len(values)


def _standardize_features(table: ContextTable) -> FloatTable:
    """Numbers are clipped as for a policy. A missing one is 0, and an outlier ±1."""
    features = table.features.copy()
    for index in np.flatnonzero(table.is_numeric):
        values = features[:, index]
        known = values[~np.isnan(values)]
        distances = np.sort(np.abs(known - (median := np.median(known))))
        # Outliers are a minority beyond a gap. The values before it must vary, to give a scale.
        upper = distances[len(distances) // 2 :]
        is_gap = (upper[:-1] > 0) & (upper[1:] > OUTLIER_DEVIATIONS / MAX_DEVIATIONS * upper[:-1])
        radius = upper[np.append(is_gap, True).argmax()]
        inliers = known[np.abs(known - median) <= radius]
        scores = (values - inliers.mean()) / max(inliers.std(), 1e-100)
        scores = np.where(np.abs(values - median) > radius, np.sign(scores), scores)
        features[:, index] = np.nan_to_num(scores).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    return features

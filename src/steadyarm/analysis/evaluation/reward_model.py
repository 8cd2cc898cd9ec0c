"""A cross-fitted ridge regression of each arm's reward on the context."""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from steadyarm.analysis.arrays import CHUNK_ROWS, Array, divide, split_rows
from steadyarm.analysis.evaluation.samples import Samples
from steadyarm.core.compiled import Floats, FloatTable, Ints

_FOLD_COUNT = 5
# In rows: the shrinkage of an arm's intercept to the pooled mean, and of its slopes to 0.
_INTERCEPT_PENALTY, _SLOPE_PENALTY = 1.0, 10.0
_MAX_CATEGORIES = 20
# Multiples of the golden ratio assign folds evenly, even if the arms follow a periodic schedule.
_FOLDS = (np.arange(CHUNK_ROWS) * 0.6180339887498949 * _FOLD_COUNT).astype(np.int64) % _FOLD_COUNT


def compute_robust_terms(
    samples: Samples, probabilities: FloatTable, weights: Floats, columns: Iterable[str]
) -> tuple[Floats, float]:
    """Each row's doubly robust term, and the mean prediction for the target policy.

    No prediction uses a reward of the row's own source.
    """
    row_count, shape = len(samples.rewards), probabilities.shape
    features = np.column_stack(
        [np.ones(shape[0]), *(x for name in columns for x in _encode(samples.contexts[name]))]
    )
    cells = np.empty(row_count, np.min_scalar_type(_FOLD_COUNT * probabilities.size))
    offsets = _FOLDS * probabilities.size
    for rows in split_rows(row_count):
        indices = samples.index_cells(rows)
        keys = (
            slice(len(indices)) if samples.clusters is None else samples.clusters[rows] % CHUNK_ROWS
        )
        cells[rows] = indices + offsets[keys]
    # With many distinct contexts, few combinations of a fold, a group and an arm have a row.
    if _FOLD_COUNT * probabilities.size > row_count:
        distinct, cells = np.unique(cells, return_inverse=True)
    else:
        distinct = np.arange(_FOLD_COUNT * probabilities.size)
    sums = np.zeros((2, len(distinct)))
    for rows in split_rows(row_count):
        # Weighting removes confounding by omitted columns. Truncation bounds its variance.
        inverses = np.minimum(1.0 / samples.propensities[rows], math.sqrt(row_count * shape[1]))
        indices = cells[rows].astype(np.int64)
        np.add.at(sums[0], indices, inverses)
        np.add.at(sums[1], indices, inverses * samples.rewards[rows])
    sums *= row_count / sums[0].sum()

    folds, groups, arms = np.unravel_index(distinct, (_FOLD_COUNT, *shape))
    models = _fit_arms(features, folds * shape[1] + arms, groups, sums, shape[1])
    logged, targets = np.empty((2, len(distinct)))
    for fold, coefficients in enumerate(models):
        members = np.flatnonzero(folds == fold)
        for part in map(members.__getitem__, split_rows(len(members))):
            present, indices = np.unique(groups[part], return_inverse=True)
            predictions = (features[present] @ coefficients.T).clip(*samples.reward_range)
            logged[part] = predictions[indices, arms[part]]
            targets[part] = np.einsum("ga,ga->g", predictions, probabilities[present])[indices]

    terms, total = np.empty(row_count), 0.0
    for rows in split_rows(row_count):
        indices = cells[rows].astype(np.int64)
        residuals, target = samples.rewards[rows] - logged.take(indices), targets.take(indices)
        np.add(target, weights[rows] * residuals, out=terms[rows])
        total += target.sum()
    return terms, total / row_count


def _fit_arms(
    features: FloatTable, models: Ints, groups: Ints, sums: FloatTable, arm_count: int
) -> Array:
    """The coefficients by fold and arm, each from the other folds.

    For each cell, `models` has its index by fold and arm, `groups` its row of `features`, and
    `sums` its sum of weights and of weighted rewards.
    """
    size, order = features.shape[1], np.argsort(models, kind="stable")
    grams = np.zeros((_FOLD_COUNT, arm_count, size, size))
    moments = np.zeros((_FOLD_COUNT, arm_count, size))
    for cells in np.split(order, np.flatnonzero(np.diff(models[order])) + 1):
        index, inputs = divmod(models[cells[0]], arm_count), features[groups[cells]]
        grams[index], moments[index] = (inputs.T * sums[0, cells]) @ inputs, sums[1, cells] @ inputs
    grams, moments = grams.sum(axis=0) - grams, moments.sum(axis=0) - moments
    # The first feature is 1, so its moments are the plain sums.
    means = divide(moments[..., 0].sum(axis=1), grams[..., 0, 0].sum(axis=1))[:, None]
    penalty = np.diag([_INTERCEPT_PENALTY] + [_SLOPE_PENALTY] * (size - 1))
    centred = moments - means[..., None] * grams[..., 0]
    coefficients = np.linalg.solve(grams + penalty, centred[..., None])[..., 0]
    coefficients[..., 0] += means
    return coefficients


def _encode(cells: pl.Series) -> list[Floats]:
    """A standardized number or, for text and few distinct numbers, indicators of the values."""
    if cells.dtype.is_numeric() and cells.n_unique() > _MAX_CATEGORIES:
        values = np.ma.masked_invalid(cells.cast(pl.Float64).to_numpy())
        return [np.ma.filled((values - values.mean()) / values.std(), 0.0)]
    codes = cells.cast(pl.String).rank("dense").fill_null(0).to_numpy()
    frequent = np.argsort(-np.bincount(codes), kind="stable")[:_MAX_CATEGORIES]
    return [(codes == code).astype(np.float64) for code in frequent]

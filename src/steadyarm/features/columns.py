"""Encodes a whole table of contexts, as `FeatureEncoder` encodes each of its rows."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.core.errors import InputError
from steadyarm.features.contexts import MAX_FEATURES, MAX_MAGNITUDE, flatten_context
from steadyarm.features.encoder import (
    MAX_CATEGORIES,
    MISSING,
    NUMBER,
    Feature,
    FeatureEncoder,
    digest_category,
)


class EncodedTable(NamedTuple):
    encoder: FeatureEncoder
    rows: FloatTable
    #: Such as "intercept", "age", "age missing" and "device=ios".
    names: list[str]


def encode_columns(columns: Mapping[str, Any], arm_count: int = 1) -> EncodedTable:
    """A raw vector for each row. The most frequent categories of a column get its indicators.

    A column is a list, an array or a series. None is missing, and so is NaN among numbers.

    >>> encode_columns({"age": [30, 40], "device": ["ios", "web"]}).rows.tolist()
    [[1.0, 30.0, 1.0, 0.0], [1.0, 40.0, 0.0, 1.0]]
    """
    candidates: dict[Feature, tuple[str, Any]] = {}
    lengths = set()
    for key, values in columns.items():
        numbers, codes, texts = _split_column(key, values)
        lengths.add(len(numbers))
        if not (is_missing := np.isnan(numbers)).all():
            candidates[Feature(key, NUMBER)] = key, numbers
            if is_missing.any():
                candidates[Feature(key, MISSING)] = f"{key} missing", is_missing
        for code, text in enumerate(texts[:MAX_CATEGORIES]):
            candidates[Feature(key, digest_category(text))] = f"{key}={text}", codes == code
    if len(lengths) != 1:
        raise InputError("The context must have one or more columns, all of the same length.")
    encoder = FeatureEncoder()
    encoder.add_features(list(candidates), arm_count, MAX_FEATURES)
    added = [("intercept", np.ones(lengths.pop())), *(candidates[x] for x in encoder.features[1:])]
    rows = np.stack([values for _, values in added], axis=1)
    return EncodedTable(encoder, rows, [name for name, _ in added])


def _split_column(key: str, values: Any) -> tuple[Floats, Floats, list[str]]:
    """The numbers and the category codes, each NaN elsewhere, and the text of each code."""
    column = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if column.ndim != 1:
        raise InputError(f"The context column {key!r} must be 1-D, not of shape {column.shape}.")
    if column.dtype.kind in "biuf":
        numbers = column.astype(np.float64)
        for value in numbers[np.abs(numbers) > MAX_MAGNITUDE][:1]:
            flatten_context({key: value})  # This raises the error.
        return numbers, numbers[:0], []
    cells = column.tolist()
    try:
        distinct = [cell for cell, _ in Counter(cells).most_common()]
    except TypeError:
        raise InputError(
            f"The context column {key!r} must hold numbers and strings, not lists or dictionaries."
        ) from None
    pairs, texts = np.full((len(distinct), 2), np.nan), list[str]()
    for index, cell in enumerate(distinct):
        value = flatten_context({key: cell if cell == cell else None}).get(key, np.nan)
        if isinstance(value, str):
            pairs[index, 1] = len(texts)
            texts.append(value)
        else:
            pairs[index, 0] = value
    indices = {cell: index for index, cell in enumerate(distinct)}
    numbers, codes = pairs[np.fromiter(map(indices.get, cells), np.int64, len(cells))].T
    return numbers, codes, texts

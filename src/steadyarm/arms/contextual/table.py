"""A population of contexts, encoded as a live agent encodes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steadyarm.core.compiled import Compiled, Flags, Floats, FloatTable
from steadyarm.core.errors import InputError
from steadyarm.features.columns import encode_columns


class ContextTable(Compiled):
    """Raw feature vectors: the intercept 1, numbers as given or NaN if missing, and indicators.

    Attributes:
        names: of the features, such as "intercept", "age" and "device=ios".
        keys: the column from which each feature comes.
        is_numeric: which features are numbers.
        row: the current round's row of `features`.
    """

    features: FloatTable
    is_numeric: Flags
    row: int = 0

    def __init__(self, contexts: Any, arm_count: int) -> None:
        encoder, self.features, self.names = encode_columns(_split_columns(contexts), arm_count)
        self.is_numeric = encoder.is_numeric
        self.keys = [feature.key for feature in encoder.features]
        if len(self.features) == 0:
            raise InputError("contexts has no rows. Give at least one context.")
        self.features.flags.writeable = self.is_numeric.flags.writeable = False

    def copy_row(self, destination: Floats) -> None:
        for index in range(len(destination)):
            destination[index] = self.features[self.row, index]


def _split_columns(contexts: Any) -> dict[str, Any]:
    if isinstance(contexts, Mapping):
        return {str(key): values for key, values in contexts.items()}
    if hasattr(contexts, "columns"):
        return {str(key): contexts[key] for key in contexts.columns}
    rows = np.asarray(contexts, dtype=object if isinstance(contexts, list | tuple) else None)
    if rows.ndim == 1 and all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        return {str(key): [row.get(key) for row in rows] for key in keys}
    if rows.ndim != 2:
        raise InputError(
            "contexts must be a 2-D array, a data frame, a list of dictionaries or a dictionary "
            f"of columns, got {type(contexts).__name__} of shape {rows.shape}."
        )
    return {f"x{index}": column for index, column in enumerate(rows.T)}

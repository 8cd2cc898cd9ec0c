from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadyarm.arms.contextual.base import Contextual
from steadyarm.core.errors import InputError
from steadyarm.core.memory import check_memory

_MAX_CLASSES = 1000


class Labelled(Contextual):
    """A classification data set as a bandit. Each class is an arm, and the row's own pays 1.

    Rows are drawn with replacement, and the arms are in the sorted order of the labels.

    >>> Labelled([[1.0], [2.0], [8.0]], ["small", "small", "large"]).names
    ['large', 'small']

    Args:
        contexts: as for `Contextual`.
        labels: a string or a number for each row.
    """

    def __init__(self, contexts: Any, labels: ArrayLike) -> None:
        cells = np.asarray(labels, dtype=object)
        if cells.ndim != 1 or any(cell is None or cell != cell for cell in cells):
            raise InputError("labels must be a list with a class for each row, and no blanks.")
        try:
            classes, indices = np.unique(cells, return_inverse=True)
        except TypeError:
            raise InputError("labels must be all strings or all numbers.") from None
        if not 2 <= len(classes) <= _MAX_CLASSES:
            raise InputError(
                f"labels must have 2 to {_MAX_CLASSES:,} classes, got {len(classes):,}."
            )
        check_memory(26 * len(cells) * len(classes), "Use fewer rows or classes.")
        means = indices[:, None] == np.arange(len(classes))
        super().__init__(contexts, means, names=classes.tolist())

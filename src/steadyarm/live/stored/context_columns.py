"""The logged contexts of an export, with a column for each key."""

import json
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from steadyarm.core.formula_guard import escape_formulas
from steadyarm.features.contexts import MAX_FEATURES, FlatContext

_PREFIX = "context."
_HAS_CONTEXT = (pl.col("kind") == "decision") & pl.col("detail").str.contains('"context":')


class ContextColumns:
    """The first `MAX_FEATURES` keys in the files of events. A key that ever held text is text."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._is_text: dict[str, bool] = {}
        for file in files:
            details = pl.scan_ipc(file, glob=False).filter(_HAS_CONTEXT).select("detail").collect()
            for detail in details.to_series().unique(maintain_order=True):
                for key, value in _parse_context(detail).items():
                    if key in self._is_text or len(self._is_text) < MAX_FEATURES:
                        self._is_text[key] = type(value) is str or self._is_text.get(key, False)

    def expand_details(self, table: pl.DataFrame, escapes_formulas: bool) -> pl.DataFrame:
        """Replace the column "detail" by the contexts' columns."""
        convert = escape_formulas if escapes_formulas else str
        contexts = list(map(_parse_context, table["detail"])) if self._is_text else []
        columns = []
        for key, is_text in self._is_text.items():
            cells = [context.get(key) for context in contexts]
            if is_text:
                cells = [None if cell is None else convert(str(cell)) for cell in cells]
            dtype = pl.String if is_text else pl.Float64
            columns.append(pl.Series(convert(_PREFIX + key), cells, dtype))
        return table.drop("detail").with_columns(columns)


def _parse_context(detail: str | None) -> FlatContext:
    fields = json.loads(detail or "{}")
    context = fields.get("context", {}) if isinstance(fields, dict) else {}
    return context if isinstance(context, dict) else {str(i): x for i, x in enumerate(context)}

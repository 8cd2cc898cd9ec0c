"""Experts: rules that map a context to an advertiser."""

import copy
import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadyarm.auction.advertisers import Advertisers
from steadyarm.core.checks import check_number, check_numbers
from steadyarm.core.compiled import Ints, IntTable
from steadyarm.core.errors import InputError, make_unknown_error

#: The maximum of experts times advertisers, and of experts times contexts.
MAX_CELLS = 20_000_000


class Experts(ABC):
    """A class of experts. They identify an advertiser by name or by index."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _resolve_winners(self, advertisers: Advertisers) -> None: ...

    @abstractmethod
    def get_advice(self, context: Any) -> Ints:
        """Each expert's advertiser index in `context`. Requires `bind`."""

    @abstractmethod
    def get_winner(self, expert: int, context: Any) -> int:
        """One expert's advertiser index in `context`. Requires `bind`."""

    def get_representative_contexts(self) -> Sequence[Any] | None:
        """Contexts that produce every possible advice, or None if they are unknown."""
        return None

    def to_dict(self) -> dict[str, Any] | None:
        """The input of `parse_experts`, or None if the experts are code."""
        return None

    def bind(self, advertisers: Advertisers) -> Self:
        """A copy whose winners are validated against `advertisers` and resolved to indices."""
        check_table_size(len(self), len(advertisers), "advertisers")
        experts = copy.copy(self)
        experts._resolve_winners(advertisers)
        return experts

    def tabulate_advice(self, contexts: Sequence[Any]) -> IntTable:
        """(contexts, experts), the advice in each of these contexts."""
        check_table_size(len(self), len(contexts), "contexts")
        return np.array([self.get_advice(context) for context in contexts], dtype=np.int64)


class _TabularExperts(Experts):
    """Experts with an explicit row of winners each."""

    def __init__(self, winners: ArrayLike) -> None:
        numeric = isinstance(winners, np.ndarray) and winners.dtype.kind in "iu"
        self._winners = np.array(winners, dtype=None if numeric else object)
        if self._winners.ndim != 2 or self._winners.size == 0:
            raise InputError("winners must have one row for each expert, all of one length.")

    def __len__(self) -> int:
        return len(self._winners)

    def _resolve_winners(self, advertisers: Advertisers) -> None:
        winners = self._winners
        if winners.dtype == object:
            winners = np.asarray(np.frompyfunc(advertisers.get_index, 1, 1)(winners))
        for extreme in (winners.min(), winners.max()):
            advertisers.get_index(int(extreme))
        self._columns: IntTable = np.ascontiguousarray(winners.T, dtype=np.int64)


class ExpertTable(_TabularExperts):
    """Experts over discrete contexts: `winners[expert][context]` is the advertiser to show.

    Args:
        contexts: the columns' labels, as strings or integers; 0, 1, … by default.
    """

    def __init__(self, winners: ArrayLike, contexts: Iterable[str | int] | None = None) -> None:
        super().__init__(winners)
        columns = self._winners.shape[1]
        labels = range(columns) if contexts is None else contexts
        self.contexts = [x.item() if isinstance(x, np.generic) else x for x in labels]
        if not all(isinstance(label, str | int) for label in self.contexts):
            raise InputError("contexts must hold only strings and integers.")
        self._column_indices = {label: column for column, label in enumerate(self.contexts)}
        if not len(self._column_indices) == len(self.contexts) == columns:
            raise InputError(f"contexts must hold {columns} distinct labels, one per column.")

    def get_advice(self, context: Any) -> Ints:
        try:
            advice: Ints = self._columns[self._column_indices[context]]
        except KeyError, TypeError:
            if context is None:
                raise InputError("context is missing, but these experts require one.") from None
            raise make_unknown_error(
                "context", reprlib.repr(context), map(repr, self.contexts)
            ) from None
        return advice

    def get_winner(self, expert: int, context: Any) -> int:
        return int(self.get_advice(context)[expert])

    def get_representative_contexts(self) -> Sequence[Any]:
        return self.contexts

    def to_dict(self) -> dict[str, Any]:
        return {"winners": self._columns.T.tolist(), "contexts": self.contexts}


class Thresholds(_TabularExperts):
    """Experts over a numeric context. Each shows its first winner up to and including its first
    cut, the second up to the second cut, and so on.

    Args:
        cuts: a row of ascending numbers for each expert, or one number each.
        winners: a row for each expert, one longer than its cuts, or one row that all share.
    """

    def __init__(self, cuts: ArrayLike, winners: ArrayLike = (0, 1)) -> None:
        is_flat = np.array(cuts, dtype=object).ndim == 1
        self.cuts = check_numbers("cuts", cuts, dimensions=1 if is_flat else 2)
        self.cuts = self.cuts[:, None] if is_flat else self.cuts
        rows = np.array(winners, dtype=object)
        super().__init__(np.tile(rows, (len(self.cuts), 1)) if rows.ndim == 1 else rows)
        if self._winners.shape != (len(self.cuts), self.cuts.shape[1] + 1):
            raise InputError("Each expert needs exactly one more winner than it has cuts.")
        for expert in np.flatnonzero((np.diff(self.cuts) < 0).any(axis=1))[:1]:
            raise InputError(f"The cuts of expert {expert} must be in ascending order.")

    def get_advice(self, context: Any) -> Ints:
        interval = (self.cuts < check_number("The context", context)).sum(axis=1)
        advice: Ints = self._columns[interval, np.arange(len(self))]
        return advice

    def get_winner(self, expert: int, context: Any) -> int:
        interval = self.cuts[expert].searchsorted(check_number("The context", context))
        return int(self._columns[interval, expert])

    def get_representative_contexts(self) -> Sequence[Any]:
        cuts = np.unique(self.cuts).tolist()
        return [*cuts, math.nextafter(max(cuts, default=0.0), math.inf)]

    def to_dict(self) -> dict[str, Any]:
        return {"winners": self._columns.T.tolist(), "cuts": self.cuts.tolist()}


class Callables(Experts):
    """Experts that are functions of the context, or fitted models with a `predict` method.

    A live auction calls one of them in most rounds, and all of them in an exploration round.
    """

    def __init__(self, rules: Iterable[Any]) -> None:
        self._rules = list(rules)
        if not self._rules:
            raise InputError("experts is empty. Pass at least one expert.")
        for rule in self._rules:
            if not _is_rule(rule):
                raise InputError(f"{reprlib.repr(rule)} is neither a function nor a fitted model.")

    def __len__(self) -> int:
        return len(self._rules)

    def _resolve_winners(self, advertisers: Advertisers) -> None:
        self._advertisers = advertisers

    def get_advice(self, context: Any) -> Ints:
        return self.tabulate_advice([context]).ravel()

    def get_winner(self, expert: int, context: Any) -> int:
        return self._predict_winners(expert, [context])[0]

    def tabulate_advice(self, contexts: Sequence[Any]) -> IntTable:
        check_table_size(len(self), len(contexts), "contexts")
        rows = [self._predict_winners(expert, contexts) for expert in range(len(self))]
        return np.array(rows, dtype=np.int64).T.copy()

    def _predict_winners(self, expert: int, contexts: Sequence[Any]) -> list[int]:
        rule = self._rules[expert]
        winners = list(rule.predict(contexts) if hasattr(rule, "predict") else map(rule, contexts))
        if len(winners) != len(contexts):
            raise InputError(f"Expert {expert} must return one advertiser for each context.")
        try:
            return [self._advertisers.get_index(winner) for winner in winners]
        except InputError as error:
            raise InputError(f"Expert {expert}: {error}") from None


class ExtendedExperts(Experts):
    """`base`, followed by a constant expert for each advertiser that was added to an auction."""

    def __init__(self, base: Experts, added: Sequence[int]) -> None:
        self.base, self.added = base, np.array(added, dtype=np.int64)
        self._base_count = len(base)

    def __len__(self) -> int:
        return self._base_count + len(self.added)

    def _resolve_winners(self, advertisers: Advertisers) -> None:
        self.base = self.base.bind(advertisers)
        for advertiser in self.added:
            advertisers.get_index(advertiser)

    def get_advice(self, context: Any) -> Ints:
        advice = self.base.get_advice(context)
        return np.concatenate([advice, self.added]) if len(self.added) else advice

    def get_winner(self, expert: int, context: Any) -> int:
        if expert < self._base_count:
            return self.base.get_winner(expert, context)
        self.base.get_winner(0, context)  # This validates the context.
        return int(self.added[expert - self._base_count])

    def get_representative_contexts(self) -> Sequence[Any] | None:
        return self.base.get_representative_contexts()


def resolve_experts(given: object) -> Experts:
    """Experts from a list of functions or models, or from rows of advertisers."""
    if isinstance(given, Experts):
        return given
    if isinstance(given, Sequence) and any(map(_is_rule, given)):
        return Callables(given)
    return Callables([given]) if _is_rule(given) else ExpertTable(given)  # type: ignore[arg-type]


def parse_experts(description: Mapping[str, Any]) -> Experts:
    return Thresholds(**description) if "cuts" in description else ExpertTable(**description)


def check_table_size(expert_count: int, count: int, noun: str) -> None:
    if expert_count * count > MAX_CELLS:
        raise InputError(
            f"{expert_count:,} experts times {count:,} {noun} exceeds {MAX_CELLS:,}. Use fewer."
        )


def _is_rule(given: object) -> bool:
    return callable(given) or hasattr(given, "predict")

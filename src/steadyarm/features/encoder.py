"""Assigns an index to each feature, and writes contexts as raw vectors."""

import hashlib
import math
import struct
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from steadyarm.core.compiled import Flags, Floats
from steadyarm.core.errors import InputError
from steadyarm.features.contexts import MAX_FEATURES, MAX_MAGNITUDE, FlatContext, flatten_context

#: A key's later categories are hashed, so that a column of ids cannot exhaust the features.
MAX_CATEGORIES = 100
#: One context adds at most this many categories, and as many numbers unless it is the first with
#: any. A wide context that never recurs then cannot exhaust the features.
MAX_NEW_FEATURES = 16

#: The kinds of features, which are saved.
INTERCEPT, NUMBER, PRESENT, MISSING = "intercept", "number", "present", "missing"
# A model with a matrix for each arm has at most this many entries.
_MAX_MODEL_SIZE = 2**26


class Feature(NamedTuple):
    key: str
    #: One of the constants above, or a category's digest, because its text may be personal data.
    #: Hashed categories share indicators, whose kinds are single hexadecimal digits.
    kind: str


class FeatureEncoder:
    """A raw vector holds the intercept 1, numbers as given or NaN if missing, and indicators.

    A category has an indicator. So has a number that is not in every context, because its absence
    may mean 0 or unknown. Features are only ever appended, so an index never changes its meaning.

    >>> encoder = FeatureEncoder()
    >>> encoder.encode({"age": 30, "device": "ios"}, arm_count=2).tolist()
    [1.0]
    >>> encoder.encode({"age": 35, "device": "ios"}).tolist()
    [1.0, 35.0, 1.0]

    Args:
        features: the `features` of an earlier encoder.
        array_length: its `array_length`.
    """

    def __init__(
        self, features: Iterable[Iterable[str]] = (), array_length: int | None = None
    ) -> None:
        self.features = [Feature(*each) for each in features] or [Feature("", INTERCEPT)]
        #: The length of the contexts that are arrays, once one has been added.
        self.array_length = array_length
        self._category_indices: dict[tuple[str, str], Sequence[int]] = {}
        self._build_indices()

    def __len__(self) -> int:
        return len(self.features)

    @property
    def is_numeric(self) -> Flags:
        """The features that `FeatureScaler` must standardize."""
        return np.array([feature.kind == NUMBER for feature in self.features])

    @property
    def key_types(self) -> dict[str, type]:
        """For each key: `float` if it has held a number, or else `str`."""
        return {key: float if key in self._number_indices else str for key, _ in self.features[1:]}

    def encode(self, context: object, arm_count: int = 0) -> Floats:
        """The raw vector of the features known before this call. The next call overwrites it.

        Args:
            arm_count: if positive, the context's new features are added, within the limit for a
                model of that many arms. They take effect from the next call, so a query and the
                decision that follows it see the same vector.
        """
        row = self._row
        if self._write_complete(context):
            return row
        flat = flatten_context(context)
        is_array = bool(flat) and not isinstance(context, Mapping)
        if is_array and self.array_length not in (None, len(flat)):
            raise InputError(
                f"context has {len(flat):,} numbers, but earlier arrays had {self.array_length:,}."
            )
        new_features = self._write_flat(flat)
        if arm_count and flat:
            if new_features:
                max_count = MAX_FEATURES if is_array else MAX_NEW_FEATURES
                self.add_features(new_features, arm_count, max_count)
            self.array_length = len(flat) if is_array else self.array_length
        return row

    def add_features(self, candidates: list[Feature], arm_count: int, max_count: int) -> None:
        """Only a number can exceed the limit. Indicators take half of what the numbers leave."""
        limit = get_feature_limit(arm_count)
        added = [feature for feature in candidates if feature.kind == NUMBER]
        if added and len(self) + len(added) > limit:
            raise InputError(
                f"context has too many features: with {added[0].key!r} and its other new keys "
                f"there would be {len(self) + len(added) - 1:,}, but the limit for {arm_count:,} "
                f"arms is {limit - 1:,}."
            )
        added = added[:max_count] if self._number_indices else added
        new_keys, category_count = {key for key, _ in added}, 0
        number_count = len(self._number_indices) + len(added)
        for feature in candidates:
            if 2 * (len(self) + len(added)) - number_count >= limit:
                break
            if feature.kind in (PRESENT, MISSING):
                if feature.key in new_keys or feature.key in self._number_indices:
                    added.append(feature)
            elif feature.kind != NUMBER and category_count < max_count:
                added.append(feature)
                category_count += 1
        if added:
            self.features += added
            self._build_indices()

    def _write_complete(self, context: Any) -> bool:
        """The fast path. Return False unless the context is valid and has just the known keys."""
        view = self._view
        new_features: list[Feature] = []
        try:
            if type(context) is dict and len(context) == self._key_count:
                numbers = self._get_numbers(context)
            elif self._is_array_only and len(context) == self.array_length:
                numbers = context.tolist() if type(context) is np.ndarray else context
                if type(numbers) is not list:
                    return False
            else:
                return False
            self._pack(view, 8, *numbers)
            for key in self._category_keys:
                indices = self._category_indices.get((key, context[key]))
                if indices is None:
                    if not isinstance(text := flatten_context({key: context[key]})[key], str):
                        return False
                    indices = self._find_category(key, text, new_features)
                for index in indices:
                    view[index] = 1.0
        except KeyError, TypeError, ValueError, OverflowError, struct.error:
            return False
        for index in self._presence_indices:
            view[index] = 1.0
        return not new_features and math.hypot(*numbers) <= MAX_MAGNITUDE

    def _write_flat(self, flat: FlatContext) -> list[Feature]:
        """Return the features that the context needs and the encoder lacks."""
        view, required_count = self._view, 0
        new_features: list[Feature] = []
        view[:] = self._blank
        for key, value in flat.items():
            if isinstance(value, str):
                indices = self._category_indices.get((key, value))
                for index in indices or self._find_category(key, value, new_features):
                    view[index] = 1.0
            elif key not in self._number_indices:
                # An indicator is 0 for all contexts before it was added.
                kinds = [NUMBER, PRESENT] if len(self) > 1 else [NUMBER]
                new_features += [Feature(key, kind) for kind in kinds]
            else:
                view[self._number_indices[key]] = value
                if index := self._flag_indices.get(key, 0):
                    view[index] = 1.0 - view[index]
                else:
                    required_count += 1
        if required_count < len(self._required_keys):
            absent = (key for key in self._required_keys if isinstance(flat.get(key, ""), str))
            new_features += [Feature(key, MISSING) for key in absent]
        return new_features

    def _find_category(self, key: str, text: str, new_features: list[Feature]) -> list[int]:
        """The indices of a category's indicators. Those that do not exist go to `new_features`."""
        features = [Feature(key, digest := digest_category(text))]
        if (index := self._indices.get(features[0])) is not None:
            self._category_indices[key, text] = [index]
        elif self._feature_counts[key] >= MAX_CATEGORIES:
            # With two of 16 indicators, 1 in 130 pairs of categories is indistinguishable.
            features = [Feature(key, digit) for digit in dict.fromkeys(digest[:2])]
        new_features += [feature for feature in features if feature not in self._indices]
        return [self._indices[feature] for feature in features if feature in self._indices]

    def _build_indices(self) -> None:
        self._indices = {feature: index for index, feature in enumerate(self.features)}
        self._feature_counts = Counter(key for key, _ in self.features)
        entries = [(key, kind, index) for (key, kind), index in self._indices.items()][1:]
        numbers = self._number_indices = {x: index for x, kind, index in entries if kind == NUMBER}
        self._flag_indices = {x: index for x, kind, index in entries if kind in (PRESENT, MISSING)}
        self._presence_indices = [index for _, kind, index in entries if kind == PRESENT]
        self._required_keys = sorted(numbers.keys() - self._flag_indices.keys())
        self._category_keys = {key for key, _, _ in entries} - numbers.keys()
        self._key_count = len(numbers) + len(self._category_keys)
        is_indexed = list(numbers) == list(map(str, range(len(numbers))))
        self._is_array_only = is_indexed and not self._category_keys
        # With fewer than two keys, an `itemgetter` does not return a tuple.
        self._get_numbers = (
            itemgetter(*numbers) if len(numbers) > 1 else lambda x: [x[key] for key in numbers]
        )
        # Pad bytes set the indicators to 0.
        formats = ("d" if kind == NUMBER else "8x" for _, kind in self.features[1:])
        self._pack = struct.Struct("".join(formats)).pack_into
        defaults = {INTERCEPT: 1.0, NUMBER: math.nan, MISSING: 1.0}
        self._row = np.array([defaults.get(kind, 0.0) for _, kind in self.features])
        self._view: Any = self._row.data
        self._blank = self._row.copy().data


def get_feature_limit(arm_count: int) -> int:
    """The maximum length of a feature vector."""
    return min(MAX_FEATURES + 1, math.isqrt(_MAX_MODEL_SIZE // arm_count))


def digest_category(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
